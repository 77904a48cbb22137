"""The quantities behind `fairness`: bounds from AIPW scores, and the causal paths that are reported."""

from collections.abc import Sequence
from functools import reduce
from itertools import islice, product
from operator import add

from causal.graphs.admg import Graph
from causal.graphs.traversal import count_directed_paths, iter_directed_paths
from causal.interval import Interval
from defendotron.analysis.counterfactuals import find_cross_world_graphs
from defendotron.models.sources import ModelSource
from structure.effects.counterfactuals import Population, PotentialEvent, bound_conjunction
from structure.effects.outcomes import Outcome, Scorer

MAX_PATHS_LISTED = 20


def bound_change_by_scores(scorer: Scorer, events: Sequence[Outcome]) -> Interval:
    """Return bounds on the probability that none of `events`, the decision's states, occurs under every group."""
    groups = range(scorer.nuisance.sample.action_count)
    unchanged = [
        bound_conjunction([PotentialEvent(scorer.get_scores(event), group) for group in groups], Population())
        for event in events
    ]
    return Interval(*(max(bound, 0) for bound in Interval(1, 1) - reduce(add, unchanged)))


def list_path_graphs(source: ModelSource, protected: str, decision: str) -> tuple[Graph, ...]:
    """Return the graphs whose paths accompany an AIPW estimate. Without a graph, they have all that the roles allow."""
    if source.specified_graph is not None:
        return (source.specified_graph,)
    if not source.roles.is_adjustment_set_known:
        # The scores include the direct effect, even if structure learning dropped its edge.
        graphs = find_cross_world_graphs(source, [protected], [decision]).graphs
        return tuple(graph.replace(directed_edges={*graph.directed_edges, (protected, decision)}) for graph in graphs)
    mediators = [name for name in source.roles.after if name != decision]
    edges = [(protected, decision), *product([protected], mediators), *product(mediators, [decision])]
    return (Graph(directed_edges=edges),)


def find_shortest_paths(graphs: Sequence[Graph], start: str, end: str) -> tuple[tuple[tuple[str, ...], ...], int]:
    """Return the shortest directed paths in any of `graphs`, and the number of paths (for several, a lower bound)."""
    paths: set[tuple[str, ...]] = set()
    for graph in graphs:
        paths.update(islice(iter_directed_paths(graph.children, graph.topological_order, start, end), MAX_PATHS_LISTED))
    counts = [count_directed_paths(graph.children, graph.topological_order, start, end) for graph in graphs]
    return tuple(sorted(paths, key=lambda path: (len(path), path))[:MAX_PATHS_LISTED]), max(len(paths), *counts)
