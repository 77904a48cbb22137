"""DoWhy's estimators, with DoWhy's nuisance models, on the sample of one of our estimates."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from causal.factors.factor import Array
from structure.effects.dowhy_adapter import estimate_backdoor_effect, estimate_unadjusted_slope
from structure.effects.sample import EstimationSample
from structure.effects.selection import ASSUMPTION_METHODS, EstimationStrategy, Method
from structure.stats.design_matrix import build_design_matrix, build_linear_terms, encode_strata, get_column_values
from structure.stats.least_squares import fit_stepwise_regression
from structure.stats.propensity import estimate_propensities

_MAX_STRATA = 40


def run_dowhy_estimators(
    sample: EstimationSample, strategy: EstimationStrategy, standard_error: float, is_flexible: bool = True
) -> Iterator[tuple[str, float, float]]:
    """Yield the name, estimate and standard error of each DoWhy estimator that applies to `strategy`.

    All but modelled weighting estimate as ours does, and share its `standard_error`. With an indicator per stratum,
    each backdoor estimator equals the adjustment formula. Otherwise the models are linear in the covariates and, if
    `is_flexible`, in the nonlinear terms that a stepwise regression selects.
    """
    adjustment_set = strategy.adjustment_set or ()
    row_indices = np.repeat(np.arange(len(sample.weights)), sample.weights.astype(int))
    if strategy.method in ASSUMPTION_METHODS:
        yield from _run_iv_or_frontdoor(sample, strategy, row_indices, standard_error)
        return
    if strategy.method in (Method.REGRESSION, Method.LINEAR_REGRESSION):
        yield from _run_linear_regression(sample, strategy, row_indices, standard_error, is_flexible)
        return
    sample.check_arms()
    strata = np.unique(encode_strata(sample.dataset, adjustment_set), return_inverse=True)[1]
    standard_errors = dict.fromkeys(("regression", "weighting", "doubly robust"), standard_error)
    if strategy.method == Method.ADJUSTMENT and strata.max() < _MAX_STRATA:
        covariates = np.eye(strata.max() + 1)[strata][:, min(strata.max(), 1) :]
    elif is_flexible:
        covariates, standard_errors["weighting"] = _build_covariate_design(sample, adjustment_set)
    else:
        terms = build_linear_terms(sample.dataset, adjustment_set)
        covariates = build_design_matrix(terms[1:] or terms, sample.dataset)
        # Its outcome model has no interactions, so the reduction to ATEs would leave it misspecified by construction.
        if sample.contrast.on_treated or len(sample.dataset.variables[sample.contrast.treatment]) > 2:
            del standard_errors["doubly robust"]
    for method, error in standard_errors.items():
        yield method, _estimate_binary_contrast(sample, method, covariates[row_indices], row_indices), error


def _estimate_binary_contrast(
    sample: EstimationSample, method: str, covariates: Array, row_indices: NDArray[np.intp]
) -> float:
    """Reduce the contrast to ATEs of binary treatments: E[Y(a)] is the ATE of 1[A=a] on the outcome Y 1[A=a]."""
    outcome = sample.outcome[row_indices]
    treated, control = (mask[row_indices].astype(float) for mask in sample.arm_masks)
    in_arms = treated + control > 0
    if sample.contrast.on_treated:
        control_mean = estimate_backdoor_effect(
            method, control[in_arms], (outcome * control)[in_arms], covariates[in_arms]
        )
        return float((outcome[in_arms].mean() - control_mean) / treated[in_arms].mean())
    if in_arms.all():
        return estimate_backdoor_effect(method, treated, outcome, covariates)
    treated_mean, control_mean = (
        estimate_backdoor_effect(method, arm, outcome * arm, covariates) for arm in (treated, control)
    )
    return treated_mean - control_mean


def _build_covariate_design(sample: EstimationSample, adjustment_set: Sequence[str]) -> tuple[Array, float]:
    """Return the covariate columns of the outcome regression, and the standard error of IPW, which is the largest."""
    treatment, dataset = sample.contrast.treatment, sample.dataset
    terms = fit_stepwise_regression(dataset, sample.outcome, adjustment_set, treatment).get_terms_without(treatment)
    propensities = np.maximum(estimate_propensities(sample.arm_masks, dataset, terms), 1e-6)
    variance = 0.0
    for mask, propensity in zip(sample.arm_masks, propensities, strict=True):
        weights = mask / propensity * (propensities[0] if sample.contrast.on_treated else 1)
        weights /= sample.weights @ weights
        influence = weights * (sample.outcome - sample.weights * weights @ sample.outcome)
        variance += float(sample.weights @ influence**2)
    return build_design_matrix(terms[1:] or terms, dataset), float(np.sqrt(variance))


def _run_iv_or_frontdoor(
    sample: EstimationSample, strategy: EstimationStrategy, row_indices: NDArray[np.intp], standard_error: float
) -> Iterator[tuple[str, float, float]]:
    """DoWhy's estimators take no covariates, and one instrument or mediator, which is continuous or binary."""
    (name, *other_names), (dataset, treated, control) = strategy.auxiliary_variables, sample.numeric_treatment
    is_numeric = name in dataset.continuous_columns or len(dataset.variables[name]) == 2
    if is_numeric and not (other_names or strategy.adjustment_set):
        method = "frontdoor" if strategy.method == Method.LINEAR_FRONT_DOOR else "iv"
        columns = (
            get_column_values(dataset, name),
            dataset.continuous_columns[sample.contrast.treatment],
            sample.outcome,
        )
        slope = estimate_unadjusted_slope(method, *(column[row_indices] for column in columns))
        yield f"{strategy.method} through {name}", slope * (treated - control), standard_error


def _run_linear_regression(
    sample: EstimationSample,
    strategy: EstimationStrategy,
    row_indices: NDArray[np.intp],
    standard_error: float,
    is_flexible: bool,
) -> Iterator[tuple[str, float, float]]:
    """For a continuous treatment DoWhy fits one slope, so it takes our terms only if those have one slope too."""
    treatment, (dataset, treated, control) = sample.contrast.treatment, sample.numeric_treatment
    if is_flexible:
        is_linear = strategy.method == Method.LINEAR_REGRESSION
        fit = fit_stepwise_regression(dataset, sample.outcome, strategy.names, treatment, is_linear)
        is_treatment_term = np.array(fit.get_term_mask(treatment))
        if is_treatment_term.sum() != 1:
            return
        design = fit.design_matrix[:, ~is_treatment_term]
    else:
        design = build_design_matrix(build_linear_terms(dataset, strategy.names), dataset)
    values, outcome = dataset.continuous_columns[treatment][row_indices], sample.outcome[row_indices]
    slope = estimate_backdoor_effect("regression", values, outcome, design[row_indices, 1:], has_interactions=False)
    yield "regression", slope * (treated - control), standard_error
