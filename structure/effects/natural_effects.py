"""The mean outcome under one action, with the mediators as they would be under another.

The estimator is the multiply robust one of Tchetgen Tchetgen and Shpitser ("Semiparametric theory for causal mediation
analysis", 2012). The mediators' density ratio comes from two propensity models by Bayes' rule, and their integral from
a regression of the outcome model's predictions, so no distribution is fitted to the mediators.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causal.factors.factor import Array
from causal.interval import Interval
from structure.effects.cross_fitting import EstimationOptions, NuisanceModels
from structure.effects.folds import FoldedSample
from structure.effects.outcomes import Outcome, Scorer

_MIN_OVERLAP = 0.2
"""The share of an arm's effective sample size that must remain after reweighting to the other arm's mediators."""


class CrossWorldMean(NamedTuple):
    """An estimate, which is a range where positivity fails, and the influence of one observation of each row.

    `has_overlap` is whether the mediators' values under one action are common enough under the other.
    """

    bounds: Interval
    influence: Array
    has_overlap: bool


class MediationScores:
    """The nuisance models of an outcome, given `covariates` and given both those and the `mediators`."""

    def __init__(
        self,
        sample: FoldedSample,
        covariates: Collection[str],
        mediators: Sequence[str],
        outcome: Outcome,
        options: EstimationOptions,
    ) -> None:
        self.sample, self._baseline = sample, NuisanceModels(sample, covariates, options)
        self._scores = Scorer(sample, [*covariates, *mediators], replace(options, randomized=False)).get_scores(outcome)
        self._nested_predictions: dict[int, Array] = {}

    def estimate_mean(self, direct: int, indirect: int) -> CrossWorldMean:
        """Estimate E[Y(direct, M(indirect))] for two indices of actions."""
        counts, actions = self.sample.counts, self.sample.actions
        baseline, mediated = self._baseline.propensities, self._scores.nuisance.propensities
        predictions = self._scores.predictions[:, direct].astype(float)
        if direct not in self._nested_predictions:
            self._nested_predictions[direct] = self._baseline.predict_outcomes(predictions)
        nested = self._nested_predictions[direct][:, indirect]
        is_supported, is_matched = (baseline[:, [direct, indirect]] > 0).all(axis=1), mediated[:, direct] > 0
        arm_weights, indirect_weights = (
            self._normalize_weights(
                _divide_or_zero(is_supported & (actions == action), baseline[:, action]),
                np.asarray(is_supported, float),
            )
            for action in (direct, indirect)
        )
        odds = _divide_or_zero(mediated[:, indirect] * baseline[:, direct], mediated[:, direct] * baseline[:, indirect])
        direct_weights = self._normalize_weights(arm_weights * odds, indirect_weights * is_matched)
        corrections = direct_weights * (self._scores.outcomes - predictions)
        lowest, highest = (
            np.where(is_supported, nested, end)
            + indirect_weights * (np.where(is_matched, predictions, end) - nested)
            + corrections
            for end in self._scores.span
        )
        means = [float(np.average(scores, weights=counts)) for scores in (lowest, highest)]
        has_overlap = counts @ direct_weights**2 * _MIN_OVERLAP <= counts @ arm_weights**2
        return CrossWorldMean(
            Interval(*np.clip(means, *self._scores.span).tolist()),
            (lowest + highest - sum(means)) / (2 * counts.sum()),
            bool(has_overlap and not indirect_weights[~is_matched].any()),
        )

    def compute_standard_error(self, influence: Array) -> float:
        return float(np.sqrt(self.sample.counts @ influence**2))

    def _normalize_weights(self, weights: Array, population: Array) -> Array:
        """Rescale `weights` to the total weight of `population`, as Hájek's estimator does."""
        total = self.sample.counts @ weights
        return weights * float(self.sample.counts @ population / total) if total else weights


def _divide_or_zero(numerator: Array, denominator: Array) -> Array:
    """Return the quotient, or 0 where `denominator` is 0."""
    return np.asarray(np.divide(numerator, denominator, out=np.zeros(len(numerator)), where=denominator > 0))
