"""The sympy adapter: builds, unpacks and formats the right-hand side of an equation.

Expressions are built from symbols and left unevaluated. So no name is evaluated as code, `X/X` stays undefined at 0,
and a huge power is never expanded. Comparisons and logical operations are numbers here but Booleans in sympy, so they
are represented by undefined sympy functions.
"""

import math
import re
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import sympy

from causal.exceptions import InvalidDataError, ResourceLimitError
from causal.factors.variable import RELATIONS
from causal.scm.distributions import format_exact_number
from causal.scm.operations import OPERATIONS

MAX_NESTING = 100
MAX_EXPRESSION_SIZE = 100_000

Expression = Any
"""A sympy expression."""

Tree = Any
"""A number, a name, or a tuple of an operation and its operands."""

_SYMPY_BUILDERS = {"+": sympy.Add, "*": sympy.Mul, "**": sympy.Pow, "exp": sympy.exp, "log": sympy.log}
_BUILDERS = {name: type(name, (sympy.Function,), {}) for name in OPERATIONS} | _SYMPY_BUILDERS
_SYMPY_ALIASES = {sympy.Min: "min", sympy.Max: "max", sympy.Abs: "abs", sympy.Not: "not", sympy.ITE: "if"}
_SYMPY_ALIASES |= {sympy.And: "and", sympy.Or: "or", sympy.Xor: "xor", sympy.Eq: "=", sympy.Ne: "!="}
_SYMPY_ALIASES |= {sympy.Lt: "<", sympy.Le: "<=", sympy.Gt: ">", sympy.Ge: ">="}
_OPERATION_BY_TYPE = {builder: name for name, builder in _BUILDERS.items()} | _SYMPY_ALIASES
_PRECEDENCE = {"or": 1, "xor": 2, "and": 3, "not": 4, **dict.fromkeys(RELATIONS, 5), "+": 6, "*": 7, "**": 9}


def build_expression(tree: Tree | Expression) -> Expression:
    """Return the unevaluated expression for a tree, or for a sympy expression that uses only supported operations.

    >>> format_expression(build_expression(("+", ("*", 3.0, "E"), "lambda")))
    '3*E + lambda'
    """
    node_count = 0

    def build_node(node: Any, depth: int) -> Expression:
        nonlocal node_count
        node_count += 1
        if depth > MAX_NESTING:
            raise ResourceLimitError(
                f"An equation is nested more than {MAX_NESTING} deep. Split it into several equations."
            )
        if node_count > MAX_EXPRESSION_SIZE:
            raise ResourceLimitError(
                f"An equation has more than {MAX_EXPRESSION_SIZE:,} nodes. Split it into several equations."
            )
        node = node if isinstance(node, str | tuple) else unpack_expression(node)
        if isinstance(node, str):
            return sympy.Symbol(node)
        if isinstance(node, float):
            return sympy.Integer(int(node)) if node.is_integer() and abs(node) < 1e16 else sympy.Float(node)
        return _BUILDERS[node[0]](*[build_node(operand, depth + 1) for operand in node[1:]], evaluate=False)

    return build_node(tree, 0)


def unpack_expression(expression: Expression) -> Tree:
    """Return the root of `expression`: a number, a name, or a tuple of an operation and its subexpressions."""
    if type(expression) in _OPERATION_BY_TYPE:
        return _OPERATION_BY_TYPE[type(expression)], *expression.args
    if isinstance(expression, sympy.Symbol):
        return expression.name
    if expression is sympy.true or expression is sympy.false:
        return float(bool(expression))
    if isinstance(expression, Real | sympy.Number | sympy.NumberSymbol):
        if not math.isfinite(number := float(expression)):
            raise ResourceLimitError("An equation has a number that is not finite. The largest is about 1e308.")
        return number
    if isinstance(expression, sympy.Piecewise) and expression.args[-1].cond is sympy.true:
        tree = expression.args[-1].expr
        for value, condition in reversed(expression.args[:-1]):
            tree = ("if", condition, value, tree)
        return tree
    raise InvalidDataError(
        f"An equation cannot contain {type(expression).__name__}. Pass text, a number, or a sympy expression of "
        "arithmetic, comparisons, logic, Min, Max, Abs, exp, log and Piecewise with a last case for True."
    )


def iter_symbol_names(expression: Expression) -> Iterator[str]:
    """Yield the name of each symbol in `expression`, from left to right and with repeats."""
    node = unpack_expression(expression)
    if isinstance(node, str):
        yield node
    elif isinstance(node, tuple):
        for operand in node[1:]:
            yield from iter_symbol_names(operand)


def get_divisor(expression: Expression) -> Expression | None:
    """Return x if `expression` is the reciprocal 1/x, and otherwise None."""
    return expression.base if expression.is_Pow and expression.exp is sympy.S.NegativeOne else None


def substitute_symbols(expression: Expression, values: Mapping[str, float]) -> Expression:
    """Return `expression` with `values` in place of those symbols, without simplification."""

    def build_tree(node: Expression) -> Tree:
        root = unpack_expression(node)
        return (root[0], *map(build_tree, root[1:])) if isinstance(root, tuple) else values.get(root, root)

    return build_expression(build_tree(expression))


def format_expression(expression: Expression, outer_precedence: int = 0, digits: int = 17) -> str:
    """Return `expression` as `.scm` text, in parentheses if its precedence is below `outer_precedence`."""
    node = unpack_expression(expression)
    if isinstance(node, str):
        return format_symbol_name(node)
    if isinstance(node, float):
        text = format_exact_number(node if node.is_integer() else float(f"{node:.{digits}g}"))
        return f"({text})" if node < 0 and outer_precedence > _PRECEDENCE["*"] else text
    operation, *operands = node
    if operation not in _PRECEDENCE:
        return f"{operation}({', '.join(format_expression(operand, 0, digits) for operand in operands)})"
    precedence = _PRECEDENCE[operation]
    if operation == "*":
        text = _format_product(operands, digits)
    elif operation == "not":
        text = f"not {format_expression(operands[0], precedence, digits)}"
    else:
        first, *others = (format_expression(operand, precedence + 1, digits) for operand in operands)
        separator = {"**": "**", "=": " == "}.get(operation, f" {operation} ")
        text = first + "".join(
            f" - {other[1:]}" if separator == " + " and other[0] == "-" else separator + other for other in others
        )
    return f"({text})" if precedence < outer_precedence else text


def format_symbol_name(name: str) -> str:
    """Return `name` as `.scm` text: quoted unless it is an identifier and no keyword."""
    if re.fullmatch(r"[^\W\d]\w*", name) and name not in _PRECEDENCE:
        return name
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _format_product(factors: list[Expression], digits: int) -> str:
    text = format_expression(factors[0], _PRECEDENCE["*"], digits)
    for factor in factors[1:]:
        divisor = get_divisor(factor)
        text += (
            f"*{format_expression(factor, 8, digits)}"
            if divisor is None
            else f"/{format_expression(divisor, 8, digits)}"
        )
    return "-" + text[3:] if text.startswith("-1*") and not text.startswith("-1**") else text
