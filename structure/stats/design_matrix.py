"""Regression terms: linear, indicator and hinge basis functions of a dataset's columns, and their products."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from causal.diagnostics import format_parameter
from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array
from causal.formatting import format_list
from structure.tables.dataset import Dataset

MAX_TERMS = 400
"""The maximum number of columns in a design matrix."""
MAX_REGRESSION_CELLS = 60_000_000
"""The maximum number of entries in a design matrix."""

_MAX_KNOTS = 20
_KNOT_QUANTILES = ((0.5,), (0.25, 0.75), (0.1, 0.375, 0.625, 0.9), (0.03, 0.17, 0.31, 0.44, 0.56, 0.69, 0.83, 0.97))


class BasisFunction(NamedTuple):
    """A function of the column `name`: x == location, (x - location) / scale, or the positive part of that."""

    name: str
    shape: Literal["indicator", "linear", "hinge"]
    location: float
    scale: float = 1.0

    def evaluate(self, values: Array | float) -> Array:
        if self.shape == "indicator":
            return np.asarray(values == self.location)
        standardized = (values - self.location) / self.scale
        return np.asarray(standardized if self.shape == "linear" else np.maximum(standardized, 0))


RegressionTerm = tuple[BasisFunction, ...]
"""A product of basis functions: one column of a design matrix. The empty product is the intercept."""


def get_column_values(dataset: Dataset, name: str) -> Array:
    """Return the values of a continuous column, or the state indices of a categorical one."""
    return np.asarray(dataset.continuous_columns.get(name, dataset.codes[name]))


def build_design_matrix(
    terms: Sequence[RegressionTerm], dataset: Dataset, assignment: Mapping[str, float] | None = None
) -> Array:
    """Return a matrix with a row per row of `dataset` and a column per term. `assignment` overrides columns."""
    matrix = np.ones((len(dataset.weights), len(terms)), order="F")
    for column, term in zip(matrix.T, terms, strict=True):
        for basis in term:
            column *= basis.evaluate((assignment or {}).get(basis.name, get_column_values(dataset, basis.name)))
    return matrix


def build_linear_terms(dataset: Dataset, names: Sequence[str]) -> list[RegressionTerm]:
    """Return the intercept, followed by the main effects of the columns `names`."""
    terms: list[RegressionTerm] = [(), *((basis,) for name in names for basis in build_basis_functions(dataset, name))]
    if len(terms) > (max_term_count := compute_max_term_count(dataset)):
        raise ResourceLimitError(
            f"A regression on {format_list(names)} requires {len(terms):,} terms, and the limit for a table of this "
            f"size is {max_term_count:,}. Merge rare states, or name numeric columns in {format_parameter('numeric')}."
        )
    return terms


def compute_max_term_count(dataset: Dataset) -> int:
    """Return the maximum number of terms in a regression on `dataset`."""
    return min(MAX_TERMS, MAX_REGRESSION_CELLS // len(dataset.weights))


def iter_candidate_terms(dataset: Dataset, names: Sequence[str]) -> Iterator[list[RegressionTerm]]:
    """Yield groups of nonlinear terms: squares, then pairwise interactions, then hinges at ever more knots."""
    bases = {name: build_basis_functions(dataset, name) for name in names}
    linear_bases = [basis for name in names for basis in bases[name] if basis.shape == "linear"]
    for basis in linear_bases:
        yield [(basis, basis)]
    for first, second in combinations(names, 2):
        yield list(product(bases[first], bases[second]))
    for probabilities in _KNOT_QUANTILES:
        for basis in linear_bases:
            knots = dataset.compute_quantiles(basis.name, probabilities)
            yield [(basis._replace(shape="hinge", location=knot),) for knot in sorted(set(knots))]


def build_spline_terms(dataset: Dataset, name: str) -> list[RegressionTerm]:
    """Return a quadratic spline basis, whose knot count grows with the rows so that bias stays below variance."""
    knot_count = int(min(1.5 * dataset.row_count**0.2, dataset.row_count / 20, _MAX_KNOTS))
    probabilities = [(index + 1) / (knot_count + 1) for index in range(knot_count)]
    knots = sorted(set(dataset.compute_quantiles(name, probabilities)))
    linear_bases = build_basis_functions(dataset, name) if knot_count else []
    hinges = [basis._replace(shape="hinge", location=knot) for basis in linear_bases for knot in knots]
    return [(basis, basis) for basis in [*linear_bases, *hinges]]


def build_basis_functions(dataset: Dataset, name: str) -> list[BasisFunction]:
    """Return a continuous column's standardized value, or an indicator of each state but the most frequent."""
    values = get_column_values(dataset, name)
    if name in dataset.continuous_columns:
        mean = np.average(values, weights=dataset.weights)
        deviation = np.sqrt(np.average((values - mean) ** 2, weights=dataset.weights))
        return [BasisFunction(name, "linear", float(mean), float(deviation))] if values.min() < values.max() else []
    counts = np.bincount(dataset.codes[name], dataset.weights)
    mode = counts.argmax()
    return [BasisFunction(name, "indicator", int(state)) for state in np.flatnonzero(counts) if state != mode]


def encode_strata(dataset: Dataset, names: Sequence[str]) -> NDArray[np.intp]:
    """Return each row's stratum index by the columns `names`. Indices are renumbered to stay below 4 per row."""
    strata, stratum_count = np.zeros(len(dataset.weights), dtype=np.intp), 1
    for name in names:
        strata = strata * len(dataset.variables[name]) + dataset.codes[name]
        stratum_count *= len(dataset.variables[name])
        if stratum_count > 4 * len(strata):
            observed_strata, strata = np.unique(strata, return_inverse=True)
            stratum_count = len(observed_strata)
    return strata
