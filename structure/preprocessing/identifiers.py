"""Detection of columns that identify rows and are not variables: a saved index, row numbers, names and free text."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from causal.factors.factor import Array

MAX_LOW_CARDINALITY = 12
"""A column with at most this many distinct values is categorical."""

MAX_MODERATE_CARDINALITY = 1000
"""A categorical column with more states is kept only in `Dataset.detailed`, unless it is required."""

UNNAMED = re.compile(r"Unnamed: \d+|__index_level_\d+__")
"""The names that pandas and pyarrow give to a column without a header."""

SAVED_INDEX = "a saved index or a column without a name"
ROW_NUMBER = "an identifier"
FREE_TEXT = "an identifier or free text"

_IDENTIFIER_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|guid|zip|postcode|nr)|id[\W_].*|index|level_0|key|#)|.*[a-z](Id|ID)"
)
_EXPECTED_TIES = 20


class IntegerRange(NamedTuple):
    """The minimum, the maximum and the number of a set of distinct integers."""

    lower: float
    upper: float
    size: int


def has_identifier_name(name: str) -> bool:
    """Return whether `name` marks a column as nominal, even if its values are numbers.

    >>> [has_identifier_name(name) for name in ("store_id", "PassengerId", "Paid")]
    [True, True, False]
    """
    return _IDENTIFIER_NAME.fullmatch(name) is not None


def find_integer_range(numbers: Array) -> IntegerRange | None:
    """Return the range of `numbers` if they are distinct integers, and otherwise None."""
    if not all(number.is_integer() for number in numbers[:MAX_LOW_CARDINALITY].tolist()):
        return None
    ordered = np.sort(numbers)
    if (ordered == np.rint(ordered)).all() and (ordered[1:] > ordered[:-1]).all():
        return IntegerRange(ordered[0], ordered[-1], len(ordered))
    return None


def are_row_numbers(ranges: Sequence[IntegerRange | None]) -> bool:
    """Return whether `ranges` are disjoint, and so dense that a continuous variable would have had ties.

    Among n values drawn from a range of r, about n² / 2r pairs are equal.

    >>> are_row_numbers([IntegerRange(1, 891, 891)]), are_row_numbers([IntegerRange(18_000, 250_000, 300)])
    (True, False)
    """
    ordered = sorted(integer_range for integer_range in ranges if integer_range is not None)
    if len(ordered) < len(ranges) or any(first.upper >= second.lower for first, second in pairwise(ordered)):
        return False
    size, width = sum(integer_range.size for integer_range in ordered), ordered[-1].upper - ordered[0].lower + 1
    return size > MAX_LOW_CARDINALITY and bool(size == width or size**2 / (2 * width) > _EXPECTED_TIES)


def is_free_text(state_count: int, row_count: float) -> bool:
    """Return whether a column of many states has fewer than two rows per state."""
    return state_count > MAX_LOW_CARDINALITY and state_count > row_count / 2
