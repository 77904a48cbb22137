"""The terms of an additive model, and the score tests that propose them.

Each candidate is tested against the current residuals. Its evidence is twice the log Bayes factor of a normal prior
on its coefficients at the best prior variance, which makes terms of different dimensions comparable.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from causal.factors.factor import Array
from structure.stats.features import Feature, FeatureMatrix
from structure.tables.contingency import sum_weights

TermKind = Literal["linear", "quadratic", "spline", "step", "missing", "one_hot", "levels", "product", "tensor", "box"]

_KNOT_PROBABILITIES = np.array([1, 3, 7, 12, 18, 25, 32, 39, 46, 52, 57, 61, 63]) / 64
_MAX_PAIRED_FEATURES = 24
_MAX_PAIRS_PER_ROUND = 8
_MAX_Z_SCORE = 4.0
_MAX_PARENT_BOXES = 8
_MAX_BOX_FEATURES = 10
_MAX_BOX_DEPTH = 3


@dataclass(frozen=True)
class Term:
    """A group of regression columns that share one penalty.

    A step has its height in each bin in `profile`. A box is the indicator that each feature is on one side of a bin:
    from bin `cut` upwards for a positive entry of `cuts`, and below bin `-cut` for a negative one.
    """

    kind: TermKind
    names: tuple[str, ...]
    cuts: tuple[int, ...] = ()
    profile: Array | None = field(default=None, compare=False)

    def evaluate(self, matrix: FeatureMatrix) -> Array:
        """Return one row for each regression column. A term of the kind "levels" has no dense form."""
        name, feature = self.names[0], matrix.features[self.names[0]]
        match self.kind:
            case "linear":
                return matrix.standardize(name)[None]
            case "quadratic" | "product":
                first, second = (matrix.standardize(n).clip(-_MAX_Z_SCORE, _MAX_Z_SCORE) for n in (self.names * 2)[:2])
                return np.where(np.isnan(matrix.columns[name]), 0, first * second - (self.kind == "quadratic"))[None]
            case "spline":
                return _evaluate_ramps(feature, matrix.columns[name])
            case "box":
                sides = (_evaluate_side(matrix, *side) for side in zip(self.names, self.cuts, strict=True))
                return reduce(np.multiply, sides)[None]
            case "tensor":
                first, second = (evaluate_contrasts(matrix, name, decay=True) for name in self.names)
                return np.asarray((first[:, None] * second[None]).reshape(-1, matrix.row_count))
        indicators = np.eye(len(feature.shares))
        profiles = indicators[-1:] if self.kind == "missing" else indicators[feature.shares > 0]
        profiles = profiles if self.profile is None else self.profile[None]
        lookup = np.array([feature.center_bins(profile) for profile in profiles], dtype=np.float32)
        return np.asarray(lookup.take(matrix.get_bins(name), axis=1))


def _evaluate_side(matrix: FeatureMatrix, name: str, cut: int) -> Array:
    """Return the indicator of one side of a cut. A missing value that was never seen gets the side's probability."""
    shares = matrix.features[name].shares
    lookup = ((np.arange(len(shares)) >= abs(cut)) == (cut > 0)).astype(np.float32)
    lookup[-1] = lookup[-1] if shares[-1] else shares @ lookup
    return np.asarray(lookup.take(matrix.get_bins(name)))


def _evaluate_ramps(feature: Feature, values: Array) -> Array:
    """Return a linear spline as ramps between quantiles. A ridge penalty on ramps is a random-walk prior."""
    cumulative = np.append(0, feature.shares[:-1].cumsum()) / feature.shares[:-1].sum()
    inner = feature.edges.take(np.searchsorted(cumulative, _KNOT_PROBABILITIES - 1e-9), mode="clip")
    knots = np.unique([*feature.extremes, *inner])
    positions = np.interp(values, knots, np.arange(len(knots))).astype(np.float32)
    ramps = (positions - np.arange(len(knots) - 1, dtype=np.float32)[:, None]).clip(0, 1)
    below = np.interp((knots[1:] + knots[:-1]) / 2, np.append(feature.edges, feature.extremes[1]), cumulative)
    ramps -= (1 - below[:, None]).astype(np.float32)
    ramps[:, np.isnan(values)] = 0
    return ramps


def evaluate_contrasts(matrix: FeatureMatrix, name: str, decay: bool = False) -> Array:
    """Return a row for each contrast of a feature. With `decay`, a polynomial of higher degree is penalized more."""
    feature = matrix.features[name]
    lookup = feature.contrasts.T
    if decay and feature.is_numeric:
        lookup = lookup / np.arange(1, len(lookup) + 1, dtype=np.float32)[:, None]
    return np.asarray(lookup.take(matrix.get_bins(name), axis=1))


