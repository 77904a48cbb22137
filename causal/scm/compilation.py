"""Compiles a circuit with discrete noise to a Bayesian network, so that counterfactuals use exact inference.

Each circuit node is a factor of values over a few network variables. When such a factor has many entries and few
distinct values, the node becomes a network variable itself. So an `or` of a hundred parents is a chain of small CPTs.
"""

from collections.abc import Collection, Mapping
from math import prod

import numpy as np
from numpy.typing import NDArray

from causal.exceptions import ResourceLimitError
from causal.factors.factor import Array, Axis, Factor
from causal.factors.variable import Variable
from causal.networks.bayesian_network import BayesianNetwork
from causal.scm.distributions import format_exact_number
from causal.scm.operations import apply_operation
from causal.scm.parallel_worlds import ParallelWorlds

MAX_FACTOR_ENTRIES = 2**22
MAX_NETWORK_ENTRIES = 2**25

UNIT_AXIS = Axis("unit")
"""The network variable that indexes the units, when the observed values are columns."""

_SMALL_FACTOR_SIZE = 64
_MAX_AXES = 24


class NetworkCompiler:
    """Compiles the ancestors of `outputs`. `noise` holds each noise node's values and their probabilities.

    Attributes:
        network: The Bayesian network. It has a variable for each noise node and for each of `variable_nodes`.
        value_factors: The value of each of `outputs`, as a function of variables of `network`.
    """

    def __init__(
        self,
        worlds: ParallelWorlds,
        outputs: Collection[int],
        noise: Mapping[int, tuple[Array, Array]],
        variable_nodes: Collection[int],
        columns: Mapping[int, Array] | None = None,
    ) -> None:
        self.worlds = worlds
        self.value_factors: dict[int, Factor] = {}
        self._variables: dict[str, Variable] = {}
        self._cpts: dict[str, Factor] = {}
        self._origins: dict[str, tuple[int, Array]] = {}
        """For each network variable, its circuit node and the value of each state."""
        self._entry_count = 0
        schedule = worlds.find_ancestral_set(outputs)
        last_use = {operand: node for node in schedule for operand in worlds.nodes[node].operands}
        for node in schedule:
            if node in noise:
                self._add_variable(node, noise[node][0], (), noise[node][1])
            elif columns and node in columns:
                self._add_column(node, columns[node])
            elif node in worlds.constants:
                self.value_factors[node] = Factor((), np.array(worlds.constants[node]))
            else:
                self.value_factors[node] = self._compute_value_factor(node)
            if node not in noise and (node in variable_nodes or self._should_promote(node)):
                self._promote_to_variable(node)
            for operand in worlds.nodes[node].operands:
                if last_use[operand] == node and operand not in outputs:
                    self.value_factors.pop(operand, None)
        self.network = BayesianNetwork(self._variables, self._cpts)

    def check_defined(self, node: int, evidence: Mapping[str, int] | None = None) -> None:
        """Raise InvalidDataError if `node` can be undefined: given `evidence`, or by default under any intervention."""
        axes, values = self.value_factors[node]
        is_undefined = ~np.isfinite(values)
        witness: dict[str, int] = {}
        while is_undefined.any():
            if evidence is not None:
                posterior = self.network.compute_posterior(axes, {**evidence, **witness})
                indicator = Factor(axes, is_undefined.astype(float)).reduce(posterior.assignment)
                is_reachable = indicator.values * posterior.lower > 0
                if not is_reachable.any():
                    return
                witness |= posterior.assignment
                witness |= dict(zip(posterior.variables, np.argwhere(is_reachable)[0].tolist(), strict=True))
            else:
                witness |= dict(zip(axes, np.argwhere(is_undefined)[0].tolist(), strict=True))
            known = {self._origins[name][0]: self._origins[name][1][state] for name, state in witness.items()}
            undefined_parents = [name for name in axes if not np.isfinite(known[self._origins[name][0]])]
            if not undefined_parents:
                finite_values = {source: value for source, value in known.items() if np.isfinite(value)}
                raise self.worlds.build_undefined_error(node, finite_values)
            cpt = self._cpts[undefined_parents[0]]
            axes, is_undefined = cpt.variables[:-1], cpt.values[..., witness[undefined_parents[0]]] > 0

    def _compute_value_factor(self, node: int) -> Factor:
        operation, operands, _ = self.worlds.nodes[node]
        axes = self._get_axis_sizes(operands)
        if len(axes) > _MAX_AXES or prod(axes.values()) > _SMALL_FACTOR_SIZE**2:
            for operand in operands:
                factor = self.value_factors[operand]
                if len(factor.variables) > 1 and 2 * len(np.unique(factor.values)) <= max(factor.values.size, 2):
                    self._promote_to_variable(operand)
            axes = self._get_axis_sizes(operands)
        if prod(axes.values()) > MAX_FACTOR_ENTRIES or len(axes) > _MAX_AXES:
            raise _build_size_error(MAX_FACTOR_ENTRIES)
        arrays = [self.value_factors[operand].align_axes(tuple(axes)) for operand in operands]
        return Factor(tuple(axes), np.asarray(apply_operation(operation, arrays, round_decimals=True)))

    def _get_axis_sizes(self, nodes: Collection[int]) -> dict[str, int]:
        return {name: len(self._variables[name]) for node in nodes for name in self.value_factors[node].variables}

    def _should_promote(self, node: int) -> bool:
        axes, values = self.value_factors[node]
        is_small = values.size <= _SMALL_FACTOR_SIZE
        if len(axes) < 2 or (is_small and self.worlds.nodes[node].operation != "variable"):
            return False
        return bool(is_small or len(np.unique(values)) <= min(values.size / 4, 1024))

    def _promote_to_variable(self, node: int) -> None:
        """Make `node` a network variable with a deterministic CPT."""
        axes, values = self.value_factors[node]
        states, codes = factorize_values(values)
        self._entry_count += values.size * len(states)
        if self._entry_count > MAX_NETWORK_ENTRIES:
            raise _build_size_error(MAX_NETWORK_ENTRIES)
        self._add_variable(node, states, axes, (codes[..., None] == np.arange(len(states))).astype(float))

    def _add_column(self, node: int, values: Array) -> None:
        if UNIT_AXIS not in self._variables:
            self._variables[UNIT_AXIS] = Variable(UNIT_AXIS, ("",) * len(values))
            self._cpts[UNIT_AXIS] = Factor((UNIT_AXIS,), np.ones(len(values)))
        self.value_factors[node] = Factor((UNIT_AXIS,), values)

    def _add_variable(self, node: int, states: Array, parents: tuple[str, ...], cpt: Array) -> None:
        label = self.worlds.nodes[node].label
        name = label if isinstance(label, str) and label not in self._variables else f"step_{node}"
        while (name != label and name in self.worlds.system.rank) or name in self._variables:
            name += "_"
        self._variables[name] = Variable(name, tuple(map(format_state, states)))
        self._cpts[name] = Factor((*parents, name), cpt)
        self._origins[name] = (node, states)
        self.value_factors[node] = Factor((name,), states)


def factorize_values(values: Array) -> tuple[Array, NDArray[np.intp]]:
    """Return the distinct values, merging those that differ only by rounding, and each entry's index among them."""
    states, codes = np.unique(values, return_inverse=True)
    with np.errstate(invalid="ignore"):
        gaps = np.diff(states, prepend=-np.inf)
        is_distinct = ~(gaps < np.minimum(1e-14 * np.abs(states), 0.5))
    return states[is_distinct], (np.cumsum(is_distinct) - 1)[codes].reshape(np.shape(values))


def format_state(value: float) -> str:
    """Return the state label for `value`.

    >>> format_state(1.0), format_state(0.1 + 0.2)
    ('1', '0.3')
    """
    return format_exact_number(value) if float(value).is_integer() else f"{value:.15g}"


def _build_size_error(limit: int) -> ResourceLimitError:
    return ResourceLimitError(
        f"The equations take so many values that their CPTs would exceed the limit of {limit:,} entries. "
        "Sample them instead, with ask or simulate."
    )
