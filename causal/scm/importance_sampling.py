"""Importance sampling of the noise, given the evidence.

Discrete evidence and inequalities are handled by rejection. An observed continuous value has probability 0, so its
equation is solved for one noise term, the pivot, and the sample is weighted by the density of that solution. If the
equation has a point mass at the observed value, as `max(0, U)` has at 0, the samples on it carry a probability, which
dominates any density. So each sample also counts the densities in its weight (lexicographic likelihood weighting).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from causal.exceptions import NotIdentifiableError
from causal.factors.factor import Array
from causal.scm.abduction import EvidenceGroup, format_constraints
from causal.scm.affine import compute_affine_form
from causal.scm.computation_graph import NodeValues, select_rows
from causal.scm.distributions import Categorical, NoiseDistribution
from causal.scm.inversion import invert_equation
from causal.scm.linear_gaussian import GaussianPosterior, is_linear
from causal.scm.parallel_worlds import EvidenceConstraint, ParallelWorlds

MAX_PIVOTS = 32


class WeightedSamples(NamedTuple):
    """Samples of the noise. `density_counts` is the number of densities among the factors of each weight."""

    noise: NodeValues
    log_weights: Array
    density_counts: Array

    def select_rows(self, rows: Any) -> "WeightedSamples":
        return WeightedSamples(select_rows(self.noise, rows), self.log_weights[rows], self.density_counts[rows])


class ImportanceSampler:
    """Samples the noise of one group of constraints."""

    def __init__(self, worlds: ParallelWorlds, group: EvidenceGroup) -> None:
        self.worlds, self.noise = worlds, group.noise
        equalities = [constraint for constraint in group.constraints if worlds.is_continuous_equality(constraint)]
        self._tests = [constraint.test_node for constraint in group.constraints if constraint not in equalities]
        self._inverted: list[tuple[EvidenceConstraint, list[int]]] = []
        ancestors = {c: worlds.continuous_nodes.intersection(worlds.find_noise_ancestors([c.node])) for c in equalities}
        nonlinear = {constraint for constraint in equalities if not is_linear(worlds, constraint)}
        # A constraint with private noise, which no other depends on, can be solved after all the others.
        while nonlinear:
            for constraint in sorted(equalities, key=nonlinear.__contains__)[::-1]:
                others = [ancestors[other] for other in equalities if other != constraint]
                if private_noise := ancestors[constraint].difference(*others):
                    break
            else:
                raise _build_inversion_error(equalities)
            self._inverted.insert(0, (constraint, sorted(private_noise)))
            equalities.remove(constraint)
            nonlinear.discard(constraint)
        linear_noise = sorted(set().union(*(ancestors[constraint] for constraint in equalities)))
        self._linear_proposal = GaussianPosterior(worlds, equalities, linear_noise)

    def draw_samples(self, size: int, rng: np.random.Generator, overdispersed: bool = False) -> WeightedSamples:
        """Return the accepted samples among `size` proposals. `overdispersed` ones serve only to test feasibility."""
        noise, log_weights = self._linear_proposal.draw_samples(size, rng)
        for node in self.noise:
            if node not in noise:
                prior = self.worlds.get_distribution(node)
                noise[node] = draw_overdispersed(prior, size, rng) if overdispersed else prior.draw_samples(size, rng)
        samples = WeightedSamples(noise, np.zeros(size) + log_weights, np.zeros(size))
        with np.errstate(all="ignore"):
            for constraint, private_noise in self._inverted:
                self._satisfy_constraint(constraint, private_noise, samples, rng)
        is_accepted = samples.log_weights > -np.inf
        for result in self.worlds.evaluate_nodes(self._tests, noise).values():
            is_accepted &= result == 1
        min_count = samples.density_counts[is_accepted].min(initial=np.inf)
        return samples.select_rows(is_accepted & (samples.density_counts == min_count))

    def _satisfy_constraint(
        self,
        constraint: EvidenceConstraint,
        private_noise: list[int],
        samples: WeightedSamples,
        rng: np.random.Generator,
    ) -> None:
        """Solve for `private_noise` in `samples`, in place. One root is selected, in proportion to its density."""
        worlds, size = self.worlds, len(samples.log_weights)
        pivots, is_piecewise = self._select_pivots(constraint, private_noise)
        is_point_mass = np.zeros(size, bool)
        if is_piecewise:
            is_flat = ~self._is_sensitive(constraint, pivots, samples.noise)
            ancestors = worlds.find_noise_ancestors([constraint.node])
            shared_noise = [node for node in ancestors if node in worlds.continuous_nodes and node not in private_noise]
            if (is_flat & self._is_sensitive(constraint, shared_noise, samples.noise)).any():
                raise _build_inversion_error([constraint])
            is_point_mass = is_flat & (worlds.evaluate_node(constraint.test_node, samples.noise) == 1)
        proposal, log_total = dict(samples.noise), np.full(size, -np.inf)
        for index, pivot in enumerate(pivots):
            observed = worlds.constants[constraint.value_node]
            solution = invert_equation(worlds, constraint.node, observed, pivot, proposal)
            if np.any(solution.is_incomplete):
                raise _build_inversion_error([constraint])
            if np.any(solution.is_flat) and not is_point_mass.any():
                log_total[:] = -np.inf
                break
            prior: Any = worlds.get_distribution(pivot)
            for value, jacobian in solution.roots:
                # A solution that is sensitive to an earlier pivot was counted with that pivot.
                is_counted = is_point_mass | self._is_sensitive(constraint, pivots[:index], proposal | {pivot: value})
                log_density = prior.compute_log_density(value) + np.log(np.clip(jacobian, 1e-300, 1e300))
                log_density = np.where(is_counted | np.isnan(log_density), -np.inf, log_density)
                log_total = np.logaddexp(log_total, log_density)
                is_selected = np.log(rng.random(size)) < log_density - log_total
                for node in pivots:
                    new_value = value if node == pivot else proposal[node]
                    samples.noise[node] = np.where(is_selected, new_value, samples.noise[node])
        samples.log_weights[~is_point_mass] += log_total[~is_point_mass]
        samples.density_counts[~is_point_mass] += 1

    def _select_pivots(self, constraint: EvidenceConstraint, private_noise: list[int]) -> tuple[list[int], bool]:
        """Return the noise to solve for, and whether the equation is piecewise, so that every pivot must be tried."""
        worlds, continuous = self.worlds, self.worlds.continuous_nodes
        weights = compute_affine_form(worlds, constraint.node).weights
        nested_noise = worlds.find_noise_ancestors(atom for atom in weights if atom not in private_noise)
        if additive := [node for node in private_noise if node in weights and node not in nested_noise]:
            return [max(additive, key=lambda node: abs(weights[node]) * worlds.get_distribution(node).sd)], False
        ancestors = [worlds.nodes[node] for node in worlds.find_ancestral_set([constraint.node]) if node in continuous]
        inputs = dict.fromkeys(operand for ancestor in reversed(ancestors) for operand in ancestor.operands)
        nearest_first = [node for node in inputs if node in private_noise]
        for operation, operands, _ in ancestors:
            may_be_zero = any(node not in continuous and worlds.constants.get(node, 0) == 0 for node in operands)
            if operation in ("if", "min", "max") or (may_be_zero and operation in ("*", "/", "**")):
                if len(nearest_first) > MAX_PIVOTS:
                    raise _build_inversion_error([constraint])
                return nearest_first, True
        return nearest_first[:1], False

    def _is_sensitive(self, constraint: EvidenceConstraint, noise: Sequence[int], values: NodeValues) -> Any:
        """Return a mask of the samples in which a small perturbation of `noise` changes the observed variable."""
        if not noise:
            return np.False_
        perturbed = {
            node: values[node] + self.worlds.get_distribution(node).sd * 1e-6 * np.sqrt(index + 2)
            for index, node in enumerate(noise)
        }
        before, after = (self.worlds.evaluate_node(constraint.node, known) for known in (values, values | perturbed))
        return np.abs(after - before) > 0


def draw_overdispersed(distribution: NoiseDistribution, size: int, rng: np.random.Generator) -> Array:
    """Return values in the support: uniform over discrete states, and otherwise scaled up by factors from 1 to 100."""
    if isinstance(distribution, Categorical):
        return rng.choice(np.flatnonzero(distribution.probabilities), size).astype(float)
    values = distribution.draw_samples(size, rng)
    scaled = distribution.mean + (values - distribution.mean) * np.geomspace(1, 100, size)
    return np.where(distribution.is_in_support(scaled), scaled, values)


def _build_inversion_error(constraints: Sequence[EvidenceConstraint]) -> NotIdentifiableError:
    return NotIdentifiableError(
        f"The noise cannot be inferred from {format_constraints(constraints)}: the equation has no noise term of its "
        "own that can be solved for. Observe more of its parents, add noise to its equation, or condition on a range, "
        f"as in {constraints[0].event.name}>1."
    )
