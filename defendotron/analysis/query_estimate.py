"""The records that the query algorithms return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from causal.factors.factor import Array
from causal.graphs.admg import Edge
from causal.inference.exact import InferenceQuery
from causal.interval import Interval, aggregate_over_graphs
from causal.networks.protocol import CausalModel
from structure.tables.dataset import PreprocessingReport

SCALAR_LABEL = ""
"""The label of the only cell of a probability or an expectation, as opposed to a distribution."""


@dataclass(frozen=True)
class InferenceTrace:
    """The model and the query of the first of `graph_count` candidate graphs, from which the steps can be explained."""

    model: CausalModel
    query: InferenceQuery
    graph_count: int


@dataclass(frozen=True, kw_only=True)
class QueryEstimate:
    """The value of an observational or interventional query.

    Attributes:
        cells: The point estimate or the bounds of each cell, by its label.
        method: The inference or estimation method.
        estimator: The kind of estimator: "network", "aipw", "regression" or "rows".
        backend: The inference backend.
        confidence_interval: The 95% confidence interval of a scalar AIPW estimate.
        standard_error: The largest Monte Carlo standard error of a cell.
        effective_sample_size: That of the Monte Carlo sample.
        adjustment_set: The backdoor adjustment set, if there is exactly one.
        undirected_edges: The edges on whose orientation the value depends.
        notes: The assumptions and cautions.
        explanation: The description of an estimate from the rows.
        trace: The inputs of inference in a network.
        row_count: The number of rows used, if the source is a dataset.
        report: The preprocessing of those rows.
    """

    cells: Mapping[str, Interval]
    method: str
    estimator: str
    backend: str = "native"
    confidence_interval: tuple[float, float] | None = None
    standard_error: float | None = None
    effective_sample_size: int | None = None
    adjustment_set: tuple[str, ...] | None = None
    undirected_edges: tuple[Edge, ...] = ()
    notes: tuple[str, ...] = ()
    explanation: tuple[str, ...] = ()
    trace: InferenceTrace | None = None
    row_count: float | None = None
    report: PreprocessingReport | None = None


@dataclass(frozen=True)
class MarginalEstimates:
    """The probability or the bounds of each variable's states, and the estimator of each variable that is not fixed."""

    cells: Mapping[str, Mapping[str, Interval]]
    estimators: Mapping[str, str]
    undirected_edges: tuple[Edge, ...]
    notes: tuple[str, ...]


def aggregate_cells(
    labels: Sequence[str], intervals: Sequence[Interval[Array]], scale: float
) -> tuple[dict[str, Interval], bool]:
    """Return each labelled cell's hull over `intervals`, one per candidate graph, and whether the graphs disagree."""
    hull, graphs_disagree = aggregate_over_graphs(intervals, scale=scale)
    cells = map(Interval, np.ravel(hull.lower).tolist(), np.ravel(hull.upper).tolist())
    return dict(zip(labels, cells, strict=True)), graphs_disagree
