"""`mediate`: the decomposition of an effect into direct and indirect effects."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, check_integer
from causal.formatting import format_list
from causal.inference.monte_carlo import DEFAULT_SAMPLES, MAX_SAMPLES
from causal.interval import Interval
from causal.syntax.identifiers import NamesLike, parse_names, to_state_label
from defendotron.analysis.mediation import (
    MediationAnalysis,
    TotalEffect,
    analyze_by_graphs,
    analyze_by_scores,
    is_consistent,
    widen_intervals,
)
from defendotron.analysis.mediation_query import MediationQuery
from defendotron.analysis.monotonicity_tests import validate_assumption
from defendotron.analysis.regression_mediation import choose_supported_values
from defendotron.api.effect import effect
from defendotron.api.sources import open_source
from defendotron.models.estimands import Estimand
from defendotron.models.estimator_selection import select_estimator
from defendotron.models.options import Source, SourceOptions
from defendotron.models.sources import ModelSource
from defendotron.results.effects import split_interval
from defendotron.results.mediation import Mediation
from structure.effects.estimand import (
    Contrast,
    choose_treatment_levels,
    choose_treatment_values,
    parse_outcome,
    resolve_outcome,
)
from structure.effects.outcomes import Outcome
from structure.options import DEFAULT_SEED


def mediate(
    source: Source,
    *,
    treatment: str,
    mediator: NamesLike,
    outcome: str | Mapping[str, object],
    treated: object = None,
    control: object = None,
    hold: str | float | Sequence[float | str] | None = None,
    assume: str | None = None,
    samples: int = DEFAULT_SAMPLES,
    seed: int = DEFAULT_SEED,
    **options: Unpack[SourceOptions],
) -> Mediation:
    """Estimate the total effect, the natural direct and indirect effects, and the controlled direct effect.

    Args:
        source: A table, a Bayesian network or a structural causal model (SCM), in any form that `load` accepts.
        treatment: The treatment variable.
        mediator: The mediator, or several, which are treated as one joint mediator.
        outcome: An event such as "H=1", or a numeric variable, whose mean is compared.
        treated: The treated level, with the default of `effect`. For a continuous treatment the default is 1, or a
            value within the data's range if 0 or 1 is outside it.
        control: The control level, with the corresponding default.
        hold: The values of a single mediator at which the controlled direct effect is computed. The default is every
            state, the quartiles of a continuous column, or the mediator's mean under each arm of an SCM.
        assume: "linear" to fit linear regressions without treatment interactions. It requires a table.
        samples: The number of Monte Carlo samples, for an SCM that has no exact solution.
        seed: The seed of the folds, the bootstrap and any sampling.
        **options: The keywords of `load`, such as `graph`, `covariates` and `estimator`.

    Returns:
        Each effect as a value or as bounds, whether the natural effects are identified and, from a table, 95%
        confidence intervals.

    Raises:
        InvalidParameterError: A name or a level is unknown, a variable has two roles, or a value is outside the data.
        InvalidDataError: The table lacks an arm.
        NotIdentifiableError: A variable is continuous, and the total effect has no adjustment set.
        ResourceLimitError: The mediators have more than 256 joint assignments, or another size limit is exceeded.

    Examples:
        >>> result = mediate("afterschool", treatment="X", mediator="Z", outcome="Y")
        >>> result.total, result.natural_direct, result.natural_indirect
        (14.0, 2.0, 12.0)
    """
    event, mediators = parse_outcome(outcome), parse_names(mediator)
    names = [treatment, *mediators, event.name]
    if not mediators or len(set(names)) < len(names):
        raise InvalidParameterError(
            f"The treatment, the mediator and the outcome must differ, and are {format_list(names)}."
        )
    is_linear = validate_assumption(assume, ["linear"]) is not None
    check_integer(samples, "samples", maximum=MAX_SAMPLES)
    check_integer(seed, "seed", minimum=0)
    model = open_source(source, options, names)
    if is_linear and model.dataset is None:
        raise InvalidParameterError(
            f"{format_parameter('assume', 'linear')} applies to a table, and {model.name} is a model. Omit it."
        )
    values = (
        None if hold is None else parse_names(hold if isinstance(hold, str) else map(to_state_label, np.ravel(hold)))
    )
    if not model.scm:
        event = resolve_outcome(event, model.variables[event.name])
    contrast = Contrast(treatment, *_choose_levels(model, treatment, treated, control), event)
    query = MediationQuery(contrast, mediators, values)
    model, outcomes = _mark_post_treatment(model, query), [Outcome((event,))]
    choice = select_estimator(model, [treatment], outcomes, (), seed, check_network=False)
    if choice.estimand and (choice.estimator == "aipw" or is_linear):
        return _mediate_by_scores(model, query, choice.estimand, is_linear, seed)[1]
    analysis = analyze_by_graphs(model, query, is_linear, samples, seed)
    if choice.estimand is None:
        if analysis.estimator == "network":
            # No AIPW estimate can validate this network, so this call raises if it adjusts for a binned variable.
            select_estimator(model, [treatment], outcomes, (), seed)
        return model.attach_provenance(_build_result(query, analysis))
    adjusted_for = analysis.decomposition.adjustment_set or choice.estimand.adjustment_set
    if model.specified_graph is None and not model.fit_options.pseudo_count:
        aipw_model = model.with_options({"estimator": "aipw"})
        aipw_analysis, aipw_result = _mediate_by_scores(aipw_model, query, choice.estimand, is_linear, seed)
        if not is_consistent(analysis, aipw_analysis):
            return aipw_result
        analysis = widen_intervals(analysis, aipw_analysis)
    return model.attach_provenance(replace(_build_result(query, analysis), adjusted_for=adjusted_for))


def _choose_levels(source: ModelSource, treatment: str, treated: object, control: object) -> tuple[str, str]:
    if source.dataset and treatment in source.dataset.continuous_columns:
        return choose_supported_values(source.dataset, treatment, treated, control)
    if source.scm and not source.scm.is_discrete:
        return choose_treatment_values(treatment, treated, control)
    return choose_treatment_levels(source.variables[treatment], treated, control)


def _mark_post_treatment(source: ModelSource, query: MediationQuery) -> ModelSource:
    """Return `source` with the mediators added to the role `after`, if roles determine the adjustment set."""
    if source.dataset is None or source.specified_graph is not None or source.roles.estimator == "network":
        return source
    if conflicts := [name for name in query.mediators if name in source.roles.pre_treatment]:
        raise InvalidParameterError(
            f"A mediator follows {query.contrast.treatment}, so {format_parameter('before')} and "
            f"{format_parameter('covariates')} cannot name {format_list(conflicts)}."
        )
    return source.with_options({"after": list(dict.fromkeys([*source.roles.after, *query.mediators]))})


def _mediate_by_scores(
    source: ModelSource, query: MediationQuery, estimand: Estimand, is_linear: bool, seed: int
) -> tuple[MediationAnalysis, Mediation]:
    """Return the analysis whose total effect is that of `effect`, and its result, which has that call's provenance."""
    contrast = query.contrast
    result = effect(
        source,
        treatment=contrast.treatment,
        outcome=str(contrast.outcome),
        treated=contrast.treated,
        control=contrast.control,
        assume="linear" if is_linear else None,
        seed=seed,
    )
    total = TotalEffect(
        effect=Interval(*result.bounds) if result.bounds else Interval.from_point(result.value or 0.0),
        standard_error=result.standard_error,
        confidence_interval=Interval(*result.interval) if result.interval else None,
        estimator=result.estimator,
        graphs_disagree=bool(result.unsettled),
        notes=result.notes,
    )
    analysis = analyze_by_scores(source, query, estimand, total, is_linear, seed)
    return analysis, replace(_build_result(query, analysis), rows=result.rows, reading=result.reading)


