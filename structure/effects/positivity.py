"""Tests of positivity: whether every action is sometimes taken in every kind of row."""

from collections.abc import Mapping

import numpy as np

from causal.exceptions import InvalidDataError
from causal.factors.factor import Array
from structure.effects.folds import FoldedSample
from structure.effects.learners import Predictor, TrainingData
from structure.stats.features import FeatureMatrix, Mask
from structure.tables.contingency import sum_weights
from structure.tables.dataset import MISSING_CODE

_MIN_EXPECTED_COUNT = 25
_EXPECTED_COUNT_PER_EXCEPTION = 20
_MAX_EXCEPTIONS, _MAX_EXCEPTION_SHARE = 20, 0.02
_MAX_MASS_ERROR, _MASS_Z_SCORE = 0.1, 4.5


def find_support_threshold(propensities: Array, is_taken: Mask, counts: Array) -> float:
    """Return the propensity below which an action is never taken, or 0 if its absence there could be chance.

    The rows with the lowest propensities are a violation of positivity if none took the action, although many would
    have at the rate of the same number of rows just above them. A propensity that only fades out fails that test. A
    fitted boundary is never exact, so a few rows that took the action may fall below it, at the price of more evidence.
    """
    if not is_taken.any():
        return np.inf
    rows = np.flatnonzero(propensities >= 0)
    propensities, is_taken, counts = propensities[rows], is_taken[rows], counts[rows]
    order = propensities.argsort(kind="stable")
    sizes, taken = np.append(0, counts[order].cumsum()), np.append(0, (counts * is_taken)[order].cumsum())
    exception_count = min(_MAX_EXCEPTIONS, int(_MAX_EXCEPTION_SHARE * is_taken.sum()))
    starts = np.searchsorted(propensities[order], np.sort(propensities[is_taken])[: exception_count + 1])
    ends = np.maximum(np.searchsorted(sizes, 2 * sizes[starts]), starts + 1).clip(max=len(order))
    expected_counts = sizes[starts] * (taken[ends] - taken[starts]) / (sizes[ends] - sizes[starts])
    is_violation = expected_counts > _MIN_EXPECTED_COUNT + _EXPECTED_COUNT_PER_EXCEPTION * taken[starts]
    return float(propensities[order[starts[is_violation][-1]]]) if is_violation.any() else 0.0


def find_unsupported_bins(data: TrainingData) -> dict[str, Mask]:
    """Return, for each feature that has any, the bins and actions that never occur together although they should have.

    That is a run of bins at either end of a numeric feature, judged as in `find_support_threshold`, or a level, judged
    at the lowest rate that the action has in any other level.
    """
    unsupported = {}
    for name, feature in data.matrix.features.items():
        cells = data.matrix.get_bins(name).astype(np.intp) * data.action_count + data.actions
        taken = sum_weights(cells, data.counts, len(feature.shares) * data.action_count).reshape(-1, data.action_count)
        sizes, mask = taken.sum(axis=1), np.zeros(taken.shape, bool)
        for action in np.flatnonzero(taken[:-1].any(axis=0)):
            rates = taken[:-1, action] / sizes[:-1].clip(1e-300)
            if not feature.is_numeric:
                mask[:-1, action] = (rates == 0) & (sizes[:-1] * rates[rates > 0].min() > _MIN_EXPECTED_COUNT)
            for order in (np.arange(len(rates)), np.arange(len(rates))[::-1]) if feature.is_numeric else ():
                start, cumulative = int((rates[order] > 0).argmax()), sizes[order].cumsum()
                nearest = order[start : max(np.searchsorted(cumulative, 2 * cumulative[start - 1]), start) + 1]
                expected_count = cumulative[start - 1] * taken[nearest, action].sum() / sizes[nearest].sum()
                mask[order[:start], action] = expected_count > _MIN_EXPECTED_COUNT
        if mask.any():
            unsupported[name] = mask
    return unsupported


def mark_unsupported(unsupported: Mapping[str, Mask], model: Predictor, matrix: FeatureMatrix) -> Array:
    """Return the propensities of `model`, with -1 in the `unsupported` bins."""
    propensities = model(matrix)
    for name, mask in unsupported.items():
        propensities[mask[matrix.get_bins(name)]] = -1
    return propensities


def read_logged_propensities(sample: FoldedSample, name: str) -> Array:
    """Return the column `name`, which holds the probability of the action that was taken in each row of `sample`.

    Raises:
        InvalidDataError: A value is missing or outside (0, 1], or the values contradict the actions' frequencies.
    """
    table = sample.table
    values = table.continuous_columns.get(name)
    if values is None:
        values = np.take(table.variables[name].get_numeric_states(), table.codes[name])
        values = np.where(table.codes[name] == MISSING_CODE, np.nan, values)
    values = values[sample.get_table_rows()] / (100 if table.report.units.get(name) == "%" else 1)
    if len(invalid := values[~((values > 0) & (values <= 1))]):
        raise InvalidDataError(
            f"{name} holds the probability of the action that was taken, so each value must be above 0 and at most "
            f"1. It has {'a blank cell' if np.isnan(invalid[0]) else f'{invalid[0]:g}'}."
        )
    # Under positivity, the inverse probabilities of each action's rows add up to the number of all rows.
    size = sample.counts.sum()
    masses, squares = (np.bincount(sample.actions, sample.counts / values**power) / size for power in (1, 2))
    limits = np.maximum(_MASS_Z_SCORE * np.sqrt(np.maximum(squares - masses**2, 0) / size), _MAX_MASS_ERROR)
    for action in np.flatnonzero((masses > 0) & (np.abs(masses - 1) > limits))[:1]:
        raise InvalidDataError(
            f"{name} does not fit the log: weighted by 1/{name}, the rows with {sample.format_action(action)} stand "
            f"for {masses[action]:.0%} of all rows, and must stand for 100%. Either {name} is not the probability of "
            "the action that was taken (for an untreated row, that is 1 minus the probability of treatment), or some "
            "rows had no chance of that action. Correct the column, or leave out those rows."
        )
    return values
