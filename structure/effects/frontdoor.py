"""Front-door estimators, for continuous mediators or under the assumption of linear effects.

The treatment's effect on the mediators is unconfounded, and so is theirs on the outcome given the treatment. The total
effect is the composition of the two. Standard errors are by the delta method.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError
from causal.formatting import format_list
from structure.effects.estimate import EffectEstimate, build_normal_estimate, format_pathway
from structure.effects.sample import EstimationSample
from structure.stats.design_matrix import build_design_matrix
from structure.stats.least_squares import Regression, fit_linear_regression, fit_stepwise_regression
from structure.stats.propensity import estimate_flexible_propensities


def estimate_linear_frontdoor(
    sample: EstimationSample, mediators: Sequence[str], adjustment_set: Sequence[str]
) -> EffectEstimate:
    """Return the product of coefficients, summed over `mediators`."""
    treatment, (dataset, treated, control) = sample.contrast.treatment, sample.numeric_treatment
    outcome_fit = fit_linear_regression(dataset, sample.outcome, [*adjustment_set, treatment, *mediators])
    is_mediator_term = np.any([outcome_fit.get_term_mask(mediator) for mediator in mediators], axis=0)
    _check_not_collinear(outcome_fit, [treatment, *mediators])
    mediated_outcome = outcome_fit.design_matrix @ (outcome_fit.coefficients * is_mediator_term)
    residuals = fit_linear_regression(dataset, dataset.continuous_columns[treatment], adjustment_set).residuals
    influence_weights = residuals / (sample.weights @ residuals**2)
    slope = float(sample.weights * influence_weights @ mediated_outcome)
    mediator_fit = fit_linear_regression(dataset, mediated_outcome, [*adjustment_set, treatment])
    gradient = sample.weights * influence_weights @ outcome_fit.design_matrix * is_mediator_term
    variance = mediator_fit.compute_variance(influence_weights)
    variance += outcome_fit.compute_variance(outcome_fit.compute_influence_weights(gradient))
    pathway = format_pathway(mediators, adjustment_set)
    description = f"This is the front-door estimate {pathway}. It assumes linear effects."
    standard_error = np.sqrt(variance) * abs(treated - control)
    return build_normal_estimate(*sample.compute_linear_arm_means(slope), standard_error, description)


def estimate_regression_frontdoor(
    sample: EstimationSample, mediators: Sequence[str], adjustment_set: Sequence[str]
) -> EffectEstimate:
    """Return the front-door formula's estimate by two regressions, so that no mediator or covariate is binned.

    The pseudo-outcome of a row is the sum over x' of P(x' | c) E[Y | x', m, c]. E[Y | do(x)] is its mean given x,
    adjusted for the covariates c. For the ATT, x' is the treated level only.
    """
    sample.check_arms()
    treatment, population = sample.contrast.treatment, sample.population_weights
    continuous_columns = {
        name: values for name, values in sample.dataset.continuous_columns.items() if name != treatment
    }
    dataset = replace(sample.dataset, continuous_columns=continuous_columns)
    codes = dataset.codes[treatment]
    outcome_fit = fit_stepwise_regression(dataset, sample.outcome, [*adjustment_set, *mediators], treatment)
    _check_not_collinear(outcome_fit, [treatment, *mediators])
    states = np.flatnonzero(np.bincount(codes, population)).tolist()
    propensities = [np.ones(len(codes))]
    if len(states) > 1:
        propensities = estimate_flexible_propensities([codes == state for state in states], dataset, adjustment_set)
    mean_design = np.zeros(outcome_fit.design_matrix.shape)
    for state, propensity in zip(states, propensities, strict=True):
        mean_design += propensity[:, None] * build_design_matrix(outcome_fit.terms, dataset, {treatment: state})
    mediator_fit = fit_stepwise_regression(dataset, mean_design @ outcome_fit.coefficients, adjustment_set, treatment)
    (treated, treated_term_means), (control, control_term_means) = (
        mediator_fit.predict(treatment, state, population)
        for state in sample.contrast.get_level_indices(dataset.variables)
    )
    influence_weights = mediator_fit.compute_influence_weights(treated_term_means - control_term_means)
    row_weights, state_effects = sample.weights * influence_weights, np.zeros(codes.max() + 1)
    state_effects[states] = [row_weights @ outcome_fit.predict(treatment, state, population)[0] for state in states]
    variance = outcome_fit.compute_variance(outcome_fit.compute_influence_weights(row_weights @ mean_design))
    variance += mediator_fit.compute_variance(influence_weights)
    variance += sample.compute_variance_of_mean(treated - control + state_effects[codes])
    pathway = format_pathway(mediators, adjustment_set)
    description = f"This is the front-door formula {pathway}, with regressions in place of bins."
    means = sample.compute_population_mean(treated), sample.compute_population_mean(control)
    return build_normal_estimate(*means, np.sqrt(variance), description)


def _check_not_collinear(fit: Regression, names: Sequence[str]) -> None:
    if not all(any(fit.get_term_mask(name)) for name in names):
        raise InvalidDataError(
            f"{format_list(names)} are collinear in the data, so their effects cannot be separated. For bounds, omit "
            f"{format_parameter('assume')}, and pass {format_parameter('bins')} for any continuous column."
        )
