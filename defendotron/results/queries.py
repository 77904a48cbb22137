"""The results of `ask` and `Model.marginals`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from causal.exceptions import InvalidDataError, ResourceLimitError
from causal.formatting import format_number
from causal.graphs.admg import Edge
from causal.inference.enumeration import Enumeration
from causal.interval import Interval, format_estimate
from causal.networks.bayesian_network import BayesianNetwork
from causal.syntax.query_parser import ParsedQuery
from defendotron.analysis.query_estimate import SCALAR_LABEL, MarginalEstimates, QueryEstimate
from defendotron.rendering.blocks import Block, TableBlock
from defendotron.results.base import Result
from defendotron.results.explanations import explain_enumeration, explain_truncated_factorization


class QueryResult(Result):
    """A probability, an expectation or a distribution, at any level of Pearl's hierarchy.

    Attributes:
        question: The query in canonical form.
        rung: Its level: 1 is observational, 2 is interventional and 3 is counterfactual.
        method: The inference or estimation method.
        value: The point estimate of a probability or an expectation, or None if there are only `bounds`.
        bounds: The lower and upper bound of a quantity that is not point-identified.
        distribution: The probability of each state, or None for one that is in `distribution_bounds`.
        distribution_bounds: The bounds of each state whose probability is not point-identified.
        sharp: Whether the bounds of a cross-world query are attainable (True) or outer bounds (False); otherwise None.
        standard_error: The Monte Carlo standard error; for a distribution, the largest over its states.
        effective_samples: The effective sample size of a Monte Carlo estimate.
        interval: The 95% confidence interval of an AIPW estimate.
        estimator: The kind of estimator that was selected.
        backend: The inference backend that computed the result: "native" or "pgmpy".
        adjusted_for: The backdoor adjustment set.
        noise: The exogenous noise that abduction recovered.
        unsettled: The undirected edges on whose orientation the result depends.
        explanation: The steps of the computation, if `explain` is set.
    """

    question: str
    rung: int
    method: str = "exact"
    value: float | None = None
    bounds: tuple[float, float] | None = None
    distribution: Mapping[str, float | None] | None = None
    distribution_bounds: Mapping[str, tuple[float, float]] | None = None
    sharp: bool | None = None
    standard_error: float | None = None
    effective_samples: float | None = None
    interval: tuple[float, float] | None = None
    estimator: str | None = None
    backend: str = "native"
    adjusted_for: tuple[str, ...] | None = None
    noise: Mapping[str, float] | None = None
    unsettled: tuple[Edge, ...] = ()
    explanation: tuple[Block, ...] = ()

    @staticmethod
    def from_estimate(query: ParsedQuery, estimate: QueryEstimate, explain: bool) -> "QueryResult":
        """Return the public form of the `estimate` of `query`, with the steps of its computation if `explain`."""
        return QueryResult(
            question=str(query),
            rung=query.level,
            method=estimate.method,
            standard_error=estimate.standard_error,
            effective_samples=estimate.effective_sample_size,
            interval=estimate.confidence_interval,
            estimator=estimate.estimator,
            backend=estimate.backend,
            adjusted_for=estimate.adjustment_set,
            unsettled=estimate.undirected_edges,
            explanation=tuple(_explain_estimate(estimate)) if explain else (),
            notes=estimate.notes,
            rows=estimate.row_count,
            reading=estimate.report,
            **build_estimate_fields(list(estimate.cells), list(estimate.cells.values())),
        )

    def render_blocks(self) -> Iterator[Block]:
        uncertainty = "" if self.standard_error is None else f"standard error {self.standard_error:.2g}"
        uncertainty += f"95% confidence interval {Interval(*self.interval)}" if self.interval else ""
        if self.distribution is not None:
            bounds = self.distribution_bounds or {}
            rows = [(state, format_estimate(value, bounds.get(state))) for state, value in self.distribution.items()]
            yield TableBlock(("", self.question), rows)
            yield f"Each has a {uncertainty} or less." if uncertainty else ""
        elif self.bounds is not None:
            yield f"{self.question} lies between {format_number(self.bounds[0])} and {format_number(self.bounds[1])}."
        else:
            yield f"{self.question} = {format_estimate(self.value, None)}" + (
                f" ({uncertainty})" if uncertainty else ""
            )
        yield from self.explanation


class MarginalsResult(Result, Mapping[str, Mapping[str, float | None]]):
    """The posterior marginal of every variable. It is a `Mapping` with the items of `distributions`.

    Attributes:
        distributions: The probability of each variable's states, or None for one that has bounds instead.
        distributions_bounds: The bounds of each state whose probability is not point-identified.
        estimators: "network" or "aipw", for each variable that is neither observed nor intervened on.
        unsettled: The undirected edges on whose orientation some marginal depends.
    """

    distributions: Mapping[str, Mapping[str, float | None]]
    distributions_bounds: Mapping[str, Mapping[str, tuple[float, float]]]
    estimators: Mapping[str, str]
    unsettled: tuple[Edge, ...] = ()

    @staticmethod
    def from_estimates(estimates: MarginalEstimates) -> "MarginalsResult":
        """Return the public form of `estimates`."""
        return MarginalsResult(
            distributions={name: _get_point_values(cells) for name, cells in estimates.cells.items()},
            distributions_bounds={
                name: bounds for name, cells in estimates.cells.items() if (bounds := _get_bounds(cells))
            },
            estimators=estimates.estimators,
            unsettled=estimates.undirected_edges,
            notes=estimates.notes,
        )

    def __getitem__(self, name: str) -> Mapping[str, float | None]:
        return self.distributions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.distributions)

    def __len__(self) -> int:
        return len(self.distributions)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, MarginalsResult) and self.distributions_bounds != other.distributions_bounds:
            return False
        return Mapping.__eq__(self, other)

    def render_blocks(self) -> Iterator[Block]:
        rows = [
            ("" if index else name, state, format_estimate(value, self.distributions_bounds.get(name, {}).get(state)))
            for name, distribution in self.distributions.items()
            for index, (state, value) in enumerate(distribution.items())
        ]
        yield TableBlock(("variable", "state", "probability"), rows, "llr")


def build_estimate_fields(labels: Sequence[str], estimates: Sequence[Interval]) -> dict[str, Any]:
    """Return the fields of a `QueryResult` for a scalar, whose only label is `SCALAR_LABEL`, or for a distribution."""
    if list(labels) == [SCALAR_LABEL]:
        return {"value": estimates[0].value, "bounds": estimates[0].bounds}
    cells = dict(zip(labels, estimates, strict=True))
    return {"distribution": _get_point_values(cells), "distribution_bounds": _get_bounds(cells) or None}


def _explain_estimate(estimate: QueryEstimate) -> Iterator[Block]:
    if estimate.trace is None:
        yield from estimate.explanation
        return
    network, query, graph_count = estimate.trace.model, estimate.trace.query, estimate.trace.graph_count
    if not isinstance(network, BayesianNetwork):
        yield "With hidden causes, the answer comes from a formula or from bounds. The command identify derives it."
        return
    if graph_count > 1:
        yield f"These are the steps in one of the {graph_count} candidate DAGs: {network.graph}."
    ancestral_set = network.find_ancestral_set([*query.query_variables, *query.evidence], query.interventions)
    yield from explain_truncated_factorization(network.graph, list(query.interventions), ancestral_set)
    if estimate.standard_error is None:
        try:
            yield from explain_enumeration(Enumeration.from_query(network, query))
        except (ResourceLimitError, InvalidDataError):  # Too many assignments, or an empty CPT row.
            yield "The assignments cannot be enumerated, so variable elimination sums out each variable in turn."


def _get_point_values(cells: Mapping[str, Interval]) -> dict[str, float | None]:
    return {label: cell.value for label, cell in cells.items()}


def _get_bounds(cells: Mapping[str, Interval]) -> dict[str, tuple[float, float]]:
    return {label: cell.bounds for label, cell in cells.items() if cell.bounds}
