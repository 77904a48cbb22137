"""Gibbs sampling, vectorized over many chains.

Successive samples are correlated, so the standard error comes from the variance between chain means. It is valid only
if the chains are irreducible, which zeros in the CPTs can prevent, and have converged. Both conditions are checked.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from math import ceil, prod

import numpy as np

from causal.exceptions import InvalidParameterError
from causal.factors.factor import Array, Factor, ravel_codes
from causal.formatting import format_list
from causal.graphs.traversal import find_connected_components
from causal.inference.exact import InferenceQuery
from causal.inference.forward_sampling import SAMPLES_PER_BATCH, StateSamples
from causal.inference.monte_carlo import (
    MIN_EFFECTIVE_SAMPLES,
    MonteCarloEstimate,
    build_estimate,
    build_sample_size_error,
    draw_weighted_samples,
    evaluate_samples,
    find_sampled_variables,
    format_alternative_methods,
    get_distribution_shape,
)
from causal.networks.bayesian_network import BayesianNetwork

MAX_R_HAT = 1.1
_TARGET_SWEEPS = 400
_MAX_SUPPORT_CELLS = 2**20
_ALTERNATIVE_METHOD = "weighting"


def estimate_by_gibbs_sampling(
    network: BayesianNetwork, query: InferenceQuery, sample_count: int, rng: np.random.Generator
) -> MonteCarloEstimate:
    """Return the estimate of `query` from about `sample_count` samples after burn-in, over all chains.

    Raises InvalidParameterError if the chains may be reducible, have not converged, or give too few effective samples.
    """
    names, assignment = find_sampled_variables(network, query), query.assignment
    free_names = [name for name in names if name not in assignment]
    factors = [factor.reduce(assignment) for factor in (*(network.cpts[name] for name in names), *query.evidence_masks)]
    if sample_count < MIN_EFFECTIVE_SAMPLES:
        raise build_sample_size_error(sample_count, _ALTERNATIVE_METHOD)
    chain_count = int(np.clip(sample_count // _TARGET_SWEEPS, 20, 5000))
    sweep_count = ceil(sample_count / chain_count)
    states = _draw_initial_states(network, query, chain_count, rng)
    _check_irreducible(factors)
    blankets = {
        name: [_to_log_factor(factor, name) for factor in factors if name in factor.variables] for name in free_names
    }
    chain_indices = np.arange(chain_count)
    sums, squares = np.zeros((2, chain_count, prod(get_distribution_shape(network, query))))
    state_counts = {name: np.zeros((chain_count, len(network.variables[name]))) for name in free_names}
    for sweep in range(-max(sweep_count, _TARGET_SWEEPS // 2), sweep_count):  # Negative sweeps are burn-in.
        for name in free_names:
            states[name] = _sample_full_conditional(blankets[name], states, chain_count, rng)
        if sweep >= 0:
            cells, values = evaluate_samples(network, query, states, chain_count)
            sums[chain_indices, cells] += values
            squares[chain_indices, cells] += values**2
            for name in free_names:
                state_counts[name][chain_indices, states[name]] += 1
    _check_convergence({name: counts / sweep_count for name, counts in state_counts.items()}, sweep_count)
    mean = sums.mean(axis=0) / sweep_count
    variance = (sums / sweep_count).var(axis=0, ddof=1) / chain_count
    sample_variance = squares.mean(axis=0) / sweep_count - mean**2
    variance_ratio = sample_variance.sum() / variance.sum() if variance.sum() > 1e-25 else np.inf
    effective_sample_size = min(float(chain_count * sweep_count), variance_ratio)
    if effective_sample_size < MIN_EFFECTIVE_SAMPLES:
        raise build_sample_size_error(effective_sample_size, _ALTERNATIVE_METHOD)
    return build_estimate(network, query, mean, variance, effective_sample_size)


def _draw_initial_states(
    network: BayesianNetwork, query: InferenceQuery, chain_count: int, rng: np.random.Generator
) -> StateSamples:
    """Resample half of the states by likelihood weight, and the rest unweighted, so that slow mixing raises R-hat."""
    samples, log_weights = draw_weighted_samples(network, query, SAMPLES_PER_BATCH, rng)
    if log_weights.max() == -np.inf:
        raise build_sample_size_error(0, _ALTERNATIVE_METHOD)
    weights = np.exp(log_weights - log_weights.max())
    weighted = rng.choice(SAMPLES_PER_BATCH, chain_count // 2, p=weights / weights.sum())
    unweighted = rng.choice(np.flatnonzero(log_weights > -np.inf), chain_count - len(weighted))
    indices = np.concatenate([weighted, unweighted])
    return {name: np.broadcast_to(states, SAMPLES_PER_BATCH)[indices] for name, states in samples.items()}


def _to_log_factor(factor: Factor, first_axis: str) -> Factor:
    axes = (first_axis, *(name for name in factor.variables if name != first_axis))
    with np.errstate(divide="ignore"):
        return Factor(axes, np.ascontiguousarray(np.log(factor.align_axes(axes))))


def _sample_full_conditional(
    log_factors: Sequence[Factor], states: StateSamples, chain_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Sample the first variable of `log_factors` given its Markov blanket, by the Gumbel-max method."""
    logits = rng.gumbel(size=(len(log_factors[0].values), chain_count))
    for axes, values in log_factors:
        column_indices = ravel_codes([states[name] for name in axes[1:]], values.shape[1:])
        logits += values.reshape(len(values), -1).take(column_indices, axis=1)
    return np.asarray(logits.argmax(axis=0))


