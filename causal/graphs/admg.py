"""Acyclic directed mixed graphs (ADMGs): `->` is a direct cause, and `<->` a latent confounder.

A DAG is an ADMG without bidirected edges. Graphs are immutable, so every transformation returns a new one.
"""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

from causal.exceptions import InvalidDataError, check_known
from causal.graphs.drawing import Drawing, DrawnEdge
from causal.graphs.traversal import NodesLike, build_adjacency, find_reachable, to_node_set
from causal.syntax.graph_formats import GraphLike, parse_any_graph
from causal.syntax.identifiers import quote_name, quote_string
from causal.syntax.parsed_graph import NODE_MARKS

Edge = tuple[str, str]


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Graph:
    """A causal DAG or ADMG: the union of `text` and the keyword arguments.

    The attribute `nodes` is in order of first mention. All other attributes, and equality, ignore that order.

    Args:
        text: Statements such as `S -> V -> H; X <-> Y`, or text in the dagitty, DOT, GML or Tetrad format. Also a list
            of (parent, child) pairs, a dict from each parent to its children, or a networkx or pgmpy graph.
        nodes: Node names. Only isolated nodes need be listed.
        directed_edges: (parent, child) pairs.
        bidirected_edges: Pairs of nodes that have a latent confounder.
        latent: The nodes that are named but not observed.
        selected: The selection variables: the data contain only the units with one value of each.
        adjusted: The nodes that every adjustment set must contain.

    Raises:
        InvalidParameterError: `text` has a syntax error, or a marked node is not in the graph.
        InvalidDataError: The graph has a directed cycle, a self-loop, an undirected edge or contradictory marks.
        ResourceLimitError: `text` exceeds the limit on its length or on its number of edges.

    Examples:
        >>> graph = Graph("S -> V -> H; S -> E -> H")
        >>> graph.parents("H"), sorted(graph.descendants("S"))
        (('E', 'V'), ['E', 'H', 'V'])
    """

    nodes: tuple[str, ...]
    directed_edges: tuple[Edge, ...]
    bidirected_edges: tuple[Edge, ...]
    latent: frozenset[str]
    selected: frozenset[str]
    adjusted: frozenset[str]
    topological_order: tuple[str, ...]

    def __init__(
        self,
        text: GraphLike = "",
        *,
        nodes: Iterable[str] = (),
        directed_edges: Iterable[Edge] = (),
        bidirected_edges: Iterable[Edge] = (),
        latent: Iterable[str] = (),
        selected: Iterable[str] = (),
        adjusted: Iterable[str] = (),
    ) -> None:
        parsed = parse_any_graph(text)
        directed = [(a, b) for a, b in [*parsed.directed_edges, *directed_edges]]
        bidirected = [(min(edge), max(edge)) for edge in [*parsed.bidirected_edges, *bidirected_edges]]
        names = dict.fromkeys([*parsed.nodes, *nodes, *(name for edge in directed + bidirected for name in edge)])
        for a, b in bidirected:
            if a == b:
                raise InvalidDataError(
                    f"{a} <-> {b} joins a variable to itself. A bidirected edge needs two variables."
                )
        # A selection variable is constant in the data, so the other two marks add nothing to it.
        selected = frozenset([*parsed.list_marked_nodes("selected"), *selected])
        latent = frozenset([*parsed.list_marked_nodes("latent"), *latent]) - selected
        adjusted = frozenset([*parsed.list_marked_nodes("adjusted"), *adjusted]) - selected
        check_known(sorted(latent | selected | adjusted), names)
        if latent & adjusted:
            raise InvalidDataError(f"{min(latent & adjusted)} is marked both latent and adjusted. Remove one mark.")
        vars(self).update(
            nodes=tuple(names),
            directed_edges=tuple(sorted(set(directed))),
            bidirected_edges=tuple(sorted(set(bidirected))),
            latent=latent,
            selected=selected,
            adjusted=adjusted,
        )
        vars(self)["topological_order"] = _sort_topologically(self._parents)

    @property
    def observed(self) -> tuple[str, ...]:
        """The nodes that are not latent."""
        return tuple(node for node in self.nodes if node not in self.latent)

    @property
    def conditioned(self) -> frozenset[str]:
        """The nodes that are always conditioned on: the selected and the adjusted."""
        return self.selected | self.adjusted

    def parents(self, node: str) -> tuple[str, ...]:
        """Return the sorted nodes with a directed edge into `node`.

        Args:
            node: The name of a node.
        """
        return self._parents[node]

    def children(self, node: str) -> tuple[str, ...]:
        """Return the sorted nodes with a directed edge from `node`."""
        return self._children[node]

    def spouses(self, node: str) -> tuple[str, ...]:
        """Return the sorted nodes that share a bidirected edge with `node`."""
        return self._spouses[node]

    def ancestors(self, nodes: NodesLike, *, restrict_to: Container[str] | None = None) -> frozenset[str]:
        """Return the nodes with a directed path to any of `nodes`, one name or several. No node is its own ancestor.

        If `restrict_to` is given, all nodes of the path but the last must be in it.
        """
        return find_reachable(self._parents, nodes, restrict_to=restrict_to)

    def descendants(self, nodes: NodesLike) -> frozenset[str]:
        """Return the nodes with a directed path from any of `nodes`. No node is its own descendant.

        Args:
            nodes: A name, or several.
        """
        return find_reachable(self._children, nodes)

    def without_arrows_into(self, nodes: NodesLike) -> "Graph":
        """Return the mutilated graph of `do(nodes)`: no directed or bidirected edge points into `nodes`.

        Args:
            nodes: A name, or several.
        """
        intervened = to_node_set(nodes)
        return self.replace(
            directed_edges=[edge for edge in self.directed_edges if edge[1] not in intervened],
            bidirected_edges=[edge for edge in self.bidirected_edges if intervened.isdisjoint(edge)],
        )

    def remove_outgoing_edges(self, nodes: NodesLike) -> "Graph":
        """Return the graph without the directed edges out of `nodes`."""
        sources = to_node_set(nodes)
        return self.replace(directed_edges=[edge for edge in self.directed_edges if edge[0] not in sources])

    def subgraph(self, nodes: Iterable[str]) -> "Graph":
        """Return the subgraph that `nodes` induce."""
        included = to_node_set(nodes)
        return Graph(
            nodes=[node for node in self.nodes if node in included],
            directed_edges=filter(included.issuperset, self.directed_edges),
            bidirected_edges=filter(included.issuperset, self.bidirected_edges),
            latent=self.latent & included,
            selected=self.selected & included,
            adjusted=self.adjusted & included,
        )

    def replace(
        self,
        *,
        nodes: Iterable[str] | None = None,
        directed_edges: Iterable[Edge] | None = None,
        bidirected_edges: Iterable[Edge] | None = None,
        latent: Iterable[str] | None = None,
    ) -> "Graph":
        """Return a copy in which each argument that is not None replaces the attribute of the same name."""
        return Graph(
            nodes=self.nodes if nodes is None else nodes,
            directed_edges=self.directed_edges if directed_edges is None else directed_edges,
            bidirected_edges=self.bidirected_edges if bidirected_edges is None else bidirected_edges,
            latent=self.latent if latent is None else latent,
            selected=self.selected,
            adjusted=self.adjusted,
        )

    def project_latents(self) -> "Graph":
        """Return the latent projection: the ADMG that the graph implies over its observed nodes.

        >>> Graph("X <- U -> Y; X -> M -> Y", latent=["U", "M"]).project_latents()
        Graph('X -> Y; X <-> Y')
        """
        if not self.latent:
            return self
        successors = {node: self.children(node) if node in self.latent else () for node in self.nodes}
        # An observed node maps to itself, and a latent node to the first observed node on each path out of it.
        image = {node: ({node} | find_reachable(successors, node)) - self.latent for node in self.nodes}
        cliques = [image[node] for node in self.latent] + [image[a] | image[b] for a, b in self.bidirected_edges]
        return Graph(
            nodes=self.observed,
            directed_edges=[(a, child) for a, b in self.directed_edges if a not in self.latent for child in image[b]],
            bidirected_edges=[edge for clique in cliques for edge in combinations(clique, 2)],
            selected=self.selected,
            adjusted=self.adjusted,
        )

    def format_statements(self) -> list[str]:
        """Return statements that parse to an equal graph."""
        mentioned = {node for edge in self.directed_edges + self.bidirected_edges for node in edge}
        mentioned |= self.latent | self.conditioned
        return (
            [f"{quote_name(a)} -> {quote_name(b)}" for a, b in self.directed_edges]
            + [f"{quote_name(a)} <-> {quote_name(b)}" for a, b in self.bidirected_edges]
            + [f"{quote_string(node)} [{mark}]" for mark in NODE_MARKS for node in sorted(getattr(self, mark))]
            + [quote_name(node) for node in sorted(self.nodes) if node not in mentioned]
        )

    def to_drawing(self, roles: Mapping[str, str] | None = None) -> Drawing:
        """Return the graph as a Drawing. `roles` maps a node to "decision", "utility" or "hidden"."""
        edges = [DrawnEdge(a, "->", b) for a, b in self.directed_edges]
        edges += [DrawnEdge(a, "<->", b) for a, b in self.bidirected_edges]
        marks = {"hidden": self.latent, "selected": self.selected, "adjusted": self.adjusted}
        return Drawing(self.nodes, edges, {**{node: role for role in marks for node in marks[role]}, **(roles or {})})

    def _repr_svg_(self) -> str:
        return self.to_drawing().to_svg()

    @cached_property
    def _parents(self) -> dict[str, tuple[str, ...]]:
        return build_adjacency(self.nodes, [(b, a) for a, b in self.directed_edges])

    @cached_property
    def _children(self) -> dict[str, tuple[str, ...]]:
        return build_adjacency(self.nodes, self.directed_edges)

    @cached_property
    def _spouses(self) -> dict[str, tuple[str, ...]]:
        return build_adjacency(self.nodes, symmetrize_edges(self.bidirected_edges))

    @cached_property
    def _equality_key(self) -> tuple[object, ...]:
        return (
            self.topological_order,
            self.directed_edges,
            self.bidirected_edges,
            self.latent,
            self.selected,
            self.adjusted,
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._equality_key == other._equality_key

    def __hash__(self) -> int:
        return hash(self.topological_order)

    def __contains__(self, node: object) -> bool:
        return node in self._parents

    def __str__(self) -> str:
        return "; ".join(self.format_statements())

    def __repr__(self) -> str:
        return f"Graph({str(self)!r})"


def symmetrize_edges(edges: tuple[Edge, ...]) -> list[Edge]:
    """Return `edges`, followed by their reversals."""
    return [*edges, *((b, a) for a, b in edges)]


def _sort_topologically(parents: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    try:
        return tuple(TopologicalSorter(dict(sorted(parents.items()))).static_order())
    except CycleError as error:
        raise InvalidDataError(
            f"The graph has a cycle: {' -> '.join(error.args[1])}. Remove one of these edges."
        ) from None
