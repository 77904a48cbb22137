"""Nuisance models for a few well populated strata, with which AIPW is exactly the adjustment formula."""

from dataclasses import dataclass

import numpy as np

from causal.factors.factor import Array
from structure.effects.learners import OutcomeStack, Predictor, TrainingData
from structure.stats.features import FeatureMatrix, Indices

MIN_LEARNER_ROWS = 60
"""With fewer observations than this, no model fills in a stratum that lacks an action."""

_MIN_CELL_COUNT = 5
_MAX_SPARSE_SHARE = 0.02
_FEW_STRATA = 24
_MIN_MEAN_CELL_COUNT = 15
_MAX_STRATUM_KEY = 2**62
_SIGNIFICANCE_LEVEL = 0.01


def _compute_keys(matrix: FeatureMatrix) -> Indices:
    keys = np.zeros(matrix.row_count, np.intp)
    for name, feature in matrix.features.items():
        keys = keys * (feature.level_count + 1) + matrix.find_levels(name)
    return keys


@dataclass(frozen=True, eq=False)
class CellTable:
    """A value for each stratum and action. The last row serves any stratum that is not among `keys`."""

    keys: Indices
    values: Array

    def find_strata(self, matrix: FeatureMatrix) -> Indices:
        keys = _compute_keys(matrix)
        strata = np.searchsorted(self.keys, keys)
        return np.where(self.keys.take(strata, mode="clip") == keys, strata, len(self.keys))

    def __call__(self, matrix: FeatureMatrix) -> Array:
        return self.values[self.find_strata(matrix)]


def fit_cell_propensities(data: TrainingData) -> CellTable | None:
    """Return each action's frequency in each stratum, or None if the strata are too sparse for that.

    The propensity is 0 only where an action's absence is significant at the lowest rate that it has in any other
    stratum. A cell that is empty by chance gets that rate.
    """
    sizes = [
        np.inf if feature.levels is None else len(feature.levels) + 1.0 for feature in data.matrix.features.values()
    ]
    if np.prod(sizes) > _MAX_STRATUM_KEY:
        return None
    keys, strata = np.unique(_compute_keys(data.matrix), return_inverse=True)
    cells = _sum_cells(data, strata, len(keys), data.counts)
    totals, shares = cells.sum(axis=1, keepdims=True), data.compute_action_shares()
    rates = cells / totals
    lowest_rates = np.minimum(np.where(cells > 0, rates, 1).min(axis=0), shares)
    is_violation = (totals * lowest_rates > np.log(cells.size / _SIGNIFICANCE_LEVEL)) | (shares == 0)
    is_violation = (cells == 0) & (is_violation | (totals.sum() < MIN_LEARNER_ROWS))
    is_sparse = ((cells < _MIN_CELL_COUNT) & ~is_violation).any(axis=1)
    size = totals.sum()
    is_few = len(keys) == 1 or (len(keys) <= _FEW_STRATA and size >= _MIN_MEAN_CELL_COUNT * cells.size)
    if not (is_few or size < MIN_LEARNER_ROWS or totals[is_sparse].sum() <= _MAX_SPARSE_SHARE * size):
        return None
    rates = np.where((cells > 0) | is_violation, rates, np.minimum(lowest_rates, 1 / (totals + 1)))
    return CellTable(keys, np.vstack([rates, shares]))


def fit_cell_outcomes(data: TrainingData, outcomes: Array, propensities: CellTable) -> Predictor:
    """Return the mean outcome in each cell. The additive model fills in the empty cells."""
    strata, size = propensities.find_strata(data.matrix), len(propensities.values)
    cells, sums = (_sum_cells(data, strata, size, weights) for weights in (data.counts, data.counts * outcomes))
    means = sums / cells.clip(1e-300)
    if not cells[:-1].all():
        examples = data.matrix.take(np.unique(strata, return_index=True)[1])
        means[:-1] = np.where(cells[:-1] > 0, means[:-1], OutcomeStack.fit(data, outcomes, (), ())(examples))
    return CellTable(propensities.keys, means)


def _sum_cells(data: TrainingData, strata: Indices, stratum_count: int, weights: Array) -> Array:
    sums = np.bincount(strata * data.action_count + data.actions, weights, stratum_count * data.action_count)
    return sums.reshape(stratum_count, -1).astype(float)
