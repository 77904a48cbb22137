"""Optimal couplings of one unit's responses to several parent configurations.

Each configuration is a CPT row, which is the marginal of one response. A coupling is a joint distribution with those
marginals, so the optimum solves a transport problem. For two responses and a rank-one objective, such as the
conjunction of two events, the comonotone coupling is optimal. Other cases are solved as linear programs.
"""

import numpy as np

from causal.bounds.linear_program import check_program_size, solve_linear_programs
from causal.bounds.response_functions import IndexArray, Mask, enumerate_response_functions
from causal.factors.factor import Array


def maximize_over_couplings(
    objective: Array, cpt: Array, rows: IndexArray, allowed: Mask | None, max_unknowns: int
) -> Array:
    """Return the maximum expected `objective` for each problem of a batch.

    A problem selects `rows` of `cpt` and has a coefficient for each response function. Equal rows get equal responses,
    and a row of zeros is unconstrained. `allowed` masks the functions. `max_unknowns` limits the linear program.

    >>> agreement, cpt = np.array([[1.0, 0.0, 0.0, 1.0]]), np.array([[0.5, 0.5], [0.25, 0.75]])
    >>> maximize_over_couplings(agreement, cpt, np.array([[0, 1]]), None, max_unknowns=0)
    array([0.75])
    """
    maxima, unsolved = np.zeros(len(objective)), np.flatnonzero(objective.any(axis=1))
    if allowed is None and rows.shape[1] <= 2:
        state_count, first_rows, last_rows = cpt.shape[1], rows[unsolved, 0], rows[unsolved, -1]
        if rows.shape[1] == 2:
            pairwise = objective[unsolved].reshape(-1, state_count, state_count)
        else:
            pairwise = objective[unsolved, :, None] * np.eye(state_count)
        maxima[unsolved] = _maximize_pair(pairwise, cpt[first_rows], cpt[last_rows], first_rows == last_rows)
        unsolved = unsolved[np.isnan(maxima[unsolved])]
    if len(unsolved):
        maxima[unsolved] = _maximize_by_linear_program(objective[unsolved], cpt, rows[unsolved], allowed, max_unknowns)
    return maxima


def _maximize_pair(objective: Array, first: Array, second: Array, is_same_row: Mask) -> Array:
    """Return the maximum for the two-response problems that have a closed form, and NaN for the others."""
    diagonal = np.einsum("bii->bi", objective)
    has_first, has_second = first.any(axis=1), second.any(axis=1)
    maxima: Array = np.select(
        [is_same_row & has_first, is_same_row, has_first & has_second, has_first, has_second],
        [
            (diagonal * first).sum(axis=1),
            diagonal.max(axis=1),
            _evaluate_comonotone_coupling(objective, first, second),
            (objective.max(axis=2) * first).sum(axis=1),
            (objective.max(axis=1) * second).sum(axis=1),
        ],
        objective.max(axis=(1, 2)),
    )
    return maxima


def _evaluate_comonotone_coupling(objective: Array, first: Array, second: Array) -> Array:
    """Return the Fréchet-Hoeffding maximum if the objective is a(i)·b(j) plus additive terms, and otherwise NaN."""
    batch_indices, state_count = np.arange(len(objective)), objective.shape[1]
    interaction = objective - objective[:, :1] - objective[:, :, :1] + objective[:, :1, :1]
    i, j = np.divmod(np.abs(interaction).reshape(len(objective), state_count * state_count).argmax(axis=1), state_count)
    pivot = interaction[batch_indices, i, j]
    row_scores, column_scores = (
        interaction[batch_indices, :, j],
        interaction[batch_indices, i] / np.where(pivot == 0, 1, pivot)[:, None],
    )
    is_rank_one = np.abs(interaction - row_scores[:, :, None] * column_scores[:, None]).max(
        axis=(1, 2)
    ) <= 1e-12 * np.abs(objective).max(axis=(1, 2))
    first_cdf, second_cdf = _compute_sorted_cdf(first, row_scores), _compute_sorted_cdf(second, column_scores)
    overlap = np.minimum(first_cdf[:, :, None], second_cdf[:, None]) - np.maximum(
        (first_cdf - first)[:, :, None], (second_cdf - second)[:, None]
    )
    return np.where(is_rank_one, (objective * np.maximum(overlap, 0)).sum(axis=(1, 2)), np.nan)


def _compute_sorted_cdf(probabilities: Array, key: Array) -> Array:
    """Return the cumulative probability at each state, with the states ordered by `key`."""
    order = np.argsort(key, axis=1)
    return np.take_along_axis(
        np.take_along_axis(probabilities, order, axis=1).cumsum(axis=1), order.argsort(axis=1), axis=1
    )


def _maximize_by_linear_program(
    objective: Array, cpt: Array, rows: IndexArray, allowed: Mask | None, max_unknowns: int
) -> Array:
    configuration_count, state_count = rows.shape[1], cpt.shape[1]
    functions = enumerate_response_functions(state_count, configuration_count)
    if allowed is not None:
        functions, objective = functions[:, allowed], objective[:, allowed]
    check_program_size(objective.size, max_unknowns)
    is_consistent = np.ones(objective.shape, bool)
    for first_index, second_index in zip(*np.triu_indices(configuration_count, 1), strict=True):
        is_consistent &= (rows[:, first_index] != rows[:, second_index])[:, None] | (
            functions[first_index] == functions[second_index]
        )
    # The constraint for the last state of each row is implied by the others and by the total.
    marginals = (functions[:, None] == np.arange(state_count - 1)[:, None]).reshape(-1, functions.shape[1])
    lower = cpt[rows][..., :-1]
    upper = np.where(cpt[rows].any(axis=-1, keepdims=True), lower, np.inf)
    total = np.ones((len(objective), 1))
    right_sides = [np.hstack([endpoint.reshape(len(objective), -1), total]) for endpoint in (lower, upper)]
    couplings = solve_linear_programs(
        objective, np.vstack([marginals, np.ones(functions.shape[1])]), right_sides[0], right_sides[1], is_consistent
    )
    return np.asarray((objective * couplings).sum(axis=1))
