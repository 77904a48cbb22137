"""Sum-product variable elimination: the kernel of all exact inference.

A probability is a sum of products of factors. Each sum is moved as far inward as possible, so the joint distribution
is never built. A contraction plan depends only on the scopes and shapes of the factors, and is cached.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from math import inf, prod
from string import ascii_letters
from typing import NamedTuple, cast

import numpy as np

from causal.factors.elimination_order import find_elimination_order
from causal.factors.factor import Array, Factor

_LETTERS = "".join(sorted(ascii_letters))
_MAX_OPERANDS = 12
_NEAR_UNDERFLOW = 1e-200

_ORDER_SEARCH_THRESHOLD = 300
"""The number of entries per variable above which a plan justifies the search for a good elimination order."""

_MATMUL_THRESHOLD = 30_000
"""The number of entries from which a step is faster as a sequence of matrix products."""

Scope = tuple[str, ...]


class ContractionStep(NamedTuple):
    """One einsum call: multiply the arrays at the indices `inputs`, and sum out the variables outside `scope`."""

    inputs: Sequence[int]
    scope: Scope
    subscripts: str
    entry_count: int


class ContractionPlan(NamedTuple):
    """A sequence of `steps`. `scopes` has the scope of each input factor, and then that of each step's output."""

    scopes: tuple[Scope, ...]
    steps: Sequence[ContractionStep]


def contract_factors(factors: Sequence[Factor], keep: Sequence[str]) -> Array:
    """Return the product of `factors`, summed over all variables outside `keep`, with its axes in the order of `keep`.

    A variable of `keep` that no factor contains gets an axis of length 1.

    >>> stress, vaping = np.array([0.3, 0.7]), np.array([[0.8, 0.2], [0.3, 0.7]])
    >>> contract_factors([Factor(("S",), stress), Factor(("S", "V"), vaping)], ["V"])
    array([0.45, 0.55])
    """
    plan = plan_contraction(factors, keep)
    values = execute_plan(plan, [factor.values for factor in factors], execute_step)
    return Factor(plan.scopes[-1], values).align_axes(keep)


def contract_scaled(factors: Sequence[Factor], keep: Sequence[str], batch_axis_count: int = 0) -> tuple[Array, Array]:
    """Return `contract_factors` as values and the logarithm of their scale, using log space if they would underflow.

    Each index into the first `batch_axis_count` axes has its own scale.
    """
    values = contract_factors(factors, keep)
    inner_axes = tuple(range(batch_axis_count, len(keep)))
    if (values.max(axis=inner_axes).min() if batch_axis_count else values.max()) > _NEAR_UNDERFLOW:
        return values, np.zeros(values.shape[:batch_axis_count])
    plan = plan_contraction(factors, keep)
    with np.errstate(divide="ignore"):
        log_values = execute_plan(plan, [np.log(factor.values) for factor in factors], _execute_log_step)
    log_values = Factor(plan.scopes[-1], log_values).align_axes(keep)
    log_scale = np.nan_to_num(log_values.max(axis=inner_axes, keepdims=True), neginf=0.0)
    return np.exp(log_values - log_scale), log_scale.reshape(values.shape[:batch_axis_count])


def plan_contraction(factors: Sequence[Factor], keep: Sequence[str]) -> ContractionPlan:
    """Return the plan for `contract_factors`. Raises ResourceLimitError if a step would be too large."""
    scopes, shapes = [factor.variables for factor in factors], [factor.values.shape for factor in factors]
    return _build_plan(tuple(scopes), tuple(shapes), tuple(keep))


def execute_plan(
    plan: ContractionPlan, arrays: list[Array], operation: Callable[[ContractionStep, list[Array]], Array]
) -> Array:
    """Return the output of the last step of `plan`. Each intermediate array is released once it has been used."""
    live_arrays = dict(enumerate(arrays))
    for output_index, step in enumerate(plan.steps, start=len(arrays)):
        live_arrays[output_index] = operation(step, [live_arrays.pop(index) for index in step.inputs])
    return live_arrays.popitem()[1]


def execute_step(step: ContractionStep, operands: list[Array]) -> Array:
    """Return the sum-product of `operands` that `step` specifies."""
    if not operands:
        return np.ones(())
    if step.entry_count < _MATMUL_THRESHOLD or len(operands) == 1:
        return cast(Array, np.einsum(step.subscripts, *operands))
    return cast(Array, np.einsum(step.subscripts, *operands, optimize=("greedy", step.entry_count)))


