"""Normalization of category labels: which spellings are one state, and the sort order of states."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from causal.factors.variable import parse_finite_number
from structure.preprocessing.numeric_parsing import NONE_TOKENS, is_missing

_TYPOGRAPHY = str.maketrans("‘’“”–—−", "''\"\"---", "\0\u200b\ufeff\u00ad")
_INTEGRAL_DECIMAL = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_GENOTYPE = re.compile(r"(?:(\w)\W?\1\W?)+")
_DIGITS = re.compile("[0-9]+")
_TRAILING_PERIOD = re.compile(r"(?<=[^\W\d])\.$")
_VERSION = re.compile(r"\d+(?:\.(0|[1-9]\d?))?")
_LOGICAL_PAIRS = ({"true", "false"}, {"t", "f"}, {"yes", "no"}, {"y", "n"})


def clean_text(text: str) -> str:
    """Return `text` in Unicode form NFC, stripped, with non-breaking spaces replaced by spaces."""
    return text.strip() if text.isascii() else unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def normalize_label(text: str) -> str:
    """Return a case-sensitive key that is equal for labels that differ only in typography and whitespace.

    >>> normalize_label(" Ｄon’t  know. "), normalize_label("1.0")
    ("Don't know", '1')
    """
    if text.isascii() and text.isalnum():
        return text
    key = " ".join(unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY).split())
    return match[1] if (match := _INTEGRAL_DECIMAL.fullmatch(key)) else _TRAILING_PERIOD.sub("", key)


def group_spellings(texts: Sequence[str]) -> list[list[int]]:
    """Return the indices of the `texts` that spell each state. Case matters only if nothing else distinguishes states.

    >>> group_spellings(["yes", "Yes ", "no"]), group_spellings(["AA", "Aa", "aa"])
    ([[0, 1], [2]], [[0], [1], [2]])
    """
    cased_keys = list(map(normalize_label, texts))
    keys = [key.casefold() for key in cased_keys]
    if len(distinct_keys := set(keys)) < len(set(cased_keys)):
        # Among genotypes, NA is a missing value. Among Coupon and coupon, None is a second state.
        observed_keys = [key for key in distinct_keys if not is_missing(key)]
        if len(distinct_keys) == 1 or (len(observed_keys) == 1 and _GENOTYPE.fullmatch(observed_keys[0])):
            keys = cased_keys
    groups = defaultdict(list)
    for index, key in enumerate(keys):
        groups[key].append(index)
    return list(groups.values())


def find_ambiguous_letters(texts: Sequence[str]) -> list[str]:
    """Return the letters that occur in both cases, unless `texts` are a familiar pair such as Y and N.

    >>> find_ambiguous_letters(["M", "m", "L"]), find_ambiguous_letters(["M", "m", "F"])
    (['M'], [])
    """
    letters = {text for text in texts if len(text) == 1}
    ambiguous = sorted(letter for letter in letters if letter.isupper() and letter.lower() in letters)
    return [] if ambiguous and _get_observed_keys(texts) in (*_LOGICAL_PAIRS, {"m", "f"}) else ambiguous


def find_missing_labels(texts: Sequence[str]) -> set[str]:
    """Return the `texts` that are missing values in a text column: NA in a logical column, and Tetrad's asterisk.

    >>> find_missing_labels(["TRUE", "FALSE", "NA"]), find_missing_labels(["EU", "NA", "*"])
    ({'NA'}, {'*'})
    """
    keys = _get_observed_keys(texts)
    if keys and keys <= _LOGICAL_PAIRS[0]:
        return set(filter(is_missing, texts))
    if keys in _LOGICAL_PAIRS:
        return {text for text in texts if is_missing(text) and text.strip().lower() not in NONE_TOKENS}
    is_star_rating = any(key.startswith("**") for key in keys)
    return set() if is_star_rating else {text for text in texts if text.strip() == "*"}


def find_version_label(texts: Sequence[str]) -> str | None:
    """Return a text such as 2.10 whose trailing zero may be significant, because others have one decimal.

    >>> find_version_label(["2.9", "2.10"]), find_version_label(["2.90", "2.10"]), find_version_label(["2.5", "2.50"])
    ('2.10', None, None)
    """
    minor_versions = {}
    for text in texts:
        if not (match := _VERSION.fullmatch(text.strip())):
            return None
        minor_versions[match[1] or ""] = text
    labels = (minor_versions[minor] for minor in ("10", "20", "30") if minor in minor_versions)
    return next(labels, None) if any(len(minor) == 1 for minor in minor_versions) else None


def _get_observed_keys(texts: Sequence[str]) -> set[str]:
    return {text.strip().lower() for text in texts if not is_missing(text)}


def compute_sort_key(state: str) -> tuple[object, ...]:
    """Return the key of the natural sort order: numbers by value, then text with its digit runs compared by value.

    >>> sorted(["b", "week 10", "10", "week 9", "9", "C"], key=compute_sort_key)
    ['9', '10', 'b', 'C', 'week 9', 'week 10']
    >>> sorted([">65", "20-65", "<20"], key=compute_sort_key)
    ['<20', '20-65', '>65']
    """
    if (number := parse_finite_number(state)) is not None:
        return 0, number, state
    return 1, _DIGITS.sub(lambda digits: digits[0].zfill(20), state.casefold().lstrip("<>=≤≥")), state
