"""A dataset whose graph and CPTs both come from pgmpy, as in the published ad analysis."""

from dataclasses import dataclass, fields, replace

from causal.graphs.admg import Graph
from causal.networks.protocol import InterventionalModel
from defendotron.models.backends import build_unsupported_error
from defendotron.models.sources import DataSource, ModelSource
from structure.discovery.library_input import check_complete_cases
from structure.parameters.pgmpy_estimation import fit_network_with_pgmpy


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _PgmpyDataSource(DataSource):
    def _build_model(self, graph: Graph) -> InterventionalModel:
        if graph.bidirected_edges:
            raise build_unsupported_error("a graph with hidden variables")
        check_complete_cases(self.counts, "pgmpy's parameter estimation")
        return fit_network_with_pgmpy(self.counts, graph, self.fit_options.pseudo_count)


def to_pgmpy_source(source: ModelSource) -> ModelSource:
    """Return a dataset with `pgmpy-hc` as its search and pgmpy's estimator for its CPTs. A model is unchanged."""
    if source.dataset is None:
        return source
    values = {field.name: getattr(source, field.name) for field in fields(source) if field.init}
    keywords = {name: value for name, value in source.keywords.items() if name not in ("alpha", "test")}
    return replace(_PgmpyDataSource(**values), keywords=keywords | {"learn": "pgmpy-hc"})
