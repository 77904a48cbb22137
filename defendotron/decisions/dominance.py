"""Choice among actions whose expected utilities may be intervals: interval dominance, and otherwise maximin."""

from collections.abc import Iterable, Sequence
from math import isnan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from causal.factors.factor import Array
from causal.graphs.admg import Graph
from causal.interval import Interval, compute_hull
from defendotron.decisions.expected_utility import UtilityBounds
from defendotron.decisions.problem import DecisionProblem

Mask = NDArray[np.bool_]
IndexArray = NDArray[np.intp]


class Ranking(NamedTuple):
    """The actions, by index.

    Attributes:
        best: The dominant actions, which are optimal under every candidate graph and within all bounds.
        order: All actions from best to worst, with ties in index order.
        utilities: The expected utility of each action, or None if the evidence has probability 0 under it.
        meu: The maximum expected utility.
    """

    best: list[int]
    order: list[int]
    utilities: list[Interval | None]
    meu: Interval


def rank_actions(problem: DecisionProblem, tables: Sequence[UtilityBounds], observed: Iterable[str]) -> Ranking:
    """Rank the actions, given one of `tables` for each graph: dominant ones first, then by lower and by upper bound."""
    scale, is_dominant = problem.utility_scale, find_dominant_actions(problem, tables, observed).ravel()
    lower, upper = (bound.ravel() for bound in compute_utility_hull(tables).collapse_if_negligible(scale=scale))
    keys = [np.where(is_dominant, -np.inf, -np.rint(bound / (problem.tie_tolerance or 1))) for bound in (upper, lower)]
    meus = (to_scalar_interval(compute_meu(table.collapse_if_negligible(scale=scale)), scale) for table in tables)
    return Ranking(
        np.flatnonzero(is_dominant).tolist(),
        np.lexsort(keys).tolist(),
        [None if isnan(bounds[1]) else Interval(*bounds) for bounds in zip(lower, upper, strict=True)],
        compute_hull(meus).collapse_if_negligible(scale=scale),
    )


def find_dominant_actions(
    problem: DecisionProblem, tables: Sequence[UtilityBounds], observed: Iterable[str] = (), stage_index: int = 0
) -> Mask:
    """Return which actions of a stage, along axis 1 of `tables`, are optimal under every graph."""
    decisions, observed = problem.stages[stage_index].decisions, tuple(observed)
    masks = [
        _test_interval_dominance(
            table.collapse_if_negligible(scale=problem.utility_scale),
            _label_equivalent_actions(problem, graph, decisions, observed),
            problem.tie_tolerance,
        )
        for graph, table in zip(problem.mutilated_graphs, tables, strict=True)
    ]
    return np.asarray(np.logical_and.reduce(masks))


def compute_utility_hull(tables: Sequence[UtilityBounds]) -> UtilityBounds:
    """Return the elementwise hull of `tables`, with all of their diagnostics."""
    if len(tables) == 1:
        return tables[0]
    lower, upper = compute_hull(tables)
    return UtilityBounds(lower, upper, tuple(dict.fromkeys(note for table in tables for note in table.diagnostics)))


def compute_meu(table: UtilityBounds) -> UtilityBounds:
    """Return bounds on the maximum expected utility over the actions, which are axis 1."""
    return UtilityBounds(np.fmax.reduce(table.lower, axis=1), np.fmax.reduce(table.upper, axis=1), table.diagnostics)


def to_scalar_interval(table: UtilityBounds, scale: float) -> Interval:
    """Return the only element of `table`, collapsed to a point if its width is negligible."""
    return Interval(table.lower.item(), table.upper.item()).collapse_if_negligible(scale=scale)


def find_maxima(values: Array, tolerance: float) -> Mask:
    """Return which entries along axis 1 are within `tolerance` of the maximum. NaN is never a maximum.

    >>> find_maxima(np.array([[5.0, np.nan, 5.0 + 1e-13, 4.0]]), 1e-11).tolist()
    [[True, False, True, False]]
    """
    return np.asarray(values >= np.fmax.reduce(values, axis=1, keepdims=True) - tolerance)


def select_maximin_action(lower_bounds: Array, tolerance: float) -> IndexArray:
    """Return the index, along axis 1, of the first action with the greatest lower bound."""
    return np.asarray(find_maxima(lower_bounds, tolerance).argmax(axis=1))


def _label_equivalent_actions(
    problem: DecisionProblem, graph: Graph, decisions: Sequence[str], observed: Sequence[str]
) -> IndexArray:
    """Return a label for each action, shared by actions that differ only in decisions that affect only their cost."""
    relevant = graph.ancestors([*problem.outcomes, *observed, *problem.stage_observations])
    factors = problem.get_utility_factors(problem.fitted_models[0])
    relevant |= {name for factor in factors if len(factor.variables) > 1 for name in factor.variables}
    shape = [len(problem.source.variables[name]) for name in decisions]
    relevant_shape = [size if name in relevant else 1 for name, size in zip(decisions, shape, strict=True)]
    return np.broadcast_to(np.arange(np.prod(relevant_shape, dtype=int)).reshape(relevant_shape), shape).ravel()


def _test_interval_dominance(table: UtilityBounds, labels: IndexArray, tolerance: float) -> Mask:
    """Return which actions have the greatest lower bound, and one that reaches every alternative's upper bound.

    Actions with the same label differ by a known constant, so only their lower bounds are compared.
    """
    is_maximin = find_maxima(table.lower, tolerance)
    if table.lower is table.upper:
        return is_maximin
    upper = np.nan_to_num(table.upper, nan=-np.inf)
    labels = labels.reshape(1, -1, *[1] * (upper.ndim - 2))
    has_maximal_label = labels == labels.ravel()[upper.argmax(axis=1, keepdims=True)]
    second_upper = np.where(has_maximal_label, -np.inf, upper).max(axis=1, keepdims=True)
    alternative_upper = np.where(has_maximal_label, second_upper, upper.max(axis=1, keepdims=True))
    return np.asarray(is_maximin & (table.lower >= alternative_upper - tolerance))
