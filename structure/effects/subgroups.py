"""Conditioning on evidence, as weights on the rows of a table.

A state or a threshold selects rows. One value of a continuous column takes a local linear regression on the nearest
rows, whose window shrinks fast enough for its bias to vanish beside its standard error.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal.dates import format_date
from causal.exceptions import ZeroProbabilityEvidenceError
from causal.factors.factor import Array
from causal.factors.variable import parse_number_or_date
from causal.formatting import format_list, format_number
from causal.syntax.query_parser import Event
from structure.effects.sample import compute_outcome_values
from structure.stats.features import Indices, Mask, Rows
from structure.tables.dataset import MISSING_CODE, Dataset

MIN_SUBGROUP_ROWS = 30
"""With fewer observations than this, a subgroup that several conditions define borrows from its neighbours."""

_MIN_WINDOW_ROWS = 100
_WINDOW_EXPONENT = 0.7


class Smoother(NamedTuple):
    """A conditional mean as the sum over `rows` of count times weight times value.

    `design` has the columns of the local regression, beginning with a constant. It has no others for a plain mean.
    """

    rows: Indices
    weights: Array
    design: Array

    @property
    def is_regression(self) -> bool:
        return bool(self.design.shape[1] > 1)


def get_point(table: Dataset, term: Event) -> float | None:
    """Return the number in `term` if it sets a continuous column to one value, and not to one of its bins."""
    if (
        term.name not in table.continuous_columns
        or term.relation != "="
        or term.state in table.variables[term.name].states
    ):
        return None
    return parse_number_or_date(term.state or "", table.variables[term.name].date_order)


def find_matching_rows(table: Dataset, term: Event) -> Mask:
    """Return which rows satisfy `term`. A missing value satisfies nothing."""
    return np.asarray((compute_outcome_values(table, term)[0] > 0) & (table.codes[term.name] != MISSING_CODE))


def build_smoother(table: Dataset, evidence: Sequence[Event], rows: Rows, counts: Array) -> Smoother:
    """Return the weights that condition on `evidence`, for the `rows` of `table` with these `counts`.

    Raises:
        ZeroProbabilityEvidenceError: No row satisfies the evidence, or a value is outside the range of its column.
    """
    points = {term.name: point for term in evidence if (point := get_point(table, term)) is not None}
    matches = [find_matching_rows(table, term)[rows] for term in evidence if term.name not in points]
    offsets = [_compute_offsets(table, name, point)[rows] for name, point in points.items()]
    is_known = np.logical_and.reduce([counts > 0, *(~np.isnan(offset) for offset in offsets)])
    mismatch_counts = np.sum([~match for match in matches], axis=0) if matches else np.zeros(len(counts))
    tolerance, can_borrow = 0, len(matches) > 1 and all((match & is_known).any() for match in matches)
    if can_borrow and counts[is_known & (mismatch_counts == 0)].sum() < MIN_SUBGROUP_ROWS:
        totals = np.bincount(mismatch_counts[is_known], counts[is_known]).cumsum()
        tolerance = int(np.searchsorted(totals, _MIN_WINDOW_ROWS)) if totals[-1] > _MIN_WINDOW_ROWS else 0
    window = np.flatnonzero(is_known & (mismatch_counts <= tolerance))
    if not len(window):
        raise ZeroProbabilityEvidenceError(f"The evidence {format_list(map(str, evidence))} never occurs in the data.")
    if offsets:
        distances = np.sqrt(sum(offset[window] ** 2 for offset in offsets))
        size = max(counts[window].sum() ** _WINDOW_EXPONENT, MIN_SUBGROUP_ROWS)
        order = distances.argsort(kind="stable")
        radius = distances[order].take(np.searchsorted(counts[window][order].cumsum(), size), mode="clip")
        window = window[distances <= (0 if counts[window][distances == 0].sum() >= size / 2 else radius)]
    regressors = [column[window].astype(float) for column in (*offsets, *(~match for match in matches))]
    design = np.column_stack([np.ones(len(window)), *(column for column in regressors if np.ptp(column) > 0)])
    first_row = np.linalg.pinv(design.T * counts[window] @ design, hermitian=True)[0]
    return Smoother(window, design @ first_row, design)


def _compute_offsets(table: Dataset, name: str, point: float) -> Array:
    values = table.continuous_columns[name]
    lowest, highest = float(np.nanmin(values)), float(np.nanmax(values))
    format_value = format_date if table.variables[name].date_order else format_number
    margin = 0.05 * (highest - lowest)
    if not lowest - margin <= point <= highest + margin:
        raise ZeroProbabilityEvidenceError(
            f"{name}={format_value(point)} is outside the data, which run from {format_value(lowest)} to "
            f"{format_value(highest)}."
        )
    return np.asarray((values - point) / (np.nanstd(values) or 1.0))
