"""`gather`: the optimal plan of costly observations before a decision."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Unpack

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, check_integer
from causal.factors.variable import Variable, decode_states
from causal.formatting import format_count
from causal.interval import Interval
from causal.syntax.identifiers import AssignmentLike, NamesLike, parse_assignment
from defendotron.api.decision_problem import attach_provenance, build_decision_problem
from defendotron.decisions.diagnostics import check_pre_decision, describe_assumptions
from defendotron.decisions.evaluation import compute_ranking, compute_vpi
from defendotron.decisions.expected_utility import count_joint_states
from defendotron.decisions.gathering_plan import MAX_JOINT_STATES, PlanNode, build_plan, choose_depth
from defendotron.decisions.information_gathering import LookaheadSearch
from defendotron.decisions.stages import OrderLike
from defendotron.decisions.utility import UtilityLike, parse_amount
from defendotron.models.options import Source, SourceOptions
from defendotron.results.plan import Plan

ObservationCallback = Callable[[Variable, float], object]
"""Takes a variable and its cost, and returns the variable's state, or None if it cannot be observed."""


def gather(
    source: Source,
    *,
    decision: NamesLike = None,
    utility: UtilityLike = None,
    cost: AssignmentLike = None,
    given: AssignmentLike = None,
    order: OrderLike = None,
    myopic: bool = False,
    depth: int | None = None,
    interactive: ObservationCallback | None = None,
    **options: Unpack[SourceOptions],
) -> Plan:
    """Find the conditional plan of observations that maximizes the expected utility net of their costs.

    Args:
        source: A table or a discrete model.
        decision: The decision variables. Defaults to those of an influence diagram.
        utility: The terms of the utility function, as in `decide`.
        cost: The cost of observing each variable, in units of utility, as in `"P=5, T=1"` or a dict.
        given: The evidence that is already observed.
        order: The temporal order of sequential decisions, as in `decide`.
        myopic: Whether to observe a variable only if its own VPI exceeds its cost, highest ratio first.
        depth: The number of observations to look ahead. Defaults to all, or to 2 with more than 10 variables.
        interactive: A function that executes the plan. It is called with each `Variable` to observe and its cost, and
            returns the observed state, or None if that is unavailable.
        **options: The keywords of `load`.

    Returns:
        The next observation or the action, the plan as a decision tree, its expected utility, and each VPI.

    Raises:
        InvalidParameterError: A cost is absent or negative, a variable in `cost` or `given` is a decision or a
            post-decision variable, or `myopic` is combined with `depth`.
        InvalidDataError: The source cannot be read.
        ZeroProbabilityEvidenceError: The evidence has probability 0.
        ResourceLimitError: `depth` requires too many observation sets or joint states.

    >>> result = gather("audience", decision="Ad", utility="Click: no=0, yes=10", cost="Age=1")
    >>> result.next, round(result.net_value, 6)
    ('Age', 1.5)
    """
    raw_evidence, costs = parse_assignment(given), _parse_costs(cost)
    if depth is not None:
        check_integer(depth, "depth")
        if myopic:
            raise InvalidParameterError(
                f"{format_parameter('myopic', True)} looks one observation ahead, so it cannot be combined with "
                f"{format_parameter('depth')}. Pass one of them."
            )
    problem = build_decision_problem(source, decision, utility, order, options, raw_evidence, required_names=costs)
    problem = replace(problem, observable=tuple(costs))
    evidence = problem.encode_evidence(raw_evidence)
    if decisions := [name for name in costs if name in problem.decisions]:
        raise InvalidParameterError(
            f"{decisions[0]} is a decision, so it cannot be observed. Give its cost in {format_parameter('utility')}."
        )
    check_pre_decision(problem, [*costs, *evidence])
    remaining_costs, paid_costs = {name: costs[name] for name in costs if name not in evidence}, dict[str, float]()
    while True:
        result = _build_result(LookaheadSearch(problem, evidence, remaining_costs, myopic), depth, paid_costs)
        if interactive is None or result.next is None:
            return attach_provenance(result, problem)
        variable = problem.source.variables[result.next]
        if (state := interactive(variable, remaining_costs.pop(variable.name))) is not None:
            evidence[variable.name], paid_costs[variable.name] = variable.index(state), costs[variable.name]


