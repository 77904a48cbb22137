"""Bootstrap confidence intervals for the decisions of a fitted network, with the graph held fixed.

An action gets the 95% percentile interval. That interval undercovers the MEU and a VPI: both are maxima of estimates,
so they have selection bias (the optimizer's curse) in every replicate. Actions that are within two standard errors of
the best are therefore recentered to tie with it, and the interval is widened by the bias of selecting among them.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from math import inf, isnan
from typing import NamedTuple

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import ResourceLimitError, ZeroProbabilityEvidenceError
from causal.factors.factor import Array
from causal.formatting import format_count
from causal.graphs.admg import Graph
from causal.interval import Interval, compute_hull
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import CausalModel
from defendotron.decisions.dominance import Mask, compute_meu, compute_utility_hull, find_maxima
from defendotron.decisions.evaluation import DecisionEvaluation, evaluate_decisions
from defendotron.decisions.expected_utility import UtilityBounds
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.preposterior import count_single_pass_cells
from defendotron.decisions.problem import DecisionProblem
from structure.parameters.maximum_likelihood import fit_bootstrap_network
from structure.tables.resampling import iter_replicates

DEFAULT_RESAMPLES = 1000
MAX_RESAMPLES = 100_000
MAX_RESAMPLED_UTILITIES = 100_000_000
"""The maximum product of the numbers of resamples, graphs, actions and states of the observable variables."""

NEAR_TIE_Z_SCORE = 2.0
"""An action within this many standard errors of the best may be tied with it."""

_LARGE_NETWORK_CELLS = 5_000
_LARGE_NETWORK_RESAMPLES = 200
_CELLS_PER_BATCH = 4_000_000
_TAIL_PROBABILITY = 0.025


def choose_resample_count(problem: DecisionProblem) -> int:
    """Return the default number of resamples, which is lower if one replicate is expensive."""
    cell_count = sum(_count_replicate_cells(problem, model) for model in problem.fitted_models)
    return DEFAULT_RESAMPLES if cell_count < _LARGE_NETWORK_CELLS else _LARGE_NETWORK_RESAMPLES


class NetworkBootstrap:
    """The bootstrap distribution of `estimates`, which has one evaluation for each candidate graph.

    Raises:
        ResourceLimitError: The replicates have more than MAX_RESAMPLED_UTILITIES expected utilities.
        ZeroProbabilityEvidenceError: The evidence occurs in no resample.
        InvalidDataError: The missing values of a resample cannot be imputed.
    """

    def __init__(
        self, problem: DecisionProblem, evidence: Evidence, estimates: Sequence[DecisionEvaluation], resample_count: int
    ) -> None:
        _check_utility_count(estimates, resample_count)
        self.problem, self.evidence, self.estimates = problem, evidence, estimates
        self.replicates = [
            _evaluate_replicates(problem, graph, evidence, list(estimates[0].vpi), resample_count)
            for graph in problem.candidates.graphs
        ]
        hull = compute_utility_hull([replicates.utilities for replicates in self.replicates])
        self._utilities = Interval(hull.lower[:, :, 0], hull.upper[:, :, 0])
        certain = np.ones((1, 1))
        self._meu_errors = [
            _compute_meu_errors(estimate.utilities.midpoint, replicates.utilities.midpoint, certain, certain)
            for estimate, replicates in zip(estimates, self.replicates, strict=True)
        ]

    def compute_option_intervals(self) -> Interval[Array]:
        """Return each action's percentile interval, or the Clopper–Pearson one if its outcome never varied."""
        problem, evidence = self.problem, self.evidence
        lower = _compute_quantile(self._utilities.lower, _TAIL_PROBABILITY)
        upper = _compute_quantile(self._utilities.upper, 1 - _TAIL_PROBABILITY)
        if not self._is_degenerate.any():
            return Interval(lower, upper)
        counts = problem.source.counts.tabulate([*problem.stages[0].decisions, *evidence]).reduce(evidence)
        row_counts = counts.values.ravel()
        margin = np.where(self._is_degenerate & (row_counts > 0), 1 - _TAIL_PROBABILITY ** (1 / row_counts.clip(1)), 0)
        minimum, maximum = problem.utility_range
        return Interval(
            np.maximum(lower - margin * problem.utility_scale, np.minimum(lower, minimum)),
            np.minimum(upper + margin * problem.utility_scale, np.maximum(upper, maximum)),
        )

    def compute_meu_interval(self) -> Interval:
        """Return the confidence interval of the MEU, with the lower limit corrected for selection bias."""
        corrected_lower = min(
            min(
                compute_meu(estimate.utilities).lower.item() - errors.bound_overestimate(),
                _compute_lower_percentile(compute_meu(replicates.utilities).lower),
            )
            for estimate, replicates, errors in zip(self.estimates, self.replicates, self._meu_errors, strict=True)
        )
        lower, upper = self.compute_option_intervals()
        return Interval(min(corrected_lower, np.nanmax(lower)), np.nanmax(upper))

    def compute_vpi_interval(self, name: str) -> tuple[Interval, float]:
        """Return the confidence interval of the VPI of `name`, and the VPI that sampling error alone could produce."""
        intervals, noise_level = [], 0.0
        for estimate, replicates, prior in zip(self.estimates, self.replicates, self._meu_errors, strict=True):
            posterior = _compute_meu_errors(
                estimate.conditional_utilities[name],
                replicates.conditional_utilities[name],
                estimate.probabilities[name],
                replicates.probabilities[name],
            )
            errors = _MeuErrors(posterior.fixed - prior.fixed, posterior.reselected - prior.reselected)
            vpi, replicate_vpi = estimate.vpi[name], replicates.vpi[name]
            overestimate, underestimate = errors.bound_overestimate(), 0.0
            if vpi.upper.item() > max(overestimate, 0):
                # The selection bias of the prior MEU reduces the estimate of a positive VPI.
                underestimate = _MeuErrors(-errors.fixed, prior.reselected - posterior.fixed).bound_overestimate()
            lower = np.fmin(vpi.lower.item() - overestimate, _compute_lower_percentile(replicate_vpi.lower))
            upper = np.fmax(vpi.upper.item() + underestimate, _compute_upper_percentile(replicate_vpi.upper))
            intervals.append(Interval(max(lower, 0), upper))
            noise_level = max(noise_level, overestimate)
        return compute_hull(interval for interval in intervals if not isnan(interval.upper)), noise_level

    def compute_best_shares(self) -> Array:
        """Return the proportion of replicates in which each action is optimal under every graph, at the midpoints."""
        masks = [find_maxima(batch.utilities.midpoint, self.problem.tie_tolerance) for batch in self.replicates]
        return np.asarray(np.logical_and.reduce(masks).mean(axis=0)[:, 0])

    def find_indistinguishable_actions(self, action: int) -> list[int]:
        """Return the other actions whose difference from `action` has a 95% confidence interval that reaches 0.

        A graph under which the two are tied in every replicate is ignored, unless that holds for all graphs.
        """
        tolerance, tables = self.problem.tie_tolerance, [replicates.utilities for replicates in self.replicates]
        differences = np.array([table.lower[:, [action], 0] - table.upper[:, :, 0] for table in tables])
        is_tied = (np.abs(differences) <= tolerance).all(axis=1, keepdims=True)
        min_differences = np.fmin.reduce(np.where(is_tied & ~is_tied.all(axis=0), np.inf, differences))
        lower, upper = self.compute_option_intervals()
        overlaps = (self._is_degenerate | self._is_degenerate[action]) & (upper >= lower[action])
        is_indistinguishable = (_compute_quantile(min_differences, _TAIL_PROBABILITY) <= tolerance) | overlaps
        return [other for other in np.flatnonzero(is_indistinguishable).tolist() if other != action]

    @cached_property
    def _is_degenerate(self) -> Mask:
        """Which actions have a constant bootstrap distribution, although the evidence does not fix the outcomes."""
        spread = np.fmax.reduce(self._utilities.upper) - np.fmin.reduce(self._utilities.lower)
        can_vary = len(self._utilities.lower) > 1 and not self.evidence.keys() >= {*self.problem.outcomes}
        return np.asarray((spread <= self.problem.tie_tolerance) & can_vary)


