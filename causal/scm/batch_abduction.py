"""Two potential outcomes for many units at once, when the same variables are observed for all of them.

The units share one circuit, in which the observed values are columns. A discrete model becomes a twin network with a
node for the unit. Otherwise each unit's noise is recovered, and the rest is integrated out: by linear algebra if it is
normal, by enumeration if it has few assignments, or by rejection sampling from one shared set of samples.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from causal.exceptions import ResourceLimitError, ZeroProbabilityEvidenceError
from causal.factors.factor import Array, Factor
from causal.scm.abduction import EvidenceGroup, group_constraints, recover_noise
from causal.scm.affine import compute_affine_form
from causal.scm.compilation import UNIT_AXIS
from causal.scm.computation_graph import NodeValues, select_rows
from causal.scm.distributions import Categorical
from causal.scm.importance_sampling import draw_overdispersed
from causal.scm.inference import MIN_EFFECTIVE_SAMPLES
from causal.scm.linear_gaussian import GaussianPosterior, is_gaussian
from causal.scm.model import StructuralModel
from causal.scm.parallel_worlds import ParallelWorlds
from causal.scm.weighted_outcomes import build_twin_network
from causal.syntax.query_parser import Event

_MAX_UNITS_QUERIED_SEPARATELY = 200
"""Up to this many units get a query each in place of shared samples, because a query is often exact."""
_FEASIBILITY_ATTEMPTS = 200
_ENTRIES_PER_BATCH = 2**17
_UNITS_PER_NETWORK = 2**12


class BatchAbduction:
    """Computes the expectations of two `targets` for units in which the variables `observed_names` are observed."""

    def __init__(
        self, model: StructuralModel, targets: Sequence[Event], observed_names: Sequence[str], samples: int, seed: int
    ) -> None:
        self.worlds = worlds = ParallelWorlds(model.system, [name for target in targets for name, _ in target.world])
        self.model, self.samples, self.seed = model, samples, seed
        self.constraints = worlds.add_column_evidence(observed_names, model.continuous_variables)
        self.outputs = [worlds.add_event(target) for target in targets]
        self._relevant_noise = set(worlds.find_noise_ancestors(self.outputs))
        atoms = {node for output in self.outputs for node in compute_affine_form(worlds, output).weights}
        nonlinear_noise = worlds.find_noise_ancestors(atoms - self._relevant_noise)
        self._additive_noise = self._relevant_noise.difference(nonlinear_noise)

    def compute_outcomes(self, observed: Mapping[str, Array], unit_count: int) -> Array:
        """Return three rows: the two expectations, and the standard error of their difference.

        The column of a unit that needs a separate query contains NaN.
        """
        columns: NodeValues = {c.value_node: observed[c.event.name] for c in self.constraints}
        if columns and self.model.is_discrete:
            with suppress(ResourceLimitError):
                batches = _iter_slices(unit_count, _UNITS_PER_NETWORK)
                return np.hstack([self._compute_by_twin_network(select_rows(columns, rows)) for rows in batches])
        return self._compute_by_inversion(columns, unit_count)

    def _compute_by_twin_network(self, columns: NodeValues) -> Array:
        outcomes = np.zeros((3, len(next(iter(columns.values())))))
        try:
            compiled = build_twin_network(self.worlds, self.outputs, self.constraints, columns)
            assert compiled is not None
            twin, evidence = compiled
            factors = [twin.value_factors[output] for output in self.outputs]
            posteriors = [twin.network.compute_posterior([UNIT_AXIS, *f.variables], evidence) for f in factors]
        except ZeroProbabilityEvidenceError:
            return outcomes + np.nan
        for row, (factor, posterior) in enumerate(zip(factors, posteriors, strict=True)):
            aligned = factor.reduce(posterior.assignment).align_axes(posterior.variables)
            values = Factor(posterior.variables, np.where(posterior.lower > 0, aligned, 0))
            outcomes[row] = posterior.compute_expectation(values, by=[UNIT_AXIS]).lower
        return outcomes

    def _compute_by_inversion(self, columns: NodeValues, unit_count: int) -> Array:
        worlds, outcomes = self.worlds, np.full((3, unit_count), np.nan)
        recovered, constraints = recover_noise(worlds, self.constraints, columns)
        for noise_values in recovered.values():
            # Split the units by whether this noise term is determined.
            if (is_undetermined := np.isnan(noise_values)).any():
                for rows in (is_undetermined, ~is_undetermined):
                    outcomes[:, rows] = self._compute_by_inversion(select_rows(columns, rows), int(rows.sum()))
                return outcomes
        known, is_valid, conditioned_groups = columns | recovered, np.ones(unit_count, bool), []
        means = {node: worlds.get_distribution(node).mean for node in self._additive_noise}
        for group in group_constraints(worlds, constraints, known):
            if group.noise and is_gaussian(worlds, *group, known):
                posterior = GaussianPosterior(worlds, *group, known)
                is_additive = self._relevant_noise.intersection(group.noise) <= self._additive_noise
                is_valid &= ~posterior.is_inconsistent.any(axis=-1) & is_additive
                means |= dict(zip(group.noise, posterior.mean.T, strict=True))
            else:
                is_valid &= self._find_feasible_units(group, known, unit_count)
                if not self._relevant_noise.isdisjoint(group.noise):
                    conditioned_groups.append(group)
        # By linearity of expectation, additive noise can be replaced by its mean.
        conditioned_noise = {node for group in conditioned_groups for node in group.noise}
        known = {node: mean for node, mean in means.items() if node not in conditioned_noise} | known
        unknown = sorted((self._relevant_noise | conditioned_noise).difference(known))
        if not unknown:
            values = worlds.evaluate_nodes(self.outputs, known)
            outcomes[0], outcomes[1] = values[self.outputs[0]], values[self.outputs[1]]
            outcomes[2] = np.where(is_valid, 0, np.nan)
        elif is_valid.any():
            valid_known, valid_count = select_rows(known, is_valid), int(is_valid.sum())
            outcomes[:, is_valid] = self._compute_by_rejection(conditioned_groups, unknown, valid_known, valid_count)
        return outcomes

    def _find_feasible_units(self, group: EvidenceGroup, known: NodeValues, unit_count: int) -> Any:
        """Return a mask of the units for which a random search finds noise that satisfies `group`."""
        worlds, rng = self.worlds, np.random.default_rng(self.seed)
        pending, tests = np.arange(unit_count), [constraint.test_node for constraint in group.constraints]
        inputs = {node: known[node] for node in worlds.find_ancestral_set(tests) if node in known}
        candidates = {
            node: rng.permutation(draw_overdispersed(worlds.get_distribution(node), _FEASIBILITY_ATTEMPTS, rng))
            for node in group.noise
        }
        for attempt in range(_FEASIBILITY_ATTEMPTS if group.noise else 1):
            results = worlds.evaluate_nodes(tests, select_rows(inputs, pending) | select_rows(candidates, attempt))
            pending = pending[~reduce(np.logical_and, [result == 1 for result in results.values()])]
            if not len(pending):
                break
        return np.bincount(pending, minlength=unit_count) == 0

    def _compute_by_rejection(
        self, groups: Sequence[EvidenceGroup], noise: Sequence[int], known: NodeValues, unit_count: int
    ) -> Array:
        """Average over the shared assignments of `noise` that satisfy each unit's constraints."""
        worlds, outcomes = self.worlds, np.full((3, unit_count), np.nan)
        assignments, probabilities = self._generate_assignments(noise)
        if probabilities is None and unit_count <= _MAX_UNITS_QUERIED_SEPARATELY:
            return outcomes
        weights = np.ones(self.samples) if probabilities is None else probabilities
        tests = [constraint.test_node for group in groups for constraint in group.constraints]
        for rows in _iter_slices(unit_count, max(_ENTRIES_PER_BATCH // len(weights), 1)):
            values = worlds.evaluate_nodes([*self.outputs, *tests], select_rows(known, rows) | assignments)
            is_accepted = np.ones((len(weights), outcomes[0, rows].size), bool)
            for test in tests:
                is_accepted &= values[test] == 1
            first, second = (np.where(is_accepted, values[output], 0) for output in self.outputs)
            with np.errstate(all="ignore"):
                mass = weights @ is_accepted
                outcomes[:, rows] = weights @ first / mass, weights @ second / mass, 0 * mass
                if probabilities is None:
                    residuals = (first - second - (outcomes[0, rows] - outcomes[1, rows])) * is_accepted
                    is_discrete = worlds.continuous_nodes.isdisjoint(self.outputs)
                    standard_error = np.maximum(np.linalg.norm(residuals, axis=0), is_discrete) / mass
                    outcomes[2, rows] = np.where(mass < MIN_EFFECTIVE_SAMPLES, np.nan, standard_error)
        return outcomes

    def _generate_assignments(self, noise: Sequence[int]) -> tuple[NodeValues, Array | None]:
        """Return all assignments of `noise` with their probabilities or, if they exceed `samples`, samples and None."""
        distributions = {node: self.worlds.get_distribution(node) for node in noise}
        marginals = [np.array(d.probabilities) for d in distributions.values() if isinstance(d, Categorical)]
        if len(marginals) < len(distributions) or prod(map(len, marginals)) > self.samples:
            rng = np.random.default_rng(self.seed)
            return {node: d.draw_samples(self.samples, rng)[:, None] for node, d in distributions.items()}, None
        joint = reduce(np.multiply.outer, marginals)
        states = np.array(np.nonzero(joint), float)
        return dict(zip(noise, states[:, :, None], strict=True)), joint[joint > 0]


def _iter_slices(length: int, batch_size: int) -> Iterator[slice]:
    return (slice(start, start + batch_size) for start in range(0, length, batch_size))
