"""Reachability, connected components and directed paths, for any graph given by its adjacency or its edges."""

from collections.abc import Callable, Collection, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from heapq import heappop, heappush
from typing import TypeVar

NodesLike = str | Iterable[str]
"""One node name, or several."""

_Node = TypeVar("_Node", bound=Hashable)


def to_node_set(nodes: NodesLike) -> frozenset[str]:
    """Return `nodes` as a set. A string is one name."""
    return frozenset([nodes] if isinstance(nodes, str) else nodes)


def build_adjacency(nodes: Iterable[str], edges: Iterable[tuple[str, str]]) -> dict[str, tuple[str, ...]]:
    """Return the sorted successors of each of `nodes`, from (source, target) `edges`."""
    successors: dict[str, list[str]] = {node: [] for node in nodes}
    for source, target in edges:
        successors[source].append(target)
    return {node: tuple(sorted(targets)) for node, targets in successors.items()}


def find_reachable(
    successors: Mapping[str, Iterable[str]],
    start: NodesLike,
    *,
    restrict_to: Container[str] | None = None,
    excluded: Container[str] = (),
) -> frozenset[str]:
    """Return the nodes at the end of a walk of one or more edges from a node of `start`.

    After its first node, a walk visits only nodes that are in `restrict_to`, if that is given, and not in `excluded`.

    >>> chain = {"A": ["B"], "B": ["C"], "C": []}
    >>> sorted(find_reachable(chain, "A")), sorted(find_reachable(chain, "A", restrict_to={"C"}))
    (['B', 'C'], [])
    """
    visited: set[str] = set()
    stack = [start] if isinstance(start, str) else list(start)
    while stack:
        for node in successors[stack.pop()]:
            if node not in visited and node not in excluded and (restrict_to is None or node in restrict_to):
                visited.add(node)
                stack.append(node)
    return frozenset(visited)


def find_cycle_edges(
    nodes: Iterable[str], edges: Collection[tuple[str, str]], fixed_edges: Iterable[tuple[str, str]] = ()
) -> set[tuple[str, str]]:
    """Return those of `edges` that lie on a directed cycle, which may also pass through `fixed_edges`.

    >>> sorted(find_cycle_edges("ABCD", [("A", "B"), ("B", "C"), ("C", "D")], [("C", "A")]))
    [('A', 'B'), ('B', 'C')]
    """
    successors = build_adjacency(nodes, [*edges, *fixed_edges])
    reachable = {node: find_reachable(successors, node) for node in {target for _, target in edges}}
    return {(source, target) for source, target in edges if source in reachable[target]}


def find_connected_components(nodes: Iterable[_Node], edges: Iterable[Iterable[_Node]]) -> list[frozenset[_Node]]:
    """Return the connected components of `nodes`, in the order of their first members in `nodes`.

    An edge is undirected and may have any number of endpoints, such as the scope of a factor. Endpoints outside
    `nodes` are ignored.

    >>> [sorted(component) for component in find_connected_components("ABCDE", ["BD", "DEZ", "AZ"])]
    [['A'], ['B', 'D', 'E'], ['C']]
    """
    component_of = {node: [node] for node in nodes}
    for edge in edges:
        merged = None
        for node in edge:
            component = component_of.get(node)
            if merged is None:
                merged = component
            elif component is not None and component is not merged:
                if len(component) > len(merged):  # Union by size.
                    merged, component = component, merged
                merged += component
                component_of.update(dict.fromkeys(component, merged))
    return [frozenset(component) for component in {id(members): members for members in component_of.values()}.values()]


def iter_directed_paths(
    get_children: Callable[[str], Iterable[str]], topological_order: Sequence[str], start: str, end: str
) -> Iterator[tuple[str, ...]]:
    """Yield the directed paths of a DAG from `start` to `end`, shortest first, by A* search with exact distances.

    >>> list(iter_directed_paths({"A": "BC", "B": "C", "C": ""}.__getitem__, "ABC", "A", "C"))
    [('A', 'C'), ('A', 'B', 'C')]
    """
    distances = {end: 0}
    for node in reversed(topological_order):
        if child_distances := [distances[child] for child in get_children(node) if child in distances]:
            distances[node] = 1 + min(child_distances)
    queue: list[tuple[int, tuple[str, ...]]] = [(0, (start,))]
    while queue:
        _, path = heappop(queue)
        if path[-1] == end:
            yield path
        for child in distances.keys() & get_children(path[-1]):
            heappush(queue, (len(path) + distances[child], (*path, child)))


def count_directed_paths(
    get_children: Callable[[str], Iterable[str]], topological_order: Sequence[str], start: str, end: str
) -> int:
    """Return the number of directed paths of a DAG from `start` to `end`, without enumerating them."""
    path_counts: dict[str, int] = {}
    for node in reversed(topological_order):
        path_counts[node] = (node == end) + sum(path_counts[child] for child in get_children(node))
    return path_counts[start]