class _MeuErrors(NamedTuple):
    """The error of an MEU in each replicate, with the action `fixed` and with it `reselected` among near ties."""

    fixed: Array
    reselected: Array

    def bound_overestimate(self) -> float:
        """Return the 97.5% confidence bound on the estimate minus the true value."""
        selection_bias = _compute_upper_percentile(self.reselected) - _compute_upper_percentile(self.fixed)
        return max(selection_bias, 0) - _compute_lower_percentile(self.fixed)


def _compute_meu_errors(
    utilities: Array, replicate_utilities: Array, probabilities: Array, replicate_probabilities: Array
) -> _MeuErrors:
    """Return the errors of the maximum over the actions (axis 1), averaged over the observed states (axis 2)."""
    actions = np.nan_to_num(utilities, nan=-inf).argmax(axis=1, keepdims=True)
    maxima, fixed = (np.take_along_axis(values, actions, axis=1) for values in (utilities, replicate_utilities))
    standard_errors = np.nan_to_num((replicate_utilities - fixed) - (utilities - maxima)).std(axis=0)
    recentered = replicate_utilities + np.minimum(maxima - utilities, NEAR_TIE_Z_SCORE * standard_errors)
    estimate = np.nansum(probabilities * maxima[:, 0])

    def compute_error(values: Array) -> Array:
        weighted = replicate_probabilities * np.where(np.isnan(values), maxima[:, 0], values)
        return np.asarray(np.nansum(weighted, axis=1) - estimate)

    return _MeuErrors(compute_error(fixed[:, 0]), compute_error(np.fmax.reduce(recentered, axis=1)))


