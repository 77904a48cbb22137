"""The plot of an experiment: a panel for each metric, a point for each run, and a line through each method's means."""

from collections.abc import Sequence

from structure.experiments.grid import RunSummary, summarize_runs
from structure.experiments.line_charts import Curve, Panel, draw_panels
from structure.experiments.runner import Run
from structure.files import FilePath

_TITLES = {
    "shd": "Structural Hamming distance (SHD)\nlower is better",
    "log_likelihood": "Log-likelihood of a held-out row\nhigher is better",
    "seconds": "Seconds\nlower is better",
}


def plot_runs(runs: Sequence[Run], title: str, path: FilePath) -> None:
    """Write the plot of `runs` to `path`."""
    finished = [run for run in runs if run.status == "ok"]
    sizes, methods = sorted({run.rows for run in runs}), list(dict.fromkeys(run.method for run in finished))

    def get_points(results: Sequence[Run | RunSummary], metric: str) -> tuple[list[float], list[float]]:
        # Methods are offset horizontally, so that equal results do not overlap.
        offsets = [(methods.index(result.method) - (len(methods) - 1) / 2) * 0.3 / len(methods) for result in results]
        positions = [sizes.index(result.rows) + offset for result, offset in zip(results, offsets, strict=True)]
        return positions, [getattr(result, metric) for result in results]

    def build_panel(metric: str) -> Panel:
        runs_by_method = {method: [run for run in finished if run.method == method] for method in methods}
        curves = [
            Curve(
                method,
                *get_points(summarize_runs(runs_by_method[method]), metric),
                scatter_points=get_points(runs_by_method[method], metric),
            )
            for method in methods
        ]
        ticks: dict[float, str] = {index: f"{size:,}" for index, size in enumerate(sizes)}
        return Panel(_TITLES[metric], "rows", curves, ticks, logarithmic=metric == "seconds")

    metrics = [metric for metric in _TITLES if any(getattr(run, metric) is not None for run in finished)]
    draw_panels(path, title, [build_panel(metric) for metric in metrics or ["seconds"]])
