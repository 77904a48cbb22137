"""A parallel map: serial while that is fast, and otherwise on a process pool or a Dask cluster.

Workers take seconds to start, so the first items are timed in this process, and the rest are distributed only if they
are expected to take longer. An item must carry its own seed, so that its result does not depend on the worker, and so
that it can be retried when a worker dies.
"""

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from causal.exceptions import check_integer
from structure.cluster import connect_client, map_on_cluster
from structure.progress import track_progress

Item = TypeVar("Item")
Result = TypeVar("Result")

IndexedResults = Generator[tuple[int, Result], None, None]
"""The index and the result of each item, in completion order."""

MIN_PARALLEL_SECONDS = 5.0
"""The expected remaining run time above which workers are started."""

MAX_WORKERS = 1024

_WORKER_DEATH_REASON = "Its worker process died, from a crash or for lack of memory."


def map_unordered(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    description: str,
    on_worker_death: Callable[[Item, str], Result],
    scheduler: Any = None,
    workers: int | None = None,
) -> IndexedResults[Result]:
    """Yield the index and the result of each item. If it kills its worker, that is `on_worker_death(item, reason)`.

    >>> dict(map_unordered(abs, [-2, 1], "Measuring", on_worker_death=print))
    {0: 2, 1: 1}
    """
    if workers is not None:
        check_integer(workers, "workers", maximum=MAX_WORKERS)
    pending = dict(enumerate(items))

    def iter_results() -> IndexedResults[Result]:
        if scheduler is not None:
            with connect_client(scheduler) as client:
                yield from _retry_on_worker_death(partial(map_on_cluster, function, client), pending, on_worker_death)
        elif workers in (None, 1):
            yield from _map_serially(function, pending, run_to_completion=workers == 1)
        yield from _retry_on_worker_death(partial(_map_on_processes, function, workers or -1), pending, on_worker_death)

    with closing(iter_results()) as results:
        yield from track_progress(results, description, len(items))


def _map_serially(
    function: Callable[[Item], Result], pending: dict[int, Item], run_to_completion: bool
) -> IndexedResults[Result]:
    """Run and remove `pending` items: all if `run_to_completion`, and otherwise until workers would be faster."""
    previous_seconds = 0.0
    for index in list(pending):
        start_time = time.perf_counter()
        result = function(pending.pop(index))
        seconds = time.perf_counter() - start_time
        yield index, result
        # One slow item may only have been importing a library, so two are required, or one that is very slow.
        expected_seconds = seconds if seconds > MIN_PARALLEL_SECONDS else min(seconds, previous_seconds)
        if not run_to_completion and len(pending) > 1 and expected_seconds * len(pending) > MIN_PARALLEL_SECONDS:
            return
        previous_seconds = seconds


def _retry_on_worker_death(
    map_batch: Callable[[Mapping[int, Item]], IndexedResults[Result]],
    pending: dict[int, Item],
    on_worker_death: Callable[[Item, str], Result],
) -> IndexedResults[Result]:
    """A broken pool does not identify the failing item, so items then run one at a time until it breaks again."""
    is_isolating = False
    while batch := dict(islice(pending.items(), 1 if is_isolating else None)):
        try:
            with closing(map_batch(batch)) as results:
                for index, result in results:
                    del pending[index]
                    yield index, result
        except BrokenExecutor:
            if is_isolating:
                (index,) = batch
                yield index, on_worker_death(pending.pop(index), _WORKER_DEATH_REASON)
            is_isolating = not is_isolating


def _map_on_processes(
    function: Callable[[Item], Result], workers: int, items: Mapping[int, Item]
) -> IndexedResults[Result]:
    from joblib import Parallel, delayed

    # Memory maps would leave copies of the user's data in a temporary directory.
    pool = Parallel(n_jobs=workers, return_as="generator_unordered", max_nbytes=None)
    yield from pool(delayed(_call_with_index)(function, index, item) for index, item in items.items())


def _call_with_index(function: Callable[[Item], Result], index: int, item: Item) -> tuple[int, Result]:
    return index, function(item)
