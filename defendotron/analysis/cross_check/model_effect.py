"""Our estimators and DoWhy's on simulated data, compared with the exact effect in the data-generating model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import hypot
from typing import NamedTuple

import numpy as np

from causal.exceptions import InvalidParameterError
from causal.formatting import format_list
from causal.graphs.adjustment import find_optimal_adjustment_set
from causal.networks.smoothing import format_gap_advice
from causal.syntax.identifiers import to_state_label
from causal.syntax.query_parser import Event
from defendotron.analysis.cross_check.comparison import Comparison
from defendotron.analysis.cross_check.estimates import AGREEMENT_TOLERANCE, EstimatorComparison
from defendotron.analysis.cross_check.identification import compare_identification
from defendotron.analysis.model_effects import analyze_scm_effect
from defendotron.models.sources import ModelSource
from structure.effects.dowhy_estimators import run_dowhy_estimators
from structure.effects.estimand import Contrast
from structure.effects.estimation import compute_naive_difference, estimate_effect
from structure.effects.plug_in import compute_model_effect
from structure.effects.sample import EstimationSample
from structure.effects.selection import (
    ADJUSTMENT_METHODS,
    ASSUMPTION_METHODS,
    EstimationStrategy,
    Method,
    iter_assumption_strategies,
    iter_subgroup_adjustment_sets,
    select_adjustment_strategy,
    select_strategy,
)
from structure.stats.design_matrix import get_column_values
from structure.tables.contingency import Counts
from structure.tables.dataset import Dataset

_MAX_ADJUSTMENT_SETS = 6
_MONTE_CARLO_SAMPLES = 1_000_000


class CrossCheckAnalysis(NamedTuple):
    """The exact effect, which is the LATE if `is_late`, and the estimates of it."""

    exact: float
    is_late: bool
    naive: float
    naive_agrees: bool
    estimates: list[EstimatorComparison]
    comparisons: list[Comparison]


class _ExactEffect(NamedTuple):
    """The model's effect. It has a standard error if it is computed by Monte Carlo."""

    value: float
    standard_error: float = 0.0

    def compare(self, estimate: EstimatorComparison) -> Comparison:
        lower, upper = estimate.bounds or (estimate.value or 0.0,) * 2
        difference = float(np.max([lower - self.value, self.value - upper, 0]))
        tolerance = self.compute_tolerance(estimate.standard_error)
        subject = f"{estimate.method} estimate"
        subject += f", adjusted for {format_list(estimate.adjusted_for, max_items=3)}" if estimate.adjusted_for else ""
        return Comparison("effect", subject, estimate.library, difference, tolerance, difference <= tolerance)

    def compute_tolerance(self, standard_error: float) -> float:
        return AGREEMENT_TOLERANCE * hypot(standard_error, self.standard_error) + 1e-9 * abs(self.value)


def compare_estimators(
    model: ModelSource, data: ModelSource, contrast: Contrast, assume: str | None, seed: int
) -> CrossCheckAnalysis:
    """Return every applicable estimate from `data`, under its specified graph, beside the exact effect in `model`."""
    strategies, dataset = _list_strategies(data, contrast, assume), data.counts.dataset
    if is_late := strategies[0].method == Method.COMPLIERS:
        exact = _compute_exact_late(model, dataset, contrast, strategies[0].auxiliary_variables[0], seed)
    else:
        exact = _compute_exact_effect(model, contrast, seed)
    identification, dowhy_set = compare_identification(data.graph, contrast, strategies[0])
    estimates = list(_run_estimators(data.counts, strategies, dowhy_set, contrast, assume, seed))
    comparisons = list(map(exact.compare, estimates))
    estimates = [
        replace(estimate, agrees=result.agrees) for estimate, result in zip(estimates, comparisons, strict=True)
    ]
    naive = compute_naive_difference(dataset, contrast, is_linear=assume == "linear")
    min_error = min(estimate.standard_error for estimate in estimates)
    naive_agrees = abs(naive - exact.value) <= exact.compute_tolerance(min_error)
    return CrossCheckAnalysis(exact.value, is_late, naive, naive_agrees, estimates, identification + comparisons)


