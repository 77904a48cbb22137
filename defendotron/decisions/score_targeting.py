"""The optimal action for each record, from a regression of the AIPW scores on its raw covariates."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from causal.factors.factor import Array
from causal.factors.variable import parse_number_or_date
from causal.interval import Interval, compute_hull
from defendotron.decisions.dominance import find_dominant_actions, select_maximin_action
from defendotron.decisions.expected_utility import UtilityBounds
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.records import get_fill_values, map_column_labels, read_states
from defendotron.decisions.score_model import ScoreModel
from defendotron.decisions.targeting import ActionAssignments
from structure.effects.policy_learning import PolicyGain, PolicyLearner, UtilityModel
from structure.io import parse_numeric_column
from structure.preprocessing.identifiers import MAX_LOW_CARDINALITY
from structure.stats.features import FeatureMatrix, get_column, get_state_values, is_numeric_column
from structure.tables.dataset import Dataset

_FittedPolicy = tuple[PolicyLearner, FeatureMatrix, UtilityModel]


class ScorePolicy:
    """Maps a record's covariates to an action. A separate regression is fitted for each set of available columns."""

    def __init__(self, problem: DecisionProblem) -> None:
        self.problem = problem
        self._models = [model for model in problem.fitted_models if isinstance(model, ScoreModel)]
        self._policies: dict[tuple[str, ...], list[_FittedPolicy]] = {}

    @property
    def is_point_identified(self) -> bool:
        """Whether every valid record has exact expected utilities and only known levels."""
        if len(self._models) > 1 or any(map(self._is_high_cardinality, self.problem.pre_decision_variables)):
            return False
        return bool(self._models[0].scorer.nuisance.propensities.all())

    def assign_records(self, records: pd.DataFrame, evidence: Evidence) -> ActionAssignments:
        """Assign by the pre-decision columns of `records`. `evidence` and the fill values replace missing values."""
        problem, labels = self.problem, map_column_labels(records, self.problem.source.names)
        defaults = get_fill_values(problem.source) | problem.format_evidence(evidence)
        columns, is_unseen = {}, np.zeros(len(records), bool)
        for name in (name for name in problem.pre_decision_variables if name in labels or name in evidence):
            values = np.full(len(records), np.nan)
            if name in labels:
                values = self._read_column(column := records[labels[name]], name)
                if self._is_high_cardinality(name) and len(rows := np.flatnonzero(np.isnan(values))):
                    is_unseen[rows] |= (column.iloc[rows].astype("string").fillna("").str.strip() != "").to_numpy(bool)
            if name in defaults:
                values = np.where(np.isnan(values), self._parse_value(name, defaults[name]), values)
            columns[name] = values
        return self._assign_columns(columns, len(records))._replace(is_unseen=is_unseen)

    def assign_dataset(self, dataset: Dataset) -> ActionAssignments:
        names = [name for name in self.problem.pre_decision_variables if name in dataset.variables]
        return self._assign_columns({name: get_column(dataset, name) for name in names}, len(dataset.weights))

    def estimate_gains(self, covariates: list[str], fold_count: int) -> list[PolicyGain]:
        """Return the cross-validated gain of the policy on `covariates`, under each adjustment set."""
        policies = self._fit_policies(tuple(sorted(covariates)))
        return [learner.estimate_gain(matrix, fold_count, policy) for learner, matrix, policy in policies]

    def _assign_columns(self, columns: Mapping[str, Array], row_count: int) -> ActionAssignments:
        tables = []
        for learner, training_matrix, policy in self._fit_policies(tuple(sorted(columns))):
            utilities = policy.predict(FeatureMatrix.from_columns(training_matrix.features, columns, row_count))
            bounds, nuisance = Interval.from_point(utilities[:, :, None]), learner.scores.nuisance
            if not nuisance.propensities.all():
                lower, upper = learner.scores.compute_bounds(
                    utilities, nuisance.predict_propensities(columns, row_count)
                )
                bounds = Interval(lower[:, :, None], upper[:, :, None])
            tables.append(UtilityBounds(*bounds))
        is_dominant = find_dominant_actions(self.problem, tables)[:, :, 0]
        lower, upper = (bound[:, :, 0] for bound in compute_hull(tables))
        has_dominant = np.asarray(is_dominant.any(axis=1))
        maximin_actions = select_maximin_action(lower, self.problem.tie_tolerance)
        actions = np.where(has_dominant, is_dominant.argmax(axis=1), maximin_actions)
        return ActionAssignments(np.arange(row_count), actions, lower, upper, has_dominant, np.zeros(row_count, bool))

    def _fit_policies(self, names: tuple[str, ...]) -> list[_FittedPolicy]:
        if names not in self._policies:
            learners = [model.get_learner({}, len(names)) for model in self._models]
            self._policies[names] = [
                (learner, matrix := learner.encode(names), learner.fit_utilities(matrix)) for learner in learners
            ]
        return self._policies[names]

    def _is_high_cardinality(self, name: str) -> bool:
        dataset = self.problem.source.counts.dataset
        return not is_numeric_column(dataset, name) and len(dataset.variables[name]) > MAX_LOW_CARDINALITY

    def _read_column(self, column: pd.Series, name: str) -> Array:
        source = self.problem.source
        if is_numeric_column(source.counts.dataset, name):
            return parse_numeric_column(column, source.variables[name])
        # An unknown level is probably a misspelling if the cardinality is low, and a new level if it is high.
        codes = read_states(column, source.variables[name], source, {}, self._is_high_cardinality(name)).codes
        return np.where(codes < 0, np.nan, codes)

    def _parse_value(self, name: str, text: str) -> float:
        """Return the raw value that `text` denotes. The label of a bin denotes its mean."""
        dataset, variable = self.problem.source.counts.dataset, self.problem.source.variables[name]
        if name in dataset.continuous_columns and text not in variable.states:
            return parse_number_or_date(text, variable.date_order) or 0.0
        index, values = variable.index(text), get_state_values(variable)
        if name in dataset.continuous_columns:
            rows = dataset.codes[name] == index
            return float(np.average(dataset.continuous_columns[name][rows], weights=dataset.weights[rows]))
        return float(index if values is None else values[index])

    def __getstate__(self) -> DecisionProblem:
        """Pickle only the problem. The regressions are refitted."""
        return self.problem

    def __setstate__(self, problem: DecisionProblem) -> None:
        ScorePolicy.__init__(self, problem)
