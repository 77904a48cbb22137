"""Closed intervals, for identification bounds and confidence intervals, and the rule that reports bounds as a value."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Generic, Self

import numpy as np
from numpy.typing import NDArray

from causal.exceptions import NotIdentifiableError
from causal.formatting import format_number

_Array = NDArray[np.float64]

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    Endpoint = TypeVar("Endpoint", float, _Array, default=float)
else:  # `typing.TypeVar` accepts `default` only from Python 3.13.
    from typing import TypeVar

    Endpoint = TypeVar("Endpoint", float, _Array)

RELATIVE_TOLERANCE = 1e-3
"""A width below this fraction of the value is negligible."""

STANDARD_ERROR_TOLERANCE = 0.1
"""A width below this fraction of the value's standard error is negligible."""

ROUNDING_TOLERANCE = 1e-12
"""A width below this fraction of the operands' magnitude is floating-point rounding."""


@dataclass(frozen=True)
class Interval(Generic[Endpoint]):
    """The closed interval from `lower` to `upper`. It unpacks as that pair.

    `Interval` holds two floats. `Interval[Array]` holds one interval per element, with NaN where the quantity is
    undefined. If `lower is upper`, every element is a point, which callers use to skip the second computation.

    >>> print(Interval(0.4, 0.6), Interval.from_point(0.4), sep="; ")
    0.4 to 0.6; 0.4
    """

    lower: Endpoint
    upper: Endpoint

    def __post_init__(self) -> None:
        if not isinstance(self.lower, np.ndarray):
            object.__setattr__(self, "lower", float(self.lower))
            object.__setattr__(self, "upper", float(self.upper))

    @classmethod
    def from_point(cls, value: Endpoint) -> Self:
        """Return the interval that contains only `value`."""
        return cls(value, value)

    @property
    def width(self) -> Endpoint:
        return self.upper - self.lower

    @property
    def midpoint(self) -> Endpoint:
        return self.lower if self.lower is self.upper else (self.lower + self.upper) / 2

    @property
    def value(self: "Interval[float]") -> float | None:
        """The only value in the interval, or None if the endpoints differ."""
        return self.lower if self.lower == self.upper else None

    @property
    def bounds(self: "Interval[float]") -> tuple[float, float] | None:
        """The endpoints, or None if they are equal."""
        return None if self.lower == self.upper else (self.lower, self.upper)

    def require_value(self: "Interval[float]", quantity: str, advice: str = "") -> float:
        """Return `value`, or raise a NotIdentifiableError that names `quantity` if the endpoints differ."""
        if self.value is None:
            raise NotIdentifiableError(f"{quantity} is not determined: it lies in the range {self}. {advice}".strip())
        return self.value

    def collapse_if_negligible(self, standard_error: float | _Array = 0.0, *, scale: float | None = None) -> Self:
        """Replace the interval, or each element of it, by its midpoint if its width is negligible.

        A width is negligible if it is under a thousandth of the value, under a tenth of `standard_error`, or
        floating-point rounding.

        `scale` is the spread of the values that the quantity is computed from, such as 1 for a probability. It sets
        the size of rounding error near zero. It also caps "the value", so that a constant added to a utility cannot
        make bounds negligible.

        >>> print(Interval(0.4, 0.4002).collapse_if_negligible(), Interval(0.0001, 0.0003).collapse_if_negligible())
        0.4001 0.0001 to 0.0003
        >>> print(Interval(0.0001, 0.0003).collapse_if_negligible(standard_error=0.01))
        0.0002
        """
        is_point: Any = self.lower is self.upper or self.lower == self.upper
        if is_point if isinstance(is_point, bool) else is_point.all():
            return self
        with np.errstate(invalid="ignore"):
            is_negligible = self.width < _compute_tolerance(self, standard_error, scale)
            if not np.any(is_negligible):
                return self
            midpoint = self.midpoint
        # Indexing by () turns the zero-dimensional result for a scalar interval back into a scalar.
        endpoints: list[Any] = [np.where(is_negligible, midpoint, endpoint)[()] for endpoint in self]
        return replace(self, lower=endpoints[0], upper=endpoints[1])

    def __iter__(self) -> Iterator[Endpoint]:
        return iter((self.lower, self.upper))

    def __add__(self, other: "Interval[Endpoint]") -> "Interval[Endpoint]":
        return Interval(self.lower + other.lower, self.upper + other.upper)

    def __neg__(self) -> "Interval[Endpoint]":
        return Interval(-self.upper, -self.lower)

    def __sub__(self, other: "Interval[Endpoint]") -> "Interval[Endpoint]":
        return Interval(self.lower - other.upper, self.upper - other.lower)

    def __str__(self) -> str:
        if isinstance(self.lower, np.ndarray):
            return repr(self)
        return (
            format_number(self.lower)
            if self.lower == self.upper
            else f"{format_number(self.lower)} to {format_number(self.upper)}"
        )


def compute_hull(intervals: Iterable[Interval[Endpoint]]) -> Interval[Endpoint]:
    """Return the narrowest interval that contains all `intervals`, elementwise. NaN endpoints are ignored.

    >>> compute_hull([Interval(1, 2), Interval(4, 5)])
    Interval(lower=1.0, upper=5.0)
    """
    lowers, uppers = zip(*intervals, strict=True)
    return Interval(reduce(np.fmin, lowers), reduce(np.fmax, uppers))


def aggregate_over_graphs(
    intervals: Sequence[Interval[Endpoint]], standard_error: float | _Array = 0.0, *, scale: float | None = None
) -> tuple[Interval[Endpoint], bool]:
    """Return the hull of one interval per candidate graph, collapsed if negligible, and whether the graphs disagree.

    They disagree if an endpoint differs from the hull's by more than a negligible amount, or is NaN in only some
    graphs. `Interval.collapse_if_negligible` defines negligible, `standard_error` and `scale`.

    >>> aggregate_over_graphs([Interval.from_point(0.0002), Interval.from_point(0.0008)])
    (Interval(lower=0.0002, upper=0.0008), True)
    """
    if len(intervals) == 1:
        return intervals[0].collapse_if_negligible(standard_error, scale=scale), False
    hull = compute_hull(intervals)
    tolerance = _compute_tolerance(hull, standard_error, scale)
    with np.errstate(invalid="ignore"):
        graphs_disagree = any(
            np.any((abs(endpoints - extreme) > tolerance) | (np.isnan(endpoints) != np.isnan(extreme)))
            for endpoints, extreme in zip(map(np.array, zip(*intervals, strict=True)), hull, strict=True)
        )
    return hull.collapse_if_negligible(standard_error, scale=scale), graphs_disagree


def format_estimate(value: float | None, bounds: tuple[float, float] | None) -> str:
    """Format a result's pair of value and bounds fields."""
    if value is not None:
        return format_number(value)
    return "undefined" if bounds is None else str(Interval(*bounds))


def _compute_tolerance(interval: Interval[Endpoint], standard_error: float | _Array, scale: float | None) -> _Array:
    """Return the width below which a difference is negligible. An infinite endpoint contributes no magnitude."""
    magnitude = np.maximum(abs(interval.lower), abs(interval.upper))
    magnitude = np.where(np.isfinite(magnitude), magnitude, 0.0)
    relative = RELATIVE_TOLERANCE * (magnitude if scale is None else np.minimum(magnitude, scale))
    rounding = ROUNDING_TOLERANCE * np.maximum(magnitude, scale or 0.0)
    return np.asarray(np.fmax(np.maximum(relative, rounding), STANDARD_ERROR_TOLERANCE * standard_error))
