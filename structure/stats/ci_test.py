"""The interface of a conditional independence test."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from causal.factors.factor import Array

IndexArray = NDArray[np.intp]


class CITest(Protocol):
    """A batched conditional independence test. A variable is identified by its index in `names`."""

    names: tuple[str, ...]

    def compute_marginal_tests(self) -> tuple[Array, Array]:
        """Return two square matrices: the p-value of each pair's marginal independence, and its association."""

    def compute_p_values(self, x: int, sets: IndexArray, candidates: IndexArray, tested_count: int) -> Array:
        """Test `x` against each of the first `tested_count` variables of each set, given the rest of that set.

        Args:
            x: The variable that all the tests share.
            sets: One set of variables in each row.
            candidates: A superset of the variables in `sets`, to which an implementation may project the data.
            tested_count: The number of leading columns of `sets` to test.

        Returns:
            The p-values, with the shape `(len(sets), tested_count)`.
        """
