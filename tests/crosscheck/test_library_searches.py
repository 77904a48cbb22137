"""The library methods of `learn` return the library's own result, with its known faults corrected or refused."""

import subprocess
import sys
from itertools import product
from unittest.mock import patch

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from causallearn.search.ScoreBased.GES import ges
from pgmpy.base import DAG
from pgmpy.causal_discovery import PC, ExpertKnowledge, HillClimbSearch
from pgmpy.structure_score import BIC, BICGauss
from pytest import approx

from causal.exceptions import InvalidDataError, InvalidParameterError, NotIdentifiableError, ResourceLimitError
from causal.graphs.admg import Graph
from defendotron import ask, learn, load, simulate
from structure.discovery import library_input
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.library_adapters import build_pdag_result
from structure.discovery.options import LIBRARY_METHODS, DiscoveryOptions
from structure.discovery.registry import discover_structure
from structure.tables.contingency import Counts
from tests.drawn_tables import get_skeleton, get_structure, sample_discrete_frame, sample_linear_frame

COUNT_METHODS = [method for method in LIBRARY_METHODS if method != "causal-learn-ges"]


@pytest.fixture(scope="module")
def sevh_frame():
    return simulate("sevh", rows=5000).frame


def to_directed_pairs(result):
    return {*result.edges, *result.undirected, *(edge[::-1] for edge in result.undirected)}


def extract_directed_pairs(graph, frame):
    return {(frame.columns[x], frame.columns[y]) for x, y in np.argwhere(graph.graph == -1)}


@pytest.mark.parametrize("method", LIBRARY_METHODS)
def test_learn_library_method_recovers_class_with_formula_names(sevh_frame, method, capfd):
    result = learn(sevh_frame.rename(columns={"S": "1/0", "V": "a b"}), method=method)
    assert (result.edges, result.undirected) == ((("E", "H"), ("a b", "H")), (("1/0", "E"), ("1/0", "a b")))
    assert result.method == method and capfd.readouterr() == ("", "")


@pytest.mark.parametrize("method", LIBRARY_METHODS)
def test_learn_library_method_ignores_units_and_column_order(method):
    frame, true_edges = sample_linear_frame(2, size=4, density=0.5)
    result = learn(frame, method=method)
    assert get_skeleton(result) == set(map(frozenset, true_edges))
    assert get_structure(learn((frame * [1e-9, 1e9, 1, 1]).iloc[:, ::-1], method=method)) == get_structure(result)


@pytest.mark.parametrize("method", COUNT_METHODS)
def test_learn_library_method_native_statistics_give_same_graph(method, monkeypatch):
    frame = sample_discrete_frame(1, size=5, rows=4000, density=0.5)
    expected = learn(frame, method=method)
    monkeypatch.setattr(library_input, "MAX_EXPANDED_CELLS", 0)
    result = learn(frame.value_counts().reset_index(name="n"), count="n", method=method)
    assert get_skeleton(result) and get_structure(result) == get_structure(expected)
    assert "computed natively" in str(result.notes) and "computed natively" not in str(expected.notes)


@pytest.mark.parametrize("method", ["pgmpy-hc", "causal-learn-pc"])
def test_learn_library_method_does_not_expand_counts(method):
    with patch.object(np, "repeat", wraps=np.repeat) as repeat:
        result = learn("adbot", method=method)
    assert get_structure(result) == get_structure(learn("adbot", method="exact"))
    assert all(np.sum(call.args[1]) < 10**6 for call in repeat.call_args_list)


@pytest.mark.parametrize(
    ("frame", "score_class"),
    [(sample_discrete_frame(3, size=5, density=0.6), BIC), (sample_linear_frame(0, size=4)[0], BICGauss)],
)
def test_learn_pgmpy_hc_keeps_best_order_under_pgmpy_score(frame, score_class):
    fit, scores = HillClimbSearch.fit, []
    reference_score = score_class(frame)

    def fit_and_score(search, data):
        names = dict(enumerate(frame.columns[search.scoring_method.order]))
        graph = fit(search, data).causal_graph_
        dag = DAG([(names[a], names[b]) for a, b in graph.edges])
        dag.add_nodes_from(frame)
        scores.append(reference_score.score(dag))
        return search

    with patch.object(HillClimbSearch, "fit", fit_and_score):
        result = discover_structure(load(frame).source.counts, "pgmpy-hc")
    assert result.order_count == len(scores) == 20 and result.bic == approx(max(scores))
    assert result.best_order_count == np.isclose(scores, max(scores), rtol=1e-10).sum()


