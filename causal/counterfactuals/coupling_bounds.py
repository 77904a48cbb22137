"""Bounds by optimizing the coupling of each duplicated node's responses, one variable at a time.

Variables with one node in the counterfactual graph are removed by variable elimination. A variable with several nodes
contributes a coupling of its responses, in which the query is linear. With one such variable, the extreme couplings
give sharp bounds. Several are optimized in reverse topological order, each separately for every state of its
predecessors. That relaxes the constraints of an SCM, so the result is an outer bound.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import exp, inf, log, prod

import numpy as np

from causal.bounds.linear_fractional import bound_conditional_mean
from causal.bounds.linear_program import MAX_UNKNOWNS, check_program_size
from causal.counterfactuals.counterfactual_graph import (
    CounterfactualGraph,
    CounterfactualNode,
    build_counterfactual_graph,
    build_factor,
    filter_axes,
)
from causal.counterfactuals.couplings import maximize_over_couplings
from causal.counterfactuals.identification import (
    build_evidence_factors,
    build_identified_factors,
    compute_c_factor,
    list_c_components,
)
from causal.counterfactuals.monotonicity import Monotonicity
from causal.counterfactuals.parent_configurations import ParentConfigurations
from causal.counterfactuals.query import CounterfactualQuery
from causal.factors.factor import Array, Axis, Factor, get_axis_variable
from causal.factors.variable_elimination import contract_scaled, plan_contraction
from causal.graphs.traversal import find_connected_components
from causal.interval import Interval
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import CausalModel

MAX_COEFFICIENTS = 2**22
"""The maximum number of objective coefficients if one variable is coupled."""

MAX_OUTER_COEFFICIENTS = 2**18
MAX_OUTER_UNKNOWNS = 20_000
MAX_OUTER_ELIMINATION_ENTRIES = 2**24
"""The stricter limits for each of several coupled variables, whose bounds are not sharp in any case."""

_SIGN_AXIS = Axis("sign")


@dataclass(frozen=True)
class CouplingBounds:
    """The solver for one query. With `monotone`, its direct edge must be the only causal path to its outcome."""

    model: CausalModel
    query: CounterfactualQuery
    graph: CounterfactualGraph
    monotone: Monotonicity | None = None

    def compute_bounds(self) -> Interval | None:
        """Return the bounds, or None if the evidence has probability 0."""
        values, is_evidence_identified = self.query.values, not self._evidence_graph.duplicated_nodes
        if self._log_evidence_bound == -inf:
            return None
        if not is_evidence_identified and self._maximize_expectation(np.ones_like(values)) <= 0:
            return None
        if not self.coupled_variables and not self.empty_configurations:
            return Interval.from_point(float(np.clip(self._maximize_expectation(values), values.min(), values.max())))
        return bound_conditional_mean(self._maximize_expectation, values, 1.0 if is_evidence_identified else None)

    @property
    def is_sharp(self) -> bool:
        if (
            len(self.coupled_variables) != 1
            or self.empty_configurations.keys() - {*self.coupled_variables}
            or self._evidence_has_empty_configuration
        ):
            return False
        return not self.model.graph.project_latents().spouses(self.coupled_variables[0])

    @property
    def _evidence_has_empty_configuration(self) -> bool:
        return not self._evidence_graph.duplicated_nodes and bool(
            replace(self, graph=self._evidence_graph).empty_configurations
        )

    @cached_property
    def coupled_variables(self) -> list[str]:
        """The variables whose couplings are optimized, in topological order."""
        coupled = {
            *self.graph.duplicated_nodes,
            *(self.empty_configurations if self._evidence_graph.duplicated_nodes else ()),
        }
        return [name for name in self.graph.nodes if name in coupled]

    @cached_property
    def empty_configurations(self) -> dict[str, dict[str, int]]:
        """The variables whose nodes may have an empty parent configuration, with the known states of their parents."""
        empty = self.model.empty_parent_configurations if isinstance(self.model, BayesianNetwork) else {}
        return {
            node.name: assignment
            for name in self.graph.nodes
            if name in empty
            for node in self.graph.nodes[name]
            if empty[name]
            .reduce(assignment := {parent: state for parent, state in node.parents.items() if isinstance(state, int)})
            .values.any()
        }

    @cached_property
    def _evidence_graph(self) -> CounterfactualGraph:
        return build_counterfactual_graph(self.model.graph.project_latents(), replace(self.query, targets=()))

    @cached_property
    def _log_evidence_bound(self) -> float:
        """The log of an upper bound on P(evidence). If that depends on a coupling, it is only a normalizing scale."""
        c_components = list_c_components(self.model.graph, self._evidence_graph)
        factors = build_identified_factors(self.model, self._evidence_graph, c_components, is_upper_bound=True)
        mass, log_scale = contract_scaled(factors, ())
        return log(mass) + float(log_scale) if mass > 0 and not self.graph.is_contradictory else -inf

    @cached_property
    def _identified_factors(self) -> list[Factor]:
        c_components = list_c_components(self.model.graph, self.graph)
        identified = [names for names in c_components if len(names) > 1 or names[0] not in self.coupled_variables]
        coupled_nodes = [node for name in self.coupled_variables for node in self.graph.nodes[name]]
        return build_identified_factors(self.model, self.graph, identified) + build_evidence_factors(coupled_nodes)

    @cached_property
    def _cpts(self) -> dict[str, Factor]:
        return {name: compute_c_factor(self.model, [name]) for name in self.coupled_variables}

    def _maximize_expectation(self, values: Array) -> float:
        value = build_factor(values, [self.graph.sources[target] for target in self.query.targets])
        factors, log_scale = self._identified_factors, -self._log_evidence_bound
        for index, name in reversed(list(enumerate(self.coupled_variables))):
            earlier_axes = _list_axes(
                node for other in self.coupled_variables[:index] for node in self.graph.nodes[other]
            )
            value, factors, step_log_scale = self._eliminate_coupled_variable(name, value, factors, {*earlier_axes})
            log_scale += step_log_scale
        total, step_log_scale = _contract_signed(value, factors, ())
        return float(np.sign(total)) * exp(log(abs(total)) + log_scale + step_log_scale) if total else 0.0

    def _eliminate_coupled_variable(
        self, name: str, value: Factor, factors: list[Factor], earlier_axes: set[str]
    ) -> tuple[Factor, list[Factor], float]:
        """Return `value` maximized over the couplings of `name`, the factors that remain, and the log scale."""
        nodes, cpt, is_only_coupling = self.graph.nodes[name], self._cpts[name], len(self.coupled_variables) == 1
        node_axes, family_axes, state_count = [node.axis for node in nodes], {*_list_axes(nodes)}, cpt.values.shape[-1]
        monotone = self.monotone if self.monotone and self.monotone.outcome == name else None
        configurations = ParentConfigurations.from_nodes(nodes, cpt, self._get_cardinality, earlier_axes, monotone)
        eliminated = [*configurations.inner_axes, *node_axes]
        retained = (earlier_axes | family_axes).difference(eliminated)
        connected, factors = _partition_factors(factors, [*eliminated, *value.variables], retained)
        context = sorted(retained & family_axes.union(*[factor.variables for factor in (value, *connected)]))
        axes, shape = (*context, *eliminated), [self._get_cardinality(axis) for axis in context]

        function_count = state_count ** len(configurations.configuration_indices)
        weight_count = len(configurations.node_configurations) * state_count ** len(nodes)
        max_coefficients = MAX_COEFFICIENTS if is_only_coupling else MAX_OUTER_COEFFICIENTS
        check_program_size(prod(shape) * max(function_count, weight_count), max_coefficients)
        if not is_only_coupling:
            steps = plan_contraction([value, *connected], axes).steps
            check_program_size(sum(step.entry_count for step in steps), MAX_OUTER_ELIMINATION_ENTRIES)

        weights, log_scale = _contract_signed(value, connected, axes)
        weights = np.broadcast_to(weights, [*map(self._get_cardinality, axes)])
        maxima = maximize_over_couplings(
            configurations.compute_objective(weights.reshape(prod(shape), -1, *[state_count] * len(nodes))),
            cpt.values.reshape(-1, state_count),
            configurations.compute_row_indices(context, shape),
            configurations.compute_monotone_mask(),
            MAX_UNKNOWNS if is_only_coupling else MAX_OUTER_UNKNOWNS,
        )
        return Factor(tuple(context), maxima.reshape(shape)), factors, log_scale

    def _get_cardinality(self, axis: str) -> int:
        return len(self.model.variables[get_axis_variable(axis)])


def _list_axes(nodes: Iterable[CounterfactualNode]) -> list[str]:
    return [axis for node in nodes for axis in (node.axis, *filter_axes(node.parents.values()))]


def _contract_signed(value: Factor, factors: Sequence[Factor], keep: Sequence[str]) -> tuple[Array, float]:
    """Return the contraction of a signed `value` with `factors`, rescaled against underflow, and the log scale."""
    parts = Factor((_SIGN_AXIS, *value.variables), np.maximum([value.values, -value.values], 0))
    (positive, negative), log_scale = contract_scaled([parts, *factors], (_SIGN_AXIS, *keep))
    return np.asarray(positive - negative), float(log_scale)


def _partition_factors(
    factors: Sequence[Factor], start: Sequence[str], retained: Collection[str]
) -> tuple[list[Factor], list[Factor]]:
    """Return the factors that are connected to `start` through axes outside `retained`, and the other factors."""
    scopes = [start, *(factor.variables for factor in factors)]
    components = find_connected_components([axis for scope in scopes for axis in scope if axis not in retained], scopes)
    axes = next(component for component in components if not component.isdisjoint(start))
    connected = [factor for factor in factors if not axes.isdisjoint(factor.variables)]
    return connected, [factor for factor in factors if axes.isdisjoint(factor.variables)]
