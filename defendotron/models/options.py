"""The public keywords that every function with a `source` accepts, and the fitting options built from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from causal.graphs.admg import Graph
from causal.syntax.graph_formats import GraphLike
from causal.syntax.identifiers import NamesLike
from structure.options import KnowledgeOptions, ReadKeywords, SearchOptions

Source = Any
"""A path, the name of a bundled example, a DataFrame, a pgmpy network, a structural model, or what `load` returned."""


class RoleOptions(TypedDict, total=False):
    covariates: NamesLike
    before: NamesLike
    after: NamesLike
    randomized: bool
    propensity: str | None
    estimator: str | None
    outcome_model: Any
    propensity_model: Any


class SourceOptions(ReadKeywords, SearchOptions, KnowledgeOptions, RoleOptions, total=False):
    graph: GraphLike | Graph | None
    hidden: NamesLike
    learn: str | None
    prior: float | None


@dataclass(frozen=True)
class FitOptions:
    """How a model is fitted to a dataset.

    Attributes:
        pseudo_count: The Dirichlet pseudo-count that is added to every CPT cell; the public keyword is `prior`.
        discovery_method: The structure learning method, or None for the default; the public keyword is `learn`.
        scheduler: The Dask scheduler on which models are fitted, or None for the local process.
    """

    pseudo_count: float = 0.0
    discovery_method: str | None = None
    scheduler: Any = None

    @staticmethod
    def from_keywords(keywords: Mapping[str, Any]) -> "FitOptions":
        """Return the options in the public `keywords`."""
        return FitOptions(keywords.get("prior", 0.0), keywords.get("learn"), keywords.get("scheduler"))


def select_options(options: Mapping[str, Any], group: Any) -> Any:
    """Return the items of `options` whose keys belong to the TypedDict `group`."""
    return {name: value for name, value in options.items() if name in group.__annotations__}
