"""Mediation analysis by sequential regression, for queries with a continuous variable, which binning would distort."""

from collections.abc import Iterable, Sequence
from functools import reduce

import numpy as np

from causal.counterfactuals.nested import describe_nonidentifiability
from causal.counterfactuals.stratified_bounds import find_path_confounders
from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, NotIdentifiableError, ResourceLimitError
from causal.factors.variable import parse_finite_number
from causal.formatting import format_count, format_number
from causal.graphs.adjustment import is_adjustment_set
from causal.graphs.admg import Graph
from causal.interval import Interval
from defendotron.analysis.mediation_query import EFFECT_NAMES, EffectDecomposition, MediationQuery, list_arm_pairs
from structure.effects.estimand import choose_treatment_values
from structure.effects.sample import EstimationSample
from structure.effects.sequential_regression import MeanEstimate, SequentialRegression
from structure.tables.dataset import Dataset

_MAX_EXTRAPOLATION = 0.1
"""How far a nonlinear fit is extrapolated beyond a column's range, as a fraction of that range."""


def has_continuous_variables(dataset: Dataset, graph: Graph, query: MediationQuery) -> bool:
    """Return whether the treatment, an intermediate node, a confounder or a thresholded outcome is continuous."""
    treatment, outcome = query.contrast.treatment, query.contrast.outcome
    names = {treatment, *query.mediators, *query.find_intermediate_nodes(graph)}
    names.update(find_path_confounders(graph, treatment, outcome.name), [] if outcome.state is None else [outcome.name])
    return not dataset.continuous_columns.keys().isdisjoint(names)


def choose_supported_values(dataset: Dataset, name: str, treated: object, control: object) -> tuple[str, str]:
    """Return the two values of a continuous treatment. The defaults are 1 and 0, if both are within the data."""
    if treated is not None or control is not None:
        return choose_treatment_values(name, treated, control)
    (lower, median, upper), values = _compute_rounded_quartiles(dataset, name), dataset.continuous_columns[name]
    pairs = [(1, 0), (median + 1, median), (upper, lower), (np.nanmax(values), np.nanmin(values))]
    supported = (
        pair for pair in pairs if pair[0] != pair[1] and all(_is_in_range(dataset, name, value) for value in pair)
    )
    return choose_treatment_values(name, *next(supported, (1, 0)))


def decompose_by_regression(
    dataset: Dataset, graph: Graph, query: MediationQuery, covariates: Sequence[str], is_linear: bool
) -> EffectDecomposition:
    """Return the effects that adjusting for `covariates` identifies in `graph`, with None for the others."""
    treatment, outcome = query.contrast.treatment, query.contrast.outcome.name
    if not is_adjustment_set(graph, treatment, outcome, _select_nodes(graph, covariates)):
        raise NotIdentifiableError(
            f"Mediation by regression requires an adjustment set, and no observed variables block the backdoor paths "
            f"from {treatment} to {outcome}. For the total, effect can use an instrument or a front-door set."
        )
    regression, excluded_count = _build_regression(dataset, graph, query, covariates, is_linear)
    effects = _estimate_natural_effects(regression, graph, query)
    controlled = _estimate_controlled_effects(regression, graph, query)
    is_identified = len(effects) == len(EFFECT_NAMES)
    method = "linear regressions" if is_linear else "regressions with selected nonlinear terms and interactions"
    notes = [f"The effects are estimated by {method}, on unbinned values."]
    if excluded_count:
        notes.append(f"Rows with a missing value ({format_count(excluded_count, 'row')}) are excluded.")
    if not is_identified or None in controlled.values():
        notes.append(f"Adjusting for variables that precede {treatment} does not identify the unknown effects.")
    errors = dict(zip(EFFECT_NAMES, map(regression.compute_standard_error, effects), strict=False))
    values = (*(Interval.from_point(effect.value) for effect in effects), None, None)[: len(EFFECT_NAMES)]
    interaction_error = (
        regression.compute_standard_error(reduce(MeanEstimate.subtract, effects)) if is_identified else 0.0
    )
    return EffectDecomposition(values, controlled, errors, tuple(notes), tuple(covariates), interaction_error)


def estimate_controlled_effects(
    dataset: Dataset, graph: Graph, query: MediationQuery, covariates: Sequence[str]
) -> tuple[dict[str, Interval | None], tuple[str, ...]]:
    """Return the controlled direct effects by regression, and a note if `covariates` exceed its term limit."""
    regression, _ = _build_regression(dataset, graph, query, covariates, is_linear=False)
    assignments = _list_mediator_assignments(regression.dataset, query)
    try:
        return _estimate_controlled_effects(regression, graph, query), ()
    except ResourceLimitError as error:
        return dict.fromkeys(assignments), (f"The controlled direct effect is not estimated. {error}",)


def is_natural_identified(graph: Graph, query: MediationQuery, covariates: Sequence[str]) -> bool:
    """Return whether adjusting for `covariates` identifies the natural effects."""
    treatment, outcome = query.contrast.treatment, query.contrast.outcome.name
    mediators, adjustment_set = query.find_active_mediators(graph), _select_nodes(graph, covariates)
    return not mediators or (
        not describe_nonidentifiability(graph, treatment, mediators, outcome)
        and is_adjustment_set(graph, {treatment, *mediators}, outcome, adjustment_set)
        and is_adjustment_set(graph, treatment, mediators, adjustment_set)
    )


