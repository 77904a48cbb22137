"""Sharp counterfactual bounds by one linear program over complete response functions. It uses no product code."""

from itertools import product
from math import prod

import numpy as np
from scipy.optimize import linprog


def compute_sharp_bounds(equations, confounded, value_function, evidence_predicate, is_allowed=lambda functions: True):
    """Return the range of a conditional expectation over all mechanisms of `confounded` that fit the observations.

    They share one latent confounder, whose states are their response types. Other variables keep their true mechanisms.
    `value_function` and `evidence_predicate` take a function from interventions to worlds. `is_allowed` filters types.
    """
    other_noise = [name for name in equations.noise if name.startswith("U_") and name[2:] not in confounded]
    noise_assignments = [
        (
            dict(zip(other_noise, values, strict=True)),
            prod(equations.noise[name][value] for name, value in zip(other_noise, values, strict=True)),
        )
        for values in product(*(range(len(equations.noise[name])) for name in other_noise))
    ]
    observed = {}
    for noise, probability in equations.iter_noise_assignments():
        key = tuple(equations.solve_equations(noise)[name] for name in equations.sizes)
        observed[key] = observed.get(key, 0) + probability
    cell_indices = {key: index for index, key in enumerate(product(*map(range, equations.sizes.values())))}
    types = [
        dict(zip(confounded, functions, strict=True))
        for functions in product(*(_list_response_functions(equations, name) for name in confounded))
    ]
    types = list(filter(is_allowed, types))
    matrix, numerator, denominator = (
        np.zeros((len(cell_indices), len(types))),
        np.zeros(len(types)),
        np.zeros(len(types)),
    )
    for index, functions in enumerate(types):
        mechanisms = {
            name: lambda world, name=name, f=f: f[tuple(world[parent] for parent in equations.parents[name])]
            for name, f in functions.items()
        }
        unit = equations._replace(mechanisms=equations.mechanisms | mechanisms)
        for noise, probability in noise_assignments:

            def solve_world(unit=unit, noise=noise, **do):
                return unit.solve_equations(noise, do)

            factual = solve_world()
            matrix[cell_indices[tuple(factual[name] for name in equations.sizes)], index] += probability
            if evidence_predicate(solve_world):
                numerator[index], denominator[index] = (
                    numerator[index] + probability * value_function(solve_world),
                    denominator[index] + probability,
                )
    # Charnes-Cooper: rescale the unknowns so that the evidence has probability 1, and solve for the scale too.
    table = np.array([observed.get(key, 0) for key in cell_indices])
    equalities = np.vstack([np.column_stack([matrix, -table]), [*denominator, 0]])
    optima = [
        linprog([*(sign * numerator), 0], A_eq=equalities, b_eq=[0] * len(cell_indices) + [1]) for sign in (1, -1)
    ]
    return optima[0].fun, -optima[1].fun


def _list_response_functions(equations, name):
    rows = list(product(*(range(equations.sizes[parent]) for parent in equations.parents[name])))
    return [
        dict(zip(rows, responses, strict=True)) for responses in product(range(equations.sizes[name]), repeat=len(rows))
    ]


def build_observed_table(equations, row_count=1e10):
    """Return the observed distribution of `equations`, as a table with the count column `n`."""
    import pandas as pd

    frame = pd.DataFrame(
        [
            {**equations.solve_equations(noise), "n": probability * row_count}
            for noise, probability in equations.iter_noise_assignments()
        ]
    )
    frame = frame.groupby(list(equations.sizes), as_index=False)["n"].sum()
    return frame.assign(n=frame["n"].round().astype(int))
