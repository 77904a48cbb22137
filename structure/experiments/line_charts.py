"""Side-by-side line charts, drawn with matplotlib without a GUI backend and without parsing labels as math text."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike

from structure.files import FilePath, write_atomically

_MARKERS = "osD^vPX"
_MAX_MARKED_POINTS = 20


@dataclass(frozen=True)
class Curve:
    """A line, with an optional shaded `band` (lower, upper) or faint `scatter_points` (xs, ys)."""

    label: str
    x: ArrayLike
    y: ArrayLike
    band: tuple[ArrayLike, ArrayLike] | None = None
    scatter_points: tuple[ArrayLike, ArrayLike] | None = None


@dataclass(frozen=True)
class Panel:
    """One chart. All panels of a figure have the same curves in the same order. `ticks` maps x positions to labels."""

    title: str
    x_label: str
    curves: Sequence[Curve]
    ticks: Mapping[float, str] = field(default_factory=dict)
    logarithmic: bool = False


def draw_panels(path: FilePath, title: str, panels: Sequence[Panel]) -> None:
    """Write the panels, with one legend, in the image format of the extension of `path`."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    chart = Figure(figsize=(4 * len(panels) + 2, 4), layout="constrained")
    chart.suptitle(title, parse_math=False)
    for panel, axes in zip(panels, chart.subplots(1, len(panels), squeeze=False)[0], strict=True):
        lines = [_draw_curve(axes, curve, index) for index, curve in enumerate(panel.curves)]
        axes.set_title(panel.title, parse_math=False)
        axes.set_xlabel(panel.x_label, parse_math=False)
        if panel.logarithmic:
            axes.set_yscale("log")
            lower, upper = axes.get_ylim()
            axes.set_ylim(lower / 1.5, upper * 1.5)
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if upper < 300 * lower else (1,)))
            axes.yaxis.set(major_formatter="{x:g}", minor_formatter="")
        if panel.ticks:
            axes.set_xlim(min(panel.ticks) - 0.4, max(panel.ticks) + 0.4)
            axes.set_xticks(list(panel.ticks), list(panel.ticks.values()))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(axis="y", alpha=0.3)
    legend = chart.legend(lines, [curve.label for curve in panels[0].curves], loc="outside right center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    # matplotlib warns about glyphs that the font lacks.
    with write_atomically(path) as temporary_path, warnings.catch_warnings(action="ignore"):
        chart.savefig(temporary_path, dpi=130)


def _draw_curve(axes: Any, curve: Curve, index: int) -> Any:
    color, marker = f"C{index}", _MARKERS[index % len(_MARKERS)]
    if curve.band:
        axes.fill_between(curve.x, *curve.band, color=color, alpha=0.2, linewidth=0)
    if curve.scatter_points:
        axes.plot(*curve.scatter_points, color=color, marker=marker, linestyle="", alpha=0.3, markersize=3)
    (line,) = axes.plot(curve.x, curve.y, color=color)
    line.set_marker(marker if len(line.get_xdata()) <= _MAX_MARKED_POINTS else "")
    return line
