"""Cross-fitted nuisance models for one adjustment set.

Each row is predicted by models that were fitted on the other folds (Chernozhukov and others, "Double/debiased machine
learning for treatment and structural parameters", 2018). The models see a bounded sample, and predict in batches.
"""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from causal.factors.factor import Array
from structure.cluster import connect_client, map_on_cluster
from structure.effects.cell_means import CellTable, fit_cell_outcomes, fit_cell_propensities
from structure.effects.folds import FoldedSample
from structure.effects.learners import (
    OutcomeStack,
    Predictor,
    PropensityStack,
    TrainingData,
    fit_custom_outcome,
    fit_custom_propensity,
)
from structure.effects.positivity import (
    find_support_threshold,
    find_unsupported_bins,
    mark_unsupported,
    read_logged_propensities,
)
from structure.memory import release_memory
from structure.progress import track_progress
from structure.stats.basis_functions import Term
from structure.stats.features import FeatureMatrix, Indices, Rows, get_column

MAX_TRAINING_ROWS = 300_000
"""The most distinct rows on which the nuisance models are fitted. Every row is scored."""

_MIN_THREADED_ROWS = 5_000
_MAX_THREADS = 8
_DOUBLE_PRECISION_CELLS = 4_000_000
_BATCHES_IN_FLIGHT = 16

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class EstimationOptions:
    """What is known about how actions were assigned, and which learners to use.

    Attributes:
        randomized: The action was assigned independently of every covariate.
        propensity: The column that holds the logged probability of the action that was taken.
        outcome_model: A scikit-learn estimator in place of the default stack.
        propensity_model: The same, for the propensity.
        scheduler: A Dask cluster on which to score the batches.
        boost: Whether the default stack may add gradient boosting.
    """

    randomized: bool = False
    propensity: str | None = None
    outcome_model: Any = None
    propensity_model: Any = None
    scheduler: Any = None
    boost: bool = True


