"""The default learner: an additive model, and gradient boosting on its residuals where held-out rows confirm a gain."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causal.factors.factor import Array
from structure.stats.additive_model import AdditiveModel, compute_logistic, fit_additive_model
from structure.stats.basis_functions import Term
from structure.stats.features import FeatureMatrix

_MIN_BOOSTING_ROWS = 1_000
_MAX_BOOSTING_ROWS = 60_000
_MAX_BOOSTED_FEATURES = 24
_VALIDATION_STRIDE = 4
_MIN_GAIN_Z_SCORE = 2.0


@dataclass(frozen=True, eq=False)
class StackedModel:
    """`booster` is None where boosting did not lower the held-out loss."""

    additive: AdditiveModel
    booster: Any = None
    boosted_names: tuple[str, ...] = ()

    @property
    def is_constant(self) -> bool:
        return not self.additive.coefficients and self.booster is None

    def predict(self, matrix: FeatureMatrix) -> Array:
        """Return the linear predictor: the mean, or its logit."""
        predictions = self.additive.predict(matrix)
        if self.booster is not None and matrix.row_count:
            # A tree has no branch for a missing value that it never saw, so such a row gets no correction.
            unseen = [np.isnan(matrix.columns[n]) for n in self.boosted_names if not matrix.features[n].shares[-1]]
            predictions += self.booster.predict(_stack_bins(matrix, self.boosted_names)) * ~np.any(unseen, axis=0)
        return predictions


def fit_stacked_model(
    matrix: FeatureMatrix,
    target: Array,
    counts: Array,
    *,
    boost: bool,
    precision: Array | float = 1.0,
    logistic: bool = False,
    required: Collection[Term] = (),
    names: Sequence[str] | None = None,
) -> StackedModel:
    """Fit the learner. Boosting is tried only if `boost` is true; the other parameters are `fit_additive_model`'s."""
    names = list(matrix.features) if names is None else names
    additive, predictor = fit_additive_model(
        matrix, target, counts, precision=precision, logistic=logistic, required=required, names=names
    )
    ranked = [name for name in dict.fromkeys([*additive.names, *names]) if name in names]
    boosted_names = tuple(name for name in ranked if len(matrix.features[name].edges) > 1)[:_MAX_BOOSTED_FEATURES]
    if not boost or len(boosted_names) < 2 or len(target) < _MIN_BOOSTING_ROWS:
        return StackedModel(additive)
    residuals, weights = target - predictor, counts * precision
    if logistic:
        means = compute_logistic(predictor)
        variances = np.maximum(means * (1 - means), 0.2 * np.average(means * (1 - means), weights=counts))
        residuals, weights = (target - means) / variances, weights * variances
    rows = np.arange(0, len(target), len(target) // _MAX_BOOSTING_ROWS + 1)
    features = _stack_bins(matrix, boosted_names)[rows]
    booster = _fit_booster(features, residuals[rows], weights[rows] / weights.mean(), counts[rows])
    return StackedModel(additive, booster, boosted_names)


def _stack_bins(matrix: FeatureMatrix, names: Sequence[str]) -> Array:
    return np.array([matrix.get_bins(name) for name in names]).T.astype(float, order="C")


def _fit_booster(features: Array, residuals: Array, weights: Array, counts: Array) -> Any:
    """Return the fitted trees, or None unless they significantly lower the squared error on validation rows."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    is_held_out = np.arange(len(residuals)) % _VALIDATION_STRIDE == 0
    training, validation = np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
    booster = HistGradientBoostingRegressor(
        learning_rate=0.25,
        max_iter=60,
        max_leaf_nodes=10,
        min_samples_leaf=40,
        early_stopping=True,
        n_iter_no_change=4,
        tol=1e-4 * float(np.average(residuals**2, weights=weights)),
        random_state=0,
    )
    is_weighted = np.ptp(weights) > 0
    booster.fit(
        features[training],
        residuals[training],
        weights[training] if is_weighted else None,
        X_val=features[validation],
        y_val=residuals[validation],
        sample_weight_val=weights[validation] if is_weighted else None,
    )
    corrections = booster.predict(features[validation])
    gains = weights[validation] * corrections * (2 * residuals[validation] - corrections)
    return booster if gains.sum() > _MIN_GAIN_Z_SCORE * np.sqrt((gains**2 / counts[validation]).sum()) else None
