"""The reader of Tetrad's graph text, which causal-learn prints too."""

import re

from causal.exceptions import InvalidDataError
from causal.syntax.parsed_graph import ParsedGraph

_SECTIONS = re.compile(r"Graph Nodes:(.*?)^\s*Graph Edges:(.*?)(?:^[A-Z][^\n]*:|\Z)", re.DOTALL | re.MULTILINE)
_EDGE = re.compile(r"(?:\d+\.\s+)?(.+?)\s([<o-]-[>o-])\s(.+)")
_OPERATORS = {"-->": "->", "<--": "<-"}


def parse_tetrad(text: str) -> ParsedGraph:
    r"""Return the graph in Tetrad's `text`. A node in parentheses is latent.

    >>> parse_tetrad("Graph Nodes:\nX;(U)\n\nGraph Edges:\n1. U --> X").marks
    [('U', 'latent')]
    """
    sections = _SECTIONS.search(text)
    if not sections:
        raise InvalidDataError('The Tetrad graph has no line "Graph Edges:".')
    graph = ParsedGraph()
    for entry in filter(None, map(str.strip, re.split("[;\n]" if ";" in sections[1] else "[,\n]", sections[1]))):
        is_latent = entry.startswith("(") and entry.endswith(")")
        graph.add_node(entry[1:-1] if is_latent else entry, {"latent": is_latent})
    names = set(graph.nodes)
    for line in filter(None, map(str.strip, sections[2].split("\n"))):
        edge = _EDGE.fullmatch(line)
        # The target is the longest prefix that is a name. Edge properties and bootstrap frequencies may follow it.
        remainder = edge[3].strip() if edge else ""
        prefixes = (remainder[: word.end()] for word in reversed(list(re.finditer(r"\S+", remainder))))
        target = next(filter(names.__contains__, prefixes), None)
        if not edge or target is None or edge[1].strip() not in names:
            raise InvalidDataError(f'"{line}" in the Tetrad graph is not an edge between two of its "Graph Nodes".')
        if "pl" in remainder.removeprefix(target).split():
            raise InvalidDataError(
                f'"{line}" is an edge of a PAG that may have a latent confounder (pl). Remove "pl", and add a <-> edge '
                "if there is one."
            )
        graph.add_edges([edge[1].strip()], _OPERATORS.get(edge[2], edge[2]), [target], {})
    return graph