@contextmanager
def open_thread_map(row_count: int) -> Iterator[Callable[..., Iterable[Any]]]:
    """Yield a `map` that runs on threads for a large table. Native code gets one thread, so sums are reproducible."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        if row_count < _MIN_THREADED_ROWS:
            yield map
        else:
            with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
                yield pool.map


class NuisanceModels:
    """The propensities of a sample given `adjustment_set`, and a way to predict any outcome under every action."""

    def __init__(self, sample: FoldedSample, adjustment_set: Collection[str], options: EstimationOptions) -> None:
        self.sample, self.adjustment_set, self.options = sample, tuple(sorted(adjustment_set)), options
        is_discrete = sample.table.continuous_columns.keys().isdisjoint(adjustment_set)
        is_default = options.outcome_model is None and options.propensity_model is None and not options.propensity
        self.cells: CellTable | None = None
        if is_discrete and is_default:
            self._load_training_data(np.arange(len(sample.counts)))
            self.cells = fit_cell_propensities(self._data)
        if self.cells is None:
            self._load_training_data(sample.draw_subsample(len(adjustment_set), MAX_TRAINING_ROWS))

    @cached_property
    def propensities(self) -> Array:
        """The probability of each action in each row. It is 0 where the data show that positivity fails."""
        propensities = self._truncate_propensities(self._raw_propensities)
        del self._raw_propensities
        return propensities

    @cached_property
    def logged_propensities(self) -> Array | None:
        """The logged probability of the action that was taken, if there is one."""
        name = self.options.propensity
        return None if name is None else read_logged_propensities(self.sample, name)

    @cached_property
    def leverage_factors(self) -> Array:
        """For cell means, the factor by which each row's residual understates its noise."""
        assert self.cells is not None
        cells = self.cells.find_strata(self._data.matrix) * self._data.action_count + self._data.actions
        sizes = np.bincount(cells, self._data.counts)[cells]
        return np.asarray(np.sqrt(sizes / np.maximum(sizes - 1, sizes / 2)))

    def get_inverse_weights(self, rows: Rows) -> Array:
        """Return one over the probability of the action that was taken in each of `rows`."""
        if self.logged_propensities is not None:
            return 1 / self.logged_propensities[rows]
        taken = np.take_along_axis(self.propensities[rows], self.sample.actions[rows, None], axis=1)[:, 0]
        weights = np.divide(1, taken, out=np.zeros(len(taken)), where=taken > 0)
        return weights if self._level_weights is None else weights * self._level_weights[rows]

    def predict_propensities(self, columns: Mapping[str, Array], row_count: int) -> Array:
        """Return the propensities of new records. A column that `columns` lacks counts as missing."""
        matrix = FeatureMatrix.from_columns(self._data.matrix.features, columns, row_count)
        return self._truncate_propensities(self._marked_models[0](matrix))

    def predict_outcomes(self, outcomes: Array, boost: bool = True) -> Array:
        """Return the cross-fitted expectation of `outcomes`, one for each row of the sample, under every action."""
        training_outcomes = outcomes[self._training_rows].astype(float)
        if self.cells is not None:
            return self._predict_folds([fit_cell_outcomes(self._data, training_outcomes, self.cells)])
        propensity_models = self._propensity_models

        def fit_fold(fold: int, data: TrainingData, rows: Indices, boosted: Collection[int]) -> Predictor:
            if self.options.outcome_model is not None:
                return fit_custom_outcome(self.options.outcome_model, data, training_outcomes[rows])
            return OutcomeStack.fit(data, training_outcomes[rows], boosted, _list_terms(propensity_models[fold]))

        return self._predict_folds(self._cross_fit(fit_fold, "Fitting the outcome model", boost))

    @cached_property
    def _propensity_models(self) -> list[Predictor]:
        def fit_fold(fold: int, data: TrainingData, rows: Indices, boosted: Collection[int]) -> Predictor:
            if self.options.propensity_model is not None:
                return fit_custom_propensity(self.options.propensity_model, data)
            return PropensityStack.fit(data, boosted, [] if self.options.randomized else None)

        return [self.cells] if self.cells is not None else self._cross_fit(fit_fold, "Fitting the propensity model")

    @cached_property
    def _level_weights(self) -> Array | None:
        """A factor that is 0 in the rows whose level of a confounder occurs in no other fold, and has mean 1.

        The outcome model cannot adjust such a row for its level, so its residual would bring the confounding back.
        """
        sample, is_seen = self.sample, None
        names = {t.names[0] for model in self._propensity_models for t in _list_terms(model) if t.kind == "levels"}
        for name in sorted(names.intersection(self.adjustment_set)):
            feature, values = self._data.matrix.features[name], get_column(sample.table, name, sample.get_table_rows())
            levels = FeatureMatrix({name: feature}, {name: values}, len(values)).find_levels(name)
            counts = np.zeros((feature.level_count + 1, sample.fold_count))
            np.add.at(counts, (levels[self._training_rows], sample.folds[self._training_rows]), 1)
            is_trained = (counts.sum(axis=1, keepdims=True) > counts)[levels, sample.folds]
            is_seen = is_trained if is_seen is None else is_seen & is_trained
        return None if is_seen is None or is_seen.all() or not is_seen.any() else is_seen / is_seen.mean()

    @cached_property
    def _raw_propensities(self) -> Array:
        return self._predict_folds(self._marked_models)

    @cached_property
    def _marked_models(self) -> list[Predictor]:
        is_known = self.cells is not None or self.options.randomized or self.options.propensity
        unsupported = {} if is_known else find_unsupported_bins(self._data)
        return [partial(mark_unsupported, unsupported, model) for model in self._propensity_models]

    @cached_property
    def _limits(self) -> tuple[Array, Array]:
        """For each action, the propensity below which it is never taken, and the floor of the other propensities.

        The floor is that of Gruber, Phillips, Lee and van der Laan (2022), scaled to the action's frequency.
        """
        shares, size = self._data.compute_action_shares(), max(self.sample.counts.sum(), 10)
        if self.cells is not None:
            return np.zeros(len(shares)), np.zeros(len(shares))
        minimums = np.minimum(2 * shares, 1) * min(5 / (np.sqrt(size) * np.log(size)), 0.1)
        raw, data = self._raw_propensities[self._training_rows], self._data
        if self.options.randomized or self.options.propensity:
            return np.where(shares > 0, 0, np.inf), minimums
        thresholds = [find_support_threshold(raw[:, a], data.actions == a, data.counts) for a in range(len(shares))]
        return np.array(thresholds), minimums

    def _truncate_propensities(self, propensities: Array) -> Array:
        """Apply the floors and the support thresholds to `propensities`, in place."""
        thresholds, minimums = self._limits
        is_supported = propensities >= thresholds.astype(propensities.dtype)
        np.maximum(propensities, minimums.astype(propensities.dtype), out=propensities)
        propensities *= is_supported
        return propensities

    def _load_training_data(self, rows: Indices) -> None:
        sample = self.sample
        matrix = sample.encode(self.adjustment_set, rows)
        self._training_rows = rows
        self._data = TrainingData(
            matrix, sample.actions[rows].astype(np.intp), sample.counts[rows], sample.action_count
        )

    def _cross_fit(
        self,
        fit_fold: Callable[[int, TrainingData, Indices, Collection[int]], Predictor],
        step: str,
        boost: bool = True,
    ) -> list[Predictor]:
        """Fit one model for each fold. The first fold decides which parts of the stack are worth boosting."""
        folds, fold_count = self.sample.folds[self._training_rows], self.sample.fold_count

        def fit(fold: int, boosted: Collection[int]) -> Predictor:
            rows = np.flatnonzero((folds != fold) | (folds == folds[0]).all())
            return fit_fold(fold, self._data.take(rows), rows, boosted)

        with open_thread_map(len(folds)) as map_items:
            first = fit(0, range(self.sample.action_count + 1) if boost and self.options.boost else ())
            boosted = [index for index, model in enumerate(getattr(first, "models", ())) if model.booster is not None]
            others = map_items(partial(fit, boosted=boosted), range(1, fold_count))
            models = [first, *track_progress(others, step, fold_count - 1)]
        release_memory(len(self.sample.counts))
        return models

    def _predict_folds(self, models: Sequence[Predictor]) -> Array:
        sample, features = self.sample, self._data.matrix.features
        shape = len(sample.counts), sample.action_count
        predictions = np.empty(shape, float if np.prod(shape) <= _DOUBLE_PRECISION_CELLS else np.float32)
        batches = list(sample.iter_batches())

        def load_batch(batch: slice) -> tuple[FeatureMatrix, Any]:
            folds = sample.folds[batch] % len(models)
            if len(batches) == 1 and self._data.matrix.row_count == len(folds):
                return self._data.matrix, folds
            columns = {
                name: get_column(sample.table, name, sample.get_table_rows(batch)) for name in self.adjustment_set
            }
            return FeatureMatrix.from_columns(features, columns, len(folds)), folds

        predict = partial(_predict_batch, models, sample.action_count)
        results = _map_batches(predict, load_batch, batches, self.options.scheduler)
        for index, values in track_progress(results, "Scoring the rows", len(batches)):
            predictions[batches[index]] = values
        release_memory(len(predictions))
        return predictions


