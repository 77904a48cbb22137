"""The monotonicity assumption: raising the treatment lowers the outcome in no unit.

It excludes some response types, and so narrows bounds. It is testable, because it implies stochastic dominance in every
stratum.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from causal.bounds.response_functions import Mask
from causal.factors.factor import Array, Factor
from causal.networks.bayesian_network import BayesianNetwork


@dataclass(frozen=True, eq=False)
class Monotonicity:
    """A higher-ranked treatment never gives a lower-ranked outcome. A state of rank NaN is unconstrained.

    >>> rising = Monotonicity("X", "Y", np.array([0.0, 1.0]), np.array([0.0, 1.0]))
    >>> rising.allows_responses(0, 1, np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]))
    array([ True,  True, False,  True])
    """

    treatment: str
    outcome: str
    treatment_ranks: Array
    outcome_ranks: Array

    def allows_responses(
        self, x: NDArray[np.intp] | int, other_x: int, y: NDArray[np.intp], other_y: NDArray[np.intp]
    ) -> Mask:
        """Return whether one unit may respond to `x` with `y` and to `other_x` with `other_y`."""
        rank_difference = self.treatment_ranks[other_x] - self.treatment_ranks[x]
        return np.asarray(~(rank_difference * (self.outcome_ranks[other_y] - self.outcome_ranks[y]) < 0))

    @property
    def ordered_treatment_states(self) -> list[int]:
        """The treatment's ranked states, in ascending order."""
        return [int(state) for state in np.argsort(self.treatment_ranks) if not np.isnan(self.treatment_ranks[state])]

    @property
    def rank_indicators(self) -> Array:
        """The 0/1 matrix with a row for each outcome state and a column for each distinct rank."""
        return np.asarray(self.outcome_ranks[:, None] == np.unique(self.outcome_ranks), float)

    def compute_survival(self, probabilities: Array) -> Array:
        """Return P(rank ≥ r) for each rank r but the lowest, from state `probabilities` along the last axis."""
        return np.asarray((probabilities @ self.rank_indicators)[..., :0:-1].cumsum(axis=-1)[..., ::-1])

    def project_network(self, network: BayesianNetwork) -> BayesianNetwork:
        """Return `network` with isotonic regression applied to the non-monotone strata of the outcome's CPT."""
        cpt = network.cpts[self.outcome]
        axis = cpt.variables.index(self.treatment)
        values = np.moveaxis(cpt.values, axis, -2).copy()
        counts = network.counts.get(self.outcome, cpt).align_axes(cpt.variables)
        weights = np.moveaxis(counts, axis, -2).sum(axis=-1) + 1e-9
        survival = np.where(values.any(axis=-1, keepdims=True), self.compute_survival(values), np.nan)[
            ..., self.ordered_treatment_states, :
        ]
        is_violated = (survival < np.fmax.accumulate(survival, axis=-2) - 1e-12).any(axis=(-2, -1))
        for stratum in map(tuple, np.argwhere(is_violated)):
            rows = [row for row in self.ordered_treatment_states if values[stratum][row].any()]
            values[stratum][rows] = self._fit_isotonic_rows(values[stratum][rows], weights[stratum][rows])
        projected = Factor(cpt.variables, np.moveaxis(values, -2, axis))
        return replace(network, cpts={**network.cpts, self.outcome: projected})

    def _fit_isotonic_rows(self, rows: Array, weights: Array) -> Array:
        """Return the nearest stochastically ordered CPT rows. States of equal rank keep their proportions."""
        from scipy.optimize import isotonic_regression

        survival = np.transpose(
            [isotonic_regression(rank_survival, weights=weights).x for rank_survival in self.compute_survival(rows).T]
        )
        rank_probabilities = np.maximum(-np.diff(survival, prepend=1.0, append=0.0), 0)
        proportions = rows + 1e-12 * rows.mean(axis=0) + 1e-30
        return np.asarray(
            (rank_probabilities / (proportions @ self.rank_indicators)) @ self.rank_indicators.T * proportions
        )
