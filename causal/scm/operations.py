"""The operations of an equation, vectorized over samples.

True is 1, false is 0, and any nonzero number is true. An undefined result is NaN and propagates, so it raises an
error when it reaches a variable, and is harmless in the branch of an `if` that is not taken.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from causal.factors.factor import Array
from causal.factors.variable import RELATIONS
from causal.formatting import format_number

_ROUNDING_TOLERANCE = 1e-14
_EVIDENCE_TOLERANCE = 1e-9


def _propagate_nan(result: Any, a: Array, b: Array) -> Array:
    return np.where(np.isnan(a - b), np.nan, result)


def _build_comparison(relation: str) -> Callable[[Array, Array], Array]:
    def compare_operands(a: Array, b: Array) -> Array:
        difference = np.subtract(a, b)
        is_tied = np.abs(difference) < np.minimum(_ROUNDING_TOLERANCE * np.abs(a), 0.5)
        return _propagate_nan(RELATIONS[relation](np.where(is_tied, 0.0, difference), 0), a, b)

    return compare_operands


def is_close(a: Any, b: Any) -> Any:
    """Return whether an observed and a computed value agree to nine digits, with no nonzero integer difference.

    >>> bool(is_close(0.3333333333, 1 / 3)), bool(is_close(1e12, 1e12 + 1))
    (True, False)
    """
    difference = np.abs(a - b)
    return (difference <= _EVIDENCE_TOLERANCE * np.minimum(np.abs(a), np.abs(b))) & (
        (difference == 0) | (difference != np.rint(difference))
    )


OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": lambda a, b: a / np.where(b == 0, np.nan, b),
    "**": lambda a, b: np.where(np.isfinite(a) & ~np.isnan(b) & ((a != 0) | (b >= 0)), np.power(a, b), np.nan),
    "exp": np.exp,
    "log": lambda a: np.log(np.where((a > 0) & (a < np.inf), a, np.nan)),
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "if": lambda condition, a, b: np.where(np.isnan(condition), np.nan, np.where(condition != 0, a, b)),
    "not": lambda a: 1 - np.abs(np.sign(a)),
    "and": lambda a, b: np.where((a == 0) | (b == 0), 0.0, _propagate_nan(1.0, a, b)),
    "or": lambda a, b: np.where((np.abs(a) > 0) | (np.abs(b) > 0), 1.0, _propagate_nan(0.0, a, b)),
    "xor": lambda a, b: _propagate_nan((a != 0) != (b != 0), a, b),
    "is_close": lambda a, b: _propagate_nan(is_close(a, b), a, b),
    "variable": lambda a: a,
    **{relation: _build_comparison(relation) for relation in RELATIONS},
}
BOOLEAN_OPERATIONS = frozenset([*RELATIONS, "not", "and", "or", "xor", "is_close"])
"""The operations whose result is 0 or 1."""

_ARITHMETIC_OPERATIONS = frozenset(["+", "-", "*", "/", "**", "exp", "log"])


def apply_operation(operation: str, operands: Sequence[Any], round_decimals: bool = False) -> Array:
    """Return the result of `operation`. `round_decimals` removes the rounding error from a short decimal.

    >>> float(apply_operation("+", [0.1, 0.2], round_decimals=True))
    0.3
    """
    with np.errstate(all="ignore"):
        result: Array = OPERATIONS[operation](*operands)
        if not round_decimals or operation not in _ARITHMETIC_OPERATIONS:
            return result
        scale = reduce(np.maximum, map(np.abs, operands if operation in ("+", "-") else [result]))
        rounded = np.rint(result * 1e10) / 1e10
        return (
            np.where((np.abs(rounded - result) < _ROUNDING_TOLERANCE * scale) & (np.abs(result) < 1e5), rounded, result)
            + 0.0
        )


def describe_domain_error(operation: str, operands: Sequence[float]) -> str:
    """Return a phrase for why `operation` has no finite result on the finite `operands`."""
    first, last = operands[0], operands[-1]
    if (operation == "/" and last == 0) or (operation == "**" and first == 0):
        return "divides by zero"
    if operation == "log":
        return f"takes the logarithm of {format_number(first)}, which is not positive"
    if operation == "**" and first < 0 and not float(last).is_integer():
        return f"raises the negative number {format_number(first)} to the power {format_number(last)}"
    return "overflows the floating-point range"
