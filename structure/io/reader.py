"""`read_table`: from any source to a `Dataset`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError
from causal.factors.factor import Array
from causal.formatting import format_list
from structure.io.aggregation import RowCounts, aggregate_rows
from structure.io.batches import TableSource, format_location
from structure.io.formula_escaping import unescape_formula
from structure.io.sources import open_table
from structure.memory import release_memory
from structure.preprocessing import identifiers
from structure.preprocessing.encoding import CellError, CellValue, DictionaryColumn
from structure.preprocessing.numeric_parsing import is_missing, parse_number, resolve_decimal_separator
from structure.preprocessing.options import DEFAULT_READ_OPTIONS, ColumnOptions, ReadOptions, resolve_column_options
from structure.preprocessing.type_inference import NO_FILL, ColumnEncoder, EncodedColumn
from structure.progress import show_progress
from structure.tables.dataset import Dataset, PreprocessingReport, build_dataset_in_place, to_int_if_integral


def read_table(
    source: Any,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    *,
    selected_columns: Iterable[str] | None = None,
    required_columns: Iterable[str] = (),
) -> Dataset:
    """Return the dataset in a file, a stream or a DataFrame.

    If `selected_columns` is given, no other column is read. Those and `required_columns` are never excluded as
    identifiers or constants.

    >>> dataset = read_table({"Ad": ["a", "A ", "b", "a"], "Sold": [1, 1.0, 0, None], "Shop": ["web"] * 4})
    >>> dataset.variables["Ad"].states, dataset.weights.tolist()
    (('a', 'b'), [1.0, 2.0, 1.0])
    >>> print(*dataset.report.format_notes(), sep="\\n")
    Set aside: Shop (constant).
    Spellings merged: "A " as "a" in Ad.
    Missing values (1 in Sold) are treated as missing at random.
    """
    with show_progress("Reading the table"), open_table(source, options) as table:
        column_options = resolve_column_options(table.names, selected_columns, required_columns, options)
        rows, excluded = aggregate_rows(table, column_options)
        try:
            return _encode_rows(table, column_options, rows, excluded)
        except CellError as error:
            raise error.add_location(_locate_cell(table, column_options, error)) from None


def _encode_rows(source: TableSource, options: ColumnOptions, rows: RowCounts, excluded: Mapping[str, str]) -> Dataset:
    columns, weights = rows.columns, rows.weights
    if options.count is not None:
        counts = _parse_counts(options.count, columns.pop(options.count).drop_unused_values(), options, source)
        weights = counts if weights is None else counts * weights
        if not weights.all():
            columns = {name: column.select_rows(weights > 0) for name, column in columns.items()}
            weights = weights[weights > 0]

    def encode_column(name: str) -> EncodedColumn | str:
        column, declared_type = _unescape_values(columns.pop(name), source), rows.declared_types[name]
        return ColumnEncoder(name, column, weights, options, source.number_format, declared_type).encode_column()

    encoded = {name: excluded.get(name) or encode_column(name) for name in options.selected}
    high_cardinality = {
        name: identifiers.FREE_TEXT
        for name, column in encoded.items()
        if isinstance(column, EncodedColumn)
        and name not in options.required
        and column.numbers is None
        and len(column.variable) > identifiers.MAX_MODERATE_CARDINALITY
    }
    detailed = _assemble_dataset(dict(encoded), weights, source, options) if high_cardinality else None
    encoded |= high_cardinality
    return replace(_assemble_dataset(encoded, weights, source, options), detailed=detailed)


def _assemble_dataset(
    columns: dict[str, EncodedColumn | str], weights: Array | None, source: TableSource, options: ColumnOptions
) -> Dataset:
    """Deduplicate the rows of `columns`, which is emptied to free memory. A string is the reason for an exclusion."""
    encoded = {name: column for name, column in columns.items() if isinstance(column, EncodedColumn)}
    excluded = {name: reason for name, reason in columns.items() if isinstance(reason, str) and reason}
    if not encoded:
        reasons = format_list(f"{name} is {reason}" for name, reason in excluded.items())
        raise InvalidDataError(
            f"{source.label} has no usable column: {reasons}. Select columns with {format_parameter('columns')}, "
            f"or pass {format_parameter('separator')} if the separator was misdetected."
        )
    report = PreprocessingReport(
        set_aside=excluded,
        merged={name: column.merged_spellings for name, column in encoded.items() if column.merged_spellings},
        filled={
            name: (to_int_if_integral(column.filled_count), options.fill_values[name])
            for name, column in encoded.items()
            if column.filled_count
        },
        units={name: column.unit for name, column in encoded.items() if column.unit},
        layout=tuple(source.notes[line_number] for line_number in sorted(source.notes)),
    )
    has_comma = (source.number_format.specified_decimal or source.number_format.inferred_decimal) == ","
    variables = {
        name: replace(column.variable, unit=column.unit, has_decimal_comma=has_comma)
        for name, column in encoded.items()
    }
    codes = {name: column.codes for name, column in encoded.items()}
    continuous_columns = {name: column.numbers for name, column in encoded.items() if column.numbers is not None}
    columns.clear()
    encoded.clear()
    release_memory(max(map(len, continuous_columns.values()), default=0))
    dataset = build_dataset_in_place(variables, codes, weights, continuous_columns)
    return replace(
        dataset,
        report=replace(report, binned=dataset.report.binned, blank=dataset.report.blank),
        missing_at_random=frozenset(name for name, value in options.fill_values.items() if value == NO_FILL),
    )


def _unescape_values(column: DictionaryColumn, source: TableSource) -> DictionaryColumn:
    """Return `column` without unused values, and without formula escapes if the format has them."""
    column = column.drop_unused_values()
    if not source.has_formula_escapes:
        return column
    values = [unescape_formula(value) if isinstance(value, str) else value for value in column.values]
    return replace(column, values=values)


def _parse_counts(name: str, column: DictionaryColumn, options: ColumnOptions, source: TableSource) -> Array:
    """Return the count of each row. Counts need not be integers, so that weights and proportions are accepted."""
    if column.is_date:
        raise InvalidParameterError(
            f"{name} has dates, but {format_parameter('count')} requires a column of non-negative numbers."
        )
    fill_value = options.fill_values.get(name, NO_FILL)
    values = [fill_value if is_missing(value) and fill_value != NO_FILL else value for value in column.values]
    parsed_values = list(map(parse_number, values))
    decimal = resolve_decimal_separator(name, values, parsed_values, source.number_format)
    counts = column.map_to_numbers(
        [parsed.get_value(decimal) if parsed and parsed.unit in ("", "%") else np.nan for parsed in parsed_values]
    )
    if len(invalid_rows := np.flatnonzero(~np.isfinite(counts) | (counts < 0))):
        index = column.indices[invalid_rows[0]]
        value: CellValue = float(counts[invalid_rows[0]]) if index < 0 else column.values[index]
        alternative = f", or pass {format_parameter('blank', f'{name}=0')}" if is_missing(value) else ""
        raise CellError(name, value, f"but a count must be a non-negative number. Correct that cell{alternative}.")
    if not counts.any():
        raise InvalidDataError(f"Every count in {name} is 0, so {source.label} has no rows.")
    return counts


def _locate_cell(source: TableSource, options: ColumnOptions, error: CellError) -> str:
    """Return the first location of an invalid value. Aggregation discards line numbers, so the source is read again."""
    column_index = list(options.header).index(error.column)
    for batch in source.iter_batches(False):
        column = batch.columns[column_index].dictionary_encode(as_text=isinstance(error.value, str))
        if (row := _unescape_values(column, source).find_first_row(error.value)) is not None:
            return format_location(source.row_noun, int(batch.line_numbers[row]), source.label)
    return source.label
