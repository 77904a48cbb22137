"""The result of `decide`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from causal.formatting import format_assignment, format_count, format_list, format_number
from causal.graphs.admg import Edge
from causal.interval import format_estimate
from defendotron.decisions.influence_diagram import Action
from defendotron.decisions.policy import DecisionRule
from defendotron.decisions.sensitivity import SensitivityInterval
from defendotron.rendering.blocks import Block, PreformattedBlock
from defendotron.rendering.numbers import (
    MAX_TABLE_ROWS,
    Bounds,
    ColumnFormatter,
    build_table_block,
    describe_omitted_rows,
    format_share,
)
from defendotron.results.base import Result

_MAX_RULES = 40


@dataclass(frozen=True)
class Option:
    """An action and its expected utility. `eu` and `eu_bounds` are both None if the evidence is impossible under it.

    `interval` is the 95% confidence interval, and `best_share` the proportion of resamples in which it is optimal.
    """

    action: Action
    eu: float | None
    eu_bounds: Bounds | None = None
    interval: Bounds | None = None
    best_share: float | None = None


class Recommendation(Result):
    """The optimal action, the expected utility of every action, and the VPI of every unobserved variable.

    Attributes:
        action: The dominant action, or None if there is none. The first of `options` is then the maximin action.
        meu: The maximum expected utility, or None if it is only bounded.
        bounds: The bounds on the MEU, if it is not point-identified.
        interval: The 95% confidence interval of the MEU.
        options: Every action, best first.
        ties: The other actions with the same expected utility.
        stability: The proportion of resamples in which `action` is optimal.
        indistinguishable: The actions that do not differ significantly from `action`.
        resamples: The number of bootstrap resamples.
        standard_error: The Monte Carlo standard error of the MEU, for a structural model that is sampled.
        policy: The decision rules of the later stages of a sequential problem.
        vpi: The value of perfect information of each variable, largest first. None if only bounded, or undefined.
        vpi_bounds: The bounds of each VPI that is not point-identified.
        vpi_intervals: The 95% confidence interval of each VPI.
        vpi_noise: For each variable, the VPI that sampling error alone could produce.
        vpi_within_noise: The variables whose VPI is positive and at most their `vpi_noise`.
        downstream: The post-decision variables, which cannot be observed before the decision.
        sensitivity: For each utility, the interval within which `action` stays optimal.
        unsettled: The undirected edges on whose orientation the result depends.
        estimator: "aipw" or "network".
        backend: The inference backend of the point estimates: "native" or "pgmpy".
        adjusted_for: The adjustment set of the AIPW estimate, or of the one that the network was checked against.
        decisions: The decision variables.
        utility_nodes: The chance variables that have a utility.
        utility: The terms of the utility function.
        given: The evidence.
    """

    action: Action | None
    meu: float | None
    bounds: Bounds | None = None
    interval: Bounds | None = None
    options: tuple[Option, ...]
    ties: tuple[Action, ...] = ()
    stability: float | None = None
    indistinguishable: tuple[Action, ...] = ()
    resamples: int = 0
    standard_error: float | None = None
    policy: tuple[DecisionRule, ...] | None = None
    vpi: Mapping[str, float | None] = field(default_factory=dict)
    vpi_bounds: Mapping[str, Bounds] = field(default_factory=dict)
    vpi_intervals: Mapping[str, Bounds] = field(default_factory=dict)
    vpi_noise: Mapping[str, float] = field(default_factory=dict)
    vpi_within_noise: tuple[str, ...] = ()
    downstream: tuple[str, ...] = ()
    sensitivity: tuple[SensitivityInterval, ...] = ()
    unsettled: tuple[Edge, ...] = ()
    estimator: str | None = None
    backend: str = "native"
    adjusted_for: tuple[str, ...] | None = None
    decisions: tuple[str, ...]
    utility_nodes: tuple[str, ...]
    utility: tuple[str, ...]
    given: Mapping[str, str]
    _post_decision_note: str = ""
    _bounds_notes: tuple[str, ...] = ()

    def render_all_blocks(self) -> Iterator[Block]:
        """Move the notes that explain the bounds in the headline to directly after it."""
        headline, *blocks = super().render_all_blocks()
        yield from (headline, *self._bounds_notes, *(block for block in blocks if block not in self._bounds_notes))

    def render_blocks(self) -> Iterator[Block]:
        yield f"{self.format_headline()} {self._describe_highest_vpi()}".strip()
        yield from self.render_policy()
        yield from self._render_options()
        yield from self._render_vpi()
        yield from self.render_post_decision_variables()
        yield from self.render_sensitivity()

    def format_headline(self) -> str:
        """Return the action and its expected utility in one or two sentences."""
        meu = format_estimate(self.meu, None)
        meu = "between {} and {}".format(*map(format_number, self.bounds)) if self.bounds else meu
        meu += " (95% confidence interval {} to {})".format(*map(format_number, self.interval)) if self.interval else ""
        meu += f" (standard error {self.standard_error:.2g})" if self.standard_error else ""
        if self.action is None:
            text = (
                f"no action dominates the others. The maximum expected utility is {meu}, "
                f"and {format_assignment(self.options[0].action)} has the best worst case (maximin)."
            )
        else:
            text = f"{self._describe_action(self.action)}. The expected utility is {meu}."
        return f"Given {format_assignment(self.given)}, {text}" if self.given else text[0].upper() + text[1:]

    def describe_stability(self) -> str:
        """Return how often the action is optimal in the bootstrap, or an empty string if there was none."""
        if self.stability is None or not self.action:
            return ""
        share = f"{format_share(self.stability)} of {format_count(self.resamples, 'bootstrap resample')}"
        text = f"{format_assignment(self.action)} is optimal in {share}."
        if self.interval == self.options[0].interval:
            return text
        return f"{text} Another action may be optimal, so the first interval above is wider than the table's."

    def render_policy(self) -> Iterator[Block]:
        if self.policy:
            yield PreformattedBlock([str(rule) for rule in self.policy[:_MAX_RULES]])
            yield describe_omitted_rows(len(self.policy), "rule", max_rows=_MAX_RULES)

    def render_post_decision_variables(self) -> Iterator[Block]:
        if self._post_decision_note:
            yield f"A post-decision variable cannot be observed before deciding. {self._post_decision_note}"
        names = self._list_variables_with_vpi(post_decision=True)
        if any(self.vpi[name] != 0 for name in names):
            yield from self._render_vpi_table("post-decision variable", "VPI by the formula", names)

    def render_sensitivity(self) -> Iterator[Block]:
        bounded = [entry for entry in self.sensitivity if entry.below or entry.above]
        if len(self.utility) == 1 and len(self.sensitivity) <= 2:
            # With one weight, or two states of one variable, the action depends only on a sign.
            if len(bounded) > 1 and bounded[0].utility != bounded[1].utility:
                worse, better = map(_format_utility_name, sorted(bounded, key=lambda entry: entry.utility))
                yield f"The action is optimal for any utilities that rank {better} above {worse}."
        elif bounded:
            rows = [
                (_format_utility_name(entry), format_number(entry.utility), *_format_thresholds(entry))
                for entry in bounded[:MAX_TABLE_ROWS]
            ]
            yield build_table_block(("utility of", "value", "action stays optimal", "beyond that"), rows, "lrll")
            yield describe_omitted_rows(len(bounded), "utility", "utilities")

    def _render_options(self) -> Iterator[Block]:
        options = self.options[:MAX_TABLE_ROWS]
        if not (decisions := list(options[0].action)):
            return
        values = (value for option in options for value in (option.eu, option.eu_bounds, option.interval))
        format_cell = ColumnFormatter(values)
        rows = [
            (
                *option.action.values(),
                format_cell(option.eu, option.eu_bounds) or "ruled out",
                format_cell.format_bounds(option.interval),
                "" if option.best_share is None or not self.action else format_share(option.best_share),
            )
            for option in options
        ]
        header = (*decisions, "expected utility", "95% CI", "optimal in")
        yield build_table_block(header, rows, "l" * len(decisions) + "rrr")
        yield f"{self.describe_stability()} {describe_omitted_rows(len(self.options), 'action')}".strip()

    def _render_vpi(self) -> Iterator[Block]:
        names = self._list_variables_with_vpi(post_decision=False)
        if informative := [name for name in names if self.vpi[name] != 0]:
            yield from self._render_vpi_table("variable", "VPI", informative)
        if uninformative := [name for name in names if self.vpi[name] == 0]:
            subject = format_list(uninformative, "or") + (" alone" if len(names) > 1 else "")
            yield f"Observing {subject} would not change the action, so its value of information is 0."

    def _render_vpi_table(self, noun: str, vpi_title: str, names: Sequence[str]) -> Iterator[Block]:
        columns = self.vpi, self.vpi_bounds, self.vpi_intervals
        format_cell = ColumnFormatter(column.get(name) for name in names[:MAX_TABLE_ROWS] for column in columns)
        rows = [
            (
                name,
                format_cell(self.vpi[name], self.vpi_bounds.get(name)),
                format_cell.format_bounds(self.vpi_intervals.get(name)),
                "within sampling error" if name in self.vpi_within_noise else "",
            )
            for name in names[:MAX_TABLE_ROWS]
        ]
        yield build_table_block((noun, vpi_title, "95% CI", ""), rows, "lrrl")
        yield describe_omitted_rows(len(names), noun)

    def _describe_action(self, action: Action) -> str:
        text = f"choose {format_assignment(action)}" if action else "wait for the observations"
        if self.ties:
            text += f", which is tied with {_format_actions(self.ties)}"
        if close_actions := [other for other in self.indistinguishable if other not in self.ties]:
            text += f", though it is not significantly better than {_format_actions(close_actions, 'or')}"
        return text + (", and then follow the policy below" if self.policy else "")

    def _describe_highest_vpi(self) -> str:
        for name in self._list_variables_with_vpi(post_decision=False):
            if (vpi := self.vpi[name]) and name not in self.vpi_within_noise:
                return f"{name} has the highest value of perfect information (VPI), {format_number(vpi)}."
            if name in self.vpi_bounds:
                break
        return ""

    def _list_variables_with_vpi(self, post_decision: bool) -> list[str]:
        names = (name for name, vpi in self.vpi.items() if vpi is not None or name in self.vpi_bounds)
        return [name for name in names if (name in self.downstream) == post_decision]


def _format_utility_name(entry: SensitivityInterval) -> str:
    return f"one unit of {entry.variable}" if entry.state is None else f"{entry.variable}={entry.state}"


def _format_thresholds(entry: SensitivityInterval) -> tuple[str, str]:
    """Return the interval of the utility, and the actions that are optimal beyond it."""
    lower, upper = (None if threshold is None else format_number(threshold) for threshold in (entry.low, entry.high))
    interval = (
        f"up to {upper}" if lower is None else f"down to {lower}" if upper is None else f"from {lower} to {upper}"
    )
    if entry.below and entry.above and entry.below != entry.above:
        return interval, f"{format_assignment(entry.below)} below; {format_assignment(entry.above)} above"
    return interval, format_assignment(entry.below or entry.above or {})


def _format_actions(actions: Sequence[Action], conjunction: str = "and") -> str:
    labels = [f"({format_assignment(action)})" if len(action) > 1 else format_assignment(action) for action in actions]
    return format_list(labels, conjunction, max_items=3)
