"""The front-door criterion (Pearl, 1995), and the search for minimal front-door sets."""

from collections import deque
from collections.abc import Iterator

from causal.exceptions import ResourceLimitError
from causal.graphs.admg import Graph
from causal.graphs.d_separation import find_ancestors_within, find_d_connected, include_parents, is_d_separated
from causal.graphs.traversal import NodesLike, to_node_set

MAX_FRONTDOOR_SEARCHES = 300
"""The number of candidate sets that are searched for further minimal front-door sets."""


def is_frontdoor_set(
    graph: Graph, treatment: str, outcome: str, mediators: NodesLike, covariates: NodesLike = ()
) -> bool:
    """Return whether `mediators` satisfy the front-door criterion, conditional on pre-treatment `covariates`.

    The mediators must be observed and intercept every causal path. `covariates` must block the back-door paths from
    `treatment` to the mediators and, together with `treatment`, those from the mediators to `outcome`.

    >>> graph = Graph("X -> M -> Y; X <-> Y; X <- C -> M")
    >>> is_frontdoor_set(graph, "X", "Y", "M"), is_frontdoor_set(graph, "X", "Y", "M", covariates="C")
    (False, True)
    """
    mediators, covariates = to_node_set(mediators), to_node_set(covariates)
    return (
        mediators <= set(graph.observed) - {treatment, outcome}
        and _intercepts_causal_paths(graph, treatment, outcome, mediators)
        and is_d_separated(graph.remove_outgoing_edges(treatment), treatment, mediators, covariates)
        and is_d_separated(graph.remove_outgoing_edges(mediators), mediators, outcome, covariates | {treatment})
    )


def find_frontdoor_sets(graph: Graph, treatment: str, outcome: str) -> Iterator[frozenset[str]]:
    """Lazily yield the minimal front-door sets that need no covariates.

    Raises ResourceLimitError if candidates remain after MAX_FRONTDOOR_SEARCHES searches.

    >>> list(map(sorted, find_frontdoor_sets(Graph("X -> A -> B -> Y; X <-> Y"), "X", "Y")))
    [['B'], ['A']]
    """
    if treatment not in graph.ancestors(outcome):
        return
    graph = graph.subgraph(graph.ancestors(outcome) | {outcome})
    confounded = find_d_connected(graph.remove_outgoing_edges(treatment), treatment)
    queue = deque([frozenset(graph.observed) - confounded - {outcome}])
    visited = set(queue)
    minimal_sets: list[frozenset[str]] = []
    for _ in range(MAX_FRONTDOOR_SEARCHES):
        if not queue:
            return
        candidates = queue.popleft()
        mediators = next(filter(candidates.issuperset, minimal_sets), frozenset[str]())
        if not mediators and (mediators := _find_minimal_set(graph, treatment, outcome, candidates)):
            minimal_sets.append(mediators)
            yield mediators
        # Any other minimal set lacks at least one member of this one.
        subsets = [candidates - {node} for node in sorted(mediators) if candidates - {node} not in visited]
        visited.update(subsets)
        queue += subsets
    if queue:
        raise ResourceLimitError(f"The search for front-door sets stopped after {MAX_FRONTDOOR_SEARCHES} tries.")


def _find_minimal_set(graph: Graph, treatment: str, outcome: str, candidates: frozenset[str]) -> frozenset[str]:
    """Return a minimal front-door set within `candidates`, or the empty set."""
    mediators = _find_maximal_set(graph, treatment, outcome, candidates)
    # Two heuristics remove most nodes at once: keep the last mediator on each path, and keep only descendants.
    last_mediators = include_parents(graph, find_ancestors_within(graph, [outcome], set(graph.nodes) - mediators))
    for restriction in (last_mediators, graph.descendants(treatment)):
        mediators = _find_maximal_set(graph, treatment, outcome, mediators & restriction) or mediators
    for node in sorted(mediators):
        if node in mediators:
            mediators = _find_maximal_set(graph, treatment, outcome, mediators - {node}) or mediators
    return mediators


def _find_maximal_set(graph: Graph, treatment: str, outcome: str, candidates: frozenset[str]) -> frozenset[str]:
    """Return the largest front-door set within `candidates`, or the empty set."""
    while _intercepts_causal_paths(graph, treatment, outcome, candidates):
        confounded = candidates & find_d_connected(graph.remove_outgoing_edges(candidates), outcome, {treatment})
        if not confounded:
            return candidates
        candidates -= confounded
    return frozenset()


def _intercepts_causal_paths(graph: Graph, treatment: str, outcome: str, mediators: frozenset[str]) -> bool:
    return treatment not in find_ancestors_within(graph, [outcome], set(graph.nodes) - mediators)
