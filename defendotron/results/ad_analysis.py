"""The result of `adbot`."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from causal.diagnostics import format_parameter
from causal.formatting import format_assignment, format_list, format_number
from causal.graphs.admg import Edge
from causal.interval import format_estimate
from defendotron.decisions.influence_diagram import Action
from defendotron.rendering.blocks import Block, TableBlock
from defendotron.rendering.numbers import Bounds
from defendotron.results.base import Result


@dataclass(frozen=True)
class ReplicatedValue:
    """An MEU with its action, or a VPI, beside the published value.

    `value`, `bounds` and `action` are native unless the backend is "pgmpy". The `pgmpy` fields are None without it.
    """

    question: str
    value: float | None
    bounds: Bounds | None
    action: Action | None
    published: float
    pgmpy: float | None = None
    pgmpy_bounds: Bounds | None = None
    pgmpy_action: Action | None = None

    def format_pgmpy_value(self) -> str:
        """Return pgmpy's value or bounds, or "" if it has neither."""
        return format_estimate(self.pgmpy, self.pgmpy_bounds) if self.pgmpy is not None or self.pgmpy_bounds else ""

    def format_actions(self) -> str:
        """Return `action`, and `pgmpy_action` if that differs."""
        text = format_assignment(self.action or {})
        if self.pgmpy_action in (None, self.action):
            return text
        return f"{text} (pgmpy: {format_assignment(self.pgmpy_action or {})})".strip()


@dataclass(frozen=True)
class _LibraryComparison:
    """A library's search result, compared with the native or the specified graph.

    Attributes:
        version: The version of the library.
        edges: The edges that the library found.
        missing_edges: The edges of the other graph that the library's lacks.
        extra_edges: The edges that only the library's graph has.
        notes: The diagnostics of the search.
    """

    version: str
    edges: tuple[Edge, ...] = ()
    missing_edges: tuple[str, ...] = ()
    extra_edges: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def describe_difference(self) -> str:
        differences = {"lacks": self.missing_edges, "adds": self.extra_edges}
        return ", and ".join(f"{verb} {format_list(edges)}" for verb, edges in differences.items() if edges)


@dataclass(frozen=True)
class GraphComparison(_LibraryComparison):
    """The DAG of pgmpy's HillClimbSearch. The differences are those of the CPDAGs.

    Attributes:
        same_graph: Whether the two graphs are Markov equivalent, or None if the search did not run.
        bic: The BIC of pgmpy's DAG.
        native_bic: The BIC of the native DAG, if a score-based search found it.
    """

    same_graph: bool | None = None
    bic: float | None = None
    native_bic: float | None = None

    def describe(self, reference: str) -> str:
        """Return the comparison with the graph that `reference` names, or "" if the search did not run."""
        if self.same_graph is None:
            return ""
        if self.same_graph:
            return f"pgmpy's HillClimbSearch finds a DAG that is Markov equivalent to {reference}."
        text = f"pgmpy's HillClimbSearch differs from {reference}: its CPDAG {self.describe_difference()}."
        if self.bic is None or self.native_bic is None:
            return text
        return f"{text} Its BIC is {self.bic:,.2f}, against {self.native_bic:,.2f}; higher is better."


@dataclass(frozen=True)
class SkeletonComparison(_LibraryComparison):
    """The skeleton of causal-learn's PC. `same_skeleton` is None if the search did not run."""

    same_skeleton: bool | None = None

    def describe(self, reference: str) -> str:
        """Return the comparison with the graph that `reference` names, or "" if the search did not run."""
        if self.same_skeleton is None:
            return ""
        if self.same_skeleton:
            return f"causal-learn's PC finds the skeleton of {reference}."
        return f"causal-learn's PC differs from {reference}: its skeleton {self.describe_difference()}."


class AdAnalysis(Result):
    """The replication of the published ad analysis.

    Attributes:
        stand_in: Whether the source is the bundled synthetic log.
        backend: "both", "pgmpy" or "native".
        answers: The five replicated values.
        edges: The directed edges of the graph that was used.
        hill_climbing_agrees: Whether the native hill climbing finds a Markov equivalent graph, or None if it did not
            run.
        libraries: The comparison for "pgmpy" and, on a table, for "causal-learn". Empty for the native backend.
        downstream: The variables with a published VPI that are descendants of the ads.
        unsettled: The undirected edges on whose orientation the result depends.
    """

    stand_in: bool
    backend: str
    answers: tuple[ReplicatedValue, ...]
    edges: tuple[Edge, ...]
    hill_climbing_agrees: bool | None
    libraries: Mapping[str, GraphComparison | SkeletonComparison] = field(default_factory=dict)
    downstream: tuple[str, ...]
    unsettled: tuple[Edge, ...] = ()
    _is_graph_specified: bool = False

    def render_blocks(self) -> Iterator[Block]:
        columns = {
            "query": [answer.question for answer in self.answers],
            "published": [format_number(answer.published) for answer in self.answers],
        }
        if self.backend != "pgmpy":
            columns["native"] = [format_estimate(answer.value, answer.bounds) for answer in self.answers]
        if self.backend != "native":
            columns["pgmpy"] = [answer.format_pgmpy_value() for answer in self.answers]
        columns["action"] = [answer.format_actions() for answer in self.answers]
        yield TableBlock(tuple(columns), list(zip(*columns.values(), strict=True)), f"l{'r' * (len(columns) - 2)}l")
        yield (
            "MEU is the maximum expected utility over the ads. VPI is the value of perfect information: the expected "
            "increase in the MEU from observing a variable first."
        )
        if self.stand_in:
            yield (
                "The original log is not public. This is a stand-in calibrated to the published numbers, so its "
                "agreement with them tests the software and is no evidence for them. Pass your own FILE to test those."
            )
        reference = "the specified graph" if self._is_graph_specified else "the native graph"
        if self.libraries:
            fitting = "" if self.rows is None else "its estimator fits the CPTs and "
            yield f"In pgmpy's column, {fitting}its VariableElimination computes the posteriors."
        for comparison in self.libraries.values():
            yield " ".join([comparison.describe(reference), *comparison.notes])
        if self.hill_climbing_agrees is not None and not self.libraries:
            other_graph = f"another graph: see it with learn and {format_parameter('method', 'hc')}"
            graph = "a Markov equivalent graph" if self.hill_climbing_agrees else other_graph
            yield f"The native hill climbing finds {graph}. The published analysis used pgmpy's, which may differ."
        if self.downstream:
            graph = "pgmpy's graph" if self.backend == "pgmpy" and not self._is_graph_specified else reference
            yield f"In {graph} the ads cause {format_list(self.downstream)}, whose VPI is therefore not a price."
