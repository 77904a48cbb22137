import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.graphs.admg import Graph
from defendotron import ask, load, simulate
from structure.parameters.maximum_likelihood import fit_bootstrap_network, fit_network
from tests.brute_force import enumerate_assignments, random_network

GRAPH = Graph("A -> B -> D; A -> C -> D; E")


def sample_incomplete_frame(seed, rows=400):
    frame = simulate(random_network(seed, graph=GRAPH, max_states=2), rows=rows, seed=seed).frame
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < [0.3, 0.0, 0.2, 0.3, 0.1])


def test_ask_is_unbiased_when_missing_at_random():
    frame = pd.DataFrame({"X": [0, 1, 0, 1, None], "Y": [0, 0, 1, 1, 1], "n": [400, 200, 50, 150, 200]})
    result = ask(frame, "P(X=1)", graph="X -> Y", count="n")
    assert (result.value, result.rows) == (approx((200 + 400 * 0.75) / 1000, abs=1e-6), 1000)


@pytest.mark.parametrize("seed", range(4))
def test_fit_network_is_fixed_point_of_enumerated_em(seed):
    frame = sample_incomplete_frame(seed)
    network = fit_network(load(frame).source.counts, GRAPH, pseudo_count=0.5)
    assignments = list(enumerate_assignments(network))
    expected = {name: np.full(cpt.values.shape, 0.5) for name, cpt in network.cpts.items()}
    for row in frame.to_dict("records"):
        observed = {name: network.variables[name].index(cell) for name, cell in row.items() if not pd.isna(cell)}
        completions = [
            (assignment, probability)
            for assignment, probability in assignments
            if observed.items() <= assignment.items()
        ]
        for assignment, probability in completions:
            for name, cpt in network.cpts.items():
                expected[name][tuple(assignment[axis] for axis in cpt.variables)] += probability / sum(
                    weight for _, weight in completions
                )
    for name, counts in expected.items():
        assert network.cpts[name].values == approx(counts / counts.sum(axis=-1, keepdims=True), abs=1e-4)


def test_fit_network_counts_every_incomplete_row():
    frame = sample_incomplete_frame(1).dropna(how="all")
    assert [counts.values.sum() for counts in fit_network(load(frame).source.counts, GRAPH).counts.values()] == approx(
        [len(frame)] * 5
    )


def test_fit_network_does_not_impute_unobserved_parent_configuration():
    frame = pd.DataFrame({"X": [0, 0, 1, None], "Y": [0, 1, None, 1], "n": [30, 30, 40, 10]})
    assert ask(frame, "P(Y=1 | X=1)", graph="X -> Y", count="n").bounds == approx((0, 1))


def test_fit_network_keeps_cell_means_of_binned_outcome():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"X": rng.integers(2, size=500)})
    frame["Y"] = rng.exponential(1 + 5 * frame["X"]) - 3
    assert ask(frame, "E[Y | X=1]", graph="X -> Y").value == approx(frame["Y"][frame["X"] == 1].mean())


def test_fit_bootstrap_network_matches_standard_errors():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"X": rng.random(2000) < 0.3, "Y": rng.exponential(size=2000)})
    network = fit_bootstrap_network(load(frame).source.counts, Graph("X; Y"), 0.0, 2000, rng)
    assert network.compute_posterior(["X"]).compute_distribution(["X"]).lower[:, 1].std() == approx(
        np.sqrt(0.3 * 0.7 / 2000), rel=0.1
    )
    assert network.compute_posterior(["Y"]).compute_expectation(network.get_numeric_values("Y")).lower.std() == approx(
        frame["Y"].sem(), rel=0.1
    )
