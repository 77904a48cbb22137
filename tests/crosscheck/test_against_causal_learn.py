"""The independence tests and searches agree with causal-learn, and do not reproduce its known faults."""

from itertools import combinations
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from causallearn.graph.GraphNode import GraphNode
from causallearn.search.ConstraintBased.PC import pc
from causallearn.search.FCMBased.lingam import DirectLiNGAM
from causallearn.search.ScoreBased.ExactSearch import bic_exact_search
from causallearn.utils.cit import CIT
from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge
from causallearn.utils.PCUtils.Meek import meek
from causallearn.utils.PCUtils.SkeletonDiscovery import skeleton_discovery
from pytest import approx

from causal.graphs.admg import Graph
from causal.graphs.pdag import PDAG
from defendotron import learn, load
from structure.discovery.constraint_based import create_ci_test
from structure.scores.registry import create_score
from tests.brute_force import random_network
from tests.drawn_tables import get_skeleton, get_structure, sample_discrete_frame, sample_linear_frame


def to_directed_pairs(result):
    return {*result.edges, *result.undirected, *(edge[::-1] for edge in result.undirected)}


def run_reference_pc(frame, **options):
    marks = pc(frame.to_numpy(), indep_test="chisq", show_progress=False, node_names=list(frame), **options).G.graph
    return {(frame.columns[x], frame.columns[y]) for x, y in np.argwhere((marks == -1) & (marks.T == 1))}


class ReferenceOrientation(NamedTuple):
    edges: set
    confirmed_count: int
    rejected_count: int


def orient_with_confirmed_colliders(frame, test_name, alpha=0.05):
    """Run PC from causal-learn's skeleton, tests and Meek rules, keeping a collider only if it induces dependence.

    Return None if that depends on which of several minimum separating sets is used.
    """
    test = CIT(frame.to_numpy(), test_name)
    graph = skeleton_discovery(frame.to_numpy(), alpha, test, show_progress=False)
    confirmed, rejected_count = [], 0
    for x, y, z in graph.find_unshielded_triples():
        separating_variables = sorted(set().union(*graph.sepset[x, z]))
        if x > z or y in separating_variables:
            continue
        subsets = (combinations(separating_variables, size) for size in range(len(separating_variables) + 1))
        separators = next(
            filter(None, ([subset for subset in same_size if test(x, z, subset) > alpha] for same_size in subsets))
        )
        is_dependent = {test(x, z, (*separator, y)) <= alpha for separator in separators}
        if len(is_dependent) > 1:
            return None
        if is_dependent.pop():
            confirmed.append((x, y, z))
        else:
            rejected_count += 1
    nodes = graph.G.nodes
    for parent, child in {(endpoint, y) for x, y, z in confirmed for endpoint in (x, z)}:
        graph.G.remove_edge(graph.G.get_edge(nodes[parent], nodes[child]))
        graph.G.add_directed_edge(nodes[parent], nodes[child])
    edges = {(frame.columns[x], frame.columns[y]) for x, y in np.argwhere(meek(graph).G.graph == -1)}
    return ReferenceOrientation(edges, len(confirmed), rejected_count)


def build_reference_knowledge(kind, *edges):
    knowledge = BackgroundKnowledge()
    for a, b in edges:
        getattr(knowledge, f"add_{kind}_by_node")(GraphNode(a), GraphNode(b))
    return knowledge


def sample_high_cardinality_frame():
    rng = np.random.default_rng(0)
    first = rng.integers(30, size=900)
    return pd.DataFrame({name: (first * rng.integers(2, size=900) + rng.integers(3, size=900)) for name in "ABCDE"})


