"""Max-product variable elimination, on the same contraction plan as sum-product."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from causal.factors.factor import Factor
from causal.factors.variable_elimination import contract_factors, plan_contraction


def find_maximizing_assignment(factors: Sequence[Factor], names: Sequence[str]) -> dict[str, int]:
    """Return the state indices of `names` that maximize the product of `factors`, summed over all other variables.

    Ties go to the lower state index.

    >>> find_maximizing_assignment([Factor(("A", "B"), np.array([[0.4, 0.0], [0.3, 0.3]]))], ["A"])
    {'A': 1}
    """
    for summed_name in sorted({name for factor in factors for name in factor.variables} - set(names)):
        bucket = [factor for factor in factors if summed_name in factor.variables]
        scope = tuple(dict.fromkeys(name for factor in bucket for name in factor.variables if name != summed_name))
        factors = [factor for factor in factors if summed_name not in factor.variables]
        factors.append(Factor(scope, contract_factors(bucket, scope)))
    with np.errstate(divide="ignore"):
        log_factors = [Factor(factor.variables, np.log(factor.values)) for factor in factors]
    backpointers: list[tuple[str, Factor]] = []
    for step in plan_contraction(factors, ()).steps:
        operands = [log_factors[index] for index in step.inputs]
        eliminated = list({name for operand in operands for name in operand.variables} - set(step.scope))
        total = reduce(np.add, [operand.align_axes([*step.scope, *eliminated]) for operand in operands], np.zeros(()))
        backpointers += [(name, Factor(step.scope, total.round(12).argmax(axis=-1))) for name in eliminated]
        log_factors.append(Factor(step.scope, total.max(axis=-1) if eliminated else total))
    assignment: dict[str, int] = {}
    for name, backpointer in reversed(backpointers):
        assignment[name] = int(backpointer.reduce(assignment).values)
    return {name: assignment[name] for name in names}
