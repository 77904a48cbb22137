"""The bandit environment of a log, whose mean rewards are AIPW estimates of the effects on the treated."""

import numpy as np

from causal.exceptions import NotIdentifiableError
from causal.factors.factor import Array
from causal.formatting import format_list
from causal.interval import Interval, aggregate_over_graphs
from defendotron.bandits.environment import BanditEnvironment, RewardDistribution
from defendotron.models.estimands import Estimand
from structure.effects.counterfactuals import Population
from structure.effects.diagnostics import describe_violations
from structure.effects.outcomes import Outcome
from structure.effects.scores import ScoreMatrix

_MAX_REWARD_CELLS = 400_000
"""The number of observed rewards that is kept, over all pairs of an intent and an arm."""


def build_logged_environment(estimand: Estimand, reward: Outcome) -> BanditEnvironment:
    """Return the environment in which each arm has its observed rewards, reweighted to each intent.

    Raises:
        NotIdentifiableError: The mean rewards are only bounded: positivity fails, or the adjustment sets disagree.
    """
    matrices = [scorer.get_scores(reward) for scorer in estimand.distinct_scorers]
    scores, sample = matrices[0], matrices[0].nuisance.sample
    shares = np.bincount(sample.actions, sample.counts, sample.action_count) / sample.counts.sum()
    intents = np.flatnonzero(shares).tolist()
    estimates = [[Population(action=intent).estimate_values(matrix) for intent in intents] for matrix in matrices]
    bounds = [
        Interval(np.array([values.lower for values in row]), np.array([values.upper for values in row]))
        for row in estimates
    ]
    standard_errors = np.sqrt([values.covariance.diagonal() for values in estimates[0]])
    means, sets_disagree = aggregate_over_graphs(bounds, standard_errors, scale=scores.span.width)
    if sets_disagree or means.width.any():
        violations = describe_violations(scores.nuisance, scores.population_values, range(sample.action_count))
        cause = estimand.assumed_graphs.orientation_hint if sets_disagree else " ".join(violations)
        raise NotIdentifiableError(
            f"The data do not identify the reward of each {format_list(sample.decisions)}. {cause}"
        )
    distributions = [_reweight_rewards(scores, arm, shares, means.lower[:, arm]) for arm in range(sample.action_count)]
    return BanditEnvironment(sample.table.variables[sample.decisions[0]].states, distributions)


def _reweight_rewards(scores: ScoreMatrix, arm: int, shares: Array, means: Array) -> RewardDistribution:
    """Return the rewards of `arm`, given the `shares` of the intents and its mean reward for each that occurs."""
    nuisance, sample, intents = scores.nuisance, scores.nuisance.sample, np.flatnonzero(shares)
    rows = sample.draw_subsample(1, _MAX_REWARD_CELLS // len(shares) ** 2, np.flatnonzero(sample.actions == arm))
    weights = nuisance.propensities[rows][:, intents].T.clip(1e-12) / nuisance.propensities[rows, arm].clip(1e-12)
    weights = weights * sample.counts[rows]
    weights /= weights.sum(axis=1, keepdims=True)
    # Mixing in an extreme reward moves the mean to the AIPW estimate, and keeps a binary reward binary.
    weighted_means = weights @ scores.outcomes[rows]
    extremes = np.where(means > weighted_means, scores.span.upper, scores.span.lower)
    gaps = extremes - weighted_means
    mixture = np.divide(means - weighted_means, gaps, out=np.zeros(len(gaps)), where=gaps != 0).clip(0, 1)
    probabilities = np.column_stack([weights * (1 - mixture[:, None]), mixture]) * shares[intents, None]
    rewards = np.column_stack([np.broadcast_to(scores.outcomes[rows], weights.shape), extremes])
    cells = probabilities.nonzero()
    return RewardDistribution(intents[cells[0]], rewards[cells], probabilities[cells])
