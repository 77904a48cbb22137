"""Effects on seeded random networks and tables: compared with brute force, DoWhy and statsmodels."""

from itertools import permutations

import numpy as np
import pytest
import statsmodels.api as sm
from pytest import approx
from statsmodels.sandbox.regression.gmm import IV2SLS

from defendotron import crosscheck, effect
from tests.brute_force import count_table, enumerate_assignments, probability, random_network
from tests.effect_tables import BACK_DOOR, INSTRUMENT, simulate_continuous_treatment, simulate_instruments

SEEDS = range(12)
pytestmark = pytest.mark.filterwarnings("ignore")


def build_confounded_case(seed):
    """Return a network, and its treatment and outcome with the largest confounding bias."""
    network = random_network(seed, size=5, density=0.7)
    pairs = [(x, y) for x, y in permutations(network.variables, 2) if y in network.graph.descendants(x)]

    def compute_bias(pair):
        x, y = pair
        return abs(probability(network, {y: 1}, do={x: 1}) - probability(network, {y: 1}, {x: 1}))

    return network, *max(pairs, key=compute_bias)


def compute_expected_effect(network, x, y, given=None):
    return probability(network, {y: 1}, given, {x: 1}) - probability(network, {y: 1}, given, {x: 0})


@pytest.mark.parametrize("seed", SEEDS)
def test_effect_network_and_table_match_brute_force(seed):
    network, x, y = build_confounded_case(seed)
    table = {"source": count_table(network, 1e12), "graph": network.graph, "count": "n"}
    pre_treatment = [name for name in network.variables if name != x and name not in network.graph.descendants(x)]
    for given in [{}, *({name: 1} for name in pre_treatment[-1:])]:
        for source in ({"source": network}, table):
            result = effect(**source, treatment=x, outcome=f"{y}=1", given=given)
            assert result.value == approx(compute_expected_effect(network, x, y, given), abs=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_effect_att_matches_brute_force(seed):
    network, x, y = build_confounded_case(seed)
    cpt = network.cpts[x]
    # The natural value of x depends only on its parents, which do(x=0) leaves unchanged.
    counterfactual_mass = sum(
        mass * cpt.values[(*(assignment[parent] for parent in network.parents(x)), 1)] * (assignment[y] == 1)
        for assignment, mass in enumerate_assignments(network, {x: 0})
    )
    expected = probability(network, {y: 1}, {x: 1}) - counterfactual_mass / probability(network, {x: 1})
    for source in ({"source": network}, {"source": count_table(network, 1e12), "graph": network.graph, "count": "n"}):
        assert effect(**source, treatment=x, outcome=f"{y}=1", on="treated").value == approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_effect_hidden_cause_bounds_contain_true_effect(seed):
    network, x, y = build_confounded_case(seed)
    result = effect(network, treatment=x, outcome=f"{y}=1", hidden=network.parents(x)[:1])
    lower, upper = result.bounds or (result.value, result.value)
    assert lower - 1e-9 <= compute_expected_effect(network, x, y) <= upper + 1e-9


@pytest.mark.parametrize("seed", SEEDS[:4])
@pytest.mark.parametrize("on", [None, "treated"])
def test_crosscheck_dowhy_estimators_match_adjustment_formula(seed, on):
    network, x, y = build_confounded_case(seed)
    result = crosscheck(network, treatment=x, outcome=f"{y}=1", on=on, rows=8000, seed=seed)
    reference = [estimate.value for estimate in result.estimates if estimate.library == "dowhy"]
    assert result.agree and reference[:3] == approx([result.estimates[0].value] * 3, abs=1e-3)


def test_effect_linear_treatment_matches_statsmodels_ols():
    table = simulate_continuous_treatment()
    reference = sm.OLS(table.Y, sm.add_constant(table[["X", "Z"]])).fit()
    result = effect(table, treatment="X", outcome="Y", graph=BACK_DOOR, assume="linear")
    assert result.value == approx(reference.params["X"], abs=reference.bse["X"] / 10)
    assert result.standard_error == approx(reference.bse["X"], rel=0.05)


def test_effect_instruments_match_statsmodels_2sls():
    table = simulate_instruments()
    reference = IV2SLS(table.Y, sm.add_constant(table.X), sm.add_constant(table[["Z", "W"]])).fit()
    result = effect(table, treatment="X", outcome="Y", graph=INSTRUMENT + "; W -> X", assume="linear")
    assert result.value == approx(reference.params["X"])
    assert np.ptp(result.interval) == approx(np.ptp(reference.conf_int().loc["X"]), rel=0.05)
