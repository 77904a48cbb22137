import json
import subprocess
import sys
from itertools import product

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.factors.factor import Factor
from causal.graphs.admg import Graph
from defendotron import DefendotronError, StructuralModel, decide
from defendotron.models.sources import NetworkSource
from tests.brute_force import compute_exact_expectation, count_table, probability, random_network

CLICK = "Click: no=0, yes=10"


def build_count_table(columns, *rows):
    return pd.DataFrame(rows, columns=[*columns.split(), "n"])


def build_random_problem(seed):
    """Any variables may be the decisions, so some cause each other and some cause the evidence."""
    network, rng = random_network(seed), np.random.default_rng(seed)
    first, second, observed = rng.permutation(list("ABCD"))[:3].tolist()
    values = {name: rng.normal(size=len(network.variables[name])) for name in ("E", "F", first)}
    utility = {name: dict(enumerate(row)) for name, row in values.items()}
    return network, [first, second], utility, {observed: 1} if seed % 2 else {}


def enumerate_utilities(network, decisions, utility, given):
    def compute_utility(assignment):
        return sum(values[assignment[name]] for name, values in utility.items())

    actions = product(*(range(len(network.variables[name])) for name in decisions))
    return {
        action: compute_exact_expectation(network, compute_utility, given, dict(zip(decisions, action, strict=True)))
        for action in actions
    }


@pytest.mark.parametrize("seed", range(12))
def test_decide_random_network_matches_brute_force(seed):
    network, decisions, utility, given = build_random_problem(seed)
    result = decide(network, decision=decisions, utility=utility, given=given)
    expected = enumerate_utilities(network, decisions, utility, given)
    assert {tuple(map(int, option.action.values())): option.eu for option in result.options} == approx(expected)
    assert [option.eu for option in result.options] == approx(sorted(expected.values(), reverse=True))
    assert result.meu == approx(max(expected.values()))
    assert set(result.vpi) == set("ABCD") - {*decisions, *given}
    for name, value in result.vpi.items():
        posterior_meu = sum(
            probability(network, {name: state}, given)
            * max(enumerate_utilities(network, decisions, utility, {**given, name: state}).values())
            for state in range(len(network.variables[name]))
        )
        assert value == approx(max(posterior_meu - result.meu, 0), abs=1e-9)
    assert set(result.downstream) == network.graph.descendants(decisions) & set(result.vpi)


@pytest.mark.parametrize("seed", range(6))
def test_decide_action_changes_beyond_sensitivity_thresholds(seed):
    network, decisions, utility, given = build_random_problem(seed)
    result = decide(network, decision=decisions, utility=utility, given=given)

    def find_optimal_actions(interval, value):
        changed_utility = {**utility, interval.variable: {**utility[interval.variable], int(interval.state): value}}
        changed = decide(network, decision=decisions, utility=changed_utility, given=given)
        return [changed.action, *changed.ties]

    assert any(interval.below or interval.above for interval in result.sensitivity)
    assert len(result.sensitivity) == sum(map(len, utility.values()))
    for interval in result.sensitivity:
        for limit, side, other in ((interval.low, -1, interval.below), (interval.high, 1, interval.above)):
            assert result.action in find_optimal_actions(interval, side * 1e4 if limit is None else limit - side * 1e-4)
            assert limit is None or other in find_optimal_actions(interval, limit + side * 1e-4)


def test_decide_is_invariant_to_decision_order():
    utility = {"S": {0: 0, 1: 1776, 2: 500}}
    one, other = (
        decide("adbot", decision=decision, utility=utility, resamples=0) for decision in ("Ad1,Ad2", "Ad2,Ad1")
    )
    assert one.action == other.action == {"Ad1": "1", "Ad2": "0"}
    assert one.meu == approx(other.meu) == approx(746.72, abs=0.05)


def test_decide_tie_selects_earlier_state():
    result = decide("audience", decision="Ad", utility=CLICK)
    assert (result.action, result.ties) == ({"Ad": "A"}, ({"Ad": "B"},))
    assert "tied with Ad=B" in str(result)


def test_decide_cost_is_not_utility_node():
    result = decide("audience", decision="Ad", utility=[CLICK, "Ad: A=-6, B=0"], given="Age=young")
    assert (result.action, result.meu, result.utility_nodes) == ({"Ad": "B"}, approx(3), ("Click",))
    assert decide("audience", decision="Ad", utility="Ad: A=-6, B=-1").meu == -1


def test_decide_vpi_is_undefined_if_action_excludes_state():
    result = decide("oil", decision="Test,Drill", utility="Payoff: loss=-70, nothing=0, gain=50, gusher=200")
    assert result.vpi == {"Oil": approx(0.3 * 50 + 0.2 * 200 - 20), "Result": None}
    assert result.downstream == ("Result",)
    assert 'before="Result"' in str(result)


