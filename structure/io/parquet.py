"""A Parquet file, or a directory of them. Hive partitions, such as `year=2024`, add a column."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from causal.exceptions import InvalidDataError
from structure.io.arrow_columns import ArrowColumn
from structure.io.batches import RowBatch, TableSource
from structure.io.header_detection import build_column_names
from structure.preprocessing.encoding import DeclaredType
from structure.preprocessing.numeric_parsing import NumberFormat
from structure.preprocessing.options import ReadOptions

_CELLS_PER_BATCH = 5_000_000


def open_parquet(path: Path, label: str, options: ReadOptions, stack: ExitStack) -> TableSource:
    """Open the Parquet file or directory `path`. With a scheduler, its workers read a directory's files."""
    with _translate_errors(label):
        dataset = pyarrow.dataset.dataset(path.resolve(), format="parquet", partitioning="hive")
        if not dataset.files:
            raise InvalidDataError(f"{label} is a directory with no Parquet files in it. Name a file.")
        _check_same_columns(dataset, label)
        schemas = [dataset.schema, *(fragment.physical_schema for fragment in dataset.get_fragments())]
        dataset = dataset.replace_schema(pa.unify_schemas(schemas, promote_options="permissive"))
    if options.scheduler is not None and path.is_dir():
        from structure.io.dask import open_fragments

        partitions = [
            partial(_iter_fragment_batches, fragment, dataset.schema, label) for fragment in dataset.get_fragments()
        ]
        return open_fragments(_build_source(dataset, label, options), partitions, options, stack)
    return _build_source(dataset, label, options)


def _build_source(dataset: Any, label: str, options: ReadOptions) -> TableSource:
    names = build_column_names(dataset.schema.names, label)
    return TableSource(label, names, partial(_iter_batches, dataset, label), NumberFormat(options.decimal))


def _check_same_columns(dataset: Any, label: str) -> None:
    """pyarrow takes the columns from the first file, and would fill them with nulls where another lacks them."""
    first, *others = dataset.get_fragments()
    for fragment in others:
        if unshared_names := set(fragment.physical_schema.names) ^ set(first.physical_schema.names):
            raise InvalidDataError(
                f"The files in {label} are not one table: only one of {Path(first.path).name} and "
                f'{Path(fragment.path).name} has the column "{min(unshared_names)}". Remove one of them.'
            )


def _iter_batches(dataset: Any, label: str, preserve_rows: bool) -> Iterator[RowBatch]:
    first_row = 1
    for fragment in dataset.get_fragments():
        for batch in _iter_fragment_batches(fragment, dataset.schema, label, first_row):
            yield batch
            first_row += len(batch)


def _iter_fragment_batches(fragment: Any, schema: Any, label: str, first_row: int = 1) -> Iterator[RowBatch]:
    # The dataset scanner reads whole row groups ahead of its consumer; ParquetFile decodes one batch at a time.
    with _translate_errors(label), fragment.open() as stream:
        partition_keys = pyarrow.dataset.get_partition_keys(fragment.partition_expression)
        reader = pyarrow.parquet.ParquetFile(stream, buffer_size=2**18, pre_buffer=False)
        stored_names, declared_types = set(reader.schema_arrow.names), _get_declared_types(schema)
        for batch in reader.iter_batches(_CELLS_PER_BATCH // max(len(schema), 1), use_threads=False):
            arrays = [
                batch[field.name].cast(field.type)
                if field.name in stored_names
                else pa.repeat(pa.scalar(partition_keys.get(field.name), field.type), len(batch))
                for field in schema
            ]
            columns = [
                ArrowColumn(_decode_extension(array, field), None, declared_type)
                for array, field, declared_type in zip(arrays, schema, declared_types, strict=True)
            ]
            yield RowBatch(columns, range(first_row, first_row := first_row + len(batch)))


def _get_declared_types(schema: Any) -> list[DeclaredType]:
    """Parquet stores a pandas category of numbers as plain numbers, and records its type in the metadata."""
    columns = (schema.pandas_metadata or {}).get("columns", ())
    categorical_names = {column.get("field_name") for column in columns if column.get("pandas_type") == "categorical"}
    # A file without numeric columns was converted from text without types, so its string type declares nothing.
    is_typed = any(pa.types.is_integer(field.type) or pa.types.is_floating(field.type) for field in schema)
    return [
        DeclaredType(field.name in categorical_names, (), is_typed and field.type in (pa.string(), pa.large_string()))
        for field in schema
    ]


def _decode_extension(array: Any, field: Any) -> Any:
    """Return the storage of an extension array, or the labels of pandas periods, whose storage is an ordinal."""
    metadata = field.metadata or {}
    name, parameters = metadata.get(b"ARROW:extension:name", b"").decode(), metadata.get(b"ARROW:extension:metadata")
    if isinstance(array, pa.ExtensionArray):
        name, array = field.type.extension_name, array.storage
    if name != "pandas.period":
        return array
    import pandas as pd

    frequency = json.loads(parameters)["freq"] if parameters else field.type.freq
    periods = pd.PeriodIndex.from_ordinals(array.fill_null(pd.NaT.value).to_numpy(), freq=frequency)
    return pa.array(periods.astype(str).to_numpy(object), pa.string(), mask=periods.isna())


@contextmanager
def _translate_errors(label: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError) as error:
        raise InvalidDataError(f"{label} cannot be read as Parquet: {str(error).splitlines()[0]}") from None
