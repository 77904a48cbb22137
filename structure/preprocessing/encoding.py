"""Dictionary encoding of raw columns: the distinct values, and each row's index into them.

Type inference and parsing work on the distinct values, so the cost per row is one lookup.
"""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from causal.exceptions import InvalidDataError
from causal.factors.factor import Array
from structure.tables.deduplication import Codes, get_code_dtype

CellValue = str | int | float
"""The raw value of a cell. An empty cell is the empty string."""


class Percentage(float):
    """The fraction in a workbook's cell that has a percent format. Its cell value is the text of a CSV export."""


class DeclaredType(NamedTuple):
    """What a source's schema states about a column. `category_order` has the levels of an ordered categorical type."""

    is_categorical: bool = False
    category_order: Sequence[CellValue] = ()
    is_text: bool = False


UNDECLARED_TYPE = DeclaredType()


class CellError(InvalidDataError):
    """An invalid cell, detected after deduplication has discarded its line number. The reader looks that up."""

    def __init__(self, column: str, value: CellValue, reason: str) -> None:
        super().__init__(f"{column} has {value!r}, {reason}")
        self.column, self.value, self.reason = column, value, reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.column, self.value, self.reason)

    def add_location(self, location: str) -> InvalidDataError:
        """Return the error with a message that starts with `location`, such as "Line 3 of log.csv"."""
        value = f'"{str(self.value)[:60]}"' if self.value != "" else "an empty cell"
        return InvalidDataError(f"{location} has {value} in {self.column}, {self.reason}")


@dataclass(frozen=True)
class DictionaryColumn:
    """A column as its distinct `values` and each row's index into them.

    Mostly distinct numbers are left unencoded: their rows have the index -1, and their values are in `numbers`. With
    `is_date`, `numbers` are days since 1970-01-01.
    """

    values: Sequence[CellValue]
    indices: Codes
    numbers: Array | None = None
    is_date: bool = False

    @staticmethod
    def from_values(values: Sequence[CellValue]) -> "DictionaryColumn":
        """Encode the value of each row.

        >>> DictionaryColumn.from_values(["b", "a", "b"])
        DictionaryColumn(values=['b', 'a'], indices=array([0, 1, 0], dtype=int8), numbers=None, is_date=False)
        """
        dictionary = dict(zip(dict.fromkeys(values), count()))
        indices = np.fromiter(map(dictionary.__getitem__, values), get_code_dtype(len(dictionary)), len(values))
        return DictionaryColumn(list(dictionary), indices)

    @staticmethod
    def from_dictionary(values: Sequence[CellValue], indices: Codes) -> "DictionaryColumn":
        """Convert another library's dictionary encoding, in which a missing value has the index -1."""
        if indices.min(initial=0) < 0:
            indices, values = indices.astype(get_code_dtype(len(values) + 1)) + 1, ["", *values]
        return DictionaryColumn(values, indices.astype(get_code_dtype(len(values)), copy=False))

    @staticmethod
    def from_numbers(numbers: Array, is_date: bool = False) -> "DictionaryColumn":
        """Wrap `numbers` without encoding them. NaN is a missing value."""
        is_missing = np.isnan(numbers)
        indices = is_missing.view(np.int8) - 1 if is_missing.any() else np.broadcast_to(np.int8(-1), len(numbers))
        return DictionaryColumn([""], indices, numbers, is_date)

    def select_rows(self, rows: Any) -> "DictionaryColumn":
        """Return the rows that the NumPy index `rows` selects."""
        return replace(self, indices=self.indices[rows], numbers=None if self.numbers is None else self.numbers[rows])

    def map_to_codes(self, codes: Sequence[int], code_count: int) -> Codes:
        """Return each row's code, given the code of each of `values`. An unencoded row gets -1."""
        if self.indices.itemsize > 1 or code_count > 127:
            return np.array([*codes, -1], get_code_dtype(code_count)).take(self.indices)
        if list(codes) == list(range(len(codes))):
            return self.indices
        # Translating bytes is several times faster than indexing with them.
        translation = bytes(code & 255 for code in codes).ljust(256, b"\xff")
        return np.frombuffer(bytearray(self.indices.tobytes()).translate(translation), np.int8)

    def map_to_numbers(self, numbers: Sequence[float] | Array) -> Array:
        """Return each row's number, given the number of each of `values`."""
        if self.numbers is not None and np.isnan(numbers).all():
            return self.numbers
        decoded = np.append(numbers, np.nan).take(self.indices)
        return decoded if self.numbers is None else np.where(self.indices < 0, self.numbers, decoded)

    def drop_unused_values(self) -> "DictionaryColumn":
        """Return the column without the `values` that no row refers to."""
        if self.indices.itemsize == 1:
            index_bytes = self.indices.tobytes()
            used = [index in index_bytes for index in range(len(self.values))]
        else:
            used = (self.count_values() > 0).tolist()
        if all(used):
            return self
        values = [value for value, is_used in zip(self.values, used, strict=True) if is_used]
        return replace(self, values=values, indices=self.map_to_codes((np.cumsum(used) - 1).tolist(), len(values)))

    def encode_numbers(self, max_count: int) -> "DictionaryColumn":
        """Return the column with `numbers` moved into `values`, unless more than `max_count` of them are distinct."""
        if self.numbers is None or len(distinct := np.unique(self.numbers[self.indices < 0])) > max_count:
            return self
        indices = np.where(self.indices < 0, len(self.values) + np.searchsorted(distinct, self.numbers), self.indices)
        return DictionaryColumn.from_dictionary([*self.values, *distinct.tolist()], indices)

    def count_values(self, weights: Array | None = None) -> Array:
        """Return the total weight of the rows that have each of `values`."""
        return np.bincount(self.indices.astype(np.intp) + 1, weights, len(self.values) + 1)[1:].astype(float)

    def count_unencoded_rows(self) -> int:
        """Return the number of rows whose value is in `numbers`."""
        return 0 if self.numbers is None else int(np.count_nonzero(self.indices < 0))

    def find_first_row(self, value: CellValue) -> int | None:
        """Return the index of the first row that has `value`, or None."""
        matches = np.isin(self.indices, [index for index, candidate in enumerate(self.values) if candidate == value])
        if self.numbers is not None and not isinstance(value, str):
            matches |= self.numbers == value
        return int(matches.argmax()) if matches.any() else None


