"""`effect`: the average effect of a treatment on an outcome."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack, overload

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, check_integer, check_known
from causal.factors.variable import decode_states, encode_states
from causal.formatting import format_list
from causal.syntax.identifiers import AssignmentLike, parse_assignment, to_state_label
from causal.syntax.query_parser import Event
from defendotron.analysis.effect_aggregation import EffectAnalysis
from defendotron.analysis.effect_diagnostics import refute_effect
from defendotron.analysis.model_effects import analyze_network_effect, analyze_scm_effect
from defendotron.analysis.table_effects import analyze_data_effect
from defendotron.api.sources import open_source
from defendotron.models.candidate_graphs import CandidateGraphs
from defendotron.models.estimands import Estimand
from defendotron.models.estimator_selection import select_estimator
from defendotron.models.options import Source, SourceOptions
from defendotron.models.provenance import attach_estimand_provenance
from defendotron.models.sources import ModelSource, ResultT
from defendotron.results.base import Result
from defendotron.results.effects import Effect, get_endpoints, split_interval
from structure.effects.estimand import (
    Contrast,
    choose_treatment_levels,
    choose_treatment_values,
    format_level_parameters,
    parse_outcome,
    resolve_outcome,
)
from structure.effects.outcomes import Outcome
from structure.effects.selection import is_continuous_contrast
from structure.files import FilePath
from structure.options import DEFAULT_SEED


@overload
def effect(source: Source, *, each: None = None, **options: Any) -> Effect: ...
@overload
def effect(source: Source, *, each: Any, **options: Any) -> Result: ...
def effect(  # type: ignore[misc]
    source: Source,
    *,
    treatment: str,
    outcome: str | Mapping[str, object],
    treated: object = None,
    control: object = None,
    given: AssignmentLike = None,
    on: str | None = None,
    assume: str | None = None,
    refute: bool = False,
    each: Any = None,
    out: FilePath | None = None,
    samples: int | None = None,
    seed: int = DEFAULT_SEED,
    **options: Unpack[SourceOptions],
) -> Result:
    """Estimate the average treatment effect (ATE), E[outcome | do(treated)] - E[outcome | do(control)].

    Args:
        source: A table, a Bayesian network or a structural causal model (SCM), in any form that `load` accepts.
        treatment: The treatment variable.
        outcome: An event such as "H=1" or "Pressure>=140", or a numeric variable, whose mean is compared.
        treated: The treated level. The default is the last level of a declared order, else 1 or a label such as "yes",
            else the last state. For a continuous treatment in a table, the default is the effect per unit.
        control: The control level. The default is the first level of a declared order, else 0 or a label such as
            "placebo", else the first state.
        given: Values of pre-treatment variables, for the conditional average treatment effect (CATE).
        on: "treated" for the average treatment effect on the treated (ATT).
        assume: "linear" for a constant linear effect, or "monotone" for an instrument without defiers, which gives the
            local average treatment effect (LATE).
        refute: Whether to run DoWhy's refuters and test the graph's conditional independences. It requires a table.
        each: A table of units, whose individual effects are computed in an SCM.
        out: The file to which the individual effects of `each` are written.
        samples: The number of Monte Carlo samples, for an SCM that has no exact solution.
        seed: The seed of the folds, the bootstrap, the refuters and any sampling.
        **options: The keywords of `load`, such as `graph`, `covariates` and `estimator`.

    Returns:
        The effect, as `value` or as identification `bounds`, with the two mean potential outcomes, the naive
        difference and, from a table, a 95% confidence `interval`. With `each`, the individual effects.

    Raises:
        InvalidParameterError: A name or a level is unknown, the parameters contradict one another, or the treatment
            can affect a variable in `given`.
        InvalidDataError: The table lacks an arm or the subgroup, or contradicts the graph or `assume`.
        NotIdentifiableError: The graph permits neither an estimate nor bounds by the requested method.
        ZeroProbabilityEvidenceError: The subgroup has probability 0 in the model.
        ResourceLimitError: The computation would exceed a size limit.

    Examples:
        >>> result = effect("sevh", treatment="V", outcome="H=1")
        >>> round(result.value, 3), round(result.naive, 3), result.adjusted_for
        (0.5, 0.466, ('S',))
    """
    check_integer(seed, "seed", minimum=0)
    event, subgroup = parse_outcome(outcome), parse_assignment(given)
    if each is not None:
        from defendotron.api.individual_effects import compute_individual_effects
        from defendotron.api.record_options import open_records, select_source_keywords

        if subgroup or on or refute:
            parameters = format_list(map(format_parameter, ("given", "on", "refute")))
            raise InvalidParameterError(
                f"{format_parameter('each')} gives individual effects, so {parameters} do not apply."
            )
        return compute_individual_effects(
            open_source(source, select_source_keywords(source, each, options), [treatment, event.name]),
            each,
            open_records(source, each, options)[1],
            treatment=treatment,
            outcome=str(event),
            treated=treated,
            control=control,
            assume=assume,
            out=out,
            samples=samples,
            seed=seed,
        )
    model = open_source(source, options, [treatment, event.name, *subgroup])
    if out is not None:
        raise InvalidParameterError(
            f"{format_parameter('out')} writes the individual effects of {format_parameter('each')}. To save an "
            "average effect, use its JSON form."
        )
    if refute and model.dataset is None:
        raise InvalidParameterError(
            f"{format_parameter('refute', True)} needs data, and {model.name} is a model. Use crosscheck, or "
            "simulate a table."
        )
    contrast = build_contrast(model, treatment, event, treated, control, subgroup, on, assume)
    if model.scm is not None:
        find_contrast_graphs(model, contrast)
        return _build_result(analyze_scm_effect(model, contrast, assume, samples, seed))
    if model.dataset is None:
        select_estimator(model, [treatment], [Outcome((contrast.outcome,))], subgroup, seed, check_network=False)
        return _build_result(analyze_network_effect(model, find_contrast_graphs(model, contrast), contrast, assume))
    analysis, estimand = estimate_table_effect(model, contrast, subgroup, assume, seed)
    if refute:
        analysis = refute_effect(model, analysis, seed)
    return attach_effect_provenance(_build_result(analysis), model, analysis, estimand)


def estimate_table_effect(
    source: ModelSource, contrast: Contrast, subgroup: Mapping[str, str], assume: str | None, seed: int
) -> tuple[EffectAnalysis, Estimand | None]:
    """Return the effect in a dataset, and its backdoor estimand if it has one. `subgroup` has the unbinned values."""
    dataset, outcomes = source.counts.dataset, [Outcome((contrast.outcome,))]
    dataset.check_treatments([contrast.treatment])
    choice = select_estimator(source, [contrast.treatment], outcomes, subgroup, seed, check_network=False)
    if (estimand := choice.estimand) is None:
        candidates = find_contrast_graphs(source, contrast)
    else:
        candidates = (choice.estimator == "network" and estimand.source_graphs) or estimand.assumed_graphs
        if assume != "linear" and not is_continuous_contrast(dataset, contrast):
            # AIPW conditions on the given value of a continuous covariate, and not on its bin.
            values = {name: value for name, value in subgroup.items() if name in dataset.continuous_columns}
            contrast = replace(contrast, subgroup={**contrast.subgroup, **values})
    return analyze_data_effect(source, choice, candidates, contrast, assume, seed), estimand


def build_contrast(
    source: ModelSource,
    treatment: str,
    outcome: Event,
    treated: object,
    control: object,
    subgroup: Mapping[str, str],
    on: str | None,
    assume: str | None,
) -> Contrast:
    """Return the contrast that the parameters of `effect` and `crosscheck` specify, validated against `source`."""
    if on not in (None, "treated"):
        raise InvalidParameterError(
            f'{format_parameter("on")} takes "treated", and is "{on}". For the controls, swap '
            f"{format_level_parameters()}."
        )
    check_known([assume] if assume else [], ("linear", "monotone"), "assumption")
    if treatment == outcome.name:
        raise InvalidParameterError(f"{treatment} is both the treatment and the outcome. Name two different variables.")
    if treatment in subgroup or outcome.name in subgroup:
        raise InvalidParameterError(
            f"{format_parameter('given')} names a subgroup, so it can contain neither the treatment nor the outcome. "
            f"For the effect on the treated (ATT), pass {format_parameter('on', 'treated')}."
        )
    if on and assume:
        consequence = "the same for every unit" if assume == "linear" else "that on the compliers (LATE)"
        raise InvalidParameterError(
            f"With {format_parameter('assume', assume)} the effect is {consequence}. Omit {format_parameter('on')} or "
            f"{format_parameter('assume')}."
        )
    if source.scm is not None and not source.scm.is_discrete:
        return Contrast(treatment, *choose_treatment_values(treatment, treated, control), outcome, subgroup, bool(on))
    variable, outcome = source.variables[treatment], resolve_outcome(outcome, source.variables[outcome.name])
    subgroup = decode_states(source.variables, encode_states(source.variables, subgroup))
    explicit_levels = [to_state_label(level) for level in (treated, control) if level is not None]
    compares_bins = len(explicit_levels) == 2 and set(explicit_levels) <= set(variable.states)
    if source.dataset is None or treatment not in source.dataset.continuous_columns or compares_bins:
        levels = choose_treatment_levels(variable, treated, control, on_treated=bool(on))
        return Contrast(treatment, *levels, outcome, subgroup, bool(on))
    if on:
        raise InvalidParameterError(
            f"{treatment} is continuous, so almost no row has exactly the treated value. Omit "
            f"{format_parameter('on')}, or name two of its bins with {format_level_parameters()}: "
            f"{format_list(variable.states)}."
        )
    levels = choose_treatment_values(treatment, treated, control)
    return Contrast(treatment, *levels, outcome, subgroup, per_unit=not explicit_levels)


def find_contrast_graphs(source: ModelSource, contrast: Contrast) -> CandidateGraphs:
    """Return the candidate graphs. Raise InvalidParameterError if the subgroup is post-treatment in any of them."""
    treatment = contrast.treatment
    candidates = source.find_candidate_graphs([treatment], [contrast.outcome.name])
    for name, state in contrast.subgroup.items():
        if any(name in graph.descendants(treatment) for graph in candidates.graphs):
            verb, remedy = "changes", "Use mediate or ask"
            if candidates.is_learned:
                verb, remedy = "may change", f"If {name} precedes {treatment}, pass {format_parameter('before', name)}"
            raise InvalidParameterError(
                f"{treatment} {verb} {name}, so the subgroup {name}={state} would have different units in the two "
                f"arms. {remedy}."
            )
    return candidates


def _build_result(analysis: EffectAnalysis) -> Effect:
    contrast, candidates, model_based = analysis.contrast, analysis.candidates, analysis.model_based
    treated, treated_bounds = split_interval(analysis.treated)
    control, control_bounds = split_interval(analysis.control)
    naive, naive_bounds = split_interval(analysis.naive)
    risk_ratio, risk_ratio_bounds = split_interval(analysis.risk_ratio)
    if_switched, if_switched_bounds = split_interval(-analysis.effect if contrast.on_treated else None)
    return Effect(
        treatment=contrast.treatment,
        outcome=str(contrast.outcome),
        compared={"treated": contrast.treated, "control": contrast.control},
        given=dict(contrast.subgroup),
        among=analysis.population,
        method=", ".join(dict.fromkeys(strategy.method for strategy in analysis.strategies)),
        estimator=analysis.estimator,
        value=analysis.effect.value,
        bounds=analysis.effect.bounds,
        interval=get_endpoints(analysis.confidence_interval),
        standard_error=analysis.standard_error,
        naive=naive,
        naive_bounds=naive_bounds,
        treated=treated,
        treated_bounds=treated_bounds,
        control=control,
        control_bounds=control_bounds,
        risk_ratio=risk_ratio,
        risk_ratio_bounds=risk_ratio_bounds,
        if_switched=if_switched,
        if_switched_bounds=if_switched_bounds,
        model_based=model_based.effect.value if model_based else None,
        model_based_bounds=model_based.effect.bounds if model_based else None,
        model_based_interval=get_endpoints(model_based.confidence_interval) if model_based else None,
        adjusted_for=analysis.adjustment_set,
        unsettled=candidates.undirected_edges if analysis.graphs_disagree else (),
        unstable=analysis.unstable_edges,
        refutations=analysis.refutations,
        independences=analysis.independence_tests,
        notes=candidates.notes + analysis.notes,
        _contrast=contrast,
        _distinct_effects=analysis.distinct_effects,
        _description=analysis.estimates[0].description,
        _diagnostics=tuple(dict.fromkeys(note for estimate in analysis.estimates for note in estimate.diagnostics)),
        _orientation_hint=candidates.orientation_hint if analysis.graphs_disagree else "",
    )


def attach_effect_provenance(
    result: ResultT, source: ModelSource, analysis: EffectAnalysis, estimand: Estimand | None
) -> ResultT:
    """Return `result` with the number of rows used, and a preprocessing report of only the bins used."""
    dataset, contrast = source.counts.dataset, analysis.contrast
    if estimand and analysis.estimator == "aipw":
        binned = {name for name, state in contrast.subgroup.items() if state in dataset.variables[name].states}
        return attach_estimand_provenance(result, estimand, {contrast.treatment, *binned})
    binned = {*contrast.subgroup, *(() if is_continuous_contrast(dataset, contrast) else [contrast.treatment])}
    if graph := analysis.strategies[0].graph:
        binned |= set(graph.nodes) - {contrast.outcome.name}
    is_learned = source.specified_graph is None
    bin_edges = {name: edges for name, edges in dataset.report.binned.items() if name in binned or is_learned}
    row_counts = [estimate.row_count for estimate in analysis.estimates if estimate.row_count is not None]
    used = {contrast.treatment, contrast.outcome.name, *contrast.subgroup, *(analysis.adjustment_set or ())}
    used.update(*(dag.ancestors(used.intersection(dag.nodes)) for dag in analysis.candidates.graphs))
    report = replace(dataset.report.restrict_to(used if is_learned else source.names), binned=bin_edges)
    return replace(result, rows=min(row_counts, default=dataset.row_count), reading=report)
