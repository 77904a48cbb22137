"""Rejection sampling and likelihood weighting, with standard errors that account for unequal weights.

Rejection sampling draws every variable and keeps the samples that match the evidence. Likelihood weighting clamps the
evidence, and weights each sample by the likelihood of the evidence.
"""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.factors.factor import Array, Factor, ravel_codes
from causal.inference.exact import InferenceQuery
from causal.inference.forward_sampling import SAMPLES_PER_BATCH, StateSamples, sample_forward, to_constant_samples
from causal.networks.bayesian_network import BayesianNetwork

MIN_EFFECTIVE_SAMPLES = 100
MAX_SAMPLES = 10**9
DEFAULT_SAMPLES = 100_000


class MonteCarloEstimate(NamedTuple):
    """A mean and its standard error, with one axis per distribution variable of the query."""

    mean: Array
    standard_error: Array
    effective_sample_size: float


def estimate_by_rejection_sampling(
    network: BayesianNetwork, query: InferenceQuery, sample_count: int, rng: np.random.Generator
) -> MonteCarloEstimate:
    """Return the estimate of `query` from those of `sample_count` forward samples that match its evidence."""
    names = find_sampled_variables(network, query)

    def iter_batches() -> Iterator[tuple[StateSamples, Array]]:
        for size in iter_batch_sizes(sample_count):
            samples = sample_forward(network, size, rng, to_constant_samples(query.interventions), names)
            is_accepted = np.ones(size, bool)
            for name, state_index in query.evidence.items():
                is_accepted &= samples[name] == state_index
            yield samples, np.where(is_accepted, 0.0, -np.inf) + compute_log_product(query.evidence_masks, samples)

    return _estimate_weighted_mean(network, query, iter_batches(), "weighting")


def estimate_by_likelihood_weighting(
    network: BayesianNetwork, query: InferenceQuery, sample_count: int, rng: np.random.Generator
) -> MonteCarloEstimate:
    """Return the estimate of `query` from `sample_count` likelihood-weighted samples."""
    batches = (draw_weighted_samples(network, query, size, rng) for size in iter_batch_sizes(sample_count))
    return _estimate_weighted_mean(network, query, batches, "gibbs")


def draw_weighted_samples(
    network: BayesianNetwork, query: InferenceQuery, size: int, rng: np.random.Generator
) -> tuple[StateSamples, Array]:
    """Return `size` samples with the evidence clamped, and the log-likelihood of the evidence in each."""
    assignment = query.assignment
    samples = sample_forward(
        network, size, rng, to_constant_samples(assignment), find_sampled_variables(network, query)
    )
    observed_names = sorted(query.evidence.keys() - query.interventions.keys())
    likelihoods = [network.cpts[name].reduce(assignment) for name in observed_names]
    return samples, np.zeros(size) + compute_log_product((*likelihoods, *query.evidence_masks), samples)


def find_sampled_variables(network: BayesianNetwork, query: InferenceQuery) -> list[str]:
    """Return the ancestral set of `query`. Raises InvalidDataError if one of its CPTs is incomplete."""
    names = network.find_ancestral_set([*query.query_variables, *query.evidence], query.interventions)
    network.require_complete_cpts(names, query.assignment)
    return names


def iter_batch_sizes(sample_count: int) -> Iterator[int]:
    """Yield batch sizes of at most SAMPLES_PER_BATCH that sum to `sample_count`."""
    return (min(SAMPLES_PER_BATCH, sample_count - start) for start in range(0, sample_count, SAMPLES_PER_BATCH))


def compute_log_product(factors: tuple[Factor, ...], samples: StateSamples) -> Array:
    """Return the logarithm of the product of `factors` at each sample."""
    total = np.zeros(1)
    with np.errstate(divide="ignore"):
        for factor in factors:
            total = total + _evaluate_factor(Factor(factor.variables, np.log(factor.values)), samples)
    return total


