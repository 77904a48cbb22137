"""All marginals from one variable elimination, by reverse-mode differentiation of its plan.

The partition function is linear in each factor. A factor times the gradient of the partition function with respect to
it is therefore the unnormalized marginal over its scope, and one backward pass gives that for all factors.
"""

from collections.abc import Sequence

import numpy as np

from causal.factors.elimination_order import check_factor_size
from causal.factors.factor import Array, Factor
from causal.factors.variable_elimination import ContractionStep, execute_step, format_subscripts, plan_contraction

LOG_NEAR_UNDERFLOW = -460.0
"""Below this log partition function, an intermediate entry that underflowed may have affected the result."""


@np.errstate(over="ignore", invalid="ignore")  # Either can only follow an underflow, which the total shows.
def compute_factor_marginals(
    factors: Sequence[Factor], by: Sequence[str] = (), case_weights: Factor | None = None
) -> tuple[list[Factor], float]:
    """Return the normalized marginal over `by` and the scope of each factor, and the log partition function.

    The axes of `by` come first, and have length 1 if no factor contains them. `case_weights` has one axis, which
    indexes independent cases. Each case is then normalized separately, and both results are weighted sums over cases.

    >>> prior, likelihood = np.array([0.3, 0.7]), np.array([0.2, 0.7])
    >>> compute_factor_marginals([Factor(("S",), prior), Factor(("S",), likelihood)])[0][0].values.round(3)
    array([0.109, 0.891])
    """
    case_axes, weights = case_weights or ((), np.ones(()))
    plan = plan_contraction(factors, (*by, *case_axes))
    check_factor_size(sum(step.entry_count for step in plan.steps))
    arrays = [factor.values for factor in factors]
    scales: list[Array] = []
    log_total = 0.0
    for step in plan.steps:
        output = execute_step(step, [arrays[index] for index in step.inputs])
        scales.append(_compute_case_norms(Factor(step.scope, output), case_axes))
        arrays.append(output / scales[-1])
        log_total += float((np.log(scales[-1]).ravel() * weights).sum())

    final_scope = plan.scopes[-1]
    final_gradient = np.broadcast_to(Factor(case_axes, weights).align_axes(final_scope), arrays[-1].shape)
    gradients = {len(arrays) - 1: Factor(final_scope, final_gradient)}
    for output_index, step in reversed(list(enumerate(plan.steps, start=len(factors)))):
        scope, gradient = gradients.pop(output_index)
        output_gradient = Factor(scope, gradient / Factor(step.scope, scales.pop()).align_axes(scope))
        operands = [Factor(plan.scopes[index], arrays[index]) for index in step.inputs]
        for position, index in enumerate(step.inputs):
            cofactors = [output_gradient, *operands[:position], *operands[position + 1 :]]
            gradients[index] = _contract_to_scope(cofactors, by, operands[position], step.entry_count)
    return [
        Factor(gradients[index].variables, gradients[index].values * factor.align_axes(gradients[index].variables))
        for index, factor in enumerate(factors)
    ], log_total


def _compute_case_norms(factor: Factor, case_axes: Sequence[str]) -> Array:
    """Return the L1 norm of each case of `factor`. Dividing by it keeps long products from underflowing."""
    axes = tuple([index for index, name in enumerate(factor.variables) if name not in case_axes])
    return np.asarray(np.maximum(np.abs(factor.values).sum(axis=axes, keepdims=True), 1e-300))


def _contract_to_scope(factors: list[Factor], by: Sequence[str], target: Factor, entry_count: int) -> Factor:
    """Return the product of `factors`, summed to `by` and the scope of `target`."""
    scopes = [factor.variables for factor in factors]
    input_names = {name for scope in scopes for name in scope}
    axes = tuple(dict.fromkeys([*by, *target.variables]))
    scope = tuple([name for name in axes if name in input_names])
    step = ContractionStep((), scope, format_subscripts(scopes, scope), entry_count)
    values = execute_step(step, [factor.values for factor in factors])
    if len(scope) < len(axes):
        values = Factor(scope, values).align_axes(axes) * np.ones_like(target.align_axes(axes))
    return Factor(axes, values)
