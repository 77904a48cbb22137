"""The source of the purely graphical commands, which also accept a bare graph."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple, TypeVar

from causal.exceptions import InvalidParameterError, check_known
from causal.graphs.admg import Graph
from causal.syntax.identifiers import NamesLike, parse_names
from defendotron.api.sources import open_graph_or_source
from defendotron.models.candidate_graphs import CandidateGraphs
from defendotron.models.options import Source
from defendotron.models.sources import ModelSource
from defendotron.results.base import Result

ResultT = TypeVar("ResultT", bound=Result)


class GraphSource(NamedTuple):
    """A specified graph, or a source whose graph is learned. `model` is None for a bare graph."""

    specified_graph: Graph | None
    model: ModelSource | None

    @staticmethod
    def from_source(
        source: Source, options: Mapping[str, Any], required_names: Iterable[str], allow_conditioned: bool = False
    ) -> "GraphSource":
        """Return the graph or the loaded source, in which the variables in `required_names` must exist.

        With `allow_conditioned`, a bare graph may have selected or adjusted nodes.
        """
        required_names = tuple(required_names)
        opened = open_graph_or_source(source, options, required_names, allow_conditioned)
        if isinstance(opened, ModelSource):
            return GraphSource(opened.specified_graph, opened)
        check_known(required_names, opened.nodes)
        return GraphSource(opened, None)

    def check_unconditioned(self, names: Iterable[str]) -> None:
        """Raise InvalidParameterError if the graph marks one of `names` as selected or adjusted."""
        graph = self.specified_graph
        if graph and (conditioned := graph.conditioned.intersection(names)):
            name = min(conditioned)
            raise InvalidParameterError(
                f"{name} is marked as {'selected' if name in graph.selected else 'adjusted'}, so it is conditioned on "
                "and can be neither x nor y. Remove the mark."
            )

    def find_candidate_graphs(self, treatments: Sequence[str] = (), outcomes: Sequence[str] = ()) -> CandidateGraphs:
        """Return the specified graph, or the learned DAGs for the effect of `treatments` on `outcomes`."""
        if self.model is None:
            assert self.specified_graph is not None
            return CandidateGraphs((self.specified_graph,))
        # A specified graph is checked against the background knowledge; the outcomes' values are irrelevant.
        return self.model.find_candidate_graphs(treatments, outcomes if self.specified_graph is None else ())

    def attach_provenance(self, result: ResultT, candidates: CandidateGraphs) -> ResultT:
        """Return `result` with the assumptions of `candidates`, and with the row count if the source is a dataset."""
        result = replace(result, notes=(*result.notes, *candidates.notes))
        return self.model.attach_provenance(result) if self.model else result


def parse_node_names(names: NamesLike) -> tuple[str, ...]:
    """Return the names in a text or a list. A number names the column whose header is that number."""
    return parse_names([str(names)] if isinstance(names, Real) else names)
