"""Checks of an estimated effect: the bootstrap stability of learned edges, refuters, and tests of the graph."""

from dataclasses import replace

from causal.diagnostics import format_parameter
from causal.formatting import format_count, format_list
from causal.graphs.adjustment import find_causal_nodes
from causal.graphs.admg import Edge
from defendotron.analysis.effect_aggregation import EffectAnalysis
from defendotron.models.candidate_graphs import CandidateGraphs
from defendotron.models.sources import ModelSource
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.edge_strength import bootstrap_edge_strength
from structure.discovery.options import DiscoveryOptions
from structure.effects.estimand import Contrast
from structure.effects.refutation import MAX_REFUTED_ROWS, run_refuters
from structure.effects.selection import Method, iter_subgroup_adjustment_sets
from structure.tables.contingency import Counts
from structure.tables.dataset import Dataset

MAX_BOOTSTRAP_COST = 1e8
"""The limit on replicates times distinct rows times pairs of variables. It keeps the check to about two seconds."""

_MIN_REPLICATES, _MAX_REPLICATES = 10, 20
_MIN_STABLE_FREQUENCY = 0.75
_OVERHEAD_ROWS_PER_PAIR = 50_000
"""A search's fixed cost per pair of variables, as the number of rows that take as long to count."""


def find_unstable_edges(
    source: ModelSource, candidates: CandidateGraphs, contrast: Contrast, seed: int
) -> tuple[dict[str, float] | None, tuple[str, ...]]:
    """Return the bootstrap frequency of each unstable edge on which the effect depends, and notes.

    The frequencies are None if the graph is not learned, or if the bootstrap would exceed MAX_BOOTSTRAP_COST. In a
    wide dataset only the families at those edges are searched, which tests adjacency but not orientation.
    """
    discovery, dataset = candidates.discovery, source.counts.dataset
    if discovery is None:
        return None, ()
    edges = _find_relevant_edges(candidates, contrast) - set(discovery.knowledge.required)
    if not edges:
        return {}, ()
    knowledge, uses_all_columns = discovery.knowledge, _compute_replicate_count(dataset) >= _MIN_REPLICATES
    if not uses_all_columns:
        endpoints = {name for edge in edges for name in edge}
        families = endpoints.union(*(graph.parents(name) for graph in candidates.graphs for name in endpoints))
        if dataset.continuous_columns.keys() != dataset.variables.keys():
            dataset = replace(dataset, continuous_columns={})
        dataset, knowledge = dataset.select(sorted(families)), BackgroundKnowledge()
    if (replicate_count := _compute_replicate_count(dataset)) < _MIN_REPLICATES:
        parameter = format_parameter("bootstrap", 100)
        return None, (
            f"The edges were not bootstrapped, because the table is large. learn with {parameter} does that.",
        )
    counts, options = Counts(dataset), DiscoveryOptions.from_keywords(source.keywords)
    bootstrap = bootstrap_edge_strength(counts, discovery.method, knowledge, replicate_count, seed, options, workers=1)
    frequencies = []
    for edge in edges:
        if edge not in discovery.pdag.directed_edges:
            frequencies.append((bootstrap.get_strength(*edge), " -- ".join(sorted(edge))))
        elif uses_all_columns and contrast.treatment in edge:
            frequencies.append((bootstrap.get_direction(*edge), " -> ".join(edge)))
        else:
            frequencies.append((bootstrap.get_strength(*edge), " -> ".join(edge)))
    unstable = {label: frequency for frequency, label in sorted(frequencies) if frequency < _MIN_STABLE_FREQUENCY}
    if not unstable:
        return {}, ()
    labels = format_list((f"{label} ({frequency:.0%})" for label, frequency in unstable.items()), max_items=5)
    parameters = format_list(map(format_parameter, ("graph", "tiers", "before")), "or")
    return unstable, (
        f"The effect depends on unstable learned edges. Of {bootstrap.replicate_count} bootstrap replicates, only some "
        f"had {labels}. The confidence interval does not cover that. Give background knowledge with {parameters}.",
    )


def refute_effect(source: ModelSource, analysis: EffectAnalysis, seed: int) -> EffectAnalysis:
    """Return `analysis` with the results of DoWhy's refuters, and of independence tests if the graph is specified."""
    from structure.stats.independence import run_independence_tests

    dataset, contrast, notes = source.counts.dataset, analysis.contrast, list(analysis.notes)
    strategies = [
        strategy
        for strategy, estimate in zip(analysis.strategies, analysis.estimates, strict=True)
        if strategy.method != Method.NO_PATH and (estimate.model_based or estimate).effect.value is not None
    ]
    refutations, tests = [], None
    if strategies:
        refutations = list(run_refuters(dataset, strategies[0], contrast, source.fit_options.pseudo_count, seed))
        if dataset.row_count > MAX_REFUTED_ROWS:
            notes.append(f"The refuters ran on a sample of {format_count(MAX_REFUTED_ROWS, 'row')}.")
        if len(analysis.strategies) > 1:
            covariates = format_list(strategies[0].adjustment_set or ["nothing"])
            notes.append(f"The refuters ran under the graph that adjusts for {covariates}.")
    else:
        notes.append("DoWhy's refuters require a point estimate, so they were not run.")
    if analysis.candidates.is_learned:
        notes.append("The graph was learned from these data, so its independences were not tested on them.")
    else:
        tests = run_independence_tests(dataset, source.graph, contrast.names)
    return replace(analysis, refutations=tuple(refutations), independence_tests=tests, notes=tuple(notes))


def _compute_replicate_count(dataset: Dataset) -> int:
    cost = (len(dataset.weights) + _OVERHEAD_ROWS_PER_PAIR) * len(dataset.variables) ** 2 / 2
    return min(_MAX_REPLICATES, int(MAX_BOOTSTRAP_COST / cost))


def _find_relevant_edges(candidates: CandidateGraphs, contrast: Contrast) -> set[Edge]:
    """Return the edges that determine the adjustment set: those at the treatment, and those out of a covariate.

    Later edges of a causal path are irrelevant, because the estimator uses the outcome directly.
    """
    treatment, outcome = contrast.treatment, contrast.outcome.name
    edges: set[Edge] = set()
    for graph in candidates.graphs:
        causal_nodes, ancestors = find_causal_nodes(graph, treatment, outcome), graph.ancestors(outcome) | {outcome}
        edges |= {(treatment, child) for child in causal_nodes.intersection(graph.children(treatment))}
        edges |= {(parent, treatment) for parent in graph.parents(treatment)}
        for covariate in next(iter_subgroup_adjustment_sets(graph, contrast), ()):
            edges |= {(covariate, child) for child in ancestors.intersection(graph.children(covariate))}
    return edges - set(candidates.added_edges)
