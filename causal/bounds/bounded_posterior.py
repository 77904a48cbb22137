"""An interval-valued posterior that intersects the bounds of several methods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from causal.bounds.balke_pearl import StratumProgram
from causal.bounds.linear_fractional import maximize_ratio
from causal.factors.factor import Array, Factor
from causal.factors.posterior import Posterior
from causal.interval import Interval

_CONSTANT_TOLERANCE = 1e-12


class LinearPosterior(NamedTuple):
    """The entries of a posterior as linear functions of a c-factor that `program` constrains.

    The axes of `weights` are the c-factor's strata, inputs and responses, followed by the axes of the posterior.
    """

    program: StratumProgram
    lower_bounds: Array
    weights: Array

    def bound_ratio(self, numerator: Array, denominator: Array) -> tuple[float, float]:
        """Return the minimum and maximum of a ratio of two linear functions of the c-factor, or NaN if it is 0 / 0."""
        return -self._maximize_ratio(-numerator, denominator), self._maximize_ratio(numerator, denominator)

    def _maximize_ratio(self, numerator: Array, denominator: Array) -> float:
        if not denominator.any():
            return np.nan
        is_active = denominator.any(axis=(1, 2)) | numerator.any(axis=(1, 2))

        def evaluate_at_optimum(objective: Array) -> tuple[float, float]:
            c_factor = np.zeros(objective.shape)
            c_factor[is_active] = self.program.maximize_objective(objective[is_active], self.lower_bounds[is_active])
            mass = float((denominator * c_factor).sum())
            return float((numerator * c_factor).sum()), mass if mass > 1e-9 * denominator.max() else 0.0

        if _is_constant(denominator):
            total = numerator[..., 0].sum() if _is_constant(numerator) else evaluate_at_optimum(numerator)[0]
            return float(total / denominator[..., 0].sum())
        total, max_mass = evaluate_at_optimum(denominator)
        if not max_mass:
            return np.nan
        return maximize_ratio(lambda ratio: evaluate_at_optimum(numerator - ratio * denominator), total / max_mass)


@dataclass(frozen=True)
class BoundedPosterior(Posterior):
    """Elementwise bounds, intersected with those of `linear` and of `others`, which have the same variables.

    `is_sharp` is True if every value within the bounds is consistent with the graph and the observed distribution.
    """

    linear: LinearPosterior | None = None
    others: tuple[Posterior, ...] = ()
    is_sharp: bool = False

    def compute_expectation(self, values: Factor, by: Sequence[str] = ()) -> Interval[Array]:
        intervals = [super().compute_expectation(values, by)]
        intervals += [other.compute_expectation(values, by) for other in self.others]
        if self.linear:
            intervals.append(_bound_ratios(self.linear, *self._linearize_expectation(self.linear, values, by)))
        return reduce(_intersect_bounds, intervals)

    def compute_distribution(self, of: Sequence[str]) -> Interval[Array]:
        intervals = [super().compute_distribution(of), *(other.compute_distribution(of) for other in self.others)]
        if self.linear:
            mass = self._group_weights(self.linear, of).sum(axis=-1)
            total = mass.sum(axis=tuple(range(mass.ndim - len(of), mass.ndim)), keepdims=True)
            intervals.append(_bound_ratios(self.linear, mass, np.broadcast_to(total, mass.shape)))
        return reduce(_intersect_bounds, intervals)

    def condition_on(self, event: Factor) -> Posterior:
        mask = event.reduce(self.assignment).align_axes(self.actions + self.variables)
        return transform_posterior(self, lambda probabilities: probabilities * mask)

    def _linearize_expectation(self, linear: LinearPosterior, values: Factor, by: Sequence[str]) -> tuple[Array, Array]:
        """Return the coefficients of the numerator and of the denominator of E[values | by]."""
        mass = self._group_weights(linear, by)
        grouped_values = self._group_axes(values.reduce(self.assignment).align_axes(self.actions + self.variables), by)
        return (mass * grouped_values).sum(axis=-1), mass.sum(axis=-1)

    def _group_weights(self, linear: LinearPosterior, by: Sequence[str]) -> Array:
        """Return the weights with the axes: the c-factor's three, the actions, `by`, and all others flattened."""
        axes = self.actions + self.variables
        leading = [3 + axes.index(name) for name in (*self.actions, *by)]
        moved = np.moveaxis(linear.weights, leading, range(3, 3 + len(leading)))
        return moved.reshape(*moved.shape[: 3 + len(leading)], prod(moved.shape[3 + len(leading) :]))


