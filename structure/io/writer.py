"""Atomic, chunked writing of tables, in the format that the suffix determines."""

import gzip
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError
from causal.formatting import format_list
from structure.files import FilePath, write_atomically
from structure.io.formula_escaping import escape_formula
from structure.preprocessing.encoding import Percentage, to_cell_value

MAX_WORKBOOK_ROWS = 1_048_575
MAX_WORKBOOK_COLUMNS = 16_384
MAX_WORKBOOK_TEXT = 32_767

_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_CELLS_PER_CHUNK = 2_000_000

Writer = Callable[[Path, Iterable[Any], Collection[str]], None]


def write_table(
    path: FilePath, chunks: Iterable[Any], *, inputs: Iterable[object] = (), verbatim_columns: Collection[str] = ()
) -> int:
    """Write DataFrames with the same columns as one table, and return the number of rows.

    Text that a spreadsheet would evaluate as a formula is escaped, except in `verbatim_columns`. No file or directory
    among `inputs` is overwritten.
    """
    writer, row_count = _select_writer(path), 0

    def iter_bounded_chunks() -> Iterator[Any]:
        nonlocal row_count
        for chunk in chunks:
            row_count += len(chunk)
            step = _CELLS_PER_CHUNK // max(chunk.shape[1], 1) + 1
            yield from (chunk.iloc[start : start + step] for start in range(0, max(len(chunk), 1), step))

    with write_atomically(path, inputs) as temporary_path:
        temporary_path.touch()
        writer(temporary_path, iter_bounded_chunks(), verbatim_columns)
    return row_count


def _select_writer(path: FilePath) -> Writer:
    name = Path(path).name.lower()
    if separator := _SEPARATORS.get(Path(name.removesuffix(".gz")).suffix):
        return partial(_write_csv, separator, name.endswith(".gz"))
    writers: dict[str, Writer] = {".xlsx": _write_workbook, ".parquet": _write_parquet}
    if Path(name).suffix not in writers:
        suffixes = format_list([*_SEPARATORS, ".csv.gz", *writers], "or")
        raise InvalidParameterError(f"{path} has no known table suffix. End its name with {suffixes}.")
    return writers[Path(name).suffix]


def _write_csv(
    separator: str, is_gzip: bool, path: Path, chunks: Iterable[Any], verbatim_columns: Collection[str]
) -> None:
    with path.open("wb") as raw_file, gzip.GzipFile("", "wb", 4, raw_file, mtime=0) if is_gzip else raw_file as file:
        for index, chunk in enumerate(chunks):
            if index == 0:
                _write_csv_rows(file, [pa.array([escape_formula(str(name))]) for name in chunk.columns], separator)
            columns = [_convert_to_csv_column(column, name in verbatim_columns) for name, column in chunk.items()]
            _write_csv_rows(file, columns, separator)


def _write_csv_rows(file: Any, columns: list[Any], separator: str) -> None:
    """pyarrow quotes either every string or none, so the strings are quoted only if one of them requires it."""
    is_single = len(columns) == 1
    if is_single:
        columns = [columns[0].cast(pa.string()).fill_null("")]
    quoting_style = "needed" if any(_requires_quotes(column, is_single) for column in columns) else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting_style)
    pyarrow.csv.write_csv(pa.table(columns, names=list(map(str, range(len(columns))))), file, options)


def _requires_quotes(column: Any, is_single: bool) -> bool:
    """Return whether a reader could detect a separator in `column`, or an empty line if it is the only column."""
    texts = column.dictionary if pa.types.is_dictionary(column.type) else column
    if texts.type != pa.string():
        return False
    # Searching the data buffer is much faster than matching each value.
    data = bytes(texts.buffers()[2] or b"")
    if not is_single and not any(character in data for character in b'",;|\t\r\n '):
        return False
    return bool(pc.any(pc.match_substring_regex(texts, r'[",;|\t\r\n]|^ ' + "| |^$" * is_single)).as_py())


def _convert_to_csv_column(column: Any, is_verbatim: bool) -> Any:
    """Return `column` as Arrow numbers or text. Each distinct value is formatted and escaped once."""
    if column.dtype.kind in "iuf":
        return _convert_to_arrow(column)
    if is_verbatim and isinstance(column.dtype, pd.StringDtype):
        return _convert_to_arrow(column).cast(pa.string())
    indices, values = _factorize_column(column)
    texts = [
        escape_formula(value) if isinstance(value, str) and not is_verbatim else str(to_cell_value(value))
        for value in values
    ]
    return pa.DictionaryArray.from_arrays(pa.array(indices, mask=indices < 0), pa.array(texts, pa.string()))


