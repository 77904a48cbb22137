"""Raw columns of any kind, encoded for regression.

A column is an array of floats, with NaN for a missing value: a number, or the index of a categorical level. A column of
whole numbers may be a quantity or a code, so it has both a numeric and a categorical encoding. A date is a number,
and its weekday, hour and season are features too.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from causal.factors.factor import Array
from causal.factors.variable import Variable, parse_finite_number
from structure.tables.dataset import Dataset

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
Rows = Indices | slice

MAX_BINS = 128
"""The number of quantile bins of a numeric feature."""

MAX_ONE_HOT_LEVELS = 64
"""A feature with more levels than this is a random effect."""

_CALENDAR_FIELDS: Mapping[str, Callable[[Array], Array]] = {
    "weekday": lambda days: np.floor(days + 3) % 7,
    "hour": lambda days: np.floor(days % 1 * 24 + 1e-6),
    "season": lambda days: days % 365.2425,
}
_SEPARATOR = "\0"
_MAX_CONTRASTS = 7
_MAX_DEGREE = 3
_QUANTILE_SAMPLE_SIZE = 20_000
_MIN_ROWS_PER_CODE = 3


def get_state_values(variable: Variable) -> Array | None:
    """Return the numeric value of each state, or None unless there are at least three states of distinct numbers."""
    values = [parse_finite_number(state) for state in variable.states]
    return None if len(values) < 3 or None in values or len(set(values)) < len(values) else np.array(values)


def get_column(table: Dataset, name: str, rows: Rows = slice(None)) -> Array:
    """Return the raw values of the column `name` in `rows`."""
    if name in table.continuous_columns:
        return table.continuous_columns[name][rows]
    variable = table.variables[name]
    values = get_state_values(variable)
    return np.append(np.arange(len(variable)) if values is None else values, np.nan).take(table.codes[name][rows])


def is_numeric_column(table: Dataset, name: str) -> bool:
    return name in table.continuous_columns or get_state_values(table.variables[name]) is not None


@dataclass(frozen=True, eq=False)
class Feature:
    """The encoding of one column.

    `edges` holds the lowest value of each bin, and `shares` the proportion of rows in each, with missing values last.
    `levels` holds the sorted distinct values, and is None for a column that cannot be a code.
    """

    is_numeric: bool
    edges: Array
    shares: Array
    levels: Array | None
    mean: float
    deviation: float
    extremes: tuple[float, float]

    @staticmethod
    def from_values(values: Array, weights: Array, is_numeric: bool) -> "Feature":
        is_known = ~np.isnan(values)
        known, known_weights = (values[is_known], weights[is_known]) if is_known.any() else (np.zeros(1), np.ones(1))
        distinct = np.unique(known) if not is_numeric or (known == np.rint(known)).all() else None
        if distinct is not None and len(distinct) <= (MAX_BINS if is_numeric else MAX_ONE_HOT_LEVELS):
            edges = distinct
        elif is_numeric:
            stride = len(known) // _QUANTILE_SAMPLE_SIZE + 1
            probabilities = np.arange(MAX_BINS) / MAX_BINS
            quantiles = np.quantile(
                known[::stride], probabilities, weights=known_weights[::stride], method="inverted_cdf"
            )
            edges = np.unique(quantiles)
        else:
            edges = known[:1]
        is_code = distinct is not None and (not is_numeric or _MIN_ROWS_PER_CODE * len(distinct) <= known_weights.sum())
        mean = float(np.average(known, weights=known_weights))
        deviation = float(np.sqrt(np.average((known - mean) ** 2, weights=known_weights)))
        shares = np.bincount(_find_bins(edges, values), weights, len(edges) + 1) / weights.sum()
        extremes = float(known.min()), float(known.max())
        return Feature(is_numeric, edges, shares, distinct if is_code else None, mean, deviation or 1.0, extremes)

    @property
    def level_count(self) -> int:
        return 0 if self.levels is None else len(self.levels)

    @property
    def has_many_levels(self) -> bool:
        return self.level_count > MAX_ONE_HOT_LEVELS

    @cached_property
    def contrasts(self) -> Array:
        """A few standardized functions of the bin, for interactions: polynomials in the rank, or level indicators."""
        if self.is_numeric:
            ranks = 2 * (self.shares[:-1].cumsum() - self.shares[:-1] / 2) / max(1 - self.shares[-1], 1e-12) - 1
            degree = min(_MAX_DEGREE, len(self.edges) - 1)
            basis = np.vstack([np.polynomial.legendre.legvander(ranks, degree)[:, 1:], np.zeros(degree)])
        else:
            level_count = min(np.count_nonzero(self.shares) - 1, _MAX_CONTRASTS)
            basis = np.eye(len(self.shares))[:, np.argsort(-self.shares, kind="stable")[:level_count]]
        basis = self.center_bins(basis)
        return np.asarray(basis / np.sqrt(self.shares @ basis**2).clip(1e-6), dtype=np.float32)

    def center_bins(self, values: Array) -> Array:
        """Return a function of the bin with mean zero, which is also zero for a missing value that was never seen."""
        centered = values - self.shares @ values
        centered[-1] *= self.shares[-1] > 0
        return np.asarray(centered)


def _find_bins(edges: Array, values: Array) -> NDArray[np.uint8]:
    bins = np.searchsorted(edges[1:], values, "right").astype(np.uint8)
    bins[np.isnan(values)] = len(edges)
    return bins


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Some rows of raw columns with their encodings. Bins and level indices are computed on first use."""

    features: Mapping[str, Feature]
    columns: Mapping[str, Array]
    row_count: int
    _bins: dict[str, NDArray[np.uint8]] = field(default_factory=dict)

    @staticmethod
    def from_table(table: Dataset, name: str, rows: Rows, weights: Array) -> "FeatureMatrix":
        """Fit the encodings of the column `name`, on `rows` with the given `weights`."""
        columns = {name: get_column(table, name, rows)}
        features = {name: Feature.from_values(columns[name], weights, is_numeric_column(table, name))}
        for field_name, extract in _CALENDAR_FIELDS.items() if table.variables[name].date_order else ():
            feature = Feature.from_values(values := extract(columns[name]), weights, field_name != "weekday")
            if len(feature.edges) > 1 and (field_name != "season" or np.ptp(features[name].extremes) > 366):
                features[name + _SEPARATOR + field_name], columns[name + _SEPARATOR + field_name] = feature, values
        return FeatureMatrix(features, columns, len(weights))

    @staticmethod
    def concatenate(parts: Collection["FeatureMatrix"], row_count: int) -> "FeatureMatrix":
        """Return the features of all `parts`, which have the same rows."""
        owners = {name: part for part in parts for name in part.features}
        features = {name: part.features[name] for name, part in owners.items()}
        columns = {name: part.columns[name] for name, part in owners.items()}
        return FeatureMatrix(features, columns, row_count, {name: part.get_bins(name) for name, part in owners.items()})

    @staticmethod
    def from_columns(features: Mapping[str, Feature], columns: Mapping[str, Array], row_count: int) -> "FeatureMatrix":
        """Apply fitted encodings to new raw `columns`. A column that is absent is missing in every row."""
        encoded = {}
        for key in features:
            name, _, field_name = key.partition(_SEPARATOR)
            values = columns[name] if name in columns else np.full(row_count, np.nan)
            encoded[key] = _CALENDAR_FIELDS[field_name](values) if field_name else values
        return FeatureMatrix(features, encoded, row_count)

    def take(self, rows: Indices) -> "FeatureMatrix":
        columns = {name: values.take(rows) for name, values in self.columns.items()}
        return FeatureMatrix(self.features, columns, len(rows), {name: b.take(rows) for name, b in self._bins.items()})

    def select(self, columns: Collection[str]) -> "FeatureMatrix":
        """Return the features that come from `columns`."""
        names = [key for key in self.features if key.partition(_SEPARATOR)[0] in columns]
        features, columns = {n: self.features[n] for n in names}, {n: self.columns[n] for n in names}
        return FeatureMatrix(features, columns, self.row_count, {name: self.get_bins(name) for name in names})

    def with_column(self, name: str, values: Array, feature: Feature) -> "FeatureMatrix":
        bins = {other: bins for other, bins in self._bins.items() if other != name}
        return FeatureMatrix({**self.features, name: feature}, {**self.columns, name: values}, self.row_count, bins)

    def get_bins(self, name: str) -> NDArray[np.uint8]:
        if name not in self._bins:
            self._bins[name] = _find_bins(self.features[name].edges, self.columns[name])
        return self._bins[name]

    def get_coarse_bins(self, name: str, bin_count: int) -> Indices:
        """Return each row's group, among at most `bin_count` runs of neighbouring bins with similar shares."""
        shares = self.features[name].shares
        return np.asarray((shares.cumsum() - shares / 2) * bin_count, dtype=np.intp).take(self.get_bins(name))

    def standardize(self, name: str) -> Array:
        """Return z-scores, with zero for a missing value. A trend is not extended past the fitted range."""
        feature = self.features[name]
        values: Array = (self.columns[name].clip(*feature.extremes) - feature.mean) / feature.deviation
        values[np.isnan(values)] = 0
        return values

    def find_levels(self, name: str) -> Indices:
        """Return the index of each row's level. Missing and unknown values share the index after the last level."""
        levels, values = self.features[name].levels, self.columns[name]
        assert levels is not None
        indices = np.searchsorted(levels, values)
        indices[levels.take(indices, mode="clip") != values] = len(levels)
        return indices
