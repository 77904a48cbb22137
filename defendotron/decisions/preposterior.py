"""Preposterior analysis: the probability of each state of a variable, and the expected utilities given that state.

One variable elimination and its reverse pass give this for all variables at once. Each utility term enters as a factor
with a moment axis: entry 0 accumulates the probability, and entry i the probability times term i.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import inf, prod
from typing import NamedTuple

import numpy as np

from causal.exceptions import ResourceLimitError
from causal.factors.factor import REPLICATE_AXIS, Array, Axis, Factor
from causal.factors.marginals import LOG_NEAR_UNDERFLOW, compute_factor_marginals
from causal.factors.posterior import Posterior
from causal.factors.variable_elimination import plan_contraction
from causal.interval import Interval
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import CausalModel
from defendotron.decisions.expected_utility import (
    UtilityBounds,
    compute_bounded_expectation,
    compute_expected_utilities,
)
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.problem import DecisionProblem

_MOMENT_AXIS = Axis("moment")
_MAX_SINGLE_PASS_CELLS = 2**25


class PreposteriorAnalysis(NamedTuple):
    """The expected utilities given each joint state of `variables`, and their `posterior` without intervention."""

    variables: tuple[str, ...]
    utilities: UtilityBounds
    posterior: Posterior

    @property
    def probabilities(self) -> Array:
        """The normalized lower bound of the posterior, with axes of replicates and of joint states."""
        mass = self.posterior.lower.reshape(len(self.utilities.lower), -1)
        return np.asarray(mass / np.maximum(mass.sum(axis=1, keepdims=True), 1e-300))

    def compute_expectation(self, lower: Array, upper: Array) -> Interval[Array]:
        """Return bounds on the expectation of a function that lies within `lower` and `upper` at each joint state."""
        shape = self.posterior.lower.shape
        bounds = compute_bounded_expectation(self.posterior, UtilityBounds(lower.reshape(shape), upper.reshape(shape)))
        return Interval(bounds.lower.ravel(), bounds.upper.ravel())


def analyze_joint_observation(
    problem: DecisionProblem, model: CausalModel, evidence: Evidence, names: Sequence[str]
) -> PreposteriorAnalysis:
    """Return the analysis of observing all of `names`."""
    utilities = compute_expected_utilities(problem, model, evidence, names)
    return PreposteriorAnalysis(tuple(names), utilities, model.compute_posterior(names, evidence))


def analyze_observations(
    problem: DecisionProblem, model: CausalModel, evidence: Evidence, names: Sequence[str]
) -> Iterator[PreposteriorAnalysis]:
    """Yield the analysis of each of `names` alone. Those with complete ancestral CPTs share a single pass."""
    analyses: dict[str, PreposteriorAnalysis] = {}
    if isinstance(model, BayesianNetwork) and not problem.is_sequential:
        incomplete = {*model.empty_parent_configurations, *model.graph.descendants(model.empty_parent_configurations)}
        complete = [name for name in names if name not in incomplete]
        if incomplete.isdisjoint([*evidence, *problem.outcomes]) and (
            count_single_pass_cells(problem, model, evidence, complete) <= _MAX_SINGLE_PASS_CELLS
        ):
            analyses = dict(_analyze_in_single_pass(problem, model, evidence, complete))
    return (analyses.get(name) or analyze_joint_observation(problem, model, evidence, [name]) for name in names)


def count_single_pass_cells(
    problem: DecisionProblem, network: BayesianNetwork, evidence: Evidence, names: Sequence[str]
) -> float:
    """Return the total size of the intermediate factors of the single pass, or infinity if one exceeds the limit."""
    factors = _build_moment_factors(problem, network, evidence, names)
    try:
        plan = plan_contraction(list(factors.values()), (REPLICATE_AXIS, *problem.decisions, _MOMENT_AXIS))
    except ResourceLimitError:
        return inf
    return sum(step.entry_count for step in plan.steps)


def _build_moment_factors(
    problem: DecisionProblem, network: BayesianNetwork, evidence: Evidence, names: Sequence[str]
) -> dict[str, Factor]:
    """Return the reduced CPTs of the mutilated network, and a factor with a moment axis for each utility term."""
    terms = problem.get_outcome_factors(network)
    queried = [*names, *evidence, *(name for term in terms for name in problem.get_chance_variables(term))]
    ancestral_set = network.find_ancestral_set(queried, problem.decisions)
    factors = {name: network.cpts[name].reduce(evidence) for name in ancestral_set}
    for index, (axes, values) in enumerate(term.reduce(evidence) for term in terms):
        moments = np.ones((1 + len(terms), *np.shape(values)))
        moments[1 + index] = values
        factors[Axis(f"utility {index}")] = Factor((_MOMENT_AXIS, *axes), moments)
    return factors


def _analyze_in_single_pass(
    problem: DecisionProblem, network: BayesianNetwork, evidence: Evidence, names: Sequence[str]
) -> Iterator[tuple[str, PreposteriorAnalysis]]:
    """Yield the analysis of each of `names`, or nothing if the probability of the evidence is near underflow."""
    if not names:
        return
    axes = (REPLICATE_AXIS, *problem.decisions, _MOMENT_AXIS)
    interventional = _compute_marginals(_build_moment_factors(problem, network, evidence, names), axes, names)
    # The intervention changes only the marginals of the decisions' descendants, unless the evidence includes one.
    affected = [name for name in names if not problem.post_decision_variables.isdisjoint([name, *evidence])]
    cpts = {name: network.cpts[name].reduce(evidence) for name in network.find_ancestral_set([*affected, *evidence])}
    observational = _compute_marginals(cpts, (REPLICATE_AXIS,), affected) if affected else {}
    if interventional is None or observational is None:
        return
    costs = sum(factor.align_axes(axes) for factor in problem.get_cost_factors(network))
    for name, moments in interventional.items():
        mass = moments[..., 0, :]
        replicate_count, state_count = len(mass), mass.shape[-1]
        with np.errstate(divide="ignore", invalid="ignore"):
            utilities = moments[..., 1:, :].sum(axis=-2) / mass + costs
        utilities = np.broadcast_to(utilities, (replicate_count, *problem.action_shape, state_count))
        utilities = utilities.reshape(replicate_count, prod(problem.action_shape), state_count)
        marginal = observational[name] if name in affected else mass.reshape(replicate_count, -1, state_count)[:, 0]
        posterior = Posterior((REPLICATE_AXIS,), (name,), marginal)
        yield name, PreposteriorAnalysis((name,), UtilityBounds(utilities, utilities), posterior)


def _compute_marginals(
    factors: Mapping[str, Factor], axes: Sequence[str], names: Sequence[str]
) -> dict[str, Array] | None:
    """Return the product of `factors` marginalized to `axes` and each of `names`, or None if it is near underflow."""
    marginals, log_total = compute_factor_marginals(list(factors.values()), axes)
    if log_total < LOG_NEAR_UNDERFLOW:
        return None
    families = dict(zip(factors, marginals, strict=True))
    return {name: families[name].marginalize_to((*axes, name)).values for name in names}
