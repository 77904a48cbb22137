"""Validation of a network from a file or from another library."""

from collections import Counter
from dataclasses import replace

import numpy as np

from causal.exceptions import InvalidDataError
from causal.factors.factor import Factor
from causal.factors.variable import decode_states
from causal.formatting import format_assignment, format_list
from causal.networks.bayesian_network import BayesianNetwork

ROW_SUM_TOLERANCE = 0.011
"""The largest deviation of a CPT row's sum from 1 that is attributed to rounding. Three entries of 0.33 pass."""


def validate_network(network: BayesianNetwork, source: str) -> BayesianNetwork:
    """Return `network` with its CPT rows normalized. Raises InvalidDataError, naming `source`, if it is invalid."""
    try:
        if not network.variables:
            raise InvalidDataError("It has no variables.")
        for name in network.variables:
            _check_states(network, name)
        for name in network.variables:
            _check_shapes(network, name)
        return replace(network, cpts={name: _normalize_cpt(network, name) for name in network.graph.nodes})
    except InvalidDataError as error:
        raise InvalidDataError(f"{source} is not a valid network. {error}") from None


def _check_states(network: BayesianNetwork, name: str) -> None:
    variable = network.variables[name]
    if not variable.states or not all(isinstance(label, str) for label in (name, *variable.states)):
        raise InvalidDataError(f"{name} needs a name and one or more states, all as strings.")
    if duplicates := [state for state, count in Counter(variable.states).items() if count > 1]:
        raise InvalidDataError(f"{name} has the state {duplicates[0]} twice.")
    if variable.cuts is not None and (len(variable.cuts) != len(variable) - 1 or (np.diff(variable.cuts) <= 0).any()):
        raise InvalidDataError(f"The cut points of {name} must be increasing, and one fewer than its states.")


def _check_shapes(network: BayesianNetwork, name: str) -> None:
    if name not in network.cpts:
        raise InvalidDataError(f"{name} has no probability table (CPT).")
    axes = network.cpts[name].variables
    if not set(axes) <= network.variables.keys() or len(set(axes)) < len(axes):
        raise InvalidDataError(f"The parents of {name} ({format_list(axes[:-1])}) must be other variables, each once.")
    shape = tuple(len(network.variables[axis]) for axis in axes)
    for kind, factors in (("CPT", network.cpts), ("count table", network.counts), ("mean table", network.cell_means)):
        if name in factors and factors[name].values.shape != shape:
            raise InvalidDataError(f"The {kind} of {name} has the shape {factors[name].values.shape}, not {shape}.")
        if name in factors and not np.isfinite(factors[name].values).all():
            raise InvalidDataError(f"The {kind} of {name} has an entry that is not a number.")


def _normalize_cpt(network: BayesianNetwork, name: str) -> Factor:
    axes, values = network.cpts[name]
    if values.min() < 0:
        raise InvalidDataError(f"The CPT of {name} has the negative probability {values.min():g}.")
    row_sums = values.sum(axis=-1, keepdims=True)
    deviations = np.where((row_sums == 0) & (name in network.counts), 0, np.abs(row_sums - 1))
    if deviations.max() > ROW_SUM_TOLERANCE:
        row_index = tuple(np.argwhere(deviations > ROW_SUM_TOLERANCE)[0].tolist())
        parents = format_assignment(decode_states(network.variables, dict(zip(axes[:-1], row_index, strict=False))))
        condition = f" given {parents}" if parents else ""
        raise InvalidDataError(f"The probabilities of {name}{condition} sum to {row_sums[row_index]:g}, and not to 1.")
    return Factor(axes, values / np.where(deviations > 1e-12, row_sums, 1))
