"""d-separation (m-separation in an ADMG), active paths, and c-components.

A path is active given a conditioning set unless one of its nodes blocks it. The middle of a chain (`-> M ->`) or of a
fork (`<- M ->`) blocks it if it is conditioned on. A collider (`-> M <-`) blocks it unless the collider, or one of its
descendants, is conditioned on. Both ends of `<->` are arrowheads.
"""

import heapq
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from causal.graphs.admg import Graph
from causal.graphs.traversal import NodesLike, find_connected_components, to_node_set
from causal.syntax.identifiers import quote_name

_Step = tuple[str, str]
"""The type of an edge in the direction of traversal, and the node that it leads to. A first step has the type ""."""


class Path(NamedTuple):
    """A sequence of `nodes`, and the type of the edge between each node and the next: `->`, `<-` or `<->`."""

    nodes: tuple[str, ...]
    edge_types: tuple[str, ...]

    def classify_inner_nodes(self) -> Iterator[tuple[str, str]]:
        """Yield each inner node with "chain", "fork" or "collider"."""
        for node, incoming, outgoing in zip(self.nodes[1:], self.edge_types, self.edge_types[1:], strict=False):
            yield node, ("fork", "chain", "collider")[incoming.endswith(">") + outgoing.startswith("<")]

    def __str__(self) -> str:
        steps = zip(self.edge_types, self.nodes[1:], strict=True)
        return quote_name(self.nodes[0]) + "".join(f" {edge_type} {quote_name(node)}" for edge_type, node in steps)


def is_d_separated(graph: Graph, xs: NodesLike, ys: NodesLike, conditioning_set: NodesLike = ()) -> bool:
    """Return whether `conditioning_set` blocks every path between `xs` and `ys`.

    >>> graph = Graph("V <- S -> E; V -> H <- E")
    >>> is_d_separated(graph, "V", "E", {"S"}), is_d_separated(graph, "V", "E", {"S", "H"})
    (True, False)
    """
    return find_d_connected(graph, xs, conditioning_set).isdisjoint(to_node_set(ys))


def find_d_connected(graph: Graph, xs: NodesLike, conditioning_set: NodesLike = ()) -> frozenset[str]:
    """Return the nodes outside `conditioning_set` that are in `xs`, or have an active path to one of `xs`."""
    conditioned = to_node_set(conditioning_set)
    first_steps = [("", node) for node in to_node_set(xs) - conditioned]
    return frozenset(node for (_, node), _ in _BayesBall(graph, conditioned).iter_steps(first_steps)) - conditioned


def find_active_paths(graph: Graph, xs: NodesLike, ys: NodesLike, conditioning_set: NodesLike = ()) -> Iterator[Path]:
    """Yield the active paths from `xs` to `ys`, shortest first, with polynomial delay.

    >>> for path in find_active_paths(Graph("V <- S -> E; V -> H <- E"), "V", "E", {"H"}):
    ...     print(path, list(path.classify_inner_nodes()))
    V -> H <- E [('H', 'collider')]
    V <- S -> E [('S', 'fork')]
    """
    conditioned = to_node_set(conditioning_set)
    search = _BayesBall(graph, conditioned)
    sources, targets = to_node_set(xs) - conditioned, to_node_set(ys) - conditioned
    first_steps = [("", node) for node in sorted(sources)]
    heap: list[tuple[int, tuple[_Step, ...], int, tuple[_Step, ...]]] = []

    def push_shortest_path(prefix: tuple[_Step, ...], excluded_steps: tuple[_Step, ...]) -> None:
        """Push the shortest path that starts with `prefix` and whose next step is not in `excluded_steps`."""
        visited = sources | {node for _, node in prefix}
        steps = (
            [step for step in search.list_next_steps(prefix[-1]) if step[1] not in visited] if prefix else first_steps
        )
        if suffix := search.find_shortest_path(
            [step for step in steps if step not in excluded_steps], targets, visited
        ):
            heapq.heappush(heap, (len(prefix + suffix), prefix + suffix, len(prefix), excluded_steps))

    push_shortest_path((), ())
    while heap:
        _, path, prefix_length, excluded_steps = heapq.heappop(heap)
        edge_types, nodes = zip(*path, strict=True)
        yield Path(nodes, edge_types[1:])
        # Lawler's partition: every other path of this subproblem first deviates from this one at some index.
        for index in range(prefix_length, len(path)):
            push_shortest_path(path[:index], (*(excluded_steps if index == prefix_length else ()), path[index]))


class _BayesBall:
    """Breadth-first search along the walks that are active given the `conditioned` nodes."""

    def __init__(self, graph: Graph, conditioned: frozenset[str]) -> None:
        self.graph, self.conditioned = graph, conditioned
        self.active_colliders = conditioned | graph.ancestors(conditioned)

    def list_next_steps(self, step: _Step) -> list[_Step]:
        edge_type, node = step
        next_steps = [] if node in self.conditioned else [("->", child) for child in self.graph.children(node)]
        if node in self.active_colliders if edge_type.endswith(">") else node not in self.conditioned:
            next_steps += [("<-", parent) for parent in self.graph.parents(node)]
            next_steps += [("<->", spouse) for spouse in self.graph.spouses(node)]
        return next_steps

    def iter_steps(
        self, first_steps: Collection[_Step], excluded_nodes: Collection[str] = ()
    ) -> Iterator[tuple[_Step, _Step | None]]:
        """Yield each reachable step with its predecessor, in breadth-first order."""
        visited = set(first_steps)
        queue: deque[tuple[_Step, _Step | None]] = deque((step, None) for step in first_steps)
        while queue:
            step, predecessor = queue.popleft()
            yield step, predecessor
            for next_step in self.list_next_steps(step):
                if next_step not in visited and next_step[1] not in excluded_nodes:
                    visited.add(next_step)
                    queue.append((next_step, step))

    def find_shortest_path(
        self, first_steps: Collection[_Step], targets: Collection[str], excluded_nodes: Collection[str]
    ) -> tuple[_Step, ...]:
        """Return the shortest active walk to one of `targets`, or (). It is a path, because a loop could be removed."""
        predecessors: dict[_Step, _Step | None] = {}
        for step, predecessor in self.iter_steps(first_steps, excluded_nodes):
            predecessors[step] = predecessor
            if step[1] in targets:
                reversed_path = [step]
                while previous := predecessors[reversed_path[-1]]:
                    reversed_path.append(previous)
                return tuple(reversed(reversed_path))
        return ()


def find_c_components(graph: Graph, within: Iterable[str] | None = None) -> list[frozenset[str]]:
    """Return the c-components (districts) of the subgraph `within`, in the topological order of their first nodes.

    >>> list(map(sorted, find_c_components(Graph("X -> M -> Y; X <-> Y"))))
    [['X', 'Y'], ['M']]
    """
    included = set(graph.nodes if within is None else within)
    return find_connected_components(filter(included.__contains__, graph.topological_order), graph.bidirected_edges)


def find_ancestors_within(graph: Graph, nodes: Iterable[str], within: Collection[str]) -> frozenset[str]:
    """Return `nodes` and their ancestors along paths through `within`."""
    nodes = frozenset(nodes)
    return nodes | graph.ancestors(nodes, restrict_to=within)


def include_parents(graph: Graph, nodes: Collection[str]) -> frozenset[str]:
    """Return `nodes` and their parents."""
    return frozenset(nodes).union(*map(graph.parents, nodes))
