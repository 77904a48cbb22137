from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from causal.exceptions import ResourceLimitError, ZeroProbabilityEvidenceError
from causal.factors.factor import Factor
from causal.factors.marginals import compute_factor_marginals
from causal.factors.variable import Variable
from causal.graphs.admg import Graph
from causal.networks.bayesian_network import BayesianNetwork
from defendotron import ask, load
from tests.brute_force import compute_exact_expectation, probability, random_network


def build_binary_network(specification):
    """Return the network for a mapping `name: (parents, P(name=1) for each parent configuration)`."""
    factors = {
        name: Factor(
            (*parents, name), np.stack([1 - np.array(success_probabilities), np.array(success_probabilities)], axis=-1)
        )
        for name, (parents, success_probabilities) in specification.items()
    }
    return BayesianNetwork({name: Variable(name, ("0", "1")) for name in specification}, factors)


def build_grid_network(side):
    edges = [
        (f"G{i}_{j}", f"G{i + di}_{j + dj}") for i in range(side) for j in range(side) for di, dj in [(0, 1), (1, 0)]
    ]
    return random_network(0, graph=Graph(directed_edges=edges))


@pytest.mark.parametrize("seed", range(25))
def test_compute_posterior_matches_brute_force_for_every_action(seed):
    network = random_network(seed)
    target, observed, intervened, action = np.random.default_rng(seed).permutation(list(network.variables))[:4].tolist()
    distribution = (
        network.compute_posterior([target], {observed: 1}, {intervened: 0}, [action])
        .compute_distribution([target])
        .lower
    )
    for action_state, state in np.ndindex(distribution.shape):
        assert distribution[action_state, state] == approx(
            probability(network, {target: state}, {observed: 1}, {intervened: 0, action: action_state})
        )


@pytest.mark.parametrize("seed", range(10))
def test_marginals_match_brute_force(seed):
    network = random_network(seed)
    marginals = load(network).marginals(given={"E": 1}, do={"B": 0})
    for name, variable in network.variables.items():
        expected = [probability(network, {name: index}, {"E": 1}, {"B": 0}) for index in range(len(variable))]
        assert list(marginals[name].values()) == approx(expected)


def test_compute_factor_marginals_keeps_by_axes():
    network = random_network(3)
    marginals, _ = compute_factor_marginals(list(network.cpts.values()), by=["A"])
    assert marginals[-1].marginalize_to(["A", "F"]).values[1, 0] == approx(probability(network, {"A": 1, "F": 0}))


def test_ask_many_unlikely_findings_do_not_underflow():
    findings = {f"F{index:03}": (["C"], [0.001, 0.1] if index < 400 else [0.1, 0.001]) for index in range(801)}
    model = load(build_binary_network({"C": ([], 0.5), **findings}))
    evidence = dict.fromkeys(findings, 1)
    # All but one of the findings cancel in pairs.
    assert ask(model, f"P(C=1 | {', '.join(f'{name}=1' for name in evidence)})").value == approx(0.001 / 0.101)
    assert model.marginals(evidence)["C"]["1"] == approx(0.001 / 0.101)


def test_ask_event_on_many_variables_uses_chain_rule():
    chain = {f"X{index}": ([f"X{index - 1}"], [0.2, 0.9]) for index in range(1, 60)}
    network = build_binary_network({"X0": ([], 0.5), **chain})
    assert ask(network, f"P({', '.join(f'{name}=1' for name in network.variables)})").value == approx(0.5 * 0.9**59)


def test_ask_zero_probability_evidence_raises_even_if_d_separated():
    network = build_binary_network({"A": ([], 0.5), "B": (["A"], [0.0, 1.0]), "C": ([], 0.5), "D": ([], 0.5)})
    with pytest.raises(ZeroProbabilityEvidenceError, match="evidence A=1, B=0 is impossible"):
        ask(network, "P(C=1 | D=1, A=1, B=0)")
    with pytest.raises(ZeroProbabilityEvidenceError, match="impossible"):
        load(network).marginals("A=1, B=0")


def test_ask_oversized_factor_raises_or_falls_back_to_sampling():
    network = build_grid_network(30)
    with pytest.raises(ResourceLimitError, match="weighting"):
        ask(network, "P(G29_29=0)", method="exact")
    result = ask(network, "P(G29_29=0)", samples=2000)
    assert result.method == "weighting"
    assert "would not fit" in str(result)


@pytest.mark.parametrize("seed", range(30))
def test_compute_posterior_bounds_hold_for_every_cpt_completion(seed):
    rng = np.random.default_rng(seed)
    network = random_network(seed, size=5, density=0.7)
    is_empty = {
        name: rng.random((*cpt.values.shape[:-1], 1)) < 0.2 * (cpt.values.ndim > 1)
        for name, cpt in network.cpts.items()
    }
    incomplete = replace(
        network, cpts={name: Factor(cpt.variables, cpt.values * ~is_empty[name]) for name, cpt in network.cpts.items()}
    )
    target, observed, intervened = rng.permutation(list(network.variables))[:3].tolist()
    posterior = incomplete.compute_posterior([target], {observed: 0}, {intervened: 1})
    mean, distribution = (
        posterior.compute_expectation(network.get_numeric_values(target)),
        posterior.compute_distribution([target]),
    )
    for _ in range(5):
        cpts = {
            name: Factor(
                cpt.variables,
                cpt.values + is_empty[name] * rng.dirichlet([0.2] * cpt.values.shape[-1], cpt.values.shape[:-1]),
            )
            for name, cpt in incomplete.cpts.items()
        }
        completed = replace(network, cpts=cpts)
        assert (
            mean.lower - 1e-9
            <= compute_exact_expectation(completed, lambda states: states[target], {observed: 0}, {intervened: 1})
            <= mean.upper + 1e-9
        )
        assert (
            distribution.lower[0] - 1e-9
            <= probability(completed, {target: 0}, {observed: 0}, {intervened: 1})
            <= distribution.upper[0] + 1e-9
        )


def test_ask_interval_width_is_mass_of_empty_configuration():
    variables = {"Z": Variable("Z", ("0", "1")), "Y": Variable("Y", ("0", "10", "20"))}
    cpts = {
        "Z": Factor(("Z",), np.array([0.8, 0.2])),
        "Y": Factor(("Z", "Y"), np.array([[0.5, 0.25, 0.25], [0, 0, 0]])),
    }
    result = ask(BayesianNetwork(variables, cpts), "E[Y]")
    assert result.bounds == approx((0.8 * 7.5, 0.8 * 7.5 + 0.2 * 20))
    assert "never show Y with Z=1" in str(result)
    assert ask(BayesianNetwork(variables, cpts), "E[Y | Z=0]").value == approx(7.5)


def test_ask_inequalities_match_brute_force():
    network = random_network(4, max_states=4)
    for relation, compare in [("<", int.__lt__), (">=", int.__ge__), ("!=", int.__ne__)]:
        joint_probability = compute_exact_expectation(
            network, lambda states, compare=compare: compare(states["F"], 1) and states["A"] > 0
        )
        assert ask(network, f"P(F{relation}1 | A>0)").value == approx(
            joint_probability / compute_exact_expectation(network, lambda states: states["A"] > 0)
        )
