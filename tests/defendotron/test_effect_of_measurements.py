"""`effect` where the outcome, a confounder, a mediator or the treatment is continuous."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit

from causal.exceptions import InvalidDataError, InvalidParameterError, NotIdentifiableError
from defendotron import effect
from tests.effect_tables import (
    BACK_DOOR,
    FRONT_DOOR,
    simulate_continuous_treatment,
    simulate_frontdoor,
    simulate_nonlinear_confounding,
)


def estimate_effect(table, graph=BACK_DOOR, outcome="Y", **options):
    return effect(table, treatment="X", outcome=outcome, graph=graph, **options)


def assert_recovers(result, expected, max_margin):
    assert abs(result.value - expected) < 3 * result.standard_error < max_margin


def test_effect_nonlinear_confounder_is_adjusted_unbinned():
    result = estimate_effect(simulate_nonlinear_confounding())
    assert_recovers(result, 2, 0.15)
    assert result.naive > 4 and result.method == "doubly robust"
    assert not result.reading.binned and result.risk_ratio is None


def test_effect_att_follows_treated_covariates():
    table = simulate_nonlinear_confounding()
    assert_recovers(estimate_effect(table, on="treated"), 2 + table.query("X == 1").Z.mean(), 0.2)


def test_effect_given_bin_still_adjusts_for_values():
    table = simulate_nonlinear_confounding()
    result = estimate_effect(table, given={"Z": "0 and over"}, bins="Z: 0")
    assert_recovers(result, 2 + table.query("Z >= 0").Z.mean(), 0.2)
    assert result.adjusted_for == ("Z",)


def test_effect_given_a_number_is_conditional_on_that_value():
    assert_recovers(estimate_effect(simulate_nonlinear_confounding(), given="Z=0.25", bins="Z: 0"), 2.25, 0.5)


def test_effect_third_treatment_level_counts_in_population():
    rng = np.random.default_rng(0)
    z = rng.normal(size=6000)
    x = np.where(rng.random(6000) < expit(2 * z), "c", rng.choice(["a", "b"], 6000))
    table = pd.DataFrame({"Z": z, "X": x, "Y": (x == "b") * (1 + 2 * z) + z + rng.normal(size=6000)})
    assert_recovers(estimate_effect(table, treated="b", control="a"), 1, 0.35)


def test_effect_count_equals_repeated_rows():
    table = simulate_nonlinear_confounding(400).assign(n=np.arange(400) % 5 + 1)
    assert estimate_effect(table, count="n").value == approx(
        estimate_effect(table.loc[table.index.repeat(table.n)]).value
    )


def test_effect_counts_in_billions_are_not_expanded():
    table = pd.concat(simulate_nonlinear_confounding(1000).assign(X=level, n=10**6) for level in (0, 1)).eval(
        "Y = 2 * X + 3 * Z"
    )
    result = estimate_effect(table, count="n")
    assert (result.value, result.rows) == (approx(2, abs=1e-4), 2 * 10**9)


def test_effect_rescaled_columns_give_the_same_estimate():
    table = simulate_nonlinear_confounding(1000)
    rescaled = estimate_effect(table.assign(Z=table.Z * 1e6 + 1e9, Y=table.Y * 1e-6))
    expected = estimate_effect(table)
    # The folds follow the rows' content, so they differ between the two tables.
    assert rescaled.value * 1e6 == approx(expected.value, abs=expected.standard_error / 4)
    assert rescaled.standard_error * 1e6 == approx(expected.standard_error, rel=0.05)


def test_effect_weak_overlap_is_reported():
    assert "Overlap is weak" in str(estimate_effect(simulate_nonlinear_confounding(selection=4)))
    assert "Overlap" not in str(estimate_effect(simulate_nonlinear_confounding(selection=0.5)))


def test_effect_no_overlap_gives_bounds_and_model_based_estimate():
    table = simulate_nonlinear_confounding().eval("X = (Z > 0) * 1").eval("Y = 2 * X + Z")
    result = estimate_effect(table)
    assert result.value is None and result.bounds[0] < 2 < result.bounds[1]
    assert result.model_based == approx(2, abs=0.01) and "Nobody has X=1" in str(result)


def test_effect_excluded_rows_are_reported():
    table = simulate_nonlinear_confounding(1000)
    table.loc[:99, "Z"] = np.nan
    result = estimate_effect(table, blank="Z=unknown")
    assert result.rows == 900 and "leaves out 100 rows" in " ".join(str(result).split())


def test_effect_continuous_outcome_is_unbinned_within_strata():
    table = simulate_nonlinear_confounding(1000).eval("Z = (Z > 0) * 1")
    means = table.groupby(["Z", "X"]).Y.mean().unstack()
    assert estimate_effect(table).value == approx((means[1] - means[0]) @ table.Z.value_counts(normalize=True))


def test_effect_outcome_threshold_applies_to_values():
    table = simulate_nonlinear_confounding(1000)
    risks = (table.Y > 0.123).groupby(table.X).mean()
    assert estimate_effect(table, "X -> Y", "Y>0.123").value == approx(risks[1] - risks[0])


def test_effect_linear_treatment_is_per_unit():
    result = estimate_effect(simulate_continuous_treatment())
    assert_recovers(result, 2, 0.06)
    assert result.naive == approx(3.5, abs=0.1) and "One more unit of X" in str(result)


def test_effect_nonlinear_treatment_compares_given_values_or_quartiles():
    table = simulate_continuous_treatment(curvature=0.5)
    assert_recovers(estimate_effect(table, treated=2, control=1), 2 + 0.5 * 3, 0.3)
    result = estimate_effect(table)
    upper, lower = (float(result.compared[arm]) for arm in ("treated", "control"))
    assert (lower, upper) == approx(table.X.quantile([0.25, 0.75]).tolist(), abs=0.01)
    assert_recovers(result, 2 * (upper - lower) + 0.5 * (upper**2 - lower**2), 0.3)


def test_effect_spline_interval_covers_weak_nonlinearity():
    def covers_true_effect(seed):
        table = simulate_continuous_treatment(500, seed).eval("Y = Y + 0.4 * sin(X)")
        lower, upper = estimate_effect(table, treated=1, control=0).interval
        return lower < 2 + 0.4 * np.sin(1) < upper

    assert np.mean([covers_true_effect(seed) for seed in range(40)]) >= 0.85


def test_effect_extrapolation_requires_linear_assumption():
    with pytest.raises(InvalidParameterError, match='assume="linear"'):
        estimate_effect(simulate_continuous_treatment(), treated=100)
    assert_recovers(estimate_effect(simulate_continuous_treatment(), treated=100, assume="linear"), 200, 6)


def test_effect_collinear_treatment_raises():
    with pytest.raises(InvalidDataError, match="is collinear with Z"):
        estimate_effect(simulate_continuous_treatment().eval("X = 2 * Z"))


def test_effect_continuous_treatment_with_hidden_confounder_raises():
    with pytest.raises(NotIdentifiableError, match="hidden cause"):
        estimate_effect(simulate_continuous_treatment(), "X -> Y; X <-> Y")


def test_effect_continuous_mediator_uses_frontdoor_unbinned():
    result = estimate_effect(simulate_frontdoor(), FRONT_DOOR)
    assert_recovers(result, 2, 0.3)
    assert result.naive > 5
    assert_recovers(estimate_effect(simulate_frontdoor(), FRONT_DOOR, on="treated"), 2, 0.4)


def test_effect_continuous_outcome_is_bounded_by_observed_range():
    table = simulate_frontdoor(500)
    treated_proportion, lower, upper = table.X.mean(), table.Y.min(), table.Y.max()
    observed_part = (table.Y * (2 * table.X - 1)).mean()
    expected = (
        observed_part + (1 - treated_proportion) * lower - treated_proportion * upper,
        observed_part + (1 - treated_proportion) * upper - treated_proportion * lower,
    )
    assert estimate_effect(table, "X -> Y; X <-> Y").bounds == approx(expected)
