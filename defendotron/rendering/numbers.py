"""Number formatting for tables: one precision for each column, and no empty columns."""

from collections.abc import Iterable, Sequence
from math import floor, log10

from causal.formatting import format_count, format_number
from defendotron.rendering.blocks import TableBlock

Bounds = tuple[float, float]

MAX_TABLE_ROWS = 12
_MAX_DECIMALS = 8


class ColumnFormatter:
    """Formats numbers with enough decimals for the magnitude and the spread of a column's `values`.

    >>> format_cell = ColumnFormatter([0.58, (0.4265, 0.43631), None])
    >>> format_cell(0.58), format_cell(None, (0.4265, 0.43631)), format_cell(1e-7)
    ('0.5800', '0.4265 to 0.4363', 'under 0.0001')
    >>> ColumnFormatter([22.5, 20])(20), ColumnFormatter([8, 7])(7)
    ('20.00', '7')
    """

    def __init__(self, values: Iterable[float | Bounds | None]) -> None:
        cells = [value if isinstance(value, tuple) else (value,) for value in values if value is not None]
        numbers = [number for cell in cells for number in cell]
        magnitude, spread = max(map(abs, numbers), default=0), max(numbers, default=0) - min(numbers, default=0)
        spread_decimals = 1 - floor(log10(spread)) if spread > 1e-9 * magnitude else 0
        self.decimals = max(2, 3 - floor(log10(magnitude or 1)), spread_decimals)
        if all(abs(number - round(number)) <= 1e-12 * magnitude for number in numbers):
            self.decimals = 0
        elif all(abs(number - round(number, 2)) <= 1e-12 * magnitude for number in numbers):
            self.decimals = 2
        self.is_fixed_point = self.decimals <= _MAX_DECIMALS and magnitude < 1e15

    def __call__(self, value: float | None, bounds: Bounds | None = None) -> str:
        """Format `value`, or `bounds` if it is None."""
        if value is None:
            return self.format_bounds(bounds)
        resolution = 10.0**-self.decimals
        if self.is_fixed_point and 1e-9 < value / resolution < 0.5:
            return f"under {self._format_value(resolution)}"
        return self._format_value(value)

    def format_bounds(self, bounds: Bounds | None) -> str:
        return " to ".join(map(self._format_value, bounds or ()))

    def _format_value(self, value: float) -> str:
        return f"{value:z,.{self.decimals}f}" if self.is_fixed_point else format_number(value)


def build_table_block(header: Sequence[str], rows: Sequence[Sequence[str]], alignment: str) -> TableBlock:
    """Return a table without the columns that are empty in all `rows`."""
    indices = [index for index in range(len(header)) if any(row[index] for row in rows)]
    return TableBlock(
        [header[index] for index in indices],
        [[row[index] for index in indices] for row in rows],
        "".join(alignment[index] for index in indices),
    )


def format_share(share: float) -> str:
    """Return `share` as a percentage that is 0% or 100% only if it is exactly that.

    >>> format_share(0.56), format_share(0.9996), format_share(1)
    ('56%', '99.9%', '100%')
    """
    return f"{share:.0%}" if 0.01 <= share <= 0.99 or share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def describe_omitted_rows(row_count: int, noun: str, plural: str = "", max_rows: int = MAX_TABLE_ROWS) -> str:
    """Return a sentence that counts the rows beyond `max_rows`, or an empty string if there are none."""
    if row_count <= max_rows:
        return ""
    return f"The JSON output has {format_count(row_count - max_rows, f'more {noun}', plural and f'more {plural}')}."