def _check_irreducible(factors: Sequence[Factor]) -> None:
    """Raise InvalidParameterError unless single-variable updates are shown to connect the support of `factors`."""
    for group in _group_factors_with_zeros(factors):
        sizes = {name: size for axes, values in group for name, size in zip(axes, values.shape, strict=True)}
        is_searchable = prod(sizes.values()) <= _MAX_SUPPORT_CELLS
        supports = (factor.align_axes(list(sizes)) > 0 for factor in group)
        if not (is_searchable and _is_connected(reduce(np.logical_and, supports))):
            raise InvalidParameterError(
                f"Zeros in the CPTs over {format_list(sorted(sizes), max_items=6)} {'' if is_searchable else 'may '}"
                "make the Gibbs chain reducible: it cannot reach every possible state by changing one variable at a "
                f"time. Use {format_alternative_methods(_ALTERNATIVE_METHOD)}."
            )


def _group_factors_with_zeros(factors: Sequence[Factor]) -> Iterator[list[Factor]]:
    """Yield the factors that have zeros, grouped by the connected components of their scopes."""
    sparse_factors = [factor for factor in factors if factor.variables and not factor.values.all()]
    scopes = [factor.variables for factor in sparse_factors]
    for component in find_connected_components(sorted({name for scope in scopes for name in scope}), scopes):
        yield [factor for factor in sparse_factors if factor.variables[0] in component]


def _is_connected(support: np.ndarray) -> bool:
    """Return whether moves along one axis at a time connect all the true cells of `support`."""
    reached, reached_count = np.zeros_like(support), 0
    reached.flat[support.argmax()] = True
    while reached_count < (reached_count := int(reached.sum())):
        for axis in range(support.ndim):
            reached = reached.any(axis=axis, keepdims=True) & support
    return reached_count == int(support.sum())


def _check_convergence(state_frequencies: dict[str, Array], sweep_count: int) -> None:
    """Raise InvalidParameterError if Gelman and Rubin's R-hat exceeds MAX_R_HAT for any variable."""
    for name, frequencies in state_frequencies.items():
        within_variance = (frequencies * (1 - frequencies)).mean(axis=0).sum()
        between_variance = frequencies.var(axis=0, ddof=1).sum()
        if within_variance + between_variance > MAX_R_HAT**2 * within_variance * sweep_count / (sweep_count - 1):
            raise InvalidParameterError(
                f"The Gibbs chains have not converged: R-hat for {name} exceeds {MAX_R_HAT}. CPT entries near 0 slow "
                f"their mixing. Use {format_alternative_methods(_ALTERNATIVE_METHOD)}."
            )
