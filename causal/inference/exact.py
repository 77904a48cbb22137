"""Observational and interventional queries, resolved against a model, and their exact evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from math import prod

import numpy as np

from causal.exceptions import ResourceLimitError, ZeroProbabilityEvidenceError
from causal.factors.factor import Array, Factor
from causal.factors.posterior import Posterior
from causal.factors.variable import Variable
from causal.formatting import format_assignment
from causal.interval import Interval
from causal.networks.bayesian_network import check_evidence_consistency
from causal.networks.protocol import CausalModel
from causal.syntax.query_parser import Event, ParsedQuery

MAX_DISTRIBUTION_CELLS = 100_000

_MAX_JOINT_EVENT_CELLS = 4096
"""A conjunction of events over more joint states than this is evaluated by the chain rule."""


@dataclass(frozen=True)
class InferenceQuery:
    """The posterior expectation of the product of `value_factors`, times the indicator of each distribution cell.

    The cells are the joint states of `distribution_variables`. If `is_event`, the `value_factors` are indicators.
    `evidence` and `interventions` hold state indices, and `evidence_masks` are the indicators of any inequalities.
    """

    value_factors: tuple[Factor, ...]
    distribution_variables: tuple[str, ...]
    evidence: Mapping[str, int]
    evidence_masks: tuple[Factor, ...]
    interventions: Mapping[str, int]
    is_event: bool

    @staticmethod
    def from_parsed_query(query: ParsedQuery, model: CausalModel) -> "InferenceQuery":
        """Return `query` with its states resolved to the indices of `model`, which must have all its variables."""
        query.require_states()
        variables = model.variables
        interventions = {event.name: variables[event.name].index(event.state) for event in query.interventions}
        evidence: dict[str, int] = {}
        for event in query.evidence:
            if event.relation == "=":
                state_index = variables[event.name].index(event.state)
                if evidence.setdefault(event.name, state_index) != state_index:
                    raise ZeroProbabilityEvidenceError(
                        f"The evidence is impossible: it puts {event.name} in two states at once."
                    )
        check_evidence_consistency(variables, evidence, interventions)
        masks = tuple([_build_indicator(event, variables) for event in query.evidence if event.relation != "="])
        if query.is_expectation:
            values = model.get_numeric_values(query.targets[0].name)
            return InferenceQuery((values,), (), evidence, masks, interventions, is_event=False)
        names = tuple(dict.fromkeys([event.name for event in query.targets if event.state is None]))
        if (cell_count := prod([len(variables[name]) for name in names])) > MAX_DISTRIBUTION_CELLS:
            raise ResourceLimitError(
                f"The joint distribution has {cell_count:,} cells, and the limit is {MAX_DISTRIBUTION_CELLS:,}. "
                "Query fewer variables, or name their states."
            )
        indicators = tuple([_build_indicator(event, variables) for event in query.targets if event.state is not None])
        return InferenceQuery(indicators, names, evidence, masks, interventions, is_event=True)

    @property
    def query_variables(self) -> list[str]:
        """The variables whose joint posterior determines the result."""
        factor_variables = [name for factor in self.value_factors + self.evidence_masks for name in factor.variables]
        return list(dict.fromkeys([*self.distribution_variables, *factor_variables]))

    @property
    def assignment(self) -> dict[str, int]:
        """The state indices that evidence or an intervention fixes."""
        return {**self.evidence, **self.interventions}

    @property
    def scale(self) -> float:
        """The width of the range of possible results."""
        return 1.0 if self.is_event else float(np.ptp(self.value_factors[0].values))

    def format_cell_labels(self, variables: Mapping[str, Variable]) -> list[str]:
        """Return the label of each cell of the distribution: a state, or `A=0, B=1` for several variables."""
        names = self.distribution_variables
        if len(names) == 1:
            return list(variables[names[0]].states)
        cells = product(*(variables[name].states for name in names))
        return [format_assignment(dict(zip(names, cell, strict=True))) for cell in cells]


def evaluate_query(model: CausalModel, query: InferenceQuery) -> tuple[Interval[Array], tuple[str, ...]]:
    """Return bounds on `query`, with one axis per distribution variable, and the diagnostics of its posterior."""
    if _needs_chain_rule(query):
        return _evaluate_by_chain_rule(model, query)
    posterior = model.compute_posterior(query.query_variables, query.evidence, query.interventions)
    return evaluate_from_posterior(posterior, query, model.variables), posterior.diagnostics


def evaluate_from_posterior(
    posterior: Posterior, query: InferenceQuery, variables: Mapping[str, Variable]
) -> Interval[Array]:
    """Return bounds on `query`, from the `posterior` of its query variables."""
    if query.evidence_masks:
        posterior = reduce(Posterior.condition_on, query.evidence_masks, posterior)
        if not posterior.is_possible:
            raise ZeroProbabilityEvidenceError(
                "The evidence is impossible: every state that it allows has probability 0."
            )
    names = query.distribution_variables
    if not query.value_factors and posterior.assignment.keys().isdisjoint(names):
        return posterior.compute_distribution(names)
    shape = [len(variables[name]) for name in names]

    def evaluate_cell(cell: tuple[int, ...]) -> Interval[Array]:
        factors = list(query.value_factors)
        factors += [
            Factor((name,), np.arange(size) == index) for name, size, index in zip(names, shape, cell, strict=True)
        ]
        arrays = [factor.reduce(posterior.assignment).align_axes(posterior.variables) for factor in factors]
        return posterior.compute_expectation(Factor(posterior.variables, reduce(np.multiply, arrays, np.ones(()))))

    if not shape:
        return evaluate_cell(())
    endpoints = np.array([tuple(evaluate_cell(cell)) for cell in np.ndindex(*shape)])
    return Interval(endpoints[:, 0].reshape(shape), endpoints[:, 1].reshape(shape))


def _build_indicator(event: Event, variables: Mapping[str, Variable]) -> Factor:
    return Factor((event.name,), np.array(variables[event.name].match_states(event.relation, event.state), dtype=float))


def _needs_chain_rule(query: InferenceQuery) -> bool:
    return (
        len(query.value_factors) > 1
        and not query.distribution_variables
        and prod([factor.values.size for factor in query.value_factors]) > _MAX_JOINT_EVENT_CELLS
    )


def _evaluate_by_chain_rule(model: CausalModel, query: InferenceQuery) -> tuple[Interval[Array], tuple[str, ...]]:
    """Evaluate P(a, b, ...) as P(a) P(b | a) ..., which needs no factor over all the variables."""
    lower, upper = np.ones(()), np.ones(())
    diagnostics: list[str] = []
    for event in query.value_factors:
        conditional, event_diagnostics = evaluate_query(model, replace(query, value_factors=(event,)))
        lower, upper = lower * conditional.lower, upper * conditional.upper
        diagnostics += event_diagnostics
        if not conditional.upper:
            break
        if event.values.sum() == 1:
            query = replace(query, evidence={**query.evidence, event.variables[0]: int(event.values.argmax())})
        else:
            query = replace(query, evidence_masks=(*query.evidence_masks, event))
    return Interval(np.asarray(lower), np.asarray(upper)), tuple(dict.fromkeys(diagnostics))
