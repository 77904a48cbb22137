"""Excel workbooks, through openpyxl. A formula is read as the value that was saved with it."""

import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, ResourceLimitError, check_known
from causal.formatting import format_list
from structure.io.batches import SAMPLE_ROW_COUNT, RowBatch, TableSource
from structure.io.compression import check_expansion
from structure.io.header_detection import Layout, Row, detect_layout
from structure.io.row_filters import build_batch, build_source
from structure.preprocessing.encoding import Percentage
from structure.preprocessing.options import ReadOptions

_CELLS_PER_BATCH = 2_000_000
_PERCENT_FORMAT = re.compile(r'(?:"[^"]*"|[\\_*].|[^"\\_*%])*%')  # A quoted or escaped % does not scale the number.
_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMULA_CELL = re.compile(
    rb"<(?:\w+:)?c\b([^<>]*)>\s*<(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*</[\w:]+>)\s*"
    rb"(?:(<(?:\w+:)?v\b[^<>]*>)([^<]*)(?:</(?:\w+:)?v>)?\s*)?</(?:\w+:)?c>"
)
_MAX_CELL_BYTES = 2**16


def open_workbook(path: Path, label: str, options: ReadOptions, stack: ExitStack) -> TableSource:
    """Open one worksheet of the workbook `path`. `stack` closes the workbook."""
    with _translate_errors(label):
        _check_archive(path, label)
        workbook = openpyxl.load_workbook(stack.enter_context(path.open("rb")), read_only=True, data_only=True)
        stack.callback(workbook.close)
    worksheets = {worksheet.title: worksheet for worksheet in workbook.worksheets}
    heads = {
        title: list(islice(_iter_rows(worksheet, label), (options.header or 0) + SAMPLE_ROW_COUNT))
        for title, worksheet in worksheets.items()
    }
    title = options.sheet or _find_table_sheet(heads, label)
    check_known([title], worksheets, "sheet")
    with _translate_errors(label):
        _check_cached_values(worksheets[title], path, label)
    head = heads[title]
    width = max((len(row.cells) for row in head), default=0)
    padded = [row._replace(cells=[*row.cells, *[None] * (width - len(row.cells))]) for row in head]
    layout = detect_layout(padded, label, "row", options, None)
    if len(worksheets) > 1 and not options.sheet:
        layout.notes[-2] = f'The sheet "{title}" is read.'
    return build_source(layout, partial(_iter_batches, worksheets[title], layout))


def _find_table_sheet(heads: dict[str, list[Row]], label: str) -> str:
    """Return the title of the worksheet with the table, provided that the others are empty or have only notes."""
    sizes = {title: sum(sum(map(bool, row.get_texts())) > 1 for row in head) for title, head in heads.items()}
    tables = [title for title, size in sizes.items() if size > 1 and size * 10 > max(sizes.values())]
    if len(tables) > 1:
        raise InvalidDataError(
            f"{label} has tables on the sheets {format_list(tables)}. "
            f"Pass {format_parameter('sheet', tables[0])} or another."
        )
    return tables[0] if tables else max(heads, key=lambda title: len(heads[title]), default="")


