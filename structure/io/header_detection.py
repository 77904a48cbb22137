"""Detection of the header in a text file or a workbook.

Titles, export metadata and column groups may precede the header, and a row of units may follow it. A header differs
from data in that its cells are not numbers, and do not recur in their columns.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError
from structure.io.batches import format_location
from structure.io.formula_escaping import unescape_formula
from structure.preprocessing.category_normalization import clean_text
from structure.preprocessing.encoding import to_cell_value
from structure.preprocessing.numeric_parsing import NumberFormat, infer_decimal_separator, is_missing, parse_number
from structure.preprocessing.options import ReadOptions

MAX_COLUMNS = 10_000

_MAX_TITLE_ROWS = 50
_METADATA = re.compile(r"#.*|.*:|sep=.?")
_UNIT = re.compile(r"|-|\(.*\)|\[.*\]")


class Row(NamedTuple):
    """A row's cells, with the numbers of the lines on which it starts and ends."""

    first_line: int
    last_line: int
    cells: Sequence[Any]

    def get_texts(self) -> list[str]:
        """Return the cells as stripped strings."""
        return [(cell if type(cell) is str else str(to_cell_value(cell))).strip() for cell in self.cells]


class Layout(NamedTuple):
    """The layout of a table. `first_line` is that of the data, and `separator` is None for a workbook.

    `header` has the cells by which a repeated header is recognized. They are empty if it could also be a data row.
    """

    label: str
    row_noun: str
    names: Sequence[str]
    header: Sequence[str]
    first_line: int
    number_format: NumberFormat
    notes: dict[int, str]
    separator: str | None

    @property
    def expected_decimal(self) -> str | None:
        """The decimal separator to assume for plain numbers, or None if the file leaves it ambiguous."""
        specified, inferred, has_semicolons = self.number_format
        return specified or inferred or (None if has_semicolons else ".")


