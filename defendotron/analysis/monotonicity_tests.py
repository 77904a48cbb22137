"""The monotonicity assumption of a query: the order of the states, and the tests of its implications."""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, pairwise
from math import prod

import numpy as np

from causal.counterfactuals.monotonicity import Monotonicity
from causal.counterfactuals.stratified_bounds import find_path_confounders
from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.factors.factor import Array, Factor
from causal.factors.variable import Variable, decode_states, parse_finite_number
from causal.formatting import format_assignment, format_list, format_number
from causal.graphs.admg import Graph
from causal.interval import Interval
from causal.networks.protocol import CausalModel
from defendotron.models.sources import ModelSource
from structure.effects.counterfactuals import find_monotonicity_violation
from structure.effects.outcomes import Outcome, Scorer
from structure.stats.proportions import EXACT_SAMPLE_SIZE, Proportions, find_significant_violation

MAX_CHECKED_STRATA = 100_000

_ORDINAL_LABEL_RANKS = {"no": 0, "false": 0, "yes": 1, "true": 1, "low": 0, "normal": 1, "medium": 1, "high": 2}


def validate_assumption(assume: str | None, choices: Sequence[str] = ("monotone", "decreasing")) -> str | None:
    """Return `assume`, or raise InvalidParameterError unless it is None or one of `choices`."""
    if assume is not None and assume not in choices:
        raise InvalidParameterError(
            f'{format_parameter("assume")} must be {format_list(choices, "or")} here, and is "{assume}".'
        )
    return assume


def infer_state_ranks(variable: Variable) -> Array | None:
    """Return the ranks of states that are numbers, bins or ordinal labels such as no and yes, and otherwise None.

    >>> infer_state_ranks(Variable("Smokes", ("yes", "no"))), infer_state_ranks(Variable("Ad", ("A", "B")))
    (array([1., 0.]), None)
    """
    if variable.cuts is not None:
        return np.arange(len(variable), dtype=float)
    for ranks in (
        [parse_finite_number(state) for state in variable.states],
        [_ORDINAL_LABEL_RANKS.get(state.casefold()) for state in variable.states],
    ):
        if None not in ranks and len(set(ranks)) == len(ranks):
            return np.array(ranks, float)
    return None


def build_monotonicity(
    model: ModelSource,
    treatment: str,
    outcome: str,
    event: Array | None,
    is_decreasing: bool,
    compute_means: Callable[[Array], Array],
) -> Monotonicity:
    """Return the assumption for `treatment` and `outcome`. Unordered states are ranked by their estimated means.

    `event` is a mask that ranks an unordered outcome. `compute_means` maps a value for each state of the outcome to its
    mean under each state of the treatment.
    """
    treatment_ranks, outcome_ranks = (
        infer_state_ranks(model.variables[treatment]),
        infer_state_ranks(model.variables[outcome]),
    )
    if treatment_ranks is not None and outcome_ranks is not None:
        return Monotonicity(treatment, outcome, -treatment_ranks if is_decreasing else treatment_ranks, outcome_ranks)
    if outcome_ranks is None:
        outcome_ranks = np.arange(2.0) if len(model.variables[outcome]) == 2 else event
    if outcome_ranks is None:
        raise InvalidParameterError(
            f"{format_parameter('assume', 'monotone')} requires ordered states, and those of {outcome} are unordered. "
            f"Query one of them, as in {outcome}={model.variables[outcome].states[0]}, or encode them as numbers."
        )
    means = compute_means(outcome_ranks)
    if treatment_ranks is None:
        return Monotonicity(treatment, outcome, means.argsort().argsort().astype(float), outcome_ranks)
    is_falling = means[treatment_ranks.argmax()] < means[treatment_ranks.argmin()]
    return Monotonicity(treatment, outcome, -treatment_ranks if is_falling else treatment_ranks, outcome_ranks)


def describe_monotonicity(model: ModelSource, monotone: Monotonicity) -> str:
    """Return the note that states the assumption."""
    treatment, outcome = model.variables[monotone.treatment], model.variables[monotone.outcome]
    transitions = format_list(
        [
            f"from {treatment.states[lower]} to {treatment.states[higher]}"
            for lower, higher in pairwise(monotone.ordered_treatment_states)
        ],
        "or",
        max_items=4,
    )
    rank_labels = [
        format_list(np.compress(indicator, outcome.states), "or") for indicator in monotone.rank_indicators.T
    ]
    change = (
        f"turns {monotone.outcome} from {rank_labels[1]} to {rank_labels[0]}"
        if len(rank_labels) == 2
        else f"lowers {monotone.outcome}"
    )
    return f"This assumes that changing {monotone.treatment} {transitions} never {change} in any individual."


