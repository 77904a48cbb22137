"""Counterfactual queries about one treatment and one outcome in a table, estimated from the AIPW scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError, ZeroProbabilityEvidenceError
from causal.formatting import format_list
from causal.interval import Interval
from causal.syntax.query_parser import Event, ParsedQuery
from defendotron.analysis.table_queries import MAX_SCORED_CELLS
from defendotron.models.estimator_selection import select_estimator
from defendotron.models.sources import ModelSource
from structure.effects.counterfactuals import Population, PotentialEvent, bound_conjunction, divide_probabilities
from structure.effects.network_check import agrees_with_scores
from structure.effects.outcomes import Outcome, Scorer
from structure.effects.subgroups import build_smoother

_SIGNIFICANCE_LEVEL = 1e-4


@dataclass(frozen=True, eq=False)
class ScoredQuery:
    """A query whose counterfactual worlds intervene only on `treatment` and contain only `outcome`.

    Attributes:
        cells: The target events of each number in the result, by its label. An expectation's event has no state.
        conditions: The evidence on the outcome, in any world.
        evidence: The evidence on other variables, which must precede the treatment.
        actions: The possible factual states of the treatment, or only None if the query has no factual variable.
    """

    model: ModelSource
    treatment: str
    outcome: str
    cells: dict[str, tuple[Event, ...]]
    conditions: tuple[Event, ...]
    evidence: tuple[Event, ...]
    actions: tuple[int | None, ...]

    @staticmethod
    def from_question(model: ModelSource, question: ParsedQuery) -> "ScoredQuery | None":
        """Return the query, or None if `question` has another form."""
        counterfactual_names = {term.name for term in question.targets + question.evidence if term.world}
        if (
            model.dataset is None
            or question.interventions
            or len(question.intervened_names) != 1
            or len(counterfactual_names) != 1
        ):
            return None
        (treatment,), (outcome,) = question.intervened_names, counterfactual_names
        targets, observations = (
            [_snap_to_bin(model, term) for term in terms] for terms in (question.targets, question.evidence)
        )
        conditions, states = (
            tuple(term for term in observations if term.name == outcome),
            model.variables[outcome].states,
        )
        if (
            treatment == outcome
            or any(term.name != outcome for term in targets)
            or (question.is_expectation and conditions)
        ):
            return None
        cells = {"": tuple(targets)}
        if not question.is_expectation and any(term.state is None for term in targets):
            if len(targets) > 1 or len(states) > MAX_SCORED_CELLS:
                return None
            cells = {state: (replace(targets[0], state=state),) for state in states}
        matches = [
            model.variables[treatment].match_states(term.relation, term.state)
            for term in observations
            if term.name == treatment
        ]
        actions: Sequence[int | None] = [None]
        if matches or not all(term.world for term in (*targets, *conditions)):
            actions = np.flatnonzero(np.all([[True] * len(model.variables[treatment]), *matches], axis=0)).tolist()
        evidence = tuple(term for term in observations if term.name not in (treatment, outcome))
        return ScoredQuery(model, treatment, outcome, cells, conditions, evidence, tuple(actions))

    @property
    def outcomes(self) -> list[Outcome]:
        return list(dict.fromkeys(_build_outcome([term]) for terms in self.cells.values() for term in terms))

    def bound_cell(self, scorer: Scorer, targets: Sequence[Event], is_monotone: bool) -> Interval:
        """Bound one of `cells`. With `is_monotone`, the outcome must have two states.

        Raises:
            ZeroProbabilityEvidenceError: No row has the evidence.
        """
        sample = scorer.nuisance.sample
        smoother = build_smoother(sample.table, self.evidence, sample.get_table_rows(), sample.counts)
        weights = sample.counts[smoother.rows] * smoother.weights
        frequencies = np.bincount(sample.actions[smoother.rows], weights, sample.action_count)
        action_weights = {action: 1.0 if action is None else frequencies[action] for action in self.actions}
        action_weights = {action: weight for action, weight in action_weights.items() if weight > 0}

        def bound_average(terms: Sequence[Event]) -> Interval:
            bounds = [tuple(self._bound_terms(scorer, terms, action, is_monotone)) for action in action_weights]
            return Interval(*np.average(bounds, axis=0, weights=list(action_weights.values())).tolist())

        condition = bound_average(self.conditions) if action_weights and self.conditions else None
        if not action_weights or (condition and condition.upper < 1e-12):
            raise ZeroProbabilityEvidenceError(
                "The evidence contradicts itself or never occurs in the data. Condition on fewer variables."
            )
        joint = bound_average([*targets, *self.conditions])
        return divide_probabilities(joint, condition) if condition else joint

    def _bound_terms(
        self, scorer: Scorer, terms: Sequence[Event], factual_action: int | None, is_monotone: bool
    ) -> Interval:
        """Bound the mean of the product of `terms`, among the rows with `factual_action`."""
        worlds: dict[int, list[Event]] = {}
        for term in terms:
            action = self.model.variables[self.treatment].index(term.world[0][1]) if term.world else factual_action
            assert action is not None
            worlds.setdefault(action, []).append(term)
        events = [PotentialEvent(scorer.get_scores(_build_outcome(group)), action) for action, group in worlds.items()]
        population = Population(self.evidence, factual_action)
        if len(events) == 1:
            return population.bound_mean(*events[0])
        if not is_monotone:
            return bound_conjunction(events, population)
        # The events with one state of a monotone binary outcome are nested, and so are those with the other state.
        nested: dict[bytes, Interval] = {}
        for event in events:
            key, bounds = (event.scores.outcomes > 0.5).tobytes(), population.bound_mean(*event)
            nested[key] = Interval(*map(min, nested.get(key, bounds), bounds))
        return Interval(*(max(endpoint - (len(nested) - 1), 0) for endpoint in reduce(add, nested.values())))


def check_network(model: ModelSource, treatments: Sequence[str], outcome: str, seed: int) -> None:
    """Validate the Bayesian network for a query that the AIPW estimator cannot answer.

    Raises:
        InvalidParameterError: The options require the AIPW estimator.
        InvalidDataError: The network's effect on `outcome` differs significantly from the AIPW estimate.
    """
    events = [Outcome((Event(outcome, state),)) for state in model.variables[outcome].states[-MAX_SCORED_CELLS:]]
    events = events[1:] if len(events) == 2 else events
    choice = select_estimator(model, treatments, events, (), seed)
    if choice.estimator == "network" or choice.estimand is None:
        return
    scope = "The AIPW estimator answers counterfactuals with one treatment, one outcome and pre-treatment evidence"
    if model.roles.requires_scores:
        raise InvalidParameterError(f"{scope}, and this one requires the Bayesian network.", {"estimator": "network"})
    select_estimator(model, treatments, events, (), seed, is_sequential=True)
    networks = [model.fit_model(graph) for graph in model.find_candidate_graphs(treatments, [outcome]).graphs]
    level = _SIGNIFICANCE_LEVEL / len(events)
    for scorer in choice.estimand.distinct_scorers:
        if not any(
            all(agrees_with_scores(network, event, scorer.get_scores(event), (), level) for event in events)
            for network in networks
        ):
            raise InvalidDataError(
                f"{scope}. This one requires the Bayesian network, which misstates the effect of "
                f"{format_list(treatments)} on {outcome}: its graph lacks an edge or its bins are too coarse. "
                f"Pass {format_parameter('estimator', 'network')} to accept it."
            )


def _snap_to_bin(model: ModelSource, term: Event) -> Event:
    """Return `term` with a value of a continuous variable replaced by its bin."""
    variable = model.variables[term.name]
    is_value = term.state is not None and term.relation in ("=", "!=")
    return replace(term, state=variable.states[variable.index(term.state)]) if is_value else term


def _build_outcome(terms: Sequence[Event]) -> Outcome:
    return Outcome(tuple(dict.fromkeys(replace(term, world=()) for term in terms)))
