import re
import shlex

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.diagnostics import use_parameter_formatter
from causal.exceptions import DefendotronError, ResourceLimitError
from causal.graphs.admg import Graph
from defendotron import ask, learn, load
from defendotron.models.candidate_graphs import MAX_CANDIDATE_GRAPHS
from defendotron.rendering.flags import format_flag
from tests.brute_force import count_table, probability, random_network
from tests.causal.test_equivalence import enumerate_members

SEVH = Graph("S -> V -> H; S -> E -> H")


def build_count_table(graph, seed=1):
    return count_table(random_network(seed, max_states=2, graph=graph))


def format_graphs(candidates):
    return {str(graph) for graph in candidates.graphs}


def build_weak_effect_table(**extra_columns):
    return pd.DataFrame({"Ad": list("AABB"), "Click": [0, 1, 0, 1], "n": [19_600, 400, 19_520, 480], **extra_columns})


@pytest.mark.parametrize("seed", range(8))
def test_find_candidate_graphs_covers_every_effect_in_equivalence_class(seed):
    network = random_network(seed, size=5, max_states=2, density=0.6)
    treatment, outcome = next((a, b) for a, b in network.graph.directed_edges[::-1] if a < "D")
    model = load(count_table(network, 1e12), count="n")

    def compute_effects(graphs):
        return {
            round(probability(model.source.fit_model(graph), {outcome: 1}, do={treatment: 1}), 7) for graph in graphs
        }

    equivalence_class = enumerate_members(network.graph, [(treatment, outcome)])
    assert compute_effects(model.source.find_candidate_graphs([treatment], [outcome]).graphs) == compute_effects(
        equivalence_class
    )


@pytest.mark.parametrize("rename", [{}, {"S": "stress, $a 'day'"}])
def test_orientation_hint_every_flag_orients_edges(rename):
    frame = build_count_table(Graph("S -> V -> H; S -> E -> H; V -> W")).rename(columns=rename)
    with use_parameter_formatter(format_flag):
        candidates = load(frame, count="n").source.find_candidate_graphs(["V"], ["H"])
    assert len(candidates.graphs) == 3
    suggestions = re.findall(r"--(tiers|before) (.*?)(?= or --|\. |\.$)", candidates.orientation_hint)
    assert [option for option, _ in suggestions] == ["tiers", "tiers", "before"]
    for option, value in suggestions:
        oriented = load(frame, count="n", **{option: shlex.split(value)[0]}).source.find_candidate_graphs(["V"], ["H"])
        assert (len(oriented.graphs), oriented.undirected_edges, oriented.orientation_hint) == (1, (), "")


def test_find_candidate_graphs_enumerates_only_relevant_edges():
    model = load(build_count_table(Graph("X -> Y; A -> B")), count="n")
    assert len(model.source.find_candidate_graphs(["X"], ["Y"]).graphs) == 1
    assert model.source.find_candidate_graphs(["X"], ["Y"], ["A"]).undirected_edges == (("A", "B"),)


def test_find_candidate_graphs_outcome_never_precedes_treatment():
    candidates = load(build_count_table(Graph("X -> M -> Y")), count="n").source.find_candidate_graphs(["X"], ["Y"])
    assert format_graphs(candidates) == {"M -> Y; X -> M", "M -> X; M -> Y"}
    assert not candidates.added_edges
    assert "no path from X to Y" in candidates.orientation_hint


def test_find_candidate_graphs_adds_omitted_weak_edge():
    assert learn(build_weak_effect_table(), count="n").to_dict()["dag"] == []
    candidates = load(build_weak_effect_table(), count="n").source.find_candidate_graphs(["Ad"], ["Click"])
    assert format_graphs(candidates) == {"Ad -> Click"}
    assert "Ad -> Click was added" in candidates.notes[-1]
    assert ask(build_weak_effect_table(), "P(Click=1 | do(Ad=B))", count="n").value == approx(0.024)


def test_find_candidate_graphs_added_edge_enumerates_outcome_neighbors():
    rows = build_weak_effect_table()
    concordant, discordant = (
        rows.assign(Buy=rows["Click"], n=rows["n"] * 0.95),
        rows.assign(Buy=1 - rows["Click"], n=rows["n"] / 20),
    )
    frame = pd.concat([concordant, discordant]).round()
    candidates = load(frame, count="n").source.find_candidate_graphs(["Ad"], ["Click"])
    assert format_graphs(candidates) == {"Ad -> Click; Click -> Buy", "Ad -> Click; Buy -> Click"}
    assert ask(frame, "P(Click=1 | do(Ad=B))", count="n", tiers="Click < Buy").value == approx(0.024)


@pytest.mark.parametrize("knowledge", [{"forbid": "Ad -> Click"}, {"tiers": "Click < Ad"}, {"before": "Click"}])
def test_find_candidate_graphs_knowledge_overrides_query_order(knowledge):
    candidates = load(build_weak_effect_table(), count="n", **knowledge).source.find_candidate_graphs(["Ad"], ["Click"])
    assert (candidates.graphs[0].directed_edges, candidates.added_edges) == ((), ())
    assert "rules out Ad -> Click" in candidates.notes[-1]


