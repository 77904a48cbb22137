"""The consistent DAG extensions of a PDAG, under precedence constraints.

An extension is built from its last node backwards (Dor and Tarsi, 1992). A node can be last if no remaining node must
follow it, and if orienting its undirected edges into it creates no v-structure. Any such node is a safe choice, so
existence is decided without backtracking. Meek's rules cannot do that for constraints on paths.
"""

from collections.abc import Collection, Iterable, Iterator

from causal.graphs.admg import Edge, Graph, symmetrize_edges
from causal.graphs.pdag import PDAG

NodeOrder = tuple[str, ...]


class ConsistentExtensions:
    """The extensions of `pdag`, each as a topological order in which every `precedence` pair is in order.

    New v-structures are allowed only at `allowed_colliders`. `first_order` is one extension, or None if there is none,
    which orientations from independence tests can cause.

    >>> extensions = ConsistentExtensions(PDAG.from_dag(Graph("A -> B -> C")), precedence=[("A", "C")])
    >>> print(extensions.orient_invariant_edges())
    B -> C; A -- B
    >>> [extensions.build_dag(order) for order in extensions.iter_local_orientations(["A"])]
    [Graph('A -> B; B -> C'), Graph('B -> A; B -> C')]
    """

    def __init__(self, pdag: PDAG, precedence: Iterable[Edge] = (), allowed_colliders: Iterable[str] = ()) -> None:
        self.pdag = pdag
        self._bits = {node: 1 << index for index, node in enumerate(sorted(pdag.nodes))}
        self._successor_masks = self._build_masks([*pdag.directed_edges, *precedence])
        self._adjacency_masks = self._build_masks(symmetrize_edges(pdag.directed_edges + pdag.undirected_edges))
        self._neighbors: dict[str, list[str]] = {node: [] for node in pdag.nodes}
        for a, b in symmetrize_edges(pdag.undirected_edges):
            self._neighbors[a].append(b)
        self.allowed_colliders = set(allowed_colliders)
        self.first_order = self._find_order(tuple(self._bits), ())

    def relax_colliders(self) -> "ConsistentExtensions":
        """If there is no extension, add to `allowed_colliders` the nodes that block the search. Returns `self`."""
        if self.first_order is None:
            self.first_order = self._find_order(tuple(self._bits), (), relax=True)
        return self

    def build_dag(self, order: NodeOrder) -> Graph:
        """Return the DAG in which the undirected edges follow `order`."""
        oriented_edges = orient_by_order(order, self.pdag.undirected_edges)
        return Graph(nodes=self.pdag.nodes, directed_edges=[*self.pdag.directed_edges, *oriented_edges])

    def orient_invariant_edges(self) -> PDAG:
        """Return the PDAG in which every edge is directed that has the same direction in all extensions."""
        if self.first_order is None:
            return self.pdag
        invariant_edges = set(orient_by_order(self.first_order, self.pdag.undirected_edges))
        for a, b in sorted(invariant_edges):
            if (a, b) in invariant_edges and (order := self._find_order(self.first_order, [(b, a)])):
                invariant_edges.intersection_update(orient_by_order(order, invariant_edges))
        return self.pdag.orient_edges(invariant_edges)

    def iter_local_orientations(self, nodes: Collection[str]) -> Iterator[NodeOrder]:
        """Yield one extension for each feasible orientation of the undirected edges that are incident to `nodes`."""
        edges = [(a, b) for a, b in self.pdag.undirected_edges if a in nodes or b in nodes]
        stack = [] if self.first_order is None else [(self.first_order, 0)]
        while stack:
            order, fixed_count = stack.pop()
            yield order
            oriented_edges = orient_by_order(order, edges)
            for index in range(fixed_count, len(edges)):
                if next_order := self._find_order(order, [*oriented_edges[:index], oriented_edges[index][::-1]]):
                    stack.append((next_order, index + 1))

    def _find_order(self, initial: NodeOrder, required_edges: Iterable[Edge], relax: bool = False) -> NodeOrder | None:
        """Return an extension with `required_edges`, or None. An `initial` order close to the result saves passes."""
        successor_masks = dict(self._successor_masks)
        for a, b in required_edges:
            successor_masks[a] |= self._bits[b]
        remaining_mask, pending = (1 << len(initial)) - 1, list(initial[::-1])
        reversed_order: list[str] = []
        while pending:
            blocked = []
            for node in pending:
                if successor_masks[node] & remaining_mask or self._creates_v_structure(node, remaining_mask):
                    blocked.append(node)
                else:
                    reversed_order.append(node)
                    remaining_mask ^= self._bits[node]
            if len(blocked) == len(pending):
                sinks = [node for node in blocked if not successor_masks[node] & remaining_mask]
                if not (relax and sinks):
                    return None
                self.allowed_colliders.update(sinks)
            pending = blocked
        return tuple(reversed_order[::-1])

    def _creates_v_structure(self, node: str, remaining_mask: int) -> bool:
        parent_mask = self._adjacency_masks[node] & remaining_mask
        for neighbor in () if node in self.allowed_colliders else self._neighbors[node]:
            bit = self._bits[neighbor]
            if bit & remaining_mask and parent_mask & ~self._adjacency_masks[neighbor] != bit:
                return True
        return False

    def _build_masks(self, edges: Iterable[Edge]) -> dict[str, int]:
        masks = dict.fromkeys(self._bits, 0)
        for a, b in edges:
            masks[a] |= self._bits[b]
        return masks


def orient_by_order(order: NodeOrder, edges: Iterable[Edge]) -> list[Edge]:
    """Return `edges`, each directed from its earlier endpoint in `order` to its later one."""
    indices = {node: index for index, node in enumerate(order)}
    return [(a, b) if indices[a] < indices[b] else (b, a) for a, b in edges]