def _select_nodes(graph: Graph, names: Iterable[str]) -> list[str]:
    """Return the `names` that are in `graph`. A high-cardinality covariate is in no graph."""
    return [name for name in names if name in graph]


def _list_upstream_mediators(graph: Graph, query: MediationQuery) -> list[str]:
    """Return the intermediate nodes that are neither mediators of `query` nor descendants of one."""
    return sorted(query.find_intermediate_nodes(graph) - graph.descendants(query.mediators) - {*query.mediators})


def _build_regression(
    dataset: Dataset, graph: Graph, query: MediationQuery, covariates: Sequence[str], is_linear: bool
) -> tuple[SequentialRegression, float]:
    """Return the estimator on the complete cases, and the number of excluded rows."""
    treatment, names = (
        query.contrast.treatment,
        [*covariates, *_list_upstream_mediators(graph, query), *query.mediators],
    )
    sample = EstimationSample.from_dataset(dataset, query.contrast, names)
    if treatment not in dataset.continuous_columns:
        sample.check_arms()
    return SequentialRegression(sample.dataset, sample.outcome, treatment, covariates, is_linear), sample.excluded_count


def _estimate_natural_effects(
    regression: SequentialRegression, graph: Graph, query: MediationQuery
) -> list[MeanEstimate]:
    """Return the total effect, followed by the two natural effects if adjustment identifies them."""
    treatment, mediators = regression.treatment, query.find_active_mediators(graph)
    arm_pairs = list_arm_pairs(*(_encode_value(regression, treatment, level) for level in query.contrast.levels))
    is_identified = is_natural_identified(graph, query, regression.covariates)
    baseline, *means = (
        regression.estimate_mean(mediators if is_identified else (), {treatment: direct}, indirect)
        for direct, indirect in (arm_pairs if is_identified else arm_pairs[:2])
    )
    effects = [mean.subtract(baseline) for mean in means]
    return effects if mediators else [effects[0], effects[0], baseline.subtract(baseline)]


def _estimate_controlled_effects(
    regression: SequentialRegression, graph: Graph, query: MediationQuery
) -> dict[str, Interval | None]:
    """Return the effect at each mediator assignment, by the g-formula over the upstream mediators."""
    treatment, mediators, upstream = regression.treatment, query.mediators, _list_upstream_mediators(graph, query)
    assignments = _list_mediator_assignments(regression.dataset, query)
    adjustment_set = _select_nodes(graph, {treatment, *regression.covariates, *upstream} - {*mediators})
    if not is_adjustment_set(graph, mediators, query.contrast.outcome.name, adjustment_set):
        return dict.fromkeys(assignments)
    predictors = [name for name in (*upstream, *mediators) if name not in regression.covariates]
    levels = [_encode_value(regression, treatment, level) for level in query.contrast.levels]
    effects: dict[str, Interval | None] = {}
    for label, assignment in assignments.items():
        values = {name: _encode_value(regression, name, state) for name, state in assignment.items()}
        treated, control = (
            regression.estimate_mean(predictors, {treatment: level, **values}, level) for level in levels
        )
        effects[label] = Interval.from_point(treated.value - control.value)
    return effects


def _list_mediator_assignments(dataset: Dataset, query: MediationQuery) -> dict[str, dict[str, str]]:
    default_values = [
        [*dict.fromkeys(f"{value:.15g}" for value in _compute_rounded_quartiles(dataset, name))]
        if name in dataset.continuous_columns
        else dataset.variables[name].states
        for name in query.mediators
    ]
    return query.list_mediator_assignments(default_values)


def _compute_rounded_quartiles(dataset: Dataset, name: str) -> list[float]:
    return [float(f"{value:.3g}") for value in dataset.compute_quantiles(name, (0.25, 0.5, 0.75))]


def _encode_value(regression: SequentialRegression, name: str, label: str) -> float:
    """Return the state index of `label`, or its numeric value if the column `name` is continuous."""
    dataset = regression.dataset
    if name not in dataset.continuous_columns:
        return dataset.variables[name].index(label)
    if (value := parse_finite_number(label)) is None:
        raise InvalidParameterError(f'{name} is continuous, and cannot be held at "{label}". Give a number.')
    if not regression.is_linear and not _is_in_range(dataset, name, value):
        column = dataset.continuous_columns[name]
        raise InvalidParameterError(
            f"{name}={label} is outside the data, where {name} ranges from {format_number(column.min())} to "
            f"{format_number(column.max())}. Choose a value in that range, or pass "
            f"{format_parameter('assume', 'linear')} to extrapolate linearly."
        )
    return value


def _is_in_range(dataset: Dataset, name: str, value: float) -> bool:
    minimum, maximum = np.nanmin(dataset.continuous_columns[name]), np.nanmax(dataset.continuous_columns[name])
    margin = _MAX_EXTRAPOLATION * (maximum - minimum)
    return bool(minimum - margin <= value <= maximum + margin)
