"""Weighted means, covariances and correlations of continuous columns, with EM for missing values, and regression."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from causal.diagnostics import format_parameter
from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array
from structure.tables.contingency import Counts
from structure.tables.dataset import Dataset

MAX_MISSINGNESS_PATTERNS = 5_000

_MAX_EM_ITERATIONS = 500
_MIN_EIGENVALUE = 1e-11


class Regression(NamedTuple):
    """A least-squares fit. If the predictors are collinear, `coefficients` is the minimum-norm solution."""

    coefficients: Array
    residual_variance: float
    is_collinear: bool


def is_all_continuous(dataset: Dataset) -> bool:
    """Return whether every column is continuous."""
    return dataset.continuous_columns.keys() >= dataset.variables.keys()


def standardize_columns(counts: Counts, names: Sequence[str]) -> tuple[Array, Array]:
    """Return the z-scores, one row for each column with NaN for missing values, and each log standard deviation."""
    z_scores, scales = np.empty((len(names), len(counts.weights))), np.empty(len(names))
    for index, name in enumerate(names):
        values = counts.dataset.continuous_columns[name]
        is_observed = ~np.isnan(values)
        proportions = counts.weights[is_observed] / (counts.weights[is_observed].sum() or 1)
        centered = values - proportions @ values[is_observed]
        magnitude = np.abs(centered[is_observed]).max(initial=0) or 1
        scales[index] = magnitude * (np.sqrt(proportions @ (centered[is_observed] / magnitude) ** 2) or 1)
        z_scores[index] = centered / scales[index]
    return z_scores, np.log(scales)


def compute_correlations(counts: Counts, names: Sequence[str]) -> Array:
    """Return the correlation matrix of the columns `names`, over their complete cases."""
    is_complete = np.logical_and.reduce([~np.isnan(counts.dataset.continuous_columns[name]) for name in names])
    counts = counts.reweight(counts.weights * is_complete)
    return compute_cross_products(np.nan_to_num(standardize_columns(counts, names)[0], copy=False), counts.weights)


def compute_cross_products(values: Array, weights: Array) -> Array:
    """Return the weighted mean product of each pair of rows of `values`."""
    scaled = values * np.sqrt(weights / (weights.sum() or 1))
    # Rounding removes the last digits, which depend on the unit of measurement.
    return np.round(scaled @ scaled.T, 12)


def estimate_moments(values: Array, weights: Array) -> tuple[Array, Array]:
    """Return the maximum-likelihood mean and covariance of the columns of `values`, with NaN missing at random."""
    is_missing = np.isnan(values)
    observed_counts = weights @ ~is_missing
    origin = weights @ np.where(is_missing, 0, values) / observed_counts
    origin = np.where(np.nanmin(values, axis=0) == np.nanmax(values, axis=0), np.nanmin(values, axis=0), origin)
    values = np.where(is_missing, 0, values - origin)
    if not is_missing.any():
        return origin, (values.T * weights) @ values / weights.sum()
    patterns, pattern_indices = np.unique(is_missing, axis=0, return_inverse=True)
    if len(patterns) > MAX_MISSINGNESS_PATTERNS:
        raise ResourceLimitError(
            f"The missing values form {len(patterns):,} missingness patterns; the limit is "
            f"{MAX_MISSINGNESS_PATTERNS:,}. Fill some with {format_parameter('blank')}."
        )
    scales = np.sqrt(weights @ values**2 / observed_counts)
    scales[scales == 0] = 1
    design = np.column_stack([values / scales, np.ones(len(values))])
    groups = np.split(np.argsort(pattern_indices.ravel()), np.bincount(pattern_indices.ravel()).cumsum()[:-1])
    products = [(design[rows].T * weights[rows]) @ design[rows] / weights.sum() for rows in groups]
    moments = _run_em(np.pad(patterns, ((0, 0), (0, 1))), products)
    mean = moments[-1, :-1]
    return origin + mean * scales, (moments[:-1, :-1] - np.outer(mean, mean)) * np.outer(scales, scales)


def regress_from_covariance(covariance: Array, response: int, predictors: list[int]) -> Regression:
    """Return the least-squares regression of column `response` on the columns `predictors`."""
    scales = np.sqrt(covariance.diagonal()[predictors])
    correlations = covariance[np.ix_(predictors, predictors)] / np.maximum(np.outer(scales, scales), 1e-300)
    is_collinear = bool(predictors) and np.linalg.eigvalsh(correlations)[0] < _MIN_EIGENVALUE
    scales[scales == 0] = 1
    target = covariance[predictors, response] / scales
    if is_collinear:
        coefficients = np.linalg.pinv(correlations, _MIN_EIGENVALUE, hermitian=True) @ target / scales
    else:
        coefficients = np.linalg.solve(correlations, target) / scales
    residual_variance = covariance[response, response] - coefficients @ covariance[predictors, response]
    return Regression(coefficients, float(residual_variance), bool(is_collinear))


def _run_em(patterns: NDArray[np.bool_], products: Sequence[Array]) -> Array:
    """Return the second moments at convergence. The last variable is the constant 1."""
    moments = np.eye(patterns.shape[1])
    for _ in range(_MAX_EM_ITERATIONS):
        updated = np.zeros_like(moments)
        for missing, product in zip(patterns, products, strict=True):
            observed = ~missing
            imputation = np.eye(len(moments))[:, observed]
            precision = np.linalg.pinv(moments[np.ix_(observed, observed)], hermitian=True)
            imputation[missing] = moments[np.ix_(missing, observed)] @ precision
            updated += imputation @ product[np.ix_(observed, observed)] @ imputation.T
            residual = moments[np.ix_(missing, missing)] - imputation[missing] @ moments[np.ix_(observed, missing)]
            updated[np.ix_(missing, missing)] += product[-1, -1] * residual
        moments, change = updated, np.abs(updated - moments).max()
        if change < 1e-10:
            break
    return moments
