"""An effect in a given model: by the truncated factorization in a network, and by intervention in an SCM."""

from dataclasses import replace
from typing import Any

import numpy as np

from causal.exceptions import (
    InvalidParameterError,
    NotIdentifiableError,
    ResourceLimitError,
    ZeroProbabilityEvidenceError,
)
from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.interval import Interval
from causal.syntax.query_parser import Event, ParsedQuery
from defendotron.analysis.effect_aggregation import EffectAnalysis, describe_unused_assumption
from defendotron.models.candidate_graphs import CandidateGraphs
from defendotron.models.sources import ModelSource
from structure.effects.estimand import Contrast, build_outcome_factor
from structure.effects.estimate import EffectEstimate
from structure.effects.estimation import describe_no_adjustment_set, describe_no_causal_path, estimate_effect
from structure.effects.plug_in import compute_model_effect, compute_observational_difference
from structure.effects.selection import (
    EstimationStrategy,
    Method,
    build_assumption_error,
    iter_assumption_strategies,
    iter_subgroup_adjustment_sets,
)
from structure.tables.contingency import Counts
from structure.tables.dataset import build_dataset

_POPULATION_SIZE = 1e15
"""A sample size at which sampling error is negligible."""


def analyze_network_effect(
    source: ModelSource, candidates: CandidateGraphs, contrast: Contrast, assume: str | None
) -> EffectAnalysis:
    """Return the exact effect in the network `source` under each of `candidates`."""
    strategies = [_select_model_strategy(graph, contrast) for graph in candidates.graphs]
    models = [source.fit_model(graph) for graph in candidates.graphs]
    estimates = [
        replace(compute_model_effect(model, contrast), description=_describe_adjustment(strategy, contrast))
        for model, strategy in zip(models, strategies, strict=True)
    ]
    notes = describe_unused_assumption(assume)
    if assume and candidates.graphs[0].project_latents().bidirected_edges and estimates[0].effect.bounds:
        strategy, estimate = _compute_probability_limit(source, contrast, assume)
        strategies, estimates, notes = [strategy], [estimate], ()
    values = build_outcome_factor(models[0], contrast.outcome).values
    naive, is_risk = compute_observational_difference(models[0], contrast), bool(np.isin(values, (0, 1)).all())
    return EffectAnalysis(contrast, candidates, strategies, estimates, naive, float(np.ptp(values)), is_risk, notes)


def analyze_scm_effect(
    source: ModelSource, contrast: Contrast, assume: str | None, samples: int | None, seed: int
) -> EffectAnalysis:
    """Return the effect in the SCM `source`, which has a standard error if it takes Monte Carlo `samples`."""
    from causal.scm.inference import evaluate_contrast, evaluate_query

    scm, treatment, outcome = source.scm, contrast.treatment, contrast.outcome
    assert scm is not None
    subgroup = [Event(name, state) for name, state in contrast.subgroup.items()]

    def compute_mean(target: Event, evidence: list[Event]) -> Interval:
        query = ParsedQuery((target,), tuple(evidence), is_expectation=target.state is None)
        return Interval.from_point(evaluate_query(scm, query, samples=samples, seed=seed).value)

    is_treated, is_control = (Event(treatment, level) for level in contrast.levels)
    population = [*subgroup, is_treated] if contrast.on_treated else subgroup
    treated, control = (replace(outcome, world=((treatment, level),)) for level in contrast.levels)
    difference = evaluate_contrast(scm, treated, control, population, samples=samples, seed=seed)
    try:
        naive = compute_mean(outcome, [*subgroup, is_treated]) - compute_mean(outcome, [*subgroup, is_control])
    except (ZeroProbabilityEvidenceError, NotIdentifiableError, ResourceLimitError, InvalidParameterError):
        # A level that can be set by intervention may be impossible, intractable or too rare for `samples` as evidence.
        naive = None
    strategy = _select_model_strategy(source.graph, contrast)
    estimate = EffectEstimate(
        Interval.from_point(difference.value),
        treated=compute_mean(treated, population),
        control=compute_mean(control, population),
        standard_error=difference.standard_error,
        description=_describe_adjustment(strategy, contrast),
    )
    is_risk = outcome.state is not None or (scm.is_discrete and source.variables[outcome.name].states == ("0", "1"))
    candidates, notes = CandidateGraphs((source.graph,)), describe_unused_assumption(assume)
    return EffectAnalysis(contrast, candidates, [strategy], [estimate], naive, 0, is_risk, notes)


def _select_model_strategy(graph: Graph, contrast: Contrast) -> EstimationStrategy:
    if contrast.outcome.name not in graph.descendants(contrast.treatment):
        return EstimationStrategy(Method.NO_PATH)
    return EstimationStrategy(Method.MODEL, next(iter_subgroup_adjustment_sets(graph, contrast), None))


def _describe_adjustment(strategy: EstimationStrategy, contrast: Contrast) -> str:
    if strategy.method == Method.NO_PATH:
        return describe_no_causal_path(contrast)
    if strategy.adjustment_set is None:
        return describe_no_adjustment_set(contrast)
    if strategy.adjustment_set:
        names = format_list(strategy.adjustment_set)
        return f"Adjusting for {names} blocks the backdoor paths that confound the naive difference."
    return "No adjustment is needed."


def _compute_probability_limit(
    source: ModelSource, contrast: Contrast, assume: str
) -> tuple[EstimationStrategy, EffectEstimate]:
    """Return the strategy that `assume` permits, and its estimate on the exact observational distribution."""
    strategy = next(iter_assumption_strategies(source.graph.project_latents(), contrast, assume), None)
    if strategy is None:
        raise build_assumption_error(contrast, assume)
    joint = source.compute_marginal(list(dict.fromkeys([*contrast.names, *strategy.names])))
    codes: Any = dict(zip(joint.variables, map(np.ravel, np.indices(joint.values.shape)), strict=True))
    variables = {name: source.variables[name] for name in codes}
    counts = Counts(build_dataset(variables, codes, joint.values.ravel() * _POPULATION_SIZE))
    return strategy, replace(estimate_effect(counts, strategy, contrast), confidence_interval=None, standard_error=None)
