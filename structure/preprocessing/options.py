"""The validated options of a read, and their resolution against the header of a table."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from numbers import Integral
from typing import Any, Self, Unpack

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, check_integer, check_known
from causal.factors.variable import parse_number_or_date
from causal.formatting import format_list
from causal.syntax.identifiers import parse_assignment, parse_names, split_outside_quotes, unquote_name
from structure.options import ReadKeywords
from structure.preprocessing.category_normalization import normalize_label

MAX_BINS = 1000

Bins = int | tuple[float, ...]
"""A number of bins, or the interior bin edges."""

_MAX_HEADER_LINE = 1_000_000
_DECIMAL_SEPARATORS = {".": ".", ",": ",", "point": ".", "comma": ","}
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """The parsed values of `ReadKeywords`, under the same names. `bins[None]` is the default number of bins."""

    count: str | None = None
    columns: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    numeric: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    bins: Mapping[str | None, Bins] = field(default_factory=dict)
    blank: Mapping[str, str] = field(default_factory=dict)
    keep_spellings: bool = False
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    header: int | None = None
    sheet: str | None = None
    scheduler: Any = None

    @classmethod
    def from_keywords(cls, **keywords: Unpack[ReadKeywords]) -> Self:
        """Parse and validate the public keywords. None stands for a keyword's default.

        >>> options = ReadOptions.from_keywords(drop="A, B", separator="tab", bins="Age=3")
        >>> options.drop, options.separator, options.bins
        (('A', 'B'), '\\t', {'Age': 3})
        """
        check_known(keywords, ReadKeywords.__annotations__, "option")
        if (header := keywords.get("header")) is not None:
            check_integer(header, "header", maximum=_MAX_HEADER_LINE)
        numeric, states = parse_names(keywords.get("numeric")), parse_names(keywords.get("states"))
        bins = parse_bins(keywords.get("bins"))
        if conflicts := sorted({*numeric, *filter(None, bins)}.intersection(states)):
            raise InvalidParameterError(
                f"{format_list(conflicts)} cannot be both categorical and continuous. "
                f"Remove it from {format_parameter('states')}."
            )
        return cls(
            count=None if keywords.get("count") is None else str(keywords["count"]),
            columns=parse_names(keywords.get("columns")),
            drop=parse_names(keywords.get("drop")),
            numeric=numeric,
            states=states,
            bins=bins,
            blank=parse_assignment(keywords.get("blank"), format_parameter("blank")),
            keep_spellings=bool(keywords.get("keep_spellings")),
            separator=_parse_separator(keywords.get("separator")),
            encoding=_parse_encoding(keywords.get("encoding")),
            decimal=_parse_decimal(keywords.get("decimal")),
            header=header,
            sheet=keywords.get("sheet"),
            scheduler=keywords.get("scheduler"),
        )


DEFAULT_READ_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class ColumnOptions:
    """`ReadOptions` resolved against a table.

    `header` has every column name, as the options spell it, and `selected` the columns to read. `required` columns are
    never excluded. `mentioned` also has the dropped columns and the count column.
    """

    header: Sequence[str]
    selected: Sequence[str]
    count: str | None
    required: frozenset[str]
    mentioned: frozenset[str]
    continuous: frozenset[str]
    categorical: frozenset[str]
    bins: Mapping[str | None, Bins]
    fill_values: Mapping[str, str]
    keep_spellings: bool


def resolve_column_options(
    header: Sequence[str], selected_columns: Iterable[str] | None, required_columns: Iterable[str], options: ReadOptions
) -> ColumnOptions:
    """Return the options for a table with `header`, after checking that every named column exists and can be read."""
    selected_columns = None if selected_columns is None else tuple(selected_columns)
    required, continuous = (
        (*required_columns, *(selected_columns or ())),
        {*options.numeric, *filter(None, options.bins)},
    )
    configured = [*options.columns, *sorted(continuous), *options.states, *options.blank]
    mentioned = [*required, *configured, *options.drop, *([] if options.count is None else [options.count])]
    header = match_column_names(header, mentioned)
    check_known(mentioned, dict.fromkeys(header), "column")
    for name in required:
        if name == options.count:
            raise InvalidParameterError(
                f"{name} is the {format_parameter('count')} column, so it cannot be a variable."
            )
        if name in options.drop or (options.columns and name not in options.columns):
            parameter = format_parameter("drop" if name in options.drop else "columns")
            raise InvalidParameterError(f"{name} is required, but {parameter} excludes it.")
    selected = set(options.columns or header if selected_columns is None else selected_columns)
    selected -= {*options.drop, options.count}
    if not selected:
        parameters = format_list(map(format_parameter, ("columns", "drop", "count")), "or")
        raise InvalidParameterError(f"No column is left to read. Change {parameters}.")
    return ColumnOptions(
        header,
        [name for name in header if name in selected],
        options.count,
        frozenset([*required, *configured]),
        frozenset(mentioned),
        frozenset(continuous),
        frozenset(options.states),
        options.bins,
        options.blank,
        options.keep_spellings,
    )


def match_column_names(header: Sequence[str], names: Iterable[str]) -> list[str]:
    """Return `header`, in which a column that matches one of `names` up to case and whitespace has that name.

    >>> match_column_names(["AGE", "x", "X"], ["Age", "x"])
    ['Age', 'x', 'X']
    """
    names, header = dict.fromkeys(names), list(header)
    for name in [name for name in names if name not in set(header)][: len(header)]:
        key = normalize_label(name).casefold()
        matches = [index for index, column in enumerate(header) if normalize_label(column).casefold() == key]
        if len(matches) == 1 and header[matches[0]] not in names:
            header[matches[0]] = name
    return header


def parse_bins(bins: Any) -> dict[str | None, Bins]:
    """Return each column's number of bins or bin edges. The key None has the number for all other continuous columns.

    >>> parse_bins(["3", "Age: 18, 65", "Fare=5, Tip=2"])
    {None: 3, 'Age': (18.0, 65.0), 'Fare': 5, 'Tip': 2}
    """
    if bins is None:
        return {}
    if isinstance(bins, Mapping):
        return {
            str(name): _parse_bin_edges(name, value) if isinstance(value, Iterable) else _parse_bin_count(value)
            for name, value in bins.items()
        }
    parsed: dict[str | None, Bins] = {}
    values = [bins] if isinstance(bins, str) or not isinstance(bins, Iterable) else bins
    for clause in (clause for value in values for clause in split_outside_quotes(str(value), ";") if clause.strip()):
        *name_parts, edges = split_outside_quotes(clause, ":")
        if name_parts and "=" not in edges:
            parsed[unquote_name(":".join(name_parts))] = _parse_bin_edges(unquote_name(name_parts[0]), edges)
        elif "=" in clause:
            bin_counts = parse_assignment(clause, format_parameter("bins"))
            parsed |= {name: _parse_bin_count(bin_count) for name, bin_count in bin_counts.items()}
        elif None in parsed:
            raise InvalidParameterError(
                f"Bin edges must follow the name of their column, as in {format_parameter('bins', 'Age: 18, 65')}."
            )
        else:
            parsed[None] = _parse_bin_count(clause)
    return parsed


def _parse_bin_count(value: Any) -> int:
    if not isinstance(value, Integral) and not (str(value).strip().isdecimal() and len(str(value)) < 20):
        raise InvalidParameterError(
            f'{format_parameter("bins")} takes a number of bins, as in 4 or "Age=4", or bin edges, as in '
            f'"Age: 18, 65", and "{value}" is neither.'
        )
    check_integer(int(value), "bins", minimum=2, maximum=MAX_BINS)
    return int(value)


def _parse_bin_edges(name: object, values: Iterable[Any]) -> tuple[float, ...]:
    texts = [str(value).strip() for value in (split_outside_quotes(values, ",") if isinstance(values, str) else values)]
    edges = [edge for edge in map(parse_number_or_date, texts) if edge is not None]
    if not edges or len(edges) < len(texts) or any(lower >= upper for lower, upper in pairwise(edges)):
        raise InvalidParameterError(
            f'The bin edges of {name} must be increasing numbers or dates, as in "{name}: 18, 65", '
            f"and are {format_list(texts)}."
        )
    check_integer(len(edges) + 1, f"The number of bins of {name}", maximum=MAX_BINS)
    return tuple(edges)


def _parse_separator(value: str | None) -> str | None:
    if value is None:
        return None
    separator = _SEPARATOR_NAMES.get(value, value)
    if len(separator) != 1 or separator in '"\r\n':
        raise InvalidParameterError(
            f'{format_parameter("separator")} takes one character, such as ";", or the word tab, and is "{value}".'
        )
    return separator


def _parse_encoding(value: str | None) -> str | None:
    if value is None:
        return None
    try:
        "".encode(value)
    except LookupError:
        raise InvalidParameterError(f'There is no encoding "{value}". Try utf-8, utf-16 or cp1252.') from None
    return "utf-8-sig" if codecs.lookup(value).name == "utf-8" else value


def _parse_decimal(value: str | None) -> str | None:
    if value is not None and value not in _DECIMAL_SEPARATORS:
        raise InvalidParameterError(f'{format_parameter("decimal")} must be "." or ",", and is "{value}".')
    return None if value is None else _DECIMAL_SEPARATORS[value]
