"""Building and bounding counterfactual queries over the candidate graphs of a network or a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, product
from math import prod
from typing import NamedTuple

import numpy as np

from causal.counterfactuals.bounds import bound_counterfactual
from causal.counterfactuals.counterfactual_graph import CounterfactualNode, build_counterfactual_graph
from causal.counterfactuals.explanations import format_states
from causal.counterfactuals.monotonicity import Monotonicity
from causal.counterfactuals.query import BoundsResult, CounterfactualQuery, PotentialOutcome
from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError
from causal.factors.factor import Array, Factor
from causal.factors.variable import encode_states
from causal.formatting import format_assignment
from causal.graphs.admg import Edge, Graph
from causal.graphs.traversal import build_adjacency, find_reachable
from causal.interval import Interval, aggregate_over_graphs
from causal.syntax.query_parser import Event, ParsedQuery
from defendotron.analysis.monotonicity_tests import (
    build_monotonicity,
    filter_monotone_graphs,
)
from defendotron.models.candidate_graphs import CandidateGraphs
from defendotron.models.sources import ModelSource
from defendotron.rendering.blocks import Block, PreformattedBlock

MAX_TARGET_STATES = 1024
"""The maximum number of joint states of the targets of one query."""


class AggregatedBounds(NamedTuple):
    """The bounds on several quantities over all candidate graphs.

    `sharp` is True if every graph's bounds are sharp, False if one's are outer bounds, and None if all are points or
    sharpness is not assessed. `undirected_edges` are those on which the graphs disagree.
    """

    intervals: list[Interval]
    notes: tuple[str, ...]
    undirected_edges: tuple[Edge, ...]
    sharp: bool | None


def find_cross_world_graphs(
    model: ModelSource, treatments: Sequence[str], outcomes: Sequence[str], other_names: Iterable[str] = ()
) -> CandidateGraphs:
    """Return the candidate graphs for a cross-world query, which depends on every edge of its possibly causal paths."""
    candidates, endpoints = model.find_candidate_graphs(treatments, outcomes), {*outcomes, *other_names}
    if candidates.discovery is None:
        return candidates
    undirected = candidates.discovery.pdag.undirected_edges
    edges = {edge for graph in candidates.graphs for edge in graph.directed_edges}
    edges |= {*undirected, *(edge[::-1] for edge in undirected)}
    descendants = find_reachable(build_adjacency(model.names, edges), treatments)
    ancestors = find_reachable(build_adjacency(model.names, [edge[::-1] for edge in edges]), endpoints)
    return model.find_candidate_graphs(treatments, outcomes, sorted(endpoints | (descendants & ancestors)))


def aggregate_bounds(
    candidates: CandidateGraphs, results: Sequence[Sequence[Sequence[BoundsResult]]], scale: float | None = None
) -> AggregatedBounds:
    """Return one interval per quantity, from `results` that are indexed by quantity, by its variant and by graph.

    `scale` is the range of an expectation's values, and None for a probability.
    """

    def aggregate_results(group: Iterable[BoundsResult]) -> tuple[Interval, bool]:
        return aggregate_over_graphs([result.interval for result in group], scale=scale)

    intervals = [aggregate_results(chain(*variants))[0] for variants in results]
    aggregated = [(variant, *aggregate_results(variant)) for variants in results for variant in variants]
    bounded_variants = [variant for variant, hull, _ in aggregated if hull.bounds]
    graphs_disagree = any(disagrees for _, _, disagrees in aggregated)
    widest = [max(variant, key=lambda result: result.interval.width) for variant in bounded_variants]
    bounded = [result for variant in bounded_variants for result in variant if result.interval.bounds]
    least_sharp = min(bounded, key=lambda result: bool(result.sharp), default=None)
    reasons = [reason for result in widest for reason in result.reasons]
    reasons += least_sharp.sharpness_notes if least_sharp else ()
    notes = (
        " ".join(dict.fromkeys(reasons)),
        *candidates.notes,
        candidates.orientation_hint if graphs_disagree else "",
    )
    undirected_edges = candidates.undirected_edges if graphs_disagree else ()
    return AggregatedBounds(
        intervals, tuple(filter(None, notes)), undirected_edges, least_sharp.sharp if least_sharp else None
    )


def _list_counterfactual_variables(question: ParsedQuery) -> list[str]:
    terms = question.targets + question.evidence
    return sorted({term.name for term in terms if term.world or question.interventions} - {*question.intervened_names})


def list_target_names(question: ParsedQuery) -> list[str]:
    counterfactual_names = _list_counterfactual_variables(question)
    return sorted({term.name for term in question.targets if term.name in counterfactual_names}) or counterfactual_names


def find_query_graphs(model: ModelSource, question: ParsedQuery) -> CandidateGraphs:
    terms, treatments = question.targets + question.evidence, question.intervened_names
    counterfactual_names, outcomes = _list_counterfactual_variables(question), list_target_names(question)
    is_ett = len(treatments) == 1 and len({term.world for term in terms if term.name in counterfactual_names}) == 1
    if is_ett and all(term.world for term in terms if term.name not in treatments):
        return model.find_candidate_graphs(treatments, outcomes)
    return find_cross_world_graphs(model, treatments, outcomes, question.names)


def _to_potential_outcome(model: ModelSource, question: ParsedQuery, term: Event) -> PotentialOutcome:
    """Return the potential outcome of `term`. The query's `do` applies in every world that does not override it."""
    intervention = encode_states(
        model.variables, {event.name: event.state for event in question.interventions} | dict(term.world)
    )
    return PotentialOutcome(term.name, tuple(sorted(intervention.items())))


