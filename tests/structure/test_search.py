import os
import subprocess
import sys
from itertools import combinations, permutations
from random import Random

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.exceptions import InvalidParameterError, ResourceLimitError
from causal.graphs.admg import Graph
from causal.graphs.pdag import PDAG
from defendotron import load, simulate
from structure.discovery import score_based
from structure.discovery.background_knowledge import parse_background_knowledge
from structure.discovery.options import DiscoveryOptions
from structure.discovery.registry import discover_structure
from structure.scores.base import indices_to_mask
from structure.scores.registry import create_score
from tests.brute_force import count_table, random_network


@pytest.fixture(params=["hc", "exact", "orders"])
def method(request, monkeypatch):
    """Each search. `auto` is prevented from choosing the exact search, as it would on datasets this small."""
    monkeypatch.setattr(score_based, "estimate_exact_search_work", lambda *_: np.inf)
    return request.param.replace("orders", "auto")


def sample_network_frame(seed, size=5, rows=2000, **network_options):
    return simulate(random_network(seed, size, **network_options), rows=rows, seed=seed).frame


def sample_gaussian_frame(seed, size=6, rows=2000):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, size))
    for index in range(size):
        values[:, index] += values[:, :index] @ (rng.random(index) < 0.4) * 0.7
    return pd.DataFrame(values, columns=[chr(ord("A") + index) for index in range(size)])


def copy_with_noise(rng, column, keep_probability=0.8):
    return np.where(rng.random(len(column)) < keep_probability, column, 1 - column)


def get_adjacencies(result):
    return {"".join(sorted(edge)) for edge in result.dag.directed_edges}


def compute_best_score_by_enumeration(score, knowledge, max_parents):
    def score_best_family(child, earlier):
        names = score.names
        required = {names.index(a) for a, b in knowledge.required if b == names[child]}
        allowed = [index for index in earlier if (names[index], names[child]) not in knowledge.forbidden]
        sets = [
            parents
            for size in range(max_parents + 1)
            for parents in combinations(allowed, size)
            if required <= set(parents)
        ]
        return max(score.score_family(child, indices_to_mask(parents)) for parents in sets)

    precedences = [tuple(map(score.names.index, pair)) for pair in knowledge.precedence_pairs]
    orders = [o for o in permutations(range(len(score.names))) if all(o.index(a) < o.index(b) for a, b in precedences)]
    return max(sum(score_best_family(child, order[:index]) for index, child in enumerate(order)) for order in orders)


def build_random_knowledge(seed, names):
    a, b, c, d, e = Random(seed).sample(list(names), 5)
    return parse_background_knowledge(tiers=[[a], [b, c]], require=[(d, c)], forbid=[(e, b), (b, e), (a, d)])


