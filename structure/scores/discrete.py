"""BIC, AIC and BDeu for categorical columns. A joint score is a sum over cells, minus a penalty per cell."""

from collections.abc import Iterator, Sequence
from math import comb, log, prod

import numpy as np
from numpy.typing import NDArray

from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array
from causal.formatting import format_list
from structure.scores.base import JointScore, mask_to_indices
from structure.tables.bitsets import Indices
from structure.tables.contingency import Counts, sum_weights
from structure.tables.cross_tabulation import ColumnIndices, CrosstabBlock, CrossTabulator, factorize_indices

MAX_FAMILY_CELLS = 2**20
"""The maximum size of a CPT that the search considers."""

EQUIVALENT_SAMPLE_SIZE = 10
"""BDeu's equivalent sample size, as in pgmpy."""

_MAX_MARGIN_CELLS = 2**20


class DiscreteScore(JointScore):
    """The score `name`: "bic", "aic" or "bdeu".

    >>> from defendotron import load
    >>> score = DiscreteScore(load("adbot", columns="A, H").source.counts, "bic")
    >>> score.score_family(1, parents=0b01) > score.score_family(1, parents=0)
    True
    """

    def __init__(self, counts: Counts, name: str) -> None:
        super().__init__(counts)
        self._tabulator = CrossTabulator(counts)
        self._sizes = np.array(self._tabulator.sizes, dtype=float)
        self._penalty = {"bic": log(max(self.sample_size, 2)) / 2, "aic": 1.0, "bdeu": 0.0}[name]
        # Parents raise the log-likelihood by at most log(states) per row; the penalty of a larger CPT exceeds that.
        max_useful_cells = (
            4 * self.sample_size * log(self._sizes.max() + 1) / self._penalty if self._penalty else np.inf
        )
        self._max_cells = min(MAX_FAMILY_CELLS, max_useful_cells)

    def require_family(self, columns: int) -> None:
        cell_count = prod(self._tabulator.sizes[index] for index in mask_to_indices(columns))
        if cell_count > MAX_FAMILY_CELLS:
            raise ResourceLimitError(
                f"The required edges among {format_list(self.names[index] for index in mask_to_indices(columns))} "
                f"need a CPT of more than {MAX_FAMILY_CELLS:,} cells, which is the limit. Require fewer parents."
            )
        self._max_cells = max(self._max_cells, cell_count)

    def score_joint(self, columns: ColumnIndices) -> float:
        table = self._tabulator.count_cells(columns)
        return float(self._compute_cell_terms(table, table.size).sum()) - self._penalty * table.size

    def score_joint_additions(self, columns: ColumnIndices) -> Array:
        cell_counts = self._count_cells(columns) * self._sizes
        scores = np.full(len(self.names), -np.inf)
        for block in self._iter_blocks(columns):
            scores[block.columns] = self._sum_cell_terms(block.counts, cell_counts[block.columns], block.offsets)
        scores[cell_counts > self._max_cells] = -np.inf
        scores -= self._penalty * cell_counts
        return scores

    def score_available_cases(
        self, columns: ColumnIndices, parts: Sequence[tuple[ColumnIndices, bool]]
    ) -> tuple[Array, Array]:
        case_counts, scores = np.zeros(len(self.names)), np.full((len(parts), len(self.names)), -np.inf)
        for block in self._iter_blocks(columns):
            margins = np.add.reduceat(block.counts, block.offsets, axis=1)
            case_counts[block.columns] = margins.sum(axis=0)
            states = dict(
                zip(columns, np.unravel_index(block.flat_indices, self._get_shape(columns) or 1), strict=False)
            )
            for index, (part, with_other) in enumerate(parts):
                counts = block.counts if with_other else margins
                if part != columns:
                    counts = _sum_rows_by_states(counts, [states[column] for column in part], self._get_shape(part))
                cell_counts = self._count_cells(part) * (
                    self._sizes[block.columns] if with_other else np.ones(len(block.columns))
                )
                offsets = block.offsets if with_other else np.arange(len(cell_counts))
                scores[index, block.columns] = (
                    self._sum_cell_terms(counts, cell_counts, offsets) - self._penalty * cell_counts
                )
        scores[:, self._count_cells(columns) * self._sizes > self._max_cells] = -np.inf
        return case_counts, scores

    def estimate_exhaustive_work(self, max_parents: int) -> float:
        return min(self._estimate_marginalization_work(), self._estimate_partition_work(max_parents + 1))

    def score_all_joints(self, max_size: int) -> Array:
        cell_counts = np.ones(1)
        for size in self._sizes:
            cell_counts = np.concatenate([cell_counts, cell_counts * size])
        is_scored = (cell_counts <= self._max_cells) & (np.bitwise_count(np.arange(len(cell_counts))) <= max_size)
        sums = (
            self._sum_by_marginalization()
            if self._estimate_marginalization_work() <= self._estimate_partition_work(max_size)
            else self._sum_by_partition(is_scored, cell_counts)
        )
        return np.where(is_scored, sums - self._penalty * cell_counts, -np.inf)

    def _iter_blocks(self, columns: ColumnIndices) -> Iterator[CrosstabBlock]:
        row_count = len(self._tabulator.counts.weights)
        for block in self._tabulator.iter_crosstabs(columns, self._max_cells):
            self.work_done += 20 * block.counts.size + row_count * min(block.counts.size / 400, 3 * len(block.columns))
            yield block

    def _estimate_marginalization_work(self) -> float:
        margin_cell_count = prod(size + 1 for size in self._tabulator.sizes)
        return 16 * margin_cell_count if margin_cell_count <= _MAX_MARGIN_CELLS and self._penalty else np.inf

    def _estimate_partition_work(self, max_size: int) -> float:
        set_count = sum(comb(len(self.names), size) for size in range(min(max_size, len(self.names)) + 1))
        return set_count * (4 * len(self._tabulator.counts.weights) + 10_000)

    def _sum_by_marginalization(self) -> Array:
        """Extend each axis of the full contingency table by its total, so that every marginal table is a slice."""
        table: Array = self._tabulator.counts.tabulate(self.names[::-1]).values.ravel()
        for size in self._tabulator.sizes[::-1]:
            table = table.reshape(size, -1)
            table = np.concatenate([table.sum(axis=0, keepdims=True), table]).T
        terms = self._compute_cell_terms(table.ravel(), 1)
        for size in self._tabulator.sizes[::-1]:
            terms = terms.reshape(size + 1, -1)
            terms = np.stack([terms[0], terms[1:].sum(axis=0)], axis=1)
        return terms.ravel()

    def _sum_by_partition(self, is_scored: NDArray[np.bool_], cell_counts: Array) -> Array:
        """Partition the rows by one column after another, indexing only the nonempty groups."""
        counts, sums = self._tabulator.counts, np.zeros(len(cell_counts))

        def partition_rows(mask: int, labels: Indices, group_count: int) -> None:
            if group_count > len(labels):
                occupied, labels = factorize_indices(labels, group_count)
                group_count = len(occupied)
            sums[mask] = self._compute_cell_terms(sum_weights(labels, counts.weights), cell_counts[mask]).sum()
            for index in range(mask.bit_length(), len(self.names)):
                if is_scored[mask | 1 << index]:
                    size = self._tabulator.sizes[index]
                    partition_rows(
                        mask | 1 << index, labels * size + counts.dataset.codes[self.names[index]], group_count * size
                    )

        partition_rows(0, np.zeros(len(counts.weights), dtype=np.intp), 1)
        return sums

    def _sum_cell_terms(self, counts: Array, cell_counts: Array, offsets: Indices) -> Array:
        """Return the sum of the cell terms of each table, where the tables are concatenated at `offsets`."""
        table_sizes = 1 if self._penalty else np.repeat(cell_counts, np.diff(offsets, append=counts.shape[1]))
        return np.add.reduceat(self._compute_cell_terms(counts, table_sizes).sum(axis=0), offsets)

    def _compute_cell_terms(self, counts: Array, cell_counts: Array | float) -> Array:
        """Return each cell's term of the (for BDeu, marginal) log-likelihood. It is 0 for an empty cell."""
        if self._penalty:
            terms: Array = np.log(np.maximum(counts, 1e-300))
            terms *= counts
            return terms
        from scipy.special import gammaln

        return np.asarray(
            gammaln(counts + EQUIVALENT_SAMPLE_SIZE / cell_counts) - gammaln(EQUIVALENT_SAMPLE_SIZE / cell_counts)
        )

    def _get_shape(self, columns: ColumnIndices) -> list[int]:
        return [self._tabulator.sizes[index] for index in columns]

    def _count_cells(self, columns: ColumnIndices) -> int:
        return prod(self._get_shape(columns))


def _sum_rows_by_states(counts: Array, states: Sequence[Indices], shape: Sequence[int]) -> Array:
    """Return the sums of the rows of `counts` that have equal `states`."""
    if not states or not len(counts):
        return np.asarray(counts.sum(axis=0, keepdims=True))
    flat_indices = np.ravel_multi_index(states, shape)
    order = flat_indices.argsort(kind="stable")
    flat_indices = flat_indices[order]
    return np.add.reduceat(counts[order], np.flatnonzero(flat_indices != np.concatenate([[-1], flat_indices[:-1]])))
