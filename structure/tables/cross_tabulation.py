"""Cross-tabulation of one set of columns against every other column at once, as structure search requires.

Most counting is done on bitsets, and most cells are derived by subtraction, as in an AD-tree. The count of a column's
modal state is the total minus those of its other states. Likewise, if the marginal table without one of the set's
columns is cached, the cells of that column's modal state are a difference. A search grows its sets one column at a
time, so such a table is nearly always cached.

Large tables, high-cardinality columns and non-integer weights are counted with `bincount`, one column at a time.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from causal.factors.factor import Array
from structure.tables.bitsets import Bitsets, Indices, compute_offsets
from structure.tables.contingency import Counts, sum_weights

ColumnIndices = tuple[int, ...]

_MAX_BITSET_STATES = 24
_BLOCK_CELLS = 2**20
_MAX_CACHED_CELLS = 2**23
_WORDS_PER_ROW = 3
"""Counting one row by `bincount` takes about as long as counting this many words of a bitset."""


class CrosstabBlock(NamedTuple):
    """Counts with a row for each cell of the set, and a column for each state of each of `columns`.

    `flat_indices` are the rows' indices in the set's flattened table; empty cells may be omitted. The states of
    `columns[i]` begin at `offsets[i]`. A data row counts for a column if both the set and that column are observed.
    """

    counts: Array
    flat_indices: Indices
    columns: Indices
    offsets: Indices


class CrossTabulator:
    """Contingency tables of a dataset whose columns are indexed in the sorted order of their names.

    >>> from structure.io import read_table
    >>> counts = Counts(read_table({"A": [0, 0, 1], "B": [0, 1, 1]}))
    >>> (block,) = CrossTabulator(counts).iter_crosstabs((0,))
    >>> block.offsets.tolist(), block.counts[:, 2:].tolist()
    ([0, 2], [[1.0, 1.0], [0.0, 1.0]])
    """

    def __init__(self, counts: Counts) -> None:
        self.counts = counts
        self.names = sorted(counts.dataset.variables)
        self.sizes = [len(counts.dataset.variables[name]) for name in self.names]
        self._codes = [counts.dataset.codes[name] for name in self.names]
        # In the bitsets, a missing value is one more state.
        self._widths = [
            size + (name in counts.incomplete_columns) for name, size in zip(self.names, self.sizes, strict=True)
        ]
        has_integer_weights = counts.weights.sum() < 2**53 and np.array_equal(counts.weights, np.floor(counts.weights))
        self._bitset_columns = [
            column
            for column, width in enumerate(self._widths)
            if has_integer_weights and 1 < width <= _MAX_BITSET_STATES
        ]
        self._bincount_columns = sorted(set(range(len(self.names))) - set(self._bitset_columns))
        self._cache: dict[ColumnIndices, Array] = {}
        self._cached_supersets: dict[ColumnIndices, tuple[ColumnIndices, int]] = {}
        self._cached_cell_count = 0

    def count_cells(self, columns: ColumnIndices) -> Array:
        """Return the cell counts of the contingency table of `columns`, in unspecified order."""
        if not self._should_use_bitsets(columns, basis_size=1):
            return self.counts.tabulate([self.names[column] for column in columns]).values.ravel()
        groups = [self._bitsets.bitsets[column][: self.sizes[column]] for column in columns]
        return self._bitsets.sum_weights(self._bitsets.intersect_groups(groups)).astype(float)

    def iter_crosstabs(self, columns: ColumnIndices, max_cells: float = _BLOCK_CELLS) -> Iterator[CrosstabBlock]:
        """Yield the tables of the sorted `columns` with each other column. Those above `max_cells` may be omitted."""
        cell_count = prod([self.sizes[column] for column in columns])
        other_columns: Sequence[int] = range(len(self.names))
        if self._bitset_columns and self._should_use_bitsets(columns, basis_size=self._bitsets.basis_size):
            other_columns = self._bincount_columns
            yield self._count_with_bitsets(columns, cell_count)
        if other_columns := [
            column for column in other_columns if cell_count * self.sizes[column] <= max_cells and column not in columns
        ]:
            yield from self._count_with_bincount(columns, cell_count, other_columns)

    def _should_use_bitsets(self, columns: ColumnIndices, basis_size: int) -> bool:
        if not self._bitset_columns or any(column not in self._bitsets.bitsets for column in columns):
            return False
        cell_count = prod([self._widths[column] for column in columns])
        if basis_size == 1:
            return cell_count * len(self._bitsets.word_weights) <= _WORDS_PER_ROW * len(self.counts.weights)
        bincount_cost = _WORDS_PER_ROW * (len(self.counts.weights) + 2000) * len(self._bitset_columns)
        # Most words are zero or are never counted, so this overestimates the cost of the bitsets.
        return (
            cell_count * basis_size <= _BLOCK_CELLS
            and cell_count * basis_size * len(self._bitsets.word_weights) <= 10 * bincount_cost
        )

    def _count_with_bitsets(self, columns: ColumnIndices, cell_count: int) -> CrosstabBlock:
        basis_offsets, permutation, other_columns, offsets = self._layout
        observed_states = tuple([slice(self.sizes[column]) for column in columns])
        table = self._get_basis_counts(columns)[observed_states].reshape(cell_count, -1)
        modal = table[:, :1] - np.add.reduceat(table, basis_offsets, axis=1)
        flat_indices = [0]
        for column in columns:
            flat_indices = [
                index * self.sizes[column] + state
                for index in flat_indices
                for state in self._bitsets.state_order[column]
            ]
        return CrosstabBlock(
            np.concatenate([table, modal], axis=1).take(permutation, axis=1),
            np.array(flat_indices),
            other_columns,
            offsets,
        )

    def _get_basis_counts(self, columns: ColumnIndices) -> Array:
        """Return the counts with an axis for each of `columns`, and a last axis for the basis of `Bitsets`."""
        if columns not in self._cache:
            if (superset := self._cached_supersets.get(columns)) is not None:
                table = self._cache[superset[0]].sum(axis=superset[1])
            else:
                table = self._compute_basis_counts(columns)
            if self._cached_cell_count > _MAX_CACHED_CELLS:
                self._cache, self._cached_supersets, self._cached_cell_count = {}, {}, 0
            self._cache[columns] = table
            self._cached_cell_count += table.size
            self._cached_supersets |= {
                columns[:axis] + columns[axis + 1 :]: (columns, axis) for axis in range(len(columns))
            }
        return self._cache[columns]

    def _compute_basis_counts(self, columns: ColumnIndices) -> Array:
        marginals = [self._cache.get(columns[:axis] + columns[axis + 1 :]) for axis in range(len(columns))]
        slices = [slice(0 if table is None else 1, None) for table in marginals]
        groups = [
            self._bitsets.bitsets[column][state_slice] for column, state_slice in zip(columns, slices, strict=True)
        ]
        table = np.empty([*(self._widths[column] for column in columns), self._bitsets.basis_size])
        counts = self._bitsets.intersect_with_basis(self._bitsets.intersect_groups(groups))
        table[tuple(slices)] = counts.reshape(*map(len, groups), -1)
        for axis, marginal in enumerate(marginals):
            if marginal is not None:
                other_slices = (*slices[:axis], *slices[axis + 1 :])
                modal: tuple[slice | int, ...] = (*slices[:axis], 0, *slices[axis + 1 :])
                table[modal] = marginal[other_slices] - table[tuple(slices)].sum(axis=axis)
                slices[axis] = slice(None)
        return table

    def _count_with_bincount(
        self, columns: ColumnIndices, cell_count: int, other_columns: list[int]
    ) -> Iterator[CrosstabBlock]:
        flat_indices = self.counts.compute_flat_indices([self.names[column] for column in columns])
        occupied, labels = factorize_indices(flat_indices, cell_count + 1)
        is_observed = occupied < cell_count
        labels += len(occupied)  # A missing value, coded -1, then falls in a first layer that is dropped.
        tables: dict[int, Array] = {}
        width = 0
        for column in other_columns:
            index = np.multiply(self._codes[column], len(occupied), dtype=np.intp)
            index += labels
            table = sum_weights(index, self.counts.weights, len(occupied) * (self.sizes[column] + 1))
            tables[column] = table.reshape(-1, len(occupied))[1:]
            width += self.sizes[column]
            if width * len(occupied) >= _BLOCK_CELLS or column == other_columns[-1]:
                counts = np.concatenate(list(tables.values())).T[is_observed]
                yield CrosstabBlock(
                    counts, occupied[is_observed], np.array(list(tables)), compute_offsets(map(len, tables.values()))
                )
                tables, width = {}, 0

    @cached_property
    def _bitsets(self) -> Bitsets:
        columns = {
            column: (self._codes[column], self.sizes[column], self._widths[column] > self.sizes[column])
            for column in self._bitset_columns
        }
        return Bitsets(self.counts.weights, columns)

    @cached_property
    def _layout(self) -> tuple[Indices, Indices, Indices, Indices]:
        """Each column's offset in the basis, the permutation to state order, and a block's `columns` and `offsets`."""
        basis_offsets = 1 + compute_offsets(self._widths[column] - 1 for column in self._bitset_columns)
        permutation = [
            start + rank - 1 if rank else self._bitsets.basis_size + index
            for index, (column, start) in enumerate(zip(self._bitset_columns, basis_offsets.tolist(), strict=True))
            for rank in map(self._bitsets.state_order[column].index, range(self.sizes[column]))
        ]
        offsets = compute_offsets(self.sizes[column] for column in self._bitset_columns)
        return basis_offsets, np.array(permutation), np.array(self._bitset_columns), offsets


def factorize_indices(flat_indices: Indices, cell_count: int) -> tuple[Indices, Indices]:
    """Return the sorted distinct `flat_indices`, all below `cell_count`, and each element's index among them."""
    if cell_count > 8 * len(flat_indices):
        occupied, labels = np.unique(flat_indices, return_inverse=True)
        return occupied, labels
    occurs = np.zeros(cell_count, dtype=bool)
    occurs[flat_indices] = True
    return np.flatnonzero(occurs), (occurs.cumsum() - 1).take(flat_indices)