def _build_result(query: MediationQuery, analysis: MediationAnalysis) -> Mediation:
    contrast, decomposition = query.contrast, analysis.decomposition
    (total, total_bounds), (direct, direct_bounds), (indirect, indirect_bounds) = map(
        split_interval, decomposition.effects
    )
    controlled = {label: split_interval(interval) for label, interval in decomposition.controlled.items()}
    intervals = {name: (lower, upper) for name, (lower, upper) in analysis.confidence_intervals.items()}
    return Mediation(
        treatment=contrast.treatment,
        treated=contrast.treated,
        control=contrast.control,
        mediator=format_list(query.mediators),
        outcome=f"the mean of {contrast.outcome}" if contrast.outcome.state is None else f"P({contrast.outcome})",
        total=total,
        total_bounds=total_bounds,
        natural_direct=direct,
        natural_direct_bounds=direct_bounds,
        natural_indirect=indirect,
        natural_indirect_bounds=indirect_bounds,
        controlled_direct={label: value for label, (value, _) in controlled.items()},
        controlled_direct_bounds={label: bounds for label, (_, bounds) in controlled.items() if bounds} or None,
        natural_identified=analysis.is_natural_identified,
        standard_errors=decomposition.standard_errors or None,
        intervals=intervals or None,
        estimator=analysis.estimator,
        adjusted_for=decomposition.adjustment_set,
        unsettled=analysis.undirected_edges,
        notes=analysis.notes,
        _interaction_error=decomposition.interaction_error,
    )
