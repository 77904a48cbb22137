"""The specification of a decision problem: a model source, the decision stages and an additive utility function."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.factors.factor import REPLICATE_AXIS, Factor
from causal.factors.variable import decode_states
from causal.networks.protocol import CausalModel
from causal.syntax.query_parser import Event
from defendotron.decisions.stages import Stage
from defendotron.decisions.utility import UtilityTerm
from defendotron.models.backends import build_inadequate_network_error
from defendotron.models.estimands import Estimand
from defendotron.models.estimator_selection import EstimatorChoice, select_estimator
from defendotron.models.sources import ModelSource
from structure.effects.outcomes import Outcome
from structure.options import DEFAULT_SEED

Action = dict[str, str]
"""A state for each decision of one stage."""

Evidence = Mapping[str, int]
"""A state index for each observed variable."""


@dataclass(frozen=True, eq=False)
class InfluenceDiagram:
    """The decision, chance and utility nodes of a problem. Unless a stage is named, an action is of the first stage.

    Attributes:
        source: The table or model that supplies the probabilities.
        stages: The decisions and the observations between them, in temporal order.
        terms: The terms of the utility function. If empty, the utility tables of `source` apply.
        seed: The seed of cross-fitting and of the bootstrap.
        raw_evidence: The evidence before discretization.
        observable: The variables that can be observed at a cost.
        backend: The inference backend, one of `BACKENDS`.
    """

    source: ModelSource
    stages: tuple[Stage, ...]
    terms: tuple[UtilityTerm, ...]
    seed: int = DEFAULT_SEED
    raw_evidence: Mapping[str, str] = field(default_factory=dict)
    observable: tuple[str, ...] = ()
    backend: str = "native"

    @property
    def is_sequential(self) -> bool:
        return len(self.stages) > 1

    @cached_property
    def decisions(self) -> tuple[str, ...]:
        """The decisions of all stages, in temporal order."""
        return tuple(name for stage in self.stages for name in stage.decisions)

    @cached_property
    def stage_observations(self) -> tuple[str, ...]:
        """The variables that are observed between stages, in temporal order."""
        return tuple(name for stage in self.stages for name in stage.observations)

    @cached_property
    def action_shape(self) -> tuple[int, ...]:
        return tuple(len(self.source.variables[name]) for name in self.stages[0].decisions)

    @cached_property
    def utility_nodes(self) -> tuple[str, ...]:
        """The chance variables in `terms`. A term on a decision is a cost."""
        return tuple(dict.fromkeys(term.name for term in self.terms if term.name not in self.decisions))

    @cached_property
    def outcomes(self) -> tuple[str, ...]:
        """The chance variables on which the utility depends."""
        parents = (name for factor in self.source.utilities for name in self.get_chance_variables(factor))
        return self.utility_nodes if self.terms else tuple(dict.fromkeys(parents))

    @cached_property
    def scored_outcomes(self) -> tuple[Outcome, ...]:
        """The outcome of the AIPW scores for each term on a chance variable."""
        terms = (term for term in self.terms if term.name not in self.decisions)
        return tuple(dict.fromkeys(term.to_outcome(self.source.variables[term.name]) for term in terms))

    @cached_property
    def estimation(self) -> EstimatorChoice:
        if self.source.scm:
            return EstimatorChoice("network")
        treatments = next(stage.decisions for stage in self.stages if stage.decisions)
        # With explicit covariates no other column is tested, so the observable variables must be listed here.
        observed = [*self.raw_evidence, *(() if self.source.roles.covariates is None else self.observable)]
        choice = select_estimator(
            self.source, treatments, self.scored_outcomes, observed, self.seed, self.is_sequential
        )
        if choice.estimator == "aipw" and self.backend != "native":
            raise build_inadequate_network_error()
        return choice

    @property
    def estimand(self) -> Estimand | None:
        """The estimand of the AIPW estimator, or None if the estimator is the Bayesian network."""
        return self.estimation.estimand if self.estimation.estimator == "aipw" else None

    def get_utility_factors(self, model: CausalModel) -> list[Factor]:
        """Return the factors whose sum is the utility. A numeric term takes its values from `model`."""
        factors = []
        for term, factor in zip(self.terms, self._constant_factors, strict=True):
            if factor is None:
                axes, values = model.get_numeric_values(term.name)
                factor = Factor(axes, values * term.weight)
            factors.append(factor)
        return factors or list(self.source.utilities)

    def get_chance_variables(self, factor: Factor) -> list[str]:
        return [name for name in factor.variables if name != REPLICATE_AXIS and name not in self.decisions]

    def get_cost_factors(self, model: CausalModel) -> list[Factor]:
        """Return the utility factors that depend only on decisions."""
        return [factor for factor in self.get_utility_factors(model) if not self.get_chance_variables(factor)]

    def get_outcome_factors(self, model: CausalModel) -> list[Factor]:
        """Return the utility factors that depend on a chance variable."""
        return [factor for factor in self.get_utility_factors(model) if self.get_chance_variables(factor)]

    def get_observable_variables(self, evidence: Iterable[str] = ()) -> list[str]:
        """Return the chance variables that are neither utility nodes nor in `evidence`."""
        excluded = {*self.decisions, *self.utility_nodes, *evidence}
        return [name for name in self.source.names if name not in excluded]

    def decode_action(self, action_index: int, stage_index: int = 0) -> Action:
        """Return the action at `action_index`. Actions are in row-major order of their decisions' states."""
        variables = [self.source.variables[name] for name in self.stages[stage_index].decisions]
        indices = np.unravel_index(action_index, [len(variable) for variable in variables]) if variables else ()
        return {variable.name: variable.states[index] for variable, index in zip(variables, indices, strict=True)}

    def format_evidence(self, evidence: Evidence) -> dict[str, str]:
        """Return the state labels of `evidence`. Under AIPW a continuous variable keeps its raw value."""
        continuous = self.source.counts.dataset.continuous_columns if self.estimand else {}
        raw_values = {name: text for name, text in self.raw_evidence.items() if name in continuous and name in evidence}
        return decode_states(self.source.variables, evidence) | raw_values

    def to_conditions(self, evidence: Evidence) -> list[Event]:
        """Return `evidence` as conditions on the raw columns."""
        return [Event(*item) for item in self.format_evidence(evidence).items()]

    def with_utility(self, terms: Iterable[UtilityTerm]) -> Self:
        """Return a copy whose utility function is the sum of `terms`."""
        return replace(self, terms=tuple(terms))

    def check_evidence_excludes_decisions(self, evidence: Collection[str]) -> None:
        if overlap := [name for name in self.decisions if name in evidence]:
            raise InvalidParameterError(
                f"{overlap[0]} is a decision, so it cannot also be evidence. "
                f"Remove it from {format_parameter('given')} or from {format_parameter('decision')}."
            )

    @cached_property
    def _constant_factors(self) -> list[Factor | None]:
        """The factor of each term, or None if it depends on the fitted model."""
        return [self._build_constant_factor(term) for term in self.terms]

    def _build_constant_factor(self, term: UtilityTerm) -> Factor | None:
        variable, dataset = self.source.variables[term.name], self.source.dataset
        if term.values is not None:
            return term.to_factor(variable)
        if term.name not in self.decisions or dataset is None or term.name not in dataset.continuous_columns:
            return None
        # The cost of a discretized decision is proportional to the mean of its bin.
        is_observed = dataset.codes[term.name] >= 0
        bins, weights = dataset.codes[term.name][is_observed], dataset.weights[is_observed]
        totals = np.bincount(bins, weights * dataset.continuous_columns[term.name][is_observed], len(variable))
        return Factor((term.name,), term.weight * totals / np.bincount(bins, weights, len(variable)).clip(1e-300))
