"""The public structural causal model (SCM), and its linear variant over vectors.

One assignment of the exogenous noise determines every variable, in the factual world and under every intervention. So
an SCM determines counterfactuals, which CPTs can only bound.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from causal.exceptions import InvalidParameterError, ResourceLimitError, check_known
from causal.factors.factor import Array
from causal.formatting import format_list, format_number
from causal.graphs.admg import Graph
from causal.networks.bayesian_network import BayesianNetwork
from causal.scm.compilation import NetworkCompiler
from causal.scm.definitions import parse_definitions
from causal.scm.discretization import discretize_noise
from causal.scm.distributions import Normal
from causal.scm.expressions import Tree, format_expression, format_symbol_name
from causal.scm.parallel_worlds import ParallelWorlds, parse_numeric_value
from causal.syntax.identifiers import AssignmentLike, parse_assignment

MAX_EXPONENT = 1000


class StructuralModel:
    """A structural causal model: independent noise terms, and an equation for each variable.

    Every function accepts one as its `source`, and `str(model)` is its `.scm` text.

    Args:
        equations: `.scm` text, or a dict from each variable to its right-hand side: text, a number or a sympy
            expression.
        noise: A dict from each noise term to its distribution as text, such as `"normal(0, 1)"`.

    Attributes:
        equations: The right-hand side of each variable, as a sympy expression.
        noise: The distribution of each noise term.
        graph: The causal graph. Two variables that share a noise term have a bidirected edge.

    Raises:
        InvalidParameterError: The text has a syntax error.
        InvalidDataError: A name is undefined or defined twice, a distribution is invalid, an operation on constants is
            undefined, or the equations have a cycle.
        ResourceLimitError: The text, an expression or an exponent exceeds its limit.

    >>> StructuralModel({"X": "U", "Y": "2*X + V"}, noise={"U": "normal(0, 1)", "V": "uniform(-9, 9)"}).graph
    Graph('X -> Y')
    """

    def __init__(self, equations: str | Mapping[str, Any], noise: Mapping[str, Any] | None = None) -> None:
        self.system = system = parse_definitions(equations, noise or {})
        self.equations, self.noise, self.inputs, self.graph = (
            system.equations,
            system.noise,
            system.inputs,
            system.graph,
        )
        self._check_constants()

    @staticmethod
    def from_embeddings(names: Sequence[str], weights: Any, embeddings: Any) -> "VectorModel":
        """Build a linear SCM whose variables are vectors. Its noise is the residual of `embeddings` under `weights`.

        Args:
            names: The names of the variables.
            weights: A square, acyclic matrix. `weights[i][j]` is the direct effect of variable i on variable j.
            embeddings: A matrix with the observed vector of each variable as a row.

        Returns:
            A `VectorModel`, whose `step` applies interventions.

        Raises:
            InvalidParameterError: A name is repeated, or a matrix has the wrong shape or an entry that is not finite.
            InvalidDataError: `weights` has a cycle.
        """
        return VectorModel(names, weights, embeddings)

    def do(self, settings: AssignmentLike) -> "StructuralModel":
        """Replace the equations of some variables with constants.

        Args:
            settings: The interventions, as a dict or as text such as `"X=3, Z=0"`.

        Returns:
            The intervened model. This one is unchanged.

        Raises:
            InvalidParameterError: A name is not a variable, or a value is not a finite number.
        """
        return StructuralModel({**self.equations, **self._parse_interventions(settings, "do")}, self.noise)

    @cached_property
    def continuous_variables(self) -> frozenset[str]:
        """The variables that can take a continuum of values."""
        worlds, nodes = self._factual_world
        return frozenset(name for name, node in nodes.items() if node in worlds.continuous_nodes)

    @cached_property
    def is_discrete(self) -> bool:
        """Whether every variable has finitely many values and an exact CPT."""
        worlds, nodes = self._factual_world
        try:
            return discretize_noise(worlds, nodes.values()) is not None
        except ResourceLimitError:
            return False

    def is_continuous(self, name: str) -> bool:
        """Return whether the variable or noise term `name` is continuous."""
        worlds = ParallelWorlds(self.system)
        return worlds.add_variable(name) in worlds.continuous_nodes

    def compile_network(self) -> BayesianNetwork:
        """Return the equivalent Bayesian network. Noise terms are roots, and a wide equation has auxiliary nodes."""
        return self._compiled_network

    def draw_samples(
        self, size: int, rng: np.random.Generator, do: Mapping[str, Any] | None = None
    ) -> dict[str, Array]:
        """Return `size` samples of each variable. `do` maps a variable to one value, or to an array of `size`."""
        noise = {name: self.noise[name].draw_samples(size, rng) for name in sorted(self.noise)}
        return self.solve_equations(noise, do or {}, size)

    def solve_equations(self, noise: Mapping[str, Any], do: Mapping[str, Any], size: int) -> dict[str, Array]:
        """Return the `size` values of each variable that the arrays in `noise` determine under `do`."""
        worlds = ParallelWorlds(self.system)
        columns = {name: worlds.add_source("column", name, is_continuous=True) for name in do if np.ndim(do[name])}
        world = tuple((name, columns[name] if name in columns else str(value)) for name, value in do.items())
        nodes = {name: worlds.add_variable(name, world) for name in self.equations}
        known = {node: noise[worlds.nodes[node].label] for node in worlds.find_noise_ancestors(nodes.values())}
        known |= {node: np.asarray(do[name], float) for name, node in columns.items()}
        values = worlds.evaluate_finite(nodes.values(), known)
        return {name: np.full(size, values[node]) for name, node in nodes.items()}

    def build_twin_graph(self, settings: AssignmentLike) -> Graph:
        """Return the twin network for the interventions `settings`. Noise is latent, and non-descendants are shared.

        >>> StructuralModel("U ~ bernoulli(0.5); X = U; Y = X and U").build_twin_graph("X=0").children("U")
        ('X', 'Y', 'Y[X=0]')
        """
        interventions = self._parse_interventions(settings, "twin")
        subscript = ", ".join(f"{name}={format_number(value)}" for name, value in interventions.items())
        affected = self.graph.descendants(interventions).union(interventions)
        twins = {name: f"{name}[{subscript}]" for name in self.equations if name in affected}
        if collisions := [name for name in twins.values() if name in self.system.rank]:
            raise InvalidParameterError(
                f"The twin network needs the name {collisions[0]}, which is taken. Rename that variable."
            )
        edges = [(parent, name) for name, parents in self.inputs.items() for parent in parents]
        edges += [(twins.get(a, a), twins[b]) for a, b in edges if b in twins and b not in interventions]
        return Graph(nodes=[*self.noise, *self.equations, *twins.values()], directed_edges=edges, latent=self.noise)

    def _parse_interventions(self, settings: AssignmentLike, parameter: str) -> dict[str, float]:
        assignment = parse_assignment(settings, parameter)
        check_known(assignment, self.equations)
        return {name: parse_numeric_value(name, value) for name, value in assignment.items()}

    def _check_constants(self) -> None:
        worlds, nodes = self._factual_world
        for operation, operands, _ in worlds.nodes:
            if operation == "**" and abs(exponent := worlds.constants.get(operands[1], 0)) > MAX_EXPONENT:
                raise ResourceLimitError(
                    f"An equation has the exponent {format_number(exponent)}; the limit is {MAX_EXPONENT:,}."
                )
        worlds.evaluate_finite([node for node in nodes.values() if node in worlds.constants], {})

    @cached_property
    def _factual_world(self) -> tuple[ParallelWorlds, dict[str, int]]:
        """The circuit without interventions, and a distinct node for each variable."""
        worlds = ParallelWorlds(self.system)
        nodes = {name: worlds.add_variable(name) for name in self.graph.topological_order}
        return worlds, {
            name: worlds.add_constant_variable(name, node) if node in worlds.constants else node
            for name, node in nodes.items()
        }

    @cached_property
    def _compiled_network(self) -> BayesianNetwork:
        worlds, nodes = self._factual_world
        noise = discretize_noise(worlds, nodes.values())
        if noise is None:
            names = format_list([name for name in nodes if name in self.continuous_variables], max_items=5)
            raise InvalidParameterError(
                "This needs a CPT for each variable, and the model has continuous "
                + (f"variables ({names})" if self.continuous_variables else "noise that is not only thresholded")
                + ". Use ask, effect or mediate, or sample a table with simulate and work from that."
            )
        compiler = NetworkCompiler(worlds, set(nodes.values()), noise, variable_nodes=set(nodes.values()))
        for node in nodes.values():
            compiler.check_defined(node)
        return compiler.network

    def __str__(self) -> str:
        lines = [f"{format_symbol_name(name)} ~ {distribution}\n" for name, distribution in self.noise.items()]
        lines += [f"{format_symbol_name(name)} = {format_expression(side)}\n" for name, side in self.equations.items()]
        return "".join(lines)

    def __repr__(self) -> str:
        return f"StructuralModel({'; '.join(str(self).splitlines())!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return StructuralModel, (str(self),)


class StepResult(NamedTuple):
    """`state` is the norm of each variable's vector, or the scalar it was set to. `embeddings` has the vectors."""

    state: dict[str, float]
    embeddings: Array