def _predict_batch(models: Sequence[Predictor], action_count: int, batch: tuple[FeatureMatrix, Any]) -> Array:
    matrix, folds = batch
    predictions = np.empty((matrix.row_count, action_count))
    for fold, model in enumerate(models):
        if len(rows := np.flatnonzero(folds == fold)):
            predictions[rows] = model(matrix.take(rows))
    return predictions


def _map_batches(
    function: Callable[[Item], Result], load_batch: Callable[[slice], Item], batches: Sequence[slice], scheduler: Any
) -> Iterator[tuple[int, Result]]:
    """Yield each batch's index and result. Only a few batches are loaded at a time."""
    if scheduler is None:
        with open_thread_map(_MIN_THREADED_ROWS * (len(batches) > 1)) as map_items:
            yield from enumerate(map_items(lambda batch: function(load_batch(batch)), batches))
        return
    pending = iter(enumerate(batches))
    with connect_client(scheduler) as client:
        while window := {index: load_batch(batch) for index, batch in islice(pending, _BATCHES_IN_FLIGHT)}:
            yield from map_on_cluster(function, client, window)


def _list_terms(propensity_model: Predictor) -> list[Term]:
    """Return the terms that predict the action. The outcome model keeps them all, as in double selection."""
    models = propensity_model.models if isinstance(propensity_model, PropensityStack) else ()
    return list(dict.fromkeys(term for model in models for term in model.additive.coefficients))
