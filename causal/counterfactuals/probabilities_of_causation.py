"""Pearl's probabilities of causation, as counterfactual queries.

With x the treatment, x' the control and y the event: PN = P(y'_x' | x, y) is the probability of necessity,
PS = P(y_x | x', y') that of sufficiency, and PNS = P(y_x, y'_x') that of necessity and sufficiency.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from causal.counterfactuals.monotonicity import Monotonicity
from causal.counterfactuals.query import CounterfactualQuery, PotentialOutcome, World, build_observation
from causal.factors.factor import Array
from causal.factors.variable import Variable


@dataclass(frozen=True, eq=False)
class CausationQuery:
    """Whether the state `treated` of `cause`, rather than `control`, caused `event`, a mask of outcome states."""

    variables: Mapping[str, Variable]
    cause: str
    treated: int
    control: int
    outcome: str
    event: Array
    evidence: Mapping[str, int] = field(default_factory=dict)

    @property
    def worlds(self) -> tuple[World, World]:
        """The treated world and the control world."""
        return ((self.cause, self.treated),), ((self.cause, self.control),)

    @property
    def queries(self) -> dict[str, CounterfactualQuery]:
        """PNS, PN and PS, by their lowercase names."""
        treated_outcome, control_outcome = (PotentialOutcome(self.outcome, world) for world in self.worlds)
        factual_outcome, cause = PotentialOutcome(self.outcome), self.variables[self.cause]
        evidence = tuple(build_observation(self.variables[name], state) for name, state in self.evidence.items())
        return {
            "pns": CounterfactualQuery(
                (treated_outcome, control_outcome), np.outer(self.event, 1 - self.event), evidence
            ),
            "pn": CounterfactualQuery(
                (control_outcome,),
                1 - self.event,
                (build_observation(cause, self.treated), (factual_outcome, self.event), *evidence),
            ),
            "ps": CounterfactualQuery(
                (treated_outcome,),
                self.event,
                (build_observation(cause, self.control), (factual_outcome, 1 - self.event), *evidence),
            ),
        }

    @property
    def monotonicity(self) -> Monotonicity:
        """The assumption that the treatment never prevents the event."""
        ranks = np.full(len(self.variables[self.cause]), np.nan)
        ranks[[self.control, self.treated]] = 0, 1
        return Monotonicity(self.cause, self.outcome, ranks, self.event)
