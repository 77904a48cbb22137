from itertools import combinations

import numpy as np
import pytest

from causal.exceptions import ResourceLimitError
from causal.factors.variable import Variable
from structure.tables.contingency import Counts
from structure.tables.cross_tabulation import CrossTabulator
from structure.tables.dataset import MISSING_CODE, build_dataset
from structure.tables.resampling import iter_replicates

SIZES = {"A": 2, "B": 3, "C": 1, "D": 40, "E": 4, "F": 2}
WEIGHTS = {
    "ones": lambda rng: np.ones(500),
    "integers": lambda rng: rng.integers(0, 50, 500).astype(float),
    "huge": lambda rng: rng.integers(1, 10**12, 500).astype(float),
    "fractions": lambda rng: rng.integers(1, 64, 500) / 8,
}


def build_rows_and_counts(weight_type, sizes=SIZES):
    rng = np.random.default_rng(0)
    codes = {name: rng.integers(MISSING_CODE if name in "BD" else 0, size, 500) for name, size in sizes.items()}
    variables = {name: Variable(name, tuple(map(str, range(size)))) for name, size in sizes.items()}
    weights = WEIGHTS[weight_type](rng)
    return (codes, weights), Counts(build_dataset(variables, codes, weights))


def tabulate_by_brute_force(rows, names):
    codes, weights = rows
    table = np.zeros([SIZES[name] for name in names])
    for *cell, weight in zip(*(codes[name].tolist() for name in names), weights, strict=True):
        if MISSING_CODE not in cell:
            table[tuple(cell)] += weight
    return table


@pytest.mark.parametrize("names", ["", "A", "EAB", "DB", "FEDCBA"])
def test_tabulate_counts_complete_cases(names):
    rows, counts = build_rows_and_counts("integers")
    assert counts.tabulate(names).variables == tuple(names)
    assert np.array_equal(counts.tabulate(names).values, tabulate_by_brute_force(rows, names))


@pytest.mark.parametrize("weight_type", WEIGHTS)
def test_iter_crosstabs_matches_brute_force(weight_type):
    rows, counts = build_rows_and_counts(weight_type)
    tabulator = CrossTabulator(counts)
    # Small sets come first, so that the larger ones are partly derived by subtraction.
    for columns in [subset for size in range(4) for subset in combinations(range(6), size)]:
        names, pending = [tabulator.names[index] for index in columns], set(range(6)) - set(columns)
        assert sorted(tabulator.count_cells(columns)) == sorted(tabulate_by_brute_force(rows, names).ravel())
        for block in tabulator.iter_crosstabs(columns):
            for other_column, start in zip(block.columns, block.offsets, strict=True):
                if other_column in pending:
                    pending.remove(other_column)
                    expected = tabulate_by_brute_force(rows, [*names, tabulator.names[other_column]]).reshape(
                        -1, tabulator.sizes[other_column]
                    )
                    actual = np.zeros_like(expected)
                    actual[block.flat_indices] = block.counts[:, start : start + tabulator.sizes[other_column]]
                    assert np.array_equal(actual, expected)
        assert not pending


def test_resample_keeps_sample_size_and_original_counts():
    rows, counts = build_rows_and_counts("integers")
    (resample,) = iter_replicates(counts, 1, np.random.default_rng(1))
    assert resample.weights.sum() == rows[1].sum()
    assert not np.array_equal(resample.tabulate("AE").values, counts.tabulate("AE").values)
    assert np.array_equal(counts.tabulate("AE").values, tabulate_by_brute_force(rows, "AE"))


def test_select_merges_rows_and_drops_zero_weights():
    rows, counts = build_rows_and_counts("integers")
    dataset = counts.dataset.reweight(counts.weights * (counts.dataset.codes["A"] == 1)).select("AE")
    assert dataset.codes["A"].tolist() == [1] * 4
    assert np.array_equal(dataset.weights, tabulate_by_brute_force(rows, "AE")[1, dataset.codes["E"]])


def test_subsample_is_systematic_in_cumulative_weight():
    dataset = build_dataset({"A": Variable("A", tuple("abcd"))}, {"A": np.arange(4)}, np.array([1.0, 6, 1, 1]))
    sample, indices = dataset.subsample(3)
    assert (indices.tolist(), sample.codes["A"].tolist(), sample.weights.tolist()) == ([1, 2], [1, 2], [2, 1])
    assert dataset.subsample(4) == (dataset, slice(None))


def test_compute_quantiles_weights_rows_and_skips_missing_values():
    values, weights = np.array([1, 2, 3, np.nan]), np.array([1.0, 1, 8, 100])
    dataset = build_dataset({"A": Variable("A", ("any",))}, {"A": np.array([0, 0, 0, -1])}, weights, {"A": values})
    assert dataset.compute_quantiles("A", [0, 0.15, 0.5]) == [1, 2, 3]


def test_tabulate_result_is_read_only():
    with pytest.raises(ValueError, match="read-only"):
        build_rows_and_counts("ones")[1].tabulate("A").values[0] = 0


def test_tabulate_oversized_table_raises():
    _, counts = build_rows_and_counts("ones", dict.fromkeys("ABCD", 100))
    with pytest.raises(ResourceLimitError, match="A, B, C and D"):
        counts.tabulate("ABCD")
