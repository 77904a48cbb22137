"""Equal-frequency discretization of a continuous column.

Bin edges are weighted quantiles, rounded to the nearby number with the fewest digits. A point mass that would fill a
bin by itself, such as zero in a column of purchases, gets its own bin, and the other values share the remaining bins.
"""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from causal.dates import DateOrder, find_round_date, format_date
from causal.factors.factor import Array
from causal.factors.variable import Variable
from causal.syntax.identifiers import to_state_label
from structure.tables.dataset import MISSING_CODE, find_inclusive_edge
from structure.tables.deduplication import Codes, compute_run_lengths, get_code_dtype

DEFAULT_BINS = 4

_MIN_POINT_MASS = 0.25
_ROUNDING_TOLERANCE = 0.01
"""The fraction of a bin's rows that rounding an edge may move to the adjacent bin."""

_CANDIDATES_PER_BIN = 500
_BATCH_SIZE = 2**14


def count_distinct_values(numbers: Array, weights: Array | None) -> tuple[Array, Array]:
    """Return the sorted distinct values of `numbers`, without NaN, and the total weight of each."""
    if weights is None:
        # np.unique holds five arrays of this length at once.
        ordered = np.sort(numbers)
        ordered = ordered[: np.searchsorted(ordered, np.nan)]
        ordered += 0.0
        is_first = np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]
        count_type = np.min_scalar_type(len(ordered))
        if is_first.all():
            return ordered, np.broadcast_to(np.ones(1, count_type), len(ordered))
        ordered = ordered[is_first]
        return ordered, compute_run_lengths(is_first, count_type)
    is_observed = ~np.isnan(numbers)
    values, inverse = np.unique(numbers[is_observed], return_inverse=True)
    return values + 0.0, np.bincount(inverse, weights[is_observed]).astype(float)


def find_bin_edges(values: Array, weights: Array, bin_count: int, is_date: bool = False) -> tuple[float, ...]:
    """Return the lower edge of each bin except the first, given sorted distinct `values` and their `weights`.

    >>> find_bin_edges(np.arange(100.0), np.ones(100), 4)
    (25.0, 50.0, 75.0)
    """
    if len(values) <= bin_count:
        return tuple(values[1:].tolist())
    mode_index, round_edge = int(weights.argmax()), find_round_date if is_date else _find_round_number
    if weights[mode_index] < max(_MIN_POINT_MASS, 1 / bin_count) * weights.sum():
        return _find_quantile_edges(values, weights, bin_count, round_edge)
    # The upper edge is the next float, so that `revenue>0` falls between two bins.
    previous, mode, following = values[np.clip([mode_index - 1, mode_index, mode_index + 1], 0, len(values) - 1)]
    mode_edges = [mode] if mode_index else []
    if mode_index + 1 < len(values):
        mode_edges.append(round_edge(mode, following) if is_date else math.nextafter(mode, math.inf))
    other_values, other_weights = np.delete(values, mode_index), np.delete(weights, mode_index)
    other_edges = _find_quantile_edges(other_values, other_weights, bin_count - len(mode_edges), round_edge)
    return tuple(sorted({*map(float, mode_edges), *(edge for edge in other_edges if not previous < edge <= following)}))


def build_binned_variable(name: str, edges: Sequence[float], values: Array) -> Variable:
    """Return the variable with interior bin `edges`, whose states label the bins. `values` are sorted and distinct.

    >>> build_binned_variable("Age", (18, 65), np.arange(90.0)).states
    ('under 18', '18 to under 65', '65 and over')
    """
    if len(values) == len(edges) + 1 and values[1:].tolist() == list(edges):
        return Variable(name, tuple(map(_format_number, values.tolist())), tuple(edges))
    intervals = pairwise([-math.inf, *edges, math.inf])
    return Variable(
        name, tuple(_format_bin_label(lower, upper, float(values[0])) for lower, upper in intervals), tuple(edges)
    )


def build_date_variable(name: str, edges: Sequence[float], date_order: DateOrder) -> Variable:
    """Return the variable for dates binned at `edges`, which are in days since 1970-01-01.

    >>> build_date_variable("Day", (31, 59), "ymd").states
    ('before 1970-02-01', '1970-02-01 to before 1970-03-01', '1970-03-01 and later')
    """
    dates = list(map(format_date, edges))
    inner_states = [f"{start} to before {end}" for start, end in pairwise(dates)]
    states = (f"before {dates[0]}", *inner_states, f"{dates[-1]} and later") if dates else ("any",)
    return Variable(name, states, tuple(edges), date_order)


