"""Our estimate of an effect in a table, compared with the estimates of DoWhy on the same rows.

Estimates from the same rows are strongly correlated, so the standard error of their difference is far below that of
either. It is estimated by paired subsampling, the delete-d jackknife: every estimate is recomputed on the same subsets.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from math import hypot, sqrt

import numpy as np
from scipy.special import ndtr, stdtrit

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError
from causal.factors.factor import Array
from causal.formatting import format_count, format_list, format_number
from causal.interval import Interval
from defendotron.analysis.cross_check.comparison import CheckReport, Comparison
from defendotron.analysis.cross_check.estimates import AGREEMENT_TOLERANCE, MAX_ROWS, EstimatorComparison
from defendotron.analysis.cross_check.identification import compare_identification
from defendotron.analysis.cross_check.rows import sample_rows, sample_weights, select_complete_cases
from defendotron.analysis.effect_aggregation import EffectAnalysis
from defendotron.models.estimands import Estimand
from defendotron.models.sources import ModelSource
from structure.effects.contrasts import estimate_contrast
from structure.effects.dowhy_estimators import run_dowhy_estimators
from structure.effects.estimand import Contrast
from structure.effects.estimate import EffectEstimate
from structure.effects.estimation import estimate_effect
from structure.effects.folds import FoldedSample
from structure.effects.outcomes import Outcome, Scorer
from structure.effects.sample import EstimationSample
from structure.effects.selection import (
    ASSUMPTION_METHODS,
    EstimationStrategy,
    Method,
    is_continuous_contrast,
    select_adjustment_strategy,
)
from structure.progress import track_progress
from structure.stats.design_matrix import MAX_REGRESSION_CELLS, build_linear_terms
from structure.tables.contingency import Counts
from structure.tables.dataset import Dataset

SUBSAMPLE_COUNT = 30

_SUBSAMPLE_ROWS = 5_000
_MIN_ARM_ROWS = 250
"""A subsample has half of the rows, or `_SUBSAMPLE_ROWS` if that leaves this many in each arm."""

_NEGLIGIBLE_FRACTION = 0.05
"""The floor of the standard error of a difference, as a fraction of the standard error of our estimate."""


_Replicator = Callable[[Array], float]
"""Our estimate, as a function of the row weights of a subsample."""


def compare_table_estimates(
    source: ModelSource, analysis: EffectAnalysis, estimand: Estimand | None, assume: str | None, seed: int
) -> tuple[list[EstimatorComparison], CheckReport]:
    """Return our estimate in `analysis` and DoWhy's estimates, and the comparison of each of those with ours."""
    contrast, strategy, estimate = analysis.contrast, analysis.strategies[0], analysis.estimates[0]
    comparisons, dowhy_set = compare_identification(analysis.candidates.graphs[0], contrast, strategy)
    report = CheckReport(comparisons, [], {})
    if len(set(analysis.strategies)) > 1:
        report.notes.append("The candidate graphs imply several estimators, and only the first is checked.")
    scorer = estimand.scorers[0] if estimand else None
    table = scorer.nuisance.sample.table if scorer else source.counts.dataset
    dowhy_strategy, dataset, values = strategy, table, {}
    if strategy.adjustment_set is not None and strategy.method != Method.FRONT_DOOR:
        if strategy.method not in ASSUMPTION_METHODS:
            names = strategy.adjustment_set if dowhy_set is None else dowhy_set
            dowhy_strategy = select_adjustment_strategy(Counts(table), contrast, names, assume)
        dataset = _select_rows(table, contrast, strategy, dowhy_strategy.names, seed)
        values = _run_dowhy(dataset, contrast, dowhy_strategy)
    if not values:
        native = EstimatorComparison.from_native(strategy, estimate, agrees=True)
        report.skipped["effect: DoWhy's estimators"] = f"None corresponds to our method, {native.method}."
        return [native], report
    if "weighting" in values and "doubly robust" not in values:
        report.skipped["effect: DoWhy's doubly robust estimator"] = "It estimates only the ATE of a binary treatment."
    if dataset is not table:
        report.notes.append(
            f"The estimates use {dataset.row_count:,} of {format_count(table.row_count, 'row')}, because DoWhy "
            "requires complete cases that fit in memory. So ours can differ from the result of effect."
        )
    estimate, replicate = _fit_native(source, analysis, scorer, dataset, is_subset=dataset is not table, seed=seed)
    keep_whole = scorer is not None and scorer.nuisance.sample.is_weighted and not scorer.nuisance.sample.excluded_count
    replicates = _run_subsamples(dataset, contrast, replicate, dowhy_strategy, keep_whole, seed)
    # Student's t, at the tail probability of AGREEMENT_TOLERANCE, allows for the small number of subsamples.
    quantile = float(stdtrit(len(replicates) - 1, ndtr(AGREEMENT_TOLERANCE)))
    floor = _NEGLIGIBLE_FRACTION * (estimate.standard_error or 0) + 1e-9 * analysis.scale
    estimates = [EstimatorComparison.from_native(strategy, estimate, agrees=True)]
    for (method, value), column in zip(values.items(), replicates.T[1:], strict=True):
        tolerance = quantile * hypot(np.std(column - replicates[:, 0], ddof=1), floor)
        difference = _compute_distance(estimate.effect, value)
        comparison = Comparison("effect", f"{method} estimate", "dowhy", difference, tolerance, difference <= tolerance)
        if not comparison.agrees:
            is_close = partial(_is_within, estimate.effect, tolerance)
            explanation = _explain_difference(dataset, contrast, strategy, dowhy_strategy, method, is_close)
            comparison = replace(comparison, explanation=explanation)
        comparisons.append(comparison)
        covariates, error = dowhy_strategy.adjustment_set, float(np.std(column, ddof=1))
        estimates.append(EstimatorComparison("dowhy", method, covariates, value, None, error, comparison.agrees))
    return estimates, report


