"""The parallel-worlds circuit: the equations of an SCM, added once for each world that a query names.

An intervention replaces a variable's mechanism with a constant, which is folded into its descendants. An observed
value is substituted too, and its mechanism is kept as an `EvidenceConstraint`.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from causal.exceptions import InvalidParameterError, ResourceLimitError, check_known
from causal.factors.variable import parse_finite_number
from causal.scm.computation_graph import Circuit
from causal.scm.definitions import EquationSystem
from causal.scm.distributions import Categorical, NoiseDistribution
from causal.syntax.identifiers import to_state_label
from causal.syntax.query_parser import Event

MAX_CIRCUIT_NODES = 1_000_000

Intervention = tuple[tuple[str, Any], ...]
"""Pairs of a variable and its value: a number as text, an `Event` in another world, or a circuit node."""


class EvidenceConstraint(NamedTuple):
    """The observed `event`, as circuit nodes: `node` has `relation` to `value_node`, so `test_node` is 1."""

    node: int
    relation: str
    value_node: int
    test_node: int
    event: Event


class ParallelWorlds(Circuit):
    """The worlds of `system`, which are added on demand. `intervened_names` are the variables that any world sets."""

    def __init__(self, system: EquationSystem, intervened_names: Iterable[str] = ()) -> None:
        super().__init__()
        self.system = system
        intervened = [name for name in intervened_names if name in system.graph]
        self._affected_names = system.graph.descendants(intervened).union(intervened)
        self.constraints: list[EvidenceConstraint] = []
        self._observed_values: dict[int, int] = {}
        self._nodes_by_world: dict[frozenset[tuple[str, int]], dict[str, int]] = {}
        self._mechanisms: dict[tuple[object, ...], int] = {}

    def add_variable(self, name: str, world: Intervention = ()) -> int:
        """Return the node for the value of `name` in `world`: its observed value if it has one."""
        node = self.add_mechanism(name, world)
        return self._observed_values.get(node, node)

    def add_mechanism(self, name: str, world: Intervention = ()) -> int:
        """Return the node that computes `name` in `world`, whether or not its value is observed."""
        system = self.system
        check_known([name, *dict(world)], system.rank)
        interventions = {variable: self._add_value(variable, value) for variable, value in world}
        nodes = self._nodes_by_world.setdefault(frozenset(interventions.items()), interventions)
        missing, stack = set(), [name]
        while stack:
            if (ancestor := stack.pop()) not in nodes and ancestor not in missing:
                missing.add(ancestor)
                stack += system.inputs.get(ancestor, ())
        for ancestor in sorted(missing, key=system.rank.__getitem__):
            nodes[ancestor] = (
                self._add_noise(ancestor) if ancestor in system.noise else self._add_equation(ancestor, nodes)
            )
        if len(self.nodes) > MAX_CIRCUIT_NODES:
            raise ResourceLimitError(
                f"These worlds need more than {MAX_CIRCUIT_NODES:,} operations. Query fewer at once."
            )
        return nodes[name]

    def add_event(self, event: Event) -> int:
        """Return the node for the indicator of `event`, or for its variable if it has no state."""
        node = self.add_variable(event.name, event.world)
        if event.state is None:
            return node
        return self._add_test(node, event.relation, self._add_value(event.name, event.state))

    def add_evidence(self, events: Sequence[Event]) -> list[EvidenceConstraint]:
        """Condition on `events`, and return all constraints."""
        return self._add_constraints(events, lambda event: self._add_value(event.name, event.state))

    def add_column_evidence(self, names: Sequence[str], continuous_names: Container[str]) -> list[EvidenceConstraint]:
        """Condition on `names`, whose values are column sources that are supplied later. Return all constraints."""
        events = [Event(name, "") for name in names]
        return self._add_constraints(events, lambda e: self.add_source("column", e.name, e.name in continuous_names))

    def get_distribution(self, node: int) -> NoiseDistribution:
        """Return the prior of the noise node `node`."""
        return self.system.noise[self.nodes[node].label]

    def is_continuous_equality(self, constraint: EvidenceConstraint) -> bool:
        """Return whether `constraint` observes the exact value of a continuous node."""
        return constraint.relation == "=" and constraint.node in self.continuous_nodes

    def _add_constraints(self, events: Sequence[Event], add_value: Callable[[Event], int]) -> list[EvidenceConstraint]:
        """Add `events` in topological order, so that observed parents are substituted into their children."""
        check_known([event.name for event in events], self.system.rank)
        for event in sorted(events, key=lambda e: (self.system.rank[e.name], e.relation != "=", str(e))):
            node = self.add_variable(event.name, event.world)
            value_node = add_value(event)
            test_node = self._add_test(node, event.relation, value_node)
            self.constraints.append(EvidenceConstraint(node, event.relation, value_node, test_node, event))
            if event.relation == "=" and self.nodes[node].operation in ("variable", "noise"):
                self._observed_values[node] = value_node
        return self.constraints

    def _add_test(self, node: int, relation: str, value_node: int) -> int:
        if relation == "!=":
            return self.add_operation("not", self.add_operation("is_close", node, value_node))
        return self.add_operation("is_close" if relation == "=" else relation, node, value_node)

    def _add_value(self, name: str, value: object) -> int:
        if isinstance(value, int):
            return value
        return (
            self.add_event(value) if isinstance(value, Event) else self.add_constant(parse_numeric_value(name, value))
        )

    def _add_noise(self, name: str) -> int:
        return self.add_source("noise", name, is_continuous=not isinstance(self.system.noise[name], Categorical))

    def _add_equation(self, name: str, nodes: Mapping[str, int]) -> int:
        inputs = {
            parent: self._observed_values.get(nodes[parent], nodes[parent]) for parent in self.system.inputs[name]
        }
        key = (name, *inputs.values())
        if key not in self._mechanisms:
            right_side = self.add_expression(self.system.equations[name], inputs)
            self._mechanisms[key] = self.add_operation("variable", right_side, label=name)
            if name in self._affected_names:
                self.affected_nodes.add(self._mechanisms[key])
        return self._mechanisms[key]


def build_potential_outcome(name: str, interventions: Mapping[str, Any], state: object = None) -> Event:
    """Return the variable `name` under `interventions`. A value that is itself an `Event` is a nested counterfactual.

    >>> build_potential_outcome("Y", {"X": 1, "M": build_potential_outcome("M", {"X": 0})}).world[0][1].world
    (('X', '0'),)
    """
    world: Intervention = tuple(
        (variable, value if isinstance(value, Event) else to_state_label(value))
        for variable, value in sorted(interventions.items())
    )
    return Event(name, None if state is None else to_state_label(state), world)


def parse_numeric_value(name: str, value: object) -> float:
    """Return `value`, a state of the variable `name`, as a finite number. "true" is 1 and "false" is 0."""
    text = to_state_label(value)
    number = {"true": 1.0, "false": 0.0}.get(text.lower(), parse_finite_number(text))
    if number is None:
        raise InvalidParameterError(f'{name} cannot be "{text}". In a structural model every value is a finite number.')
    return number
