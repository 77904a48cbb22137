"""Vectorized forward (ancestral) sampling from a Bayesian network."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causal.exceptions import InvalidDataError
from causal.factors.factor import Array, ravel_codes
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.smoothing import format_gap_advice

StateSamples = dict[str, NDArray[np.integer[Any]]]
"""For each variable, its state index in each sample. An array of length 1 is constant across samples."""

SAMPLES_PER_BATCH = 2**15
"""The batch size at which the arrays stay in the processor's cache."""


def sample_forward(
    network: BayesianNetwork, size: int, rng: np.random.Generator, clamped: StateSamples, names: Iterable[str]
) -> StateSamples:
    """Return `clamped`, with `size` samples of the rest of `names`. All parents must be in `names` or `clamped`.

    Raises InvalidDataError if a sample reaches an empty parent configuration.
    """
    samples, requested = dict(clamped), set(names)
    for name in network.graph.topological_order:
        if name in requested and name not in samples:
            axes, cpt = network.cpts[name]
            row_indices = ravel_codes([samples[parent] for parent in axes[:-1]], cpt.shape[:-1])
            is_empty = network.empty_parent_configurations.get(name)
            if is_empty is not None and is_empty.values.ravel()[row_indices].any():
                raise InvalidDataError(
                    f"{network.describe_empty_configurations(name)} It cannot be sampled there. "
                    f"{format_gap_advice('complete its CPT', network.can_smooth)}"
                )
            samples[name] = sample_categorical(cpt.reshape(-1, cpt.shape[-1]), row_indices, rng.random(size))
    return samples


def to_constant_samples(assignment: Mapping[str, int]) -> StateSamples:
    """Return samples that all have the state indices in `assignment`."""
    return {name: np.array([state_index]) for name, state_index in assignment.items()}


def sample_categorical(probabilities: Array, row_indices: NDArray[np.intp], uniform: Array) -> NDArray[np.integer[Any]]:
    """Return one state index per `uniform` variate, by inverting the CDF of its row of `probabilities`."""
    cumulative = probabilities.cumsum(axis=1)
    cumulative /= np.maximum(cumulative[:, -1:], 1e-300)
    state_indices = np.zeros(len(uniform), np.min_scalar_type(-probabilities.shape[1]))
    for thresholds in cumulative.T[:-1]:
        state_indices += uniform >= thresholds.take(row_indices)
    return state_indices
