"""The grammar of `.scm` text. It builds trees of tuples, and never evaluates the text as code."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError, check_known
from causal.formatting import format_count
from causal.scm.expressions import Tree
from causal.syntax.grammar import Grammar
from causal.syntax.identifiers import QUOTED_PATTERN, unquote_name

MAX_MODEL_LENGTH = 1_000_000

DISTRIBUTIONS = ("normal", "uniform", "bernoulli", "categorical")
_FUNCTION_ARITIES = {"if": 3, "min": None, "max": None, "exp": 1, "log": 1, "sqrt": 1, "abs": 1}
_FUNCTION_ARITIES |= {"and": None, "or": None, "xor": None}


class Statement(NamedTuple):
    """`name = tree`, or `name ~ tree`, where the tree is a distribution's name and its parameters."""

    name: str
    tree: Tree
    is_noise: bool
    line: int


def parse_statements(text: str) -> tuple[Statement, ...]:
    """Return the statements of `text`, in order.

    >>> parse_statements("Y = 2*X  # a comment")
    (Statement(name='Y', tree=('*', 2.0, 'X'), is_noise=False, line=1),)
    """
    statements: tuple[Statement, ...] = _GRAMMAR.parse(text)
    return statements


def _parse_number(token: Any) -> float:
    if not math.isfinite(number := float(token)):
        raise ResourceLimitError(f"The number on line {token.line} is too large. The largest is about 1e308.")
    return number


def _build_call(token: Any, *operands: Tree) -> Tree:
    name = str(token)
    if name in DISTRIBUTIONS:
        raise InvalidDataError(
            f"Line {token.line} has {name}(...) inside an equation. Give the noise a line of its own, "
            f"as in U ~ {name}(...), and use U in the equation."
        )
    try:
        check_known([name], _FUNCTION_ARITIES, "function")
    except InvalidParameterError as error:
        raise InvalidDataError(f"Line {token.line}: {error}") from None
    arity = _FUNCTION_ARITIES[name]
    if len(operands) != arity if arity else len(operands) < 2:
        expected_count = format_count(arity, "argument") if arity else "2 arguments or more"
        raise InvalidDataError(f"{name} takes {expected_count}, and has {len(operands)} on line {token.line}.")
    return ("**", *operands, 0.5) if name == "sqrt" else (name, *operands)


def _negate_tree(tree: Tree) -> Tree:
    if isinstance(tree, float):
        return -tree
    if isinstance(tree, tuple) and tree[0] == "*" and isinstance(tree[1], float):
        return ("*", -tree[1], *tree[2:])
    return ("*", -1.0, *tree[1:]) if isinstance(tree, tuple) and tree[0] == "*" else ("*", -1.0, tree)


def _apply_sign(sign: str, tree: Tree) -> Tree:
    return tree if sign == "+" else _negate_tree(tree)


def _build_sum(first: Tree, *rest: Any) -> Tree:
    return ("+", first, *map(_apply_sign, rest[::2], rest[1::2]))


def _build_product(first: Tree, *rest: Any) -> Tree:
    factors = zip(rest[::2], rest[1::2], strict=True)
    return ("*", first, *[tree if sign == "*" else ("**", tree, -1.0) for sign, tree in factors])


def _build_comparison(*children: Any) -> Tree:
    comparisons = [
        ("=" if sign == "==" else str(sign), *sides)
        for sign, sides in zip(children[1::2], pairwise(children[::2]), strict=True)
    ]
    return comparisons[0] if len(comparisons) == 1 else ("and", *comparisons)


def _make_tuple_builder(*operation: str) -> Callable[..., Tree]:
    return lambda *children: (*operation, *children)


_GRAMMAR = Grammar(
    description="model",
    rules=rf"""
        start: _END* (statement _END+)* statement?
        statement: NAME "=" disjunction -> equation
                 | NAME "~" NAME "(" disjunction ("," disjunction)* ")" -> noise
        ?disjunction: parity | parity (_OR parity)+ -> or_operation
        ?parity: conjunction | conjunction (_XOR conjunction)+ -> xor_operation
        ?conjunction: negation | negation (_AND negation)+ -> and_operation
        ?negation: comparison | _NOT negation -> not_operation
        ?comparison: sum | sum (RELATION sum)+ -> comparison_chain
        ?sum: product | product (SIGN product)+ -> addition
        ?product: unary | unary (TIMES unary)+ -> multiplication
        ?unary: power | SIGN unary -> sign_operation
        ?power: atom | atom _POWER unary -> exponentiation
        ?atom: NUMBER -> number
             | NAME -> name
             | NAME "(" disjunction ("," disjunction)* ")" -> call
             | "(" disjunction ")"
        _OR: /or\b/
        _XOR: /xor\b/
        _AND: /and\b/
        _NOT.2: /not\b/
        _POWER.2: "**"
        _END: /[;\n]/
        RELATION: /[<>!=]=|[<>]/
        SIGN: /[+-]/
        TIMES: /[*\/]/
        NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
        NAME: /{QUOTED_PATTERN}|[^\W\d]\w*/
        %ignore /#[^\n]*/
        %ignore /[^\S\n]+/
    """,
    builders={
        "start": _make_tuple_builder(),
        "equation": lambda name, tree: Statement(unquote_name(name), tree, False, name.line),
        "noise": lambda name, family, *trees: Statement(
            unquote_name(name), (str(family).lower(), *trees), True, name.line
        ),
        "or_operation": _make_tuple_builder("or"),
        "xor_operation": _make_tuple_builder("xor"),
        "and_operation": _make_tuple_builder("and"),
        "not_operation": _make_tuple_builder("not"),
        "comparison_chain": _build_comparison,
        "addition": _build_sum,
        "multiplication": _build_product,
        "sign_operation": _apply_sign,
        "exponentiation": _make_tuple_builder("**"),
        "number": _parse_number,
        "name": lambda name: unquote_name(str(name)),
        "call": _build_call,
    },
    hint="Each line is noise, as in U ~ normal(0, 1), or an equation, as in Y = 3*X + U. Write ** for a power and == "
    'to compare, and quote other names: "Blood pressure".',
    max_length=MAX_MODEL_LENGTH,
)