def test_decide_excludes_action_with_impossible_evidence():
    utility = ["Payoff: loss=-70, nothing=0, gain=50, gusher=200", "Test: yes=-1000, no=0"]
    result = decide("oil", decision="Test,Drill", utility=utility, given="Result=closed")
    assert result.action == {"Test": "yes", "Drill": "yes"}
    assert result.meu == approx((0.05 * -70 + 0.09 * 50 + 0.1 * 200) / 0.24 - 1000)
    assert [(option.action["Test"], option.eu, option.eu_bounds) for option in result.options[2:]] == [
        ("no", None, None)
    ] * 2


CONFOUNDED_LOG = build_count_table(
    "Age Ad Click",
    *[("old", 0, 1, 4500), ("old", 0, 0, 4500), ("old", 1, 1, 550), ("old", 1, 0, 450)],
    *[("young", 0, 1, 50), ("young", 0, 0, 950), ("young", 1, 1, 900), ("young", 1, 0, 8100)],
)


def test_decide_undirected_edge_gives_bounds_until_oriented():
    keywords = {"decision": "Ad", "utility": "Click: 0=0, 1=100", "count": "n"}
    unoriented, oriented = decide(CONFOUNDED_LOG, **keywords), decide(CONFOUNDED_LOG, before="Age", **keywords)
    assert (unoriented.action, unoriented.meu, unoriented.bounds) == (None, None, approx((32.5, 45.5)))
    assert unoriented.interval[0] < 32.5 and unoriented.interval[1] > 45.5
    assert unoriented.unsettled == (("Ad", "Age"),)
    assert (
        'before="Age"' in " ".join(str(unoriented).split("\n\n")[1].split()) and str(unoriented).count("which way") == 1
    )
    assert (oriented.action, oriented.meu, oriented.unsettled) == ({"Ad": "1"}, approx(32.5), ())


POSITIVITY_VIOLATION_LOG = build_count_table(
    "Z D Y", (0, 0, 0, 60), (0, 0, 1, 20), (0, 1, 1, 70), (0, 1, 0, 10), (1, 0, 0, 20), (1, 0, 1, 20)
)


def test_decide_positivity_violation_gives_bounds_and_dominant_action():
    result = decide(POSITIVITY_VIOLATION_LOG, count="n", graph="Z -> D -> Y; Z -> Y", decision="D", utility="Y")
    assert (result.action, result.bounds) == ({"D": "1"}, approx((0.8 * 70 / 80, 0.8 * 70 / 80 + 0.2)))
    assert result.options[1].eu == approx(0.8 * 0.25 + 0.2 * 0.5)
    assert result.vpi_bounds["Z"] == approx((0, 0.2 * 0.5))
    assert "never show Y with D=1, Z=1" in " ".join(result.notes)
    assert (
        decide(
            POSITIVITY_VIOLATION_LOG, count="n", graph="Z -> D -> Y; Z -> Y", decision="D", utility="Y", given="Z=1"
        ).action
        is None
    )


def test_decide_ineffective_decision_minimizes_cost_within_bounds():
    frame = pd.concat([POSITIVITY_VIOLATION_LOG.assign(Idle=0), POSITIVITY_VIOLATION_LOG.assign(Idle=1)])
    graph, utility = "Z -> D -> Y; Z -> Y; Idle", ["Y", "Idle: 0=-0.01, 1=0"]
    assert decide(frame, count="n", graph=graph, decision="D,Idle", utility=utility).action == {"D": "1", "Idle": "1"}


def test_decide_frontdoor_matches_true_expected_utility():
    network = random_network(3, graph=Graph("U -> D -> M -> Y; U -> Y"), max_states=2)
    result = decide(
        count_table(network, hidden=["U"]), count="n", graph="D -> M -> Y; D <-> Y", decision="D", utility="Y"
    )
    assert result.meu == approx(
        max(probability(network, {"Y": 1}, do={"D": decision}) for decision in (0, 1)), abs=1e-6
    )
    assert result.interval[0] < result.meu < result.interval[1]


def test_decide_latent_confounder_gives_manski_bounds():
    frame = build_count_table("D Y", (0, 0, 40), (0, 1, 10), (1, 0, 20), (1, 1, 30))
    result = decide(frame, count="n", graph="D -> Y; D <-> Y", decision="D", utility="Y", resamples=20)
    assert result.action is None
    assert [option.eu_bounds for option in result.options] == [approx((0.3, 0.8)), approx((0.1, 0.6))]


def test_decide_numeric_utility_uses_raw_values():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"Ad": rng.integers(2, size=4000)})
    frame["revenue"] = rng.lognormal(frame["Ad"] * 0.3, 1.5)
    result = decide(frame, decision="Ad", utility="revenue * 2")
    treated_revenue = frame.query("Ad == 1")["revenue"]
    assert result.meu == approx(2 * treated_revenue.mean())
    assert np.ptp(result.interval) == approx(2 * 2 * 1.96 * treated_revenue.sem(), rel=0.15)


def test_decide_boolean_utility_counts_true_as_one():
    frame = build_count_table("Ad Sold", (0, False, 9), (0, True, 1), (1, False, 7), (1, True, 3))
    assert decide(frame, count="n", graph="Ad -> Sold", decision="Ad", utility="Sold * 40").meu == approx(12)


