"""Deduplication of rows into distinct rows with weights.

A row's codes are the digits of a mixed-radix integer. If those integers are small, deduplication is one `bincount`.
Otherwise the rows are sorted by hash, which makes equal rows adjacent in an order that depends only on their values.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from causal.factors.factor import Array
from structure.memory import release_memory

Codes = NDArray[np.signedinteger[Any]]
Word = NDArray[np.unsignedinteger[Any]]

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_HASH_BATCH_SIZE = 2**14


def get_code_dtype(state_count: int) -> np.dtype[Any]:
    """Return the narrowest dtype that holds the codes of `state_count` states, and -1 for a missing value."""
    return np.min_scalar_type(-state_count - 1)


def find_distinct_rows(
    codes: Sequence[Codes], sizes: Sequence[int], continuous_columns: Sequence[Array] = (), weights: Array | None = None
) -> tuple[list[Codes], list[Array], Array]:
    """Return the codes, continuous values and total weights of the distinct rows. Codes run from -1 to `size` - 1.

    >>> find_distinct_rows([np.array([1, 0, 1, -1])], [2])
    ([array([-1,  0,  1], dtype=int8)], [], array([1., 1., 2.]))
    """
    codes, continuous_columns = list(codes), list(continuous_columns)
    return codes, continuous_columns, deduplicate_rows(codes, sizes, continuous_columns, weights)


def deduplicate_rows(
    codes: list[Codes], sizes: Sequence[int], continuous_columns: list[Array], weights: Array | None
) -> Array:
    """Replace each array in `codes` and `continuous_columns` by its distinct rows, and return their total weights.

    Arrays are replaced one at a time and never written to, so peak memory is about two columns above the input's.
    """
    codes[:] = [column.astype(get_code_dtype(size), copy=False) for column, size in zip(codes, sizes, strict=True)]
    row_count = len((codes or continuous_columns)[0])
    if not row_count:
        return np.zeros(0)
    min_codes = [min(int(column.min()), 0) for column in codes]
    bases = [size - min_code for size, min_code in zip(sizes, min_codes, strict=True)]
    words = list(_pack_codes(codes, min_codes, bases))
    if len(words) == 1 and not continuous_columns and words[0].max() < 2**20:
        totals = np.bincount(words[0].astype(np.intp), weights)
        keys = np.flatnonzero(totals)
        codes[:] = _unpack_codes(keys, min_codes, bases, codes)
        return totals[keys].astype(float)
    hashes = hash_rows([*words, *continuous_columns])
    # Beside continuous columns, comparing the packed words is no faster than comparing codes, and they take memory.
    words = [column.view(f"u{column.itemsize}") for column in codes] if continuous_columns else words
    release = partial(release_memory, row_count if continuous_columns else 0)
    release()
    order, is_first = _sort_rows([*words, *continuous_columns], hashes)
    del words, hashes
    release()
    if weights is not None:
        weights = np.add.reduceat(weights[order], np.flatnonzero(is_first)).astype(float, copy=False)
    order = order[is_first] if weights is None else order[is_first][weights > 0]
    for index in range(len(codes)):
        release()
        codes[index] = codes[index].take(order)
    for index in range(len(continuous_columns)):
        release()
        continuous_columns[index] = continuous_columns[index].take(order)
    del order
    release()
    weights = compute_run_lengths(is_first, float) if weights is None else weights[weights > 0]
    release()
    return weights


def compute_run_lengths(is_first: NDArray[np.bool_], dtype: DTypeLike) -> NDArray[Any]:
    """Return the length of each run, given a mask of the elements that start one.

    >>> compute_run_lengths(np.array([True, False, True]), float)
    array([2., 1.])
    """
    if is_first.all():
        return np.ones(len(is_first), dtype)
    starts = np.flatnonzero(np.append(is_first, True))
    return np.subtract(starts[1:], starts[:-1], out=np.empty(len(starts) - 1, dtype), casting="unsafe")


def hash_rows(columns: Sequence[Word | Array]) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each row of `columns`, computed in batches that fit the CPU cache."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for start in range(0, len(hashes), _HASH_BATCH_SIZE):
        batch = hashes[start : start + _HASH_BATCH_SIZE]
        for column in columns:
            batch ^= _convert_to_word(column[start : start + _HASH_BATCH_SIZE])
            batch *= _HASH_MULTIPLIER
            batch ^= batch >> np.uint64(29)
    return hashes


def _convert_to_word(column: NDArray[Any]) -> Word:
    # Adding 0.0 turns -0.0 into 0.0, and `where` gives every NaN the same bits.
    return np.where(np.isnan(column), np.nan, column + 0.0).view(np.uint64) if column.dtype.kind == "f" else column


def _pack_codes(codes: Sequence[Codes], min_codes: Sequence[int], bases: Sequence[int]) -> Iterator[Word]:
    """Pack the rows into words of up to 32 bits, through 8 and 16 bits, where arithmetic is fastest."""
    digits = [
        ((column - min_code if min_code else column).view(f"u{column.itemsize}"), base)
        for column, min_code, base in zip(codes, min_codes, bases, strict=True)
    ]
    for dtype in (np.uint8, np.uint16, np.uint32):
        packed, max_value = digits[:1], np.iinfo(dtype).max
        for column, base in digits[1:]:
            word, size = packed[-1]
            if size * base <= max_value:
                word = np.multiply(word, base, dtype=dtype, casting="unsafe")
                word += column
                packed[-1] = word, size * base
            else:
                packed.append((column, base))
        digits = packed
    return (word for word, _ in digits)


def _unpack_codes(
    keys: NDArray[np.intp], min_codes: Sequence[int], bases: Sequence[int], original_columns: Sequence[Codes]
) -> list[Codes]:
    columns = []
    for min_code, base, column in reversed(list(zip(min_codes, bases, original_columns, strict=True))):
        keys, digit = np.divmod(keys, base)
        columns.append((digit + min_code).astype(column.dtype))
    return columns[::-1]


def _sort_rows(
    columns: Sequence[Word | Array], hashes: NDArray[np.uint64]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return an order in which equal rows are adjacent, and a mask of the first row of each run. Sorts `hashes`."""
    order = np.argsort(hashes)
    hashes.sort()
    repeats = np.flatnonzero(hashes[1:] == hashes[:-1]) + 1
    is_first = np.ones(len(order), bool)
    is_first[repeats] = False
    later, earlier = order[repeats], order[repeats - 1]
    if all(
        np.array_equal(_convert_to_word(column.take(later)), _convert_to_word(column.take(earlier)))
        for column in columns
    ):
        return order, is_first
    # Two different rows share a hash.
    words = list(map(_convert_to_word, columns))
    order = np.lexsort(words)
    return order, _find_run_starts(words, order)


def _find_run_starts(words: Sequence[Word], order: NDArray[np.intp]) -> NDArray[np.bool_]:
    is_first: NDArray[np.bool_] = np.arange(len(order)) == 0
    for word in words:
        ordered = word.take(order)
        is_first[1:] |= ordered[1:] != ordered[:-1]
    return is_first
