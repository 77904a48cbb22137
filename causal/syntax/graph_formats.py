"""The choice of a graph's reader, by its Python type or by the header of its text."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from causal.exceptions import InvalidDataError
from causal.syntax.dot_parser import parse_dot
from causal.syntax.grammar import check_text_length
from causal.syntax.graph_objects import convert_graph_object, parse_gml
from causal.syntax.graph_parser import parse_graph
from causal.syntax.parsed_graph import MAX_GRAPH_LENGTH, ParsedGraph
from causal.syntax.tetrad_parser import parse_tetrad

GraphLike = str | Mapping[Any, Any] | Iterable[Any]
"""Graph text, a dict from each parent to its children, (parent, child) pairs, or a networkx or pgmpy graph."""


def _refuse_ancestral_graph(text: str) -> ParsedGraph:
    raise InvalidDataError("The graph is a MAG or a PAG, whose edges are not direct causes. Write it as a dag { ... }.")


_COMMENTS = r"(?:\s|(?:#|//)[^\n]*+|/\*.*?\*/)*+"
_NAME_AND_BRACE = rf'\b{_COMMENTS}(?:"(?:[^"\\]|\\.)*+"|[\w.]++)?{_COMMENTS}\{{'
_READER_BY_HEADER: dict[str, Callable[[str], ParsedGraph]] = {
    rf"(?i:(?:strict\s+)?(?:di)?graph){_NAME_AND_BRACE}": parse_dot,
    rf"p?dag{_NAME_AND_BRACE}": parse_graph,
    rf"[mp]ag{_NAME_AND_BRACE}": _refuse_ancestral_graph,
    r'(?:\w++\s++(?:"[^"]*+"|[\d.]++)\s++)*+graph\s*+\[(?=.*?\bnode\s*+\[)': parse_gml,
    "Graph Nodes:": parse_tetrad,
}


def find_reader_by_header(text: str) -> Callable[[str], ParsedGraph] | None:
    """Return the reader of the format whose header starts `text`, or None. Arrow syntax has no header."""
    readers = (read for header, read in _READER_BY_HEADER.items() if re.match(_COMMENTS + header, text, re.DOTALL))
    return next(readers, None)


def parse_any_graph(source: GraphLike) -> ParsedGraph:
    """Return the nodes, edges and marks of `source`."""
    if not isinstance(source, str):
        return convert_graph_object(source)
    if not source:
        return ParsedGraph()
    check_text_length(source, "graph", MAX_GRAPH_LENGTH)
    text = source.removeprefix("\ufeff")
    return (find_reader_by_header(text) or parse_graph)(text)
