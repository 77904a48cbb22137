"""The result of `attribute`."""

from collections.abc import Iterator
from dataclasses import dataclass

from causal.formatting import format_number
from causal.graphs.admg import Edge
from causal.interval import Interval, format_estimate
from defendotron.rendering.blocks import Block, TableBlock
from defendotron.results.base import Result

_TOLERANCE = 1e-9


@dataclass(frozen=True)
class ProbabilityEstimate:
    """A point value or bounds. Both are None if the conditioning event has probability 0."""

    value: float | None = None
    bounds: tuple[float, float] | None = None
    standard_error: float | None = None

    @staticmethod
    def from_interval(interval: Interval) -> "ProbabilityEstimate":
        return ProbabilityEstimate(interval.value, interval.bounds)

    @property
    def is_over_half(self) -> bool | None:
        """Whether it exceeds 0.5, or None if undecided. A Monte Carlo estimate must be three standard errors clear.

        >>> [ProbabilityEstimate(bounds=bounds).is_over_half for bounds in [(0.6, 0.9), (0.4, 0.9), (0.1, 0.5)]]
        [True, None, False]
        """
        margin = 3 * (self.standard_error or 0)
        lower, upper = self.bounds or ((0, 1) if self.value is None else (self.value - margin, self.value + margin))
        return True if lower > 0.5 + _TOLERANCE else False if upper <= 0.5 + _TOLERANCE else None

    def __str__(self) -> str:
        return format_estimate(self.value, self.bounds) + (
            f" ± {self.standard_error:.2g}" if self.standard_error else ""
        )


class Attribution(Result):
    """The probabilities of necessity (PN), of sufficiency (PS), and of both (PNS).

    The crude `excess_risk_ratio` equals `pn` if the cause is `exogenous` and `monotone`. Each is None if unknown.
    """

    cause: str
    control: str
    outcome: str
    pn: ProbabilityEstimate
    ps: ProbabilityEstimate
    pns: ProbabilityEstimate
    more_likely_than_not: bool | None
    excess_risk_ratio: float | None
    exogenous: bool | None
    monotone: bool | None
    estimator: str | None = None
    adjusted_for: tuple[str, ...] | None = None
    unsettled: tuple[Edge, ...] = ()

    def render_blocks(self) -> Iterator[Block]:
        claim = f"{self.cause} was necessary for {self.outcome}"
        yield {
            True: f"It is more likely than not that {claim}: the probability is {self.pn}.",
            False: f"It is not more likely than not that {claim}: the probability is {self.pn}.",
            None: f"Whether it is more likely than not that {claim} is open: the probability is {self.pn}.",
        }[self.more_likely_than_not]
        cause, control, outcome = self.cause, self.control, self.outcome
        rows = [
            ("necessary (PN)", str(self.pn), f"{cause} and {outcome}", f"no {outcome}, had it been {control}"),
            ("sufficient (PS)", str(self.ps), f"{control} and no {outcome}", f"{outcome}, had it been {cause}"),
            ("both (PNS)", str(self.pns), "everyone", f"{outcome} with {cause}, and not with {control}"),
        ]
        yield TableBlock(("", "probability", "among", "of"), rows, "lrll")
        if self.excess_risk_ratio is not None:
            ratio = format_number(self.excess_risk_ratio)
            yield f"The crude excess risk ratio is {ratio}. {self._describe_excess_risk_ratio()}"

    def _describe_excess_risk_ratio(self) -> str:
        if self.exogenous and self.monotone:
            return "It equals PN, since nothing confounds the cause and it never prevents the outcome."
        exogenous = {True: "holds", False: "fails", None: "may fail"}[self.exogenous]
        monotone = {True: "holds", False: "fails", None: "fits the data but cannot be proved"}[self.monotone]
        return (
            "It equals PN if nothing confounds the cause and it never prevents the outcome. "
            f"Here the first {exogenous}, and the second {monotone}."
        )
