"""Aggregation of a table into distinct raw rows with counts, batch by batch.

One identifier column makes every row distinct. In a large table, identifiers are therefore detected from the first
rows, and are not stored. Free text remains free text whatever follows. Row numbers are verified in every batch, and if
a column turns out not to be one, the table is aggregated again with it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, chain, islice

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, ResourceLimitError
from causal.factors.factor import Array
from causal.formatting import format_list
from structure.io.batches import RowBatch, TableSource
from structure.memory import release_memory
from structure.preprocessing import identifiers
from structure.preprocessing.date_parsing import has_dates
from structure.preprocessing.encoding import DeclaredType, DictionaryColumn, concatenate_columns
from structure.preprocessing.identifiers import IntegerRange
from structure.preprocessing.numeric_parsing import parse_number
from structure.preprocessing.options import ColumnOptions
from structure.preprocessing.type_inference import ColumnEncoder
from structure.tables.deduplication import find_distinct_rows, hash_rows

MAX_CELLS = 2_000_000_000
"""The maximum number of cells in the distinct rows of the selected columns. A continuous value counts as nine."""

_MIN_MERGE_BYTES = 50_000_000
_PROBE_ROW_COUNT = 20_000
_COUNT_COLUMN_NAMES = ("n", "count", "counts", "freq", "frequency")


@dataclass(frozen=True)
class RowCounts:
    """Raw rows with their counts. Without `weights`, each counts once."""

    columns: dict[str, DictionaryColumn]
    weights: Array | None
    row_count: int
    declared_types: Mapping[str, DeclaredType] = field(default_factory=dict)

    @property
    def estimated_bytes(self) -> int:
        return self.row_count * (8 + sum(1 if column.numbers is None else 9 for column in self.columns.values()))


@dataclass(frozen=True)
class _PartialAggregate:
    """Chunks that await merging, each row-number column's range in each batch, and the size after the last merge."""

    chunks: list[RowCounts]
    ranges: Mapping[str, list[IntegerRange | None]]
    merged_bytes: int = 0


@dataclass(frozen=True)
class _AggregationPlan:
    """The index of each column to store, and of each column to verify as row numbers."""

    stored_columns: Mapping[str, int]
    text_columns: frozenset[str]
    row_number_columns: Mapping[str, int] = field(default_factory=dict)


def aggregate_rows(source: TableSource, options: ColumnOptions) -> tuple[RowCounts, dict[str, str]]:
    """Return the rows of the selected columns and the count column, and the reason for each excluded identifier."""
    selected = {*options.selected, options.count}
    indices = {name: index for index, name in enumerate(options.header) if name in selected}
    nominal = {name for name in indices if name not in options.continuous and identifiers.has_identifier_name(name)}
    batches = source.iter_batches(False)
    head = list(islice(batches, 2))
    if not head:
        raise InvalidDataError(f"{source.label} has a header and no rows.")
    declared_types = {name: head[0].columns[index].declared_type for name, index in indices.items()}
    nominal |= {name for name in indices.keys() - options.continuous if declared_types[name].is_categorical}
    plan = _AggregationPlan(indices, options.categorical | nominal)
    if len(head) == 1:
        _check_undeclared_counts(head[0], options, source)
    # Distinguishing an identifier from a high-cardinality column takes more rows than a small first batch has.
    if any(head[0].columns[index].is_mostly_distinct for index in indices.values()):
        while sum(map(len, head)) < _PROBE_ROW_COUNT and (batch := next(batches, None)):
            head.append(batch)
    is_large = len(head) > 1 or len(head[0]) > _PROBE_ROW_COUNT
    excluded = _find_identifiers(head, plan, options, source) if is_large else {}
    row_number_columns = {name: indices[name] for name, reason in excluded.items() if reason == identifiers.ROW_NUMBER}
    batches = chain((head.pop(0) for _ in range(len(head))), batches)
    while True:
        stored_columns = {name: index for name, index in indices.items() if name not in excluded}
        plan = replace(plan, stored_columns=stored_columns, row_number_columns=row_number_columns)
        aggregate = source.map_reduce(partial(_summarize_batch, plan), _combine_aggregates, batches)
        misclassified = {name for name, ranges in aggregate.ranges.items() if not identifiers.are_row_numbers(ranges)}
        if not misclassified:
            return replace(_concatenate_chunks(aggregate.chunks), declared_types=declared_types), excluded
        excluded = {name: reason for name, reason in excluded.items() if name not in misclassified}
        row_number_columns, batches = {}, source.iter_batches(False)


