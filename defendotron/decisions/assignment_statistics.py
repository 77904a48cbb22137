"""Running totals of the actions that are assigned to a stream of records."""

from math import prod

import numpy as np

from causal.factors.factor import Array
from causal.interval import Interval
from defendotron.decisions.dominance import select_maximin_action
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.targeting import ActionAssignments


class AssignmentStatistics:
    """Weighted sums over all records so far.

    Attributes:
        action_counts: The number of records that are assigned each action.
        unseen_count: The number whose covariate profile has probability 0.
        maximin_count: The number that have no dominant action.
        has_bounds: Whether any expected utility is only bounded.
        unseen_columns: The columns that have a count or a date that the source lacks.
    """

    def __init__(self, problem: DecisionProblem) -> None:
        self.problem, action_count = problem, prod(problem.action_shape)
        self.action_counts, self._constant_policy_totals = np.zeros((2, action_count))
        self.unseen_count, self.maximin_count, self.has_bounds = 0.0, 0.0, False
        self.unseen_columns: set[str] = set()
        self._utility_totals, self._gain_totals = np.zeros(2), np.zeros((2, action_count))

    @property
    def record_count(self) -> float:
        return float(self.action_counts.sum())

    def update(self, assignments: ActionAssignments, record_weights: Array | None) -> None:
        weights = np.bincount(assignments.profiles, record_weights).astype(float)
        lower, upper = assignments.assigned_utilities
        is_alternative = assignments.actions[:, None] != np.arange(len(self.action_counts))
        min_gains, max_gains = lower[:, None] - assignments.upper, upper[:, None] - assignments.lower
        min_gains = np.where(assignments.is_dominant[:, None], np.maximum(min_gains, 0), min_gains)
        self._gain_totals += weights @ (np.stack([min_gains, max_gains]) * is_alternative)
        self._constant_policy_totals += weights @ assignments.lower
        self._utility_totals += weights @ lower, weights @ upper
        self.action_counts += np.bincount(assignments.actions, weights, len(self.action_counts))
        self.unseen_count += float(weights @ assignments.is_unseen)
        self.unseen_columns.update(assignments.unseen_columns)
        self.maximin_count += float(weights @ ~assignments.is_dominant)
        self.has_bounds |= bool((assignments.lower < assignments.upper).any())

    def compute_mean_utility(self) -> Interval:
        bounds = self._utility_totals / self.record_count
        return Interval(*bounds).collapse_if_negligible(scale=self.problem.utility_scale)

    def compute_mean_gain(self) -> Interval:
        """Return the model's mean gain in expected utility over the best constant action."""
        bounds = self._gain_totals.min(axis=1) / self.record_count
        bounds = np.where(abs(bounds) > self.problem.tie_tolerance, bounds, 0)
        return Interval(*bounds).collapse_if_negligible(scale=self.problem.utility_scale)

    def select_constant_action(self) -> int:
        """Return the index of the maximin action if all records must get the same one."""
        means = self._constant_policy_totals[None] / self.record_count
        return int(select_maximin_action(means, self.problem.tie_tolerance)[0])
