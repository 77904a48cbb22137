"""Detection and parsing of a column of dates, from its distinct values."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from causal.dates import DateOrder, DateOrderError, is_date_like, parse_dates
from causal.factors.factor import Array
from structure.preprocessing.encoding import CellValue, DictionaryColumn
from structure.preprocessing.numeric_parsing import is_missing

_SAMPLE_SIZE = 64


def has_dates(column: DictionaryColumn) -> bool:
    """Return whether `column` was decoded as dates, or most of its first distinct values have a date format."""
    sample = list(islice((value for value in column.values if not is_missing(value)), _SAMPLE_SIZE))
    return column.is_date or (column.numbers is None and sum(map(is_date_like, sample)) > len(sample) / 2)


def parse_date_values(
    name: str, values: Sequence[CellValue], default_order: DateOrder | None = None
) -> tuple[Array, DateOrder, list[CellValue]]:
    """Return the days of `values` in column `name`, their field order, and the invalid values, except missing ones."""
    if all(map(is_missing, values)):
        return np.full(len(values), np.nan), default_order or "ymd", []
    try:
        days, order = parse_dates(list(map(str, values)), default_order)
    except DateOrderError as error:
        raise DateOrderError(f"In {name}, {error}") from None
    unparsed_values = (values[index] for index in np.flatnonzero(np.isnan(days)).tolist())
    return days, order, [value for value in unparsed_values if not is_missing(value)]
