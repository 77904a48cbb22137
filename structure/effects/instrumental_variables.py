"""Instrumental-variable estimators, with Anderson-Rubin confidence intervals.

An instrument affects the outcome only through the treatment. The Wald ratio of its two effects is the ATE if the
treatment's effect is constant and linear. If there are no defiers, it is the local average treatment effect (LATE) on
the compliers (Imbens and Angrist, 1994).
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError
from causal.factors.factor import Array
from causal.formatting import format_list
from causal.interval import Interval
from structure.effects.estimate import EffectEstimate, format_pathway
from structure.effects.sample import EstimationSample
from structure.stats.confidence_intervals import Z_95
from structure.stats.design_matrix import build_linear_terms
from structure.stats.least_squares import Regression, fit_linear_regression, fit_stepwise_regression
from structure.stats.propensity import estimate_flexible_propensities

_MIN_F_STATISTIC = 10
"""An instrument is weak if its first-stage F statistic is below this."""
_SIGNIFICANCE_LEVEL = 0.001
"""The family-wise level of the test for defiers."""


def estimate_two_stage_least_squares(
    sample: EstimationSample, instruments: Sequence[str], adjustment_set: Sequence[str]
) -> EffectEstimate:
    """Return the 2SLS estimate, which assumes a constant linear effect."""
    treatment, (dataset, treated, control) = sample.contrast.treatment, sample.numeric_treatment
    treatment_values = dataset.continuous_columns[treatment]
    covariate_terms = fit_stepwise_regression(dataset, sample.outcome, adjustment_set).terms
    treatment_residuals = Regression(dataset, treatment_values, covariate_terms).residuals
    outcome_residuals = Regression(dataset, sample.outcome, covariate_terms).residuals
    first_stage_terms = [*covariate_terms, *build_linear_terms(dataset, instruments)[1:]]
    instrument_weights = treatment_residuals - Regression(dataset, treatment_values, first_stage_terms).residuals
    slope = _estimate_wald_ratio(sample, instruments, instrument_weights, treatment_residuals, outcome_residuals)
    assert slope.confidence_interval is not None and slope.standard_error is not None
    difference = treated - control
    treated_mean, control_mean = sample.compute_linear_arm_means(slope.effect.lower)
    return EffectEstimate(
        Interval.from_point(slope.effect.lower * difference),
        treated=Interval.from_point(treated_mean),
        control=Interval.from_point(control_mean),
        confidence_interval=Interval(*sorted(endpoint * difference for endpoint in slope.confidence_interval)),
        standard_error=slope.standard_error * abs(difference),
        description=f"{_describe_estimator(instruments, adjustment_set)} It assumes that {treatment} has a constant "
        "linear effect.",
        diagnostics=slope.diagnostics,
    )


def estimate_late(sample: EstimationSample, instrument: str, adjustment_set: Sequence[str]) -> EffectEstimate:
    """Return the LATE, which assumes that there are no defiers."""
    treatment, dataset = sample.contrast.treatment, sample.dataset
    if len(dataset.variables[treatment]) != 2 or treatment in dataset.continuous_columns:
        raise InvalidParameterError(
            f"The LATE requires a binary treatment, which {treatment} is not.", {"assume": "linear"}
        )
    sample.check_arms()
    is_treated = sample.arm_masks[0].astype(float)
    weights = _compute_instrument_weights(sample, is_treated, instrument, adjustment_set)
    treatment_residuals, outcome_residuals, treated_outcome_residuals = (
        fit_linear_regression(dataset, target, adjustment_set).residuals
        for target in (is_treated, sample.outcome, sample.outcome * is_treated)
    )
    estimate = _estimate_wald_ratio(sample, [instrument], weights, treatment_residuals, outcome_residuals)
    weights = weights * np.sign(sample.compute_mean(weights * treatment_residuals))
    _check_no_defiers(sample, instrument, weights)
    first_stage_effect = sample.compute_mean(weights * treatment_residuals)
    treated_mean = sample.compute_mean(weights * treated_outcome_residuals) / first_stage_effect
    population = f"The compliers are {first_stage_effect:.0%} of the rows."
    if _is_multivalued(sample, instrument):
        population = f"As {instrument} has several values, it is a weighted mean over the compliers of each increment."
    return replace(
        estimate,
        treated=Interval.from_point(treated_mean),
        control=Interval.from_point(treated_mean - estimate.effect.lower),
        description=f"{_describe_estimator([instrument], adjustment_set)} It is the local average treatment effect "
        f"(LATE) on the compliers, whose {treatment} follows {instrument}, and assumes no defiers. {population}",
    )


def _is_multivalued(sample: EstimationSample, instrument: str) -> bool:
    dataset = sample.dataset
    return instrument in dataset.continuous_columns or np.count_nonzero(np.bincount(dataset.codes[instrument])) != 2


def _compute_instrument_weights(
    sample: EstimationSample, is_treated: Array, instrument: str, adjustment_set: Sequence[str]
) -> Array:
    """Return weights whose mean product with a column is proportional to the instrument's effect on that column."""
    dataset = sample.dataset
    if _is_multivalued(sample, instrument):
        residuals = fit_linear_regression(dataset, is_treated, adjustment_set).residuals
        return residuals - fit_linear_regression(dataset, is_treated, [*adjustment_set, instrument]).residuals
    indicator = dataset.codes[instrument] == dataset.codes[instrument].max()
    propensity = np.clip(estimate_flexible_propensities([indicator], dataset, adjustment_set)[0], 0.001, 0.999)
    return np.asarray((indicator - propensity) / (propensity * (1 - propensity)))


