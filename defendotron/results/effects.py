"""The result of `effect`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from causal.formatting import format_assignment, format_count, format_list, format_number
from causal.graphs.admg import Edge
from causal.interval import Interval, format_estimate
from defendotron.rendering.blocks import Block, TableBlock
from defendotron.results.base import Result
from structure.effects.estimand import Contrast
from structure.effects.refutation import Refutation
from structure.effects.selection import Method

if TYPE_CHECKING:  # That module imports SciPy.
    from structure.stats.independence import IndependenceTestResult

Endpoints = tuple[float, float]

_MAX_PRINTED_TESTS = 6
_MAX_PRINTED_ADJUSTMENT_SETS = 8
_MAX_PRINTED_DIAGNOSTICS = 3
_REFUTER_LABELS = {
    "placebo": "the treatment shuffled",
    "random common cause": "a random common cause added",
    "subset": "a fifth of the rows dropped",
}


def split_interval(interval: Interval | None) -> tuple[float | None, Endpoints | None]:
    """Return the result fields `<name>` and `<name>_bounds` of `interval`, of which at most one is set."""
    return (interval.value, interval.bounds) if interval else (None, None)


def get_endpoints(interval: Interval | None) -> Endpoints | None:
    """Return the result field of a confidence interval."""
    return (interval.lower, interval.upper) if interval else None


class Effect(Result):
    """An average treatment effect. A quantity that is only bounded is None, and `<name>_bounds` has its bounds.

    Attributes:
        treatment: The treatment variable.
        outcome: The outcome event or variable.
        compared: The treatment levels, under the keys "treated" and "control".
        given: The subgroup.
        among: The target population: "everybody" (ATE), "treated" (ATT) or "compliers" (LATE).
        method: The estimators that were used.
        estimator: Their family, for a table: "aipw", "network" or "regression".
        value: The effect, if it is point-identified.
        bounds: Its identification bounds otherwise.
        interval: The 95% confidence interval, which covers both bounds.
        standard_error: The standard error of the effect.
        naive: The unadjusted difference in means.
        treated: The mean potential outcome under the treated level.
        control: The mean potential outcome under the control level.
        risk_ratio: The ratio of those two, for a binary outcome.
        if_switched: For the ATT, its negative: the effect of switching the treated to the control level.
        model_based: The estimate that an outcome regression extrapolates where there is no overlap.
        model_based_interval: Its 95% confidence interval.
        adjusted_for: The adjustment set, or None if none was used or the candidate graphs require different ones.
        unsettled: The undirected edges of the CPDAG, if the effect depends on their orientation.
        unstable: The bootstrap frequency of each unstable learned edge on which the effect depends.
        refutations: The results of DoWhy's refuters.
        independences: The tests of the conditional independences that the graph implies.
    """

    treatment: str
    outcome: str
    compared: Mapping[str, str]
    given: Mapping[str, str]
    among: str
    method: str
    estimator: str | None = None
    value: float | None
    bounds: Endpoints | None
    interval: Endpoints | None = None
    standard_error: float | None = None
    naive: float | None = None
    naive_bounds: Endpoints | None = None
    treated: float | None = None
    treated_bounds: Endpoints | None = None
    control: float | None = None
    control_bounds: Endpoints | None = None
    risk_ratio: float | None = None
    risk_ratio_bounds: Endpoints | None = None
    if_switched: float | None = None
    if_switched_bounds: Endpoints | None = None
    model_based: float | None = None
    model_based_bounds: Endpoints | None = None
    model_based_interval: Endpoints | None = None
    adjusted_for: tuple[str, ...] | None = None
    unsettled: tuple[Edge, ...] = ()
    unstable: Mapping[str, float] | None = None
    refutations: tuple[Refutation, ...] | None = None
    independences: "tuple[IndependenceTestResult, ...] | None" = None
    _contrast: Contrast
    _distinct_effects: Mapping[tuple[Method, tuple[str, ...] | None], Interval]
    _description: str
    _diagnostics: tuple[str, ...]
    _orientation_hint: str

    def render_blocks(self) -> Iterator[Block]:
        yield self._format_summary()
        if self.among == "treated":
            yield (
                f"That is the average treatment effect on the treated (ATT). Had they been switched to "
                f"{self._format_level('control')}, {self._quantity} would have changed by "
                f"{format_estimate(self.if_switched, self.if_switched_bounds)}."
            )
        if self._contrast.per_unit:
            yield f"The naive slope is {format_estimate(self.naive, self.naive_bounds)}."
        else:
            quantities = {
                f"with do({self._format_level('treated')})": (self.treated, self.treated_bounds),
                f"with do({self._format_level('control')})": (self.control, self.control_bounds),
                "risk ratio": (self.risk_ratio, self.risk_ratio_bounds),
                "naive difference": (self.naive, self.naive_bounds),
            }
            rows = [(label, format_estimate(*fields)) for label, fields in quantities.items() if fields != (None, None)]
            yield TableBlock(("", self._quantity), rows)
        yield from self._render_adjustment()
        yield from self._diagnostics[:_MAX_PRINTED_DIAGNOSTICS]
        yield self._orientation_hint
        if self.model_based_interval:
            yield (
                f"The doubly robust estimate is {format_estimate(self.model_based, self.model_based_bounds)} "
                f"(95% confidence interval {Interval(*self.model_based_interval)}). "
                "It is model-based: a regression extrapolates where there is no overlap."
            )
        yield from self._render_refutations()

    def _format_summary(self) -> str:
        population = "" if self.among == "everybody" else f"the {self.among}"
        if self.given:
            population = f"{population or 'those'} with {format_assignment(self.given)}"
        subject = f"{self._format_level('treated')}, against {self._format_level('control')},"
        if self._contrast.per_unit:
            subject = f"{'one' if population else 'One'} more unit of {self.treatment}"
        if self.bounds:
            change = f"changes {self._quantity} by between {' and '.join(map(format_number, self.bounds))}"
        elif self.value:
            change = f"{'raises' if self.value > 0 else 'lowers'} {self._quantity} by {format_number(abs(self.value))}"
        else:
            change = f"does not change {self._quantity}"
        summary = f"{population and f'Among {population}, '}{subject} {change}."
        if self.interval and self.interval[0] < self.interval[1]:
            summary += f" The 95% confidence interval is {Interval(*self.interval)}"
            summary += ", which includes 0." if self.interval[0] <= 0 <= self.interval[1] else "."
        elif self.standard_error:
            summary += f" The Monte Carlo standard error is {self.standard_error:.2g}."
        return summary

    def _render_adjustment(self) -> Iterator[Block]:
        if len(self._distinct_effects) == 1:
            yield self._description
            return
        rows = [
            ("(no causal path)" if method == Method.NO_PATH else ", ".join(names or ["nothing"]), str(effect))
            for (method, names), effect in sorted(self._distinct_effects.items(), key=lambda item: item[1].lower)
        ]
        if len(rows) > _MAX_PRINTED_ADJUSTMENT_SETS:
            half = _MAX_PRINTED_ADJUSTMENT_SETS // 2
            rows[half:-half] = [(f"{len(rows) - 2 * half} more", "")]
        yield "The effect depends on the adjustment set:"
        yield TableBlock(("adjusted for", "effect"), rows)

    def _render_refutations(self) -> Iterator[Block]:
        if self.refutations:
            rows = [
                (
                    _REFUTER_LABELS[refutation.refuter],
                    format_number(refutation.expected),
                    format_number(refutation.value),
                    "passed" if refutation.passed else "FAILED",
                )
                for refutation in self.refutations
            ]
            yield TableBlock(("DoWhy's refuters", "should give", "gives", ""), rows, "lrrl")
            yield "The refuters test the estimator. They pass on a wrong graph too."
        if self.independences:
            yield from _render_independence_tests(self.independences)
        elif self.independences is not None:
            yield "The graph implies no conditional independence, so there is none to test."

    def _format_level(self, arm: str) -> str:
        return f"{self.treatment}={self.compared[arm]}"

    @property
    def _quantity(self) -> str:
        return f"the mean of {self.outcome}" if self._contrast.outcome.state is None else f"P({self.outcome})"


def _render_independence_tests(tests: "Sequence[IndependenceTestResult]") -> Iterator[Block]:
    rejected = [test for test in tests if not test.holds]
    test_count = format_count(len(tests), "conditional independence")
    if not rejected:
        yield f"The data do not contradict the graph, in tests of {test_count}. Other graphs would pass too."
        return
    yield f"The data contradict the graph, so the effect may be wrong. Of its {test_count}, these fail:"
    rows = [
        (
            format_list(test.between),
            ", ".join(test.given) or "nothing",
            f"{test.p_value:.2g}" if test.p_value > 1e-12 else "<1e-12",
        )
        for test in rejected[:_MAX_PRINTED_TESTS]
    ]
    yield TableBlock(("between", "given", "p-value"), rows, "llr")
    remainder = f"{len(rejected) - len(rows)} more fail. " if len(rejected) > len(rows) else ""
    yield f"{remainder}The graph lacks an edge or a hidden cause between each such pair, or near it."
