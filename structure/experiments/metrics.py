"""Metrics of a learned structure: its distance from the true CPDAG, and its held-out log-likelihood."""

from math import log, pi

import numpy as np

from causal.factors.factor import Array, Factor
from causal.factors.marginals import compute_factor_marginals
from causal.graphs.admg import Edge, Graph
from causal.graphs.pdag import PDAG
from causal.graphs.traversal import find_cycle_edges
from structure.discovery.result import DiscoveryResult
from structure.parameters.expectation_maximization import CASE_AXIS, build_evidence_factor
from structure.parameters.maximum_likelihood import fit_network
from structure.stats.gaussian import estimate_moments, is_all_continuous, regress_from_covariance
from structure.tables.contingency import Counts
from structure.tables.dataset import MISSING_CODE, Dataset

PSEUDO_COUNT = 1.0
"""Added to each CPT cell, so that a configuration absent from the training set has positive probability."""

_ROWS_PER_BATCH = 256


def compare_pdags(learned: PDAG, true_pdag: PDAG) -> dict[str, float | None]:
    """Return the structural Hamming distance (SHD), and the precision and recall of adjacencies and directions.

    >>> compare_pdags(PDAG.from_dag(Graph("A -> B; C")), PDAG.from_dag(Graph("A -> B <- C")))
    {'shd': 2, 'precision': 1.0, 'recall': 0.5, 'arrow_precision': None, 'arrow_recall': 0.0}
    """
    learned_edges, true_edges = _index_edges(learned), _index_edges(true_pdag)
    common_adjacencies, common_directions = (
        len(learned_edges.keys() & true_edges.keys()),
        len({*learned.directed_edges} & {*true_pdag.directed_edges}),
    )
    return {
        "shd": sum(
            learned_edges.get(pair) != true_edges.get(pair) for pair in learned_edges.keys() | true_edges.keys()
        ),
        "precision": _compute_proportion(common_adjacencies, len(learned_edges)),
        "recall": _compute_proportion(common_adjacencies, len(true_edges)),
        "arrow_precision": _compute_proportion(common_directions, len(learned.directed_edges)),
        "arrow_recall": _compute_proportion(common_directions, len(true_pdag.directed_edges)),
    }


def _index_edges(pdag: PDAG) -> dict[frozenset[str], Edge | str]:
    return {frozenset(edge): "--" for edge in pdag.undirected_edges} | {
        frozenset(edge): edge for edge in pdag.directed_edges
    }


def _compute_proportion(count: int, total: int) -> float | None:
    return count / total if total else None


def find_any_extension(pdag: PDAG) -> Graph:
    """Return a DAG with the skeleton of `pdag`. Library PC can return a cycle, whose edges may then be reversed."""
    cycle_edges = find_cycle_edges(pdag.nodes, pdag.directed_edges)
    return DiscoveryResult(
        "", PDAG(pdag.nodes, (*{*pdag.directed_edges} - cycle_edges,), (*pdag.undirected_edges, *cycle_edges))
    ).consistent_dag


def compute_held_out_log_likelihood(graph: Graph, train: Dataset, test: Dataset) -> float:
    """Return the mean log-likelihood per row of `test`, fitted to `train`. Missing values are marginalized out."""
    return (_compute_gaussian_log_likelihood if is_all_continuous(train) else _compute_discrete_log_likelihood)(
        graph, train, test
    ) / test.row_count


def _compute_discrete_log_likelihood(graph: Graph, train: Dataset, test: Dataset) -> float:
    cpts = list(fit_network(Counts(train), graph, PSEUDO_COUNT).cpts.values())
    has_missing = np.any([codes == MISSING_CODE for codes in test.codes.values()], axis=0)
    complete = Counts(test, test.weights * ~has_missing)
    total = sum(float((complete.tabulate(axes).values * np.log(values)).sum()) for axes, values in cpts)
    incomplete_rows = np.flatnonzero(has_missing)
    for start in range(0, len(incomplete_rows), _ROWS_PER_BATCH):
        rows = incomplete_rows[start : start + _ROWS_PER_BATCH]
        evidence = [
            build_evidence_factor(name, len(test.variables[name]), codes[rows]) for name, codes in test.codes.items()
        ]
        total += compute_factor_marginals([*cpts, *evidence], case_weights=Factor((CASE_AXIS,), test.weights[rows]))[1]
    return total


def _compute_gaussian_log_likelihood(graph: Graph, train: Dataset, test: Dataset) -> float:
    """Score each row's observed columns under the multivariate normal that the fitted equations imply."""
    names = list(train.variables)
    train_values, test_values = (
        np.column_stack([dataset.continuous_columns[name] for name in names]) for dataset in (train, test)
    )
    center, scale = np.nanmean(train_values, axis=0), np.nanstd(train_values, axis=0) + 1e-300
    mean, covariance = _fit_implied_moments(graph, names, (train_values - center) / scale, train.weights)
    deviations = (test_values - center) / scale - mean
    patterns, pattern_indices = np.unique(~np.isnan(test_values), axis=0, return_inverse=True)
    total = 0.0
    for index, is_observed in enumerate(patterns):
        observed_covariance, rows = (
            covariance[np.ix_(is_observed, is_observed)],
            deviations[np.ix_(pattern_indices == index, is_observed)],
        )
        squared_distances = (rows.T * np.linalg.solve(observed_covariance, rows.T)).sum(axis=0)
        constant = (
            is_observed.sum() * log(2 * pi)
            + np.linalg.slogdet(observed_covariance)[1]
            + 2 * np.log(scale[is_observed]).sum()
        )
        total -= float(test.weights[pattern_indices == index] @ (squared_distances + constant)) / 2
    return total


def _fit_implied_moments(graph: Graph, names: list[str], values: Array, weights: Array) -> tuple[Array, Array]:
    """Return the mean and covariance implied by regressing each column on its parents, on their complete cases."""
    coefficients, intercepts, variances = np.zeros((len(names), len(names))), np.zeros(len(names)), np.zeros(len(names))
    for index, name in enumerate(names):
        parents = [names.index(parent) for parent in graph.parents(name)]
        family = values[:, [*parents, index]]
        is_complete = ~np.isnan(family).any(axis=1)
        if is_complete.any():
            mean, covariance = estimate_moments(family[is_complete], weights[is_complete])
            coefficients[index, parents], variances[index], _ = regress_from_covariance(
                covariance, -1, list(range(len(parents)))
            )
            intercepts[index] = mean[-1] - coefficients[index, parents] @ mean[:-1]
    total_effects = np.linalg.inv(np.eye(len(names)) - coefficients)
    return total_effects @ intercepts, total_effects * np.maximum(variances, 1e-9) @ total_effects.T
