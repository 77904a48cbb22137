"""The posterior of circuit nodes as weighted outcomes: from a twin network, in closed form, or by sampling."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from causal.exceptions import ResourceLimitError, ZeroProbabilityEvidenceError
from causal.factors.factor import Array
from causal.inference.forward_sampling import SAMPLES_PER_BATCH
from causal.scm.abduction import EvidenceGroup, build_impossible_error, format_constraints
from causal.scm.compilation import NetworkCompiler
from causal.scm.computation_graph import NodeValues, select_rows
from causal.scm.discretization import discretize_noise
from causal.scm.distributions import Normal
from causal.scm.importance_sampling import ImportanceSampler, WeightedSamples
from causal.scm.linear_gaussian import GaussianPosterior, is_linear
from causal.scm.parallel_worlds import EvidenceConstraint, ParallelWorlds

MAX_PROPOSALS_PER_SAMPLE = 30

_ENTRIES_PER_BATCH = 2**23
_ZERO_PROBABILITY_REASON = "the equations give it probability 0"


class WeightedOutcomes(NamedTuple):
    """`values` has a row for each node and a column for each outcome. The `weights` sum to 1."""

    values: Array
    weights: Array
    is_sampled: bool = False


def compute_exact_outcomes(
    worlds: ParallelWorlds, outputs: Sequence[int], groups: Sequence[EvidenceGroup]
) -> WeightedOutcomes | None:
    """Return outcomes with the exact distribution of discrete `outputs` and the exact mean of the others, or None."""
    constraints = [constraint for group in groups for constraint in group.constraints]
    gaussian_outcomes = _compute_gaussian_outcomes(worlds, outputs, constraints)
    return gaussian_outcomes or next(iter_network_outcomes(worlds, [outputs], constraints), None)


def build_twin_network(
    worlds: ParallelWorlds,
    outputs: Iterable[int],
    constraints: Sequence[EvidenceConstraint],
    columns: NodeValues | None = None,
) -> tuple[NetworkCompiler, dict[str, int]] | None:
    """Return the compiled network, and `constraints` as evidence in it. Return None if the noise is not discrete."""
    if any(map(worlds.is_continuous_equality, constraints)):
        return None
    tests = {constraint.test_node for constraint in constraints}
    if (noise := discretize_noise(worlds, outputs := tests.union(outputs), columns)) is None:
        return None
    twin, evidence = NetworkCompiler(worlds, outputs, noise, tests, columns), {}
    for constraint in constraints:
        [name], states = twin.value_factors[constraint.test_node]
        if 1 not in states:
            raise build_impossible_error(worlds, [constraint], _ZERO_PROBABILITY_REASON)
        evidence[name] = int(np.argmax(states == 1))
    return twin, evidence


def iter_network_outcomes(
    worlds: ParallelWorlds, queries: Sequence[Sequence[int]], constraints: Sequence[EvidenceConstraint]
) -> Iterator[WeightedOutcomes]:
    """Yield the outcomes of each list of nodes in `queries`, from one twin network. Yield none if there is none."""
    if (compiled := build_twin_network(worlds, [node for query in queries for node in query], constraints)) is None:
        return
    twin, evidence = compiled
    for query in queries:
        factors = [twin.value_factors[node] for node in query]
        try:
            posterior = twin.network.compute_posterior([name for f in factors for name in f.variables], evidence)
        except ZeroProbabilityEvidenceError:
            raise build_impossible_error(worlds, constraints, _ZERO_PROBABILITY_REASON) from None
        for node in query:
            twin.check_defined(node, evidence)
        joint, support = posterior.lower, posterior.lower > 0
        aligned = [factor.reduce(posterior.assignment).align_axes(posterior.variables) for factor in factors]
        values = [np.broadcast_to(array, support.shape)[support] for array in aligned]
        yield WeightedOutcomes(np.reshape(values, (len(query), support.sum())), joint[support] / joint.sum())


def _compute_gaussian_outcomes(
    worlds: ParallelWorlds, outputs: Sequence[int], constraints: Sequence[EvidenceConstraint]
) -> WeightedOutcomes | None:
    noise = worlds.find_noise_ancestors([*outputs, *(constraint.test_node for constraint in constraints)])
    if not all(isinstance(worlds.get_distribution(node), Normal) for node in noise):
        return None
    linear = [constraint for constraint in constraints if is_linear(worlds, constraint)]
    others = [constraint for constraint in constraints if constraint not in linear]
    if any(map(worlds.is_continuous_equality, others)):
        return None
    tests = [constraint.test_node for constraint in others]
    if (quadrature := GaussianPosterior(worlds, linear, noise).build_quadrature([*outputs, *tests])) is None:
        return None
    points, weights = quadrature
    for result in worlds.evaluate_nodes(tests, points).values():
        weights = weights * (result == 1)
    if not weights.any():
        raise build_impossible_error(worlds, constraints, _ZERO_PROBABILITY_REASON + ", or one that underflows")
    support = weights > 0
    values = _evaluate_outputs(worlds, outputs, select_rows(points, support), int(support.sum()))
    return WeightedOutcomes(values, weights[support] / weights.sum())


def sample_outcomes(
    worlds: ParallelWorlds,
    outputs: Sequence[int],
    groups: Sequence[EvidenceGroup],
    samples: int,
    rng: np.random.Generator,
) -> WeightedOutcomes:
    """Return up to `samples` posterior samples. Groups are sampled separately, so acceptance rates do not multiply."""
    samplers = [ImportanceSampler(worlds, group) for group in groups]
    unconstrained = sorted(set(worlds.find_noise_ancestors(outputs)).difference(*(group.noise for group in groups)))
    value_batches, log_weight_batches, count_batches = [], [], []
    batch_size = _compute_batch_size(worlds)
    for start in range(0, samples, batch_size):
        size = min(batch_size, samples - start)
        accepted = [_draw_accepted_samples(sampler, size, rng) for sampler in samplers]
        size = min([size, *(len(block.log_weights) for block in accepted)])
        accepted = [block.select_rows(slice(size)) for block in accepted]
        noise = {node: worlds.get_distribution(node).draw_samples(size, rng) for node in unconstrained}
        noise |= {node: values for block in accepted for node, values in block.noise.items()}
        value_batches.append(_evaluate_outputs(worlds, outputs, noise, size))
        log_weight_batches.append(sum((block.log_weights for block in accepted), np.zeros(size)))
        count_batches.append(sum((block.density_counts for block in accepted), np.zeros(size)))
    density_counts = np.concatenate(count_batches)
    if not len(density_counts):
        raise _build_rejection_error([constraint for group in groups for constraint in group.constraints])
    is_dominant = density_counts == density_counts.min()
    log_weights = np.concatenate(log_weight_batches)[is_dominant]
    weights = np.exp(log_weights - log_weights.max())
    values = np.concatenate(value_batches, axis=1)[:, is_dominant]
    return WeightedOutcomes(values, weights / weights.sum(), is_sampled=True)


def check_possible(worlds: ParallelWorlds, group: EvidenceGroup, rng: np.random.Generator) -> None:
    """Raise ZeroProbabilityEvidenceError unless `group` is satisfiable, as shown exactly or by one accepted sample."""
    with suppress(ResourceLimitError):
        if compute_exact_outcomes(worlds, [], [group]):
            return
    sampler = ImportanceSampler(worlds, group)
    if not any(
        len(sampler.draw_samples(size, rng, overdispersed).log_weights)
        for size in (256, *[_compute_batch_size(worlds)] * 8)
        for overdispersed in (False, True)
    ):
        raise _build_rejection_error(group.constraints)


def _compute_batch_size(worlds: ParallelWorlds) -> int:
    return min(SAMPLES_PER_BATCH, _ENTRIES_PER_BATCH // max(len(worlds.system.noise), 1))


def _draw_accepted_samples(sampler: ImportanceSampler, size: int, rng: np.random.Generator) -> WeightedSamples:
    """Draw batches of `size` proposals until `size` are accepted, or for `MAX_PROPOSALS_PER_SAMPLE` batches."""
    batches = [sampler.draw_samples(size, rng)]
    while len(batches) < MAX_PROPOSALS_PER_SAMPLE and sum(len(batch.log_weights) for batch in batches) < size:
        batches.append(sampler.draw_samples(size, rng))
    noise_batches, log_weights, density_counts = zip(*batches, strict=True)
    noise = {node: np.concatenate([batch[node] for batch in noise_batches]) for node in noise_batches[0]}
    return WeightedSamples(noise, np.concatenate(log_weights), np.concatenate(density_counts))


def _evaluate_outputs(worlds: ParallelWorlds, outputs: Sequence[int], noise: NodeValues, size: int) -> Array:
    values = worlds.evaluate_finite(outputs, noise)
    return np.reshape([np.broadcast_to(values[node], size) for node in outputs], (len(outputs), size))


def _build_rejection_error(constraints: Sequence[EvidenceConstraint]) -> ZeroProbabilityEvidenceError:
    return ZeroProbabilityEvidenceError(
        f"No sample of the noise satisfies the evidence {format_constraints(constraints)}: it is impossible, or too "
        "rare to sample. Correct or remove an observation."
    )
