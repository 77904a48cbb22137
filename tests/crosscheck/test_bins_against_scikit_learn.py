import numpy as np
import pytest
from sklearn.preprocessing import KBinsDiscretizer

from structure.preprocessing.discretization import find_bin_edges


@pytest.mark.parametrize("bin_count", [4, 5, 7, 10])
@pytest.mark.parametrize("max_weight", [1, 3])
def test_find_bin_edges_matches_kbins_discretizer(bin_count, max_weight):
    generator = np.random.default_rng(0)
    for value_count in range(40, 71):
        weights = generator.integers(1, max_weight + 1, value_count).astype(float)
        values = np.arange(value_count, dtype=float)
        binner = KBinsDiscretizer(bin_count, encode="ordinal", quantile_method="inverted_cdf", subsample=None)
        # A quantile is the highest value of its bin, and an edge is the lowest value of the next.
        expected_edges = binner.fit(values[:, None], sample_weight=weights).bin_edges_[0][1:-1] + 1
        assert find_bin_edges(values, weights, bin_count) == tuple(expected_edges)
