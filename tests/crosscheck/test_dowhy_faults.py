"""Cases in which DoWhy silently returns a wrong estimate. Each test asserts the fault, and then our correct result.

If a first assertion fails, DoWhy has fixed that fault, and its guard in `dowhy_adapter` may no longer be needed.
"""

import logging

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from dowhy import CausalModel
from pytest import approx

from causal.graphs.admg import Graph
from defendotron import crosscheck, effect, load, simulate
from tests.effect_tables import (
    BACK_DOOR,
    FRONT_DOOR,
    INSTRUMENT,
    simulate_frontdoor,
    simulate_instruments,
    simulate_nonlinear_confounding,
)

pytestmark = pytest.mark.filterwarnings("ignore")
SEVH_GRAPH = str(load("sevh").graph)


def build_dowhy_model(frame, graph, treatment="X", outcome="Y", **options):
    """Return DoWhy's model and estimand. DoWhy treats a node that is not a column, such as U, as latent."""
    model = CausalModel(frame, treatment, outcome, graph=nx.DiGraph(Graph(graph).directed_edges), **options)
    return model, model.identify_effect(proceed_when_unidentifiable=True)


def estimate_by_dowhy(frame, graph, method, treatment="X", outcome="Y", **options):
    model, estimand = build_dowhy_model(frame, graph, treatment, outcome)
    return model.estimate_effect(estimand, method, **{"effect_modifiers": []} | options).value


def estimate_effect(frame, graph, **options):
    return effect(frame, treatment="X", outcome="Y", graph=graph, **options)


def simulate_sevh(row_count):
    return simulate("sevh", rows=row_count).frame.astype(int)


def test_effect_does_not_cache_propensities_in_frame():
    frame = simulate_nonlinear_confounding().assign(W=np.random.default_rng(1).normal(size=4000))
    wrong_graph, reused_frame = "W -> X -> Y; W -> Y", frame.copy()
    for graph in (wrong_graph, BACK_DOOR):
        stale = estimate_by_dowhy(reused_frame, graph, "backdoor.propensity_score_weighting")
    assert "propensity_score" in reused_frame and stale > 4

    original_frame = frame.copy()
    estimate_effect(frame, wrong_graph)
    assert estimate_effect(frame, BACK_DOOR).value == approx(2, abs=0.12)
    pd.testing.assert_frame_equal(frame, original_frame)


def test_effect_discrete_confounders_independent_of_row_order():
    shuffles = [simulate_sevh(1500).sample(frac=1, random_state=seed, ignore_index=True) for seed in range(4)]
    matched = [
        estimate_by_dowhy(frame.copy(), SEVH_GRAPH, "backdoor.propensity_score_matching", "V", "H")
        for frame in shuffles
    ]
    assert np.ptp(matched) > 0.1
    values = {effect(frame, treatment="V", outcome="H", graph=SEVH_GRAPH).value for frame in shuffles}
    assert list(values) == approx([0.5], abs=0.07)


def test_effect_doubly_robust_accepts_other_outcome_cause():
    frame, graph = simulate_nonlinear_confounding().assign(W=np.arange(4000) % 2), BACK_DOOR + "; W -> Y"
    with pytest.raises(NotImplementedError):
        estimate_by_dowhy(frame.copy(), graph, "backdoor.doubly_robust", effect_modifiers=None)
    assert estimate_effect(frame, graph).value == approx(2, abs=0.12)


def test_effect_att_differs_from_ate():
    frame = simulate_nonlinear_confounding()
    ate, att = (
        estimate_by_dowhy(frame, BACK_DOOR, "backdoor.linear_regression", target_units=units)
        for units in ("ate", "att")
    )
    assert att == ate
    assert estimate_effect(frame, BACK_DOOR, on="treated").value == approx(2 + frame.query("X == 1").Z.mean(), abs=0.12)


def test_effect_rare_treatment_has_no_clipping_bias():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=20_000)
    frame = pd.DataFrame({"Z": z, "X": (rng.random(20_000) < 0.01 + 0.3 * z) * 1}).eval("Y = 2 * X + 3 * Z")
    assert estimate_by_dowhy(frame.copy(), BACK_DOOR, "backdoor.propensity_score_weighting") > 2.5
    assert estimate_effect(frame, BACK_DOOR).value == approx(2)


