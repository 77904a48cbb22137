"""Inference in an SCM, at any level of the causal hierarchy, by abduction, action and prediction.

All the worlds of a query are added to one circuit, the evidence gives a posterior over the noise, and the target is
averaged over that posterior. By linearity of expectation, each term of a sum is averaged by whichever exact method
applies to it. The whole target is sampled only if some term has none.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import (
    InvalidParameterError,
    NotIdentifiableError,
    ResourceLimitError,
    check_integer,
    check_known,
)
from causal.factors.factor import Array
from causal.scm.abduction import Abduction
from causal.scm.affine import compute_affine_form
from causal.scm.compilation import factorize_values
from causal.scm.linear_gaussian import GaussianPosterior, is_gaussian
from causal.scm.model import StructuralModel
from causal.scm.parallel_worlds import ParallelWorlds
from causal.scm.weighted_outcomes import (
    WeightedOutcomes,
    check_possible,
    compute_exact_outcomes,
    iter_network_outcomes,
    sample_outcomes,
)
from causal.syntax.query_parser import Event, ParsedQuery, parse_query

DEFAULT_SAMPLES = 100_000
MAX_SAMPLES = 20_000_000
MAX_DISTRIBUTION_SIZE = 10_000
MIN_EFFECTIVE_SAMPLES = 30

NoiseMoments = Mapping[str, tuple[float, float]]
"""The posterior mean and standard deviation of noise terms, by name."""

_EXACT_METHODS, _SAMPLING_METHODS = ("exact", "enumerate"), ("rejection", "weighting")


@dataclass(frozen=True)
class SCMEstimate:
    """A `value`, or a `distribution` over tuples of values. Only a sampled estimate has a `standard_error`."""

    value: float = math.nan
    standard_error: float | None = None
    effective_samples: float | None = None
    distribution: Mapping[tuple[float, ...], float] | None = None


def evaluate_query(model: StructuralModel, query: str | ParsedQuery, **options: Any) -> SCMEstimate:
    """Return the estimate for `query`. `options` are the `method`, `samples` and `seed` of `SCMInference`.

    >>> model = StructuralModel("U ~ bernoulli(0.6); N ~ bernoulli(0.1); A = U or N; B = U; Dead = A or B")
    >>> round(evaluate_query(model, "P(Dead[A=0]=0 | Dead=1)").value, 9)
    0.0625
    """
    return SCMInference(model, parse_query(query), **options).compute_result()


def evaluate_contrast(
    model: StructuralModel, first: Event, second: Event, evidence: Iterable[Event] = (), **options: Any
) -> SCMEstimate:
    """Return E[first - second | evidence]. Both use the same noise samples, which reduces the Monte Carlo error."""
    inference = SCMInference(model, ParsedQuery((first, second), tuple(evidence)), **options)
    return inference.compute_expectation(inference.worlds.add_operation("-", *inference.targets))


class SCMInference:
    """One query on one model. `targets` are the circuit nodes of its targets, with the recovered noise substituted."""

    def __init__(
        self,
        model: StructuralModel,
        query: ParsedQuery,
        method: str | None = None,
        samples: int | None = None,
        seed: int | None = None,
    ) -> None:
        query.require_states()
        check_known([method] if method else [], _EXACT_METHODS + _SAMPLING_METHODS, "structural-model method")
        self.samples = DEFAULT_SAMPLES if samples is None else samples
        check_integer(self.samples, "samples", maximum=MAX_SAMPLES)
        check_integer(seed or 0, "seed", minimum=0)
        self.model, self.query, self.method, self.rng = model, query, method, np.random.default_rng(seed or 0)
        self.worlds = worlds = ParallelWorlds(model.system, query.intervened_names)
        constraints = worlds.add_evidence([self.apply_interventions(event) for event in query.evidence])
        targets = [worlds.add_event(self.apply_interventions(event)) for event in query.targets]
        self.abduction = Abduction(worlds, constraints)
        new_nodes = worlds.substitute_sources(targets, self.abduction.recovered)
        self.targets = [new_nodes[node] for node in targets]
        self._unchecked_groups = self.abduction.groups

    def apply_interventions(self, event: Event) -> Event:
        """Return `event` under the query's `do(...)`. The interventions in its own brackets take precedence."""
        interventions = {intervention.name: str(intervention.state) for intervention in self.query.interventions}
        return replace(event, world=tuple(sorted((interventions | dict(event.world)).items())))

    def compute_result(self) -> SCMEstimate:
        """Return the expectation, the probability or the distribution that the query denotes."""
        if self.query.is_expectation:
            return self.compute_expectation(self.targets[0])
        worlds, targets = self.worlds, list(zip(self.query.targets, self.targets, strict=True))
        events = [node for target, node in targets if target.state is not None]
        indicator = reduce(lambda a, b: worlds.add_operation("and", a, b), events) if events else worlds.add_constant(1)
        variables = {target: node for target, node in targets if target.state is None}
        return self._compute_distribution(variables, indicator) if variables else self.compute_expectation(indicator)

    def compute_expectation(self, node: int) -> SCMEstimate:
        """Return the posterior expectation of the circuit node `node`."""
        may_be_exact = self.method not in _SAMPLING_METHODS or node in self.worlds.constants
        value = self._compute_exact_expectation(node) if may_be_exact else None
        self._check_evidence()
        if value is not None:
            return SCMEstimate(value)
        (values,), weights, _ = self._sample_outcomes([node])
        if node in self.worlds.continuous_nodes and self._may_be_heavy_tailed(node):
            _check_tail_index(values * weights)
        return _estimate_mean(values, weights, is_discrete=node not in self.worlds.continuous_nodes)

    def compute_noise_moments(self, max_discrete_terms: float = math.inf) -> NoiseMoments:
        """Return the posterior moments of each noise term for which they can be computed exactly.

        A discrete term costs one query, so a group with more than `max_discrete_terms` of them is skipped.
        """
        worlds = self.worlds
        moments = {node: (value, 0.0) for node, value in self.abduction.recovered.items()}
        for constraints, noise in self.abduction.groups:
            discrete = [node for node in noise if node not in worlds.continuous_nodes]
            if is_gaussian(worlds, constraints, noise):
                posterior = GaussianPosterior(worlds, constraints, noise)
                moments |= zip(noise, zip(posterior.mean.tolist(), posterior.sd.tolist(), strict=True), strict=True)
            elif 0 < len(discrete) <= max_discrete_terms:
                with suppress(ResourceLimitError):
                    marginals = iter_network_outcomes(worlds, [[node] for node in discrete], constraints)
                    for node, ((values,), weights, _) in zip(discrete, marginals, strict=False):
                        moments[node] = (mean := float(values @ weights), math.sqrt((values - mean) ** 2 @ weights))
        by_name = {worlds.nodes[node].label: pair for node, pair in moments.items()}
        return {name: by_name[name] for name in self.model.noise if name in by_name}

    def _compute_exact_expectation(self, output: int) -> float | None:
        worlds = self.worlds
        total, weights = compute_affine_form(worlds, output)
        noise = {node for node in weights if worlds.nodes[node].operation == "noise"}
        unconstrained = {node for node in noise if not self.abduction.find_relevant_groups([node])}
        total += math.fsum(weights.pop(node) * worlds.get_distribution(node).mean for node in sorted(unconstrained))
        # Continuous noise terms are averaged jointly, since they share one Gaussian posterior.
        continuous = sorted((noise - unconstrained) & worlds.continuous_nodes)
        for nodes in [[node] for node in weights if node not in continuous] + ([continuous] if continuous else []):
            if (outcomes := self._compute_exact_outcomes(nodes)) is None:
                return None
            total += float(np.array([weights[node] for node in nodes]) @ outcomes.values @ outcomes.weights)
        return total

    def _compute_distribution(self, variables: Mapping[Event, int], indicator: int) -> SCMEstimate:
        """Return the joint distribution of `variables` and the event whose node is `indicator`."""
        for variable, node in variables.items():
            if node in self.worlds.continuous_nodes:
                raise InvalidParameterError(
                    f"{variable} is continuous, so it has no list of states. Query E[{variable}] or P({variable}>0)."
                )
        outputs = [*variables.values(), indicator]
        outcomes = None if self.method in _SAMPLING_METHODS else self._compute_exact_outcomes(outputs)
        self._check_evidence()
        values, weights, is_sampled = outcomes or self._sample_outcomes(outputs)
        merged_values = np.array([states[codes] for states, codes in map(factorize_values, values[:-1])])
        support, codes = np.unique(merged_values, axis=1, return_inverse=True)
        if support.shape[1] > MAX_DISTRIBUTION_SIZE:
            raise ResourceLimitError(
                f"The distribution has more than {MAX_DISTRIBUTION_SIZE:,} states. Query a mean or a range."
            )
        probabilities = np.bincount(codes.ravel(), weights * values[-1])
        distribution = dict(zip(map(tuple, support.T.tolist()), probabilities.tolist(), strict=True))
        if not is_sampled:
            return SCMEstimate(distribution=distribution)
        squared_weights = np.bincount(codes.ravel(), weights**2 * values[-1])
        variances = squared_weights * (1 - 2 * probabilities) + probabilities**2 * (weights @ weights)
        effective_size = _compute_effective_sample_size(weights)
        standard_error = max(math.sqrt(max(variances.max(), 0)), 1 / effective_size)
        return SCMEstimate(math.nan, standard_error, effective_size, distribution)

    def _compute_exact_outcomes(self, outputs: Sequence[int]) -> WeightedOutcomes | None:
        groups = self.abduction.find_relevant_groups(outputs)
        try:
            outcomes = compute_exact_outcomes(self.worlds, outputs, groups)
        except ResourceLimitError:
            if self.method in _EXACT_METHODS:
                raise
            return None
        if outcomes:
            self._unchecked_groups = [group for group in self._unchecked_groups if group not in groups]
        return outcomes

    def _check_evidence(self) -> None:
        """Raise an error for evidence of probability 0, even if the result does not depend on it."""
        for group in self._unchecked_groups:
            check_possible(self.worlds, group, self.rng)
        self._unchecked_groups = []

    def _sample_outcomes(self, outputs: Sequence[int]) -> WeightedOutcomes:
        if self.method in _EXACT_METHODS:
            raise InvalidParameterError(
                "This query has no exact answer: that requires discrete noise, linear equations with normal noise, or "
                f"evidence that determines the noise. Omit {format_parameter('method', self.method)} to sample it."
            )
        groups = self.abduction.find_relevant_groups(outputs)
        return sample_outcomes(self.worlds, outputs, groups, self.samples, self.rng)

    def _may_be_heavy_tailed(self, output: int) -> bool:
        continuous = self.worlds.continuous_nodes
        ancestors = [self.worlds.nodes[node] for node in self.worlds.find_ancestral_set([output]) if node in continuous]
        return any(
            operation in ("exp", "**") or (operation == "/" and operands[1] in continuous)
            for operation, operands, _ in ancestors
        )


