"""Fisher's z test of zero partial correlation. Each test uses the complete cases of its own variables."""

import numpy as np
from scipy.special import ndtr

from causal.factors.factor import Array
from structure.stats.ci_test import IndexArray
from structure.stats.gaussian import compute_correlations
from structure.tables.contingency import Counts

_RIDGE = 1e-10
"""Added to each variance, so that collinear columns can be conditioned on."""


class FisherZTest:
    """A `CITest` for continuous columns. It depends only on correlations, so it is scale-invariant."""

    def __init__(self, counts: Counts) -> None:
        self.names = names = tuple(sorted(counts.dataset.variables))
        self.counts = counts
        self.has_missing = np.array([name in counts.incomplete_columns for name in names])
        complete_columns = np.flatnonzero(~self.has_missing)
        self.correlations = np.eye(len(names))
        if len(complete_columns):
            self.correlations[np.ix_(complete_columns, complete_columns)] = self._compute_complete_case_correlations(
                complete_columns
            )[0]

    def compute_marginal_tests(self) -> tuple[Array, Array]:
        p_values = np.ones_like(self.correlations)
        for x in range(1, len(self.names)):
            p_values[x, :x] = p_values[:x, x] = self.compute_p_values(x, np.arange(x)[:, None], np.arange(x), 1)[:, 0]
        return p_values, np.abs(self.correlations)

    def compute_p_values(self, x: int, sets: IndexArray, candidates: IndexArray, tested_count: int) -> Array:
        variables = np.insert(sets, 0, x, axis=1)
        matrices = self.correlations[variables[:, :, None], variables[:, None, :]]
        sample_sizes = np.full(len(sets), self.counts.weights.sum())
        for index in np.flatnonzero(self.has_missing[variables].any(axis=1)):
            matrices[index], sample_sizes[index] = self._compute_complete_case_correlations(variables[index])
        precision = np.linalg.inv(matrices + _RIDGE * np.eye(variables.shape[1]))
        diagonal = np.diagonal(precision, axis1=1, axis2=2)
        partial_correlations = precision[:, 0, 1 : tested_count + 1] / np.sqrt(
            diagonal[:, :1] * diagonal[:, 1 : tested_count + 1]
        )
        z = np.arctanh(np.minimum(np.abs(partial_correlations), 1 - 1e-15))
        return np.asarray(2 * ndtr(-z * np.sqrt(np.maximum(sample_sizes - sets.shape[1] - 2, 0))[:, None]))

    def _compute_complete_case_correlations(self, variables: IndexArray) -> tuple[Array, float]:
        """Return the correlation matrix of `variables`, and their number of complete cases."""
        names = [self.names[index] for index in variables]
        is_complete = np.all([self.counts.dataset.codes[name] >= 0 for name in names], axis=0)
        return compute_correlations(self.counts, names), float(self.counts.weights @ is_complete)
