"""The matrix of augmented inverse probability weighted (AIPW) scores, and its means.

    score[i, a] = prediction[i, a] + [action[i] = a] * (outcome[i] - prediction[i, a]) / propensity[i, a]

The mean of column `a` estimates E[outcome | do(a)] if either model is right (Robins, Rotnitzky and Zhao, "Estimation
of regression coefficients when some regressors are not always observed", 1994).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError
from causal.factors.factor import Array
from causal.interval import Interval
from causal.syntax.query_parser import Event
from structure.effects.cross_fitting import NuisanceModels
from structure.effects.subgroups import Smoother, build_smoother
from structure.stats.confidence_intervals import Z_95
from structure.stats.features import Rows

_MAX_DISCRETE_VALUES = 12
_QUANTILE_SAMPLE_SIZE = 50_000
_STABLE_SIZE = 500
"""The effective sample size past which the empirical variance is trusted more than its floor."""


class ActionValues(NamedTuple):
    """The estimated mean outcome under each action.

    Attributes:
        means: The estimates, with the outcome model's predictions where positivity fails.
        lower: The same with the lowest possible outcome there.
        upper: The same with the highest possible outcome there.
        covariance: The sampling covariance of the estimates.
        shifts: How far each estimate moves with one more observation at each extreme (Agresti and Caffo, 2000).
        unsupported_shares: The proportion of the population in which each action is never taken.
        effective_sizes: Kish's effective sample size of each action's weights.
    """

    means: Array
    lower: Array
    upper: Array
    covariance: Array
    shifts: Array
    unsupported_shares: Array
    effective_sizes: Array

    def compute_bounds(self, contrast: Array) -> Interval:
        """Return the identified range of the linear combination `contrast` of the actions' values."""
        ends = contrast * self.lower, contrast * self.upper
        return Interval(float(np.minimum(*ends).sum()), float(np.maximum(*ends).sum()))

    def compute_standard_error(self, contrast: Array) -> float:
        return float(np.sqrt(max(float(contrast @ self.covariance @ contrast), 0)))

    def compute_confidence_interval(self, contrast: Array, bounds: Interval | None = None) -> Interval:
        """Return a 95% interval that covers the whole identified range, or the given `bounds`."""
        bounds = self.compute_bounds(contrast) if bounds is None else bounds
        margin, shift = Z_95 * self.compute_standard_error(contrast), float(contrast @ self.shifts)
        return Interval(bounds.lower + min(shift - margin, 0), bounds.upper + max(shift + margin, 0))