def filter_monotone_graphs(model: ModelSource, graphs: Sequence[Graph], monotone: Monotonicity) -> list[Graph]:
    """Return the `graphs` under which `monotone` is not refuted, or raise InvalidParameterError if there are none."""
    violations = {graph: describe_violation(model, graph, monotone) for graph in graphs}
    if all(violations.values()):
        raise build_monotonicity_error(model, violations[graphs[0]])
    return [graph for graph in graphs if not violations[graph]]


def build_monotonicity_error(model: ModelSource, violation: str) -> InvalidParameterError:
    """Return the error for a refuted assumption. `violation` describes the witness."""
    return InvalidParameterError(
        f"The {'data contradict' if model.dataset else 'model contradicts'} {format_parameter('assume', 'monotone')}: "
        f"{violation}. Omit the assumption to get bounds that hold without it."
    )


def describe_violation(model: ModelSource, graph: Graph, monotone: Monotonicity) -> str:
    """Describe a stratum in which a higher treatment significantly lowers the outcome, or return ""."""
    fitted_model, admg = model.fit_model(graph), graph.project_latents()
    if (
        monotone.outcome not in admg.descendants(monotone.treatment)
        or len(monotone.rank_indicators.T) < 2
        or len(monotone.ordered_treatment_states) < 2
    ):
        return ""
    strata: list[str] = []
    for name in find_path_confounders(admg, monotone.treatment, monotone.outcome):
        if prod(len(model.variables[covariate]) for covariate in (*strata, name)) <= MAX_CHECKED_STRATA:
            strata.append(name)
    lower_survival, upper_survival = _bound_survival(fitted_model, monotone, strata)
    row_counts = (
        model.counts.tabulate((*strata, monotone.treatment)).values
        if model.dataset
        else np.full(len(monotone.treatment_ranks), EXACT_SAMPLE_SIZE)
    )
    row_counts = row_counts.reshape(-1, len(monotone.treatment_ranks), 1)
    lower_states, higher_states = np.transpose([*combinations(monotone.ordered_treatment_states, 2)])
    violation = find_significant_violation(
        Proportions(lower_survival[:, lower_states], row_counts[:, lower_states]),
        Proportions(upper_survival[:, higher_states], row_counts[:, higher_states]),
    )
    if violation is None:
        return ""
    stratum, pair, level = violation
    stratum_states = np.unravel_index(stratum, [len(model.variables[name]) for name in strata])
    stratum_text = format_assignment(
        decode_states(model.variables, dict(zip(strata, map(int, stratum_states), strict=True)))
    )
    event = format_list(
        np.compress(monotone.rank_indicators[:, level + 1 :].any(axis=1), model.variables[monotone.outcome].states),
        "or",
    )
    states, control, treated = model.variables[monotone.treatment].states, lower_states[pair], higher_states[pair]
    return (
        f"{stratum_text and f'where {stratum_text}, '}changing {monotone.treatment} from {states[control]} to "
        f"{states[treated]} lowers the probability of {monotone.outcome}={event} from "
        f"{format_number(lower_survival[stratum, control, level])} to "
        f"{format_number(upper_survival[stratum, treated, level])}"
    )


def describe_scored_violation(scorer: Scorer, event: Outcome, pairs: Iterable[tuple[int, int]]) -> str:
    """Describe where `event` is rarer under the first action of one of `pairs` than under the second, or return ""."""
    sample = scorer.nuisance.sample
    treatment = sample.table.variables[sample.decisions[0]]
    for treated, control in pairs:
        if risks := find_monotonicity_violation(scorer.get_scores(event), treated, control):
            stratum_text = f"at some values of {format_list(scorer.adjustment_set)}, " if scorer.adjustment_set else ""
            return (
                f"{stratum_text}changing {treatment.name} from {treatment.states[control]} to "
                f"{treatment.states[treated]} lowers the probability of {event.terms[0]} from "
                f"{format_number(risks[0])} to {format_number(risks[1])}"
            )
    return ""


def _bound_survival(model: CausalModel, monotone: Monotonicity, strata: Sequence[str]) -> Interval[Array]:
    """Return bounds on P(outcome rank ≥ r | stratum, do(treatment)), with axes for stratum, treatment and r."""
    posterior = model.compute_posterior([*strata, monotone.outcome], actions=[monotone.treatment])
    events = monotone.compute_survival(np.eye(len(monotone.outcome_ranks))).T
    endpoints = np.stack(
        [tuple(posterior.compute_expectation(Factor((monotone.outcome,), event), by=strata)) for event in events],
        axis=-1,
    )
    lower, upper = endpoints.reshape(2, len(monotone.treatment_ranks), -1, len(events)).transpose(0, 2, 1, 3)
    return Interval(lower, upper)
