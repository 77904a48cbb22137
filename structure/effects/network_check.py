"""Whether a fitted Bayesian network gives the same action values as the scores, within sampling error."""

from collections.abc import Iterator, Sequence
from math import erfc, sqrt

import numpy as np

from causal.factors.factor import Array, Factor
from causal.networks.protocol import CausalModel
from structure.effects.outcomes import Outcome
from structure.effects.scores import ScoreMatrix

_MIN_GROUP_COUNT = 20


def agrees_with_scores(
    network: CausalModel, outcome: Outcome, scores: ScoreMatrix, covariates: Sequence[str], level: float
) -> bool:
    """Test the value of each action, and the differences between actions within the states of each covariate.

    Args:
        network: The fitted model.
        outcome: What is averaged. It must depend on one variable.
        scores: The scores of that outcome.
        covariates: The variables that precede the decision.
        level: The probability that a correct network fails, shared equally between the two kinds of test.
    """
    values = scores.population_values
    expected = _compute_network_values(network, outcome, scores, ())[:, 0]
    centering = np.eye(len(expected)) - 1 / len(expected)
    for contrast in (*np.eye(len(expected)), *centering):
        bounds, error = values.compute_bounds(contrast), values.compute_standard_error(contrast)
        gap = max(bounds.lower - contrast @ expected, contrast @ expected - bounds.upper, 0)
        if _compute_normal_tail(gap / (error + 1e-9 * scores.span.width + 1e-300)) * 2 < level / (3 * len(expected)):
            return False
    return all(
        p_value > level / (2 * len(covariates)) for p_value in _test_interactions(network, outcome, scores, covariates)
    )


def _compute_network_values(network: CausalModel, outcome: Outcome, scores: ScoreMatrix, by: Sequence[str]) -> Array:
    """Return the midpoint of the network's E[outcome | do(action), by], with a row for each action."""
    (term,), sample = outcome.terms, scores.nuisance.sample
    if outcome.state_values is not None:
        values = Factor((term.name,), np.array(outcome.state_values))
    elif term.state is None:
        values = network.get_numeric_values(term.name)
    else:
        values = Factor(
            (term.name,), np.array(network.variables[term.name].match_states(term.relation, term.state), float)
        )
    posterior = network.compute_posterior([*by, *values.variables], actions=sample.decisions)
    return np.asarray(posterior.compute_expectation(values, by).midpoint).reshape(sample.action_count, -1)


def _test_interactions(
    network: CausalModel, outcome: Outcome, scores: ScoreMatrix, covariates: Sequence[str]
) -> Iterator[float]:
    """Yield, for each covariate, the p-value of the scores' departures from the network's conditional differences."""
    sample = scores.nuisance.sample
    rows = sample.draw_subsample(sample.action_count, len(sample.counts))
    observed, counts = scores.compute_scores(rows), sample.counts[rows]
    is_supported = scores.nuisance.propensities[rows].all(axis=1)
    for name in covariates:
        codes = sample.table.codes[name][sample.get_table_rows(rows)]
        expected = _compute_network_values(network, outcome, scores, [name]).T
        statistic, degrees = 0.0, 0
        for state in np.flatnonzero(np.isfinite(expected).all(axis=1)):
            group = np.flatnonzero((codes == state) & is_supported)
            if np.bincount(sample.actions[rows[group]], counts[group], sample.action_count).min() >= _MIN_GROUP_COUNT:
                departures = np.diff(observed[group] - expected[state], axis=1)
                total, products = counts[group] @ departures, departures.T * counts[group] @ departures
                # One extreme observation for each action keeps a rare outcome from looking certain.
                products += np.eye(len(total)) * ((sample.action_count * scores.span.width) ** 2 + 1e-300)
                statistic, degrees = statistic + total @ np.linalg.solve(products, total), degrees + len(total)
        if degrees:
            # Wilson and Hilferty's normal approximation to the chi-square distribution.
            variance = 2 / (9 * degrees)
            yield _compute_normal_tail(((statistic / degrees) ** (1 / 3) - 1 + variance) / sqrt(variance))


def _compute_normal_tail(z_score: float) -> float:
    return erfc(z_score / sqrt(2)) / 2
