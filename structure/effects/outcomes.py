"""What is averaged in a causal question, and its scores under one adjustment set."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from causal.factors.factor import Array
from causal.interval import Interval
from causal.syntax.query_parser import Event
from structure.effects.cross_fitting import EstimationOptions, NuisanceModels
from structure.effects.folds import FoldedSample
from structure.effects.sample import compute_outcome_values
from structure.effects.scores import ScoreMatrix
from structure.tables.dataset import Dataset


@dataclass(frozen=True)
class Outcome:
    """A numeric column, the conjunction of some events, or one variable with a value for each state."""

    terms: tuple[Event, ...]
    state_values: tuple[float, ...] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.name for term in self.terms))

    def evaluate(self, table: Dataset) -> tuple[Array, Interval]:
        """Return the value in each row, which is arbitrary where it is missing, and the range of possible values."""
        if self.state_values is not None:
            values = np.array(self.state_values)
            return values.take(table.codes[self.names[0]]), Interval(values.min(), values.max())
        values, span = compute_outcome_values(table, self.terms[0])
        for term in self.terms[1:]:
            values = values * compute_outcome_values(table, term)[0]
        return values, span


class Scorer:
    """The score matrices of any outcomes under one adjustment set. Each is fitted once."""

    def __init__(self, sample: FoldedSample, adjustment_set: Collection[str], options: EstimationOptions) -> None:
        self.nuisance = NuisanceModels(sample, adjustment_set, options)
        self._matrices: dict[Outcome, ScoreMatrix] = {}

    @property
    def adjustment_set(self) -> tuple[str, ...]:
        return self.nuisance.adjustment_set

    def get_scores(self, outcome: Outcome, boost: bool = True) -> ScoreMatrix:
        """Return the scores of `outcome`. A linear function of an outcome that was scored before needs no new fit."""
        if outcome not in self._matrices:
            values, span = outcome.evaluate(self.nuisance.sample.table)
            matrix = self._find_rescaled(outcome, values) or ScoreMatrix.fit(self.nuisance, values, span, boost)
            self._matrices[outcome] = matrix
        return self._matrices[outcome]

    def _find_rescaled(self, outcome: Outcome, values: Array) -> ScoreMatrix | None:
        values = values[self.nuisance.sample.get_table_rows()]
        for other, matrix in self._matrices.items():
            low, high = matrix.outcomes.argmin(), matrix.outcomes.argmax()
            if other.names == outcome.names and low != high:
                slope = (values[high] - values[low]) / (matrix.outcomes[high] - matrix.outcomes[low])
                offset = values[low] - slope * matrix.outcomes[low]
                if np.allclose(slope * matrix.outcomes + offset, values, rtol=1e-12, atol=1e-12 * np.ptp(values)):
                    return matrix.rescale(float(slope), float(offset))
        return None
