"""Observational and interventional queries on a dataset or a Bayesian network, over all candidate graphs."""

from collections.abc import Mapping

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, ResourceLimitError
from causal.factors.variable import Variable
from causal.formatting import format_count
from causal.inference.enumeration import Enumeration
from causal.inference.exact import InferenceQuery, evaluate_from_posterior, evaluate_query
from causal.inference.gibbs import estimate_by_gibbs_sampling
from causal.inference.monte_carlo import estimate_by_likelihood_weighting, estimate_by_rejection_sampling
from causal.interval import Interval
from causal.networks.bayesian_network import BayesianNetwork
from causal.syntax.query_parser import ParsedQuery
from defendotron.analysis.query_estimate import SCALAR_LABEL, InferenceTrace, QueryEstimate, aggregate_cells
from defendotron.models.backends import build_inadequate_network_error, fit_backend_model
from defendotron.models.sources import ModelSource

_SAMPLERS = {
    "rejection": estimate_by_rejection_sampling,
    "weighting": estimate_by_likelihood_weighting,
    "gibbs": estimate_by_gibbs_sampling,
}
INFERENCE_METHODS = ("exact", "enumerate", *_SAMPLERS)


def estimate_query(
    model: ModelSource, query: ParsedQuery, method: str | None, sample_count: int, seed: int, backend: str
) -> QueryEstimate:
    """Return the value of an observational or interventional `query`, from the rows or else from a network.

    `method` is one of `INFERENCE_METHODS`, or None for exact inference with likelihood weighting as the fallback.
    """
    if method in (None, "exact"):
        if estimate := _estimate_from_rows(model, query, seed, backend):
            return estimate
    elif query.interventions:
        from defendotron.models.estimator_selection import check_binned_variables  # Imports the AIPW learners.

        check_binned_variables(model, query.intervened_names, [event.name for event in query.targets])
    return _infer_from_network(model, query, method, sample_count, seed, backend)


def check_decisions_are_set(model: ModelSource, query: ParsedQuery) -> None:
    """Raise InvalidParameterError if `query` depends on a decision node on which it does not intervene."""
    if model.decisions and model.network:
        ancestral_set = model.network.find_ancestral_set(query.names, [event.name for event in query.interventions])
        if unset := [name for name in model.decisions if name in ancestral_set]:
            raise InvalidParameterError(
                f"{unset[0]} is a decision, so it has no CPT. Intervene on it, as in do({unset[0]}=...)."
            )


def describe_binned_values(variables: Mapping[str, Variable], query: ParsedQuery) -> list[str]:
    """Return a note for each number in `query` that a network interprets as its whole bin."""
    notes = []
    for event in query.targets + query.interventions + query.evidence:
        for name, state in [*event.world, (event.name, event.state if event.relation in ("=", "!=") else None)]:
            if state is not None and (variable := variables[name]).cuts and state not in variable.states:
                notes.append(f'{name}={state} stands for its whole bin, "{variable.states[variable.index(state)]}".')
    return list(dict.fromkeys(notes))


def _estimate_from_rows(model: ModelSource, query: ParsedQuery, seed: int, backend: str) -> QueryEstimate | None:
    """Return the estimate from a dataset's rows, or None if a network is the selected estimator.

    pgmpy has only the network, so with that `backend` a query for which the network is inadequate is refused.
    """
    if model.roles.estimator == "network" or (model.dataset is None and not query.interventions):
        return None
    # These import the AIPW learners, which would slow the start of an observational query on a network.
    from defendotron.analysis import table_queries
    from defendotron.models.estimator_selection import select_estimator

    if not query.interventions:
        if backend == "native":
            return table_queries.estimate_observational_query(model, query, seed)
        if table_queries.refers_to_raw_values(model.counts.dataset, query):
            raise build_inadequate_network_error()
        return None
    outcomes, treatments = table_queries.build_cell_outcomes(model, query), query.intervened_names
    targets, evidence = {event.name for event in query.targets}, [event.name for event in query.evidence]
    if not targets.isdisjoint(treatments) or not targets.union(treatments).isdisjoint(evidence):
        return None
    choice = select_estimator(model, treatments, list(outcomes.values()), evidence, seed)
    if choice.estimator == "network" or choice.estimand is None:
        return None
    if backend != "native":
        raise build_inadequate_network_error()
    return table_queries.estimate_interventional_query(model, query, choice.estimand)


def _infer_from_network(
    model: ModelSource, parsed_query: ParsedQuery, method: str | None, sample_count: int, seed: int, backend: str
) -> QueryEstimate:
    treatments = parsed_query.intervened_names
    outcomes = [event.name for event in parsed_query.targets if treatments and event.name not in treatments]
    candidates = model.find_candidate_graphs(treatments, outcomes)
    fitted_models = [fit_backend_model(model, graph, backend) for graph in candidates.graphs]
    queries = [InferenceQuery.from_parsed_query(parsed_query, fitted) for fitted in fitted_models]
    first_model, query = fitted_models[0], queries[0]
    network = first_model if len(fitted_models) == 1 and isinstance(first_model, BayesianNetwork) else None
    notes, standard_error, effective_sample_size = list(candidates.notes), None, None
    if method in (None, "exact"):
        try:
            evaluations = [evaluate_query(*pair) for pair in zip(fitted_models, queries, strict=True)]
        except ResourceLimitError:
            if method or network is None:
                raise
            method = "weighting"
            notes.append("Exact inference would not fit in memory, so this is estimated by likelihood weighting.")
    elif network is None:
        raise InvalidParameterError(
            f"{format_parameter('method', method)} needs one graph with no hidden causes. Leave it out. "
            + candidates.orientation_hint
        )
    if network and method == "enumerate":
        posterior = Enumeration.from_query(network, query).posterior
        evaluations = [(evaluate_from_posterior(posterior, query, network.variables), ())]
    elif network and method in _SAMPLERS:
        sampled = _SAMPLERS[method](network, query, sample_count, np.random.default_rng(seed))
        evaluations = [(Interval(sampled.mean, sampled.mean), ())]
        standard_error = float(sampled.standard_error.max())
        effective_sample_size = round(sampled.effective_sample_size)
        notes.append(
            f"From {format_count(sample_count, 'sample')}, with an effective sample size of {effective_sample_size:,}."
        )
    labels = query.format_cell_labels(model.variables) if query.distribution_variables else [SCALAR_LABEL]
    cells, graphs_disagree = aggregate_cells(labels, [interval for interval, _ in evaluations], query.scale)
    if graphs_disagree:
        notes.append(candidates.orientation_hint)
    if not isinstance(first_model, BayesianNetwork) or any(cell.bounds for cell in cells.values()):
        notes += dict.fromkeys(diagnostic for _, diagnostics in evaluations for diagnostic in diagnostics)
    return QueryEstimate(
        cells=cells,
        method=method or "exact",
        estimator="network",
        backend=backend,
        standard_error=standard_error,
        effective_sample_size=effective_sample_size,
        undirected_edges=candidates.undirected_edges if graphs_disagree else (),
        notes=(*describe_binned_values(model.variables, parsed_query), *notes),
        trace=InferenceTrace(model.fit_model(candidates.graphs[0]), query, len(fitted_models)),
        row_count=model.dataset.row_count if model.dataset else None,
        report=model.dataset.report if model.dataset else None,
    )
