"""Exact inference by pgmpy's VariableElimination, behind the `CausalModel` protocol.

An intervention removes the edges into its variable, because pgmpy's `CausalInference.query` is wrong on many queries.
Variables and states are passed as indices. The elimination order is "greedy": the others merge factors of equal value.

pgmpy reports neither impossible evidence nor underflow, so the native engine first computes P(evidence). That decides
which actions are possible and whether the factors need rescaling. Every returned probability is pgmpy's.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import prod
from typing import Any

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import NotIdentifiableError, ResourceLimitError
from causal.factors.factor import Array, Factor
from causal.factors.posterior import Posterior
from causal.factors.variable import Variable
from causal.factors.variable_elimination import contract_scaled
from causal.graphs.admg import Graph
from causal.library_logging import silence_libraries
from causal.networks.bayesian_network import BayesianNetwork, check_evidence_consistency

MAX_PGMPY_FACTOR_SIZE = 2**25
"""The maximum number of entries in an intermediate factor: 256 MiB of float64."""

MAX_PGMPY_OPERATIONS = 10**9
"""The maximum number of floating-point operations in one query. A small factor can still be slow to compute."""

MAX_PGMPY_VARIABLES = 1_000
"""The maximum number of variables in one pgmpy model, whose construction takes quadratic time."""

MAX_PGMPY_VPI_COUNT = 300
"""The maximum number of variables whose VPI one call computes. Each takes separate queries."""

MAX_PGMPY_RECORDS = 5_000
"""The maximum number of distinct records to assign. Each takes a separate query."""

_MAX_RESCALED_ACTIONS = 256
_LOG_NEAR_UNDERFLOW = -500.0


@dataclass(frozen=True, eq=False)
class PgmpyNetwork:
    """A Bayesian network whose posteriors pgmpy computes.

    >>> coin = BayesianNetwork({"X": Variable("X", ("0", "1"))}, {"X": Factor(("X",), np.array([0.25, 0.75]))})
    >>> PgmpyNetwork(coin).compute_posterior(["X"]).lower
    array([0.25, 0.75])
    """

    network: BayesianNetwork

    @property
    def graph(self) -> Graph:
        return self.network.graph

    @property
    def variables(self) -> Mapping[str, Variable]:
        return self.network.variables

    def get_numeric_values(self, name: str) -> Factor:
        return self.network.get_numeric_values(name)

    def compute_posterior(
        self,
        variables: Sequence[str],
        evidence: Mapping[str, int] | None = None,
        do: Mapping[str, int] | None = None,
        actions: Sequence[str] = (),
    ) -> Posterior:
        """Return P(variables | evidence, do, do(actions)), up to a constant factor for each action.

        Raises:
            ZeroProbabilityEvidenceError: `evidence` has probability 0 under every action.
            NotIdentifiableError: The posterior depends on an empty CPT row, so it is only bounded.
            ResourceLimitError: pgmpy would exceed a size limit, or underflow in spite of rescaling.
        """
        evidence, do, actions = evidence or {}, do or {}, tuple(actions)
        check_evidence_consistency(self.variables, evidence, do)
        assignment = {**evidence, **do}
        targets = tuple(name for name in dict.fromkeys(variables) if name not in assignment and name not in actions)
        names = self.network.find_ancestral_set([*targets, *evidence], {*do, *actions})
        action_shape, target_shape = ([len(self.variables[name]) for name in axes] for axes in (actions, targets))
        check_pgmpy_limit(prod(action_shape + target_shape), MAX_PGMPY_FACTOR_SIZE, "entries in a factor")
        cpts = [*map(self._build_uniform_cpt, (*do, *actions)), *(self._complete_cpts[name] for name in names)]
        _check_query_size([cpt.reduce(assignment) for cpt in cpts], actions + targets)
        if not self.network.empty_parent_configurations.keys().isdisjoint(names):
            bounded = self.network.compute_posterior(targets, evidence, do, actions)
            if bounded.upper is not None:
                raise NotIdentifiableError(
                    f"{format_parameter('backend', 'pgmpy')} cannot compute bounds, and "
                    f"{format_parameter('backend', 'native')} can. {' '.join(bounded.diagnostics)}"
                )
        log_evidence = np.broadcast_to(self._compute_log_evidence(evidence, do, actions), action_shape)
        if not (is_possible := log_evidence > -np.inf).any():
            raise self.network.build_zero_probability_error(evidence, do)
        mass = np.zeros(action_shape + target_shape)
        if not targets:
            mass[is_possible] = 1
        elif log_evidence[is_possible].min() > _LOG_NEAR_UNDERFLOW:
            mass[is_possible] = _query_bayesian_network(cpts, actions + targets, assignment)[is_possible]
        else:
            check_pgmpy_limit(int(is_possible.sum()), _MAX_RESCALED_ACTIONS, "actions under evidence near underflow")
            for index in map(tuple, np.argwhere(is_possible)):
                states = assignment | dict(zip(actions, index, strict=True))
                factors = [self._complete_cpts[name].reduce(states) for name in names]
                mass[index] = _query_rescaled_factors(factors, targets, log_evidence[index])
        return Posterior(actions, targets, mass, assignment=assignment)

    def _compute_log_evidence(
        self, evidence: Mapping[str, int], do: Mapping[str, int], actions: Sequence[str]
    ) -> Array:
        """Return log P(evidence | do, do(actions)), with one axis per action."""
        names = self.network.find_ancestral_set(evidence, {*do, *actions})
        factors = [self._complete_cpts[name].reduce({**evidence, **do}) for name in names]
        mass, log_scale = contract_scaled(factors, actions, len(actions))
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(mass) + log_scale)

    def _build_uniform_cpt(self, name: str) -> Factor:
        """Return the CPT of an intervened variable, which has no parents."""
        state_count = len(self.variables[name])
        return Factor((name,), np.full(state_count, 1 / state_count))

    @cached_property
    def _complete_cpts(self) -> dict[str, Factor]:
        """The CPTs with uniform rows in place of empty ones. A posterior that depends on such a row is refused."""
        return dict(self.network.fill_empty_configurations().cpts)


def _query_bayesian_network(cpts: Sequence[Factor], targets: Sequence[str], evidence: Mapping[str, int]) -> Array:
    """Return P(targets | evidence) in the network of `cpts`."""
    indices = {cpt.variables[-1]: index for index, cpt in enumerate(cpts)}
    with silence_libraries():
        from pgmpy.factors.discrete import TabularCPD
        from pgmpy.models import DiscreteBayesianNetwork

        model = DiscreteBayesianNetwork()
        model.add_nodes_from(indices.values())
        for index, (axes, values) in enumerate(cpts):
            parents, columns = [indices[name] for name in axes[:-1]], values.reshape(-1, values.shape[-1]).T
            model.add_edges_from([(parent, index) for parent in parents])
            model.add_cpds(TabularCPD(index, len(columns), columns, parents, values.shape[:-1]))
        states = {indices[name]: int(state) for name, state in evidence.items()}
        return _run_query(model, [indices[name] for name in targets], states)


def _query_rescaled_factors(factors: Sequence[Factor], targets: Sequence[str], log_total: float) -> Array:
    """Return the distribution of `targets` under the product of `factors`, whose sum has the logarithm `log_total`.

    Factors of equal scope are multiplied in log space, and all are scaled so that the product sums to 1. pgmpy does not
    normalize a query on a Markov network, so any other sum reveals an underflow or an overflow.
    """
    log_factors: dict[tuple[str, ...], Array] = {}
    with silence_libraries():
        from pgmpy.factors.discrete import DiscreteFactor
        from pgmpy.models import DiscreteMarkovNetwork

        for factor in factors:
            scope = tuple(sorted(factor.variables))
            log_factors[scope] = log_factors.get(scope, 0.0) + np.log(factor.align_axes(scope))
        log_scale = sum(values.max() for values in log_factors.values()) - log_total
        log_factors.pop((), None)
        scaled_factors = [
            Factor(scope, np.exp(values - values.max() + log_scale / len(log_factors)))
            for scope, values in log_factors.items()
        ]
        _check_query_size(scaled_factors, targets)
        indices = {name: index for index, name in enumerate(sorted(set().union(*log_factors)))}
        model = DiscreteMarkovNetwork()
        model.add_nodes_from(indices.values())
        for axes, values in scaled_factors:
            nodes = [indices[name] for name in axes]
            model.add_edges_from(combinations(nodes, 2))
            model.add_factors(DiscreteFactor(nodes, values.shape, values))
        mass = _run_query(model, [indices[name] for name in targets], {})
    if not np.isclose(mass.sum(), 1, rtol=1e-8, atol=0):
        raise ResourceLimitError(
            f"{format_parameter('backend', 'pgmpy')} underflows on this evidence, whose log-probability is "
            f"{log_total:.0f}.",
            {"backend": "native"},
        )
    return mass


def _run_query(model: Any, targets: list[int], evidence: dict[int, int]) -> Array:
    from pgmpy.inference import VariableElimination

    result = VariableElimination(model).query(targets, evidence, elimination_order="greedy", show_progress=False)
    return np.asarray(result.values).transpose([result.variables.index(target) for target in targets])


def _check_query_size(factors: Sequence[Factor], targets: Sequence[str]) -> None:
    """Raise ResourceLimitError if the contraction path that pgmpy takes from opt_einsum is too large."""
    from opt_einsum import contract_path

    check_pgmpy_limit(len(factors), MAX_PGMPY_VARIABLES, "variables in a query")
    operands = [item for axes, values in factors if axes for item in (values, axes)]
    if not operands:
        return
    _, path = contract_path(*operands, targets, optimize="greedy")
    check_pgmpy_limit(int(path.largest_intermediate), MAX_PGMPY_FACTOR_SIZE, "entries in a factor")
    check_pgmpy_limit(int(path.opt_cost), MAX_PGMPY_OPERATIONS, "operations in a query")


def check_pgmpy_limit(count: int, limit: int, unit: str) -> None:
    """Raise ResourceLimitError if `count`, which is a number of `unit`, exceeds `limit`."""
    if count > limit:
        raise ResourceLimitError(
            f"{format_parameter('backend', 'pgmpy')} requires {count:,} {unit}, and its limit is {limit:,}.",
            {"backend": "native"},
        )