def _estimate_mean(values: Array, weights: Array, is_discrete: bool) -> SCMEstimate:
    mean, effective_size = float(values @ weights), _compute_effective_sample_size(weights)
    with np.errstate(over="ignore"):
        standard_error = float(np.linalg.norm(weights * (values - mean)))
    # An event that occurs in no sample may still have a probability of about 1 / effective_size.
    min_error = 1 / effective_size if is_discrete and not np.ptp(values) else 0.0
    return SCMEstimate(mean, max(standard_error, min_error), effective_size)


def _compute_effective_sample_size(weights: Array) -> float:
    effective_size = 1 / float(weights @ weights)
    if effective_size < MIN_EFFECTIVE_SAMPLES - 1e-6:
        raise InvalidParameterError(
            f"The effective sample size is only {effective_size:.0f}, and a reliable standard error requires "
            f"{MIN_EFFECTIVE_SAMPLES}. Increase {format_parameter('samples')}, or remove an observation that is very "
            "unlikely under the model."
        )
    return effective_size


def _check_tail_index(values: Array) -> None:
    """Raise NotIdentifiableError if Hill's estimator finds a tail too heavy for the sample mean to converge."""
    magnitudes = np.sort(np.abs(values[values != 0]))
    tail = magnitudes[-int(math.sqrt(len(magnitudes))) - 1 :]
    if len(tail) > 20 and np.log(tail[1:] / tail[0]).mean() > 0.7:
        raise NotIdentifiableError(
            "The distribution is so heavy-tailed that the sample mean does not converge, and the expectation may not "
            "exist, as after a division by noise. Query a probability instead, as in P(Y>1)."
        )
