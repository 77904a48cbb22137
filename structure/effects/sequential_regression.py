"""Nested counterfactual means by regression imputation (Vansteelandt, Bekaert and Lange, 2012).

E[Y(x, M(x'))] takes two regressions. The first imputes each row's outcome from its observed mediators and covariates,
with the treatment set to x. The second regresses the imputations on the treatment and the covariates, and is evaluated
at x'. No mediator distribution is modelled. With linear terms only, this is the product of coefficients.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from causal.factors.factor import Array
from structure.stats.design_matrix import build_design_matrix
from structure.stats.least_squares import Regression, fit_linear_regression, fit_stepwise_regression
from structure.tables.dataset import Dataset


class MeanEstimate(NamedTuple):
    """An estimate, and the influence on it of one unit of each row."""

    value: float
    influence: Array

    def subtract(self, other: "MeanEstimate") -> "MeanEstimate":
        return MeanEstimate(self.value - other.value, self.influence - other.influence)


@dataclass(frozen=True, eq=False)
class SequentialRegression:
    """The estimator on the complete cases `dataset`. The `covariates` precede the treatment."""

    dataset: Dataset
    outcome: Array
    treatment: str
    covariates: Sequence[str]
    is_linear: bool
    _outcome_fits: dict[tuple[str, ...], Regression] = field(default_factory=dict)

    def estimate_mean(
        self, mediators: Sequence[str], interventions: Mapping[str, float], mediator_treatment: float
    ) -> MeanEstimate:
        """Return the mean outcome under `interventions`, with the other `mediators` as under `mediator_treatment`."""
        if (key := tuple(mediators)) not in self._outcome_fits:
            self._outcome_fits[key] = self._fit_regression(self.outcome, mediators)
        first_stage, weights = self._outcome_fits[key], self.dataset.weights
        first_design = build_design_matrix(first_stage.terms, self.dataset, interventions)
        second_stage = self._fit_regression(first_design @ first_stage.coefficients, ())
        second_design = build_design_matrix(second_stage.terms, self.dataset, {self.treatment: mediator_treatment})
        predictions = second_design @ second_stage.coefficients
        value = float(np.average(predictions, weights=weights))
        second_weights = second_stage.compute_influence_weights(np.average(second_design, axis=0, weights=weights))
        first_weights = first_stage.compute_influence_weights((weights * second_weights) @ first_design)
        influence = first_weights * first_stage.residuals + second_weights * second_stage.residuals
        return MeanEstimate(value, influence + (predictions - value) / weights.sum())

    def compute_standard_error(self, estimate: MeanEstimate) -> float:
        """Return the standard error of `estimate`, from its influence function."""
        return float(np.sqrt(self.dataset.weights @ estimate.influence**2))

    def _fit_regression(self, target: Array, mediators: Sequence[str]) -> Regression:
        predictors = [*self.covariates, *mediators]
        if self.is_linear:
            return fit_linear_regression(self.dataset, target, [*predictors, self.treatment])
        return fit_stepwise_regression(self.dataset, target, predictors, self.treatment)
