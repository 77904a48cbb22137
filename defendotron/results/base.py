"""The base class of results: frozen fields, one JSON form, and one rendering for terminals and notebooks."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol, dataclass_transform

from causal.formatting import format_count
from defendotron.rendering.blocks import Block, render_html, render_text
from defendotron.serialization import to_json_value


class DescribableReport(Protocol):
    """The interface of a table's preprocessing report."""

    def format_notes(self) -> Iterator[str]: ...


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class _FrozenDataclass(ABC):  # noqa: B024
    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True, repr=False)(cls)


class Result(_FrozenDataclass):
    """The result of a command. A subclass declares its fields, as in a dataclass, and implements `render_blocks`.

    Fields whose names start with an underscore are used only in rendering, and are omitted from the JSON.

    Attributes:
        notes: The assumptions and diagnostics, as sentences.
        rows: The number of data rows used, or None if the source is a model.
        reading: The preprocessing report, or None if the source is a model.
    """

    notes: tuple[str, ...] = ()
    rows: float | None = None
    reading: DescribableReport | None = None

    @abstractmethod
    def render_blocks(self) -> Iterator[Block]:
        """Yield the main result, as a sentence or a small table, and then its justification."""

    def render_all_blocks(self) -> Iterator[Block]:
        """Yield the blocks of `render_blocks`, the notes, and the preprocessing report."""
        yield from self.render_blocks()
        yield from self.notes
        if self.reading is not None and self.rows is not None:
            yield " ".join([f"From {format_count(self.rows, 'row')}.", *self.reading.format_notes()])

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON-compatible lists, dicts, strings and numbers."""
        document: dict[str, Any] = to_json_value(self)
        common_fields = {name: document.pop(name) for name in ("notes", "rows", "reading")}
        return document | {name: value for name, value in common_fields.items() if value is not None}

    @property
    def exit_status(self) -> int:
        """The exit status of the command that produced the result."""
        return 0

    def __repr__(self) -> str:
        return render_text(self.render_all_blocks())

    def _repr_html_(self) -> str:
        return render_html(self.render_all_blocks())
