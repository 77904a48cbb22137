"""Tests of the conditional independences that a graph implies, one for each missing edge.

Sparse data must not reject a true graph, so each independence gets two conservative tests. A chi-square test on the
strata with enough rows detects any form of dependence. A pooled test on all rows detects an association that has a
consistent sign.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, islice

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array
from causal.graphs.admg import Graph
from causal.graphs.separators import MoralGraph
from structure.stats.contingency_statistics import compute_sparse_statistics
from structure.stats.design_matrix import build_basis_functions, build_design_matrix, encode_strata
from structure.stats.least_squares import fit_stepwise_regression
from structure.tables.dataset import MISSING_CODE, Dataset

MAX_INDEPENDENCES = 300
"""The maximum number of independences tested. Those that involve the query's variables have priority."""

FAMILYWISE_ALPHA = 0.01
"""The probability that a true graph fails any of its tests."""

_MAX_DISTINCT_ROWS = 50_000
_MIN_CASES_PER_CELL = 5
_MAX_CONTRASTS = 8


@dataclass(frozen=True)
class IndependenceTestResult:
    between: tuple[str, str]
    given: tuple[str, ...]
    p_value: float
    holds: bool


def iter_implied_independences(
    graph: Graph, priority: Sequence[str] = ()
) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Yield each m-separable pair with a minimal separator, starting with the pairs that involve `priority`.

    >>> list(iter_implied_independences(Graph("A -> B -> C; B <-> D")))
    [('A', 'C', ('B',)), ('A', 'D', ()), ('C', 'D', ('B',))]
    """
    graph = graph.project_latents()
    for a, b in sorted(combinations(sorted(graph.nodes), 2), key=lambda pair: -len(set(pair).intersection(priority))):
        moral_graph = MoralGraph(graph, {a}, {b}, graph.nodes)
        if (conditioning_set := next(moral_graph.iter_minimal_separators(), None)) is not None:
            yield a, b, tuple(sorted(conditioning_set))


def run_independence_tests(
    dataset: Dataset, graph: Graph, priority: Sequence[str] = ()
) -> tuple[IndependenceTestResult, ...]:
    """Return the tests in increasing order of p-value, each judged at the Bonferroni-corrected level."""
    independences = list(islice(iter_implied_independences(graph, priority), MAX_INDEPENDENCES))
    tested = [
        (p_value, a, b, conditioning_set)
        for a, b, conditioning_set in independences
        if (p_value := compute_independence_p_value(dataset, a, b, conditioning_set)) is not None
    ]
    return tuple(
        IndependenceTestResult((a, b), conditioning_set, p_value, p_value > FAMILYWISE_ALPHA / len(tested))
        for p_value, a, b, conditioning_set in sorted(tested)
    )


def compute_independence_p_value(dataset: Dataset, a: str, b: str, conditioning_set: tuple[str, ...]) -> float | None:
    """Return the p-value of `a` ⊥ `b` | `conditioning_set`, or None without complete cases or a feasible regression."""
    is_complete = np.all([dataset.codes[name] != MISSING_CODE for name in (a, b, *conditioning_set)], axis=0)
    if not is_complete.any():
        return None
    sample, _ = (
        dataset.reweight(dataset.weights * is_complete).select((a, b, *conditioning_set)).subsample(_MAX_DISTINCT_ROWS)
    )
    if sample.continuous_columns.keys().isdisjoint(conditioning_set):
        strata = np.unique(encode_strata(sample, conditioning_set), return_inverse=True)[1]
        stratum_sizes = np.bincount(strata, sample.weights)
        left, right = (
            [
                column - (np.bincount(strata, sample.weights * column) / stratum_sizes)[strata]
                for column in _build_contrast_columns(sample, name)
            ]
            for name in (a, b)
        )
        return min(
            2
            * min(
                _compute_stratified_p_value(sample, a, b, conditioning_set),
                _compute_pooled_p_value(left, right, sample.weights, strata),
            ),
            1.0,
        )
    # A continuous variable still varies within its bins, so it is regressed out.
    with suppress(ResourceLimitError):
        left, right = (
            [
                fit_stepwise_regression(sample, column, conditioning_set).residuals
                for column in _build_contrast_columns(sample, name)
            ]
            for name in (a, b)
        )
        return _compute_pooled_p_value(left, right, sample.weights, np.zeros(len(sample.weights), np.intp))
    return None


def _build_contrast_columns(sample: Dataset, name: str) -> Array:
    """Return a continuous column, or indicators of the first few states of a categorical one."""
    return build_design_matrix(
        [(basis_function,) for basis_function in build_basis_functions(sample, name)[:_MAX_CONTRASTS]], sample
    ).T


def _compute_stratified_p_value(sample: Dataset, a: str, b: str, conditioning_set: tuple[str, ...]) -> float:
    """Return the larger p-value of Pearson's statistic and G², which sparse cells bias in different ways."""
    cells = replace(sample, continuous_columns={}).select((a, b, *conditioning_set))
    strata = encode_strata(cells, conditioning_set)
    min_stratum_size = _MIN_CASES_PER_CELL * len(cells.variables[a]) * len(cells.variables[b])
    is_large_enough = np.bincount(strata, cells.weights)[strata] >= min_stratum_size
    if not is_large_enough.any():
        return 1.0
    codes = [cells.codes[a][is_large_enough], cells.codes[b][is_large_enough], strata[is_large_enough]]
    return max(
        _compute_chi_square_p_value(
            *compute_sparse_statistics(codes, cells.weights[is_large_enough], 1, likelihood_ratio).ravel()
        )
        for likelihood_ratio in (False, True)
    )


def _compute_pooled_p_value(left: list[Array], right: list[Array], weights: Array, strata: NDArray[np.intp]) -> float:
    """Test that the products of two variables' residuals have mean zero.

    The variance is estimated both by permutation within strata (Cochran-Mantel-Haenszel) and from the products
    themselves (the generalized covariance measure of Shah and Peters). The larger p-value is returned.
    """
    left, right = ([residual for residual in side if np.abs(residual).max() > 1e-6] for side in (left, right))
    if not left or not right:
        return 1.0
    products = np.array([left_residual * right_residual for left_residual in left for right_residual in right])
    total = products @ weights
    squares = [[[np.bincount(strata, weights * x * y) for x in side] for y in side] for side in (left, right)]
    permutation_covariance = np.einsum("ijs,kls,s->ikjl", *squares, 1 / np.maximum(np.bincount(strata, weights) - 1, 1))
    statistics = [
        (total @ np.linalg.pinv(covariance, 1e-10) @ total, np.linalg.matrix_rank(covariance, rtol=1e-10))
        for covariance in (permutation_covariance.reshape(len(total), -1), products * weights @ products.T)
    ]
    return max(_compute_chi_square_p_value(*statistic) for statistic in statistics)


def _compute_chi_square_p_value(statistic: float, degrees_of_freedom: float) -> float:
    return float(chdtrc(degrees_of_freedom, max(statistic, 0))) if degrees_of_freedom else 1.0