def assign_bins(numbers: Array, edges: Sequence[float]) -> Codes:
    """Return the bin index of each of `numbers`, or MISSING_CODE for NaN."""
    codes = np.zeros(len(numbers), get_code_dtype(len(edges) + 1))
    if len(edges) > 32:
        codes += np.searchsorted(edges, numbers, "right")
    else:
        for edge in edges:
            codes += numbers >= edge
    codes[np.isnan(numbers)] = MISSING_CODE
    return codes


def _find_quantile_edges(
    values: Array, weights: Array, bin_count: int, round_edge: Callable[[float, float], float]
) -> tuple[float, ...]:
    if bin_count < 2 or len(values) < 2:
        return ()
    cumulative = np.cumsum(weights, dtype=weights.dtype)
    total = float(weights.sum())
    # Candidate ranks are on a grid that is finer than the rounding of the edges.
    candidates = np.arange(min(len(values), _CANDIDATES_PER_BIN * bin_count))
    if len(values) > len(candidates):
        grid = np.linspace(0, 1, len(candidates))
        candidates = np.unique(_search_cdf(cumulative, total, grid).clip(max=len(values) - 1))
    # The inverted CDF. np.quantile normalizes the weights first, which moves a quantile at an exact tie by one rank.
    cdf = np.cumsum(np.diff(cumulative[candidates], prepend=0), dtype=float)
    indices = np.searchsorted(cdf, np.linspace(0, 100, bin_count + 1) / 100 * cdf[-1]).clip(max=len(cdf) - 1)
    ranks = np.unique(candidates[indices])[1:-1].clip(max=len(values) - 2)
    bounds = _search_cdf(
        cumulative, total, cumulative[ranks, None] / total + np.array([-1, 1]) * _ROUNDING_TOLERANCE / bin_count
    )
    edges = {}
    for rank, (lower, upper) in zip(ranks.tolist(), bounds.tolist(), strict=True):
        edge = round_edge(float(values[min(lower, rank)]), float(values[np.clip(upper, rank + 1, len(values) - 1)]))
        edges[int(np.searchsorted(values, edge))] = edge
    return tuple(sorted(edges.values()))


def _search_cdf(cumulative: Array, total: float, probabilities: Array) -> NDArray[np.intp]:
    """Return `np.searchsorted(cumulative / total, probabilities)`, dividing in batches to bound peak memory."""
    batches = (cumulative[start : start + _BATCH_SIZE] for start in range(0, len(cumulative), _BATCH_SIZE))
    indices: NDArray[np.intp] = np.sum([np.searchsorted(batch / total, probabilities) for batch in batches], axis=0)
    return indices


def _find_round_number(lower: float, upper: float) -> float:
    """Return the number with the fewest significant digits in the interval (`lower`, `upper`]."""
    exact_upper = Decimal(repr(upper))
    for power in range(Decimal(max(abs(lower), abs(upper))).adjusted() + 1, exact_upper.adjusted() - 17, -1):
        if (edge := float(math.floor(exact_upper.scaleb(-power)) * Decimal(10) ** power)) > lower:
            return edge
    return upper


def _format_number(number: float) -> str:
    return to_state_label(number) if abs(number) < 1e15 else repr(number)


def _format_bin_label(lower: float, upper: float, minimum: float) -> str:
    exclusive_lower, inclusive_upper = find_inclusive_edge(lower), find_inclusive_edge(upper)
    if math.nextafter(max(lower, minimum), math.inf) == upper:
        return _format_number(max(lower, minimum))
    start = _format_number(lower) if exclusive_lower is None else f"over {_format_number(exclusive_lower)}"
    end = f"under {_format_number(upper)}" if inclusive_upper is None else _format_number(inclusive_upper)
    if math.isinf(upper):
        return "any" if math.isinf(lower) else f"{start} and over" if exclusive_lower is None else start
    return f"{start} to {end}" if math.isfinite(lower) else end if inclusive_upper is None else f"up to {end}"
