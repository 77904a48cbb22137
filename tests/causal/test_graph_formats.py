import random

import networkx as nx
import pytest

from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError
from causal.graphs.admg import Graph

NAMES = [
    "X",
    "x",
    "a b",
    "% fat",
    'say "no"',
    "a\\",
    "a\\\\n",
    "é→",
    "2x",
    "007",
    "node",
    "a->b",
    "{",
    "#1",
    "A&B",
    "<b>",
]


def build_random_graph(seed, names, has_marks=True):
    generator = random.Random(seed)
    nodes = generator.sample(names, 6)
    pairs = [(a, b) for index, a in enumerate(nodes) for b in nodes[index + 1 :]]
    marked = generator.sample(nodes, 3)
    return Graph(
        nodes=nodes,
        directed_edges=generator.sample(pairs, 5),
        bidirected_edges=generator.sample(pairs, 2),
        latent=marked[:1],
        selected=marked[1:2] * has_marks,
        adjusted=marked[2:] * has_marks,
    )


def test_graph_round_trips_through_each_format():
    for seed in range(40):
        graph = build_random_graph(seed, [*NAMES, "a\nb"])
        digraph = nx.MultiDiGraph()
        for node in graph.nodes:
            digraph.add_node(
                node, **{mark: node in getattr(graph, mark) for mark in ("latent", "selected", "adjusted")}
            )
        digraph.add_edges_from(graph.directed_edges)
        digraph.add_edges_from(graph.bidirected_edges, type="bidirected")
        gml = "\n".join(nx.generate_gml(digraph))
        for source in (str(graph), f"dag {{ {graph} }}", graph.to_drawing().to_dot(), digraph, gml):
            assert Graph(source) == graph, source
        dag = nx.DiGraph(graph.directed_edges)
        for source in (dag.edges, dag.edges(data=True), nx.to_dict_of_lists(dag), nx.to_dict_of_dicts(dag)):
            assert Graph(source) == Graph(directed_edges=graph.directed_edges)


def test_graph_round_trips_through_tetrad_text():
    for seed in range(40):
        graph = build_random_graph(seed, NAMES, has_marks=False)
        nodes = ";".join(f"({node})" if node in graph.latent else node for node in graph.nodes)
        edges = [f"{a} --> {b} dd nl" for a, b in graph.directed_edges]
        edges += [f"{a} <-> {b}" for a, b in graph.bidirected_edges]
        lines = "".join(f"{number}. {edge}\r\n" for number, edge in enumerate(edges, 1))
        assert Graph(f"Graph Nodes:\r\n{nodes}\r\n\r\nGraph Edges:\r\n{lines}\r\nGraph Attributes:\r\nBIC: 1") == graph


@pytest.mark.parametrize(
    ("text", "expected_text"),
    [
        ("dag{ U [u] S [s] Z [a] X [e] X<-U }", "U -> X; U [latent]; S [selected]; Z [adjusted]"),
        ("dag { A -> { B -> { C D } } }", "A -> {B C D}; B -> {C D}"),
        ("A -> {U [latent] B}; B [latent=false]", "A -> U; A -> B; U [latent]"),
        ("digraph { X -> Y; edge [dir=both]; X -> Y }", "X -> Y; X <-> Y"),
        ("digraph { A; subgraph s { node [observed=no]; U } U:s -> {A B} }", "U -> A, B; U [latent]"),
        ("/* a */ DiGraph G { A -> B [style=invis]; B -> C [label=<<b>x</b>>] } // }", "A; B -> C"),
        ("digraph { 0 [label=A]; 1 [label=B]; 0 -> 1 [dir=both, arrowtail=none] }", "A -> B"),
        ('digraph { charset="latin1"; é -> 日 }', "é -> 日"),
        ('digraph { U [label="Unobserved Confounders"]; U -> X }', "U -> X; U [latent]"),
        ('Creator "x" graph [directed 1 node [id 0 name "U" observed "no"] node [id 1]]', "U [latent]; 1"),
    ],
)
def test_graph_attributes_and_nesting_are_honoured(text, expected_text):
    assert Graph(text) == Graph(expected_text)


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("digraph { X <-> Y }", "dir=both"),
        ("digraph { Y <- X; A -> B }", "no edge"),
        ("digraph { 2x -> Y }", "2x"),
        ("digraph { U [latent] }", "latent=true"),
        ("digraph { A -> B, C -> D }", "ambiguous"),
        ("digraph { A -> B } digraph { C -> D }", "one graph"),
        ("digraph { A -> B [dir=both, arrowtail=odot] }", "A o-> B"),
        ("digraph { U [observed=partly] }", "true or false"),
        ("graph { A -- B }", "no direction"),
        ("pag { A @-> B }", "PAG"),
        ("edge [dir=both]; A -> B", "only inside digraph"),
        ("U [latnet]", 'mean "latent"'),
        ("X <- U [latent]", "only to a node"),
        ("U [latent, adjusted]", "both"),
        ("graph [ node [id 0] ]", "directed 1"),
        ("graph [ directed 1 node [id 0] node 1 ]", "GML"),
        ("Graph Nodes:\nA;B\nGraph Edges:\n1. A --- B", "no direction"),
        ("Graph Nodes:\nA;B\nGraph Edges:\n1. A --> B pd pl", "latent confounder"),
        ("Graph Nodes:\nA;B\nGraph Edges:\n1. A --> C", "not an edge"),
        (["AB"], "not a pair"),
        (nx.Graph([("A", "B")]), "directed"),
        (nx.DiGraph([(1, "1")]), "Two nodes"),
    ],
)
def test_graph_ambiguous_source_raises_with_cause(source, expected_message):
    with pytest.raises((InvalidDataError, InvalidParameterError), match=expected_message):
        Graph(source)


def test_graph_oversized_dot_product_raises():
    left, right = (" ".join(f"{prefix}{index}" for index in range(3000)) for prefix in "ab")
    with pytest.raises(ResourceLimitError):
        Graph(f"digraph {{ {{{left}}} -> {{{right}}} }}")


def test_graph_pgmpy_graphs_keep_latents_and_edge_types():
    from pgmpy.base import ADMG, DAG, PDAG

    assert Graph(DAG([("U", "X")], latents={"U"})) == Graph("U -> X; U [latent]")
    assert Graph(ADMG(directed_ebunch=[("X", "Y")], bidirected_ebunch=[("X", "Y")])) == Graph("X -> Y; X <-> Y")
    with pytest.raises(InvalidDataError, match="no direction"):
        Graph(PDAG(undirected_ebunch=[("X", "Y")]))