def test_learn_pgmpy_hc_tiers_exclude_paths_unlike_pgmpy():
    frame = sample_discrete_frame(0, rows=20_000, graph=Graph("A -> C <- B; C -> D"))
    search = HillClimbSearch(BIC(frame), expert_knowledge=ExpertKnowledge([("A", "D")], [("B", "C"), ("A", "C")]))
    assert nx.has_path(search.set_params(return_type="dag", show_progress=False).fit(frame).causal_graph_, "A", "D")
    result = learn(frame, method="pgmpy-hc", tiers="D < A", require="B -> C; A -> C", forbid="D -> A", max_parents=3)
    dag = nx.DiGraph(result.dag)
    assert not nx.has_path(dag, "A", "D") and {("B", "C"), ("A", "C"), ("D", "C")} <= set(dag.edges)
    assert not dag.has_edge("D", "A")


def test_learn_pgmpy_hc_respects_max_parents(sevh_frame):
    children = [child for _, child in learn(sevh_frame, method="pgmpy-hc", max_parents=1).dag]
    assert len(children) == len(set(children)) == 3


@pytest.mark.parametrize("seed", range(3))
def test_learn_library_method_matches_direct_call(seed):
    frame = sample_discrete_frame(seed, size=5, rows=800, density=0.5)
    expected = {
        "causal-learn-pc": extract_directed_pairs(pc(frame.to_numpy(), 0.05, "chisq", show_progress=False).G, frame),
        "causal-learn-ges": extract_directed_pairs(ges(frame.to_numpy(), "local_score_BDeu")["G"], frame),
        "pgmpy-pc": set(PC("stable", "chi_square", "pdag", 0.05, show_progress=False).fit(frame).causal_graph_.edges),
    }
    assert {method: to_directed_pairs(learn(frame, method=method)) for method in expected} == expected


def test_learn_pgmpy_pc_separates_with_zero_degrees_of_freedom_unlike_pgmpy():
    frame = pd.DataFrame({"B": np.arange(400) % 4}).eval("A = B // 2").eval("C = B // 2")
    assert PC("stable", "chi_square", show_progress=False).fit(frame).skeleton_.has_edge("A", "C")
    assert frozenset("AC") not in get_skeleton(learn(frame, method="pgmpy-pc"))


def test_learn_causal_learn_pc_orients_by_tiers():
    frame = sample_discrete_frame(3, rows=20_000, graph=Graph("A -> B -> C"))
    assert learn(frame, method="causal-learn-pc", tiers="C < B").edges == (("B", "A"), ("C", "B"))


def test_learn_causal_learn_fci_keeps_selection_bias_edges_as_circles():
    rows = np.array(list(product([0, 1], repeat=4)))
    frame = pd.DataFrame(np.repeat(rows, 10 * 2 ** (rows == np.roll(rows, 1, axis=1)).sum(axis=1), axis=0))
    marks = fci(frame.to_numpy(), "chisq", show_progress=False)[0].graph
    assert ((marks == -1) & (marks.T == -1)).any()
    result = learn(frame.set_axis(list("ABCD"), axis=1), method="causal-learn-fci")
    assert result.marks == tuple((a, "o-o", b) for a, b in ["AB", "AD", "BC", "CD"])
    assert "selection bias" in result.notes[0]


def test_learn_causal_learn_ges_refuses_two_columns_where_library_finds_no_edge():
    frame = pd.DataFrame({"A": [0, 1] * 50, "B": [0, 1] * 50})
    with np.errstate(all="ignore"):
        assert not ges(frame.to_numpy(), "local_score_BDeu")["G"].graph.any()
    with pytest.raises(InvalidDataError, match="at least 3 categorical columns"):
        learn(frame, method="causal-learn-ges")


def test_build_pdag_result_reports_cycle_as_conflict():
    result = build_pdag_result("m", tuple("ABCD"), set(map(tuple, ["AB", "BC", "CA", "CD"])), BackgroundKnowledge())
    assert result.pdag.directed_edges == (("C", "D"),)
    assert result.conflicts == result.pdag.undirected_edges == (("A", "B"), ("A", "C"), ("B", "C"))
    assert len(result.consistent_dag.directed_edges) == 4


def test_build_pdag_result_reports_path_to_earlier_tier_as_conflict():
    knowledge = BackgroundKnowledge().with_tiers("C", "A")
    result = build_pdag_result("m", tuple("ABC"), {("A", "B"), ("B", "C")}, knowledge)
    assert result.conflicts == (("A", "B"), ("B", "C")) and not knowledge.find_violation(result.consistent_dag)


