"""The sampling uncertainty of a decision that is estimated from a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from causal.exceptions import InvalidDataError, ResourceLimitError, ZeroProbabilityEvidenceError
from causal.factors.factor import Array
from causal.interval import Interval, compute_hull
from defendotron.decisions.bootstrap import DEFAULT_RESAMPLES, NetworkBootstrap, choose_resample_count
from defendotron.decisions.diagnostics import describe_rare_actions
from defendotron.decisions.dominance import Ranking
from defendotron.decisions.evaluation import DecisionSolution
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.multiplier_bootstrap import MultiplierBootstrap
from defendotron.decisions.problem import DecisionProblem

_MONTE_CARLO_TOLERANCE = 0.03
"""Two intervals whose limits differ by less than this fraction of their width are equal up to Monte Carlo error."""


@dataclass(frozen=True)
class SamplingUncertainty:
    """95% confidence intervals, each of which contains its point estimate. The default instance has none.

    Attributes:
        resample_count: The number of bootstrap replicates.
        meu_interval: The interval of the maximum expected utility.
        action_intervals: The interval of each action's expected utility, by action index.
        best_shares: The proportion of replicates in which each action is optimal, by action index.
        indistinguishable: The actions that do not differ significantly from the optimal one.
        vpi_intervals: The interval of each VPI.
        vpi_noise: For each variable, the VPI that sampling error alone could produce.
        warnings: Notes on the coverage of the intervals.
        failure_notes: Why there are no intervals, if the bootstrap failed.
    """

    resample_count: int = 0
    meu_interval: Interval | None = None
    action_intervals: Mapping[int, Interval] = field(default_factory=dict)
    best_shares: Mapping[int, float] = field(default_factory=dict)
    indistinguishable: frozenset[int] = frozenset()
    vpi_intervals: Mapping[str, Interval] = field(default_factory=dict)
    vpi_noise: Mapping[str, float] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    failure_notes: tuple[str, ...] = ()


def estimate_uncertainty(
    problem: DecisionProblem, evidence: Evidence, solution: DecisionSolution, resample_count: int | None
) -> SamplingUncertainty:
    """Return the confidence intervals of `solution`. There are none for a model, or if `resample_count` is 0.

    AIPW uses the multiplier bootstrap. A network uses the nonparametric bootstrap, which holds the graph fixed, so on a
    learned graph its intervals are widened to contain those of AIPW.
    """
    if problem.source.dataset is None or resample_count == 0:
        return SamplingUncertainty()
    if problem.estimand:
        gains = solution.policy_gains
        uncertainty = SamplingUncertainty(
            resample_count or DEFAULT_RESAMPLES,
            vpi_intervals={name: compute_hull([gain.interval, gain.bounds]) for name, gain in gains.items()},
            vpi_noise={name: gain.margin for name, gain in gains.items()},
        )
    else:
        try:
            uncertainty = _bootstrap_network(
                problem, evidence, solution, resample_count or choose_resample_count(problem)
            )
        except (InvalidDataError, ResourceLimitError, ZeroProbabilityEvidenceError) as error:
            return SamplingUncertainty(failure_notes=(f"There are no confidence intervals. {error}",))
    if (estimand := problem.estimation.estimand) and (problem.estimand or problem.candidates.is_learned):
        bootstrap = MultiplierBootstrap(problem, estimand, evidence, uncertainty.resample_count)
        uncertainty = _widen_by_scores(uncertainty, bootstrap, solution.ranking)
    meu, best = uncertainty.meu_interval, uncertainty.action_intervals.get(solution.ranking.order[0])
    if meu and best and np.allclose(tuple(meu), tuple(best), 0, _MONTE_CARLO_TOLERANCE * best.width):
        return replace(uncertainty, meu_interval=best)
    return uncertainty


def _bootstrap_network(
    problem: DecisionProblem, evidence: Evidence, solution: DecisionSolution, resample_count: int
) -> SamplingUncertainty:
    bootstrap, ranking = NetworkBootstrap(problem, evidence, solution.evaluations, resample_count), solution.ranking
    intervals = _extend_intervals(bootstrap.compute_option_intervals(), _get_defined_utilities(ranking))
    shares = bootstrap.compute_best_shares()
    vpi = {name: bootstrap.compute_vpi_interval(name) for name in solution.vpi}
    return SamplingUncertainty(
        resample_count,
        meu_interval=compute_hull([bootstrap.compute_meu_interval(), ranking.meu]),
        action_intervals=intervals,
        best_shares={action: float(shares[action]) for action in intervals},
        indistinguishable=frozenset(bootstrap.find_indistinguishable_actions(ranking.best[0]) if ranking.best else ()),
        vpi_intervals={name: compute_hull([interval, solution.vpi[name]]) for name, (interval, _) in vpi.items()},
        vpi_noise={name: level for name, (_, level) in vpi.items() if name not in problem.post_decision_variables},
        warnings=tuple(describe_rare_actions(problem)),
    )


def _widen_by_scores(
    uncertainty: SamplingUncertainty, bootstrap: MultiplierBootstrap, ranking: Ranking
) -> SamplingUncertainty:
    """Return the hull of `uncertainty` and the AIPW intervals, with the shares that favor the best action less."""
    current_intervals = uncertainty.action_intervals or _get_defined_utilities(ranking)
    intervals = _extend_intervals(bootstrap.compute_option_intervals(), current_intervals)
    best, shares = ranking.order[0], bootstrap.compute_best_shares(ranking.order[0])
    keep_shares = bool(ranking.best) and uncertainty.best_shares.get(best, np.inf) < shares[best]
    return replace(
        uncertainty,
        meu_interval=compute_hull([bootstrap.compute_meu_interval(), uncertainty.meu_interval or ranking.meu]),
        action_intervals=intervals,
        best_shares=uncertainty.best_shares if keep_shares else {action: float(shares[action]) for action in intervals},
        indistinguishable=uncertainty.indistinguishable.union(
            bootstrap.find_indistinguishable_actions(ranking.best[0]) if ranking.best else ()
        ),
    )


def _get_defined_utilities(ranking: Ranking) -> dict[int, Interval]:
    return {action: utility for action, utility in enumerate(ranking.utilities) if utility is not None}


def _extend_intervals(limits: Interval[Array], contained: Mapping[int, Interval]) -> dict[int, Interval]:
    """Return the hull of each interval in `contained` and the element of `limits` at its index."""
    return {
        index: compute_hull([Interval(limits.lower[index], limits.upper[index]), interval])
        for index, interval in contained.items()
    }
