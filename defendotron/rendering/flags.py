"""How the command line spells a parameter."""

import shlex


def format_flag(name: str, value: object = None) -> str:
    """Return the option for the keyword `name`, followed by `value` as one shell word.

    >>> print(format_flag("max_parents"), format_flag("tiers", "A < B"), format_flag("randomized", True))
    --max-parents --tiers "A < B" --randomized
    """
    flag = "--" + name.replace("_", "-")
    return flag if value is None or value is True else f"{flag} {quote_shell_argument(str(value))}"


def quote_shell_argument(text: str) -> str:
    """Return `text` as one shell word that is not subject to expansion.

    >>> print(quote_shell_argument("A < B"), quote_shell_argument("$HOME"))
    "A < B" '$HOME'
    """
    word = shlex.quote(text)
    return f'"{text}"' if word != text and set(text).isdisjoint('"$`\\!') else word
