"""`attribute`: the probabilities of causation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from causal.counterfactuals.probabilities_of_causation import CausationQuery
from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, check_integer
from causal.factors.variable import encode_states
from causal.formatting import format_assignment, format_list
from causal.inference.monte_carlo import DEFAULT_SAMPLES, MAX_SAMPLES
from causal.syntax.identifiers import AssignmentLike, parse_assignment
from causal.syntax.query_parser import Event
from defendotron.analysis.counterfactuals import find_cross_world_graphs
from defendotron.analysis.experimental_data import Trial, read_trial
from defendotron.analysis.monotonicity_tests import (
    validate_assumption,
)
from defendotron.api.sources import is_tabular_source, open_source
from defendotron.api.table_attribution import attribute_by_network, attribute_by_scores
from defendotron.models.estimator_selection import EstimatorChoice, select_estimator
from defendotron.models.options import Source, SourceOptions, select_options
from defendotron.models.sources import ModelSource
from defendotron.results.attribution import Attribution
from structure.effects.estimand import build_outcome_factor, parse_outcome, resolve_outcome
from structure.effects.outcomes import Outcome
from structure.options import DEFAULT_SEED, ReadKeywords

_TRIAL_CHECK_NOTE = "The experiment agrees with the graph, which already identifies what it measures."


def attribute(
    source: Source,
    *,
    cause: AssignmentLike,
    outcome: str | Mapping[str, object],
    control: object = None,
    given: AssignmentLike = None,
    experiment: Source = None,
    assume: str | None = None,
    samples: int = DEFAULT_SAMPLES,
    seed: int = DEFAULT_SEED,
    **options: Unpack[SourceOptions],
) -> Attribution:
    """Return the probabilities of necessity and sufficiency: point values from an SCM, and otherwise bounds.

    Args:
        source: A table, a model or a bundled example.
        cause: The exposure that occurred, as in "Drug=1".
        outcome: The event that is attributed to it, as in "Death=1" or "Pressure>=140".
        control: The counterfactual state of the cause. By default, the result holds for every other state.
        given: Further evidence about the case.
        experiment: A table from a randomized trial of the cause in the same population.
        assume: "monotone" assumes that the cause never prevents the outcome.
        samples: The Monte Carlo sample size, for an SCM with no exact solution.
        seed: The random seed.
        **options: The source options of `load`.

    Returns:
        A result with `pn`, `ps`, `pns`, `excess_risk_ratio` and `more_likely_than_not`.

    Raises:
        InvalidParameterError: A variable or state is unknown, or the parameters overlap.
        InvalidDataError: The data contradict `experiment` or `assume`.
        ZeroProbabilityEvidenceError: `given` has probability 0.

    >>> result = attribute("sevh", cause="V=1", outcome="H=1")
    >>> print(result.pn, result.more_likely_than_not)
    0.7707 to 0.9624 True
    """
    exposure, event, evidence = _parse_query(cause, outcome, given)
    is_monotone = validate_assumption(assume, ["monotone"]) is not None
    check_integer(samples, "samples", maximum=MAX_SAMPLES)
    check_integer(seed, "seed", minimum=0)
    trial_options = (
        select_options(options, ReadKeywords) if experiment is not None and not is_tabular_source(source) else {}
    )
    source_options = {name: value for name, value in options.items() if name not in trial_options}
    model = open_source(source, source_options, [exposure.name, event.name, *evidence])
    if model.scm:
        from defendotron.api.scm_attribution import attribute_in_scm

        if experiment is not None:
            raise InvalidParameterError("An SCM determines the result, so an experiment can add nothing. Leave it out.")
        return attribute_in_scm(
            model, exposure, event, control, evidence, is_monotone, {"samples": samples, "seed": seed}
        )
    event = resolve_outcome(event, model.variables[event.name])
    state, controls = _choose_states(model, exposure, control)
    # With a learned graph, the trial replaces covariate adjustment.
    estimation = EstimatorChoice("network")
    if experiment is None or model.specified_graph is not None:
        outcomes = [Outcome((event,))]
        estimation = select_estimator(
            model, [exposure.name], outcomes, evidence, seed, check_network=experiment is None
        )
    estimand = estimation.estimand if estimation.estimator == "aipw" else None
    if estimand and experiment is None:
        return attribute_by_scores(model, estimand, state, controls, event, evidence, is_monotone)
    candidates = find_cross_world_graphs(model, [exposure.name], [event.name], evidence)
    indicator, encoded_evidence = (
        build_outcome_factor(model.fit_model(candidates.graphs[0]), event).values,
        encode_states(model.variables, evidence),
    )
    queries = [
        CausationQuery(model.variables, exposure.name, state, index, event.name, indicator, encoded_evidence)
        for index in controls
    ]
    trial = None
    if experiment is not None:
        trial = read_trial(experiment, model, queries[0], candidates.graphs, {**model.keywords, **options})
        trial.check_arms([state, *controls])
        trial.check_against_observations()
        if estimand:
            trial.check_against_scores(estimand.scorers[0].get_scores(Outcome((event,))).population_values, queries[0])
            result = attribute_by_scores(model, estimand, state, controls, event, evidence, is_monotone)
            return replace(result, notes=(*result.notes, _TRIAL_CHECK_NOTE))
        if candidates.is_learned:
            candidates = replace(candidates, graphs=candidates.graphs[:1], notes=_describe_learned_covariates(trial))
        else:
            trial.check_against_graph(model.graph)
    result = attribute_by_network(model, candidates, queries, trial, is_monotone, str(event))
    adjusted_for = estimation.estimand.adjustment_set if estimation.estimand else None
    return model.attach_provenance(replace(result, estimator="network", adjusted_for=adjusted_for))


def _parse_query(cause: AssignmentLike, outcome: Any, given: AssignmentLike) -> tuple[Event, Event, dict[str, str]]:
    causes, event, evidence = (
        parse_assignment(cause, format_parameter("cause")),
        parse_outcome(outcome),
        parse_assignment(given),
    )
    if len(causes) != 1:
        raise InvalidParameterError(
            f"{format_parameter('cause')} takes one variable and its state, as in X=1, "
            f'and is "{format_assignment(causes)}".'
        )
    if event.state is None:
        raise InvalidParameterError(
            f'{format_parameter("outcome")} takes an event, as in {event}=1 or "{event}>=10", and not a bare name.'
        )
    exposure = Event(*causes.popitem())
    if len({exposure.name, event.name, *evidence}) < 2 + len(evidence):
        raise InvalidParameterError(
            f"{format_list(map(format_parameter, ('cause', 'outcome', 'given')))} must name different variables, "
            f"and name {format_list([exposure.name, event.name, *evidence])}."
        )
    return exposure, event, evidence


def _choose_states(model: ModelSource, exposure: Event, control: object) -> tuple[int, list[int]]:
    """Return the index of the cause's state, and those of the states that it might have had instead."""
    variable = model.variables[exposure.name]
    state = variable.index(exposure.state)
    controls = [
        index for index in (range(len(variable)) if control is None else [variable.index(control)]) if index != state
    ]
    if not controls:
        raise InvalidParameterError(
            f"There is nothing to compare {exposure} with. {format_parameter('control')} must name another state."
        )
    return state, controls


def _describe_learned_covariates(trial: Trial) -> tuple[str, ...]:
    note = (
        f"It is taken from the learned graph that {trial.cause} does not affect {format_list(trial.covariates, 'or')}."
    )
    return (note,) if trial.covariates else ()
