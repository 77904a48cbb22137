"""Selection of the estimator for one effect under one graph.

Covariate adjustment is preferred, because it requires least of the data. Without an adjustment set, the effect comes
from the ID algorithm's formula or from bounds, unless the user assumes linearity or monotonicity.
"""

from collections.abc import Collection, Iterator
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from causal.diagnostics import format_parameter
from causal.exceptions import NotIdentifiableError
from causal.formatting import format_list
from causal.graphs.adjustment import find_causal_nodes, find_minimal_adjustment_sets, is_adjustment_set
from causal.graphs.admg import Graph
from causal.graphs.d_separation import is_d_separated
from causal.graphs.frontdoor import find_frontdoor_sets, is_frontdoor_set
from causal.graphs.instruments import find_instruments
from causal.identification.id_algorithm import IdentificationQuery, is_identifiable
from structure.effects.estimand import Contrast
from structure.tables.contingency import Counts
from structure.tables.dataset import Dataset


class Method(StrEnum):
    """An estimator. The values are those of the result field `method`."""

    NO_PATH = "no causal path"
    MODEL = "the model itself"
    ADJUSTMENT = "adjustment formula"
    DOUBLY_ROBUST = "doubly robust"
    REGRESSION = "regression"
    LINEAR_REGRESSION = "linear regression"
    FITTED = "fitted tables"
    FORMULA = "identified formula"
    BOUNDS = "bounds"
    FRONT_DOOR = "front door"
    LINEAR_FRONT_DOOR = "linear front door"
    INSTRUMENT = "instrumental variable"
    COMPLIERS = "effect on compliers"


ADJUSTMENT_METHODS = (Method.ADJUSTMENT, Method.DOUBLY_ROBUST, Method.REGRESSION, Method.LINEAR_REGRESSION)
"""The methods that adjust for covariates on the rows, without fitting a network."""

ASSUMPTION_METHODS = (Method.LINEAR_FRONT_DOOR, Method.INSTRUMENT, Method.COMPLIERS)
"""The methods that identify a confounded effect by assuming linearity or monotonicity."""


