"""The adapter to SciPy's linear programming solver, whose slow import is deferred."""

import numpy as np
from numpy.typing import NDArray

from causal.exceptions import InvalidDataError, ResourceLimitError
from causal.factors.factor import Array

MAX_UNKNOWNS = 200_000
"""The maximum number of unknowns in one call to the solver."""

_TOLERANCES = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}


class InfeasibleProgramError(InvalidDataError):
    """A linear program has no feasible solution."""


def check_program_size(unknown_count: int, limit: int = MAX_UNKNOWNS) -> None:
    """Raise ResourceLimitError if `unknown_count` exceeds `limit`."""
    if unknown_count > limit:
        raise ResourceLimitError(
            f"These bounds require a linear program with more than {limit:,} unknowns, which is the limit. "
            "Use fewer counterfactual worlds or less evidence, or merge some states."
        )


def solve_linear_programs(
    objective: Array, matrix: Array, lower: Array, upper: Array, allowed: NDArray[np.bool_] | None = None
) -> Array:
    """Return, for each row of `objective`, the x ≥ 0 that maximizes objective·x subject to lower ≤ matrix·x ≤ upper.

    The programs share `matrix` and are solved as one block-diagonal program. x is zero where `allowed` is False.

    >>> objectives, totals = np.array([[1.0, 2.0], [2.0, 1.0]]), np.ones((2, 1))
    >>> solve_linear_programs(objectives, np.ones((1, 2)), totals, totals) + 0.0
    array([[0., 1.],
           [1., 0.]])
    """
    columns = np.flatnonzero(np.broadcast_to(True if allowed is None else allowed, objective.shape))
    check_program_size(len(columns))
    from scipy import sparse
    from scipy.optimize import linprog

    blocks = sparse.kron(sparse.eye_array(len(objective)), sparse.coo_array(matrix), format="csc")[:, columns].tocsr()
    # Each objective is normalized separately, so that a rare stratum is solved as precisely as a common one.
    costs = (-objective / np.maximum(np.abs(objective).max(axis=1, keepdims=True), 1e-300)).ravel()[columns]
    lower, upper = lower.ravel(), upper.ravel()
    is_equality, has_upper, has_lower = (
        lower == upper,
        (lower < upper) & np.isfinite(upper),
        (lower < upper) & np.isfinite(lower),
    )
    result = linprog(
        costs,
        A_ub=sparse.vstack([blocks[has_upper], -blocks[has_lower]]),
        b_ub=np.concatenate([upper[has_upper], -lower[has_lower]]),
        A_eq=blocks[is_equality],
        b_eq=lower[is_equality],
        method="highs-ds",
        options={**_TOLERANCES, "presolve": False},
    )
    if result.status != 0:
        raise InfeasibleProgramError(f"The linear program for these bounds is infeasible. {result.message}")
    solution = np.zeros(objective.size)
    solution[columns] = result.x
    return solution.reshape(objective.shape)
