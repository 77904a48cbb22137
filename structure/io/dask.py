"""Distributed aggregation with Dask, of a Dask DataFrame or of a directory of Parquet files.

A worker aggregates each partition, and the results are combined by a tree reduction, so only distinct rows are
transferred. Every task can be recomputed from its source, which is how Dask survives the loss of a worker.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

from structure.cluster import connect_client
from structure.io.batches import RowBatch, Summary, TableSource
from structure.io.dataframe import get_column_names, to_dataframe, wrap_frame
from structure.preprocessing.numeric_parsing import NumberFormat
from structure.preprocessing.options import ReadOptions

_TREE_FAN_IN = 8


@dataclass
class _PartitionedSource(TableSource):
    """Each of `partitions` is, or is a delayed value of, a function that returns its batches."""

    partitions: Sequence[Any] = ()
    client: Any = None

    def map_reduce(
        self,
        summarize: Callable[[RowBatch], Summary],
        combine: Callable[[Summary, Summary], Summary],
        batches: Iterable[RowBatch],
    ) -> Summary:
        from dask import delayed

        tasks = [delayed(partial(_summarize_partition, summarize, combine))(partition) for partition in self.partitions]
        while len(tasks) > 1:
            groups = (tasks[start : start + _TREE_FAN_IN] for start in range(0, len(tasks), _TREE_FAN_IN))
            tasks = [delayed(partial(_combine_summaries, combine))(*group) for group in groups]
        [summary] = tasks[0].compute(scheduler=self.client)
        return summary  # type: ignore[no-any-return]


def open_dask_frame(frame: Any, label: str, options: ReadOptions, stack: ExitStack) -> TableSource:
    """Open the Dask DataFrame `frame`. `stack` closes the connection to the scheduler."""
    from dask import delayed
    from dask.dataframe.utils import make_meta

    client = _connect_scheduler(options, stack)
    partitions = [delayed(_build_batch_factory)(partition) for partition in frame.to_delayed()]
    names = get_column_names(to_dataframe(make_meta(frame)))
    iter_batches = partial(_fetch_batches, frame.to_delayed(), client)
    return _PartitionedSource(
        label, names, iter_batches, NumberFormat(options.decimal), partitions=partitions, client=client
    )


def open_fragments(
    source: TableSource, partitions: Sequence[Callable[[], Iterator[RowBatch]]], options: ReadOptions, stack: ExitStack
) -> TableSource:
    """Return `source` with its files read by the workers, which must see them under the same paths."""
    return _PartitionedSource(**vars(source), partitions=partitions, client=_connect_scheduler(options, stack))


def _connect_scheduler(options: ReadOptions, stack: ExitStack) -> Any:
    """Return a client for `options.scheduler`, or None for Dask's default scheduler."""
    return None if options.scheduler is None else stack.enter_context(connect_client(options.scheduler))


def _build_batch_factory(frame: Any) -> Callable[[], list[RowBatch]]:
    return partial(list, [wrap_frame(to_dataframe(frame))] if len(frame) else [])


def _fetch_batches(partitions: Sequence[Any], client: Any, preserve_rows: bool) -> Iterator[RowBatch]:
    first_row = 1
    for partition in partitions:
        if len(frame := to_dataframe(partition.compute(scheduler=client))):
            yield wrap_frame(frame, first_row)
        first_row += len(frame)


def _summarize_partition(
    summarize: Callable[[RowBatch], Summary],
    combine: Callable[[Summary, Summary], Summary],
    iter_batches: Callable[[], Iterable[RowBatch]],
) -> list[Summary]:
    """Return a list of one summary, or an empty list for an empty partition."""
    return _combine_summaries(combine, map(summarize, iter_batches()))


def _combine_summaries(combine: Callable[[Summary, Summary], Summary], *groups: Iterable[Summary]) -> list[Summary]:
    summaries = (summary for group in groups for summary in group)
    return [reduce(combine, summaries, first) for first in summaries]
