"""Execution of the grid of methods and samples, and the means that compare them."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean
from typing import Any

from structure.experiments.checkpoint import Checkpoint, RunKey, get_run_key
from structure.experiments.runner import Run, Trial, build_failed_run
from structure.parallel import map_unordered

METRICS = ("shd", "precision", "recall", "edges", "bic", "log_likelihood", "seconds")


@dataclass(frozen=True)
class RunSummary:
    """The mean of each metric over the `finished` runs of one method at one sample size."""

    method: str
    rows: int
    runs: int
    finished: int
    shd: float | None
    precision: float | None
    recall: float | None
    edges: float | None
    bic: float | None
    log_likelihood: float | None
    seconds: float | None


def run_grid(
    run_trial: Callable[[Trial], Run],
    trials: Sequence[Trial],
    checkpoint: Checkpoint | None,
    timeout: float,
    **parallel_options: Any,
) -> tuple[tuple[Run, ...], int]:
    """Return the run of each trial, and the number of them that were resumed from `checkpoint`.

    A recorded run is repeated if it failed, or if it timed out and `timeout` is now longer.
    """
    keys: list[RunKey] = [(method.label, rows, seed, fold) for method, rows, seed, fold in trials]
    completed = {
        key: recorded
        for key, recorded in (checkpoint.runs if checkpoint else {}).items()
        if recorded.status == "ok" or (recorded.status == "timeout" and (recorded.seconds or 0) >= timeout)
    }
    pending = [trial for trial, key in zip(trials, keys, strict=True) if key not in completed]
    try:
        with closing(map_unordered(run_trial, pending, "Running", build_failed_run, **parallel_options)) as results:
            for _, result in results:
                completed[get_run_key(result)] = result
                if checkpoint:
                    checkpoint.add_run(result)
    finally:
        if checkpoint:
            checkpoint.write_table(keys)
    return tuple(completed[key] for key in keys), len(trials) - len(pending)


def summarize_runs(runs: Sequence[Run]) -> tuple[RunSummary, ...]:
    """Return the summary of each method and sample size. `runs` must be in grid order.

    >>> summarize_runs([Run("pc", 100, 0, None, shd=1), Run("pc", 100, 1, None, shd=4)])[0].shd
    2.5
    """
    summaries = []
    for (method, rows), group in groupby(runs, lambda run: (run.method, run.rows)):
        group_runs = list(group)
        finished = [run for run in group_runs if run.status == "ok"]
        values = [[value for run in finished if (value := getattr(run, metric)) is not None] for metric in METRICS]
        summaries.append(
            RunSummary(
                method,
                rows,
                len(group_runs),
                len(finished),
                *(fmean(metric_values) if metric_values else None for metric_values in values),
            )
        )
    return tuple(summaries)