def _estimate_wald_ratio(
    sample: EstimationSample, instruments: Sequence[str], instrument_weights: Array, treatment: Array, outcome: Array
) -> EffectEstimate:
    """Return the Wald ratio of the residuals `outcome` and `treatment`, with its Anderson-Rubin confidence interval.

    That interval is valid for a weak instrument. It contains each slope for which `outcome - slope * treatment` is not
    significantly correlated with the instrument, so its endpoints are the roots of a quadratic.
    """
    moments = np.array([instrument_weights * outcome, instrument_weights * treatment])
    reduced_form, first_stage = np.average(moments, axis=1, weights=sample.weights)
    covariances = np.cov(moments, aweights=sample.weights, bias=True) / sample.weights.sum()
    (reduced_form_variance, covariance), (_, first_stage_variance) = covariances
    leading_coefficient = first_stage**2 - Z_95**2 * first_stage_variance
    if leading_coefficient <= 0 or abs(first_stage) <= 1e-12 * sample.compute_mean(treatment**2):
        raise InvalidDataError(
            f"The effect of {format_list(instruments)} on {sample.contrast.treatment} is not significant, "
            f"so the confidence interval is unbounded. Omit {format_parameter('assume')} for bounds, or add rows."
        )
    slope = float(reduced_form / first_stage)
    center = (reduced_form * first_stage - Z_95**2 * covariance) / leading_coefficient
    margin = np.sqrt(max(center**2 - (reduced_form**2 - Z_95**2 * reduced_form_variance) / leading_coefficient, 0))
    variance = max(reduced_form_variance - 2 * slope * covariance + slope**2 * first_stage_variance, 0)
    warning = (
        f"The first-stage effect of {format_list(instruments)} on {sample.contrast.treatment} is weak, so rely on the "
        "confidence interval and not on the point estimate."
    )
    return EffectEstimate(
        Interval.from_point(slope),
        confidence_interval=Interval(center - margin, center + margin),
        standard_error=float(np.sqrt(variance) / abs(first_stage)),
        diagnostics=(warning,) if first_stage**2 < _MIN_F_STATISTIC * first_stage_variance else (),
    )


def _check_no_defiers(sample: EstimationSample, instrument: str, instrument_weights: Array) -> None:
    """Test that the instrument never lowers P(treated, y) nor raises P(untreated, y), for any outcome level y."""
    outcome, dataset, is_treated = sample.contrast.outcome.name, sample.dataset, sample.arm_masks[0]
    levels = dataset.codes[outcome].astype(np.intp)
    if outcome in dataset.continuous_columns:
        quartiles = dataset.compute_quantiles(outcome, [0.25, 0.5, 0.75])
        levels = np.searchsorted(quartiles, dataset.continuous_columns[outcome])
    cells, signed_weights = 2 * levels + is_treated, np.where(is_treated, instrument_weights, -instrument_weights)
    sums, variances = (np.bincount(cells, sample.weights * signed_weights**power) for power in (1, 2))
    critical_value = NormalDist().inv_cdf(1 - _SIGNIFICANCE_LEVEL / len(sums))
    if (sums < -critical_value * np.sqrt(variances)).any():
        raise InvalidDataError(
            f"The data contradict {format_parameter('assume', 'monotone')}: either {instrument} has defiers, or it "
            f"affects {outcome} by another path. Omit {format_parameter('assume')}, or change the graph."
        )


def _describe_estimator(instruments: Sequence[str], adjustment_set: Sequence[str]) -> str:
    return f"This is the instrumental-variable estimate {format_pathway(instruments, adjustment_set)}."