def _parse_costs(cost: AssignmentLike) -> dict[str, float]:
    entries = sorted(parse_assignment(cost, "cost").items())
    if not (costs := {name: parse_amount(text, f"The cost of {name}") for name, text in entries}):
        raise InvalidParameterError(
            f"List the observable variables and their costs, as in {format_parameter('cost', 'P=5, T=1')}."
        )
    if negative := [name for name, amount in costs.items() if amount < 0]:
        raise InvalidParameterError(f"The cost of {negative[0]} is negative. It must be 0 or more.")
    return costs


def _build_result(search: LookaheadSearch, depth: int | None, paid_costs: Mapping[str, float]) -> Plan:
    problem, evidence, names = search.problem, search.evidence, list(search.costs)
    depth = 1 if search.myopic else min(depth or choose_depth(search), len(names))
    root, is_complete = build_plan(search, depth)
    gain = root.expected_utility - compute_ranking(problem, evidence).meu if root.buy else Interval(0, 0)
    gain = gain.collapse_if_negligible(scale=problem.utility_scale)
    vpi = {name: value for name in names if (value := compute_vpi(problem, [name], evidence))}
    joint_vpi = (
        compute_vpi(problem, names, evidence) if count_joint_states(problem, names) <= MAX_JOINT_STATES else None
    )
    is_bounded = bool(root.eu_bounds or gain.bounds)
    notes = [*_describe_search(search, depth, is_complete), *(_describe_bounds(search, root) if is_bounded else ())]
    return Plan(
        next=root.buy,
        action=root.act,
        net_value=gain.value,
        net_value_bounds=gain.bounds,
        plan_eu=root.expected_utility.value,
        plan_eu_bounds=root.expected_utility.bounds,
        plan=root,
        cost=dict(search.costs),
        vpi={name: value.value for name, value in vpi.items()},
        vpi_bounds={name: value.bounds for name, value in vpi.items() if value.bounds},
        vpi_together=joint_vpi.value if joint_vpi else None,
        vpi_together_bounds=joint_vpi.bounds if joint_vpi else None,
        depth=depth if depth < len(names) else None,
        given=problem.format_evidence(evidence),
        estimator=problem.estimation.estimator,
        bought=decode_states(problem.source.variables, {name: evidence[name] for name in paid_costs}),
        spent=sum(paid_costs.values()),
        unsettled=problem.candidates.undirected_edges if is_bounded else (),
        notes=tuple(filter(None, [*notes, *describe_assumptions(problem, evidence)])),
    )


def _describe_search(search: LookaheadSearch, depth: int, is_complete: bool) -> Iterator[str]:
    """Yield the reasons why the plan may be suboptimal."""
    if depth < len(search.costs) and search.myopic:
        yield "The myopic plan evaluates one observation at a time, so it misses those that are only useful jointly."
    elif depth < len(search.costs):
        yield (
            f"The plan looks {format_count(depth, 'observation')} ahead at each step, so it may not be optimal. "
            f"{format_parameter('depth')} sets the lookahead."
        )
    if not is_complete:
        yield "The plan exceeded its size limits, so its least probable branches are truncated."


def _describe_bounds(search: LookaheadSearch, root: PlanNode) -> Iterator[str]:
    yield "The expected utilities are only bounded, so this is the plan with the best worst case (maximin)."
    yield search.problem.candidates.orientation_hint
    observation_sets = [(), (root.buy,)] if root.buy else [()]
    yield from dict.fromkeys(
        note for observed in observation_sets for note in search.compute_stopping_value(observed).diagnostics
    )
