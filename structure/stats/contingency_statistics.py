"""The chi-square and G² statistics of contingency tables.

In each stratum s of the conditioning variables, the counts of x and y are compared with the product of their margins.
With r = n(x, y, s) n(s) / n(x, s) n(y, s), chi-square is the sum over cells of n (r - 1), and G² that of 2 n log r. As
in causal-learn, the degrees of freedom count only the states that occur in each stratum.

The first variable of each table is x. Each of the next `tested_count` is y in turn, given all the others. The first
axis of the result holds the statistics, and then the degrees of freedom.
"""

from collections.abc import Sequence
from math import prod

import numpy as np
from scipy.special import xlogy

from causal.factors.factor import Array
from structure.stats.ci_test import IndexArray
from structure.tables.deduplication import Codes

_TINY = 1e-300


def compute_dense_statistics(counts: Array, tested_count: int, likelihood_ratio: bool) -> Array:
    """Return the statistics of tables of one shape, which are stacked along the last axis of `counts`.

    >>> compute_dense_statistics(np.array([[[30.0], [10.0]], [[10.0], [30.0]]]), 1, False).ravel().tolist()
    [20.0, 1.0]
    """
    table_count, shape = counts.shape[-1], counts.shape[1:-1]

    def sum_cells(cells: Array) -> Array:
        return np.ones(cells.size // table_count) @ cells.reshape(-1, table_count)

    without_x = counts.sum(axis=0)
    is_nonempty = np.sign(without_x)
    if likelihood_ratio:
        common_term = sum_cells(xlogy(counts, counts)) - sum_cells(xlogy(without_x, without_x))
    else:
        common_term, scaled_squares = -sum_cells(without_x), counts * counts / (without_x + _TINY)
    statistics = np.empty((2, tested_count, table_count))
    for axis, size in enumerate(shape[:tested_count]):
        stride = prod(shape[axis + 1 :]) * table_count
        without_y = _sum_axis(counts, size, stride).reshape(len(counts), -1)
        stratum_counts = without_y.sum(axis=0)
        if likelihood_ratio:
            statistics[0, axis] = 2 * (
                common_term - sum_cells(xlogy(without_y, without_y)) + sum_cells(xlogy(stratum_counts, stratum_counts))
            )
        else:
            ratios = _sum_axis(scaled_squares, size, stride).reshape(without_y.shape) / (without_y + _TINY)
            statistics[0, axis] = common_term + sum_cells(ratios.sum(axis=0) * stratum_counts)
        x_states, y_states = np.sign(without_y).sum(axis=0), _sum_axis(is_nonempty, size, stride)
        statistics[1, axis] = sum_cells(np.maximum(x_states - 1, 0) * (y_states - 1))
    return statistics


def _sum_axis(values: Array, size: int, stride: int) -> Array:
    """Return the flattened sum over an axis. A matrix product stays fast when the axis has a small `stride`."""
    if stride * size <= 32:
        return (values.reshape(-1, size * stride) @ np.tile(np.eye(stride), (size, 1))).ravel()
    return (np.ones(size) @ values.reshape(-1, size, stride)).ravel()


def compute_sparse_statistics(
    cells: Sequence[Codes], counts: Array, tested_count: int, likelihood_ratio: bool
) -> Array:
    """Return the statistics of one table from its nonempty cells, for tables with many more cells than rows."""
    x, *others = cells
    statistics = np.empty((2, tested_count))
    for axis, y in enumerate(others[:tested_count]):
        stratum = np.zeros(len(x), np.intp)
        for column in others[:axis] + others[axis + 1 :]:
            stratum = stratum * (int(column.max(initial=0)) + 1) + column
            if stratum.max(initial=0) > 2**40:
                stratum = np.unique(stratum, return_inverse=True)[1]
        stratum = np.unique(stratum, return_inverse=True)[1]
        (with_x, x_states), (with_y, y_states) = (
            _compute_margin(stratum, x, counts),
            _compute_margin(stratum, y, counts),
        )
        ratio = counts * np.bincount(stratum, counts)[stratum] / (with_x * with_y)
        statistic = 2 * counts @ np.log(ratio) if likelihood_ratio else counts @ (ratio - 1)
        statistics[:, axis] = statistic, (x_states - 1) @ (y_states - 1)
    return statistics


def _compute_margin(stratum: IndexArray, column: Codes, counts: Array) -> tuple[Array, IndexArray]:
    """Return each cell's marginal count by stratum and state, and each stratum's number of observed states."""
    size = int(column.max(initial=0)) + 1
    keys, key_indices = np.unique(stratum * size + column, return_inverse=True)
    return np.bincount(key_indices, counts)[key_indices].astype(float), np.bincount(keys // size)
