"""The nonparametric bootstrap. A replicate is a new vector of weights on the same distinct rows."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from structure.tables.contingency import Counts

BootstrapScheme = Literal["multinomial", "bayesian"]


def iter_replicates(
    counts: Counts, replicate_count: int, rng: np.random.Generator, scheme: BootstrapScheme = "multinomial"
) -> Iterator[Counts]:
    """Yield `replicate_count` bootstrap replicates of `counts`, each with `is_resample` set.

    The "multinomial" scheme draws as many observations as there are, with replacement. The "bayesian" scheme is
    Rubin's Bayesian bootstrap, with unnormalized gamma weights: no row gets the weight 0, so no stratum is lost.
    """
    total = counts.weights.sum()
    for _ in range(replicate_count):
        if scheme == "bayesian":
            weights = rng.gamma(counts.weights)
        else:
            weights = rng.multinomial(max(round(total), 1), counts.weights / total).astype(float)
        yield Counts(counts.dataset, weights, is_resample=True)
