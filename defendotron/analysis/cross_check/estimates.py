"""The record of one estimate in the effect check, and that check's limits."""

from dataclasses import dataclass

from causal.formatting import format_list
from structure.effects.estimate import EffectEstimate
from structure.effects.selection import EstimationStrategy

AGREEMENT_TOLERANCE = 3.5
"""An estimate agrees if its difference from the reference is within this many standard errors."""

MAX_ROWS = 2_000_000
"""DoWhy's estimators hold several copies of every row in memory."""


@dataclass(frozen=True)
class EstimatorComparison:
    """One estimator's result, and whether it agrees with the exact effect or, in a table, with our estimate.

    Bounds agree with any value that they contain.
    """

    library: str
    method: str
    adjusted_for: tuple[str, ...] | None
    value: float | None
    bounds: tuple[float, float] | None
    standard_error: float
    agrees: bool

    @staticmethod
    def from_native(strategy: EstimationStrategy, estimate: EffectEstimate, agrees: bool) -> "EstimatorComparison":
        """Return the record of our `estimate` by `strategy`."""
        method, effect, error = str(strategy.method), estimate.effect, estimate.standard_error or 0.0
        if strategy.auxiliary_variables and not strategy.graph:
            method += f" through {format_list(strategy.auxiliary_variables)}"
        covariates = strategy.adjustment_set
        return EstimatorComparison("defendotron", method, covariates, effect.value, effect.bounds, error, agrees)
