import io

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.graphs.admg import Graph
from defendotron import DefendotronError, StructuralModel, gather
from defendotron.decisions import gathering_plan
from tests.brute_force import compute_exact_expectation, probability, random_network

AUDIENCE = {"decision": "Ad", "utility": "Click: no=0, yes=10"}


def build_parity_model(irrelevant_count=0):
    """Win is the parity of the decision and two fair bits. The other bits are irrelevant."""
    coins = "".join(
        f"U{n} ~ bernoulli(0.5); {n} = U{n}; " for n in ["A", "B", "D", *(f"S{i}" for i in range(irrelevant_count))]
    )
    return StructuralModel(coins + "Win = D xor A xor B")


def compute_action_utilities(network, values, evidence):
    actions = range(len(network.variables["D"]))
    return [
        compute_exact_expectation(network, lambda assignment: values[assignment["Y"]], evidence, {"D": action})
        for action in actions
    ]


def compute_optimal_value(network, values, costs, evidence):
    observation_values = [
        sum(
            probability(network, {name: state}, evidence)
            * compute_optimal_value(network, values, costs, {**evidence, name: state})
            for state in range(len(network.variables[name]))
        )
        - cost
        for name, cost in costs.items()
        if name not in evidence
    ]
    return max([*compute_action_utilities(network, values, evidence), *observation_values])


def compute_plan_value(network, values, node, evidence):
    if node.buy is None:
        return compute_action_utilities(network, values, evidence)[int(node.act["D"])]
    return -node.cost + sum(
        probability(network, {node.buy: int(state)}, evidence)
        * compute_plan_value(network, values, child, {**evidence, node.buy: int(state)})
        for state, child in node.branches.items()
    )


@pytest.mark.parametrize("seed", range(6))
def test_gather_random_network_matches_brute_force(seed):
    network = random_network(seed, graph=Graph("A -> B -> Y; A -> D -> Y; C -> Y; A -> C; A -> Y"), max_states=2)
    values, costs = [0, 10], dict(zip("ABC", np.random.default_rng(seed).uniform(0, 0.4, 3), strict=True))
    keywords = {"decision": "D", "utility": "Y * 10", "cost": costs}
    result, myopic = gather(network, **keywords), gather(network, myopic=True, **keywords)
    assert result.plan_eu == approx(compute_optimal_value(network, values, costs, {}))
    assert result.net_value == approx(result.plan_eu - max(compute_action_utilities(network, values, {})), abs=1e-9)
    assert result.vpi_together == approx(
        compute_optimal_value(network, values, dict.fromkeys("ABC", 0), {})
        - max(compute_action_utilities(network, values, {})),
        abs=1e-9,
    )
    for candidate in (result, myopic):
        assert compute_plan_value(network, values, candidate.plan, {}) == approx(candidate.plan_eu)
    ratios = {name: vpi / costs[name] for name, vpi in myopic.vpi.items() if vpi > costs[name]}
    assert myopic.next == max(ratios, key=ratios.get, default=None)


def test_gather_myopic_misses_jointly_informative_variables():
    keywords = {"decision": "D", "utility": "Win * 10", "cost": "A=1, B=1"}
    result, myopic = gather(build_parity_model(), **keywords), gather(build_parity_model(), myopic=True, **keywords)
    assert (result.next, result.plan_eu, result.depth) == ("A", approx(8), None)
    assert (result.vpi, result.vpi_together) == ({"A": 0, "B": 0}, approx(5))
    assert (myopic.next, myopic.plan_eu, myopic.net_value) == (None, approx(5), 0)


def test_gather_many_variables_uses_depth_two_and_skips_irrelevant_ones():
    cost = {"A": 1, "B": 1} | {f"S{index}": 0 for index in range(9)}
    result = gather(build_parity_model(9), decision="D", utility="Win * 10", cost=cost)
    assert (result.depth, result.plan_eu, len(list(result.plan.format_lines()))) == (2, approx(8), 7)


def test_gather_truncated_plan_completes_started_branches(monkeypatch):
    monkeypatch.setattr(gathering_plan, "MAX_OBSERVATION_SETS", 11)
    result = gather(build_parity_model(2), decision="D", utility="Win * 10", cost="A=1, B=1, S0=1, S1=1", depth=2)
    assert result.plan_eu == approx(8)
    assert "truncated" in " ".join(result.notes)


def test_gather_bounds_give_maximin_plan():
    rows = [(0, 0, 0, 30), (0, 1, 1, 30), (1, 0, 1, 30), (2, 0, 1, 5), (2, 0, 0, 5)]
    frame = pd.DataFrame(rows, columns=[*"ZDYn"])
    result = gather(frame, count="n", graph="Z -> Y <- D", decision="D", utility="Y", cost="Z=0.1")
    assert (result.next, result.plan_eu) == ("Z", approx(0.9 + 0.1 * 0.5 - 0.1))
    assert result.net_value_bounds == approx((0.85 - 1, 0.85 - 0.6))


def test_gather_interactive_command_repeats_prompt_until_valid(command, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("olf\nold\n"))
    arguments = "gather", "audience", "--decision", "Ad", "--utility", AUDIENCE["utility"], "--cost", "Age=1"
    process = command(*arguments, "--myopic", "--interactive")
    assert 'Did you mean "old"' in process.err
    assert "Observed Age=old, at a cost of 1. Act now: choose Ad=B" in process.out
    assert command(*arguments, "--interactive").status == 2


def test_gather_unavailable_observation_is_free():
    result = gather("audience", cost="Age=1", interactive=lambda name, cost: None, **AUDIENCE)
    assert (result.spent, result.plan_eu) == (0, approx(5))


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"cost": "Click=1"}, "Click is caused by Ad"),
        ({"cost": "Ad=1"}, "is a decision"),
        ({"cost": "Age=-1"}, "is negative"),
        ({"cost": "Age=high"}, "finite number"),
        ({}, "cost="),
        ({"cost": "Age=1", "myopic": True, "depth": 2}, "Pass one"),
    ],
)
def test_gather_rejects_invalid_costs(options, pattern):
    with pytest.raises(DefendotronError, match=pattern):
        gather("audience", **AUDIENCE, **options)
