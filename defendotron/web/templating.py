"""The Jinja environment. Every value is escaped unless it is markup that this package produced."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from causal.formatting import format_assignment, format_count, format_list, format_number
from causal.interval import format_estimate
from defendotron.rendering.blocks import Block, render_html


def render_template(template: str, **values: Any) -> str:
    return _create_environment().get_template(template).render(values)


@cache
def _create_environment() -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(__package__, "templates"), PackageLoader(__package__, "static")]),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "render_blocks": _render_blocks,
        "format_number": format_number,
        "format_list": format_list,
        "format_assignment": format_assignment,
    }
    environment.filters["lookup"] = lambda key, mapping: mapping.get(key)
    environment.globals |= {
        "format_estimate": format_estimate,
        "format_count": format_count,
        "compute_axis": _compute_axis,
    }
    return environment


def _render_blocks(blocks: Iterable[Block]) -> Markup:
    return Markup(render_html(blocks))


def _compute_axis(marks: Iterable[float | Sequence[float] | None]) -> tuple[float, float]:
    """Return the origin of an axis that covers `marks`, and the percentage of its width per unit."""
    endpoints = [
        endpoint for mark in marks if mark is not None for endpoint in (mark if isinstance(mark, Sequence) else [mark])
    ]
    lower, upper = min(endpoints, default=0.0), max(endpoints, default=0.0)
    return (lower, 100 / (upper - lower)) if upper - lower > 1e-9 * abs(upper) else (lower - 1, 50.0)
