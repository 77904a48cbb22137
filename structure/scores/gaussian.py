"""BIC and AIC for a linear-Gaussian model of continuous columns.

The likelihood of a set of columns depends only on the determinant of their covariance matrix. The search uses
correlations, so it is scale-invariant; the scales enter only the score of a whole DAG.
"""

from collections.abc import Sequence
from functools import cached_property
from math import log, pi

import numpy as np

from causal.factors.factor import Array
from structure.scores.base import JointScore, indices_to_mask
from structure.stats.gaussian import compute_cross_products, standardize_columns
from structure.tables.contingency import Counts
from structure.tables.cross_tabulation import ColumnIndices

_RIDGE = 1e-8
"""Added to every variance, so that collinear columns have a finite score."""


class GaussianScore(JointScore):
    """The score `name`: "bic" or "aic". A family's parameters are its coefficients, intercept and variance."""

    def __init__(self, counts: Counts, name: str) -> None:
        super().__init__(counts)
        self._weights = counts.weights
        self._values, log_scales = standardize_columns(counts, self.names)
        self.scale_offset = -self.sample_size * float(log_scales.sum())
        self._penalty = log(max(self.sample_size, 2)) / 2 if name == "bic" else 1.0
        self.tolerance = 1e-6 + 1e-9 * self.sample_size
        # With as many coefficients as rows, any column is fitted exactly.
        self.max_parents = max(min(self.max_parents, int(np.count_nonzero(counts.weights)) // 5), 1)

    def require_family(self, columns: int) -> None:
        """Do nothing: any set of continuous columns can be scored."""

    def score_joint(self, columns: ColumnIndices) -> float:
        submatrix = self._correlations.take(columns, axis=0).take(columns, axis=1)
        return float(self._compute_score(self.sample_size, np.linalg.slogdet(submatrix)[1], len(columns)))

    def score_joint_additions(self, columns: ColumnIndices) -> Array:
        cross_correlations = self._correlations.take(columns, axis=0)
        cholesky_factor = np.linalg.cholesky(cross_correlations.take(columns, axis=1))
        inverse, log_determinant = np.linalg.inv(cholesky_factor), 2 * np.log(cholesky_factor.diagonal()).sum()
        # The precision's diagonal gives the score without each column at no cost, and the search requests those next.
        subset_scores = self._compute_score(
            self.sample_size, log_determinant + np.log((inverse**2).sum(axis=0)), len(columns) - 1
        )
        mask = indices_to_mask(columns)
        for index, value in zip(columns, subset_scores.tolist(), strict=True):
            self._joint_cache.setdefault(mask ^ 1 << index, value)
        residual_variances = 1 + _RIDGE - ((inverse @ cross_correlations) ** 2).sum(axis=0)
        return self._compute_score(
            self.sample_size, log_determinant + np.log(np.maximum(residual_variances, _RIDGE)), len(columns) + 1
        )

    def score_available_cases(
        self, columns: ColumnIndices, parts: Sequence[tuple[ColumnIndices, bool]]
    ) -> tuple[Array, Array]:
        is_observed, filled, squares = self._masked_values
        size = len(columns) + 1
        self.work_done += is_observed.size * size
        design = np.concatenate([np.ones((1, len(self._weights))), filled[list(columns)]])
        weighted = design * (self._weights * is_observed[list(columns)].prod(axis=0))
        # For each other column, the sums of products of a constant, the set and that column.
        sums = np.empty((len(self.names), size + 1, size + 1))
        for index in range(size):
            sums[:, index, : index + 1] = sums[:, : index + 1, index] = (
                is_observed @ (weighted[index] * design[: index + 1]).T
            )
        sums[:, size, :size] = sums[:, :size, size] = filled @ weighted.T
        sums[:, size, size] = squares @ weighted[0]
        case_counts = sums[:, 0, 0]
        means = sums / np.maximum(case_counts, 1e-300)[:, None, None]
        covariances = means[:, 1:, 1:] - means[:, 1:, :1] * means[:, :1, 1:] + _RIDGE * np.eye(size)
        scores = []
        for part, with_other in parts:
            axes = [*map(columns.index, part), *[size - 1] * with_other]
            log_determinant = np.linalg.slogdet(covariances[:, axes][:, :, axes])[1]
            scores.append(
                self._compute_score(
                    np.where(case_counts >= 5 * len(columns), case_counts, 0), log_determinant, len(axes)
                )
            )
        return case_counts, np.array(scores)

    def estimate_exhaustive_work(self, max_parents: int) -> float:
        return 200 * 2.0 ** len(self.names)

    def score_all_joints(self, max_size: int) -> Array:
        """Exclude or include each column in turn. Inclusion replaces the later columns by their Schur complement."""
        covariances, log_determinants = self._correlations[None], np.zeros(1)
        for _ in self.names:
            variance, rest = np.maximum(covariances[:, :1, :1], _RIDGE), covariances[:, 1:, 1:]
            log_determinants = np.concatenate([log_determinants, log_determinants + np.log(variance.ravel())])
            covariances = np.concatenate([rest, rest - covariances[:, 1:, :1] * covariances[:, :1, 1:] / variance])
        sizes = np.bitwise_count(np.arange(len(log_determinants))).astype(float)
        return np.where(sizes <= max_size, self._compute_score(self.sample_size, log_determinants, sizes), -np.inf)

    def _compute_score(self, case_counts: Array | float, log_determinant: Array | float, size: Array | int) -> Array:
        log_likelihood = -case_counts / 2 * (log_determinant + size * (1 + log(2 * pi)))
        return np.asarray(log_likelihood - self._penalty * size * (size + 3) / 2)

    @cached_property
    def _correlations(self) -> Array:
        products = compute_cross_products(self._values, self._weights)
        np.fill_diagonal(products, 1 + _RIDGE)
        return products

    @cached_property
    def _masked_values(self) -> tuple[Array, Array, Array]:
        """The indicator of observed values, the z-scores with 0 for missing values, and their squares."""
        filled = np.nan_to_num(self._values)
        return (~np.isnan(self._values)).astype(float), filled, filled**2
