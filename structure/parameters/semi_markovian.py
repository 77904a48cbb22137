"""A semi-Markovian model backed by counts, which tabulates only the marginals that an estimand requires."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from weakref import WeakKeyDictionary

import numpy as np

from causal.bounds.interventional import SampleInfo
from causal.bounds.semi_markovian_model import SemiMarkovianModel
from causal.exceptions import InvalidDataError
from causal.factors.factor import Array, Factor
from causal.factors.variable import Variable
from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.identification.expressions import find_free_variables
from causal.identification.id_algorithm import factorize_observed
from causal.interval import RELATIVE_TOLERANCE
from causal.networks.bayesian_network import BayesianNetwork
from structure.parameters.maximum_likelihood import check_pseudo_count, fit_network
from structure.tables.contingency import Counts
from structure.tables.dataset import MISSING_CODE, Dataset

_BIN_RANGE_CACHE: "WeakKeyDictionary[Dataset, dict[str, Array]]" = WeakKeyDictionary()
_SPLIT_CACHE: "WeakKeyDictionary[Dataset, dict[str, tuple[Dataset, Array]]]" = WeakKeyDictionary()


def fit_semi_markovian(counts: Counts, graph: Graph, pseudo_count: float = 0.0) -> SemiMarkovianModel:
    """Return the model of a graph with bidirected edges. `pseudo_count` is added to every cell of each marginal."""
    check_pseudo_count(pseudo_count)
    sample_info = SampleInfo(float(counts.weights.sum()), is_resample=counts.weights is not counts.dataset.weights)
    return _build_model(counts, graph.project_latents(), pseudo_count, sample_info)


def _build_model(counts: Counts, graph: Graph, pseudo_count: float, sample_info: SampleInfo) -> SemiMarkovianModel:
    get_observed_network = cache(partial(_fit_observed_distribution, counts, graph, pseudo_count))

    def compute_marginal(names: Sequence[str]) -> Factor:
        complete_counts = counts.tabulate(names)
        if counts.incomplete_columns.isdisjoint(names):
            return (
                Factor(complete_counts.variables, complete_counts.values + pseudo_count)
                if pseudo_count
                else complete_counts
            )
        posterior = get_observed_network().compute_posterior(names)
        if posterior.upper is not None and np.max(posterior.unassigned_mass) > RELATIVE_TOLERANCE:
            incomplete = format_list(sorted(counts.incomplete_columns.intersection(names)))
            raise InvalidDataError(
                f"The missing values of {incomplete} cannot be imputed. {' '.join(posterior.diagnostics)}"
            )
        # The sample size is that of the complete cases, so imputation never overstates precision.
        return Factor(
            posterior.variables, posterior.lower / posterior.lower.sum() * max(complete_counts.values.sum(), 1)
        )

    @cache
    def split_bins(names: frozenset[str]) -> SemiMarkovianModel:
        refined = counts
        for name in sorted(names):
            dataset, upper_fraction = _split_bins(refined.dataset, name)
            refined = Counts(
                dataset, np.concatenate([refined.weights * (1 - upper_fraction), refined.weights * upper_fraction])
            )
        return _build_model(refined, graph, pseudo_count, sample_info)

    variables = {name: variable for name, variable in counts.dataset.variables.items() if name in graph}
    return SemiMarkovianModel(
        graph, variables, compute_marginal, sample_info, partial(_get_bin_ranges, counts.dataset), split_bins
    )


def _fit_observed_distribution(counts: Counts, graph: Graph, pseudo_count: float) -> BayesianNetwork:
    """Fit the observational distribution by EM, which, unlike complete-case analysis, is consistent under MAR."""
    nodes = frozenset(graph.nodes)
    conditionals = factorize_observed(graph, nodes, nodes)
    edges = [
        (parent, node)
        for node, conditional in conditionals.items()
        for parent in find_free_variables(conditional) - {node}
    ]
    return fit_network(counts, Graph(nodes=graph.nodes, directed_edges=edges), pseudo_count)


def _get_bin_ranges(dataset: Dataset, name: str) -> Array | None:
    """Return the minimum and maximum in each bin of a continuous column, or None for any other column."""
    if name not in dataset.continuous_columns or dataset.variables[name].cuts is None:
        return None
    cached = _BIN_RANGE_CACHE.setdefault(dataset, {})
    if name not in cached:
        values, codes = dataset.continuous_columns[name], dataset.codes[name]
        edges = np.clip([-np.inf, *(dataset.variables[name].cuts or ()), np.inf], np.nanmin(values), np.nanmax(values))
        bin_values = [values[codes == index] for index in range(len(edges) - 1)]
        cached[name] = np.array(
            [
                (in_bin.min(), in_bin.max()) if in_bin.size else edges[index : index + 2]
                for index, in_bin in enumerate(bin_values)
            ]
        )
    return cached[name]


def _split_bins(dataset: Dataset, name: str) -> tuple[Dataset, Array]:
    """Return each row twice, with `name` at the two ends of its bin, and the upper end's fraction of the weight."""
    cached = _SPLIT_CACHE.setdefault(dataset, {})
    if name not in cached:
        bin_ranges, bins = _get_bin_ranges(dataset, name), dataset.codes[name].astype(np.int32)
        assert bin_ranges is not None
        lower, upper = bin_ranges[bins].T
        upper_fraction = np.nan_to_num(
            (dataset.continuous_columns[name] - lower) / np.where(upper > lower, upper - lower, 1)
        )
        states = tuple(f"{state} ({end} end)" for state in dataset.variables[name].states for end in ("low", "high"))
        codes = {other: np.tile(values, 2) for other, values in dataset.codes.items()}
        codes[name] = np.where(codes[name] == MISSING_CODE, MISSING_CODE, np.concatenate([2 * bins, 2 * bins + 1]))
        refined = replace(
            dataset,
            variables={**dataset.variables, name: Variable(name, states)},
            codes=codes,
            weights=np.concatenate([dataset.weights * (1 - upper_fraction), dataset.weights * upper_fraction]),
            continuous_columns={
                other: np.tile(values, 2) for other, values in dataset.continuous_columns.items() if other != name
            },
        )
        cached[name] = refined, upper_fraction
    return cached[name]
