"""Whether a blank confounder is a level of its own, or hides a value that influenced the action.

In the second case the rows with a blank are unadjusted, so their estimated effect departs from that of the other rows,
in the direction in which the variable confounds.
"""

import numpy as np

from causal.factors.factor import Array
from structure.effects.associations import MAX_TESTED_ROWS
from structure.effects.scores import ScoreMatrix
from structure.stats.features import Indices

_BIN_COUNT = 8
_BIAS_RANGE = (0.5, 1.25)
"""The true bias as a multiple of its one-variable approximation."""


def compute_hidden_value_evidence(scores: ScoreMatrix, name: str) -> float:
    """Return the log likelihood ratio of "the blanks in `name` hide a confounding value" to "they do not"."""
    sample = scores.nuisance.sample
    rows = sample.draw_subsample(1, MAX_TESTED_ROWS)
    matrix, counts = scores.nuisance.sample.encode([name], rows), sample.counts[rows]
    is_missing = np.isnan(matrix.columns[name])
    if is_missing.all() or not is_missing.any():
        return 0.0
    values = scores.compute_scores(rows)
    leads = values - values.mean(axis=1, keepdims=True)
    (missing, missing_variance), (known, known_variance) = (
        _compute_mean(leads[mask], counts[mask]) for mask in (is_missing, ~is_missing)
    )
    # Few blank rows give no variance of their own, so it is at least that of as many other rows.
    floor = known_variance * counts[~is_missing].sum() / counts[is_missing].sum()
    gaps, variances = missing - known, np.maximum(missing_variance, floor) + known_variance + 1e-300
    groups = matrix.get_coarse_bins(name, _BIN_COUNT) if matrix.features[name].is_numeric else matrix.find_levels(name)
    biases = _approximate_biases(scores, rows[~is_missing], groups[~is_missing])
    ends = np.outer(_BIAS_RANGE, biases - biases.mean())
    expected = gaps.clip(ends.min(axis=0), ends.max(axis=0))
    # A gap that is far beyond the possible bias is a real difference between the groups.
    is_explained = (gaps - expected) ** 2 < 9 * variances + expected**2 / 4
    return float((is_explained * (gaps**2 - (gaps - expected) ** 2) / (2 * variances)).max())


def _compute_mean(values: Array, counts: Array) -> tuple[Array, Array]:
    mean = counts @ values / counts.sum()
    return mean, counts @ (values - mean) ** 2 / counts.sum() ** 2


def _approximate_biases(scores: ScoreMatrix, rows: Indices, groups: Indices) -> Array:
    """Return the bias of each action's mean if the variable that defines `groups` were not adjusted for."""
    counts = scores.nuisance.sample.counts[rows]
    sizes, biases = np.bincount(groups, counts).clip(1e-300), []
    for outcomes, propensities in zip(scores.predictions[rows].T, scores.nuisance.propensities[rows].T, strict=True):
        means, taken = np.bincount(groups, counts * outcomes) / sizes, np.bincount(groups, counts * propensities)
        biases.append(means @ taken / max(taken.sum(), 1e-300) - means @ sizes / sizes.sum())
    return np.array(biases)
