"""The result of `effect` with `each`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.formatting import format_count, format_list, format_number
from defendotron.rendering.blocks import Block, TableBlock
from defendotron.results.base import Result

if TYPE_CHECKING:
    import pandas as pd


class IndividualEffectsResult(Result):
    """A summary of the individual treatment effects. The rows are in the file `out`, or else in `frame`.

    Attributes:
        compared: The treated and the control value of the treatment.
        people: The number of units.
        value: The mean effect.
        treated: The mean potential outcome under treatment.
        control: The mean potential outcome under control.
        raised: The proportion of units whose expected effect is positive.
        lowered: The proportion whose expected effect is negative.
        standard_error: An upper bound on the Monte Carlo error of `value`, or None if no row was sampled.
        columns: The appended columns.
        ignored: The input columns that are not variables of the model.
    """

    treatment: str
    outcome: str
    compared: tuple[float, float]
    people: int
    value: float
    bounds: None = None
    treated: float
    control: float
    smallest: float
    largest: float
    raised: float
    lowered: float
    standard_error: float | None
    columns: tuple[str, ...]
    ignored: tuple[str, ...]
    out: str | None
    _frame: Any = None

    @property
    def frame(self) -> "pd.DataFrame":
        """The input rows with `columns` appended. Raises InvalidParameterError if they were written to `out`."""
        if self._frame is None:
            raise InvalidParameterError(
                f"The rows were written to {self.out} and not kept. Omit {format_parameter('out')} to keep them."
            )
        return self._frame

    def render_blocks(self) -> Iterator[Block]:
        change = f"{self.treatment}={format_number(self.compared[0])} instead of {format_number(self.compared[1])}"
        people = format_count(self.people, "person", "people")
        yield f"For {people}, {change} changes {self.outcome} by {format_number(self.value)} on average."
        row = [*map(format_number, (self.smallest, self.largest)), f"{self.raised:.1%}", f"{self.lowered:.1%}"]
        yield TableBlock(("smallest effect", "largest", "raised for", "lowered for"), [row], "rrrr")
        if self.standard_error is not None:
            yield f"Some rows are sampled, so the average has a standard error of up to {self.standard_error:.2g}."
        if self.out:
            yield f"{self.out} has each row, followed by {format_list(self.columns)}."
        else:
            yield f"Pass {format_parameter('out', 'FILE')} to write each individual effect."
        if self.ignored:
            yield f"Not in the model, and so not used: {format_list(self.ignored)}."
