"""Observational and interventional queries on seeded random networks, against brute force, pgmpy and pyAgrum."""

import numpy as np
import pyagrum
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.sampling import BayesianModelSampling
from pytest import approx

from causal.exceptions import InvalidParameterError
from causal.networks.pgmpy_adapter import to_pgmpy
from defendotron import ask, load, simulate
from tests.brute_force import probability, random_network

SEEDS = range(30)


def to_pyagrum(network):
    model = pyagrum.BayesNet()
    for name, variable in network.variables.items():
        model.add(pyagrum.LabelizedVariable(name, name, list(variable.states)))
    for edge in network.graph.directed_edges:
        model.addArc(*edge)
    for name, cpt in network.cpts.items():
        model.cpt(name).fillWith(cpt.align_axes(model.cpt(name).names[::-1]).ravel().tolist())
    return model


def shuffle_names(network, seed):
    return np.random.default_rng(seed).permutation(list(network.variables)).tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_ask_observational_query_matches_pgmpy_and_pyagrum(seed):
    network = random_network(seed, size=12, density=0.3)
    target, first, second, *_ = shuffle_names(network, seed)
    evidence = {first: "0", second: "1"}
    actual = list(ask(network, f"P({target} | {first}=0, {second}=1)").distribution.values())
    assert actual == approx(VariableElimination(to_pgmpy(network)).query([target], evidence).values.tolist())
    assert actual == approx(pyagrum.getPosterior(to_pyagrum(network), target=target, evs=evidence).tolist())


@pytest.mark.parametrize("seed", SEEDS)
def test_ask_do_query_matches_brute_force_and_mutilated_pgmpy(seed):
    """pgmpy's own `CausalInference.query` is wrong on many of these."""
    network = random_network(seed)
    target, observed, first, second, *_ = shuffle_names(network, seed)
    question = f"P({target}=1 | do({first}=1), do({second}=0), {observed}=0)"
    expected = probability(network, {target: 1}, {observed: 0}, {first: 1, second: 0})
    assert [ask(network, question, method=method).value for method in ("exact", "enumerate")] == approx([expected] * 2)
    mutilated = VariableElimination(to_pgmpy(network).do([first, second]))
    assert mutilated.query([target], {first: "1", second: "0", observed: "0"}).values[1] == approx(expected)


def test_simulate_matches_pgmpy_forward_sampling():
    network = random_network(11, density=0.7)
    actual = simulate(network, rows=40_000).frame
    expected = BayesianModelSampling(to_pgmpy(network)).forward_sample(40_000, seed=0, show_progress=False)
    frequencies = [frame.astype(str).value_counts(["C", "F"], normalize=True) for frame in (actual, expected)]
    assert frequencies[0].sub(frequencies[1], fill_value=0).abs().max() < 0.012


def build_pgmpy_network(*cpds):
    model = DiscreteBayesianNetwork([(parent, cpd.variable) for cpd in cpds for parent in cpd.variables[1:]])
    model.add_nodes_from(cpd.variable for cpd in cpds)
    model.add_cpds(*cpds)
    return model


def test_load_pgmpy_keeps_equal_cpts_and_isolated_variable():
    child_cpds = [TabularCPD(name, 2, [[0.8, 0.2], [0.2, 0.8]], ["C"], [2]) for name in "AB"]
    model = load(build_pgmpy_network(*(TabularCPD(name, 2, [[0.5], [0.5]]) for name in ("C", "Lone")), *child_cpds))
    assert model.ask("P(C=1 | A=1, B=1)").value == approx(0.64 / 0.68)
    assert set(to_pgmpy(model.source.network).nodes) == {"A", "B", "C", "Lone"}


def test_ask_unknown_integer_state_is_not_an_index():
    model = build_pgmpy_network(TabularCPD("A", 2, [[0.3], [0.7]], state_names={"A": [1, 2]}))
    assert ask(model, "P(A=1)").value == approx(0.3)
    with pytest.raises(InvalidParameterError, match='no state "0"'):
        ask(model, "P(A=0)")


def test_from_pgmpy_aligns_reordered_parent_states():
    parent_cpd = TabularCPD("A", 2, [[0.5], [0.5]], state_names={"A": ["no", "yes"]})
    child_cpd = TabularCPD("B", 2, [[0.1, 0.8], [0.9, 0.2]], ["A"], [2], {"A": ["yes", "no"], "B": [0, 1]})
    assert ask(build_pgmpy_network(parent_cpd, child_cpd), "P(B=1 | A=yes)").value == approx(0.9)


@pytest.mark.parametrize("name", ["child", "alarm"])
def test_load_public_networks_match_pgmpy(reference, name):
    pgmpy_model = DiscreteBayesianNetwork.load(str(reference / f"networks/{name}.bif"))
    marginals = load(reference / f"networks/{name}.bif").marginals()
    for node in list(pgmpy_model.nodes)[-5:]:
        assert list(marginals[node].values()) == approx(
            VariableElimination(pgmpy_model).query([node]).values.tolist(), abs=1e-6
        )
