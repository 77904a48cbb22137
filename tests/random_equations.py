"""Seeded random discrete SCMs, and an oracle that enumerates every assignment of their noise.

Each equation is built twice, as `.scm` text and as a Python function, so the oracle uses no code under test.
"""

from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from causal.factors.factor import Factor
from causal.factors.variable import Variable
from causal.networks.bayesian_network import BayesianNetwork


class ReferenceSCM(NamedTuple):
    """`noise` has each term's probabilities, and `mechanisms` each variable's function, in topological order."""

    text: str
    noise: dict
    mechanisms: dict
    parents: dict
    sizes: dict

    def solve_equations(self, noise_values, do=None):
        """Return the value of every variable for one assignment of the noise, under the interventions `do`."""
        values = dict(noise_values)
        for name, mechanism in self.mechanisms.items():
            values[name] = do[name] if do and name in do else mechanism(values)
        return values

    def iter_noise_assignments(self):
        """Yield every assignment of the noise, with its probability."""
        for values in product(*(range(len(probabilities)) for probabilities in self.noise.values())):
            assignment = dict(zip(self.noise, values, strict=True))
            yield assignment, prod(self.noise[name][value] for name, value in assignment.items())

    def compute_expectation(self, function, evidence=None):
        """Return E[function(world) | evidence], or None if the evidence has probability 0.

        `world(X=0)` returns a unit's values under do(X=0), and `world()` its factual values. `evidence` is a dict of
        factual states, or a predicate of `world`.
        """
        total = mass = 0.0
        for assignment, probability in self.iter_noise_assignments():

            def solve_world(assignment=assignment, **do):
                return self.solve_equations(assignment, do)

            if evidence(solve_world) if callable(evidence) else (evidence or {}).items() <= solve_world().items():
                total, mass = total + probability * function(solve_world), mass + probability
        return total / mass if mass else None

    def build_network(self):
        """Return the CPTs with the noise summed out. They have the model's distribution only if no noise is shared."""
        cpts = {}
        for name, parents in self.parents.items():
            cpt = np.zeros([self.sizes[variable] for variable in (*parents, name)])
            for row in np.ndindex(cpt.shape[:-1]):
                for value, probability in enumerate(self.noise[f"U_{name}"]):
                    inputs = dict(zip(parents, row, strict=True)) | {f"U_{name}": value}
                    cpt[(*row, self.mechanisms[name](inputs))] += probability
            cpts[name] = Factor((*parents, name), cpt)
        variables = {name: Variable(name, tuple(map(str, range(size)))) for name, size in self.sizes.items()}
        return BayesianNetwork(variables, cpts)


def generate_random_scm(seed, size=4, max_states=2, density=0.6, shared_noise_count=0, graph=None):
    """Return an SCM over A, B, ... or over the nodes of `graph`, in which each mechanism is a random function.

    Every CPT entry is positive. Each shared noise term, or each bidirected edge of `graph`, confounds two variables.
    """
    rng = np.random.default_rng(seed)
    if graph:
        names = list(graph.topological_order)
    else:
        names = [chr(ord("A") + index) if size <= 26 else f"V{index}" for index in range(size)]
    sizes = {name: int(rng.integers(2, max_states + 1)) for name in names}
    if graph:
        pairs = graph.bidirected_edges
    else:
        pairs = [rng.choice(names, 2, replace=False).tolist() for _ in range(shared_noise_count)]
    noise = {f"W{index}": rng.dirichlet([3, 3]).tolist() for index in range(len(pairs))}
    mechanisms, parents, lines = {}, {}, []
    for index, name in enumerate(names):
        parents[name] = graph.parents(name) if graph else tuple(n for n in names[:index] if rng.random() < density)
        inputs = [*parents[name], *(f"W{k}" for k, pair in enumerate(pairs) if name in pair)]
        noise[f"U_{name}"] = rng.dirichlet(np.full(sizes[name] + 1, 2.0)).tolist()
        row = [*range(sizes[name]), 0]
        table = np.array(np.broadcast_to(row, [*(sizes.get(parent, 2) for parent in inputs), len(row)]))
        table[..., -1] = rng.integers(sizes[name], size=table.shape[:-1])
        table, inputs = rng.permuted(table, axis=-1), [*inputs, f"U_{name}"]
        mechanisms[name] = lambda values, table=table, inputs=inputs: int(table[tuple(values[n] for n in inputs)])
        lines.append(f"{name} = {_format_lookup_table(table, inputs)}")
    lines += [f"{name} ~ categorical({', '.join(map(repr, probabilities))})" for name, probabilities in noise.items()]
    return ReferenceSCM("\n".join(lines), noise, mechanisms, parents, sizes)


def _format_lookup_table(table, inputs):
    if not inputs:
        return str(table)
    text = _format_lookup_table(table[-1], inputs[1:])
    for value in reversed(range(len(table) - 1)):
        text = f"if({inputs[0]} == {value}, {_format_lookup_table(table[value], inputs[1:])}, {text})"
    return text
