"""BIF, the Bayesian Interchange Format, in the dialects of JavaBayes, bnlearn, pgmpy and aGrUM."""

import re
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from causal.exceptions import InvalidDataError
from causal.factors.factor import Array
from causal.factors.variable import Variable
from causal.formatting import format_list
from causal.syntax.grammar import Grammar
from defendotron.formats.nodes import Node, check_definitions, parse_numbers, reshape_table
from structure.files import MAX_TEXT_BYTES

_LabelGroups = Sequence[Sequence[str]]
"""The words of a list of states, grouped by its commas."""


class _Entry(NamedTuple):
    """A statement of a probability block. `key` is "table", "default" or a parent configuration."""

    key: str | _LabelGroups
    numbers: str


class _Probability(NamedTuple):
    axes: tuple[str, ...]
    entries: Sequence[_Entry]


def _build_variable(name: str, state_count: str, groups: _LabelGroups) -> Node:
    states = _resolve_labels(groups, int(state_count))
    if len(states) != int(state_count):
        raise InvalidDataError(f"{name} declares {state_count} states and lists {len(states)}.")
    return Node(name, "chance", states)


_GRAMMAR = Grammar(
    description="network",
    rules=r"""
        start: (_NETWORK "{" _PROPERTY* "}")? (variable | probability)*
        variable: "variable" name "{" _PROPERTY* "type" "discrete" "[" COUNT "]" "{" labels "}" ";" _PROPERTY* "}"
        probability: "probability" "(" axes ")" "{" (entry | _PROPERTY)* "}"
        axes: name "|"? (name ","?)*
        entry: (KEYWORD | "(" labels ")") NUMBERS+ ";"
        labels: words ("," words)*
        words: (LABEL | STRING)+
        name: NAME | STRING
        KEYWORD: "table" | "default"
        COUNT: /\d{1,9}/
        NUMBERS: /[-+.\d][-+.\deE,\s]*/
        STRING: /"[^"]*"/
        NAME: /(?:(?!\/[\/*])[^\s,(){}"|;])+/
        LABEL: /(?:(?!\/[\/*])[^\s,(){}"])+/
        _NETWORK: /network\b(?:"[^"]*"|[^{"])*/
        _PROPERTY: /property\b(?:"[^"]*"|[^;"])*;/
        %ignore /\s+|\/\/[^\n]*|\/\*[\s\S]*?\*\//
    """,
    builders={
        "start": lambda *blocks: blocks,
        "variable": _build_variable,
        "probability": lambda axes, *entries: _Probability(axes, entries),
        "axes": lambda *names: names,
        "entry": lambda key, *numbers: _Entry(key, " ".join(numbers)),
        "labels": lambda *groups: groups,
        "words": lambda *words: [word.strip('"') for word in words],
        "name": lambda name: name.strip('"'),
    },
    hint="A BIF file consists of network, variable and probability blocks.",
    max_length=MAX_TEXT_BYTES,
)


def parse_bif(text: str) -> list[Node]:
    """Return the nodes in the BIF `text`."""
    blocks = _GRAMMAR.parse(text)
    variables = [block for block in blocks if isinstance(block, Node)]
    tables = [block for block in blocks if isinstance(block, _Probability)]
    check_definitions([node.name for node in variables], [table.axes[0] for table in tables])
    nodes = {node.name: node for node in variables}
    for (name, *parents), entries in tables:
        nodes[name] = Node(name, "chance", nodes[name].states, tuple(parents), partial(_expand_entries, entries))
    return list(nodes.values())


def format_bif(nodes: Sequence[Node]) -> str:
    """Return the BIF text of the chance `nodes`."""
    states = {node.name: [_quote_label(state) for state in node.states] for node in nodes}
    lines = ["network unknown {", "}"]
    for node in nodes:
        declaration = f"  type discrete [ {len(node.states)} ] {{ {', '.join(states[node.name])} }};"
        lines += [f"variable {_quote_label(node.name)} {{", declaration, "}"]
    for node in nodes:
        condition = f" | {', '.join(map(_quote_label, node.parents))}" if node.parents else ""
        lines.append(f"probability ( {_quote_label(node.name)}{condition} ) {{")
        for labels, row in zip(product(*(states[parent] for parent in node.parents)), node.format_rows(), strict=True):
            key = f"({', '.join(labels)})" if labels else "table"
            lines.append(f"  {key} {row.replace(' ', ', ')};")
        lines.append("}")
    return "\n".join([*lines, ""])


def _resolve_labels(groups: _LabelGroups, expected_count: int) -> tuple[str, ...]:
    """Return the labels of a list whose separator is white space, or a comma, in which case they may have spaces."""
    if len(groups) == 1 and expected_count > 1:
        return tuple(groups[0])
    return tuple(" ".join(words) for words in groups)


def _expand_entries(entries: Sequence[_Entry], variables: Sequence[Variable]) -> Array:
    """Return the CPT over `variables`. An explicit row overrides the `table`, which overrides the `default` row."""
    *parents, child = variables
    shape = [len(variable) for variable in variables]
    state_indices = [{state: index for index, state in enumerate(parent.states)} for parent in parents]
    statements: dict[str | tuple[str, ...], Array] = {}
    for key, numbers in entries:
        labels = str(key) if isinstance(key, str) else _resolve_labels(key, len(parents))
        if labels in statements:
            description = labels if isinstance(labels, str) else f"row ({', '.join(labels)})"
            raise InvalidDataError(f"The CPT of {child.name} has the {description} twice. Keep one.")
        statements[labels] = parse_numbers(numbers, child.name)
    values = np.zeros(shape)
    if "default" in statements:
        values[...] = reshape_table(statements.pop("default"), shape[-1:], child.name)
    if "table" in statements:  # Its slowest axis is the child's.
        values[...] = np.moveaxis(reshape_table(statements.pop("table"), [shape[-1], *shape[:-1]], child.name), 0, -1)
    for labels, row in statements.items():
        if len(labels) != len(parents) or not all(map(dict.__contains__, state_indices, labels)):
            raise InvalidDataError(
                f"The row ({', '.join(labels)}) of {child.name} is not a configuration of its parents "
                f"({format_list([parent.name for parent in parents])})."
            )
        values[tuple(map(dict.__getitem__, state_indices, labels))] = reshape_table(row, shape[-1:], child.name)
    return values


def _quote_label(label: str) -> str:
    return label if re.fullmatch(r'(?:(?!/[/*])[^\s,(){}"|;])+', label) else f'"{label}"'