def detect_layout(
    head: Sequence[Row], label: str, row_noun: str, options: ReadOptions, separator: str | None
) -> Layout:
    """Return the layout of the table whose first rows are `head`."""
    header_line, title_noun = options.header or 0, row_noun.capitalize()
    check_column_count(max((len(row.cells) for row in head), default=0), label)
    rows = [row for row in head if row.first_line >= header_line and any(cell not in ("", None) for cell in row.cells)]
    # A few rows of a wide table are as informative as many rows of a narrow one.
    rows = rows[: max(_MAX_TITLE_ROWS, 2000 // max(len(rows[-1].cells), 1))] if rows else []
    texts = [texts for row in rows if any(texts := row.get_texts())]
    rows = [row for row in rows if any(row.get_texts())] if len(texts) < len(rows) else rows
    if header_line and (not rows or rows[0].first_line != header_line):
        raise InvalidParameterError(
            f"{format_parameter('header', header_line)} refers to {row_noun} {header_line} of {label}, "
            "which has no column names."
        )
    if not rows:
        raise InvalidDataError(f"{label} is empty. A table requires a header with column names, and rows below it.")
    index = 0 if header_line else _find_header_index(rows, texts)
    header, body, header_start = texts[index], texts[index + 1 :], rows[index].first_line
    if not header_line and _is_data_row(header, body):
        raise InvalidDataError(
            f"{format_location(row_noun, header_start, label)} looks like data, and no {row_noun} above it names every "
            f"column. Add a header, or pass {format_parameter('header', header_start)} (or another {row_noun} number)."
        )
    if separator in (" ", "\t") and _has_row_names(header, body):
        header = ["", *header]
    if separator and len(header) > 1 and re.match("# (?!of )", header[0]):
        header[0] = header[0][2:]
    notes = {row.first_line: f"{title_noun} {row.first_line}, above the header, is left out." for row in rows[:index]}
    if index > 1:
        first_title, last_title = rows[0].first_line, rows[index - 1].first_line
        notes = {0: f"{title_noun}s {first_title} to {last_title}, above the header, are left out."}
    if body and _is_unit_row(body[0], body[1:]):
        index += 1
        notes[rows[index].first_line] = f"{title_noun} {rows[index].first_line} gives units, and is left out."
    # Only text has a decimal separator: a workbook's numbers have none.
    text_cells = {cell for row in rows[index + 1 :] for cell in row.cells if isinstance(cell, str)}
    inferred_decimal = infer_decimal_separator(parse_number(cell) for cell in text_cells if "," in cell or "." in cell)
    number_format = NumberFormat(options.decimal, inferred_decimal, separator == ";")
    names = build_column_names(list(map(unescape_formula, header)), label)
    data_rows = [row for row in body if row != header]
    if all(_could_be_value(cell, column, data_rows) for column, cell in enumerate(header) if cell):
        header = [""] * len(header)
    return Layout(label, row_noun, names, header, rows[index].last_line + 1, number_format, notes, separator)


def check_column_count(column_count: int, label: str) -> None:
    """Raise ResourceLimitError if `column_count` exceeds MAX_COLUMNS."""
    if column_count > MAX_COLUMNS:
        raise ResourceLimitError(f"{label} has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}.")


def build_column_names(header: Sequence[object], label: str) -> list[str]:
    """Return a name for each cell of `header`, or raise InvalidDataError if two are equal.

    >>> build_column_names(["", " Age ", 3], "the table")
    ['Unnamed: 0', 'Age', '3']
    """
    check_column_count(len(header), label)
    names = [clean_text(str(cell)) or f"Unnamed: {index}" for index, cell in enumerate(header)]
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise InvalidDataError(f'{label} has {count} columns named "{name}". Column names must be unique.')
    return names


def _find_header_index(rows: Sequence[Row], texts: Sequence[list[str]]) -> int:
    cell_counts = [sum(map(bool, row)) for row in texts]
    # The upper quartile is robust to both a title and a single row with an extra cell.
    width = sorted(cell_counts)[-1 - len(cell_counts) // 4] if len(cell_counts) > 3 else max(cell_counts)
    has_marker = [_METADATA.fullmatch(row[0]) is not None for row in texts]
    for index, row in enumerate(texts[: min(_MAX_TITLE_ROWS, len(texts) - 1)]):
        has_unnamed_index = not row[0] and cell_counts[index] == len(row) - 1
        if cell_counts[index] <= width / 2 and not has_unnamed_index:
            continue
        is_metadata = has_marker[index] and not all(has_marker)
        if is_metadata and has_marker[index + 1] and texts[index + 1][0] != row[0] and row[0] != "#":
            continue
        precedes_gap = rows[index + 1].first_line > rows[index].last_line + 1
        is_ambiguous = is_metadata or cell_counts[index] < cell_counts[index + 1] or precedes_gap
        if not is_ambiguous or not _is_header_row(texts[index + 1], texts[index + 2 :]):
            return index
    return len(texts) - 1 if cell_counts[-1] > cell_counts[0] else 0


def _get_values(column: int, body: Sequence[list[str]]) -> list[str]:
    return [row[column] for row in body if column < len(row) and row[column]]


def _is_number(text: str) -> bool:
    parsed = parse_number(text)
    return parsed is not None and not parsed.unit


def _could_be_value(cell: str, column: int, body: Sequence[list[str]]) -> bool:
    return _is_number(cell) or cell in _get_values(column, body)


def _is_header_row(row: list[str], body: Sequence[list[str]]) -> bool:
    """Return whether no cell of `row` could be a value, while some column is clearly numeric or categorical."""
    cells = [(column, cell) for column, cell in enumerate(row) if cell]
    if len(body) < 2 or any(_could_be_value(cell, column, body) or is_missing(cell) for column, cell in cells):
        return False
    columns = (_get_values(column, body) for column, _ in cells)
    return any(len(set(values)) <= len(values) / 3 or any(map(_is_number, values)) for values in columns)


def _is_data_row(row: list[str], body: Sequence[list[str]]) -> bool:
    """Return whether `row` resembles the rows of `body`. A header that recurs in them, or is 0, 1, 2, does not."""
    cells = [(column, cell) for column, cell in enumerate(row) if cell]
    integers = list(map(str, range(len(cells) + 1)))
    if not body or [cell for _, cell in cells] in (integers[:-1], integers[1:] if len(cells) > 3 else None):
        return False
    if len(cells) > 1 and len(set(row)) == len(row) and body.count(row) and not any(map(_is_number, row)):
        return _is_data_row(row, [other for other in body if other != row])
    # A name or an identifier never recurs in its column, so only the other columns are evidence.
    matches = (
        _could_be_value(cell, column, body)
        for column, cell in cells
        if _is_number(cell)
        or len(set(values := _get_values(column, body))) < len(values)
        or any(map(_is_number, values))
    )
    return next(matches, False) and all(matches)


def _has_row_names(header: list[str], body: Sequence[list[str]]) -> bool:
    """R writes a name before each row, and no header cell for it."""
    is_wider = bool(body) and all(len(row) == len(header) + 1 for row in body)
    return is_wider and len(set(_get_values(0, body))) == len(body)


def _is_unit_row(row: list[str], body: Sequence[list[str]]) -> bool:
    """Return whether `row` has text without digits above numeric columns, and nothing else."""
    if len(body) < 3 or any(re.search("[0-9]", cell) for cell in row if not _UNIT.fullmatch(cell)):
        return False
    has_unit = False
    for column, cell in enumerate(row):
        values = [value for value in _get_values(column, body) if not is_missing(value)] if cell else []
        if values and all(map(_is_number, values)):
            has_unit |= not is_missing(cell) or cell == "-"
        elif not _UNIT.fullmatch(cell) or cell in values:
            return False
    return has_unit
