"""Dates and timestamps as days since 1970-01-01 UTC, at microsecond resolution.

A timestamp without a time zone is read as UTC. pandas is imported only when there is date text to parse.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from causal.exceptions import InvalidDataError

_Array = NDArray[np.float64]

DateOrder = Literal["ymd", "dmy", "mdy"]
"""The field order of numeric dates. "ymd" also covers dates with month names, which are never ambiguous."""

DATE_UNIT = "days since 1970-01-01"
MICROSECONDS_PER_DAY = 86_400_000_000

_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = r"\d\d?(?:st|nd|rd|th)?"
# Both `re` and RE2 compile this pattern. Unpadded fields before a two-digit year need slashes: 1.2.10 is a version.
_TIMESTAMP = re.compile(
    r"(?i)^\s*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<date>\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}-\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|{_DAY}[-/. ]*{_MONTH}[-/., ]*\d\d(?:\d\d)?|{_MONTH}[-/. ]+(?:{_DAY}[-/, ]+)?\d{{4}}"
    rf"|\d{{4}}[-/ ]{_MONTH}[-/ ]\d\d?)"
    r"(?:(?:T|,? +)(?P<time>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:Z|UTC|GMT|[-+]\d\d(?::?\d\d)?))?))?\s*$"
)
_DATE_CANDIDATE = re.compile(r"\d\D{1,12}\d|\d{4}")
_REWRITE_RULES: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"^(\d{4})[-/ ]?Q([1-4])$": lambda match: f"{match[1]}-{3 * int(match[2]) - 2:02}",
    r"^Q([1-4])[-/ ](\d{4})$": lambda match: f"{match[2]}-{3 * int(match[1]) - 2:02}",
    r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$": r"\1",  # An ISO 8601 interval, such as a weekly pandas period.
    r"^(0[1-9]|1[0-2])[-/]((?:19|20)\d\d)$": r"\2-\1",
    r"^((?:19|20)\d\d)/(0[1-9]|1[0-2])$": r"\1-\2",
    r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)": r"\1-\2-\3T\4:\5:\6",
    r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]": r"\1-\2-\3",
    r"^(\d+)\. (\d\d?)\. (\d+)\.?": r"\1.\2.\3",
    rf"^[a-z]{{3}} ({_MONTH} \d\d?) ([\d:]+(?: UTC| GMT| [-+]\d{{4}})?) (\d{{4}})$": r"\1 \3 \2",  # C's ctime.
    rf"^({_MONTH})\.? ({_DAY}), (\d\d)\b": r"\2 \1 \3",
    rf"^(\d\d{_MONTH}\d{{4}}):": r"\1 ",  # SAS.
    r"(:\d\d),(\d)": r"\1.\2",
    r" at ": " ",
    r" (\d\d?) ?([ap]m)$": r" \1:00 \2",
}
"""Substitutions, applied in order, from less common spellings to those of _TIMESTAMP."""

_DATE_FORMATS: dict[DateOrder, tuple[str, ...]] = {
    "ymd": ("%Y %m %d", "%Y %m", "%d %b %Y", "%d %b %y", "%b %d %Y", "%b %Y", "%Y %b %d"),
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
}
_TIME_FORMATS = ("ISO8601", *(f"%Y-%m-%d %I:%M{seconds}%p{zone}" for seconds in (":%S", "") for zone in ("", "%z")))


class DateOrderError(InvalidDataError):
    """Numeric dates that do not determine whether the day or the month comes first."""


def is_date_like(value: object) -> bool:
    """Return whether `value` is text in a supported date or timestamp format. Field ranges are not checked."""
    return isinstance(value, str) and bool(_TIMESTAMP.match(value) or _TIMESTAMP.match(_rewrite_date(value)))


def parse_dates(texts: Sequence[str], default_order: DateOrder | None = None) -> tuple[_Array, DateOrder]:
    """Return days since 1970-01-01 for each of `texts` (NaN where it is not a date), and the field order found.

    Raises DateOrderError if `texts` contain both orders, or fit both and `default_order` is neither "dmy" nor "mdy".

    >>> parse_dates(["02/01/1970 12:00", "13/01/1970", "soon"])
    (array([ 1.5, 12. ,  nan]), 'dmy')
    """
    import pyarrow as pa
    import pyarrow.compute as pc

    matches = pc.extract_regex(pa.array(texts, pa.large_string()), _TIMESTAMP.pattern)
    if matches.null_count:
        is_matched = matches.is_valid().to_pylist()
        rewritten = [_rewrite_date(text) for text, matched in zip(texts, is_matched, strict=True) if not matched]
        merged = pc.replace_with_mask(
            pa.array(texts, pa.large_string()), matches.is_null(), pa.array(rewritten, pa.large_string())
        )
        matches = pc.extract_regex(merged, _TIMESTAMP.pattern)
    fields = matches.flatten()
    dates, times = (field.fill_null("").dictionary_encode() for field in fields)
    date_offsets, order = _parse_calendar_dates(dates.dictionary.to_pylist(), default_order)
    time_texts = times.dictionary.to_pandas().str.upper().str.replace("UTC|GMT", "Z", regex=True).str.replace(" ", "")
    time_offsets = _parse_microseconds("1970-01-01 " + time_texts.replace("", "00:00"), _TIME_FORMATS)
    microseconds = date_offsets[dates.indices.to_numpy()] + time_offsets[times.indices.to_numpy()]
    return microseconds / MICROSECONDS_PER_DAY, order


def convert_to_days(timestamps: Any) -> _Array:
    """Return days since 1970-01-01 for a NumPy datetime64 array, with NaN for NaT."""
    days: _Array = _convert_to_microseconds(timestamps) / MICROSECONDS_PER_DAY
    return days


def format_date(days: float) -> str:
    """Return the shortest ISO 8601 text for `days` since 1970-01-01.

    >>> format_date(19783), format_date(19783.5)
    ('2024-03-01', '2024-03-01 12:00')
    """
    return str(np.datetime_as_string(_convert_to_timestamp(days), unit="auto")).replace("T", " ")


def find_round_date(lower: float, upper: float) -> float:
    """Return the start of the coarsest calendar unit in (`lower`, `upper`], all in days since 1970-01-01."""
    timestamp = _convert_to_timestamp(upper)
    starts = (float(convert_to_days(timestamp.astype(f"M8[{unit}]"))) for unit in ("Y", "M", "D", "h", "m", "s", "ms"))
    return next((start for start in starts if lower < start <= upper), upper)


def _rewrite_date(text: str) -> str:
    if not _DATE_CANDIDATE.search(text):
        return text
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    for pattern, replacement in _REWRITE_RULES.items():
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return text


def _parse_calendar_dates(texts: Sequence[str], default_order: DateOrder | None) -> tuple[_Array, DateOrder]:
    import pandas as pd

    # Each date is reduced to its fields, separated by spaces, with month names abbreviated and no ordinal suffix.
    fields = pd.Series([" ".join(map("".join, re.findall(r"(?i)(\d+)|([a-z]{3})[a-z]*", text))) for text in texts])
    unambiguous, day_first, month_first = (_parse_microseconds(fields, formats) for formats in _DATE_FORMATS.values())
    only_day_first = ~np.isnan(day_first) & np.isnan(month_first)
    only_month_first = np.isnan(day_first) & ~np.isnan(month_first)
    is_ambiguous = np.abs(day_first - month_first) > 0
    order = default_order or "ymd"
    if only_day_first.any() and only_month_first.any():
        day_text, month_text = texts[int(only_day_first.argmax())], texts[int(only_month_first.argmax())]
        raise DateOrderError(
            f'"{day_text}" has the day first and "{month_text}" has the month first. Write the dates as YYYY-MM-DD.'
        )
    if only_day_first.any() or only_month_first.any():
        order = "dmy" if only_day_first.any() else "mdy"
    elif is_ambiguous.any() and order == "ymd":
        raise DateOrderError(
            f'"{texts[int(is_ambiguous.argmax())]}" can be read with the day or the month first, and no other value '
            "determines the order. Write the dates as YYYY-MM-DD."
        )
    return np.where(np.isnan(unambiguous), month_first if order == "mdy" else day_first, unambiguous), order


def _parse_microseconds(texts: Any, formats: Sequence[str]) -> _Array:
    """Parse each text of a Series with the first of `formats` that fits it. The result is NaN where none does."""
    import pandas as pd

    microseconds = np.full(len(texts), np.nan)
    for date_format in formats:
        is_pending = np.isnan(microseconds)
        timestamps = pd.to_datetime(texts[is_pending], format=date_format, errors="coerce", utc=True, cache=False)
        microseconds[is_pending] = _convert_to_microseconds(timestamps.dt.tz_localize(None).to_numpy())
    return microseconds


def _convert_to_microseconds(timestamps: Any) -> _Array:
    microseconds: _Array = (timestamps.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "us")
    return microseconds


def _convert_to_timestamp(days: float) -> np.datetime64:
    return np.datetime64(round(days * MICROSECONDS_PER_DAY), "us")