def test_decide_notes_learned_parent_of_decision():
    network = random_network(4, graph=Graph("A -> D <- B; D -> Y"), max_states=2)
    result = decide(count_table(network), count="n", before="A", decision="D", utility="Y", resamples=0)
    assert 'Structure learning put B before D. If that is wrong, pass tiers="D < B".' in result.notes


def test_decide_binned_decision_costs_bin_mean():
    frame = pd.DataFrame({"dose": np.arange(100.0), "Y": np.arange(100) // 50})
    result = decide(frame, graph="dose -> Y", bins="dose: 50", decision="dose", utility=["Y: 0=0, 1=90", "dose * -1"])
    assert [option.eu for option in result.options] == approx([90 - 74.5, -24.5])
    assert "each action is a bin" in str(result)


def test_decide_missing_utility_requires_blank_parameter():
    frame = pd.DataFrame({"Ad": [0, 0, 1, 1], "Y": [1, None, 3, None]})
    with pytest.raises(DefendotronError, match='blank="Y=0"'):
        decide(frame, graph="Ad -> Y", decision="Ad", utility="Y")
    assert decide(frame, graph="Ad -> Y", decision="Ad", utility="Y", blank="Y=0").meu == approx(1.5)


def test_decide_influence_diagram_supplies_defaults():
    network = random_network(1, graph=Graph("Weather -> Forecast -> Umbrella"), max_states=2)
    payoffs = np.array([[100, 70], [0, 60.0]])
    utilities = (Factor(("Weather", "Umbrella"), payoffs),)
    result = decide(
        NetworkSource(
            name="m", network=network, specified_graph=network.graph, decisions=("Umbrella",), utilities=utilities
        )
    )
    joint = network.cpts["Weather"].values[:, None] * network.cpts["Forecast"].values
    assert result.meu == approx((joint.T @ payoffs).max(axis=1).sum())
    assert result.vpi["Weather"] == approx(joint.sum(axis=1) @ payoffs.max(axis=1) - result.meu)


def test_decide_discrete_scm_vpi_excludes_noise():
    model = StructuralModel("U ~ bernoulli(0.3); N ~ bernoulli(0.5); Z = U; D = N; Y = D xor Z")
    result = decide(model, decision="D", utility="Y")
    assert (result.action, result.meu, result.vpi) == ({"D": "1"}, approx(0.7), {"Z": approx(0.3)})


def test_decide_continuous_scm_ranks_listed_values():
    result = decide("campaign", decision="ad_spend", utility=["revenue", "ad_spend: 0=0, 1=-1, 2=-3"])
    assert [option.eu for option in result.options] == approx([0.8 + 0.63 - 1, 0, 2 * 1.43 - 3])
    with pytest.raises(DefendotronError, match="ad_spend is continuous"):
        decide("campaign", decision="ad_spend", utility="revenue")


def test_decide_continuous_scm_computes_discrete_vpi():
    model = StructuralModel("U ~ bernoulli(0.3); N ~ bernoulli(0.5); E ~ normal(1, 2); Z = U; D = N; Y = D*(1-2*Z) + E")
    result = decide(model, decision="D", utility="Y")
    assert (result.action, result.meu, result.vpi) == ({"D": "1"}, approx(1.4), {"Z": approx(0.3)})


@pytest.mark.parametrize(
    ("options", "pattern"),
    [
        ({"decision": "Add"}, 'Did you mean "Ad"'),
        ({"utility": "Click: no=0"}, "no value for yes"),
        ({"utility": "Click: no=0, yes=nan"}, "finite number"),
        ({"utility": "Click: no=0, yes=1,000"}, "not STATE=VALUE"),
        ({"utility": "Click: no=0, yes=1, yes=2"}, "two values"),
        ({"utility": "Click"}, "each needs a value"),
        ({"utility": 7}, "neither"),
        ({"given": "Ad=A"}, "is a decision"),
        ({"given": "Age=7"}, 'no state "7"'),
        ({"resamples": -1}, "whole number"),
    ],
)
def test_decide_rejects_invalid_input(options, pattern):
    with pytest.raises(DefendotronError, match=pattern):
        decide("audience", **{"decision": "Ad", "utility": CLICK} | options)


def test_decide_command_accepts_special_characters(command, tmp_path):
    frame = build_count_table(
        "a:b Income", ("x=1", "<=50K", 3), ("x=1", ">50K", 1), ("y, z", "<=50K", 1), ("y, z", ">50K", 3)
    )
    frame.to_csv(tmp_path / "odd.csv", index=False)
    arguments = "--count", "n", "--decision", "a:b", "--utility", "Income: <=50K=0, >50K=4", "--json"
    result = json.loads(command("decide", tmp_path / "odd.csv", *arguments).out)
    assert (result["action"], result["meu"]) == ({"a:b": "y, z"}, 3)


def test_decide_imports_no_slow_library():
    call = "defendotron.decide('adbot', decision='Ad1,Ad2', utility='S')"
    code = f"import defendotron, sys; {call}; print(*{{'pgmpy', 'sklearn', 'dowhy'}} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
