"""The posterior of some variables under every action, exact or interval-valued.

Part of the probability mass may be unassigned, because a parent configuration never occurs in the data or because of a
latent confounder. Each cell then lies between `lower` and `upper`, and all cells together exceed `lower` by at most
`unassigned_mass`. The bounds on an expectation assign that mass to the cells of highest, or of lowest, value.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from causal.factors.factor import Array, Factor
from causal.interval import Interval


@dataclass(frozen=True)
class Posterior:
    """P(variables, evidence | do(actions)), up to a constant factor for each action.

    `lower` and `upper` have one axis per action and then one per variable. `unassigned_mass` has the action axes.
    `upper` is None if the posterior is exact, and otherwise `diagnostics` explain why it is not. `assignment` has the
    state indices that evidence or an intervention fixed.

    >>> posterior = Posterior((), ("Y",), np.array([0.4, 0.4]), np.array([0.6, 0.6]), unassigned_mass=np.array(0.2))
    >>> [round(float(bound), 6) for bound in posterior.compute_expectation(Factor(("Y",), np.array([0.0, 10.0])))]
    [4.0, 6.0]
    """

    actions: tuple[str, ...]
    variables: tuple[str, ...]
    lower: Array
    upper: Array | None = None
    unassigned_mass: Array | float = np.inf
    assignment: Mapping[str, int] = field(default_factory=dict)
    diagnostics: tuple[str, ...] = ()

    def compute_expectation(self, values: Factor, by: Sequence[str] = ()) -> Interval[Array]:
        """Return E[values | evidence, do(actions), by], with one axis per action and then one per variable of `by`.

        `values` may depend on `variables`, `actions` and `assignment`. The endpoints are NaN where the condition has
        probability 0.
        """
        cell_values = self._group_axes(values.reduce(self.assignment).align_axes(self.actions + self.variables), by)
        lower = self._group_axes(self.lower, by)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.upper is None:
                return Interval.from_point(np.asarray((cell_values * lower).sum(axis=-1) / lower.sum(axis=-1)))
            widths, budget = self._group_axes(self.upper - self.lower, by), self._expand_unassigned_mass(len(by) + 1)
            minimum = -_maximize_mean(-cell_values, lower, widths, budget)
            return Interval(np.asarray(minimum), _maximize_mean(cell_values, lower, widths, budget))

    def compute_distribution(self, names: Sequence[str]) -> Interval[Array]:
        """Return P(names | evidence, do(actions)), with one axis per action and then one per variable of `names`."""
        state_axes = tuple(range(len(self.actions), len(self.actions) + len(names)))
        lower = self.lower if names == self.variables else self._group_axes(self.lower, names).sum(axis=-1)
        total = lower.sum(axis=state_axes, keepdims=True)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.upper is None:
                return Interval.from_point(np.asarray(lower / total))
            widths = self._group_axes(self.upper - self.lower, names).sum(axis=-1)
            budget = self._expand_unassigned_mass(len(names))
            mass_inside = np.minimum(widths, budget)
            mass_outside = np.minimum(widths.sum(axis=state_axes, keepdims=True) - widths, budget)
            minimum, maximum = lower / (total + mass_outside), (lower + mass_inside) / (total + mass_inside)
            return Interval(
                np.where(np.isnan(minimum), maximum, minimum), np.where(np.isnan(maximum), minimum, maximum)
            )

    def condition_on(self, event: Factor) -> "Posterior":
        """Return the posterior given `event`, an indicator factor."""
        mask = event.reduce(self.assignment).align_axes(self.actions + self.variables)
        return replace(self, lower=self.lower * mask, upper=None if self.upper is None else self.upper * mask)

    @property
    def is_possible(self) -> Array:
        """For each action, whether the evidence may have positive probability."""
        upper = self.lower if self.upper is None else self.upper
        return np.asarray(upper.reshape(*upper.shape[: len(self.actions)], -1).any(axis=-1))

    def _group_axes(self, array: Array, by: Sequence[str]) -> Array:
        """Return `array` with the action axes first, `by` next, and all other variables flattened into a last axis."""
        axes = self.actions + self.variables
        leading = [axes.index(name) for name in (*self.actions, *by)]
        trailing = [index for index in range(len(axes)) if index not in leading]
        transposed = np.broadcast_to(array, self.lower.shape).transpose(leading + trailing)
        return transposed.reshape(*transposed.shape[: len(leading)], prod(transposed.shape[len(leading) :]))

    def _expand_unassigned_mass(self, axis_count: int) -> Array:
        return np.reshape(self.unassigned_mass, np.shape(self.unassigned_mass) + (1,) * axis_count)


def _maximize_mean(values: Array, lower: Array, widths: Array, budget: Array) -> Array:
    """Return the largest weighted mean of `values` along the last axis, over weights from `lower` to `lower + widths`.

    At most `budget` is added in all. The optimum fills the cells in order of descending value, up to some cell.
    """
    order = np.argsort(-values, axis=-1)
    added_mass = np.minimum(np.take_along_axis(widths, order, axis=-1).cumsum(axis=-1), budget)
    increments = np.diff(added_mass, axis=-1, prepend=0.0) * np.take_along_axis(values, order, axis=-1)
    total, mass = (values * lower).sum(axis=-1, keepdims=True), lower.sum(axis=-1, keepdims=True)
    means = np.concatenate([total / mass, (total + increments.cumsum(axis=-1)) / (mass + added_mass)], axis=-1)
    return np.asarray(np.fmax.reduce(means, axis=-1))