def test_find_candidate_graphs_adds_no_self_loop():
    assert load(build_weak_effect_table(), count="n").source.find_candidate_graphs(
        ["Ad"], ["Ad", "Click"]
    ).added_edges == (("Ad", "Click"),)


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        ({"before": "H"}, "H comes before V"),
        ({"tiers": "H < S"}, "H comes before S"),
        ({"forbid": "S -> E"}, "forbidden edge S -> E"),
        ({"require": "S -> H"}, "lacks the required edge S -> H"),
        ({"before": "V"}, "cannot name that too"),
        ({"before": "Stress"}, 'no variable "Stress"'),
    ],
)
def test_find_candidate_graphs_rejects_knowledge_contradicting_graph(knowledge, message):
    with pytest.raises(DefendotronError, match=message):
        load("sevh", **knowledge).source.find_candidate_graphs(["V"], ["H"])


@pytest.mark.parametrize("method", ["auto", "hc", "pc", "ges"])
def test_find_candidate_graphs_before_orients_edge_for_every_method(method):
    candidates = load(build_count_table(SEVH), count="n", learn=method, before="S").source.find_candidate_graphs(
        ["V"], ["H"]
    )
    assert [graph.parents("V") for graph in candidates.graphs] == [("S",)]


def test_find_candidate_graphs_fci_supports_only_observational_queries():
    model = load(build_count_table(SEVH), count="n", learn="fci")
    expected = probability(random_network(1, max_states=2, graph=SEVH), {"H": 1}, {"V": 1})
    assert ask(model, "P(H=1 | V=1)").value == approx(expected)
    with pytest.raises(DefendotronError, match="FCI"):
        model.source.find_candidate_graphs(["V"], ["H"])


def test_ask_saved_cpdag_accepts_consistent_knowledge_only(tmp_path):
    learn(build_count_table(SEVH), count="n", save=tmp_path / "m.json")
    question = "P(H=1 | do(V=1))"
    assert ask(tmp_path / "m.json", question).bounds == approx(ask(build_count_table(SEVH), question, count="n").bounds)
    expected = probability(random_network(1, max_states=2, graph=SEVH), {"H": 1}, do={"V": 1})
    assert ask(tmp_path / "m.json", question, before="S").value == approx(expected)
    with pytest.raises(DefendotronError, match="Ask the table"):
        ask(tmp_path / "m.json", "P(V=1 | do(H=1))")


def test_ask_saved_graph_without_path_is_rejected(tmp_path):
    learn(build_weak_effect_table(), count="n", save=tmp_path / "m.json")
    with pytest.raises(DefendotronError, match="no path from Ad to Click"):
        ask(tmp_path / "m.json", "P(Click=1 | do(Ad=B))")


def test_find_candidate_graphs_over_limit_suggests_tiers():
    rng = np.random.default_rng(0)
    common_cause = rng.normal(size=(20_000, 1))
    model = load(pd.DataFrame(common_cause + rng.normal(size=(20_000, 12))).add_prefix("x"))
    with pytest.raises(ResourceLimitError, match=f"more than {MAX_CANDIDATE_GRAPHS} ways.*tiers="):
        model.source.find_candidate_graphs(["x0", "x1"], ["x2"])


def build_weak_mediated_table():
    """The ad raises clicks from 2.0% to 2.4%, and half of those who click buy."""
    rows = build_weak_effect_table()
    purchases = rows.assign(Buy=1, n=rows["n"] * (0.001 + 0.499 * rows["Click"]))
    return pd.concat([purchases, rows.assign(Buy=0, n=rows["n"] - purchases["n"])]).round()


def test_ask_weak_effect_with_possible_mediator_gives_bounds():
    frame, question = build_weak_mediated_table(), "P(Buy=1 | do(Ad=B))"
    total, direct = 0.024 * 0.5 + 0.976 * 0.001, 0.022 * 0.5 + 0.978 * 0.001
    assert ask(frame, question, count="n", tiers="Ad < Click < Buy").value == approx(total, abs=5e-5)
    assert ask(frame, question, count="n", tiers="Click < Buy", before="Click").value == approx(direct, abs=5e-5)
    result = ask(frame, question, count="n", tiers="Click < Buy")
    assert result.bounds == approx((direct, total), abs=5e-5)
    assert result.unsettled == (("Ad", "Click"),)


def test_find_candidate_graphs_unlisted_parent_may_be_mediator():
    frame = build_count_table(Graph("Age -> Buy; Club -> Buy; Club -> Offer; Buy -> Offer; Buy -> Paid"))
    candidates = load(frame, count="n", before="Age, Club").source.find_candidate_graphs(["Offer"], ["Paid"])
    assert {"Buy" in graph.parents("Offer") for graph in candidates.graphs} == {True, False}
    assert 'after="Buy"' in candidates.orientation_hint
    assert (
        len(load(frame, count="n", before="Age, Club, Buy").source.find_candidate_graphs(["Offer"], ["Paid"]).graphs)
        == 1
    )
