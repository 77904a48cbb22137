"""The result of `attribute` for a table or a network, from AIPW scores or from CPTs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from causal.counterfactuals.explanations import describe_unidentified_joint
from causal.counterfactuals.probabilities_of_causation import CausationQuery
from causal.counterfactuals.query import BoundsResult
from causal.diagnostics import format_parameter
from causal.exceptions import ZeroProbabilityEvidenceError
from causal.factors.variable import Variable, decode_states
from causal.formatting import format_assignment, format_count, format_list
from causal.graphs.adjustment import is_adjustment_set
from causal.interval import Interval
from causal.syntax.query_parser import Event
from defendotron.analysis.counterfactuals import aggregate_bounds
from defendotron.analysis.experimental_data import Trial
from defendotron.analysis.monotonicity_tests import (
    build_monotonicity_error,
    describe_scored_violation,
)
from defendotron.analysis.necessity_verdict import count_effective_controls, is_verdict_significant
from defendotron.analysis.network_attribution import (
    bound_probability,
    compute_excess_risk_ratio,
    describe_monotonicity_violation,
    is_exogenous,
)
from defendotron.analysis.score_attribution import ScoreCausationQuery
from defendotron.models.candidate_graphs import CandidateGraphs
from defendotron.models.estimand_notes import describe_estimand
from defendotron.models.estimands import Estimand
from defendotron.models.provenance import attach_estimand_provenance
from defendotron.models.sources import ModelSource
from defendotron.results.attribution import Attribution, ProbabilityEstimate
from structure.effects.outcomes import Outcome

_UNDEFINED_NOTES = {
    "pn": "PN is undefined: nobody has the cause and the outcome.",
    "ps": "PS is undefined: nobody lacks both.",
}
_OPEN_VERDICT_NOTE = "The verdict is open because, within sampling error (95%), PN could be on either side of 0.5."
_EXACT_FREQUENCIES_NOTE = (
    "With an experiment, the verdict takes the frequencies as exact. Sampling error in these rows could reverse it."
)


def attribute_by_scores(
    model: ModelSource,
    estimand: Estimand,
    state: int,
    controls: Sequence[int],
    event: Event,
    evidence: Mapping[str, str],
    is_monotone: bool,
) -> Attribution:
    """Return the Tian-Pearl bounds within the adjustment set, spanning the sets of `estimand`."""
    cause, outcome = model.variables[estimand.scorers[0].nuisance.sample.decisions[0]], Outcome((event,))
    pairs = [(state, control) for control in controls]
    violations = {scorer: describe_scored_violation(scorer, outcome, pairs) for scorer in estimand.distinct_scorers}
    if is_monotone and all(violations.values()):
        raise build_monotonicity_error(model, violations[estimand.scorers[0]])
    scorers = [scorer for scorer, violation in violations.items() if not (is_monotone and violation)]
    evidence_events = [Event(*item) for item in evidence.items()]
    queries = [
        [ScoreCausationQuery(scorer.get_scores(outcome), state, control, evidence_events) for scorer in scorers]
        for control in controls
    ]
    reasons = () if is_monotone else describe_unidentified_joint([event.name])
    bounds_by_name: dict[str, list[list[BoundsResult]]] = {}
    for variants in queries:
        bounds = [query.bound_probabilities(is_monotone) for query in variants]
        for name in bounds[0]:
            bounds_by_name.setdefault(name, []).append(
                [BoundsResult(variant[name], False, reasons=reasons) for variant in bounds]
            )
    candidates = replace(estimand.assumed_graphs, notes=describe_estimand(estimand, outcome, [state, *controls]))
    result = _build_attribution(candidates, bounds_by_name, cause, state, controls, str(event), is_monotone)
    risk, exposed_count = queries[0][0].compute_risk(state)
    if result.more_likely_than_not is not None:
        control_count = min(query.count_effective_controls() for variants in queries for query in variants)
        if not _is_significant(result, risk, exposed_count, control_count, is_monotone):
            result = replace(result, more_likely_than_not=None, notes=(*result.notes, _OPEN_VERDICT_NOTE))
    control_risks, control_counts = zip(
        *(variants[0].compute_risk(variants[0].control) for variants in queries), strict=True
    )
    exogenous: bool | None = None
    if model.specified_graph is not None:
        exogenous = is_adjustment_set(model.specified_graph, cause.name, event.name, set(evidence))
    elif model.roles.randomized:
        exogenous = True
    elif all(query.shows_confounding() for query in queries[0]):
        exogenous = False
    elif not model.roles.propensity and all(evidence.keys() >= set(scorer.adjustment_set) for scorer in scorers):
        exogenous = True
    has_ratio = risk and any(control_counts)
    result = replace(
        result,
        excess_risk_ratio=float(1 - np.average(control_risks, weights=control_counts) / risk) if has_ratio else None,
        exogenous=exogenous,
        monotone=True if is_monotone else False if all(violations.values()) else None,
        estimator="aipw",
        adjusted_for=estimand.adjustment_set,
        notes=(*_describe_case(evidence, None, round(risk * exposed_count)), *result.notes),
    )
    return attach_estimand_provenance(result, estimand, [cause.name])


def attribute_by_network(
    model: ModelSource,
    candidates: CandidateGraphs,
    queries: Sequence[CausationQuery],
    trial: Trial | None,
    is_monotone: bool,
    outcome: str,
) -> Attribution:
    """Return the bounds from the fitted network of each candidate graph, tightened by any `trial`."""
    violations = {
        graph: describe_monotonicity_violation(model, graph, queries, trial, candidates.is_learned)
        for graph in candidates.graphs
    }
    if is_monotone and all(violations.values()):
        raise build_monotonicity_error(model, violations[candidates.graphs[0]])
    graphs = [graph for graph in candidates.graphs if not (is_monotone and violations[graph])]
    bounds_by_name: dict[str, list[list[BoundsResult]]] = {}
    for query in queries:
        for name, counterfactual in query.queries.items():
            try:
                column = [
                    bound_probability(model, graph, query, counterfactual, trial, candidates.is_learned, is_monotone)
                    for graph in graphs
                ]
            except ZeroProbabilityEvidenceError:
                if name == "pns":
                    raise
                continue
            bounds_by_name.setdefault(name, []).append(column)
    query, controls, case_count = queries[0], [other.control for other in queries], None
    result = _build_attribution(
        candidates, bounds_by_name, model.variables[query.cause], query.treated, controls, outcome, is_monotone
    )
    verdict, notes = result.more_likely_than_not, result.notes
    if model.dataset:
        exposed = (
            model.counts.tabulate((*query.evidence, query.cause, query.outcome))
            .reduce(query.evidence)
            .values[query.treated]
        )
        case_count = float(exposed @ query.event)
    # Without a causal path in a stated graph, PN is 0 whatever the counts are.
    is_structural = not candidates.is_learned and query.outcome not in graphs[0].descendants(query.cause)
    if verdict is not None and case_count is not None and not is_structural:
        control_count = count_effective_controls(model.counts, graphs, queries)
        if trial:
            control_count = (
                trial.counts.tabulate((*query.evidence, query.cause)).reduce(query.evidence).values[controls].min()
            )
        risk = case_count and case_count / exposed.sum()
        if not _is_significant(result, risk, exposed.sum(), control_count, is_monotone):
            notes += (_EXACT_FREQUENCIES_NOTE if trial else _OPEN_VERDICT_NOTE,)
            verdict = verdict if trial else None
    return replace(
        result,
        more_likely_than_not=verdict,
        excess_risk_ratio=compute_excess_risk_ratio(model, graphs[0], queries),
        exogenous=is_exogenous(graphs, query, trial, candidates.is_learned),
        monotone=True if is_monotone else False if all(violations.values()) else None,
        notes=(*_describe_case(decode_states(model.variables, query.evidence), trial, case_count), *notes),
    )


def _build_attribution(
    candidates: CandidateGraphs,
    bounds_by_name: Mapping[str, Sequence[Sequence[BoundsResult]]],
    cause: Variable,
    state: int,
    controls: Sequence[int],
    outcome: str,
    is_monotone: bool,
) -> Attribution:
    """Return the result, ignoring sampling error. `bounds_by_name` has one list for each control state."""
    intervals, notes, unsettled, _ = aggregate_bounds(candidates, [*bounds_by_name.values()])
    estimates = {name: ProbabilityEstimate() for name in _UNDEFINED_NOTES} | dict(
        zip(bounds_by_name, map(ProbabilityEstimate.from_interval, intervals), strict=True)
    )
    exposure, control = (
        f"{cause.name}={cause.states[state]}",
        format_list([cause.states[index] for index in controls], "or"),
    )
    notes += tuple(note for name, note in _UNDEFINED_NOTES.items() if name not in bounds_by_name)
    if len(controls) > 1:
        notes += (
            f"The figures hold whichever of {control} it would have been. Name one with {format_parameter('control')}.",
        )
    if is_monotone:
        notes += (f"This assumes that {exposure} never prevents {outcome} in any individual.",)
    return Attribution(
        cause=exposure,
        control=f"{cause.name}={control}",
        outcome=outcome,
        pn=estimates["pn"],
        ps=estimates["ps"],
        pns=estimates["pns"],
        more_likely_than_not=estimates["pn"].is_over_half,
        excess_risk_ratio=None,
        exogenous=None,
        monotone=None,
        unsettled=unsettled,
        notes=notes,
    )


def _is_significant(
    result: Attribution, risk: float, exposed_count: float, control_count: float, is_monotone: bool
) -> bool:
    pn = Interval(*result.pn.bounds) if result.pn.bounds else Interval.from_point(result.pn.value or 0.0)
    return is_verdict_significant(
        bool(result.more_likely_than_not), pn, risk, exposed_count, control_count, is_monotone
    )


def _describe_case(evidence: Mapping[str, str], trial: Trial | None, case_count: float | None) -> list[str]:
    notes = [f"Everything is among those with {format_assignment(evidence)}."] if evidence else []
    if trial:
        within = f", within each state of {format_list(trial.covariates)}" if trial.covariates else ""
        notes.append(f"The experiment's {format_count(trial.counts.dataset.row_count, 'row')} are used{within}.")
    if case_count is not None:
        rows = format_count(case_count, "row")
        notes.append(f"The cause and the outcome occur together in {rows}. The figures leave out sampling error.")
    return notes
