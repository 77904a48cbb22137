"""The parser for arrow syntax, `S -> V -> H; X <-> Y; Isolated`, and for dagitty's `dag { ... }`."""

from dataclasses import dataclass
from typing import Any

from causal.exceptions import InvalidParameterError, format_suggestion
from causal.syntax.grammar import Grammar
from causal.syntax.identifiers import QUOTED_PATTERN, quote_name, unquote_name
from causal.syntax.parsed_graph import MARK_BY_ATTRIBUTE, MAX_GRAPH_LENGTH, ParsedGraph, check_edge_count

_SHORT_MARKS = {"u": "latent", "l": "latent", "s": "selected", "a": "adjusted", "e": "exposure", "o": "outcome"}
_KNOWN_FLAGS = (*MARK_BY_ATTRIBUTE, "bidirected", "exposure", "outcome", "source", "target")


def parse_graph(text: str) -> ParsedGraph:
    """Return the nodes and edges in `text`.

    >>> parse_graph("dag { U [latent] X <- U -> Y }").directed_edges
    [('U', 'X'), ('U', 'Y')]
    """
    graph: ParsedGraph = _GRAMMAR.parse(text)
    return graph


@dataclass(frozen=True)
class _NodeList:
    """Comma-separated groups, each a name or a subgraph in braces. `has_line_break`: whether a comma ends its line."""

    groups: list[ParsedGraph]
    has_line_break: bool

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for group in self.groups for name in group.nodes))


def _build_node(name: str) -> ParsedGraph:
    return ParsedGraph([unquote_name(name)])


def _build_defaults(keyword: str, attributes: dict[str, str]) -> ParsedGraph:
    if keyword == "graph":  # dagitty's bounding box.
        return ParsedGraph()
    raise InvalidParameterError(
        f'{keyword} [...] sets defaults only inside digraph {{ ... }}. For a variable, write "{keyword}" in quotes.'
    )


def _build_node_list(*children: Any) -> _NodeList:
    return _NodeList(list(children[::2]), any("\n" in comma for comma in children[1::2]))


def _build_statements(*children: Any) -> ParsedGraph:
    """Build a chain. A comma between two arrows ends a statement, and is accepted only where it cannot be a list."""
    *path, attributes = children
    node_lists, edge_types = path[::2], path[1::2]
    graph = _merge_graphs(*(group for node_list in node_lists for group in node_list.groups))
    names = [node_list.names for node_list in node_lists]
    if not edge_types and attributes:
        for name in names[0]:
            graph.add_node(name, attributes)
    comma_indices = [index for index in range(1, len(edge_types)) if len(node_lists[index].groups) > 1]
    # Read as lists, "A -> B, A -> C" would have a self-loop, and "A -> B, B -> C" would list B twice.
    has_repeated_name = any(
        len(names[index]) == 1 or not set(names[index]).isdisjoint(names[index - 1] + names[index + 1])
        for index in comma_indices
    )
    left_names, right_names = names[:-1], names[1:]
    for index in comma_indices:
        node_list = node_lists[index]
        if len(node_list.groups) > 2 or not (has_repeated_name or node_list.has_line_break):
            raise InvalidParameterError(describe_ambiguous_comma(", ".join(map(quote_name, names[index]))))
        right_names[index - 1], left_names[index] = (group.nodes for group in node_list.groups)
    last_statement_index = max(comma_indices, default=0)
    for index, (left, operator, right) in enumerate(zip(left_names, edge_types, right_names, strict=True)):
        graph.add_edges(left, operator, right, attributes if attributes and index >= last_statement_index else {})
    return graph


def describe_ambiguous_comma(node_list: str) -> str:
    """Return the error message for a comma-separated `node_list` between two arrows."""
    return (
        f'"{node_list}" stands between two arrows, so its comma is ambiguous. Separate statements with a semicolon, '
        'as in "A -> B; C -> D", or put a list in braces, as in "A -> {B, C} -> D".'
    )


def _build_edge_type(token: str) -> str:
    return _UNICODE_ARROWS.get(token, str(token))


def _build_attribute(name: str, value: str | None) -> tuple[str, str]:
    """Return a key and its value. A key without a value is a mark, and a misspelt mark must not be ignored."""
    key = unquote_name(name).lower()
    if value is not None:
        return key, unquote_name(value)
    key = _SHORT_MARKS.get(key, key)
    if key not in _KNOWN_FLAGS:
        raise InvalidParameterError(
            f"The graph has the unknown mark [{name}]. The marks are latent, selected, adjusted, exposure and outcome."
            + format_suggestion(key, _KNOWN_FLAGS)
        )
    return key, "true"


def _merge_graphs(*graphs: ParsedGraph) -> ParsedGraph:
    merged = ParsedGraph()
    for graph in graphs:
        merged.nodes += graph.nodes
        merged.directed_edges += graph.directed_edges
        merged.bidirected_edges += graph.bidirected_edges
        merged.marks += graph.marks
        check_edge_count(len(merged.directed_edges) + len(merged.bidirected_edges))
    return merged


_BARE_NAME_PATTERN = r"""(?:[^\s,;\[\]{}=<>"'#→←↔-]|-(?![->]))(?:[^\s,;\[\]{}=<>"#→←↔-]|-(?![->]))*"""
_UNICODE_ARROWS = {"→": "->", "←": "<-", "↔": "<->"}
_GRAMMAR = Grammar(
    description="graph",
    rules=rf"""
        ?start: _END* (chain _END+)* chain? -> graph
              | _END* _OPEN (chain | graph_attribute | _END)* "}}" _END* -> graph
        chain: node_list (edge_type node_list)* [attributes] | DOT_KEYWORD attributes -> defaults
        node_list: group (COMMA group)*
        group: NAME | "{{" (chain | _END)* "}}" -> graph
        edge_type: EDGE_TYPE
        graph_attribute: NAME "=" NAME
        attributes: "[" (attribute | _END)* "]"
        attribute: NAME ["=" NAME]
        _OPEN.3: /p?dag(\s+({QUOTED_PATTERN}|\w+))?\s*\{{/
        DOT_KEYWORD.3: /(graph|node|edge)(?=\s*\[)/
        _END: /[;,\n]/
        COMMA.2: /,(\s|(#|\/\/)[^\n]*)*+(?=[^;,}}])/
        EDGE_TYPE: /<->|->|<-|--|[→←↔]/
        NAME: /{QUOTED_PATTERN}|{_BARE_NAME_PATTERN}/s
        COMMENT.2: /(#|\/\/)[^\n]*/ | /\/\*.*?\*\//s
        %ignore COMMENT
        %ignore /[^\S\n]+/
    """,
    builders={
        "graph": _merge_graphs,
        "chain": _build_statements,
        "node_list": _build_node_list,
        "group": _build_node,
        "defaults": _build_defaults,
        "edge_type": _build_edge_type,
        "graph_attribute": lambda *_: ParsedGraph(),
        "attributes": lambda *pairs: dict(pairs),
        "attribute": _build_attribute,
    },
    hint='A graph looks like S -> V -> H; S -> E; X <-> Y. Quote names with spaces or symbols: "Blood pressure" -> H.',
    max_length=MAX_GRAPH_LENGTH,
)
