"""`crosscheck`: our results on a model or a table, compared with those of pgmpy, causal-learn, DoWhy and pyAgrum."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, ResourceLimitError, check_integer, check_known
from causal.formatting import format_list
from causal.syntax.identifiers import AssignmentLike, NamesLike, parse_assignment, parse_names
from causal.syntax.query_parser import Event
from defendotron.analysis.cross_check.comparison import CheckReport
from defendotron.analysis.cross_check.estimates import MAX_ROWS
from defendotron.analysis.cross_check.queries import describe_latent_confounders
from defendotron.api.decision_problem import build_decision_problem
from defendotron.api.effect import attach_effect_provenance, build_contrast, estimate_table_effect, find_contrast_graphs
from defendotron.api.graph_input import read_graph
from defendotron.api.simulate import simulate
from defendotron.api.sources import is_tabular_source, open_source
from defendotron.decisions.stages import OrderLike
from defendotron.decisions.utility import UtilityLike, parse_utility
from defendotron.models.options import Source, SourceOptions, select_options
from defendotron.models.sources import ModelSource, NetworkSource
from defendotron.results.cross_check import Crosscheck
from structure.discovery.options import DiscoveryOptions
from structure.effects.estimand import Contrast, parse_outcome
from structure.options import DEFAULT_SEED, SearchOptions

CHECKS = ("effect", "inference", "decision", "structure")

DEFAULT_EFFECT_ROWS = 100_000
DEFAULT_STRUCTURE_ROWS = 5_000

_AIPW_KEYWORDS = ("covariates", "randomized", "propensity", "outcome_model", "propensity_model")


def crosscheck(
    source: Source = "sevh",
    *,
    check: str = "effect",
    treatment: str | None = None,
    outcome: str | Mapping[str, object] | None = None,
    treated: object = None,
    control: object = None,
    given: AssignmentLike = None,
    on: str | None = None,
    assume: str | None = None,
    decision: NamesLike = None,
    utility: UtilityLike = None,
    order: OrderLike = None,
    rows: int | None = None,
    seed: int = DEFAULT_SEED,
    **options: Unpack[SourceOptions],
) -> Crosscheck:
    """Compare our results on a model or a table with those of other libraries.

    Args:
        source: A table, a Bayesian network or a structural causal model, in any form that `load` accepts.
        check: "effect", "inference", "decision" or "structure", or "all" for those that the other parameters allow.
        treatment: The treatment variable. For `sevh` the default is V.
        outcome: An event such as "H=1", or a numeric variable, whose mean is compared. For `sevh` the default is H=1.
        treated: The treated level, with the default of `effect`.
        control: The control level, with the default of `effect`.
        given: The subgroup of the effect, as states of discrete pre-treatment variables, or a decision's evidence.
        on: "treated" for the average treatment effect on the treated (ATT).
        assume: "linear" for a constant linear effect, or "monotone" for an instrument without defiers.
        decision: The decision variables, as for `decide`.
        utility: The utility function, as for `decide`.
        order: The temporal order of sequential decisions and observations, as for `decide`.
        rows: The number of rows to simulate from a model, from 100 to 2,000,000. The default is 100,000 for an effect,
            and 5,000 for structure learning.
        seed: The seed of the simulation, the queries, the subsamples and the estimators.
        **options: The keywords of `load`. With a model, `graph` is the graph that the effect's estimators assume,
            `hidden` names the variables that are withheld from the simulated rows, and `score`, `max_parents`, `alpha`
            and `test` apply to the structure check.

    Returns:
        Each comparison in `checks`, those that were `skipped`, and whether all `agree`. The effect check adds its
        `estimates` and, for a model, the `exact` effect.

    Raises:
        InvalidParameterError: A parameter is missing, invalid, unused by `check`, or contradicts another.
        InvalidDataError: The rows lack an arm, contradict `graph` or `assume`, or have fractional counts.
        NotIdentifiableError: The graph identifies no estimate, or the model does not determine its own effect.
        ZeroProbabilityEvidenceError: `given` has probability 0.
        ResourceLimitError: `rows` exceeds its limit, or every comparison exceeds a size limit.

    Examples:
        >>> crosscheck(rows=20_000).agree, crosscheck(rows=20_000, graph="V -> H").agree
        (True, False)
    """
    check_known([check], (*CHECKS, "all"), "check")
    check_integer(seed, "seed", minimum=0)
    check_integer(DEFAULT_EFFECT_ROWS if rows is None else rows, "rows", minimum=100, maximum=MAX_ROWS)
    contrast = {"treated": treated, "control": control, "on": on, "assume": assume}
    problem = {"decision": decision, "utility": utility, "order": order}
    _check_parameters_used(check, ("effect",), {"treatment": treatment, "outcome": outcome, **contrast})
    _check_parameters_used(check, ("decision",), problem)
    _check_parameters_used(check, ("effect", "decision"), {"given": given})
    if isinstance(source, str) and source == "sevh":
        treatment, outcome = treatment or "V", outcome or "H=1"
    event, evidence = None if outcome is None else parse_outcome(outcome), parse_assignment(given)
    names = [*filter(None, [treatment, event.name if event else None]), *evidence, *parse_names(decision)]
    names += [term.name for term in parse_utility(utility)]
    model, simulation_options = _open_checked_source(source, check, rows, options, names)
    has_effect = any(value is not None for value in (treatment, outcome, *contrast.values()))
    has_decision = bool(model.decisions) or any(value is not None for value in problem.values())
    obstacles = _find_obstacles(model, has_effect, has_decision)
    if check in obstacles:
        raise InvalidParameterError(obstacles[check])
    runners: dict[str, Callable[[], Crosscheck]] = {
        "effect": partial(_check_effect, model, treatment, event, evidence, contrast, simulation_options, rows, seed),
        "inference": partial(_check_inference, model, seed),
        "decision": partial(_check_decision, model, problem, evidence, seed),
        "structure": partial(_check_structure, model, simulation_options, rows, seed),
    }
    selected = [name for name in CHECKS if check in (name, "all") and name not in obstacles]
    return _merge_results([runners[name]() for name in selected], obstacles if check == "all" else {})


def _check_parameters_used(check: str, checks: Sequence[str], parameters: Mapping[str, object]) -> None:
    """Raise InvalidParameterError if one of `parameters`, which only `checks` use, is set for another `check`."""
    if check not in (*checks, "all") and (names := [name for name, value in parameters.items() if value is not None]):
        raise InvalidParameterError(
            f"The {check} check does not use {format_list(map(format_parameter, names))}.", {"check": checks[0]}
        )


def _open_checked_source(
    source: Source, check: str, rows: int | None, options: Mapping[str, Any], names: Sequence[str]
) -> tuple[ModelSource, dict[str, Any]]:
    """Return the source and, if it is a model, the options that apply to the rows simulated from it."""
    if not is_tabular_source(source):
        source = open_source(source, {})
    if not isinstance(source, ModelSource) or source.dataset is not None:
        if rows is not None:
            raise InvalidParameterError(f"{format_parameter('rows')} is for a model. A table has its own rows.")
        return open_source(source, options, names), {}
    simulation_options = select_options(options, SearchOptions)
    _check_parameters_used(check, ("structure",), simulation_options)
    _check_parameters_used(check, ("effect",), {"graph": options.get("graph")})
    _check_parameters_used(check, ("effect", "structure"), {"rows": rows, "hidden": options.get("hidden")})
    simulation_options |= {"graph": options.get("graph"), "hidden": options.get("hidden")}
    source_options = {name: value for name, value in options.items() if name not in simulation_options}
    return open_source(source, source_options, names), simulation_options


def _find_obstacles(source: ModelSource, has_effect: bool, has_decision: bool) -> dict[str, str]:
    """Return the reason for each check that cannot run."""
    obstacles = {}
    if not has_effect:
        obstacles["effect"] = _describe_missing_effect()
    if source.scm is not None and not source.scm.is_discrete:
        reason = f"{source.name} has continuous variables, and pgmpy and pyAgrum require a discrete Bayesian network."
        obstacles |= dict.fromkeys(("inference", "decision"), reason)
    elif source.specified_graph and (
        source.graph.project_latents().bidirected_edges if source.dataset else source.network and source.graph.latent
    ):
        obstacles |= dict.fromkeys(("inference", "decision"), describe_latent_confounders(source))
    elif not has_decision:
        parameters = format_list(map(format_parameter, ("decision", "utility")))
        obstacles["decision"] = f"Name the decision to check with {parameters}."
    return obstacles


def _describe_missing_effect() -> str:
    example = f"{format_parameter('treatment', 'X')} and {format_parameter('outcome', 'Y=1')}"
    return f"Name the effect to check, as in {example}."


def _build_result(report: CheckReport, **effect_fields: Any) -> Crosscheck:
    agree = all(comparison.agrees for comparison in report.comparisons)
    checks, notes = tuple(report.comparisons), tuple(report.notes)
    return Crosscheck(checks=checks, skipped=report.skipped, agree=agree, notes=notes, **effect_fields)


def _merge_results(results: Sequence[Crosscheck], obstacles: Mapping[str, str]) -> Crosscheck:
    """Return the first of `results`, which has the fields of any effect check, with the comparisons of all."""
    skipped = {subject: reason for result in results for subject, reason in result.skipped.items()} | dict(obstacles)
    if not (checks := tuple(comparison for result in results for comparison in result.checks)):
        raise ResourceLimitError(f"No comparison could run. {' '.join(dict.fromkeys(skipped.values()))}")
    notes = tuple(dict.fromkeys(note for result in results for note in result.notes))
    agree = all(result.agree for result in results)
    return replace(results[0], checks=checks, skipped=skipped, agree=agree, notes=notes)


def _check_effect(
    source: ModelSource,
    treatment: str | None,
    outcome: Event | None,
    subgroup: Mapping[str, str],
    parameters: Mapping[str, Any],
    simulation_options: Mapping[str, Any],
    rows: int | None,
    seed: int,
) -> Crosscheck:
    if treatment is None or outcome is None:
        raise InvalidParameterError(_describe_missing_effect())
    if isinstance(source, NetworkSource):
        source = replace(source, specified_graph=source.network.graph, saved_discovery=None)
    contrast = build_contrast(source, treatment, outcome, subgroup=subgroup, **parameters)
    if source.dataset is None:
        row_count = rows or DEFAULT_EFFECT_ROWS
        return _check_model_effect(source, contrast, parameters["assume"], simulation_options, row_count, seed)
    from defendotron.analysis.cross_check.table_effect import compare_table_estimates  # Imports DoWhy.

    _check_discrete_subgroup(source, contrast)
    if source.roles.propensity:
        raise InvalidParameterError(
            f"DoWhy's estimators fit their own propensities, so they cannot check {format_parameter('propensity')}. "
            f"Name the confounders with {format_parameter('covariates')}."
        )
    analysis, estimand = estimate_table_effect(source, contrast, subgroup, parameters["assume"], seed)
    estimates, report = compare_table_estimates(source, analysis, estimand, parameters["assume"], seed)
    result = _build_result(
        report,
        effect=_describe_contrast(analysis.contrast, analysis.population == "compliers"),
        naive=analysis.naive.value if analysis.naive else None,
        estimates=tuple(estimates),
    )
    return attach_effect_provenance(result, source, analysis, estimand)


def _check_model_effect(
    model: ModelSource, contrast: Contrast, assume: str | None, options: Mapping[str, Any], rows: int, seed: int
) -> Crosscheck:
    from defendotron.analysis.cross_check.model_effect import compare_estimators  # Imports DoWhy.

    find_contrast_graphs(model, contrast)
    assumed_graph = read_graph(model.graph if options["graph"] is None else options["graph"], options["hidden"])
    model.check_names(assumed_graph.observed)
    data = _simulate_table(model, rows, seed, assumed_graph.observed, contrast.names, graph=assumed_graph)
    _check_discrete_subgroup(data, contrast)
    find_contrast_graphs(data, contrast)
    analysis = compare_estimators(model, data, contrast, assume, seed)
    return _build_result(
        CheckReport(analysis.comparisons, [], {}),
        effect=_describe_contrast(contrast, analysis.is_late),
        exact=analysis.exact,
        naive=analysis.naive,
        naive_agrees=analysis.naive_agrees,
        estimates=tuple(analysis.estimates),
        rows=rows,
    )


def _simulate_table(
    model: ModelSource, rows: int, seed: int, names: Sequence[str], required_names: Sequence[str], **options: Any
) -> ModelSource:
    """Return a table of the variables `names`. Those of a discrete model are all categorical."""
    frame = simulate(model, rows=rows, seed=seed).frame[list(dict.fromkeys([*names, *required_names]))]
    states = names if model.scm is None or model.scm.is_discrete else None
    return open_source(frame, {"states": states, **options}, required_names)


def _check_discrete_subgroup(data: ModelSource, contrast: Contrast) -> None:
    if names := sorted(contrast.subgroup.keys() & data.counts.dataset.continuous_columns.keys()):
        raise InvalidParameterError(
            f"{format_parameter('given')} names the continuous variable {names[0]}, and DoWhy's estimators require the "
            "rows of a subgroup. Name a state of a categorical variable."
        )


def _describe_contrast(contrast: Contrast, is_late: bool) -> str:
    """Return the phrase for `contrast`. A level that is a quartile of a continuous treatment is rounded."""
    population = " among the compliers" if is_late else " among the treated" if contrast.on_treated else ""
    levels = (re.sub(r"^-?\d+\.\d{9,}$", lambda match: f"{float(match[0]):.6g}", level) for level in contrast.levels)
    change = " against ".join(f"{contrast.treatment}={level}" for level in levels)
    change = f"one unit of {contrast.treatment}" if contrast.per_unit else change
    return f"of {change} on {contrast.outcome}{population}"


def _check_inference(source: ModelSource, seed: int) -> Crosscheck:
    from defendotron.analysis.cross_check.inference import compare_inference

    return source.attach_provenance(_build_result(compare_inference(source, seed)))


def _check_decision(
    source: ModelSource, parameters: Mapping[str, Any], evidence: Mapping[str, str], seed: int
) -> Crosscheck:
    from defendotron.analysis.cross_check.decision import compare_decisions

    if source.dataset is not None:
        # The libraries solve a Bayesian network, so the options that select the AIPW estimator do not apply.
        keywords = {name: value for name, value in source.keywords.items() if name not in _AIPW_KEYWORDS}
        before = source.roles.pre_treatment
        source = replace(source, keywords={**keywords, "before": before, "estimator": "network"})
    problem = build_decision_problem(source, **parameters, options={}, evidence=evidence, seed=seed)
    return source.attach_provenance(_build_result(compare_decisions(problem, problem.encode_evidence(evidence))))


def _check_structure(source: ModelSource, options: Mapping[str, Any], rows: int | None, seed: int) -> Crosscheck:
    from defendotron.analysis.cross_check.structure import compare_structure  # Imports pgmpy and causal-learn.

    if source.dataset is not None:
        report = compare_structure(source.dataset, source.discovery_options, seed)
        if source.knowledge:
            report.notes.append("The structure check learns without background knowledge.")
        return source.attach_provenance(_build_result(report))
    source.check_names(hidden := parse_names(options["hidden"]))
    row_count, names = rows or DEFAULT_STRUCTURE_ROWS, [name for name in source.names if name not in hidden]
    data = _simulate_table(source, row_count, seed, names, ())
    report = compare_structure(data.counts.dataset, DiscoveryOptions.from_keywords(options), seed)
    report.notes.insert(0, f"The structure check learns from {row_count:,} simulated rows.")
    return _build_result(report, rows=row_count)