def _run_dowhy(
    dataset: Dataset, contrast: Contrast, strategy: EstimationStrategy, is_flexible: bool = False
) -> dict[str, float]:
    sample = EstimationSample.from_dataset(dataset, contrast, strategy.names)
    return {method: value for method, value, _ in run_dowhy_estimators(sample, strategy, 0, is_flexible)}


def _fit_native(
    source: ModelSource, analysis: EffectAnalysis, scorer: Scorer | None, dataset: Dataset, is_subset: bool, seed: int
) -> tuple[EffectEstimate, _Replicator]:
    """Return our estimate on `dataset`, which is that of `analysis` unless `is_subset`, and its replicator."""
    contrast, strategy, estimate = analysis.contrast, analysis.strategies[0], analysis.estimates[0]
    if scorer is not None and strategy.method in (Method.ADJUSTMENT, Method.DOUBLY_ROBUST):
        if is_subset:
            sample = FoldedSample.from_table(dataset, [contrast.treatment], (), seed)
            estimate = estimate_contrast(scorer := Scorer(sample, strategy.names, scorer.nuisance.options), contrast)
        return estimate, _build_score_replicator(scorer, contrast)

    def refit(weights: Array, point_only: bool = True) -> EffectEstimate:
        counts = Counts(dataset.reweight(weights).select(dataset.variables))
        return estimate_effect(counts, strategy, contrast, source.fit_options.pseudo_count, seed, point_only)

    estimate = refit(dataset.weights, point_only=False) if is_subset else estimate
    return estimate, lambda weights: refit(weights).effect.midpoint


def _build_score_replicator(scorer: Scorer, contrast: Contrast) -> _Replicator:
    """Return the mean of the AIPW scores in a subsample. To first order, that is the estimate refitted on it."""
    scores, sample = scorer.get_scores(Outcome((contrast.outcome,))), scorer.nuisance.sample
    table, rows, all_rows = sample.table, sample.get_table_rows(), slice(None)
    treated, control = contrast.get_level_indices(table.variables)
    if contrast.on_treated:
        in_population, propensities = sample.actions == treated, scorer.nuisance.propensities
        odds = (sample.actions == control) * propensities[:, treated] * scorer.nuisance.get_inverse_weights(all_rows)
        terms = (in_population - odds) * (scores.outcomes - scores.predictions[:, control])
    else:
        in_population, matrix = np.ones(len(sample.actions), dtype=bool), scores.compute_scores(all_rows)
        terms = matrix[:, treated] - matrix[:, control]
    shares = sample.counts / table.weights[rows]
    for name, state in contrast.encode_subgroup(table.variables).items():
        shares = shares * (table.codes[name][rows] == state)
    return lambda weights: float(weights[rows] @ (shares * terms) / (weights[rows] @ (shares * in_population)))


