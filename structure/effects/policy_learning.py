"""Which action is best for whom: the DR-learner, and the held-out value of its policy.

Each action's scores are regressed on the covariates (Kennedy, "Towards optimal doubly robust estimation of
heterogeneous causal effects", 2023). A policy is valued only on rows that it was not fitted on (Dudík, Langford and Li,
"Doubly robust policy evaluation and learning", 2011), so noise earns nothing.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from causal.factors.factor import Array
from causal.interval import Interval
from causal.syntax.query_parser import Event
from structure.effects.cross_fitting import open_thread_map
from structure.effects.diagnostics import MIN_EFFECTIVE_SIZE
from structure.effects.folds import split_into_folds
from structure.effects.scores import ActionValues, ScoreMatrix
from structure.effects.subgroups import build_smoother
from structure.stats.additive_model import fit_additive_model
from structure.stats.confidence_intervals import Z_95
from structure.stats.features import Feature, FeatureMatrix, Indices
from structure.stats.stacking import StackedModel, fit_stacked_model

MAX_POLICY_ROWS = 300_000
"""The most distinct rows on which a policy is fitted and valued."""

DEFAULT_FOLD_COUNT = 5

_BACKFITTING_SWEEPS = 2
_MIN_PRECISION = 0.01
_MIN_ROWS_PER_LEVEL = 15
_COARSE_BIN_COUNT = 4


@dataclass(frozen=True, eq=False)
class UtilityModel:
    """The expected utility of each action given some covariates: a shared baseline, an advantage and an offset.

    The `rare_actions` were tried too seldom to say whom they suit, so they are ranked last for everyone.
    """

    features: Mapping[str, Feature]
    advantages: Mapping[int, StackedModel]
    offsets: Array
    rare_actions: tuple[int, ...]
    baseline: StackedModel | None = None

    @property
    def is_constant(self) -> bool:
        """Whether the same action is best whatever the covariates are."""
        return all(model.is_constant for model in self.advantages.values())

    def predict(self, matrix: FeatureMatrix) -> Array:
        utilities = np.tile(self.offsets, (matrix.row_count, 1))
        for action, model in self.advantages.items():
            utilities[:, action] += model.predict(matrix)
        if self.rare_actions:
            lowest = np.delete(utilities, self.rare_actions, axis=1).min(axis=1, keepdims=True)
            utilities[:, self.rare_actions] = lowest - 1e-6 * (1 + np.abs(lowest))
        return utilities if self.baseline is None else utilities + self.baseline.predict(matrix)[:, None]


class PolicyGain(NamedTuple):
    """The held-out gain of a policy over the best constant action, its 95% interval, and the observations behind it.

    `margin` is the half-width of that interval for sampling error alone.
    """

    bounds: Interval
    interval: Interval
    row_count: float
    margin: float = 0.0


class PolicyLearner:
    """Fits and values policies on up to `column_count` covariates, in the population that `evidence` defines.

    `values` are the actions' estimated values in that population.
    """

    def __init__(
        self, scores: ScoreMatrix, values: ActionValues, column_count: int, evidence: Sequence[Event] = ()
    ) -> None:
        sample = scores.nuisance.sample
        population = None
        if evidence:
            population = build_smoother(sample.table, evidence, sample.get_table_rows(), sample.counts).rows
        self.rows = sample.draw_subsample(column_count, MAX_POLICY_ROWS, population)
        self.scores, self.values = scores, values
        # A rarely tried action is valued at the low end of its interval, since its estimate may be far too high.
        is_rare = values.effective_sizes < min(MIN_EFFECTIVE_SIZE, values.effective_sizes.max() / 10)
        self.best_action = int((values.lower - is_rare * Z_95 * np.sqrt(values.covariance.diagonal())).argmax())
        self._rare_actions = tuple(action for action in np.flatnonzero(is_rare).tolist() if action != self.best_action)
        self.counts, self.targets = sample.counts[self.rows], scores.compute_scores(self.rows)
        self.propensities = scores.nuisance.propensities[self.rows].astype(float)

    def encode(self, names: Collection[str]) -> FeatureMatrix:
        """Return the features of the columns `names`. Levels that are too small to show an effect are left out."""
        matrix = self.scores.nuisance.sample.encode(names, self.rows)
        max_level_count = self.counts.sum() / (_MIN_ROWS_PER_LEVEL * self.targets.shape[1])
        for name, feature in matrix.features.items():
            if feature.has_many_levels and feature.level_count > max_level_count:
                matrix = matrix.with_column(name, matrix.columns[name], replace(feature, levels=None))
        return matrix

    def fit_utilities(self, matrix: FeatureMatrix) -> UtilityModel:
        """Return the model of every action's expected utility given the features of `matrix`, fitted on all rows."""
        model = self._fit_advantages(matrix, np.arange(len(self.counts)), self.counts, self._boosted_actions)
        weights = self.propensities / self.propensities.sum(axis=1, keepdims=True).clip(1e-300)
        residuals = ((self.targets - model.predict(matrix)) * weights).sum(axis=1)
        baseline = fit_stacked_model(matrix, residuals, self.counts, boost=False)
        shift = np.average(baseline.predict(matrix), weights=self.counts)
        return UtilityModel(model.features, model.advantages, model.offsets - shift, model.rare_actions, baseline)

    def estimate_gain(
        self, matrix: FeatureMatrix, fold_count: int = DEFAULT_FOLD_COUNT, fitted: UtilityModel | None = None
    ) -> PolicyGain:
        """Value the policy on the features of `matrix` by cross-validation. `fitted` is that policy on all rows."""
        all_rows = np.arange(len(self.counts))
        fitted = fitted or self._fit_advantages(matrix, all_rows, self.counts, ())
        final_actions = self._choose_actions(fitted.predict(matrix), all_rows)
        if (final_actions == self.best_action).all():
            return PolicyGain(Interval.from_point(0), Interval.from_point(0), float(self.counts.sum()))
        boosted = [action for action, model in fitted.advantages.items() if model.booster is not None]
        rows, folds, counts = self.split_rows(fold_count)
        actions = np.full(len(counts), self.best_action)

        def choose_for_fold(fold: int) -> None:
            held_out, training = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            if len(held_out) and len(training):
                model = self._fit_advantages(matrix.take(rows[training]), rows[training], counts[training], boosted)
                if not model.is_constant:
                    actions[held_out] = self._choose_actions(model.predict(matrix.take(rows[held_out])), rows[held_out])

        with open_thread_map(len(rows)) as map_items:
            list(map_items(choose_for_fold, range(fold_count)))
        return self.evaluate_actions(rows, actions, counts, actions != final_actions[rows])

    def split_rows(self, fold_count: int) -> tuple[Indices, NDArray[np.int8], Array]:
        """Return the row, the fold and the count of each part of a cross-validation."""
        sample = self.scores.nuisance.sample
        rng = np.random.default_rng([sample.seed, 1])
        parts, folds, counts = split_into_folds(self.counts, fold_count, rng, sample.is_weighted)
        return np.arange(len(self.counts))[parts], folds, counts

    def evaluate_actions(
        self, rows: Indices, actions: Indices, counts: Array, is_unstable: Array | float = 0.0
    ) -> PolicyGain:
        """Return the gain from taking `actions` in `rows`.

        Where the folds' policies differ, a row's noise also steers the other folds' choices, so it counts twice.
        """
        bounds, best = self.scores.compute_bounds(self.targets, self.propensities), self.best_action
        ends = (bounds.lower, bounds.upper), (bounds.upper, bounds.lower)
        gains = np.array([(first[rows, actions] - second[rows, best]) * (actions != best) for first, second in ends])
        means = gains @ counts / counts.sum()
        margins = Z_95 * np.sqrt((gains - means[:, None]) ** 2 @ (counts * (1 + is_unstable))) / counts.sum()
        interval = Interval(float(means[0] - margins[0]), float(means[1] + margins[1]))
        gain = Interval(*means.tolist()).collapse_if_negligible(margins.max() / Z_95)
        return PolicyGain(gain, interval, float(counts.sum()), float(margins.max()))

    def bound_undetected_gain(self, matrix: FeatureMatrix) -> float:
        """Return an upper 95% limit on the gain from one feature, for when no gain was detected.

        It is the in-sample gain of the best action in each of a few groups, when every rival gets the benefit of
        its margin of error.
        """
        groups = matrix.get_coarse_bins(next(iter(matrix.features)), _COARSE_BIN_COUNT)
        totals = np.array([np.bincount(groups, column) for column in self._weighted_leads.T])
        sums, variances = np.split(totals, 2)
        return float((sums + Z_95 * np.sqrt(variances)).max(axis=0).sum() / self.counts.sum())

    @cached_property
    def _weighted_leads(self) -> Array:
        leads = self.targets - self.targets[:, [self.best_action]]
        return np.asfortranarray(np.hstack([leads, leads**2]) * self.counts[:, None])

    @property
    def _boosted_actions(self) -> range:
        return range(self.targets.shape[1] if self.scores.nuisance.options.boost else 0)

    def _choose_actions(self, utilities: Array, rows: Indices) -> Indices:
        """Return the best action in each row, among those that are ever taken in rows like it."""
        is_supported = self.propensities[rows] > 0
        return np.asarray(np.where(is_supported, utilities, -np.inf).argmax(axis=1))

    def _fit_advantages(
        self, matrix: FeatureMatrix, rows: Indices, counts: Array, boosted: Collection[int]
    ) -> UtilityModel:
        """Fit by generalized least squares with a free intercept in each row, one action at a time.

        A score's variance is inversely proportional to its propensity. Weighting by it is unbiased only if the
        features determine the propensity; otherwise each action has one weight.
        """
        targets, precisions = self.targets[rows], self.propensities[rows]
        if not (is_complete := set(self.scores.nuisance.adjustment_set) <= set(matrix.features)):
            precisions = np.broadcast_to(counts @ precisions / counts.sum(), precisions.shape)
        precisions = np.maximum(precisions, _MIN_PRECISION * precisions.mean(axis=0) + 1e-12)
        if is_complete and len(matrix.features) > 1:
            errors = np.abs(self.scores.compute_residuals(self.rows[rows]))
            deviations = fit_additive_model(matrix, errors, counts, max_rounds=1)[1]
            precisions = precisions / np.maximum(deviations / (deviations.mean() or 1), 0.5)[:, None] ** 1.5
        means = counts @ targets / counts.sum()
        residuals, fitted, models = targets - means, np.zeros(targets.shape), dict[int, StackedModel]()
        total, weighted = precisions.sum(axis=1), (precisions * residuals).sum(axis=1)
        actions = [action for action in reversed(range(targets.shape[1])) if action not in self._rare_actions]
        actions, sweeps = (actions, _BACKFITTING_SWEEPS) if len(actions) > 2 else (actions[:-1], 1)
        for sweep in range(sweeps):
            for action in actions:
                own = precisions[:, action]
                others = weighted - own * (residuals[:, action] - fitted[:, action])
                lead = residuals[:, action] - others / (total - own)
                boost = action in boosted and sweep == sweeps - 1
                models[action] = fit_stacked_model(matrix, lead, counts, boost=boost, precision=own * (1 - own / total))
                fitted[:, action] = models[action].predict(matrix)
                weighted = others + own * (residuals[:, action] - fitted[:, action])
            if all(model.is_constant for model in models.values()):
                break
        # The mean prediction is the AIPW estimate, so a constant policy agrees with the overall ranking.
        means = self.values.means if len(rows) == len(self.counts) and counts is self.counts else means
        return UtilityModel(matrix.features, models, means - counts @ fitted / counts.sum(), self._rare_actions)
