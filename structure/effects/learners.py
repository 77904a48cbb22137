"""The nuisance models: the propensity of each action, and the expected outcome under each.

A fitted model maps a `FeatureMatrix` to an array with a row for each record and a column for each action.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from causal.exceptions import InvalidParameterError, ResourceLimitError
from causal.factors.factor import Array
from structure.stats.additive_model import compute_logistic
from structure.stats.basis_functions import Term, list_main_terms
from structure.stats.features import Feature, FeatureMatrix, Indices
from structure.stats.stacking import StackedModel, fit_stacked_model

MAX_DESIGN_CELLS = 100_000_000
"""The most rows times one-hot encoded columns that are passed to a user's estimator."""

_ACTION, _BASELINE = "\0action", "\0baseline"
_MAX_CLASSES = 12
_MAX_REPEATED_ROWS = 200_000

Predictor = Callable[[FeatureMatrix], Array]


class TrainingData(NamedTuple):
    matrix: FeatureMatrix
    actions: Indices
    counts: Array
    action_count: int

    def take(self, rows: Indices) -> "TrainingData":
        return TrainingData(self.matrix.take(rows), self.actions[rows], self.counts[rows], self.action_count)

    def compute_action_shares(self) -> Array:
        return np.asarray(np.bincount(self.actions, self.counts, self.action_count) / self.counts.sum())


@dataclass(frozen=True, eq=False)
class PropensityStack:
    """One-versus-rest logistic models, normalized. Two actions need only the second model."""

    models: tuple[StackedModel, ...]

    @staticmethod
    def fit(data: TrainingData, boost: Collection[int], names: list[str] | None = None) -> "PropensityStack":
        """Fit the models on the features `names`. Boosting is tried for the indices of the models in `boost`."""
        actions = [1] if data.action_count == 2 else range(data.action_count)
        fit = partial(fit_stacked_model, data.matrix, counts=data.counts, logistic=True, names=names)
        return PropensityStack(tuple(fit(1.0 * (data.actions == a), boost=i in boost) for i, a in enumerate(actions)))

    def __call__(self, matrix: FeatureMatrix) -> Array:
        rates = [compute_logistic(model.predict(matrix)) for model in self.models]
        stacked = np.column_stack(rates if len(rates) > 1 else [1 - rates[0], rates[0]])
        return np.asarray(stacked / stacked.sum(axis=1, keepdims=True))


@dataclass(frozen=True, eq=False)
class OutcomeStack:
    """A baseline that all actions share, and then each action's deviation, which may depend on that baseline."""

    models: tuple[StackedModel, ...]
    action_feature: Feature
    baseline_feature: Feature

    @staticmethod
    def fit(
        data: TrainingData, outcomes: Array, boost: Collection[int], confounding: Collection[Term]
    ) -> "OutcomeStack":
        """Fit the models. Every main effect and every term in `confounding` is kept, however weak it is."""
        matrix, actions = data.matrix, data.actions.astype(float)
        action_feature = Feature.from_values(actions, data.counts, is_numeric=False)
        action_term = Term("levels" if action_feature.has_many_levels else "one_hot", (_ACTION,))
        pooled = fit_stacked_model(
            matrix.with_column(_ACTION, actions, action_feature),
            outcomes,
            data.counts,
            boost=0 in boost,
            required=[action_term, *list_main_terms(matrix), *confounding],
            names=list(matrix.features),
        )
        baseline = _predict_baseline(pooled, matrix, action_feature)
        baseline_feature = Feature.from_values(baseline, data.counts, is_numeric=True)
        matrix, models = matrix.with_column(_BASELINE, baseline, baseline_feature), [pooled]
        for action in range(data.action_count):
            rows = np.flatnonzero(data.actions == action)
            names: list[str] | None = None if len(rows) else []
            rows = rows if len(rows) else np.arange(len(outcomes))
            residuals, counts = (outcomes - baseline)[rows], data.counts[rows]
            models.append(
                fit_stacked_model(matrix.take(rows), residuals, counts, boost=action + 1 in boost, names=names)
            )
        return OutcomeStack(tuple(models), action_feature, baseline_feature)

    def __call__(self, matrix: FeatureMatrix) -> Array:
        baseline = _predict_baseline(self.models[0], matrix, self.action_feature)
        matrix = matrix.with_column(_BASELINE, baseline, self.baseline_feature)
        return np.column_stack([baseline + model.predict(matrix) for model in self.models[1:]])


