"""Seeded datasets for the structure-learning tests, and accessors for comparing results."""

import numpy as np
import pandas as pd

from tests.brute_force import random_network


def sample_discrete_frame(seed, rows=1500, size=7, density=0.35, hidden=(), graph=None):
    """Return a sample of a random Bayesian network, as integer columns A, B, ..."""
    network, rng = random_network(seed, size, density=density, graph=graph), np.random.default_rng(seed)
    columns = {}
    for name, cpt in network.cpts.items():
        probabilities = cpt.values[tuple(columns[parent] for parent in cpt.variables[:-1])]
        columns[name] = (rng.random((rows, 1)) > probabilities.cumsum(axis=-1)[..., :-1]).sum(axis=1)
    frame = pd.DataFrame(columns).drop(columns=list(hidden))
    return frame.loc[:, frame.nunique() > 1]


def sample_linear_frame(seed, rows=600, size=6, density=0.4, noise="normal"):
    """Return a sample of a random linear SCM on A, B, ..., and the edges of its DAG."""
    rng, columns, edges = np.random.default_rng(seed), {}, set()
    for name in map(chr, range(ord("A"), ord("A") + size)):
        parents = [other for other in columns if rng.random() < density]
        edges |= {(parent, name) for parent in parents}
        effects = sum(rng.choice([-1, 1]) * rng.uniform(0.5, 1.2) * columns[parent] for parent in parents)
        columns[name] = effects + (rng.normal(size=rows) if noise == "normal" else rng.uniform(-1.7, 1.7, rows))
    return pd.DataFrame(columns), edges


def get_skeleton(result):
    return {frozenset(edge) for edge in (*result.edges, *result.undirected, *result.confounded)}


def get_structure(result):
    return result.edges, result.undirected, result.marks, result.conflicts
