"""Graphical criteria on random graphs, against networkx, exhaustive search over subsets, and exact distributions."""

from itertools import islice, pairwise

import networkx as nx
import numpy as np

from causal.graphs.adjustment import find_minimal_adjustment_sets, find_optimal_adjustment_set, is_adjustment_set
from causal.graphs.admg import Graph
from causal.graphs.d_separation import find_active_paths, is_d_separated
from causal.graphs.frontdoor import find_frontdoor_sets, is_frontdoor_set
from causal.graphs.instruments import find_instruments
from causal.graphs.traversal import find_connected_components
from tests.latent_networks import (
    GRAPH_COUNT,
    LatentNetwork,
    add_explicit_latents,
    generate_graph,
    generate_query,
    iter_subsets,
)


def iter_cases(offset):
    for seed in range(offset, offset + GRAPH_COUNT):
        rng = np.random.default_rng(seed)
        graph = generate_graph(rng, max_node_count=6)
        graph = [graph, graph.project_latents(), graph.subgraph(graph.observed), graph.replace(latent=["U0"])][seed % 4]
        (y, *_), (x, *_), conditioning_set = generate_query(rng, graph)
        yield rng, graph, x, y, set(conditioning_set), set(graph.observed) - {x, y}


def to_networkx(graph):
    digraph = nx.DiGraph(add_explicit_latents(graph).directed_edges)
    digraph.add_nodes_from(graph.nodes)
    return digraph


def select_minimal_sets(sets):
    return sorted(sorted(subset) for subset in sets if not any(other < subset for other in sets))


def test_d_separation_and_active_paths_match_networkx():
    for _, graph, x, y, conditioning_set, _ in iter_cases(0):
        digraph = to_networkx(graph)
        assert is_d_separated(graph, x, y, conditioning_set) == nx.is_d_separator(digraph, x, y, conditioning_set)
        expected = [
            [node for node in path if node in graph]
            for path in nx.all_simple_paths(digraph.to_undirected(), x, y)
            if all(
                conditioning_set & {b, *nx.descendants(digraph, b)}
                if digraph.has_edge(a, b) and digraph.has_edge(c, b)
                else b not in conditioning_set
                for a, b, c in zip(path, path[1:], path[2:], strict=False)
            )
        ]
        paths = [list(path.nodes) for path in find_active_paths(graph, x, y, conditioning_set)]
        assert sorted(paths) == sorted(expected)
        assert all(len(first) <= len(second) for first, second in pairwise(paths))


def test_is_adjustment_set_iff_adjustment_is_unbiased():
    """pgmpy's validators accept a mediator."""
    for rng, graph, x, y, _, candidates in iter_cases(1000):
        network, valid_sets = LatentNetwork(graph, rng), []
        for covariates in iter_subsets(candidates):
            adjusted = network.sum_out(
                network.compute_effect([y], conditions=[x, *covariates]) * network.compute_effect(covariates),
                covariates,
            )
            is_unbiased = np.abs(adjusted - network.compute_effect([y], [x])).max() < 1e-13
            assert is_adjustment_set(graph, x, y, covariates) == is_unbiased
            valid_sets += [covariates] * bool(is_unbiased)
        assert sorted(map(sorted, find_minimal_adjustment_sets(graph, x, y))) == select_minimal_sets(valid_sets)
        assert find_optimal_adjustment_set(graph, x, y) in (valid_sets or [None])


def test_find_optimal_adjustment_set_minimizes_variance():
    """The variance is that of the efficient estimate of P(y=1 | do(x=1)). With latents, only ancestors compete."""
    checked_count = 0
    for rng, graph, x, y, _, candidates in iter_cases(2000):
        if y not in graph.descendants(x):
            continue
        network, variances = LatentNetwork(graph, rng), {}
        for covariates in iter_subsets(
            candidates & graph.ancestors(y) if graph.latent or graph.bidirected_edges else candidates
        ):
            if is_adjustment_set(graph, x, y, covariates):
                variances[covariates] = compute_asymptotic_variance(network, x, y, sorted(covariates))
        if variances:
            checked_count += 1
            assert (
                compute_asymptotic_variance(network, x, y, sorted(find_optimal_adjustment_set(graph, x, y)))
                <= min(variances.values()) + 1e-10
            )
    assert checked_count >= GRAPH_COUNT // 10


def compute_asymptotic_variance(network, x, y, covariates):
    joint = network.compute_marginal([x, y, *covariates]).values
    stratum_mass, treated = joint.sum(axis=(0, 1)), joint[1].sum(axis=0)
    risk = joint[1, 1] / treated
    return (
        stratum_mass * (risk * (1 - risk) * stratum_mass / treated + (risk - (stratum_mass * risk).sum()) ** 2)
    ).sum()


def test_find_frontdoor_sets_are_minimal_and_identify_effect():
    checked_count = 0
    for rng, graph, x, y, _, candidates in iter_cases(3000):
        minimal_sets = list(find_frontdoor_sets(graph, x, y))
        valid_sets = [subset for subset in iter_subsets(candidates) if is_frontdoor_set(graph, x, y, subset)]
        assert sorted(map(sorted, minimal_sets)) == (
            select_minimal_sets(valid_sets) if y in graph.descendants(x) else []
        )
        for mediators in minimal_sets:
            network, checked_count = LatentNetwork(graph, rng), checked_count + 1
            mediator_effect = network.sum_out(
                network.compute_effect([y], conditions=[x, *mediators]) * network.compute_effect([x]), [x]
            )
            effect = network.sum_out(network.compute_effect(mediators, conditions=[x]) * mediator_effect, mediators)
            assert np.abs(effect - network.compute_effect([y], [x])).max() < 1e-12
    assert checked_count


def test_find_instruments_matches_networkx_criterion():
    instrument_count = 0
    for _, graph, x, y, _, candidates in iter_cases(4000):
        mutilated = to_networkx(graph.remove_outgoing_edges(x))
        instruments = dict(find_instruments(graph, x, y))
        for name in candidates - graph.descendants([x, y]):
            conditioning_set = instruments.get(name, set())
            is_instrument = nx.is_d_separator(mutilated, name, y, conditioning_set) and not nx.is_d_separator(
                mutilated, name, x, conditioning_set
            )
            assert is_instrument == (name in instruments) and conditioning_set <= candidates - graph.descendants(x)
            instrument_count += is_instrument
    assert instrument_count >= GRAPH_COUNT // 10


def test_find_connected_components_matches_networkx():
    for _, graph, *_ in iter_cases(5000):
        expected = nx.Graph(graph.bidirected_edges)
        expected.add_nodes_from(graph.nodes)
        components = find_connected_components(graph.nodes, graph.bidirected_edges)
        assert sorted(map(sorted, components)) == sorted(map(sorted, nx.connected_components(expected)))
        first_indices = [min(map(graph.nodes.index, component)) for component in components]
        assert first_indices == sorted(first_indices)


def test_find_paths_and_sets_are_lazy_when_exponentially_many():
    ladder_graph = Graph("; ".join(f"X <- A{index} <- B{index} -> Y" for index in range(60)) + "; X -> Y")
    assert len(set(islice(find_minimal_adjustment_sets(ladder_graph, "X", "Y"), 10))) == 10
    layers = [["X"], *([f"A{index}", f"B{index}"] for index in range(60)), ["Y"]]
    layered_graph = Graph(directed_edges=[(a, b) for left, right in pairwise(layers) for a in left for b in right])
    assert len(set(islice(find_active_paths(layered_graph, "X", "Y"), 5))) == 5
