"""Sharp interventional bounds, against SciPy on the full linear program with every variable's response functions."""

from itertools import product

import numpy as np
import pytest
from pytest import approx
from scipy.optimize import linprog

from causal.factors.factor import Factor
from causal.graphs.admg import Graph
from tests.latent_networks import LatentNetwork


def solve_full_program(network, graph, values, arms, evidence=None):
    """Return the range of Σ sign·E[values(Y) | do(X=state), evidence], by the Charnes-Cooper transformation."""
    confounded = [name for name in graph.topological_order if graph.spouses(name)]
    unconfounded = [name for name in graph.topological_order if name not in confounded]
    configurations = {
        name: list(np.ndindex(*[network.sizes[parent] for parent in graph.parents(name)]))
        for name in graph.topological_order
    }
    types = list(
        product(*(product(range(network.sizes[name]), repeat=len(configurations[name])) for name in confounded))
    )
    cpts = {
        name: network.select_axes(
            network.compute_effect([name], conditions=graph.parents(name)), [*graph.parents(name), name]
        )
        for name in unconfounded
    }

    def compute_distribution(do):
        table = np.zeros([*(network.sizes[name] for name in graph.topological_order), len(types)])
        for (index, functions), unconfounded_states in product(
            enumerate(types), np.ndindex(*[network.sizes[name] for name in unconfounded])
        ):
            states, probability = dict(zip(unconfounded, unconfounded_states, strict=True)), 1.0
            for name in graph.topological_order:
                configuration = tuple(states[parent] for parent in graph.parents(name))
                if name in unconfounded:
                    probability *= cpts[name][(*configuration, states[name])]
                else:
                    states[name] = do.get(
                        name, functions[confounded.index(name)][configurations[name].index(configuration)]
                    )
            table[(*(states[name] for name in graph.topological_order), index)] += probability
        return Factor((*graph.topological_order, "type"), table)

    interventional = {
        state: compute_distribution({"X": state}).reduce(evidence or {}).marginalize_to(["Y", "type"]).values
        for state in arms
    }
    objective = sum(sign * values @ interventional[state] for state, sign in arms.items())
    observed = np.column_stack(
        [
            compute_distribution({}).values.reshape(-1, len(types)),
            -network.compute_marginal(graph.topological_order).values.ravel(),
        ]
    )
    rows = np.vstack([observed, [*interventional[1].sum(axis=0), 0]])
    return [sign * linprog([*(sign * objective), 0], A_eq=rows, b_eq=np.eye(len(rows))[-1]).fun for sign in (1, -1)]


@pytest.mark.parametrize(
    ("text", "sizes", "evidence"),
    [
        ("X -> Y; X <-> Y", {"Y": 3}, None),
        ("X <- W -> Y; X -> Y; X <-> Y", {}, None),
        ("Z -> X -> Y; X <-> Y", {}, None),
        ("Z -> X -> Y; X <-> Y", {"Z": 4}, None),
        ("Z -> X -> Y; X <-> Y", {"Z": 3, "X": 3}, None),
        ("Z -> X -> Y; X <-> Y", {"Y": 4}, None),
        ("Z -> X -> Y; V -> X; X <-> Y", {}, None),
        ("Z -> X -> Y; W -> {Z X Y}; X <-> Y", {}, None),
        ("Z -> X -> Y; W -> {Z X Y}; X <-> Y", {}, {"W": 1}),
        ("Z -> X -> Y; W -> {Z Y}; X <-> Y", {}, None),
        ("X -> M -> Y; X <-> M", {"M": 3, "Y": 3}, None),
        ("Z -> X -> M -> Y; X -> Y; X <-> M", {}, None),
        ("Z -> X -> Y -> W; X <-> Y", {"Y": 3}, {"W": 1}),
        ("X -> M -> Y; X -> Y; X <-> M; X <-> Y; M <-> Y", {}, {"M": 0}),
    ],
)
def test_compute_posterior_sharp_bounds_match_full_program(text, sizes, evidence):
    graph, rng = Graph(text), np.random.default_rng(0)
    network = LatentNetwork(graph, rng, sizes)
    model, values = network.build_model(), Factor(("Y",), rng.normal(size=network.sizes["Y"]))
    posterior = model.compute_posterior("Y", evidence, {"X": 1})
    assert posterior.is_sharp
    assert tuple(map(float, posterior.compute_expectation(values))) == approx(
        solve_full_program(network, graph, values.values, {1: 1}, evidence), abs=1e-6
    )
    indicator = np.eye(network.sizes["Y"])[0]
    assert [endpoint[0] for endpoint in posterior.compute_distribution("Y")] == approx(
        solve_full_program(network, graph, indicator, {1: 1}, evidence), abs=1e-6
    )
    if graph.descendants("X").isdisjoint(evidence or ()):
        effect, _ = model.compute_contrast(values, {"X": 1}, {"X": 0}, evidence)
        assert effect.bounds == approx(
            solve_full_program(network, graph, values.values, {1: 1, 0: -1}, evidence), abs=1e-6
        )


def test_compute_contrast_confounded_instrument_matches_full_program():
    network = LatentNetwork("Z <-> X; X -> Y; X <-> Y", np.random.default_rng(1))
    values = Factor(("Y",), np.array([0.0, 1.0]))
    effect, _ = network.build_model().compute_contrast(values, {"X": 1}, {"X": 0})
    assert effect.bounds == approx(
        solve_full_program(network, Graph("Z -> X -> Y; X <-> Y"), values.values, {1: 1, 0: -1})
    )
