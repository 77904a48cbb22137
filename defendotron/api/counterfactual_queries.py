"""The result of a counterfactual `ask` on a Bayesian network or a table."""

from dataclasses import replace
from itertools import combinations

from causal.counterfactuals.bounds import bound_counterfactual
from causal.counterfactuals.explanations import describe_unidentified_joint
from causal.counterfactuals.query import BoundsResult
from causal.factors.factor import Array
from causal.interval import Interval
from causal.syntax.query_parser import Event, ParsedQuery
from defendotron.analysis.counterfactuals import (
    aggregate_bounds,
    bound_mean,
    build_mean_query,
    build_query_monotonicity,
    find_query_graphs,
    iter_event_queries,
    iter_explanation,
    list_target_names,
    suggest_assumptions,
)
from defendotron.analysis.monotonicity_tests import (
    build_monotonicity,
    build_monotonicity_error,
    describe_monotonicity,
    describe_scored_violation,
    filter_monotone_graphs,
    validate_assumption,
)
from defendotron.analysis.score_counterfactuals import ScoredQuery, check_network
from defendotron.models.estimand_notes import describe_estimand
from defendotron.models.estimands import Estimand
from defendotron.models.estimator_selection import EstimatorChoice, select_estimator
from defendotron.models.provenance import attach_estimand_provenance
from defendotron.models.sources import ModelSource
from defendotron.results.queries import QueryResult, build_estimate_fields
from structure.effects.outcomes import Outcome
from structure.options import DEFAULT_SEED

_SCORES_EXPLANATION = (
    "The outcome under each action is the mean of its AIPW scores over the rows with the evidence. Outcomes under "
    "different actions are joined by the Fréchet inequalities, at each value of the adjustment set."
)


def ask_counterfactual(
    model: ModelSource,
    question: ParsedQuery,
    *,
    assume: str | None = None,
    explain: bool = False,
    seed: int = DEFAULT_SEED,
) -> QueryResult:
    """Return the value of `question` if it is identified, and otherwise bounds.

    >>> from causal.syntax.query_parser import parse_query
    >>> from defendotron import load
    >>> ask_counterfactual(load("sevh").source, parse_query("P(H[V=0]=0 | V=1, H=1)")).bounds
    (0.7707..., 0.9624...)
    """
    question.require_states()
    validate_assumption(assume)
    scored = ScoredQuery.from_question(model, question)
    if scored and (assume is None or len(model.variables[scored.outcome]) == 2):
        evidence = [term.name for term in scored.evidence]
        choice = select_estimator(model, [scored.treatment], scored.outcomes, evidence, seed, check_network=False)
        if choice.estimator == "aipw" and choice.estimand:
            return _ask_scores(scored, choice.estimand, question, assume, explain)
    else:
        choice = EstimatorChoice("network")
    if choice.estimand is None and model.roles.estimator != "network":
        for name in list_target_names(question):
            check_network(model, question.intervened_names, name, seed)
    candidates = find_query_graphs(model, question)
    monotone = build_query_monotonicity(model, candidates.graphs[0], question, assume) if assume else None
    graphs = filter_monotone_graphs(model, candidates.graphs, monotone) if monotone else candidates.graphs
    if question.is_expectation:
        queries = {"": build_mean_query(model, graphs[0], question)}
        results = [[[bound_mean(model, graph, question, monotone) for graph in graphs]]]
    else:
        queries = dict(iter_event_queries(model, question))
        results = [
            [[bound_counterfactual(model.fit_model(graph), query, monotone) for graph in graphs]]
            for query in queries.values()
        ]
    first_query, first_result = next(iter(queries.values())), results[0][0][0]
    scale = first_query.value_range.width if question.is_expectation else None
    intervals, notes, undirected_edges, sharp = aggregate_bounds(candidates, results, scale)
    if monotone:
        notes += (describe_monotonicity(model, monotone),)
    elif first_result.coupled_variables and any(interval.bounds for interval in intervals):
        notes += (suggest_assumptions(model, graphs, question),)
    return QueryResult(
        question=str(question),
        rung=3,
        sharp=sharp,
        estimator="network",
        unsettled=undirected_edges,
        notes=notes,
        explanation=tuple(iter_explanation(model, graphs, first_query, first_result)) if explain else (),
        **build_estimate_fields(list(queries), intervals),
    )


def _ask_scores(
    query: ScoredQuery, estimand: Estimand, question: ParsedQuery, assume: str | None, explain: bool
) -> QueryResult:
    """Return the AIPW estimate or the Fréchet bounds, spanning the adjustment sets of `estimand`."""
    model, scorers, outcome = query.model, estimand.distinct_scorers, query.outcomes[0]
    actions = range(len(model.variables[query.treatment]))
    notes = describe_estimand(estimand, outcome, actions)
    if assume:

        def compute_means(values: Array) -> Array:
            ranked = Outcome((Event(query.outcome),), tuple(values.tolist()))
            return scorers[0].get_scores(ranked).population_values.means

        monotone = build_monotonicity(
            model, query.treatment, query.outcome, None, assume == "decreasing", compute_means
        )
        event = Outcome((Event(query.outcome, model.variables[query.outcome].states[monotone.outcome_ranks.argmax()]),))
        pairs = [(higher, lower) for lower, higher in combinations(monotone.ordered_treatment_states, 2)]
        violations = {scorer: describe_scored_violation(scorer, event, pairs) for scorer in scorers}
        if all(violations.values()):
            raise build_monotonicity_error(model, violations[scorers[0]])
        scorers = [scorer for scorer in scorers if not violations[scorer]]
        notes = (*notes, describe_monotonicity(model, monotone))
    is_joint = not assume and len({term.world for term in (*question.targets, *query.conditions)}) > 1
    sharp, reasons = (False, describe_unidentified_joint([query.outcome])) if is_joint else (None, ())
    results = [
        [[BoundsResult(query.bound_cell(scorer, targets, bool(assume)), sharp, reasons=reasons) for scorer in scorers]]
        for targets in query.cells.values()
    ]
    scale = scorers[0].get_scores(outcome).span.width if question.is_expectation else None
    intervals, notes, undirected_edges, sharp = aggregate_bounds(
        replace(estimand.assumed_graphs, notes=notes), results, scale
    )
    if len(intervals) > 1 and not any(interval.bounds for interval in intervals):
        intervals = [
            Interval.from_point(interval.lower / sum(other.lower for other in intervals)) for interval in intervals
        ]
    result = QueryResult(
        question=str(question),
        rung=3,
        method="doubly robust" if scorers[0].nuisance.cells is None else "adjustment formula",
        estimator="aipw",
        adjusted_for=estimand.adjustment_set,
        sharp=sharp,
        unsettled=undirected_edges,
        notes=notes,
        explanation=(_SCORES_EXPLANATION,) if explain else (),
        **build_estimate_fields(list(query.cells), intervals),
    )
    return attach_estimand_provenance(result, estimand, question.names)