class VectorModel:
    """A linear SCM over vectors: each embedding is a weighted sum of its parents' embeddings, plus noise.

    All coordinates obey the equations of `model`, so each is one unit. The rows of `embeddings` are the evidence, and
    `noise` holds their residuals, which interventions leave unchanged.

    >>> vectors = StructuralModel.from_embeddings(["spend", "clicks"], [[0, 2], [0, 0]], [[3, 4], [7, 8]])
    >>> vectors.step({"spend": 10}).embeddings.tolist()
    [[6.0, 8.0], [13.0, 16.0]]
    """

    def __init__(self, names: Sequence[str], weights: Any, embeddings: Any) -> None:
        self.names = tuple(map(str, names))
        variable_count = len(self.names)
        if len(set(self.names)) < variable_count:
            raise InvalidParameterError("Two variables have the same name. The names must be distinct.")
        self.weights = _validate_array(weights, "weights", (variable_count, variable_count))
        self.embeddings = _validate_array(embeddings, "embeddings", (variable_count, None))
        noise_names = build_noise_names(self.names)
        equations = {
            name: build_linear_tree(dict(zip(self.names, column, strict=True)), noise_names[name])
            for name, column in zip(self.names, self.weights.T, strict=True)
        }
        self.model = StructuralModel(equations, dict.fromkeys(noise_names.values(), Normal(0, 1)))
        self.noise = dict(zip(noise_names.values(), self.embeddings - self.weights.T @ self.embeddings, strict=True))

    def step(self, interventions: Mapping[str, Any] | None = None) -> StepResult:
        """Intervene on some variables, and propagate the change to their descendants.

        Args:
            interventions: A value for each intervened variable. A vector replaces the embedding, and a scalar sets its
                norm and keeps its direction.

        Returns:
            The pair `(state, embeddings)`: the norm of each vector by name, and the new vectors as rows.

        Raises:
            InvalidParameterError: A name is unknown, a value has the wrong shape, or a zero vector is given a norm.
        """
        interventions = dict(interventions or {})
        check_known(interventions, self.names)
        do = {name: self._to_vector(name, value) for name, value in interventions.items()}
        vectors = self.model.solve_equations(self.noise, do, self.embeddings.shape[1])
        state = {name: float(np.linalg.norm(vector)) for name, vector in vectors.items()}
        state |= {name: float(value) for name, value in interventions.items() if not np.ndim(value)}
        return StepResult(state, np.array([vectors[name] for name in self.names]))

    def _to_vector(self, name: str, value: Any) -> Array:
        current = self.embeddings[self.names.index(name)]
        if np.ndim(value):
            return _validate_array(value, f"value of {name}", current.shape)
        new_norm, current_norm = _validate_array(value, f"value of {name}", ()), np.linalg.norm(current)
        if new_norm and not current_norm:
            raise InvalidParameterError(f"The embedding of {name} is zero, so it has no direction. Pass a vector.")
        return np.asarray(current * new_norm / (current_norm or 1))

    def __repr__(self) -> str:
        return f"<VectorModel of {self.embeddings.shape[1]} dimensions: {self.model.graph}>"


