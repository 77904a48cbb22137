"""Questions about a graph alone, and bounds, on graphs far larger than people draw."""

from functools import partial

import networkx as nx
import numpy as np

import defendotron
from benchmarks.inputs import load_network
from benchmarks.timing import run_process
from causal.graphs.admg import Graph

GRAPHS = 20


def run_benchmarks(bench):
    defendotron.identify("X -> Y", "P(Y | do(X))")
    for size, confounder_count in ((100, 30), (1000, 300)):
        graphs = [generate_admg(np.random.default_rng(seed), size, confounder_count) for seed in range(GRAPHS)]
        description = f"{size:,} variables with {confounder_count} latent confounders, the mean of {GRAPHS} graphs"
        bench.compare(
            f"identify, {description}",
            partial(identify_all, graphs),
            check=partial(check_tian_criterion, graphs),
            per=GRAPHS,
        )
        bench.compare(
            f"adjust, {description}",
            partial(adjust_all, graphs),
            check=partial(check_adjustment_sets, graphs),
            per=GRAPHS,
        )
    graph, treatment, outcome = generate_admg(np.random.default_rng(0), 100, 30)
    arguments = ["identify", str(graph), f"P({outcome} | do({treatment}))"]
    bench.compare(
        "command: identify, 100 variables", lambda: run_process("defendotron", *arguments), check=check_output
    )
    benchmark_separation(bench, "munin")


def generate_admg(rng, size, confounder_count):
    """Return a sparse ADMG, a confounded treatment in its middle, and the last descendant of that."""
    names = [f"V{index}" for index in range(size)]
    edges = {(names[a], names[b]) for b in range(1, size) for a in rng.integers(max(b - 15, 0), b, 2)}
    treatment = names[size // 2]
    edges.add((treatment, names[size // 2 + 1]))
    bidirected = {tuple(rng.choice(names, 2, replace=False).tolist()) for _ in range(confounder_count - 1)}
    bidirected.add((treatment, names[size // 2 + rng.integers(1, 6)]))
    graph = Graph(nodes=names, directed_edges=sorted(edges), bidirected_edges=sorted(bidirected))
    return graph, treatment, max(graph.descendants(treatment), key=names.index)


def identify_all(graphs):
    return [defendotron.identify(graph, f"P({y} | do({x}))").identifiable for graph, x, y in graphs]


def check_tian_criterion(graphs, results, _):
    """Tian and Pearl: an effect is identifiable unless a child of the treatment is in its c-component.

    The condition is only sufficient, so only the negative results are checked.
    """
    for (graph, treatment, outcome), identifiable in zip(graphs, results, strict=True):
        relevant = graph.ancestors(outcome) | {outcome}
        bidirected = nx.Graph(graph.bidirected_edges).subgraph(relevant)
        c_component = nx.node_connected_component(bidirected, treatment) if treatment in bidirected else set()
        assert identifiable or c_component.intersection(graph.children(treatment))
    return f"{sum(results)} have a formula"


def adjust_all(graphs):
    return [defendotron.adjust(*case).minimal_sets for case in graphs]


def check_adjustment_sets(graphs, results, _):
    for (graph, treatment, outcome), sets in zip(graphs, results, strict=True):
        backdoor_graph = nx.DiGraph([edge for edge in graph.directed_edges if edge[0] != treatment])
        backdoor_graph.add_nodes_from(graph.nodes)
        backdoor_graph.add_edges_from((pair, end) for pair in graph.bidirected_edges for end in pair)
        assert all(
            nx.is_d_separator(backdoor_graph, treatment, outcome, set(adjustment_set)) for adjustment_set in sets
        )
    return f"networkx accepts all {sum(map(len, results))} sets"


def check_output(output, _):
    assert "identifiable" in output


def benchmark_separation(bench, name, questions=100):
    graph, rng = load_network(name).graph, np.random.default_rng(0)
    cases = [rng.choice(graph.nodes, 12, replace=False).tolist() for _ in range(questions)]
    digraph = nx.DiGraph(graph.directed_edges)

    def run_separate():
        return [defendotron.separate(graph, x, y, given=given).separated for x, y, *given in cases]

    def check_agreement(results, peers):
        assert all(results == peer_results for peer_results in peers.values())
        return f"{sum(results)} of {questions} separated"

    peers = {"networkx, no paths": lambda: [nx.is_d_separator(digraph, x, y, set(given)) for x, y, *given in cases]}
    bench.compare(f"separate, with the open paths, {name}", run_separate, peers, check=check_agreement, per=questions)
