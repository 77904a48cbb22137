"""The common form of every source: a header, and batches of rows that can be iterated more than once."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from causal.factors.factor import Array
from structure.preprocessing.encoding import UNDECLARED_TYPE, CellValue, DeclaredType, DictionaryColumn, to_cell_value
from structure.preprocessing.numeric_parsing import NumberFormat

RowIndices = NDArray[np.intp]
Summary = TypeVar("Summary")

SAMPLE_ROW_COUNT = 200
"""The number of rows from which a table's layout and each column's representation are chosen."""


class Column(ABC):
    """One column of a batch, in its reader's own representation.

    Converting NumPy and pandas columns to Arrow would take several times as long as the rest of reading a DataFrame,
    and an Arrow array cannot hold the mixed types of a workbook's column.
    """

    @property
    def declared_type(self) -> DeclaredType:
        """What the source's schema states about the column."""
        return UNDECLARED_TYPE

    @property
    @abstractmethod
    def is_mostly_distinct(self) -> bool:
        """Whether most of the first values are distinct, so that dictionary encoding would be expensive."""

    def get_value(self, row: int) -> CellValue:
        encoded = self.dictionary_encode(as_text=True)
        return encoded.values[int(encoded.indices[row])]

    @abstractmethod
    def dictionary_encode(self, as_text: bool = False) -> DictionaryColumn:
        """Return the encoded column. With `as_text`, even mostly distinct numbers are in its dictionary."""

    @abstractmethod
    def get_raw_values(self) -> Any:
        """Return the unchanged values, in a form that pandas accepts as a column."""

    @abstractmethod
    def select_rows(self, rows: RowIndices) -> "Column":
        """Return the rows with the indices `rows`."""

    def find_rows(self, texts: Sequence[str]) -> RowIndices:
        """Return the indices of the rows whose stripped value is one of `texts`."""
        encoded = self.dictionary_encode(as_text=True)
        return np.flatnonzero(encoded.map_to_codes([int(str(value).strip() in texts) for value in encoded.values], 2))


@dataclass(frozen=True)
class ListColumn(Column):
    """A column of Python objects. With `is_text`, all are strings."""

    items: Sequence[Any]
    is_text: bool = True

    @property
    def is_mostly_distinct(self) -> bool:
        return len(set(self.items[:SAMPLE_ROW_COUNT])) >= SAMPLE_ROW_COUNT / 2

    def get_value(self, row: int) -> CellValue:
        return to_cell_value(self.items[row])

    def dictionary_encode(self, as_text: bool = False) -> DictionaryColumn:
        return DictionaryColumn.from_values(self.items if self.is_text else list(map(to_cell_value, self.items)))

    def get_raw_values(self) -> Any:
        return list(self.items) if self.is_text else np.array(self.items, dtype=object)

    def select_rows(self, rows: RowIndices) -> Column:
        return ListColumn([self.items[row] for row in rows.tolist()], self.is_text)


@dataclass(frozen=True)
class RowBatch:
    """Rows with their line numbers. If identical lines were merged, `weights` has the number of each.

    `short_rows` maps the number of each line that has too few cells to its cell count.
    """

    columns: Sequence[Column]
    line_numbers: RowIndices | range
    weights: Array | None = None
    short_rows: Mapping[int, int] = field(default_factory=dict)

    def select_rows(self, rows: RowIndices) -> "RowBatch":
        weights = None if self.weights is None else self.weights[rows]
        columns = [column.select_rows(rows) for column in self.columns]
        return replace(self, columns=columns, line_numbers=np.asarray(self.line_numbers)[rows], weights=weights)

    def __len__(self) -> int:
        return len(self.line_numbers)


@dataclass
class TableSource:
    """An open table.

    Attributes:
        label: The table's name in messages.
        names: The column names.
        iter_batches: Yields the rows. It may merge identical lines and drop a footer, unless its argument
            `preserve_rows` is true.
        number_format: What is known about the decimal separator.
        row_noun: "line" or "row", for messages.
        notes: A note on each skipped line, by line number. It is filled during iteration.
        has_formula_escapes: Whether `write_table` escapes formulas in files of this format.
        is_pipelined: Whether batches are slow to parse, so that each is summarized while the next is read.
    """

    label: str
    names: Sequence[str]
    iter_batches: Callable[[bool], Iterator[RowBatch]]
    number_format: NumberFormat = field(default_factory=NumberFormat)
    row_noun: str = "row"
    notes: dict[int, str] = field(default_factory=dict)
    has_formula_escapes: bool = False
    is_pipelined: bool = False

    def map_reduce(
        self,
        summarize: Callable[[RowBatch], Summary],
        combine: Callable[[Summary, Summary], Summary],
        batches: Iterable[RowBatch],
    ) -> Summary:
        """Return the combined summaries of all `batches`. A distributed source reads them again on its workers."""
        return reduce(combine, _map_pipelined(summarize, batches) if self.is_pipelined else map(summarize, batches))


def format_location(row_noun: str, line_number: object, label: str) -> str:
    """Return the start of a message about one row.

    >>> format_location("line", 3, "log.csv")
    'Line 3 of log.csv'
    """
    return f"{row_noun.capitalize()} {line_number} of {label}"


def _map_pipelined(summarize: Callable[[RowBatch], Summary], batches: Iterable[RowBatch]) -> Iterator[Summary]:
    """Yield the summaries in order, computing each in a thread while the next batch is read."""
    with ThreadPoolExecutor(1) as executor:
        pending: deque[Future[Summary]] = deque()
        for batch in batches:
            pending.append(executor.submit(summarize, batch))
            if len(pending) > 1:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
