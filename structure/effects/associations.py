"""Tests on raw columns that decide which variables need a role, and which role the data establish."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress, product
from math import prod

import numpy as np

from causal.factors.factor import Array
from structure.effects.cross_fitting import NuisanceModels
from structure.effects.folds import FoldedSample
from structure.effects.scores import ScoreMatrix
from structure.stats.basis_functions import Residuals, compute_feature_evidence, evaluate_contrasts
from structure.stats.features import Indices, Mask

MAX_TESTED_ROWS = 100_000

_DECISIVE_EVIDENCE = 14.0
_SUGGESTIVE_EVIDENCE = 5.0
_DEPENDENT_Z_SCORE = 6.0
_INDEPENDENT_Z_SCORE = 2.5


class AssociationTests:
    """The columns `names` in a bounded subsample, to be tested against the action and the outcome."""

    def __init__(self, sample: FoldedSample, names: Collection[str]) -> None:
        self.sample, self.names = sample, sorted(names)
        self.rows = sample.draw_subsample(len(names), MAX_TESTED_ROWS)
        self.counts = sample.counts[self.rows]
        self.matrix = sample.encode(names, self.rows)
        self.indicators: Array = 1.0 * (sample.actions[self.rows] == np.arange(sample.action_count)[:, None])

    def find_predictors(self, targets: Iterable[Array], names: Collection[str], decisive: bool = False) -> list[str]:
        """Return those of `names` that predict any of `targets`, allowing for the number of tests."""
        centered = [target - np.average(target, weights=self.counts) for target in targets]
        residuals = [
            Residuals(self.counts, self.counts * column, self.counts * column**2) for column in centered if column.any()
        ]
        threshold = _DECISIVE_EVIDENCE if decisive else _SUGGESTIVE_EVIDENCE
        threshold += 2 * np.log(max(len(names) * len(residuals), 1))
        return [
            name
            for name in sorted(names)
            if any(compute_feature_evidence(self.matrix.select([name]), column) > threshold for column in residuals)
        ]

    def compute_action_residuals(self, nuisance: NuisanceModels | None = None) -> Array:
        """Return a row for each action, with mean zero given any variable that `nuisance` balances."""
        if nuisance is None:
            residuals = self.indicators
        elif nuisance.logged_propensities is None:
            residuals = self.indicators - nuisance.propensities[self.rows].T
        else:
            return self.indicators * nuisance.get_inverse_weights(self.rows)
        return residuals[1:] if len(residuals) == 2 else residuals

    def compute_decision_residuals(self) -> Iterator[Array]:
        """Yield, for each of several decisions, its states' indicators minus their means given the other decisions."""
        sample, table_rows = self.sample, self.sample.get_table_rows(self.rows)
        sizes = [len(sample.table.variables[name]) for name in sample.decisions]
        for index, name in enumerate(sample.decisions):
            codes = sample.table.codes[name][table_rows].astype(np.intp)
            groups = sample.actions[self.rows] - codes * prod(sizes[index + 1 :])
            totals = np.bincount(groups, self.counts).clip(1e-300)
            indicators = codes == np.arange(1, sizes[index])[:, None]
            yield np.array(
                [column - (np.bincount(groups, self.counts * column) / totals)[groups] for column in indicators]
            )

    def find_extreme_subsets(self, scores: ScoreMatrix, names: Sequence[str]) -> list[frozenset[str]]:
        """Return subsets of `names` that move an action's estimate further than adjusting for all or for none does.

        They are found by local search in a linear approximation, and listed with the most extreme first.
        """
        errors, action_residuals = scores.compute_residuals(self.rows), self.compute_action_residuals(scores.nuisance)
        blocks = [self._summarize_feature(name, [errors, *action_residuals]) for name in names]
        owners = np.repeat(np.arange(len(names)), [len(block) for block in blocks])
        covariance = np.cov(np.vstack([*blocks, *action_residuals, errors]), aweights=self.counts)
        excesses: dict[frozenset[str], float] = {}
        for treatment, sign in product(range(len(owners), len(covariance) - 1), (1, -1)):
            if not covariance[treatment, treatment] > 0:
                continue
            compute_shift = partial(_compute_partial_slope, covariance, owners, treatment, sign)
            starts = [np.zeros(len(names), bool), np.ones(len(names), bool)]
            subset = max((_maximize_by_toggling(compute_shift, start) for start in starts), key=compute_shift)
            error = np.sqrt(covariance[-1, -1] / covariance[treatment, treatment] / self.counts.sum())
            if (excess := compute_shift(subset) - max(map(compute_shift, starts))) > error:
                excesses[frozenset(compress(names, subset))] = excess
        return sorted(excesses, key=lambda subset: -excesses[subset])

    def _summarize_feature(self, name: str, targets: Sequence[Array]) -> Array:
        """Return a few columns for `name`: its contrasts or, for many levels, the level means of `targets`."""
        feature = self.matrix.features[name]
        if feature.is_numeric or not feature.has_many_levels:
            return np.vstack([evaluate_contrasts(self.matrix, name), np.isnan(self.matrix.columns[name])])
        levels = self.matrix.find_levels(name)
        sizes = np.bincount(levels, self.counts).clip(1e-300)
        return np.array([(np.bincount(levels, self.counts * target) / sizes)[levels] for target in targets])

    def orient_variables(self, known_before: Collection[str], unstated: Collection[str]) -> tuple[set[str], set[str]]:
        """Return the `unstated` variables that the data decisively put before the decision, and those put after it.

        Independent causes of the action become dependent given it, which a mediator never does with a cause. A
        mediator depends on a cause of the action, and no longer does given the action. A pair of variables counts
        only if the dependence that the action would transmit is large, so that a weak test is never taken for
        independence.
        """
        blocks = {name: evaluate_contrasts(self.matrix, name).astype(float) for name in (*known_before, *unstated)}
        blocks = {name: block for name, block in blocks.items() if len(block)}
        if len(blocks) < 2:
            return set(), set()
        marginal, conditional, transmitted = self._compute_pairwise_z_scores(blocks)
        is_informative = (transmitted > _DEPENDENT_Z_SCORE) & ~np.eye(len(blocks), dtype=bool)
        sizes = np.array([len(block) for block in blocks.values()])
        limits = _INDEPENDENT_Z_SCORE + np.log(np.outer(sizes, sizes)) / 3
        is_collider = is_informative & (marginal < limits) & (conditional > _DEPENDENT_Z_SCORE)
        is_chain = is_informative & (conditional < limits) & (marginal > _DEPENDENT_Z_SCORE)
        is_known = np.array([name in known_before for name in blocks])
        # Paths can cancel by chance in one pair, so most of a variable's informative pairs must agree.
        is_before = is_collider.any(axis=1) & (2 * is_collider.sum(axis=1) >= is_informative.sum(axis=1))
        is_before &= ~(is_informative & ~is_collider)[:, is_known].any(axis=1)
        is_before |= is_known
        is_after = ~is_before & (2 * is_chain[:, is_before].sum(axis=1) > is_informative[:, is_before].sum(axis=1))
        before, after = (
            {name for name, flag in zip(blocks, flags, strict=True) if flag} for flags in (is_before, is_after)
        )
        return before - set(known_before), after

    def _compute_pairwise_z_scores(self, blocks: Mapping[str, Array]) -> list[Array]:
        """Return each pair's largest correlation, partial correlation given the action, and the gap, as z-scores."""
        columns = np.vstack([*blocks.values(), self.indicators])
        covariance = np.atleast_2d(np.cov(columns, aweights=self.counts, bias=True))
        own, action = slice(-len(self.indicators)), slice(-len(self.indicators), None)
        explained = covariance[own, action] @ np.linalg.pinv(covariance[action, action], 1e-9) @ covariance[action, own]
        sizes = np.array([len(block) for block in blocks.values()])
        starts, results = sizes.cumsum() - sizes, []
        total, partial = covariance[own, own], covariance[own, own] - explained
        for values, scale in ((total, total), (partial, partial), (explained, total)):
            deviations = np.sqrt(scale.diagonal().clip(1e-12))
            z_scores = np.abs(values) / np.outer(deviations, deviations) * np.sqrt(self.counts.sum())
            results.append(np.maximum.reduceat(np.maximum.reduceat(z_scores, starts, axis=0), starts, axis=1))
        return results


def _compute_partial_slope(covariance: Array, owners: Indices, treatment: int, sign: int, subset: Mask) -> float:
    """Return `sign` times the slope of the last column on `treatment`, given the columns that `subset` owns."""
    columns = np.append(np.flatnonzero(subset[owners]), treatment)
    gram = covariance[np.ix_(columns, columns)] + 1e-6 * np.eye(len(columns))
    return sign * float(np.linalg.solve(gram, covariance[columns, -1])[-1])


def _maximize_by_toggling(objective: Callable[[Mask], float], subset: Mask) -> Mask:
    """Return `subset` after two passes that toggle each member if that raises `objective`."""
    value = objective(subset)
    for toggle in (*np.eye(len(subset), dtype=bool),) * 2:
        if (candidate := objective(subset ^ toggle)) > value:
            subset, value = subset ^ toggle, candidate
    return subset
