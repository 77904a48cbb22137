"""Solves one linear program for many right-hand sides, as strata and bootstrap replicates require.

By complementary slackness, a feasible solution on the support of an optimum is optimal for any right-hand side. The
supports are therefore cached per objective, and the solver runs only if none of them gives a feasible solution.
"""

from collections import deque
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from causal.bounds.linear_program import solve_linear_programs
from causal.factors.factor import Array

_MAX_CACHED_CONSTRAINTS = 100
"""The maximum number of constraints for which a pseudoinverse is cheaper than the solver."""

_FEASIBILITY_TOLERANCE = 1e-11

Supports = deque[tuple[NDArray[np.intp], Array]]


class SupportCachingSolver:
    """Maximizes objective·x subject to matrix·x = right_side and x ≥ 0, for each row of both arrays.

    >>> SupportCachingSolver(np.ones((1, 2))).solve(np.array([[1.0, 2.0]] * 2), np.array([[1.0], [3.0]])).round(9)
    array([[0., 1.],
           [0., 3.]])
    """

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix
        self._supports = lru_cache(maxsize=128)(lambda objective: Supports(maxlen=32))

    def solve(self, objectives: Array, right_sides: Array) -> Array:
        if len(self.matrix) > _MAX_CACHED_CONSTRAINTS:
            return solve_linear_programs(objectives, self.matrix, right_sides, right_sides)
        normalized = (objectives / np.maximum(np.abs(objectives).max(axis=1, keepdims=True), 1e-300)).round(12) + 0.0
        cached_supports = [self._supports(objective.tobytes()) for objective in normalized]
        solutions = [
            self._solve_on_supports(supports, right_side)
            for supports, right_side in zip(cached_supports, right_sides, strict=True)
        ]
        if misses := [index for index, solution in enumerate(solutions) if solution is None]:
            for index, solution in zip(
                misses,
                solve_linear_programs(objectives[misses], self.matrix, right_sides[misses], right_sides[misses]),
                strict=True,
            ):
                support = np.flatnonzero(solution > 0)
                cached_supports[index].append((support, np.linalg.pinv(self.matrix[:, support]).astype(float)))
                # Recomputing from the support makes the result identical for a cache hit and a cache miss.
                recomputed = self._solve_on_supports(cached_supports[index], right_sides[index])
                solutions[index] = solution if recomputed is None else recomputed
        return np.array(solutions)

    def _solve_on_supports(self, supports: Supports, right_side: Array) -> Array | None:
        for support, inverse in tuple(supports):
            values = inverse @ right_side
            if (
                values.min() > -_FEASIBILITY_TOLERANCE
                and np.abs(self.matrix[:, support] @ values - right_side).max() < _FEASIBILITY_TOLERANCE
            ):
                solution = np.zeros(self.matrix.shape[1])
                solution[support] = np.maximum(values, 0)
                return solution
        return None
