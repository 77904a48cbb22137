"""Optimal stopping for costly observations, by backward induction over the sets of observed variables.

The value of a set is the maximum of its stopping value, the MEU, and the expected value of one more observation net of
its cost. Each set is evaluated once, for all of its joint states. If the expected utilities are only bounded, their
lower bounds are compared.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from causal.factors.factor import Array, Factor
from causal.factors.posterior import Posterior
from defendotron.decisions.dominance import IndexArray, compute_utility_hull, select_maximin_action
from defendotron.decisions.expected_utility import compute_expected_utilities
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.problem import DecisionProblem

STOP = -1

ObservationSet = tuple[str, ...]
"""Observed variables in sorted order, which is the order of the array axes."""


class StoppingValue(NamedTuple):
    """For each joint state of an observation set: the maximin action, its expected utility, and its probability."""

    action: IndexArray
    lower: Array
    upper: Array
    posterior: Posterior
    diagnostics: tuple[str, ...]


class ContinuationValue(NamedTuple):
    """For each joint state of an observation set: the next observation's index in `costs`, or STOP, and its value."""

    choice: IndexArray
    value: Array


class LookaheadSearch:
    """Finds the best next observation. With `myopic`, that is the one with the highest ratio of net VPI to cost."""

    def __init__(self, problem: DecisionProblem, evidence: Evidence, costs: Mapping[str, float], myopic: bool) -> None:
        self.problem, self.evidence, self.costs, self.myopic = problem, evidence, costs, myopic
        self.stopping_values: dict[ObservationSet, StoppingValue] = {}
        self._continuation_values: dict[tuple[ObservationSet, int], ContinuationValue] = {}

    def compute_stopping_value(self, observed: ObservationSet) -> StoppingValue:
        """Return the value of acting on `observed` without a further observation."""
        if observed not in self.stopping_values:
            problem, models = self.problem, self.problem.fitted_models
            tables = [compute_expected_utilities(problem, model, self.evidence, observed) for model in models]
            posterior = models[0].compute_posterior(observed, self.evidence)
            hull = compute_utility_hull(tables).collapse_if_negligible(scale=problem.utility_scale)
            action, shape = select_maximin_action(hull.lower, problem.tie_tolerance)[0], posterior.lower.shape
            lower, upper = (bound[0, action, np.arange(len(action))].reshape(shape) for bound in hull)
            value = StoppingValue(action.reshape(shape), lower, upper, posterior, hull.diagnostics)
            self.stopping_values[observed] = value
        return self.stopping_values[observed]

    def compute_continuation_value(self, observed: ObservationSet, depth: int) -> ContinuationValue:
        """Return the optimal next step after `observed`, with at most `depth` further observations."""
        key = observed, min(depth, len(self.costs) - len(observed))
        if key not in self._continuation_values:
            self._continuation_values[key] = self._compute_bellman_backup(*key)
        return self._continuation_values[key]

    def find_unevaluated_sets(self, observed: ObservationSet, depth: int) -> list[ObservationSet]:
        """Return the supersets of `observed`, up to `depth` variables larger, that have no stopping value yet."""
        unobserved = [name for name in self.costs if name not in observed]
        additions = (added for size in range(depth + 1) for added in combinations(unobserved, size))
        supersets = (add_observations(observed, *added) for added in additions)
        return [superset for superset in supersets if superset not in self.stopping_values]

    def _compute_bellman_backup(self, observed: ObservationSet, depth: int) -> ContinuationValue:
        stopping_value = self.compute_stopping_value(observed).lower
        choice, value, best_gain = np.full(stopping_value.shape, STOP), stopping_value, np.zeros(stopping_value.shape)
        # Adding epsilon to each cost excludes an observation that is free but has no value.
        epsilon = 100 * self.problem.tie_tolerance + 1e-300
        for index, (name, cost) in enumerate(self.costs.items() if depth else ()):
            if name in observed:
                continue
            superset = add_observations(observed, name)
            next_values = Factor(superset, np.nan_to_num(self.compute_continuation_value(superset, depth - 1).value))
            posterior = self.compute_stopping_value(superset).posterior
            net_value = posterior.compute_expectation(next_values, observed).lower - cost - epsilon
            gain = (net_value - stopping_value) / (cost + epsilon if self.myopic else 1)
            is_better = gain > best_gain + (1e-9 * best_gain if self.myopic else self.problem.tie_tolerance)
            choice, value = np.where(is_better, index, choice), np.where(is_better, net_value, value)
            best_gain = np.where(is_better, gain, best_gain)
        return ContinuationValue(choice, value)


def add_observations(observed: ObservationSet, *names: str) -> ObservationSet:
    return tuple(sorted((*observed, *names)))