def _find_identifiers(
    head: Sequence[RowBatch], plan: _AggregationPlan, options: ColumnOptions, source: TableSource
) -> dict[str, str]:
    excluded = {}
    starts = accumulate(map(len, head), initial=0)
    probes = [
        (batch, np.arange(min(len(batch), _PROBE_ROW_COUNT - start)))
        for batch, start in zip(head, starts, strict=False)
        if start < _PROBE_ROW_COUNT and len(batch)
    ]
    for name, index in plan.stored_columns.items():
        if name == options.count or name in options.continuous or not head[0].columns[index].is_mostly_distinct:
            continue
        samples = (batch.columns[index].select_rows(rows) for batch, rows in probes)
        chunks = [sample.dictionary_encode(name in plan.text_columns) for sample in samples]
        column = concatenate_columns(chunks).drop_unused_values()
        is_required = name in options.required
        if identifiers.UNNAMED.fullmatch(name) and not is_required:
            excluded[name] = identifiers.SAVED_INDEX
        elif has_dates(column):
            continue
        elif ColumnEncoder(name, column, None, options, source.number_format).is_free_text():
            excluded[name] = identifiers.FREE_TEXT
        elif not is_required and options.count is None and head[0].weights is None and _has_row_numbers(column):
            excluded[name] = identifiers.ROW_NUMBER
    return excluded


def _has_row_numbers(column: DictionaryColumn) -> bool:
    is_numeric = column.numbers is not None or bool(parse_number(column.values[0]))
    return is_numeric and identifiers.are_row_numbers([_find_range(column)])


def _find_range(column: DictionaryColumn) -> IntegerRange | None:
    numbers = [parsed.point_value if parsed else np.nan for parsed in map(parse_number, column.values)]
    return identifiers.find_integer_range(column.map_to_numbers(numbers))


def _summarize_batch(plan: _AggregationPlan, batch: RowBatch) -> _PartialAggregate:
    columns = {
        name: batch.columns[index].dictionary_encode(name in plan.text_columns)
        for name, index in plan.stored_columns.items()
    }
    ranges = {
        name: [_find_range(batch.columns[index].dictionary_encode()) if batch.weights is None else None]
        for name, index in plan.row_number_columns.items()
    }
    return _PartialAggregate([RowCounts(columns, batch.weights, len(batch))], ranges)


def _combine_aggregates(first: _PartialAggregate, second: _PartialAggregate) -> _PartialAggregate:
    """Chunks are merged whenever their size has tripled, which keeps the amortized time and the memory linear."""
    chunks, merged_bytes = first.chunks + second.chunks, first.merged_bytes + second.merged_bytes
    ranges = {name: first.ranges[name] + second.ranges[name] for name in first.ranges}
    total_bytes = sum(chunk.estimated_bytes for chunk in chunks)
    if total_bytes > max(_MIN_MERGE_BYTES, 3 * merged_bytes) or total_bytes > MAX_CELLS * 1.25:
        # Dask may run this task again on the same inputs, so they must keep their columns.
        chunks = [replace(chunk, columns=dict(chunk.columns)) for chunk in chunks]
        if total_bytes > MAX_CELLS or not _are_mostly_distinct(chunks):
            chunks = [_merge_duplicates(_concatenate_chunks(chunks))]
        merged_bytes = sum(chunk.estimated_bytes for chunk in chunks)
        if merged_bytes - 8 * sum(chunk.row_count for chunk in chunks) > MAX_CELLS:
            parameters = format_list(map(format_parameter, ("columns", "drop", "graph")), "or")
            raise ResourceLimitError(
                f"The table's distinct rows have more than {MAX_CELLS:,} cells, which is the limit. "
                f"Read fewer columns with {parameters}, or pass a sample of the rows."
            )
    return _PartialAggregate(chunks, ranges, merged_bytes)


