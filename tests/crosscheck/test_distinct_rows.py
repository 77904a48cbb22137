"""Row deduplication matches pandas' `groupby`."""

import numpy as np
import pandas as pd
import pytest

from structure.tables import deduplication
from structure.tables.deduplication import find_distinct_rows


def check_against_groupby(sizes, continuous_count):
    rng = np.random.default_rng(len(sizes))
    row_indices = rng.integers(200, size=1000)
    codes = [rng.integers(-(index % 2), size, 200)[row_indices] for index, size in enumerate(sizes)]
    numbers = [rng.choice([0.0, -0.0, 1.5, np.nan], 1000) for _ in range(continuous_count)]
    weights = rng.integers(3, size=1000).astype(float)
    frame = pd.DataFrame(np.array([*codes, *numbers], float).T).fillna(-9)
    expected = pd.Series(weights).groupby([frame[index] for index in frame]).sum()
    columns, values, totals = find_distinct_rows(codes, sizes, numbers, weights)
    rows = np.nan_to_num(np.array([*columns, *values], float).T, nan=-9)
    assert sorted(zip(map(tuple, rows), totals, strict=True)) == list(expected[expected > 0].items())
    reversed_result = find_distinct_rows(
        [column[::-1] for column in codes], sizes, [column[::-1] for column in numbers], weights[::-1]
    )
    assert np.array_equal(reversed_result[0], columns)


@pytest.mark.parametrize("continuous_count", [0, 2])
@pytest.mark.parametrize("sizes", [[2, 3], [1, 1, 127, 128], [2, 255, 3], [2] * 100, [40_000, 3, 70_000, 300]], ids=str)
def test_find_distinct_rows_matches_pandas_groupby(sizes, continuous_count):
    check_against_groupby(sizes, continuous_count)


def test_find_distinct_rows_hash_collision_keeps_rows_distinct(monkeypatch):
    monkeypatch.setattr(deduplication, "_HASH_MULTIPLIER", np.uint64(0))
    check_against_groupby([2] * 100, 1)
