"""The PC algorithm (Spirtes, Glymour and Scheines): skeleton, unshielded colliders, and then Meek's rules.

Test errors and latent confounders can make two colliders orient one edge both ways, or create a cycle. causal-learn
resolves that by column order. Here colliders are oriented in order of their evidence, as in PC-Max (Ramsey, 2016), and
an edge is left undirected if its two directions have comparable evidence, or if a latent confounder would explain it.
"""

from collections import Counter
from collections.abc import Mapping
from math import log

from causal.formatting import format_count, format_list
from causal.graphs.admg import Edge
from causal.graphs.pdag import PDAG
from causal.graphs.traversal import build_adjacency, find_cycle_edges, find_reachable
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.result import DiscoveryResult
from structure.discovery.skeleton import Skeleton

Collider = tuple[Edge, Edge]

_MIN_P_VALUE = 1e-300
_COMPARABLE_EVIDENCE_RATIO = 0.85
_DECISIVE_EVIDENCE = -log(1e-6)


def run_pc(skeleton: Skeleton, knowledge: BackgroundKnowledge, nodes: tuple[str, ...]) -> DiscoveryResult:
    """Return the PDAG that follows from `skeleton` and `knowledge`."""
    names = skeleton.test.names
    pairs = [(names[x], names[y]) for x in range(len(names)) for y in skeleton.get_neighbors(x)]
    allowed = {pair for pair in pairs if knowledge.allows_edge(*pair)}
    forbidden_pairs = [(a, b) for a, b in pairs if a < b and allowed.isdisjoint([(a, b), (b, a)])]
    known_edges = {(a, b) for a, b in allowed if (b, a) not in allowed}

    # A forbidden pair still shields its triples: no test separated it, so there is no evidence of a collider.
    colliders = {
        ((names[x], names[y]), (names[z], names[y])): -log(max(p_value, _MIN_P_VALUE))
        for x, y, z in skeleton.iter_unshielded_triples()
        if (p_value := skeleton.compute_collider_p_value(x, y, z)) <= skeleton.alpha
    }
    collider_edges, conflicting, overruled_count = _orient_colliders(
        {collider: evidence for collider, evidence in colliders.items() if allowed.issuperset(collider)},
        build_adjacency(names, [*known_edges, *knowledge.precedence_pairs]),
    )

    undirected_graph = PDAG(nodes, (), tuple(allowed))
    oriented = undirected_graph.orient_edges(known_edges | collider_edges)
    inferred = set(oriented.apply_meek_rules(excluded_edges=conflicting).directed_edges) - known_edges
    conflicting |= find_cycle_edges(
        names, inferred - collider_edges, [*known_edges, *collider_edges, *knowledge.precedence_pairs]
    )
    pdag = undirected_graph.orient_edges(known_edges | (inferred - conflicting))
    conflicts = {(min(edge), max(edge)) for edge in conflicting}
    pdag = pdag.orient_edges(
        edge for edge in knowledge.orient_pdag(pdag).directed_edges if (min(edge), max(edge)) not in conflicts
    )

    notes = []
    if overruled_count:
        notes.append(
            f"The tests also imply {format_count(overruled_count, 'collider')} that stronger ones overrule. "
            "Test errors can cause that, and so can a latent confounder, which the method fci allows for."
        )
    if forbidden_pairs:
        edges = format_list(f"{a} -- {b}" for a, b in forbidden_pairs)
        notes.append(f"The tests would keep {edges}, which the background knowledge forbids.")
    if forbidden_colliders := [f"{a} -> {y} <- {b}" for (a, y), (b, _) in colliders if not allowed >= {(a, y), (b, y)}]:
        notes.append(
            f"The tests imply {format_list(forbidden_colliders, max_items=5)}, which the background knowledge forbids."
        )
    if not conflicts and knowledge.find_consistent_extensions(pdag).first_order is None:
        notes.append(
            "No DAG is consistent with all the tests: every orientation of the undirected edges adds a collider."
        )
    return DiscoveryResult("pc", pdag, conflicts=tuple(sorted(conflicts)), notes=tuple(notes))


def _orient_colliders(
    colliders: Mapping[Collider, float], successors: dict[str, tuple[str, ...]]
) -> tuple[set[Edge], set[Edge], int]:
    """Return the oriented edges, the conflicting ones in both directions, and the number of overruled colliders.

    `colliders` maps each to its evidence, -log p. One is overruled if it would reverse an edge or close a cycle in
    `successors`, to which the oriented edges are added.

    >>> colliders = {(("A", "X"), ("Y", "X")): 50.0, (("X", "Y"), ("B", "Y")): 4.0}
    >>> oriented, conflicting, overruled_count = _orient_colliders(colliders, dict.fromkeys("ABXY", ()))
    >>> sorted(oriented), conflicting, overruled_count
    ([('A', 'X'), ('Y', 'X')], set(), 1)
    """
    ranked = sorted(colliders, key=lambda collider: (-colliders[collider], collider))
    evidence = {edge: colliders[collider] for collider in reversed(ranked) for edge in collider}
    contested = {edge: sorted([evidence[edge], evidence[edge[::-1]]]) for edge in evidence if edge[::-1] in evidence}
    degrees = Counter(parent for parent, _ in contested)
    # Test errors contest edges in clusters, around a wrong skeleton. An isolated contest suggests a latent confounder.
    conflicting = {
        (a, b)
        for (a, b), (weaker, stronger) in contested.items()
        if weaker >= _COMPARABLE_EVIDENCE_RATIO * stronger
        or (weaker >= _DECISIVE_EVIDENCE and degrees[a] == degrees[b] == 1)
    }
    oriented: set[Edge] = set()
    overruled_count = 0
    for collider in ranked:
        edges = set(collider) - conflicting - oriented
        if any(parent in find_reachable(successors, child) for parent, child in edges):
            overruled_count += 1
            continue
        oriented |= edges
        for parent, child in edges:
            successors[parent] += (child,)
    return oriented, conflicting, overruled_count
