"""The FCI algorithm (Spirtes, Glymour and Scheines), which allows latent confounders.

The result is a partial ancestral graph (PAG). An endpoint has an arrowhead if that variable is not an ancestor of the
other, a tail if it is, and a circle if the tests leave that undetermined. With latent confounders a pair may be
separable only by variables adjacent to neither, so subsets of Possible-D-SEP are tested too. Possible-D-SEP and Zhang's
(2008) orientation rules come from causal-learn. Rules 5 to 7 are omitted, which assumes no selection bias.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate, takewhile
from math import comb
from typing import Any

import numpy as np
from causallearn.graph.GeneralGraph import GeneralGraph
from causallearn.graph.GraphNode import GraphNode
from causallearn.search.ConstraintBased import FCI
from numpy.typing import NDArray

from causal.formatting import format_count
from causal.graphs.admg import Edge
from causal.graphs.pdag import PDAG
from causal.graphs.traversal import build_adjacency, find_cycle_edges, find_reachable
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.result import DiscoveryResult
from structure.discovery.skeleton import Skeleton, iter_subset_batches

MAX_POSSIBLE_DSEP_SETS = 100_000
"""The maximum number of Possible-D-SEP subsets to test. Beyond it the largest are skipped, with a note."""

TAIL, ARROWHEAD, CIRCLE = -1, 1, 2
_SYMBOLS = {
    (TAIL, ARROWHEAD): "-->",
    (CIRCLE, ARROWHEAD): "o->",
    (ARROWHEAD, ARROWHEAD): "<->",
    (CIRCLE, CIRCLE): "o-o",
}


class _PAG(GeneralGraph):  # type: ignore[misc]
    """causal-learn's graph, in which `graph[x, y]` is the mark at x, without its ancestor update on every edit.

    Nodes are named by integers: the rules iterate over sets of nodes, whose order would otherwise depend on string
    hashes.
    """

    def __init__(
        self, skeleton: Skeleton, knowledge: BackgroundKnowledge, is_collider: Callable[[int, int, int], bool]
    ) -> None:
        super().__init__([GraphNode(index) for index in range(len(skeleton.adjacency))])
        names, required = skeleton.test.names, set(knowledge.required)
        for x, y in np.argwhere(skeleton.adjacency).tolist():
            edge = names[x], names[y]
            self.graph[x, y] = TAIL if edge in required else CIRCLE if knowledge.allows_edge(*edge) else ARROWHEAD
        for x, y, z in skeleton.iter_unshielded_triples():
            if TAIL not in self.graph[y, [x, z]] and is_collider(x, y, z):
                self.graph[y, [x, z]] = ARROWHEAD

    def get_adjacent_nodes(self, node: Any) -> list[Any]:
        return [self.nodes[index] for index in self.graph[node.name].nonzero()[0].tolist()]

    def remove_edge(self, edge: Any) -> None:
        self.remove_connecting_edge(edge.node1, edge.node2)

    def adjust_dpath(self, i: int, j: int) -> None:
        """Skip the update of the ancestor matrix, which no rule reads."""


@dataclass(frozen=True)
class _SeparatingSets:
    """The separating sets behind the interface that the rules use: `y in separators.get((x, z))`."""

    skeleton: Skeleton
    endpoints: tuple[int, int] = (0, 0)

    def get(self, endpoints: tuple[int, int]) -> "_SeparatingSets":
        return _SeparatingSets(self.skeleton, endpoints)

    def __contains__(self, y: int) -> bool:
        return not self.skeleton.is_collider(self.endpoints[0], y, self.endpoints[1])


def run_fci(skeleton: Skeleton, knowledge: BackgroundKnowledge, nodes: tuple[str, ...]) -> DiscoveryResult:
    """Return the PAG that follows from `skeleton`, whose adjacency is pruned in place."""
    # An unconfirmed collider enlarges Possible-D-SEP, but gets no arrowhead in the result.
    notes = _prune_by_possible_dsep(
        skeleton, _PAG(skeleton, knowledge, lambda *triple: not skeleton.is_in_separating_set(*triple))
    )
    pag = _PAG(skeleton, knowledge, skeleton.is_collider)
    _apply_orientation_rules(pag, _SeparatingSets(skeleton))
    return replace(build_pag_result(pag.graph, knowledge, nodes), notes=notes)


def build_pag_result(marks: NDArray[Any], knowledge: BackgroundKnowledge, nodes: tuple[str, ...]) -> DiscoveryResult:
    """Return the PAG in which `marks[x, y]` is the mark at x, by sorted name. Cyclic orientations become conflicts."""
    names = sorted(nodes)
    symbols = {
        (names[x], names[y]): _SYMBOLS[endpoints]
        for x, y in np.argwhere(marks).tolist()
        if (endpoints := (marks[x, y], marks[y, x])) in _SYMBOLS and (x < y or endpoints[0] != endpoints[1])
    }

    def select_edges(*expected_symbols: str) -> tuple[Edge, ...]:
        return tuple(edge for edge, symbol in symbols.items() if symbol in expected_symbols)

    cycle_edges = find_cycle_edges(
        names, set(select_edges("-->")) - set(knowledge.required), knowledge.precedence_pairs
    )
    # An arrowhead states that its endpoint is not an ancestor of the other, which a directed path may contradict.
    children = build_adjacency(names, set(select_edges("-->")) - cycle_edges)
    arrowheads = [*select_edges("o->", "<->"), *((b, a) for a, b in select_edges("<->"))]
    contradicted = {(a, b) for a, b in arrowheads if knowledge.allows_edge(b, a) and a in find_reachable(children, b)}
    conflicts = {(min(edge), max(edge)) for edge in cycle_edges | contradicted}
    for a, b in conflicts:
        symbols.pop((b, a), None)
        symbols.pop((a, b), None)
        a, b = (a, b) if knowledge.allows_edge(a, b) else (b, a)
        symbols[a, b] = "o-o" if knowledge.allows_edge(b, a) else "o->"
    return DiscoveryResult(
        "fci",
        PDAG(nodes, select_edges("-->"), select_edges("o->", "o-o")),
        marks=tuple(sorted((a, symbol, b) for (a, b), symbol in symbols.items())),
        bidirected_edges=select_edges("<->"),
        conflicts=tuple(sorted(conflicts)),
    )


def _prune_by_possible_dsep(skeleton: Skeleton, pag: _PAG) -> tuple[str, ...]:
    """Remove each edge that a subset of Possible-D-SEP separates. Return a note if subsets were skipped."""

    def find_possible_dsep(x: int, y: int) -> list[int]:
        indices = sorted(node.name for node in FCI.getPossibleDsep(pag.nodes[x], pag.nodes[y], pag, -1))
        return [] if skeleton.adjacency[x, indices].all() else indices

    edges = [(x, y) for x, y in np.argwhere(np.triu(skeleton.adjacency)).tolist() if not skeleton.required[x, y]]
    sizes = [len(find_possible_dsep(*endpoints)) for x, y in edges for endpoints in ((x, y), (y, x))]
    cumulative_set_counts = accumulate(
        sum(comb(size, depth) for size in sizes) for depth in range(2, max(sizes, default=0) + 1)
    )
    max_depth = 1 + sum(1 for _ in takewhile(MAX_POSSIBLE_DSEP_SETS.__ge__, cumulative_set_counts))
    for edge in edges:
        for x, y in (edge, edge[::-1]):
            if skeleton.adjacency[x, y] and (
                separator := _find_possible_dsep_separator(skeleton, x, y, find_possible_dsep(x, y), max_depth)
            ):
                skeleton.remove_edge(x, y, separator)
                pag.remove_connecting_edge(pag.nodes[x], pag.nodes[y])
    if max_depth >= max(sizes, default=0):
        return ()
    return (
        (
            f"Possible-D-SEP subsets of more than {format_count(max_depth, 'variable')} were not tested, because "
            f"there are over {MAX_POSSIBLE_DSEP_SETS:,} of them. An edge that only such a set would remove is "
            "kept."
        ),
    )


def _find_possible_dsep_separator(
    skeleton: Skeleton, x: int, y: int, possible_dsep: list[int], max_depth: int
) -> tuple[int, ...] | None:
    for depth in range(2, min(len(possible_dsep), max_depth) + 1):
        for sets in iter_subset_batches(possible_dsep, depth):
            untested = sets[~skeleton.adjacency[x, sets].all(axis=1) & ~skeleton.adjacency[y, sets].all(axis=1)]
            if len(untested) and (
                separator := skeleton.find_first_separator(x, y, untested, np.array([y, *possible_dsep]))
            ):
                return separator
    return None


def _apply_orientation_rules(pag: _PAG, separators: _SeparatingSets) -> None:
    while True:
        previous_marks = pag.graph.copy()
        FCI.rulesR1R2cycle(pag, None, False)
        FCI.ruleR3(pag, separators, None, False)
        # Rule 4 runs its own tests on the discriminating path. A p-value of 0 makes it use the separating set.
        FCI.ruleR4B(pag, -1, None, lambda *_: 0.0, 0.5, separators, False, None)
        if np.array_equal(previous_marks, pag.graph):
            FCI.rule8(pag, None, False)
            FCI.rule9(pag, None, False)
            FCI.rule10(pag, False)
        if np.array_equal(previous_marks, pag.graph):
            return