def format_subscripts(inputs: Sequence[Sequence[str]], output: Sequence[str]) -> str:
    """Return the einsum subscripts that contract the scopes `inputs` to the scope `output`."""
    letters = dict(zip(dict.fromkeys([name for scope in inputs for name in scope]), ascii_letters, strict=False))
    terms = ["".join([letters[name] for name in scope]) for scope in (*inputs, output)]
    return f"{','.join(terms[:-1])}->{terms[-1]}"


def _execute_log_step(step: ContractionStep, operands: list[Array]) -> Array:
    inputs, output = step.subscripts.split("->")
    axes = list(dict.fromkeys(output + inputs.replace(",", "")))
    factors = map(Factor, map(tuple, inputs.split(",")), operands)
    total = reduce(np.add, [factor.align_axes(axes) for factor in factors], np.zeros(()))
    return np.asarray(np.logaddexp.reduce(total.reshape(*total.shape[: len(output)], -1), axis=-1))


@lru_cache(maxsize=256)
def _build_plan(scopes: tuple[Scope, ...], shapes: tuple[tuple[int, ...], ...], keep: Scope) -> ContractionPlan:
    """Try a static order first: most queries are so small that a greedy search would cost more than it saves."""
    sizes: dict[str, int] = {}
    neighbor_weights: dict[str, int] = {}
    for scope, shape in zip(scopes, shapes, strict=True):
        entry_count = prod(shape)
        for name, size in zip(scope, shape, strict=True):
            sizes[name] = size
            neighbor_weights[name] = neighbor_weights.get(name, 1) * (entry_count // size)
    outputs = [name for name in keep if name in sizes]
    static_order = sorted([name for name in sizes if name not in outputs], key=neighbor_weights.__getitem__)
    return _plan_buckets(scopes, sizes, static_order, outputs, _ORDER_SEARCH_THRESHOLD * len(sizes)) or cast(
        ContractionPlan, _plan_buckets(scopes, sizes, find_elimination_order(scopes, sizes, outputs), outputs, inf)
    )


def _plan_buckets(
    scopes: Sequence[Scope], sizes: dict[str, int], order: list[str], outputs: list[str], entry_budget: float
) -> ContractionPlan | None:
    """Return the plan of bucket elimination in `order`, or None if its entries exceed `entry_budget` in all.

    Each variable is encoded as a one-character symbol, and a scope as a string. Symbols sort in elimination order, so
    the bucket of a scope is its minimum.
    """
    names = [*order, *outputs]
    symbols = _LETTERS[: len(names)] + "".join(map(chr, range(256, 256 + len(names) - len(_LETTERS))))
    get_symbol = dict(zip(names, symbols, strict=True)).__getitem__
    get_name = dict(zip(symbols, names, strict=True)).__getitem__
    get_size = dict(zip(symbols, map(sizes.__getitem__, names), strict=True)).__getitem__
    terms = ["".join(map(get_symbol, scope)) for scope in scopes]
    buckets: dict[str, list[int]] = {symbol: [] for symbol in symbols[: len(order)]}
    final_bucket: list[int] = []
    for index, term in enumerate(terms):
        buckets.get(term and min(term), final_bucket).append(index)
    steps: list[ContractionStep] = []
    for symbol, bucket in [*buckets.items(), ("", final_bucket)]:
        while True:
            inputs, bucket = bucket[:_MAX_OPERANDS], bucket[_MAX_OPERANDS:]
            operands = [terms[index] for index in inputs]
            union = "".join(dict.fromkeys("".join(operands)))
            entry_count = prod(map(get_size, union))
            if (entry_budget := entry_budget - entry_count) < 0:
                return None
            output = union if bucket else union.replace(symbol, "")
            terms.append(output)
            subscripts = f"{','.join(operands)}->{output}" if union.isascii() else format_subscripts(operands, output)
            steps.append(ContractionStep(inputs, tuple(map(get_name, output)), subscripts, entry_count))
            if not bucket:
                break
            bucket.append(len(terms) - 1)
        if symbol:
            buckets.get(output and min(output), final_bucket).append(len(terms) - 1)
    return ContractionPlan((*scopes, *[step.scope for step in steps]), steps)
