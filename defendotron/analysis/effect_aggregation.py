"""The estimates of one effect under each candidate graph, and their aggregates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from causal.diagnostics import format_parameter
from causal.interval import Interval, aggregate_over_graphs, compute_hull
from defendotron.models.candidate_graphs import CandidateGraphs
from structure.effects.estimand import Contrast
from structure.effects.estimate import EffectEstimate
from structure.effects.refutation import Refutation
from structure.effects.selection import EstimationStrategy, Method

if TYPE_CHECKING:  # That module imports SciPy.
    from structure.stats.independence import IndependenceTestResult

_ZERO_TOLERANCE = 1e-14
"""An effect below this fraction of the outcome's scale is rounding error."""


@dataclass(frozen=True)
class EffectAnalysis:
    """An effect under each candidate graph. The properties aggregate over the graphs.

    Attributes:
        contrast: The contrast that was estimated.
        candidates: The candidate graphs.
        strategies: The strategy under each graph or adjustment set.
        estimates: The estimate by each strategy.
        unadjusted: The naive difference, or None if it is undefined.
        scale: The spread of the outcome's values.
        is_risk: Whether the outcome is binary, so that its mean is a probability.
        notes: Assumptions and warnings besides those of `candidates`.
        estimator: The family of the estimator, if the source is a dataset.
        unstable_edges: The bootstrap frequency of each unstable learned edge, or None if that was not computed.
        refutations: The results of DoWhy's refuters, if they were requested.
        independence_tests: The tests of the graph's conditional independences, if they were run.
    """

    contrast: Contrast
    candidates: CandidateGraphs
    strategies: Sequence[EstimationStrategy]
    estimates: Sequence[EffectEstimate]
    unadjusted: Interval | None
    scale: float
    is_risk: bool
    notes: tuple[str, ...] = ()
    estimator: str | None = None
    unstable_edges: Mapping[str, float] | None = None
    refutations: tuple[Refutation, ...] | None = None
    independence_tests: "tuple[IndependenceTestResult, ...] | None" = None

    @cached_property
    def effect(self) -> Interval:
        hull, _ = self._aggregate_effects()
        return Interval(*(0 if abs(endpoint) < _ZERO_TOLERANCE * self.scale else endpoint for endpoint in hull))

    @cached_property
    def graphs_disagree(self) -> bool:
        return self._aggregate_effects()[1]

    @property
    def confidence_interval(self) -> Interval | None:
        return _compute_confidence_hull(self.estimates)

    @property
    def standard_error(self) -> float | None:
        errors = (estimate.standard_error for estimate in self.estimates)
        return max((error for error in errors if error is not None), default=None)

    @property
    def naive(self) -> Interval | None:
        return _aggregate_intervals([self.unadjusted], self.scale)

    @property
    def treated(self) -> Interval | None:
        """The mean potential outcome under the treated level. A per-unit contrast has no levels."""
        means = [estimate.treated for estimate in self.estimates]
        return None if self.contrast.per_unit else _aggregate_intervals(means, self.scale)

    @property
    def control(self) -> Interval | None:
        means = [estimate.control for estimate in self.estimates]
        return None if self.contrast.per_unit else _aggregate_intervals(means, self.scale)

    @property
    def risk_ratio(self) -> Interval | None:
        if self.contrast.per_unit or not self.is_risk:
            return None
        return _aggregate_intervals([_compute_risk_ratio(estimate) for estimate in self.estimates], scale=1)

    @property
    def model_based(self) -> EffectEstimate | None:
        """The extrapolated estimate, if the effect is bounds and every graph has a point to offer."""
        if not (self.effect.bounds and any(estimate.model_based for estimate in self.estimates)):
            return None
        estimates = [estimate.model_based or estimate for estimate in self.estimates]
        if any(estimate.effect.bounds for estimate in estimates):
            return None
        effect, _ = aggregate_over_graphs([estimate.effect for estimate in estimates], scale=self.scale)
        return EffectEstimate(effect, confidence_interval=_compute_confidence_hull(estimates))

    @cached_property
    def distinct_effects(self) -> dict[tuple[Method, tuple[str, ...] | None], Interval]:
        """The effect by each distinct pair of method and adjustment set."""
        pairs = zip(self.strategies, self.estimates, strict=True)
        return {(strategy.method, strategy.adjustment_set): estimate.effect for strategy, estimate in pairs}

    @property
    def adjustment_set(self) -> tuple[str, ...] | None:
        """The adjustment set, if adjustment alone identifies the effect and all graphs use the same set."""
        strategy = self.strategies[0]
        return strategy.adjustment_set if len(self.distinct_effects) == 1 and not strategy.auxiliary_variables else None

    @property
    def population(self) -> str:
        if self.strategies[0].method == Method.COMPLIERS:
            return "compliers"
        return "treated" if self.contrast.on_treated else "everybody"

    def _aggregate_effects(self) -> tuple[Interval, bool]:
        standard_error = min(estimate.standard_error or 0.0 for estimate in self.estimates)
        return aggregate_over_graphs([estimate.effect for estimate in self.estimates], standard_error, scale=self.scale)


def describe_unused_assumption(assume: str | None) -> tuple[str, ...]:
    """Return the note that the effect is identified without `assume`, or nothing if `assume` is None."""
    return (
        (f"{format_parameter('assume', assume)} was not used, because the effect does not need it.",) if assume else ()
    )


def _aggregate_intervals(intervals: Sequence[Interval | None], scale: float) -> Interval | None:
    return aggregate_over_graphs(list(filter(None, intervals)), scale=scale)[0] if all(intervals) else None


def _compute_confidence_hull(estimates: Sequence[EffectEstimate]) -> Interval | None:
    intervals = [estimate.confidence_interval for estimate in estimates]
    return compute_hull(filter(None, intervals)) if all(intervals) else None


def _compute_risk_ratio(estimate: EffectEstimate) -> Interval | None:
    treated, control = estimate.treated, estimate.control
    if treated is None or control is None or control.lower <= 0 or treated.lower < 0:
        return None
    return Interval(treated.lower / control.upper, treated.upper / control.lower)
