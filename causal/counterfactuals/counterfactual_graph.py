"""The counterfactual graph of a query: its parallel worlds, with the nodes that cannot differ merged.

The worlds share exogenous noise, so two copies of a variable with equal parents are equal. That covers non-descendants
of the intervention, and consistency: given X=1, the intervention do(X=1) has no effect. A variable that keeps several
nodes has a joint distribution that its CPT does not determine.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from causal.counterfactuals.query import CounterfactualQuery, PotentialOutcome
from causal.factors.factor import Array, Axis, Factor
from causal.factors.variable_elimination import format_subscripts
from causal.graphs.admg import Graph
from causal.graphs.traversal import find_reachable

ValueSource = int | str
"""A known state, or the axis of a node."""


@dataclass(eq=False)
class CounterfactualNode:
    """A variable with particular parent values, which represents all of `potential_outcomes`."""

    name: str
    axis: str
    parents: Mapping[str, ValueSource]
    potential_outcomes: list[PotentialOutcome] = field(default_factory=list)
    evidence_mask: Array | None = None

    @property
    def source(self) -> ValueSource:
        """The node's state if the evidence determines it, and otherwise its axis."""
        mask = self.evidence_mask
        return int(mask.argmax()) if mask is not None and mask.sum() == 1 else self.axis


@dataclass(frozen=True)
class CounterfactualGraph:
    """The nodes of each variable that a query depends on, in topological order.

    `is_contradictory` is True if the evidence excludes every state of a node, or the state that an intervention sets.
    """

    nodes: Mapping[str, list[CounterfactualNode]]
    sources: Mapping[PotentialOutcome, ValueSource]
    is_contradictory: bool

    @property
    def duplicated_nodes(self) -> list[str]:
        """The variables that have more than one node."""
        return [name for name, nodes in self.nodes.items() if len(nodes) > 1]


def build_counterfactual_graph(graph: Graph, query: CounterfactualQuery) -> CounterfactualGraph:
    """Return the counterfactual graph of `query` on the ADMG `graph`.

    >>> targets = tuple(PotentialOutcome("Y", (("X", state),)) for state in (0, 1))
    >>> merged = build_counterfactual_graph(Graph("Z -> X -> Y; Z -> Y"), CounterfactualQuery(targets, np.eye(2)))
    >>> {name: len(nodes) for name, nodes in merged.nodes.items()}
    {'Z': 1, 'Y': 2}
    """
    relevant = {outcome.name for outcome in query.potential_outcomes}
    relevant |= graph.ancestors(relevant)
    worlds = {world: dict(world) for world in query.worlds}
    observations: dict[str, list[tuple[PotentialOutcome, Array]]] = {}
    for outcome, mask in query.evidence:
        observations.setdefault(outcome.name, []).append((outcome, mask))
    sources: dict[PotentialOutcome, ValueSource] = {}
    nodes_by_axis: dict[str, CounterfactualNode] = {}
    is_contradictory = False
    for name in filter(relevant.__contains__, graph.topological_order):
        nodes_by_parents: dict[tuple[ValueSource, ...], CounterfactualNode] = {}
        values: dict[PotentialOutcome, CounterfactualNode | int] = {}
        for world, intervention in worlds.items():
            outcome = PotentialOutcome(name, world)
            if (value := intervention.get(name)) is not None:
                values[outcome] = values[value] if isinstance(value, PotentialOutcome) else value
                continue
            parents = {parent: sources[PotentialOutcome(parent, world)] for parent in graph.parents(name)}
            node = nodes_by_parents.setdefault(
                tuple(parents.values()), CounterfactualNode(name, Axis(len(nodes_by_parents), name), parents)
            )
            node.potential_outcomes.append(outcome)
            values[outcome] = nodes_by_axis[node.axis] = node
        for outcome, mask in observations.get(name, ()):
            is_contradictory |= not _apply_evidence(values[outcome], mask)
        sources |= {outcome: value if isinstance(value, int) else value.source for outcome, value in values.items()}
    return CounterfactualGraph(
        _prune_nodes(nodes_by_axis, [sources[target] for target in query.targets]), sources, is_contradictory
    )


def build_factor(values: Array, sources: Sequence[ValueSource]) -> Factor:
    """Return `values` as a factor over nodes: sliced at each known state, and diagonal in each repeated axis."""
    scope = tuple(filter_axes(sources))
    sliced = values[tuple(source if isinstance(source, int) else slice(None) for source in sources)]
    axes = tuple(dict.fromkeys(scope))
    return Factor(axes, np.asarray(sliced if axes == scope else np.einsum(format_subscripts([scope], axes), sliced)))


def filter_axes(sources: Iterable[ValueSource]) -> list[str]:
    """Return the `sources` that are axes rather than known states."""
    return [source for source in sources if isinstance(source, str)]


def _apply_evidence(node: CounterfactualNode | int, mask: Array) -> bool:
    """Intersect the evidence on `node` with `mask`, and return whether any state remains."""
    if isinstance(node, int):
        return bool(mask[node])
    node.evidence_mask = mask if node.evidence_mask is None else node.evidence_mask * mask
    return bool(node.evidence_mask.any())


def _prune_nodes(
    nodes_by_axis: Mapping[str, CounterfactualNode], targets: Sequence[ValueSource]
) -> dict[str, list[CounterfactualNode]]:
    """Return, by variable, the targets, the nodes with evidence, and their ancestors."""
    required = {
        *filter_axes(targets),
        *(axis for axis, node in nodes_by_axis.items() if node.evidence_mask is not None),
    }
    required |= find_reachable(
        {axis: filter_axes(node.parents.values()) for axis, node in nodes_by_axis.items()}, required
    )
    nodes: dict[str, list[CounterfactualNode]] = {}
    for axis, node in nodes_by_axis.items():
        if axis in required:
            nodes.setdefault(node.name, []).append(node)
    return nodes
