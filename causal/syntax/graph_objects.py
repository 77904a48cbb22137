"""The readers of edge lists, dicts, networkx and pgmpy graphs, and of GML, which networkx parses."""

import sys
from collections.abc import Iterable, Mapping, Set
from typing import Any

from causal.exceptions import InvalidDataError, InvalidParameterError
from causal.syntax.identifiers import to_state_label
from causal.syntax.parsed_graph import ParsedGraph, check_distinct_names

_MARK_BY_PGMPY_ROLE = {"latents": "latent", "adjustment": "adjusted"}
_DIRECTION_BY_ARROWS = {(False, True): "forward", (True, False): "back", (True, True): "both", (False, False): "none"}


def is_networkx_graph(source: object) -> bool:
    """Return whether `source` is a networkx graph, as pgmpy's graphs are, without importing networkx."""
    networkx = sys.modules.get("networkx")
    return networkx is not None and isinstance(source, networkx.Graph)


def convert_graph_object(source: Any) -> ParsedGraph:
    """Return the graph in a networkx graph, a dict from each parent to its children, or an iterable of pairs.

    >>> convert_graph_object({"Z": ["X", "Y"], "X": "Y"}).directed_edges
    [('Z', 'X'), ('Z', 'Y'), ('X', 'Y')]
    """
    if is_networkx_graph(source):
        return _convert_networkx(source, {node: to_state_label(node) for node in source})
    graph = ParsedGraph()
    if isinstance(source, Mapping) and isinstance(source, Set):  # A networkx edge view, from edges to attributes.
        source = [(*edge[:2], attributes) for edge, attributes in source.items()]
    elif isinstance(source, Mapping):
        graph.nodes += map(_format_name, source)
        source = [edge for parent, children in source.items() for edge in _list_outgoing_edges(parent, children)]
    for edge in source if isinstance(source, Iterable) else [source]:
        match edge:
            case [parent, child]:
                attributes: Mapping[str, Any] = {}
            case [parent, child, Mapping() as attributes]:
                pass
            case _:
                raise InvalidParameterError(
                    "A graph is text, a list of (parent, child) pairs, a dict from each parent to its children, or a "
                    f"networkx or pgmpy graph. {edge!r:.80} in this {type(source).__name__} is not a pair."
                )
        graph.nodes += [_format_name(parent), _format_name(child)]
        graph.add_edges(graph.nodes[-2:-1], "->", graph.nodes[-1:], attributes)
    return graph


def parse_gml(text: str) -> ParsedGraph:
    """Return the graph in GML `text`. A node's name is its label, or else its name, or else its ID."""
    import networkx

    try:
        source = networkx.parse_gml(text, label=None)
    # networkx raises the built-in errors where a node or an edge is not a list of keys and values.
    except (networkx.NetworkXError, AttributeError, IndexError, TypeError, ValueError, RecursionError) as error:
        raise InvalidDataError(f"The GML graph cannot be read: {error!s:.200}.") from None
    if not source.is_directed():
        raise InvalidDataError('The GML graph is undirected. If each source causes its target, add "directed 1".')
    for *_, attributes in source.edges(data=True):
        graphics = attributes.get("graphics")  # yEd stores the arrowheads here.
        if isinstance(graphics, Mapping) and graphics.keys() & {"sourceArrow", "targetArrow"}:
            has_tail, has_head = (graphics.get(key, "none") != "none" for key in ("sourceArrow", "targetArrow"))
            attributes["dir"] = _DIRECTION_BY_ARROWS[has_tail, has_head]
    nodes = source.nodes(data=True)
    return _convert_networkx(source, {node: str(data.get("label", data.get("name", node))) for node, data in nodes})


def _convert_networkx(source: Any, names: Mapping[Any, str]) -> ParsedGraph:
    class_name = type(source).__name__
    if not source.is_directed() or class_name == "DynamicBayesianNetwork":
        raise InvalidDataError(f"This {class_name} is not a directed, static graph. Pass a DiGraph, a DAG or an ADMG.")
    check_distinct_names(list(names.values()))
    graph = ParsedGraph()
    for node, attributes in source.nodes(data=True):
        marks = {mark: True for role, mark in _MARK_BY_PGMPY_ROLE.items() if role in attributes.get("roles", ())}
        graph.add_node(names[node], {**attributes, **marks})
    undirected_edges = getattr(source, "undirected_edges", ())  # pgmpy's PDAG stores each in both directions.
    for parent, child, attributes in source.edges(data=True):
        operator = "--" if (parent, child) in undirected_edges else "->"
        graph.add_edges([names[parent]], operator, [names[child]], attributes)
    return graph


def _list_outgoing_edges(parent: Any, children: Any) -> list[tuple[Any, ...]]:
    if isinstance(children, Mapping):
        return [(parent, child, attributes) for child, attributes in children.items()]
    if isinstance(children, str) or not isinstance(children, Iterable):
        children = [] if children is None else [children]
    return [(parent, child) for child in children]


def _format_name(node: Any) -> str:
    if node is None or (isinstance(node, Iterable) and not isinstance(node, str)):
        raise InvalidParameterError(f"A node's name must be text or a number, and {node!r:.80} is neither.")
    return to_state_label(node)