@pytest.mark.parametrize("missing_rate", [0, 0.1])
@pytest.mark.parametrize(
    ("frame", "test_name", "reference_name"),
    [
        (sample_discrete_frame(1, size=5, density=0.3, rows=300), "chi2", "chisq"),
        (sample_discrete_frame(2, size=5, density=0.3, rows=300), "g2", "gsq"),
        (sample_high_cardinality_frame(), "chi2", "chisq"),
        (sample_high_cardinality_frame(), "g2", "gsq"),
        (sample_linear_frame(3, size=5, rows=60)[0], "fisherz", "fisherz"),
    ],
)
def test_compute_p_values_matches_causal_learn_on_complete_cases(frame, test_name, reference_name, missing_rate):
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < missing_rate)
    test = create_ci_test(load(frame, states=None if test_name == "fisherz" else list(frame)).source.counts, test_name)

    def compute_expected(x, y, conditioning_set):
        rows = frame.iloc[:, [x, y, *conditioning_set]].dropna().to_numpy()
        return approx(CIT(rows, reference_name)(0, 1, range(2, rows.shape[1])), abs=1e-7)

    assert [test.compute_marginal_tests()[0][x, y] for x, y in combinations(range(5), 2)] == [
        compute_expected(x, y, ()) for x, y in combinations(range(5), 2)
    ]
    for size in (2, 3, 4):
        sets = list(combinations([4, 0, 3, 1], size))
        expected_p_values = [[compute_expected(2, y, set(variables) - {y}) for y in variables] for variables in sets]
        assert test.compute_p_values(2, np.array(sets), np.array([0, 1, 3, 4]), size).tolist() == expected_p_values
        assert test.compute_p_values(2, np.array(sets), np.array([0, 1, 3, 4]), 1).tolist() == [
            row[:1] for row in expected_p_values
        ]


@pytest.mark.parametrize(
    ("sample_frame", "dtype"),
    [(sample_discrete_frame, "category"), (lambda seed: sample_linear_frame(seed, size=7, density=0.3)[0], float)],
)
def test_learn_pc_matches_causal_learn_with_confirmed_colliders(sample_frame, dtype):
    compared_count = collider_count = rejected_count = 0
    for frame in map(sample_frame, range(20)):
        result = learn(frame, method="pc")
        assert get_skeleton(result) == get_skeleton(learn(frame, method="causal-learn-pc"))
        expected = orient_with_confirmed_colliders(frame, "fisherz" if dtype is float else "chisq")
        if expected and not result.conflicts and not result.notes:
            assert to_directed_pairs(result) == expected.edges
            compared_count += 1
            collider_count += expected.confirmed_count
            rejected_count += expected.rejected_count
    assert compared_count >= 15 and collider_count >= 20 and rejected_count >= 1


def test_learn_pc_reverses_fewer_edges_than_causal_learn():
    error_count = reference_error_count = 0
    for seed in range(12):
        reversed_edges = {(b, a) for a, b in random_network(seed, 7, density=0.35).graph.directed_edges}
        error_count += len(reversed_edges.intersection(learn(sample_discrete_frame(seed), method="pc").edges))
        reference_error_count += len(reversed_edges & run_reference_pc(sample_discrete_frame(seed)))
    assert error_count < reference_error_count


@pytest.mark.parametrize("path", ["course/adbot-sample-10k.csv", "tables/sachs-10k.txt"])
@pytest.mark.parametrize("method", ["pc", "fci"])
def test_learn_skeleton_matches_causal_learn_on_public_data(reference, path, method):
    frame = pd.read_csv(reference / path, sep="," if path.endswith("csv") else " ")
    assert get_skeleton(learn(frame, method=method)) == get_skeleton(learn(frame, method=f"causal-learn-{method}"))


@pytest.mark.parametrize("seed", range(6))
def test_learn_fci_skeleton_matches_causal_learn_with_hidden_cause(seed):
    frame = sample_discrete_frame(seed, hidden="A")
    assert get_skeleton(learn(frame, method="fci")) == get_skeleton(learn(frame, method="causal-learn-fci"))


@pytest.mark.parametrize("seed", range(8))
def test_learn_ges_matches_causal_learn_on_continuous_data(seed):
    frame, _ = sample_linear_frame(seed, size=7, density=0.5)
    assert to_directed_pairs(learn(frame, method="ges")) == to_directed_pairs(learn(frame, method="causal-learn-ges"))


def test_learn_pc_ignores_column_order_unlike_causal_learn():
    frame = sample_discrete_frame(0, rows=20_000, graph=Graph("A -> X <- U -> Y <- B"), hidden="U")[list("AXYB")]
    assert run_reference_pc(frame) != run_reference_pc(frame.iloc[:, ::-1])
    assert get_structure(learn(frame, method="pc")) == get_structure(learn(frame.iloc[:, ::-1], method="pc"))


def test_learn_pc_is_acyclic_unlike_causal_learn():
    frames = (sample_discrete_frame(seed, rows=400, size=8, density=0.6) for seed in range(1000))
    frame = next(
        candidate for candidate in frames if not nx.is_directed_acyclic_graph(nx.DiGraph(run_reference_pc(candidate)))
    )
    result = learn(frame, method="pc")
    assert "overrule" in str(result) and nx.is_directed_acyclic_graph(nx.DiGraph(result.edges))


