import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pygraphviz import AGraph

from defendotron import DefendotronError, ask, learn, load, simulate
from structure.discovery.background_knowledge import BackgroundKnowledge, parse_background_knowledge
from structure.discovery.edge_strength import EdgeStrength
from structure.discovery.registry import discover_structure
from structure.tables.resampling import iter_replicates
from tests.drawn_tables import sample_discrete_frame, sample_linear_frame

SEVH = simulate("sevh", rows=50_000).frame


@pytest.mark.parametrize("method", ["auto", "exact", "pc", "ges"])
def test_learn_finds_sevh_collider_with_special_column_names(method):
    result = learn(SEVH.rename(columns={"H": "heart {0} <b>"}), method=method).to_dict()
    assert result["edges"] == [["E", "heart {0} <b>"], ["V", "heart {0} <b>"]]
    assert result["undirected"] == [["E", "S"], ["S", "V"]]
    assert (result["bic"] is None) == (result["dag"] is None) == (method == "pc")


def test_learn_html_has_svg_with_escaped_names():
    page = learn(SEVH.rename(columns={"H": "<script>"}), bootstrap=2)._repr_html_()
    assert "<svg" in page and "<script>" not in page


def test_learn_applies_options_to_loaded_table():
    model = load(sample_discrete_frame(0))
    assert (
        learn(model, method="pc", alpha=0.2).to_dict()
        == learn(sample_discrete_frame(0), method="pc", alpha=0.2).to_dict()
    )


def test_learn_reports_bins_only_if_method_uses_them():
    frame = sample_linear_frame(0)[0]
    assert not learn(frame, method="pc").reading.binned
    assert set(learn(frame, method="pc", test="chi2").reading.binned) == set(frame)


def test_learn_saved_pdag_gives_same_bounds_as_table(tmp_path):
    learn(SEVH, method="pc", save=tmp_path / "model.json")
    saved = ask(tmp_path / "model.json", "P(H=1 | do(V=1))")
    assert saved.value is None
    assert saved.bounds == pytest.approx(ask(SEVH, "P(H=1 | do(V=1))", learn="pc").bounds)


@pytest.mark.parametrize(
    ("source", "options", "expected_message"),
    [
        ("sevh", {}, "needs a table"),
        (SEVH, {"graph": "S -> V"}, "none to learn"),
        (SEVH, {"before": "S"}, "tiers="),
        (SEVH, {"method": "pc", "learn": "hc"}, "Pass one of them"),
        (SEVH, {"method": "PCC"}, 'Did you mean "pc"'),
        (SEVH, {"bootstrap": 0}, "bootstrap= must be"),
        (SEVH, {"bootstrap": 10**9}, "the limit is"),
        (SEVH, {"bootstrap": 2, "workers": 0}, "workers= must be"),
        ("unread.csv", {"save": "graph.doc"}, "extension"),
        ("unread.csv", {"save": "graph.scm"}, "no equations"),
        ("unread.csv", {"save": "graph.json", "method": "fci"}, "as an image"),
        ("unread.csv", {"save": "nowhere/graph.png"}, "no directory nowhere"),
    ],
)
def test_learn_rejects_invalid_parameters(source, options, expected_message):
    with pytest.raises(DefendotronError, match=expected_message):
        learn(source, **options)


def test_learn_bootstrap_matches_search_on_each_replicate():
    model, edges, directions = load(sample_discrete_frame(2, rows=300)), Counter(), Counter()
    for replicate_index in range(20):
        (replicate,) = iter_replicates(model.source.counts, 1, np.random.default_rng([7, replicate_index]))
        pdag = discover_structure(replicate, "pc").pdag
        edges.update(" -- ".join(sorted(edge)) for edge in pdag.directed_edges + pdag.undirected_edges)
        directions.update(" -> ".join(edge) for edge in pdag.directed_edges)
    result = learn(model, method="pc", bootstrap=20, seed=7)
    assert result.strength == {edge: count / 20 for edge, count in edges.items()}
    assert result.direction == {edge: count / 20 for edge, count in directions.items()}
    averaged = {" -- ".join(sorted(edge)) for kind in result.averaged.values() for edge in kind}
    assert averaged == {edge for edge, count in edges.items() if count > 10} != set(edges)


def test_learn_bootstrap_does_not_join_independent_high_cardinality_columns():
    frame = pd.DataFrame(np.random.default_rng(0).integers(8, size=(2000, 4)), columns=list("ABCD"))
    assert max(learn(frame, method="pc", bootstrap=20).strength.values(), default=0) < 0.5


def test_learn_drawing_shows_edge_type_and_strength(tmp_path):
    result = learn(SEVH[:60], bootstrap=10, require="V -> H", save=tmp_path / "g.dot")
    drawing = AGraph(str(tmp_path / "g.dot"))
    attributes = {frozenset(edge): edge.attr for edge in drawing.edges()}
    assert (
        {pair for pair in attributes if attributes[pair]["dir"] == "none"}
        == set(map(frozenset, result.undirected))
        != set()
    )
    strengths_and_widths = sorted(
        (result.strength[" -- ".join(sorted(pair))], float(attributes[pair]["penwidth"])) for pair in attributes
    )
    assert (
        strengths_and_widths[0][0] < strengths_and_widths[-1][0]
        and strengths_and_widths[0][1] < strengths_and_widths[-1][1]
    )


def test_learn_bootstrap_depends_only_on_seed():
    frame = sample_discrete_frame(2, rows=300)
    serial = learn(frame, method="pc", bootstrap=6, workers=1).strength
    assert learn(frame.iloc[::-1, ::-1], method="pc", bootstrap=6, workers=2).strength == serial
    assert learn(frame, method="pc", bootstrap=6, seed=1).strength != serial


def test_learn_bootstrap_applies_knowledge_to_every_replicate(command):
    completed = command("learn", "adbot", "--columns", "A,H,I", "--tiers", "I < H", "--bootstrap", 3, "--json")
    assert json.loads(completed.out)["direction"] == {"H -> A": 1.0, "I -> H": 1.0} and not completed.err


def test_averaged_pdag_leaves_rarest_edge_of_cycle_undirected():
    edges = {("A", "B"): 1.0, ("B", "C"): 1.0, ("A", "C"): 1.0}
    directions = {("A", "B"): 0.7, ("B", "C"): 0.6, ("C", "A"): 0.65}
    assert (
        str(EdgeStrength(tuple("ABC"), 20, edges, directions, BackgroundKnowledge()).averaged_pdag)
        == "A -> B; C -> A; B -- C"
    )
    del edges["A", "C"], directions["C", "A"]
    assert (
        str(EdgeStrength(tuple("ABC"), 20, edges, directions, parse_background_knowledge(tiers="C < A")).averaged_pdag)
        == "A -> B; B -- C"
    )
