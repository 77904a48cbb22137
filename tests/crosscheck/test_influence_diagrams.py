"""Sequential decisions and the value of information, compared with pyAgrum's influence diagrams."""

from itertools import product

import numpy as np
import pytest
from pytest import approx

from causal.factors.factor import Factor
from causal.graphs.admg import Graph
from causal.networks.pyagrum_adapter import compute_pyagrum_meu
from defendotron import decide
from tests.brute_force import enumerate_assignments, random_network

DECISIONS = ["D1", "D2", "D3"]
NAMES = ["H", "A", "D1", "B", "D2", "C", "D3", "Y"]


def build_random_diagram(seed):
    rng = np.random.default_rng(seed)
    edges = [
        (tail, head)
        for index, head in enumerate(NAMES)
        for tail in NAMES[:index]
        if head not in DECISIONS and rng.random() < 0.6
    ]
    network = random_network(seed, graph=Graph(nodes=NAMES, directed_edges=[*edges, ("D3", "Y"), ("H", "Y")]))
    utility = {
        name: dict(enumerate(rng.normal(size=len(network.variables[name])) * scale))
        for name, scale in (("Y", 9), ("D2", 0.1))
    }
    return network, utility, [name for name in NAMES[1:-1] if name != "A" or seed % 2]


def solve_by_pyagrum(network, utility, order):
    factors = [Factor((name,), np.array(list(values.values()))) for name, values in utility.items()]
    return compute_pyagrum_meu(network, factors, {name: order[: order.index(name)] for name in DECISIONS}, {})


# With a node for each utility term, pyAgrum's MEU for the seeds 17, 32 and 44 is too low.
@pytest.mark.parametrize("seed", [*range(12), 17, 32, 44])
def test_decide_sequential_meu_and_vpi_match_pyagrum(seed):
    network, utility, order = build_random_diagram(seed)
    result = decide(network, decision=DECISIONS, utility=utility, order=order)
    assert result.meu == approx(solve_by_pyagrum(network, utility, order))
    assert result.vpi["H"] == approx(solve_by_pyagrum(network, utility, ["H", *order]) - result.meu, abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_decide_policy_attains_meu(seed):
    network, utility, order = build_random_diagram(seed)
    result = decide(network, decision=DECISIONS, utility=utility, order=order)
    policy_value = total_probability = 0
    for states in product(*(range(len(network.variables[name])) for name in DECISIONS)):
        for assignment, probability in enumerate_assignments(network, dict(zip(DECISIONS, states, strict=True))):
            rules = [
                rule
                for rule in result.policy
                if all(str(assignment[name]) in allowed for name, allowed in rule.when.items())
            ]
            chosen = [pair for action in (result.action, *(rule.then for rule in rules)) for pair in action.items()]
            assert sorted(name for name, _ in chosen) == DECISIONS
            if all(str(assignment[name]) == state for name, state in chosen):
                policy_value += probability * sum(values[assignment[name]] for name, values in utility.items())
                total_probability += probability
    assert total_probability == approx(1)
    assert policy_value == approx(result.meu)
