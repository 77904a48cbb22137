"""Removal of rows that are not data: empty rows, repeated headers, and a footer of totals or notes."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import zip_longest

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError
from causal.formatting import format_count
from structure.io.batches import ListColumn, RowBatch, RowIndices, TableSource, format_location
from structure.io.header_detection import Layout, Row
from structure.preprocessing.encoding import DictionaryColumn
from structure.preprocessing.numeric_parsing import parse_number

_TOTAL_LABEL = re.compile(
    r"(grand |sub)?totals?|sum|summe|gesamt|somme|suma|totale|all|overall|mean|average|Σ", re.IGNORECASE
)
_NOTE = re.compile(r"[#*] ?\w+ .*|```|[^\W\d][\w .]*: +\S.*|(notes?|sources?):?|\(?\d+ rows?\b.*", re.IGNORECASE)
_MAX_FOOTER_ROWS = 20


def build_source(layout: Layout, iter_batches: Callable[[bool], Iterator[RowBatch]]) -> TableSource:
    """Return the source that yields the data rows among those of `iter_batches`."""
    return TableSource(
        layout.label,
        layout.names,
        partial(_filter_batches, layout, iter_batches),
        layout.number_format,
        layout.row_noun,
        layout.notes,
        has_formula_escapes=True,
        is_pipelined=True,
    )


def build_batch(rows: Sequence[Row], layout: Layout) -> RowBatch:
    """Return `rows` transposed into columns, or raise InvalidDataError if one has a value beyond the last column."""
    width, is_text = len(layout.names), layout.separator is not None
    rows = [row for row in rows if len(row.cells) == width or any(row.get_texts())]
    for row in rows:
        if len(row.cells) > width and any(row.get_texts()[width:]):
            raise _build_width_error(layout, row.first_line, len(row.cells))
    short_rows = {row.first_line: len(row.cells) for row in rows if len(row.cells) < width and is_text}
    columns = zip_longest([""] * width, *(row.cells[:width] for row in rows), fillvalue="")
    line_numbers = np.array([row.first_line for row in rows], np.intp)
    return RowBatch([ListColumn(column[1:], is_text) for column in columns], line_numbers, short_rows=short_rows)


def _build_width_error(layout: Layout, line_number: int, cell_count: int) -> InvalidDataError:
    width, header = len(layout.names), format_parameter("header")
    if layout.separator is None:
        remedy = f"Name its column, or pass {header} if another row has the column names."
    else:
        remedy = (
            "Quote a cell that contains the separator" if cell_count > width else "Give an empty cell its separator"
        )
        remedy += f". If the separator or the header was misdetected, pass {format_parameter('separator')} or {header}."
    return InvalidDataError(
        f"{format_location(layout.row_noun, line_number, layout.label)} has {format_count(cell_count, 'cell')}, "
        f"and the header has {width}. {remedy}"
    )


def _filter_batches(
    layout: Layout, iter_batches: Callable[[bool], Iterator[RowBatch]], preserve_rows: bool
) -> Iterator[RowBatch]:
    last: RowBatch | None = None
    for batch in iter_batches(preserve_rows):
        batch = _drop_spacers_and_headers(batch, layout, preserve_rows)
        if len(batch):
            if last is not None:
                yield _reject_short_rows(last, layout)
            last = batch
    if last is not None and preserve_rows:
        if len(last) > 1 and "".join(_get_texts(last, len(last) - 1)) == "```":
            last = last.select_rows(np.arange(len(last) - 1))
        # A row that resembles a footer is still a record, and may omit its trailing empty cells.
        last_line = _drop_footer(last, layout._replace(notes={})).line_numbers[-1]
        short_rows = {line: cell_count for line, cell_count in last.short_rows.items() if line <= last_line}
        yield _reject_short_rows(replace(last, short_rows=short_rows), layout)
    elif last is not None and len(last := _drop_footer(last, layout)):
        yield _reject_short_rows(last, layout)


def _reject_short_rows(batch: RowBatch, layout: Layout) -> RowBatch:
    for line_number in sorted(batch.short_rows):
        if line_number in batch.line_numbers:
            raise _build_width_error(layout, line_number, batch.short_rows[line_number])
    return batch


def _drop_spacers_and_headers(batch: RowBatch, layout: Layout, preserve_rows: bool) -> RowBatch:
    """An empty row is a spacer, unless every column has missing values in other rows too.

    With `preserve_rows`, a row of bare separators is never a record.
    """
    rows = _find_header_like_rows(batch, layout.header)
    if not len(rows):
        return batch
    is_data = np.ones(len(batch), bool)
    is_data[rows] = False
    row_texts = {row: _get_texts(batch, row) for row in rows.tolist()}
    empty_rows = [row for row, texts in row_texts.items() if not any(texts)]
    if empty_rows and layout.separator is not None:
        other_rows = np.flatnonzero(is_data)
        has_missing = (len(column.select_rows(other_rows).find_rows([""])) > 0 for column in batch.columns)
        is_data[empty_rows] = len(batch.columns) == 1 or (not preserve_rows and all(has_missing))
    for row, texts in row_texts.items():
        if any(texts) and texts == list(layout.header) and len(texts) > 1:
            layout.notes[-1] = "The header is repeated among the rows, and is left out there."
        elif any(texts):
            is_data[row] = True
    return batch.select_rows(np.flatnonzero(is_data))


def _find_header_like_rows(batch: RowBatch, header: Sequence[str]) -> RowIndices:
    """Return the rows in which each cell is empty or equals its column's name."""
    rows = batch.columns[0].find_rows(["", header[0]])
    for column, name in zip(batch.columns[1:], header[1:], strict=True):
        if len(rows):
            rows = rows[column.select_rows(rows).find_rows(["", name])]
    return rows


