"""Auxiliary axes and flat indices."""

import pickle
from copy import deepcopy

import numpy as np
import pytest

from causal.factors.factor import Axis, ravel_codes


def test_axis_survives_pickling_and_copying():
    axis = Axis("copy", variable="Y")
    for clone in (pickle.loads(pickle.dumps(axis)), deepcopy(axis)):
        assert (type(clone), clone, clone.label, clone.variable) == (Axis, axis, "copy", "Y")


@pytest.mark.parametrize("sizes", [(2, 3), (255,), (256,), (16, 16), (300, 300), (70_000, 70_000)])
def test_ravel_codes_matches_numpy_at_dtype_boundaries(sizes):
    rng = np.random.default_rng(0)
    codes = [np.append(rng.integers(size, size=50), size - 1) for size in sizes]
    np.testing.assert_array_equal(ravel_codes(codes, sizes), np.ravel_multi_index(codes, sizes))
