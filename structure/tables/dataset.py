"""`Dataset`: integer-coded columns, a weight for each distinct row, and a report of the preprocessing."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from causal.dates import DATE_UNIT, format_date
from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError, check_known
from causal.factors.factor import Array
from causal.factors.variable import Variable
from causal.formatting import format_count, format_list, format_number
from structure.tables.deduplication import Codes as Codes
from structure.tables.deduplication import deduplicate_rows

MISSING_CODE = -1
"""The code of a missing value."""


@dataclass(frozen=True)
class PreprocessingReport:
    """The preprocessing that was applied to a table. The field names are keys of the JSON output.

    Attributes:
        set_aside: The reason for each column that was excluded.
        binned: The interior bin edges of each continuous column.
        merged: For each column and state, the spellings that were merged into that state.
        blank: The number of missing values in each column that has any.
        filled: The number of missing values that were filled in each column, and the fill value.
        units: The unit of each column that has one.
        layout: A note for each line of the file that was not read as data.
        missing_as_level: The columns in which a missing value was used as a separate level.
    """

    set_aside: Mapping[str, str] = field(default_factory=dict)
    binned: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    merged: Mapping[str, Mapping[str, Sequence[str]]] = field(default_factory=dict)
    blank: Mapping[str, float] = field(default_factory=dict)
    filled: Mapping[str, tuple[float, str]] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    layout: tuple[str, ...] = ()
    missing_as_level: tuple[str, ...] = ()

    def restrict_to(self, names: Collection[str]) -> "PreprocessingReport":
        """Return the report without the spellings, the units and the bin edges of any column outside `names`."""
        return replace(
            self,
            binned={name: edges for name, edges in self.binned.items() if name in names},
            merged={name: states for name, states in self.merged.items() if name in names},
            units={name: unit for name, unit in self.units.items() if name in names},
        )

    def format_notes(self) -> Iterator[str]:
        """Yield one sentence for each kind of preprocessing that was applied."""
        yield from self.layout
        if self.set_aside:
            yield f"Set aside: {_join_phrases(self._format_exclusions())}."
        if self.binned:
            yield f"Binned: {_join_phrases(self._format_bins())}."
        for name, unit in self.units.items():
            yield f"{name} is in {unit}."
        if self.merged:
            yield f"Spellings merged: {_join_phrases(self._format_spellings())}."
        for name, (count, value) in self.filled.items():
            yield f"In {name}, {format_count(count, 'missing value')} {'is' if count == 1 else 'are'} read as {value}."
        for is_level, treatment in ((True, "a separate level"), (False, "missing at random")):
            if names := [name for name in self.blank if (name in self.missing_as_level) == is_level]:
                counts = format_list(f"{format_number(self.blank[name])} in {name}" for name in names)
                yield f"Missing values ({counts}) are treated as {treatment}."

    def _format_bins(self) -> Iterator[str]:
        for name, edges in self.binned.items():
            format_edge = format_date if self.units.get(name) == DATE_UNIT else format_bin_edge
            yield f"{name} at {format_list(map(format_edge, edges))}"

    def _format_exclusions(self) -> Iterator[str]:
        for reason in dict.fromkeys(self.set_aside.values()):
            yield f"{format_list(name for name in self.set_aside if self.set_aside[name] == reason)} ({reason})"

    def _format_spellings(self) -> Iterator[str]:
        for name, states in self.merged.items():
            for state, spellings in states.items():
                others = format_list((f'"{text}"' for text in spellings if text != state), max_items=3)
                yield f'{others} as "{state}" in {name}'


def _join_phrases(phrases: Iterable[str], max_count: int = 8) -> str:
    items = list(phrases)
    return "; ".join(
        items if len(items) <= max_count + 1 else [*items[:max_count], f"and {len(items) - max_count:,} more"]
    )


def find_inclusive_edge(edge: float) -> float | None:
    """Return the inclusive upper bound that `edge` stands for, if `edge` is the next float after a short decimal."""
    previous = math.nextafter(edge, -math.inf)
    return previous if math.isfinite(edge) and (previous == 0 or len(repr(previous)) + 3 < len(repr(edge))) else None


def format_bin_edge(edge: float) -> str:
    """Return the text of a bin edge.

    >>> format_bin_edge(18.0), format_bin_edge(math.nextafter(0, 1))
    ('18', 'just above 0')
    """
    previous = find_inclusive_edge(edge)
    return f"{edge:.15g}" if previous is None else f"just above {previous:.15g}"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Distinct rows, each with the number of times that it occurred.

    `variables` keep the source's column order. The row order depends on neither the source's row order nor its column
    order. A continuous column has its bin indices in `codes` and its values in `continuous_columns`, where a missing
    value is NaN and a date is in days since 1970-01-01. `missing_at_random` are the columns whose missing values the
    user has declared to be so. `detailed` is the same data including the high-cardinality categorical columns that
    this dataset excludes, or None if there are none. It has its own rows, with the same total weight.
    """

    variables: Mapping[str, Variable]
    codes: Mapping[str, Codes]
    weights: Array
    continuous_columns: Mapping[str, Array] = field(default_factory=dict)
    report: PreprocessingReport = field(default_factory=PreprocessingReport)
    missing_at_random: frozenset[str] = frozenset()
    detailed: "Dataset | None" = None

    @property
    def row_count(self) -> float:
        """The sample size: the sum of the weights."""
        return to_int_if_integral(self.weights.sum())

    def select(self, names: Iterable[str]) -> "Dataset":
        """Return the columns `names`, with the rows that are equal in them merged and zero-weight rows dropped."""
        variables = {name: self.variables[name] for name in names}
        continuous_columns = {name: values for name, values in self.continuous_columns.items() if name in variables}
        return build_dataset(variables, self.codes, self.weights, continuous_columns)

    def reweight(self, weights: Array) -> "Dataset":
        """Return the same rows, in the same order, with `weights`."""
        return replace(self, weights=np.asarray(weights, dtype=float))

    def subsample(self, max_rows: int) -> tuple["Dataset", NDArray[np.intp] | slice]:
        """Return a systematic sample of at most `max_rows` distinct rows, and their index in this dataset."""
        if len(self.weights) <= max_rows:
            return self, slice(None)
        weights = np.diff(np.floor(self.weights.cumsum() * max_rows / self.weights.sum() + 0.5), prepend=0)
        indices = np.flatnonzero(weights)
        codes = {name: column[indices] for name, column in self.codes.items()}
        continuous_columns = {name: column[indices] for name, column in self.continuous_columns.items()}
        return Dataset(self.variables, codes, weights[indices], continuous_columns), indices

    def compute_quantiles(self, name: str, probabilities: Sequence[float]) -> list[float]:
        """Return the weighted quantiles (inverted CDF) of the observed values of the continuous column `name`."""
        values = self.continuous_columns[name]
        is_observed = ~np.isnan(values)
        weights = self.weights[is_observed]
        return list(map(float, np.quantile(values[is_observed], probabilities, weights=weights, method="inverted_cdf")))

    def check_columns(self, names: Iterable[str]) -> None:
        """Raise InvalidParameterError if one of `names` is unknown or was excluded."""
        for name in names:
            if name in self.report.set_aside:
                raise InvalidParameterError(
                    f"{name} was set aside ({self.report.set_aside[name]}). "
                    f"Name it in {format_parameter('states')} or {format_parameter('numeric')} to keep it."
                )
            check_known([name], self.variables, "column")

    def check_outcomes(self, names: Iterable[str]) -> None:
        """Raise InvalidDataError if an outcome has missing values that are neither filled nor declared MAR."""
        for name in names:
            self._check_missing_values(name, "a missing outcome often means that nothing happened", "0")

    def check_treatments(self, names: Iterable[str]) -> None:
        """Raise InvalidDataError if a treatment has missing values that are neither filled nor declared MAR."""
        for name in names:
            fill_value = "0" if name in self.continuous_columns else "none"
            self._check_missing_values(name, "a blank decision often means that no action was taken", fill_value)

    def _check_missing_values(self, name: str, reason: str, fill_value: str) -> None:
        if self.report.blank.get(name) and name not in self.missing_at_random:
            fill, unknown = (format_parameter("blank", f"{name}={value}") for value in (fill_value, "unknown"))
            raise InvalidDataError(
                f"{name} has {format_count(self.report.blank[name], 'missing value')}, and {reason}. "
                f"Pass {fill} (or another value) to fill them, or {unknown} to treat them as missing at random."
            )


