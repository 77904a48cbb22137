"""Simulated logs whose potential outcomes are known, and which a binned or BIC-selected network gets wrong."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Log(NamedTuple):
    """A table with the columns X and Y, and each row's value of Y under X=0 and under X=1."""

    frame: pd.DataFrame
    confounders: list[str]
    untreated: np.ndarray
    treated: np.ndarray


def simulate_confounders(kind, row_count, rng):
    """Return the confounders, and a standardized index through which they act."""
    if kind == "continuous":
        values = rng.normal(size=row_count)
        return pd.DataFrame({"C": values}), values
    if kind == "weak":
        values = rng.integers(2, size=(row_count, 20))
        return pd.DataFrame(values).add_prefix("C"), (values.sum(axis=1) - 10) / 5**0.5
    stores = rng.integers(200, size=row_count)
    return pd.DataFrame({"C": [f"store{values}" for values in stores]}), rng.normal(size=200)[stores]


def simulate_log(kind, row_count=6000, seed=0, effect=0.5):
    """Return a log with a binary outcome that X never prevents. `effect` is on the logit scale."""
    rng = np.random.default_rng(seed)
    frame, index = simulate_confounders(kind, row_count, rng)
    action = 1.2 * index + rng.logistic(size=row_count) > 0
    latent = 3 * index + rng.logistic(size=row_count)
    untreated, treated = 1 * (latent > 0), 1 * (latent + effect > 0)
    return Log(frame.assign(X=1 * action, Y=np.where(action, treated, untreated)), list(frame), untreated, treated)


def simulate_mediated_log(kind, row_count=6000, seed=0, is_binary=False):
    """Return a log and its confounders. The direct effect of X on Y is 0.2, and the effect through M is 0.6."""
    rng = np.random.default_rng(seed)
    frame, index = simulate_confounders(kind, row_count, rng)
    action = 1 * (index + rng.logistic(size=row_count) > 0)
    if is_binary:
        mediator = 2 * (rng.random(row_count) < 0.35 + 0.3 * action + 0.25 * np.tanh(index))
    else:
        mediator = 0.6 * action + 0.7 * index + rng.normal(size=row_count)
    outcome = 0.2 * action + mediator + 1.5 * index + rng.normal(size=row_count)
    return frame.assign(X=action, M=mediator, Y=outcome), list(frame)
