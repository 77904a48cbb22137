"""Pearson's chi-square and the G² test of conditional independence, vectorized over many contingency tables.

Each test uses the complete cases of its own variables. Tests of order 0 and 1 tabulate all columns at once. Tests of
higher order stay within one variable's neighbors, and count the distinct rows of that projection.
"""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from causal.factors.factor import Array
from structure.stats.ci_test import IndexArray
from structure.stats.contingency_statistics import compute_dense_statistics, compute_sparse_statistics
from structure.tables.contingency import Counts
from structure.tables.cross_tabulation import CrossTabulator
from structure.tables.deduplication import Codes, find_distinct_rows

_CELLS_PER_BATCH = 2**17


class _DistinctRows(NamedTuple):
    """The distinct rows of some columns, and their weights."""

    codes: dict[int, Codes]
    weights: Array


class ChiSquareTest:
    """A `CITest`: Pearson's chi-square, or G² if `likelihood_ratio` is set.

    >>> from defendotron import load
    >>> ChiSquareTest(load("adbot", columns="A, H").source.counts).compute_marginal_tests()[0].round(3).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """

    def __init__(self, counts: Counts, likelihood_ratio: bool = False) -> None:
        self.names, self.likelihood_ratio = tuple(sorted(counts.dataset.variables)), likelihood_ratio
        self.sizes = np.array([len(counts.dataset.variables[name]) for name in self.names])
        self.has_missing = np.array([name in counts.incomplete_columns for name in self.names])
        self._all_rows = _DistinctRows(
            {index: counts.dataset.codes[name] for index, name in enumerate(self.names)}, counts.weights
        )
        self._neighborhood_rows: dict[int, _DistinctRows] = {}
        self._is_resample = counts.is_resample
        self._tabulator = CrossTabulator(counts)
        self._first_order_cache: dict[tuple[int, int], Array] = {}
        # With more states than this, counting every column for each pair costs more than it saves.
        self._has_few_states = self.sizes.max() <= 12 and self.sizes.sum() <= 1500

    def compute_marginal_tests(self) -> tuple[Array, Array]:
        statistics = np.zeros((2, len(self.names), len(self.names)))
        for x in range(1, len(self.names)):
            if not self._has_few_states:
                statistics[:, x, :x] = self._compute_statistics(self._all_rows, x, np.arange(x)[:, None], 1)[..., 0]
                continue
            for counts, _, columns, offsets in self._tabulator.iter_crosstabs((x,)):
                for size in set(self.sizes[columns].tolist()):
                    is_selected = (self.sizes[columns] == size) & (columns < x)
                    tables = counts[:, offsets[is_selected] + np.arange(size)[:, None]]
                    if tables.size:
                        statistics[:, x, columns[is_selected]] = compute_dense_statistics(
                            tables, 1, self.likelihood_ratio
                        )[:, 0]
        statistics = statistics + statistics.transpose(0, 2, 1)
        return self._to_p_values(statistics), statistics[0] - statistics[1]

    def compute_p_values(self, x: int, sets: IndexArray, candidates: IndexArray, tested_count: int) -> Array:
        if sets.shape[1] == 2 and self._has_few_states:
            rows = [
                (
                    self._get_first_order_p_values(x, a)[b],
                    self._get_first_order_p_values(x, b)[a] if tested_count > 1 else 0,
                )
                for a, b in sets.tolist()
            ]
            return np.array(rows)[:, :tested_count]
        return self._to_p_values(
            self._compute_statistics(self._project_rows(x, candidates, len(sets)), x, sets, tested_count)
        )

    def _to_p_values(self, statistics: Array) -> Array:
        """Return the p-values. For a bootstrap replicate, subtract the degrees of freedom from the statistic first.

        Resampling inflates it by about that much, so two independent columns with several states would otherwise be
        adjacent in nearly every replicate.
        """
        statistic, degrees_of_freedom = statistics
        corrected = np.maximum(statistic - self._is_resample * degrees_of_freedom, 0)
        return np.where(degrees_of_freedom > 0, chdtrc(np.maximum(degrees_of_freedom, 1), corrected), 1.0)

    def _get_first_order_p_values(self, x: int, y: int) -> Array:
        """Return the p-values of x and y given each single other variable."""
        pair = (x, y) if x < y else (y, x)
        if pair not in self._first_order_cache:
            statistics, shape = np.zeros((2, len(self.names))), self.sizes[list(pair)]
            for counts, flat_indices, columns, offsets in self._tabulator.iter_crosstabs(pair):
                tables = np.zeros((shape.prod(), counts.shape[1]))
                tables[flat_indices] = counts
                by_state = compute_dense_statistics(tables.reshape(*shape, -1), 1, self.likelihood_ratio)[:, 0]
                statistics[:, columns] = np.add.reduceat(by_state, offsets, axis=1)
            self._first_order_cache[pair] = self._to_p_values(statistics)
        return self._first_order_cache[pair]

    def _project_rows(self, x: int, candidates: IndexArray, set_count: int) -> _DistinctRows:
        """Return the rows projected to x and `candidates`, if that pays: deduplication costs about ten tables."""
        column_indices, rows = [x, *candidates.tolist()], self._neighborhood_rows.get(x, self._all_rows)
        if not rows.codes.keys() >= set(column_indices):
            rows = self._all_rows
        if len(column_indices) < len(rows.codes) and (set_count > 10 or len(column_indices) < 12):
            columns = [rows.codes[index] for index in column_indices]
            codes, _, weights = find_distinct_rows(columns, self.sizes[column_indices].tolist(), (), rows.weights)
            rows = self._neighborhood_rows[x] = _DistinctRows(dict(zip(column_indices, codes, strict=True)), weights)
        return rows

    def _compute_statistics(self, rows: _DistinctRows, x: int, sets: IndexArray, tested_count: int) -> Array:
        """Return the statistics and degrees of freedom. Variables are sorted by size, so that sets share shapes."""
        shape_keys = (2 * self.sizes + self.has_missing)[sets]
        shape_keys[:, tested_count:] += 2 * self.sizes.max() + 2
        order = np.argsort(shape_keys, axis=1, kind="stable")
        ordered = np.insert(np.take_along_axis(sets, order, axis=1), 0, x, axis=1)
        groups: dict[tuple[int, ...], list[int]] = {}
        for index, shape_key in enumerate(np.sort(shape_keys, axis=1).tolist()):
            groups.setdefault(tuple(shape_key), []).append(index)
        result = np.empty((2, len(sets), tested_count))
        for group in groups.values():
            cell_count = prod((self.sizes + self.has_missing)[ordered[group[0]]].tolist())
            batch_size = max(_CELLS_PER_BATCH // cell_count, 1)
            for start in range(0, len(group), batch_size):
                batch = np.array(group[start : start + batch_size])
                if cell_count > 4 * len(rows.weights) + 8192:
                    statistics = np.stack(
                        [
                            self._compute_sparse_statistics(rows, variables, tested_count)
                            for variables in ordered[batch].tolist()
                        ],
                        axis=-1,
                    )
                else:
                    statistics = compute_dense_statistics(
                        self._count_tables(rows, ordered[batch]), tested_count, self.likelihood_ratio
                    )
                result[:, batch, order[batch, :tested_count].T] = statistics
        return result

    def _count_tables(self, rows: _DistinctRows, sets: IndexArray) -> Array:
        """Return the contingency tables of `sets`, which have one shape, stacked along a last axis.

        A missing value is counted as an extra first state, which is then sliced off. Sets with a common prefix share
        its flat indices.
        """
        missing_offsets = self.has_missing[sets[0]].astype(int).tolist()
        shape = (self.sizes[sets[0]] + missing_offsets).tolist()
        tables = np.empty((len(sets), prod(shape)))
        dtype, offset = np.min_scalar_type(-prod(shape) - 1), int(np.ravel_multi_index(missing_offsets, shape))
        prefix_indices: list[NDArray[Any]] = []
        previous: list[int] = []
        for index, variables in enumerate(sets.tolist()):
            prefix_length = 0
            while prefix_length < len(previous) and previous[prefix_length] == variables[prefix_length]:
                prefix_length += 1
            del prefix_indices[prefix_length:]
            for axis in range(prefix_length, len(variables)):
                column = rows.codes[variables[axis]]
                prefix_indices.append(prefix_indices[-1] * shape[axis] + column if axis else column.astype(dtype))
            tables[index] = np.bincount(
                prefix_indices[-1] + offset if offset else prefix_indices[-1], rows.weights, tables.shape[1]
            )
            previous = variables
        return np.ascontiguousarray(
            tables.T.reshape(*shape, -1)[tuple(slice(first_state, None) for first_state in missing_offsets)]
        )

    def _compute_sparse_statistics(self, rows: _DistinctRows, variables: list[int], tested_count: int) -> Array:
        is_complete = np.all([rows.codes[index] >= 0 for index in variables], axis=0)
        columns = [rows.codes[index][is_complete] for index in variables]
        cells, _, counts = find_distinct_rows(columns, self.sizes[variables].tolist(), (), rows.weights[is_complete])
        return compute_sparse_statistics(cells, counts, tested_count, self.likelihood_ratio)
