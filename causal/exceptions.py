"""The error hierarchy, and the validation helpers that raise it. Code catches only the subclasses."""

from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches

from causal.diagnostics import Diagnostic, format_subject
from causal.formatting import format_list


class DefendotronError(ValueError):
    """The input is invalid, or does not determine the result.

    Attributes:
        diagnostic: The cause, and any parameter values that would resolve it.
    """

    def __init__(self, message: str, suggested_parameters: Mapping[str, object] | None = None) -> None:
        self.diagnostic = Diagnostic(message, suggested_parameters or {})
        super().__init__(str(self.diagnostic))


class InvalidParameterError(DefendotronError):
    """A parameter has an invalid value, or contradicts another."""


class UnknownNameError(InvalidParameterError):
    """A parameter refers to `name`, which does not exist."""

    name: str


class InvalidDataError(DefendotronError):
    """A table, a model or a graph is malformed, or lacks the rows that a method requires."""


class ZeroProbabilityEvidenceError(DefendotronError):
    """The evidence has probability 0 in the model, or never occurs in the data."""


class NotIdentifiableError(DefendotronError):
    """The inputs do not determine the quantity as a single value."""


class ResourceLimitError(DefendotronError):
    """The computation would exceed a documented limit on its size."""


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that suggests the closest of `choices`, or "" if none is close.

    >>> format_suggestion("Male", ["female", "male"])
    ' Did you mean "male"?'
    """
    casefolded = {choice.casefold(): choice for choice in choices}
    matches = get_close_matches(word.casefold().strip()[:200], casefolded, n=1)
    return f' Did you mean "{casefolded[matches[0]]}"?' if matches else ""


def check_known(names: Iterable[str], known: Collection[str], noun: str = "variable") -> None:
    """Raise UnknownNameError for the first of `names` that is not in `known`.

    >>> check_known(["C"], ["A", "B"])
    Traceback (most recent call last):
    causal.exceptions.UnknownNameError: There is no variable "C". The variables are A and B.
    """
    for name in names:
        if name not in known:
            plural = noun + ("es" if noun.endswith("s") else "s")
            error = UnknownNameError(
                f'There is no {noun} "{name}". The {plural} are {format_list(known, max_items=20)}.'
                + format_suggestion(str(name), known)
            )
            error.name = name
            raise error


def check_integer(value: object, parameter: str, minimum: int = 1, maximum: int | None = None) -> None:
    """Raise InvalidParameterError unless `value` is an integer from `minimum` up, and ResourceLimitError if too large.

    `parameter` names `value` in the message; see `format_subject`.
    """
    subject = format_subject(parameter)
    if not hasattr(value, "__index__") or value.__index__() < minimum:
        raise InvalidParameterError(f"{subject} must be a whole number, {minimum:,} or more, and is {value}.")
    if maximum is not None and value.__index__() > maximum:
        raise ResourceLimitError(f"{subject} is {value.__index__():,}, and the limit is {maximum:,}.")
