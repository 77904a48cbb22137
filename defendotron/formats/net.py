"""Hugin's NET language: discrete chance, decision and utility nodes with explicit tables."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, NoReturn

import numpy as np

from causal.exceptions import InvalidDataError
from causal.syntax.grammar import Grammar
from defendotron.formats.nodes import Node, NodeKind, check_definitions, parse_numbers
from structure.files import MAX_TEXT_BYTES

_KINDS: dict[str, NodeKind] = {"node": "chance", "decision": "decision", "utility": "utility"}


class _Block(NamedTuple):
    """A node declaration or a potential. Each attribute is the flat list of its strings and bare words."""

    keyword: str
    name: str
    parents: tuple[str, ...]
    attributes: Mapping[str, Sequence[str]]


def _build_attribute(name: str, *tokens: str) -> tuple[str, list[str]]:
    words: list[str] = []
    for token in tokens:
        words += [token[1:-1].replace('\\"', '"')] if token[0] == '"' else re.findall(r"[^\s(),]+", token)
    return str(name), words


def _reject_instance(token: str) -> NoReturn:
    raise InvalidDataError(
        f'It is a dynamic or object-oriented network ("{token}"), which is not read. Unroll it to a flat network.'
    )


_GRAMMAR = Grammar(
    description="network",
    rules=r"""
        start: ("net" "{" attribute* "}")? _block* | "class" NAME "{" (attribute | _block)* "}"
        _block: declaration | potential | instance
        declaration: KEYWORD NAME "{" attribute* "}"
        potential: "potential" "(" NAME parents ")" "{" attribute* "}"
        parents: ("|" (NAME ","?)*)?
        instance: INSTANCE
        attribute: NAME "=" (STRING | TEXT)* ";"
        KEYWORD.2: /(?:(?:discrete|continuous)\s+)?(?:node|decision|utility|function)(?=\s+[^\s=])/
        INSTANCE.2: /(?:instance|temporal)\s+\w+/
        NAME: /(?:(?!\/[\/*])[^\s,(){}|=;"%])+/
        STRING: /"(?:[^"\\]|\\[\s\S])*"/
        TEXT: /(?:[^{}";%\/]+|\/(?![\/*]))+/
        %ignore /\s+|(?:%|\/\/)[^\n]*|\/\*[\s\S]*?\*\//
    """,
    builders={
        "start": lambda *items: [item for item in items if isinstance(item, _Block)],
        "declaration": lambda keyword, name, *items: _Block(" ".join(keyword.split()), str(name), (), dict(items)),
        "potential": lambda name, parents, *items: _Block("potential", str(name), parents, dict(items)),
        "parents": lambda *names: tuple(map(str, names)),
        "instance": _reject_instance,
        "attribute": _build_attribute,
    },
    hint="A Hugin NET file consists of net, node, decision, utility and potential blocks.",
    max_length=MAX_TEXT_BYTES,
)


def parse_net(text: str) -> list[Node]:
    """Return the nodes in the NET `text`."""
    blocks: list[_Block] = _GRAMMAR.parse(text)
    declarations = [block for block in blocks if block.keyword != "potential"]
    potentials = [block for block in blocks if block.keyword == "potential"]
    check_definitions([block.name for block in declarations], [block.name for block in potentials])
    potentials_by_name = {block.name: block for block in potentials}
    return [_build_node(block, potentials_by_name.get(block.name)) for block in declarations]


def format_net(nodes: Sequence[Node]) -> str:
    """Return the NET text of `nodes`."""
    keywords = {kind: keyword for keyword, kind in _KINDS.items()}
    lines = ["net {", "}"]
    for node in nodes:
        states = " ".join('"{}"'.format(state.replace('"', '\\"')) for state in node.states)
        lines += [f"{keywords[node.kind]} {node.name} {{", *([f"  states = ({states});"] if states else []), "}"]
    for node in nodes:
        lines.append(f"potential ({node.name}{' | ' if node.parents else ''}{' '.join(node.parents)}) {{")
        if node.values is not None:
            nested_lists = str(np.atleast_1d(np.asarray(node.values)).tolist()).replace("], ", "]\n    ")
            lines.append(f"  data = {nested_lists.translate(str.maketrans('[]', '()', ','))};")
        lines.append("}")
    return "\n".join([*lines, ""])


def _build_node(declaration: _Block, potential: _Block | None) -> Node:
    name = declaration.name
    if (kind := _KINDS.get(declaration.keyword.removeprefix("discrete "))) is None:
        raise InvalidDataError(
            f'{name} is declared as "{declaration.keyword}". Only discrete chance, decision and utility nodes are read.'
        )
    parents, attributes = (potential.parents, potential.attributes) if potential else ((), {})
    if "data" not in attributes and "model_data" in attributes:
        raise InvalidDataError(f"The table of {name} is an expression (model_data). Save the generated table with it.")
    values = parse_numbers(" ".join(attributes["data"]), name) if "data" in attributes else None
    return Node(name, kind, _get_states(declaration.attributes), parents, values)


def _get_states(attributes: Mapping[str, Sequence[str]]) -> tuple[str, ...]:
    """Return the state labels. Hugin leaves those of a Boolean, numbered or interval node empty."""
    labels, values = attributes.get("states", ()), attributes.get("state_values", ())
    if any(labels):
        return tuple(labels)
    match attributes.get("subtype"):
        case ["boolean"]:
            return ("false", "true")
        case ["interval"]:
            return tuple(f"{lower} to {upper}" for lower, upper in pairwise(values))
    return tuple(values or labels)
