"""Row-preserving reads, for commands that return a result for each record together with its unchanged cells."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from causal.dates import DateOrder, DateOrderError, is_date_like, parse_dates
from causal.exceptions import InvalidDataError, format_suggestion
from causal.factors.factor import Array
from causal.factors.variable import Variable, parse_finite_number
from causal.formatting import format_list
from structure.io.batches import format_location
from structure.io.formula_escaping import unescape_formula
from structure.io.sources import open_table
from structure.preprocessing.category_normalization import normalize_label
from structure.preprocessing.date_parsing import has_dates, parse_date_values
from structure.preprocessing.discretization import assign_bins
from structure.preprocessing.encoding import CellError, CellValue, DictionaryColumn
from structure.preprocessing.identifiers import has_identifier_name
from structure.preprocessing.numeric_parsing import (
    NONE_TOKENS,
    NumberFormat,
    ParsedNumber,
    infer_decimal_separator,
    is_missing,
    parse_number,
    resolve_decimal_separator,
)
from structure.preprocessing.options import DEFAULT_READ_OPTIONS, ReadOptions
from structure.tables.dataset import MISSING_CODE
from structure.tables.deduplication import Codes

_MIN_ORDERED_STATES = 3


class EncodedCells(NamedTuple):
    """The state index of each cell, and whether any cell is a count or a date that is not itself a state."""

    codes: Codes
    has_unseen_values: bool = False


def read_records(source: Any, options: ReadOptions = DEFAULT_READ_OPTIONS) -> Iterator[Any]:
    """Yield a table's raw cells as DataFrames of bounded size, indexed by line number. A DataFrame keeps its index.

    >>> import io
    >>> next(read_records(io.StringIO("id;Age\\n007;young\\n008;\\n"))).to_dict("index")
    {2: {'id': '007', 'Age': 'young'}, 3: {'id': '008', 'Age': ''}}
    """
    import pandas as pd

    with open_table(source, options) as table:
        is_empty = True
        for batch in table.iter_batches(True):
            lines = pd.Index(batch.line_numbers, name=table.row_noun)
            index = source.index[lines[0] - 1 : lines[-1]] if isinstance(source, pd.DataFrame) else lines
            columns = {name: column.get_raw_values() for name, column in zip(table.names, batch.columns, strict=True)}
            chunk, is_empty = pd.DataFrame(columns, copy=False).set_axis(index), False
            chunk.attrs = {"label": table.label, "unit": table.row_noun, "number_format": list(table.number_format)}
            yield chunk
        if is_empty:
            raise InvalidDataError(f"{table.label} has a header and no rows.")


def encode_column(series: Any, variable: Variable, allow_unknown: bool = False) -> EncodedCells:
    """Return the state index of each cell in a column from `read_records`, or MISSING_CODE. Spellings are normalized.

    With `allow_unknown`, a value that is not a state is missing. Otherwise a count or a date takes the nearest state,
    and any other value raises InvalidDataError. So does a number in another unit than that of `variable`.

    >>> import pandas as pd
    >>> encode_column(pd.Series(["Old ", "", "young"]), Variable("Age", ("young", "old"))).codes
    array([ 1, -1,  0], dtype=int8)
    """
    if variable.date_order:
        return EncodedCells(_encode_dates(series, variable))
    column = _encode_series(series, as_text=variable.cuts is None or series.dtype.kind == "M")
    label_codes = _match_labels(column.values, variable)
    unmatched = replace(
        column, values=[value if code is None else "" for value, code in zip(column.values, label_codes, strict=True)]
    )
    if variable.cuts is not None:
        codes = column.map_to_codes([MISSING_CODE if code is None else code for code in label_codes], len(variable))
        bins = assign_bins(_parse_column(series, unmatched, variable), variable.cuts)
        return EncodedCells(np.where(codes == MISSING_CODE, bins, codes))
    has_unseen_values = False
    if None in label_codes:
        try:
            state_values, numbers = _parse_states_and_values(series, unmatched.values, variable)
            for index in [index for index, code in enumerate(label_codes) if code is None]:
                is_unseen = np.count_nonzero(state_values == numbers[index]) != 1
                if is_unseen and not allow_unknown:
                    _check_ordered(str(series.name), column.values[index], numbers[index], state_values, variable)
                distances = np.abs(state_values - numbers[index])
                is_unknown = is_unseen and (allow_unknown or np.isnan(distances).any())
                has_unseen_values |= is_unseen
                label_codes[index] = MISSING_CODE if is_unknown else int(distances.argmin())
        except CellError as error:
            raise _locate_error(series, column, error) from None
    return EncodedCells(column.map_to_codes([code or 0 for code in label_codes], len(variable)), has_unseen_values)


def parse_numeric_column(series: Any, variable: Variable | None = None) -> Array:
    """Return the numbers in a column from `read_records`, NaN where missing. A date is in days since 1970-01-01.

    `variable` determines whether the cells must be dates or numbers, their unit, and the order of day and month.
    """
    expects_numbers = variable is not None and variable.date_order is None
    column = _encode_series(series, as_text=expects_numbers and series.dtype.kind == "M")
    if not expects_numbers and (variable is not None or has_dates(column)):
        return _parse_days(series, column, None if variable is None else variable.date_order)
    if variable is not None and variable.cuts is None:
        # A state such as "01" is numeric, although the same text is not a number in a cell.
        numbers = {state: number for state in variable.states if (number := parse_finite_number(state)) is not None}
        column = replace(column, values=[numbers.get(str(value).strip(), value) for value in column.values])
    return _parse_column(series, column, variable)


def _parse_column(series: Any, column: DictionaryColumn, variable: Variable | None) -> Array:
    try:
        parsed_numbers = _parse_numbers(series, column.values, variable)
        numbers = column.map_to_numbers(parsed_numbers)
        invalid_values = [
            value
            for value, number in zip(column.values, parsed_numbers, strict=True)
            if math.isnan(number) and not is_missing(value)
        ]
        for value in [*invalid_values, *numbers[np.isinf(numbers)].tolist()]:
            raise CellError(str(series.name), value, "which must hold numbers. Correct or clear that cell.")
        if variable is not None and variable.unit == "%":
            _check_not_fractions(str(series.name), column.values, numbers)
    except CellError as error:
        raise _locate_error(series, column, error) from None
    return numbers


def _check_not_fractions(name: str, values: Sequence[CellValue], numbers: Array) -> None:
    if any("%" in str(value) for value in values):
        return
    if len(nonzero := numbers[np.abs(numbers) > 0]) and np.abs(nonzero).max() <= 1:
        value = float(nonzero[0])
        raise CellError(
            name,
            value,
            f"which may be {value:.15g}% or {100 * value:.15g}%. The source has percentages, so add the % sign.",
        )


def _encode_dates(series: Any, variable: Variable) -> Codes:
    """Return the bin of each cell, which is a date or the label of a bin, as `simulate` writes it."""
    column = _encode_series(series, as_text=False)
    state_codes = {state: code for code, state in enumerate(variable.states)}
    value_codes = [state_codes.get(str(value), MISSING_CODE) for value in column.values]
    label_codes = column.map_to_codes(value_codes, len(variable))
    dates = replace(column, values=["" if value in state_codes else value for value in column.values])
    date_codes = assign_bins(_parse_days(series, dates, variable.date_order), variable.cuts or ())
    return np.where(label_codes == MISSING_CODE, date_codes, label_codes)


def _parse_days(series: Any, column: DictionaryColumn, default_order: DateOrder | None) -> Array:
    if not column.is_date:
        column = column.encode_numbers(len(series))
    days, _, invalid_values = parse_date_values(str(series.name), column.values, default_order)
    if invalid_values:
        error = CellError(str(series.name), invalid_values[0], "which must hold dates. Correct or clear that cell.")
        raise _locate_error(series, column, error)
    return column.map_to_numbers(days)


def _encode_series(series: Any, as_text: bool) -> DictionaryColumn:
    from structure.io.dataframe import wrap_series

    return wrap_series(series).dictionary_encode(as_text).drop_unused_values()


def _parse_numbers(series: Any, values: Sequence[CellValue], variable: Variable | None) -> list[float]:
    """Return `values` as numbers, or NaN. They must have the unit of `variable`, if it is given."""
    name, parsed_values = str(series.name), list(map(parse_number, values))
    number_format = NumberFormat(*series.attrs.get("number_format", ()))
    if variable is not None and variable.has_decimal_comma:
        number_format = number_format._replace(has_semicolons=True)  # Makes 1.500 ambiguous.
    decimal = resolve_decimal_separator(name, values, parsed_values, number_format)
    first_unit = next((parsed.unit for parsed in parsed_values if parsed and parsed.unit), "")
    numbers = [parsed.get_value(decimal) if parsed else math.nan for parsed in parsed_values]
    for value, parsed, number in zip(values, parsed_values, numbers, strict=True):
        if parsed:
            if variable is not None and parsed.unit:
                _check_unit(name, value, parsed, variable.unit)
            is_bare_fraction = first_unit == "%" and not parsed.unit and 0 < abs(number) <= 1
            if math.isnan(number) or parsed.unit not in ("", first_unit) or is_bare_fraction:
                raise CellError(name, value, "whose format or unit differs from the other numbers. Correct that cell.")
    return numbers


def _check_unit(name: str, value: CellValue, parsed: ParsedNumber, unit: str) -> None:
    if unit and parsed.unit != unit:
        raise CellError(name, value, f"which is in {parsed.unit}, but the source is in {unit}. Convert it to {unit}.")
    if not unit and parsed.unit == "%":
        raise CellError(
            name,
            value,
            "but the source has no % sign there, so its scale may be 0 to 1 or 0 to 100. Write plain numbers on the "
            "scale of the source.",
        )


def _parse_states_and_values(series: Any, values: Sequence[CellValue], variable: Variable) -> tuple[Array, Array]:
    """Return the states of `variable` and `values` as numbers or days, with NaN where they are neither."""
    states = variable.states
    if all(map(is_date_like, states)):
        with suppress(DateOrderError):
            days = parse_dates([*states, *map(str, values)])[0]
            return days[: len(states)], days[len(states) :]
        with suppress(DateOrderError):
            state_days, order = parse_dates(states)
            return state_days, parse_dates(list(map(str, values)), order)[0]
    elif None not in (plain_numbers := list(map(parse_finite_number, states))):
        cells = [
            value if parse_number(value) or (number := parse_finite_number(str(value))) is None else number
            for value in values
        ]
        return np.array(plain_numbers), np.array(_parse_numbers(series, cells, variable))
    else:
        parsed_states = list(map(parse_number, states))
        if len(units := {parsed.unit for parsed in parsed_states if parsed and parsed.unit}) <= 1 and any(
            parsed_states
        ):
            decimal = infer_decimal_separator(parsed_states) or "."
            state_values = [
                parsed.get_value(decimal) if parsed else 0 if state.lower() in NONE_TOKENS else math.nan
                for state, parsed in zip(states, parsed_states, strict=True)
            ]
            numbers = np.array(_parse_numbers(series, values, replace(variable, unit=min(units, default=""))))
            if units == {"%"}:
                _check_not_fractions(str(series.name), values, numbers)
            return np.array(state_values), numbers
    return np.full(len(states), np.nan), np.full(len(values), np.nan)


def _check_ordered(name: str, value: CellValue, number: float, state_values: Array, variable: Variable) -> None:
    """Raise CellError unless `value`, which is not a state, is a date or a quantity of the same kind as the states."""
    if is_date_like(value) and all(map(is_date_like, variable.states)):
        return
    is_quantity = len(set(state_values)) == len(variable) >= _MIN_ORDERED_STATES and not has_identifier_name(name)
    if is_quantity and np.isfinite([number, *state_values]).all():
        has_valid_sign = number >= 0 or state_values.min() < 0
        if has_valid_sign and (number % 1 == 0 or (state_values % 1).any()):
            return
    reason = f"which takes the states {format_list(variable.states)}. Correct or clear that cell."
    raise CellError(name, value, reason + format_suggestion(str(value), variable.states))


def _match_labels(values: Sequence[CellValue], variable: Variable) -> list[int | None]:
    """Return the index of the state that each of `values` spells, MISSING_CODE, or None."""
    codes_by_key: dict[str, list[int]] = {}
    for index, state in enumerate(variable.states):
        codes_by_key.setdefault(normalize_label(state).casefold(), []).append(index)
    return [_match_label(str(value), variable, codes_by_key) for value in values]


def _match_label(text: str, variable: Variable, codes_by_key: dict[str, list[int]]) -> int | None:
    codes = codes_by_key.get(normalize_label(text).casefold())
    codes = codes or codes_by_key.get(normalize_label(unescape_formula(text)).casefold(), [])
    if len(codes) > 1:
        key = normalize_label(unescape_formula(text))
        exact_codes = [code for code in codes if variable.states[code] == text]
        codes = exact_codes or [code for code in codes if normalize_label(variable.states[code]) == key]
    if len(codes) == 1:
        return codes[0]
    # Among labels, a word such as "none" may be a level that the source lacks.
    is_level = text.strip().lower() in NONE_TOKENS and parse_number(variable.states[0]) is None
    return MISSING_CODE if is_missing(text) and not is_level else None


def _locate_error(series: Any, column: DictionaryColumn, error: CellError) -> InvalidDataError:
    line_number = series.index[column.find_first_row(error.value) or 0]
    row_noun, label = series.attrs.get("unit", "row"), series.attrs.get("label", "the table")
    return error.add_location(format_location(row_noun, line_number, label))
