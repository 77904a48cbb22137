from itertools import combinations, permutations
from random import Random

import numpy as np
import pytest

from causal.exceptions import NotIdentifiableError
from causal.graphs.admg import Graph
from causal.graphs.extensions import ConsistentExtensions
from causal.graphs.pdag import PDAG
from causal.networks.arc_reversal import reorient_network
from tests.brute_force import enumerate_assignments, random_network


def find_v_structures(graph):
    skeleton = set(map(frozenset, graph.directed_edges))
    pairs = [(pair, node) for node in graph.nodes for pair in combinations(graph.parents(node), 2)]
    return {(pair, node) for pair, node in pairs if frozenset(pair) not in skeleton}


def enumerate_members(graph, precedence=()):
    """Return the Markov equivalent DAGs that satisfy `precedence`, by trying every node order."""
    orders = [
        order for order in permutations(graph.nodes) if all(order.index(a) < order.index(b) for a, b in precedence)
    ]
    edge_sets = {frozenset(tuple(sorted(edge, key=order.index)) for edge in graph.directed_edges) for order in orders}
    graphs = [graph.replace(directed_edges=edges) for edges in edge_sets]
    return [dag for dag in graphs if find_v_structures(dag) == find_v_structures(graph)]


def find_invariant_edges(graphs):
    return set.intersection(*(set(graph.directed_edges) for graph in graphs))


def generate_dag(seed):
    return random_network(seed, size=6, max_states=2, density=0.3 + seed % 5 / 10).graph


@pytest.mark.parametrize("seed", range(25))
def test_from_dag_directs_exactly_the_invariant_edges(seed):
    graph = generate_dag(seed)
    assert set(PDAG.from_dag(graph).directed_edges) == find_invariant_edges(enumerate_members(graph))


def test_consistent_extensions_with_precedence_match_brute_force():
    feasible_count = 0
    for seed in range(40):
        graph, rng = generate_dag(seed), Random(seed)
        precedence = [tuple(rng.sample(graph.nodes, 2)) for _ in range(2)]
        expected, extensions = (
            enumerate_members(graph, precedence),
            ConsistentExtensions(PDAG.from_dag(graph), precedence),
        )
        assert (extensions.first_order is None) == (not expected), seed
        if expected:
            feasible_count += 1
            assert set(extensions.orient_invariant_edges().directed_edges) == find_invariant_edges(expected), seed
            dags = [extensions.build_dag(order) for order in extensions.iter_local_orientations("BD")]
            parent_sets = [(dag.parents("B"), dag.parents("D")) for dag in dags]
            assert set(dags) <= set(expected), seed
            assert sorted(parent_sets) == sorted({(dag.parents("B"), dag.parents("D")) for dag in expected}), seed
    assert 10 <= feasible_count < 40


def test_apply_meek_rules_is_complete_for_one_known_edge():
    checked_count = 0
    for graph in map(generate_dag, range(25)):
        pdag, members = PDAG.from_dag(graph), enumerate_members(graph)
        for edge in [*pdag.undirected_edges, *((b, a) for a, b in pdag.undirected_edges)]:
            expected = find_invariant_edges([member for member in members if edge in member.directed_edges])
            assert set(pdag.orient_edges([edge]).apply_meek_rules().directed_edges) == expected, (graph, edge)
            checked_count += 1
    assert checked_count >= 50


def test_apply_meek_rules_leaves_conflicting_edge_undirected():
    pdag = PDAG(tuple("ABCD"), (("A", "B"), ("D", "C")), (("B", "C"),))
    assert pdag.apply_meek_rules() == pdag
    assert ConsistentExtensions(pdag).first_order is None
    assert len(list(ConsistentExtensions(pdag).relax_colliders().iter_local_orientations("B"))) == 2


def test_iter_local_orientations_does_not_enumerate_the_class():
    names = [f"v{index}" for index in range(200)]
    pairs = Graph(directed_edges=zip(names[::2], names[1::2], strict=True))
    assert len(list(ConsistentExtensions(PDAG.from_dag(pairs)).iter_local_orientations(["v0", "v7"]))) == 4


@pytest.mark.parametrize("seed", range(6))
def test_reorient_network_preserves_joint_distribution(seed):
    network = random_network(seed, size=4, density=0.7)
    expected = [mass for _, mass in enumerate_assignments(network)]
    for member in enumerate_members(network.graph):
        reoriented = reorient_network(network, member)
        assert reoriented.graph == member
        assert np.allclose([mass for _, mass in enumerate_assignments(reoriented)], expected)


def test_reorient_network_inequivalent_dag_raises():
    with pytest.raises(NotIdentifiableError, match="Ask the table"):
        reorient_network(random_network(0, graph=Graph("A -> C <- B")), Graph("A -> C -> B"))