def transform_posterior(posterior: Posterior, transform: Callable[[Array], Array], **fields: Any) -> Posterior:
    """Return `posterior` with a linear `transform` of its entries, which must index axes from the last."""
    upper = None if posterior.upper is None else transform(posterior.upper)
    changes = {"lower": transform(posterior.lower), "upper": upper, **fields}
    if isinstance(posterior, BoundedPosterior):
        changes["linear"] = posterior.linear and posterior.linear._replace(weights=transform(posterior.linear.weights))
        changes["others"] = tuple(transform_posterior(other, transform, **fields) for other in posterior.others)
    return replace(posterior, **changes)


def bound_difference(
    posterior: Posterior, values: Factor, treated: tuple[int, ...], control: tuple[int, ...]
) -> Interval[Array]:
    """Return bounds on E[values] under the action `treated` minus that under `control`.

    One distribution of response types must serve both actions, which is tighter than a difference of intervals.
    """
    lower, upper = Posterior.compute_expectation(posterior, values)
    intervals = [Interval(lower[treated] - upper[control], upper[treated] - lower[control])]
    if isinstance(posterior, BoundedPosterior):
        intervals += [bound_difference(other, values, treated, control) for other in posterior.others]
        if linear := posterior.linear:
            numerator, denominator = map(_move_program_axes_last, posterior._linearize_expectation(linear, values, ()))
            ratios = [(numerator[action], denominator[action]) for action in (treated, control)]
            intervals.append(_bound_ratio_difference(linear, *ratios))
    return reduce(_intersect_bounds, intervals)


def _bound_ratio_difference(
    linear: LinearPosterior, first: tuple[Array, Array], second: tuple[Array, Array]
) -> Interval[Array]:
    """Bound a difference of two ratios. It is a single ratio if the denominators are equal at every feasible point."""
    (numerator, denominator), (other_numerator, other_denominator) = first, second
    if np.allclose(linear.bound_ratio(other_denominator, denominator), 1, rtol=0, atol=1e-9):
        return Interval(*np.array(linear.bound_ratio(numerator - other_numerator, denominator)))
    (lower, upper), (other_lower, other_upper) = linear.bound_ratio(*first), linear.bound_ratio(*second)
    return Interval(*np.array([lower - other_upper, upper - other_lower]))


def _is_constant(coefficients: Array) -> bool:
    """Return whether a linear function is the same for all c-factors, given that each of their rows sums to 1."""
    return bool(np.ptp(coefficients, axis=-1).max() <= _CONSTANT_TOLERANCE * np.abs(coefficients).max())


def _move_program_axes_last(weights: Array) -> Array:
    return np.moveaxis(weights, (0, 1, 2), (-3, -2, -1))


def _bound_ratios(linear: LinearPosterior, numerators: Array, denominators: Array) -> Interval[Array]:
    shape = numerators.shape[3:]
    numerators, denominators = _move_program_axes_last(numerators), _move_program_axes_last(denominators)
    endpoints = np.array([linear.bound_ratio(numerators[index], denominators[index]) for index in np.ndindex(shape)])
    return Interval(endpoints[:, 0].reshape(shape), endpoints[:, 1].reshape(shape))


def _intersect_bounds(first: Interval[Array], second: Interval[Array]) -> Interval[Array]:
    """Return the intersection or, where sampling error makes the intervals disjoint, the gap between them."""
    lower, upper = np.fmax(first.lower, second.lower), np.fmin(first.upper, second.upper)
    return Interval(np.asarray(np.minimum(lower, upper)), np.asarray(np.maximum(lower, upper)))
