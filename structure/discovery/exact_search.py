"""Exact structure search by dynamic programming over subsets (Silander and Myllymäki, 2006).

Every DAG on a set of variables has a sink, which takes its optimal parents from the other variables. The optimal DAG on
a set therefore follows from those on its subsets with one variable fewer. Time and memory are exponential.
"""

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array
from structure.discovery.search_constraints import SearchConstraints
from structure.scores.base import Score, mask_to_indices

MAX_EXACT_VARIABLES = 20
MAX_EXACT_WORK = 3e10
"""In array elements processed; about one minute."""


def estimate_exact_search_work(score: Score, constraints: SearchConstraints) -> float:
    """Return the approximate number of array elements that an exact search would process."""
    variable_count = len(score.names)
    return (
        score.estimate_exhaustive_work(constraints.max_parents) + 2 * variable_count**2 * 2**variable_count
        if variable_count <= MAX_EXACT_VARIABLES
        else np.inf
    )


def run_exact_search(score: Score, constraints: SearchConstraints) -> list[int]:
    """Return each variable's parent mask in the highest-scoring DAG."""
    variable_count = len(score.names)
    if estimate_exact_search_work(score, constraints) > MAX_EXACT_WORK:
        raise ResourceLimitError(
            f"Exact search on {variable_count} variables exceeds its limit, which is {MAX_EXACT_VARIABLES} "
            "variables, and fewer with many distinct rows or any missing values. Use the default method, or "
            f"select {format_parameter('columns')}."
        )
    masks = np.arange(2**variable_count)
    set_sizes = np.bitwise_count(masks)
    best_scores = []
    for child, scores in enumerate(
        score.score_all_families(max(constraints.max_parents, *map(int.bit_count, constraints.required)))
    ):
        required, excluded = constraints.required[child], constraints.forbidden[child] | 1 << child
        is_legal = (masks & (required | excluded) == required) & (
            set_sizes <= max(constraints.max_parents, required.bit_count())
        )
        best_scores.append(_maximize_over_subsets(np.where(is_legal, scores, -np.inf)))

    total_scores = np.zeros(len(masks))
    sinks = np.zeros(len(masks), dtype=np.int8)
    for set_size in range(1, variable_count + 1):
        layer = np.flatnonzero(set_sizes == set_size)
        scores_by_sink = np.full((variable_count, len(layer)), -np.inf)
        for child, earlier in enumerate(constraints.earlier):
            is_feasible = layer & (earlier | 1 << child) == earlier | 1 << child
            subsets = layer[is_feasible] ^ 1 << child
            scores_by_sink[child, is_feasible] = total_scores[subsets] + best_scores[child][subsets]
        total_scores[layer] = scores_by_sink.max(axis=0)
        sinks[layer] = (scores_by_sink >= total_scores[layer] - score.tolerance).argmax(axis=0)

    parents, remaining = [0] * variable_count, len(masks) - 1
    while remaining:
        child = int(sinks[remaining])
        remaining ^= 1 << child
        parents[child] = _find_minimal_parents(best_scores[child], remaining, score.tolerance)
    return parents


def _maximize_over_subsets(scores: Array) -> Array:
    """Replace each set's score, in place, by the maximum over its subsets."""
    for index in range(len(scores).bit_length() - 1):
        halves = scores.reshape(-1, 2, 1 << index)
        np.maximum(halves[:, 0], halves[:, 1], out=halves[:, 1])
    return scores


def _find_minimal_parents(best_scores: Array, candidates: int, tolerance: float) -> int:
    """Return a minimal subset of `candidates` that attains their best score."""
    threshold = best_scores[candidates] - tolerance
    for index in mask_to_indices(candidates):
        if best_scores[candidates ^ 1 << index] >= threshold:
            candidates ^= 1 << index
    return candidates
