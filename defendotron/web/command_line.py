"""The command line that is equivalent to a Python call."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from causal.graphs.admg import Graph
from causal.syntax.identifiers import quote_name, to_state_label
from defendotron.models.options import Source
from defendotron.rendering.flags import format_flag, quote_shell_argument

_EDGE_KEYWORDS = ("forbid", "require")
_TIER_KEYWORDS = ("tiers", "order")


def format_command_line(command: str, source: Source, *arguments: str, **options: Any) -> str:
    """Return the command line, quoted for a shell. A source that is not a path is written as SOURCE.

    >>> print(format_command_line("decide", "my log.csv", decision=["Ad1", "Ad2"], given={"T": 0}, seed=None))
    defendotron decide "my log.csv" --decision Ad1,Ad2 --given T=0
    """
    tokens = [
        "defendotron",
        command,
        os.fspath(source) if isinstance(source, str | os.PathLike) else "SOURCE",
        *arguments,
    ]
    for keyword, value in options.items():
        if value is True:
            tokens.append(format_flag(keyword))
        elif value is not None and value is not False:
            tokens += [
                token
                for text in _format_option_values(keyword, value)
                if text
                for token in (format_flag(keyword), text)
            ]
    return " ".join(map(quote_shell_argument, tokens))


def _format_option_values(keyword: str, value: Any) -> Iterator[str]:
    """Yield one value for each occurrence of the option."""
    if isinstance(value, str | Graph | os.PathLike) or not hasattr(value, "__iter__"):
        yield to_state_label(value)
    elif isinstance(value, Mapping) and keyword == "bins":
        for name, bins in value.items():
            yield (
                f"{quote_name(name)}: {_join_names(bins)}"
                if hasattr(bins, "__iter__")
                else f"{quote_name(name)}={bins}"
            )
    elif isinstance(value, Mapping):
        yield ", ".join(f"{quote_name(str(name))}={quote_name(to_state_label(state))}" for name, state in value.items())
    elif keyword in _EDGE_KEYWORDS:
        yield from (edge if isinstance(edge, str) else _join_names(edge, " -> ") for edge in value)
    elif keyword in _TIER_KEYWORDS:
        yield " < ".join(tier if isinstance(tier, str) else _join_names(tier) for tier in value)
    elif keyword in ("utility", "bins", "blank", "given"):
        yield from value
    else:
        yield _join_names(value)


def _join_names(items: Any, separator: str = ",") -> str:
    return separator.join(quote_name(to_state_label(item)) for item in items)
