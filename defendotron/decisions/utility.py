"""Additive utility functions, with one term for each outcome or cost, and their parser."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.factors.factor import Factor
from causal.factors.variable import Variable, parse_finite_number
from causal.formatting import format_list
from causal.syntax.identifiers import quote_name, split_outside_quotes, to_state_label, unquote_name
from causal.syntax.query_parser import Event
from structure.effects.outcomes import Outcome

MAX_UTILITY = 1e100
"""The maximum magnitude of a utility, so that sums and squares stay finite."""

UtilityLike = str | Mapping[str, Any] | Iterable[str | Mapping[str, Any]] | None


@dataclass(frozen=True)
class UtilityTerm:
    """A utility for each state of the variable `name` or, if `values` is None, its numeric value times `weight`."""

    name: str
    values: tuple[tuple[str, float], ...] | None = None
    weight: float = 1.0

    def to_factor(self, variable: Variable) -> Factor:
        """Return `values` in the order of the states of `variable`, each of which must have exactly one."""
        utilities: dict[int, float] = {}
        for state, value in self.values or ():
            if utilities.setdefault(index := variable.index(state), value) != value:
                raise InvalidParameterError(
                    f"The utility gives {self.name}={variable.states[index]} two values.",
                    suggested_parameters=None if variable.cuts is None else {"states": quote_name(self.name)},
                )
        if missing := [state for index, state in enumerate(variable.states) if index not in utilities]:
            raise InvalidParameterError(
                f"The utility of {self.name} has no value for {format_list(missing)}. "
                f"Give one to every state, as in {quote_name(missing[0])}=0."
            )
        return Factor((self.name,), np.array([utilities[index] for index in range(len(variable))]))

    def to_outcome(self, variable: Variable) -> Outcome:
        """Return the outcome of the AIPW scores for this term. It excludes `weight`."""
        values = None if self.values is None else tuple(self.to_factor(variable).values.tolist())
        return Outcome((Event(self.name),), values)

    def with_boolean_values(self, variable: Variable) -> "UtilityTerm":
        """Return the term with true as 1 and false as 0, if `variable` is Boolean and `values` is None."""
        if self.values is not None or not {state.lower() for state in variable.states} <= {"true", "false"}:
            return self
        values = tuple((state, self.weight * (state.lower() == "true")) for state in variable.states)
        return replace(self, values=values, weight=1.0)

    def check_states(self, variable: Variable) -> None:
        """Raise InvalidParameterError unless the term defines a utility for every state of `variable`."""
        if self.values is not None:
            self.to_factor(variable)
        elif variable.cuts is None and None in map(parse_finite_number, variable.states):
            example = replace(self, values=tuple((state, index) for index, state in enumerate(variable.states[:4])))
            raise InvalidParameterError(
                f"The states of {self.name} are not numbers, so each needs a value, as in "
                f"{format_parameter('utility', str(example))}."
            )

    def __str__(self) -> str:
        if self.values is None:
            return quote_name(self.name) + ("" if self.weight == 1 else f" * {to_state_label(self.weight)}")
        values = ", ".join(f"{quote_name(state)}={to_state_label(value)}" for state, value in self.values)
        return f"{quote_name(self.name)}: {values}"


def parse_utility(utility: UtilityLike) -> tuple[UtilityTerm, ...]:
    """Return the terms of `utility`, which is a string, a mapping, or an iterable of those.

    >>> [str(term) for term in parse_utility(["S: 0=0, 1=1776", {"Ad": {"A": -6, "B": 0}, "cost": -1}, "revenue"])]
    ['S: 0=0, 1=1776', 'Ad: A=-6, B=0', 'cost * -1', 'revenue']
    """
    if utility is None:
        return ()
    if isinstance(utility, str):
        return (_parse_text(utility),)
    if isinstance(utility, Mapping):
        return tuple(_parse_mapping(utility))
    if not isinstance(utility, Iterable):
        raise _build_syntax_error(f"{utility!r} is neither")
    return tuple(term for part in utility for term in parse_utility(part))


def parse_amount(value: object, description: str) -> float:
    """Return a utility or a cost as a finite float. `description` is the subject of the error message."""
    number = parse_finite_number(str(value).strip())
    if number is None or abs(number) > MAX_UTILITY:
        raise InvalidParameterError(
            f'{description} must be a finite number of magnitude {MAX_UTILITY:g} or less, and is "{value}".'
        )
    return number


def _parse_mapping(utility: Mapping[str, Any]) -> Iterator[UtilityTerm]:
    for name, values in utility.items():
        if hasattr(values, "items"):
            yield _build_tabular_term(str(name), [(to_state_label(state), value) for state, value in values.items()])
        else:
            weight = 1.0 if values is None else parse_amount(values, f"The weight of {name}")
            yield UtilityTerm(str(name), weight=weight)


def _parse_text(text: str) -> UtilityTerm:
    name, *remainder = split_outside_quotes(text, ":")
    if not name.strip() or (not remainder and len(split_outside_quotes(text, "=")) > 1):
        raise _build_syntax_error(f'"{text}" is neither')
    if not remainder:
        *left, right = split_outside_quotes(text, "*")
        if left and parse_finite_number(right.strip()) is not None:
            return UtilityTerm(unquote_name("*".join(left)), weight=parse_amount(right, "A weight"))
        return UtilityTerm(unquote_name(text))
    pairs = []
    for entry in filter(str.strip, split_outside_quotes(":".join(remainder), ",")):
        *state, value = split_outside_quotes(entry, "=")
        if not state:
            raise _build_syntax_error(f'"{entry.strip()}" in "{text}" is not STATE=VALUE')
        pairs.append((unquote_name("=".join(state)), value.strip()))
    return _build_tabular_term(unquote_name(name), pairs)


def _build_tabular_term(name: str, pairs: Iterable[tuple[str, object]]) -> UtilityTerm:
    values = tuple((state, parse_amount(value, f"The utility of {name}={state}")) for state, value in pairs)
    return UtilityTerm(name, values)


def _build_syntax_error(cause: str) -> InvalidParameterError:
    return InvalidParameterError(
        f'{format_parameter("utility")} takes a value for each state, as in "S: 0=0, 1=1776, 2=500", or a numeric '
        f'column, as in "revenue", and {cause}.'
    )