def test_effect_binary_instrument_with_any_coding():
    frame = simulate_instruments()
    assert np.isnan(estimate_by_dowhy(frame, "Z -> X -> Y; X <- U -> Y", "iv.instrumental_variable"))
    assert estimate_effect(frame, INSTRUMENT, assume="linear").value == approx(2, abs=0.3)


def test_effect_several_instruments_fit_intercept():
    frame = simulate_instruments()
    assert estimate_by_dowhy(frame, "Z -> X -> Y; W -> X; X <- U -> Y", "iv.instrumental_variable") > 5
    assert estimate_effect(frame, INSTRUMENT + "; W -> X", assume="linear").value == approx(2, abs=0.15)


def test_effect_conditional_instrument_is_adjusted():
    frame = simulate_instruments().eval("W = W + Z").eval("Y = Y + 4 * Z")
    model, estimand = build_dowhy_model(frame, "W -> X -> Y; X <- U -> Y", common_causes=["Z"])
    assert model.estimate_effect(estimand, "iv.instrumental_variable").value > 5
    graph = "W -> X -> Y; X <-> Y; Z -> W; Z -> X; Z -> Y"
    assert estimate_effect(frame, graph, assume="linear").value == approx(2, abs=0.15)


def test_effect_instrument_scales_with_level_difference():
    frame = simulate_instruments()
    graph = "W -> X -> Y; X <- U -> Y"
    assert estimate_by_dowhy(frame, graph, "iv.instrumental_variable", treatment_value=3) == approx(2, abs=0.15)
    assert estimate_effect(frame, "W -> X -> Y; X <-> Y", assume="linear", treated=3).value == approx(6, abs=0.45)


def test_effect_frontdoor_is_scaled_once():
    frame = simulate_frontdoor().eval("X = 3.0 * X")
    graph = "X -> M -> Y; X <- U -> Y"
    assert estimate_by_dowhy(frame, graph, "frontdoor.two_stage_regression", treatment_value=3) == approx(6, abs=0.7)
    assert estimate_effect(frame, FRONT_DOOR, assume="linear", treated=3).value == approx(2, abs=0.25)


def test_effect_latent_confounder_gives_bounds():
    frame, graph = simulate_frontdoor()[["X", "Y"]].eval("Y = (Y > 0) * 1"), "X -> Y; X <- U -> Y"
    model, _ = build_dowhy_model(frame, graph)
    assert "U" in str(model.identify_effect(method_name="id-algorithm"))
    result = estimate_effect(frame, graph, hidden="U")
    assert result.value is None and np.ptp(result.bounds) == approx(1)


def test_effect_wrong_graph_passes_refuters_and_fails_independence_tests():
    result = effect(simulate_sevh(3000), treatment="V", outcome="H=1", graph="S -> E -> H; V -> H", refute=True)
    assert all(refutation.passed for refutation in result.refutations) and len(result.refutations) == 3
    assert ("S", "V") in {test.between for test in result.independences if not test.holds}


def test_effect_placebo_refuter_refits_nuisance_models():
    frame = simulate_nonlinear_confounding(500)
    model, estimand = build_dowhy_model(frame.copy(), BACK_DOOR)
    estimate = model.estimate_effect(estimand, "backdoor.doubly_robust", effect_modifiers=[])
    placebo = model.refute_estimate(
        estimand, estimate, "placebo_treatment_refuter", placebo_type="permute", num_simulations=5, random_state=1
    )
    assert abs(placebo.new_effect) > 0.3
    assert estimate_effect(frame, BACK_DOOR, refute=True).refutations[0].value == approx(0, abs=0.15)


def test_crosscheck_collinear_column_leaves_regression_unchanged():
    result = crosscheck(graph="V -> H", rows=20_000)
    assert [estimate.value for estimate in result.estimates] == approx([result.naive] * 4)


def test_effect_dowhy_leaves_logging_and_random_state_unchanged(capfd, caplog):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    with caplog.at_level(logging.WARNING):
        estimate_effect(simulate_frontdoor(500), FRONT_DOOR, assume="linear")
        estimate_effect(simulate_nonlinear_confounding(200), BACK_DOOR, refute=True)
    assert (capfd.readouterr().err, caplog.records) == ("", [])
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002
