"""Identification of counterfactuals by c-factors (Correa, Lee and Bareinboim, 2021).

The distribution of a counterfactual graph is a product with one factor per c-component. A c-component that occurs under
one configuration of its parents contributes an interventional probability. One that occurs under several is not
identified.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from causal.counterfactuals.counterfactual_graph import (
    CounterfactualGraph,
    CounterfactualNode,
    ValueSource,
    build_counterfactual_graph,
    build_factor,
)
from causal.counterfactuals.query import CounterfactualQuery, PotentialOutcome
from causal.exceptions import NotIdentifiableError
from causal.factors.factor import REPLICATE_AXIS, Array, Axis, Factor
from causal.factors.variable_elimination import contract_factors
from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.graphs.traversal import find_connected_components
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import CausalModel


def compute_counterfactual_joint(model: CausalModel, outcomes: Sequence[PotentialOutcome]) -> Array:
    """Return the joint distribution of `outcomes`, after a leading axis for bootstrap replicates.

    The mass that passes through an empty parent configuration is omitted, so the total may be below 1.

    Raises:
        NotIdentifiableError: The model does not determine the distribution.
    """
    graph = build_counterfactual_graph(model.graph.project_latents(), CounterfactualQuery(tuple(outcomes), np.ones(())))
    if graph.duplicated_nodes:
        raise NotIdentifiableError(f"{graph.duplicated_nodes[0]} is required under several parent configurations.")
    factors = build_identified_factors(model, graph, list_c_components(model.graph, graph))
    axes = [Axis(index) for index in range(len(outcomes))]
    for axis, outcome in zip(axes, outcomes, strict=True):
        factors.append(build_factor(np.eye(len(model.variables[outcome.name])), [axis, graph.sources[outcome]]))
    return contract_factors(factors, [REPLICATE_AXIS, *axes])


def compute_c_factor(model: CausalModel, names: Sequence[str]) -> Factor:
    """Return P(names | do(their other parents)), with the parents' axes first, or raise NotIdentifiableError."""
    if isinstance(model, BayesianNetwork):
        return model.cpts[names[0]]
    graph = model.graph.project_latents()
    parents = sorted({parent for name in names for parent in graph.parents(name)} - {*names})
    lower, upper = model.compute_posterior(names, actions=parents).compute_distribution(names)
    if not np.allclose(lower, upper, rtol=0, atol=1e-9):
        raise NotIdentifiableError(f"The data do not determine the c-factor of {format_list(names)}.")
    return Factor((*parents, *names), lower)


def list_c_components(causal_graph: Graph, graph: CounterfactualGraph) -> list[list[str]]:
    """Return the sorted c-components of the variables of `graph`, in topological order of their first members."""
    return list(map(sorted, find_connected_components(graph.nodes, causal_graph.project_latents().bidirected_edges)))


def build_identified_factors(
    model: CausalModel, graph: CounterfactualGraph, c_components: Iterable[Sequence[str]], is_upper_bound: bool = False
) -> list[Factor]:
    """Return the c-factors of `c_components` at their nodes, and the indicators of the evidence on those.

    With `is_upper_bound`, the CPT row of an empty parent configuration is all ones instead of all zeros.

    Raises:
        NotIdentifiableError: A c-factor is not identified, or is required in conflicting worlds.
    """
    factors = []
    for names in c_components:
        if len(names) > 1 and any(len(graph.nodes[name]) > 1 for name in names):
            raise _build_conflict_error(names)
        variables, values = compute_c_factor(model, names)
        if is_upper_bound and len(names) == 1:
            values = values + ~values.any(axis=-1, keepdims=True)
        for nodes in zip(*(graph.nodes[name] for name in names), strict=True):
            sources: dict[str, ValueSource] = {REPLICATE_AXIS: REPLICATE_AXIS}
            sources |= {node.name: node.source for node in nodes}
            if any(sources.setdefault(name, value) != value for node in nodes for name, value in node.parents.items()):
                raise _build_conflict_error(names)
            factors.append(build_factor(values, [sources[name] for name in variables]))
            factors += build_evidence_factors([node for node in nodes if node.source == node.axis])
    return factors


def _build_conflict_error(c_component: Sequence[str]) -> NotIdentifiableError:
    return NotIdentifiableError(f"The c-component of {format_list(c_component)} is required in conflicting worlds.")


def build_evidence_factors(nodes: Sequence[CounterfactualNode]) -> list[Factor]:
    """Return the indicator of the evidence on each of `nodes` that has any."""
    return [Factor((node.axis,), node.evidence_mask) for node in nodes if node.evidence_mask is not None]
