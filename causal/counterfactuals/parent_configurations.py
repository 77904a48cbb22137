"""The parent configurations under which a query requires one variable's response in the same unit."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np

from causal.bounds.linear_program import check_program_size
from causal.bounds.response_functions import IndexArray, Mask, enumerate_response_functions
from causal.counterfactuals.counterfactual_graph import CounterfactualNode, ValueSource, build_factor, filter_axes
from causal.counterfactuals.monotonicity import Monotonicity
from causal.factors.factor import Array, Factor

Configuration = tuple[ValueSource, ...]


@dataclass(frozen=True)
class ParentConfigurations:
    """The domain of one variable's response functions.

    Attributes:
        cpt: The variable's CPT.
        inner_axes: The unobserved parent nodes whose states must share one coupling.
        node_configurations: For each joint state of `inner_axes`, the parent configuration of each node.
        monotone: If set, every ranked state of its treatment has a configuration, whether or not a node uses it.
    """

    cpt: Factor
    inner_axes: list[str]
    node_configurations: list[list[Configuration]]
    monotone: Monotonicity | None

    @staticmethod
    def from_nodes(
        nodes: Sequence[CounterfactualNode],
        cpt: Factor,
        get_cardinality: Callable[[str], int],
        retained_axes: Collection[str],
        monotone: Monotonicity | None,
    ) -> "ParentConfigurations":
        """Return the configurations of `nodes`. Each state of `retained_axes` gets a separate coupling."""
        configurations = [tuple(node.parents[parent] for parent in cpt.variables[:-1]) for node in nodes]
        inner_axes = [
            axis
            for axis in _find_jointly_coupled_axes(configurations, is_monotone=monotone is not None)
            if axis not in retained_axes
        ]
        check_program_size(prod(map(get_cardinality, inner_axes)))
        node_configurations = []
        for states in product(*(range(get_cardinality(axis)) for axis in inner_axes)):
            assignment: dict[ValueSource, ValueSource] = dict(zip(inner_axes, states, strict=True))
            node_configurations.append(
                [tuple(assignment.get(source, source) for source in configuration) for configuration in configurations]
            )
        return ParentConfigurations(cpt, inner_axes, node_configurations, monotone)

    @cached_property
    def configuration_indices(self) -> dict[Configuration, int]:
        """The index of each distinct configuration in a response function."""
        distinct = dict.fromkeys(
            [
                *(configuration for configurations in self.node_configurations for configuration in configurations),
                *self._treatment_configurations.values(),
            ]
        )
        return {configuration: index for index, configuration in enumerate(distinct)}

    def compute_objective(self, weights: Array) -> Array:
        """Return each response function's coefficient, from `weights` by problem, inner state and node states."""
        objective = np.zeros((len(weights), self._response_functions.shape[1]))
        for index, configurations in enumerate(self.node_configurations):
            flat_indices = np.ravel_multi_index(
                tuple(
                    self._response_functions[self.configuration_indices[configuration]]
                    for configuration in configurations
                ),
                weights.shape[2:],
            )
            objective += weights[:, index].reshape(len(weights), -1)[:, flat_indices]
        return objective

    def compute_row_indices(self, context: Sequence[str], shape: Sequence[int]) -> IndexArray:
        """Return the CPT row of each configuration, for each joint state of the `context` axes."""
        row_indices: Any = np.arange(self.cpt.values[..., 0].size).reshape(self.cpt.values.shape[:-1])
        columns = [
            np.broadcast_to(build_factor(row_indices, configuration).align_axes(context), shape).ravel()
            for configuration in self.configuration_indices
        ]
        return np.stack(columns, axis=1)

    def compute_monotone_mask(self) -> Mask | None:
        """Return the mask of the monotone response functions, or None without that assumption."""
        if (monotone := self.monotone) is None:
            return None
        responses = {
            state: self._response_functions[self.configuration_indices[configuration]]
            for state, configuration in self._treatment_configurations.items()
        }
        return np.asarray(
            np.all(
                [monotone.allows_responses(a, b, responses[a], responses[b]) for a, b in combinations(responses, 2)],
                axis=0,
            )
        )

    @cached_property
    def _response_functions(self) -> IndexArray:
        return enumerate_response_functions(self.cpt.values.shape[-1], len(self.configuration_indices))

    @cached_property
    def _treatment_configurations(self) -> dict[int, Configuration]:
        if self.monotone is None:
            return {}
        index, configuration = self.cpt.variables.index(self.monotone.treatment), self.node_configurations[0][0]
        return {
            x: (*configuration[:index], x, *configuration[index + 1 :]) for x in self.monotone.ordered_treatment_states
        }


def _find_jointly_coupled_axes(configurations: Sequence[Configuration], is_monotone: bool) -> list[str]:
    """Return the unobserved parents in which the nodes differ, unless their states can be coupled separately.

    They can if all pairs of configurations share one CPT row, since any pairwise couplings then extend to a joint one.
    """
    differing = [sources for sources in zip(*configurations, strict=True) if len(set(sources)) > 1]
    unknown_axes = [filter_axes(sources) for sources in zip(*differing, strict=True)]
    if not is_monotone and len(configurations) == 2 and not all(unknown_axes):
        return []
    shared = {sources[0] for sources in zip(*configurations, strict=True) if len(set(sources)) == 1}
    return sorted({axis for axes in unknown_axes for axis in axes} - shared)
