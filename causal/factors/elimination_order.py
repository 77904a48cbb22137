"""Greedy elimination orders, and the limit on the size of an intermediate factor.

Eliminating a variable multiplies all factors that contain it, so the order determines the largest factor. The cheap
min-weight heuristic runs first. If its order is expensive, weighted min-fill, which is usually better, runs too.
"""

import heapq
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import combinations
from math import prod
from typing import NamedTuple

from causal.diagnostics import format_parameter
from causal.exceptions import ResourceLimitError

MAX_FACTOR_SIZE = 2**27
"""The maximum number of entries in one step of exact inference: 1 GiB of float64."""

_MIN_FILL_THRESHOLD = 2_000
"""The number of entries per variable above which the arithmetic costs more than the min-fill search."""

_Adjacency = dict[str, set[str]]
"""The interaction graph. Each variable is adjacent to itself."""


class _EliminationOrder(NamedTuple):
    variables: list[str]
    factor_sizes: list[int]


def find_elimination_order(
    scopes: Iterable[Collection[str]], sizes: Mapping[str, int], keep: Collection[str]
) -> list[str]:
    """Return an elimination order of the variables outside `keep`. Raises ResourceLimitError if a factor is too large.

    >>> find_elimination_order(["AB", "BC", "CD"], dict.fromkeys("ABCD", 2), keep="D")
    ['A', 'B', 'C']
    """
    adjacency: _Adjacency = {name: set() for name in sizes}
    for scope in scopes:
        for name in scope:
            adjacency[name].update(scope)

    def compute_size(name: str, adjacency: _Adjacency) -> int:
        return prod([sizes[neighbor] for neighbor in adjacency[name]])

    def compute_fill(name: str, adjacency: _Adjacency) -> tuple[int, int]:
        if (size := compute_size(name, adjacency)) > MAX_FACTOR_SIZE:
            return size, size
        return sum([sizes[a] * sizes[b] for a, b in combinations(adjacency[name], 2) if b not in adjacency[a]]), size

    best = _find_greedy_order(adjacency, keep, compute_size, compute_size)
    if sum(best.factor_sizes) > _MIN_FILL_THRESHOLD * len(sizes):
        min_fill_order = _find_greedy_order(adjacency, keep, compute_fill, compute_size)
        best = min(best, min_fill_order, key=lambda order: sum(order.factor_sizes))
    check_factor_size(max([*best.factor_sizes, prod([sizes[name] for name in keep])]))
    return best.variables


def check_factor_size(entry_count: int) -> None:
    """Raise ResourceLimitError if `entry_count` exceeds MAX_FACTOR_SIZE."""
    if entry_count > MAX_FACTOR_SIZE:
        raise ResourceLimitError(
            f"Variable elimination requires a factor with more than {MAX_FACTOR_SIZE:,} entries, which is the limit. "
            f"Query fewer variables at once, or sample by using ask with {format_parameter('method', 'weighting')}."
        )


def _find_greedy_order(
    adjacency: _Adjacency,
    keep: Collection[str],
    compute_cost: Callable[[str, _Adjacency], object],
    compute_size: Callable[[str, _Adjacency], int],
) -> _EliminationOrder:
    """Eliminate the variable of lowest cost repeatedly. The order ends early at a factor that is too large."""
    adjacency = {name: neighbors.copy() for name, neighbors in adjacency.items()}
    costs = {name: compute_cost(name, adjacency) for name in adjacency if name not in keep}
    heap = [(cost, name) for name, cost in costs.items()]
    heapq.heapify(heap)
    order = _EliminationOrder([], [])
    while costs:
        cost, name = heapq.heappop(heap)
        if costs.get(name) != cost:
            continue
        order.variables.append(name)
        order.factor_sizes.append(compute_size(name, adjacency))
        if order.factor_sizes[-1] > MAX_FACTOR_SIZE:
            break
        del costs[name]
        neighbors = adjacency.pop(name)
        neighbors.discard(name)
        for neighbor in neighbors:
            adjacency[neighbor] |= neighbors
            adjacency[neighbor].discard(name)
        for neighbor in neighbors:
            if neighbor in costs and costs[neighbor] != (cost := compute_cost(neighbor, adjacency)):
                costs[neighbor] = cost
                heapq.heappush(heap, (cost, neighbor))
    return order
