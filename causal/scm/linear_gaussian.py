"""The posterior of normal noise given linear equalities, which is normal too.

In standardized coordinates the prior is isotropic, and each observation is a hyperplane. The posterior is the prior
restricted to their intersection, centred on the minimum-norm solution. An SVD handles redundant observations, which add
no rank, and inconsistent ones, which leave a residual.
"""

import math
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from causal.factors.factor import Array
from causal.scm.affine import AffineForm, compute_affine_form, evaluate_affine_form
from causal.scm.computation_graph import NodeValues
from causal.scm.discretization import iter_thresholded_nodes
from causal.scm.distributions import Normal, Uniform
from causal.scm.parallel_worlds import EvidenceConstraint, ParallelWorlds

_RANK_TOLERANCE = 1e-11
_STANDARD_NORMAL = Normal(0, 1)


class GaussianPosterior:
    """The posterior of `noise` given linear `constraints`. Uniform noise is approximated by a moment-matched normal.

    Every other source of the constraints must be in `known`. If that holds arrays, `mean` has a row for each unit.
    """

    def __init__(
        self,
        worlds: ParallelWorlds,
        constraints: Sequence[EvidenceConstraint],
        noise: Sequence[int],
        known: NodeValues | None = None,
    ) -> None:
        self.worlds, self.noise, count = worlds, list(noise), len(constraints)
        priors = [worlds.get_distribution(node) for node in noise]
        prior_mean, self._prior_sd = np.array([p.mean for p in priors]), np.array([p.sd for p in priors])
        known = {**(known or {}), **dict(zip(noise, prior_mean, strict=True))}
        forms = [compute_affine_form(worlds, constraint.node) for constraint in constraints]
        gradients = self._compute_gradients(forms)
        norms = np.linalg.norm(gradients, axis=1)
        norms[norms == 0] = 1
        observed = [worlds.evaluate_node(constraint.value_node, known) for constraint in constraints]
        predicted = [evaluate_affine_form(worlds, form, known) for form in forms]
        scaled = np.stack(np.broadcast_arrays(*observed, *predicted, 0.0), axis=-1)[..., :-1] / np.tile(norms, 2)
        innovations = scaled[..., :count] - scaled[..., count:]
        left, singular_values, right = np.linalg.svd(gradients / norms[:, None], full_matrices=False)
        is_nonzero = singular_values > _RANK_TOLERANCE
        self._row_space = right[is_nonzero]
        coordinates = innovations @ left[:, is_nonzero]
        self.mean: Array = prior_mean + (coordinates / singular_values[is_nonzero]) @ self._row_space * self._prior_sd
        residuals = innovations - coordinates @ left[:, is_nonzero].T
        self.is_inconsistent = np.abs(residuals) > 1e-9 * np.abs(scaled).max(-1, keepdims=True, initial=0)
        """For each constraint, whether it belongs to a contradictory subset."""

    @property
    def sd(self) -> Array:
        projection = self._project_on_null_space(np.eye(len(self.noise)))
        return np.asarray(np.linalg.norm(projection, axis=1) * self._prior_sd)

    def draw_samples(self, size: int, rng: np.random.Generator) -> tuple[NodeValues, Any]:
        """Return noise that satisfies the constraints, and the log importance weights that correct uniform terms."""
        standardized = rng.standard_normal((len(self.noise), size))
        standardized -= self._row_space.T @ (self._row_space @ standardized)
        samples = dict(zip(self.noise, self.mean[:, None] + standardized * self._prior_sd[:, None], strict=True))
        log_weights: Any = 0.0
        for node, values in samples.items():
            if isinstance(prior := self.worlds.get_distribution(node), Uniform):
                proposal = Normal(prior.mean, prior.sd)
                log_weights += prior.compute_log_density(values) - proposal.compute_log_density(values)
        return samples, log_weights

    def build_quadrature(self, outputs: Collection[int]) -> tuple[NodeValues, Array] | None:
        """Return noise values and weights that give the exact mean of each of `outputs`, or None if there are none.

        They exist if all thresholded quantities vary along one direction. That line is split at the thresholds, and
        each interval is represented by its conditional mean.
        """
        worlds = self.worlds
        forms = [compute_affine_form(worlds, margin) for margin in iter_thresholded_nodes(worlds, outputs)]
        if not all(self._is_linear(form) for form in forms):
            return None
        if not all(self._is_linear(compute_affine_form(worlds, n)) for n in outputs if n in worlds.continuous_nodes):
            return None
        gradients = self._project_on_null_space(self._compute_gradients(forms))
        norms = np.linalg.norm(gradients, axis=1)
        direction = gradients[norms.argmax()] / norms.max() if norms.any() else np.zeros(len(self.noise))
        slopes = gradients @ direction
        if (np.linalg.norm(gradients - np.outer(slopes, direction), axis=1) > _RANK_TOLERANCE * norms).any():
            return None
        means = dict(zip(self.noise, self.mean, strict=True))
        thresholds = {
            round(-float(evaluate_affine_form(worlds, form, means) / slope), 13)
            for form, slope in zip(forms, slopes, strict=True)
            if slope
        }
        intervals = list(pairwise([-math.inf, *sorted(thresholds), math.inf]))
        weights = np.array([_STANDARD_NORMAL.compute_interval_probability(*interval) for interval in intervals])
        (lower, upper), weights = np.array(intervals)[weights > 1e-300].T, weights[weights > 1e-300]
        lower_density, upper_density = (np.exp(_STANDARD_NORMAL.compute_log_density(end)) for end in (lower, upper))
        conditional_means = np.clip((lower_density - upper_density) / weights, lower, upper)
        points = self.mean[:, None] + np.outer(direction * self._prior_sd, conditional_means)
        return dict(zip(self.noise, points, strict=True)), weights

    def _is_linear(self, form: AffineForm) -> bool:
        return form.weights.keys() <= set(self.noise)

    def _compute_gradients(self, forms: Sequence[AffineForm]) -> Array:
        """Return a row for each of `forms`: its gradient with respect to the standardized noise."""
        rows = [self._prior_sd * [form.weights.get(node, 0.0) for node in self.noise] for form in forms]
        return np.array(rows).reshape(len(forms), len(self.noise))

    def _project_on_null_space(self, vectors: Array) -> Array:
        """Return the component of each row of `vectors` that the constraints leave free."""
        projected = vectors - vectors @ self._row_space.T @ self._row_space
        is_nonzero = np.linalg.norm(projected, axis=1) > _RANK_TOLERANCE * np.linalg.norm(vectors, axis=1)
        return np.where(is_nonzero[:, None], projected, 0.0)


def is_linear(worlds: ParallelWorlds, constraint: EvidenceConstraint, known: Collection[int] = ()) -> bool:
    """Return whether `constraint` is an equality that is linear in continuous noise, once `known` noise is fixed."""
    if not worlds.is_continuous_equality(constraint):
        return False
    atoms = compute_affine_form(worlds, constraint.node).weights
    additive = {node for node in atoms if worlds.nodes[node].operation == "noise" and node in worlds.continuous_nodes}
    return all(node in known for node in worlds.find_noise_ancestors(atoms.keys() - additive))


def is_gaussian(
    worlds: ParallelWorlds, constraints: Sequence[EvidenceConstraint], noise: Sequence[int], known: Collection[int] = ()
) -> bool:
    """Return whether `GaussianPosterior` is the exact posterior of `noise` given `constraints`."""
    is_normal = all(isinstance(worlds.get_distribution(node), Normal) for node in noise)
    return is_normal and all(is_linear(worlds, constraint, known) for constraint in constraints)
