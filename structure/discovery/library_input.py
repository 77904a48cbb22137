"""The input of a library's search. Neither pgmpy's nor causal-learn's scores and tests accept row weights.

A small table is expanded to one row per observation, and the library computes its own statistics. Otherwise the library
runs only the search, and reads the native statistics through its interface for custom scores or tests.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, ResourceLimitError
from causal.formatting import format_list
from structure.discovery.constraint_based import create_ci_test
from structure.stats.gaussian import compute_correlations, standardize_columns
from structure.tables.contingency import Counts

MAX_EXPANDED_CELLS = 10**6
"""The maximum of observations times columns for which a library computes its own scores or tests."""

MAX_CI_TESTS = 100_000
"""The maximum number of distinct conditional independence tests in one search."""

MAX_TESTED_ROWS = 10**9
"""The maximum of tests times rows in one search."""

PValueFunction = Callable[[int, int, Sequence[int]], float]


def is_expandable(counts: Counts) -> bool:
    """Return whether the weights are integers, and the expanded table has at most `MAX_EXPANDED_CELLS` cells."""
    cell_count = counts.weights.sum() * len(counts.dataset.variables)
    return bool(cell_count <= MAX_EXPANDED_CELLS and counts.weights.sum() >= 2 and not (counts.weights % 1).any())


def expand_rows(counts: Counts, is_continuous: bool) -> NDArray[Any]:
    """Return one row per observation, of z-scores or of state codes, with the columns in the order of their names."""
    names = sorted(counts.dataset.variables)
    columns = standardize_columns(counts, names)[0] if is_continuous else [counts.dataset.codes[name] for name in names]
    return np.repeat(np.array(columns, dtype=float if is_continuous else int), counts.weights.astype(int), axis=1).T


def describe_native_statistics(library: str, statistics: str) -> str:
    """Return the note for a search whose `statistics` the `library` did not compute."""
    return (
        f"{library} ran the search, and the {statistics} were computed natively: its own accept no row counts, "
        "and are too slow for a large table or unreliable on this one."
    )


def check_complete_cases(counts: Counts, method_name: str) -> None:
    """Raise InvalidDataError if any column has missing values."""
    if counts.incomplete_columns:
        raise InvalidDataError(
            f"{method_name} does not support missing values, which occur in "
            f"{format_list(sorted(counts.incomplete_columns), max_items=5)}. Fill them with "
            f"{format_parameter('blank')}, exclude the columns with {format_parameter('drop')}, or use the default "
            "method."
        )


def check_full_rank(counts: Counts, method_name: str) -> None:
    """Raise InvalidDataError if the correlation matrix of the columns, which are all continuous, is singular."""
    names, row_count = sorted(counts.dataset.variables), counts.weights.sum()
    if row_count <= len(names) + 1:
        raise InvalidDataError(
            f"{method_name} requires more rows than columns, and has {row_count:g} rows of {len(names)} columns."
        )
    eigenvalues, eigenvectors = np.linalg.eigh(compute_correlations(counts, names))
    if eigenvalues[0] < 1e-10:
        collinear = [name for name, loading in zip(names, eigenvectors[:, 0], strict=True) if abs(loading) > 1e-4]
        defect = "are collinear. Exclude one" if len(collinear) > 1 else "is constant. Exclude it"
        raise InvalidDataError(
            f"{method_name} requires noise in every column, and {format_list(collinear)} {defect} with "
            f"{format_parameter('drop')}."
        )


class LibraryTests:
    """The cached p-values for a library's PC or FCI, by column index.

    Attributes:
        rows: The expanded table, or two placeholder rows if the tests are native.
        notes: A note that the tests are native, if they are.
    """

    def __init__(
        self, counts: Counts, test_name: str, library: str, create_test: Callable[[NDArray[Any]], PValueFunction]
    ) -> None:
        """`create_test` returns the library's own test of an expanded table."""
        self._library, self._test_count = library, 0
        self.notes: tuple[str, ...] = ()
        # Only the native chi-square statistics are corrected for the inflation in a bootstrap replicate.
        if is_expandable(counts) and (test_name == "fisherz" or not counts.is_resample):
            self.rows = expand_rows(counts, test_name == "fisherz")
            self._test = create_test(self.rows)
        else:
            self.rows = np.zeros((2, len(counts.dataset.variables)))
            test = create_ci_test(counts, test_name)
            self._test = lambda x, y, given: test.compute_p_values(
                x, np.array([[y, *given]]), np.array([y, *given]), 1
            )[0, 0]
            self.notes = (describe_native_statistics(library, "test statistics"),)
        self._max_test_count = min(MAX_CI_TESTS, MAX_TESTED_ROWS // len(self.rows))
        self._get_p_value = cache(self._run_test)

    def compute_p_value(self, x: int, y: int, given: Iterable[int] | None = None) -> float:
        """Return the p-value of the independence of the columns `x` and `y`, given the columns `given`."""
        return self._get_p_value(
            int(min(x, y)), int(max(x, y)), tuple(sorted(map(int, () if given is None else given)))
        )

    def _run_test(self, x: int, y: int, given: tuple[int, ...]) -> float:
        self._test_count += 1
        if self._test_count > self._max_test_count:
            raise ResourceLimitError(
                f"{self._library}'s search requires more than {self._max_test_count:,} independence tests, the limit "
                f"for this table. Lower {format_parameter('alpha')}, use fewer columns, or use the native pc or fci."
            )
        # With 0 degrees of freedom pgmpy returns NaN, which its PC would count as a dependence.
        return float(np.nan_to_num(self._test(x, y, given), nan=1.0))
