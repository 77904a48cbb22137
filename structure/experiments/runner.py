"""One run of an experiment: one method on one sample. A failure is recorded, and ends only that run."""

import ctypes
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from causal.exceptions import DefendotronError, ResourceLimitError
from causal.graphs.pdag import PDAG
from structure.experiments.methods import MethodSpec, to_pdag
from structure.experiments.metrics import compare_pdags, compute_held_out_log_likelihood, find_any_extension
from structure.scores.registry import create_score
from structure.tables.contingency import Counts
from structure.tables.dataset import Dataset, build_dataset

Sampler = Callable[[int, int, int | None], tuple[Dataset, Dataset]]

_WARMED_UP: set[str] = set()


class Trial(NamedTuple):
    method: MethodSpec
    row_count: int
    seed: int
    fold: int | None


@dataclass(frozen=True)
class Run:
    """The metrics of one run.

    `status` is "ok", "failed" or "timeout". `log_likelihood` is the mean over held-out rows. `seconds` covers only the
    search.
    """

    method: str
    rows: int
    seed: int
    fold: int | None
    shd: int | None = None
    precision: float | None = None
    recall: float | None = None
    arrow_precision: float | None = None
    arrow_recall: float | None = None
    edges: int | None = None
    bic: float | None = None
    log_likelihood: float | None = None
    seconds: float | None = None
    status: str = "ok"
    error: str | None = None


class _RunTimeout(BaseException):
    """Not an `Exception`, so that it also stops a method that catches every `Exception`."""


def run_trial(sampler: Sampler, true_pdag: PDAG | None, timeout: float, trial: Trial) -> Run:
    """Return the metrics of one run, or its error."""
    method, row_count, seed, fold = trial
    run = Run(method.label, row_count, seed, fold)
    train, test = sampler(row_count, seed, fold)
    try:
        _warm_up(method, train)
        search = method.prepare_search(train)
        with _enforce_timeout(timeout):
            start_time = time.perf_counter()
            result = search()
            seconds = time.perf_counter() - start_time
        learned = to_pdag(result, tuple(train.variables))
        metrics: dict[str, Any] = compare_pdags(learned, true_pdag) if true_pdag else {}
        # A graph that is too dense to fit still has an SHD.
        with suppress(ResourceLimitError):
            dag = find_any_extension(learned)
            metrics["bic"] = float(create_score(Counts(train)).score_graph(dag))
            metrics["log_likelihood"] = compute_held_out_log_likelihood(dag, train, test)
    except _RunTimeout:
        return replace(run, seconds=timeout, status="timeout", error=f"It timed out after {timeout:g} s.")
    except (Exception, SystemExit) as error:
        message = str(error) if isinstance(error, DefendotronError) else f"{type(error).__name__}: {error}"
        return build_failed_run(trial, message)
    return replace(run, **metrics, edges=len(learned.directed_edges + learned.undirected_edges), seconds=seconds)


def build_failed_run(trial: Trial, message: str) -> Run:
    method, row_count, seed, fold = trial
    return Run(method.label, row_count, seed, fold, status="failed", error=" ".join(message.split())[:500])


def _warm_up(method: MethodSpec, dataset: Dataset) -> None:
    """Run the method once on two columns, so that library imports are excluded from its measured time."""
    if method.function is None and method.name not in _WARMED_UP:
        _WARMED_UP.add(method.name)
        variables = dict(list(dataset.variables.items())[:2])
        continuous_columns = {
            name: dataset.continuous_columns[name] for name in variables if name in dataset.continuous_columns
        }
        with suppress(Exception):
            method.prepare_search(build_dataset(variables, dataset.codes, None, continuous_columns))()


@contextmanager
def _enforce_timeout(seconds: float) -> Iterator[None]:
    """Raise `_RunTimeout` in this thread after `seconds`. A call into compiled code returns first."""
    if threading.current_thread() is threading.main_thread() and hasattr(signal, "setitimer"):

        def raise_timeout(*_: object) -> None:
            raise _RunTimeout

        previous_handler = signal.signal(signal.SIGALRM, raise_timeout)
        previous_timer = signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, *previous_timer)
            signal.signal(signal.SIGALRM, previous_handler)
        return
    # Signals reach only the main thread, and Dask runs its tasks in others.
    thread = ctypes.c_ulong(threading.get_ident())
    timer = threading.Timer(
        seconds, ctypes.pythonapi.PyThreadState_SetAsyncExc, (thread, ctypes.py_object(_RunTimeout))
    )
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
