"""The adjustment criterion, and minimal and optimal adjustment sets.

A path from the treatment to the outcome is causal if it is directed. A valid adjustment set blocks every non-causal
path, and contains no descendant of a node on a causal path other than the treatment.

The graph's selected and adjusted nodes are conditioned on together with every set. Under selection, a valid set
identifies the effect among the selected units.
"""

from collections.abc import Iterator

from causal.graphs.admg import Graph
from causal.graphs.d_separation import find_ancestors_within, find_c_components, include_parents, is_d_separated
from causal.graphs.separators import MoralGraph
from causal.graphs.traversal import NodesLike, to_node_set


def is_adjustment_set(graph: Graph, treatment: NodesLike, outcome: NodesLike, covariates: NodesLike) -> bool:
    """Return whether adjusting for `covariates` identifies the effect of `treatment` on `outcome`.

    This is the complete criterion (Shpitser, VanderWeele and Robins, 2010). Unlike Pearl's back-door criterion, it
    allows descendants of the treatment that do not descend from a causal node.

    >>> graph = Graph("S -> V -> H; S -> E -> H")
    >>> is_adjustment_set(graph, "V", "H", {"S"}), is_adjustment_set(graph, "V", "H", set())
    (True, False)
    """
    covariates = to_node_set(covariates) | graph.conditioned
    return covariates <= find_allowed_covariates(graph, treatment, outcome) and is_d_separated(
        build_proper_backdoor_graph(graph, treatment, outcome), treatment, outcome, covariates
    )


def find_causal_nodes(graph: Graph, treatment: NodesLike, outcome: NodesLike) -> frozenset[str]:
    """Return the nodes on proper causal paths, without `treatment`: the mediators, and `outcome` if it is affected."""
    treatments = to_node_set(treatment)
    ancestors = find_ancestors_within(graph, to_node_set(outcome), set(graph.nodes) - treatments)
    return graph.descendants(treatments) & ancestors


def find_allowed_covariates(graph: Graph, treatment: NodesLike, outcome: NodesLike) -> frozenset[str]:
    """Return the observed nodes outside the forbidden set: `treatment`, `outcome`, causal nodes and descendants."""
    causal_nodes = find_causal_nodes(graph, treatment, outcome)
    forbidden = causal_nodes | graph.descendants(causal_nodes) | to_node_set(treatment) | to_node_set(outcome)
    return frozenset(graph.observed) - forbidden


def build_proper_backdoor_graph(graph: Graph, treatment: NodesLike, outcome: NodesLike) -> Graph:
    """Return `graph` without the first edge of each proper causal path."""
    treatments, causal_nodes = to_node_set(treatment), find_causal_nodes(graph, treatment, outcome)
    return graph.replace(
        directed_edges=[(a, b) for a, b in graph.directed_edges if a not in treatments or b not in causal_nodes]
    )


def find_minimal_adjustment_sets(graph: Graph, treatment: NodesLike, outcome: NodesLike) -> Iterator[frozenset[str]]:
    """Lazily yield the minimal adjustment sets that contain `graph.adjusted`, first the one nearest to `treatment`.

    >>> list(map(sorted, find_minimal_adjustment_sets(Graph("S -> V -> H; S -> E -> H"), "V", "H")))
    [['S'], ['E']]
    """
    if graph.conditioned <= find_allowed_covariates(graph, treatment, outcome):
        for separator in _moralize_backdoor_graph(graph, treatment, outcome).iter_minimal_separators():
            yield separator | graph.adjusted


def is_selection_ignorable(graph: Graph, treatment: NodesLike, outcome: NodesLike) -> bool:
    """Return whether a valid set also identifies the effect in the whole population from the selected units alone.

    This is the generalized adjustment criterion without external data (Correa, Tian and Bareinboim, 2018).
    """
    return is_d_separated(build_proper_backdoor_graph(graph, treatment, outcome), outcome, graph.selected)


def find_optimal_adjustment_set(graph: Graph, treatment: NodesLike, outcome: str) -> frozenset[str] | None:
    """Return the adjustment set with the smallest asymptotic variance, or None if there is no adjustment set.

    In a DAG this is the O-set: the allowed parents of the causal nodes. With latent confounders, no set need be
    optimal for every distribution. The result is then optimal among the ancestors, and is extended by the nodes that
    cannot increase the variance. The result is None too if the graph has selected or adjusted nodes.

    >>> sorted(find_optimal_adjustment_set(Graph("S -> V -> H; S -> E -> H; Age -> H"), "V", "H"))
    ['Age', 'E']
    """
    if graph.conditioned:
        return None
    graph = graph.project_latents()
    moral_graph = _moralize_backdoor_graph(graph, treatment, outcome)
    causal_nodes = find_causal_nodes(graph, treatment, outcome) | moral_graph.ys
    optimal_set = moral_graph.find_boundary(causal_nodes, moral_graph.xs)
    if optimal_set is None:
        return None
    allowed = find_allowed_covariates(graph, treatment, outcome)
    components = [nodes for nodes in find_c_components(graph, allowed | causal_nodes) if nodes & causal_nodes]
    candidates = include_parents(graph, frozenset().union(*components)) & allowed - optimal_set
    for node in sorted(candidates, key=graph.topological_order.index, reverse=True):
        predicts_treatment = not is_d_separated(graph, node, treatment, optimal_set)
        if not predicts_treatment and not is_d_separated(graph, node, outcome, optimal_set | to_node_set(treatment)):
            optimal_set |= {node}
    return optimal_set


def _moralize_backdoor_graph(graph: Graph, treatment: NodesLike, outcome: NodesLike) -> MoralGraph:
    backdoor_graph = build_proper_backdoor_graph(graph, treatment, outcome)
    allowed = find_allowed_covariates(graph, treatment, outcome)
    return MoralGraph(backdoor_graph, to_node_set(treatment), to_node_set(outcome), allowed)
