"""Factors: arrays with one named axis per variable."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_AXIS_SEPARATOR = "\0"
_FULL_SLICE = slice(None)


class Axis(str):
    """The name of an auxiliary factor axis, which is distinct from every variable name.

    `label` says what the axis indexes. An axis that belongs to a `variable`, such as a copy of it, names that too.

    >>> Axis("case") == Axis("case") != "case", Axis(2, variable="Y").variable
    (True, 'Y')
    """

    __slots__ = ()

    def __new__(cls, label: object, variable: str = "") -> Self:
        return super().__new__(cls, f"{variable}{_AXIS_SEPARATOR}{label}")

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.label, self.variable

    @property
    def label(self) -> str:
        return self.partition(_AXIS_SEPARATOR)[2]

    @property
    def variable(self) -> str:
        return get_axis_variable(self)


def get_axis_variable(axis: str) -> str:
    """Return the variable that `axis` belongs to: the `variable` of an Axis, and otherwise the name itself."""
    return axis.partition(_AXIS_SEPARATOR)[0]


REPLICATE_AXIS = Axis("replicate")
"""The axis that indexes the bootstrap replicates of a CPT."""


class Factor(NamedTuple):
    """An array of `values` with one axis for each of `variables`, indexed by state.

    >>> Factor(("A", "B"), np.array([[1.0, 2.0], [3.0, 4.0]])).reduce({"B": 1, "C": 0})
    Factor(variables=('A',), values=array([2., 4.]))
    """

    variables: tuple[str, ...]
    values: Array

    def reduce(self, assignment: Mapping[str, int]) -> "Factor":
        """Return the slice at the state indices in `assignment`. Variables outside the scope are ignored."""
        if assignment.keys().isdisjoint(self.variables):
            return self
        return Factor(
            tuple([name for name in self.variables if name not in assignment]),
            self.values[tuple([assignment.get(name, _FULL_SLICE) for name in self.variables])],
        )

    def align_axes(self, axes: Sequence[str]) -> Array:
        """Return `values`, shaped to broadcast against an array with `axes`, which must include `variables`."""
        permutation = sorted(range(len(self.variables)), key=lambda index: axes.index(self.variables[index]))
        sizes = dict(zip(self.variables, np.shape(self.values), strict=True))
        return np.transpose(self.values, permutation).reshape([sizes.get(name, 1) for name in axes])

    def marginalize_to(self, variables: Sequence[str]) -> "Factor":
        """Return the factor over `variables`, in that order, with every other variable summed out."""
        summed_axes = tuple(index for index, name in enumerate(self.variables) if name not in variables)
        remaining = tuple(name for name in self.variables if name in variables)
        return Factor(tuple(variables), Factor(remaining, self.values.sum(axis=summed_axes)).align_axes(variables))


def ravel_codes(codes: Iterable[NDArray[np.integer[Any]]], sizes: Sequence[int]) -> NDArray[np.intp]:
    """Return the flat, row-major index of each row in an array of shape `sizes`.

    `codes` has one array of state indices per axis, and these broadcast together. With no axes, the result is `[0]`.
    Unlike `np.ravel_multi_index`, this computes in the narrowest sufficient integer type and checks no bounds.

    >>> ravel_codes([np.array([0, 1, 1]), np.array([2, 0, 2])], (2, 3)).tolist()
    [2, 3, 5]
    """
    dtype = np.min_scalar_type(prod(sizes))
    flat_indices = np.zeros(1, dtype)
    for axis_codes, size in zip(codes, sizes, strict=True):
        flat_indices = flat_indices * dtype.type(size) + axis_codes.astype(dtype, copy=False)
    return flat_indices.astype(np.intp)
