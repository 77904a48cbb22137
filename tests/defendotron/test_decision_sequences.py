import pytest
from pytest import approx

from defendotron import DefendotronError, decide, load
from tests.brute_force import count_table

PAYOFF = {"loss": -70, "nothing": 0, "gain": 50, "gusher": 200}
OIL = {
    "decision": "Test,Drill",
    "utility": {"Payoff": PAYOFF, "Test": {"yes": -10, "no": 0}},
    "order": "Test < Result < Drill",
}


def test_decide_oil_wildcatter_matches_known_policy():
    result = decide("oil", **OIL)
    assert (result.action, result.meu, result.options[1].eu) == ({"Test": "yes"}, approx(22.5), approx(20))
    assert list(map(str, result.policy)) == ["if Result is closed or open: Drill=yes", "if Result is diffuse: Drill=no"]


def test_decide_without_test_has_one_rule():
    result = decide("oil", **OIL | {"utility": {"Payoff": PAYOFF, "Test": {"yes": -13, "no": 0}}})
    assert (result.action, list(map(str, result.policy))) == ({"Test": "no"}, ["always: Drill=yes"])


def test_decide_sequential_sensitivity_reoptimizes_later_stages():
    limits = {
        (interval.variable, interval.state): (interval.low, interval.high)
        for interval in decide("oil", **OIL).sensitivity
    }
    assert limits["Test", "yes"] == (approx(-12.5), None)
    # Drilling on "closed" alone earns 0.05 loss + 24.5 - 10, and that is 0 at -290.
    # Drilling without the test earns 0.5 loss + 55, which meets the policy's 0.2 loss + 36.5 at -185/3.
    assert limits["Payoff", "loss"] == approx((-290, -185 / 3))


def test_decide_order_starting_with_observation_has_only_policy():
    result = decide("audience", decision="Ad", utility="Click: no=0, yes=10", order="Age < Ad")
    assert (result.action, result.meu) == ({}, approx(7.5))
    assert sorted(map(str, result.policy)) == ["if Age is old: Ad=B", "if Age is young: Ad=A"]


def test_decide_sequential_table_gives_policy_and_interval():
    network = load("oil").source.network
    frame = count_table(network, rows=1e5)
    for name, variable in network.variables.items():
        frame[name] = [variable.states[index] for index in frame[name]]
    result = decide(frame, count="n", **OIL)
    assert (result.meu, result.stability, len(result.policy)) == (approx(22.5), 1, 2)
    assert result.interval[0] < 22.5 < result.interval[1] < 24


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"order": "Result < Test < Drill"}, "Test causes Result"),
        ({"order": "Test < Result"}, "omits Drill"),
        ({"order": "Test < Result, Drill"}, "in one step"),
        ({"order": "Test < Drill < Test"}, "twice"),
        ({"order": "Test < < Drill"}, "nothing on one side"),
        ({"given": "Payoff=gain"}, "cannot be evidence"),
    ],
)
def test_decide_rejects_invalid_order(options, pattern):
    with pytest.raises(DefendotronError, match=pattern):
        decide("oil", **OIL | options)
