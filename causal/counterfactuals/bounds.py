"""Selection and intersection of the methods that bound a counterfactual query."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from causal.bounds.linear_program import InfeasibleProgramError
from causal.counterfactuals import explanations
from causal.counterfactuals.counterfactual_graph import CounterfactualGraph, build_counterfactual_graph
from causal.counterfactuals.coupling_bounds import CouplingBounds
from causal.counterfactuals.monotonicity import Monotonicity
from causal.counterfactuals.query import BoundsResult, CounterfactualQuery, World
from causal.counterfactuals.response_function_bounds import ResponseFunctionBounds
from causal.counterfactuals.stratified_bounds import StratifiedBounds
from causal.exceptions import NotIdentifiableError, ResourceLimitError
from causal.factors.factor import Factor
from causal.graphs.admg import Graph
from causal.interval import Interval
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import CausalModel

SOLVER_TOLERANCE = 1e-8
"""Bounds whose relative width is below this are reported as a point."""


def bound_counterfactual(
    model: CausalModel, query: CounterfactualQuery, monotone: Monotonicity | None = None
) -> BoundsResult:
    """Return bounds on `query` over the SCMs that are consistent with `model` and satisfy `monotone`.

    Raises:
        ZeroProbabilityEvidenceError: The evidence has probability 0 in all of them.
        ResourceLimitError: Every applicable method exceeds its size limit.
    """
    graph = model.graph.project_latents()
    if any(target.name not in graph for target in query.targets):
        return _bound_with_split_bins(model, query, monotone)
    counterfactual_graph = build_counterfactual_graph(graph, query)
    if counterfactual_graph.is_contradictory:
        raise explanations.build_evidence_error(model, query)
    if len(query.worlds) == 1 and len({*query.targets}) == len(query.targets):
        return _collapse_rounding_error(_bound_single_world(model, query))
    best: BoundsResult | None = None
    for result in _iter_bounds(model, query, counterfactual_graph, monotone):
        best = _collapse_rounding_error(result if best is None else _intersect_results(result, best))
        if best.sharp:
            break
    assert best
    return best


def bound_with_experiment(
    model: CausalModel,
    query: CounterfactualQuery,
    monotone: Monotonicity | None,
    trials: Sequence[Mapping[World, Factor]],
    ignore_graph: bool,
) -> BoundsResult:
    """Return the bounds from observational and experimental data. `trials` are the same arms in ever finer strata.

    A Bayesian network without empty parent configurations identifies the arms, so the experiment then adds nothing.
    """
    graph_results = [] if ignore_graph else [bound_counterfactual(model, query, monotone)]
    if graph_results and (
        graph_results[0].interval.value is not None
        or (isinstance(model, BayesianNetwork) and not model.empty_parent_configurations)
    ):
        return graph_results[0]
    solvers = [StratifiedBounds(model, query, monotone, trial=trial) for trial in trials]
    intervals = [_require_possible(solver.compute_bounds(), model, query) for solver in solvers]
    interval = reduce(_clip_interval, [*intervals, *(result.interval for result in graph_results)])
    is_sharp = len(model.graph.observed) == len(solvers[-1].covariates) + 2
    return _collapse_rounding_error(BoundsResult(interval, is_sharp, reasons=(explanations.EXPERIMENT_REASON,)))


def is_only_direct_path(graph: Graph, treatment: str, outcome: str) -> bool:
    """Return whether the direct edge is the only causal path from `treatment` to `outcome`.

    >>> [is_only_direct_path(Graph(text), "X", "Y") for text in ("X -> Y; X -> M", "X -> Y; X -> M -> Y")]
    [True, False]
    """
    return treatment in graph.parents(outcome) and graph.descendants(treatment).isdisjoint(graph.parents(outcome))


def _iter_bounds(
    model: CausalModel, query: CounterfactualQuery, graph: CounterfactualGraph, monotone: Monotonicity | None
) -> Iterator[BoundsResult]:
    """Yield valid bounds from each applicable method, cheapest first. It yields at least one result, or raises."""
    admg, duplicated = model.graph.project_latents(), tuple(graph.duplicated_nodes)
    direct_monotone = monotone if monotone and is_only_direct_path(admg, monotone.treatment, monotone.outcome) else None
    node_monotone = direct_monotone if direct_monotone and direct_monotone.outcome in duplicated else None
    has_result = False
    with suppress(NotIdentifiableError, ResourceLimitError):
        result, has_result = _bound_by_couplings(model, query, graph, node_monotone), True
        yield result if monotone is direct_monotone else result._replace(sharp=False)
        if monotone is direct_monotone and not admg.bidirected_edges:
            return
    reasons = explanations.describe_unidentified_joint(duplicated) + explanations.describe_confounding(admg, graph)
    if admg.bidirected_edges:
        # Sampling error can make this program infeasible. StratifiedBounds, below, has slack variables for that case.
        with suppress(NotIdentifiableError, ResourceLimitError, InfeasibleProgramError):
            solver = ResponseFunctionBounds(model, query, graph, node_monotone)
            interval, has_result = _require_possible(solver.compute_bounds(), model, query), True
            is_sharp = solver.is_sharp and monotone is node_monotone
            yield BoundsResult(interval, is_sharp, duplicated, reasons, (explanations.RESPONSE_FUNCTION_STEP,))
    if any(not isinstance(value, int) for world in query.worlds for _, value in world):
        yield BoundsResult(query.value_range, False, duplicated, reasons)
        return
    # A covariate can tighten the bounds, but with latent confounders it can also make a world's marginal unidentified.
    for is_stratified in (False, True) if admg.bidirected_edges else (True,):
        with suppress(*[ResourceLimitError] * has_result):
            stratified = StratifiedBounds(model, query, monotone, is_stratified)
            interval, has_result = _require_possible(stratified.compute_bounds(), model, query), True
            step = explanations.describe_stratification(stratified.covariates)
            yield BoundsResult(interval, stratified.is_sharp, duplicated, reasons, (step,))


def _bound_by_couplings(
    model: CausalModel, query: CounterfactualQuery, graph: CounterfactualGraph, monotone: Monotonicity | None
) -> BoundsResult:
    if monotone:
        if not isinstance(model, BayesianNetwork):
            raise NotIdentifiableError("Monotone couplings require a CPT for the outcome.")
        model = monotone.project_network(model)
    solver = CouplingBounds(model, query, graph, monotone)
    interval, duplicated = _require_possible(solver.compute_bounds(), model, query), tuple(graph.duplicated_nodes)
    reasons = explanations.describe_unidentified_joint(duplicated)
    reasons += explanations.describe_empty_configurations(model, solver.empty_configurations)
    return BoundsResult(interval, solver.is_sharp, duplicated, reasons, (explanations.describe_couplings(graph),))


def _bound_single_world(model: CausalModel, query: CounterfactualQuery) -> BoundsResult:
    """Evaluate an interventional query that is written in counterfactual notation."""
    evidence = {outcome.name: int(mask.argmax()) for outcome, mask in query.evidence if mask.sum() == 1}
    do = {name: state for name, state in query.worlds[0] if isinstance(state, int)}
    posterior = model.compute_posterior([outcome.name for outcome in query.potential_outcomes], evidence, do)
    for outcome, mask in query.evidence:
        posterior = posterior.condition_on(Factor((outcome.name,), mask))
    if not posterior.is_possible:
        raise explanations.build_evidence_error(model, query)
    lower, upper = posterior.compute_expectation(Factor(tuple(outcome.name for outcome in query.targets), query.values))
    return BoundsResult(
        Interval(float(lower), float(upper)), None, (), posterior.diagnostics, (explanations.SINGLE_WORLD_STEP,)
    )


def _bound_with_split_bins(model: Any, query: CounterfactualQuery, monotone: Monotonicity | None) -> BoundsResult:
    """Bound a query on the bins and endpoints of a SemiMarkovianModel's variable, with each endpoint as a state."""
    target = query.targets[0]
    evidence = tuple(
        (outcome, mask.repeat(2 if outcome.name == target.name else 1)) for outcome, mask in query.evidence
    )
    if monotone and monotone.outcome == target.name:
        monotone = replace(monotone, outcome_ranks=monotone.outcome_ranks.repeat(2))
    result = bound_counterfactual(
        model.split_bins(frozenset([target.name])),
        CounterfactualQuery((target,), query.values.ravel(), evidence),
        monotone,
    )
    return result._replace(sharp=False)


