"""The reading options of a command that takes both a source and a table of records."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from causal.exceptions import InvalidDataError
from defendotron.api.sources import is_tabular_source
from defendotron.models.examples import EXAMPLES
from defendotron.models.options import Source
from structure.files import is_file
from structure.io import read_records
from structure.io.sources import get_format_options
from structure.preprocessing.options import ReadOptions

_LAYOUT_KEYWORDS = ("separator", "header", "sheet")


def select_source_keywords(source: Source, records: Any, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return `keywords` without the reading options that only `records` can take."""
    source_names = _get_option_names(source)
    record_names = {"decimal", *get_format_options(records)}
    return {name: value for name, value in keywords.items() if name in source_names or name not in record_names}


def open_records(source: Source, records: Any, keywords: Mapping[str, Any]) -> tuple[Any, Iterator[Any]]:
    """Return the first chunk of `records`, and all of its chunks.

    A layout option that `source` takes too may describe that file alone, so it applies only if `records` requires it.
    """
    names = [name for name in ("decimal", *get_format_options(records)) if keywords.get(name) is not None]
    shared_names = set(names).intersection(_LAYOUT_KEYWORDS, _get_option_names(source))

    def read_chunks(option_names: set[str]) -> tuple[Any, Iterator[Any]]:
        chunks = read_records(records, ReadOptions.from_keywords(**{name: keywords[name] for name in option_names}))
        first_chunk = next(chunks)
        return first_chunk, chain([first_chunk], chunks)

    try:
        return read_chunks(set(names) - shared_names)
    except InvalidDataError:
        if not shared_names or not is_file(records):
            raise
        return read_chunks(set(names))


def _get_option_names(source: Source) -> tuple[str, ...]:
    if (isinstance(source, str) and source in EXAMPLES) or not is_tabular_source(source):
        return ()
    return ("decimal", *get_format_options(source))
