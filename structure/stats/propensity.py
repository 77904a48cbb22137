"""Logistic models of group membership: propensity scores, and inverse-probability weights for complete cases."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causal.factors.factor import Array
from structure.stats.design_matrix import (
    RegressionTerm,
    build_basis_functions,
    build_design_matrix,
    build_linear_terms,
    compute_max_term_count,
    iter_candidate_terms,
)
from structure.stats.least_squares import fit_stepwise_regression
from structure.tables.dataset import MISSING_CODE, Dataset

Mask = NDArray[np.bool_]

_MAX_TRAINING_ROWS = 100_000
_MIN_SUBSAMPLED_GROUP_ROWS = 1000
_MIN_ROWS_PER_TERM = 50
_MAX_PREDICTORS = 40
_MAX_RELATIVE_WEIGHT = 20


def build_logistic_regression(inverse_penalty: float) -> Any:
    """Return an unfitted logistic regression. Its L2 penalty keeps the coefficients finite under separation."""
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=inverse_penalty, solver="newton-cholesky", tol=1e-8, max_iter=50)


def estimate_propensities(groups: Sequence[Mask], dataset: Dataset, terms: Sequence[RegressionTerm]) -> list[Array]:
    """Return each row's probability of membership in each of the nonempty `groups`, which need not cover all rows."""
    labels = np.select(list(groups), list(range(len(groups))), len(groups))
    if len(terms) == 1 or not labels.any():
        return [np.full(len(labels), np.average(group, weights=dataset.weights)) for group in groups]
    features = build_design_matrix(terms[1:], dataset)
    training_set, row_indices = dataset.subsample(_MAX_TRAINING_ROWS)
    if np.bincount(labels[row_indices], minlength=labels.max() + 1).min() < _MIN_SUBSAMPLED_GROUP_ROWS:
        training_set, row_indices = dataset, slice(None)
    weights = training_set.weights * min(1, 1e6 / training_set.row_count)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        model = build_logistic_regression(100).fit(features[row_indices], labels[row_indices], sample_weight=weights)
    return list(model.predict_proba(features).T[: len(groups)])


def estimate_flexible_propensities(groups: Sequence[Mask], dataset: Dataset, names: Sequence[str]) -> list[Array]:
    """Return the propensities given the columns `names`, with as many nonlinear terms as the row count supports."""
    terms = build_linear_terms(dataset, names)
    max_term_count = min(
        compute_max_term_count(dataset), dataset.row_count / _MIN_ROWS_PER_TERM, len(terms) + _MAX_PREDICTORS
    )
    for candidates in iter_candidate_terms(dataset, names):
        terms += candidates if len(terms) + len(candidates) <= max_term_count else []
    return estimate_propensities(groups, dataset, terms)


def compute_missingness_weights(dataset: Dataset, is_complete: Mask, preferred_names: Collection[str]) -> Array:
    """Return each row's inverse probability of being a complete case.

    The predictors are the fully observed columns, `preferred_names` first. An unweighted complete-case analysis is
    biased wherever missingness depends on the treatment or the outcome.
    """
    names, term_budget = [], min(_MAX_PREDICTORS, compute_max_term_count(dataset) - 1, dataset.row_count / 10)
    for name in sorted(dataset.variables, key=lambda name: (name not in preferred_names, name)):
        is_observed = (dataset.codes[name] != MISSING_CODE).all()
        if is_observed and (term_count := len(build_basis_functions(dataset, name))) <= term_budget:
            names.append(name)
            term_budget -= term_count
    terms = fit_stepwise_regression(dataset, is_complete.astype(float), names).terms
    min_probability = is_complete @ dataset.weights / dataset.row_count / _MAX_RELATIVE_WEIGHT
    return np.asarray(1 / np.maximum(estimate_propensities([is_complete], dataset, terms)[0], min_probability))
