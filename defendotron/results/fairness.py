"""The result of `fairness`."""

from collections.abc import Iterator

from causal.graphs.admg import Edge
from defendotron.rendering.blocks import Block, PreformattedBlock, TableBlock
from defendotron.results.base import Result


class FairnessResult(Result):
    """The probability that some other value of `protected` would have changed `decision`.

    Attributes:
        value: The probability, or None if it is only bounded.
        bounds: Its bounds, or None if it is point-identified.
        paths: The shortest of the `path_count` directed paths from `protected` to `decision`.
        along: From an SCM, the path-specific probability for each of `paths`.
        adjusted_for: The adjustment set of the estimator.
        unsettled: The undirected edges of the CPDAG, if the result depends on their orientation.
    """

    protected: str
    decision: str
    value: float | None
    bounds: tuple[float, float] | None
    standard_error: float | None = None
    paths: tuple[tuple[str, ...], ...]
    path_count: int
    along: tuple[float, ...] | None = None
    estimator: str | None = None
    adjusted_for: tuple[str, ...] | None = None
    unsettled: tuple[Edge, ...] = ()
    _has_sampling_error: bool = False

    def render_blocks(self) -> Iterator[Block]:
        prefix = f"Had {self.protected} been different, {self.decision} would"
        error = "" if self.standard_error is None else f" (standard error {100 * self.standard_error:.2g} points)"
        if self.bounds is not None:
            lower, upper = map(_format_percent, self.bounds)
            yield f"{prefix} have been different in {lower} to {upper} of cases."
        elif self.value or error:
            yield f"{prefix} have been different in {_format_percent(self.value or 0)} of cases{error}."
        elif self._has_sampling_error:
            yield (
                f"The data show no effect of {self.protected} on {self.decision}. "
                "Sampling error could hide one, so this does not establish fairness."
            )
        else:
            yield f"{prefix} never have been different."
        labels = [" -> ".join(path) for path in self.paths]
        if not labels:
            qualifier = " in the learned graph" if self._has_sampling_error else ""
            yield f"No causal path leads from {self.protected} to {self.decision}{qualifier}."
        elif self.along is None:
            yield f"{self.protected} can reach {self.decision} along:"
            yield PreformattedBlock(labels)
        else:
            rows = list(zip(labels, map(_format_percent, self.along), strict=True))
            yield TableBlock(("path", "by this path alone"), rows)
        if self.path_count > len(labels):
            yield f"These are the shortest of {self.path_count:,} paths."


def _format_percent(proportion: float) -> str:
    return f"{100 * proportion:.3g}%"
