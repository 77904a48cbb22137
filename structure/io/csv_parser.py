"""The adapter to `pyarrow.csv`, which splits every record into cells.

pyarrow requires records of equal width, and does not report line numbers. A chunk in which each line is one record of
the header's width is parsed directly. Any other is first split into records, which are parsed in groups of equal width.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from causal.exceptions import InvalidDataError
from causal.factors.factor import Array
from structure.io.batches import SAMPLE_ROW_COUNT, Column, RowBatch, RowIndices, format_location
from structure.io.header_detection import Layout, Row, check_column_count
from structure.preprocessing.encoding import DictionaryColumn

MAX_RECORD_LENGTH = 10_000_000

_MIN_ARROW_COLUMN_BYTES = 2**19
"""A smaller chunk is dictionary-encoded by the parser, which takes less time than importing `pyarrow.compute`."""

_SAMPLE_LINE_COUNT = 4000
_BLOCK_BYTES = 2**21
_MAX_PLAIN_STRING_COLUMNS = 256
"""pyarrow reserves a block's size for each string column, so a wider table is parsed as dictionaries and then cast."""

_QUOTED_CELL = r'"[^"]*+(?:""[^"]*+)*+"'
_ASCII_UNIT_SEPARATOR = "\x1f"


class Dialect(NamedTuple):
    """With `is_padded`, the spaces after a separator belong to it, as in `a, b` or in aligned columns."""

    separator: str
    is_padded: bool


class Record(NamedTuple):
    """The text of one row, which spans several lines if a quoted cell contains a newline."""

    first_line: int
    last_line: int
    text: str


@dataclass(frozen=True)
class _EncodedTextColumn(Column):
    encoded: DictionaryColumn

    @staticmethod
    def from_arrow(array: Any) -> Column:
        indices = np.from_dlpack(array.indices).view(np.int32)
        return _EncodedTextColumn(DictionaryColumn.from_dictionary(array.dictionary.to_pylist(), indices))

    @property
    def is_mostly_distinct(self) -> bool:
        return len(set(self.encoded.indices[:SAMPLE_ROW_COUNT].tolist())) >= SAMPLE_ROW_COUNT / 2

    def dictionary_encode(self, as_text: bool = False) -> DictionaryColumn:
        return self.encoded

    def get_raw_values(self) -> Any:
        return np.array(self.encoded.values, dtype=object)[self.encoded.indices].tolist()

    def select_rows(self, rows: RowIndices) -> Column:
        return _EncodedTextColumn(self.encoded.select_rows(rows).drop_unused_values())


def split_records(lines: Iterator[str], first_line: int, dialect: Dialect, label: str) -> Iterator[Record]:
    """Yield the records in `lines`, which all end with a newline. No line is consumed ahead of its record."""
    separator, padding = re.escape(dialect.separator), " *+" * dialect.is_padded
    lenient_cell = rf'{padding}(?:{_QUOTED_CELL}|(?!"))[^{separator}\n]*+'
    strict_cell = rf'{padding}(?:{_QUOTED_CELL}|(?!")[^{separator}\n]*+)'
    complete, well_formed = (re.compile(rf"{cell}(?:{separator}{cell})*+\n") for cell in (lenient_cell, strict_cell))
    if dialect.separator == " ":
        lines = (line.strip(" \n") + "\n" for line in lines)
    for text in lines:
        last_line = first_line
        if '"' in text and not complete.fullmatch(text):
            parts, length = [text], len(text)
            for line in lines:
                parts.append(line)
                length += len(line)
                if length > MAX_RECORD_LENGTH or complete.fullmatch('"' + line):
                    break
            # The end of the file closes a quote in its last line.
            text, last_line = "".join(parts) if len(parts) > 1 else text + '"\n', first_line + len(parts) - 1
            # A stray quote would absorb the following rows, so a multi-line record must be well formed.
            if len(parts) > 1 and not well_formed.fullmatch(text):
                raise InvalidDataError(
                    f'{format_location("line", first_line, label)} opens a quote (") that is not closed. '
                    "Close it or remove it."
                )
        yield Record(first_line, last_line, text)
        first_line = last_line + 1


def parse_records(records: Sequence[Record], dialect: Dialect, label: str) -> list[Row]:
    """Return the cells of each record that is not an empty line. The records may differ in width."""
    records = [record for record in records if record.text != "\n"]
    texts, separator = [record.text for record in records], dialect.separator
    if dialect.is_padded:
        cell_start = re.compile(rf"({re.escape(separator)}|^) *({_QUOTED_CELL})?")
        texts = [cell_start.sub(lambda match: match[1] + (match[2] or ""), text) for text in texts]
    if not separator.isascii():  # pyarrow accepts only an ASCII separator.
        texts, separator = [text.replace(separator, _ASCII_UNIT_SEPARATOR) for text in texts], _ASCII_UNIT_SEPARATOR
    rows: dict[int, Row] = {}
    for width, indices in _group_by_width(texts, separator).items():
        check_column_count(width, label)
        table = _parse_texts([texts[index] for index in indices], separator, width)
        columns = [column.to_pylist() for column in table.columns]
        if separator != dialect.separator:
            columns = [[cell.replace(separator, dialect.separator) for cell in column] for column in columns]
        for index, cells in zip(indices, zip(*columns, strict=True), strict=True):
            rows[index] = Row(records[index].first_line, records[index].last_line, cells)
    return [rows[index] for index in range(len(records))]


