"""The pgmpy backend against enumeration and closed forms, on the inputs on which pgmpy itself misleads."""

import numpy as np
import pytest
from pytest import approx
from scipy.special import expit

from causal.exceptions import NotIdentifiableError, ResourceLimitError, ZeroProbabilityEvidenceError
from causal.factors.factor import Factor
from causal.factors.variable import Variable
from causal.inference.pgmpy_elimination import PgmpyNetwork
from causal.networks.bayesian_network import BayesianNetwork
from tests.brute_force import probability, random_network


def build_network(cpts):
    """Return the network of `cpts`, which maps the axes of each CPT to its values."""
    factors = {axes[-1]: Factor(tuple(axes), np.array(values, float)) for axes, values in cpts.items()}
    states = {name: tuple(map(str, range(cpt.values.shape[-1]))) for name, cpt in factors.items()}
    return BayesianNetwork({name: Variable(name, states[name]) for name in factors}, factors)


def compute_distribution(network, name, evidence=None, do=None, actions=()):
    return PgmpyNetwork(network).compute_posterior([name], evidence, do, actions).compute_distribution([name]).lower


@pytest.mark.parametrize("seed", range(25))
def test_compute_posterior_with_do_and_evidence_matches_enumeration(seed):
    network = random_network(seed)
    target, action, intervened, *observed = map(str, np.random.default_rng(seed).permutation(list("ABCDEF")))
    evidence = dict.fromkeys(observed[: seed % 4], 1)
    actual = compute_distribution(network, target, evidence, {intervened: 1}, [action])
    for (action_state, state), value in np.ndenumerate(actual):
        assert value == approx(probability(network, {target: state}, evidence, {intervened: 1, action: action_state}))


def test_compute_posterior_equal_factors_are_not_merged():
    symmetric = [[0.8, 0.2], [0.2, 0.8]]
    network = build_network({"A": [0.5, 0.5], "AB": symmetric, "AC": symmetric, "AD": symmetric})
    assert compute_distribution(network, "A", dict.fromkeys("BCD", 1))[1] == approx(64 / 65)


@pytest.mark.parametrize("target", ["A", "C"])
def test_compute_posterior_impossible_evidence_raises_even_if_pruned(target):
    network = build_network({"A": [0.5, 0.5], "AB": [[1, 0], [1, 0]], "C": [0.3, 0.7]})
    with pytest.raises(ZeroProbabilityEvidenceError, match="B=1"):
        compute_distribution(network, target, {"B": 1})


def test_compute_posterior_evidence_impossible_under_one_action_is_nan():
    network = build_network({"A": [0.5, 0.5], "AB": [[1, 0], [0.5, 0.5]], "C": [0.3, 0.7]})
    actual = compute_distribution(network, "C", {"B": 1}, actions=["A"])
    assert actual == approx(np.array([[np.nan, np.nan], [0.3, 0.7]]), nan_ok=True)


def test_compute_posterior_many_observations_do_not_underflow():
    children = {("A", f"X{index}"): [[0.99, 0.01], [0.01, 0.99]] for index in range(801)}
    network = build_network({"D": [0.5, 0.5], "DA": [[0.5, 0.5], [0.9, 0.1]]} | children)
    evidence = {f"X{index}": int(index >= 400) for index in range(801)}
    expected = expit(np.log(99) + np.log([1, 1 / 9]))
    assert compute_distribution(network, "A", evidence, actions=["D"])[:, 1] == approx(expected)


def test_compute_posterior_underflow_after_rescaling_raises():
    cpts = {"A": [0.5, 0.5], "AB": np.eye(2)}
    cpts |= {(parent, f"{parent}{index}"): [[1, 1e-100], [1e-100, 1]] for parent in "AB" for index in range(5)}
    evidence = {f"{parent}{index}": int(parent == "A") for parent in "AB" for index in range(5)}
    with pytest.raises(ResourceLimitError, match="underflows"):
        compute_distribution(build_network(cpts), "A", evidence)


def test_compute_posterior_large_clique_raises_before_inference():
    roots = {(f"R{index}",): np.full(10, 0.1) for index in range(9)}
    pairs = {(*first, *second, f"{first}{second}"): np.full((10, 10, 2), 0.5) for first in roots for second in roots}
    children = {axes: values for axes, values in pairs.items() if axes[0] < axes[1]}
    with pytest.raises(ResourceLimitError, match=r'backend="pgmpy" requires .* entries'):
        compute_distribution(build_network(roots | children), "R0", {axes[-1]: 0 for axes in children})


def test_compute_posterior_costly_contraction_of_small_factors_raises():
    roots = {name: np.full(1000, 0.001) for name in "ABC"}
    children = {axes: np.full((1000, 1000, 2), 0.5) for axes in ("ABX", "BCY", "ACZ")}
    with pytest.raises(ResourceLimitError, match="operations in a query"):
        compute_distribution(build_network(roots | children), "A", dict.fromkeys("XYZ", 0))


def test_compute_posterior_empty_cpt_row_raises_only_if_reachable():
    network = build_network({"A": [1, 0], "AB": [[0.3, 0.7], [0, 0]]})
    assert compute_distribution(network, "B") == approx([0.3, 0.7])
    with pytest.raises(NotIdentifiableError, match="cannot compute bounds"):
        compute_distribution(network, "B", do={"A": 1})
