"""Whether the probability of necessity (PN) exceeds one half by more than the sampling error of a table.

Each bound on PN is a ratio whose denominator is the risk among the exposed, and whose numerator is a proportion that
is estimated from the unexposed. A verdict compares the two with Wilson intervals, which stay valid when a count is
zero. A bootstrap does not: it never resamples an event into an arm that has none.
"""

from collections.abc import Sequence

import numpy as np

from causal.counterfactuals.probabilities_of_causation import CausationQuery
from causal.graphs.admg import Graph
from causal.interval import Interval
from structure.stats.proportions import compute_wilson_interval
from structure.tables.contingency import Counts


def is_verdict_significant(
    verdict: bool, pn: Interval, risk: float, exposed_row_count: float, control_row_count: float, is_monotone: bool
) -> bool:
    """Return whether `verdict`, that `pn` is or is not above one half, holds at the end of a 95% interval.

    `risk` is that among the exposed. `control_row_count` is the effective number of rows behind the risk without the
    cause.
    """
    if not (risk and control_row_count):
        return False
    half_risk = (risk / 2, Interval(*(end / 2 for end in compute_wilson_interval(risk, exposed_row_count))))

    def estimate_proportion(fraction: float) -> tuple[float, Interval]:
        return risk * fraction, compute_wilson_interval(risk * fraction, control_row_count)

    if verdict:  # PN >= 1 - P(outcome without the cause) / risk.
        return _is_significantly_greater(half_risk, estimate_proportion(1 - pn.lower))
    if is_monotone or pn.value is not None:  # The same expression is PN itself.
        return _is_significantly_greater(estimate_proportion(1 - pn.upper), half_risk)
    # PN <= P(no outcome without the cause) / risk.
    return _is_significantly_greater(half_risk, estimate_proportion(pn.upper))


def count_effective_controls(counts: Counts, graphs: Sequence[Graph], queries: Sequence[CausationQuery]) -> float:
    """Return the least effective sample size of the unexposed, reweighted to the exposed by the cause's parents."""
    query, sizes = queries[0], []
    for parents in {frozenset(graph.project_latents().parents(query.cause)) for graph in graphs}:
        stratum_counts = (
            counts.tabulate((*sorted({*parents, *query.evidence}), query.cause)).reduce(query.evidence).values
        )
        stratum_counts = stratum_counts.reshape(-1, stratum_counts.shape[-1])
        for control in (other.control for other in queries):
            # A stratum without controls has widened the bounds already, and adds no sampling error.
            exposed, unexposed = stratum_counts[stratum_counts[:, control] > 0][:, [query.treated, control]].T
            sizes.append(exposed.sum() ** 2 / (exposed**2 / unexposed).sum() if exposed.any() else 0.0)
    return float(min(sizes))


def _is_significantly_greater(first: tuple[float, Interval], second: tuple[float, Interval]) -> bool:
    """Compare two independent estimates, each with its interval, by Newcombe's hybrid score method."""
    (first_value, first_interval), (second_value, second_interval) = first, second
    margin = np.hypot(first_value - first_interval.lower, second_interval.upper - second_value)
    return bool(first_value - second_value > margin)
