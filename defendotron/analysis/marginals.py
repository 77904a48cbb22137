"""The posterior marginal of every variable, over all candidate graphs."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array
from causal.factors.marginals import LOG_NEAR_UNDERFLOW, compute_factor_marginals
from causal.factors.variable import encode_states
from causal.interval import Interval
from causal.networks.bayesian_network import BayesianNetwork, check_evidence_consistency
from causal.networks.protocol import CausalModel
from causal.syntax.query_parser import Event, ParsedQuery
from defendotron.analysis.query_estimate import MarginalEstimates, QueryEstimate, aggregate_cells
from defendotron.analysis.table_queries import build_cell_outcomes, estimate_interventional_query
from defendotron.models.candidate_graphs import CandidateGraphs
from defendotron.models.estimator_selection import select_estimator
from defendotron.models.sources import ModelSource
from structure.options import DEFAULT_SEED


def estimate_marginals(
    model: ModelSource, evidence: Mapping[str, str], interventions: Mapping[str, str], outcomes: Sequence[str]
) -> MarginalEstimates:
    """Return every marginal. On a learned graph, `outcomes` are assumed not to cause the `interventions`."""
    model.check_names([*evidence, *interventions, *outcomes])
    variables = model.variables
    evidence_codes, intervention_codes = encode_states(variables, evidence), encode_states(variables, interventions)
    check_evidence_consistency(variables, evidence_codes, intervention_codes)
    fixed_codes = evidence_codes | intervention_codes
    candidates = model.find_candidate_graphs(
        list(interventions), [name for name in outcomes if interventions and name not in interventions]
    )
    free_outcomes = [name for name in outcomes if name not in fixed_codes]
    aipw_estimates = _estimate_by_aipw(model, candidates, evidence, interventions, free_outcomes)
    estimators = {
        name: "aipw" if name in aipw_estimates else "network" for name in variables if name not in fixed_codes
    }
    network_names = [name for name in estimators if name not in aipw_estimates]
    marginals_by_graph = [
        _compute_marginals(model.fit_model(graph), network_names, evidence_codes, intervention_codes)
        for graph in candidates.graphs
    ]
    cells: dict[str, Mapping[str, Interval]] = {}
    graphs_disagree = False
    for name, variable in variables.items():
        if name in fixed_codes:
            fixed_state = variable.states[fixed_codes[name]]
            cells[name] = {state: Interval.from_point(float(state == fixed_state)) for state in variable.states}
        elif name in aipw_estimates:
            cells[name] = aipw_estimates[name].cells
        else:
            intervals = [marginals[name] for marginals in marginals_by_graph]
            cells[name], is_disputed = aggregate_cells(variable.states, intervals, scale=1)
            graphs_disagree |= is_disputed
    undirected_edges = list(candidates.undirected_edges if graphs_disagree else ())
    notes = [*candidates.notes, *([candidates.orientation_hint] if graphs_disagree else [])]
    for estimate in aipw_estimates.values():
        undirected_edges += estimate.undirected_edges
        notes += estimate.notes
    return MarginalEstimates(cells, estimators, tuple(dict.fromkeys(undirected_edges)), tuple(dict.fromkeys(notes)))


def _estimate_by_aipw(
    model: ModelSource,
    candidates: CandidateGraphs,
    evidence: Mapping[str, str],
    interventions: Mapping[str, str],
    outcomes: Sequence[str],
) -> dict[str, QueryEstimate]:
    """Return the estimate of each descendant of the `interventions` for which `ask` selects the AIPW estimator.

    If the network is adequate for `outcomes` on a dataset without continuous columns, it is used for the rest too.
    """
    dataset, roles = model.dataset, model.roles
    if not interventions or roles.estimator == "network" or model.scm:
        return {}
    descendants = frozenset.intersection(*(graph.descendants(interventions) for graph in candidates.graphs))
    incomplete_names = model.counts.incomplete_columns - dataset.missing_at_random if dataset else ()
    other_names = descendants.union(roles.after).difference(outcomes, evidence, interventions, incomplete_names)
    evidence_events = tuple(Event(name, state) for name, state in evidence.items() if name not in interventions)
    intervention_events = tuple(Event(name, state) for name, state in interventions.items())
    estimates: dict[str, QueryEstimate] = {}
    for name in [*outcomes, *(name for name in model.variables if name in other_names)]:
        if outcomes and name not in outcomes and not (estimates or (dataset and dataset.continuous_columns)):
            break
        query = ParsedQuery((Event(name),), evidence_events, intervention_events)
        cell_outcomes = list(build_cell_outcomes(model, query).values())
        # The other outcomes are post-treatment too, so none of them is a confounder of this variable.
        after = {*roles.after, *outcomes} - {name, *roles.pre_treatment}
        is_ordered = dataset is None or model.specified_graph is not None or after == set(roles.after)
        ordered_model = model if is_ordered else model.with_options({"after": sorted(after)})
        evidence_names = [event.name for event in evidence_events]
        choice = select_estimator(ordered_model, list(interventions), cell_outcomes, evidence_names, DEFAULT_SEED)
        if choice.estimator == "aipw" and choice.estimand:
            estimates[name] = estimate_interventional_query(model, query, choice.estimand)
    return estimates


def _compute_marginals(
    model: CausalModel, names: Sequence[str], evidence: Mapping[str, int], interventions: Mapping[str, int]
) -> dict[str, Interval[Array]]:
    """Use one pass if the CPTs are complete, fit in memory and do not underflow, and otherwise one query per name."""
    if isinstance(model, BayesianNetwork) and not model.empty_parent_configurations:
        assignment, order = {**evidence, **interventions}, model.graph.topological_order
        factors = {name: model.cpts[name].reduce(assignment) for name in order if name not in interventions}
        with suppress(ResourceLimitError):
            family_marginals, log_evidence = compute_factor_marginals(list(factors.values()))
            if log_evidence > LOG_NEAR_UNDERFLOW:
                families = dict(zip(factors, family_marginals, strict=True))
                marginals = (
                    families[name].values.reshape(-1, len(model.variables[name])).sum(axis=0) for name in names
                )
                return {name: Interval(marginal, marginal) for name, marginal in zip(names, marginals, strict=True)}
    if not names:
        model.compute_posterior((), evidence, interventions)  # Raises if the evidence has probability 0.
    return {
        name: model.compute_posterior([name], evidence, interventions).compute_distribution([name]) for name in names
    }
