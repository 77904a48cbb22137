"""Hill climbing over DAGs, whose moves add, remove or reverse one edge.

A move changes the parents of one or two variables, so only their rows of the gain matrix are recomputed. The ancestor
relation is also a matrix, with the tiers entered as edges. One lookup in it shows whether a move would create a cycle
or violate the tiers.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal.factors.factor import Array
from structure.discovery.search_constraints import SearchConstraints
from structure.scores.base import Score, mask_to_indices


class Move(NamedTuple):
    """An addition ("+"), removal ("-") or reversal ("flip") of the edge `parent -> child`."""

    kind: str
    parent: int
    child: int
    gain: float


class HillClimbState:
    """A DAG, by default of the required edges only, and its best move. Ties are broken by variable name.

    Each matrix has a row for each variable and a column for each candidate parent or ancestor. `_indirect_ancestors`
    are those with a path of two or more edges. `_gain_upper_bounds` bounds the best legal gain of each row.
    """

    def __init__(self, score: Score, constraints: SearchConstraints, initial_parents: Sequence[int] = ()) -> None:
        self._score, self._constraints = score, constraints
        variable_count = len(score.names)
        self.parents = list(initial_parents or constraints.required)
        self._adjacency, self._earlier, self._ancestors, self._indirect_ancestors = np.zeros(
            (4, variable_count, variable_count), dtype=bool
        )
        self._gains = np.empty((variable_count, variable_count))
        for child, earlier in enumerate(constraints.earlier):
            self._adjacency[child, mask_to_indices(self.parents[child])] = True
            self._earlier[child, mask_to_indices(earlier)] = True
            self._update_gains(child)
        for child, earlier in enumerate(constraints.earlier):
            if predecessors := mask_to_indices(earlier | self.parents[child]):
                self._add_ancestors(list(predecessors), child)
        self._gain_upper_bounds = self._get_legal_gains(slice(None)).max(axis=1)

    def find_best_move(self) -> Move | None:
        """Return the legal move with the largest positive gain, or None at a local optimum."""
        tolerance = self._score.tolerance
        while (max_gain := self._gain_upper_bounds.max()) > tolerance:
            threshold = max(max_gain - tolerance, tolerance)
            child = int((self._gain_upper_bounds >= threshold).argmax())
            gains = self._get_legal_gains(child)
            self._gain_upper_bounds[child] = gains.max()
            if self._gain_upper_bounds[child] >= threshold:
                parent = int((gains >= threshold).argmax())
                if (move := self._build_move(parent, child)).gain > tolerance:
                    return move
                self._gains[child, parent] = -np.inf
        return None

    def apply_move(self, move: Move) -> None:
        self._toggle_edge(move.parent, move.child)
        if move.kind == "flip":
            self._toggle_edge(move.child, move.parent)
        if move.kind == "+":
            for row in (move.child, *mask_to_indices(self.parents[move.child])):
                self._gain_upper_bounds[row] = self._get_legal_gains(row).max()
        else:
            self._gain_upper_bounds = self._get_legal_gains(slice(None)).max(axis=1)

    def add_allowed_edges(self, parents: Sequence[int]) -> None:
        """Add each edge of the masks `parents` that the constraints allow, regardless of its gain."""
        for child, parent_mask in enumerate(parents):
            for parent in mask_to_indices(parent_mask & ~self.parents[child]):
                if self._get_legal_gains(child)[parent] > -np.inf:
                    self.apply_move(self._build_move(parent, child))

    def climb(self) -> list[int]:
        """Apply best moves until a local optimum, and return each variable's parent mask."""
        while move := self.find_best_move():
            self.apply_move(move)
        return self.parents

    def get_topological_order(self) -> list[int]:
        """Return an order of the variables that respects the edges and the tiers."""
        order: list[int] = self._ancestors.sum(axis=1).argsort(kind="stable").tolist()
        return order

    def _get_legal_gains(self, rows: int | slice) -> Array:
        """Return the gain of toggling each parent. Adding a child as a parent stands for reversing that edge."""
        gains = self._gains[rows].copy()
        np.add(gains, self._gains.T[rows], out=gains, where=self._adjacency.T[rows])
        gains[self._indirect_ancestors.T[rows]] = -np.inf
        return gains

    def _build_move(self, parent: int, child: int) -> Move:
        if self._adjacency[parent, child]:
            return Move("flip", child, parent, self._compute_gain(parent, child) + self._compute_gain(child, parent))
        return Move("-" if self._adjacency[child, parent] else "+", parent, child, self._compute_gain(parent, child))

    def _compute_gain(self, parent: int, child: int) -> float:
        """Return the gain from cached family scores, which are path-independent, so rounding cannot cause a loop."""
        parents = self.parents[child]
        return self._score.score_family(child, parents ^ 1 << parent) - self._score.score_family(child, parents)

    def _toggle_edge(self, parent: int, child: int) -> None:
        self.parents[child] ^= 1 << parent
        self._adjacency[child, parent] ^= True
        self._update_gains(child)
        if self._adjacency[child, parent]:
            self._add_ancestors([parent], child)
        elif not self._indirect_ancestors[child, parent]:
            descendants = np.flatnonzero(self._ancestors[:, child])
            for node in [child, *descendants[self._ancestors[descendants].sum(axis=1).argsort()].tolist()]:
                predecessors = self._adjacency[node] | self._earlier[node]
                self._indirect_ancestors[node] = self._ancestors[predecessors].any(axis=0)
                self._ancestors[node] = self._indirect_ancestors[node] | predecessors

    def _add_ancestors(self, parents: list[int], child: int) -> None:
        """Record `parents` and their ancestors as ancestors of `child` and its descendants."""
        ancestors, descendants = (
            np.logical_or.reduce(self._ancestors[parents]),
            np.flatnonzero(self._ancestors[:, child]),
        )
        self._indirect_ancestors[child] |= ancestors
        ancestors[parents] = True
        self._ancestors[child] |= ancestors
        self._ancestors[descendants] |= ancestors
        self._indirect_ancestors[descendants] |= ancestors

    def _update_gains(self, child: int) -> None:
        score, constraints, parents = self._score, self._constraints, self.parents[child]
        gains = self._gains[child]
        gains[:] = -np.inf
        if parents.bit_count() < constraints.max_parents:
            np.copyto(gains, score.score_additions(child, parents), where=constraints.allowed[child])
        for parent in mask_to_indices(parents & ~constraints.required[child]):
            gains[parent] = score.score_family(child, parents ^ 1 << parent)
        gains -= score.score_family(child, parents)
