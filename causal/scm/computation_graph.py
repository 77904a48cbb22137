"""Expressions as one circuit, with common-subexpression elimination and constant folding.

Inlining each equation into the next would double an expression's size at every layer. A circuit node refers to earlier
nodes, so the circuit's size is that of the text. When several worlds are added to one circuit, every node that no
intervention affects is shared between them: this is the twin network, with its common nodes merged.
"""

import math
from collections.abc import Container, Iterable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from causal.exceptions import InvalidDataError
from causal.factors.factor import Array
from causal.formatting import format_list, format_number
from causal.scm.expressions import Expression, get_divisor, unpack_expression
from causal.scm.operations import BOOLEAN_OPERATIONS, apply_operation, describe_domain_error

NodeValues = dict[int, Any]
"""Maps nodes to a scalar, or to an array with one entry per sample."""

_ASSOCIATIVE_OPERATIONS = ("+", "and", "or", "xor", "min", "max")


class CircuitNode(NamedTuple):
    """An operation on earlier nodes. `label` is a constant's value, or the name of a source or a variable."""

    operation: str
    operands: tuple[int, ...] = ()
    label: Any = None


class Circuit:
    """A computation graph. A node is its index in `nodes`, and each `add_` method returns one, new or existing.

    >>> circuit = Circuit()
    >>> noise = circuit.add_source("noise", "U", is_continuous=True)
    >>> circuit.evaluate_node(circuit.add_operation("*", circuit.add_constant(2), noise), {noise: np.array([1.0, 4.0])})
    array([2., 8.])
    """

    def __init__(self) -> None:
        self.nodes: list[CircuitNode] = []
        self.constants: dict[int, float] = {}
        self.continuous_nodes: set[int] = set()
        self.affected_nodes: set[int] = set()
        """The nodes that an intervention may affect."""
        self._indices: dict[CircuitNode, int] = {}

    def add_constant(self, value: float) -> int:
        node = self._intern_node(CircuitNode("number", (), float(value) + 0.0))
        self.constants[node] = self.nodes[node].label
        return node

    def add_source(self, kind: str, name: str, is_continuous: bool) -> int:
        """Add an input of the circuit. `kind` is "noise", or "column" for a column of a table."""
        node = self._intern_node(CircuitNode(kind, (), name))
        if is_continuous:
            self.continuous_nodes.add(node)
        return node

    def add_operation(self, operation: str, *operands: int, label: str | None = None) -> int:
        constants = self.constants
        if operation == "if" and math.isfinite(constants.get(operands[0], math.nan)):
            return operands[1] if constants[operands[0]] else operands[2]
        if all([operand in constants for operand in operands]):  # noqa: C419
            arguments = [np.float64(constants[operand]) for operand in operands]
            value = float(apply_operation(operation, arguments, round_decimals=True))
            if math.isfinite(value):
                return self.add_constant(value)
            # The node is kept, so that the error can name the undefined operation.
            constants[node := self._intern_node(CircuitNode(operation, operands, label))] = value
            return node
        node = self._intern_node(CircuitNode(operation, operands, label))
        if operation not in BOOLEAN_OPERATIONS and not self.continuous_nodes.isdisjoint(operands[operation == "if" :]):
            self.continuous_nodes.add(node)
        if not self.affected_nodes.isdisjoint(operands):
            self.affected_nodes.add(node)
        return node

    def add_constant_variable(self, name: str, constant_node: int) -> int:
        """Add a separate node for the variable `name`, whose equation was folded to `constant_node`."""
        node = self._intern_node(CircuitNode("variable", (constant_node,), name))
        self.constants[node] = self.constants[constant_node]
        return node

    def add_expression(self, expression: Expression, inputs: Mapping[str, int]) -> int:
        """Add `expression`, in which each symbol stands for its node in `inputs`."""
        root = unpack_expression(expression)
        if not isinstance(root, tuple):
            return inputs[root] if isinstance(root, str) else self.add_constant(root)
        operation, *operands = root
        if operation == "*":
            node = self.add_expression(operands[0], inputs)
            for factor in operands[1:]:
                operator, operand = ("*", factor) if (divisor := get_divisor(factor)) is None else ("/", divisor)
                node = self.add_operation(operator, node, self.add_expression(operand, inputs))
            return node
        nodes = [self.add_expression(operand, inputs) for operand in operands]
        if operation not in _ASSOCIATIVE_OPERATIONS:
            return self.add_operation(operation, *nodes)
        # Operands that may differ between worlds go last, so that the worlds share the prefix of a wide sum.
        nodes.sort(key=lambda node: node in self.affected_nodes or node in self.constants)
        return reduce(lambda a, b: self.add_operation(operation, a, b), nodes)

    def substitute_sources(self, outputs: Iterable[int], values: Mapping[int, Any]) -> dict[int, int]:
        """Return the node that each ancestor of `outputs` becomes when the constants `values` replace some sources."""
        new_nodes: dict[int, int] = {}
        for node in self.find_ancestral_set(outputs):
            operation, operands, label = self.nodes[node]
            new_operands = tuple([new_nodes[operand] for operand in operands])
            if node in values:
                new_nodes[node] = self.add_constant(values[node])
            elif new_operands == operands:
                new_nodes[node] = node
            else:
                new_nodes[node] = self.add_operation(operation, *new_operands, label=label)
        return new_nodes

    def find_ancestral_set(self, outputs: Iterable[int], stop: Container[int] = ()) -> list[int]:
        """Return `outputs` and their ancestors in topological order. The search does not expand nodes in `stop`."""
        visited = set(outputs)
        stack = [node for node in visited if node not in stop]
        while stack:
            for operand in self.nodes[stack.pop()].operands:
                if operand not in visited:
                    visited.add(operand)
                    if operand not in stop:
                        stack.append(operand)
        return sorted(visited)

    def find_noise_ancestors(self, outputs: Iterable[int]) -> list[int]:
        """Return the noise sources among `outputs` and their ancestors."""
        return [node for node in self.find_ancestral_set(outputs) if self.nodes[node].operation == "noise"]

    def evaluate_nodes(self, outputs: Iterable[int], known: Mapping[int, Any]) -> NodeValues:
        """Return the values of `outputs`, computed from those in `known`. A source that is not in `known` is NaN."""
        outputs = set(outputs)
        if outputs <= known.keys():
            return {node: known[node] for node in outputs}
        schedule = self.find_ancestral_set(outputs, stop=known)
        last_use = {operand: node for node in schedule if node not in known for operand in self.nodes[node].operands}
        values: NodeValues = {}
        for node in schedule:
            operation, operands, _ = self.nodes[node]
            if node in known:
                values[node] = known[node]
            elif not operands:
                values[node] = np.float64(self.constants.get(node, math.nan))
            else:
                is_discrete = node not in self.continuous_nodes
                values[node] = apply_operation(operation, [values[operand] for operand in operands], is_discrete)
                for operand in operands:
                    if last_use[operand] == node and operand not in outputs:
                        values.pop(operand, None)
        return values

    def evaluate_node(self, output: int, known: Mapping[int, Any]) -> Any:
        """Return the value of the single node `output`, as in `evaluate_nodes`."""
        return self.evaluate_nodes([output], known)[output]

    def evaluate_finite(self, outputs: Iterable[int], known: Mapping[int, Any]) -> dict[int, Array]:
        """Return the result of `evaluate_nodes`, or raise InvalidDataError if an entry of it is not finite."""
        values = self.evaluate_nodes(outputs, known)
        for output in sorted(values):
            if not (is_finite := np.isfinite(values[output])).all():
                raise self.build_undefined_error(output, select_rows(known, int(np.argmin(is_finite))))
        return values

    def build_undefined_error(self, output: int, known: Mapping[int, Any]) -> InvalidDataError:
        """Return the error that names the equation and the operation that make `output` undefined at `known`."""
        values = self.evaluate_nodes(self.find_ancestral_set([output], stop=known), known)
        origin = output
        while True:
            operation, operands, _ = self.nodes[origin]
            if operation == "if" and not np.isnan(values[operands[0]]):
                operands = (operands[1] if values[operands[0]] else operands[2],)
            undefined = [operand for operand in operands if not np.isfinite(values[operand])]
            if not undefined:
                break
            origin = undefined[0]
        named = {node for node in values if isinstance(self.nodes[node].label, str)} - {origin}
        inputs = [node for node in self.find_ancestral_set([origin], stop=named | set(known)) if node in named]
        assignment = format_list(f"{self.nodes[node].label}={format_number(float(values[node]))}" for node in inputs)
        cause = describe_domain_error(operation, [float(values[operand]) for operand in operands])
        return InvalidDataError(
            f"{self._describe_equation(origin)} {cause}"
            + (f", when {assignment}" if inputs else "")
            + ". Guard it, as in if(X > 0, log(X), 0), or clamp its inputs with min and max."
        )

    def _describe_equation(self, node: int) -> str:
        """Return a phrase for the first equation that contains `node`."""
        descendants = {node}
        for index, (operation, operands, label) in enumerate(self.nodes[node:], start=node):
            if index in descendants or not descendants.isdisjoint(operands):
                if operation == "variable":
                    return f"The equation of {label}"
                descendants.add(index)
        return "An expression"

    def _intern_node(self, node: CircuitNode) -> int:
        index = self._indices.setdefault(node, len(self.nodes))
        if index == len(self.nodes):
            self.nodes.append(node)
        return index


def select_rows(values: Mapping[int, Any], rows: Any) -> NodeValues:
    """Return `values` with each array indexed by `rows`. Scalars are unchanged."""
    return {node: value[rows] if np.ndim(value) else value for node, value in values.items()}
