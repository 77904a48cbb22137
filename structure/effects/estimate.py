"""The record that every effect estimator returns, for one graph."""

from collections.abc import Sequence
from dataclasses import dataclass

from causal.formatting import format_list
from causal.interval import Interval
from structure.stats.confidence_intervals import compute_normal_interval


@dataclass(frozen=True)
class EffectEstimate:
    """An effect, as a point or as identification bounds.

    Attributes:
        effect: The mean potential outcome under the treated level minus that under the control level.
        treated: The mean potential outcome under the treated level.
        control: The mean potential outcome under the control level.
        confidence_interval: A 95% confidence interval that covers both bounds of `effect`.
        standard_error: The standard error of `effect`.
        description: A sentence that names the estimator.
        diagnostics: Warnings and assumptions that apply to this estimate.
        model_based: The estimate that an outcome regression extrapolates where a lack of overlap leaves bounds.
        row_count: The number of rows used, if some were excluded.
        is_nonlinear: Whether the effect of one unit of a continuous treatment depends on its level.
    """

    effect: Interval
    treated: Interval | None = None
    control: Interval | None = None
    confidence_interval: Interval | None = None
    standard_error: float | None = None
    description: str = ""
    diagnostics: tuple[str, ...] = ()
    model_based: "EffectEstimate | None" = None
    row_count: float | None = None
    is_nonlinear: bool = False


def format_pathway(auxiliary_variables: Sequence[str], adjustment_set: Sequence[str]) -> str:
    """Return a phrase that names an estimator's mediators or instruments, and its adjustment set."""
    adjustment = f", adjusted for {format_list(adjustment_set)}" if adjustment_set else ""
    return f"through {format_list(auxiliary_variables)}{adjustment}"


def build_normal_estimate(treated: float, control: float, standard_error: float, description: str) -> EffectEstimate:
    """Return the difference of the means `treated` and `control`, with a normal confidence interval."""
    effect, *means = map(Interval.from_point, (treated - control, treated, control))
    interval = compute_normal_interval(effect, standard_error)
    return EffectEstimate(effect, means[0], means[1], interval, standard_error, description)
