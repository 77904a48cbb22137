"""Arc reversal: the same joint distribution, factorized according to a Markov equivalent DAG."""

from dataclasses import replace

import numpy as np

from causal.exceptions import NotIdentifiableError
from causal.factors.factor import Array, Factor
from causal.graphs.admg import Graph
from causal.networks.bayesian_network import BayesianNetwork


def reorient_network(network: BayesianNetwork, graph: Graph) -> BayesianNetwork:
    """Return a network with the DAG `graph` and the joint distribution of `network`.

    Every Markov equivalent DAG is reached by reversing covered edges one at a time (Chickering, 1995), and each
    reversal applies Bayes' rule to two CPTs. Raises NotIdentifiableError if `graph` is not Markov equivalent.
    """
    while differing_edges := sorted(set(network.graph.directed_edges) - set(graph.directed_edges)):
        covered_edges = [(a, b) for a, b in differing_edges if set(network.parents(b)) == {a, *network.parents(a)}]
        if not covered_edges or covered_edges[0][::-1] not in graph.directed_edges:
            raise NotIdentifiableError(
                f"The model's CPTs do not determine those of a DAG without the edge {' -> '.join(differing_edges[0])}. "
                "Ask the table that the model was learned from."
            )
        network = _reverse_covered_edge(network, *covered_edges[0])
    return network


def _reverse_covered_edge(network: BayesianNetwork, parent: str, child: str) -> BayesianNetwork:
    child_axes = (*network.parents(parent), child)
    parent_axes = (*child_axes, parent)
    joint_values = network.cpts[parent].align_axes(parent_axes) * network.cpts[child].align_axes(parent_axes)
    child_cpt = Factor(parent_axes, joint_values).marginalize_to(child_axes)
    parent_cpt = Factor(parent_axes, _divide_by_mass(joint_values, child_cpt.align_axes(parent_axes)))
    counts, means = dict(network.counts), dict(network.cell_means)
    if child in counts:
        counts |= {parent: counts[child].marginalize_to(parent_axes), child: counts[child].marginalize_to(child_axes)}
    if child in means and parent in means[child].variables:
        totals = Factor(parent_axes, joint_values * means[child].align_axes(parent_axes)).marginalize_to(child_axes)
        means[child] = Factor(child_axes, _divide_by_mass(totals.values, child_cpt.values))
    cpts = {**network.cpts, child: child_cpt, parent: parent_cpt}
    return replace(network, cpts=cpts, counts=counts, cell_means=means)


def _divide_by_mass(numerator: Array, mass: Array) -> Array:
    """Return `numerator` / `mass`, with 0 / 0 = 0."""
    return numerator / np.where(mass > 0, mass, 1)
