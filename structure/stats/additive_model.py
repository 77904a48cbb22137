"""A penalized additive regression with pairwise interactions, with a linear or a logistic link.

Terms enter by score tests on the residuals. Each has a ridge penalty of its own, which maximizes the marginal
likelihood (MacKay, "Bayesian interpolation", 1992), so a term that explains only noise is shrunk to nothing. A column
with many levels is a random effect, fitted by backfitting, so the cost does not grow with the number of levels.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causal.factors.factor import Array
from structure.stats.basis_functions import Residuals, Term, propose_boxes, propose_interactions, propose_main_terms
from structure.stats.features import FeatureMatrix, Indices

_MAX_COLUMNS = 600
_ROWS_PER_COLUMN = 5
_MAX_NEWTON_STEPS = 12
_MAX_LINEAR_SWEEPS, _MAX_LOGISTIC_SWEEPS = 40, 2
_PENALTY_UPDATES = 8
_MIN_DEGREES_OF_FREEDOM = 0.05
_REQUIRED_LEVEL_PENALTY = 0.001
"""In rows: a confounder's levels are almost fixed effects, because shrinking them would leave confounding behind."""
_MAX_LOGIT = 12.0
_MAX_WORKING_RESIDUAL = 8.0
_GRAM_BATCH_SIZE = 4096


def compute_logistic(logits: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-logits.clip(-_MAX_LOGIT, _MAX_LOGIT))))


@dataclass(frozen=True, eq=False)
class AdditiveModel:
    """An intercept and the coefficients of each term, in decreasing order of the variance that it explains."""

    intercept: float
    coefficients: Mapping[Term, Array]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for term in self.coefficients for name in term.names))

    def predict(self, matrix: FeatureMatrix) -> Array:
        """Return the linear predictor: the mean, or its logit."""
        total = np.full(matrix.row_count, self.intercept)
        for term, values in self.coefficients.items():
            if term.kind == "levels":
                total += values.take(matrix.find_levels(term.names[0]))
            else:
                columns = term.evaluate(matrix)
                total += values.astype(columns.dtype) @ columns if len(values) > 1 else values[0] * columns[0]
        return total


def fit_additive_model(
    matrix: FeatureMatrix,
    target: Array,
    counts: Array,
    *,
    precision: Array | float = 1.0,
    logistic: bool = False,
    required: Collection[Term] = (),
    names: Sequence[str] | None = None,
    max_rounds: int = 7,
) -> tuple[AdditiveModel, Array]:
    """Select and fit the terms.

    Args:
        matrix: The features.
        target: The response; 0 or 1 if `logistic`.
        counts: How many observations each row stands for.
        precision: The inverse of each row's noise variance, up to a constant.
        logistic: Whether the link is the logit.
        required: Terms that are always kept, with little shrinkage.
        names: The features that further terms may use. By default, all.
        max_rounds: How many times terms are added.

    Returns:
        The model, and its linear predictor on the training rows.
    """
    names = list(matrix.features) if names is None else list(names)
    solver = _Solver(matrix, target, counts, counts * precision, logistic, frozenset(required))
    tried, threshold = set(required), 1.5 + 1.7 * np.log(max(len(names), 1))
    solver.add_terms(list(dict.fromkeys(required)))
    for round_index in range(max_rounds):
        residuals = solver.get_residuals()
        if residuals.squares.sum() <= 1e-12 * residuals.weights.sum():
            break
        terms = list(propose_main_terms(matrix, names, residuals, tried, threshold))
        if round_index > 1 or not terms:
            ranked = [name for name in dict.fromkeys([*solver.get_model().names, *names]) if name in names]
            boxes = propose_boxes(matrix, ranked, residuals, solver.get_model().coefficients, 1.5 * threshold + 6)
            terms += [box for box in boxes if box not in tried]
            terms += propose_interactions(matrix, ranked, residuals, tried, 1.5 * threshold + 2)
        if not terms or solver.column_count > min(_MAX_COLUMNS, counts.sum() / _ROWS_PER_COLUMN):
            break
        tried.update(terms)
        solver.add_terms(terms)
    model = solver.get_model()
    coefficients = {term: values * solver.scale for term, values in model.coefficients.items()}
    intercept = model.intercept * solver.scale + solver.offset
    return AdditiveModel(intercept, coefficients), solver.predictor * solver.scale + solver.offset