def concatenate_columns(chunks: Sequence[DictionaryColumn]) -> DictionaryColumn:
    """Return the rows of all `chunks` as one column with a unified dictionary."""
    if len(chunks) == 1:
        return chunks[0]
    is_date = any(chunk.is_date for chunk in chunks)
    if is_date:
        # Plain numbers among dates are encoded, so that they are reported as invalid and never read as days.
        chunks = [chunk if chunk.is_date else chunk.encode_numbers(len(chunk.indices)) for chunk in chunks]
    dictionary: dict[CellValue, int] = {}
    chunk_codes = [[dictionary.setdefault(value, len(dictionary)) for value in chunk.values] for chunk in chunks]
    indices = np.concatenate(
        [chunk.map_to_codes(codes, len(dictionary)) for chunk, codes in zip(chunks, chunk_codes, strict=True)]
    )
    if all(chunk.numbers is None for chunk in chunks):
        return DictionaryColumn(list(dictionary), indices)
    numbers = [np.full(len(chunk.indices), np.nan) if chunk.numbers is None else chunk.numbers for chunk in chunks]
    return DictionaryColumn(list(dictionary), indices, np.concatenate(numbers), is_date)


def to_cell_value(cell: Any) -> CellValue:
    """Return a cell of a workbook or a DataFrame as a number, or as the text that a CSV file would have.

    >>> list(map(to_cell_value, [True, datetime.datetime(2024, 1, 31), np.float32(0.1), None]))
    ['True', '2024-01-31', 0.1, '']
    """
    if type(cell) in (str, int):
        return cell  # type: ignore[no-any-return]
    if isinstance(cell, Percentage):
        return f"{100 * cell:.15g}%"
    if isinstance(cell, float | np.floating | Decimal):
        return "" if cell != cell else float(str(cell))
    if isinstance(cell, np.integer):
        return int(cell)
    if isinstance(cell, np.ndarray):
        return str(cell.tolist())
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return "" if cell is None else cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
