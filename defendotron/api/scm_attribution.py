"""`attribute` on an SCM."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.formatting import format_assignment, format_list
from causal.graphs.adjustment import is_adjustment_set
from causal.interval import Interval
from causal.scm.inference import SCMEstimate
from causal.scm.parallel_worlds import parse_numeric_value
from causal.syntax.query_parser import Event
from defendotron.analysis.scm_attribution import compute_scm_attribution
from defendotron.models.sources import ModelSource
from defendotron.results.attribution import Attribution, ProbabilityEstimate


def attribute_in_scm(
    source: ModelSource,
    cause: Event,
    outcome: Event,
    control: object,
    evidence: Mapping[str, str],
    assume_monotone: bool,
    sampling_options: Mapping[str, int],
) -> Attribution:
    """Return the result of `attribute`. Without `control`, it spans every other value of the cause."""
    controls = _list_controls(source, cause, control)
    estimates = compute_scm_attribution(source, cause, outcome, controls, evidence, assume_monotone, sampling_options)
    states, notes = format_list([event.state for event in controls], "or"), list(estimates.diagnostics)
    if evidence:
        notes.append(f"All probabilities are conditional on {format_assignment(evidence)}.")
    if len(controls) > 1:
        notes.append(
            f"The results hold for a control value of {states}. Select one with {format_parameter('control')}."
        )
    pn = _aggregate_over_controls(estimates.pn)
    return Attribution(
        cause=str(cause),
        control=f"{cause.name}={states}",
        outcome=str(outcome),
        pn=pn,
        ps=_aggregate_over_controls(estimates.ps),
        pns=_aggregate_over_controls(estimates.pns),
        more_likely_than_not=pn.is_over_half,
        excess_risk_ratio=estimates.excess_risk_ratio,
        exogenous=is_adjustment_set(source.graph, cause.name, outcome.name, {*evidence}),
        monotone=estimates.is_monotone,
        notes=tuple(notes),
    )


def _list_controls(source: ModelSource, cause: Event, control: object) -> list[Event]:
    assert source.scm
    cause_value = parse_numeric_value(cause.name, cause.state)
    if control is not None:
        values = [parse_numeric_value(cause.name, control)]
    elif source.scm.is_discrete:
        values = source.variables[cause.name].get_numeric_states()
    else:
        values = [0.0, 1.0] if cause_value in (0, 1) else []
    controls = [Event(cause.name, f"{value:.15g}") for value in values if value != cause_value]
    if not controls:
        raise InvalidParameterError(
            f"Specify with {format_parameter('control')} the value of {cause.name} to compare with {cause.state}."
        )
    return controls


def _aggregate_over_controls(estimates: Sequence[SCMEstimate | None]) -> ProbabilityEstimate:
    """Return the hull of the defined `estimates`, with the largest of their standard errors."""
    values = [estimate.value for estimate in estimates if estimate]
    if not values:
        return ProbabilityEstimate()
    standard_error = max(estimate.standard_error or 0.0 for estimate in estimates if estimate)
    if len(estimates) == 1:
        return ProbabilityEstimate(values[0], None, standard_error or None)
    hull = Interval(min(values), max(values)).collapse_if_negligible(standard_error, scale=1)
    return replace(ProbabilityEstimate.from_interval(hull), standard_error=standard_error or None)
