"""Dask gives the same dataset as one process, on a real cluster, even when a worker dies."""

import os

import numpy as np
import pandas as pd
import pytest

from causal.exceptions import InvalidDataError
from structure.io import read_records
from tests.rows import get_content, read_dataset

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    row_count = 6000
    return pd.DataFrame(
        {
            "row": np.arange(row_count),
            "ad": np.sort(rng.choice(["a", "b", "B", "c"], row_count)),
            "sold": np.where(rng.random(row_count) < 0.1, np.nan, rng.integers(2, size=row_count)),
            "spent": rng.gamma(2, 30, row_count).round(),
        }
    )


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_read_table_dask_frame_with_empty_partitions_needs_no_cluster(frame):
    dask_frame = dd.from_pandas(frame, npartitions=20)
    assert get_content(read_dataset(dask_frame[dask_frame.row >= 1000])) == get_content(read_dataset(frame[1000:]))
    assert sum(map(len, read_records(dask_frame))) == len(frame)


def test_read_table_invalid_cell_is_located_in_its_partition(frame):
    dask_frame = dd.from_pandas(frame.assign(n=np.where(frame.row == 4000, -3, 1)), npartitions=3)
    with pytest.raises(InvalidDataError, match=r'Row 4001 .* "-3" in n'):
        read_dataset(dask_frame, count="n")


def test_read_table_parquet_directory_is_aggregated_on_cluster(frame, client, tmp_path):
    frame.to_parquet(tmp_path / "t", partition_cols=["ad"], index=False)
    with distributed.get_task_stream(client) as stream:
        dataset = read_dataset(tmp_path / "t", scheduler=client.scheduler.address)
    assert get_content(dataset) == get_content(read_dataset(frame))
    assert len(stream.data) >= 4


def test_read_table_survives_worker_death(frame, client, tmp_path):
    def kill_worker_once(partition):
        if partition.row.iloc[-1] == len(frame) - 1 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return partition

    dask_frame = dd.from_pandas(frame, npartitions=12)
    dataset = read_dataset(dask_frame.map_partitions(kill_worker_once, meta=dask_frame._meta), scheduler=client)
    assert (tmp_path / "died").exists()
    assert get_content(dataset) == get_content(read_dataset(frame))