def test_build_pdag_result_notes_pdag_without_extension():
    edges = {edge for a, b in ["AB", "BC", "CD", "DA"] for edge in ((a, b), (b, a))}
    result = build_pdag_result("m", tuple("ABCD"), edges, BackgroundKnowledge())
    assert "No DAG is consistent" in result.notes[0] and len(result.consistent_dag.directed_edges) == 4


@pytest.mark.parametrize(
    ("method", "options", "expected_message"),
    [
        ("pgmpy-pc", {"tiers": "S < H"}, "pgmpy-pc cannot use tiers="),
        ("causal-learn-fci", {"forbid": "S -> H"}, "causal-learn-fci cannot use tiers=, forbid="),
        ("causal-learn-ges", {"require": "S -> H"}, "causal-learn-ges cannot use"),
        ("causal-learn-pc", {"require": "S -> H"}, "causal-learn-pc cannot use require="),
        ("causal-learn-pc", {"forbid": "S -> H", "tiers": "S < H"}, "cannot forbid both S -> H and H -> S"),
        ("causal-learn-ges", {"score": "bic"}, "score= applies to"),
    ],
)
def test_learn_library_method_refuses_unsupported_option(sevh_frame, method, options, expected_message):
    with pytest.raises(InvalidParameterError, match=expected_message):
        learn(sevh_frame, method=method, **options)


@pytest.mark.parametrize("method", LIBRARY_METHODS)
def test_learn_library_method_refuses_unsupported_table(method):
    frame, _ = sample_linear_frame(0, size=3)
    with pytest.raises(InvalidDataError, match=f"{method} does not support missing values, which occur in A"):
        learn(frame.assign(A=frame["A"].where(frame.index > 5)), method=method)
    with pytest.raises(InvalidDataError, match="A, B and D are collinear"):
        learn(frame.assign(D=frame["A"] + frame["B"]), method=method)
    with pytest.raises(ResourceLimitError, match=f"{method} is limited to"):
        learn(pd.DataFrame(np.random.default_rng(0).integers(2, size=(50, 101))).add_prefix("x"), method=method)


def test_learn_library_method_refuses_excessive_work(sevh_frame, monkeypatch):
    with pytest.raises(ResourceLimitError, match="pgmpy-hc would take about"):
        learn(sample_linear_frame(0, size=24, density=0.5)[0], method="pgmpy-hc")
    with pytest.raises(ResourceLimitError, match="causal-learn-ges has no row weights"):
        learn("adbot", method="causal-learn-ges")
    monkeypatch.setattr(library_input, "MAX_CI_TESTS", 5)
    with pytest.raises(ResourceLimitError, match="more than 5 independence tests"):
        learn(sevh_frame, method="causal-learn-pc")


@pytest.mark.parametrize("method", ["pgmpy-hc", "pgmpy-pc", "causal-learn-pc", "causal-learn-ges"])
def test_ask_library_method_matches_adjustment_formula(sevh_frame, method, tmp_path):
    query = "P(H=1 | do(V=1))"
    expected = ask(sevh_frame, query, graph="S -> V -> H; S -> E -> H").value
    assert ask(sevh_frame, query, learn=method, before="S").value == approx(expected, abs=0.005)
    learn(sevh_frame, method=method, save=tmp_path / "model.json")
    assert ask(tmp_path / "model.json", query, before="S").value == approx(expected, abs=0.005)


def test_ask_causal_learn_fci_refuses_intervention(sevh_frame):
    with pytest.raises(NotIdentifiableError, match="PAG"):
        ask(sevh_frame, "P(H=1 | do(V=1))", learn="causal-learn-fci")


@pytest.mark.parametrize("method", ["pgmpy-hc", "causal-learn-pc"])
def test_learn_library_method_bootstrap_finds_true_edges(sevh_frame, method):
    strength = learn(sevh_frame, method=method, bootstrap=2, workers=1).strength
    assert {edge for edge in strength if strength[edge] == 1} == {"E -- H", "E -- S", "H -- V", "S -- V"}


def test_learn_hc_imports_no_pgmpy():
    code = "import sys, defendotron; defendotron.learn('adbot', method='hc'); exit('pgmpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_learn_pgmpy_hc_bdeu_with_empty_state_uses_native_score():
    frame = simulate("sevh", rows=2000).frame.astype(str)
    frame.loc[0, "H"] = "2"
    dataset = load(frame).source.dataset
    counts = Counts(dataset.reweight(dataset.weights * (dataset.codes["H"] != 2)))
    result = discover_structure(counts, "pgmpy-hc", options=DiscoveryOptions(score="bdeu"))
    assert "computed natively" in " ".join(result.notes)
    assert result.pdag == discover_structure(counts, "exact", options=DiscoveryOptions(score="bdeu")).pdag
