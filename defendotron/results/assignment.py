"""The result of `assign`."""

from collections.abc import Iterator, Mapping
from typing import Any

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.formatting import format_assignment, format_count, format_list
from causal.graphs.admg import Edge
from causal.interval import format_estimate
from defendotron.decisions.influence_diagram import Action
from defendotron.decisions.off_policy_evaluation import OffPolicyEstimate
from defendotron.rendering.blocks import Block, TableBlock
from defendotron.rendering.numbers import MAX_TABLE_ROWS, Bounds, describe_omitted_rows, format_share
from defendotron.results.base import Result


class Assignment(Result):
    """A summary of the actions that a policy assigns to a table of records.

    Attributes:
        people: The number of records.
        mean_eu: The mean expected utility of the assigned actions, or None if it is only bounded.
        mean_eu_bounds: Its bounds, if it is not point-identified.
        shares: The proportion of records that get each action, largest first.
        single_action: The best constant action.
        gain: The mean gain over `single_action`: `held_out_gain` under AIPW, and otherwise the network's own value.
        gain_bounds: Its bounds, if it is not point-identified.
        held_out_gain: The cross-validated doubly robust estimate of that gain on the log, if it is identified.
        used: The columns on which the actions depend.
        ignored: The other columns.
        unseen: The number of records whose covariate profile has probability 0 in the model.
        unsure: The number of records without a dominant action. They get the maximin action.
        unsettled: The undirected edges on whose orientation the result depends.
        estimator: "aipw" or "network".
        out: The path of the output table, if one was written.
    """

    people: float
    mean_eu: float | None
    mean_eu_bounds: Bounds | None
    shares: Mapping[str, float]
    single_action: Action
    gain: float | None
    gain_bounds: Bounds | None
    held_out_gain: OffPolicyEstimate | None
    used: tuple[str, ...]
    ignored: tuple[str, ...]
    unseen: float
    unsure: float
    unsettled: tuple[Edge, ...]
    estimator: str
    out: str | None
    _ignored_by_reason: Mapping[str, list[str]]
    _frame: Any = None

    @property
    def frame(self) -> Any:
        """The records with their actions, as a DataFrame. It is available only if `out` is None."""
        if self._frame is None:
            raise InvalidParameterError(
                f"The table was written to {self.out}. Omit {format_parameter('out')} to keep it in memory."
            )
        return self._frame

    def render_blocks(self) -> Iterator[Block]:
        records = format_count(self.people, "record")
        mean = f"The mean expected utility is {format_estimate(self.mean_eu, self.mean_eu_bounds)}"
        is_constant = len(self.shares) == 1 and self.gain == 0
        if is_constant:
            yield f"Assigned {next(iter(self.shares))} to {'all ' if self.people > 1 else ''}{records}. {mean}."
        else:
            if self.estimator != "aipw" or self.held_out_gain is None:
                gain = format_estimate(self.gain, self.gain_bounds)
                mean += f", which is {gain} more than {format_assignment(self.single_action)} for all"
            yield f"Assigned actions to {records}. {mean}."
            rows = [(action, format_share(share)) for action, share in self.shares.items()]
            yield TableBlock(("action", "share"), rows[:MAX_TABLE_ROWS])
            yield describe_omitted_rows(len(rows), "action")
        if (estimate := self.held_out_gain) and estimate.interval == (0, 0):
            yield "" if is_constant else "Held-out rows of the log show no gain over the best constant action."
        elif estimate:
            yield (
                f"On held-out rows of the log, the policy gains {format_estimate(estimate.value, estimate.bounds)} per "
                "record over the best constant action "
                f"(95% confidence interval {format_estimate(None, estimate.interval)}, doubly robust)."
                + ("" if estimate.interval[0] > 0 else " The gain is not statistically significant.")
            )
        yield " ".join(self._describe_columns())
        yield " ".join(self._describe_flagged_records())
        yield f"Wrote {self.out}." if self.out else f"Pass {format_parameter('out', 'FILE')} to write the actions."

    def _describe_flagged_records(self) -> Iterator[str]:
        if self.unseen:
            subject = format_count(self.unseen, "record has", "records have")
            yield f"{subject} covariate values that never occur together in the source."
        if self.unsure:
            yield f"For {format_count(self.unsure, 'record')} no action is dominant, so the maximin action is assigned."
        if self.unseen or self.unsure or self.mean_eu_bounds:
            yield "The column eu_note marks the affected rows."

    def _describe_columns(self) -> Iterator[str]:
        yield f"Used {format_list(self.used)}." if self.used else "No column is a covariate, so the policy is constant."
        if groups := [f"{format_list(names)} ({reason})" for reason, names in self._ignored_by_reason.items()]:
            yield f"Ignored {'; '.join(groups)}."