def build_dataset(
    variables: Mapping[str, Variable],
    codes: Mapping[str, Codes],
    weights: Array | None = None,
    continuous_columns: Mapping[str, Array] | None = None,
) -> Dataset:
    """Return the dataset of the distinct rows of `codes` and `continuous_columns`. Zero-weight rows are dropped.

    >>> dataset = build_dataset({"A": Variable("A", ("no", "yes"))}, {"A": np.array([1, 0, 1])})
    >>> dataset.codes["A"].tolist(), dataset.weights.tolist()
    ([0, 1], [1.0, 2.0])
    """
    return build_dataset_in_place(variables, dict(codes), weights, dict(continuous_columns or {}))


def build_dataset_in_place(
    variables: Mapping[str, Variable],
    codes: dict[str, Codes],
    weights: Array | None,
    continuous_columns: dict[str, Array],
) -> Dataset:
    """Like `build_dataset`, but remove the arrays from both dictionaries, so that each is freed once it is copied."""
    names, continuous_names = sorted(variables), sorted(continuous_columns)
    columns = [codes.pop(name) for name in names]
    values = [np.asarray(continuous_columns.pop(name), dtype=float) for name in continuous_names]
    totals = deduplicate_rows(columns, [len(variables[name]) for name in names], values, weights)
    distinct_codes = dict(zip(names, columns, strict=True))
    missing_counts = {
        name: to_int_if_integral(totals[distinct_codes[name] == MISSING_CODE].sum())
        for name in variables
        if distinct_codes[name].min(initial=0) < 0
    }
    binned = {name: variable.cuts for name, variable in variables.items() if variable.cuts is not None}
    return Dataset(
        dict(variables),
        {name: distinct_codes[name] for name in variables},
        totals,
        dict(zip(continuous_names, values, strict=True)),
        PreprocessingReport(binned=binned, blank=missing_counts),
    )


def to_int_if_integral(total: float) -> float:
    """Return `total` as an int if it is integral, so that JSON shows a row count without a decimal point."""
    return int(total) if float(total).is_integer() else float(total)
