"""The optimal action for many records under a fitted network. Each distinct covariate profile is solved once."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from causal.factors.factor import Array
from causal.networks.bayesian_network import BayesianNetwork
from defendotron.decisions.batch_expected_utility import EvidenceColumns, compute_row_utilities
from defendotron.decisions.dominance import (
    IndexArray,
    Mask,
    compute_utility_hull,
    find_dominant_actions,
    select_maximin_action,
)
from defendotron.decisions.evaluation import compute_ranking
from defendotron.decisions.expected_utility import UtilityBounds
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.records import map_column_labels, read_states
from defendotron.decisions.value_of_information import is_irrelevant
from structure.tables.dataset import MISSING_CODE, Dataset


class ActionAssignments(NamedTuple):
    """The actions of some records. Every array but `profiles` has one entry for each covariate profile.

    Attributes:
        profiles: The profile index of each record.
        actions: The index of the assigned action.
        lower: The lower bound on the expected utility of every action.
        upper: The upper bound.
        is_dominant: Whether the assigned action is dominant. If not, it is the maximin action.
        is_unseen: Whether the profile has probability 0 in the model.
        unseen_columns: The columns in which a count or a date that the source lacks took the nearest state.
    """

    profiles: IndexArray
    actions: IndexArray
    lower: Array
    upper: Array
    is_dominant: Mask
    is_unseen: Mask
    unseen_columns: tuple[str, ...] = ()

    @property
    def record_actions(self) -> IndexArray:
        return self.actions[self.profiles]

    @property
    def assigned_utilities(self) -> tuple[Array, Array]:
        """The lower and the upper bound on the expected utility of each profile's assigned action."""
        index = np.arange(len(self.actions)), self.actions
        return self.lower[index], self.upper[index]


class NetworkPolicy:
    """Maps a record's observed covariates to the dominant action or, if there is none, to the maximin action."""

    def __init__(self, problem: DecisionProblem) -> None:
        self.problem = problem
        self._tie_break_order = np.array(compute_ranking(problem, {}).order)

    @cached_property
    def is_point_identified(self) -> bool:
        """Whether every covariate profile has positive probability and exact expected utilities."""
        problem, (model, *other_models) = self.problem, self.problem.fitted_models
        if other_models or not isinstance(model, BayesianNetwork):
            return False
        relevant = model.find_ancestral_set([*problem.pre_decision_variables, *problem.outcomes], problem.decisions)
        return model.empty_parent_configurations.keys().isdisjoint(relevant) and all(
            model.cpts[name].values.all() for name in model.find_ancestral_set(problem.pre_decision_variables)
        )

    def assign_records(self, records: pd.DataFrame, evidence: Evidence) -> ActionAssignments:
        """Assign by the pre-decision columns of `records`. `evidence` and the fill values replace missing values."""
        source, labels = self.problem.source, map_column_labels(records, self.problem.source.names)
        columns = {name: np.full(len(records), state) for name, state in evidence.items()}
        cells = {
            name: read_states(records[labels[name]], source.variables[name], source, evidence)
            for name in filter(labels.__contains__, self.problem.pre_decision_variables)
        }
        assignments = self.assign_columns(columns | {name: cells[name].codes for name in cells}, len(records))
        return assignments._replace(unseen_columns=tuple(name for name in cells if cells[name].has_unseen_values))

    def assign_dataset(self, dataset: Dataset) -> ActionAssignments:
        columns = {name: dataset.codes[name] for name in self.problem.pre_decision_variables if name in dataset.codes}
        return self.assign_columns(columns, len(dataset.weights))

    def assign_columns(self, columns: EvidenceColumns, row_count: int) -> ActionAssignments:
        problem = self.problem
        profiles, representatives = _factorize_rows(columns, row_count)
        distinct = {name: codes[representatives] for name, codes in columns.items()}
        tables = [
            compute_row_utilities(problem, model, distinct, len(representatives)) for model in problem.fitted_models
        ]
        hull = compute_utility_hull(tables).collapse_if_negligible(scale=problem.utility_scale)
        is_unseen = np.isnan(hull.upper).all(axis=(1, 2))
        if (is_undetermined := ~(hull.lower == hull.upper).all(axis=(1, 2))).any():
            tables = self._recompute_from_relevant_columns(tables, distinct, np.flatnonzero(is_undetermined))
            hull = compute_utility_hull(tables).collapse_if_negligible(scale=problem.utility_scale)
        is_dominant = find_dominant_actions(problem, tables)[:, :, 0]
        actions, lower, upper = is_dominant.argmax(axis=1), hull.lower[:, :, 0], hull.upper[:, :, 0]
        if (is_maximin := ~is_dominant.any(axis=1)).any():
            (minimum, maximum), order = problem.utility_range, self._tie_break_order
            lower, upper = np.nan_to_num(lower, nan=minimum), np.nan_to_num(upper, nan=maximum)
            actions[is_maximin] = order[select_maximin_action(lower[is_maximin][:, order], problem.tie_tolerance)]
        return ActionAssignments(profiles, actions, lower, upper, np.asarray(~is_maximin), np.asarray(is_unseen))

    def _recompute_from_relevant_columns(
        self, tables: Sequence[UtilityBounds], columns: EvidenceColumns, rows: IndexArray
    ) -> list[UtilityBounds]:
        """Recompute `rows` without the evidence that is d-separated from the outcomes, whose CPTs may have gaps."""
        tables = [UtilityBounds(table.lower.copy(), table.upper.copy()) for table in tables]
        for group, observed in _group_by_missingness(columns, rows):
            relevant = [name for name in observed if not is_irrelevant(self.problem, [name], set(observed) - {name})]
            group_columns = {name: columns[name][group] for name in relevant}
            for table, model in zip(tables, self.problem.fitted_models, strict=True):
                utilities = compute_row_utilities(self.problem, model, group_columns, len(group))
                table.lower[group], table.upper[group] = utilities
        return tables


def _group_by_missingness(columns: EvidenceColumns, rows: IndexArray) -> Iterator[tuple[IndexArray, list[str]]]:
    """Yield the `rows` of each missingness pattern, with the variables that are observed in it."""
    patterns, _ = _factorize_rows({name: np.minimum(codes[rows], 0) for name, codes in columns.items()}, len(rows))
    for group in np.split(rows[patterns.argsort(kind="stable")], np.bincount(patterns).cumsum()[:-1]):
        yield group, [name for name, codes in columns.items() if codes[group[0]] != MISSING_CODE]


def _factorize_rows(columns: EvidenceColumns, row_count: int) -> tuple[IndexArray, IndexArray]:
    """Return a label for each row, shared by equal rows, and the index of one row with each label.

    >>> _factorize_rows({"A": np.array([1, MISSING_CODE, 1])}, 3)
    (array([0, 1, 0]), array([2, 1]))
    """
    keys, key_count = np.zeros(row_count, np.int64), 1
    for codes in columns.values():
        radix = int(codes.max(initial=0)) + 2
        if key_count * radix > 2**62:
            keys, key_count = pd.factorize(keys)[0], row_count
        keys *= radix
        keys += codes
        key_count *= radix
    labels, distinct_keys = pd.factorize(keys)
    representatives = np.zeros(len(distinct_keys), np.intp)
    representatives[labels] = np.arange(row_count)
    return labels, representatives
