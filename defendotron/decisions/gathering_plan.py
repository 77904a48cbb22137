"""A conditional plan of observations, as a decision tree with an action at each leaf."""

import heapq
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import comb

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import ResourceLimitError
from causal.factors.factor import Factor
from causal.factors.posterior import Posterior
from causal.formatting import format_assignment, format_number
from causal.interval import Interval, format_estimate
from defendotron.decisions.expected_utility import count_joint_states
from defendotron.decisions.influence_diagram import Action
from defendotron.decisions.information_gathering import STOP, LookaheadSearch, ObservationSet, add_observations

MAX_OBSERVATION_SETS = 2_048
"""The maximum number of observation sets that one plan evaluates. The most probable branches are expanded first."""

MAX_JOINT_STATES = 20_000
"""The maximum number of joint states of one observation set."""

MAX_OPTIMAL_OBSERVATIONS = 10
"""The maximum number of observable variables for which the default depth gives the optimal plan."""

DEFAULT_DEPTH = 2
"""The default lookahead depth with more observable variables."""

History = tuple[tuple[str, int], ...]
"""The observations so far, as pairs of a variable and a state index."""


@dataclass(frozen=True)
class PlanNode:
    """Either observe the variable `buy` and follow the branch of its state, or take the action `act`.

    `chance` is the probability of this branch given its parent. `eu` is the expected utility net of later costs.
    """

    buy: str | None
    cost: float
    act: Action | None
    chance: float | None
    chance_bounds: tuple[float, float] | None
    eu: float | None
    eu_bounds: tuple[float, float] | None
    branches: Mapping[str, "PlanNode"] = field(default_factory=dict)

    def format_lines(self, prefix: str = "", indent: str = "") -> Iterator[str]:
        """Yield one indented line for each node of the subtree."""
        if self.buy is None:
            choice = f"choose {format_assignment(self.act)}" if self.act else "wait"
            yield f"{indent}{prefix}{choice}, for {format_estimate(self.eu, self.eu_bounds)}"
            return
        yield f"{indent}{prefix}observe {self.buy} (cost {format_number(self.cost)})"
        for state, child in self.branches.items():
            probability = "" if child.chance is None else f" ({child.chance:.0%})"
            yield from child.format_lines(f"if {self.buy}={state}{probability}: ", indent + "  ")

    @property
    def expected_utility(self) -> Interval:
        return Interval(*(self.eu_bounds or (self.eu or 0.0,) * 2))


def choose_depth(search: LookaheadSearch) -> int:
    """Return the default lookahead depth: all variables if the limits allow it, or else DEFAULT_DEPTH, or else 1."""
    variable_count = len(search.costs)
    depths = [variable_count, DEFAULT_DEPTH] if variable_count <= MAX_OPTIMAL_OBSERVATIONS else [DEFAULT_DEPTH]
    return next((depth for depth in depths if _is_within_limits(search, (), depth)), 1)


def build_plan(search: LookaheadSearch, depth: int) -> tuple[PlanNode, bool]:
    """Return the plan with a receding horizon of `depth` observations, and whether no branch was truncated."""
    if not _is_within_limits(search, (), depth):
        raise ResourceLimitError(
            f"A lookahead of {depth} among {len(search.costs)} variables requires more than {MAX_OBSERVATION_SETS:,} "
            f"observation sets, or a set with more than {MAX_JOINT_STATES:,} joint states. "
            f"Reduce {format_parameter('depth')}, or list fewer variables in {format_parameter('cost')}."
        )
    next_observations: dict[History, str] = {}
    is_expandable: dict[ObservationSet, bool] = {}
    queue: list[tuple[float, History, int]] = [(-1.0, (), depth)]
    while queue:
        priority, history, remaining_depth = heapq.heappop(queue)
        observed, states = _split_history(history)
        if observed not in is_expandable:
            is_expandable[observed] = _is_within_limits(search, observed, depth)
        remaining_depth = depth if is_expandable[observed] else remaining_depth
        if (choice := int(search.compute_continuation_value(observed, remaining_depth).choice[states])) != STOP:
            name = next_observations[history] = list(search.costs)[choice]
            for state, probability in _compute_branch_probabilities(_condition_on(search, history, name)).items():
                heapq.heappush(queue, (priority * probability.upper, (*history, (name, state)), remaining_depth - 1))
    return _build_node(search, next_observations, ()), all(is_expandable.values())


def _is_within_limits(search: LookaheadSearch, observed: ObservationSet, depth: int) -> bool:
    """Return whether a lookahead of `depth` from `observed` is within MAX_JOINT_STATES and MAX_OBSERVATION_SETS."""
    variables = search.problem.source.variables
    unobserved = sorted((name for name in search.costs if name not in observed), key=lambda name: -len(variables[name]))
    return (
        (depth == 1 or count_joint_states(search.problem, [*observed, *unobserved[:depth]]) <= MAX_JOINT_STATES)
        and count_joint_states(search.problem, observed) <= MAX_JOINT_STATES
        and sum(comb(len(unobserved), size) for size in range(depth + 1)) <= MAX_OBSERVATION_SETS
        and len(search.stopping_values) + len(search.find_unevaluated_sets(observed, depth)) <= MAX_OBSERVATION_SETS
    )


def _build_node(search: LookaheadSearch, next_observations: Mapping[History, str], history: History) -> PlanNode:
    problem = search.problem
    if history not in next_observations:
        observed, states = _split_history(history)
        leaf = search.compute_stopping_value(observed)
        utility = Interval(leaf.lower[states], leaf.upper[states])
        action = problem.decode_action(int(leaf.action[states]))
        return PlanNode(None, 0.0, action, 1.0, None, utility.value, utility.bounds)
    name = next_observations[history]
    posterior, cost = _condition_on(search, history, name), search.costs[name]
    branches, (lower_bounds, upper_bounds) = {}, np.zeros((2, len(posterior.lower)))
    for state, probability in _compute_branch_probabilities(posterior).items():
        child = _build_node(search, next_observations, (*history, (name, state)))
        label = problem.source.variables[name].states[state]
        branches[label] = replace(child, chance=probability.value, chance_bounds=probability.bounds)
        lower_bounds[state], upper_bounds[state] = child.expected_utility
    lower = float(posterior.compute_expectation(Factor((name,), lower_bounds)).lower)
    upper = float(posterior.compute_expectation(Factor((name,), upper_bounds)).upper)
    utility = Interval(lower - cost, upper - cost).collapse_if_negligible(scale=problem.utility_scale)
    return PlanNode(name, cost, None, 1.0, None, utility.value, utility.bounds, branches)


def _split_history(history: History) -> tuple[ObservationSet, tuple[int, ...]]:
    return tuple(name for name, _ in sorted(history)), tuple(state for _, state in sorted(history))


def _condition_on(search: LookaheadSearch, history: History, name: str) -> Posterior:
    """Return the posterior of the variable `name` given `history`."""
    joint = search.compute_stopping_value(add_observations(_split_history(history)[0], name)).posterior
    lower, upper = (
        None if bound is None else Factor(joint.variables, bound).reduce(dict(history)).values
        for bound in (joint.lower, joint.upper)
    )
    return replace(joint, variables=(name,), lower=np.asarray(lower), upper=upper)


def _compute_branch_probabilities(posterior: Posterior) -> dict[int, Interval]:
    """Return the probability of each state whose upper bound is positive."""
    lower_bounds, upper_bounds = posterior.compute_distribution(posterior.variables)
    return {
        state: Interval(lower_bounds[state], upper).collapse_if_negligible(scale=1)
        for state, upper in enumerate(upper_bounds)
        if upper > 0
    }
