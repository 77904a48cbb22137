"""The result of `experiment`."""

from collections.abc import Iterable, Iterator

from causal.formatting import format_count, format_list
from defendotron.rendering.blocks import Block, TableBlock
from defendotron.results.base import Result
from structure.experiments.checkpoint import PLOT_FILE, RUNS_FILE, SETTINGS_FILE
from structure.experiments.grid import RunSummary
from structure.experiments.runner import Run

_METRIC_COLUMNS = {
    "shd": ("SHD", "{:.1f}"),
    "precision": ("precision", "{:.2f}"),
    "recall": ("recall", "{:.2f}"),
    "edges": ("edges", "{:.1f}"),
    "log_likelihood": ("held-out", "{:.4f}"),
    "seconds": ("seconds", "{:.3f}"),
}


class ExperimentResult(Result):
    """A comparison of structure-learning methods.

    Attributes:
        runs: Every run, ordered by method, then sample size, then seed, then fold.
        summary: The mean metrics of each method at each sample size.
        best: The methods with the lowest mean SHD or, without a true graph, the highest held-out log-likelihood.
        resumed: The number of runs that were already recorded in `out`.
        out: The output directory.
    """

    runs: tuple[Run, ...]
    summary: tuple[RunSummary, ...]
    best: tuple[str, ...]
    resumed: int
    out: str | None

    def render_blocks(self) -> Iterator[Block]:
        metrics = [name for name in _METRIC_COLUMNS if any(getattr(row, name) is not None for row in self.summary)]
        if not self.best:
            yield "No method finished all of its runs."
        elif "shd" in metrics:
            yield f"Closest to the true graph on average: {format_list(self.best)}."
        else:
            yield (
                f"Highest held-out log-likelihood: {format_list(self.best)}. "
                "That does not show which orientations are correct."
            )
        header = ["method", "rows", "runs", *(_METRIC_COLUMNS[name][0] for name in metrics)]
        yield TableBlock(header, [_format_summary_row(row, metrics) for row in self.summary])
        yield (
            "SHD, the structural Hamming distance, counts the pairs whose edge differs between the learned and the "
            "true CPDAG. Precision and recall are of adjacencies, regardless of orientation. "
            * ("shd" in metrics)
            + "Held-out is the mean log-likelihood of a test row, and higher is better." * ("log_likelihood" in metrics)
        )
        for method, error in {run.method: run.error for run in self.runs if run.error}.items():
            failure_count = sum(run.method == method and run.error is not None for run in self.runs)
            yield f"{format_count(failure_count, 'run')} of {method} did not finish. {error}"
        if self.out:
            resumed = f" {format_count(self.resumed, 'run was', 'runs were')} already recorded." if self.resumed else ""
            yield f"Wrote {RUNS_FILE}, {PLOT_FILE} and {SETTINGS_FILE} to {self.out}.{resumed}"


def _format_summary_row(summary: RunSummary, metrics: Iterable[str]) -> list[str]:
    run_count = str(summary.runs) if summary.finished == summary.runs else f"{summary.finished} of {summary.runs}"
    values = {name: getattr(summary, name) for name in metrics}
    cells = ["" if value is None else _METRIC_COLUMNS[name][1].format(value) for name, value in values.items()]
    return [summary.method, f"{summary.rows:,}", run_count, *cells]
