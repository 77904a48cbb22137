"""Counterfactual bounds by the linear program of Balke and Pearl (1994), for a confounded c-component.

The unknowns are the probabilities of the c-component's response types. The c-factor constrains them linearly, and the
query is a ratio of linear functions. The bounds are sharp if the c-component is a clique of bidirected edges.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import prod

import numpy as np

from causal.bounds.linear_fractional import bound_conditional_mean
from causal.bounds.linear_program import solve_linear_programs
from causal.bounds.response_functions import IndexArray, ResponseTypes, count_response_types
from causal.counterfactuals.counterfactual_graph import (
    CounterfactualGraph,
    build_factor,
    filter_axes,
)
from causal.counterfactuals.identification import (
    build_evidence_factors,
    build_identified_factors,
    compute_c_factor,
    list_c_components,
)
from causal.counterfactuals.monotonicity import Monotonicity
from causal.counterfactuals.query import CounterfactualQuery
from causal.exceptions import NotIdentifiableError, ResourceLimitError
from causal.factors.factor import Array, Factor
from causal.factors.variable_elimination import contract_factors
from causal.graphs.admg import Graph
from causal.graphs.traversal import find_connected_components
from causal.interval import Interval
from causal.networks.protocol import CausalModel

MAX_TYPES = 5_000
"""The maximum number of response types of the c-component."""

MAX_TYPE_ENTRIES = 1_000_000
"""The maximum number of response types times entries of a table that is computed from them."""


@dataclass(frozen=True)
class ResponseFunctionBounds:
    """The solver for a query whose duplicated nodes all lie in one c-component."""

    model: CausalModel
    query: CounterfactualQuery
    graph: CounterfactualGraph
    monotone: Monotonicity | None = None

    def compute_bounds(self) -> Interval | None:
        """Return the bounds, or None if the evidence has probability 0.

        Raises:
            NotIdentifiableError: The duplicated nodes span several c-components, or a c-factor is not identified.
            ResourceLimitError: There are too many response types.
            InfeasibleProgramError: No distribution of response types reproduces the c-factor.
        """
        if self._maximize_expectation(np.ones_like(self.query.values)) <= 0:
            return None
        return bound_conditional_mean(self._maximize_expectation, self.query.values, None)

    @property
    def is_sharp(self) -> bool:
        return all(
            second in self._ancestral_graph.spouses(first) for first, second in combinations(self._c_component, 2)
        )

    @cached_property
    def _ancestral_graph(self) -> Graph:
        admg, names = self.model.graph.project_latents(), {outcome.name for outcome in self.query.potential_outcomes}
        return admg.subgraph(names | admg.ancestors(names))

    @cached_property
    def _c_component(self) -> list[str]:
        admg = self._ancestral_graph
        required = self.graph.duplicated_nodes or [name for name in self.graph.nodes if admg.spouses(name)][-1:]
        for component in find_connected_components(admg.nodes, admg.bidirected_edges):
            if required and component.issuperset(required):
                return [name for name in admg.topological_order if name in component]
        raise NotIdentifiableError("The duplicated nodes do not lie in a single c-component.")

    @cached_property
    def _types(self) -> ResponseTypes:
        parents = {name: self._ancestral_graph.parents(name) for name in self._c_component}
        sizes = {name: len(self.model.variables[name]) for name in self._ancestral_graph.nodes}
        if count_response_types(parents, sizes, MAX_TYPES) is None:
            raise ResourceLimitError(f"The c-component has more than {MAX_TYPES:,} response types.")
        types = ResponseTypes.from_parents(parents, sizes)
        if (monotone := self.monotone) is None:
            return types
        treatment_axis = 1 + parents[monotone.outcome].index(monotone.treatment)
        responses = np.moveaxis(types.functions[monotone.outcome], treatment_axis, 0)
        pairs = combinations(monotone.ordered_treatment_states, 2)
        is_allowed = np.all([monotone.allows_responses(a, b, responses[a], responses[b]) for a, b in pairs], axis=0)
        return types.select_types(np.asarray(is_allowed.reshape(len(types), -1).all(axis=1)))

    def _check_table_size(self, axes: Sequence[str]) -> None:
        if len(self._types) * prod(self._types.get_shape(axes)) > MAX_TYPE_ENTRIES:
            raise ResourceLimitError(f"The response types require more than {MAX_TYPE_ENTRIES:,} matrix entries.")

    @cached_property
    def _constraints(self) -> tuple[Array, Array]:
        """The constraint matrix, and the flattened c-factor as its right-hand side."""
        axes, probabilities = compute_c_factor(self.model, self._c_component)
        self._check_table_size(axes)
        return self._types.build_constraint_matrix(axes[: -len(self._c_component)]), probabilities.reshape(1, -1)

    @cached_property
    def _objective_terms(self) -> tuple[list[Factor], list[str], IndexArray]:
        """The other factors, the axes of the c-component and its parents, and the entries that each type selects."""
        nodes = [node for name in self._c_component for node in self.graph.nodes.get(name, ())]
        parents = {node.axis: [*node.parents.values()] for node in nodes}
        inputs = sorted({axis for sources in parents.values() for axis in filter_axes(sources)} - {*parents})
        others = [
            names for names in list_c_components(self.model.graph, self.graph) if names[0] not in self._c_component
        ]
        factors = build_identified_factors(self.model, self.graph, others) + build_evidence_factors(nodes)
        self._check_table_size([*inputs, *parents])
        return factors, [*inputs, *parents], self._types.compute_flat_indices(inputs, parents)

    def _maximize_expectation(self, values: Array) -> float:
        (factors, axes, flat_indices), (matrix, right_side) = self._objective_terms, self._constraints
        value = build_factor(values, [self.graph.sources[target] for target in self.query.targets])
        weights = np.broadcast_to(contract_factors([value, *factors], axes), self._types.get_shape(axes))
        objective = weights.ravel()[flat_indices].sum(axis=1)
        return float(objective @ solve_linear_programs(objective[None], matrix, right_side, right_side)[0])
