"""Dispatch from any source to its reader. A file's format is determined by its suffix."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError
from causal.formatting import format_list
from structure.files import is_file, require_existing_path
from structure.io.batches import TableSource
from structure.io.compression import decompress_file
from structure.preprocessing.options import ReadOptions

_PARQUET_SUFFIXES = {".parquet", ".parq", ".pq"}
_WORKBOOK_SUFFIXES = {".xlsx", ".xlsm"}
_FORMAT_OPTIONS = ("separator", "encoding", "header", "sheet")
_FRAME, _PARQUET, _WORKBOOK, _TEXT = "a DataFrame", "Parquet files", "a workbook", "a text file"
_OPTIONS_BY_FORMAT = {_WORKBOOK: ("header", "sheet"), _TEXT: ("separator", "encoding", "header")}


@contextmanager
def open_table(source: Any, options: ReadOptions) -> Iterator[TableSource]:
    """Yield the table in `source`: a path, "-" for standard input, a stream, or a DataFrame."""
    is_path = isinstance(source, str | os.PathLike)
    label = "the standard input" if is_path and source == "-" else os.fspath(source) if is_path else "the table"
    source_format, applicable = _get_format(source), get_format_options(source)
    if names := [name for name in _FORMAT_OPTIONS if name not in applicable and getattr(options, name)]:
        raise InvalidParameterError(f"{format_list(map(format_parameter, names))} cannot be used with {source_format}.")
    try:
        with ExitStack() as stack:
            is_frame = source_format == _FRAME
            yield _open_frame(source, options, stack) if is_frame else _open_file(source, label, options, stack)
    except OSError as error:
        raise InvalidDataError(f"{label} cannot be read: {error.strerror or error}.") from None


def get_format_options(source: Any) -> tuple[str, ...]:
    """Return those of `separator`, `encoding`, `header` and `sheet` that the format of `source` accepts."""
    return _OPTIONS_BY_FORMAT.get(_get_format(source), ())


def _get_format(source: Any) -> str:
    if not isinstance(source, str | os.PathLike) and not hasattr(type(source), "read"):
        return _FRAME
    if _get_suffix(source) in _PARQUET_SUFFIXES or (is_file(source) and Path(source).is_dir()):
        return _PARQUET
    return _WORKBOOK if _get_suffix(source) in _WORKBOOK_SUFFIXES else _TEXT


def _get_name(source: Any) -> str:
    return str(source if isinstance(source, str | os.PathLike) else getattr(source, "name", "")).lower()


def _get_suffix(source: Any) -> str:
    # pandas calls a Parquet file whose pages are compressed ".parquet.gzip".
    return Path(_get_name(source).removesuffix(".gz").removesuffix(".gzip")).suffix


def _open_frame(source: Any, options: ReadOptions, stack: ExitStack) -> TableSource:
    if hasattr(type(source), "to_delayed"):
        from structure.io.dask import open_dask_frame

        return open_dask_frame(source, "the table", options, stack)
    from structure.io.dataframe import open_dataframe

    return open_dataframe(source, options)


def _open_file(source: Any, label: str, options: ReadOptions, stack: ExitStack) -> TableSource:
    path = _ensure_regular_file(source, stack)
    if _get_name(source).endswith(".gz"):
        decompress_file(path, path := _create_temporary_path(stack), label)
    if (source_format := _get_format(source)) == _PARQUET:
        from structure.io.parquet import open_parquet

        return open_parquet(path, label, options, stack)
    if source_format == _WORKBOOK:
        from structure.io.excel import open_workbook

        return open_workbook(path, label, options, stack)
    from structure.io.csv import open_csv

    return open_csv(path, label, options, _get_suffix(source))


def _ensure_regular_file(source: Any, stack: ExitStack) -> Path:
    """Return a path that can be read more than once. A stream or a pipe is copied to a temporary file."""
    if source == "-":
        source = getattr(sys.stdin, "buffer", sys.stdin)
    elif isinstance(source, str | os.PathLike):
        path = require_existing_path(source)
        if path.is_file() or path.is_dir():
            return path
        source = stack.enter_context(path.open("rb"))
    path = _create_temporary_path(stack)
    with path.open("wb") as output:
        while data := source.read(2**22):
            output.write(data.encode() if isinstance(data, str) else data)
    return path


def _create_temporary_path(stack: ExitStack) -> Path:
    return Path(stack.enter_context(TemporaryDirectory()), "table")
