"""Protection against spreadsheet formula injection: writing adds a leading apostrophe, and reading removes it."""

import re

from causal.currency import parse_amount
from causal.factors.variable import parse_finite_number

_FORMULA_PREFIX = re.compile(r"'*(?: *[=+\-@＝＋－＠]|[\t\r\n])")


def escape_formula(text: str) -> str:
    """Return `text` with a leading apostrophe if a spreadsheet would evaluate it.

    >>> escape_formula("=1+1"), escape_formula("'=1+1"), escape_formula("-3"), escape_formula("'tis")
    ("'=1+1", "''=1+1", '-3', "'tis")
    """
    # A spreadsheet evaluates -USD5 as a cell reference.
    return (
        "'" + text
        if _FORMULA_PREFIX.match(text) and (parse_finite_number(text) is None or parse_amount(text) is not None)
        else text
    )


def unescape_formula(text: str) -> str:
    """Return `text` without the apostrophe that `escape_formula` adds.

    >>> unescape_formula(escape_formula("=1+1")), unescape_formula("'tis")
    ('=1+1', "'tis")
    """
    return text[1:] if text.startswith("'") and _FORMULA_PREFIX.match(text) else text
