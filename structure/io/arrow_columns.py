"""Arrow columns: those of large text files and of Parquet files.

Several of pyarrow's conversions import pandas, which takes longer than reading most files. Arrays are therefore
exchanged with NumPy through their buffers.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from causal.dates import MICROSECONDS_PER_DAY
from causal.factors.factor import Array
from structure.io.batches import SAMPLE_ROW_COUNT, Column, RowIndices
from structure.preprocessing.encoding import UNDECLARED_TYPE, CellValue, DeclaredType, DictionaryColumn, to_cell_value
from structure.preprocessing.numeric_parsing import EXACT_INTEGER_LIMIT, MISSING_TOKENS, NONE_TOKENS

_ISO_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:[\d:.]+(?P<zone>Z|[-+][\d:]+)?)?")


@dataclass(frozen=True)
class ArrowColumn(Column):
    """An Arrow array. If `decimal` is given, it is text whose numbers may be cast with that decimal separator."""

    array: Any
    decimal: str | None = None
    schema_type: DeclaredType = UNDECLARED_TYPE

    @cached_property
    def is_mostly_distinct(self) -> bool:
        return (
            not pa.types.is_nested(self.array.type)
            and len(self.array[:SAMPLE_ROW_COUNT].unique()) >= SAMPLE_ROW_COUNT / 2
        )

    @property
    def declared_type(self) -> DeclaredType:
        if not pa.types.is_dictionary(self.array.type):
            return self.schema_type
        levels = self.array.dictionary.to_pylist() if self.array.type.ordered else []
        return DeclaredType(True, list(map(to_cell_value, levels)))

    def dictionary_encode(self, as_text: bool = False) -> DictionaryColumn:
        if as_text or not self.is_mostly_distinct:
            return self._encoded
        if self._days is not None:
            return DictionaryColumn.from_numbers(self._days, is_date=True)
        return self._encoded if self._numbers is None else DictionaryColumn.from_numbers(self._numbers)

    def get_value(self, row: int) -> CellValue:
        return to_cell_value(self.array[row].as_py())

    def get_raw_values(self) -> Any:
        is_nullable_integer = pa.types.is_integer(self.array.type) and self.array.null_count
        return self.array.to_pandas(integer_object_nulls=bool(is_nullable_integer)).array

    def select_rows(self, rows: RowIndices) -> Column:
        return replace(self, array=self.array.take(_convert_to_arrow(rows)))

    def find_rows(self, texts: Sequence[str]) -> RowIndices:
        if not self.is_mostly_distinct:
            return super().find_rows(texts)
        alternatives = "|".join(map(_escape_regex, texts))
        matches = pc.match_substring_regex(self.array, rf"^[\s\pZ]*(?:{alternatives})[\s\pZ]*$")
        return _convert_to_numpy(pc.indices_nonzero(matches)).astype(np.intp)

    @cached_property
    def _encoded(self) -> DictionaryColumn:
        array = self.array
        if pa.types.is_nested(array.type) or pa.types.is_null(array.type):
            return DictionaryColumn.from_values(list(map(to_cell_value, array.to_pylist())))
        if array.type == pa.string() and not array.null_count and (characters := _encode_single_characters(array)):
            return characters
        encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
        indices = encoded.indices.cast(pa.int32()).fill_null(-1) if encoded.null_count else encoded.indices
        values = encoded.dictionary.to_pylist()
        if encoded.dictionary.type != pa.string() or encoded.dictionary.null_count:
            values = list(
                map(to_cell_value, map(np.float32, values) if encoded.dictionary.type == pa.float32() else values)
            )
        return DictionaryColumn.from_dictionary(values, _convert_to_numpy(indices))

    @cached_property
    def _days(self) -> Array | None:
        """The column in days since 1970-01-01, if it has a date type or holds only ISO 8601 text and empty cells."""
        array = self.array
        if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
            array = _parse_iso_timestamps(array)
        if array is None or not (pa.types.is_timestamp(array.type) or pa.types.is_date(array.type)):
            return None
        microseconds = array.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        days: Array = microseconds.to_numpy(zero_copy_only=False) / MICROSECONDS_PER_DAY
        return days

    @cached_property
    def _numbers(self) -> Array | None:
        """The column as floats, if it has only plain numbers and missing values."""
        arrow_type = self.array.type
        if self.decimal:
            parsed = _parse_plain_numbers(self.array, self.decimal)
        else:
            is_number = pa.types.is_integer(arrow_type) or pa.types.is_float64(arrow_type)
            parsed = self.array.cast(pa.float64(), safe=False) if is_number else None
        if parsed is None:
            return None
        numbers: Array = parsed.to_numpy(zero_copy_only=False) if parsed.null_count else _convert_to_numpy(parsed)
        return (
            None if not pa.types.is_float64(arrow_type) and (np.abs(numbers) >= EXACT_INTEGER_LIMIT).any() else numbers
        )


def _convert_to_numpy(array: Any) -> NDArray[Any]:
    return np.from_dlpack(array)


def _convert_to_arrow(array: NDArray[Any]) -> Any:
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, pa.py_buffer(array)])


def _get_buffers(texts: Any) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Return the offsets buffer and the data buffer of the string array `texts`."""
    _, offsets, data = texts.buffers()
    starts = np.frombuffer(offsets, np.int32)[texts.offset :][: len(texts) + 1]
    return starts, np.frombuffer(data or b"", np.uint8)[: starts[-1]]