def _check_utility_count(estimates: Sequence[DecisionEvaluation], resample_count: int) -> None:
    utility_count = sum(
        values.size
        for estimate in estimates
        for values in (estimate.utilities.lower, *estimate.conditional_utilities.values())
    )
    if utility_count * resample_count > MAX_RESAMPLED_UTILITIES:
        raise ResourceLimitError(
            f"{format_count(resample_count, 'resample')} of {utility_count:,} expected utilities exceed the limit of "
            f"{MAX_RESAMPLED_UTILITIES:,} in total. Reduce {format_parameter('resamples')}, "
            f"{format_parameter('columns')} or the number of decisions."
        )


def _evaluate_replicates(
    problem: DecisionProblem, graph: Graph, evidence: Evidence, names: Sequence[str], resample_count: int
) -> DecisionEvaluation:
    batches = []
    for model in _fit_replicates(problem, graph, resample_count):
        try:
            batches.append(evaluate_decisions(problem, model, evidence, names))
        except ZeroProbabilityEvidenceError:
            continue  # Rare evidence can be absent from a resample.
    if not batches:
        raise ZeroProbabilityEvidenceError("The evidence occurs in no resample.")
    return DecisionEvaluation(
        _concatenate_bounds(batch.utilities for batch in batches),
        {name: _concatenate_bounds(batch.vpi[name] for batch in batches) for name in names},
        {name: np.concatenate([batch.conditional_utilities[name] for batch in batches]) for name in names},
        {name: np.concatenate([batch.probabilities[name] for batch in batches]) for name in names},
    )


def _concatenate_bounds(tables: Iterable[UtilityBounds]) -> UtilityBounds:
    lower_bounds, upper_bounds = zip(*tables, strict=True)
    return UtilityBounds(np.concatenate(lower_bounds), np.concatenate(upper_bounds))


def _fit_replicates(problem: DecisionProblem, graph: Graph, resample_count: int) -> Iterator[CausalModel]:
    """Yield the models of the resamples. A Bayesian network holds a batch of them along its replicate axis."""
    source, model, rng = problem.source, problem.source.fit_model(graph), np.random.default_rng(problem.seed)
    if not isinstance(model, BayesianNetwork):
        yield from (source.fit_model(graph, counts) for counts in iter_replicates(source.counts, resample_count, rng))
        return
    batch_size = max(int(_CELLS_PER_BATCH / _count_replicate_cells(problem, model)), 1)
    for start in range(0, resample_count, batch_size):
        size = min(batch_size, resample_count - start)
        yield fit_bootstrap_network(source.counts, model.graph, source.fit_options.pseudo_count, size, rng)


def _count_replicate_cells(problem: DecisionProblem, model: CausalModel) -> float:
    if not isinstance(model, BayesianNetwork):
        return inf
    return max(count_single_pass_cells(problem, model, {}, problem.get_observable_variables()), 1)


def _compute_lower_percentile(values: Array) -> float:
    return float(_compute_quantile(values.ravel(), _TAIL_PROBABILITY))


def _compute_upper_percentile(values: Array) -> float:
    return float(_compute_quantile(values.ravel(), 1 - _TAIL_PROBABILITY))


def _compute_quantile(values: Array, probability: float) -> Array:
    """Return the nearest-rank quantile along axis 0, ignoring NaN. Unlike `np.nanquantile`, it never warns."""
    ranks = np.rint(probability * np.maximum((~np.isnan(values)).sum(axis=0, keepdims=True) - 1, 0)).astype(np.intp)
    return np.asarray(np.take_along_axis(np.sort(values, axis=0), ranks, axis=0)[0])
