"""The training and test sets of a run: sampled from a model, or split from a dataset.

They depend only on the sample size, the seed and the fold, so every method gets the same ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, ResourceLimitError
from causal.factors.factor import Array
from causal.factors.variable import Variable
from structure.stats.gaussian import is_all_continuous
from structure.tables.dataset import Dataset, build_dataset

HELD_OUT_ROWS = 10_000
MAX_TABLE_ROWS = 10**9 - 1
MAX_FRAME_CELLS = 5 * 10**8

_HELD_OUT_SEED = 2**32


@dataclass(frozen=True)
class ModelSampler:
    """Independent training and test samples from a model. `simulate(row_count, seed)` returns a DataFrame."""

    simulate: Callable[[int, int], Any]

    def __call__(self, row_count: int, seed: int, fold: int | None) -> tuple[Dataset, Dataset]:
        train_frame, test_frame = self.simulate(row_count, seed), self.simulate(HELD_OUT_ROWS, _HELD_OUT_SEED + seed)
        if all(dtype.name == "category" for dtype in train_frame.dtypes):
            variables = {name: Variable(name, tuple(train_frame[name].cat.categories)) for name in train_frame}
            train, test = (
                build_dataset(variables, {name: frame[name].cat.codes.to_numpy() for name in frame})
                for frame in (train_frame, test_frame)
            )
            return train, test
        import pandas as pd

        from structure.io import encode_column, parse_numeric_column, read_table

        combined = read_table(
            pd.concat([train_frame, test_frame], ignore_index=True), selected_columns=list(train_frame)
        )
        train, test = (
            build_dataset(
                combined.variables,
                {name: encode_column(frame[name], variable).codes for name, variable in combined.variables.items()},
                continuous_columns={name: parse_numeric_column(frame[name]) for name in combined.continuous_columns},
            )
            for frame in (train_frame, test_frame)
        )
        return train, test


@dataclass(frozen=True)
class KFoldSampler:
    """K-fold cross-validation on a subsample of the rows, with folds whose sizes differ by at most 1."""

    dataset: Dataset
    fold_count: int

    def __post_init__(self) -> None:
        if (self.dataset.weights % 1).any():
            raise InvalidDataError(f"Cross-validation requires integers in {format_parameter('count')}. Round them.")
        if self.dataset.row_count > MAX_TABLE_ROWS:
            raise ResourceLimitError(
                f"The table has {self.dataset.row_count:,} rows, and at most {MAX_TABLE_ROWS:,} can be split."
            )

    def __call__(self, row_count: int, seed: int, fold: int | None) -> tuple[Dataset, Dataset]:
        rng = np.random.default_rng(seed)
        remaining = sampled = rng.multivariate_hypergeometric(self.dataset.weights.astype(np.int64), row_count)
        for fold_index in range(fold or 1):
            held_out = rng.multivariate_hypergeometric(remaining, (row_count + fold_index) // self.fold_count)
            remaining = remaining - held_out
        return self._reweight(sampled - held_out), self._reweight(held_out)

    def _reweight(self, weights: Any) -> Dataset:
        return build_dataset(
            self.dataset.variables, self.dataset.codes, weights.astype(float), self.dataset.continuous_columns
        )


def to_dataframe(dataset: Dataset) -> Any:
    """Return one shuffled row per observation: floats if all columns are continuous, and otherwise categoricals."""
    import pandas as pd

    if dataset.row_count * len(dataset.variables) > MAX_FRAME_CELLS:
        raise ResourceLimitError(
            f"The DataFrame would exceed {MAX_FRAME_CELLS:,} cells. Pass smaller {format_parameter('rows')}."
        )
    row_indices = np.random.default_rng(0).permutation(
        np.repeat(np.arange(len(dataset.weights)), dataset.weights.astype(int))
    )

    def build_column(name: str) -> Array | Any:
        if is_all_continuous(dataset):
            return dataset.continuous_columns[name][row_indices]
        states = dataset.variables[name].states
        return pd.Categorical.from_codes(dataset.codes[name][row_indices], states).remove_unused_categories()

    return pd.DataFrame({name: build_column(name) for name in dataset.variables})
