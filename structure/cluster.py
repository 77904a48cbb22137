"""Execution on a Dask cluster. Dask is an optional dependency."""

import time
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import contextmanager, suppress
from operator import call
from queue import Empty, SimpleQueue
from typing import Any

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError

CONNECTION_TIMEOUT_SECONDS = 5

MAX_SECONDS_WITHOUT_WORKERS = 60.0
"""Long enough for a worker to be restarted, or for an adaptive cluster to start its first worker."""


@contextmanager
def connect_client(scheduler: Any) -> Iterator[Any]:
    """Yield a client for an address or a cluster, and close it on exit. If `scheduler` is a client, it stays open."""
    try:
        from distributed import Client
    except ImportError:
        raise InvalidParameterError(
            f'{format_parameter("scheduler")} requires Dask. Install it with: pip install "defendotron[dask]"'
        ) from None
    if isinstance(scheduler, Client):
        yield scheduler
        return
    try:
        client = Client(scheduler, timeout=CONNECTION_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InvalidParameterError(
            f"No Dask scheduler responds at {scheduler} ({error}). "
            f"Check the address, or omit {format_parameter('scheduler')}."
        ) from None
    with client:
        yield client


def map_on_cluster(
    function: Callable[[Any], Any], client: Any, items: Mapping[int, Any]
) -> Generator[tuple[int, Any], None, None]:
    """Yield each item's key and result in completion order. Raise BrokenExecutor once Dask stops retrying an item."""
    from distributed import KilledWorker
    from distributed.protocol.pickle import dumps, loads

    # As the result of a task, the function and its data are sent once, and survive the loss of a worker.
    with warnings.catch_warnings(action="ignore"):
        function_future = client.submit(loads, dumps(function), pure=False)
    keys = {client.submit(call, function_future, item, pure=False): key for key, item in items.items()}
    completed: SimpleQueue[Any] = SimpleQueue()
    for future in keys:
        future.add_done_callback(completed.put)
    try:
        while keys:
            future = _wait_for_future(completed, client)
            yield keys.pop(future), future.result()
    except KilledWorker:
        raise BrokenExecutor from None
    except (CancelledError, OSError):
        raise InvalidParameterError(
            "The connection to the Dask scheduler was lost, or it cancelled the tasks. Check it, and retry."
        ) from None
    except ImportError as error:
        raise InvalidParameterError(
            f"A package is missing on the Dask workers ({error}). Install it on every worker."
        ) from None
    finally:
        with suppress(Exception):
            client.cancel(list(keys))


def _wait_for_future(completed: SimpleQueue[Any], client: Any) -> Any:
    """Return the next completed future. Dask has no timeout for a cluster without workers."""
    last_worker_time = time.monotonic()
    while time.monotonic() - last_worker_time < MAX_SECONDS_WITHOUT_WORKERS:
        with suppress(Empty):
            return completed.get(timeout=min(MAX_SECONDS_WITHOUT_WORKERS, 2))
        if client.nthreads():
            last_worker_time = time.monotonic()
    raise InvalidParameterError(
        f"The Dask cluster has had no workers for {MAX_SECONDS_WITHOUT_WORKERS:g} s. "
        f"Start a worker, or omit {format_parameter('scheduler')}."
    )