def test_learn_pc_dense_gaussian_is_more_accurate_than_causal_learn():
    distance = reference_distance = 0
    for seed in range(6):
        frame, edges = sample_linear_frame(seed, rows=2000, size=14, density=0.3)
        cpdag = PDAG.from_dag(Graph(directed_edges=edges))
        expected = {*cpdag.directed_edges, *cpdag.undirected_edges, *(edge[::-1] for edge in cpdag.undirected_edges)}
        marks = pc(frame.to_numpy(), indep_test="fisherz", show_progress=False).G.graph
        reference = {(frame.columns[x], frame.columns[y]) for x, y in np.argwhere(marks == -1)}
        distance += len(set(map(frozenset, to_directed_pairs(learn(frame, method="pc")) ^ expected)))
        reference_distance += len(set(map(frozenset, reference ^ expected)))
    assert distance < reference_distance


def test_learn_pc_forbidden_pair_adds_no_collider_unlike_causal_learn():
    frame = sample_discrete_frame(3, rows=20_000, graph=Graph("A -> B -> C"))
    forbidden = [("A", "C"), ("C", "A")]
    assert run_reference_pc(frame, background_knowledge=build_reference_knowledge("forbidden", *forbidden)) == {
        ("A", "B"),
        ("C", "B"),
    }
    assert get_structure(learn(frame, method="pc", forbid=forbidden))[:2] == ((), (("A", "B"), ("B", "C")))


def test_learn_pc_keeps_required_edge_unlike_causal_learn():
    frame = sample_discrete_frame(3, graph=Graph("A -> B; C"))
    assert ("C", "B") not in run_reference_pc(
        frame, background_knowledge=build_reference_knowledge("required", ("C", "B"))
    )
    assert ("C", "B") in learn(frame, method="pc", require="C -> B").edges


def test_learn_pc_excludes_missing_values_unlike_causal_learn():
    frame = sample_discrete_frame(4, graph=Graph("A; B")).astype(float)
    frame.iloc[:300] = np.nan
    frame = frame.assign(C=np.arange(len(frame)) % 2, same=1)
    assert pc(frame.to_numpy(), indep_test="chisq", show_progress=False).G.graph[0, 1]
    result = learn(frame, method="pc")
    assert not get_skeleton(result)
    assert result.reading.blank == {"A": 300, "B": 300} and list(result.reading.set_aside) == ["same"]


def test_learn_exact_finds_nonlinear_edge_unlike_causal_learn():
    frame = pd.DataFrame({"A": [0, 1, 2] * 100, "B": [1, 0, 1] * 100})
    assert not bic_exact_search(frame.to_numpy(float) - frame.to_numpy().mean(axis=0))[0].any()
    result = learn(frame, method="exact")
    assert get_skeleton(result) == {frozenset("AB")}
    assert result.bic > create_score(load(frame).source.counts).score_graph(Graph("A; B"))


def test_learn_lingam_is_scale_invariant_unlike_causal_learn():
    frame, true_edges = sample_linear_frame(0, rows=2000, noise="uniform")
    rescaled = frame * [1e-6, 1e5, 1, 1e-4, 1e6, 1e-7]

    def run_reference(table):
        coefficients = DirectLiNGAM().fit(table.to_numpy()).adjacency_matrix_
        return {(frame.columns[cause], frame.columns[effect]) for effect, cause in np.argwhere(coefficients)}

    assert run_reference(frame) != run_reference(rescaled)
    learned_edges = set(learn(frame, method="lingam").edges)
    assert (
        learned_edges
        == set(learn(rescaled, method="lingam").edges)
        == run_reference((frame - frame.mean()) / frame.std())
        >= true_edges
    )


@pytest.mark.parametrize("seed", range(1, 4))
def test_learn_lingam_matches_causal_learn_on_standardized_data(seed):
    frame, _ = sample_linear_frame(seed, noise="uniform")
    coefficients = DirectLiNGAM().fit(((frame - frame.mean()) / frame.std()).to_numpy()).adjacency_matrix_
    assert set(learn(frame, method="lingam").edges) == {
        (*frame.columns[index[::-1]],) for index in np.argwhere(coefficients)
    }