@pytest.mark.parametrize("name", ["bic", "aic", "bdeu", "gaussian"])
@pytest.mark.parametrize("seed", range(4))
def test_run_exact_search_matches_enumeration(name, seed):
    counts = load(
        sample_gaussian_frame(seed, 5)
        if name == "gaussian"
        else sample_network_frame(seed, max_states=2 + 8 * (seed // 2))
    ).source.counts
    name = name.replace("gaussian", "bic")
    knowledge, max_parents = (
        (build_random_knowledge(seed, "ABCDE"), 2) if seed % 2 else (parse_background_knowledge(), 4)
    )
    result, score = (
        discover_structure(counts, "exact", knowledge, DiscoveryOptions(name, max_parents)),
        create_score(counts, name),
    )
    assert score.score_graph(result.dag) - score.scale_offset == approx(
        compute_best_score_by_enumeration(score, knowledge, max_parents), abs=1e-4
    )


@pytest.mark.parametrize("seed", range(4))
def test_run_order_search_without_perturbation_matches_best_greedy_score(seed, monkeypatch):
    monkeypatch.setattr("structure.discovery.order_search._PASS_DEPTHS", ())
    counts = load(sample_network_frame(seed, 24, rows=5000)).source.counts
    assert (
        discover_structure(counts).bic >= max(discover_structure(counts, climb).bic for climb in ("hc", "ges")) - 1e-3
    )


@pytest.mark.parametrize("seed", range(5))
def test_run_order_search_reaches_exact_optimum_on_nine_variables(seed, monkeypatch):
    monkeypatch.setattr(score_based, "estimate_exact_search_work", lambda *_: np.inf)
    counts = load(sample_network_frame(seed, 9, density=0.35)).source.counts
    assert discover_structure(counts).bic == approx(discover_structure(counts, "exact").bic, abs=1e-4)


def test_discover_structure_auto_finds_collider_that_hc_misses():
    table = count_table(random_network(1, graph=Graph("A -> C <- B")), rows=1e5)
    counts = load(table, count="n").source.counts
    assert len(discover_structure(counts, "hc").dag.directed_edges) == 3
    assert str(discover_structure(counts).pdag) == "A -> C; B -> C"


@pytest.mark.parametrize("seed", range(6))
def test_discover_structure_respects_knowledge_and_max_parents(method, seed):
    knowledge = build_random_knowledge(seed, "ABCDEFG")
    dag = discover_structure(
        load(sample_network_frame(seed, 7, density=0.6)).source.counts,
        method,
        knowledge,
        DiscoveryOptions(max_parents=2),
    ).dag
    assert set(knowledge.required) <= set(dag.directed_edges)
    assert set(knowledge.forbidden).isdisjoint(dag.directed_edges)
    assert not any(later in dag.ancestors(earlier) for earlier, later in knowledge.precedence_pairs)
    assert max(len(dag.parents(node)) for node in dag.nodes) <= 2


def test_discover_structure_tiers_override_collider(method):
    counts = load(count_table(random_network(1, graph=Graph("A -> M <- B; M -> C")), rows=1e6), count="n").source.counts
    assert "C" in discover_structure(counts, "exact").dag.descendants("A")
    assert "C" not in discover_structure(counts, method, parse_background_knowledge(tiers="C < A")).dag.descendants("A")


@pytest.mark.parametrize("kind", ["categorical", "missing", "continuous"])
def test_discover_structure_is_invariant_to_row_and_column_order(method, kind):
    frame = sample_gaussian_frame(3) if kind == "continuous" else sample_network_frame(3, 6)
    frame = frame.assign(Twin=frame["B"]).drop(columns="F")
    if kind == "missing":
        frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.1)
    shuffled = frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert (
        discover_structure(load(frame).source.counts, method).dag
        == discover_structure(load(shuffled).source.counts, method).dag
    )


def test_discover_structure_scale_only_shifts_score(method):
    frame = sample_gaussian_frame(1)
    unscaled, scaled = (
        discover_structure(load(f).source.counts, method)
        for f in (frame, frame * [1e-9, 1, 1e12, -1, 1, 1] + [0, 5e3] * 3)
    )
    assert unscaled.dag == scaled.dag
    assert scaled.bic == approx(unscaled.bic - len(frame) * np.log(1e3))


def test_learn_is_invariant_to_hash_seed(tmp_path):
    sample_network_frame(2, 16, density=0.2).to_csv(tmp_path / "t.csv", index=False)
    command_line = [sys.executable, "-m", "defendotron", "learn", tmp_path / "t.csv", "--tiers", "P, C < D", "--json"]
    outputs = {subprocess.check_output(command_line, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"}
    assert len(outputs) == 1


def test_discover_structure_huge_counts_give_true_cpdag():
    network = random_network(4, size=7, max_states=2)
    result = discover_structure(load(count_table(network, rows=1e13), count="n").source.counts)
    assert result.pdag.directed_edges == PDAG.from_dag(network.graph).directed_edges
    assert len(result.dag.directed_edges) == len(network.graph.directed_edges)


def test_discover_structure_terminates_despite_rounding_of_huge_counts(method):
    frame = sample_network_frame(0, 8, rows=20_000, max_states=2).assign(n=10**10)
    assert len(discover_structure(load(frame, count="n").source.counts, method).dag.directed_edges) >= 25


def test_discover_structure_high_cardinality_has_no_spurious_edge(method):
    rng = np.random.default_rng(0)
    town = rng.integers(200, size=20_000)
    frame = pd.DataFrame({"T": town, "R": town // 50, "X": rng.integers(200, size=20_000)})
    assert get_adjacencies(discover_structure(load(frame, states="T, X").source.counts, method)) == {"RT"}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("numeric", [False, True])
def test_discover_structure_mostly_missing_columns_do_not_bias_edges(method, seed, numeric):
    rng, rows = np.random.default_rng(seed), 20_000

    def sample_noise():
        return rng.normal(size=rows) if numeric else rng.integers(2, size=rows)

    def sample_child(column):
        return column + sample_noise() if numeric else copy_with_noise(rng, column)

    a = sample_noise()
    m = sample_child(a)
    frame = pd.DataFrame(
        {"A": a, "M": m, "Y": (y := sample_child(m)), "Z": sample_child(y), "N": sample_noise()}, dtype=float
    )
    frame = frame.mask(rng.random(frame.shape) < [0, 0.9, 0, 0.2, 0.95])
    assert get_adjacencies(discover_structure(load(frame).source.counts, method)) == {"AM", "MY", "YZ"}


def test_discover_structure_without_complete_cases_finds_true_edges(method):
    graph = Graph("A -> C <- B; C -> D -> E")
    frame = simulate(random_network(1, graph=graph), rows=50_000).frame
    frame = frame.mask(np.arange(len(frame))[:, None] % 5 == np.arange(5))
    assert discover_structure(load(frame).source.counts, method).pdag.directed_edges == graph.directed_edges


def test_discover_structure_does_not_treat_missing_as_state(method):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(5000, 2)), columns=["A", "B"], dtype=float)
    frame["B"] = frame["B"].mask(rng.random(5000) < 0.1 + 0.8 * frame["A"])
    assert get_adjacencies(discover_structure(load(frame).source.counts, method)) == set()


def test_discover_structure_links_never_coobserved_columns_only_if_required(method):
    frame = pd.DataFrame({"A": [0, 1, None, None] * 50, "B": [None, None, 0, 1] * 50})
    assert get_adjacencies(discover_structure(load(frame).source.counts, method)) == set()
    assert np.isfinite(
        discover_structure(load(frame).source.counts, method, parse_background_knowledge(require="A -> B")).bic
    )


@pytest.mark.parametrize(
    ("method", "options", "expected_message"),
    [
        ("tabu", {}, 'no method "tabu"'),
        ("hc", {"score": "k2"}, "bic, aic and bdeu"),
        ("hc", {"alpha": 0.01}, "alpha= applies to pc, fci"),
        ("pc", {"score": "aic"}, "score= applies to"),
        ("auto", {"max_parents": -1}, "max_parents= must be"),
        (
            "auto",
            {"max_parents": 1, "knowledge": parse_background_knowledge(require="A -> C <- B")},
            "C is required to have 2",
        ),
        ("auto", {"knowledge": parse_background_knowledge(tiers="A < Q")}, 'no column "Q"'),
    ],
)
def test_discover_structure_rejects_invalid_options(method, options, expected_message):
    with pytest.raises(InvalidParameterError, match=expected_message):
        discover_structure(
            load(sample_network_frame(0)).source.counts,
            method,
            options.get("knowledge", parse_background_knowledge()),
            DiscoveryOptions.from_keywords(options),
        )


def test_run_exact_search_rejects_too_many_variables():
    with pytest.raises(ResourceLimitError, match="21 variables"):
        discover_structure(load(sample_network_frame(0, 21, rows=200, density=0.1)).source.counts, "exact")


def test_discover_structure_auto_beats_tabu_search_on_alarm(reference):
    tabu_in_bnlearn = -108_341.17
    assert discover_structure(load(reference / "tables/alarm-10k.txt").source.counts).bic > tabu_in_bnlearn
