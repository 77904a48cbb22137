"""Unit-level counterfactuals: the expected potential outcomes of each row of a table, given that row.

Units with the same pattern of missing values are computed in one batch. A unit that the batch leaves undetermined gets
a separate query, which is also what raises the error for a row of probability 0.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from causal.exceptions import DefendotronError, ResourceLimitError
from causal.factors.factor import Array
from causal.scm.batch_abduction import BatchAbduction
from causal.scm.distributions import format_exact_number
from causal.scm.inference import SCMInference
from causal.scm.model import StructuralModel
from causal.syntax.query_parser import Event, ParsedQuery

DEFAULT_SAMPLES_PER_UNIT = 2_000
MAX_SEPARATE_QUERIES = 20_000
"""The limit on the number of missingness patterns, and on the number of distinct rows that need a query each."""


class UnitCounterfactuals:
    """Computes E[first | row] and E[second | row] for each row, and the standard error of their difference.

    >>> from causal.scm.parallel_worlds import build_potential_outcome
    >>> model = StructuralModel("U ~ normal(0, 1); V ~ normal(0, 1); X = U; Y = X*exp(V)")
    >>> units = UnitCounterfactuals(model, *(build_potential_outcome("Y", {"X": x}) for x in (3, 1)))
    >>> units.compute_outcomes({"X": np.array([1.0, 2.0]), "Y": np.array([5.0, 1.0])}).round(9).tolist()
    [[15.0, 1.5], [5.0, 0.5], [0.0, 0.0]]
    """

    def __init__(
        self,
        model: StructuralModel,
        first: Event,
        second: Event,
        samples: int = DEFAULT_SAMPLES_PER_UNIT,
        seed: int = 0,
    ) -> None:
        self.model, self.targets, self.samples, self.seed = model, (first, second), samples, seed
        self._batches: dict[tuple[str, ...], BatchAbduction] = {}
        self._query_cache: dict[tuple[Event, ...], list[float]] = {}

    def compute_outcomes(
        self, columns: Mapping[str, Array], describe_row: Callable[[int], str] = "Row {}".format
    ) -> Array:
        """Return three rows: the two expectations, and the standard error of their difference.

        A missing value in `columns` is NaN. `describe_row` maps a row index to its name in an error message.
        """
        outcomes = np.full((3, len(next(iter(columns.values())))), np.nan)
        for names, rows in self._iter_missingness_patterns(columns):
            if names not in self._batches:
                self._batches[names] = BatchAbduction(self.model, self.targets, names, self.samples, self.seed)
            observed = {name: columns[name][rows] for name in names}
            outcomes[:, rows] = self._batches[names].compute_outcomes(observed, outcomes[0, rows].size)
        remaining_rows = np.flatnonzero(~np.isfinite(outcomes).all(axis=0))
        row_evidence = [
            tuple(Event(name, format_exact_number(x[row])) for name, x in columns.items() if not np.isnan(x[row]))
            for row in remaining_rows
        ]
        for count, (row, evidence) in enumerate(zip(remaining_rows, row_evidence, strict=True)):
            # Ten rows precede the limit check, so that a table that contradicts the model fails with a row number.
            if count == 10:
                _check_query_count(len({*self._query_cache, *row_evidence}))
            if evidence not in self._query_cache:
                try:
                    self._query_cache[evidence] = self._query_unit(evidence)
                except DefendotronError as error:  # Re-raised with its own type, and the row's name.
                    raise type(error)(f"{describe_row(int(row))}: {error}") from None
            outcomes[:, row] = self._query_cache[evidence]
        return outcomes

    def _iter_missingness_patterns(self, columns: Mapping[str, Array]) -> Iterator[tuple[tuple[str, ...], Any]]:
        """Yield each set of observed names, with the rows in which exactly those are observed."""
        missing = {name: mask for name, values in columns.items() if (mask := np.isnan(values)).any()}
        if not missing:
            yield tuple(columns), slice(None)
            return
        keys = np.ascontiguousarray(np.packbits(list(missing.values()), axis=0).T)
        codes = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), return_inverse=True)[1]
        _check_query_count(max(int(codes.max()) + 1, len(self._batches)))
        for rows in np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1]):
            yield tuple(name for name in columns if name not in missing or not missing[name][rows[0]]), rows

    def _query_unit(self, evidence: tuple[Event, ...]) -> list[float]:
        query = ParsedQuery(self.targets, evidence)
        inference = SCMInference(self.model, query, samples=10 * self.samples, seed=self.seed)
        first, second = inference.targets
        effect = inference.compute_expectation(inference.worlds.add_operation("-", first, second))
        standard_error = effect.standard_error or 0.0
        if first in inference.worlds.constants:
            return [value := inference.compute_expectation(first).value, value - effect.value, standard_error]
        return [(value := inference.compute_expectation(second).value) + effect.value, value, standard_error]


def _check_query_count(query_count: int) -> None:
    if query_count > MAX_SEPARATE_QUERIES:
        raise ResourceLimitError(
            f"More than {MAX_SEPARATE_QUERIES:,} rows need a separate query, because they leave different noise terms "
            "undetermined. Fill in the missing values, drop the columns with many, or split the table."
        )
