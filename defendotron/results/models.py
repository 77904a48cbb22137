"""The results of `show` and `simulate`."""

from collections.abc import Iterator, Mapping
from math import log10
from typing import TYPE_CHECKING, Any

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.formatting import format_assignment, format_count, format_list, format_number
from causal.graphs.admg import Edge
from causal.graphs.drawing import Drawing
from causal.syntax.identifiers import quote_name
from defendotron.rendering.blocks import Block, FigureBlock, PreformattedBlock, TableBlock
from defendotron.results.base import Result

if TYPE_CHECKING:
    import pandas as pd

_PREVIEW_ROW_COUNT = 5


class ModelSummary(Result):
    """The graph, the states and the size of a model.

    Attributes:
        nodes: The variables, including the latent ones.
        edges: The directed edges.
        undirected: The undirected edges of a learned CPDAG.
        confounded: The bidirected edges, which stand for latent confounders.
        hidden: The latent variables.
        states: The states of each discrete variable.
        factorization: The product of conditionals that equals the joint distribution, if there is one.
        parameters: The number of free parameters in the CPTs.
        joint_parameters: The number of free parameters in one full joint table.
        equations: The structural equations of an SCM.
        saved: The path that was written.
    """

    nodes: tuple[str, ...]
    edges: tuple[Edge, ...]
    undirected: tuple[Edge, ...]
    confounded: tuple[Edge, ...]
    hidden: tuple[str, ...]
    states: dict[str, tuple[str, ...]]
    factorization: str | None
    parameters: int | None
    joint_parameters: int | None
    equations: tuple[str, ...]
    saved: str | None
    _drawing: Drawing
    _description: str

    def render_blocks(self) -> Iterator[Block]:
        edges = self._drawing.edges
        graph_size = f"{format_count(len(self.nodes), 'variable')} and {format_count(len(edges), 'edge')}."
        yield f"{self._description} {graph_size}".strip()
        yield FigureBlock(self._drawing.to_svg)
        yield PreformattedBlock([f"{quote_name(edge.start)} {edge.edge_type} {quote_name(edge.end)}" for edge in edges])
        if self.undirected:
            yield "The data do not determine the direction of an undirected edge, marked --."
        if self.hidden:
            yield f"Latent (not measured): {format_list(self.hidden)}."
        if self.equations:
            yield PreformattedBlock(self.equations)
        if self.states:
            rows = [(name, format_list(states)) for name, states in self.states.items()]
            yield TableBlock(("variable", "states"), rows, "ll")
        if self.factorization:
            qualifier = ", in one DAG of the Markov equivalence class," if self.undirected else ""
            yield f"The joint distribution{qualifier} is {self.factorization}."
        if self.parameters is not None and (joint_count := self.joint_parameters) is not None:
            joint_size = f"{joint_count:,}" if joint_count < 10**15 else f"about 10^{log10(joint_count):.0f}"
            parameters = format_count(self.parameters, "free parameter")
            yield f"Its CPTs have {parameters}, where the full joint table would have {joint_size}."
        if self.saved:
            yield f"Saved to {self.saved}."


class SimulationResult(Result):
    """A sample from a model. `rows` is its size, and it is in the file `out` or else in `frame`.

    Attributes:
        columns: The observed variables.
        do: The value of each variable that was intervened on.
        randomized: The variables that were assigned uniformly at random.
        seed: The seed of the sampling.
        out: The path that was written.
    """

    columns: tuple[str, ...]
    do: Mapping[str, str]
    randomized: tuple[str, ...]
    seed: int
    out: str | None = None
    _frame: Any = None

    @property
    def frame(self) -> "pd.DataFrame":
        """The sampled rows. Raises InvalidParameterError if they were written to a file instead."""
        if self._frame is None:
            raise InvalidParameterError(
                f"The rows were written to {self.out}, and not kept. Leave out {format_parameter('out')} to get them."
            )
        return self._frame

    def render_blocks(self) -> Iterator[Block]:
        design = f", with do({format_assignment(self.do)})" if self.do else ""
        design += f", with {format_list(self.randomized)} assigned at random" if self.randomized else ""
        sample = f"{format_count(self.rows or 0, 'row')} of {format_list(self.columns)}"
        if self.out:
            yield f"Wrote {sample} to {self.out}{design}."
            return
        yield f"Drew {sample}{design}. Pass {format_parameter('out')} to save them. They begin:"
        preview = self.frame.head(_PREVIEW_ROW_COUNT).itertuples(index=False)
        rows = [[cell if isinstance(cell, str) else format_number(cell) for cell in row] for row in preview]
        yield TableBlock(self.columns, rows, "r" * len(self.columns))
