"""Hedges, which witness non-identifiability, and the latent variables whose measurement would remove them.

A hedge is two nested C-forests with the same roots, which are ancestors of the outcome. Only the larger contains a
treatment. From it, two models can be built that agree on the observed distribution and differ on the effect.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from causal.factors.factor import Axis
from causal.graphs.admg import Edge, Graph
from causal.identification.id_algorithm import CFactor, Factorization, IdentificationQuery, is_identifiable
from causal.syntax.identifiers import quote_name

MAX_CANDIDATE_LATENTS = 100
"""With more candidates than this, all are returned as one set, without a search for a smaller one."""

Latent = str | Edge
"""A named latent variable, or the unnamed confounder of a bidirected edge."""


@dataclass(frozen=True)
class Hedge:
    """The two C-forests, their roots, and their edges. Every node but a root has exactly one outgoing edge."""

    forest: tuple[str, ...]
    subforest: tuple[str, ...]
    roots: tuple[str, ...]
    arrows: tuple[Edge, ...]
    confounded: tuple[Edge, ...]


def build_hedge(c_factor: CFactor) -> Hedge:
    """Return the hedge of an unidentified `c_factor`.

    >>> build_hedge(CFactor(Graph("Z -> X -> Y; X <-> Y"), frozenset("Y")))
    Hedge(forest=('X', 'Y'), subforest=('Y',), roots=('Y',), arrows=(('X', 'Y'),), confounded=(('X', 'Y'),))
    """
    graph, directed_edges = c_factor.graph.subgraph(c_factor.identified_component), []
    for node in sorted(c_factor.identified_component):
        children = [child for child in graph.children(node) if node not in c_factor.target or child in c_factor.target]
        directed_edges += [(node, child) for child in children[:1]]
    roots = sorted(c_factor.target.difference(node for node, _ in directed_edges))
    return Hedge(
        tuple(sorted(c_factor.identified_component)),
        tuple(sorted(c_factor.target)),
        tuple(roots),
        tuple(directed_edges),
        graph.bidirected_edges,
    )


def find_identifying_measurements(full_graph: Graph, factorization: Factorization) -> list[list[str]]:
    """Return sets of latent variables whose measurement identifies the effect: all singletons, or otherwise one set.

    `factorization` is on the latent projection of `full_graph`.

    >>> drawn = Graph("X -> M -> Y; X <-> Y", latent=["M"])
    >>> find_identifying_measurements(drawn, Factorization(drawn.project_latents(), frozenset("Y"), frozenset("X")))
    [['M'], ['X <-> Y']]
    """

    def identifies_query(latents: Collection[Latent]) -> bool:
        return is_identifiable(
            IdentificationQuery(
                observe_latents(full_graph, latents).project_latents(), factorization.outcomes, factorization.treatments
            )
        )

    candidates = list(_iter_candidate_latents(full_graph, factorization))
    if len(candidates) <= MAX_CANDIDATE_LATENTS:
        if singletons := [[_format_latent(latent)] for latent in candidates if identifies_query([latent])]:
            return singletons
        for latent in list(candidates):
            if identifies_query(others := [other for other in candidates if other != latent]):
                candidates = others
    return [[_format_latent(latent) for latent in candidates]]


def observe_latents(graph: Graph, latents: Collection[Latent]) -> Graph:
    """Return `graph` with `latents` observed. A bidirected edge becomes an observed common parent."""
    edges = [latent for latent in latents if not isinstance(latent, str)]
    return graph.replace(
        directed_edges=[*graph.directed_edges, *((Axis(edge), endpoint) for edge in edges for endpoint in edge)],
        bidirected_edges=set(graph.bidirected_edges).difference(edges),
        latent=graph.latent.difference(latents),
    )


def _iter_candidate_latents(full_graph: Graph, factorization: Factorization) -> Iterator[Latent]:
    """Yield the latent variables that reach a hedge directly or through other latent variables."""
    hedge_nodes = frozenset().union(*[c_factor.identified_component for c_factor in factorization.iter_unidentified()])
    latent_ancestors = full_graph.remove_outgoing_edges(full_graph.observed).ancestors(hedge_nodes)
    yield from sorted(latent_ancestors)
    yield from filter((hedge_nodes | latent_ancestors).issuperset, full_graph.bidirected_edges)


def _format_latent(latent: Latent) -> str:
    return latent if isinstance(latent, str) else " <-> ".join(map(quote_name, latent))