class _Solver:
    """Penalized iteratively reweighted least squares on a growing set of terms. A linear target is standardized."""

    def __init__(
        self,
        matrix: FeatureMatrix,
        target: Array,
        counts: Array,
        weights: Array,
        logistic: bool,
        required: frozenset[Term],
    ) -> None:
        self.matrix, self.counts, self.logistic, self.required = matrix, counts, logistic, required
        self.size = float(counts.sum())
        self.weights = weights * (self.size / weights.sum())
        mean = float(self.weights @ target) / self.size
        deviation = float(np.sqrt(self.weights @ (target - mean) ** 2 / self.size))
        self.offset, self.scale = (0.0, 1.0) if logistic else (mean, deviation or 1.0)
        self.target = (target - self.offset) / self.scale
        rate = (mean * self.size + 0.5) / (self.size + 1)
        self.intercept = float(np.log(rate / (1 - rate))) if logistic else 0.0
        self.predictor = np.full(len(target), self.intercept)
        self.noise_variance = 1.0
        self.columns: dict[Term, Array] = {}
        self.levels: dict[Term, Indices] = {}
        self.coefficients: dict[Term, Array] = {}
        self.penalties: dict[Term, float] = {}
        self.importances: dict[Term, float] = {}

    @property
    def column_count(self) -> int:
        return sum(map(len, self.columns.values()))

    def get_model(self) -> AdditiveModel:
        terms = sorted(self.coefficients, key=lambda term: -self.importances[term])
        return AdditiveModel(self.intercept, {term: self.coefficients[term] for term in terms})

    def get_residuals(self) -> Residuals:
        weights, residuals = self._linearize()
        gradients = weights * (residuals - weights @ residuals / weights.sum())
        return Residuals(weights, gradients, gradients**2 / self.counts)

    def add_terms(self, terms: Sequence[Term]) -> None:
        """Refit with `terms` added, and drop those that are shrunk to nothing."""
        if not terms:
            return
        for term in terms:
            self.penalties[term] = 1.0
            if term.kind == "levels":
                self.levels[term] = self.matrix.find_levels(term.names[0])
                self.coefficients[term] = np.zeros(self.matrix.features[term.names[0]].level_count + 1)
            else:
                self.columns[term] = term.evaluate(self.matrix)
        dense = list(self.columns)
        design: Any = np.vstack([np.ones(len(self.target)), *self.columns.values()], dtype=np.float32)
        for _ in range(_MAX_NEWTON_STEPS if self.logistic else 1):
            previous = self.predictor
            degrees = self._take_newton_step(dense, design)
            weights = self._linearize()[0]
            if weights @ (self.predictor - previous) ** 2 < 0.002 * weights.sum():
                break
        for term, degree in degrees.items():
            if degree < _MIN_DEGREES_OF_FREEDOM and term not in self.required:
                del (self.levels if term in self.levels else self.columns)[term], self.coefficients[term]

    def _linearize(self, max_residual: float = np.inf) -> tuple[Array, Array]:
        """Return the working weights and residuals. Capping the residuals keeps the gradient, and damps the step."""
        if not self.logistic:
            return self.weights, self.target - self.predictor
        means = compute_logistic(self.predictor)
        variances = np.maximum(means * (1 - means), 1e-3 * min(self.weights @ means / self.size, 0.5))
        variances = np.maximum(variances, np.abs(self.target - means) / max_residual)
        return self.weights * variances, (self.target - means) / variances

    def _take_newton_step(self, dense: Sequence[Term], design: Array) -> dict[Term, float]:
        """Update all coefficients and penalties, and return each term's effective degrees of freedom."""
        weights, residuals = self._linearize(_MAX_WORKING_RESIDUAL)
        response, gram = self.predictor + residuals, _compute_gram(design, weights)
        effects = {term: self.coefficients[term].take(levels) for term, levels in self.levels.items()}
        degrees: dict[Term, float] = {}
        for _ in range(_MAX_LOGISTIC_SWEEPS if self.logistic else _MAX_LINEAR_SWEEPS):
            previous, partial = self.predictor, response - sum(effects.values())
            moments = (design @ (weights * partial).astype(np.float32)).astype(float)
            spent = sum(degrees.get(term, 0.0) for term in effects)
            solution = self._solve_ridge(dense, gram, moments, weights @ partial**2, spent, degrees)
            self.predictor = solution.astype(np.float32) @ design + sum(effects.values(), np.zeros(len(weights)))
            for term, effect in effects.items():
                degrees[term] = self._fit_levels(term, weights, response - self.predictor + effect)
                effects[term] = self.coefficients[term].take(self.levels[term])
                self.predictor += effects[term] - effect
            if not effects or weights @ (self.predictor - previous) ** 2 < 1e-3 * self.noise_variance:
                break
        return degrees

    def _solve_ridge(
        self, dense: Sequence[Term], gram: Array, moments: Array, total: float, spent: float, degrees: dict[Term, float]
    ) -> Array:
        """Alternate between the ridge solution and MacKay's update of the penalties, and fill in `degrees`."""
        sizes = np.array([1, *(len(self.columns[term]) for term in dense)])
        starts = sizes.cumsum() - sizes
        penalties = np.array([0.0, *(self.penalties[term] for term in dense)])
        mean_diagonals = np.add.reduceat(gram.diagonal(), starts) / sizes + 1e-6
        is_required = np.array([False, *(term in self.required for term in dense)])
        # A required term is shrunk by no more than the square of the ratio of terms to rows.
        ceilings = mean_diagonals * np.where(is_required, (is_required.sum() / self.size) ** 2, 1e6)
        for _ in range(_PENALTY_UPDATES):
            penalties[1:] = np.maximum(np.minimum(penalties, ceilings), 1e-5 * mean_diagonals)[1:]
            inverse = np.linalg.inv(gram + np.diag(penalties.repeat(sizes)))
            solution = inverse @ moments
            freedom = (sizes - penalties * np.add.reduceat(inverse.diagonal(), starts)).clip(1e-9)
            if not self.logistic:
                squared_error = total - 2 * solution @ moments + solution @ gram @ solution
                self.noise_variance = max(squared_error / max(self.size - freedom.sum() - spent, 1), 1e-9)
            penalties[1:] = (freedom * self.noise_variance / (np.add.reduceat(solution**2, starts) + 1e-30))[1:]
        self.intercept = float(solution[0])
        for index, term in enumerate(dense, start=1):
            block = slice(starts[index], starts[index] + sizes[index])
            self.coefficients[term], degrees[term] = solution[block], freedom[index]
            self.penalties[term] = min(penalties[index], 10 * mean_diagonals[index])
            self.importances[term] = float(solution[block] @ gram[block, block] @ solution[block])
        return np.asarray(solution)

    def _fit_levels(self, term: Term, weights: Array, response: Array) -> float:
        """Fit one random effect to `response`, and return its effective degrees of freedom."""
        levels, size = self.levels[term], len(self.coefficients[term])
        masses, sums = np.bincount(levels, weights, size), np.bincount(levels, weights * response, size)
        penalty = _REQUIRED_LEVEL_PENALTY if term in self.required else self.penalties[term]
        for _ in range(0 if term in self.required else _PENALTY_UPDATES):
            squares = ((sums / (masses + penalty)) ** 2).sum() + 1e-30
            penalty = min(max((masses / (masses + penalty)).sum() * self.noise_variance / squares, 1e-3), 1e12)
        self.penalties[term], self.coefficients[term] = penalty, sums / (masses + penalty)
        self.importances[term] = float(masses @ self.coefficients[term] ** 2)
        return float((masses / (masses + penalty)).sum())


def _compute_gram(design: Array, weights: Array) -> Array:
    """Multiply in single precision, and add up the batches in double precision."""
    roots, gram = np.sqrt(weights).astype(np.float32), np.zeros((len(design), len(design)))
    for start in range(0, len(weights), _GRAM_BATCH_SIZE):
        batch = design[:, start : start + _GRAM_BATCH_SIZE] * roots[start : start + _GRAM_BATCH_SIZE]
        gram += batch @ batch.T
    return gram
