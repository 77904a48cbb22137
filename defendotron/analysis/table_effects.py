"""An effect in a dataset, estimated under each candidate graph or adjustment set."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, NotIdentifiableError, ResourceLimitError
from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.interval import Interval, compute_hull
from defendotron.analysis.effect_aggregation import EffectAnalysis, describe_unused_assumption
from defendotron.analysis.effect_diagnostics import find_unstable_edges
from defendotron.models.candidate_graphs import CandidateGraphs
from defendotron.models.estimands import Estimand
from defendotron.models.estimator_selection import EstimatorChoice
from defendotron.models.sources import ModelSource
from structure.effects.contrasts import estimate_contrast
from structure.effects.estimand import Contrast, choose_treatment_values, format_level_parameters
from structure.effects.estimate import EffectEstimate
from structure.effects.estimation import compute_naive_difference, describe_no_adjustment_set, estimate_effect
from structure.effects.plug_in import compute_observational_difference
from structure.effects.sample import compute_outcome_scale, compute_outcome_values
from structure.effects.selection import (
    ASSUMPTION_METHODS,
    EstimationStrategy,
    Method,
    is_continuous_contrast,
    select_adjustment_strategy,
    select_strategy,
)
from structure.tables.contingency import Counts
from structure.tables.dataset import MISSING_CODE, Dataset

_ESTIMATOR_FAMILIES = {Method.ADJUSTMENT: "aipw", Method.DOUBLY_ROBUST: "aipw", Method.NO_PATH: "network"}


def analyze_data_effect(
    source: ModelSource,
    choice: EstimatorChoice,
    candidates: CandidateGraphs,
    contrast: Contrast,
    assume: str | None,
    seed: int,
) -> EffectAnalysis:
    """Return the estimates by the shared `choice` if it has an adjustment set, and otherwise under `candidates`."""
    dataset, estimand = source.counts.dataset, choice.estimand
    values, outcome_range = compute_outcome_values(dataset, contrast.outcome)
    notes = describe_unused_assumption(assume)
    if estimand and assume != "linear" and not is_continuous_contrast(dataset, contrast):
        strategies, estimates = _estimate_by_adjustment(source, choice, contrast, seed)
    else:
        strategies = _select_strategies(source, estimand, candidates, contrast, assume)
        if strategies[0].method in ASSUMPTION_METHODS:
            notes = _describe_nonparametric_effect(source, contrast)
        elif any(strategy.method == Method.LINEAR_REGRESSION for strategy in strategies):
            notes = ()
        estimates = _run_strategies(source, strategies, contrast, seed)
    if contrast.per_unit and any(estimate.is_nonlinear for estimate in estimates):
        contrast = _build_quartile_contrast(dataset, contrast)
        estimates = _run_strategies(source, strategies, contrast, seed)
        notes += (
            f"The effect of {contrast.treatment} is nonlinear, so its quartiles are compared. Choose other values with "
            f"{format_level_parameters()}, or pass {format_parameter('assume', 'linear')} for one slope.",
        )
    is_observed = dataset.codes[contrast.outcome.name] != MISSING_CODE
    naive = _compute_naive_effect(source, strategies[0], contrast, assume)
    unstable_edges, stability_notes = find_unstable_edges(source, candidates, contrast, seed)
    return EffectAnalysis(
        contrast,
        candidates,
        strategies,
        estimates,
        unadjusted=naive,
        scale=compute_outcome_scale(values[is_observed], source.counts.weights[is_observed], outcome_range),
        is_risk=outcome_range == Interval(0, 1) and bool(np.isin(values[is_observed], (0, 1)).all()),
        notes=notes + _describe_other_levels(dataset, contrast) + stability_notes,
        estimator="network" if strategies[0].graph else _ESTIMATOR_FAMILIES.get(strategies[0].method, "regression"),
        unstable_edges=unstable_edges,
    )


def _estimate_by_adjustment(
    source: ModelSource, choice: EstimatorChoice, contrast: Contrast, seed: int
) -> tuple[list[EstimationStrategy], list[EffectEstimate]]:
    """Return a strategy and an estimate per adjustment set. The interval-only sets widen the first interval."""
    assert choice.estimand is not None
    estimand, strategies, estimates = choice.estimand, [], []
    aipw_estimates = {
        scorer: estimate_contrast(scorer, contrast)
        for scorer in (*estimand.distinct_scorers, *estimand.interval_only_scorers)
    }
    graphs = estimand.source_graphs.graphs if estimand.source_graphs and choice.estimator == "network" else ()
    for scorer, graph in zip_longest(estimand.scorers, graphs):
        method = Method.DOUBLY_ROBUST if scorer.nuisance.cells is None else Method.ADJUSTMENT
        strategy, estimate = EstimationStrategy(method, scorer.adjustment_set), aipw_estimates[scorer]
        if graph is not None:
            strategy, estimate = _estimate_by_network(source, graph, strategy, estimate, contrast, seed)
        strategies.append(strategy)
        estimates.append(estimate)
    other_intervals = [aipw_estimates[scorer].confidence_interval for scorer in estimand.interval_only_scorers]
    estimates[0] = _widen_confidence_interval(estimates[0], other_intervals)
    return strategies, estimates


def _estimate_by_network(
    source: ModelSource,
    graph: Graph,
    aipw_strategy: EstimationStrategy,
    aipw: EffectEstimate,
    contrast: Contrast,
    seed: int,
) -> tuple[EstimationStrategy, EffectEstimate]:
    """Return the network's effect, which `decide` uses too, with a confidence interval as wide as that of `aipw`."""
    pseudo_count, adjustment_set = source.fit_options.pseudo_count, aipw_strategy.adjustment_set
    has_missing_values = not source.counts.incomplete_columns.isdisjoint([*contrast.names, *aipw_strategy.names])
    is_smoothed = bool(pseudo_count) or has_missing_values
    if contrast.on_treated and not is_smoothed:
        return aipw_strategy, aipw
    strategy = EstimationStrategy(Method.FITTED, adjustment_set, graph=graph.project_latents())
    estimate = estimate_effect(source.counts, strategy, contrast, pseudo_count, seed, point_only=not is_smoothed)
    assert aipw.confidence_interval is not None
    if not is_smoothed:
        shifts = np.subtract(tuple(estimate.effect), tuple(aipw.effect))
        if np.abs(shifts).max() <= 1e-9 * aipw.confidence_interval.width:
            return aipw_strategy, aipw
        method = f"Adjusting for {format_list(adjustment_set)}" if adjustment_set else "The difference between the arms"
        estimate = replace(
            estimate,
            confidence_interval=Interval(*np.add(tuple(aipw.confidence_interval), shifts).tolist()),
            standard_error=aipw.standard_error,
            model_based=aipw.model_based,
            description=f"This is the effect in the fitted Bayesian network. {method} gives {aipw.effect}.",
        )
    is_learned = source.specified_graph is None
    return strategy, _widen_confidence_interval(estimate, [aipw.confidence_interval] if is_learned else [])


