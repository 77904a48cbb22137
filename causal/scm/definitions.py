"""The validated equations and noise distributions of an SCM, built from text or from Python values."""

from collections.abc import Mapping
from itertools import combinations
from types import MappingProxyType
from typing import Any

from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError, format_suggestion
from causal.graphs.admg import Graph
from causal.scm.computation_graph import Circuit
from causal.scm.distributions import NoiseDistribution, build_distribution
from causal.scm.expressions import Expression, build_expression, format_symbol_name, iter_symbol_names
from causal.scm.parser import Statement, parse_statements

MAX_CONFOUNDED_PAIRS = 500_000


class EquationSystem:
    """An acyclic system of equations in which every symbol is defined.

    Attributes:
        equations: The right-hand side of each variable.
        noise: The distribution of each noise term.
        inputs: The variables and noise terms that each equation reads.
        graph: The ADMG over the variables. Two that share a noise term have a bidirected edge.
        rank: The index of each name in a topological order that starts with the noise.
    """

    def __init__(self, equations: Mapping[str, Expression], noise: Mapping[str, NoiseDistribution]) -> None:
        self.equations, self.noise = MappingProxyType(equations), MappingProxyType(noise)
        self.inputs = {name: tuple(dict.fromkeys(iter_symbol_names(side))) for name, side in equations.items()}
        self.graph = self._build_graph()
        self.rank = {name: index for index, name in enumerate([*sorted(noise), *self.graph.topological_order])}

    def _build_graph(self) -> Graph:
        noise_children: dict[str, list[str]] = {name: [] for name in self.noise}
        directed_edges = []
        for name, parents in self.inputs.items():
            for parent in parents:
                if parent in noise_children:
                    noise_children[parent].append(name)
                elif parent in self.equations:
                    directed_edges.append((parent, name))
                else:
                    raise InvalidDataError(
                        f'The equation of {name} uses "{parent}", which is not defined. Give it an equation, or '
                        f"declare it as noise, as in {format_symbol_name(parent)} ~ normal(0, 1)."
                        + format_suggestion(parent, [*self.noise, *self.equations])
                    )
        if sum(len(children) ** 2 // 2 for children in noise_children.values()) > MAX_CONFOUNDED_PAIRS:
            raise ResourceLimitError(
                f"More than {MAX_CONFOUNDED_PAIRS:,} pairs of equations share noise. Make that noise a variable."
            )
        bidirected_edges = [pair for children in noise_children.values() for pair in combinations(children, 2)]
        return Graph(nodes=self.equations, directed_edges=directed_edges, bidirected_edges=bidirected_edges)


def parse_definitions(equations: str | Mapping[str, Any], noise: Mapping[str, Any]) -> EquationSystem:
    """Return the system that `equations` and `noise` define. They are the arguments of `StructuralModel`."""
    if isinstance(equations, str):
        statements = list(parse_statements(equations))
    else:
        statements = [_parse_entry(name, "=", side) for name, side in equations.items()]
    statements += [_parse_entry(name, "~", str(distribution)) for name, distribution in noise.items()]
    first_definitions: dict[str, Statement] = {}
    for statement in statements:
        if not statement.name:
            raise InvalidDataError("A variable's name cannot be empty.")
        if (first := first_definitions.setdefault(statement.name, statement)) is not statement:
            lines = f", on lines {first.line} and {statement.line}" if first.line < statement.line else ""
            raise InvalidDataError(f"{statement.name} is defined twice{lines}. Keep one.")
    expressions = {s.name: build_expression(s.tree) for s in statements if not s.is_noise}
    if not expressions:
        raise InvalidDataError("The model has no equations. Write one for each variable, as in Y = 3*X + U.")
    return EquationSystem(expressions, {s.name: _evaluate_distribution(s) for s in statements if s.is_noise})


def _parse_entry(name: object, operator: str, right_side: Any) -> Statement:
    if not isinstance(right_side, str):
        return Statement(str(name), build_expression(right_side), False, 1)
    statement, *extra = parse_statements(f"{format_symbol_name(str(name))} {operator} {right_side}")
    if extra:
        raise InvalidDataError(f"The text for {name} also defines {extra[0].name}. Give each its own entry.")
    return statement


def _evaluate_distribution(statement: Statement) -> NoiseDistribution:
    family, *trees = statement.tree
    parameters = [build_expression(tree) for tree in trees]
    if names := [name for parameter in parameters for name in iter_symbol_names(parameter)]:
        raise InvalidDataError(
            f"The distribution of {statement.name} depends on {names[0]}, but its parameters must be numbers. Put the "
            "dependence in an equation: Y = X + 2*U with U ~ normal(0, 1), or Y = U < 0.3*X with U ~ uniform(0, 1)."
        )
    circuit = Circuit()
    nodes = [circuit.add_expression(parameter, {}) for parameter in parameters]
    try:
        values = circuit.evaluate_finite(nodes, {})
        return build_distribution(family, [float(values[node]) for node in nodes])
    except (InvalidDataError, InvalidParameterError) as error:
        raise InvalidDataError(f"The noise {statement.name}: {error}") from None