def _build_state_mask(model: ModelSource, term: Event) -> Array:
    return np.array(model.variables[term.name].match_states(term.relation, term.state), float)


def _build_evidence(model: ModelSource, question: ParsedQuery) -> tuple[tuple[PotentialOutcome, Array], ...]:
    return tuple(
        (_to_potential_outcome(model, question, term), _build_state_mask(model, term)) for term in question.evidence
    )


def iter_event_queries(model: ModelSource, question: ParsedQuery) -> Iterator[tuple[str, CounterfactualQuery]]:
    """Yield a label and a query for each joint state of the targets that have no state."""
    variables = [model.variables[term.name] for term in question.targets]
    if prod(map(len, variables)) > MAX_TARGET_STATES:
        raise ResourceLimitError(
            f"The targets have more than {MAX_TARGET_STATES:,} joint states. Query fewer variables."
        )
    targets, evidence = (
        tuple(_to_potential_outcome(model, question, term) for term in question.targets),
        _build_evidence(model, question),
    )
    choices = [
        [*zip(variable.states, np.eye(len(variable)), strict=True)]
        if term.state is None
        else [(None, _build_state_mask(model, term))]
        for term, variable in zip(question.targets, variables, strict=True)
    ]
    for choice in product(*choices):
        indicator = np.prod(np.meshgrid(*(states for _, states in choice), indexing="ij"), axis=0)
        states = [(term, state) for term, (state, _) in zip(question.targets, choice, strict=True) if state is not None]
        cell = states[0][1] if len(states) == 1 else format_assignment({str(term): state for term, state in states})
        yield cell, CounterfactualQuery(targets, indicator, evidence)


def build_mean_query(model: ModelSource, graph: Graph, question: ParsedQuery) -> CounterfactualQuery:
    name, world = _to_potential_outcome(model, question, question.targets[0])
    return CounterfactualQuery.from_expectation(
        model.fit_model(graph).get_numeric_values(name), world, _build_evidence(model, question)
    )


