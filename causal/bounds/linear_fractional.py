"""Linear-fractional programming by Dinkelbach's method, and its use for bounds on a conditional expectation."""

from collections.abc import Callable
from math import inf

import numpy as np

from causal.factors.factor import Array
from causal.interval import Interval

LinearMaximizer = Callable[[Array], float]
"""Maps an array of values to an upper bound on their unnormalized expectation, E[values · 1(evidence)]."""

_MAX_ITERATIONS = 50
_RATIO_TOLERANCE = 1e-12
_ENDPOINT_TOLERANCE = 1e-13


def maximize_ratio(solve_parametric: Callable[[float], tuple[float, float]], ratio: float, limit: float = inf) -> float:
    """Return the maximum of N(x) / D(x) by the method of Dinkelbach (1967), starting from the lower bound `ratio`.

    `solve_parametric` maps r to N(x) and D(x) at an x that maximizes N(x) - r·D(x). A denominator of 0 means that no x
    exceeds r. `limit` is a known upper bound, which is returned if the iteration reaches it or does not converge.

    >>> vertices = [(1.0, 4.0), (1.0, 2.0), (0.3, 0.4)]
    >>> round(maximize_ratio(lambda r: max(vertices, key=lambda x: x[0] - r * x[1]), 0.0), 9)
    0.75
    """
    for _ in range(_MAX_ITERATIONS):
        numerator, denominator = solve_parametric(ratio)
        if denominator <= 0 or numerator / denominator <= ratio + _RATIO_TOLERANCE * abs(ratio):
            return ratio
        ratio = numerator / denominator
        if ratio >= limit:
            break
    return limit


def bound_conditional_mean(maximize: LinearMaximizer, values: Array, evidence_probability: float | None) -> Interval:
    """Return bounds on E[values | evidence].

    `evidence_probability` is an upper bound on P(evidence), or None if that depends on the optimization's unknowns.

    >>> print(bound_conditional_mean(lambda values: float(values @ [0.1, 0.3]), np.array([0.0, 1.0]), None))
    0.75
    """
    minimum, maximum = values.min(), values.max()
    endpoints = np.array([sign * _maximize_mean(maximize, sign * values, evidence_probability) for sign in (-1, 1)])
    tolerance = _ENDPOINT_TOLERANCE * (maximum - minimum)
    is_extreme = [endpoints < minimum + tolerance, endpoints > maximum - tolerance]
    return Interval(*sorted(np.select(is_extreme, [minimum, maximum], endpoints)))


def _maximize_mean(maximize: LinearMaximizer, values: Array, evidence_probability: float | None) -> float:
    minimum, maximum = float(values.min()), float(values.max())
    if minimum == maximum:
        return maximum
    if evidence_probability is not None:
        # With the maximum as origin, the mass of an empty parent configuration counts as having the maximum value.
        return maximum + maximize(values - maximum) / evidence_probability
    shifted, width = values - minimum, maximum - minimum
    previous_ratio, previous_surplus = -width, maximize(shifted + width)
    tolerance = 1e-11 * previous_surplus

    def solve_parametric(ratio: float) -> tuple[float, float]:
        # `maximize` returns only N - r·D, which is convex in r with slope -D. The slope of a secant through a smaller
        # r overestimates D, so the iteration still approaches the optimum from below.
        nonlocal previous_ratio, previous_surplus
        surplus = maximize(shifted - ratio)
        if surplus <= tolerance:
            return 0.0, 0.0
        denominator = (previous_surplus - surplus) / (ratio - previous_ratio)
        previous_ratio, previous_surplus = ratio, surplus
        return (surplus + ratio * denominator, denominator) if denominator > 0 else (width, 1.0)

    return minimum + maximize_ratio(solve_parametric, 0.0, limit=width)
