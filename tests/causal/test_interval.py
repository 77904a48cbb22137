"""The rule that reports bounds as a value, and its aggregation over graphs."""

import numpy as np
import pytest
from pytest import approx

from causal.interval import Interval, aggregate_over_graphs, compute_hull


@pytest.mark.parametrize(
    ("lower", "upper", "standard_error", "scale", "expected"),
    [
        (1000, 1000.9, 0, None, 1000.45),
        (1000, 1001.1, 0, None, None),
        (-1000.9, -1000, 0, None, -1000.45),
        (1e-4, 9e-4, 0, 1, None),
        (0, 1e-9, 0, 1, None),
        (1, 2, 11, None, 1.5),
        (1, 2, 9, None, None),
        (-1e-16, 1e-16, 0, 1, 0),
        (1e6, 1e6 + 5, 0, 10, None),
        (1, np.inf, 0, None, None),
    ],
)
def test_collapse_if_negligible_at_each_threshold(lower, upper, standard_error, scale, expected):
    collapsed = Interval(lower, upper).collapse_if_negligible(standard_error, scale=scale)
    assert tuple(collapsed) == approx((lower, upper) if expected is None else (expected, expected), rel=1e-12, abs=0)


def test_collapse_if_negligible_array_is_elementwise():
    collapsed = Interval(np.array([1e-4, 0.5, np.nan]), np.array([3e-4, 0.5002, np.nan])).collapse_if_negligible()
    np.testing.assert_allclose(tuple(collapsed), [[1e-4, 0.5001, np.nan], [3e-4, 0.5001, np.nan]])


def test_compute_hull_ignores_nan():
    hull = compute_hull([Interval.from_point(np.array([1.0, np.nan])), Interval.from_point(np.array([3.0, 2.0]))])
    np.testing.assert_array_equal(tuple(hull), [[1, 2], [3, 2]])


@pytest.mark.parametrize(
    ("endpoints", "standard_error", "expected_hull", "expected_disagreement"),
    [
        ([(2e-4, 2e-4), (2.01e-4, 2.01e-4)], 0, (2e-4, 2.01e-4), True),
        ([(0.2, 0.2), (0.21, 0.21)], 0.2, (0.205, 0.205), False),
        ([(-0.5, 0.5), (-0.5, 0.5 - 1e-6)], 0, (-0.5, 0.5), False),
        ([(0.1, 0.5), (0.2, 0.5)], 0, (0.1, 0.5), True),
        ([(0.1, 0.5), (np.nan, np.nan)], 0, (0.1, 0.5), True),
    ],
)
def test_aggregate_over_graphs_separates_width_from_disagreement(
    endpoints, standard_error, expected_hull, expected_disagreement
):
    hull, graphs_disagree = aggregate_over_graphs([Interval(*pair) for pair in endpoints], standard_error)
    assert tuple(hull) == approx(expected_hull)
    assert graphs_disagree is expected_disagreement
