"""Mediation analysis over the candidate graphs: dispatch to an estimator, and aggregation of its decompositions."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from causal.counterfactuals.nested import describe_nonidentifiability, find_recanting_witnesses
from causal.counterfactuals.stratified_bounds import find_path_confounders
from causal.formatting import format_list
from causal.graphs.admg import Edge, Graph
from causal.interval import Interval, aggregate_over_graphs, compute_hull
from defendotron.analysis.counterfactuals import find_cross_world_graphs
from defendotron.analysis.mediation_query import EFFECT_NAMES, EffectDecomposition, MediationQuery
from defendotron.analysis.network_mediation import decompose_by_network
from defendotron.analysis.regression_mediation import (
    decompose_by_regression,
    has_continuous_variables,
    is_natural_identified,
)
from defendotron.analysis.score_mediation import AdjustedMediation
from defendotron.models.candidate_graphs import CandidateGraphs
from defendotron.models.estimands import Estimand
from defendotron.models.sources import ModelSource
from structure.discovery.background_knowledge import format_tiers
from structure.stats.confidence_intervals import Z_95, compute_normal_interval


@dataclass(frozen=True)
class MediationAnalysis:
    """The decomposition of an effect, aggregated over the candidate graphs.

    Attributes:
        decomposition: The hull of each effect over the graphs.
        confidence_intervals: The 95% confidence interval of each effect that was estimated from a dataset.
        is_natural_identified: Whether every graph identifies the natural effects.
        estimator: The family of the estimator, or None for an SCM.
        undirected_edges: The edges whose orientation differs between the graphs, if the graphs disagree.
        notes: Assumptions and warnings.
    """

    decomposition: EffectDecomposition
    confidence_intervals: Mapping[str, Interval]
    is_natural_identified: bool
    estimator: str | None
    undirected_edges: tuple[Edge, ...]
    notes: tuple[str, ...]


class TotalEffect(NamedTuple):
    """The total effect as `effect` estimates it."""

    effect: Interval
    standard_error: float | None
    confidence_interval: Interval | None
    estimator: str | None
    graphs_disagree: bool
    notes: tuple[str, ...]


def analyze_by_graphs(
    source: ModelSource, query: MediationQuery, is_linear: bool, samples: int, seed: int
) -> MediationAnalysis:
    """Return the decomposition by the SCM, or by the network or the regressions of each candidate graph."""
    treatment, outcome = query.contrast.treatment, query.contrast.outcome.name
    source, search_notes = _constrain_search(source, query)
    candidates = find_cross_world_graphs(source, [treatment], [outcome], query.mediators)
    graphs, dataset = [graph.project_latents() for graph in candidates.graphs], source.dataset
    if source.scm:
        from defendotron.analysis.scm_mediation import decompose_scm_effect

        estimator, decompositions = None, [decompose_scm_effect(source, query, {"samples": samples, "seed": seed})]
    elif dataset and (is_linear or any(has_continuous_variables(dataset, graph, query) for graph in graphs)):
        estimator, decompositions = "regression", []
        for graph in graphs:
            covariates = sorted(find_path_confounders(graph, treatment, outcome))
            decompositions.append(decompose_by_regression(dataset, graph, query, covariates, is_linear))
    else:
        estimator, decompositions = "network", [decompose_by_network(source, graph, query, seed) for graph in graphs]
    candidates = replace(candidates, notes=(*search_notes, *candidates.notes))
    return _build_analysis(source, query, candidates, graphs, decompositions, estimator)


def analyze_by_scores(
    source: ModelSource, query: MediationQuery, estimand: Estimand, total: TotalEffect, is_linear: bool, seed: int
) -> MediationAnalysis:
    """Return the decomposition of `total` under each adjustment set of `estimand`."""
    contrast, dataset, specified_graph = query.contrast, source.counts.dataset, source.specified_graph
    # A balanced covariate does not bias the total effect, but it may confound a mediator and the outcome.
    confounders: Collection[str] = estimand.covariates
    if specified_graph is not None:
        confounders = find_path_confounders(
            specified_graph.project_latents(), contrast.treatment, contrast.outcome.name
        )
    graphs, decompositions = [], []
    for scorer in estimand.distinct_scorers:
        covariates = tuple(sorted({*scorer.adjustment_set, *confounders}))
        mediation = AdjustedMediation(source, query, covariates, is_linear, seed)
        for graph in _list_identifying_graphs(source, query, covariates):
            decomposition, is_direct = mediation.estimate_decomposition(graph), not query.find_active_mediators(graph)
            can_use_network = specified_graph is not None and not (
                is_linear or has_continuous_variables(dataset, graph, query)
            )
            if can_use_network and (None in decomposition.effects or is_direct):
                decomposition = decompose_by_network(source, graph, query, seed)
            graphs.append(graph)
            decompositions.append(_replace_total(decomposition, total, is_direct))
    candidates = estimand.assumed_graphs
    notes = (*(note for note in total.notes if note != candidates.orientation_hint), *candidates.notes)
    candidates = replace(candidates, notes=notes)
    analysis = _build_analysis(
        source, query, candidates, graphs, decompositions, total.estimator, total.graphs_disagree
    )
    if total.confidence_interval is None:
        return analysis
    return replace(analysis, confidence_intervals={**analysis.confidence_intervals, "total": total.confidence_interval})


def is_consistent(network: MediationAnalysis, aipw: MediationAnalysis) -> bool:
    """Return whether each effect of `network` is within one standard error of that of `aipw`."""
    return all(
        np.abs(np.subtract(tuple(first), tuple(second))).max() <= aipw.decomposition.standard_errors.get(name, np.inf)
        for name, first, second in zip(
            EFFECT_NAMES, network.decomposition.effects, aipw.decomposition.effects, strict=True
        )
        if first and second
    )


def widen_intervals(network: MediationAnalysis, aipw: MediationAnalysis) -> MediationAnalysis:
    """Return `network` with standard errors and confidence intervals that cover those of `aipw`."""
    errors, intervals = dict(network.decomposition.standard_errors), dict(network.confidence_intervals)
    for name, effect in zip(EFFECT_NAMES, aipw.decomposition.effects, strict=True):
        if effect and name in intervals and name in aipw.decomposition.standard_errors:
            errors[name] = max(errors[name], aipw.decomposition.standard_errors[name])
            intervals[name] = compute_hull([intervals[name], aipw.confidence_intervals[name]])
    decomposition = replace(network.decomposition, standard_errors=errors)
    return replace(network, decomposition=decomposition, confidence_intervals=intervals)


def _list_identifying_graphs(source: ModelSource, query: MediationQuery, covariates: Collection[str]) -> list[Graph]:
    """Return the graphs that determine whether adjusting for `covariates` identifies the natural effects.

    A graph is learned only if another column may follow the treatment, and so confound a mediator and the outcome.
    """
    if source.specified_graph is not None:
        return [source.specified_graph.project_latents()]
    treatment, outcome, roles = query.contrast.treatment, query.contrast.outcome.name, source.roles
    order = [treatment, *query.mediators, outcome]
    post_treatment = [name for name in source.names if name not in {*order, *covariates, roles.propensity}]
    post_treatment = [name for name in post_treatment if roles.covariates is None or name in roles.after]
    if not post_treatment:
        return [Graph(directed_edges=list(combinations(order, 2)))]
    pre_treatment = [name for name in source.names if name in covariates]
    source = source.with_options({"before": pre_treatment, "after": [*post_treatment, *query.mediators]})
    source, _ = _constrain_search(source, query)
    nodes, distinct_graphs = {*order, *pre_treatment, *post_treatment}, {}
    for graph in find_cross_world_graphs(source, [treatment], [outcome], query.mediators).graphs:
        graph = graph.subgraph(nodes)
        distinct_graphs[query.find_intermediate_nodes(graph), is_natural_identified(graph, query, pre_treatment)] = (
            graph
        )
    return list(distinct_graphs.values())


def _constrain_search(source: ModelSource, query: MediationQuery) -> tuple[ModelSource, list[str]]:
    """Return `source` with the order and the edges of `query` as background knowledge, and notes that say so."""
    if source.specified_graph is not None:
        return source, []
    treatment, mediators, outcome = query.contrast.treatment, query.mediators, query.contrast.outcome.name
    knowledge = source.knowledge.with_tiers([treatment], mediators, [outcome])
    options = {"tiers": [format_tiers(tiers) for tiers in knowledge.orders]}
    if source.dataset is None:
        return source.with_options(options), []
    edges = [(treatment, outcome), *((treatment, name) for name in mediators), *((name, outcome) for name in mediators)]
    edges = [edge for edge in edges if knowledge.allows_edge(*edge)]
    note = f"A structure search omits weak edges, so it was required to keep {format_list(map(' -> '.join, edges))}."
    return source.with_options(options | {"require": [*knowledge.required, *edges]}), [note] if edges else []


def _replace_total(decomposition: EffectDecomposition, total: TotalEffect, is_direct: bool) -> EffectDecomposition:
    """Return `decomposition` with the effect `total`. With `is_direct`, that is also the natural direct effect."""
    own_total, *natural_effects = decomposition.effects
    effects = (total.effect, total.effect, Interval(0, 0)) if is_direct else (total.effect, *natural_effects)
    errors = dict(decomposition.standard_errors)
    if total.standard_error is not None:
        errors |= dict.fromkeys(EFFECT_NAMES[: 1 + is_direct], total.standard_error)
    # The two estimates of the total differ by noise, which must not be reported as an interaction.
    discrepancy = abs(own_total.midpoint - total.effect.midpoint) if own_total else 0.0
    interaction_error = decomposition.interaction_error + discrepancy / Z_95
    return replace(decomposition, effects=effects, standard_errors=errors, interaction_error=interaction_error)


def _build_analysis(
    source: ModelSource,
    query: MediationQuery,
    candidates: CandidateGraphs,
    graphs: Sequence[Graph],
    decompositions: Sequence[EffectDecomposition],
    estimator: str | None,
    totals_disagree: bool = False,
) -> MediationAnalysis:
    decomposition, graphs_disagree = _aggregate_decompositions(decompositions)
    graphs_disagree |= totals_disagree
    identification_note = "" if source.scm else _describe_identification_failure(graphs, query)
    notes = [
        identification_note,
        *_describe_inactive_mediators(graphs, query),
        *decomposition.diagnostics,
        *candidates.notes,
        candidates.orientation_hint if graphs_disagree else "",
    ]
    intervals = {
        name: compute_normal_interval(effect, decomposition.standard_errors[name])
        for name, effect in zip(EFFECT_NAMES, decomposition.effects, strict=True)
        if source.dataset and effect and name in decomposition.standard_errors
    }
    return MediationAnalysis(
        decomposition,
        confidence_intervals=intervals,
        is_natural_identified=not identification_note and all(decomposition.effects[1:]),
        estimator=estimator,
        undirected_edges=candidates.undirected_edges if graphs_disagree else (),
        notes=tuple(dict.fromkeys(filter(None, notes))),
    )


def _aggregate_decompositions(decompositions: Sequence[EffectDecomposition]) -> tuple[EffectDecomposition, bool]:
    """Return the hull of each effect over the graphs, and whether the graphs disagree."""
    labels = list(decompositions[0].controlled)
    rows = [(*row.effects, *map(row.controlled.get, labels)) for row in decompositions]
    scale = max((abs(endpoint) for row in rows for effect in filter(None, row) for endpoint in effect), default=0)
    errors = {
        name: max(row.standard_errors[name] for row in decompositions)
        for name in EFFECT_NAMES
        if all(name in row.standard_errors for row in decompositions)
    }
    column_errors = [errors.get(name, 0.0) for name in EFFECT_NAMES] + [0.0] * len(labels)
    aggregates = [
        (None, any(column)) if None in column else aggregate_over_graphs(column, standard_error, scale=scale)
        for column, standard_error in zip(zip(*rows, strict=True), column_errors, strict=True)
    ]
    hulls, disagreements = zip(*aggregates, strict=True)
    notes = tuple(dict.fromkeys(note for row in decompositions for note in row.diagnostics))
    adjustment_sets = {row.adjustment_set for row in decompositions}
    adjustment_set = adjustment_sets.pop() if len(adjustment_sets) == 1 else None
    if adjustment_set:
        notes += (f"They are adjusted for {format_list(adjustment_set)}.",)
    effects, controlled = hulls[: len(EFFECT_NAMES)], dict(zip(labels, hulls[len(EFFECT_NAMES) :], strict=True))
    interaction_error = max(row.interaction_error for row in decompositions)
    return EffectDecomposition(effects, controlled, errors, notes, adjustment_set, interaction_error), any(
        disagreements
    )


def _describe_identification_failure(graphs: Sequence[Graph], query: MediationQuery) -> str:
    """Return why the first graph that does not identify the natural effects fails, or "" if all identify them."""
    roles = query.contrast.treatment, query.mediators, query.contrast.outcome.name
    for graph in graphs:
        if cause := describe_nonidentifiability(graph, *roles):
            remedy = "An SCM would determine them"
            if witnesses := find_recanting_witnesses(graph, *roles):
                remedy += f", and so would naming {format_list(witnesses)} among the mediators"
            return f"The natural effects are not identified, even by experiment: {cause}. {remedy}."
    return ""


def _describe_inactive_mediators(graphs: Sequence[Graph], query: MediationQuery) -> list[str]:
    treatment, outcome = query.contrast.treatment, query.contrast.outcome.name
    return [
        f"{name} is on no causal path from {treatment} to {outcome}, so it mediates nothing."
        for name in query.mediators
        if not any(name in query.find_intermediate_nodes(graph) for graph in graphs)
    ]
