"""`ask` on an SCM, at all three levels of the causal hierarchy."""

import math
from collections.abc import Iterator, Mapping

from causal.formatting import format_assignment, format_list, format_number
from causal.scm.compilation import format_state
from causal.scm.inference import NoiseMoments, SCMEstimate, SCMInference
from causal.syntax.query_parser import ParsedQuery
from defendotron.models.sources import ModelSource
from defendotron.results.scm_explanation import explain_scm_query
from defendotron.results.scm_queries import SCMQueryResult

_MAX_DISCRETE_NOISE_REPORTED = 12


def query_scm(
    source: ModelSource,
    query: ParsedQuery,
    *,
    method: str | None = None,
    samples: int | None = None,
    seed: int | None = None,
    explain: bool = False,
) -> SCMQueryResult:
    """Return the result of `query`: exact where the equations and the evidence allow, and otherwise sampled.

    >>> from defendotron import ask
    >>> ask("afterschool", "E[Y[X=3] | X=1, Z=2, Y=-2]").noise
    {'U_X': 1.0, 'U_Z': -1.0, 'U_Y': -12.0}
    """
    assert source.scm is not None
    inference = SCMInference(source.scm, query, method, samples, seed)
    estimate = inference.compute_result()
    moments = inference.compute_noise_moments(math.inf if explain else _MAX_DISCRETE_NOISE_REPORTED)
    value = estimate.value if query.is_expectation else min(max(estimate.value, 0.0), 1.0)
    return SCMQueryResult(
        question=str(query),
        rung=query.level,
        method="exact" if estimate.standard_error is None else "weighting",
        value=value if estimate.distribution is None else None,
        distribution=None if estimate.distribution is None else _label_distribution(query, estimate.distribution),
        standard_error=estimate.standard_error,
        effective_samples=estimate.effective_samples and round(estimate.effective_samples),
        noise={name: mean for name, (mean, _) in moments.items()} or None,
        noise_sd={name: sd for name, (_, sd) in moments.items()} or None,
        explanation=tuple(explain_scm_query(inference, moments, estimate)) if explain else (),
        notes=tuple(_iter_notes(inference, estimate, {} if explain else moments)),
    )


def _label_distribution(query: ParsedQuery, distribution: Mapping[tuple[float, ...], float]) -> dict[str, float]:
    names = list(dict.fromkeys(str(target) for target in query.targets if target.state is None))

    def format_label(values: tuple[float, ...]) -> str:
        states = [format_state(value) for value in values]
        return format_assignment(dict(zip(names, states, strict=True))) if len(names) > 1 else states[0]

    return {format_label(values): probability for values, probability in distribution.items()}


def _iter_notes(inference: SCMInference, estimate: SCMEstimate, moments: NoiseMoments) -> Iterator[str]:
    recovered = [f"{name}={format_number(mean)}" for name, (mean, sd) in moments.items() if not sd]
    if recovered and inference.query.level == 3:
        yield f"The evidence determines the noise {format_list(recovered, max_items=6)}, which all worlds share."
    if estimate.effective_samples is not None:
        yield f"This is a Monte Carlo estimate with an effective sample size of {round(estimate.effective_samples):,}."
    for target in inference.query.targets:
        is_point_event = target.state is not None and target.relation == "="
        if is_point_event and target.name in inference.model.continuous_variables and estimate.value == 0:
            yield f"{target.name} is continuous, so query a range, as in {target.name}>{target.state}, or its mean."