def _compute_distance(effect: Interval, value: float) -> float:
    return float(np.max([effect.lower - value, value - effect.upper, 0]))


def _is_within(effect: Interval, tolerance: float, value: float) -> bool:
    return _compute_distance(effect, value) <= tolerance


def _select_rows(
    table: Dataset, contrast: Contrast, strategy: EstimationStrategy, dowhy_names: tuple[str, ...], seed: int
) -> Dataset:
    """Return the complete cases of the columns in use, up to what DoWhy can hold, or `table` if that is all of it."""
    names = {*contrast.names, *dowhy_names, *(strategy.graph.nodes if strategy.graph else strategy.names)}
    dataset = select_complete_cases(table, sorted(names))
    column_count = 2 * len(build_linear_terms(dataset, dowhy_names))
    dataset = sample_rows(dataset, min(MAX_ROWS, MAX_REGRESSION_CELLS // column_count), np.random.default_rng(seed))
    return dataset if dataset.row_count < table.row_count else table


def _run_subsamples(
    dataset: Dataset,
    contrast: Contrast,
    replicate: _Replicator,
    dowhy_strategy: EstimationStrategy,
    keep_whole: bool,
    seed: int,
) -> Array:
    """Return a row per subsample, of our estimate and DoWhy's, scaled to their variance on all of `dataset`.

    With `keep_whole`, a distinct row is one weighted observation, and not several independent ones.
    """
    unit_counts = np.ones(len(dataset.weights)) if keep_whole else dataset.weights
    sample, rng, total = (
        EstimationSample.from_dataset(dataset, contrast),
        np.random.default_rng(seed),
        unit_counts.sum(),
    )
    masks = [slice(None)] if is_continuous_contrast(dataset, contrast) else sample.arm_masks
    min_share = min(sample.weights[mask].sum() for mask in masks) / dataset.row_count
    size = int(min(total // 2, max(_SUBSAMPLE_ROWS, _MIN_ARM_ROWS / min_share)))
    replicates = []
    for _ in track_progress(range(SUBSAMPLE_COUNT), "Refitting on subsamples"):
        weights = sample_weights(unit_counts, size, rng) * (dataset.weights if keep_whole else 1)
        # A subsample can lack an arm, or a treatment value that the contrast names.
        with suppress(InvalidDataError, InvalidParameterError):
            values = _run_dowhy(dataset.reweight(weights), contrast, dowhy_strategy)
            row = [replicate(weights), *values.values()]
            replicates += [row] if np.isfinite(row).all() else []
    if len(replicates) < SUBSAMPLE_COUNT / 3:
        raise InvalidDataError(
            f"Only {len(replicates)} of {SUBSAMPLE_COUNT} subsamples of {format_count(size, 'row')} give every "
            "estimate, which is too few for the standard error of a difference. The table needs more rows in each arm."
        )
    return np.asarray(np.array(replicates) * sqrt(size / (total - size)))


def _explain_difference(
    dataset: Dataset,
    contrast: Contrast,
    strategy: EstimationStrategy,
    dowhy_strategy: EstimationStrategy,
    method: str,
    is_close: Callable[[float], bool],
) -> str | None:
    """Return the cause of a disagreement, if changing DoWhy's terms or its adjustment set removes it."""
    if dowhy_strategy.method == Method.REGRESSION:
        dowhy_strategy = dowhy_strategy._replace(method=Method.LINEAR_REGRESSION)
    if is_close(value := _run_dowhy(dataset, contrast, dowhy_strategy, is_flexible=True).get(method, np.nan)):
        return (
            "DoWhy's model is linear in the covariates, and is misspecified for this table. With the nonlinear terms "
            f"that a stepwise regression selects, it gives {format_number(value)}, which agrees."
        )
    if set(strategy.names) != set(dowhy_strategy.names):
        same_set = dowhy_strategy._replace(adjustment_set=strategy.adjustment_set)
        if is_close(value := _run_dowhy(dataset, contrast, same_set, is_flexible=True).get(method, np.nan)):
            return (
                f"Adjusted for our set, {format_list(strategy.names)}, DoWhy gives {format_number(value)}, which "
                "agrees. Both sets are valid in the graph, so the table may contradict the graph: test it by effect "
                f"with {format_parameter('refute', True)}."
            )
    if strategy.method == Method.REGRESSION:
        return "DoWhy's regression has one slope, so it is misspecified if the effect is nonlinear or heterogeneous."
    return None
