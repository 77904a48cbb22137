"""The skeleton search of PC and FCI.

Start from the complete graph. At depth 0, 1, 2, ... remove each edge whose endpoints are independent given that many
other neighbors of either endpoint. Adjacency sets are frozen within a depth (PC-stable; Colombo and Maathuis, 2014), so
the result does not depend on the order of the tests, and the most probable separating sets can be tested first.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, combinations, islice
from math import comb

import numpy as np
from numpy.typing import NDArray

from causal.diagnostics import format_parameter
from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array
from structure.stats.ci_test import CITest, IndexArray

Adjacency = NDArray[np.bool_]

MAX_CONDITIONING_SETS = 2_000_000
"""The maximum number of conditioning sets at one depth."""

_MAX_BATCH_SIZE = 4096


@dataclass
class Skeleton:
    """The adjacency matrix, and a separating set for each removed edge. `required` edges are never removed."""

    test: CITest
    alpha: float
    adjacency: Adjacency
    required: Adjacency
    _adjacency_at_removal: dict[tuple[int, int], Adjacency] = field(default_factory=dict)
    _separators: dict[tuple[int, int], tuple[int, ...]] = field(default_factory=dict)

    def get_neighbors(self, x: int) -> list[int]:
        return list(map(int, np.flatnonzero(self.adjacency[x])))

    def iter_unshielded_triples(self) -> Iterator[tuple[int, int, int]]:
        """Yield each x - y - z in which x and z are not adjacent."""
        for y in range(len(self.adjacency)):
            yield from ((x, y, z) for x, z in combinations(self.get_neighbors(y), 2) if not self.adjacency[x, z])

    def remove_edge(self, x: int, z: int, conditioning_set: tuple[int, ...]) -> None:
        self.adjacency[x, z] = self.adjacency[z, x] = False
        self._separators[x, z] = self._separators[z, x] = conditioning_set

    def is_collider(self, x: int, y: int, z: int) -> bool:
        return self.compute_collider_p_value(x, y, z) <= self.alpha

    def compute_collider_p_value(self, x: int, y: int, z: int) -> float:
        """Return the p-value of x and z given y and their separating set, or 1 if y is in a separating set.

        A collider requires that conditioning on y makes them dependent again. The endpoints of a weak chain
        x -> y -> z can test as independent, so its absence from the separating sets alone would reverse an edge.
        """
        if self.is_in_separating_set(x, y, z):
            return 1.0
        variables = np.array([z, y, *self._separators.get((x, z), ())])
        return float(self.test.compute_p_values(x, variables[None], variables, 1)[0, 0])

    def is_in_separating_set(self, x: int, y: int, z: int) -> bool:
        """Return whether y is in any minimum-size separating set of x and z."""
        separator = self._separators.get((x, z), ())
        if y in separator or (adjacency := self._adjacency_at_removal.get((x, z))) is None:
            return y in separator
        for source, target in ((x, z), (z, x)):
            candidates = np.flatnonzero(adjacency[source])
            others = [node for node in candidates.tolist() if node not in (y, target)]
            for subsets in iter_subset_batches(others, len(separator) - 1) if adjacency[source, y] else ():
                if self.find_first_separator(source, target, np.insert(subsets, 0, y, axis=1), candidates) is not None:
                    return True
        return False

    def find_first_separator(self, x: int, z: int, sets: IndexArray, candidates: IndexArray) -> tuple[int, ...] | None:
        """Return the first of `sets` given which x and z test as independent, or None."""
        separators = sets[
            self.test.compute_p_values(x, np.insert(sets, 0, z, axis=1), candidates, 1)[:, 0] > self.alpha
        ]
        return tuple(separators[0].tolist()) if len(separators) else None

    def prune_at_depth(self, depth: int, associations: Array) -> None:
        """Remove each edge, unless it is required, that a set of `depth` neighbors separates."""
        adjacency = self.adjacency.copy()
        neighbors = {x: np.flatnonzero(row) for x, row in enumerate(adjacency) if row.sum() > depth}
        pending = {
            x: iter_subset_batches(
                candidates[np.argsort(-associations[x, candidates], kind="stable")].tolist(),
                depth + 1,
                len(candidates) - depth,
            )
            for x, candidates in neighbors.items()
        }
        pass_count = 0
        while pending := {x: sets for x, sets in pending.items() if (self.adjacency[x] & ~self.required[x]).any()}:
            if (pass_count := pass_count + 1) == 2:
                removed_counts = (adjacency & ~self.adjacency).sum(axis=1).tolist()
                set_counts = {
                    x: comb(len(neighbors[x]), depth + 1) - comb(removed_counts[x], depth + 1) for x in pending
                }
                self._check_set_count(set_counts, depth)
            for x in list(pending):
                if (sets := next(pending[x], None)) is None:
                    del pending[x]
                else:
                    self._test_batch(x, sets, neighbors[x], adjacency)

    def _check_set_count(self, set_counts: dict[int, int], depth: int) -> None:
        """Raise ResourceLimitError if the conditioning sets of all variables exceed MAX_CONDITIONING_SETS."""
        if sum(set_counts.values()) > MAX_CONDITIONING_SETS:
            raise ResourceLimitError(
                f"The skeleton search would test {sum(set_counts.values()):,} conditioning sets of {depth} "
                f"variables, most of them at {self.test.names[max(set_counts, key=set_counts.__getitem__)]}; the "
                f"limit is {MAX_CONDITIONING_SETS:,}. Use a smaller {format_parameter('alpha')}, fewer columns, or "
                "the default method."
            )

    def _test_batch(self, x: int, sets: IndexArray, candidates: IndexArray, adjacency: Adjacency) -> None:
        required = self.required[x]
        # If the whole set is also adjacent to a variable with a lower index, that variable runs the test.
        is_duplicate = (sets < x) & (adjacency[sets[:, :, None], sets[:, None, :]].sum(axis=2) == sets.shape[1] - 1)
        is_needed = ((self.adjacency[x] & ~required)[sets] & ~is_duplicate).any(axis=1)
        if not len(sets := sets[is_needed]):
            return
        is_independent = self.test.compute_p_values(x, sets, candidates, sets.shape[1]) > self.alpha
        for row, column in np.argwhere(is_independent & ~required[sets]).tolist():
            variables = sets[row].tolist()
            if self.adjacency[x, y := variables.pop(column)]:
                self.remove_edge(x, y, tuple(variables))
                self._adjacency_at_removal[x, y] = self._adjacency_at_removal[y, x] = adjacency


def find_skeleton(test: CITest, alpha: float, required: Adjacency) -> Skeleton:
    """Return the skeleton at significance level `alpha`. The edges in `required` are kept whatever their p-values."""
    p_values, associations = test.compute_marginal_tests()
    skeleton = Skeleton(test, alpha, ((p_values <= alpha) | required) & ~np.eye(len(required), dtype=bool), required)
    depth = 1
    while skeleton.adjacency.sum(axis=1).max() > depth:
        skeleton.prune_at_depth(depth, associations)
        depth += 1
    return skeleton


def iter_subset_batches(items: list[int], size: int, first_batch_size: int = 64) -> Iterator[IndexArray]:
    """Yield every subset of `size` items, as the rows of arrays whose length grows geometrically.

    >>> [batch.tolist() for batch in iter_subset_batches([7, 8, 9], 2, first_batch_size=1)]
    [[[7, 8]], [[7, 9], [8, 9]]]
    """
    subsets, remaining, batch_size = combinations(items, size), comb(len(items), size), first_batch_size
    while batch_size := min(batch_size, remaining, _MAX_BATCH_SIZE):
        yield np.fromiter(chain.from_iterable(islice(subsets, batch_size)), np.intp, batch_size * size).reshape(
            batch_size, size
        )
        remaining, batch_size = remaining - batch_size, batch_size * 8