def _require_possible(interval: Interval | None, model: CausalModel, query: CounterfactualQuery) -> Interval:
    if interval is None:
        raise explanations.build_evidence_error(model, query)
    return interval


def _clip_interval(first: Interval, second: Interval) -> Interval:
    """Return the intersection or, if sampling error makes it empty, the nearest endpoint of `first`."""
    return Interval(*np.clip([second.lower, second.upper], first.lower, first.upper))


def _intersect_results(later: BoundsResult, earlier: BoundsResult) -> BoundsResult:
    intersection = _clip_interval(later.interval, earlier.interval)
    is_narrower = intersection.upper - intersection.lower < (1 - SOLVER_TOLERANCE) * (
        earlier.interval.upper - earlier.interval.lower
    )
    return (later if is_narrower or later.sharp else earlier)._replace(interval=intersection)


def _collapse_rounding_error(result: BoundsResult) -> BoundsResult:
    lower, upper = result.interval.lower + 0.0, result.interval.upper + 0.0
    if upper - lower > SOLVER_TOLERANCE * min(max(abs(lower), abs(upper)), 1) + 1e-13 * max(abs(upper), 1):
        return result._replace(interval=Interval(lower, upper))
    return BoundsResult(Interval(*[(lower + upper) / 2] * 2), steps=result.steps)
