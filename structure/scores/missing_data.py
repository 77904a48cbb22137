"""Available-case scores for a dataset with missing values.

Scoring each family on its own complete cases is biased: fewer rows give a higher likelihood, so a mostly missing column
becomes a parent of every variable. Per-row averages do not fix that, because the sampling difference between two sets
of rows far exceeds BIC's penalty. Here the gain of a parent is measured on the complete cases of the whole family, with
and without that parent, and scaled to the full sample size. A family's score is the minimum, over the orders of adding
its parents, of the sum of these gains, so a redundant parent always lowers it. Without missing values every order gives
the same sum, which is the ordinary score.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array
from causal.graphs.admg import Edge
from causal.graphs.pdag import PDAG
from causal.graphs.traversal import build_adjacency
from structure.scores.base import CALL_OVERHEAD, JointScore, Score, mask_to_indices, subtract_scores
from structure.tables.contingency import Counts

MAX_PARENTS_WITH_MISSING_VALUES = 6
"""Every subset of a family's parents is scored, so the cost is exponential in their number."""


class AvailableCaseScore(Score):
    def __init__(self, counts: Counts, joint_score: JointScore) -> None:
        super().__init__(counts)
        self._joint_score = joint_score
        self._cell_count = len(counts.weights) * len(self.names)
        self._family_cache: dict[tuple[int, int], float] = {}
        self.tolerance, self.scale_offset = joint_score.tolerance, joint_score.scale_offset
        self.max_parents = min(joint_score.max_parents, MAX_PARENTS_WITH_MISSING_VALUES)
        self._additions_cache: dict[tuple[int, int], Array] = {}
        self._gains_cache: dict[tuple[int, int], Array] = {}
        case_counts, (single_scores, empty_scores) = joint_score.score_available_cases((), [((), True), ((), False)])
        self._parentless_scores = subtract_scores(single_scores, empty_scores) * self._compute_scale_factors(
            case_counts
        )

    def require_family(self, columns: int) -> None:
        if columns.bit_count() > MAX_PARENTS_WITH_MISSING_VALUES + 1:
            raise ResourceLimitError(
                f"With missing values, a variable can have at most {MAX_PARENTS_WITH_MISSING_VALUES} parents."
            )
        self._joint_score.require_family(columns)

    def score_family(self, child: int, parents: int) -> float:
        if not parents:
            return float(self._parentless_scores[child])
        if (child, parents) not in self._family_cache:
            last = max(
                mask_to_indices(parents), key=lambda index: (child, parents ^ 1 << index) in self._additions_cache
            )
            self._family_cache[child, parents] = float(self.score_additions(child, parents ^ 1 << last)[last])
        return self._family_cache[child, parents]

    def score_additions(self, child: int, parents: int) -> Array:
        if (child, parents) not in self._additions_cache:
            subset_scores = [self.score_additions(child, parents ^ 1 << index) for index in mask_to_indices(parents)]
            gains = self._compute_gains(child, parents)
            scores = (
                np.array([np.full(len(self.names), self.score_family(child, parents)), *subset_scores]) + gains
            ).min(axis=0)
            scores.put([child, *mask_to_indices(parents)], -np.inf)
            self._additions_cache[child, parents], self._gains_cache[child, parents] = scores, gains[0].copy()
        return self._additions_cache[child, parents]

    def estimate_exhaustive_work(self, max_parents: int) -> float:
        return len(self.names) * 2.0 ** (len(self.names) - 1) * (4 * CALL_OVERHEAD + self._cell_count / 4)

    def score_all_families(self, max_parents: int) -> Iterable[Array]:
        for child in range(len(self.names)):
            scores = np.full(2 ** len(self.names), -np.inf)
            for parents in range(len(scores)):
                if not parents >> child & 1 and parents.bit_count() <= max_parents:
                    is_feasible = all(scores[parents ^ 1 << index] > -np.inf for index in mask_to_indices(parents))
                    scores[parents] = self.score_family(child, parents) if is_feasible else -np.inf
            yield scores

    def find_redundant_edges(self, pdag: PDAG) -> Iterator[tuple[float, Edge, list[Edge]]]:
        """Yield each edge with a negative gain in some DAG of `pdag`: the gain, the edge, and that DAG's orientations.

        Sums over different rows can make a triangle outscore its two true edges. This tests each edge directly, like
        the backward phase of GES.
        """
        undirected = [*pdag.undirected_edges, *((b, a) for a, b in pdag.undirected_edges)]
        directed_parents = build_adjacency(self.names, [(b, a) for a, b in pdag.directed_edges])
        neighbors = build_adjacency(self.names, undirected)
        adjacent = {*undirected, *pdag.directed_edges, *((b, a) for a, b in pdag.directed_edges)}
        for a, b in [*pdag.directed_edges, *undirected]:
            cliques: list[tuple[str, ...]] = [()]
            for name in neighbors[b]:
                cliques += [
                    (*subset, name) for subset in cliques if all((name, member) in adjacent for member in (a, *subset))
                ]
            for clique in cliques:
                other_parents = self.names_to_mask(name for name in (*directed_parents[b], *clique) if name != a)
                if other_parents.bit_count() < self.max_parents:
                    self.score_additions(self.column_indices[b], other_parents)
                    if (
                        -np.inf
                        < (gain := self._gains_cache[self.column_indices[b], other_parents][self.column_indices[a]])
                        < 0
                    ):
                        orientations = [(name, b) if name in (a, *clique) else (b, name) for name in neighbors[b]]
                        yield round(gain / self.tolerance), (a, b), orientations

    def _compute_gains(self, child: int, parents: int) -> Array:
        """Return, for each other column added to the family, its gain and then the gain of each parent."""
        family = parents | 1 << child
        parts = [(family, True), (parents, True), (family, False), (parents, False)]
        parts += [(part ^ 1 << index, True) for index in mask_to_indices(parents) for part in (family, parents)]
        initial_work = self._joint_score.work_done
        case_counts, joints = self._joint_score.score_available_cases(
            mask_to_indices(family), [(mask_to_indices(part), other) for part, other in parts]
        )
        self.work_done += (self._joint_score.work_done - initial_work + CALL_OVERHEAD) * len(parts) / 2
        family_scores = subtract_scores(joints[::2], joints[1::2])
        return subtract_scores(family_scores[0], family_scores[1:]) * self._compute_scale_factors(case_counts)

    def _compute_scale_factors(self, case_counts: Array) -> Array:
        return self.sample_size / np.where(case_counts > 0, case_counts, 1)
