"""Recognition and reading of a graph that is given as text, as a file or as a Python object."""

import os
import re
from collections.abc import Collection, Set
from numbers import Integral
from pathlib import Path
from typing import Any

from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError
from causal.graphs.admg import Graph
from causal.syntax.graph_formats import find_reader_by_header
from causal.syntax.graph_objects import is_networkx_graph
from causal.syntax.graph_parser import parse_graph
from causal.syntax.identifiers import NamesLike, parse_names
from causal.syntax.parsed_graph import MAX_GRAPH_LENGTH
from defendotron.rendering.paths import describe_conditioned_nodes
from structure.files import is_file, read_text

GRAPH_SUFFIXES = (".dag", ".dagitty", ".dot", ".gv", ".gml", ".graph")
_MAX_HEADERLESS_LENGTH = 100_000
_EDGE_PATTERN = re.compile(r"->|<-|[→←↔]")
_LEADING_EDGE = re.compile(r"(?:\s|#.*+)*+[^,\t\n]*?(?:->|<-|[→←↔]| -- )[^,\t\n]*+$", re.MULTILINE)
"""A first line that has an edge and is not a table's header. Such a file is a graph even if it is malformed."""


def read_graph(source: Any, hidden: NamesLike = None, allow_conditioned: bool = False) -> Graph:
    """Return the graph in a file, a `Graph` or what `Graph` accepts, with the nodes in `hidden` marked as latent.

    Selected and adjusted nodes are refused, unless the caller honours them and passes `allow_conditioned`.
    """
    if is_file(source) or _is_graph_file_name(source):
        source = read_text(source)
    graph = source if isinstance(source, Graph) else Graph(source)
    if not graph.nodes:
        raise InvalidDataError('The graph is empty. Write its edges, as in "S -> V -> H; S -> E".')
    if graph.conditioned and not allow_conditioned:
        raise InvalidParameterError(
            f"{describe_conditioned_nodes(graph)}. Only adjust and separate honour such a mark, with the graph as "
            "their source. Use those, or remove the mark."
        )
    return graph.replace(latent=[*graph.latent, *parse_names(hidden)]) if hidden else graph


def is_graph_text(text: str) -> bool:
    """Return whether `text` has an edge or the header of a graph format."""
    return bool(_EDGE_PATTERN.search(text) or find_reader_by_header(text))


def is_graph_file(path: Path) -> bool:
    """Return whether `path`, whose extension does not tell, holds a graph rather than a table."""
    if not path.is_file() or path.stat().st_size > MAX_GRAPH_LENGTH:
        return False
    try:
        text = read_text(path)
        if find_reader_by_header(text) or _LEADING_EDGE.match(text):
            return True
        if len(text) >= _MAX_HEADERLESS_LENGTH:
            return False
        graph = parse_graph(text)
    except (InvalidDataError, InvalidParameterError, ResourceLimitError):
        return False
    return bool(graph.directed_edges or graph.bidirected_edges)


def is_graph_object(source: Any) -> bool:
    """Return whether `source` is a `Graph`, or a networkx or pgmpy graph without parameters."""
    if is_networkx_graph(source):
        return not (getattr(source, "cpds", None) or getattr(source, "factors", None))
    return isinstance(source, Graph)


def is_edge_collection(source: Any, node_names: Collection[str]) -> bool:
    """Return whether a dict or a list holds edges, rather than the columns or the rows of a table.

    A dict does if one of its keys or of `node_names` is among its values. A list does if its items are pairs of names.
    """
    if isinstance(source, dict):
        names = {*node_names, *(key for key in source if isinstance(key, str))}
        values = (value if isinstance(value, list | tuple | set | dict) else [value] for value in source.values())
        return any(isinstance(child, str) and child in names for children in values for child in children)
    return isinstance(source, list | tuple | Set) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and all(isinstance(name, str | Integral) for name in pair)
        for pair in source
    )


def _is_graph_file_name(source: object) -> bool:
    if isinstance(source, str):
        return not is_graph_text(source) and Path(source).suffix.lower() in (*GRAPH_SUFFIXES, ".txt")
    return isinstance(source, os.PathLike)