def _list_strategies(data: ModelSource, contrast: Contrast, assume: str | None) -> list[EstimationStrategy]:
    """Return the preferred strategy, followed by the others that the graph of `data` permits."""
    graph, counts = data.graph.project_latents(), data.counts
    preferred = select_strategy(counts, graph, contrast, assume)
    strategies = [preferred]
    if preferred.method in ADJUSTMENT_METHODS:
        adjustment_sets = list(islice(iter_subgroup_adjustment_sets(graph, contrast), _MAX_ADJUSTMENT_SETS))
        if not contrast.subgroup:
            optimal_set = find_optimal_adjustment_set(graph, contrast.treatment, contrast.outcome.name)
            adjustment_sets += [] if optimal_set is None else [tuple(sorted(optimal_set))]
        strategies += [select_adjustment_strategy(counts, contrast, names, assume) for names in adjustment_sets]
    if assume == "linear" and preferred.method != Method.NO_PATH:
        strategies += iter_assumption_strategies(graph, contrast, assume)
        if preferred.method not in ADJUSTMENT_METHODS and contrast.treatment not in counts.dataset.continuous_columns:
            strategies.append(select_strategy(counts, graph, contrast))
    return list(dict.fromkeys(strategies))


def _run_estimators(
    counts: Counts,
    strategies: Sequence[EstimationStrategy],
    dowhy_set: tuple[str, ...] | None,
    contrast: Contrast,
    assume: str | None,
    seed: int,
) -> Iterator[EstimatorComparison]:
    """Yield our estimate by each strategy, and DoWhy's by the first strategy and with its own adjustment set."""
    estimates = {strategy: estimate_effect(counts, strategy, contrast, seed=seed) for strategy in strategies}
    yield from (EstimatorComparison.from_native(*item, agrees=True) for item in estimates.items())
    dowhy_strategies = [strategies[0]] if strategies[0].method in (*ADJUSTMENT_METHODS, *ASSUMPTION_METHODS) else []
    if strategies[0].method in ADJUSTMENT_METHODS and dowhy_set not in (None, strategies[0].adjustment_set):
        dowhy_strategies.append(select_adjustment_strategy(counts, contrast, dowhy_set or (), assume))
    for strategy in dowhy_strategies:
        estimate = estimates.get(strategy) or estimate_effect(counts, strategy, contrast, seed=seed)
        if estimate.effect.value is not None:
            sample = EstimationSample.from_dataset(counts.dataset, contrast, strategy.names)
            for method, value, error in run_dowhy_estimators(sample, strategy, estimate.standard_error or 0.0):
                yield EstimatorComparison("dowhy", method, strategy.adjustment_set, value, None, error, agrees=True)


def _compute_exact_effect(model: ModelSource, contrast: Contrast, seed: int) -> _ExactEffect:
    if model.network is None:
        analysis = analyze_scm_effect(model, contrast, None, _MONTE_CARLO_SAMPLES, seed)
        return _ExactEffect(analysis.effect.value or 0.0, analysis.standard_error or 0.0)
    effect = compute_model_effect(model.network, contrast).effect
    advice = format_gap_advice("determine it", model.network.can_smooth)
    return _ExactEffect(effect.require_value("The model's own effect", advice))


def _compute_exact_late(
    model: ModelSource, dataset: Dataset, contrast: Contrast, instrument: str, seed: int
) -> _ExactEffect:
    """An SCM determines the compliers. A network does not, so its LATE is the Wald ratio, which assumes no defiers."""
    treatment, (lower, upper) = contrast.treatment, _get_instrument_levels(dataset, instrument)
    first_stage_contrast = Contrast(instrument, upper, lower, Event(treatment, contrast.treated), contrast.subgroup)
    first_stage = _compute_exact_effect(model, first_stage_contrast, seed).value
    if model.scm is None:
        reduced_form = _compute_exact_effect(model, replace(first_stage_contrast, outcome=contrast.outcome), seed).value
        return _ExactEffect(reduced_form / first_stage)
    from causal.scm.inference import evaluate_contrast

    assignments = zip(contrast.levels, (upper, lower) if first_stage > 0 else (lower, upper), strict=True)
    evidence = [Event(treatment, level, ((instrument, state),)) for level, state in assignments]
    evidence += [Event(name, state) for name, state in contrast.subgroup.items()]
    treated, control = (replace(contrast.outcome, world=((treatment, level),)) for level in contrast.levels)
    late = evaluate_contrast(model.scm, treated, control, evidence, samples=_MONTE_CARLO_SAMPLES, seed=seed)
    return _ExactEffect(late.value, late.standard_error or 0.0)


def _get_instrument_levels(dataset: Dataset, instrument: str) -> list[str]:
    values = np.unique(get_column_values(dataset, instrument))
    if len(values) != 2:
        message = f"The compliers are a single population only if the instrument {instrument} is binary."
        raise InvalidParameterError(message, {"assume": "linear"})
    if instrument in dataset.continuous_columns:
        return sorted(map(to_state_label, values))
    return sorted(dataset.variables[instrument].states[code] for code in values)
