"""Minimal d-separators, found as vertex separators in the moral graph.

A minimal d-separator lies among the ancestors of the two node sets. There, d-separation equals separation in the
moral graph, in which each c-component forms a clique with its parents. Each clique is stored as a star around an
auxiliary hub node, which keeps the moral graph as sparse as the original.
"""

from collections import deque
from collections.abc import Collection, Iterable, Iterator

from causal.graphs.admg import Graph, symmetrize_edges
from causal.graphs.d_separation import find_c_components, include_parents
from causal.graphs.traversal import build_adjacency, find_reachable

_HUB_PREFIX = "\0"
"""Keeps the names of hub nodes distinct from variable names."""


class MoralGraph:
    """The moral graph of the ancestors of `xs` and `ys`. A separator may contain only `allowed` nodes.

    The nodes in `graph.conditioned` are conditioned on in addition to every separator.

    >>> moral_graph = MoralGraph(Graph("V <- S -> E -> H"), {"V"}, {"H"}, allowed={"S", "E"})
    >>> list(map(sorted, moral_graph.iter_minimal_separators()))
    [['S'], ['E']]
    """

    def __init__(self, graph: Graph, xs: Collection[str], ys: Collection[str], allowed: Collection[str]) -> None:
        self.xs, self.ys = frozenset(xs), frozenset(ys)
        nodes = self.xs | self.ys | graph.conditioned
        nodes |= graph.ancestors(nodes)
        self.allowed = nodes.intersection(allowed) - self.xs - self.ys - graph.conditioned
        cliques = {
            f"{_HUB_PREFIX}{index}": include_parents(graph, component) - graph.conditioned
            for index, component in enumerate(find_c_components(graph, nodes))
        }
        edges = tuple((hub, node) for hub, clique in cliques.items() for node in clique)
        self.adjacency = build_adjacency([*nodes, *cliques], symmetrize_edges(edges))

    def find_boundary(self, sources: Iterable[str], targets: frozenset[str]) -> frozenset[str] | None:
        """Return the first allowed node on each path from `sources`, or None if a path to `targets` has none."""
        interior, boundary = self._find_region(sources, self.allowed)
        return boundary if interior.isdisjoint(targets) else None

    def find_nearest_separator(self, sources: Iterable[str], targets: frozenset[str]) -> frozenset[str] | None:
        """Return the minimal separator of `sources` and `targets` that is nearest to `sources`, or None."""
        boundary = self.find_boundary(sources, targets)
        return None if boundary is None else self._find_region(targets, boundary)[1]

    def iter_minimal_separators(self) -> Iterator[frozenset[str]]:
        """Yield the separators nearest to `xs` and to `ys`, and then the rest, by moving one node at a time to `xs`."""
        first, last = self.find_nearest_separator(self.xs, self.ys), self.find_nearest_separator(self.ys, self.xs)
        if first is None or last is None:
            return
        queue = deque(dict.fromkeys([first, last]))
        visited = set(queue)
        yield from queue
        while queue:
            interior, separator = self._find_region(self.xs, queue.popleft())
            for node in sorted(separator - last):
                successor = self.find_nearest_separator(interior | {node}, self.ys)
                if successor is not None and successor not in visited:
                    visited.add(successor)
                    queue.append(successor)
                    yield successor

    def _find_region(self, sources: Iterable[str], blocked: frozenset[str]) -> tuple[frozenset[str], frozenset[str]]:
        """Return `sources` with the nodes that they reach outside `blocked`, and the adjacent nodes of `blocked`."""
        sources = frozenset(sources)
        interior = sources | find_reachable(self.adjacency, sources, excluded=blocked)
        return interior, frozenset(node for node in blocked - interior if not interior.isdisjoint(self.adjacency[node]))
