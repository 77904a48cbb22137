"""Confidence intervals from the normal approximation."""

from causal.interval import Interval

Z_95 = 1.959964
"""The 0.975 quantile of the standard normal distribution: the critical value of a two-sided 95% interval."""


def compute_normal_interval(estimate: Interval, standard_error: float) -> Interval:
    """Return the 95% confidence interval of `estimate`, which is a point or a pair of identification bounds.

    >>> print(compute_normal_interval(Interval.from_point(2), 0.5))
    1.02 to 2.98
    """
    margin = Z_95 * standard_error
    return Interval(estimate.lower - margin, estimate.upper + margin)