def _iter_batches(worksheet: Any, layout: Layout, preserve_rows: bool) -> Iterator[RowBatch]:
    rows = (row for row in _iter_rows(worksheet, layout.label) if row.first_line >= layout.first_line)
    while buffered_rows := list(islice(rows, _CELLS_PER_BATCH // len(layout.names))):
        yield build_batch(buffered_rows, layout)


def _iter_rows(worksheet: Any, label: str) -> Iterator[Row]:
    """Yield the non-empty rows. A cell that is merged over several rows has its value in each."""
    # Some programs write wrong dimensions for a worksheet, and openpyxl would stop there.
    worksheet.reset_dimensions()
    with _translate_errors(label):
        rows, merged_ranges = enumerate(worksheet.iter_rows(), 1), _read_merged_ranges(worksheet)
    merged_values: dict[int, tuple[int, Any]] = {}
    while True:
        with _translate_errors(label):
            buffered_rows = list(islice(rows, SAMPLE_ROW_COUNT))
        if not buffered_rows:
            return
        for row_number, cells in buffered_rows:
            values = {column: _get_cell_value(cell) for column, cell in enumerate(cells) if cell.value is not None}
            merged_values |= {
                column: (last_row, values[column])
                for column, last_row in merged_ranges.get(row_number, ())
                if column in values
            }
            if values:
                values |= {column: cell for column, (last_row, cell) in merged_values.items() if last_row >= row_number}
                yield Row(row_number, row_number, [values.get(column) for column in range(max(values) + 1)])


def _get_cell_value(cell: Any) -> Any:
    is_percentage = cell.data_type == "n" and cell.has_style and _PERCENT_FORMAT.match(cell.number_format)
    return Percentage(cell.value) if is_percentage else cell.value


def _read_merged_ranges(worksheet: Any) -> dict[int, list[tuple[int, int]]]:
    """Return the column and last row of each merged range, by first row. Read-only mode does not expose them."""
    merged_ranges = defaultdict(list)
    for text in _iter_xml_blocks(worksheet):
        for cells in _MERGED_RANGE.findall(text):
            column, first_row, _, last_row = range_boundaries(cells.decode())
            merged_ranges[first_row].append((column - 1, last_row))
    return merged_ranges


def _check_cached_values(worksheet: Any, path: Path, label: str) -> None:
    """Raise InvalidDataError for a formula that was never calculated, which openpyxl reads as an empty cell.

    XlsxWriter stores 0 for every formula, and marks the workbook for recalculation.
    """
    with zipfile.ZipFile(path) as archive:
        has_placeholders = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml")) is not None
    uncached_cell = placeholder_cell = None
    for text in _iter_xml_blocks(worksheet):
        for attributes, value_tag, value in _FORMULA_CELL.findall(text) if b"f>" in text else ():
            if not value and not (value_tag and b't="str"' in attributes):
                uncached_cell = uncached_cell or attributes or b" "
            has_placeholders &= value == b"0"
            placeholder_cell = placeholder_cell or attributes
    if cell := uncached_cell or (placeholder_cell if has_placeholders else None):
        location = f" in cell {match[1].decode()}" if (match := re.search(rb'\br="(\w+)"', cell)) else ""
        raise InvalidDataError(
            f"{label} has a formula with no cached value{location}. "
            "Open the workbook in a spreadsheet program, recalculate it and save it."
        )


def _iter_xml_blocks(worksheet: Any) -> Iterator[bytes]:
    """Yield the worksheet's XML in blocks that overlap by more than the length of a cell's element."""
    text = b""
    with worksheet._get_source() as source:
        while data := source.read(2**22):
            yield (text := text[-_MAX_CELL_BYTES:] + data)


def _check_archive(path: Path, label: str) -> None:
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InvalidDataError(
                f"{label} is an archive, but not an xlsx workbook. Extract it, or save it as xlsx or CSV."
            )
        check_expansion(sum(member.file_size for member in archive.infolist()), path.stat().st_size, label)
        for name in archive.namelist():
            with archive.open(name) as member:
                if name.endswith((".xml", ".rels")) and b"<!DOCTYPE" in member.read(2**16).replace(b"\0", b""):
                    raise InvalidDataError(f"{label} declares XML entities, which are not expanded. Save it again.")


@contextmanager
def _translate_errors(label: str) -> Iterator[None]:
    """openpyxl warns about every style that it skips, and raises exceptions of any type for a corrupt file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (InvalidDataError, ResourceLimitError, MemoryError):
        raise
    except Exception as error:
        raise InvalidDataError(f"{label} is not a readable workbook ({error}). Save it again as xlsx or CSV.") from None
