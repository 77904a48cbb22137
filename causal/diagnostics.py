"""Messages that name a parameter without knowing the interface through which it is passed.

A message spells a parameter with `format_parameter`. That gives Python's keyword syntax unless an interface, such as
the command line, has installed its own spelling with `use_parameter_formatter`.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

ParameterFormatter = Callable[[str, object], str]
"""Maps a parameter's name and its value, or None for no particular value, to text."""


def format_keyword(name: str, value: object) -> str:
    """Return the parameter `name` as a Python keyword argument."""
    if value is None:
        return f"{name}="
    return f"{name}={json.dumps(value, ensure_ascii=False) if isinstance(value, str) else value}"


_FORMATTER: ContextVar[ParameterFormatter] = ContextVar("parameter_formatter", default=format_keyword)


def format_parameter(name: str, value: object = None) -> str:
    """Spell the public parameter `name`, with `value` if that is not None, as the current interface takes it.

    >>> print(format_parameter("method", "weighting"), format_parameter("randomized", True), format_parameter("bins"))
    method="weighting" randomized=True bins=
    """
    return _FORMATTER.get()(name, value)


def format_subject(subject: str) -> str:
    """Return the subject of a message: a lowercase identifier is spelled as a parameter, and a phrase is unchanged."""
    return format_parameter(subject) if subject.isidentifier() and subject.islower() else subject


@contextmanager
def use_parameter_formatter(formatter: ParameterFormatter) -> Iterator[None]:
    """Spell the parameters of every message that is built inside the block with `formatter`."""
    token = _FORMATTER.set(formatter)
    try:
        yield
    finally:
        _FORMATTER.reset(token)


@dataclass(frozen=True)
class Diagnostic:
    """The cause of an error, and the values of public parameters that would resolve it.

    >>> print(Diagnostic("The factor is too large.", {"method": "weighting"}))
    The factor is too large. Pass method="weighting".
    """

    message: str
    suggested_parameters: Mapping[str, object] = field(default_factory=dict)

    def __str__(self) -> str:
        suggestions = " and ".join(format_parameter(*item) for item in self.suggested_parameters.items())
        return f"{self.message} Pass {suggestions}." if suggestions else self.message
