"""DoWhy's refuters: three perturbations of the data under which the correct estimate is known.

They test the estimator, and also pass under a wrong graph. Only conditional independence tests can reject the graph.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from causal.exceptions import (
    InvalidDataError,
    InvalidParameterError,
    ResourceLimitError,
    ZeroProbabilityEvidenceError,
)
from causal.factors.variable import Variable
from structure.effects.estimand import Contrast
from structure.effects.estimation import estimate_effect
from structure.effects.selection import ADJUSTMENT_METHODS, EstimationStrategy, Method
from structure.tables.contingency import Counts
from structure.tables.dataset import Dataset, build_dataset

if TYPE_CHECKING:
    from structure.effects.dowhy_adapter import Perturbation

MAX_REFUTED_ROWS = 20_000
"""A larger dataset is subsampled to this size, because the refuters take one unweighted row per unit."""

_SIMULATION_COUNT = 20
_SIGNIFICANCE_LEVEL = 0.01
_RANDOM_CAUSE = "\0random"
"""The name of the added covariate, which no column can have."""


@dataclass(frozen=True)
class Refutation:
    """One refuter's result: `value` is the mean estimate over the perturbed datasets."""

    refuter: str
    expected: float
    value: float
    p_value: float
    passed: bool


def run_refuters(
    dataset: Dataset, strategy: EstimationStrategy, contrast: Contrast, pseudo_count: float, seed: int
) -> Iterator[Refutation]:
    """Yield the result of each refuter that applies to `strategy`. A placebo leaves an instrument no first stage."""
    from structure.effects.dowhy_adapter import Perturbation, run_refuter

    if dataset.row_count > MAX_REFUTED_ROWS or (dataset.weights % 1).any():
        sample_size = min(round(dataset.row_count), MAX_REFUTED_ROWS)
        repeats = np.random.default_rng(seed).multinomial(sample_size, dataset.weights / dataset.weights.sum())
    else:
        repeats = dataset.weights.astype(int)
    row_indices = np.repeat(np.arange(len(repeats)), repeats)
    estimator = partial(_estimate_perturbed_effect, dataset, strategy, contrast, pseudo_count)
    original = estimator(Perturbation(row_indices, row_indices, None))
    is_applicable = {
        "placebo": strategy.method not in (Method.INSTRUMENT, Method.COMPLIERS),
        "random common cause": strategy.method in ADJUSTMENT_METHODS,
        "subset": True,
    }
    for refuter in filter(is_applicable.get, is_applicable):
        value, p_value = run_refuter(refuter, row_indices, estimator, _SIMULATION_COUNT, seed)
        expected = 0.0 if refuter == "placebo" else original
        if np.isfinite(value + expected):
            p_value = 1.0 if np.isclose(value, expected, rtol=1e-9, atol=0) else p_value
            yield Refutation(refuter, expected, value, p_value, p_value > _SIGNIFICANCE_LEVEL)


def _estimate_perturbed_effect(
    dataset: Dataset,
    strategy: EstimationStrategy,
    contrast: Contrast,
    pseudo_count: float,
    perturbation: "Perturbation",
) -> float:
    """Return the point estimate on the perturbed rows, or NaN if the estimator rejects them."""
    adjustment_set = strategy.adjustment_set or ()
    names = strategy.graph.nodes if strategy.graph else [*contrast.names, *strategy.names]
    indices = {
        name: perturbation.treatment_row_indices if name == contrast.treatment else perturbation.row_indices
        for name in names
    }
    variables = {name: dataset.variables[name] for name in names}
    codes = {name: dataset.codes[name][indices[name]] for name in names}
    continuous = {name: values[indices[name]] for name, values in dataset.continuous_columns.items() if name in indices}
    if perturbation.random_common_cause is not None:
        variables[_RANDOM_CAUSE] = Variable(_RANDOM_CAUSE, ("low", "high"))
        codes[_RANDOM_CAUSE] = (perturbation.random_common_cause > 0).astype(np.int8)
        strategy = strategy._replace(adjustment_set=(*adjustment_set, _RANDOM_CAUSE))
    counts = Counts(build_dataset(variables, codes, continuous_columns=continuous))
    try:
        estimate = estimate_effect(counts, strategy, contrast, pseudo_count, point_only=True)
    except (InvalidDataError, InvalidParameterError, ResourceLimitError, ZeroProbabilityEvidenceError):
        # A subset can lose an arm, a subgroup or a compared value, and the added covariate can exceed the term limit.
        return np.nan
    return (estimate.model_based or estimate).effect.midpoint
