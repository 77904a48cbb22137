"""The types of the public keywords for reading a table and for structure learning."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from causal.syntax.identifiers import AssignmentLike, NamesLike

DEFAULT_SEED = 0


class ReadKeywords(TypedDict, total=False):
    count: str | None
    columns: NamesLike
    drop: NamesLike
    numeric: NamesLike
    states: NamesLike
    bins: int | str | Iterable[str] | Mapping[str, int | Sequence[float]] | None
    blank: AssignmentLike
    keep_spellings: bool
    separator: str | None
    encoding: str | None
    decimal: str | None
    header: int | None
    sheet: str | None
    scheduler: Any


class SearchOptions(TypedDict, total=False):
    score: str | None
    max_parents: int | None
    alpha: float | None
    test: str | None


class KnowledgeOptions(TypedDict, total=False):
    forbid: Any
    require: Any
    tiers: Any
