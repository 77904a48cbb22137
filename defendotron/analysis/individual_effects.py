"""Individual treatment effects for a table of units, computed in one streaming pass."""

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from causal.exceptions import InvalidDataError
from causal.factors.factor import Array
from causal.factors.variable import parse_finite_number
from causal.formatting import format_list
from causal.scm.individual_effects import UnitCounterfactuals
from defendotron.models.sources import ModelSource
from structure.io import parse_numeric_column
from structure.preprocessing.options import match_column_names

if TYPE_CHECKING:
    import pandas as pd

_ROWS_PER_BATCH = 2**16
_OUTPUT_COLUMNS = ("if_treated", "if_control", "effect", "standard_error")


class IndividualEffectStream:
    """Appends each unit's potential outcomes and effect to its row, and keeps only running totals.

    Attributes:
        input_columns: The table's header.
        variable_columns: The column of each model variable that the table has.
        output_columns: The names of the appended columns, which differ from all input columns.
    """

    def __init__(
        self, variable_names: tuple[str, ...], source: ModelSource, counterfactuals: UnitCounterfactuals
    ) -> None:
        self._source = source
        self._variable_names, self._counterfactuals = variable_names, counterfactuals
        self._totals = np.zeros(6)
        self.unit_count, self.min_effect, self.max_effect = 0, math.inf, -math.inf
        self.input_columns: list[str] = []
        self.variable_columns: dict[str, str] = {}
        self.output_columns: list[str] = []

    def iter_chunks(self, chunks: Iterable["pd.DataFrame"]) -> Iterator["pd.DataFrame"]:
        """Yield the `chunks` of `read_records` with the output columns appended."""
        for chunk in chunks:
            if not self.input_columns:
                self._match_header(chunk)
            yield chunk.assign(**dict(zip(self.output_columns, self._compute_effects(chunk), strict=True)))

    def compute_means(self) -> list[float]:
        """Return the means of the four output columns, then the proportions of positive and of negative effects."""
        return [float(total / self.unit_count) for total in self._totals]

    def _match_header(self, chunk: "pd.DataFrame") -> None:
        names = self._variable_names
        self.input_columns += map(str, chunk.columns)
        columns = dict(zip(match_column_names(self.input_columns, names), self.input_columns, strict=True))
        self.variable_columns = {name: columns[name] for name in names if name in columns}
        if not self.variable_columns:
            raise InvalidDataError(
                f"None of the table's columns ({format_list(self.input_columns)}) is a variable of the model "
                f"({format_list(names)}). Rename the columns to match the variables."
            )
        self.output_columns = list(_OUTPUT_COLUMNS)
        while not set(self.output_columns).isdisjoint(self.input_columns):
            self.output_columns = [f"new_{name}" for name in self.output_columns]

    def _parse_column(self, name: str, column: "pd.Series") -> Array:
        """Return the numbers of `column`, with the unit and the fill value that the source has for `name`."""
        if self._source.dataset is None:
            return parse_numeric_column(column)
        values = parse_numeric_column(column, self._source.variables[name])
        fill_value = parse_finite_number(self._source.read_options.blank.get(name, ""))
        return values if fill_value is None else np.nan_to_num(values, nan=fill_value)

    def _compute_effects(self, chunk: "pd.DataFrame") -> list[Array]:
        columns = {name: self._parse_column(name, chunk[header]) for name, header in self.variable_columns.items()}

        def compute_batch(start: int) -> Array:
            rows = slice(start, start + _ROWS_PER_BATCH)
            return self._counterfactuals.compute_outcomes(
                {name: np.ascontiguousarray(values[rows]) for name, values in columns.items()},
                lambda row: f"{chunk.attrs['unit'].capitalize()} {chunk.index[start + row]} of {chunk.attrs['label']}",
            )

        treated, control, error = np.hstack([compute_batch(start) for start in range(0, len(chunk), _ROWS_PER_BATCH)])
        effect = np.where(np.abs(treated - control) < 1e-13 * np.abs(treated), 0.0, treated - control)
        self.unit_count += len(chunk)
        self._totals += [column.sum() for column in (treated, control, effect, error, effect > 0, effect < 0)]
        self.min_effect = min(self.min_effect, float(effect.min()))
        self.max_effect = max(self.max_effect, float(effect.max()))
        return [treated, control, effect, error]
