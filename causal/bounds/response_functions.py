"""Enumeration of response functions, and the linear constraints that a distribution puts on them (Balke and Pearl).

A response function maps each configuration of a variable's parents to a state. A response type assigns one function to
each variable of a c-component. A latent confounder matters only through the distribution of types that it induces, and
observational, interventional and counterfactual probabilities are all linear in that distribution.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import log, prod
from typing import Self

import numpy as np
from numpy.typing import NDArray

from causal.factors.factor import Array, get_axis_variable

IndexArray = NDArray[np.intp]
Mask = NDArray[np.bool_]


def enumerate_joint_states(shape: Sequence[int]) -> IndexArray:
    """Return the indices of an array of `shape`, with a row per axis and a column per entry in row-major order."""
    return np.indices(shape).reshape(len(shape), prod(shape))


def enumerate_response_functions(state_count: int, configuration_count: int) -> IndexArray:
    """Return all response functions, with a row per parent configuration and a column per function.

    >>> enumerate_response_functions(2, 2)
    array([[0, 0, 1, 1],
           [0, 1, 0, 1]])
    """
    return enumerate_joint_states((state_count,) * configuration_count)


def count_response_types(parents: Mapping[str, Sequence[str]], sizes: Mapping[str, int], limit: int) -> int | None:
    """Return the number of response types, or None if it exceeds `limit`. It may be too large even to represent."""
    powers = [(sizes[name], prod(sizes[parent] for parent in parents[name])) for name in parents]
    if sum(exponent * log(base) for base, exponent in powers) > log(limit):
        return None
    return prod(base**exponent for base, exponent in powers)


@dataclass(frozen=True, eq=False)
class ResponseTypes:
    """The response types of the variables in `parents`, which is in topological order.

    `functions` holds each variable's state, with an axis for the type and one for each parent. `sizes` holds the
    number of states of these variables and of their parents.

    >>> types = ResponseTypes.from_parents({"Y": ["X"]}, {"X": 2, "Y": 2})
    >>> types.build_constraint_matrix(["X"])  # The columns are never, helped, harmed and always.
    array([[1., 1., 0., 0.],
           [0., 0., 1., 1.],
           [1., 0., 1., 0.],
           [0., 1., 0., 1.]])
    """

    parents: Mapping[str, Sequence[str]]
    sizes: Mapping[str, int]
    functions: Mapping[str, IndexArray]

    @classmethod
    def from_parents(cls, parents: Mapping[str, Sequence[str]], sizes: Mapping[str, int]) -> Self:
        """Return all response types."""
        tables = []
        for name in parents:
            shape = [sizes[parent] for parent in parents[name]]
            tables.append(enumerate_response_functions(sizes[name], prod(shape)).T.reshape(-1, *shape))
        choices = enumerate_joint_states([len(table) for table in tables])
        return cls(parents, sizes, {name: tables[index][choices[index]] for index, name in enumerate(parents)})

    def __len__(self) -> int:
        return len(next(iter(self.functions.values())))

    def select_types(self, mask: Mask) -> Self:
        """Return the types at which `mask` is True."""
        return replace(self, functions={name: table[mask] for name, table in self.functions.items()})

    def get_shape(self, axes: Iterable[str]) -> list[int]:
        """Return the number of states of the variable of each of `axes`."""
        return [self.sizes[get_axis_variable(axis)] for axis in axes]

    def compute_flat_indices(self, inputs: Sequence[str], nodes: Mapping[str, Sequence[int | str]]) -> IndexArray:
        """Return, per type and joint state of `inputs`, the entry that occurs in a table over `inputs` and `nodes`.

        `nodes` maps an axis of a variable to the values of its parents, each a state or an input or earlier node.
        """
        type_indices = np.arange(len(self))[:, None]
        states = dict(zip(inputs, enumerate_joint_states(self.get_shape(inputs))[:, None], strict=True))
        for axis, parents in nodes.items():
            configuration = [parent if isinstance(parent, int) else states[parent] for parent in parents]
            states[axis] = self.functions[get_axis_variable(axis)][type_indices, *configuration]
        return np.asarray(np.ravel_multi_index(np.broadcast_arrays(*states.values()), self.get_shape(states)))

    def build_constraint_matrix(self, inputs: Sequence[str]) -> Array:
        """Return the 0/1 matrix that maps a distribution of types to the flattened P(variables | do(inputs))."""
        matrix = np.zeros((prod(self.get_shape([*inputs, *self.parents])), len(self)))
        matrix[self.compute_flat_indices(inputs, self.parents), np.arange(len(self))[:, None]] = 1
        return matrix
