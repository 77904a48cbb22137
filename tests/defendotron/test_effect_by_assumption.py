"""`effect --assume`: instrumental-variable and linear front-door estimates."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit

from causal.exceptions import InvalidDataError, NotIdentifiableError
from causal.graphs.admg import Graph
from defendotron import effect
from tests.brute_force import compute_exact_expectation, random_network
from tests.effect_tables import (
    FRONT_DOOR,
    INSTRUMENT,
    build_count_table,
    build_vitamin_a_table,
    simulate_frontdoor,
    simulate_instruments,
)


def estimate_effect(table, graph=INSTRUMENT, assume="linear", **options):
    return effect(table, treatment="X", outcome="Y", graph=graph, assume=assume, **options)


def assert_recovers(result, expected, max_margin):
    assert abs(result.value - expected) < 3 * result.standard_error < max_margin


def test_effect_monotone_vitamin_a_gives_late():
    result = estimate_effect(build_vitamin_a_table(), assume="monotone", count="n")
    assert result.value == approx((12048 / 12094 - 11514 / 11588) / (9675 / 12094))
    assert (result.among, result.treated) == ("compliers", approx(9663 / 9675))
    assert "80%" in str(result) and "-0.1946" in str(result)


def test_effect_monotone_reversed_instrument_gives_same_late():
    reversed_offer = build_vitamin_a_table().eval("Z = 1 - Z")
    assert estimate_effect(reversed_offer, assume="monotone", count="n").value == approx(0.003228, abs=1e-6)


def test_effect_monotone_weights_strata_by_complier_count():
    def build_stratum(w, offered_count, gain):
        offered_rows = [(w, 1, 1, gain, offered_count // 2), (w, 1, 0, 0, offered_count // 2)]
        return [*offered_rows, (w, 0, 0, 0, 10_000 - offered_count)]

    table = build_count_table("WZXY", *build_stratum(0, 5000, 1), *build_stratum(1, 1000, 5))
    result = estimate_effect(table, INSTRUMENT + "; Z <- W -> Y", "monotone", count="n")
    assert result.value == approx((1 + 5) / 2, abs=1e-3)


def test_effect_monotone_with_defiers_raises():
    cells = [
        (0, 1, 1, 300),
        (0, 0, 0, 350),
        (0, 0, 1, 350),
        (1, 1, 1, 100),
        (1, 1, 0, 500),
        (1, 0, 0, 200),
        (1, 0, 1, 200),
    ]
    with pytest.raises(InvalidDataError, match='contradict assume="monotone"'):
        estimate_effect(build_count_table("ZXY", *cells), assume="monotone", count="n")


def test_effect_linear_violated_instrumental_inequality_raises():
    cells = [(0, 0, 0, 900), (0, 1, 1, 100), (1, 0, 1, 800), (1, 1, 0, 200)]
    with pytest.raises(InvalidDataError, match="instrumental inequality"):
        estimate_effect(build_count_table("ZXY", *cells), count="n")


def test_effect_irrelevant_instrument_raises():
    with pytest.raises(InvalidDataError, match="effect of Z on X is not significant"):
        estimate_effect(simulate_instruments(strength=0))


def test_effect_assumption_without_instrument_raises():
    with pytest.raises(NotIdentifiableError, match="the graph has none"):
        estimate_effect(simulate_frontdoor(), "X -> Y; X <-> Y")


def test_effect_linear_frontdoor_sums_mediators_and_adjusts_for_covariates():
    rng = np.random.default_rng(0)
    hidden, w, *noise = rng.normal(size=(6, 4000))
    x = hidden + w + noise[0]
    a, b = 2 * x + 3 * w + noise[1], -x + noise[2]
    table = pd.DataFrame({"W": w, "X": x, "A": a, "B": b, "Y": 3 * a + b + w + 4 * hidden + noise[3]})
    assert_recovers(estimate_effect(table, "X -> A -> Y; X -> B -> Y; X <-> Y; W -> X; W -> A; W -> Y"), 2 * 3 - 1, 0.5)


def test_effect_linear_text_treatment_levels_set_sign():
    table = simulate_frontdoor().replace({"X": {0: "old", 1: "new"}})
    assert_recovers(estimate_effect(table, FRONT_DOOR, treated="old"), -2, 0.3)


def test_effect_linear_subgroup_has_own_slope():
    rng = np.random.default_rng(0)
    hidden, z, group = rng.normal(size=8000), rng.normal(size=8000), rng.integers(2, size=8000)
    x = (rng.random(8000) < expit(2 * z + hidden)).astype(int)
    table = pd.DataFrame({"G": group, "Z": z, "X": x, "Y": x * (1 + 4 * group) + hidden})
    assert_recovers(estimate_effect(table, INSTRUMENT + "; G -> Y", given="G=1"), 5, 0.25)


def test_effect_linear_network_gives_wald_ratio():
    network = random_network(2, max_states=2, graph=Graph("Z -> X -> Y; X <- U -> Y"))
    reduced_form, first_stage = (
        np.subtract(
            *(
                compute_exact_expectation(network, lambda assignment, name=name: assignment[name], do={"Z": z})
                for z in (1, 0)
            )
        )
        for name in "YX"
    )
    result = effect(network, treatment="X", outcome="Y", hidden="U", assume="linear")
    assert (result.value, result.interval) == (approx(reduced_form / first_stage), None)