def evaluate_samples(
    network: BayesianNetwork, query: InferenceQuery, samples: StateSamples, size: int
) -> tuple[NDArray[np.intp], Array]:
    """Return, for each of the `size` samples, the flat index of its distribution cell and its value."""
    values = np.ones(size)
    for factor in query.value_factors:
        values *= _evaluate_factor(factor, samples)
    codes = [samples[name] for name in query.distribution_variables]
    return np.broadcast_to(ravel_codes(codes, get_distribution_shape(network, query)), size), values


def get_distribution_shape(network: BayesianNetwork, query: InferenceQuery) -> tuple[int, ...]:
    """Return the number of states of each distribution variable of `query`."""
    return tuple(len(network.variables[name]) for name in query.distribution_variables)


def build_estimate(
    network: BayesianNetwork, query: InferenceQuery, mean: Array, variance: Array, effective_sample_size: float
) -> MonteCarloEstimate:
    """Return the estimate. Its error allows an unsampled event a probability of 1 / `effective_sample_size`."""
    shape = get_distribution_shape(network, query)
    standard_error = np.sqrt(np.maximum(variance, 0) + (query.scale / effective_sample_size) ** 2)
    return MonteCarloEstimate(mean.reshape(shape), standard_error.reshape(shape), effective_sample_size)


def build_sample_size_error(effective_sample_size: float, alternative_method: str) -> InvalidParameterError:
    """Return the error for an `effective_sample_size` below MIN_EFFECTIVE_SAMPLES."""
    cause = " The evidence is very unlikely, or impossible." if effective_sample_size == 0 else ""
    return InvalidParameterError(
        f"The effective sample size is {effective_sample_size:.0f}, and a reliable standard error requires "
        f"{MIN_EFFECTIVE_SAMPLES}.{cause} Raise {format_parameter('samples')}, or try "
        f"{format_alternative_methods(alternative_method)}."
    )


def format_alternative_methods(sampling_method: str) -> str:
    """Return the phrase that offers `sampling_method` and exact inference."""
    return f"{format_parameter('method', sampling_method)} or {format_parameter('method', 'exact')}"


def _evaluate_factor(factor: Factor, samples: StateSamples) -> Array:
    flat_indices = ravel_codes([samples[name] for name in factor.variables], np.shape(factor.values))
    return np.ravel(factor.values).take(flat_indices)


def _estimate_weighted_mean(
    network: BayesianNetwork,
    query: InferenceQuery,
    batches: Iterator[tuple[StateSamples, Array]],
    alternative_method: str,
) -> MonteCarloEstimate:
    """Return the self-normalized mean of `batches` of samples and log-weights, with its delta-method variance.

    For weights w and centred values v, `weight_sums` accumulates w and wv, and `square_sums` w², w²v and w²v². The
    weights are relative to the largest so far, so that no sum underflows.
    """
    cell_count = prod(get_distribution_shape(network, query))
    offset = 0.0 if query.is_event else float(query.value_factors[0].values.mean())
    log_scale, weight_sums, square_sums = -np.inf, np.zeros((2, cell_count)), np.zeros((3, cell_count))
    for samples, log_weights in batches:
        if (max_log_weight := max(log_scale, log_weights.max())) == -np.inf:
            continue
        rescaling, log_scale = np.exp(log_scale - max_log_weight), max_log_weight
        cells, values = evaluate_samples(network, query, samples, len(log_weights))
        weights, values = np.exp(log_weights - log_scale), values - offset
        squares = weights**2
        weight_sums = weight_sums * rescaling + [
            np.bincount(cells, terms, cell_count) for terms in (weights, weights * values)
        ]
        square_sums = square_sums * rescaling**2 + [
            np.bincount(cells, terms, cell_count) for terms in (squares, squares * values, squares * values**2)
        ]
    total, total_squares = weight_sums[0].sum(), square_sums[0].sum()
    effective_sample_size = float(total**2 / total_squares) if total else 0.0
    if effective_sample_size < MIN_EFFECTIVE_SAMPLES:
        raise build_sample_size_error(effective_sample_size, alternative_method)
    mean = weight_sums[1] / total
    variance = (square_sums[2] - 2 * mean * square_sums[1] + mean**2 * total_squares) / total**2
    return build_estimate(network, query, mean + offset, variance, effective_sample_size)
