"""The probabilities of causation in a table, from the AIPW scores of the outcome."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from causal.interval import Interval
from causal.syntax.query_parser import Event
from structure.effects.counterfactuals import Population, PotentialEvent, bound_conjunction, divide_probabilities
from structure.effects.scores import ScoreMatrix

_CONFOUNDING_Z_SCORE = 3.0


@dataclass(frozen=True, eq=False)
class ScoreCausationQuery:
    """Whether the action `treated`, against `control`, caused the event whose indicator has the AIPW `scores`."""

    scores: ScoreMatrix
    treated: int
    control: int
    evidence: Sequence[Event]

    def compute_risk(self, action: int) -> tuple[float, float]:
        """Return the event's frequency among the rows with the evidence that took `action`, and their number."""
        if not Population(self.evidence).estimate_values(self.scores).effective_sizes[action]:
            return 0.0, 0.0
        values = Population(self.evidence, action).estimate_values(self.scores)
        return float(np.round(values.means[action], 12)), float(values.effective_sizes[action])

    def count_effective_controls(self) -> float:
        """Return the effective sample size of the unexposed, reweighted to the exposed."""
        return float(Population(self.evidence, self.treated).estimate_values(self.scores).effective_sizes[self.control])

    def shows_confounding(self) -> bool:
        """Return whether the risk in either arm differs significantly from the risk under that intervention."""
        values = Population(self.evidence).estimate_values(self.scores)
        return any(
            abs(self.compute_risk(action)[0] - values.means[action])
            > _CONFOUNDING_Z_SCORE * np.sqrt(values.covariance[action, action])
            for action in (self.treated, self.control)
        )

    def bound_probabilities(self, is_monotone: bool) -> dict[str, Interval]:
        """Return the bounds on PNS, and on PN and PS unless no row is in their population."""
        bounds = {"pns": self._bound_benefit(None, is_monotone)}
        for name, action in (("pn", self.treated), ("ps", self.control)):
            risk, row_count = self.compute_risk(action)
            if row_count and (probability := risk if name == "pn" else 1 - risk):
                bounds[name] = divide_probabilities(
                    self._bound_benefit(action, is_monotone), Interval.from_point(probability)
                )
        return bounds

    def _bound_benefit(self, action: int | None, is_monotone: bool) -> Interval:
        """Bound the probability of the event under `treated` and not under `control`, among those who took `action`."""
        population = Population(self.evidence, action)
        if is_monotone:
            effect = population.bound_mean(self.scores, self.treated) - population.bound_mean(self.scores, self.control)
            return Interval(max(effect.lower, 0), max(effect.upper, 0))
        events = [PotentialEvent(self.scores, self.treated), PotentialEvent(self.scores, self.control).negate()]
        return bound_conjunction(events, population)
