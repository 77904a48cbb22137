"""The rows of a log, dealt into cross-fitting folds."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, ResourceLimitError
from causal.factors.factor import Array
from causal.formatting import format_assignment, format_list
from structure.stats.features import FeatureMatrix, Indices, Rows
from structure.stats.propensity import compute_missingness_weights
from structure.tables.dataset import MISSING_CODE, Dataset

MAX_SCORED_ACTIONS = 200
"""The most joint actions in a score matrix."""

MAX_SCORES = 200_000_000
"""The most distinct rows times actions in a score matrix."""

BATCH_SIZE = 2**17

_FOLD_COUNTS = ((3_000, 10), (15_000, 5), (150_000, 3))
_MAX_ROWS_FOR_EXTRA_FOLDS = 40_000
_MIN_UNIQUE_ROWS = 100
_MAX_TRAINING_CELLS = 12_000_000


def split_into_folds(
    counts: Array, fold_count: int, rng: np.random.Generator, keep_whole: bool
) -> tuple[Rows, NDArray[np.int8], Array]:
    """Deal the observations that each row stands for into random folds.

    Returns:
        The row, the fold and the count of each part. Unless `keep_whole`, a row can have a part in every fold.
    """
    if keep_whole or counts.max() < 1.5:
        return slice(None), rng.integers(fold_count, size=len(counts), dtype=np.int8), counts
    sizes = np.maximum(np.rint(counts), 1).astype(np.int64)
    single, repeated = np.flatnonzero(sizes == 1), np.flatnonzero(sizes > 1)
    parts = rng.multinomial(sizes[repeated], np.full(fold_count, 1 / fold_count))
    owners, folds = np.nonzero(parts)
    rows = np.append(single, repeated[owners])
    part_counts: Any = np.append(np.ones(len(single)), parts[owners, folds]) * (counts / sizes)[rows]
    all_folds = np.append(rng.integers(fold_count, size=len(single)), folds).astype(np.int8)
    order = rows.argsort(kind="stable")
    return rows[order], all_folds[order], part_counts[order]


def _has_unique_covariates(table: Dataset, outcomes: Collection[str]) -> bool:
    """Return whether the continuous columns tell nearly all rows apart.

    A row that then occurs many times is a copy of one observation, or has a weight. Independent observations with the
    same covariates would sometimes differ in their action or their outcome.
    """
    columns = [values for name, values in sorted(table.continuous_columns.items()) if name not in outcomes]
    if not columns or len(table.weights) < _MIN_UNIQUE_ROWS:
        return False
    keys = sum(np.nan_to_num(values) * np.sqrt(index + 2) for index, values in enumerate(columns))
    return len(np.unique(keys)) > 0.9 * len(table.weights)


def _choose_fold_count(actions: NDArray[np.int16]) -> int:
    """More folds give each model more rows, which matters if the table is small or an action is rare."""
    size = len(actions)
    if size <= _MAX_ROWS_FOR_EXTRA_FOLDS:
        size = min(size, 10 * np.unique(actions, return_counts=True)[1].min())
    return next((fold_count for limit, fold_count in _FOLD_COUNTS if size <= limit), 2)


@dataclass(frozen=True, eq=False)
class FoldedSample:
    """The usable rows of `table`, each with its fold, its count and the index of its joint action.

    `rows` indexes the table, and is None where the sample is the table itself. `excluded_count` observations had a
    missing value in a required column; the others are weighted to stand for them. If `is_weighted`, the counts are
    weights that add up to their effective sample size, and no row is split between folds.
    """

    table: Dataset
    decisions: tuple[str, ...]
    rows: Indices | None
    counts: Array
    folds: NDArray[np.int8]
    actions: NDArray[np.int16]
    fold_count: int
    excluded_count: float
    seed: int
    is_weighted: bool
    _encodings: dict[tuple[str, int], FeatureMatrix] = field(default_factory=dict)

    @staticmethod
    def from_table(table: Dataset, decisions: Sequence[str], required: Collection[str], seed: int) -> "FoldedSample":
        """Keep the rows in which `decisions` and `required` are known.

        The table's row order is a function of its content, so the folds do not depend on the order in the source.

        Raises:
            ResourceLimitError: The score matrix would exceed `MAX_SCORED_ACTIONS` or `MAX_SCORES`.
        """
        shape = [len(table.variables[name]) for name in decisions]
        if prod(shape) > MAX_SCORED_ACTIONS or prod(shape) * len(table.weights) > MAX_SCORES:
            raise ResourceLimitError(
                f"The states of {format_list(decisions)} make {prod(shape):,} actions on {len(table.weights):,} "
                f"distinct rows. The limits of the AIPW estimator are {MAX_SCORED_ACTIONS} actions and "
                f"{MAX_SCORES:,} scores. Merge states, or pass {format_parameter('estimator', 'network')}."
            )
        names = sorted({*decisions, *required})
        is_complete = np.logical_and.reduce([table.codes[name] != MISSING_CODE for name in names])
        rows, counts, excluded_count = None, table.weights, 0.0
        if not is_complete.all():
            if not is_complete.any():
                raise InvalidDataError(f"No row shows all of {format_list(names)}, so there is nothing to compare.")
            rows, excluded_count = np.flatnonzero(is_complete), float(counts[~is_complete].sum())
            counts = counts[rows]
        actions = np.zeros(len(counts), np.int16)
        for name, size in zip(decisions, shape, strict=True):
            actions = actions * np.int16(size) + table.codes[name][slice(None) if rows is None else rows]
        fold_count = _choose_fold_count(actions)
        is_weighted = counts.max() > 1 and _has_unique_covariates(table, required)
        if is_weighted:
            counts = counts * counts.sum() / (counts @ counts)
        parts, folds, counts = split_into_folds(counts, fold_count, np.random.default_rng(seed), is_weighted)
        if not isinstance(parts, slice):
            rows, actions = parts if rows is None else rows[parts], actions[parts]
        if excluded_count:
            factors = compute_missingness_weights(table, is_complete, names)[rows]
            counts = counts * factors * (counts @ factors) / (counts @ factors**2)
        return FoldedSample(
            table, tuple(decisions), rows, counts, folds, actions, fold_count, excluded_count, seed, is_weighted
        )

    @property
    def action_count(self) -> int:
        return prod(len(self.table.variables[name]) for name in self.decisions)

    def format_action(self, action: int) -> str:
        variables = [self.table.variables[name] for name in self.decisions]
        states = np.unravel_index(action, [len(variable) for variable in variables])
        return format_assignment(
            {variable.name: variable.states[state] for variable, state in zip(variables, states, strict=True)}
        )

    def get_table_rows(self, rows: Rows = slice(None)) -> Rows:
        """Translate rows of the sample into rows of the table."""
        return rows if self.rows is None else self.rows[rows]

    def iter_batches(self) -> Iterator[slice]:
        size = max(BATCH_SIZE * 4 // max(self.action_count, 4), 1)
        return (slice(start, start + size) for start in range(0, len(self.counts), size))

    def encode(self, names: Collection[str], rows: Indices) -> FeatureMatrix:
        """Return the columns `names` in `rows`, with encodings that are fitted once for each column and subsample."""
        checksum = hash(rows.tobytes())
        keys = [(name, checksum) for name in sorted(names)]
        table_rows = self.get_table_rows(slice(None) if len(rows) == len(self.counts) else rows)
        for key in keys:
            if key not in self._encodings:
                self._encodings[key] = FeatureMatrix.from_table(self.table, key[0], table_rows, self.counts[rows])
        return FeatureMatrix.concatenate([self._encodings[key] for key in keys], len(rows))

    def draw_subsample(self, column_count: int, max_rows: int, population: Indices | None = None) -> Indices:
        """Return all rows, or all of `population`, unless they are too many to encode: then a random subset."""
        size = len(self.counts if population is None else population)
        limit = min(max_rows, _MAX_TRAINING_CELLS // max(column_count, 1))
        rng = np.random.default_rng(self.seed)
        rows = np.arange(size) if size <= limit else np.sort(rng.choice(size, limit, replace=False))
        return rows if population is None else population[rows]
