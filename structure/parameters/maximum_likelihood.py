"""Maximum-likelihood estimation of CPTs, with optional Dirichlet pseudo-counts."""

from dataclasses import replace
from math import isfinite

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.factors.factor import REPLICATE_AXIS, Array, Factor
from causal.graphs.admg import Graph
from causal.networks.bayesian_network import BayesianNetwork
from structure.parameters.expectation_maximization import compute_expected_counts, normalize_rows
from structure.tables.contingency import Counts


def check_pseudo_count(pseudo_count: float) -> None:
    """Raise InvalidParameterError unless `pseudo_count` is finite and not negative."""
    if not (isfinite(pseudo_count) and pseudo_count >= 0):
        raise InvalidParameterError(
            f"{format_parameter('prior')} is the pseudo-count of each cell, which must be 0 or more, and is "
            f"{pseudo_count}."
        )


def fit_network(counts: Counts, graph: Graph, pseudo_count: float = 0.0) -> BayesianNetwork:
    """Return the Bayesian network of a DAG, with `pseudo_count` added to every cell of every CPT.

    With a pseudo-count of 0, a parent configuration that never occurs keeps a row of zeros, and is not imputed.
    """
    check_pseudo_count(pseudo_count)
    dataset = counts.dataset
    names = [name for name in dataset.variables if name in graph]
    complete_counts = {name: counts.tabulate((*graph.parents(name), name)) for name in names}
    expected_counts = compute_expected_counts(counts, complete_counts, pseudo_count)
    cpts = {}
    for name, (axes, values) in expected_counts.items():
        is_observed = complete_counts[name].values.any(axis=-1, keepdims=True) | (pseudo_count > 0)
        cpts[name] = Factor(axes, normalize_rows(values + pseudo_count) * is_observed)
    means = {
        name: _compute_cell_means(counts, complete_counts[name], dataset.continuous_columns[name])
        for name in names
        if name in dataset.continuous_columns
    }
    return BayesianNetwork({name: dataset.variables[name] for name in names}, cpts, expected_counts, means)


def fit_bootstrap_network(
    counts: Counts, graph: Graph, pseudo_count: float, replicate_count: int, rng: np.random.Generator
) -> BayesianNetwork:
    """Return a network whose CPTs hold `replicate_count` bootstrap replicates, along a first axis `REPLICATE_AXIS`.

    The likelihood factorizes over the rows of the CPTs, so each row is resampled independently, with its number of
    complete cases. The cost does not depend on the sample size, and no replicate loses an observed parent
    configuration.
    """
    network = fit_network(counts, graph, pseudo_count)
    cpts, means = {}, {}
    for name in sorted(network.cpts):
        axes, expected_counts = network.counts[name]
        complete_counts = counts.tabulate(axes)
        case_counts = np.ceil(complete_counts.values.sum(axis=-1)).astype(np.int64)
        probabilities = normalize_rows(expected_counts)
        samples = rng.multinomial(case_counts, probabilities, size=(replicate_count, *case_counts.shape))
        rescaled = samples * (expected_counts.sum(axis=-1) / np.maximum(case_counts, 1))[..., None]
        cpts[name] = Factor((REPLICATE_AXIS, *axes), normalize_rows(rescaled + pseudo_count))
        if name in network.cell_means:
            values, mean = counts.dataset.continuous_columns[name], network.cell_means[name].values
            center = np.nanmean(values)
            variance = (
                _compute_cell_means(counts, complete_counts, (values - center) ** 2).values - (mean - center) ** 2
            )
            standard_errors = np.sqrt(np.maximum(variance, 0) / np.maximum(complete_counts.values, 1))
            means[name] = Factor((REPLICATE_AXIS, *axes), mean + standard_errors * rng.standard_normal(samples.shape))
    return replace(network, cpts=cpts, cell_means=means)


def _compute_cell_means(counts: Counts, complete_counts: Factor, values: Array) -> Factor:
    """Return the mean of a continuous variable in each cell of its CPT. An empty cell takes the mean of its bin."""
    name, minimum = complete_counts.variables[-1], np.nanmin(values)
    weighted_sums = counts.reweight(counts.weights * np.nan_to_num(values - minimum))
    bin_means = weighted_sums.tabulate((name,)).values / np.maximum(counts.tabulate((name,)).values, 1e-300)
    cell_means = weighted_sums.tabulate(complete_counts.variables).values / np.maximum(complete_counts.values, 1e-300)
    return Factor(complete_counts.variables, minimum + np.where(complete_counts.values > 0, cell_means, bin_means))
