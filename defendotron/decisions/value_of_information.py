"""The value of perfect information (VPI): the expected increase in the MEU from observing a variable.

    VPI(X | e) = Σ P(x | e) MEU(e, x) − MEU(e)

P(x | e) is the observational distribution. If X is not a descendant of a decision, it is the same under every action,
and the VPI is the maximum price of observing X. For a descendant the formula has no such meaning and can be negative,
in which case it is clamped to 0.
"""

from collections.abc import Collection, Sequence

import numpy as np

from causal.factors.factor import Array
from causal.graphs.d_separation import is_d_separated
from defendotron.decisions.dominance import compute_meu
from defendotron.decisions.expected_utility import UtilityBounds
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.preposterior import PreposteriorAnalysis
from defendotron.decisions.problem import DecisionProblem


def compute_vpi_bounds(
    problem: DecisionProblem, utilities: UtilityBounds, analysis: PreposteriorAnalysis, evidence: Evidence
) -> UtilityBounds:
    """Return bounds on the VPI of `analysis.variables` in each replicate, given the prior expected `utilities`.

    The bounds are NaN if a state has probability 0 under one action and not under another.
    """
    conditional = analysis.utilities
    posterior_meu, prior_meu = compute_meu(conditional), compute_meu(utilities)
    is_exact = utilities.lower is utilities.upper and conditional.lower is conditional.upper
    if is_exact and analysis.posterior.upper is None:
        lower = upper = np.nansum(analysis.probabilities * posterior_meu.lower, axis=1) - prior_meu.lower[:, 0]
    elif is_irrelevant(problem, analysis.variables, evidence):
        lower = upper = np.zeros(len(utilities.lower))
    else:
        expected_meu = analysis.compute_expectation(posterior_meu.lower, posterior_meu.upper)
        lower, upper = expected_meu.lower - prior_meu.upper[:, 0], expected_meu.upper - prior_meu.lower[:, 0]
        if problem.post_decision_variables.isdisjoint([*analysis.variables, *evidence]) and not problem.is_sequential:
            upper = np.fmin(upper, _bound_expected_regret(utilities, analysis))
    lower, upper = (np.where(bound > 10 * problem.tie_tolerance, bound, 0.0) for bound in (lower, upper))
    if not problem.post_decision_variables.isdisjoint(analysis.variables):
        is_undefined = (
            np.isnan(conditional.upper) & ~np.isnan(utilities.upper) & ~np.isnan(posterior_meu.upper)[:, None]
        )
        lower, upper = (np.where(is_undefined.any(axis=(1, 2)), np.nan, bound) for bound in (lower, upper))
    return UtilityBounds(lower, upper, conditional.diagnostics)


def is_irrelevant(problem: DecisionProblem, names: Sequence[str], evidence: Collection[str]) -> bool:
    """Return whether `names` are d-separated from the outcomes and later observations in every mutilated graph."""
    targets = {*problem.outcomes, *problem.stage_observations} - set(evidence)
    conditioning_set = {*evidence, *problem.decisions}
    return targets.isdisjoint(names) and all(
        is_d_separated(graph, set(names), targets, conditioning_set) for graph in problem.mutilated_graphs
    )


def _bound_expected_regret(utilities: UtilityBounds, analysis: PreposteriorAnalysis) -> Array:
    """Return an upper bound on the expected regret of the maximin action, which is an upper bound on the VPI."""
    action = np.nan_to_num(utilities.lower, nan=-np.inf).argmax(axis=1, keepdims=True)
    is_selected = np.arange(utilities.lower.shape[1])[:, None] == action
    best_alternative = np.fmax.reduce(np.where(is_selected, -np.inf, analysis.utilities.upper), axis=1)
    regret = np.fmax(best_alternative - np.take_along_axis(analysis.utilities.lower, action, axis=1)[:, 0], 0)
    return analysis.compute_expectation(regret, regret).upper