def _widen_confidence_interval(estimate: EffectEstimate, others: Sequence[Interval | None]) -> EffectEstimate:
    intervals = list(filter(None, [estimate.confidence_interval, *others]))
    return replace(estimate, confidence_interval=compute_hull(intervals) if intervals else None)


def _select_strategies(
    source: ModelSource, estimand: Estimand | None, candidates: CandidateGraphs, contrast: Contrast, assume: str | None
) -> list[EstimationStrategy]:
    counts, roles = source.counts, source.roles
    if estimand is None or (source.specified_graph and not roles.pre_treatment):
        strategies = [select_strategy(counts, graph, contrast, assume) for graph in candidates.graphs]
        if roles.estimator == "network":
            return list(map(_to_plug_in_strategy, strategies, candidates.graphs))
        if roles.requires_scores and strategies[0].method != Method.NO_PATH and estimand is None:
            message = f"{describe_no_adjustment_set(contrast)} The AIPW estimator requires such an adjustment set."
            raise NotIdentifiableError(message, {"estimator": "auto"})
        return strategies
    if roles.propensity or roles.outcome_model is not None or roles.propensity_model is not None:
        raise InvalidParameterError(
            f"The effect of a continuous treatment, or with {format_parameter('assume', 'linear')}, is estimated by a "
            f"regression, which takes neither {format_parameter('propensity')} nor a learner. Compare two states or "
            "bins of the treatment."
        )
    return [select_adjustment_strategy(counts, contrast, scorer.adjustment_set, assume) for scorer in estimand.scorers]


