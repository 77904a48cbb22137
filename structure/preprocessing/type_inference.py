"""Type inference: whether a column is categorical, continuous or a date, or is excluded."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from causal.dates import DATE_UNIT, DateOrder, DateOrderError
from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError
from causal.factors.factor import Array
from causal.factors.ordinal_variable import OrdinalVariable
from causal.factors.variable import Variable, parse_finite_number, parse_number_or_date
from causal.syntax.identifiers import to_state_label
from structure.memory import release_memory
from structure.preprocessing import identifiers
from structure.preprocessing.category_normalization import (
    clean_text,
    compute_sort_key,
    find_ambiguous_letters,
    find_missing_labels,
    find_version_label,
    group_spellings,
    normalize_label,
)
from structure.preprocessing.date_parsing import has_dates, parse_date_values
from structure.preprocessing.discretization import (
    DEFAULT_BINS,
    assign_bins,
    build_binned_variable,
    build_date_variable,
    count_distinct_values,
    find_bin_edges,
)
from structure.preprocessing.encoding import UNDECLARED_TYPE, CellError, CellValue, DeclaredType, DictionaryColumn
from structure.preprocessing.identifiers import MAX_LOW_CARDINALITY
from structure.preprocessing.numeric_parsing import (
    NONE_TOKENS,
    NumberFormat,
    is_currency,
    is_missing,
    parse_number,
    resolve_decimal_separator,
)
from structure.preprocessing.options import ColumnOptions
from structure.tables.dataset import MISSING_CODE
from structure.tables.deduplication import Codes

MAX_STATES = 10_000

NO_FILL = "unknown"
"""The value of the `blank` option that declares missing values to be missing at random, and does not fill them."""

_MAX_INVALID_VALUES = 20
_MIN_ROWS_FOR_TYPO = 30
_MAX_NUMERIC_LEVELS = 100


@dataclass(frozen=True)
class EncodedColumn:
    """A column as the dataset stores it, with the preprocessing that was applied to it."""

    variable: Variable
    codes: Codes
    numbers: Array | None = None
    merged_spellings: dict[str, list[str]] = field(default_factory=dict)
    filled_count: float = 0
    unit: str = ""


@dataclass(frozen=True)
class ColumnEncoder:
    """The type inference for one raw column, which has no unused values. Without `weights`, each row counts once."""

    name: str
    column: DictionaryColumn
    weights: Array | None
    options: ColumnOptions
    number_format: NumberFormat
    declared_type: DeclaredType = UNDECLARED_TYPE

    @property
    def _is_required(self) -> bool:
        return self.name in self.options.required

    @property
    def _is_declared_continuous(self) -> bool:
        return self.name in self.options.continuous

    @property
    def _is_declared_categorical(self) -> bool:
        """Whether an option or the schema says so. Integers that the schema declares as text are codes."""
        if self.name in self.options.categorical or self._is_declared_continuous:
            return not self._is_declared_continuous
        return self.declared_type.is_categorical or (
            self.declared_type.is_text
            and self.column.numbers is None
            and all(str(value).isdigit() or value == "" for value in self.column.values)
        )

    @property
    def _fill_value(self) -> str:
        return self.options.fill_values.get(self.name, NO_FILL)

    def encode_column(self) -> EncodedColumn | str:
        """Return the encoded column, or the reason for excluding it. An empty reason is not reported."""
        if not self._is_required and identifiers.UNNAMED.fullmatch(self.name):
            return "" if self._is_empty() else identifiers.SAVED_INDEX
        if self._is_empty() and self._fill_value == NO_FILL:
            if self._is_required:
                raise InvalidDataError(f"{self.name} has only missing values. Fill some in, or omit the column.")
            return "empty"
        if (dates := self._encode_dates()) is not None:
            return dates
        if self.column.is_date or self.is_free_text():
            return identifiers.FREE_TEXT
        encoder = replace(self, column=self.column.encode_numbers(MAX_STATES)) if self._may_be_categorical() else self
        encoded = encoder._fill_and_encode()
        if self._is_required or isinstance(encoded, str) or len(encoded.variable) > 1:
            return encoded
        return "constant" + (" or missing" if encoded.codes.min() == MISSING_CODE else "")

    def is_free_text(self) -> bool:
        """Return whether the first values are more than MAX_STATES distinct labels. A required column then raises."""
        if len(self.column.values) <= MAX_STATES or self._is_declared_continuous:
            return False
        is_label = self._is_declared_categorical or identifiers.has_identifier_name(self.name)
        sample = self.column.values[: int(1.5 * MAX_STATES)]
        texts = {_format_value(value) for value in sample if is_label or not parse_number(value)}
        if len(group_spellings([text for text in texts if text.strip()])) <= MAX_STATES:
            return False
        if self._is_required:
            raise self._build_cardinality_error()
        return True

    def _parse_numbers(self) -> tuple[list[float], str] | None:
        """Return the number of each distinct value, NaN if missing, and their common unit. None for a text column."""
        values, is_declared = self.column.values, self._is_declared_continuous
        parsed_values = [parse_number(value) for value in values]
        number_count = sum(map(bool, parsed_values)) + self.column.count_unencoded_rows()
        units = Counter(parsed.unit for parsed in parsed_values if parsed and (parsed.unit or parsed.point_value))
        units[""] += self.column.count_unencoded_rows()
        if any(map(is_currency, units)):
            del units[""]
        unit = max(sorted(units), key=units.__getitem__)
        if unit and not is_currency(unit) and number_count <= MAX_LOW_CARDINALITY and not is_declared:
            return None
        valid_units = (unit, "") if is_currency(unit) else (unit,)
        parsed_values = [
            parsed if parsed and (parsed.unit in valid_units or not parsed.point_value) else None
            for parsed in parsed_values
        ]
        text_indices = [index for index, value in enumerate(values) if not (parsed_values[index] or is_missing(value))]
        number_count = sum(map(bool, parsed_values)) + self.column.count_unencoded_rows()
        if text_indices and (is_declared or self._are_typos(text_indices, number_count)):
            raise self._build_cell_error(values[text_indices[0]])
        if text_indices or not number_count or (not is_declared and self._has_version_labels(number_count)):
            return None
        decimal = resolve_decimal_separator(self.name, values, parsed_values, self.number_format)
        numbers = [parsed.get_value(decimal) if parsed else math.nan for parsed in parsed_values]
        for value, parsed, number in zip(values, parsed_values, numbers, strict=True):
            if parsed and not math.isfinite(number):
                if number_count <= MAX_LOW_CARDINALITY and not is_declared and not self.number_format.specified_decimal:
                    return None
                raise CellError(
                    self.name,
                    value,
                    f'which is not a number with the decimal separator "{decimal}". '
                    f"Correct it, or pass {format_parameter('decimal')}.",
                )
        if self.column.numbers is not None and np.isinf(self.column.numbers).any():
            raise self._build_cell_error(float(self.column.numbers[np.isinf(self.column.numbers)][0]))
        return numbers, unit

    def _has_version_labels(self, number_count: int) -> bool:
        """Return whether a few values such as 2.9 and 2.10 are labels. Among many, 2.1 beside 2.10 is an error."""
        values = self.column.values
        if self.column.numbers is not None or not all(isinstance(value, str) for value in values):
            return False
        label = find_version_label([str(value) for value in values if not is_missing(value)])
        if label and number_count > MAX_LOW_CARDINALITY and label[:-1] in values:
            states, numeric = (format_parameter(parameter, self.name) for parameter in ("states", "numeric"))
            reason = f'which also has "{label[:-1]}". Pass {states} if they differ, or {numeric} if they are equal.'
            raise CellError(self.name, label, reason)
        return bool(label) and number_count <= MAX_LOW_CARDINALITY

    def _find_none_level(self, number_count: int) -> list[int]:
        """Return the indices of the values such as `none` in a numeric column, if they are a level and not missing."""
        values = self.column.values
        missing = [index for index, value in enumerate(values) if is_missing(value)]
        indices = [index for index in missing if str(values[index]).strip().lower() in NONE_TOKENS]
        has_blank_option = self.name in self.options.fill_values
        if number_count <= MAX_LOW_CARDINALITY and not self._is_declared_continuous:
            return [] if has_blank_option and indices == missing else indices
        # Among many numbers, None is the missing value that Python writes.
        if has_blank_option or all(values[index] == "None" for index in indices):
            return []
        row_count = self.column.count_values(self.weights).sum()
        has_levels = number_count <= _MAX_NUMERIC_LEVELS and not identifiers.is_free_text(number_count, row_count)
        if has_levels and not self._is_declared_continuous and not self.column.count_unencoded_rows():
            return indices
        zero, unknown = (format_parameter("blank", f"{self.name}={value}") for value in (0, NO_FILL))
        reason = f"which otherwise has numbers. Pass {zero} if that means 0, or {unknown} if it is a missing value."
        raise CellError(self.name, values[indices[0]], reason)

    def _encode_dates(self) -> EncodedColumn | None:
        """Return the column as binned dates, or None if it is not a continuous column of valid dates."""
        values = self.column.values
        min_count = 1 if self._is_declared_continuous or self.column.is_date else MAX_LOW_CARDINALITY + 1
        if self._is_declared_categorical or len(values) + self.column.count_unencoded_rows() < min_count:
            return None
        if not has_dates(self.column):
            return None
        try:
            value_days, date_order, invalid_values = parse_date_values(self.name, values)
        except DateOrderError as error:
            if self._is_required and sum(not is_missing(value) for value in values) >= min_count:
                parameter = format_parameter("states", self.name)
                raise DateOrderError(f"{error} To read each as a category, pass {parameter}.") from None
            return None
        days = self.column.map_to_numbers(value_days)
        date_count = len(np.unique(days[~np.isnan(days)]))
        if date_count < min_count:
            return None
        if not invalid_values:
            return self._bin_dates(days, date_order)
        is_mostly_dates = self.column.is_date or len(invalid_values) <= min(_MAX_INVALID_VALUES, date_count / 4)
        if self._is_declared_continuous or (self._is_required and is_mostly_dates):
            raise self._build_cell_error(invalid_values[0], "dates")
        return None

    def _bin_dates(self, days: Array, date_order: DateOrder) -> EncodedColumn:
        filled_count = 0.0
        if self._fill_value != NO_FILL:
            if (fill_days := parse_number_or_date(self._fill_value, date_order)) is None:
                raise self._build_fill_error("date")
            missing = np.isnan(days)
            filled_count = float(missing.sum() if self.weights is None else self.weights[missing].sum())
            days = np.where(missing, fill_days, days)
        bins = self.options.bins.get(self.name, self.options.bins.get(None, DEFAULT_BINS))
        if isinstance(bins, int):
            bins = find_bin_edges(*count_distinct_values(days, self.weights), bins, is_date=True)
        variable = build_date_variable(self.name, bins, date_order)
        return EncodedColumn(variable, assign_bins(days, bins), days, filled_count=filled_count, unit=DATE_UNIT)

    def _fill_and_encode(self) -> EncodedColumn | str:
        values, fill_value = self.column.values, self._fill_value
        numbers, unit = (None if self._is_declared_categorical else self._parse_numbers()) or (None, "")
        number_count = len({number for number in numbers or () if number == number})
        number_count += self.column.count_unencoded_rows()
        if numbers is not None and (none_indices := self._find_none_level(number_count)):
            values = [
                value if index in none_indices or not is_missing(value) else "" for index, value in enumerate(values)
            ]
            numbers = None
        elif numbers is None and not self.declared_type.is_categorical and self.name not in self.options.categorical:
            missing_labels = find_missing_labels(list(map(str, values)))
            values = ["" if value in missing_labels else value for value in values]
        if fill_value == NO_FILL:
            return self._encode_texts(values) if numbers is None else self._encode_numbers(numbers, unit)
        missing = list(map(_is_empty_cell, values)) if numbers is None else np.isnan(numbers).tolist()
        if numbers is not None and (parsed := parse_number(fill_value)) is not None:
            decimal = self.number_format.specified_decimal or ("," if math.isnan(parsed.point_value) else ".")
            encoded = self._encode_numbers(np.where(missing, parsed.get_value(decimal), numbers).tolist(), unit)
        elif numbers is not None and number_count > MAX_LOW_CARDINALITY:
            raise self._build_fill_error("number")
        else:
            encoded = self._encode_texts(
                [fill_value if missing[index] else value for index, value in enumerate(values)]
            )
        filled_count = float(self.column.count_values(self.weights)[missing].sum())
        return encoded if isinstance(encoded, str) else replace(encoded, filled_count=filled_count)

    def _encode_texts(self, values: Sequence[CellValue]) -> EncodedColumn | str:
        texts = list(map(_format_value, values))
        observed = [index for index, text in enumerate(texts) if not _is_empty_cell(text)]
        if self.options.keep_spellings or self._has_ambiguous_case(texts):
            exact_groups = defaultdict(list)
            for index in observed:
                exact_groups[texts[index]].append(index)
            return self._encode_states(dict(exact_groups), texts)
        observed_groups = group_spellings([texts[index] for index in observed])
        groups = [[observed[index] for index in group] for group in observed_groups]
        counts = self.column.count_values(self.weights).tolist() if len(groups) < len(observed) else []
        return self._encode_states({_select_spelling(group, texts, counts): group for group in groups}, texts)

    def _has_ambiguous_case(self, texts: Sequence[str]) -> bool:
        """Return whether letters such as M and m may be different states. A required, untyped column then raises."""
        letters = find_ambiguous_letters(texts)
        is_case_only = len({text.lower() for text in texts if text.strip()}) == 1
        if letters and self._is_required and not (self._is_declared_categorical or is_case_only):
            raise CellError(
                self.name,
                letters[0].lower(),
                f'which also has "{letters[0]}". Pass {format_parameter("keep_spellings")} if they are different '
                "states, or spell them alike.",
            )
        return bool(letters)

    def _encode_numbers(self, numbers: list[float], unit: str) -> EncodedColumn | str:
        groups = defaultdict(list)
        for index, number in enumerate(numbers):
            if not math.isnan(number):
                groups[number + 0.0].append(index)
        is_low_cardinality = len(groups) + self.column.count_unencoded_rows() <= MAX_LOW_CARDINALITY
        if not self._is_declared_continuous and (is_low_cardinality or identifiers.has_identifier_name(self.name)):
            labels = {self._label_number(number, group, unit): group for number, group in groups.items()}
            encoded = self._encode_states(labels, None)
            return encoded if isinstance(encoded, str) else replace(encoded, unit=unit)
        row_values = self.column.map_to_numbers(numbers)
        release_memory(len(row_values))
        values, weights = count_distinct_values(row_values, self.weights)
        may_be_identifier = not self._is_required and weights.max() == 1 and not np.isnan(row_values).any()
        if may_be_identifier and identifiers.are_row_numbers([identifiers.find_integer_range(values)]):
            return identifiers.ROW_NUMBER
        default_bins = MAX_LOW_CARDINALITY if is_low_cardinality else self.options.bins.get(None, DEFAULT_BINS)
        bins = self.options.bins.get(self.name, default_bins)
        edges = find_bin_edges(values, weights, bins) if isinstance(bins, int) else bins
        variable = build_binned_variable(self.name, edges, values)
        return EncodedColumn(variable, assign_bins(row_values, edges), row_values, unit=unit)

    def _label_number(self, number: float, group: list[int], unit: str) -> str:
        """Return the state of `number`. An amount of money keeps its spelling if that is the same in any locale."""
        texts = (clean_text(str(self.column.values[index])) for index in group if unit)
        labels = [text for text in texts if unit in text and parse_finite_number(text) == number]
        return min(labels, default=_format_value(number))

    def _encode_states(self, groups: dict[str, list[int]], texts: Sequence[str] | None) -> EncodedColumn | str:
        """Encode the column, given each state's value indices. With the values' `texts`, record merged spellings."""
        if not self._is_required and self._is_identifier(groups):
            return identifiers.FREE_TEXT
        if len(groups) > MAX_STATES or self.column.count_unencoded_rows():
            raise self._build_cardinality_error()
        states, codes = sorted(groups, key=compute_sort_key), [MISSING_CODE] * len(self.column.values)
        ranks = self._get_declared_ranks(groups)
        if ranks:
            states.sort(key=ranks.__getitem__)
        merged_spellings = {}
        for code, state in enumerate(states):
            for index in groups[state]:
                codes[index] = code
            if texts and len(spellings := {texts[index] for index in groups[state]}) > 1:
                merged_spellings[state] = sorted(spellings)
        variable = (OrdinalVariable if ranks else Variable)(self.name, tuple(states))
        return EncodedColumn(variable, self.column.map_to_codes(codes, len(states)), merged_spellings=merged_spellings)

    def _get_declared_ranks(self, groups: dict[str, list[int]]) -> dict[str, float]:
        """Return each state's index in `category_order`, or an empty mapping unless that order has every state."""
        if not self.declared_type.category_order:
            return {}
        indices = {value: index for index, value in enumerate(self.declared_type.category_order)}
        ranks = {
            state: min(indices.get(self.column.values[index], math.inf) for index in group)
            for state, group in groups.items()
        }
        return {} if math.inf in ranks.values() else ranks

    def _is_identifier(self, groups: dict[str, list[int]]) -> bool:
        unencoded_count = self.column.count_unencoded_rows()
        state_count = len(groups) + unencoded_count
        if state_count <= MAX_LOW_CARDINALITY:
            is_unique = state_count == len(self.column.indices) and self.weights is None
            return is_unique and identifiers.has_identifier_name(self.name)
        observed = [index for group in groups.values() for index in group]
        row_count = max(self.column.count_values(weights)[observed].sum() for weights in (None, self.weights))
        return bool(unencoded_count) or state_count > MAX_STATES or identifiers.is_free_text(state_count, row_count)

    def _are_typos(self, text_indices: list[int], number_count: int) -> bool:
        """Return whether the text values are errors in a numeric column, and not states such as `3+` among 1 and 2."""
        if identifiers.has_identifier_name(self.name) or not number_count:
            return False
        if any(_format_value(self.column.values[index]).isdigit() for index in text_indices):
            return False
        if number_count > MAX_LOW_CARDINALITY:
            return len(text_indices) <= min(_MAX_INVALID_VALUES, number_count / 4)
        counts = self.column.count_values(self.weights)
        return number_count > 1 and counts[text_indices].sum() == 1 and counts.sum() >= _MIN_ROWS_FOR_TYPO

    def _may_be_categorical(self) -> bool:
        """Return whether unencoded numbers may still be states, because they are few or the column also has text."""
        if self.column.numbers is None:
            return False
        has_text = not all(parse_number(value) or is_missing(value) for value in self.column.values)
        return has_text or self.column.count_unencoded_rows() <= MAX_STATES // 10

    def _is_empty(self) -> bool:
        return all(map(_is_empty_cell, self.column.values)) and not self.column.count_unencoded_rows()

    def _build_cardinality_error(self) -> ResourceLimitError:
        return ResourceLimitError(
            f"{self.name} has more than {MAX_STATES:,} distinct values, which is the limit for a categorical column. "
            f"Group them, omit the column, or pass {format_parameter('numeric', self.name)} if they are numbers."
        )

    def _build_fill_error(self, value_type: str) -> InvalidParameterError:
        return InvalidParameterError(
            f"{self.name} has {value_type}s, so {format_parameter('blank')} takes a {value_type} or {NO_FILL}, "
            f'not "{self._fill_value}".'
        )

    def _build_cell_error(self, value: CellValue, value_types: str = "numbers") -> CellError:
        reason = f"which otherwise has {value_types}. Correct or clear that cell"
        if not self._is_declared_continuous:
            reason += f", or pass {format_parameter('states', self.name)} to read the column as categorical"
        return CellError(self.name, value, f"{reason}.")


def _format_value(value: CellValue) -> str:
    return value if isinstance(value, str) else to_state_label(value) if abs(value) < 1e16 else repr(value)


def _is_empty_cell(value: CellValue) -> bool:
    return isinstance(value, str) and not value.strip()


def _select_spelling(group: list[int], texts: Sequence[str], counts: Sequence[float]) -> str:
    """Return the most frequent spelling of a state. Ties go to ASCII, and then to the shortest."""
    if len(group) == 1 and texts[group[0]][0].isalpha():
        return clean_text(texts[group[0]])
    weights: defaultdict[str, float] = defaultdict(float)
    for index in group:
        text = clean_text(texts[index])
        weights[key if (key := normalize_label(text)).lstrip("-").isdigit() else text] += counts[index] if counts else 1
    return max(weights, key=lambda text: (weights[text], text.isascii(), -len(text), text))
