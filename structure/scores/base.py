"""The interface of a decomposable score.

A DAG's score is a sum over families, each a child with its parents. For BIC, AIC and BDeu a family's score is
`joint(parents and child) - joint(parents)`, where `joint` scores the saturated model of a set of columns. This makes
the scores equal across a Markov equivalence class, and lets families share cached terms.

Columns are indexed in the sorted order of their names, and a set of columns is an integer bit mask.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from causal.factors.factor import Array
from causal.graphs.admg import Graph
from structure.tables.contingency import Counts
from structure.tables.cross_tabulation import ColumnIndices

CALL_OVERHEAD = 100_000
"""The overhead, in array elements, of the few dozen NumPy calls that score one set of columns."""


def mask_to_indices(mask: int) -> ColumnIndices:
    """Return the indices of the set bits, in increasing order.

    >>> mask_to_indices(0b1010), indices_to_mask([1, 3])
    ((1, 3), 10)
    """
    indices = []
    while mask:
        lowest_bit = mask & -mask
        indices.append(lowest_bit.bit_length() - 1)
        mask ^= lowest_bit
    return tuple(indices)


def indices_to_mask(columns: Iterable[int]) -> int:
    return sum(1 << index for index in set(columns))


class Score(ABC):
    """A score in natural logarithms; higher is better.

    Attributes:
        tolerance: Scores that differ by less are tied.
        scale_offset: The constant that the scales of continuous columns add to the score of any DAG.
        work_done: An approximate count of array elements processed. Unlike time, it is the same on every run.
    """

    def __init__(self, counts: Counts) -> None:
        self.names = sorted(counts.dataset.variables)
        self.column_indices = {name: index for index, name in enumerate(self.names)}
        self.sample_size = float(counts.weights.sum())
        self.tolerance = 1e-6 + 2e-13 * self.sample_size
        self.max_parents = len(self.names)
        self.work_done = 0.0
        self.scale_offset = 0.0

    @abstractmethod
    def score_family(self, child: int, parents: int) -> float:
        """Return the local score of `child` with the parent mask `parents`."""

    @abstractmethod
    def score_additions(self, child: int, parents: int) -> Array:
        """Return, for each column, the local score with it as an extra parent, or -inf if it cannot be one."""

    @abstractmethod
    def score_all_families(self, max_parents: int) -> Iterable[Array]:
        """Yield, for each child, its local score for every parent mask, or -inf if that mask cannot be optimal."""

    @abstractmethod
    def estimate_exhaustive_work(self, max_parents: int) -> float:
        """Return the approximate number of array elements that `score_all_families` processes."""

    @abstractmethod
    def require_family(self, columns: int) -> None:
        """Ensure that the family `columns` is scored despite its size, or raise ResourceLimitError."""

    def names_to_mask(self, names: Iterable[str]) -> int:
        return indices_to_mask(self.column_indices[name] for name in names)

    def score_graph(self, graph: Graph) -> float:
        """Return the score of a DAG."""
        return (
            sum(
                self.score_family(index, self.names_to_mask(graph.parents(name)))
                for name, index in self.column_indices.items()
            )
            + self.scale_offset
        )


class JointScore(Score):
    """A score that is a difference of joint scores. It requires complete cases."""

    def __init__(self, counts: Counts) -> None:
        super().__init__(counts)
        self._joint_cache: dict[int, float] = {}
        self._additions_cache: dict[int, Array] = {}

    @abstractmethod
    def score_joint(self, columns: ColumnIndices) -> float:
        """Return the score of the saturated model of `columns`."""

    @abstractmethod
    def score_joint_additions(self, columns: ColumnIndices) -> Array:
        """Return, for each other column, the joint score of `columns` together with it."""

    @abstractmethod
    def score_all_joints(self, max_size: int) -> Array:
        """Return the joint score of every set of up to `max_size` columns, indexed by mask."""

    @abstractmethod
    def score_available_cases(
        self, columns: ColumnIndices, parts: Sequence[tuple[ColumnIndices, bool]]
    ) -> tuple[Array, Array]:
        """For each other column, count and score the cases in which it and `columns` are all observed.

        Each of `parts` is a subset of `columns`, and whether the other column is included. Return the case counts, and
        one row of joint scores for each part.
        """

    def score_family(self, child: int, parents: int) -> float:
        return self._get_joint_score(parents | 1 << child) - self._get_joint_score(parents)

    def score_additions(self, child: int, parents: int) -> Array:
        parent_scores = self._get_joint_additions(parents)
        return subtract_scores(self._get_joint_additions(parents | 1 << child), parent_scores)

    def score_all_families(self, max_parents: int) -> Iterable[Array]:
        joints = self.score_all_joints(max_parents + 1)
        masks = np.arange(len(joints))
        return (subtract_scores(joints[masks | 1 << child], joints) for child in range(len(self.names)))

    def _get_joint_score(self, mask: int) -> float:
        if mask not in self._joint_cache:
            columns = mask_to_indices(mask)
            cached = (
                self._additions_cache[mask ^ 1 << index][index]
                for index in columns
                if mask ^ 1 << index in self._additions_cache
            )
            value = next(cached, -np.inf)
            self.work_done += CALL_OVERHEAD / 20 if value > -np.inf else CALL_OVERHEAD / 2
            self._joint_cache[mask] = float(value) if value > -np.inf else self.score_joint(columns)
        return self._joint_cache[mask]

    def _get_joint_additions(self, mask: int) -> Array:
        if mask not in self._additions_cache:
            columns = mask_to_indices(mask)
            self._additions_cache[mask] = self.score_joint_additions(columns)
            self._additions_cache[mask].put(columns, -np.inf)
            self.work_done += CALL_OVERHEAD
        return self._additions_cache[mask]


def subtract_scores(superset_scores: Array, subset_scores: Array) -> Array:
    """Return the differences of joint scores. An unscored superset stays at -inf."""
    return superset_scores - np.maximum(subset_scores, -1e300)
