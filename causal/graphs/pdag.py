"""Partially directed acyclic graphs (PDAGs), Markov equivalence classes, and Meek's rules.

Two DAGs are Markov equivalent if they have the same skeleton and the same v-structures: colliders `A -> C <- B` in
which A and B are not adjacent (Verma and Pearl, 1990). The CPDAG of a class directs the edges that all members share.
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import combinations

from causal.graphs.admg import Edge, Graph, symmetrize_edges
from causal.graphs.traversal import NodesLike, build_adjacency, find_reachable
from causal.syntax.identifiers import quote_name


@dataclass(frozen=True)
class PDAG:
    """A CPDAG, a CPDAG with background knowledge, or the possibly inconsistent output of a constraint-based search.

    Both edge tuples are sorted, and so are the endpoints of each undirected edge.

    >>> print(PDAG.from_dag(Graph("S -> V -> H; S -> E -> H")))
    E -> H; V -> H; E -- S; S -- V
    """

    nodes: tuple[str, ...]
    directed_edges: tuple[Edge, ...] = ()
    undirected_edges: tuple[Edge, ...] = ()

    def __post_init__(self) -> None:
        vars(self).update(
            nodes=tuple(self.nodes),
            directed_edges=tuple(sorted({(a, b) for a, b in self.directed_edges})),
            undirected_edges=tuple(sorted({(min(edge), max(edge)) for edge in self.undirected_edges})),
        )

    @classmethod
    def from_dag(cls, graph: Graph) -> "PDAG":
        """Return the CPDAG of `graph`: its v-structures, closed under Meek's rules."""
        skeleton = set(symmetrize_edges(graph.directed_edges))
        v_structure_edges = {
            (parent, node)
            for node in graph.nodes
            for pair in combinations(graph.parents(node), 2)
            if pair not in skeleton
            for parent in pair
        }
        other_edges = set(graph.directed_edges) - v_structure_edges
        return cls(graph.nodes, tuple(v_structure_edges), tuple(other_edges)).apply_meek_rules()

    def find_possible_ancestors(self, nodes: NodesLike) -> frozenset[str]:
        """Return the nodes with a possibly directed walk to one of `nodes`. The result may include `nodes`."""
        reversed_edges = [*symmetrize_edges(self.undirected_edges), *((b, a) for a, b in self.directed_edges)]
        return find_reachable(build_adjacency(self.nodes, reversed_edges), nodes)

    def orient_edges(self, directed_edges: Iterable[Edge]) -> "PDAG":
        """Return the PDAG with `directed_edges` in place of their undirected forms. Meek's rules are not applied."""
        oriented = set(directed_edges)
        remaining = [(a, b) for a, b in self.undirected_edges if (a, b) not in oriented and (b, a) not in oriented]
        return PDAG(self.nodes, (*self.directed_edges, *oriented), tuple(remaining))

    def apply_meek_rules(self, excluded_edges: Collection[Edge] = ()) -> "PDAG":
        """Return the closure under Meek's rules (1995), in which `excluded_edges` stay undirected.

        Orientations from independence tests may have no consistent extension. An edge that the rules would then
        orient both ways, or into a cycle, stays undirected.
        """
        graph = _MutablePDAG(self)
        pending = [
            edge for edge in self.undirected_edges if edge not in excluded_edges and edge[::-1] not in excluded_edges
        ]
        while implied := {(a, b) for edge in pending for a, b in (edge, edge[::-1]) if graph.is_compelled(a, b)}:
            for a, b in sorted(implied):
                if (b, a) not in implied and a not in find_reachable(graph.children, b):
                    graph.orient_edge(a, b)
            pending = [edge for edge in pending if edge not in implied and edge[::-1] not in implied]
        return self.orient_edges([(node, child) for node, children in graph.children.items() for child in children])

    def __str__(self) -> str:
        endpoints = {node for edge in self.directed_edges + self.undirected_edges for node in edge}
        return "; ".join(
            [f"{quote_name(a)} -> {quote_name(b)}" for a, b in self.directed_edges]
            + [f"{quote_name(a)} -- {quote_name(b)}" for a, b in self.undirected_edges]
            + [quote_name(node) for node in sorted(self.nodes) if node not in endpoints]
        )


class _MutablePDAG:
    """The adjacency sets of a PDAG. `neighbors` are joined by undirected edges, and `adjacent` by any edge."""

    def __init__(self, pdag: PDAG) -> None:
        def build_sets(edges: Iterable[Edge]) -> dict[str, set[str]]:
            return {node: set(successors) for node, successors in build_adjacency(pdag.nodes, edges).items()}

        self.children = build_sets(pdag.directed_edges)
        self.parents = build_sets((b, a) for a, b in pdag.directed_edges)
        self.neighbors = build_sets(symmetrize_edges(pdag.undirected_edges))
        self.adjacent = {node: self.children[node] | self.parents[node] | self.neighbors[node] for node in pdag.nodes}

    def is_compelled(self, a: str, b: str) -> bool:
        """Return whether `b -> a` would force a new v-structure or a cycle: Meek's rules 1 to 4, in order."""
        intermediates = self.neighbors[a] & self.parents[b]
        return bool(
            self.parents[a] - self.adjacent[b]
            or self.children[a] & self.parents[b]
            or any(d not in self.adjacent[c] for c, d in combinations(intermediates, 2))
            or any((self.parents[d] & self.neighbors[a]) - self.adjacent[b] for d in intermediates)
        )

    def orient_edge(self, a: str, b: str) -> None:
        self.neighbors[a].remove(b)
        self.neighbors[b].remove(a)
        self.children[a].add(b)
        self.parents[b].add(a)
