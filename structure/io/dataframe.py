"""DataFrames as sources. Nothing here writes to the caller's arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from causal.dates import convert_to_days
from causal.exceptions import InvalidParameterError
from structure.io.batches import SAMPLE_ROW_COUNT, Column, RowBatch, RowIndices, TableSource
from structure.io.header_detection import build_column_names
from structure.preprocessing.encoding import UNDECLARED_TYPE, DeclaredType, DictionaryColumn, to_cell_value
from structure.preprocessing.numeric_parsing import EXACT_INTEGER_LIMIT, NumberFormat
from structure.preprocessing.options import ReadOptions

_CELLS_PER_BATCH = 50_000_000
_MAX_INTEGER_RANGE = 127


@dataclass(frozen=True)
class FrameColumn(Column):
    """A NumPy array or a pandas extension array."""

    array: Any

    @property
    def is_mostly_distinct(self) -> bool:
        sample = self.array[:SAMPLE_ROW_COUNT]
        if isinstance(sample, pd.Categorical) and len(sample.categories) < SAMPLE_ROW_COUNT / 2:
            return False
        return len(set(map(str, sample)) if sample.dtype == object else pd.unique(sample)) >= SAMPLE_ROW_COUNT / 2

    @property
    def declared_type(self) -> DeclaredType:
        if not isinstance(self.array, pd.Categorical):
            return UNDECLARED_TYPE
        return DeclaredType(True, _to_cell_values(self.array.categories) if self.array.ordered else ())

    def dictionary_encode(self, as_text: bool = False) -> DictionaryColumn:
        array = self.array
        if isinstance(array, pd.Categorical):
            return DictionaryColumn.from_dictionary(_to_cell_values(array.categories), array.codes)
        kind = array.dtype.kind
        if (
            kind in "iub"
            and isinstance(array, np.ndarray)
            and len(array)
            and (encoded := _encode_small_integers(array))
        ):
            return encoded
        if kind == "M" and not as_text and self.is_mostly_distinct:
            timestamps = pd.DatetimeIndex(pd.to_datetime(array, utc=True, cache=False)).tz_localize(None)
            return DictionaryColumn.from_numbers(convert_to_days(timestamps.to_numpy()), is_date=True)
        if kind in "iuf" and not as_text and self.is_mostly_distinct:
            numbers = pd.Series(array, copy=False).to_numpy(float, na_value=np.nan)
            if kind == "f" or not (np.abs(numbers) >= EXACT_INTEGER_LIMIT).any():
                return DictionaryColumn.from_numbers(numbers)
        if array.dtype == object and pd.api.types.infer_dtype(array).startswith("mixed"):
            # pandas would equate True with 1, and cannot hash a list.
            return DictionaryColumn.from_values(
                [
                    "" if is_missing else to_cell_value(cell)
                    for cell, is_missing in zip(array, pd.isna(array), strict=True)
                ]
            )
        indices, values = pd.factorize(array)
        return DictionaryColumn.from_dictionary(_to_cell_values(values), indices)

    def get_raw_values(self) -> Any:
        return self.array

    def select_rows(self, rows: RowIndices) -> Column:
        return FrameColumn(self.array.take(rows))


def open_dataframe(source: Any, options: ReadOptions) -> TableSource:
    """Open a DataFrame, or any object that `to_dataframe` accepts."""
    frame = to_dataframe(source)
    return TableSource(
        "the table", get_column_names(frame), partial(_iter_batches, frame), NumberFormat(options.decimal)
    )


def to_dataframe(source: Any) -> Any:
    """Return `source` as a DataFrame in which named index levels, such as those of `groupby`, are columns."""
    if hasattr(type(source), "__arrow_c_stream__") and not isinstance(source, pd.DataFrame | pd.Series):
        import pyarrow

        source = pyarrow.table(source).to_pandas()
    if not isinstance(source, pd.DataFrame | pd.Series | Mapping | np.ndarray | list):
        raise InvalidParameterError(
            f"A table must be a file or a DataFrame, and this has the type {type(source).__name__}."
        )
    try:
        frame = source if isinstance(source, pd.DataFrame) else pd.DataFrame(source)
    except ValueError as error:
        raise InvalidParameterError(f"The source cannot be converted to a table: {error}. Pass a DataFrame.") from None
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def get_column_names(frame: Any) -> list[str]:
    """Return the column names of `frame`, with the levels of a MultiIndex joined by spaces."""
    header = [" ".join(map(str, name)) if isinstance(name, tuple) else name for name in frame.columns.tolist()]
    return build_column_names(header, "the table")


def wrap_series(series: Any) -> FrameColumn:
    """Return `series` as a column. Only a sparse, nested or dictionary-encoded Arrow column is copied."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    elif isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind in "OV":
        import pyarrow

        series = pyarrow.array(series).to_pandas()
    return FrameColumn(series.to_numpy() if _is_numpy_dtype(series.dtype) else series.array)


def wrap_frame(frame: Any, first_row: int = 1) -> RowBatch:
    """Return `frame` as a batch whose rows are numbered from `first_row`."""
    return RowBatch([wrap_series(series) for _, series in frame.items()], range(first_row, first_row + len(frame)))


def _is_numpy_dtype(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind not in "mM"


def _iter_batches(frame: Any, preserve_rows: bool) -> Iterator[RowBatch]:
    step = _CELLS_PER_BATCH // max(frame.shape[1], 1)
    for start in range(0, len(frame), step):
        yield wrap_frame(frame if len(frame) <= step else frame.iloc[start : start + step], start + 1)


def _to_cell_values(distinct: Any) -> list[Any]:
    if isinstance(distinct.dtype, pd.StringDtype):
        return list(distinct.tolist())
    # Iterating preserves float32 scalars, so that 0.1 is still formatted as 0.1.
    is_narrow = distinct.dtype.kind == "f" and distinct.dtype.itemsize < 8
    return list(map(to_cell_value, np.asarray(distinct) if is_narrow else distinct.tolist()))


def _encode_small_integers(array: Any) -> DictionaryColumn | None:
    """Use integers in a small range as their own dictionary indices. Return None for a larger range."""
    if array.dtype.kind == "b":
        return DictionaryColumn(["False", "True"], array.astype(np.int8))
    array = np.ascontiguousarray(array)
    # One pass detects the common case: no number is negative or large.
    if 0 <= np.bitwise_or.reduce(array) < _MAX_INTEGER_RANGE:
        indices = array.astype(np.int8, copy=False)
        return DictionaryColumn(range(int(indices.max()) + 1), indices)
    minimum, maximum = int(array.min()), int(array.max())
    return (
        DictionaryColumn(range(minimum, maximum + 1), (array - minimum).astype(np.int8))
        if maximum - minimum < _MAX_INTEGER_RANGE
        else None
    )
