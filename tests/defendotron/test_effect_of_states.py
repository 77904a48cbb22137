"""`effect` on models, and on tables of categorical columns."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.exceptions import DefendotronError, InvalidParameterError
from causal.graphs.admg import Graph
from defendotron import StructuralModel, effect, load, simulate
from tests.brute_force import count_table, probability, random_network
from tests.effect_tables import (
    BACK_DOOR,
    FRONT_DOOR,
    INSTRUMENT,
    build_count_table,
    build_kidney_stone_table,
    build_vitamin_a_table,
)

NEVER_TREATED = build_count_table(
    "ZXY", (0, 0, 0, 300), (0, 0, 1, 100), (0, 1, 0, 200), (0, 1, 1, 200), (1, 0, 0, 150), (1, 0, 1, 50)
)


def estimate_effect(table, graph=BACK_DOOR, outcome="Y=1", **options):
    return effect(table, treatment="X", outcome=outcome, graph=graph, count="n", **options)


def compute_expected_effect(network, given=None, treated=1, control=0):
    return np.subtract(*(probability(network, {"Y": 1}, given, {"X": state}) for state in (treated, control)))


def test_effect_sevh_differs_from_naive_difference():
    result = effect("sevh", treatment="V", outcome="H=1")
    assert (result.treated, result.control, result.value) == approx((0.664, 0.164, 0.5))
    assert (result.naive, result.risk_ratio) == approx((0.466, 0.664 / 0.164), abs=5e-4)
    assert (result.adjusted_for, result.interval) == (("S",), None)


def test_effect_kidney_stones_reverse_naive_difference():
    result = estimate_effect(build_kidney_stone_table())
    assert result.value == approx(357 / 700 * (81 / 87 - 234 / 270) + 343 / 700 * (192 / 263 - 55 / 80))
    assert result.naive == approx(273 / 350 - 289 / 350)
    assert result.interval[0] < 0 < result.value < result.interval[1]
    assert (result.adjusted_for, result.rows) == (("Z",), 700)


def test_effect_att_weights_strata_by_treated():
    result = estimate_effect(build_kidney_stone_table(), on="treated")
    expected = 87 / 350 * (81 / 87 - 234 / 270) + 263 / 350 * (192 / 263 - 55 / 80)
    assert (result.value, result.if_switched) == approx((expected, -expected))
    assert "raises" in str(result) and "switched to X=0" in str(result)


def test_effect_empty_stratum_gives_bounds_and_model_based_estimate():
    result = estimate_effect(NEVER_TREATED)
    assert (result.value, result.bounds) == (None, approx((0.8 * 0.5 - 0.25, 0.8 * 0.5 + 0.2 - 0.25)))
    assert result.interval[0] < result.bounds[0] < result.bounds[1] < result.interval[1]
    assert result.model_based == approx(0.25, abs=1e-3)
    assert "Z=1" in str(result) and "model-based" in str(result)


def test_effect_hundreds_of_strata_without_treatment_give_bounds():
    rows = [(f"shop {z}", x, z % 2, 10) for z in range(500) for x in range(1 + (z >= 100))]
    result = estimate_effect(build_count_table("ZXY", *rows))
    assert (result.bounds, result.model_based) == (approx((-1 / 18, 1 / 18)), approx(0, abs=1e-3))


def test_effect_att_ignores_stratum_without_treated():
    assert estimate_effect(NEVER_TREATED, on="treated").value == approx(0.25)


def test_effect_prior_fills_empty_stratum():
    first, second = 801 / 1002, 201 / 1002
    expected = first * (201 / 402 - 101 / 402) + second * (0.5 - 51 / 202)
    assert estimate_effect(NEVER_TREATED, prior=1).value == approx(expected)


def test_effect_empty_stratum_selects_other_adjustment_set():
    rows = [(s, e, x, y, 100 + 50 * x * y) for s in (0, 1) for e in (0, 1) for x in (0, 1) for y in (0, 1) if s >= x]
    result = estimate_effect(build_count_table("SEXY", *rows), "S -> X -> Y; S -> E -> Y")
    assert (result.adjusted_for, result.value) == (("E",), approx(0.1))


def test_effect_missing_treatment_keeps_all_rows():
    table = build_count_table("XY", (0, 0, 400), (1, 0, 200), (0, 1, 50), (1, 1, 150), (None, 1, 200))
    result = estimate_effect(table, "X -> Y", blank="X=unknown")
    assert (result.value, result.naive, result.rows) == (approx(0.6 - 0.2, abs=1e-4), approx(0.4, abs=1e-4), 1000)
    assert result.interval[0] < 0.4 < result.interval[1]


def test_effect_missing_outcome_requires_blank():
    table = build_count_table("XY", (0, 0, 40), (1, 0, 20), (0, 1, 10), (1, 1, 20), (1, None, 40))
    with pytest.raises(DefendotronError, match='blank="Y='):
        estimate_effect(table, "X -> Y")
    assert estimate_effect(table, "X -> Y", blank="Y=0").value == approx(0.25 - 0.2)
    assert estimate_effect(table, "X -> Y", blank="Y=unknown").value == approx(0.5 - 0.2, abs=1e-4)


def test_effect_interval_shrinks_with_square_root_of_rows():
    small, large = (estimate_effect(build_kidney_stone_table().eval(f"n = n * {times}")) for times in (10**2, 10**6))
    assert large.value == approx(small.value)
    assert np.ptp(large.interval) == approx(np.ptp(small.interval) / 100, rel=0.01)


def test_effect_arm_without_events_has_interval():
    lower, upper = estimate_effect(build_count_table("XY", (0, 0, 20), (1, 0, 20), (2, 1, 1)), "X -> Y").interval
    assert lower < -0.1 and upper > 0.1


def test_effect_interval_has_coverage_in_small_samples():
    def covers_true_effect(seed):
        rng = np.random.default_rng(seed)
        z = rng.integers(3, size=80)
        x = rng.random(80) < 0.25 + 0.25 * z
        table = pd.DataFrame({"Z": z, "X": x * 1, "Y": (rng.random(80) < 0.2 + 0.2 * z + 0.2 * x) * 1, "n": 1})
        lower, upper = estimate_effect(table).interval
        return lower <= 0.2 <= upper

    assert 0.91 <= np.mean([covers_true_effect(seed) for seed in range(150)]) < 1


def test_effect_collider_subgroup_changes_adjustment_set():
    network = random_network(3, graph=Graph("X <- A -> G <- B -> Y; X -> Y"))
    result = estimate_effect(count_table(network), network.graph, given="G=1")
    assert result.value == approx(compute_expected_effect(network, {"G": 1}), abs=1e-6)
    assert result.adjusted_for == ("B", "G")


def test_effect_post_treatment_subgroup_raises():
    with pytest.raises(InvalidParameterError, match="S changes E"):
        effect("sevh", treatment="S", outcome="H=1", given="E=1")


def test_effect_frontdoor_matches_true_effect():
    network = random_network(1, graph=Graph("X -> M -> Y; X <- U -> Y"))
    result = estimate_effect(count_table(network, 1e7, hidden=["U"]), FRONT_DOOR)
    assert result.value == approx(compute_expected_effect(network), abs=1e-5)
    assert result.interval[0] < result.value < result.interval[1] < result.value + 0.002
    assert result.adjusted_for is None


def test_effect_vitamin_a_matches_balke_pearl_bounds():
    result = estimate_effect(build_vitamin_a_table(), INSTRUMENT)
    assert result.bounds == approx((-0.1946, 0.0054), abs=1e-4)
    assert result.interval[0] < result.bounds[0] and result.bounds[1] < result.interval[1]


def test_effect_cpdag_gives_bounds_until_tiers_orient_it():
    table = count_table(load("sevh").source.network, 1e6)
    result = effect(table, treatment="V", outcome="H=1", count="n")
    assert (result.bounds, result.unsettled) == (approx((0.46606, 0.5), abs=1e-4), (("S", "V"),))
    assert result.interval[0] < 0.466 and result.interval[1] > 0.5 and "tiers=" in str(result)
    oriented = effect(table, treatment="V", outcome="H=1", count="n", tiers="S < V")
    assert (oriented.value, oriented.unsettled, oriented.unstable) == (approx(0.5, abs=1e-4), (), {})


def test_effect_weak_edge_omitted_by_search_is_estimated():
    result = estimate_effect(
        build_count_table("XY", ("A", 1, 400), ("A", 0, 19600), ("B", 1, 480), ("B", 0, 19520)), None
    )
    assert (result.value, result.compared) == (approx(0.004), {"treated": "B", "control": "A"})
    assert result.interval[0] > 0


def test_effect_marginal_learned_edge_is_unstable():
    propensities = {(z, x): 0.5 + 0.055 * (1 if z == x else -1) for z in (0, 1) for x in (0, 1)}
    risks = {(z, x): 0.1 + 0.4 * z + 0.4 * x for z, x in propensities}
    rows = [(*zx, y, round(400 * propensities[zx] * abs(1 - y - risks[zx]))) for zx in propensities for y in (0, 1)]
    result = estimate_effect(build_count_table("ZXY", *rows), None, before="Z")
    assert list(result.unstable) == ["Z -> X"] and "unstable" in str(result)


def test_effect_no_causal_path_gives_zero():
    result = estimate_effect(build_kidney_stone_table(), "Z -> X; Z -> Y")
    assert result.value == 0 and "no directed path" in str(result)


def test_effect_linear_scm_matches_path_coefficients():
    assert effect("afterschool", treatment="X", outcome="Y", treated=3, control=1).value == approx(2 * (2 + 3 * 4))
    result = effect("afterschool", treatment="Z", outcome="Y")
    assert (result.value, result.naive, result.adjusted_for) == (approx(4), approx(4 + 2 * 3 / 10), ("X",))


def test_effect_scm_att_with_shared_noise():
    model = StructuralModel("U ~ bernoulli(0.25); X = U; Y = X and U")
    assert effect(model, treatment="X", outcome="Y=1").value == approx(0.25)
    assert effect(model, treatment="X", outcome="Y=1", on="treated").value == approx(1)


def test_effect_each_gives_individual_effects():
    units = pd.DataFrame({"X": [1], "Z": [2], "Y": [-2]})
    result = effect("afterschool", treatment="X", outcome="Y", treated=3, control=1, each=units)
    assert (result.treated, result.value) == approx((26, 28))


def test_effect_recognizes_treated_label_in_any_order():
    table = build_kidney_stone_table().replace({"X": {1: "exposed", 0: "not"}})
    assert estimate_effect(table).compared == {"treated": "exposed", "control": "not"}


def test_effect_is_invariant_to_row_and_column_order():
    frame = simulate("sevh", rows=3000).frame
    first, second = (
        effect(table, treatment="V", outcome="H=1", graph="V -> E -> H; V <-> H; S").to_dict()
        for table in (frame, frame.iloc[::-1, ::-1])
    )
    assert (first["value"], first["interval"]) == (approx(second["value"]), approx(second["interval"]))


def test_effect_command_json_has_documented_fields(command):
    fields = json.loads(command("effect", "sevh", "--treatment", "V", "--outcome", "H=1", "--json").out)
    assert {"value", "bounds", "naive", "treated", "control", "risk_ratio", "interval", "unsettled"} <= fields.keys()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": "V=1"}, "both the treatment and the outcome"),
        ({"outcome": "H="}, "outcome= takes one event"),
        ({"outcome": "H=2"}, 'no state "2"'),
        ({"treated": 1, "control": 1}, "two different states"),
        ({"given": "V=1"}, 'on="treated"'),
        ({"on": "all"}, 'on= takes "treated"'),
        ({"assume": "liner"}, 'Did you mean "linear"'),
        ({"refute": True}, "needs data"),
        ({"out": "effects.csv"}, "each="),
    ],
)
def test_effect_invalid_parameters_raise(options, message):
    with pytest.raises(InvalidParameterError, match=message):
        effect("sevh", **{"treatment": "V", "outcome": "H=1"} | options)


def test_effect_titanic_sex_on_survival(reference):
    result = effect(reference / "tables/titanic.csv", treatment="Sex", treated="female", outcome="Survived=1")
    assert result.naive == approx(233 / 314 - 109 / 577)
    assert 0.35 < result.interval[0] < result.interval[1] < 0.7
