"""The record of one comparison with a library, and the reduction of a failing input to a minimal one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

ItemT = TypeVar("ItemT")


@dataclass(frozen=True)
class Comparison:
    """One of our results against a library's. The field names are keys of the JSON output.

    Attributes:
        check: "effect", "inference", "decision" or "structure".
        subject: The quantity that was compared.
        library: The library, or "enumeration".
        difference: The largest absolute difference of the numbers, or the number of discrete results that differ.
        tolerance: The largest `difference` that needs no explanation.
        agrees: Whether `difference` is within `tolerance`, or is a documented difference.
        counterexample: A minimal query whose results differ, with both results.
        explanation: The cause of the difference, if it is known.
    """

    check: str
    subject: str
    library: str
    difference: float
    tolerance: float
    agrees: bool
    counterexample: str | None = None
    explanation: str | None = None


class CheckReport(NamedTuple):
    """The comparisons of one check, its notes, and the reason for each comparison that was skipped."""

    comparisons: list[Comparison]
    notes: list[str]
    skipped: dict[str, str]


def shrink_counterexample(items: Sequence[ItemT], is_failing: Callable[[Sequence[ItemT]], bool]) -> Sequence[ItemT]:
    """Return a failing subsequence of the failing `items` from which no single item can be removed.

    >>> shrink_counterexample([1, 2, 3, 4], lambda items: sum(items) >= 6)
    [3, 4]
    """
    for index in range(len(items)):
        if is_failing(subset := [*items[:index], *items[index + 1 :]]):
            return shrink_counterexample(subset, is_failing)
    return items
