"""Parsing of formatted numbers: `1,234.5`, `1.234,5`, `(12)`, `$12`, `12 kg`.

One cell rarely determines whether its comma is the decimal separator, but a column or a file usually does. If neither
does, the column is rejected.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from causal.currency import CURRENCY
from causal.diagnostics import format_parameter
from structure.preprocessing.encoding import CellError, CellValue

NONE_TOKENS = frozenset({"none", "nil"})
"""The tokens that may denote a level, such as no discount, and not a missing value."""

MISSING_TOKENS = NONE_TOKENS | frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "\\n", "missing", "?", "*", ".", "-", "--", "–"}
    | {"—", "#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
"""The tokens for a missing value in a numeric column, in lower case."""

EXACT_INTEGER_LIMIT = 2**53
"""Integers of this magnitude or more lose digits as floats, so they remain text."""

_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(\.(?:[0-9]{1,2}|[0-9]{4,30}))?")
_FORMATTED_NUMBER = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+]?)(?P<before> ?{CURRENCY.pattern} ?)?(?P<late>-?)"
    r"(?P<digits>(?:\d(?:[\d.,'’ ]*\d)?\.?|[.,]\d+)(?:[eE][-+]?\d+)?)(?P<trailing>-?)"
    rf"(?P<after> ?{CURRENCY.pattern}|"
    r" ?%| ?°[CF]?| [^\W\d][\w/]{0,11}|[a-zμ][a-z/]{0,4})?(?(open)\))"
)
_ACCOUNTING_ZERO = re.compile(rf"({CURRENCY.pattern}) ?[-—]|[-—] ?({CURRENCY.pattern})")
_ACCOUNTING_NEGATIVE = re.compile(rf"({CURRENCY.pattern})? ?\(([^()]+)\) ?({CURRENCY.pattern})?")
_DIGITS = {
    decimal: re.compile(
        rf"(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:[{group}'’ ]\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}|(?={sign}\d))"
        rf"(?:{sign}\d*)?(?:[eE][-+]?\d+)?"
    )
    for decimal, sign, group in ((".", r"\.", ","), (",", ",", r"\."))
}
_TO_PYTHON_FLOAT = {
    ".": str.maketrans("", "", ",'’ "),
    ",": str.maketrans(",", ".", ".'’ "),
}


class NumberFormat(NamedTuple):
    """What is known about a file's decimal separator. In a semicolon-separated file, `1.500` may be 1500 or 1.5."""

    specified_decimal: str | None = None
    inferred_decimal: str | None = None
    has_semicolons: bool = False


class ParsedNumber(NamedTuple):
    """A cell's value with a decimal point and with a decimal comma, or NaN where it is invalid with that separator."""

    point_value: float
    comma_value: float
    unit: str = ""

    def get_value(self, decimal: str) -> float:
        return self.point_value if decimal == "." else self.comma_value


def is_missing(value: CellValue) -> bool:
    """Return whether `value` denotes a missing value in a numeric column."""
    return isinstance(value, str) and value.strip().lower() in MISSING_TOKENS


def parse_number(value: CellValue) -> ParsedNumber | None:
    """Return the interpretations of `value` as a number, or None. A code such as `007` is not a number.

    >>> parse_number("(1,500 kg)")
    ParsedNumber(point_value=-1500.0, comma_value=-1.5, unit='kg')
    >>> parse_number("2,5"), parse_number("007")
    (ParsedNumber(point_value=nan, comma_value=2.5, unit=''), None)
    """
    if not isinstance(value, str):
        is_exact = math.isfinite(value) and (isinstance(value, float) or abs(value) < EXACT_INTEGER_LIMIT)
        return ParsedNumber(float(value), float(value)) if is_exact else None
    if plain_match := _PLAIN_NUMBER.fullmatch(value):
        return ParsedNumber(float(value), math.nan if plain_match[1] else float(value))
    if value[:1].islower() and not CURRENCY.match(value):
        return None
    text = " ".join(unicodedata.normalize("NFKC", value).split()).replace("−", "-").replace("–", "-")
    if zero := _ACCOUNTING_ZERO.fullmatch(text):
        return ParsedNumber(0.0, 0.0, zero[1] or zero[2])
    if "(" in text and (negative := _ACCOUNTING_NEGATIVE.fullmatch(text)):
        text = f"({''.join(negative.groups(''))})"
    match = _FORMATTED_NUMBER.fullmatch(text) if len(text) < 400 else None
    if match is None or (match["digits"].isdigit() and int(match["digits"]) >= EXACT_INTEGER_LIMIT):
        return None
    sign = -1 if match["open"] or "-" in match["sign"] + match["late"] + match["trailing"] else 1
    point_value, comma_value = (
        sign * float(match["digits"].translate(_TO_PYTHON_FLOAT[decimal]))
        if pattern.fullmatch(match["digits"])
        else math.nan
        for decimal, pattern in _DIGITS.items()
    )
    unit = ((match["before"] or "") + (match["after"] or "")).strip()
    return (
        ParsedNumber(point_value, comma_value, unit)
        if math.isfinite(point_value) or math.isfinite(comma_value)
        else None
    )


def is_currency(unit: str) -> bool:
    """Return whether `unit` is a currency, which an amount in the same column may omit."""
    return CURRENCY.fullmatch(unit) is not None


def infer_decimal_separator(parsed_values: Iterable[ParsedNumber | None]) -> str | None:
    """Return the decimal separator with which more of `parsed_values` are valid, or None for a tie."""
    balance = sum(math.isnan(parsed.comma_value) - math.isnan(parsed.point_value) for parsed in parsed_values if parsed)
    return "." if balance > 0 else "," if balance < 0 else None


def resolve_decimal_separator(
    name: str, values: Sequence[CellValue], parsed_values: Sequence[ParsedNumber | None], number_format: NumberFormat
) -> str:
    """Return the decimal separator of column `name`: as specified, or inferred from its values or from the file."""
    if (
        decimal := number_format.specified_decimal
        or infer_decimal_separator(parsed_values)
        or number_format.inferred_decimal
    ):
        return decimal
    for value, parsed in zip(values, parsed_values, strict=True):
        if parsed and parsed.point_value != parsed.comma_value and (number_format.has_semicolons or "," in str(value)):
            raise CellError(
                name,
                value,
                f'which is {parsed.point_value:.15g} with the decimal separator "." and {parsed.comma_value:.15g} '
                f'with ",". No other value determines the separator, so pass {format_parameter("decimal")}.',
            )
    return "."
