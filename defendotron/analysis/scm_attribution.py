"""The probabilities of causation (PN, PS and PNS) in an SCM, where each has a single value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from causal.exceptions import (
    InvalidDataError,
    InvalidParameterError,
    NotIdentifiableError,
    ZeroProbabilityEvidenceError,
)
from causal.formatting import format_number
from causal.scm.inference import SCMEstimate, evaluate_query
from causal.syntax.query_parser import Event, ParsedQuery
from defendotron.analysis.monotonicity_tests import build_monotonicity_error
from defendotron.models.sources import ModelSource

_NEGATED_RELATION = {"=": "!=", "!=": "=", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_MONOTONICITY_TOLERANCE = 1e-12
_CONDITIONING_ERRORS = (ZeroProbabilityEvidenceError, NotIdentifiableError, InvalidParameterError, InvalidDataError)


@dataclass(frozen=True)
class SCMAttribution:
    """`pn`, `ps` and `pns` have one estimate for each control value: None where the conditional is undefined."""

    pn: Sequence[SCMEstimate | None]
    ps: Sequence[SCMEstimate | None]
    pns: Sequence[SCMEstimate]
    excess_risk_ratio: float | None
    is_monotone: bool
    diagnostics: tuple[str, ...]


def compute_scm_attribution(
    source: ModelSource,
    cause: Event,
    outcome: Event,
    controls: Sequence[Event],
    evidence: Mapping[str, str],
    assume_monotone: bool,
    sampling_options: Mapping[str, int],
) -> SCMAttribution:
    """Return the probabilities that `cause`, against each of `controls`, produces `outcome`, given `evidence`.

    `sampling_options` holds `samples` and `seed`, which are used only where there is no exact method.
    """
    diagnostics: list[str] = []
    no_outcome = replace(outcome, relation=_NEGATED_RELATION[outcome.relation])
    subgroup = [Event(name, state) for name, state in evidence.items()]

    def estimate_probability(*targets: Event, given: Sequence[Event] = ()) -> SCMEstimate:
        assert source.scm
        return evaluate_query(source.scm, ParsedQuery(targets, (*given, *subgroup)), **sampling_options)

    def estimate_conditional(label: str, target: Event, *given: Event) -> SCMEstimate | None:
        try:
            return estimate_probability(target, given=given)
        except _CONDITIONING_ERRORS as error:
            diagnostics.append(f"{label} is undefined. {error}")
            return None

    pns = [estimate_probability(_place_in_world(outcome, cause), _place_in_world(no_outcome, c)) for c in controls]
    prevention = max(
        estimate_probability(_place_in_world(no_outcome, cause), _place_in_world(outcome, control)).value
        for control in controls
    )
    if assume_monotone and prevention > _MONOTONICITY_TOLERANCE:
        violation = f"{cause} prevents {outcome} with probability {format_number(prevention)}"
        raise build_monotonicity_error(source, violation)
    pn = [estimate_conditional("PN", _place_in_world(no_outcome, control), cause, outcome) for control in controls]
    ps = [estimate_conditional("PS", _place_in_world(outcome, cause), control, no_outcome) for control in controls]
    unexposed = controls[0] if len(controls) == 1 else replace(cause, relation="!=")
    risk, baseline = (estimate_conditional("The excess risk ratio", outcome, group) for group in (cause, unexposed))
    excess_risk_ratio = 1 - baseline.value / risk.value if risk and risk.value and baseline else None
    is_monotone = prevention <= _MONOTONICITY_TOLERANCE
    return SCMAttribution(pn, ps, pns, excess_risk_ratio, is_monotone, tuple(dict.fromkeys(diagnostics)))


def _place_in_world(event: Event, intervention: Event) -> Event:
    return replace(event, world=((intervention.name, str(intervention.state)),))
