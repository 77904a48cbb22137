"""Weighted least squares, with forward selection of nonlinear terms.

Selection starts from the additive linear model, and tries squares, interactions and hinges in turn. Covariate terms
are selected by AIC, because an omitted one leaves confounding bias. Terms with the treatment are selected by the
stricter BIC. A nonlinear term in the treatment alone has twice that penalty, because it changes the reported contrast.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from causal.factors.factor import Array
from structure.stats.design_matrix import (
    RegressionTerm,
    build_design_matrix,
    build_linear_terms,
    build_spline_terms,
    compute_max_term_count,
    iter_candidate_terms,
)
from structure.tables.dataset import Dataset

_MAX_SELECTION_ROWS = 50_000
_MIN_ROWS_PER_TERM = 15
_COLLINEARITY_TOLERANCE = 1e-9
_ROWS_PER_BATCH = 2**13
_AIC_PENALTY = 2.0


@dataclass(frozen=True, eq=False)
class Regression:
    """The weighted least-squares fit of `target` on the linearly independent `terms`."""

    dataset: Dataset
    target: Array
    terms: Sequence[RegressionTerm]

    @cached_property
    def design_matrix(self) -> Array:
        return build_design_matrix(self.terms, self.dataset)

    @cached_property
    def inverse_gram_matrix(self) -> Array:
        gram = _compute_gram_matrix(self.design_matrix, self.dataset.weights)
        return np.asarray(np.linalg.pinv(gram, 1e-14, hermitian=True), float)

    @cached_property
    def coefficients(self) -> Array:
        return self.inverse_gram_matrix @ ((self.dataset.weights * self.target) @ self.design_matrix)

    @cached_property
    def residuals(self) -> Array:
        return self.target - self.design_matrix @ self.coefficients

    def get_term_mask(self, name: str) -> list[bool]:
        """Return whether each term depends on the column `name`."""
        return [any(basis.name == name for basis in term) for term in self.terms]

    def get_terms_without(self, name: str) -> list[RegressionTerm]:
        """Return the terms that do not depend on the column `name`."""
        return [term for term in self.terms if all(basis.name != name for basis in term)]

    def predict(self, name: str, value: float, population_weights: Array) -> tuple[Array, Array]:
        """Return each row's prediction with `name` set to `value`, and each term's mean under `population_weights`."""
        mask = np.array(self.get_term_mask(name))
        dependent_terms = [term for term, is_dependent in zip(self.terms, mask, strict=True) if is_dependent]
        dependent_columns = build_design_matrix(dependent_terms, self.dataset, {name: value})
        weights = self.dataset.weights * population_weights
        term_means = weights @ self.design_matrix
        term_means[mask] = weights @ dependent_columns
        predictions = self.design_matrix @ (self.coefficients * ~mask) + dependent_columns @ self.coefficients[mask]
        return predictions, term_means

    def compute_influence_weights(self, contrast: Array) -> Array:
        """Return the derivative of `contrast @ coefficients` with respect to the target of one unit of each row."""
        return self.design_matrix @ (self.inverse_gram_matrix @ contrast)

    def compute_variance(self, influence_weights: Array) -> float:
        """Return the variance of the sum, over units, of the target times `influence_weights`.

        This is the larger of the heteroscedasticity-consistent (HC1) estimate and the classical one. HC1 alone is
        unstable where a few rows have most of the influence.
        """
        weights, row_count = self.dataset.weights, self.dataset.weights.sum()
        squared_residuals = self.residuals**2 * row_count / max(row_count - len(self.terms), 1)
        robust = weights @ (influence_weights**2 * squared_residuals)
        classical = weights @ influence_weights**2 * (weights @ squared_residuals) / row_count
        return float(max(robust, classical))


def fit_linear_regression(dataset: Dataset, target: Array, names: Sequence[str]) -> Regression:
    """Return the regression of `target` on the main effects of `names`. Of collinear terms, the first are kept."""
    return Regression(dataset, target, _select_terms(dataset, target, build_linear_terms(dataset, names), []))


def fit_stepwise_regression(
    dataset: Dataset,
    target: Array,
    covariates: Sequence[str],
    treatment: str | None = None,
    is_linear: bool = False,
    use_spline: bool = False,
) -> Regression:
    """Return the regression of `target` on `covariates` and any `treatment`, with selected nonlinear terms.

    With `is_linear`, the treatment has only its main effect. With `use_spline`, its spline is exempt from selection,
    because a confidence interval does not cover the bias of an omitted term.
    """
    treatments = [] if treatment is None else [treatment]
    spline = [term for name in treatments if use_spline for term in build_spline_terms(dataset, name)]
    terms = _select_terms(dataset, target, [*build_linear_terms(dataset, [*covariates, *treatments]), *spline], [])
    subsample, row_indices = dataset.subsample(_MAX_SELECTION_ROWS)
    bic_penalty = np.log(float(subsample.weights.sum()))
    term_budget, candidates = compute_max_term_count(dataset) - len(terms), []
    for group in iter_candidate_terms(subsample, covariates if is_linear else [*treatments, *covariates]):
        if 0 < len(group) <= term_budget:
            term_budget -= len(group)
            is_treatment = [basis.name == treatment for basis in group[0]]
            candidates.append((group, bic_penalty * (1 + all(is_treatment)) if any(is_treatment) else _AIC_PENALTY))
    selected = _select_terms(subsample, target[row_indices], terms, candidates)
    return Regression(dataset, target, list(dict.fromkeys([*terms, *selected])))


def _select_terms(
    dataset: Dataset,
    target: Array,
    base_terms: list[RegressionTerm],
    candidates: Sequence[tuple[list[RegressionTerm], float]],
) -> list[RegressionTerm]:
    """Return the independent `base_terms`, and each candidate group whose deviance gain exceeds its penalty."""
    terms = [*base_terms, *(term for group, _ in candidates for term in group)]
    matrix = build_design_matrix([*terms, ()], dataset)
    matrix[:, -1] = target - np.average(target, weights=dataset.weights)
    gram = _compute_gram_matrix(matrix, dataset.weights)
    tolerances, row_count = _COLLINEARITY_TOLERANCE * gram.diagonal(), dataset.weights.sum()
    gram, selected = _sweep_columns(gram, range(len(base_terms)), tolerances)
    offsets = np.cumsum([len(base_terms), *(len(group) for group, _ in candidates)])
    # The second pass retests weak terms against the residual variance that the strong ones have reduced.
    for (_, penalty), start, stop in 2 * list(zip(candidates, offsets, offsets[1:], strict=False)):
        indices = [*range(start, stop), -1]
        swept, added = _sweep_columns(gram[np.ix_(indices, indices)], range(stop - start), tolerances[indices])
        old_rss, new_rss = (max(products[-1, -1], tolerances[-1], 1e-300) for products in (gram, swept))
        gain = row_count * np.log(old_rss / new_rss)
        if added and gain > penalty * len(added) and (len(selected) + len(added)) * _MIN_ROWS_PER_TERM <= row_count:
            gram, added = _sweep_columns(gram, range(start, stop), tolerances)
            selected += added
    return [terms[index] for index in selected]


def _sweep_columns(gram: Array, indices: range, tolerances: Array) -> tuple[Array, list[int]]:
    """Return the Gram matrix of the residuals on the columns `indices`, and those of them that are not collinear."""
    pivots = []
    for index in indices:
        if gram[index, index] > tolerances[index]:
            gram = gram - np.outer(gram[index], gram[index] / gram[index, index])
            pivots.append(index)
    return gram, pivots


def _compute_gram_matrix(matrix: Array, weights: Array) -> Array:
    gram = np.zeros((matrix.shape[1],) * 2)
    for start in range(0, len(weights), _ROWS_PER_BATCH):
        batch = matrix[start : start + _ROWS_PER_BATCH] * np.sqrt(weights[start : start + _ROWS_PER_BATCH, None])
        gram += batch.T @ batch
    return gram
