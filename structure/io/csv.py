"""Delimited text files: decoding, dialect detection, and reading in chunks."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, ResourceLimitError
from structure.files import detect_encoding
from structure.io.batches import SAMPLE_ROW_COUNT, RowBatch, TableSource, format_location
from structure.io.csv_parser import MAX_RECORD_LENGTH, Dialect, parse_records, parse_regular_chunk, split_records
from structure.io.header_detection import Layout, detect_layout
from structure.io.row_filters import build_batch, build_source
from structure.preprocessing.options import ReadOptions

CHUNK_LENGTH = 2**24

_ENCODING_SAMPLE_BYTES = 2**22
_DIALECT_SAMPLE_LENGTH = 3000
_SEPARATORS_BY_SUFFIX = {".csv": ",;\t|", ".tsv": "\t"}


def open_csv(path: Path, label: str, options: ReadOptions, suffix: str) -> TableSource:
    """Open the delimited text file `path`. Its `suffix` restricts the separators that are considered."""
    file = _TextFile(path, label, options.encoding or _detect_file_encoding(path, label))
    with file.open_at_line(options.header or 1) as stream:
        sample = stream.read(_DIALECT_SAMPLE_LENGTH) + stream.readline(_DIALECT_SAMPLE_LENGTH)
    dialect = _detect_dialect(sample, _SEPARATORS_BY_SUFFIX.get(suffix, ",;\t| "), options.separator)
    with file.open_at_line(1) as stream:
        records = split_records(file.iter_lines(stream), 1, dialect, label)
        head = parse_records(list(islice(records, (options.header or 0) + SAMPLE_ROW_COUNT)), dialect, label)
    layout = detect_layout(head, label, "line", options, dialect.separator)
    if not options.encoding and not file.encoding.lower().startswith(("utf", "ascii")):
        layout.notes[-3] = f"The text is decoded as {file.encoding}."
    return build_source(layout, partial(file.iter_batches, dialect, layout))


def _detect_file_encoding(path: Path, label: str) -> str:
    with path.open("rb") as file:
        # The encodings agree on ASCII, so the sample is the first block with other bytes, and its last character.
        blocks = iter(partial(file.read, _ENCODING_SAMPLE_BYTES), b"")
        sample = next((block + file.read(4) for block in blocks if b"\0" in block or not block.isascii()), b"")
    if (encoding := detect_encoding(sample)) is None:
        raise InvalidDataError(
            f"{label} is not text. A table in a binary format requires the suffix .xlsx, .parquet or .gz. "
            "Extract an archive, and save an xls workbook as xlsx or CSV."
        )
    return encoding


def _detect_dialect(sample: str, candidates: str, separator: str | None) -> Dialect:
    # Quoted text separates nothing, and clevercsv rejects a NUL.
    sample = re.sub(r'"[^"]*"|\0', "x", sample)
    if separator is None:
        from clevercsv import Detector

        separator = str(getattr(Detector().detect(sample, delimiters=candidates), "delimiter", None) or ",")
    return Dialect(separator, separator == " " or sample.count(separator + " ") > sample.count(separator) / 2)


@dataclass(frozen=True)
class _TextFile:
    path: Path
    label: str
    encoding: str

    @contextmanager
    def open_at_line(self, line_number: int) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding=self.encoding) as stream:
                for _ in range(line_number - 1):
                    stream.readline()
                yield stream
        except UnicodeError:
            # Line numbers are not tracked while decoding, so the line is looked up on the error path.
            with self.path.open(encoding=self.encoding, errors="replace") as stream:
                invalid_lines = (number for number, line in enumerate(self.iter_lines(stream), 1) if "\ufffd" in line)
                location = format_location("line", next(invalid_lines, 1), self.label)
            raise InvalidDataError(
                f"{location} is not valid {self.encoding.lower().removesuffix('-sig')}. Specify the file's encoding, "
                f"as in {format_parameter('encoding', 'cp1252')}, or save it as UTF-8."
            ) from None

    def iter_lines(self, stream: TextIO) -> Iterator[str]:
        """Yield the remaining lines of `stream`, each with a newline at its end."""
        while line := stream.readline(MAX_RECORD_LENGTH + 1):
            if len(line) > MAX_RECORD_LENGTH:
                raise ResourceLimitError(
                    f"{self.label} has a line of more than {MAX_RECORD_LENGTH:,} characters, which is the limit."
                )
            yield line if line.endswith("\n") else line + "\n"

    def iter_batches(self, dialect: Dialect, layout: Layout, preserve_rows: bool) -> Iterator[RowBatch]:
        # Unmerged rows take many times the memory of their text.
        line_number, length = layout.first_line, CHUNK_LENGTH // (4 if preserve_rows else 1)
        with self.open_at_line(line_number) as stream:
            remaining_lines = self.iter_lines(stream)
            while text := stream.read(length):
                text += next(remaining_lines, "" if text.endswith("\n") else "\n")
                parsed = parse_regular_chunk(text, line_number, dialect, layout, preserve_rows)
                batch, line_number = parsed or _parse_ragged_chunk(text, remaining_lines, line_number, dialect, layout)
                yield batch


def _parse_ragged_chunk(
    text: str, remaining_lines: Iterator[str], first_line: int, dialect: Dialect, layout: Layout
) -> tuple[RowBatch, int]:
    """Return the rows that start in `text`, and the next line number. The last may continue in `remaining_lines`."""
    lines, records = [line + "\n" for line in text.split("\n")[:-1]], []
    for record in split_records(chain(lines, remaining_lines), first_line, dialect, layout.label):
        records.append(record)
        if record.last_line >= first_line + len(lines) - 1:
            break
    return build_batch(parse_records(records, dialect, layout.label), layout), records[-1].last_line + 1
