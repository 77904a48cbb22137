"""A posterior query with state indices, and the posterior that a product of evaluated terms defines."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from causal.factors.posterior import Posterior
from causal.factors.variable import Variable
from causal.factors.variable_elimination import contract_factors, contract_scaled
from causal.graphs.admg import Graph
from causal.identification.evaluation import Assignment, FactorBounds, contract_bounds
from causal.identification.id_algorithm import IdentificationQuery


class PosteriorQuery(NamedTuple):
    """P(targets | evidence, do(interventions), do(actions)), for every joint state of `actions`."""

    variables: Mapping[str, Variable]
    actions: tuple[str, ...]
    targets: tuple[str, ...]
    evidence: Assignment
    interventions: Assignment

    @property
    def assignment(self) -> dict[str, int]:
        return {**self.evidence, **self.interventions}

    @property
    def axes(self) -> tuple[str, ...]:
        return self.actions + self.targets

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple([len(self.variables[name]) for name in self.axes])

    def to_identification_query(self, graph: Graph) -> IdentificationQuery:
        return IdentificationQuery(
            graph, frozenset(self.targets), frozenset([*self.actions, *self.interventions]), frozenset(self.evidence)
        )

    def build_posterior(
        self, evaluate_terms: Callable[[Assignment], Sequence[FactorBounds]], outcomes: Collection[str]
    ) -> Posterior:
        """Return the posterior from the terms of a distribution of `outcomes`. The unassigned mass is 1 - Σ lower."""
        terms = evaluate_terms(self.assignment)
        if all(term.is_exact for term in terms):
            mass, _ = contract_scaled([term.lower for term in terms], self.axes, batch_axis_count=len(self.actions))
            return Posterior(self.actions, self.targets, np.broadcast_to(mass, self.shape), assignment=self.assignment)
        joint = contract_bounds(terms, self.axes)
        lower, upper = (np.broadcast_to(factor.values, self.shape) for factor in joint)
        if joint.is_exact:
            return Posterior(self.actions, self.targets, lower, assignment=self.assignment)
        conditions = {name: state for name, state in self.assignment.items() if name not in outcomes}
        assigned_mass = contract_factors([term.lower for term in evaluate_terms(conditions)], self.actions)
        return Posterior(
            self.actions, self.targets, lower, upper, np.maximum(1 - assigned_mass, 0) + 1e-15, self.assignment
        )
