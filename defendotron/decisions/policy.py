"""The optimal policy of the later stages, as decision rules over the reachable histories."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from causal.factors.factor import Array
from causal.formatting import format_assignment, format_list
from defendotron.decisions.dominance import IndexArray, Mask, find_dominant_actions
from defendotron.decisions.expected_utility import UtilityBounds, count_joint_states, run_backward_induction
from defendotron.decisions.influence_diagram import Action, Evidence
from defendotron.decisions.problem import DecisionProblem

_UNREACHABLE = -1


@dataclass(frozen=True)
class DecisionRule:
    """Take the action `then` if each variable of `when` is in one of its listed states.

    `certain` is false if no action is dominant, and `then` is the maximin action.
    """

    when: Mapping[str, tuple[str, ...]]
    then: Action
    certain: bool = True

    def __str__(self) -> str:
        condition = " and ".join(f"{name} is {format_list(states, 'or', 99)}" for name, states in self.when.items())
        suffix = "" if self.certain else " (the maximin action, which may not be optimal)"
        return (f"if {condition}: " if condition else "always: ") + format_assignment(self.then) + suffix


def derive_decision_rules(problem: DecisionProblem, evidence: Evidence, first_action: int) -> Iterator[DecisionRule]:
    """Yield the rules of each later stage, for the histories that `first_action` and the earlier rules can reach."""
    variables = problem.source.variables
    inductions = (run_backward_induction(problem, model, evidence) for model in problem.fitted_models)
    stage_tables = list(zip(*inductions, strict=True))[::-1]
    observed: list[str] = []
    past_actions, is_reachable = np.array([first_action]), np.array([True])
    for stage_index, stage in enumerate(problem.stages[1:], start=1):
        added = [name for name in stage.observations if name not in evidence]
        observed += added
        state_count = count_joint_states(problem, added)
        past_actions, is_reachable = past_actions.repeat(state_count), is_reachable.repeat(state_count)
        tables = [_select_histories(problem, stage_index, table, past_actions) for table in stage_tables[stage_index]]
        is_dominant = find_dominant_actions(problem, tables, evidence, stage_index)[0]
        has_dominant = is_dominant.any(axis=0)
        lower = np.nan_to_num(np.fmin.reduce([table.lower[0] for table in tables]), nan=-np.inf)
        is_reachable &= np.isfinite(lower).any(axis=0)
        actions = np.where(has_dominant, _break_ties(is_dominant, is_reachable), lower.argmax(axis=0))
        labels = np.where(is_reachable, 2 * actions + has_dominant, _UNREACHABLE)
        for condition, label in _merge_conditions(
            labels.reshape([len(variables[name]) for name in observed]), observed
        ):
            states = {name: tuple(variables[name].states[index] for index in condition[name]) for name in condition}
            yield DecisionRule(states, problem.decode_action(label // 2, stage_index), bool(label % 2))
        past_actions = past_actions * len(is_dominant) + actions


def _select_histories(
    problem: DecisionProblem, stage_index: int, table: UtilityBounds, past_actions: IndexArray
) -> UtilityBounds:
    """Return a stage's expected utilities in each history, given the `past_actions` of that history."""
    sizes = [count_joint_states(problem, stage.decisions) for stage in problem.stages]
    shape = (prod(sizes[:stage_index]), sizes[stage_index], -1, len(past_actions))

    def select_values(values: Array) -> Array:
        maxima = np.fmax.reduce(values.reshape(shape), axis=2)
        return np.asarray(maxima[past_actions, :, np.arange(len(past_actions))].T[None])

    lower = select_values(table.lower)
    return UtilityBounds(lower, lower if table.lower is table.upper else select_values(table.upper))


def _break_ties(is_dominant: Mask, is_reachable: Mask) -> IndexArray:
    """Among tied actions, return the one that is dominant in the most histories, so that ties add no rules."""
    return np.asarray((is_dominant * (1 + is_dominant[:, is_reachable].sum(axis=1, keepdims=True))).argmax(axis=0))


def _merge_conditions(labels: IndexArray, names: Sequence[str]) -> Iterator[tuple[dict[str, list[int]], int]]:
    """Yield pairs of a condition and its label. States whose subtables agree where reachable are merged.

    >>> list(_merge_conditions(np.array([[1, 1], [0, 1], [1, -1]]), ["A", "B"]))
    [({'A': [0, 2]}, 1), ({'A': [1], 'B': [0]}, 0), ({'A': [1], 'B': [1]}, 1)]
    """
    if not names:
        yield {}, int(labels)
        return
    groups: list[tuple[list[int], IndexArray]] = []
    for state, subtable in enumerate(labels):
        if (subtable == _UNREACHABLE).all():
            continue
        for index, (states, merged) in enumerate(groups):
            if ((subtable == merged) | (subtable == _UNREACHABLE) | (merged == _UNREACHABLE)).all():
                groups[index] = ([*states, state], np.maximum(subtable, merged))
                break
        else:
            groups.append(([state], subtable))
    for states, subtable in groups:
        for condition, label in _merge_conditions(subtable, names[1:]):
            yield ({names[0]: states} if len(groups) > 1 else {}) | condition, label
