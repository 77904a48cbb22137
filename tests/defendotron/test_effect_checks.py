"""`effect --refute`, and `crosscheck`."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.graphs.admg import Graph
from defendotron import StructuralModel, crosscheck, effect, load, simulate
from structure.stats.independence import run_independence_tests
from tests.brute_force import random_network
from tests.effect_tables import simulate_continuous_treatment

NOISE = "U ~ normal(0, 1); A ~ normal(0, 1); B ~ normal(0, 1); C ~ normal(0, 1); "


def find_rejected_pairs(frame, graph):
    tests = run_independence_tests(load(frame).source.dataset, Graph(graph))
    assert tests
    return {test.between for test in tests if not test.holds}


def test_effect_refute_true_graph_passes():
    frame = simulate("sevh", rows=5000).frame
    result = effect(frame, treatment="V", outcome="H=1", graph=load("sevh").graph, refute=True)
    assert [(refutation.refuter, refutation.passed) for refutation in result.refutations] == [
        ("placebo", True),
        ("random common cause", True),
        ("subset", True),
    ]
    assert {(test.between, test.given, test.holds) for test in result.independences} == {
        (("E", "V"), ("S",), True),
        (("H", "S"), ("E", "V"), True),
    }


def test_run_independence_tests_detects_cancelling_dependence():
    a, b = np.random.default_rng(0).integers(2, size=(2, 400))
    assert find_rejected_pairs(pd.DataFrame({"A": a, "B": b, "C": a ^ b}), "A -> B -> C") == {("A", "C")}


def test_run_independence_tests_continuous_columns_are_not_binned():
    table = simulate_continuous_treatment().assign(
        W=lambda rows: rows.X**2 + rows.X + np.random.default_rng(1).normal(size=len(rows))
    )
    assert find_rejected_pairs(table, "Z -> X -> Y; Z -> Y; X -> W") == set()
    assert find_rejected_pairs(table, "Z -> X -> Y; X -> W") == {("Y", "Z")}


@pytest.mark.parametrize("seed", range(5))
def test_run_independence_tests_sparse_strata_accept_true_graph(seed):
    network = random_network(seed, size=9, max_states=4, density=0.6)
    assert find_rejected_pairs(simulate(network, rows=300, seed=seed).frame, str(network.graph)) == set()


def test_crosscheck_sevh_estimators_agree_and_naive_does_not():
    result = crosscheck(rows=40_000)
    assert (result.exact, result.agree, result.naive_agrees) == (approx(0.5), True, False)
    assert {estimate.adjusted_for for estimate in result.estimates if estimate.library == "defendotron"} == {
        ("S",),
        ("E",),
    }
    assert sum(estimate.library == "dowhy" for estimate in result.estimates) == 3


def test_crosscheck_wrong_graph_exits_with_1(command):
    process = command("crosscheck", "--graph", "S -> E -> H; V -> H", "--rows", 40_000)
    assert process.status == 1 and "DISAGREES" in process.out


def test_crosscheck_bounds_agree_if_they_contain_exact_effect():
    result = crosscheck(hidden="S,E", rows=2000)
    (estimate,) = result.estimates
    assert result.agree and estimate.bounds[0] < 0.5 < estimate.bounds[1]


@pytest.mark.parametrize(
    ("equations", "assume", "exact"),
    [
        ("Z = A; X = Z + B > 0; Y = 2*X + Z**2 + 3*Z + C + U", None, 2),
        ("Z = A; X = Z + B; Y = 2*X + 3*Z + C + U", None, 2),
        ("Z = A; X = Z + U + B; Y = 2*X + 3*U + C", "linear", 2),
        ("X = U + A; M = 3*X + B; Y = 2*M + 3*U + C", "linear", 6),
        ("Z = A > 0; X = if(U > 1, 1, Z); Y = X * if(U > 1, 9, 2) + B + C", "monotone", 2),
    ],
)
def test_crosscheck_continuous_instrument_and_frontdoor_agree(equations, assume, exact):
    result = crosscheck(StructuralModel(NOISE + equations), treatment="X", outcome="Y", assume=assume, rows=5000)
    assert (result.exact, result.agree, result.naive_agrees) == (approx(exact, abs=0.01), True, False)
    assert "dowhy" in {estimate.library for estimate in result.estimates}


def test_crosscheck_false_linearity_disagrees():
    model = StructuralModel(NOISE + "Z = A > 0; X = if(U > 0, 1, Z); Y = X * if(U > 0, 9, 2) + B + C")
    assert not crosscheck(model, treatment="X", outcome="Y", assume="linear", rows=5000).agree
