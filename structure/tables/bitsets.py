"""Columns as bitsets: one bitset for each state, and one bit for each row.

The rows in a cell are the AND of such bitsets, and their number is a population count, 64 rows at a time. Weights are
decomposed into bit planes: a row of weight 5 = 4 + 1 occurs in two planes, and all rows in a word have the same weight.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causal.factors.factor import Array
from structure.tables.dataset import MISSING_CODE, Codes

Indices = NDArray[np.intp]
Words = NDArray[np.uint64]

_WORDS_PER_BATCH = 2**16
"""A batch of this size fits in the CPU cache."""


class Bitsets:
    """Columns with integer weights. Each is given as its codes, its cardinality, and whether it has missing values.

    `bitsets[column]` has the modal state first and the missing rows last, and `state_order[column]` has their states.
    The basis is `all_rows` followed by each column's bitsets except the first, whose count follows by subtraction.
    """

    def __init__(self, weights: Array, columns: Mapping[int, tuple[Codes, int, bool]]) -> None:
        integer_weights = weights.astype(np.int64)
        planes = [
            np.flatnonzero(integer_weights & (1 << power) > 0)
            for power in range(int(integer_weights.max()).bit_length())
        ]
        lengths = [-(-len(plane) // 64) for plane in planes]
        rows = np.full(64 * sum(lengths), -1)
        for start, plane in zip(compute_offsets(lengths), planes, strict=True):
            rows[64 * start : 64 * start + len(plane)] = plane
        # Single precision is faster, and is exact for integers up to 2**24.
        dtype = np.float32 if integer_weights.sum() < 2**24 else np.float64
        self.word_weights = np.repeat(2.0 ** np.arange(len(planes)), lengths).astype(dtype)
        self.all_rows = _pack_bits(rows[None] >= 0)
        self.bitsets: dict[int, Words] = {}
        self.state_order: dict[int, list[int]] = {}
        for index, (codes, size, has_missing) in columns.items():
            values = np.array([*range(size), *[MISSING_CODE] * has_missing], dtype=codes.dtype)
            bitsets = _pack_bits(codes.take(rows) == values[:, None]) & self.all_rows
            self.state_order[index] = np.argsort(-self.sum_weights(bitsets[:size]), kind="stable").tolist()
            bitsets[:size] = bitsets[self.state_order[index]]
            self.bitsets[index] = bitsets
        basis = [self.all_rows, *(bitsets[1:] for bitsets in self.bitsets.values())]
        self.basis_size = sum(map(len, basis))
        self._by_word = np.concatenate(basis).T.copy()

    def intersect_groups(self, groups: Sequence[Words]) -> Words:
        """Return the AND of each combination of one bitset from each group, in row-major order."""
        intersections = groups[0] if groups else self.all_rows
        for group in groups[1:]:
            intersections = (intersections[:, None] & group).reshape(-1, group.shape[1])
        return intersections

    def sum_weights(self, bitsets: Words) -> NDArray[np.floating[Any]]:
        """Return the total weight of the rows in each bitset."""
        return np.asarray(np.bitwise_count(bitsets).astype(self.word_weights.dtype) @ self.word_weights)

    def intersect_with_basis(self, bitsets: Words) -> Array:
        """Return the weight of each bitset's intersection with each basis bitset. The many zero words are skipped."""
        weights = np.zeros((len(bitsets), self.basis_size))
        step = max(_WORDS_PER_BATCH // self.basis_size, 1)
        for index in np.flatnonzero(bitsets.any(axis=1)).tolist():
            bitset = bitsets[index]
            occupied = bitset.nonzero()[0]
            for start in range(0, len(occupied), step):
                word_indices = occupied[start : start + step]
                words = self._by_word.take(word_indices, axis=0)
                words &= bitset.take(word_indices)[:, None]
                bit_counts = np.bitwise_count(words).astype(self.word_weights.dtype)
                weights[index] += self.word_weights.take(word_indices) @ bit_counts
        return weights


def compute_offsets(lengths: Iterable[int]) -> Indices:
    """Return the start of each segment when segments of `lengths` are concatenated."""
    return np.cumsum([0, *lengths])[:-1]


def _pack_bits(masks: NDArray[np.bool_]) -> Words:
    return np.packbits(masks, axis=1).view(np.uint64)
