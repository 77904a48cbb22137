"""The comparison of two engines over a list of queries, and the network that both are given."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from causal.exceptions import InvalidParameterError, ResourceLimitError, ZeroProbabilityEvidenceError
from causal.factors.factor import Array
from causal.formatting import format_count, format_list
from causal.graphs.admg import Graph
from causal.networks.bayesian_network import BayesianNetwork
from defendotron.analysis.cross_check.comparison import CheckReport, Comparison, shrink_counterexample
from defendotron.models.sources import ModelSource

ItemT = TypeVar("ItemT")

Engine = Callable[[Sequence[ItemT]], Array]
"""A function from a query, which is a sequence of removable items, to its numbers."""


@dataclass(frozen=True)
class QueryComparator(Generic[ItemT]):
    """Compares engines with `native`, and adds the results to `report`.

    Attributes:
        check: The name of the check.
        native: Our engine.
        tolerance: The largest difference that is rounding error.
        is_query: Whether a subsequence of a query is a query too.
        format_query: The text of a query, at one index of its flattened result.
        report: The report that is extended.
    """

    check: str
    native: Engine[ItemT]
    tolerance: float
    is_query: Callable[[Sequence[ItemT]], bool]
    format_query: Callable[[Sequence[ItemT], int], str]
    report: CheckReport

    def compare(self, subject: str, library: str, engine: Engine[ItemT], queries: Sequence[Sequence[ItemT]]) -> None:
        """Report the largest difference over `queries`, and the smallest query that shows a disagreement."""
        differences, limit_message = {}, ""
        for index, query in enumerate(queries):
            try:
                differences[index] = float(self._compute_differences(engine, query).max())
            except ResourceLimitError as error:
                limit_message = error.diagnostic.message
        if limit_message:
            skipped_count = f"{len(queries) - len(differences)} of {format_count(len(queries), 'query', 'queries')}"
            self.report.skipped[f"{self.check}: {subject} by {library}, in {skipped_count}"] = limit_message
        if not differences:
            return
        difference = max(differences.values())
        subject += f" ({len(differences)})" if len(queries) > 1 else ""
        comparison = Comparison(self.check, subject, library, difference, self.tolerance, difference <= self.tolerance)
        if not comparison.agrees:
            failing = min((queries[index] for index in differences if differences[index] > self.tolerance), key=len)
            comparison = replace(comparison, counterexample=self._describe_minimal_query(library, engine, failing))
        self.report.comparisons.append(comparison)

    def _compute_differences(self, engine: Engine[ItemT], query: Sequence[ItemT]) -> Array:
        """Return the absolute differences. A value that only one engine leaves undefined differs by infinity."""
        actual, expected = np.ravel(engine(query)), np.ravel(self.native(query))
        return np.where(np.isnan(actual) & np.isnan(expected), 0, np.nan_to_num(abs(actual - expected), nan=np.inf))

    def _describe_minimal_query(self, library: str, engine: Engine[ItemT], query: Sequence[ItemT]) -> str:
        def is_failing(items: Sequence[ItemT]) -> bool:
            with suppress(ResourceLimitError, ZeroProbabilityEvidenceError):
                return self.is_query(items) and bool(self._compute_differences(engine, items).max() > self.tolerance)
            return False

        query = shrink_counterexample(query, is_failing)
        index = int(self._compute_differences(engine, query).argmax())
        native_value, value = (np.ravel(compute(query))[index] for compute in (self.native, engine))
        return (
            f"{self.format_query(query, index)} is {native_value:.12g} in defendotron, and {value:.12g} in {library}."
        )


def build_complete_network(source: ModelSource, graph: Graph, notes: list[str]) -> BayesianNetwork:
    """Return the network of `source` under `graph`, with uniform rows in place of the empty ones of its CPTs."""
    model = source.fit_model(graph)
    if not isinstance(model, BayesianNetwork):
        raise InvalidParameterError(describe_latent_confounders(source))
    if names := model.empty_parent_configurations:
        notes.append(
            f"The libraries compute no bounds, so every engine is given uniform rows where the CPTs of "
            f"{format_list(names, max_items=5)} have no data."
        )
    return model.fill_empty_configurations()


def describe_latent_confounders(source: ModelSource) -> str:
    """Return the reason that the libraries cannot be given a semi-Markovian `source`."""
    return f"The graph of {source.name} has latent variables, and pgmpy and pyAgrum require a CPT for every variable."
