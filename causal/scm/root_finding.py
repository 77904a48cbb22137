"""The roots of a function that has no closed-form inverse, such as `U + U**3`.

The function is evaluated on a fine grid over the range of the noise, and split into monotone segments. Each segment
contains at most one root, which bisection finds.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from causal.factors.factor import Array
from causal.scm.distributions import Normal, Uniform

_GRID_SIZE = 2**16 + 1
_NORMAL_RANGE = 12
"""In standard deviations on each side. A normal has a probability of 1e-32 beyond it."""
_MAX_SEGMENTS = 16


def find_roots(
    function: Callable[[Any], Any], prior: Normal | Uniform, target: Array
) -> tuple[list[tuple[Array, Array]], Any]:
    """Return each segment's root of `function` = `target` with the slope there, and a mask of where one may be missed.

    >>> roots, is_incomplete = find_roots(lambda u: u + u**3, Normal(0, 1), np.array(10.0))
    >>> [round(float(root), 9) for root, _ in roots], bool(is_incomplete)
    ([2.0], False)
    """
    if isinstance(prior, Uniform):
        grid = np.linspace(prior.low, prior.high, _GRID_SIZE)
    else:
        grid = np.linspace(prior.mean - _NORMAL_RANGE * prior.sd, prior.mean + _NORMAL_RANGE * prior.sd, _GRID_SIZE)
    values = function(grid)
    signs = np.nan_to_num(np.sign(np.diff(values)), nan=2)
    breakpoints = [0, *(np.flatnonzero(np.diff(signs)) + 1), len(signs)]
    if len(breakpoints) > _MAX_SEGMENTS + 1:
        return [], np.isfinite(target)
    roots, is_incomplete, has_root = [], np.zeros(np.shape(target), bool), np.zeros(np.shape(target), bool)
    for start, end in pairwise(breakpoints):
        # Two roots within one grid cell of an extremum cannot be distinguished from none.
        if start:
            local_range = np.ptp(values[start - 1 : start + 2])
            is_incomplete = is_incomplete | ((np.abs(target - values[start]) <= local_range) & (end - start > 1))
        if abs(signs[start]) == 1:
            root, slope = _bisect_segment(
                function, grid[start : end + 1], values[start : end + 1], signs[start], target
            )
            roots.append((root, slope))
            has_root = has_root | np.isfinite(root)
    return roots, is_incomplete | (~has_root & np.isfinite(target) & isinstance(prior, Normal))


def _bisect_segment(
    function: Callable[[Any], Any], grid: Array, values: Array, sign: float, target: Array
) -> tuple[Array, Array]:
    index = np.clip(np.searchsorted(sign * values, sign * target), 1, len(grid) - 1)
    lower, upper = grid[index - 1], grid[index]
    for _ in range(42):
        midpoint = (lower + upper) / 2
        is_below = sign * function(midpoint) < sign * target
        lower, upper = np.where(is_below, midpoint, lower), np.where(is_below, upper, midpoint)
    increment = values[index] - values[index - 1]
    # A jump or a pole also changes the sign, and is not a root.
    is_root = np.abs(function(upper) - target) <= 1e-6 * np.abs(increment) + 1e-14 * np.abs(target)
    return np.where(is_root, upper, np.nan), increment / (grid[1] - grid[0])
