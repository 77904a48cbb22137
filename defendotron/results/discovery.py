"""The result of `learn`."""

from collections.abc import Iterable, Iterator, Mapping

from causal.diagnostics import format_parameter
from causal.formatting import format_count, format_list, format_number
from causal.graphs.admg import Edge
from causal.syntax.identifiers import quote_name
from defendotron.rendering.blocks import Block, FigureBlock, PreformattedBlock, TableBlock
from defendotron.results.base import Result
from structure.discovery.edge_strength import EdgeStrength
from structure.discovery.options import PAG_METHODS
from structure.discovery.result import DiscoveryResult

MarkedEdge = tuple[str, str, str]
"""An edge as its first endpoint, a symbol such as "->" or "o->", and its second endpoint."""

_EDGE_LEGENDS = {
    "--": "both orientations are in the Markov equivalence class, so the data cannot tell which is the cause. "
    "If you know the temporal order, pass {tiers}.",
    "-->": "{a} is a cause of {b}.",
    "<->": "neither causes the other, and they have a hidden common cause.",
    "o->": "{b} is not a cause of {a}, which may cause it or share a hidden common cause with it.",
    "o-o": "either may cause the other, or they have a hidden common cause.",
}


class StructureResult(Result):
    """A learned Markov equivalence class: a CPDAG, or for FCI a partial ancestral graph (PAG).

    Attributes:
        method: The name of the algorithm.
        nodes: The variables.
        edges: The directed edges, as (cause, effect).
        undirected: The undirected edges. For FCI, the edges with a circle.
        conflicts: The edges that the independence tests orient both ways or into a cycle.
        dag: The edges of the DAG at which a score-based method terminated.
        bic: The BIC of `dag`.
        score: The name of the score that was maximized.
        confounded: FCI's bidirected edges.
        marks: All of FCI's edges, such as `("A", "o->", "B")`.
        bootstrap: The number of bootstrap replicates on which the search succeeded.
        strength: The proportion of replicates that have each adjacency, keyed as "A -- B" in sorted order.
        direction: The proportion of replicates that have each directed edge, keyed as "A -> B".
        averaged: The `edges` and `undirected` edges of the majority graph of the replicates.
        saved: The path that was written.
    """

    method: str
    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    undirected: tuple[Edge, ...]
    conflicts: tuple[Edge, ...]
    dag: tuple[Edge, ...] | None
    bic: float | None
    score: str | None
    confounded: tuple[Edge, ...]
    marks: tuple[MarkedEdge, ...]
    bootstrap: int | None
    strength: Mapping[str, float] | None
    direction: Mapping[str, float] | None
    averaged: Mapping[str, tuple[Edge, ...]] | None
    saved: str | None
    _discovery: DiscoveryResult
    _edge_strength: EdgeStrength | None

    def render_blocks(self) -> Iterator[Block]:
        marked_edges = list(self.marks) or _mark_edges(self.edges, self.undirected)
        yield self._format_summary(len(marked_edges))
        yield FigureBlock(self._render_svg)
        if self._edge_strength:
            yield from _render_edge_strength(self._edge_strength, marked_edges)
        else:
            yield PreformattedBlock([_format_edge(*edge) for edge in marked_edges])
        endpoints = {name for a, _, b in marked_edges for name in (a, b)}
        if marked_edges and (isolated := [name for name in self.nodes if name not in endpoints]):
            yield f"Isolated variables: {format_list(isolated)}."
        examples = {mark: (a, b) for a, mark, b in reversed(marked_edges) if (a, b) not in self.conflicts}
        for mark in filter(examples.__contains__, _EDGE_LEGENDS):
            a, b = examples[mark]
            legend = _EDGE_LEGENDS[mark].format(a=a, b=b, tiers=format_parameter("tiers"))
            yield f"{_format_edge(a, mark, b)} means that {legend}"
        if self.conflicts:
            conflicts = format_list(_format_edge(a, "--", b) for a, b in self.conflicts)
            yield (
                f"The independence tests give conflicting orientations for {conflicts}, so no direction is reported "
                "there. A hidden common cause or a test error can produce this."
            )
        if self.edges and self.method not in PAG_METHODS:
            yield "The directed edges are causal only if the table has every common cause (causal sufficiency)."
        if self.saved:
            yield f"Saved to {self.saved}."

    def _format_summary(self, edge_count: int) -> str:
        summary = f"The method {self.method} found {format_count(edge_count, 'edge') if edge_count else 'no edges'}"
        summary += f" among {format_count(len(self.nodes), 'variable')}"
        if edge_count and not self.marks:
            summary += f": {len(self.edges)} directed and {len(self.undirected)} undirected"
        return summary + ("." if self.bic is None else f". The BIC is {format_number(self.bic)}.")

    def _render_svg(self) -> str:
        from defendotron.rendering.plots import draw_svg

        return draw_svg(self._discovery, self._edge_strength.adjacency_frequencies if self._edge_strength else None)


def _mark_edges(directed: Iterable[Edge], undirected: Iterable[Edge]) -> list[MarkedEdge]:
    return [(a, "->", b) for a, b in directed] + [(a, "--", b) for a, b in undirected]


def _format_edge(a: str, mark: str, b: str) -> str:
    return f"{quote_name(a)} {mark} {quote_name(b)}"


def _render_edge_strength(strength: EdgeStrength, marked_edges: list[MarkedEdge]) -> Iterator[Block]:
    adjacencies = {frozenset((a, b)) for a, _, b in marked_edges}
    averaged_edges = _mark_edges(strength.averaged_pdag.directed_edges, strength.averaged_pdag.undirected_edges)
    averaged_labels = {frozenset((a, b)): _format_edge(a, mark, b) for a, mark, b in averaged_edges}
    bootstrap_only = [(a, "..", b) for a, _, b in averaged_edges if frozenset((a, b)) not in adjacencies]
    rows = []
    for a, mark, b in sorted(marked_edges + bootstrap_only, key=lambda edge: -strength.get_strength(edge[0], edge[2])):
        frequencies = strength.get_strength(a, b), strength.get_direction(a, b), strength.get_direction(b, a)
        percentages = (f"{frequency:.0%}" for frequency in frequencies)
        rows.append([_format_edge(a, mark, b), *percentages, averaged_labels.get(frozenset((a, b)), "absent")])
    yield TableBlock(["edge", "strength", "as ->", "as <-", "averaged graph"], rows, "lrrrl")
    yield (
        f"The percentages are of {format_count(strength.replicate_count, 'bootstrap replicate')}. The averaged graph "
        "has the edges that occur in more than half of them, each oriented as in more than half of those."
        + (" Two dots mark an edge that the search on the full table does not find." if bootstrap_only else "")
    )