def _convert_to_arrow(column: Any) -> Any:
    array = pa.array(column, from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _factorize_column(column: Any) -> tuple[Any, list[Any]]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array.codes.astype(np.int32), column.array.categories.tolist()
    if column.dtype == object:
        # Values of different types are kept distinct: pandas would equate True with 1.
        return np.where(column.isna(), -1, np.arange(len(column))), column.tolist()
    indices, values = pd.factorize(column)
    return indices, values.tolist()


def _write_parquet(path: Path, chunks: Iterable[Any], verbatim_columns: Collection[str]) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = (
        pa.table({str(name): _convert_to_single_type(column) for name, column in chunk.items()}) for chunk in chunks
    )
    first = next(tables, pa.table({}))
    with ParquetWriter(path, first.schema) as file:
        file.write_table(first)
        for table in tables:
            try:
                file.write_table(table.cast(first.schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise InvalidDataError(
                    f"A column changes its type ({error}), which Parquet forbids. Write CSV."
                ) from None


def _convert_to_single_type(column: Any) -> Any:
    """Return `column` as an Arrow array of its own type, or of strings if its values have several types or none."""
    with suppress(pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        array = _convert_to_arrow(column)
        if pa.types.is_dictionary(array.type):
            return array.cast(pa.dictionary(pa.int32(), array.type.value_type))
        if not pa.types.is_null(array.type):
            return array
    return pa.array([str(to_cell_value(cell)) for cell in column], pa.string(), mask=column.isna().to_numpy())


def _write_workbook(path: Path, chunks: Iterable[Any], verbatim_columns: Collection[str]) -> None:
    from openpyxl import Workbook
    from openpyxl.utils.exceptions import IllegalCharacterError

    chunks, workbook = _collect_worksheet_chunks(chunks), Workbook(write_only=True)
    # A worksheet that is left open raises when it is garbage-collected.
    with closing(workbook.create_sheet("Table")) as worksheet:
        for index, chunk in enumerate(chunks):
            escape_flags = [name not in verbatim_columns for name in chunk.columns]
            try:
                if index == 0:
                    worksheet.append([_build_cell(worksheet, str(name), True) for name in chunk.columns])
                for row in chunk.astype(object).where(chunk.notna(), None).itertuples(index=False, name=None):
                    worksheet.append(
                        [
                            _build_cell(worksheet, value, should_escape)
                            for value, should_escape in zip(row, escape_flags, strict=True)
                        ]
                    )
            except IllegalCharacterError:
                raise InvalidDataError("A workbook cannot hold control characters. Write CSV or Parquet.") from None
    workbook.save(path)


def _collect_worksheet_chunks(chunks: Iterable[Any]) -> list[Any]:
    """Return all `chunks`, so that the size limits are checked before the first cell is written, which is slow."""
    collected, row_count = [], 0
    for chunk in chunks:
        row_count += len(chunk)
        if row_count > MAX_WORKBOOK_ROWS or chunk.shape[1] > MAX_WORKBOOK_COLUMNS:
            raise ResourceLimitError(
                f"A workbook holds {MAX_WORKBOOK_ROWS:,} rows of {MAX_WORKBOOK_COLUMNS:,} columns. "
                "Write CSV or Parquet."
            )
        collected.append(chunk)
    return collected


def _build_cell(worksheet: Any, value: Any, should_escape: bool) -> Any:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.compat import NUMERIC_TYPES

    if isinstance(value, Percentage):
        cell = WriteOnlyCell(worksheet, float(value))
        cell.number_format = "0.0#%"
        return cell
    is_native = isinstance(value, NUMERIC_TYPES) or (hasattr(value, "isoformat") and not getattr(value, "tzinfo", None))
    if value is None or (
        is_native and value not in (np.inf, -np.inf) and not (isinstance(value, int) and abs(value) >= 1e15)
    ):
        return value
    text = escape_formula(str(value)) if should_escape and isinstance(value, str) else str(value)
    if len(text) > MAX_WORKBOOK_TEXT:
        raise ResourceLimitError(f"A cell of a workbook holds {MAX_WORKBOOK_TEXT:,} characters. Write CSV or Parquet.")
    cell = WriteOnlyCell(worksheet, text)
    # openpyxl treats any text that starts with "=" as a formula.
    cell.data_type = "s"
    return cell