def _encode_single_characters(texts: Any) -> DictionaryColumn | None:
    """Use single-character values, such as 0 and 1, as their own dictionary indices. Return None for other text."""
    starts, data = _get_buffers(texts)
    if not 0 < starts[-1] - starts[0] <= len(texts) or (lengths := np.diff(starts)).max() > 1:
        return None
    characters = data[starts[0] :]
    minimum, maximum = int(characters.min()), int(characters.max())
    indices = characters.view(np.int8) - np.int8(minimum)
    if len(characters) < len(texts):
        indices = np.where(lengths, indices.take(starts[:-1] - starts[0], mode="clip"), np.int8(-1))
    return DictionaryColumn.from_dictionary(list(map(chr, range(minimum, maximum + 1))), indices)


def _escape_regex(text: str) -> str:
    """Return the RE2 pattern that matches `text` literally."""
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)


def _parse_iso_timestamps(texts: Any) -> Any:
    """Return `texts` as timestamps, or None unless all are ISO 8601, either all with a UTC offset or all without."""
    matches = [_ISO_TIMESTAMP.fullmatch(text) for text in texts[: SAMPLE_ROW_COUNT // 10].to_pylist() if text]
    if not matches or not matches[0] or not all(matches):
        return None
    texts = pc.if_else(pc.binary_length(texts).cast(pa.bool_()), texts, pa.nulls(len(texts), texts.type))
    try:
        return texts.cast(pa.timestamp("us", "UTC" if matches[0]["zone"] else None))
    except pa.ArrowInvalid:
        return None


def _parse_plain_numbers(texts: Any, decimal: str) -> Any:
    """Return `texts` as floats, or None if some value requires `parse_number`."""
    number_pattern = rf"-?\d+(?:[{decimal}]\d+)?(?:[eE][-+]?\d+)?"
    sample = texts[: SAMPLE_ROW_COUNT // 10].to_pylist()
    # A failing cast is a hundred times slower than a successful one, so non-numeric text is detected first.
    if not all(re.fullmatch(number_pattern, text) or text.lower() in MISSING_TOKENS for text in sample):
        return None
    starts, data = _get_buffers(texts)
    lengths, other_bytes = np.diff(starts), data.tobytes().translate(None, f"0123456789{decimal}-+eE".encode())
    first_offsets = starts[:-1][lengths > 1]
    if (data[first_offsets[data[first_offsets] == ord("0")] + 1] - ord("0") < 10).any():
        return None
    if other_bytes or not lengths.all():
        tokens = "|".join(map(_escape_regex, sorted(MISSING_TOKENS - NONE_TOKENS)))
        missing = pc.match_substring_regex(texts, f"^(?:None|(?i:{tokens}))$")
        if other_bytes and not pc.all(pc.or_(missing, pc.match_substring_regex(texts, f"^{number_pattern}$"))).as_py():
            return None
        texts = pc.if_else(missing, pa.nulls(len(texts), texts.type), texts)
    try:
        return (pc.replace_substring(texts, ",", ".") if decimal == "," else texts).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