def parse_regular_chunk(
    text: str, first_line: int, dialect: Dialect, layout: Layout, preserve_rows: bool
) -> tuple[RowBatch, int] | None:
    """Return the rows of `text` and the next line number, or None unless each line is one record of the right width.

    Logs repeat a few lines many times, so identical lines are merged before parsing, unless `preserve_rows` is set.
    """
    separator = dialect.separator
    if dialect.is_padded:
        text = text.replace(separator + " ", separator) if separator != " " else text
        if '"' in text or separator + " " in text or "\n " in text or " \n" in text or text[0] == " ":
            return None
    if not separator.isascii():
        return None
    data = pa.py_buffer(text.encode())
    offsets = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1).astype(np.int32)
    line_count, is_large = len(offsets) - 1, len(data) >= _MIN_ARROW_COLUMN_BYTES
    lines = pa.Array.from_buffers(pa.binary(), line_count, [None, pa.py_buffer(offsets), data])
    line_indices, weights, sample = np.arange(line_count), None, lines[:_SAMPLE_LINE_COUNT]
    if is_large and not preserve_rows and line_count > SAMPLE_ROW_COUNT and len(sample.unique()) < 0.9 * len(sample):
        lines, line_indices, weights = _count_distinct_lines(lines)
        offsets = np.frombuffer(lines.buffers()[1], np.int32)[: len(lines) + 1]
    is_record = np.diff(offsets) > 1
    column_type = pa.string() if is_large else pa.dictionary(pa.int32(), pa.string())
    try:
        table = _read_csv(lines.buffers()[2][: offsets[-1]], separator, [column_type] * len(layout.names), _BLOCK_BYTES)
    except pa.ArrowInvalid:
        return None
    # An unclosed quote absorbs the next line, which changes the row count, unless it is in the last line.
    if len(table) != is_record.sum() or lines[-1].as_py().count(b'"') % 2:
        return None
    columns: list[Column]
    if is_large:
        from structure.io.arrow_columns import ArrowColumn

        columns = [ArrowColumn(column.combine_chunks(), layout.expected_decimal) for column in table.columns]
    else:
        columns = [_EncodedTextColumn.from_arrow(column.combine_chunks()) for column in table.columns]
    batch = RowBatch(columns, first_line + line_indices[is_record], None if weights is None else weights[is_record])
    return batch, first_line + line_count


def _count_distinct_lines(lines: Any) -> tuple[Any, RowIndices, Array]:
    """Return the distinct `lines` in order of appearance, the index of each one's first occurrence, and its count.

    The last lines are not merged, because footer detection requires them in the file's order.
    """
    tail_start = len(lines) - SAMPLE_ROW_COUNT
    encoded = lines[:tail_start].dictionary_encode()
    indices = np.from_dlpack(encoded.indices)
    first_indices = np.flatnonzero(np.diff(np.maximum.accumulate(indices), prepend=-1))
    return (
        pa.concat_arrays([encoded.dictionary, lines[tail_start:]]),
        np.append(first_indices, np.arange(tail_start, len(lines))),
        np.append(np.bincount(indices), np.ones(SAMPLE_ROW_COUNT)),
    )


def _group_by_width(texts: Sequence[str], separator: str) -> dict[int, list[int]]:
    """Return the indices of the records `texts` that have each number of cells."""
    widths = [1] * len(texts)

    def record_width(row: Any) -> str:
        widths[row.number - 1] = row.actual_columns
        return "skip"

    if texts:
        _parse_texts(texts, separator, 1, invalid_row_handler=record_width)
    groups = defaultdict(list)
    for index, width in enumerate(widths):
        groups[width].append(index)
    return groups


def _parse_texts(texts: Sequence[str], separator: str, width: int, **parse_options: Any) -> Any:
    """Parse whole records as one block. pyarrow numbers invalid rows only if it runs in one thread."""
    data = pa.py_buffer("".join(texts).encode())
    parse_options |= {"newlines_in_values": True, "ignore_empty_lines": False}
    return _read_csv(data, separator, [pa.string()] * width, None, **parse_options)


def _read_csv(data: Any, separator: str, types: Sequence[Any], block_bytes: int | None, **parse_options: Any) -> Any:
    """Return a table with columns of `types`. With `block_bytes`, blocks of that size are parsed in parallel."""
    names, is_parallel = list(map(str, range(len(types)))), block_bytes is not None and len(data) > block_bytes
    is_wide = len(types) > _MAX_PLAIN_STRING_COLUMNS
    parsed_types = [pa.dictionary(pa.int32(), pa.string())] * len(types) if is_wide else types
    table = pyarrow.csv.read_csv(
        data,
        pyarrow.csv.ReadOptions(column_names=names, block_size=block_bytes or len(data) + 1, use_threads=is_parallel),
        pyarrow.csv.ParseOptions(delimiter=separator, **parse_options),
        pyarrow.csv.ConvertOptions(column_types=dict(zip(names, parsed_types, strict=True)), check_utf8=False),
    )
    return table.cast(pa.schema(zip(names, types, strict=True))) if is_wide else table
