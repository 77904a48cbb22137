"""Expected utility, E[U | do(action), evidence], of all actions and all states of some observed variables at once.

A sequential problem is solved by backward induction: maximize over the last stage's decisions for each history, take
the expectation over that stage's observations, and repeat. If the model is only partially identified, the same steps
propagate a lower and an upper bound.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array, Factor
from causal.factors.posterior import Posterior
from causal.formatting import format_list
from causal.interval import Interval
from causal.networks.protocol import CausalModel
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.score_model import ScoreModel
from structure.effects.diagnostics import describe_violations

MAX_HISTORIES = 2**20
"""The maximum number of joint states of the decisions and the observations between them."""


@dataclass(frozen=True)
class UtilityBounds(Interval[Array]):
    """Bounds on expected utility, NaN where the condition has probability 0. `diagnostics` say why they differ."""

    diagnostics: tuple[str, ...] = ()


def compute_expected_utilities(
    problem: DecisionProblem, model: CausalModel, evidence: Evidence, observed: Sequence[str] = ()
) -> UtilityBounds:
    """Return E[U | do(action), evidence, observed], with every later stage decided optimally.

    The three axes are the bootstrap replicates of `model` (or one), the actions, and the joint states of `observed`.
    """
    if isinstance(model, ScoreModel):
        bounds = model.compute_expected_utilities(problem, evidence, observed, problem.utility_scale)
        lower, upper = (bound[None] for bound in bounds)
        values = model.estimate_values(problem, evidence)
        violations = describe_violations(model.scorer.nuisance, values, range(lower.shape[1]))
        return UtilityBounds(lower, lower if np.array_equal(lower, upper, equal_nan=True) else upper, tuple(violations))
    *_, first_stage = run_backward_induction(problem, model, evidence, observed)
    later_action_count = count_joint_states(problem, problem.decisions[len(problem.action_shape) :])
    shape = (-1, prod(problem.action_shape), later_action_count, count_joint_states(problem, observed))

    def flatten_axes(values: Array) -> Array:
        grouped = values.reshape(shape)
        return grouped[:, :, 0] if later_action_count == 1 else np.fmax.reduce(grouped, axis=2)

    lower = flatten_axes(first_stage.lower)
    upper = lower if first_stage.lower is first_stage.upper else flatten_axes(first_stage.upper)
    return UtilityBounds(lower, upper, first_stage.diagnostics)


def run_backward_induction(
    problem: DecisionProblem, model: CausalModel, evidence: Evidence, observed: Sequence[str] = ()
) -> Iterator[UtilityBounds]:
    """Yield each stage's expected utilities, last stage first, with an axis for each decision and observation."""
    information_sets = [list(observed)]
    for stage in problem.stages[1:]:
        added = [name for name in stage.observations if name not in evidence and name not in observed]
        information_sets.append(information_sets[-1] + added)
    if problem.is_sequential:
        _check_history_count(problem, information_sets[-1])
    utilities = _compute_conditional_utilities(problem, model, evidence, information_sets[-1])
    yield utilities
    for index in range(len(information_sets) - 1, 0, -1):
        posterior = model.compute_posterior(information_sets[index], evidence, actions=problem.decisions)
        axes = tuple(posterior.actions.index(name) for stage in problem.stages[index:] for name in stage.decisions)
        lower, upper = (np.fmax.reduce(bound, axis=axes, keepdims=True) for bound in utilities)
        maxima = UtilityBounds(lower, upper, utilities.diagnostics)
        utilities = compute_bounded_expectation(posterior, maxima, information_sets[index - 1])
        yield utilities


def compute_bounded_expectation(
    posterior: Posterior, utilities: UtilityBounds, observed: Sequence[str] = ()
) -> UtilityBounds:
    """Return bounds on the expectation of `utilities`, which have the axes of `posterior`, given `observed`."""
    axes = posterior.actions + posterior.variables
    of_lower, of_upper = (
        posterior.compute_expectation(Factor(axes, np.nan_to_num(bound)), observed) for bound in utilities
    )
    diagnostics = tuple(dict.fromkeys(utilities.diagnostics + posterior.diagnostics))
    return UtilityBounds(of_lower.lower, of_upper.upper, diagnostics)


def count_joint_states(problem: DecisionProblem, names: Iterable[str]) -> int:
    return prod(len(problem.source.variables[name]) for name in names)


def _compute_conditional_utilities(
    problem: DecisionProblem, model: CausalModel, evidence: Evidence, observed: Sequence[str]
) -> UtilityBounds:
    """Return E[U | do(all decisions), evidence, observed], term by term."""
    factors = problem.get_outcome_factors(model) or [Factor((), np.zeros(()))]
    posteriors = [
        model.compute_posterior([*observed, *problem.get_chance_variables(factor)], evidence, actions=problem.decisions)
        for factor in factors
    ]
    terms = [
        posterior.compute_expectation(factor, observed) for posterior, factor in zip(posteriors, factors, strict=True)
    ]
    costs = [factor.align_axes([*posteriors[0].actions, *observed]) for factor in problem.get_cost_factors(model)]
    lower = np.asarray(sum([*(term.lower for term in terms), *costs]))
    if all(posterior.upper is None for posterior in posteriors):
        return UtilityBounds(lower, lower)
    diagnostics = dict.fromkeys(note for posterior in posteriors for note in posterior.diagnostics)
    return UtilityBounds(lower, np.asarray(sum([*(term.upper for term in terms), *costs])), tuple(diagnostics))


def _check_history_count(problem: DecisionProblem, observed: Sequence[str]) -> None:
    if (history_count := count_joint_states(problem, [*problem.decisions, *observed])) > MAX_HISTORIES:
        raise ResourceLimitError(
            f"The decisions and {format_list(observed)} have {history_count:,} histories, and the limit is "
            f"{MAX_HISTORIES:,}. Put fewer observations in {format_parameter('order')}."
        )
