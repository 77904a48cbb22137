"""Observational and interventional queries that are estimated from a dataset's rows, without a network."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from causal.exceptions import InvalidParameterError
from causal.factors.variable import Variable
from causal.formatting import format_assignment, format_count
from causal.interval import Interval, aggregate_over_graphs, compute_hull
from causal.syntax.query_parser import Event, ParsedQuery
from defendotron.analysis.query_estimate import SCALAR_LABEL, QueryEstimate
from defendotron.models.estimands import Estimand
from defendotron.models.provenance import compute_estimand_provenance
from defendotron.models.sources import ModelSource
from structure.effects.diagnostics import describe_adjustment, describe_cautions, describe_violations
from structure.effects.dose_response import estimate_dose_response
from structure.effects.estimand import Contrast, choose_treatment_values
from structure.effects.folds import FoldedSample
from structure.effects.outcomes import Outcome
from structure.effects.sample import EstimationSample
from structure.effects.subgroups import MIN_SUBGROUP_ROWS, build_smoother, find_matching_rows, get_point
from structure.tables.dataset import Dataset

MAX_SCORED_CELLS = 64
"""The maximum number of cells in a distribution that is estimated from the rows; each is a separate outcome."""

_AIPW_EXPLANATION = (
    "Each row gets a score: the outcome that a model predicts under the intervention, plus, if the row took that "
    "action, the model's error divided by the action's propensity. The answer is the mean score given the evidence."
)


def build_cell_outcomes(model: ModelSource, query: ParsedQuery) -> dict[str, Outcome]:
    """Return the outcome whose mean is each cell of `query`, by the cell's label.

    The result is empty if there are more than `MAX_SCORED_CELLS` cells.
    """
    if query.is_expectation:
        return {SCALAR_LABEL: Outcome(query.targets)}
    events = [_widen_to_bin(model.variables[event.name], event) for event in query.targets if event.state is not None]
    states = {event.name: model.variables[event.name].states for event in query.targets if event.state is None}
    if prod(map(len, states.values())) > MAX_SCORED_CELLS:
        return {}
    outcomes = {}
    for cell_states in product(*states.values()):
        cell = dict(zip(states, cell_states, strict=True))
        label = format_assignment(cell) if len(cell) > 1 else "".join(cell_states)
        outcomes[label] = Outcome((*events, *map(Event, states, cell_states)))
    return outcomes


def refers_to_raw_values(dataset: Dataset, query: ParsedQuery) -> bool:
    """Return whether `query` names a value or a threshold of a continuous column, not one of its bins."""
    continuous_names = dataset.continuous_columns
    return any(
        event.name in continuous_names and event.state not in dataset.variables[event.name].states
        for event in query.evidence
    ) or any(event.name in continuous_names and event.relation != "=" for event in query.targets)


def estimate_observational_query(model: ModelSource, query: ParsedQuery, seed: int) -> QueryEstimate | None:
    """Return the empirical frequency or a local regression, or None if a network is the better estimator."""
    dataset, outcomes = model.counts.dataset, build_cell_outcomes(model, query)
    uses_raw_values = refers_to_raw_values(dataset, query)
    has_missing_values = not model.counts.incomplete_columns.isdisjoint(query.names)
    prefers_network = model.fit_options.pseudo_count or (has_missing_values and model.specified_graph)
    if not outcomes or (prefers_network and not uses_raw_values):
        return None
    if query.evidence and not uses_raw_values:
        matches = np.logical_and.reduce([find_matching_rows(dataset, event) for event in query.evidence])
        if dataset.weights @ matches < MIN_SUBGROUP_ROWS:
            return None
    rows: Any = slice(None)
    counts = dataset.weights
    if has_missing_values:
        sample = FoldedSample.from_table(dataset, (), query.names, seed)
        rows, counts = sample.get_table_rows(), sample.counts
    smoother = build_smoother(dataset, query.evidence, rows, counts)
    weights, cells = counts[smoother.rows] * smoother.weights, {}
    for label, outcome in outcomes.items():
        values, value_range = outcome.evaluate(dataset)
        cells[label] = Interval.from_point(float(np.clip(weights @ values[rows][smoother.rows], *value_range)))
    size = format_count(round(counts[smoother.rows].sum()), "row")
    description = "a local linear regression on the nearest" if smoother.is_regression else "the average over"
    binned_names = _find_binned_names(dataset, query)
    bin_edges = {name: edges for name, edges in dataset.report.binned.items() if name in binned_names}
    return QueryEstimate(
        cells=cells,
        method="local linear regression" if smoother.is_regression else "frequency",
        estimator="rows",
        notes=(f"This is {description} {size}.",) if smoother.is_regression else (),
        explanation=(f"This is {description} {size} of the table.",),
        row_count=dataset.row_count,
        report=replace(dataset.report, binned=bin_edges),
    )


def estimate_interventional_query(model: ModelSource, query: ParsedQuery, estimand: Estimand) -> QueryEstimate:
    """Return the AIPW estimate, aggregated over every adjustment set of `estimand`."""
    nuisance, candidates = estimand.scorers[0].nuisance, estimand.assumed_graphs
    sample, dataset = nuisance.sample, nuisance.sample.table
    if (
        query.is_expectation
        and len(query.interventions) == 1
        and get_point(dataset, query.interventions[0]) is not None
    ):
        return _estimate_dose_query(query, estimand, dataset)
    codes = {event.name: dataset.variables[event.name].index(event.state) for event in query.interventions}
    shape = [len(dataset.variables[name]) for name in sample.decisions]
    action = int(np.ravel_multi_index([codes[name] for name in sample.decisions], shape))
    contrast, scorers = np.eye(sample.action_count)[action], estimand.distinct_scorers
    cells, confidence_intervals, graphs_disagree = {}, {}, False
    for label, outcome in build_cell_outcomes(model, query).items():
        score_matrices = [scorer.get_scores(outcome) for scorer in (*scorers, *estimand.interval_only_scorers)]
        estimates = [matrix.estimate_values(query.evidence) for matrix in score_matrices]
        bounds = [estimate.compute_bounds(contrast) for estimate in estimates[: len(scorers)]]
        standard_error, value_range = estimates[0].compute_standard_error(contrast), score_matrices[0].span
        cells[label], is_disputed = aggregate_over_graphs(bounds, standard_error, scale=value_range.width)
        graphs_disagree |= is_disputed
        hull = compute_hull(estimate.compute_confidence_interval(contrast) for estimate in estimates)
        confidence_intervals[label] = tuple(np.clip(tuple(hull), *value_range).tolist())
    is_distribution = all(event.state is None for event in query.targets) and not query.is_expectation
    row_count, report = compute_estimand_provenance(estimand, _find_binned_names(dataset, query) | set(codes))
    return QueryEstimate(
        cells=_normalize_cells(cells) if is_distribution else cells,
        method="doubly robust" if nuisance.cells is None else "adjustment formula",
        estimator="aipw",
        confidence_interval=confidence_intervals.get(SCALAR_LABEL),
        adjustment_set=estimand.adjustment_set,
        undirected_edges=candidates.undirected_edges if graphs_disagree else (),
        explanation=(_AIPW_EXPLANATION,),
        notes=(
            *([candidates.orientation_hint] if graphs_disagree else []),
            *([describe_adjustment(nuisance)] if estimand.adjustment_set is not None else []),
            *describe_violations(nuisance, estimates[0], [action]),
            *describe_cautions(nuisance, estimates[0], [action], not query.evidence),
            *candidates.notes,
        ),
        row_count=row_count,
        report=report,
    )


def _estimate_dose_query(query: ParsedQuery, estimand: Estimand, dataset: Dataset) -> QueryEstimate:
    """Return the mean outcome at one value of a continuous treatment, by the regression that `effect` uses."""
    (dose,), (outcome,), candidates = query.interventions, query.targets, estimand.assumed_graphs
    if any(event.relation != "=" for event in query.evidence):
        raise InvalidParameterError(f"With one value of the continuous {dose.name}, evidence must name states or bins.")
    quantiles = dataset.compute_quantiles(dose.name, [0.5, 0, 1])
    control_value = next(value for value in quantiles if value != get_point(dataset, dose))
    evidence = {event.name: event.state or "" for event in query.evidence}
    contrast = Contrast(dose.name, *choose_treatment_values(dose.name, dose.state, control_value), outcome, evidence)
    estimates = [
        estimate_dose_response(EstimationSample.from_dataset(dataset, contrast, names), names, is_linear=False)
        for names in (scorer.adjustment_set for scorer in estimand.distinct_scorers)
    ]
    hull, graphs_disagree = aggregate_over_graphs([estimate.treated for estimate in estimates if estimate.treated])
    row_count, report = compute_estimand_provenance(estimand, evidence)
    return QueryEstimate(
        cells={SCALAR_LABEL: hull},
        method="regression",
        estimator="regression",
        adjustment_set=estimand.adjustment_set,
        undirected_edges=candidates.undirected_edges if graphs_disagree else (),
        notes=(candidates.orientation_hint if graphs_disagree else estimates[0].description, *candidates.notes),
        row_count=row_count,
        report=report,
    )


def _widen_to_bin(variable: Variable, event: Event) -> Event:
    """Replace a value of a continuous variable, which has probability 0, with its bin."""
    if event.relation not in ("=", "!="):
        return event
    return replace(event, state=variable.states[variable.index(event.state)])


def _normalize_cells(cells: Mapping[str, Interval]) -> Mapping[str, Interval]:
    """Rescale the separately estimated probabilities of a distribution to sum to 1, unless some are bounds."""
    total = sum(cell.lower for cell in cells.values())
    if not total or any(cell.bounds for cell in cells.values()):
        return cells
    return {label: Interval.from_point(cell.lower / total) for label, cell in cells.items()}


def _find_binned_names(dataset: Dataset, query: ParsedQuery) -> set[str]:
    """Return the variables that `query` refers to by state or bin, not by raw value."""
    targets = {event.name for event in query.targets if not query.is_expectation and event.relation in ("=", "!=")}
    return targets | {event.name for event in query.evidence if event.state in dataset.variables[event.name].states}
