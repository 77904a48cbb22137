"""The lark adapter: a parser that is built on first use, and whose syntax errors show their position."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from causal.exceptions import InvalidParameterError, ResourceLimitError
from causal.formatting import format_list

if TYPE_CHECKING:
    from lark import Lark, UnexpectedInput

_MAX_EXPECTED_TOKENS = 6


def check_text_length(text: str, description: str, max_length: int) -> None:
    """Raise ResourceLimitError if `text`, which the message calls by `description`, is longer than `max_length`."""
    if len(text) > max_length:
        raise ResourceLimitError(f"The {description} has {len(text):,} characters, and the limit is {max_length:,}.")


@dataclass(frozen=True)
class Grammar:
    """An LALR grammar. `builders` maps each rule to the function that builds its value from its children.

    Error messages call the input by `description`, and syntax errors end with `hint`.
    """

    description: str
    rules: str
    builders: Mapping[str, Callable[..., Any]]
    hint: str
    max_length: int

    def parse(self, text: str) -> Any:
        """Return the value of the start rule. Raises InvalidParameterError on a syntax error."""
        from lark import UnexpectedInput

        check_text_length(text, self.description, self.max_length)
        try:
            return self._parser.parse(text)
        except UnexpectedInput as error:
            raise InvalidParameterError(self._format_syntax_error(text, error)) from None

    @cached_property
    def _parser(self) -> "Lark":
        from lark import Lark

        callbacks = {rule: lambda children, build=build: build(*children) for rule, build in self.builders.items()}
        return Lark(self.rules, parser="lalr", transformer=SimpleNamespace(**callbacks))

    def _format_syntax_error(self, text: str, error: "UnexpectedInput") -> str:
        is_end_of_input = getattr(getattr(error, "token", None), "type", "") == "$END"
        offset = len(text.rstrip()) if is_end_of_input else error.pos_in_stream or 0
        prefix = text[:offset].rpartition("\n")[2][-60:]
        suffix = text[offset:].partition("\n")[0][:30]
        line_number = text.count("\n", 0, offset) + 1
        location = f"line {line_number}" if "\n" in text.strip() else f"character {offset + 1}"
        problem = "ends too soon" if is_end_of_input else f"has a syntax error at {location}"
        accepted = getattr(error, "accepts", None) or getattr(error, "allowed", None) or ()
        patterns = [terminal.pattern for terminal in self._parser.terminals if terminal.name in accepted]
        literals = sorted(f'"{pattern.value}"' for pattern in patterns if pattern.type == "str")
        expected = f"Expected {format_list(literals, 'or')}. " if 0 < len(literals) <= _MAX_EXPECTED_TOKENS else ""
        return f"The {self.description} {problem}:\n  {prefix}{suffix}\n  {' ' * len(prefix)}^\n{expected}{self.hint}"