def bound_mean(model: ModelSource, graph: Graph, question: ParsedQuery, monotone: Monotonicity | None) -> BoundsResult:
    query, target = (
        build_mean_query(model, graph, question),
        _to_potential_outcome(model, question, question.targets[0]),
    )
    bin_query, name = replace(query, targets=(target,)), target.name
    column = model.dataset.continuous_columns.get(name) if model.dataset else None
    if column is None or name not in build_counterfactual_graph(graph.project_latents(), bin_query).duplicated_nodes:
        return bound_counterfactual(model.fit_model(graph), query, monotone)
    # Evidence on a continuous outcome also selects units within each bin, so the bin's mean does not apply to them.
    edges = np.array([np.nanmin(column), *(model.variables[name].cuts or ()), np.nanmax(column)])
    lower, upper = (
        bound_counterfactual(model.fit_model(graph), replace(bin_query, values=endpoints), monotone)
        for endpoints in (edges[:-1], edges[1:])
    )
    reason = f"Each value of {name} may lie anywhere in its bin, so a larger {format_parameter('bins')} narrows this."
    interval = Interval(lower.interval.lower, upper.interval.upper)
    return BoundsResult(interval, False, (name,), (*upper.reasons, reason), upper.steps)


def _has_single_treatment_and_outcome(question: ParsedQuery) -> bool:
    counterfactual_names = {term.name for term in question.targets + question.evidence if term.world}
    return len(question.intervened_names) == 1 and len(counterfactual_names - {*question.intervened_names}) == 1


def build_query_monotonicity(
    model: ModelSource, graph: Graph, question: ParsedQuery, assume: str | None
) -> Monotonicity:
    if not _has_single_treatment_and_outcome(question):
        raise InvalidParameterError(
            f"{format_parameter('assume', assume)} requires one treatment and one outcome, and {question} has more or "
            "fewer. Intervene on one variable, in the brackets of one other."
        )
    term = next(
        term
        for term in question.targets + question.evidence
        if term.world and term.name not in question.intervened_names
    )
    events = [
        event for event in question.evidence + question.targets if event.name == term.name and event.state is not None
    ]
    event = _build_state_mask(model, events[0]) if events else None

    def compute_means(values: Array) -> Array:
        posterior = model.fit_model(graph).compute_posterior([term.name], actions=question.intervened_names)
        return posterior.compute_expectation(Factor((term.name,), values)).midpoint

    return build_monotonicity(
        model, question.intervened_names[0], term.name, event, assume == "decreasing", compute_means
    )


def suggest_assumptions(model: ModelSource, graphs: Sequence[Graph], question: ParsedQuery) -> str:
    """Return what would narrow the bounds. Monotonicity is suggested only if it applies and passes its test."""
    suggestion = "Structural equations would identify it."
    try:
        filter_monotone_graphs(model, graphs[:1], build_query_monotonicity(model, graphs[0], question, "monotone"))
    except (InvalidParameterError, InvalidDataError, ResourceLimitError):
        return suggestion
    treatment = question.intervened_names[0]
    return f"{suggestion} If the effect of {treatment} is monotonic, pass {format_parameter('assume', 'monotone')}."


def iter_explanation(
    model: ModelSource, graphs: Sequence[Graph], query: CounterfactualQuery, result: BoundsResult
) -> Iterator[Block]:
    if len(graphs) > 1:
        yield f"The query is evaluated on {len(graphs)} DAGs that fit the data equally well. The first is {graphs[0]}."
    targets = tuple(target for target in query.targets if target.name in model.variables)
    counterfactual_graph = build_counterfactual_graph(graphs[0].project_latents(), replace(query, targets=targets))
    yield "The worlds share exogenous noise, so nodes with equal parents merge. The counterfactual graph has these:"
    yield PreformattedBlock([_format_node(model, node) for node in chain(*counterfactual_graph.nodes.values())])
    yield from result.steps


def _format_node(model: ModelSource, node: CounterfactualNode) -> str:
    outcomes = sorted(node.potential_outcomes, key=lambda outcome: outcome.world)
    text = " = ".join(outcome.format_term(model.variables) for outcome in outcomes)
    if node.evidence_mask is None:
        return text
    return f"{text}, observed to be {format_states(model.variables[node.name], node.evidence_mask)}"