def _are_mostly_distinct(chunks: Sequence[RowCounts]) -> bool:
    """Return whether the continuous columns alone distinguish most rows, so that merging would save little memory."""
    names = [name for name in chunks[0].columns if all(chunk.columns[name].numbers is not None for chunk in chunks)]
    if not names:
        return False
    hashes = np.concatenate(
        [hash_rows([np.asarray(chunk.columns[name].numbers) for name in names]) for chunk in chunks]
    )
    hashes.sort()
    return bool(np.count_nonzero(hashes[1:] == hashes[:-1]) < len(hashes) / 4)


def _concatenate_chunks(chunks: Sequence[RowCounts]) -> RowCounts:
    """Concatenate `chunks`. Their columns are removed one by one, so that the table is never in memory twice."""
    columns, row_count = {}, sum(chunk.row_count for chunk in chunks)
    for name in list(chunks[0].columns):
        if chunks[0].columns[name].numbers is not None and len(chunks) > 1:
            release_memory(row_count)
        columns[name] = concatenate_columns([chunk.columns.pop(name) for chunk in chunks])
    weights = None
    if any(chunk.weights is not None for chunk in chunks):
        weights = np.concatenate(
            [np.ones(chunk.row_count) if chunk.weights is None else chunk.weights for chunk in chunks]
        )
    return RowCounts(columns, weights, row_count)


def _merge_duplicates(rows: RowCounts) -> RowCounts:
    if not rows.columns:
        return RowCounts({}, None, 0)
    distinct_indices, numbers, weights = find_distinct_rows(
        [column.indices for column in rows.columns.values()],
        [len(column.values) for column in rows.columns.values()],
        [column.numbers for column in rows.columns.values() if column.numbers is not None],
        rows.weights,
    )
    columns = {
        name: replace(column, indices=indices, numbers=None if column.numbers is None else numbers.pop(0))
        for (name, column), indices in zip(rows.columns.items(), distinct_indices, strict=True)
    }
    return RowCounts(columns, weights if weights.max() > 1 else None, len(weights))


def _check_undeclared_counts(batch: RowBatch, options: ColumnOptions, source: TableSource) -> None:
    """Raise InvalidDataError if `batch` is a frequency table whose count column no option mentions."""
    names = [name for name in options.header if name.lower() in _COUNT_COLUMN_NAMES]
    if options.count is not None or batch.weights is not None or len(names) != 1 or names[0] in options.mentioned:
        return
    columns = {
        name: column.dictionary_encode().drop_unused_values()
        for name, column in zip(options.header, batch.columns, strict=True)
    }
    counts = columns.pop(names[0])
    parsed_counts = list(map(parse_number, counts.values))
    if not columns or not all(parsed and not parsed.unit for parsed in parsed_counts) or len(batch) < 2:
        return
    max_states = max(len(batch) / 2, 2)
    is_factorial = all(column.numbers is None and len(column.values) <= max_states for column in columns.values())
    max_count = np.nanmax(counts.map_to_numbers([parsed.point_value for parsed in parsed_counts if parsed]), initial=0)
    if is_factorial and max_count > 2 and _merge_duplicates(RowCounts(columns, None, len(batch))).weights is None:
        count, drop, numeric = (format_parameter(parameter, names[0]) for parameter in ("count", "drop", "numeric"))
        raise InvalidDataError(
            f"In {source.label}, {names[0]} looks like the number of times that each row occurred. "
            f"Pass {count} if it is. If not, pass {drop} or {numeric}."
        )
