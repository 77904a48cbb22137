"""Whether Dirichlet smoothing with one pseudo-count per cell is safe to recommend."""

from collections.abc import Iterable

from causal.diagnostics import format_parameter
from causal.factors.factor import Array

MAX_SHRINKAGE = 0.2
"""The largest mean weight of the pseudo-counts in a CPT's observed rows at which smoothing is recommended."""


def is_smoothing_safe(count_tables: Iterable[Array]) -> bool:
    """Return whether the counts would dominate a pseudo-count of 1 in every table. False if there are no tables.

    The last axis of each table is the variable, and the others are its parents. Smoothing moves a row with n cases
    and k states k / (n + k) of the way to the uniform distribution, and shrinks a contrast of rows by as much.

    >>> import numpy as np
    >>> is_smoothing_safe([np.array([[40, 10], [0, 0]])]), is_smoothing_safe([np.array([[1, 1], [0, 0]])])
    (True, False)
    """
    shrinkages = [_compute_shrinkage(counts) for counts in count_tables]
    return bool(shrinkages) and max(shrinkages) <= MAX_SHRINKAGE


def format_gap_advice(outcome: str, can_smooth: bool) -> str:
    """Return the sentence that says what would achieve `outcome`, such as "close the range"."""
    return f"More rows or {format_parameter('prior')} would {outcome}." if can_smooth else f"More rows would {outcome}."


def format_evidence_advice(can_smooth: bool) -> str:
    """Return the advice for evidence that never occurs in the data."""
    if can_smooth:
        return f"Pass {format_parameter('prior', 1)} to give every combination a small probability."
    return "Condition on fewer variables, or add rows."


def _compute_shrinkage(counts: Array) -> float:
    state_count = counts.shape[-1]
    row_totals = counts.reshape(-1, state_count).sum(axis=1)
    observed_totals = row_totals[row_totals > 0]
    return float((state_count / (observed_totals + state_count)).mean()) if observed_totals.size else 1.0
