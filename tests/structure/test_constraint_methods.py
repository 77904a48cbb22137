"""PC, FCI, GES and LiNGAM against known graphs, and on unsuitable input."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from causal.exceptions import ResourceLimitError
from causal.graphs.admg import Graph
from causal.graphs.pdag import PDAG
from defendotron import DefendotronError, learn, load
from structure.discovery import fci as fci_module
from structure.discovery import skeleton as skeleton_module
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.fci import run_fci
from structure.discovery.pc import run_pc
from structure.discovery.skeleton import find_skeleton
from tests.brute_force import count_table, random_network
from tests.drawn_tables import get_skeleton, get_structure, sample_discrete_frame, sample_linear_frame

HIDDEN_CAUSE = Graph("A -> X <- U -> Y <- B")


class DSeparationOracle:
    """An error-free `CITest`: d-separation in the true DAG, by networkx."""

    def __init__(self, graph, hidden=()):
        self.names = tuple(sorted(set(graph.nodes) - set(hidden)))
        self.graph = nx.DiGraph(graph.directed_edges)
        self.graph.add_nodes_from(graph.nodes)

    def is_separated(self, x, y, conditioning_set):
        return x == y or nx.is_d_separator(
            self.graph, self.names[x], self.names[y], {self.names[z] for z in conditioning_set}
        )

    def compute_marginal_tests(self):
        indices = range(len(self.names))
        return (np.array([[self.is_separated(x, y, ()) for y in indices] for x in indices], dtype=float),) * 2

    def compute_p_values(self, x, sets, candidates, tested_count):
        return np.array(
            [[self.is_separated(x, y, set(row) - {y}) for y in row[:tested_count]] for row in sets.tolist()], float
        )

    def run_search(self, method):
        return method(
            find_skeleton(self, 0.5, np.zeros((len(self.names),) * 2, bool)), BackgroundKnowledge(), self.names
        )


def build_random_dag(seed, names):
    rng = np.random.default_rng(seed)
    return Graph(
        nodes=names,
        directed_edges=[edge for edge in combinations(rng.permutation(list(names)).tolist(), 2) if rng.random() < 0.35],
    )


def test_run_pc_with_oracle_finds_true_cpdag():
    for graph in (build_random_dag(seed, "ABCDEFG") for seed in range(30)):
        result = DSeparationOracle(graph).run_search(run_pc)
        assert (result.pdag, result.conflicts, result.notes) == (PDAG.from_dag(graph), (), ())


def test_run_fci_with_oracle_has_sound_marks():
    observed_marks = set()
    for graph in (build_random_dag(seed, "ABCDEFGH") for seed in range(40)):
        for a, mark, b in DSeparationOracle(graph, hidden="GH").run_search(run_fci).marks:
            observed_marks.add(mark)
            assert mark[0] == "o" or (b in graph.descendants(a)) == (mark[0] == "-")
            assert mark[2] == "o" or a not in graph.descendants(b)
    assert observed_marks == {"-->", "o->", "o-o", "<->"}


def test_run_fci_separates_pair_by_possible_dsep(monkeypatch):
    oracle = DSeparationOracle(Graph("A <- T -> B -> E <- U -> D -> A; B <- F; D <- H; F <- C -> H"), hidden="TU")
    pdag = oracle.run_search(run_pc).pdag
    assert {"A", "E"} in map(set, pdag.directed_edges + pdag.undirected_edges)
    assert {"A", "E"} not in [{a, b} for a, _, b in oracle.run_search(run_fci).marks]
    monkeypatch.setattr(fci_module, "MAX_POSSIBLE_DSEP_SETS", 1)
    assert "were not tested" in oracle.run_search(run_fci).notes[0]


def test_learn_hidden_cause_is_pc_conflict_and_fci_bidirected_edge():
    table = count_table(random_network(0, graph=HIDDEN_CAUSE), rows=1e6, hidden="U")
    result = learn(table, count="n", method="pc")
    assert (result.edges, result.undirected, result.conflicts) == (
        (("A", "X"), ("B", "Y")),
        (("X", "Y"),),
        (("X", "Y"),),
    )
    assert "conflicting orientations for X -- Y" in repr(result)
    assert learn(table, count="n", method="fci").marks == (("A", "o->", "X"), ("B", "o->", "Y"), ("X", "<->", "Y"))


def test_find_candidate_graphs_has_both_orientations_of_conflict():
    table = count_table(random_network(0, graph=HIDDEN_CAUSE), rows=1e6, hidden="U")
    model = load(table, count="n", learn="pc")
    edges = {edge for graph in model.source.find_candidate_graphs(["X"]).graphs for edge in graph.directed_edges}
    assert {("X", "Y"), ("Y", "X")} <= edges


@pytest.mark.parametrize("method", ["pc", "fci", "lingam"])
def test_learn_satisfies_knowledge_against_data_without_cycle(method):
    for seed in range(15):
        frame = (
            sample_linear_frame(seed, noise="uniform")[0]
            if method == "lingam"
            else sample_discrete_frame(seed, 400, density=0.6)
        )
        a, b, c, d, edge, f, *_ = np.random.default_rng(seed).permutation(list(frame)).tolist()
        result = learn(frame, method=method, tiers=[[a, b], [c]], require=[(d, edge)], forbid=[(f, a), (a, f), (b, d)])
        assert (d, edge) in result.edges
        assert {(f, a), (a, f), (b, d)}.isdisjoint(result.edges)
        assert nx.is_directed_acyclic_graph(nx.DiGraph([*result.edges, (a, c), (b, c)]))
        if method != "fci":
            assert {frozenset(edge) for edge in result.undirected}.isdisjoint(
                map(frozenset, [a + c, b + c, a + f, b + d])
            )
            assert (
                load(frame, learn=method, tiers=[[a, b], [c]], require=[(d, edge)])
                .source.find_candidate_graphs([d])
                .graphs
            )


def test_learn_fci_tiers_give_arrowhead_and_allow_hidden_cause():
    assert learn("adbot", columns="A, H", method="fci", tiers="A < H").marks == (("A", "o->", "H"),)


@pytest.mark.parametrize("method", ["pc", "fci", "ges", "lingam"])
def test_learn_is_invariant_to_row_order_column_order_and_scale(method):
    for seed in range(4):
        frame = sample_linear_frame(seed, density=0.6, noise="uniform")[0]
        tables = [(frame, frame * [1e-9, -1, 7, 1e12, 1, 0.3] + [0, 0, 1000, 0, -5, 0])]
        tables += [(sample_discrete_frame(seed, 400, density=0.6),) * 2] * (method != "lingam")
        for table, other in tables:
            shuffled = other.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
            assert get_structure(learn(table, method=method)) == get_structure(learn(shuffled, method=method))


def test_learn_is_invariant_to_hash_seed():
    script = (
        "from tests.drawn_tables import *; from defendotron import learn\n"
        "tables = [sample_linear_frame(seed, size=9)[0].iloc[:, 2:] for seed in range(8)]\n"
        "print([get_structure(learn(table, method=method)) for table in tables for method in ('pc', 'fci', 'ges')])"
    )
    environments = [os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(sys.path)} for seed in "12"]
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(
            lambda environment: subprocess.check_output([sys.executable, "-c", script], env=environment), environments
        )
    assert first == second and b"<->" in first


@pytest.mark.parametrize("method", ["pc", "fci", "ges", "lingam"])
def test_learn_count_column_equals_repeated_rows(method):
    frame = sample_linear_frame(1, noise="uniform")[0] if method == "lingam" else sample_discrete_frame(1, 150)
    repetitions = np.random.default_rng(0).integers(1, 9, len(frame))
    weighted = learn(frame.assign(n=repetitions), count="n", method=method)
    assert get_structure(weighted) == get_structure(
        learn(frame.loc[frame.index.repeat(repetitions)], method=method)
    ) and get_skeleton(weighted)


@pytest.mark.parametrize("method", ["pc", "fci", "ges"])
def test_learn_with_missing_values_finds_true_edges(method):
    frame = sample_discrete_frame(0, 30_000, graph=Graph("A -> C <- B; C -> D"))
    incomplete = frame.mask(np.arange(len(frame))[:, None] % 8 == np.arange(4))
    result = learn(incomplete, method=method, alpha=None if method == "ges" else 0.001)
    assert {*result.edges, *((a, b) for a, mark, b in result.marks if mark == "o->")} == {
        *map(tuple, ["AC", "BC", "CD"])
    }


@pytest.mark.parametrize("method", ["pc", "fci"])
def test_learn_weak_chain_is_not_collider(method):
    flip = np.array([[0.55, 0.45], [0.45, 0.55]])
    cells = (5000 * flip[:, :, None] * flip).round()
    assert chi2_contingency(cells.sum(axis=1)).pvalue > 0.05
    table = pd.DataFrame([(*index, n) for index, n in np.ndenumerate(cells)], columns=[*"ABC", "n"])
    result = learn(table, count="n", method=method)
    assert result.undirected == (("A", "B"), ("B", "C")) and {mark for _, mark, _ in result.marks} <= {"o-o"}


def test_learn_fci_arrowheads_agree_with_directed_paths():
    conflict_count = 0
    for seed in range(25):
        result = learn(sample_linear_frame(seed, 200, 10, 0.35)[0].iloc[:, 2:], method="fci")
        dag = Graph(nodes=result.nodes, directed_edges=result.edges)
        for a, mark, b in result.marks:
            assert mark[2] != ">" or a not in dag.descendants(b)
            assert mark[0] != "<" or b not in dag.descendants(a)
        conflict_count += len(result.conflicts)
    assert conflict_count


@pytest.mark.parametrize("score", ["bic", "bdeu"])
def test_learn_ges_finds_true_cpdag_from_exact_counts(score):
    for network in (random_network(seed, size=5) for seed in range(8)):
        result, true_cpdag = (
            learn(count_table(network), count="n", method="ges", score=score),
            PDAG.from_dag(network.graph),
        )
        assert (result.edges, result.undirected) == (true_cpdag.directed_edges, true_cpdag.undirected_edges)


def test_learn_ges_respects_max_parents():
    assert (
        max(len(Graph(directed_edges=learn("adbot", method="ges", max_parents=2).dag).parents(n)) for n in "SFGT") == 2
    )


def test_learn_lingam_leaves_gaussian_pair_undirected():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"A": rng.normal(size=3000), "X": rng.uniform(-2, 2, 3000)})
    frame = frame.assign(B=frame.A + rng.normal(size=3000), Y=frame.X + rng.uniform(-2, 2, 3000))
    assert get_structure(learn(frame, method="lingam"))[:2] == ((("X", "Y"),), (("A", "B"),))
    assert ("B", "A") in learn(frame, method="lingam", tiers="B < A").edges


def test_learn_lingam_orients_gaussian_pair_at_collider():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"A": rng.normal(size=3000), "C": rng.uniform(-2, 2, 3000)})
    frame = frame.assign(B=frame.A + frame.C + rng.normal(size=3000))
    assert get_structure(learn(frame, method="lingam"))[:2] == ((("A", "B"), ("C", "B")), ())


@pytest.mark.parametrize("method", ["pc", "fci", "ges"])
def test_learn_accepts_single_column_collinear_column_and_few_rows(method):
    frame = sample_linear_frame(0)[0]
    assert not get_skeleton(learn(frame[["A"]], method=method))
    assert frozenset(["A", "again"]) in get_skeleton(learn(frame.assign(again=frame.A * 2.54), method=method))
    assert learn(frame.head(3), method=method, numeric=list(frame)).nodes == tuple(frame)


UNIFORM = sample_linear_frame(0, noise="uniform")[0]


@pytest.mark.parametrize(
    ("table", "options", "expected_message"),
    [
        (sample_discrete_frame(0), {"method": "lingam"}, "numeric.*A, B"),
        (sample_discrete_frame(0), {"method": "pc", "test": "fisherz"}, "numeric"),
        (sample_discrete_frame(0), {"method": "pc", "test": "g"}, 'no test "g"'),
        (sample_discrete_frame(0), {"method": "pc", "alpha": 0}, "between 0 and 1"),
        (sample_discrete_frame(0), {"method": "fci", "alpha": float("nan")}, "between 0 and 1"),
        (sample_discrete_frame(0), {"method": "ges", "tiers": "A < B"}, "GES cannot use tiers="),
        (sample_linear_frame(0)[0], {"method": "lingam"}, "consistent with a Gaussian"),
        (UNIFORM.assign(B=UNIFORM.B.shift()), {"method": "lingam"}, "missing values.* B"),
        (UNIFORM.assign(G=UNIFORM.A - UNIFORM.C), {"method": "lingam"}, "A, C and G"),
        (UNIFORM.assign(n=10**6), {"method": "lingam", "count": "n"}, "too many for LiNGAM"),
    ],
)
def test_learn_rejects_input_unsuitable_for_method(table, options, expected_message):
    with pytest.raises(DefendotronError, match=expected_message):
        learn(table, **options)


def test_find_skeleton_rejects_too_many_conditioning_sets(monkeypatch):
    monkeypatch.setattr(skeleton_module, "MAX_CONDITIONING_SETS", 5)
    with pytest.raises(ResourceLimitError, match="smaller alpha="):
        learn("adbot", method="pc")
