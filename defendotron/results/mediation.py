"""The result of `mediate`."""

from collections.abc import Iterator, Mapping

from causal.formatting import format_number
from causal.graphs.admg import Edge
from causal.interval import Interval, format_estimate
from defendotron.rendering.blocks import Block, TableBlock
from defendotron.results.base import Result
from defendotron.results.effects import Endpoints
from structure.stats.confidence_intervals import Z_95


class Mediation(Result):
    """A total effect and its decomposition. An effect that is only bounded is None, and `<name>_bounds` has its bounds.

    With Y(x, m) the potential outcome and M(x) the potential mediator, the baseline of each effect is Y(0, M(0)), as in
    Pearl (2001). The natural effects therefore sum to the total only if the treatment and the mediator do not interact.

    Attributes:
        treatment: The treatment variable.
        treated: The treated level.
        control: The control level.
        mediator: The mediators, as a phrase.
        outcome: The quantity that is compared, as a phrase.
        total: E[Y(1, M(1))] minus the baseline.
        natural_direct: E[Y(1, M(0))] minus the baseline.
        natural_indirect: E[Y(0, M(1))] minus the baseline.
        controlled_direct: E[Y(1, m)] - E[Y(0, m)], by the mediator value m.
        natural_identified: Whether the natural effects are identified.
        standard_errors: The standard error of each effect that was estimated.
        intervals: Their 95% confidence intervals, for a table.
        estimator: The family of the estimator: "aipw", "network" or "regression". It is None for an SCM.
        adjusted_for: The adjustment set, if all candidate graphs use the same one.
        unsettled: The undirected edges of the CPDAG, if an effect depends on their orientation.
    """

    treatment: str
    treated: str
    control: str
    mediator: str
    outcome: str
    total: float | None
    total_bounds: Endpoints | None
    natural_direct: float | None
    natural_direct_bounds: Endpoints | None
    natural_indirect: float | None
    natural_indirect_bounds: Endpoints | None
    controlled_direct: Mapping[str, float | None]
    controlled_direct_bounds: Mapping[str, Endpoints] | None
    natural_identified: bool
    standard_errors: Mapping[str, float] | None = None
    intervals: Mapping[str, Endpoints] | None = None
    estimator: str | None = None
    adjusted_for: tuple[str, ...] | None = None
    unsettled: tuple[Edge, ...] = ()
    _interaction_error: float = 0.0

    def render_blocks(self) -> Iterator[Block]:
        treated, control = f"{self.treatment}={self.treated}", f"{self.treatment}={self.control}"
        mediator, total = self.mediator, _format_effect(self.total, self.total_bounds)
        direct = _format_effect(self.natural_direct, self.natural_direct_bounds)
        indirect = _format_effect(self.natural_indirect, self.natural_indirect_bounds)
        change = f"Changing {self.treatment} from {self.control} to {self.treated} changes {self.outcome}"
        if self.natural_identified:
            yield f"{change} by {total}: by {direct} directly, and by {indirect} through {mediator}."
        else:
            yield f"{change} by {total}. How much of that goes through {mediator} is not identified."
        effects = [
            ("total", total, f"{treated}, and everything follows"),
            ("natural_direct", direct, f"{treated}, with {mediator} as under {control}"),
            ("natural_indirect", indirect, f"{control}, with {mediator} as under {treated}"),
        ]
        for state, value in self.controlled_direct.items():
            effect = _format_effect(value, (self.controlled_direct_bounds or {}).get(state))
            effects.append(("controlled_direct", effect, f"{treated}, with {mediator} held at {state} in both"))
        header = ["effect", "", "95% confidence interval" if self.intervals else "standard error", f"against {control}"]
        rows = [[name.replace("_", " "), effect, self._format_error(name), world] for name, effect, world in effects]
        if not self.standard_errors:
            for row in [header, *rows]:
                del row[2]
        yield TableBlock(header, rows, "lrrl" if self.standard_errors else "lrl")
        yield from self._render_interaction()

    def _render_interaction(self) -> Iterator[Block]:
        if self.total is None or self.natural_direct is None or self.natural_indirect is None:
            return
        interaction = self.total - self.natural_direct - self.natural_indirect
        if abs(interaction) > 1e-3 * (abs(self.natural_direct) + abs(self.natural_indirect)) + 1e-12:
            remainder = f"The other {format_number(interaction)} of the total"
            if abs(interaction) > Z_95 * self._interaction_error:
                yield f"{remainder} needs both: the two paths interact."
            else:
                yield f"{remainder} is within sampling error of no interaction."

    def _format_error(self, name: str) -> str:
        if self.intervals:
            return str(Interval(*self.intervals[name])) if name in self.intervals else ""
        return f"{self.standard_errors[name]:.2g}" if self.standard_errors and name in self.standard_errors else ""


def _format_effect(value: float | None, bounds: Endpoints | None) -> str:
    return "an unknown amount" if value is None and bounds is None else format_estimate(value, bounds)