def _get_texts(batch: RowBatch, row: int) -> list[str]:
    return [str(column.get_value(row)).strip() for column in batch.columns]


def _drop_footer(batch: RowBatch, layout: Layout) -> RowBatch:
    for _ in range(_MAX_FOOTER_ROWS):
        if len(batch) < 2 or len(batch.columns) < 2 or (batch.weights is not None and batch.weights[-1] > 1):
            break
        line_number, texts = int(batch.line_numbers[-1]), _get_texts(batch, len(batch) - 1)
        if _ends_with_note(batch, texts):
            layout.notes[line_number] = f"{layout.row_noun.capitalize()} {line_number} is a note, and is left out."
        elif _ends_with_totals(batch, texts, layout):
            layout.notes[line_number] = f"{layout.row_noun.capitalize()} {line_number} holds totals, and is left out."
        else:
            break
        batch = batch.select_rows(np.arange(len(batch) - 1))
    return batch


def _ends_with_note(batch: RowBatch, texts: list[str]) -> bool:
    """Return whether the last row, `texts`, is prose: it has too few cells, follows a gap, or has a note's syntax."""
    index = next((index for index, text in enumerate(texts) if text), 0)
    text, short_width = texts[index], batch.short_rows.get(int(batch.line_numbers[-1]))
    is_single = not any(texts[index + 1 :])
    if parse_number(text) or not text or not (is_single or short_width):
        return False
    if len(batch.columns[index].find_rows([text])) > 1:
        return False
    follows_gap = (batch.weights is None or batch.weights[-2] == 1) and batch.line_numbers[-1] > batch.line_numbers[
        -2
    ] + 1
    is_sentence = is_single and " " in text and (follows_gap or short_width == 1 or text.count(" ") > 3)
    return bool(_NOTE.fullmatch(text) or is_sentence)


def _ends_with_totals(batch: RowBatch, texts: list[str], layout: Layout) -> bool:
    """Return whether the last row, `texts`, sums the other rows, or has a total's label and some empty cells."""
    cells = [(column, text) for column, text in zip(batch.columns, texts, strict=True) if text]
    labels = [(column, text) for column, text in cells if not parse_number(text)]
    sums = (_ends_with_sum(column.dictionary_encode(), batch, layout) for column, text in cells if parse_number(text))
    if not labels:
        return (len(batch) if batch.weights is None else batch.weights.sum()) > 5 and next(sums, False) and all(sums)
    column, label = labels[0]
    if not _TOTAL_LABEL.fullmatch(label.rstrip(": ")) or len(column.find_rows([label])) > 1:
        return False
    return (len(cells) < len(texts) and label.lower() not in ("all", "mean", "average")) or any(sums)


def _ends_with_sum(column: DictionaryColumn, batch: RowBatch, layout: Layout) -> bool:
    decimal = layout.expected_decimal or "."
    values = [parsed.get_value(decimal) if parsed else 0 for parsed in map(parse_number, column.values)]
    numbers = np.nan_to_num(column.map_to_numbers(values))
    terms = numbers[:-1] if batch.weights is None else numbers[:-1] * batch.weights[:-1]
    return bool(
        np.count_nonzero(terms) > 1
        and numbers[-1] not in numbers[:-1]
        and math.isclose(numbers[-1], terms.sum(), rel_tol=1e-6)
    )