def _predict_baseline(pooled: StackedModel, matrix: FeatureMatrix, action_feature: Feature) -> Array:
    return pooled.predict(matrix.with_column(_ACTION, np.full(matrix.row_count, np.nan), action_feature))


def fit_custom_propensity(estimator: Any, data: TrainingData) -> Predictor:
    """Fit a copy of a scikit-learn classifier to the actions."""
    if not hasattr(estimator, "predict_proba"):
        raise InvalidParameterError(f"propensity_model must be a classifier with predict_proba, and is {estimator!r}.")
    fitted = _fit_estimator("propensity_model", estimator, _build_design(data.matrix), data.actions, data.counts)
    return partial(_predict_propensities, fitted, data.action_count)


def _predict_propensities(fitted: Any, action_count: int, matrix: FeatureMatrix) -> Array:
    propensities = np.zeros((matrix.row_count, action_count))
    propensities[:, fitted.classes_] = fitted.predict_proba(_build_design(matrix))
    return propensities


def fit_custom_outcome(estimator: Any, data: TrainingData, outcomes: Array) -> Predictor:
    """Fit a copy of a scikit-learn regressor, or of a classifier for a discrete outcome, to each action's rows."""
    from sklearn.dummy import DummyRegressor

    if hasattr(estimator, "predict_proba") and len(np.unique(outcomes)) > _MAX_CLASSES:
        raise InvalidParameterError(f"outcome_model={estimator!r} is a classifier, and the outcome is continuous.")
    design, models = _build_design(data.matrix), []
    for action in range(data.action_count):
        rows = np.flatnonzero(data.actions == action) if action in data.actions else np.arange(len(outcomes))
        values, labels = np.unique(outcomes[rows], return_inverse=True)
        learner = estimator if len(values) > 1 else DummyRegressor()
        target = labels if hasattr(learner, "predict_proba") else outcomes[rows]
        models.append((_fit_estimator("outcome_model", learner, design[rows], target, data.counts[rows]), values))
    return partial(_predict_outcomes, models)


def _predict_outcomes(models: list[tuple[Any, Array]], matrix: FeatureMatrix) -> Array:
    design = _build_design(matrix)
    return np.column_stack(
        [
            model.predict_proba(design) @ values[model.classes_]
            if hasattr(model, "predict_proba")
            else model.predict(design)
            for model, values in models
        ]
    )


def _build_design(matrix: FeatureMatrix) -> Array:
    """Return z-scores, missing-value indicators and one-hot columns, with no NaN."""
    sizes = {
        name: len(feature.levels)
        for name, feature in matrix.features.items()
        if feature.levels is not None and feature.has_many_levels and not feature.is_numeric
    }
    if sum(sizes.values()) * matrix.row_count > MAX_DESIGN_CELLS:
        raise ResourceLimitError(
            f"One-hot encoding {max(sizes, key=sizes.__getitem__)} for outcome_model or propensity_model requires more "
            f"than {MAX_DESIGN_CELLS:,} cells, which is the limit. The default learner has no such limit."
        )
    blocks = [term.evaluate(matrix) for term in list_main_terms(matrix)]
    blocks += [matrix.find_levels(name) == np.arange(size)[:, None] for name, size in sizes.items()]
    return np.vstack(blocks or [np.zeros(matrix.row_count)], dtype=float).T


def _fit_estimator(parameter: str, estimator: Any, design: Array, target: Any, counts: Array) -> Any:
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    try:
        model = clone(estimator)
        unseeded = [
            name for name, value in model.get_params().items() if name.endswith("random_state") and value is None
        ]
        model.set_params(**dict.fromkeys(unseeded, 0))
        if (counts == 1).all():
            return model.fit(design, target)
        if has_fit_parameter(model, "sample_weight"):
            return model.fit(design, target, sample_weight=counts)
        rows = np.arange(len(counts)).repeat(np.ceil(counts * min(1, _MAX_REPEATED_ROWS / counts.sum())).astype(int))
        return model.fit(design[rows], target[rows])
    except (TypeError, ValueError) as error:
        raise InvalidParameterError(f"{parameter}={estimator!r} could not be fitted: {error}") from error
