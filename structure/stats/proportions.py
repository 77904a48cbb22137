"""One-sided tests that one proportion exceeds another, and Wilson's interval.

`find_significant_violation` is used to reject an assumption, so it is conservative: its familywise error rate is about
`FAMILYWISE_ALPHA` at most.
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from causal.factors.factor import Array
from causal.interval import Interval

FAMILYWISE_ALPHA = 0.01

EXACT_SAMPLE_SIZE = 1e12
"""The nominal sample size of a probability that a model specifies exactly."""


class Proportions(NamedTuple):
    """Proportions and their sample sizes. NaN, or a sample size of 0, marks an unknown proportion."""

    proportion: Array
    sample_size: Array | float


def find_significant_violation(first: Proportions, second: Proportions) -> tuple[int, ...] | None:
    """Return the index at which `first` most significantly exceeds `second`, or None if it nowhere does.

    Each comparison has a likelihood-ratio test with a Bonferroni correction. If none rejects, a Mantel-Haenszel test
    pools the first axis, which detects a small excess that many strata share.

    >>> find_significant_violation(Proportions(np.array([0.5, 0.6]), 1000), Proportions(np.array([0.5, 0.5]), 1000))
    (1,)
    >>> find_significant_violation(Proportions(np.array([0.5, 0.6]), 10), Proportions(np.array([0.5, 0.5]), 10)) is None
    True
    """
    p, n, q, m = np.broadcast_arrays(*first, *second)
    is_known = (n > 0) & (m > 0) & np.isfinite(p + q)
    p, q = (np.where(is_known, np.clip(proportion, 0, 1), 0.5) for proportion in (p, q))
    n, m = (np.where(is_known, sample_size, 1e-9) for sample_size in (n, m))
    pooled, weight = np.clip((n * p + m * q) / (n + m), 1e-15, 1 - 1e-15), n * m / (n + m)
    z_scores = np.sign(p - q) * np.sqrt(
        np.maximum(
            2 * n * _compute_bernoulli_divergence(p, pooled) + 2 * m * _compute_bernoulli_divergence(q, pooled), 0
        )
    )
    pooled_z_scores = ((weight * (p - q)).sum(axis=0) - 0.5) / np.sqrt((weight * pooled * (1 - pooled)).sum(axis=0) + 1)
    if z_scores.max() <= _compute_critical_value(is_known.sum()):
        z_scores = np.where(pooled_z_scores > _compute_critical_value(pooled_z_scores.size), z_scores, 0)
    return tuple(map(int, np.unravel_index(z_scores.argmax(), z_scores.shape))) if z_scores.max() > 0 else None


def compute_wilson_interval(proportion: float, row_count: float) -> Interval:
    """Return Wilson's 95% score interval for a `proportion` that was observed in `row_count` rows.

    >>> print(compute_wilson_interval(0.5, 100))
    0.4038 to 0.5962
    """
    pseudo_count = NormalDist().inv_cdf(0.975) ** 2
    center = row_count * proportion + pseudo_count / 2
    margin = (pseudo_count * (row_count * max(proportion * (1 - proportion), 0) + pseudo_count / 4)) ** 0.5
    return Interval((center - margin) / (row_count + pseudo_count), (center + margin) / (row_count + pseudo_count))


def _compute_critical_value(test_count: int) -> float:
    return NormalDist().inv_cdf(1 - FAMILYWISE_ALPHA / 2 / max(test_count, 1))


def _compute_bernoulli_divergence(p: Array, q: Array) -> Array:
    return np.asarray(p * np.log(np.maximum(p, 1e-300) / q) + (1 - p) * np.log(np.maximum(1 - p, 1e-300) / (1 - q)))
