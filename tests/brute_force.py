"""Seeded random networks, and expected values by enumerating joint assignments, without the product's inference."""

from itertools import product

import numpy as np
import pandas as pd

from causal.factors.factor import Factor
from causal.factors.variable import Variable
from causal.networks.bayesian_network import BayesianNetwork


def random_network(seed, size=6, max_states=3, density=0.45, graph=None):
    """Return random CPTs for `graph`, or for a random DAG over A, B, ... in topological order. States are 0, 1, ..."""
    rng = np.random.default_rng(seed)
    names = list(graph.topological_order) if graph else [chr(ord("A") + index) for index in range(size)]
    sizes = {name: int(rng.integers(2, max_states + 1)) for name in names}
    cpts = {}
    for index, name in enumerate(names):
        parents = graph.parents(name) if graph else [other for other in names[:index] if rng.random() < density]
        values = rng.dirichlet(np.ones(sizes[name]), size=[sizes[parent] for parent in parents])
        cpts[name] = Factor((*parents, name), values)
    return BayesianNetwork({name: Variable(name, tuple(map(str, range(sizes[name])))) for name in names}, cpts)


def enumerate_assignments(network, do=None):
    """Yield every joint assignment of state indices, with its probability under the truncated factorization."""
    do = do or {}
    domains = [[do[name]] if name in do else range(len(variable)) for name, variable in network.variables.items()]
    for states in product(*domains):
        assignment = dict(zip(network.variables, states, strict=True))
        mass = 1.0
        for name, cpt in network.cpts.items():
            if name not in do:
                mass *= cpt.values[tuple(assignment[axis] for axis in cpt.variables)]
        yield assignment, mass


def compute_exact_expectation(network, function, given=None, do=None):
    """Return E[function(assignment) | given, do]."""
    matches = [
        (assignment, mass)
        for assignment, mass in enumerate_assignments(network, do)
        if (given or {}).items() <= assignment.items()
    ]
    return sum(function(assignment) * mass for assignment, mass in matches) / sum(mass for _, mass in matches)


def probability(network, event, given=None, do=None):
    """Return P(event | given, do)."""
    return compute_exact_expectation(network, lambda assignment: event.items() <= assignment.items(), given, do)


def count_table(network, rows=1e9, hidden=()):
    """Return the joint distribution as a DataFrame with a count column `n`, exact up to rounding."""
    frame = pd.DataFrame([{**assignment, "n": mass * rows} for assignment, mass in enumerate_assignments(network)])
    frame = frame.groupby([name for name in network.variables if name not in hidden], as_index=False)["n"].sum()
    return frame.assign(n=frame["n"].round().astype(int)).query("n > 0")
