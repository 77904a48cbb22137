"""Drawings of a specified graph or a learned equivalence class."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from causal.graphs.admg import Edge, Graph
from causal.graphs.drawing import Drawing, DrawnEdge

if TYPE_CHECKING:
    from structure.discovery.result import DiscoveryResult


def build_drawing(
    structure: "Graph | DiscoveryResult",
    strength: Mapping[Edge, float] | None = None,
    *,
    decisions: Iterable[str] = (),
    utilities: Iterable[str] = (),
    added: Iterable[Edge] = (),
) -> Drawing:
    """Return the drawing of a graph or a discovery result, with any directed edges that a query `added`."""
    roles = dict.fromkeys(utilities, "utility") | dict.fromkeys(decisions, "decision")
    if isinstance(structure, Graph):
        return structure.to_drawing(roles)
    if structure.marks:
        edges = [
            (b, "->", a) if edge_type == "<--" else (a, edge_type.replace("-->", "->"), b)
            for a, edge_type, b in structure.marks
        ]
    else:
        edges = [(a, "->", b) for a, b in (*structure.pdag.directed_edges, *added)]
        edges += [(a, "--", b) for a, b in structure.pdag.undirected_edges]
    drawn_edges = [
        DrawnEdge(a, edge_type, b, strength.get((min(a, b), max(a, b)), 0.0) if strength else None)
        for a, edge_type, b in edges
    ]
    return Drawing(structure.pdag.nodes, drawn_edges, roles)


def draw_svg(structure: "Graph | DiscoveryResult", strength: Mapping[Edge, float] | None = None) -> str:
    return build_drawing(structure, strength).to_svg()
