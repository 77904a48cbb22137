"""Greedy equivalence search (GES; Chickering, 2002): a forward phase of insertions, then a backward phase of deletions.

The states are CPDAGs, so the search never commits to a reversible edge. An operator at a variable y names a clique of
y's undirected neighbors, which become its parents. Only y's local score changes, and one pass over the rows scores
every insertion at y.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import ResourceLimitError
from causal.graphs.admg import Edge, Graph
from causal.graphs.extensions import ConsistentExtensions
from causal.graphs.pdag import PDAG
from causal.graphs.traversal import build_adjacency, find_reachable
from structure.scores.base import Score, indices_to_mask

MAX_CLIQUES = 4096
"""The maximum number of cliques among the undirected neighbors of one variable."""

_Operator = tuple[float, str, str, tuple[str, ...]]
"""The decrease in score, the edge's endpoints x and y, and the clique at y."""


class _SearchState:
    """A CPDAG with its adjacency lists, and Chickering's Insert and Delete operators."""

    def __init__(self, pdag: PDAG) -> None:
        self.pdag = pdag
        undirected = [*pdag.undirected_edges, *((b, a) for a, b in pdag.undirected_edges)]
        reversed_edges = [(b, a) for a, b in pdag.directed_edges]
        self.parents = build_adjacency(pdag.nodes, reversed_edges)
        self.neighbors = build_adjacency(pdag.nodes, undirected)
        self.successors = build_adjacency(pdag.nodes, [*undirected, *pdag.directed_edges])
        self.adjacent = {node: {*self.parents[node], *self.successors[node]} for node in pdag.nodes}
        self._reachable: dict[tuple[str, ...], frozenset[str]] = {}

    def find_cliques(self, y: str) -> list[tuple[str, ...]]:
        cliques: list[tuple[str, ...]] = [()]
        for name in self.neighbors[y]:
            cliques += [(*clique, name) for clique in cliques if self.adjacent[name].issuperset(clique)]
            if len(cliques) > MAX_CLIQUES:
                raise ResourceLimitError(
                    f"The neighbors of {y} form more than {MAX_CLIQUES:,} cliques, which is the limit of GES. Pass "
                    f"{format_parameter('max_parents')}, or use the default method."
                )
        return cliques

    def find_common_neighbors(self, x: str, y: str) -> set[str]:
        return self.adjacent[x].intersection(self.neighbors[y])

    def is_valid_insertion(self, x: str, y: str, clique: tuple[str, ...]) -> bool:
        """Return whether `clique` has every common neighbor, and blocks every semi-directed path from y to x."""
        if x in self.adjacent[y] or not self.find_common_neighbors(x, y).issubset(clique):
            return False
        if (y, *clique) not in self._reachable:
            self._reachable[y, *clique] = find_reachable(self.successors | dict.fromkeys(clique, ()), y)
        return x not in self._reachable[y, *clique]

    def insert_edge(self, x: str, y: str, clique: tuple[str, ...]) -> "_SearchState":
        pdag = self.pdag.orient_edges((name, y) for name in clique if name not in self.adjacent[x])
        return _complete_state(pdag.nodes, [*pdag.directed_edges, (x, y)], pdag.undirected_edges)

    def delete_edge(self, x: str, y: str, clique: tuple[str, ...]) -> "_SearchState":
        oriented_neighbors = self.find_common_neighbors(x, y).difference(clique)
        pdag = self.pdag.orient_edges(
            (end, name) for name in oriented_neighbors for end in (x, y) if name in self.neighbors[end]
        )
        directed, undirected = (
            [edge for edge in edges if {*edge} != {x, y}] for edges in (pdag.directed_edges, pdag.undirected_edges)
        )
        return _complete_state(pdag.nodes, directed, undirected)


def _complete_state(nodes: tuple[str, ...], directed: Iterable[Edge], undirected: Iterable[Edge]) -> _SearchState:
    return _SearchState(PDAG.from_dag(_extend_to_dag(PDAG(nodes, tuple(directed), tuple(undirected)))))


def _extend_to_dag(pdag: PDAG) -> Graph:
    extensions = ConsistentExtensions(pdag).relax_colliders()
    return extensions.build_dag(extensions.first_order or ())


class _OperatorScorer:
    """Enumerates the operators that increase a score."""

    def __init__(self, score: Score, max_parents: int) -> None:
        self.score, self.max_parents = score, max_parents
        self._column_indices = {name: index for index, name in enumerate(score.names)}
        self._get_insertions = cache(self._score_insertions)

    def iter_insertions(self, state: _SearchState) -> Iterator[_Operator]:
        """Yield the improving insertions. The caller checks validity, and only for the best ones."""
        for y in self.score.names:
            for clique in state.find_cliques(y):
                if len(state.parents[y]) + len(clique) < self.max_parents:
                    yield from self._get_insertions(y, state.parents[y], clique)

    def iter_deletions(self, state: _SearchState) -> Iterator[_Operator]:
        for y in self.score.names:
            for clique, x in product(state.find_cliques(y), state.parents[y] + state.neighbors[y]):
                if state.find_common_neighbors(x, y).issuperset(clique):
                    parents = {*state.parents[y], *clique, x}
                    loss = self.score.score_family(*self._encode_family(y, parents))
                    loss -= self.score.score_family(*self._encode_family(y, parents - {x}))
                    if loss < -self.score.tolerance:
                        yield self._round_loss(loss), x, y, clique

    def _score_insertions(self, y: str, parents: tuple[str, ...], clique: tuple[str, ...]) -> list[_Operator]:
        family, names = self._encode_family(y, parents + clique), self.score.names
        gains = self.score.score_additions(*family) - self.score.score_family(*family)
        improving = np.flatnonzero(gains > self.score.tolerance)
        return [(self._round_loss(-gains[index]), names[index], y, clique) for index in improving if names[index] != y]

    def _encode_family(self, y: str, parents: Iterable[str]) -> tuple[int, int]:
        return self._column_indices[y], indices_to_mask(self._column_indices[name] for name in parents)

    def _round_loss(self, loss: float) -> float:
        """Round to units of the tolerance, so that ties are broken by name and not by rounding error."""
        return float(np.round(loss / self.score.tolerance))


def iter_ges_cpdags(score: Score, max_parents: int) -> Iterator[PDAG]:
    """Yield each CPDAG of the search, from the empty graph to the local optimum."""
    scorer, state = _OperatorScorer(score, max_parents), _SearchState(PDAG(tuple(score.names)))
    yield state.pdag
    while operator := next(
        (operator for operator in sorted(scorer.iter_insertions(state)) if state.is_valid_insertion(*operator[1:])),
        None,
    ):
        state = state.insert_edge(*operator[1:])
        yield state.pdag
    while operator := min(scorer.iter_deletions(state), default=None):
        state = state.delete_edge(*operator[1:])
        yield state.pdag


def extend_to_parent_masks(pdag: PDAG, score: Score) -> list[int]:
    """Return each variable's parent mask in one DAG extension of `pdag`."""
    dag = _extend_to_dag(pdag)
    return [score.names_to_mask(dag.parents(name)) for name in score.names]
