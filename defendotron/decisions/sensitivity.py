"""One-way sensitivity analysis: the interval of each utility within which the optimal action does not change.

The expected utility of a fixed policy is linear in any one utility, so the thresholds are intersections of lines. In a
sequential problem the later decisions adapt, so it is convex and piecewise linear, and the thresholds need a search.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np

from causal.factors.factor import Array
from causal.networks.protocol import CausalModel
from defendotron.decisions.dominance import Ranking
from defendotron.decisions.expected_utility import UtilityBounds, compute_expected_utilities
from defendotron.decisions.influence_diagram import Action, Evidence
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.utility import UtilityTerm

MAX_SEQUENTIAL_UTILITIES = 24
"""A sequential problem with more utilities than this gets no sensitivity analysis."""

_MAX_RELATIVE_STEP = 1e6
_RELATIVE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class SensitivityInterval:
    """The action stays optimal while `utility` is between `low` and `high`. None means unbounded.

    `state` is None for the weight of a numeric term. `below` and `above` are the optimal actions beyond the thresholds.
    """

    variable: str
    state: str | None
    utility: float
    low: float | None
    high: float | None
    below: Action | None
    above: Action | None


class _Threshold(NamedTuple):
    """The magnitude of a change in one utility, and the action that becomes optimal there, if any."""

    step: float
    action: int | None


def compute_sensitivity_intervals(
    problem: DecisionProblem, evidence: Evidence, ranking: Ranking, tables: Sequence[UtilityBounds]
) -> Iterator[SensitivityInterval]:
    """Yield each utility's interval over all fitted models, or nothing if one of their `tables` is only bounded."""
    entries = [(term, state, value) for term in problem.terms for state, value in term.values or [(None, term.weight)]]
    tables = [table.collapse_if_negligible(scale=problem.utility_scale) for table in tables]
    if not ranking.best or len(ranking.order) == 1 or any((table.lower < table.upper).any() for table in tables):
        return
    if problem.is_sequential and len(entries) > MAX_SEQUENTIAL_UTILITIES:
        return
    for term, state, value in entries:
        thresholds = [
            _find_thresholds(problem, model, evidence, term, state, table.lower.ravel(), ranking.best[0])
            for model, table in zip(problem.fitted_models, tables, strict=True)
        ]
        below, above = (min(side, key=lambda threshold: threshold.step) for side in zip(*thresholds, strict=True))
        yield SensitivityInterval(
            term.name,
            state,
            value,
            None if below.action is None else _add_step(value, -below.step),
            None if above.action is None else _add_step(value, above.step),
            None if below.action is None else problem.decode_action(below.action),
            None if above.action is None else problem.decode_action(above.action),
        )


def _add_step(value: float, step: float) -> float:
    """Return the sum, or exactly 0 if the operands cancel up to rounding."""
    return 0.0 if abs(value + step) < _RELATIVE_TOLERANCE * abs(value) else value + step


def _build_perturbation(term: UtilityTerm, state: str | None, step: float) -> UtilityTerm:
    """Return the term that adds `step` to the utility of `state`, or to the weight of a numeric `term`."""
    if term.values is None:
        return replace(term, weight=step)
    return replace(term, values=tuple((label, step * (label == state)) for label, _ in term.values))


def _find_thresholds(
    problem: DecisionProblem,
    model: CausalModel,
    evidence: Evidence,
    term: UtilityTerm,
    state: str | None,
    utilities: Array,
    action: int,
) -> tuple[_Threshold, _Threshold]:
    """Return the thresholds of `action` for a decrease and for an increase of one utility."""
    unit_problem = problem.with_utility([_build_perturbation(term, state, 1.0)])
    if not problem.is_sequential:
        slopes = compute_expected_utilities(unit_problem, model, evidence).midpoint.ravel()
        return _find_intersection(utilities, -slopes, action), _find_intersection(utilities, slopes, action)

    def compute_perturbed_utilities(sign: int, step: float) -> Array:
        perturbed = problem.with_utility([*problem.terms, _build_perturbation(term, state, sign * step)])
        return compute_expected_utilities(perturbed, model, evidence).midpoint.ravel()

    minimum, maximum = problem.utility_range
    scale = (maximum - minimum or 1.0) / (float(np.ptp(unit_problem.get_utility_factors(model)[0].values)) or 1.0)
    below, above = (_search_threshold(partial(compute_perturbed_utilities, sign), action, scale) for sign in (-1, 1))
    return below, above


def _find_intersection(intercepts: Array, slopes: Array, action: int) -> _Threshold:
    """Return the first step at which another line rises above that of `action`. A tie goes to the steepest line.

    >>> _find_intersection(np.array([5.0, 3.0, 4.0]), np.array([0.0, 0.5, 0.1]), 0)
    _Threshold(step=4.0, action=1)
    """
    relative_slopes = slopes - slopes[action]
    is_steeper = relative_slopes > _RELATIVE_TOLERANCE * np.nanmax(np.abs(slopes))
    if not is_steeper.any():
        return _Threshold(inf, None)
    steps = np.divide(intercepts[action] - intercepts, relative_slopes, out=np.full(len(slopes), inf), where=is_steeper)
    is_first = np.isclose(steps, steps.min(), _RELATIVE_TOLERANCE, 0)
    return _Threshold(max(float(steps.min()), 0.0), int(np.where(is_first, slopes, -inf).argmax()))


def _search_threshold(compute_utilities: Callable[[float], Array], action: int, scale: float) -> _Threshold:
    """Bracket the first step at which `action` is suboptimal, then alternate secant and bisection steps."""
    left, left_utilities, right = 0.0, compute_utilities(0.0), scale / 16
    while not _is_suboptimal(right_utilities := compute_utilities(right), action):
        if right > _MAX_RELATIVE_STEP * scale:
            return _Threshold(inf, None)
        left, left_utilities, right = right, right_utilities, right * (2 if right < 16 * scale else 64)
    while True:
        fraction, alternative = _find_intersection(left_utilities, right_utilities - left_utilities, action)
        step = left + min(fraction, 1.0) * (right - left)
        utilities = compute_utilities(step)
        if alternative is None or right - left < _RELATIVE_TOLERANCE * scale:
            return _Threshold(step, alternative)
        is_tied = np.isclose(utilities[action], utilities[alternative], 1e-12, 0)
        if step > left and is_tied and not _is_suboptimal(utilities, action):
            return _Threshold(step, alternative)
        midpoint = (left + right) / 2
        if _is_suboptimal(utilities := compute_utilities(midpoint), action):
            right, right_utilities = midpoint, utilities
        else:
            left, left_utilities = midpoint, utilities


def _is_suboptimal(utilities: Array, action: int) -> bool:
    return bool(np.nanmax(utilities) - utilities[action] > 1e-12 * np.nanmax(np.abs(utilities)))