def _to_plug_in_strategy(strategy: EstimationStrategy, graph: Graph) -> EstimationStrategy:
    if strategy.graph or strategy.method == Method.NO_PATH:
        return strategy
    return EstimationStrategy(Method.FITTED, strategy.adjustment_set, graph=graph.project_latents())


def _describe_nonparametric_effect(source: ModelSource, contrast: Contrast) -> tuple[str, ...]:
    """Return a note of the effect without `assume`. Computing it also tests the instrumental inequality."""
    if is_continuous_contrast(source.counts.dataset, contrast):
        return ()
    strategy, pseudo_count = select_strategy(source.counts, source.graph, contrast), source.fit_options.pseudo_count
    try:
        effect = estimate_effect(source.counts, strategy, contrast, pseudo_count, point_only=True).effect
    except ResourceLimitError:
        return ()
    return (f"Without that assumption, the ATE is {'anywhere from ' * bool(effect.bounds)}{effect}.",)


def _run_strategies(
    source: ModelSource, strategies: Sequence[EstimationStrategy], contrast: Contrast, seed: int
) -> list[EffectEstimate]:
    """Return an estimate per strategy. Equal strategies are run once."""
    pseudo_count, dataset = source.fit_options.pseudo_count, source.counts.dataset
    covariates = {name for strategy in strategies for name in strategy.adjustment_set or ()}
    counts = Counts(dataset.detailed) if dataset.detailed and covariates - dataset.variables.keys() else source.counts
    estimates = {
        strategy: estimate_effect(counts, strategy, contrast, pseudo_count, seed)
        for strategy in dict.fromkeys(strategies)
    }
    return [estimates[strategy] for strategy in strategies]


def _build_quartile_contrast(dataset: Dataset, contrast: Contrast) -> Contrast:
    lower, upper = dataset.compute_quantiles(contrast.treatment, [0.25, 0.75])
    if lower == upper:
        lower, upper = dataset.compute_quantiles(contrast.treatment, [0, 1])
    treated, control = choose_treatment_values(contrast.treatment, upper, lower)
    return replace(contrast, treated=treated, control=control, per_unit=False)


def _compute_naive_effect(
    source: ModelSource, strategy: EstimationStrategy, contrast: Contrast, assume: str | None
) -> Interval | None:
    """Return the naive difference. With missing values or pseudo-counts, it comes from the same CPTs as the effect."""
    graph, is_smoothed = strategy.graph, source.fit_options.pseudo_count or source.counts.incomplete_columns
    if graph is not None and is_smoothed and not graph.bidirected_edges and strategy.adjustment_set is not None:
        return compute_observational_difference(source.fit_model(graph), contrast)
    return Interval.from_point(compute_naive_difference(source.counts.dataset, contrast, is_linear=assume == "linear"))


def _describe_other_levels(dataset: Dataset, contrast: Contrast) -> tuple[str, ...]:
    levels = [state for state in dataset.variables[contrast.treatment].states if state not in contrast.levels]
    if not levels or is_continuous_contrast(dataset, contrast):
        return ()
    return (f"{contrast.treatment} can also be {format_list(levels, 'or')}. Choose with {format_level_parameters()}.",)
