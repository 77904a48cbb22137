"""The effect of one treatment level against another, from the scores."""

from dataclasses import replace

import numpy as np

from causal.interval import Interval
from causal.syntax.query_parser import Event
from structure.effects.diagnostics import describe_adjustment, describe_cautions, describe_violations
from structure.effects.estimand import Contrast
from structure.effects.estimate import EffectEstimate
from structure.effects.outcomes import Outcome, Scorer
from structure.effects.sample import build_empty_arm_error
from structure.tables.dataset import to_int_if_integral


def estimate_contrast(scorer: Scorer, comparison: Contrast) -> EffectEstimate:
    """Return the ATE, or the ATT, within the comparison's subgroup.

    Raises:
        InvalidDataError: No usable row has one of the two levels.
    """
    nuisance, scores = scorer.nuisance, scorer.get_scores(Outcome((comparison.outcome,)))
    sample = nuisance.sample
    arms = comparison.get_level_indices(sample.table.variables)
    evidence = [Event(*condition) for condition in comparison.subgroup.items()]
    values = scores.estimate_values(evidence, arms[0] if comparison.on_treated else None)
    for level, arm in zip(comparison.levels, arms, strict=True):
        if (
            not values.effective_sizes[arm]
            and (values.unsupported_shares[arm] < 1 or not comparison.on_treated)
            and (
                (nuisance.cells is not None and set(nuisance.adjustment_set) <= set(comparison.subgroup))
                or arm not in sample.actions
            )
        ):
            raise build_empty_arm_error(comparison, level)
    treated, control = np.eye(sample.action_count)[list(arms)]
    contrast = treated - control
    error = values.compute_standard_error(contrast)
    effect = values.compute_bounds(contrast).collapse_if_negligible(error, scale=scores.span.width)
    limits = scores.span - scores.span

    def build_estimate(effect: Interval, treated: Interval, control: Interval) -> EffectEstimate:
        lower, upper = values.compute_confidence_interval(contrast, effect)
        interval = Interval(max(lower, limits.lower), min(upper, limits.upper))
        return EffectEstimate(effect, treated, control, interval, error, describe_adjustment(nuisance))

    means = (
        values.compute_bounds(arm).collapse_if_negligible(error, scale=scores.span.width) for arm in (treated, control)
    )
    reasons = tuple(describe_cautions(nuisance, values, arms, not (comparison.on_treated or evidence)))
    rows = to_int_if_integral(sample.table.row_count - sample.excluded_count) if sample.excluded_count else None
    estimate = replace(build_estimate(effect, *means), diagnostics=reasons, row_count=rows)
    if effect.bounds is None:
        return estimate
    model_based = build_estimate(
        *(Interval.from_point(float(weights @ values.means)) for weights in (contrast, treated, control))
    )
    has_overlap = values.unsupported_shares[list(arms)].sum() < 1 or nuisance.cells is None
    violations = describe_violations(nuisance, values, arms)
    return replace(estimate, diagnostics=(*violations, *reasons), model_based=model_based if has_overlap else None)
