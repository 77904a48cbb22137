"""Instrumental variables, unconditional and conditional, by the graphical criterion."""

from collections.abc import Iterator
from typing import NamedTuple

from causal.graphs.admg import Graph
from causal.graphs.d_separation import find_d_connected, is_d_separated
from causal.graphs.separators import MoralGraph

MAX_CONDITIONAL_INSTRUMENTS = 100
"""The number of candidates, the last in topological order, that are tested as conditional instruments."""


class Instrument(NamedTuple):
    """Given `conditioning_set`, `name` is d-connected to the treatment, and to the outcome only through it."""

    name: str
    conditioning_set: frozenset[str] = frozenset()


def find_instruments(graph: Graph, treatment: str, outcome: str) -> Iterator[Instrument]:
    """Lazily yield the unconditional instruments, with the parents of `treatment` first, and then the conditional ones.

    >>> graph = Graph("A -> X; W -> B -> X -> Y; W -> Y")
    >>> [(name, sorted(conditioning_set)) for name, conditioning_set in find_instruments(graph, "X", "Y")]
    [('A', []), ('B', ['W'])]
    """
    graph = graph.project_latents()
    mutilated = graph.remove_outgoing_edges(treatment)
    non_descendants = frozenset(graph.nodes) - graph.descendants([treatment, outcome]) - {treatment, outcome}
    unconditional = non_descendants & find_d_connected(mutilated, treatment) - find_d_connected(mutilated, outcome)
    for name in sorted(unconditional, key=lambda name: (name not in graph.parents(treatment), name)):
        yield Instrument(name)
    candidates = non_descendants & graph.ancestors(treatment).union(graph.spouses(treatment)) - unconditional
    for name in sorted([name for name in graph.topological_order if name in candidates][-MAX_CONDITIONAL_INSTRUMENTS:]):
        moral_graph = MoralGraph(mutilated, {name}, {outcome}, non_descendants)
        separator = moral_graph.find_nearest_separator(moral_graph.ys, moral_graph.xs)
        if separator is not None and not is_d_separated(mutilated, name, treatment, separator):
            yield Instrument(name, separator)
