"""Adjustment sets, instruments and front-door sets that are valid in every candidate graph."""

from collections.abc import Sequence
from itertools import chain, islice

from causal.exceptions import ResourceLimitError
from causal.formatting import format_list
from causal.graphs.adjustment import (
    build_proper_backdoor_graph,
    find_allowed_covariates,
    find_causal_nodes,
    is_adjustment_set,
)
from causal.graphs.admg import Graph
from causal.graphs.d_separation import find_active_paths
from causal.graphs.frontdoor import find_frontdoor_sets, is_frontdoor_set
from causal.graphs.instruments import Instrument, find_instruments
from defendotron.rendering.paths import explain_open_path


def find_common_adjustment_sets(
    graphs: Sequence[Graph], x: Sequence[str], y: str, sets_by_graph: Sequence[list[frozenset[str]]]
) -> list[frozenset[str]]:
    """Return the minimal sets that are valid in all `graphs`, among `sets_by_graph` and the union of their first."""
    if not all(sets_by_graph):
        return []
    if len(graphs) == 1:
        return sets_by_graph[0]
    candidates = {*chain.from_iterable(sets_by_graph), frozenset().union(*[sets[0] for sets in sets_by_graph])}
    valid_sets = [nodes for nodes in candidates if all(is_adjustment_set(graph, x, y, nodes) for graph in graphs)]
    return [nodes for nodes in valid_sets if not any(other < nodes for other in valid_sets)]


def find_common_instruments(graphs: Sequence[Graph], x: str, y: str) -> list[Instrument]:
    """Return the instruments that have the same conditioning set in all `graphs`."""
    first, *others = (list(find_instruments(graph, x, y)) for graph in graphs)
    return [instrument for instrument in first if all(instrument in instruments for instruments in others)]


def find_common_frontdoor_sets(
    graphs: Sequence[Graph], x: str, y: str, max_count: int
) -> tuple[list[frozenset[str]], bool]:
    """Return up to `max_count` front-door sets that are valid in all `graphs`, and whether there may be more."""
    sets: list[frozenset[str]] = []
    try:
        for mediators in islice(find_frontdoor_sets(graphs[0], x, y), max_count + 1):
            sets.append(mediators)
        is_truncated = len(sets) > max_count
    except ResourceLimitError:
        is_truncated = True
    common = [nodes for nodes in sets[:max_count] if all(is_frontdoor_set(graph, x, y, nodes) for graph in graphs[1:])]
    return common, is_truncated


def find_adjustment_violation(graph: Graph, x: Sequence[str], y: str, covariates: Sequence[str]) -> str | None:
    """Return how `covariates` violate the adjustment criterion for the effect of `x` on `y`, or None if they do not."""
    causal_nodes, treatments = find_causal_nodes(graph, x, y), format_list(x, "or")
    covariates = [*covariates, *sorted(graph.conditioned)]
    for name in covariates:
        action = "selecting on" if name in graph.selected else "adjusting for"
        if name in (*x, y):
            return f"{name} is the {'outcome' if name == y else 'treatment'} itself."
        if name in graph.latent:
            return f"{name} is hidden, so it cannot be adjusted for."
        if name in causal_nodes:
            return f"{name} lies on a causal path from {treatments} to {y}, so {action} it removes part of the effect."
        if ancestors := causal_nodes & graph.ancestors(name):
            nearest = max(ancestors, key=graph.topological_order.index)
            role = "the outcome" if nearest == y else f"which lies on a causal path from {treatments} to {y}"
            return f"{name} is caused by {nearest}, {role}, so {action} it biases the effect."
    backdoor_graph = build_proper_backdoor_graph(graph, x, y)
    if path := next(find_active_paths(backdoor_graph, x, y, covariates), None):
        return f"The path {path} is open and is not causal ({explain_open_path(path, backdoor_graph, covariates)})."
    return None


def describe_unblockable_path(graph: Graph, x: Sequence[str], y: str) -> str:
    """Return a witness that no adjustment set exists: a path that is open given the canonical set.

    The canonical set (the allowed ancestors of `x`, `y` and the conditioned nodes) is valid if any set is.
    """
    allowed = find_allowed_covariates(graph, x, y)
    if not graph.conditioned <= allowed:
        return find_adjustment_violation(graph, x, y, ()) or ""
    canonical_set = graph.ancestors([*x, y, *graph.conditioned]) & allowed | graph.conditioned
    path = next(find_active_paths(build_proper_backdoor_graph(graph, x, y), x, y, canonical_set))
    qualifier = "" if canonical_set.isdisjoint(path.nodes) else " without opening another"
    return f"The path {path} cannot be blocked{qualifier}."
