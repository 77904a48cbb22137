"""The block model in which results describe themselves, and its text and HTML renderers."""

import io
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from html import escape

from causal.formatting import escape_control_characters

LINE_WIDTH = 100


@dataclass(frozen=True)
class TableBlock:
    """A table. `align` has "l" or "r" for each column. By default only the first column is left-aligned."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    align: str = ""

    def is_left_aligned(self, column: int) -> bool:
        return self.align[column] == "l" if self.align else column == 0


@dataclass(frozen=True)
class PreformattedBlock:
    """Lines that are not wrapped, such as formulas or edges."""

    lines: Sequence[str]


@dataclass(frozen=True)
class FigureBlock:
    """An SVG image, which is rendered lazily and only for HTML."""

    render_svg: Callable[[], str]


Block = str | TableBlock | PreformattedBlock | FigureBlock


def render_text(blocks: Iterable[Block]) -> str:
    """Return `blocks` as terminal text, with control characters escaped."""
    return "\n\n".join(filter(None, map(_render_text_block, blocks)))


def render_html(blocks: Iterable[Block]) -> str:
    """Return `blocks` as an HTML element, with all text escaped."""
    return '<div class="answer">' + "\n".join(map(_render_html_block, blocks)) + "</div>"


def _render_text_block(block: Block) -> str:
    match block:
        case str():
            return textwrap.fill(
                escape_control_characters(block), LINE_WIDTH, break_long_words=False, break_on_hyphens=False
            )
        case PreformattedBlock():
            return "\n".join(f"  {escape_control_characters(line)}".rstrip() for line in block.lines)
        case TableBlock():
            return _render_text_table(block)
    return ""


def _render_text_table(block: TableBlock) -> str:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, padding=(0, 0, 0, 2))
    for column, title in enumerate(block.header):
        table.add_column(
            Text(escape_control_characters(title)), justify="left" if block.is_left_aligned(column) else "right"
        )
    for row in block.rows:
        table.add_row(*(Text(escape_control_characters(cell)) for cell in row))
    buffer = io.StringIO()
    Console(file=buffer, width=10_000, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def _render_html_block(block: Block) -> str:
    match block:
        case str():
            return f"<p>{escape(block)}</p>"
        case PreformattedBlock():
            return "<pre>" + escape("\n".join(block.lines)) + "</pre>"
        case TableBlock():
            body = "".join(_render_html_row(block, row, "td") for row in block.rows)
            return f"<table><thead>{_render_html_row(block, block.header, 'th')}</thead><tbody>{body}</tbody></table>"
    return f"<figure>{block.render_svg()}</figure>"


def _render_html_row(block: TableBlock, cells: Sequence[str], tag: str) -> str:
    elements = (
        f'<{tag} style="text-align:{"left" if block.is_left_aligned(column) else "right"}">{escape(cell)}</{tag}>'
        for column, cell in enumerate(cells)
    )
    return f"<tr>{''.join(elements)}</tr>"