@dataclass(frozen=True, eq=False)
class ScoreMatrix:
    """The scores of one outcome, kept as their parts. `costs` is a known amount that each action adds.

    `span` holds every value that the outcome can take.
    """

    nuisance: NuisanceModels
    outcomes: Array
    predictions: Array
    span: Interval
    costs: Array

    @staticmethod
    def fit(nuisance: NuisanceModels, values: Array, span: Interval, boost: bool = True) -> "ScoreMatrix":
        """Score an outcome, whose `values` has one entry for each row of the table."""
        outcomes = values[nuisance.sample.get_table_rows()]
        predictions = nuisance.predict_outcomes(outcomes, boost)
        return ScoreMatrix(nuisance, outcomes, predictions, span, np.zeros(predictions.shape[1]))

    def rescale(self, slope: float, offset: float = 0.0) -> "ScoreMatrix":
        """Return the scores of `slope * outcome + offset`."""
        if (slope, offset) == (1, 0):
            return self
        span = Interval(*sorted(slope * end + offset for end in (self.span.lower, self.span.upper)))
        outcomes, predictions = slope * self.outcomes + offset, slope * self.predictions + offset
        return ScoreMatrix(self.nuisance, outcomes, predictions, span, slope * self.costs)

    def __add__(self, other: "ScoreMatrix") -> "ScoreMatrix":
        outcomes, predictions = self.outcomes + other.outcomes, self.predictions + other.predictions
        return ScoreMatrix(self.nuisance, outcomes, predictions, self.span + other.span, self.costs + other.costs)

    def with_costs(self, costs: Array) -> "ScoreMatrix":
        return replace(self, costs=costs)

    def compute_residuals(self, rows: Rows) -> Array:
        """Return the outcome minus its prediction under the action that was taken."""
        actions = self.nuisance.sample.actions[rows, None]
        return np.asarray(self.outcomes[rows] - np.take_along_axis(self.predictions[rows], actions, axis=1)[:, 0])

    def compute_scores(self, rows: Rows) -> Array:
        """Return the scores of `rows`, costs included. Where positivity fails, a score is the model's prediction."""
        scores, actions = self.predictions[rows].astype(float), self.nuisance.sample.actions[rows]
        scores[np.arange(len(actions)), actions] += self.compute_residuals(rows) * self.nuisance.get_inverse_weights(
            rows
        )
        return np.asarray(scores + self.costs)

    def compute_bounds(self, values: Array, propensities: Array) -> Interval[Array]:
        """Replace the `values` of the actions that are never taken with the extremes of the outcome."""
        if propensities.all():
            return Interval(values, values)
        return Interval(
            *(np.where(propensities > 0, values, end + self.costs) for end in (self.span.lower, self.span.upper))
        )

    @cached_property
    def population_values(self) -> ActionValues:
        return self._estimate_moments(None, None)

    def estimate_values(self, evidence: Sequence[Event] = (), among: int | None = None) -> ActionValues:
        """Estimate E[outcome | do(action), evidence] for every action.

        Args:
            evidence: Conditions on variables that precede the decision.
            among: The index of an action, to average over only the rows that took it, as the ATT does.

        Raises:
            InvalidDataError: No row is in that population.
        """
        if not evidence and among is None:
            return self.population_values
        sample = self.nuisance.sample
        if not evidence:
            rows = np.arange(len(sample.counts))
            return self._estimate_moments(Smoother(rows, np.full(len(rows), 1.0), np.ones((len(rows), 1))), among)
        return self._estimate_moments(
            build_smoother(sample.table, evidence, sample.get_table_rows(), sample.counts), among
        )

    def _iter_batches(self, smoother: Smoother | None) -> Iterator[tuple[Rows, Array, Array]]:
        """Yield the rows, the weights and the local design of each batch."""
        for batch in self.nuisance.sample.iter_batches():
            if smoother is None:
                ones = np.ones(len(self.outcomes[batch]))
                yield batch, ones, ones[:, None]
            elif len(rows := smoother.rows[batch]):
                yield rows, smoother.weights[batch], smoother.design[batch]

    def _estimate_moments(self, smoother: Smoother | None, among: int | None) -> ActionValues:
        """Accumulate first and second moments in one pass. The influence function is linear in their columns."""
        sample, size = self.nuisance.sample, self.predictions.shape[1]
        center = float(self.outcomes[:1000].mean())
        sums, products, expected_squares = np.zeros(()), np.zeros(()), np.zeros(size)
        squared_errors = np.zeros((2, size))
        for rows, weights, design in self._iter_batches(smoother):
            counts, actions, propensities = sample.counts[rows], sample.actions[rows], self.nuisance.propensities[rows]
            predictions = self.predictions[rows].astype(float)
            errors = self.compute_residuals(rows) * self._get_leverage_factors(rows)
            is_member, ratios = self._get_population(rows, among)
            is_taken = actions[:, None] == np.arange(size)
            # A row that took an action outside its estimated support still shows its own outcome under that action.
            is_own_outcome = (actions == among) | (propensities[is_taken] == 0)
            row_weights = np.where(is_own_outcome, is_member[:, 0], self.nuisance.get_inverse_weights(rows) * ratios)
            inverse_weights = is_taken * row_weights[:, None]
            is_unsupported = ((propensities == 0) & ~is_taken) * is_member
            member_columns = np.hstack(
                [design, predictions - center, is_unsupported, is_unsupported * (predictions - center)]
            )
            columns = np.hstack([member_columns * is_member, inverse_weights, inverse_weights * errors[:, None]])
            sums = sums + (counts * weights) @ columns
            products = products + (columns.T * (counts * weights**2)) @ columns
            inverse = np.divide(1, propensities, out=np.zeros(propensities.shape), where=propensities > 0)
            expected_squares += (counts * (weights * ratios) ** 2) @ inverse
            squared_errors += [np.bincount(actions, counts * term, size) for term in (errors**2, 1)]
        if not sums[0] > 0:
            raise InvalidDataError("No row with the evidence has the treated value, so there is nothing to compare.")
        moments = _Moments(sums / sums[0], products / sums[0] ** 2, expected_squares / sums[0] ** 2, size)
        noise = (squared_errors[0] + squared_errors[0].sum() / squared_errors[1].sum()) / (squared_errors[1] + 1)
        return self._summarize_moments(moments, center, noise)

    def _get_population(self, rows: Rows, among: int | None) -> tuple[Array, Array]:
        """Return a column of indicators of the target population, and each row's probability of being in it."""
        actions, logged = self.nuisance.sample.actions[rows], self.nuisance.logged_propensities
        if among is None:
            return np.ones((len(actions), 1)), np.ones(len(actions))
        probabilities = self.nuisance.propensities[rows, among]
        if logged is not None:
            if self.predictions.shape[1] > 2:
                raise InvalidParameterError(
                    "The effect on the treated requires every row's probability of treatment, and with more than two "
                    f"actions {self.nuisance.options.propensity} does not give it. "
                    f"Leave out {format_parameter('on')} or {format_parameter('propensity')}."
                )
            probabilities = np.where(actions == among, logged[rows], 1 - logged[rows])
        return 1.0 * (actions == among)[:, None], probabilities

    def _get_leverage_factors(self, rows: Rows) -> Array | float:
        """Return the factor that undoes the in-sample shrinkage of residuals from cell means."""
        return 1.0 if self.nuisance.cells is None else self.nuisance.leverage_factors[rows]

    def _find_extreme_residuals(self, means: Array, effective_sizes: Array) -> Array:
        """Return the lowest and the highest residual that a sample of each size could easily have missed."""
        sample = self.nuisance.sample
        rows = sample.draw_subsample(1, _QUANTILE_SAMPLE_SIZE)
        if len(np.unique(self.outcomes[rows])) <= _MAX_DISCRETE_VALUES:
            return np.asarray(np.array([[self.span.lower], [self.span.upper]]) - means.clip(*self.span))
        tails = 0.25 / (effective_sizes + 1)
        residuals = self.compute_residuals(rows)
        return np.asarray(
            np.quantile(residuals, [tails, 1 - tails], weights=sample.counts[rows], method="inverted_cdf")
        )

    def _summarize_moments(self, moments: "_Moments", center: float, noise: Array) -> ActionValues:
        predictions, unsupported, unsupported_predictions, masses, residuals = moments.get_blocks()
        sums, products, identity = moments.sums, moments.products, np.eye(len(moments.sums))
        # Hájek's normalization: each action's weights add up to the population in which it can be taken.
        supported = (1 - sums[unsupported]).clip(0, 1)
        factors = np.where(sums[masses] > 0.25 * supported, supported / sums[masses].clip(1e-300), 1)
        corrections = factors * sums[residuals]
        means = sums[predictions] + corrections
        local = slice(predictions.start)
        model_part = identity[:, predictions].copy()
        model_part[local] = -np.linalg.pinv(products[local, local], hermitian=True) @ products[local, predictions]
        error_part = factors * (identity[:, residuals] - identity[:, masses] * corrections / supported.clip(1e-9))
        covariance = (model_part + error_part).T @ products @ (model_part + error_part)
        # Few rows with large weights give an unstable variance, so it has a floor: its value under equal noise.
        squared_weights = factors**2 * products[masses, masses].diagonal()
        effective_sizes = np.divide(supported**2, squared_weights, out=np.zeros(len(means)), where=squared_weights > 0)
        minimums = noise * np.maximum(squared_weights, moments.expected_squares)
        shortfalls = np.maximum(minimums - (error_part * (products @ error_part)).sum(axis=0), 0)
        extra = shortfalls * _STABLE_SIZE / (_STABLE_SIZE + noise / minimums.clip(1e-300))
        ends = np.array([[self.span.lower], [self.span.upper]]) - center
        # One imagined observation at each extreme keeps a rare or skewed outcome from looking certain.
        extremes = self._find_extreme_residuals(means + center, effective_sizes) * supported / (effective_sizes + 2)
        extra += (extremes**2).sum(axis=0) * np.maximum(effective_sizes / (effective_sizes + 2), 0.5) ** 2
        extra += np.ptp(ends) ** 2 * products[0, 0] * supported * (1 - supported)
        lower, upper = (
            (means - sums[unsupported_predictions] + ends * (1 - supported)).clip(*ends) + center + self.costs
        )
        means = means.clip(*ends) + center + self.costs
        return ActionValues(
            means, lower, upper, covariance + np.diag(extra), extremes.sum(axis=0), 1 - supported, effective_sizes
        )


class _Moments(NamedTuple):
    """Weighted sums and cross-products of the local design followed by five blocks with a column for each action."""

    sums: Array
    products: Array
    expected_squares: Array
    action_count: int

    def get_blocks(self) -> list[slice]:
        start = len(self.sums) - 5 * self.action_count
        return [slice(start + index * self.action_count, start + (index + 1) * self.action_count) for index in range(5)]