class EstimationStrategy(NamedTuple):
    """An estimator and its inputs.

    Attributes:
        method: The estimator.
        adjustment_set: The covariates, or None if the graph has no adjustment set and the method takes none.
        auxiliary_variables: The instruments or mediators. With `graph`, the continuous variables projected out of it.
        graph: The graph to fit, for the plug-in estimator.
    """

    method: Method
    adjustment_set: tuple[str, ...] | None = None
    auxiliary_variables: tuple[str, ...] = ()
    graph: Graph | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that an estimator without `graph` uses besides those of the contrast."""
        return *(self.adjustment_set or ()), *self.auxiliary_variables


def select_strategy(counts: Counts, graph: Graph, contrast: Contrast, assume: str | None = None) -> EstimationStrategy:
    """Return the preferred strategy for `contrast`. `assume` is "linear", "monotone" or None."""
    dataset, graph = counts.dataset, graph.project_latents()
    if contrast.outcome.name not in graph.descendants(contrast.treatment):
        return EstimationStrategy(Method.NO_PATH)
    adjustment_set = _select_adjustment_set(counts, graph, contrast)
    if adjustment_set is not None:
        return select_adjustment_strategy(counts, contrast, adjustment_set, assume)
    if assume:
        if strategy := next(iter_assumption_strategies(graph, contrast, assume, dataset.continuous_columns), None):
            return strategy
        if is_continuous_contrast(dataset, contrast) or not _is_effect_identifiable(graph, contrast):
            raise build_assumption_error(contrast, assume)
    return _select_confounded_strategy(dataset, graph, contrast)


def select_adjustment_strategy(
    counts: Counts, contrast: Contrast, adjustment_set: tuple[str, ...], assume: str | None
) -> EstimationStrategy:
    """Return the strategy that adjusts for `adjustment_set`."""
    if assume == "linear":
        return EstimationStrategy(Method.LINEAR_REGRESSION, adjustment_set)
    if is_continuous_contrast(counts.dataset, contrast):
        return EstimationStrategy(Method.REGRESSION, adjustment_set)
    is_discrete = counts.dataset.continuous_columns.keys().isdisjoint(adjustment_set)
    return EstimationStrategy(Method.ADJUSTMENT if is_discrete else Method.DOUBLY_ROBUST, adjustment_set)


def is_continuous_contrast(dataset: Dataset, contrast: Contrast) -> bool:
    """Return whether `contrast` compares two values of a continuous treatment, as opposed to two states or bins."""
    name = contrast.treatment
    return name in dataset.continuous_columns and not set(contrast.levels) <= set(dataset.variables[name].states)


def iter_subgroup_adjustment_sets(
    graph: Graph, contrast: Contrast, continuous_names: Collection[str] = ()
) -> Iterator[tuple[str, ...]]:
    """Yield minimal adjustment sets that are valid conditional on the subgroup of `contrast`.

    Conditioning on the subgroup can open or block a path. A subgroup variable in `continuous_names` still varies
    within its bin, so it stays in the set if it is required.
    """
    treatment, outcome, subgroup = contrast.treatment, contrast.outcome.name, frozenset(contrast.subgroup)
    if not subgroup:
        yield from (tuple(sorted(nodes)) for nodes in find_minimal_adjustment_sets(graph, treatment, outcome))
        return
    ancestors = graph.ancestors([treatment, outcome, *subgroup])
    nodes = ancestors - graph.descendants(treatment) - graph.latent - {treatment} | subgroup
    if is_adjustment_set(graph, treatment, outcome, nodes):
        for name in sorted(nodes - subgroup, key=lambda name: (name in graph.parents(treatment), name)):
            if is_adjustment_set(graph, treatment, outcome, nodes - {name}):
                nodes -= {name}
        redundant = {
            name
            for name in subgroup
            if name not in continuous_names or is_adjustment_set(graph, treatment, outcome, nodes - {name})
        }
        yield tuple(sorted(nodes - redundant))


def iter_assumption_strategies(
    graph: Graph, contrast: Contrast, assume: str, continuous_names: Collection[str] = ()
) -> Iterator[EstimationStrategy]:
    """Yield the front-door and instrumental-variable strategies that the assumption `assume` permits."""
    treatment, outcome, subgroup = contrast.treatment, contrast.outcome.name, frozenset(contrast.subgroup)
    if assume == "linear":
        yield from islice(_iter_frontdoor_strategies(graph, contrast, continuous_names), 1)
    backdoor_graph, constants = graph.remove_outgoing_edges(treatment), subgroup.difference(continuous_names)
    instruments = [
        (name, tuple(sorted((conditioning_set | subgroup) - constants)))
        for name, conditioning_set in find_instruments(graph, treatment, outcome)
        if name not in subgroup and is_d_separated(backdoor_graph, name, outcome, conditioning_set | subgroup)
    ]
    if not instruments:
        return
    first_instrument, adjustment_set = instruments[0]
    if assume == "monotone":
        yield EstimationStrategy(Method.COMPLIERS, adjustment_set, (first_instrument,))
    else:
        names = tuple(name for name, required_set in instruments if required_set == adjustment_set)
        yield EstimationStrategy(Method.INSTRUMENT, adjustment_set, names)


def build_assumption_error(contrast: Contrast, assume: str) -> NotIdentifiableError:
    """Return the error for an assumption that identifies nothing in the graph."""
    treatment, outcome = contrast.treatment, contrast.outcome.name
    requirement = "an instrument or a front-door set" if assume == "linear" else "an instrument"
    return NotIdentifiableError(
        f"{format_parameter('assume', assume)} requires {requirement}, and the graph has none for {treatment} and "
        f"{outcome}. An instrument causes {treatment}, and affects {outcome} by no other path. Omit "
        f"{format_parameter('assume')}, or measure one."
    )


def _select_adjustment_set(counts: Counts, graph: Graph, contrast: Contrast) -> tuple[str, ...] | None:
    """Return an adjustment set, if possible without continuous columns and columns with missing values."""
    continuous_columns, query_names = counts.dataset.continuous_columns, set(contrast.names)
    incomplete, continuous = counts.incomplete_columns - query_names, continuous_columns.keys() - query_names
    for excluded in dict.fromkeys(map(frozenset, (incomplete | continuous, continuous, incomplete, ()))):
        restricted_graph = graph.replace(latent=excluded.intersection(graph.nodes)) if excluded else graph
        adjustment_set = next(iter_subgroup_adjustment_sets(restricted_graph, contrast, continuous_columns), None)
        if adjustment_set is not None:
            return adjustment_set
    return None


def _select_confounded_strategy(dataset: Dataset, graph: Graph, contrast: Contrast) -> EstimationStrategy:
    treatment, outcome = contrast.treatment, contrast.outcome.name
    if is_continuous_contrast(dataset, contrast):
        raise NotIdentifiableError(
            f"{treatment} is continuous and shares a hidden cause with {outcome}, so the effect of one value against "
            "another is not identified. With an instrument or a front-door set in the graph, pass "
            f"{format_parameter('assume', 'linear')}. For bounds, compare two of its bins: "
            f"{format_list(dataset.variables[treatment].states)}."
        )
    graph = graph.subgraph(graph.ancestors(contrast.names).union(contrast.names))
    projection = _project_continuous_variables(dataset, graph, contrast)
    frontdoor = next(_iter_frontdoor_strategies(graph, contrast, dataset.continuous_columns), None)
    if frontdoor and not dataset.continuous_columns.keys().isdisjoint(frontdoor.names):
        return frontdoor._replace(method=Method.FRONT_DOOR)
    method = Method.FORMULA if _is_effect_identifiable(projection, contrast) else Method.BOUNDS
    projected_out = tuple(name for name in graph.nodes if name not in projection)
    return EstimationStrategy(method, auxiliary_variables=projected_out, graph=projection)


def _is_effect_identifiable(graph: Graph, contrast: Contrast) -> bool:
    treatments, outcomes = frozenset([contrast.treatment]), frozenset([contrast.outcome.name])
    return is_identifiable(IdentificationQuery(graph, outcomes, treatments, frozenset(contrast.subgroup)))


def _project_continuous_variables(dataset: Dataset, graph: Graph, contrast: Contrast) -> Graph:
    """Treat continuous variables as latent, since a bin blocks no path. A root with one neighbour is on no path."""
    continuous = [name for name in graph.nodes if name in dataset.continuous_columns and name not in contrast.names]
    latent = [name for name in continuous if graph.parents(name) or len(graph.children(name) + graph.spouses(name)) > 1]
    return graph.replace(latent=latent).project_latents()


def _iter_frontdoor_strategies(
    graph: Graph, contrast: Contrast, continuous_names: Collection[str]
) -> Iterator[EstimationStrategy]:
    """Yield front-door sets, first without covariates, and then given every pre-treatment ancestor of the outcome."""
    treatment, outcome, subgroup = contrast.treatment, contrast.outcome.name, frozenset(contrast.subgroup)
    if treatment in graph.parents(outcome):
        return
    causal_nodes = find_causal_nodes(graph, treatment, outcome)
    pre_treatment = graph.ancestors(outcome) - graph.descendants(treatment) - {treatment}
    cut_sets = [causal_nodes.intersection(graph.children(treatment)), causal_nodes.intersection(graph.parents(outcome))]
    for covariates in (subgroup, subgroup | pre_treatment):
        for mediators in [*islice(find_frontdoor_sets(graph, treatment, outcome), 1), *cut_sets]:
            if is_frontdoor_set(graph, treatment, outcome, mediators, covariates):
                adjustment_set = tuple(sorted(covariates - subgroup.difference(continuous_names)))
                yield EstimationStrategy(Method.LINEAR_FRONT_DOOR, adjustment_set, tuple(sorted(mediators)))
