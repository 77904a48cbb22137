"""Formatting of lists, numbers and assignments for messages and results."""

from collections.abc import Iterable, Mapping

_CONTROL_CHARACTERS = {code: f"\\x{code:02x}" for code in [*range(10), *range(11, 32), *range(127, 160)]}


def format_list(items: Iterable[object], conjunction: str = "and", max_items: int = 12) -> str:
    """Return `items` as an English list. Two or more items beyond `max_items` are replaced by their count.

    >>> format_list(["S", "V", "H"])
    'S, V and H'
    >>> format_list(range(9), max_items=2)
    '0, 1 and 7 more'
    """
    labels = [str(item) for item in items]
    if len(labels) > max_items + 1:
        labels = [*labels[:max_items], f"{len(labels) - max_items:,} more"]
    if len(labels) < 2:
        return labels[0] if labels else "none"
    return f"{', '.join(labels[:-1])} {conjunction} {labels[-1]}"


def format_number(value: float) -> str:
    """Return `value` with two decimals from a magnitude of 10 upwards, and with four significant digits below.

    >>> format_number(754.186), format_number(0.66400001), format_number(-1e-17), format_number(26.0)
    ('754.19', '0.664', '-1e-17', '26')
    """
    if 10 <= abs(value) < 1e15:
        return f"{value:,.2f}".removesuffix(".00")
    return f"{value + 0.0:.4g}"


def format_count(count: float, noun: str, plural: str = "") -> str:
    """Return `count` followed by `noun` or its `plural`, which by default appends an s.

    >>> format_count(1, "row"), format_count(10000, "row")
    ('1 row', '10,000 rows')
    """
    return f"{format_number(count)} {noun if count == 1 else plural or noun + 's'}"


def format_assignment(assignment: Mapping[str, object]) -> str:
    """Return `assignment` as comma-separated NAME=STATE pairs.

    >>> format_assignment({"Ad1": "1", "Ad2": "0"})
    'Ad1=1, Ad2=0'
    """
    return ", ".join(f"{name}={state}" for name, state in assignment.items())


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters other than newline as hex escapes, which a terminal does not interpret."""
    return text.translate(_CONTROL_CHARACTERS)
