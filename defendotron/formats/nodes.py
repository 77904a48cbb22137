"""The node list that every interchange format is parsed to and written from, and its conversion to a model."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from math import prod
from typing import Literal

import numpy as np

from causal.exceptions import InvalidDataError, ResourceLimitError
from causal.factors.factor import Array, Factor
from causal.factors.variable import Variable
from causal.formatting import format_list
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.validation import validate_network
from defendotron.models.sources import ModelSource, NetworkSource

MAX_TABLE_ENTRIES = 2**25
"""The limit on the entries of all tables together. Default rows and noisy-MAX nodes expand exponentially."""

NodeKind = Literal["chance", "decision", "utility"]
TableBuilder = Callable[[Sequence[Variable]], Array]


@dataclass(frozen=True)
class Node:
    """A node of a Bayesian network or an influence diagram.

    `values` is the CPT or the utility table in row-major order over `axes`, or a function that expands it from the
    variables of those axes. It is None if the file has no table, and is ignored for a decision.
    """

    name: str
    kind: NodeKind
    states: tuple[str, ...]
    parents: tuple[str, ...] = ()
    values: Array | TableBuilder | None = None

    @property
    def axes(self) -> tuple[str, ...]:
        return self.parents if self.kind == "utility" else (*self.parents, self.name)

    def format_rows(self) -> list[str]:
        """Return the rows of an expanded table as space-separated numbers that parse back exactly."""
        rows = np.asarray(self.values).reshape(-1, len(self.states) or 1).tolist()
        return [" ".join(map(repr, row)) for row in rows]


def parse_numbers(text: str, name: str) -> Array:
    """Return the finite numbers in the table `text` of the node `name`, separated by white space or commas."""
    try:
        return np.asarray_chkfinite(text.replace(",", " ").split(), float)
    except ValueError:
        raise InvalidDataError(f"The table of {name} has an entry that is not a number.") from None


def reshape_table(values: Array, shape: Sequence[int], name: str) -> Array:
    """Return `values` in `shape`. Raise InvalidDataError, naming the node `name`, if their sizes differ."""
    if values.size != prod(shape):
        raise InvalidDataError(f"The table of {name} has {values.size:,} entries where {prod(shape):,} are required.")
    return values.reshape(shape)


def check_definitions(declared_names: Sequence[str], table_names: Sequence[str]) -> None:
    """Raise InvalidDataError if a node or its table is defined twice, or a table belongs to no declared node."""
    for names in (declared_names, table_names):
        if duplicates := [name for name, frequency in Counter(names).items() if frequency > 1]:
            raise InvalidDataError(f"It defines {duplicates[0]} twice. Keep one.")
    if undeclared := sorted(set(table_names).difference(declared_names)):
        raise InvalidDataError(f"{undeclared[0]} has a table and is never declared.")


def build_source(nodes: Sequence[Node], name: str) -> ModelSource:
    """Return the validated model of `nodes`, named `name`. Each decision gets a uniform placeholder CPT."""
    variables = {node.name: Variable(node.name, node.states) for node in nodes if node.kind != "utility"}
    for node in nodes:
        if node.kind != "utility" and not node.states:
            raise InvalidDataError(f"{node.name} has no states.")
        if not set(node.parents) <= variables.keys() or len(set(node.axes)) < len(node.axes):
            raise InvalidDataError(
                f"The parents of {node.name} ({format_list(node.parents)}) must be other chance or decision nodes, "
                "each once."
            )
    sizes = {node.name: prod(len(variables[axis]) for axis in node.axes) for node in nodes}
    if sum(sizes.values()) > MAX_TABLE_ENTRIES:
        raise ResourceLimitError(
            f"The tables of {name} have more than {MAX_TABLE_ENTRIES:,} entries, which is the limit. "
            f"The largest is that of {max(sizes, key=sizes.__getitem__)}."
        )
    tables = {
        node.name: Factor(node.axes, _expand_table(node, [variables[axis] for axis in node.axes])) for node in nodes
    }
    network = validate_network(BayesianNetwork(variables, {key: tables[key] for key in variables}), "It")
    return NetworkSource(
        name=name,
        network=network,
        specified_graph=network.graph,
        decisions=tuple(node.name for node in nodes if node.kind == "decision"),
        utilities=tuple(tables[node.name] for node in nodes if node.kind == "utility"),
    )


def list_nodes(network: BayesianNetwork, decisions: Sequence[str], utilities: Iterable[Factor]) -> list[Node]:
    """Return the variables in topological order, followed by utility nodes named Utility1, Utility2 and so on."""
    nodes = []
    for name in network.graph.topological_order:
        states, parents = network.variables[name].states, network.parents(name)
        if name in decisions:
            nodes.append(Node(name, "decision", states, parents))
        else:
            nodes.append(Node(name, "chance", states, parents, network.cpts[name].values))
    unused_names = (name for index in count(1) if (name := f"Utility{index}") not in network.variables)
    return nodes + [Node(next(unused_names), "utility", (), axes, values) for axes, values in utilities]


def _expand_table(node: Node, variables: Sequence[Variable]) -> Array:
    shape = [len(variable) for variable in variables]
    if node.kind == "decision":
        return np.full(shape, 1 / shape[-1])
    if node.values is None:
        raise InvalidDataError(
            f"{node.name} has no {'utility table' if node.kind == 'utility' else 'probability table (CPT)'}."
        )
    return reshape_table(node.values(variables) if callable(node.values) else node.values, shape, node.name)
