"""The rows of a table that a library can be given: complete cases with integer counts, up to a maximum number."""

from collections.abc import Sequence

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError
from causal.factors.factor import Array
from causal.formatting import format_list
from structure.tables.dataset import MISSING_CODE, Dataset

_MAX_HYPERGEOMETRIC_TOTAL = 10**9
"""NumPy's limit. From this total on, sampling with replacement is nearly the same."""


def select_complete_cases(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Return the columns `names`, without the rows in which one is missing. The weights must be integers."""
    if (dataset.weights % 1).any():
        raise InvalidDataError(
            f"The libraries take one row per observation, so {format_parameter('count')} must contain integers."
        )
    is_complete = np.all([dataset.codes[name] != MISSING_CODE for name in names], axis=0)
    if dataset.weights @ is_complete < 2:
        raise InvalidDataError(
            f"The libraries require complete cases, and fewer than 2 rows have all of {format_list(names)}. Use "
            f"{format_parameter('blank')} or {format_parameter('drop')}."
        )
    return dataset.reweight(dataset.weights * is_complete).select(names)


def sample_rows(dataset: Dataset, max_rows: int, rng: np.random.Generator) -> Dataset:
    """Return at most `max_rows` observations, drawn without replacement."""
    if dataset.row_count <= max_rows:
        return dataset
    return dataset.reweight(sample_weights(dataset.weights, max_rows, rng)).select(dataset.variables)


def sample_weights(weights: Array, size: int, rng: np.random.Generator) -> Array:
    """Return the row weights of `size` observations, drawn without replacement from the integer `weights`."""
    if weights.sum() < _MAX_HYPERGEOMETRIC_TOTAL:
        return rng.multivariate_hypergeometric(weights.astype(np.int64), size).astype(float)
    return rng.multinomial(size, weights / weights.sum()).astype(float)