def build_noise_names(names: Sequence[str]) -> dict[str, str]:
    """Return a name for the noise term of each of `names`, distinct from all of `names`."""
    prefix = "U_"
    while not {prefix + name for name in names}.isdisjoint(names):
        prefix = "U" + prefix
    return {name: prefix + name for name in names}


def build_linear_tree(coefficients: Mapping[str, float], *addends: Tree) -> Tree:
    """Return the sum of each name times its nonzero coefficient, plus `addends`, which are names or numbers."""
    terms = [*(("*", float(weight), name) for name, weight in coefficients.items() if weight), *addends]
    return ("+", *terms) if len(terms) > 1 else terms[0]


def _validate_array(values: Any, description: str, shape: tuple[int | None, ...]) -> Array:
    """Return `values` as a finite array of `shape`, in which None is any positive length."""
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise InvalidParameterError(f"The {description} must be numbers, in rows of equal length.") from None
    if array.ndim != len(shape) or any(n not in (None, m) or not m for n, m in zip(shape, array.shape, strict=True)):
        expected_shape = " by ".join("any" if n is None else str(n) for n in shape)
        raise InvalidParameterError(f"The {description} must have the shape {expected_shape}, not {array.shape}.")
    if not np.isfinite(array).all():
        raise InvalidParameterError(f"The {description} must be finite numbers, with no NaN.")
    return array
