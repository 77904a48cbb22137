"""The result of `crosscheck`."""

from collections.abc import Iterator, Mapping

from causal.diagnostics import format_parameter
from causal.formatting import format_count, format_number
from causal.interval import format_estimate
from defendotron.analysis.cross_check.comparison import Comparison
from defendotron.analysis.cross_check.estimates import AGREEMENT_TOLERANCE, EstimatorComparison
from defendotron.rendering.blocks import Block, TableBlock
from defendotron.results.base import Result


class Crosscheck(Result):
    """Our results, compared with those of other libraries. The first five fields belong to the effect check.

    Attributes:
        effect: A phrase that names the contrast.
        exact: The effect in the data-generating model, or None for a table.
        naive: The unadjusted difference.
        naive_agrees: Whether `naive` agrees with `exact`, in which case the check has little power.
        estimates: The result of each estimator.
        checks: Every comparison, of every check that ran.
        skipped: The reason for each check or comparison that did not run.
        agree: Whether every comparison agrees.
    """

    effect: str | None = None
    exact: float | None = None
    naive: float | None = None
    naive_agrees: bool | None = None
    estimates: tuple[EstimatorComparison, ...] = ()
    checks: tuple[Comparison, ...]
    skipped: Mapping[str, str]
    agree: bool

    @property
    def exit_status(self) -> int:
        return 0 if self.agree else 1

    def render_blocks(self) -> Iterator[Block]:
        if self.exact is not None:
            yield from self._render_model_effect(self.exact)
        elif self.estimates:
            first = self.estimates[0]
            yield f"The effect {self.effect} is estimated at {format_estimate(first.value, first.bounds)}."
            yield self._build_estimate_table()
        # On a model, the table of estimates already has a row for each of the last comparisons of the effect check.
        effect_checks = [check for check in self.checks if check.check == "effect"]
        listed = [] if self.exact is None else effect_checks[-len(self.estimates) :]
        yield from _render_comparisons([check for check in self.checks if check not in listed], bool(listed))
        yield from (f"Skipped {subject}. {reason}" for subject, reason in self.skipped.items())

    def _render_model_effect(self, exact: float) -> Iterator[Block]:
        failure_count = sum(not estimate.agrees for estimate in self.estimates)
        verdict = (
            f"Estimates that miss it: {failure_count} of {len(self.estimates)}."
            if failure_count
            else "Every estimate agrees."
        )
        yield f"The exact effect {self.effect} is {format_number(exact)}. {verdict}"
        yield self._build_estimate_table()
        row_count = format_count(self.rows or 0, "simulated row")
        yield f"From {row_count}. To agree is to be within {AGREEMENT_TOLERANCE} standard errors."
        if self.naive_agrees and not failure_count:
            yield (
                "The naive difference agrees too, so the check has little power: there is no confounding, or "
                f"{format_parameter('rows')} is too small."
            )

    def _build_estimate_table(self) -> TableBlock:
        rows = [
            (
                estimate.library,
                estimate.method,
                _format_covariates(estimate.adjusted_for or ()),
                format_estimate(estimate.value, estimate.bounds),
                f"{estimate.standard_error:.2g}",
                "" if self.exact is None else "agrees" if estimate.agrees else "DISAGREES",
            )
            for estimate in self.estimates
        ]
        if self.naive is not None:
            verdict = "" if self.exact is None else "agrees too" if self.naive_agrees else "misses"
            rows.append(("", "naive difference", "", format_number(self.naive), "", verdict))
        return TableBlock(("library", "method", "adjusted for", "estimate", "standard error", ""), rows, "lllrrl")


def _format_covariates(names: tuple[str, ...]) -> str:
    return ", ".join(names) if len(names) <= 4 else format_count(len(names), "covariate")


def _render_comparisons(checks: list[Comparison], follows_estimates: bool) -> Iterator[Block]:
    failure_count = sum(not check.agrees for check in checks)
    if follows_estimates and all(check.check == "effect" and not check.difference for check in checks):
        yield f"DoWhy's identification agrees with ours ({'; '.join(check.subject for check in checks)})."
        return
    scope = "other comparison" if follows_estimates else "comparison"
    yield (
        f"{scope.capitalize()}s that disagree: {failure_count} of {len(checks)}."
        if failure_count
        else f"Every {scope} agrees."
    )
    rows = [
        (
            check.check,
            check.subject,
            check.library,
            _format_difference(check),
            f"{check.tolerance:.2g}",
            _get_verdict(check),
        )
        for check in checks
    ]
    yield TableBlock(("check", "subject", "library", "difference", "tolerance", ""), rows, "lllrrl")
    for check in checks:
        if details := " ".join(filter(None, (check.counterexample, check.explanation))):
            yield f"{check.subject} ({check.library}): {details}"


def _format_difference(check: Comparison) -> str:
    """Rounding error depends on the platform, so it is printed as 0."""
    return "0" if check.difference <= 1e-3 * check.tolerance else f"{check.difference:.3g}"


def _get_verdict(check: Comparison) -> str:
    if not check.agrees:
        return "DISAGREES"
    return "agrees" if check.difference <= check.tolerance else "documented"
