import random

import numpy as np
import pytest
from pytest import approx

from causal.exceptions import InvalidParameterError
from defendotron import ask, simulate
from tests.brute_force import compute_exact_expectation, probability, random_network
from tests.causal.test_inference import build_binary_network

SAMPLERS = ["rejection", "weighting", "gibbs"]


@pytest.mark.parametrize("method", SAMPLERS)
def test_ask_sampler_standard_error_is_calibrated(method):
    network = random_network(5, size=4, density=0.8)
    expected = compute_exact_expectation(network, lambda states: states["B"], {"D": 1})
    results = [ask(network, "E[B | D=1]", method=method, samples=4000, seed=seed) for seed in range(25)]
    z_scores = [(result.value - expected) / result.standard_error for result in results]
    assert 0.6 < np.sqrt(np.mean(np.square(z_scores))) < 1.5


@pytest.mark.parametrize("method", SAMPLERS)
def test_ask_sampler_respects_interventions(method):
    network = random_network(2, density=0.8)
    result = ask(network, "P(C | do(B=1), F=0)", method=method, samples=20_000)
    expected = [probability(network, {"C": index}, {"F": 0}, {"B": 1}) for index in range(len(network.variables["C"]))]
    assert list(result.distribution.values()) == approx(expected, abs=4 * result.standard_error)


def test_ask_low_effective_sample_size_raises():
    network = build_binary_network({"A": ([], 0.5), "B": (["A"], [1e-6, 2e-6])})
    with pytest.raises(InvalidParameterError, match=r"effective sample size is \d,"):
        ask(network, "P(A=1 | B=1)", method="rejection")
    assert ask(network, "P(A=1 | B=1)", method="weighting").value == approx(2 / 3, abs=0.01)


def test_ask_unsampled_event_has_positive_standard_error():
    result = ask(build_binary_network({"A": ([], 1e-9)}), "P(A=1)", method="weighting", samples=1000)
    assert (result.value, result.standard_error) == (0, approx(0.001))


@pytest.mark.parametrize(
    ("noise", "expected_message"), [(0.0, "Zeros in the CPTs over A and B make"), (1e-5, "not converged")]
)
def test_ask_gibbs_reducible_or_unconverged_chain_raises(noise, expected_message):
    with pytest.raises(InvalidParameterError, match=expected_message):
        ask(
            build_binary_network({"A": ([], 0.3), "B": (["A"], [noise, 1 - noise])}),
            "P(B=1)",
            method="gibbs",
            samples=8000,
        )


def test_ask_gibbs_accepts_zero_that_keeps_support_connected():
    network = build_binary_network({"A": ([], 0.3), "B": (["A"], [0.0, 0.5])})
    assert ask(network, "P(B=1)", method="gibbs", samples=20_000).value == approx(0.15, abs=0.015)


def test_simulate_is_seeded_and_leaves_global_random_state():
    initial_state = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    first, repeated, other = (simulate("sevh", rows=200, seed=seed).frame for seed in (1, 1, 2))
    assert first.equals(repeated)
    assert not first.equals(other)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == initial_state  # noqa: NPY002


def test_simulate_follows_truncated_factorization():
    network = random_network(7, density=0.7, max_states=4)
    frame = simulate(network, rows=100_000, do={"C": 1}).frame
    proportion = ((frame["F"] == "1") & (frame["A"] == "0")).mean()
    assert proportion == approx(probability(network, {"F": 1, "A": 0}, do={"C": 1}), abs=0.005)


def test_simulate_randomized_trial_equates_conditioning_and_intervention(tmp_path):
    simulate("sevh", rows=100_000, do="V", out=tmp_path / "trial.csv")
    result = ask(tmp_path / "trial.csv", "P(H=1 | V=1)", graph="V -> H")
    assert (result.value, result.rows) == (approx(0.664, abs=0.007), 100_000)
