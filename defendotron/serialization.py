"""Conversion of results and model documents to the types of strict JSON."""

import math
from collections.abc import Mapping
from dataclasses import Field, fields, is_dataclass
from typing import Any


def get_json_key(dataclass_field: Field[Any]) -> str:
    """Return a field's key in JSON: its name, unless it is declared with `field(metadata={"json_key": ...})`."""
    return str(dataclass_field.metadata.get("json_key", dataclass_field.name))


def to_json_value(value: Any) -> Any:
    """Return `value` converted to the types of strict JSON. A non-finite number becomes None.

    >>> to_json_value({"bounds": (0.25, float("nan")), "set": frozenset("BA")})
    {'bounds': [0.25, None], 'set': ['A', 'B']}
    """
    if isinstance(value, str):
        return value
    if is_dataclass(value):
        return {
            get_json_key(member): to_json_value(getattr(value, member.name))
            for member in fields(value)
            if member.name[0] != "_"
        }
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return to_json_value(sorted(value))
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if hasattr(value, "tolist"):
        return to_json_value(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
