"""Symbolic intervention, for explanations: substitute the constants, then fold them in topological order."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from causal.scm.expressions import Expression, Tree, build_expression, substitute_symbols, unpack_expression
from causal.scm.model import StructuralModel
from causal.scm.operations import apply_operation


class EquationRewrite(NamedTuple):
    """The right-hand side of `name`: as defined, after substitution, and after constant folding."""

    name: str
    original: Expression
    substituted: Expression
    simplified: Expression


def iter_rewrites(
    model: StructuralModel, names: Iterable[str], interventions: Mapping[str, float], known_values: Mapping[str, float]
) -> Iterator[EquationRewrite]:
    """Yield the equations of `names` in topological order, under `interventions` and with `known_values` substituted.

    >>> model = StructuralModel("U ~ normal(0, 1); X = U; Z = 3*X + 1 + U")
    >>> [rewrite.simplified for rewrite in iter_rewrites(model, "XZ", {"X": 3.0}, {})]
    [3, U + 10]
    """
    values = dict(known_values)
    for name in sorted(names, key=model.system.rank.__getitem__):
        original = model.equations[name]
        substituted = (
            build_expression(interventions[name]) if name in interventions else substitute_symbols(original, values)
        )
        if isinstance(simplified := _fold_constants(substituted), float):
            values[name] = simplified
        yield EquationRewrite(name, original, substituted, build_expression(simplified))


def _fold_constants(expression: Expression) -> Tree:
    root = unpack_expression(expression)
    if not isinstance(root, tuple):
        return root
    operation, operands = root[0], [_fold_constants(operand) for operand in root[1:]]
    constants = [operand for operand in operands if isinstance(operand, float)]
    symbolic = [operand for operand in operands if not isinstance(operand, float)]
    if operation == "if":
        return operands[1 if operands[0] else 2] if isinstance(operands[0], float) else (operation, *operands)
    if not constants or (symbolic and operation not in ("+", "*")):
        return (operation, *operands)
    value = constants[0] if len(operands) > 1 else float(apply_operation(operation, constants, round_decimals=True))
    for constant in constants[1:]:
        value = float(apply_operation(operation, [value, constant], round_decimals=True))
    if not math.isfinite(value):
        return (operation, *operands)
    if not symbolic:
        return value
    identity = 1 if operation == "*" else 0
    remaining = symbolic if value == identity else [value, *symbolic]
    return (operation, *remaining) if len(remaining) > 1 else remaining[0]