def list_main_terms(matrix: FeatureMatrix) -> Iterator[Term]:
    """Yield the terms of an ordinary linear regression on every feature that has a dense encoding."""
    for name, feature in matrix.features.items():
        if feature.is_numeric:
            yield Term("linear", (name,))
            if feature.shares[-1]:
                yield Term("missing", (name,))
        elif not feature.has_many_levels:
            yield Term("one_hot", (name,))


class Residuals(NamedTuple):
    """Per row: the regression weight, the weighted residual, and its squared size, which estimates its variance."""

    weights: Array
    gradients: Array
    squares: Array


def compute_evidence(chi_square: Array | float, degrees: Array | float) -> Array:
    """Return twice the log Bayes factor for a chi-square statistic, or 0 where it is below its degrees of freedom.

    >>> compute_evidence(np.array([0.5, 9.0]), 1).round(2)
    array([0. , 5.8])
    """
    ratio = np.maximum(chi_square / np.maximum(degrees, 1), 1)
    return np.asarray(degrees * (ratio - 1 - np.log(ratio)))


def propose_main_terms(
    matrix: FeatureMatrix, names: Sequence[str], residuals: Residuals, tried: Collection[Term], threshold: float
) -> Iterator[Term]:
    """Yield, for each feature in `names`, the untried term with the most evidence, if that exceeds `threshold`."""
    for name in names:
        tests = [(evidence, term) for evidence, term in _test_feature(matrix, name, residuals) if term not in tried]
        evidence, term = max(tests, key=lambda test: test[0], default=(0.0, None))
        if term is not None and evidence > threshold:
            yield term


def compute_feature_evidence(matrix: FeatureMatrix, residuals: Residuals) -> float:
    """Return the most evidence that any one feature of `matrix` predicts the residuals."""
    return max(evidence for name in matrix.features for evidence, _ in _test_feature(matrix, name, residuals))


def _test_feature(matrix: FeatureMatrix, name: str, residuals: Residuals) -> Iterator[tuple[float, Term]]:
    feature = matrix.features[name]
    dispersion = residuals.squares.sum() / residuals.weights.sum()
    if feature.has_many_levels:
        levels = matrix.find_levels(name)
        weights, gradients = (sum_weights(levels, values) for values in residuals[:2])
        yield _test_groups(gradients, weights * dispersion), Term("levels", (name,))
    bins = matrix.get_bins(name).astype(np.intp)
    weights, gradients, squares = (sum_weights(bins, values, len(feature.shares)) for values in residuals)
    # The robust variance guards against heavy tails, and the pooled one against bins with few rows.
    variances = np.maximum(squares, weights * dispersion)
    if not feature.is_numeric or (feature.levels is not None and not feature.has_many_levels):
        yield _test_groups(gradients, variances) - 2 * feature.is_numeric, Term("one_hot", (name,))
    if not feature.is_numeric:
        return

    def compute_chi_squares(profiles: Array) -> Array:
        centered = profiles - (profiles @ weights / weights.sum())[:, None]
        return np.asarray((centered @ gradients) ** 2 / (centered**2 @ variances + 1e-12 * variances.sum()))

    bin_means = np.bincount(bins, residuals.weights * matrix.standardize(name), len(weights)) / weights.clip(1e-300)
    indices = np.arange(len(weights))
    is_known = indices < indices[-1]
    profiles = np.array([bin_means, (bin_means**2 - 1) * is_known, ~is_known])
    linear, quadratic, missing = compute_evidence(compute_chi_squares(profiles), 1).tolist()
    yield from ((linear, Term("linear", (name,))), (missing, Term("missing", (name,))))
    if len(feature.edges) < 3:
        return
    yield quadratic - 1, Term("quadratic", (name,))
    groups = indices[:-1] * 12 // indices[-1]
    yield (
        _test_groups(*(sum_weights(groups, values[:-1]) for values in (gradients, variances))) - 1,
        Term("spline", (name,)),
    )
    steps = (indices >= indices[1:-1, None]) * is_known
    steps = np.where(is_known, steps, (steps @ weights / max(weights[:-1].sum(), 1e-300))[:, None])
    evidences = compute_evidence(compute_chi_squares(steps), 1)
    # The step is averaged over the posterior of its location.
    likelihoods = np.exp((evidences - evidences.max()) / 2)
    step = Term("step", (name,), (int(evidences.argmax()) + 1,), likelihoods @ steps / likelihoods.sum())
    yield float(evidences.max() + 2 * np.log(likelihoods.mean())), step


