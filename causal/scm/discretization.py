"""Exact discretization of continuous noise that is only compared with thresholds.

In `H = U < 0.1 + 0.5*V`, only the interval of U matters: below 0.1, above 0.6 or in between. Replacing U by one value
from each interval, with the interval's probability, changes no result.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise

import numpy as np

from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array
from causal.scm.affine import compute_affine_form
from causal.scm.computation_graph import NodeValues
from causal.scm.distributions import Categorical, NoiseDistribution
from causal.scm.operations import BOOLEAN_OPERATIONS, apply_operation
from causal.scm.parallel_worlds import ParallelWorlds

MAX_THRESHOLDS = 4096


def discretize_noise(
    worlds: ParallelWorlds, outputs: Collection[int], columns: NodeValues | None = None
) -> dict[int, tuple[Array, Array]] | None:
    """Return values and probabilities for each noise ancestor of `outputs`, or None if no finite set is exact."""
    if not worlds.continuous_nodes.isdisjoint(outputs):
        return None
    thresholds: dict[int, list[Array]] = {node: [] for node in worlds.find_noise_ancestors(outputs)}
    for margin in iter_thresholded_nodes(worlds, outputs):
        constant, weights = compute_affine_form(worlds, margin, keep_discrete=True)
        continuous = [node for node in weights if node in worlds.continuous_nodes]
        if len(continuous) > 1 or (continuous and continuous[0] not in thresholds):
            return None
        for noise in continuous:
            offsets = np.array([constant])
            for atom in weights.keys() - {noise}:
                support = _bound_support(worlds, atom, columns or {})
                offsets = _apply_to_product("+", [offsets, weights[atom] * support])
            thresholds[noise].append(-offsets / weights[noise])
    return {node: _partition_support(worlds.get_distribution(node), arrays) for node, arrays in thresholds.items()}


def iter_thresholded_nodes(worlds: ParallelWorlds, outputs: Iterable[int]) -> Iterator[int]:
    """Yield the continuous nodes whose sign an ancestor of `outputs` tests. A comparison yields its difference."""
    for node in worlds.find_ancestral_set(outputs):
        operation, operands, _ = worlds.nodes[node]
        if operation in ("if", "not", "and", "or", "xor"):
            yield from worlds.continuous_nodes.intersection(operands[:1] if operation == "if" else operands)
        elif operation in BOOLEAN_OPERATIONS and not worlds.continuous_nodes.isdisjoint(operands):
            yield worlds.add_operation("-", *operands)


def _bound_support(worlds: ParallelWorlds, output: int, columns: NodeValues) -> Array:
    """Return a superset of the values of the discrete node `output`."""
    tests = {node for node in worlds.find_ancestral_set([output]) if worlds.nodes[node].operation in BOOLEAN_OPERATIONS}
    supports: dict[int, Array] = {}
    for node in worlds.find_ancestral_set([output], stop=tests):
        operation, operands, _ = worlds.nodes[node]
        if node in worlds.constants:
            supports[node] = np.array([worlds.constants[node]])
        elif node in columns:
            supports[node] = np.unique(columns[node])
        elif operation in BOOLEAN_OPERATIONS or node in worlds.continuous_nodes:
            supports[node] = np.array([0.0, 1.0])
        elif operation == "noise" and isinstance(distribution := worlds.get_distribution(node), Categorical):
            supports[node] = distribution.values
        else:
            supports[node] = _apply_to_product(operation, [supports[operand] for operand in operands])
    return supports[output]


def _apply_to_product(operation: str, operands: list[Array]) -> Array:
    """Return the distinct results of `operation` over the Cartesian product of `operands`."""
    if math.prod(map(len, operands)) > MAX_THRESHOLDS * 16:
        raise _build_limit_error()
    return np.unique(apply_operation(operation, np.ix_(*operands), round_decimals=True))


def _partition_support(distribution: NoiseDistribution, threshold_arrays: list[Array]) -> tuple[Array, Array]:
    """Return a representative and the probability of each interval between the thresholds."""
    if isinstance(distribution, Categorical):
        return distribution.values, np.array(distribution.probabilities)
    thresholds = np.unique(np.concatenate([[], *threshold_arrays]))
    thresholds = thresholds[distribution.is_in_support(thresholds)]
    thresholds = thresholds[np.diff(thresholds, prepend=-np.inf) > 1e-13 * np.abs(thresholds)]
    if len(thresholds) > MAX_THRESHOLDS:
        raise _build_limit_error()
    intervals = pairwise([-math.inf, *thresholds, math.inf])
    probabilities = np.array([distribution.compute_interval_probability(*interval) for interval in intervals])
    edges = np.concatenate([thresholds[:1] - distribution.sd, thresholds, thresholds[-1:] + distribution.sd])
    values = (edges[:-1] + edges[1:]) / 2 if len(thresholds) else np.array([distribution.mean])
    return values[probabilities > 0], probabilities[probabilities > 0]


def _build_limit_error() -> ResourceLimitError:
    return ResourceLimitError(
        f"A noise term is compared with more than {MAX_THRESHOLDS:,} thresholds, which is the limit."
    )
