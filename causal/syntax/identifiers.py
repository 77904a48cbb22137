"""Parsing and quoting of name lists (`A, B`) and assignments (`T=0, G=0`).

Each parser also accepts the equivalent Python list or mapping.
"""

import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

from causal.diagnostics import format_subject
from causal.exceptions import InvalidParameterError

NamesLike = str | Iterable[str] | None
AssignmentLike = str | Mapping[str, Any] | Iterable[str] | None

QUOTED_PATTERN = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_BARE_NAME = re.compile(r"-?\w+(?:[.%-]\w+)*%?")


def quote_name(name: str) -> str:
    """Return a name or a state label, quoted if any of the project's grammars requires that.

    >>> print(quote_name("Age"), quote_name("<=50K"))
    Age "<=50K"
    """
    return name if _BARE_NAME.fullmatch(name) else quote_string(name)


def quote_string(text: str) -> str:
    """Return `text` in double quotes, with its backslashes and double quotes escaped."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def unquote_name(text: str) -> str:
    """Return `text` without surrounding whitespace and, if it is quoted, without its quotes and escapes."""
    text = text.strip()
    if re.fullmatch(QUOTED_PATTERN, text, re.DOTALL):
        return re.sub(r"""\\(["'\\])""", r"\1", text[1:-1])
    return text


def split_outside_quotes(text: str, separator: str) -> list[str]:
    """Return the substrings between the unquoted occurrences of `separator`. They keep their quotes.

    >>> split_outside_quotes('A, "b, c"', ",")
    ['A', ' "b, c"']
    """
    substrings, start = [], 0
    for match in re.finditer(rf"(?<!\w)(?:{QUOTED_PATTERN})|({re.escape(separator)})", text, re.DOTALL):
        if match[1]:
            substrings.append(text[start : match.start()])
            start = match.end()
    return [*substrings, text[start:]]


def to_state_label(value: object) -> str:
    """Return the state label for a Python value. An integral float has no decimal point.

    >>> to_state_label(1.0), to_state_label("007"), to_state_label(True)
    ('1', '007', 'True')
    """
    if isinstance(value, Real) and not isinstance(value, int) and float(value).is_integer():
        return str(int(float(value)))
    return str(value)


def parse_names(names: NamesLike) -> tuple[str, ...]:
    """Return the distinct names in comma-separated text or in an iterable, in their order.

    >>> parse_names('Ad1, "a, b"')
    ('Ad1', 'a, b')
    """
    if isinstance(names, str):
        names = [unquote_name(item) for item in split_outside_quotes(names, ",") if item.strip()]
    return tuple(dict.fromkeys(map(str, () if names is None else names)))


def parse_assignment(value: AssignmentLike, parameter: str = "given") -> dict[str, str]:
    """Return the state label of each name in `value`: a string, an iterable of strings, or a mapping.

    `parameter` names `value` in error messages; see `format_subject`.

    >>> parse_assignment("T=0, Income=<=50K")
    {'T': '0', 'Income': '<=50K'}
    """
    if value is None:
        return {}
    if hasattr(value, "items"):
        return {str(name): to_state_label(state) for name, state in value.items()}
    assignment: dict[str, str] = {}
    for item in split_outside_quotes(value if isinstance(value, str) else ",".join(value), ","):
        if not item.strip():
            continue
        left, *right = split_outside_quotes(item, "=")
        name, state = unquote_name(left), unquote_name("=".join(right))
        if not name or not state:
            raise InvalidParameterError(
                f'{format_subject(parameter)} takes NAME=VALUE, as in "T=0, G=0", not "{item.strip()}".'
            )
        if assignment.setdefault(name, state) != state:
            raise InvalidParameterError(
                f"{format_subject(parameter)} sets {name} twice, to {assignment[name]} and to {state}. Keep one."
            )
    return assignment
