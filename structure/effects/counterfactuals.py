"""Bounds on the joint probability of events under different actions, from the scores of each event.

The Fréchet inequalities hold at every value of the adjustment set, and averaging them tightens the bounds of Tian and
Pearl ("Probabilities of causation: bounds and identification", 2000). The outcome model only chooses which inequality
a row uses. Every choice gives a valid bound, and the bound's terms are AIPW means, so a poor model only widens it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.factors.factor import Array
from causal.interval import Interval
from causal.syntax.query_parser import Event
from structure.effects.scores import ActionValues, ScoreMatrix
from structure.stats.features import Mask
from structure.stats.proportions import Proportions, find_significant_violation

_REFUSAL_Z_SCORE = 2.6


class PotentialEvent(NamedTuple):
    """The event whose indicator `scores` has, under the action with the index `action`."""

    scores: ScoreMatrix
    action: int

    def negate(self) -> "PotentialEvent":
        return PotentialEvent(self.scores.rescale(-1, 1), self.action)

    def predict_probabilities(self, unsupported_value: float) -> Array:
        """Return each row's probability of the event, with `unsupported_value` where the action is never taken."""
        is_supported = self.scores.nuisance.propensities[:, self.action] > 0
        return np.where(is_supported, self.scores.predictions[:, self.action], unsupported_value)


class Population(NamedTuple):
    """The rows that satisfy `evidence` and, unless `action` is None, took the action with that index."""

    evidence: Sequence[Event] = ()
    action: int | None = None

    def estimate_values(self, scores: ScoreMatrix) -> ActionValues:
        """Return the mean outcome under every action.

        Raises:
            InvalidParameterError: The population is empty, or the logged propensities do not describe it.
        """
        name, sample = scores.nuisance.options.propensity, scores.nuisance.sample
        if name and self.action is not None and sample.action_count > 2:
            raise InvalidParameterError(
                f"This conditions on the value that {sample.decisions[0]} took, which requires the probability of "
                f"every action in every row, and with {sample.action_count} actions {name} gives only one. Name the "
                f"confounders in {format_parameter('covariates')}, in place of {format_parameter('propensity')}."
            )
        return scores.estimate_values(self.evidence, self.action)

    def bound_mean(self, scores: ScoreMatrix, action: int) -> Interval:
        """Return the mean outcome under `action`, which is a range where positivity fails."""
        values = self.estimate_values(scores)
        bounds = Interval(float(values.lower[action]), float(values.upper[action]))
        return bounds.collapse_if_negligible(scale=scores.span.width)


def bound_conjunction(events: Sequence[PotentialEvent], population: Population) -> Interval:
    """Bound the probability in `population` that all `events` occur. Each must be under a different action."""
    marginals = [population.bound_mean(*event) for event in events]
    lower = sum(marginal.lower for marginal in marginals) - (len(events) - 1)
    upper = min(marginal.upper for marginal in marginals)
    if len(events) > 1 and events[0].scores.nuisance.adjustment_set:
        is_positive = np.sum([event.predict_probabilities(0) for event in events], axis=0) > len(events) - 1
        failures = (_estimate_masked_mean(event.negate(), is_positive, 1, population) for event in events[1:])
        lower = max(lower, _estimate_masked_mean(events[0], is_positive, 0, population) - sum(failures))
        rarest = np.argmin([event.predict_probabilities(1) for event in events], axis=0)
        minima = (_estimate_masked_mean(event, rarest == index, 1, population) for index, event in enumerate(events))
        upper = min(upper, sum(minima))
    # Sampling error can reverse two ends that are close.
    return Interval(*sorted(np.clip([lower, upper], 0, 1).tolist()))


def divide_probabilities(joint: Interval, condition: Interval) -> Interval:
    """Bound a conditional probability. The upper end of `condition` must be positive."""
    upper = joint.upper / condition.lower if condition.lower > 0 else 1.0
    return Interval(min(joint.lower / condition.upper, 1.0), min(upper, 1.0))


def _estimate_masked_mean(event: PotentialEvent, mask: Mask, unsupported_value: float, population: Population) -> float:
    """Return the probability that a row is in `mask` and has the event."""
    if not mask.any():
        return 0.0
    predictions = event.scores.predictions * mask[:, None]
    predictions[:, event.action] = event.predict_probabilities(unsupported_value) * mask
    masked = replace(event.scores, outcomes=event.scores.outcomes * mask, predictions=predictions)
    return float(population.estimate_values(masked).means[event.action])


def find_monotonicity_violation(scores: ScoreMatrix, treated: int, control: int) -> tuple[float, float] | None:
    """Return the event's probability under `control` and `treated` in a group where the first is significantly higher.

    The groups are the whole population, and each stratum of cell means or the rows for which a learner predicts so.
    """
    sample = scores.nuisance.sample
    contrast = np.eye(sample.action_count)[control] - np.eye(sample.action_count)[treated]
    masks = [np.ones(len(sample.counts), bool)]
    if scores.nuisance.cells is None:
        masks.append(scores.predictions[:, control] > scores.predictions[:, treated])
    for mask in filter(np.any, masks):
        masked = replace(scores, outcomes=scores.outcomes * mask, predictions=scores.predictions * mask[:, None])
        values, share = masked.population_values, np.average(mask, weights=sample.counts)
        if values.compute_bounds(contrast).lower > _REFUSAL_Z_SCORE * values.compute_standard_error(contrast):
            return float(values.means[control] / share), float(values.means[treated] / share)
    if scores.nuisance.cells is None:
        return None
    means, strata = np.unique(scores.predictions[:, [control, treated]], axis=0, return_inverse=True)
    sizes = np.array([np.bincount(strata.ravel(), sample.counts * (sample.actions == a)) for a in (control, treated)])
    worst = find_significant_violation(Proportions(means[:, 0], sizes[0]), Proportions(means[:, 1], sizes[1]))
    return None if worst is None else (float(means[worst][0]), float(means[worst][1]))
