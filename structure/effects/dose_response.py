"""The effect of a continuous treatment, by standardization over an outcome regression."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError
from causal.formatting import format_list, format_number
from structure.effects.estimate import EffectEstimate, build_normal_estimate
from structure.effects.sample import EstimationSample
from structure.stats.least_squares import fit_stepwise_regression


def estimate_dose_response(sample: EstimationSample, adjustment_set: Sequence[str], is_linear: bool) -> EffectEstimate:
    """Return the mean prediction at the treated value minus that at the control value.

    With `is_linear`, the treatment has one slope. Otherwise the fit may be nonlinear, and is not extrapolated.
    """
    treatment, (dataset, *levels) = sample.contrast.treatment, sample.numeric_treatment
    use_spline = not (is_linear or sample.contrast.per_unit)
    fit = fit_stepwise_regression(dataset, sample.outcome, adjustment_set, treatment, is_linear, use_spline)
    if not any(fit.get_term_mask(treatment)):
        cause = f"is collinear with {format_list(adjustment_set)}" if adjustment_set else "is constant in these rows"
        raise InvalidDataError(
            f"{treatment} {cause}, so its effect cannot be estimated. That requires rows with similar covariates and "
            "different treatment values."
        )
    minimum, maximum = dataset.continuous_columns[treatment].min(), dataset.continuous_columns[treatment].max()
    if use_spline and not minimum <= min(levels) <= max(levels) <= maximum:
        raise InvalidParameterError(
            f"{treatment} ranges from {format_number(minimum)} to {format_number(maximum)} in the data. Compare two "
            f"values in that range, or pass {format_parameter('assume', 'linear')} to extrapolate linearly."
        )
    shapes = ([basis.shape for basis in term if basis.name == treatment] for term in fit.terms)
    is_nonlinear = any(term_shapes not in ([], ["linear"]) for term_shapes in shapes)
    (treated, treated_term_means), (control, control_term_means) = (
        fit.predict(treatment, level, sample.population_weights) for level in levels
    )
    variance = fit.compute_variance(fit.compute_influence_weights(treated_term_means - control_term_means))
    variance += sample.compute_variance_of_mean(treated - control)
    form = "assumed to be linear" if is_linear else "with nonlinear terms" if is_nonlinear else "which appears linear"
    adjustment = (
        f"Adjusted for {format_list(adjustment_set)}, by"
        if adjustment_set
        else "No adjustment is needed. The effect comes from"
    )
    description = f"{adjustment} a regression on {treatment}, {form}."
    estimate = build_normal_estimate(
        sample.compute_mean(treated), sample.compute_mean(control), np.sqrt(variance), description
    )
    return replace(estimate, is_nonlinear=is_nonlinear)
