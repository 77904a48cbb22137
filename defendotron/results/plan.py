"""The result of `gather`."""

from collections.abc import Iterator, Mapping
from itertools import islice

from causal.formatting import format_assignment, format_number
from causal.graphs.admg import Edge
from causal.interval import format_estimate
from defendotron.decisions.gathering_plan import PlanNode
from defendotron.decisions.influence_diagram import Action
from defendotron.rendering.blocks import Block, PreformattedBlock, TableBlock
from defendotron.rendering.numbers import Bounds
from defendotron.results.base import Result

_MAX_PLAN_LINES = 40


class Plan(Result):
    """A conditional plan of observations. A value that is only bounded is None, and has its `_bounds` field set.

    Attributes:
        next: The variable to observe next, or None to act now.
        action: The action to take now, if `next` is None.
        net_value: The gain of the plan over acting now, net of costs.
        plan_eu: The expected utility of the plan, net of costs.
        plan: The root of the decision tree. After an interactive run, it is the part that remains.
        cost: The cost of each variable that is still observable.
        vpi: The value of perfect information of each of them alone.
        vpi_together: Their joint VPI.
        depth: The lookahead depth, or None if the plan is optimal.
        given: The evidence.
        bought: The observations of an interactive run.
        spent: Their total cost.
        estimator: "aipw" or "network".
        unsettled: The undirected edges on whose orientation the result depends.
    """

    next: str | None
    action: Action | None
    net_value: float | None
    net_value_bounds: Bounds | None
    plan_eu: float | None
    plan_eu_bounds: Bounds | None
    plan: PlanNode
    cost: Mapping[str, float]
    vpi: Mapping[str, float | None]
    vpi_bounds: Mapping[str, Bounds]
    vpi_together: float | None
    vpi_together_bounds: Bounds | None
    depth: int | None
    given: Mapping[str, str]
    bought: Mapping[str, str]
    spent: float
    estimator: str
    unsettled: tuple[Edge, ...]

    def render_blocks(self) -> Iterator[Block]:
        utility = format_estimate(self.plan_eu, self.plan_eu_bounds)
        if self.next is None:
            choice = f"choose {format_assignment(self.action)}" if self.action else "wait for the free observations"
            text = f"Act now: {choice}. The expected utility is {utility}"
            history = f"Observed {format_assignment(self.bought)}, at a cost of {format_number(self.spent)}."
            yield f"{history} {text} before that cost." if self.bought else f"{text}."
        else:
            yield (
                f"Observe {self.next} next. Net of costs, the expected utility of the plan is {utility}, "
                f"or {format_estimate(self.net_value, self.net_value_bounds)} more than acting now."
            )
            lines = list(islice(self.plan.format_lines(), _MAX_PLAN_LINES + 1))
            yield PreformattedBlock(lines[:_MAX_PLAN_LINES])
            yield "The JSON output has the rest of the plan." if len(lines) > _MAX_PLAN_LINES else ""
        rows = [
            (name, format_number(self.cost[name]), format_estimate(vpi, self.vpi_bounds.get(name)))
            for name, vpi in self.vpi.items()
        ]
        if rows:
            yield TableBlock(("variable", "cost", "VPI"), rows)
        if len(rows) > 1 and (self.vpi_together is not None or self.vpi_together_bounds):
            yield f"Their joint VPI is {format_estimate(self.vpi_together, self.vpi_together_bounds)}."
