"""Bootstrap edge strength: the proportion of replicates in which the search finds each edge.

Each replicate has its own seed, so the result does not depend on the number of workers. The bootstrap inflates weak
dependence, so an edge that is absent from the true graph has a strength above zero.
"""

from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError, check_integer
from causal.factors.factor import Array
from causal.formatting import format_count
from causal.graphs.admg import Edge
from causal.graphs.pdag import PDAG
from causal.graphs.traversal import find_reachable
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.options import DEFAULT_OPTIONS, DiscoveryOptions
from structure.discovery.registry import discover_structure
from structure.parallel import map_unordered
from structure.tables.contingency import Counts
from structure.tables.dataset import Dataset
from structure.tables.resampling import iter_replicates

MAX_REPLICATES = 100_000


class _ReplicateEdges(NamedTuple):
    directed: tuple[Edge, ...]
    other: tuple[Edge, ...]


@dataclass(frozen=True)
class EdgeStrength:
    """The relative frequency of each adjacency (keyed by its sorted endpoints) and of each directed edge."""

    nodes: tuple[str, ...]
    replicate_count: int
    adjacency_frequencies: Mapping[Edge, float]
    direction_frequencies: Mapping[Edge, float]
    knowledge: BackgroundKnowledge
    notes: tuple[str, ...] = ()

    def get_strength(self, a: str, b: str) -> float:
        """Return the proportion of replicates in which `a` and `b` are adjacent."""
        return self.adjacency_frequencies.get((min(a, b), max(a, b)), 0.0)

    def get_direction(self, parent: str, child: str) -> float:
        """Return the proportion of replicates that have the directed edge `parent -> child`."""
        return self.direction_frequencies.get((parent, child), 0.0)

    @cached_property
    def averaged_pdag(self) -> PDAG:
        """The adjacencies of a majority of replicates, each oriented as in a majority of those that have it.

        Orientations from different replicates can form a cycle or violate the tiers. The least frequent of them is
        left undirected.
        """
        adjacencies = [edge for edge, frequency in self.adjacency_frequencies.items() if frequency > 0.5]
        successors: dict[str, list[str]] = {node: [] for node in self.nodes}
        for a, b in self.knowledge.precedence_pairs:
            successors[a].append(b)
        directed_edges = []
        for (a, b), frequency in sorted(self.direction_frequencies.items(), key=lambda item: (-item[1], item[0])):
            if 0.5 < self.get_strength(a, b) < 2 * frequency and a not in find_reachable(successors, b):
                successors[a].append(b)
                directed_edges.append((a, b))
        return PDAG(self.nodes, (), tuple(adjacencies)).orient_edges(directed_edges)


def bootstrap_edge_strength(
    counts: Counts,
    method: str,
    knowledge: BackgroundKnowledge,
    replicate_count: int,
    seed: int,
    options: DiscoveryOptions = DEFAULT_OPTIONS,
    *,
    scheduler: Any = None,
    workers: int | None = None,
) -> EdgeStrength:
    """Return the frequency of each adjacency and orientation over searches on `replicate_count` replicates.

    >>> from defendotron import load
    >>> counts = load("adbot", columns="A, P, T").source.counts
    >>> bootstrap_edge_strength(counts, "hc", BackgroundKnowledge(), 5, seed=0).get_strength("T", "A")
    1.0
    """
    check_integer(replicate_count, "bootstrap", maximum=MAX_REPLICATES)
    check_integer(seed, "seed", minimum=0)
    search = partial(_search_replicate, counts.dataset, counts.weights, method, knowledge, options, seed)
    completed = map_unordered(search, range(replicate_count), "Resampling", lambda _, error: error, scheduler, workers)
    with closing(completed):
        results = [result for _, result in sorted(completed)]
    replicates = [result for result in results if not isinstance(result, str)]
    errors = [result for result in results if isinstance(result, str)]
    if not replicates:
        raise InvalidDataError(f"The search failed on every bootstrap replicate. {errors[0]}")
    directions = Counter(edge for edges in replicates for edge in edges.directed)
    adjacencies = Counter((min(edge), max(edge)) for edges in replicates for edge in edges.directed + edges.other)
    failures = format_count(len(errors), "bootstrap replicate")
    return EdgeStrength(
        tuple(counts.dataset.variables),
        len(replicates),
        {edge: adjacencies[edge] / len(replicates) for edge in sorted(adjacencies)},
        {edge: directions[edge] / len(replicates) for edge in sorted(directions)},
        knowledge,
        tuple(f"The frequencies exclude {failures} on which the search failed. {error}" for error in errors[:1]),
    )


def _search_replicate(
    dataset: Dataset,
    weights: Array,
    method: str,
    knowledge: BackgroundKnowledge,
    options: DiscoveryOptions,
    seed: int,
    replicate_index: int,
) -> _ReplicateEdges | str:
    """Return the edges that the search finds in one replicate, or the message of its error."""
    (replicate,) = iter_replicates(Counts(dataset, weights), 1, np.random.default_rng([seed, replicate_index]))
    try:
        result = discover_structure(replicate, method, knowledge, options)
    except (InvalidDataError, InvalidParameterError, ResourceLimitError) as error:
        return str(error)
    return _ReplicateEdges(result.pdag.directed_edges, result.pdag.undirected_edges + result.bidirected_edges)
