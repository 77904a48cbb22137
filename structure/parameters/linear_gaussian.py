"""A linear-Gaussian structural causal model, fitted by regressing each variable on its parents.

All the regressions come from one mean vector and covariance matrix. With missing values these are estimated by
expectation maximization, so no row is dropped.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, NotIdentifiableError
from causal.factors.factor import Array
from causal.factors.variable import parse_finite_number
from causal.formatting import format_count, format_list
from causal.graphs.admg import Graph
from causal.scm.distributions import Categorical, NoiseDistribution, Normal
from causal.scm.model import StructuralModel, build_linear_tree, build_noise_names
from structure.stats.gaussian import estimate_moments, regress_from_covariance
from structure.tables.dataset import Dataset

_NEGLIGIBLE_VARIANCE = 1e-13
"""The proportion of a column's variance below which a residual variance is rounding error."""


def fit_linear_gaussian(dataset: Dataset, graph: Graph, intervened: Collection[str] = ()) -> StructuralModel:
    """Return least-squares equations with normal noise. A binary variable may have parents only if `intervened`.

    >>> from structure.io import read_table
    >>> import pandas as pd
    >>> table = read_table(pd.DataFrame({"X": [0, 1, 2, 3], "Y": [1, 3, 5, 7]}))
    >>> from causal.scm.inference import evaluate_query
    >>> round(evaluate_query(fit_linear_gaussian(table, Graph("X -> Y")), "E[Y | do(X=100)]").value, 9)
    201.0
    """
    graph = graph.project_latents()
    if graph.bidirected_edges:
        raise NotIdentifiableError(
            f"{format_list(graph.bidirected_edges[0])} have a hidden common cause, so regression does not "
            f"identify their equations. For the ATE, use effect with {format_parameter('assume', 'linear')}, "
            "which searches for an adjustment set or an instrument."
        )
    names = sorted(graph.nodes)
    mean, covariance = estimate_moments(
        np.column_stack([_get_numeric_column(dataset, name) for name in names]), dataset.weights
    )
    equations: dict[str, Any] = {}
    noise: dict[str, NoiseDistribution] = {}
    for name, noise_name in build_noise_names(graph.nodes).items():
        parents, states = graph.parents(name), dataset.variables[name].states
        is_binary = name not in dataset.continuous_columns and len(states) == 2
        if is_binary and parents and name not in intervened:
            raise InvalidDataError(
                f"{name} has two states and has parents, so a linear equation would give it impossible values. Query "
                f"the table itself, or pass {format_parameter('numeric', name)} to treat it as continuous."
            )
        index, parent_indices = names.index(name), [names.index(parent) for parent in parents]
        coefficients, variance = _fit_equation(covariance, index, parent_indices, name, parents, dataset.row_count)
        if is_binary and not parents and dataset.variables[name].get_numeric_states() == [0, 1]:
            equations[name], noise[noise_name] = (
                noise_name,
                Categorical((1 - float(mean[index]), float(mean[index])), is_bernoulli=True),
            )
            continue
        if variance:
            noise[noise_name] = Normal(0, float(np.sqrt(variance)))
        intercept = float(mean[index] - coefficients @ mean[parent_indices])
        equations[name] = build_linear_tree(
            dict(zip(parents, coefficients, strict=True)), intercept, *[noise_name] * bool(variance)
        )
    return StructuralModel(equations, noise)


def _get_numeric_column(dataset: Dataset, name: str) -> Array:
    if name in dataset.continuous_columns:
        return dataset.continuous_columns[name]
    states = dataset.variables[name].states
    if non_numeric := [state for state in states if parse_finite_number(state) is None]:
        raise InvalidDataError(
            f'A linear model needs numbers, and {name} has "{non_numeric[0]}". Encode its states as numbers.'
        )
    return np.asarray(np.array([*map(parse_finite_number, states), np.nan])[dataset.codes[name]])


def _fit_equation(
    covariance: Array, index: int, parent_indices: list[int], name: str, parents: Sequence[str], row_count: float
) -> tuple[Array, float]:
    """Return the coefficients, and the unbiased estimate of the noise variance."""
    if row_count <= len(parent_indices) + 1:
        raise InvalidDataError(
            f"The equation of {name} cannot be fitted to {format_count(row_count, 'row')}. It requires more rows."
        )
    coefficients, residual_variance, is_collinear = regress_from_covariance(covariance, index, parent_indices)
    if is_collinear:
        raise InvalidDataError(
            f"The parents of {name} ({format_list(parents)}) are collinear in the data, so their coefficients "
            "are not identified. Remove an edge, or add rows in which they vary separately."
        )
    return coefficients, residual_variance * row_count / (
        row_count - len(parent_indices) - 1
    ) if residual_variance > _NEGLIGIBLE_VARIANCE * covariance[index, index] else 0.0
