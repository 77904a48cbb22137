"""The reader of DOT. Graphviz parses it, with its defaults, subgraphs and ports."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, Any

from causal.exceptions import InvalidParameterError
from causal.syntax.graph_parser import describe_ambiguous_comma
from causal.syntax.parsed_graph import (
    EDGE_ATTRIBUTES,
    MARK_BY_ATTRIBUTE,
    ParsedGraph,
    check_distinct_names,
    check_edge_count,
)

_GRAPHVIZ_LOCK = Lock()
_STRING_OR_COMMENT = re.compile(
    r'(?P<string>"(?:[^"\\]|\\.)*+"?|(?<==)\s*+<(?:[^<>]|<[^<>]*+>)*+>)|/\*.*?(?:\*/|\Z)|(?://|#)[^\n]*', re.DOTALL
)
_PERCENT_ESCAPE = "\x01"
"""Precedes a leading percent sign, with which Graphviz would replace a name by a serial number."""
_HINT = 'In DOT, quote a name with a symbol or a leading digit, and give a mark a value: "U.1" [latent=true].'


@contextmanager
def lock_graphviz() -> Iterator[IO[bytes]]:
    """Hold the lock of Graphviz, which is not thread-safe, and yield the file that captures its standard error."""
    with _GRAPHVIZ_LOCK, TemporaryFile() as messages, open(os.dup(2), "wb") as saved_stderr:  # noqa: PTH123
        os.dup2(messages.fileno(), 2)
        try:
            yield messages
        finally:
            os.dup2(saved_stderr.fileno(), 2)


def parse_dot(text: str) -> ParsedGraph:
    """Return the graph in DOT `text`. A node's name is its ID, or its label if all IDs are serial numbers.

    >>> parse_dot("digraph { edge [dir=both]; X -> Y }").bidirected_edges
    [('X', 'Y')]
    """
    from pygraphviz import AGraph, DotError

    _check_unambiguous(_STRING_OR_COMMENT.sub(lambda match: " _ " if match["string"] else " ", text))
    text = _STRING_OR_COMMENT.sub(lambda match: re.sub('^"(?=%|"$)', f'"{_PERCENT_ESCAPE}', match[0]), text)
    # The text is already decoded, so a declared charset must not be applied again.
    text = re.sub(r'\bcharset\s*=\s*("[^"]*"|\w+)', 'charset="UTF-8"', text)
    with lock_graphviz() as messages:
        try:
            dot = AGraph(string=text)
        except (DotError, UnicodeError):
            dot = None
        messages.seek(0)
        # A warning is an error too: Graphviz only warns when it splits the name 2x into two nodes.
        if (message := messages.read(300).decode(errors="replace")) or dot is None:
            cause = message.partition("\n")[0].split(": ", 1)[-1] or "syntax error"
            raise InvalidParameterError(f"The DOT graph cannot be read: {cause}. {_HINT}")
        return _convert_graph(dot)


def _check_unambiguous(code: str) -> None:
    """Refuse what Graphviz misreads without a warning. `code` is DOT without its strings and comments."""
    if arrow := re.search("<->?|[→←↔]", code):
        raise InvalidParameterError(
            f'DOT has no edge "{arrow[0]}". Write "A -> B", with [dir=both] for a latent confounder, or replace '
            '"digraph" by "dag".'
        )
    if node_list := re.search(r"->\s*+([\w.:]++(?:\s*+,\s*+[\w.:]++)++)\s*->", code):
        raise InvalidParameterError(describe_ambiguous_comma(" ".join(node_list[1].split())))
    depths = list(accumulate(1 if brace == "{" else -1 for brace in re.findall("[{}]", code)))
    if 0 in depths[:-1] or (depths[-1:] == [0] and code.rpartition("}")[2].replace(";", "").strip()):
        raise InvalidParameterError("The DOT graph has text after its closing brace. A file can hold only one graph.")
    groups = re.findall(r"\{([^{}]*+)\}\s*+->\s*+(?=\{([^{}]*+)\})", code)
    check_edge_count(sum(len(re.findall(r"\w+", left)) * len(re.findall(r"\w+", right)) for left, right in groups))


def _convert_graph(dot: Any) -> ParsedGraph:
    def unescape(text: str) -> str:
        return text.removeprefix(_PERCENT_ESCAPE).replace("\\\\", "\\")

    def get_attributes(item: Any, keys: list[str]) -> dict[str, str]:
        return {key: unescape(item.attr[key] or "") for key in keys}

    check_edge_count(dot.number_of_edges())
    node_keys = [key for key in dot.node_attr if key.lower() in (*MARK_BY_ATTRIBUTE, "label")]
    edge_keys = [key for key in dot.edge_attr if key.lower() in (*MARK_BY_ATTRIBUTE, *EDGE_ATTRIBUTES)]
    nodes = {str(node): get_attributes(node, node_keys) for node in dot.nodes()}
    has_serial_ids = all(node.isdigit() and nodes[node].get("label", "") not in ("", "\\N") for node in nodes)
    names = {node: nodes[node]["label"] if has_serial_ids else unescape(node) for node in nodes}
    check_distinct_names(names.values())
    graph = ParsedGraph()
    for node, attributes in nodes.items():
        graph.add_node(names[node], attributes)
    operator = "->" if dot.directed else "--"
    for edge in dot.edges():
        graph.add_edges([names[edge[0]]], operator, [names[edge[1]]], get_attributes(edge, edge_keys))
    return graph
