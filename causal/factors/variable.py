"""Discrete variables, and the conversion between state labels and state indices."""

import math
import operator
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from causal.currency import parse_amount
from causal.dates import DateOrder, format_date, is_date_like, parse_dates
from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, check_known, format_suggestion
from causal.formatting import format_list, format_number
from causal.syntax.identifiers import to_state_label

RELATIONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True)
class Variable:
    """A name and its state labels. A discretized variable has `cuts`: the interior edges of its left-closed bins.

    A binned date has a `date_order`, the field order of its source, and its `cuts` are in days since 1970-01-01.
    `unit` is the unit that the source wrote beside the numbers, such as "kg" or "%". With `has_decimal_comma`,
    the source would write 1500 as 1.500.

    >>> Variable("S", ("0", "1")).index(1.0), Variable("Age", ("under 30", "30 and over"), cuts=(30,)).index(34)
    (1, 1)
    """

    name: str
    states: tuple[str, ...]
    cuts: tuple[float, ...] | None = None
    date_order: DateOrder | None = None
    unit: str = field(default="", compare=False, repr=False)
    has_decimal_comma: bool = field(default=False, compare=False, repr=False)

    def index(self, state: object) -> int:
        """Return the index of `state`. A number is matched by its value or its bin, and is never read as an index."""
        label = to_state_label(state)
        if label in self._state_indices:
            return self._state_indices[label]
        if (number := self._parse_value(label)) is not None:
            if self.cuts is not None:
                return bisect_right(self.cuts, number)
            matches = [index for index, candidate in enumerate(self.states) if parse_finite_number(candidate) == number]
            if len(matches) == 1:
                return matches[0]
        raise InvalidParameterError(
            f'{self.name} has no state "{label}". Its states are {format_list(self.states)}.'
            + format_suggestion(label, self.states)
        )

    def match_states(self, relation: str, state: object) -> list[bool]:
        """Return, for each state, whether it stands in `relation` to `state`. An inequality must not split a bin.

        >>> Variable("Rooms", ("1", "2", "3")).match_states(">=", 2)
        [False, True, True]
        """
        compare = RELATIONS[relation]
        if relation in ("=", "!="):
            state_index = self.index(state)
            return [compare(index, state_index) for index in range(len(self))]
        threshold = self._parse_value(to_state_label(state))
        if threshold is None:
            kind = "date" if self.date_order else "number"
            raise InvalidParameterError(f'{self.name}{relation}{state} compares with "{state}", which is not a {kind}.')
        if self.cuts is None:
            return [compare(number, threshold) for number in self.get_numeric_states()]
        bin_edge = threshold if relation in ("<", ">=") else math.nextafter(threshold, math.inf)
        if bin_edge not in self.cuts:
            bin_edges = format_list(map(format_date if self.date_order else format_number, self.cuts))
            raise InvalidParameterError(
                f"{self.name}{relation}{state} splits a bin. {self.name} is cut at {bin_edges}: use < or >= with one "
                f"of those, or cut it there with {format_parameter('bins', f'{self.name}: {state}')}."
            )
        return [(index > self.cuts.index(bin_edge)) == (relation[0] == ">") for index in range(len(self))]

    def get_numeric_states(self) -> list[float]:
        """Return the states as numbers. Raises InvalidParameterError unless all of them are numeric."""
        numbers = [number for number in map(parse_finite_number, self.states) if number is not None]
        if len(numbers) < len(self):
            raise InvalidParameterError(
                f"{self.name} has no expectation, because its states ({format_list(self.states)}) are not all numbers. "
                f"Name one of them, as in {self.name}={self.states[-1]}, or give each a value."
            )
        return numbers

    def _parse_value(self, text: str) -> float | None:
        return parse_number_or_date(text, self.date_order) if self.date_order else parse_finite_number(text)

    @cached_property
    def _state_indices(self) -> dict[str, int]:
        return {state: index for index, state in enumerate(self.states)}

    def __len__(self) -> int:
        return len(self.states)


def parse_finite_number(text: str) -> float | None:
    """Return the finite number in `text`, which may be an amount such as $1,200.50, or None."""
    try:
        number = float(text)
    except ValueError:
        return parse_amount(text)
    return number if math.isfinite(number) and "_" not in text else None


def parse_number_or_date(text: str, default_order: DateOrder | None = None) -> float | None:
    """Return the number in `text`, or its date in days since 1970-01-01, or None if it is neither.

    `default_order` resolves a date such as 01/02/2024, which otherwise raises DateOrderError.

    >>> parse_number_or_date("2.5"), parse_number_or_date("1970-01-03 12:00"), parse_number_or_date("soon")
    (2.5, 2.5, None)
    """
    if not is_date_like(text):
        return parse_finite_number(text)
    days = float(parse_dates([text], default_order)[0][0])
    return None if math.isnan(days) else days


def encode_states(variables: Mapping[str, Variable], states: Mapping[str, object]) -> dict[str, int]:
    """Return the index of each of `states`. Raises InvalidParameterError for an unknown name or state."""
    check_known(states, variables)
    return {name: variables[name].index(state) for name, state in states.items()}


def decode_states(variables: Mapping[str, Variable], state_indices: Mapping[str, int]) -> dict[str, str]:
    """Return the label of each of `state_indices`."""
    return {name: variables[name].states[index] for name, index in state_indices.items()}
