import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.graphs.admg import Graph
from defendotron import DefendotronError, assign
from defendotron.api import assign as assign_api
from defendotron.decisions import batch_expected_utility
from tests.brute_force import compute_exact_expectation, count_table, probability, random_network

AUDIENCE = {"decision": "Ad", "utility": "Click: no=0, yes=10"}
GRAPH = Graph("A -> B -> Y; A -> D -> M -> Y; C -> Y; B -> E <- C; A -> M")


@pytest.mark.parametrize("seed", range(4))
def test_assign_random_network_matches_brute_force(seed, monkeypatch):
    monkeypatch.setattr(batch_expected_utility, "_ROWS_PER_BATCH", 4)
    monkeypatch.setattr(assign_api, "_CELLS_PER_BATCH", 20)
    network, rng = random_network(seed, graph=GRAPH, max_states=2 + seed // 3), np.random.default_rng(seed)
    people = pd.DataFrame({name: rng.integers(2, size=16) for name in "ABCEMDY"})
    people = people.mask((rng.random(people.shape) < 0.4) & (np.arange(7) >= seed))
    result = assign(network, people, decision="D", utility=["Y", "D * -0.01"])
    utilities = np.array(
        [
            [
                compute_exact_expectation(
                    network,
                    lambda assignment: assignment["Y"] - assignment["D"] / 100,
                    row[[*"ABCE"]].dropna().to_dict(),
                    {"D": action},
                )
                for action in range(len(network.variables["D"]))
            ]
            for _, row in people.iterrows()
        ]
    )
    assert result.frame["best_D"].astype(int).tolist() == utilities.argmax(axis=1).tolist()
    assert result.frame["eu"].tolist() == approx(utilities.max(axis=1))
    assert result.gain == approx(utilities.max(axis=1).mean() - utilities.mean(axis=0).max())
    assert (result.mean_eu, result.ignored) == (approx(utilities.max(axis=1).mean()), ("M", "D", "Y"))
    assert list(people) == [*"ABCEMDY"]


def test_assign_preserves_other_columns_and_row_order(tmp_path):
    (tmp_path / "people.csv").write_text("id,Age,memo\n007,young,NA\n008,old,1.50\n009,,\n")
    assign("audience", tmp_path / "people.csv", out=tmp_path / "out.csv", **AUDIENCE)
    lines = (tmp_path / "out.csv").read_text().replace(".0\n", "\n").splitlines()
    assert lines == ["id,Age,memo,best_Ad,eu", "007,young,NA,A,8", "008,old,1.50,B,7", "009,,,A,5"]


def test_assign_unknown_state_names_line_and_keeps_old_output(tmp_path, monkeypatch):
    monkeypatch.setattr(assign_api, "_CELLS_PER_BATCH", 2)
    (tmp_path / "people.csv").write_text("Age\nyoung\nold\nancient\n")
    (tmp_path / "out.csv").write_text("as it was")
    with pytest.raises(DefendotronError, match=r"(?s)(?=.*\b4\b)(?=.*Age)(?=.*ancient)"):
        assign("audience", tmp_path / "people.csv", out=tmp_path / "out.csv", **AUDIENCE)
    assert (tmp_path / "out.csv").read_text() == "as it was"
    assert len(list(tmp_path.iterdir())) == 2


def test_assign_rejects_overwriting_input_or_column(tmp_path):
    (tmp_path / "people.csv").write_text("Age\nyoung\n")
    with pytest.raises(DefendotronError, match="is an input"):
        assign("audience", tmp_path / "people.csv", out=tmp_path / "people.csv", **AUDIENCE)
    with pytest.raises(DefendotronError, match='output column "eu"'):
        assign("audience", pd.DataFrame({"Age": ["old"], "eu": [True]}), **AUDIENCE)


def test_assign_uses_given_for_missing_values_and_counts_as_weights():
    people = pd.DataFrame({"Age": ["young", None]})
    assert assign("audience", people, given="Age=old", **AUDIENCE).frame["eu"].tolist() == [8, 7]
    log = pd.DataFrame([(0, 0, 1, 3), (0, 1, 0, 3), (1, 0, 0, 1), (1, 1, 1, 1)], columns=[*"ZDYn"])
    result = assign(log, log, count="n", graph="Z -> Y <- D", decision="D", utility="Y", folds=0)
    assert (result.people, result.shares, result.gain) == (8, {"D=0": 0.75, "D=1": 0.25}, approx(0.25))


def test_assign_flags_unseen_profiles_and_maximin_actions():
    rows = [(0, 0, 0, 0, 8), (0, 0, 0, 1, 2), (0, 0, 1, 1, 10), (1, 1, 0, 1, 4), (1, 1, 0, 0, 6)]
    log, people = pd.DataFrame(rows, columns=[*"ZWDYn"]), pd.DataFrame({"Z": [0, 0, 1], "W": [0, 1, 1]})
    result = assign(log, people, count="n", graph="W <- Z -> Y <- D", decision="D", utility="Y", folds=0)
    assert result.frame["best_D"].tolist() == ["1", "1", "0"]
    assert result.frame["eu"].tolist() == approx([1, 1, 0.4])
    assert result.frame["eu_note"].tolist() == [
        "",
        "facts never seen together",
        "the safest action; another may be better",
    ]
    assert (result.unseen, result.unsure, result.gain_bounds) == (1, 1, approx((-0.2, 0.4 / 3)))


def test_assign_latent_confounder_uses_frontdoor_identification():
    network = random_network(2, graph=Graph("U -> D -> M -> Y; U -> Y; Z -> Y"), max_states=2)
    log, graph = count_table(network, hidden=["U"]), "D -> M -> Y <- Z; D <-> Y"
    result = assign(log, pd.DataFrame({"Z": [1, 0]}), count="n", graph=graph, decision="D", utility="Y")
    expected = [max(probability(network, {"Y": 1}, {"Z": z}, {"D": action}) for action in (0, 1)) for z in (1, 0)]
    assert result.frame["eu"].tolist() == approx(expected, abs=1e-6)
    assert result.held_out_gain is None and "latent confounder" in result.notes[0]


def test_assign_sequential_problem_optimizes_later_stages():
    utility = ["Payoff: loss=-70, nothing=0, gain=50, gusher=200", "Test: yes=-10, no=0"]
    people = pd.DataFrame({"Oil": [None, "wet", "dry"]})
    frame = assign("oil", people, decision="Test,Drill", utility=utility, order="Test < Result < Drill").frame
    assert (frame["best_Test"].tolist(), frame["eu"].tolist()) == (["yes", "no", "no"], [22.5, 50, 0])


def simulate_targeted_log(seed, group_count, lift, row_count):
    """Even groups mostly get ad 1 and have a higher baseline. The ad of a group's parity adds `lift`."""
    rng = np.random.default_rng(seed)
    group = rng.integers(group_count, size=row_count)
    ad = (rng.random(row_count) < np.where(group % 2, 0.3, 0.7)).astype(int)
    click = rng.random(row_count) < 0.4 - 0.2 * (group % 2) + lift * (group % 2 == ad)
    return pd.DataFrame({"Z": [f"g{index}" for index in group], "Ad": ad, "Y": click.astype(int)})


def test_assign_held_out_interval_covers_true_gain():
    log = simulate_targeted_log(0, 2, 0.2, 40_000)
    estimate = assign(log, log, decision="Ad", utility="Y", before="Z").held_out_gain
    assert estimate.interval[0] < 0.1 < estimate.interval[1] < estimate.interval[0] + 0.03
    assert estimate.rows == 40_000


def test_assign_held_out_gain_is_unbiased_under_null():
    logs = [simulate_targeted_log(seed, 40, 0, 2000) for seed in range(8)]
    results = [assign(log, log, graph="Z -> Ad -> Y <- Z", decision="Ad", utility="Y") for log in logs]
    assert np.mean([result.gain for result in results]) > 0.04
    assert np.mean([result.held_out_gain.value for result in results]) == approx(0, abs=0.015)


def test_assign_held_out_interval_matches_sampling_variability():
    logs = [simulate_targeted_log(seed, 6, 0, 2000).value_counts().reset_index() for seed in range(60)]
    keywords = {"count": "count", "graph": "Z -> Ad -> Y <- Z", "decision": "Ad", "utility": "Y"}
    estimates = [assign(log, log, **keywords).held_out_gain for log in logs]
    margin = np.sqrt(np.mean([(estimate.interval[1] - estimate.value) ** 2 for estimate in estimates]))
    assert margin == approx(1.96 * np.std([estimate.value for estimate in estimates]), rel=0.2)
