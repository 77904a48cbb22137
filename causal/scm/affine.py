"""A circuit node as a constant plus a weighted sum of atoms: sources, and results of nonlinear operations.

The weights are accumulated in reverse mode, so the cost is one pass however many paths there are.
"""

import heapq
import math
from typing import Any, NamedTuple

import numpy as np

from causal.exceptions import InvalidDataError
from causal.scm.computation_graph import Circuit, NodeValues

_CANCELLATION_TOLERANCE = 1e-14


class AffineForm(NamedTuple):
    """`constant` plus the sum of each atom times its entry in `weights`."""

    constant: float
    weights: dict[int, float]


def compute_affine_form(circuit: Circuit, output: int, keep_discrete: bool = False) -> AffineForm:
    """Return the affine form of the node `output`. With `keep_discrete`, every discrete node is an atom.

    >>> circuit = Circuit()
    >>> total = circuit.add_operation("+", circuit.add_source("noise", "U", True), circuit.add_constant(2))
    >>> compute_affine_form(circuit, circuit.add_operation("*", circuit.add_constant(3), total))
    AffineForm(constant=6.0, weights={0: 3.0})
    """
    pending, queue = {output: 1.0}, [-output]
    constant, weights = 0.0, {}
    while queue:
        node = -heapq.heappop(queue)
        weight = pending.pop(node)
        is_atom = keep_discrete and node not in circuit.continuous_nodes
        if math.isfinite(circuit.constants.get(node, math.nan)):
            constant = _add_with_cancellation(constant, weight * circuit.constants[node])
        elif is_atom or (coefficients := _get_coefficients(circuit, node)) is None:
            weights[node] = weight
        else:
            for operand, coefficient in coefficients:
                if operand not in pending:
                    heapq.heappush(queue, -operand)
                pending[operand] = _add_with_cancellation(pending.get(operand, 0.0), weight * coefficient)
    if not all(map(math.isfinite, [constant, *weights.values()])):
        raise InvalidDataError("The equations overflow the floating-point range. Rescale the variables.")
    return AffineForm(constant, {node: weight for node, weight in weights.items() if weight})


def evaluate_affine_form(circuit: Circuit, form: AffineForm, known: NodeValues) -> Any:
    """Return the value of `form`: a scalar, or an array if `known` holds arrays."""
    values, total = circuit.evaluate_nodes(form.weights, known), np.float64(form.constant)
    with np.errstate(all="ignore"):
        for node, weight in form.weights.items():
            total = weight * values[node] + total
    return total


def _get_coefficients(circuit: Circuit, node: int) -> list[tuple[int, float]] | None:
    """Return each operand of `node` with its coefficient, or None if `node` is not linear in its operands."""
    operation, operands, _ = circuit.nodes[node]
    if node in circuit.constants:
        return None
    match operation, [circuit.constants.get(operand) for operand in operands]:
        case "variable" | "+", _:
            return [(operand, 1.0) for operand in operands]
        case "-", _:
            return [(operands[0], 1.0), (operands[1], -1.0)]
        case "*", [float(factor), None] if math.isfinite(factor):
            return [(operands[1], factor)]
        case "*", [None, float(factor)] if math.isfinite(factor):
            return [(operands[0], factor)]
        case "/", [None, float(divisor)] if math.isfinite(divisor) and divisor:
            return [(operands[0], 1 / divisor)]
        case "**", [None, 1.0]:
            return [(operands[0], 1.0)]
    return None


def _add_with_cancellation(a: float, b: float) -> float:
    """Return a + b, which is exactly 0 if the two cancel up to rounding error."""
    return 0.0 if abs(a + b) < _CANCELLATION_TOLERANCE * abs(a) else a + b
