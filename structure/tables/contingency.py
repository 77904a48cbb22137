"""Cached contingency tables, which scores, independence tests, parameter fitting and the bootstrap all use.

Equal rows were merged when the dataset was read, so a count is a sum of weights, and a resample is a new vector of
weights on the same rows.
"""

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np
from numpy.typing import NDArray

from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array, Factor
from causal.formatting import format_list
from structure.tables.dataset import MISSING_CODE, Dataset

MAX_TABLE_CELLS = 2**24
"""The maximum number of cells in one contingency table."""

_MAX_CACHED_CELLS = 2**23


def sum_weights(indices: NDArray[np.intp], weights: Array, size: int = 0) -> Array:
    """Return the sum of `weights` for each value of `indices`, as an array of length at least `size`."""
    return np.bincount(indices, weights, size).astype(float, copy=False)


class Counts:
    """The contingency tables of a dataset, under its own weights or under `weights`.

    >>> from causal.factors.variable import Variable
    >>> codes = {"A": np.array([MISSING_CODE, 0, 1])}
    >>> dataset = Dataset({"A": Variable("A", ("0", "1"))}, codes, np.array([5.0, 3.0, 2.0]))
    >>> Counts(dataset).tabulate(["A"]).values
    array([3., 2.])
    """

    def __init__(self, dataset: Dataset, weights: Array | None = None, *, is_resample: bool = False) -> None:
        self.is_resample = is_resample
        self.dataset = dataset
        self.weights = dataset.weights if weights is None else np.asarray(weights, dtype=float)
        self._cache: dict[tuple[str, ...], Array] = {}
        self._cached_cell_count = 0

    def tabulate(self, names: Sequence[str]) -> Factor:
        """Return the read-only contingency table of the columns `names`, over the rows in which all are observed."""
        key = tuple(sorted(names))
        if (values := self._cache.get(key)) is None:
            shape = self.get_shape(key)
            values = sum_weights(self.compute_flat_indices(key), self.weights, prod(shape) + 1)[:-1].reshape(shape)
            values.flags.writeable = False
            if self._cached_cell_count > _MAX_CACHED_CELLS:
                self._cache, self._cached_cell_count = {}, 0
            self._cache[key] = values
            self._cached_cell_count += values.size + 32
        return Factor(tuple(names), values.transpose([key.index(name) for name in names]))

    def get_shape(self, names: Sequence[str]) -> list[int]:
        """Return the shape of the contingency table of `names`, or raise ResourceLimitError if it is too large."""
        shape = [len(self.dataset.variables[name]) for name in names]
        if prod(shape) > MAX_TABLE_CELLS or len(shape) > 32:
            raise ResourceLimitError(
                f"The contingency table of {format_list(names)} would have more than {MAX_TABLE_CELLS:,} cells, "
                "which is the limit. Give a variable fewer parents or fewer states."
            )
        return shape

    def compute_flat_indices(self, names: Sequence[str]) -> NDArray[np.intp]:
        """Return each row's index in the flattened table of `names`, or the table's size if a value is missing."""
        shape = self.get_shape(names)
        indices = np.zeros(len(self.weights), dtype=np.int32)
        for name, size in zip(names, shape, strict=True):
            indices *= size
            indices += self.dataset.codes[name]
        for name in self.incomplete_columns.intersection(names):
            indices[self.dataset.codes[name] == MISSING_CODE] = prod(shape)
        return indices.astype(np.intp)

    @cached_property
    def incomplete_columns(self) -> frozenset[str]:
        """The columns that have missing values."""
        return frozenset(name for name, codes in self.dataset.codes.items() if codes.min(initial=0) == MISSING_CODE)

    def reweight(self, weights: Array) -> "Counts":
        return Counts(self.dataset, weights)
