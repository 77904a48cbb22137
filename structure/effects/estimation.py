"""Dispatch from an estimation strategy to its estimator."""

from dataclasses import replace

import numpy as np

from causal.diagnostics import format_parameter
from causal.formatting import format_count, format_list, format_number
from causal.interval import Interval
from structure.effects.contrasts import estimate_contrast
from structure.effects.cross_fitting import EstimationOptions
from structure.effects.dose_response import estimate_dose_response
from structure.effects.estimand import Contrast
from structure.effects.estimate import EffectEstimate
from structure.effects.folds import FoldedSample
from structure.effects.frontdoor import estimate_linear_frontdoor, estimate_regression_frontdoor
from structure.effects.instrumental_variables import estimate_late, estimate_two_stage_least_squares
from structure.effects.outcomes import Scorer
from structure.effects.plug_in import estimate_plug_in_effect
from structure.effects.sample import EstimationSample
from structure.effects.selection import EstimationStrategy, Method, is_continuous_contrast
from structure.tables.contingency import Counts
from structure.tables.dataset import Dataset, to_int_if_integral


def estimate_effect(
    counts: Counts,
    strategy: EstimationStrategy,
    contrast: Contrast,
    pseudo_count: float = 0.0,
    seed: int = 0,
    point_only: bool = False,
) -> EffectEstimate:
    """Return the estimate of `contrast` by `strategy`. `point_only` skips the bootstrap and gradient boosting."""
    dataset, adjustment_set = counts.dataset, strategy.adjustment_set or ()
    if strategy.graph is not None:
        rng = None if point_only else np.random.default_rng(seed)
        estimate = estimate_plug_in_effect(counts, strategy.graph, contrast, pseudo_count, rng)
        estimate = replace(estimate, description=_describe_plug_in(dataset, strategy, contrast, pseudo_count))
        if strategy.adjustment_set is None and estimate.effect.value is not None and not estimate.diagnostics:
            return replace(estimate, diagnostics=("The graph and these data still determine a single value.",))
        return estimate
    if strategy.method in (Method.ADJUSTMENT, Method.DOUBLY_ROBUST):
        required = [contrast.outcome.name, *dataset.missing_at_random.intersection(adjustment_set)]
        folded = FoldedSample.from_table(dataset, [contrast.treatment], required, seed)
        return estimate_contrast(Scorer(folded, adjustment_set, EstimationOptions(boost=not point_only)), contrast)
    sample = EstimationSample.from_dataset(dataset, contrast, strategy.names)
    estimate = _estimate_from_sample(sample, strategy)
    if pseudo_count and strategy.method != Method.NO_PATH:
        note = f"{format_parameter('prior')} smooths CPTs, and has no effect on this estimate."
        estimate = replace(estimate, diagnostics=(*estimate.diagnostics, note))
    return _report_excluded_rows(estimate, sample, dataset)


def compute_naive_difference(dataset: Dataset, contrast: Contrast, is_linear: bool = False) -> float:
    """Return the unadjusted difference in mean outcome between the treated level and the control level."""
    sample = EstimationSample.from_dataset(dataset, contrast)
    if is_continuous_contrast(dataset, contrast):
        return estimate_dose_response(sample, (), is_linear or contrast.per_unit).effect.lower
    sample.check_arms()
    treated, control = (sample.compute_mean(sample.outcome, mask) for mask in sample.arm_masks)
    return treated - control


def describe_no_causal_path(contrast: Contrast) -> str:
    """Return the sentence that explains an effect that is 0 by the graph."""
    return f"The graph has no directed path from {contrast.treatment} to {contrast.outcome.name}, so the effect is 0."


def describe_no_adjustment_set(contrast: Contrast) -> str:
    """Return the sentence that says that the effect has no adjustment set."""
    return f"No observed variables block every backdoor path from {contrast.treatment} to {contrast.outcome.name}."


def _estimate_from_sample(sample: EstimationSample, strategy: EstimationStrategy) -> EffectEstimate:
    adjustment_set = strategy.adjustment_set or ()
    match strategy.method:
        case Method.NO_PATH:
            zero, mean = Interval.from_point(0), Interval.from_point(sample.compute_population_mean(sample.outcome))
            return EffectEstimate(zero, mean, mean, zero, 0.0, describe_no_causal_path(sample.contrast))
        case Method.FRONT_DOOR:
            return estimate_regression_frontdoor(sample, strategy.auxiliary_variables, adjustment_set)
        case Method.LINEAR_FRONT_DOOR:
            return estimate_linear_frontdoor(sample, strategy.auxiliary_variables, adjustment_set)
        case Method.INSTRUMENT:
            return estimate_two_stage_least_squares(sample, strategy.auxiliary_variables, adjustment_set)
        case Method.COMPLIERS:
            return estimate_late(sample, strategy.auxiliary_variables[0], adjustment_set)
    return estimate_dose_response(sample, adjustment_set, is_linear=strategy.method == Method.LINEAR_REGRESSION)


def _report_excluded_rows(estimate: EffectEstimate, sample: EstimationSample, dataset: Dataset) -> EffectEstimate:
    """Return `estimate` with its row count and a diagnostic, if `sample` excludes rows of `dataset`."""
    if not sample.excluded_count or estimate.confidence_interval == Interval.from_point(0):
        return estimate
    names = format_list((name for name in sample.dataset.variables if dataset.report.blank.get(name)), "or")
    note = (
        f"This excludes {format_count(sample.excluded_count, 'row')} with a missing value in {names}, and weights the "
        "others by their inverse probability of being complete."
    )
    row_count = to_int_if_integral(dataset.row_count - sample.excluded_count)
    return replace(estimate, diagnostics=(*estimate.diagnostics, note), row_count=row_count)


def _describe_plug_in(dataset: Dataset, strategy: EstimationStrategy, contrast: Contrast, pseudo_count: float) -> str:
    if strategy.adjustment_set is None:
        description = describe_no_adjustment_set(contrast)
    elif strategy.adjustment_set:
        description = f"Adjusted for {format_list(strategy.adjustment_set)}."
    else:
        description = "No adjustment is needed."
    if strategy.auxiliary_variables and strategy.method == Method.BOUNDS:
        description += (
            f" A binned variable blocks no path, so {format_list(strategy.auxiliary_variables)} can be used only with "
            f"{format_parameter('assume', 'linear')}."
        )
    if strategy.graph and any(dataset.report.blank.get(name) for name in strategy.graph.nodes):
        description += " The CPTs are fitted by EM, which uses the rows with missing values too."
    if pseudo_count:
        description += f" Each CPT entry has a pseudo-count of {format_number(pseudo_count)}."
    return description
