"""What every graph reader returns, and the one interpretation of node and edge attributes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from causal.exceptions import InvalidDataError, ResourceLimitError

MAX_GRAPH_LENGTH = 1_000_000
MAX_EDGES = 100_000

NODE_MARKS = ("latent", "selected", "adjusted")
MARK_BY_ATTRIBUTE = {mark: mark for mark in NODE_MARKS} | dict.fromkeys(("unobserved", "hidden", "observed"), "latent")
EDGE_ATTRIBUTES = ("dir", "arrowhead", "arrowtail", "style", "type", "bidirected")

_BOOLEANS = dict.fromkeys(("true", "yes", "1", "1.0"), True) | dict.fromkeys(("false", "no", "0", "0.0"), False)
_EDGE_TYPE_BY_NAME = {"forward": "->", "back": "<-", "both": "<->", "none": "--"}
_EDGE_TYPE_BY_KIND = {"bidirected": "<->", "undirected": "--"}


@dataclass
class ParsedGraph:
    """Nodes, edges and (node, mark) pairs, possibly repeated, and not yet checked for cycles."""

    nodes: list[str] = field(default_factory=list)
    directed_edges: list[tuple[str, str]] = field(default_factory=list)
    bidirected_edges: list[tuple[str, str]] = field(default_factory=list)
    marks: list[tuple[str, str]] = field(default_factory=list)

    def add_node(self, name: str, attributes: Mapping[str, Any]) -> None:
        """Add a node with the NODE_MARKS that `attributes` set. `observed="no"` is DoWhy's spelling of latent."""
        self.nodes.append(name)
        for key, value in _normalize_attributes(attributes).items():
            if key in MARK_BY_ATTRIBUTE and _parse_boolean(name, key, value) != (key == "observed"):
                self.marks.append((name, MARK_BY_ATTRIBUTE[key]))
            elif key == "label" and value == "unobserved confounders":  # DoWhy's label of its latent node.
                self.marks.append((name, "latent"))

    def add_edges(
        self, left: Sequence[str], operator: str, right: Sequence[str], attributes: Mapping[str, Any]
    ) -> None:
        """Add an edge from each of `left` to each of `right`. `attributes` may override `operator`, such as `->`."""
        attributes = _normalize_attributes(attributes)
        if not left or not right or "invis" in attributes.get("style", ""):  # An invisible edge only sets the layout.
            return
        edge_type = _resolve_edge_type(f"{left[0]} {operator} {right[0]}", operator, attributes)
        if edge_type not in ("->", "<-", "<->"):
            raise InvalidDataError(
                f"The edge {left[0]} {edge_type} {right[0]} has no direction, or an undetermined endpoint. "
                "Write -> or <-, or <-> for a latent confounder."
            )
        check_edge_count(len(self.directed_edges) + len(self.bidirected_edges) + len(left) * len(right))
        edges = self.bidirected_edges if edge_type == "<->" else self.directed_edges
        edges += product(right, left) if edge_type == "<-" else product(left, right)

    def list_marked_nodes(self, mark: str) -> list[str]:
        """Return the nodes that have `mark`, which is one of NODE_MARKS."""
        return [name for name, node_mark in self.marks if node_mark == mark]


def check_edge_count(edge_count: int) -> None:
    """Raise ResourceLimitError if `edge_count` exceeds MAX_EDGES."""
    if edge_count > MAX_EDGES:
        raise ResourceLimitError(f"The graph has more than {MAX_EDGES:,} edges, which is the limit.")


def check_distinct_names(names: Collection[str]) -> None:
    """Raise InvalidDataError if two nodes, whose names are `names`, would be merged."""
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InvalidDataError(f'Two nodes of the graph are named "{name}". Rename one of them.')
        seen.add(name)


def _normalize_attributes(attributes: Mapping[str, Any]) -> dict[str, str]:
    return {str(key).lower(): text for key, value in attributes.items() if (text := str(value).strip('"').lower())}


def _parse_boolean(subject: str, key: str, value: str) -> bool:
    if value not in _BOOLEANS:
        raise InvalidDataError(f'{subject} has the attribute {key}="{value}". Its value must be true or false.')
    return _BOOLEANS[value]


def _resolve_edge_type(edge: str, operator: str, attributes: Mapping[str, str]) -> str:
    """Return the edge type that Graphviz draws for `attributes`, or that pgmpy's attribute `type` names."""
    for key in MARK_BY_ATTRIBUTE.keys() & attributes.keys():
        if _parse_boolean(edge, key, attributes[key]) != (key == "observed"):
            raise InvalidDataError(
                f'The edge {edge} has the attribute "{key}", which applies only to a node, as in "U [latent]".'
            )
    if _parse_boolean(edge, "bidirected", attributes.get("bidirected", "false")):
        return "<->"
    if "dir" in attributes and attributes["dir"] not in _EDGE_TYPE_BY_NAME:
        raise InvalidDataError(f'The edge {edge} has dir="{attributes["dir"]}". Use forward, back or both.')
    operator = _EDGE_TYPE_BY_KIND.get(attributes.get("type", ""), operator)
    operator = _EDGE_TYPE_BY_NAME.get(attributes.get("dir", ""), operator)
    if operator not in ("->", "<-", "<->"):
        return operator
    tail, head = (
        {"none": "", "odot": "o"}.get(attributes.get(key, ""), arrow) if arrow in operator else ""
        for key, arrow in (("arrowtail", "<"), ("arrowhead", ">"))
    )
    return f"{tail}-{head}" if tail or head else "--"