def _test_groups(gradients: Array, variances: Array) -> float:
    """Return the evidence that group means differ: all a little, as under one prior, or a few small groups by much."""
    gradients, variances = gradients[variances > 0], variances[variances > 0]
    if len(variances) < 2:
        return 0.0
    degrees = variances.sum() ** 2 / (variances @ variances)
    pooled = compute_evidence(degrees * (gradients @ gradients) / variances.sum(), max(degrees - 1, 1))
    return float(max(pooled, compute_evidence((gradients**2 / variances).sum(), len(variances) - 1) - 1))


def propose_interactions(
    matrix: FeatureMatrix, names: Sequence[str], residuals: Residuals, tried: Collection[Term], threshold: float
) -> list[Term]:
    """Return the untried pairwise terms with the most evidence, among the first features in `names`."""
    names = [name for name in names if matrix.features[name].contrasts.size][:_MAX_PAIRED_FEATURES]
    if len(names) < 2:
        return []
    blocks = [evaluate_contrasts(matrix, name) for name in names]
    basis, sizes = np.vstack(blocks), np.array([len(block) for block in blocks])
    starts = sizes.cumsum() - sizes
    gradients = (basis * residuals.gradients.astype(np.float32)) @ basis.T
    basis *= basis
    basis *= np.sqrt(residuals.squares).astype(np.float32)
    chi_squares = gradients**2 / np.maximum(basis @ basis.T, residuals.squares.sum() / 2)
    block_sums = np.add.reduceat(np.add.reduceat(chi_squares, starts, axis=0), starts, axis=1)
    is_numeric = np.array([matrix.features[name].is_numeric for name in names])
    leading = compute_evidence(chi_squares[np.ix_(starts, starts)], 1)
    products = leading * np.outer(is_numeric, is_numeric)
    tensors = np.maximum(compute_evidence(block_sums, np.outer(sizes, sizes)), leading - 2)
    candidates = []
    for first, second in np.argwhere(np.triu(np.maximum(products, tensors), 1) > threshold).tolist():
        pair = tuple(sorted((names[first], names[second])))
        is_product = products[first, second] >= tensors[first, second] and Term("product", pair) not in tried
        # A tensor is a function of ranks, so the product joins it to fit the tails.
        terms = [Term("product", pair)] * bool(is_numeric[first] and is_numeric[second])
        terms += [Term("tensor", pair)] * bool(not is_product and tensors[first, second] > threshold)
        if terms := [term for term in terms if term not in tried]:
            candidates.append((max(products[first, second], tensors[first, second]), terms))
    candidates.sort(key=lambda candidate: -candidate[0])
    return [term for _, terms in candidates[:_MAX_PAIRS_PER_ROUND] for term in terms]


def propose_boxes(
    matrix: FeatureMatrix, names: Sequence[str], residuals: Residuals, fitted: Collection[Term], threshold: float
) -> Iterator[Term]:
    """Yield the best split of each side of a `fitted` step and of each `fitted` box, as targeting rules would make."""
    steps = [(term.names, term.cuts[0]) for term in fitted if term.kind == "step"]
    steps += [
        (t.names, 1)
        for t in fitted
        if t.kind == "one_hot" and t.names[0] in names and len(matrix.features[t.names[0]].edges) == 2
    ]
    parents: list[tuple[tuple[str, ...], tuple[int, ...]]]
    parents = [(step_names, (side * cut,)) for step_names, cut in steps for side in (1, -1)]
    parents = [(t.names, t.cuts) for t in fitted if t.kind == "box" and len(t.cuts) < _MAX_BOX_DEPTH][:2] + parents
    dispersion = residuals.squares.sum() / residuals.weights.sum()
    for parent_names, parent_cuts in parents[:_MAX_PARENT_BOXES]:
        rows = np.flatnonzero(Term("box", parent_names, parent_cuts).evaluate(matrix)[0])
        inside, best = [values.take(rows) for values in residuals], (threshold, "", 0)
        for name in [name for name in names[:_MAX_BOX_FEATURES] if name not in parent_names and len(rows)]:
            bins = matrix.get_bins(name).take(rows).astype(np.intp)
            weights, gradients, squares = (np.bincount(bins, values).cumsum() for values in inside)
            shares, variances = weights / weights[-1], np.maximum(squares, weights * dispersion)
            spread = (1 - shares) ** 2 * variances + shares**2 * (variances[-1] - variances) + 1e-9 * variances[-1]
            evidences = compute_evidence((gradients - shares * gradients[-1]) ** 2 / spread, 1)
            best = max(best, (float(evidences.max()), name, int(evidences.argmax()) + 1))
        if best[1]:
            yield from (Term("box", (*parent_names, best[1]), (*parent_cuts, side * best[2])) for side in (1, -1))
