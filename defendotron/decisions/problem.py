"""An influence diagram with its candidate graphs and the model that is fitted under each."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.factors.variable import encode_states
from causal.graphs.admg import Graph
from causal.networks.protocol import CausalModel
from defendotron.decisions.influence_diagram import InfluenceDiagram
from defendotron.decisions.score_model import ScoreModel
from defendotron.models.backends import fit_backend_model
from defendotron.models.candidate_graphs import CandidateGraphs


class DecisionProblem(InfluenceDiagram):
    """Adds what depends on the causal graph. Structure learning and fitting run on first use."""

    @cached_property
    def candidates(self) -> CandidateGraphs:
        if self.estimand:
            return self.estimand.assumed_graphs
        return self.source.find_candidate_graphs(self.decisions, self.outcomes)

    @cached_property
    def fitted_models(self) -> tuple[CausalModel, ...]:
        """One model for each candidate graph or, under AIPW, for each adjustment set."""
        if self.estimand:
            return tuple(map(partial(ScoreModel, self), self.estimand.distinct_scorers, self.candidates.graphs))
        return tuple(fit_backend_model(self.source, graph, self.backend) for graph in self.candidates.graphs)

    @cached_property
    def mutilated_graphs(self) -> tuple[Graph, ...]:
        """The candidate graphs without the edges into the decisions."""
        return tuple(graph.without_arrows_into(self.decisions) for graph in self.candidates.graphs)

    @cached_property
    def post_decision_variables(self) -> frozenset[str]:
        """The descendants of a decision in any candidate graph, and the variables declared post-treatment."""
        descendants = self.find_descendants(self.decisions)
        if self.estimand:
            return descendants | set(self.get_observable_variables()).difference(self.estimand.covariates)
        return descendants.union(self.source.roles.after)

    @cached_property
    def pre_decision_variables(self) -> list[str]:
        """The variables on which a policy may depend."""
        return [name for name in self.get_observable_variables() if name not in self.post_decision_variables]

    @cached_property
    def later_stage_descendants(self) -> frozenset[str]:
        """The descendants of the decisions after the first stage. They cannot be conditioned on."""
        return self.find_descendants(self.decisions[len(self.action_shape) :])

    @cached_property
    def utility_range(self) -> tuple[float, float]:
        """The minimum and the maximum of the utility function."""
        tables = [factor.values for factor in self.get_utility_factors(self.fitted_models[0])]
        return sum(float(values.min()) for values in tables), sum(float(values.max()) for values in tables)

    @cached_property
    def utility_scale(self) -> float:
        """The range of the part of the utility that depends on chance variables."""
        return sum(float(np.ptp(factor.values)) for factor in self.get_outcome_factors(self.fitted_models[0]))

    @cached_property
    def tie_tolerance(self) -> float:
        """The rounding error of an expected utility. Actions that differ by less are tied."""
        factors = self.get_utility_factors(self.fitted_models[0])
        return 1e-12 * sum(float(np.abs(factor.values).max()) for factor in factors)

    def find_descendants(self, decisions: Iterable[str]) -> frozenset[str]:
        """Return the descendants of `decisions` in any of the mutilated graphs."""
        names = tuple(decisions)
        return frozenset(name for graph in self.mutilated_graphs for name in graph.descendants(names))

    def encode_evidence(self, raw_evidence: Mapping[str, str]) -> dict[str, int]:
        """Validate `raw_evidence` and return its state indices."""
        self.source.check_names(raw_evidence)
        self.check_evidence_excludes_decisions(raw_evidence)
        if descendants := [name for name in raw_evidence if name in self.later_stage_descendants]:
            raise InvalidParameterError(
                f"{descendants[0]} cannot be evidence: it is a descendant of a decision in a later stage of "
                f"{format_parameter('order')}. Remove it from {format_parameter('given')}."
            )
        return encode_states(self.source.variables, raw_evidence)

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the fields and the learned graphs. The parameters are refitted on first use."""
        state = {field.name: getattr(self, field.name) for field in fields(self)} | {"source": replace(self.source)}
        return state if self.estimand else state | {"candidates": self.candidates}
