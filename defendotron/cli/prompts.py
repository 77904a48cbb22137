"""Prompts for `gather --interactive`. They go to stderr, so that the result can be piped."""

import sys

from causal.exceptions import InvalidParameterError
from causal.factors.variable import Variable
from causal.formatting import escape_control_characters, format_list, format_number


def prompt_for_state(variable: Variable, cost: float) -> str | None:
    """Return the state that the user types, or None for an empty line. An unknown state is prompted for again."""
    prompt = f"{variable.name} (cost {format_number(cost)})? {format_list(variable.states, 'or')}; Enter skips it: "
    while True:
        print(escape_control_characters(prompt), end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            raise InvalidParameterError(f"\nThe input ended before {variable.name} was answered.")
        if not line.strip():
            return None
        try:
            return variable.states[variable.index(line.strip())]
        except InvalidParameterError as error:
            print(escape_control_characters(str(error)), file=sys.stderr)
