"""A semi-Markovian model: an ADMG and the distribution of its observed variables.

It has no CPTs, so the truncated factorization does not apply. A query is evaluated by its estimand if it is
identifiable, and is bounded otherwise. The posterior's `diagnostics` name the method.

The values of a binned continuous variable are preserved by splitting each between the two endpoints of its bin, with
weights that preserve its mean. The endpoints' probabilities give exact means, and bounds over the observed range.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from causal.bounds.bounded_posterior import bound_difference, transform_posterior
from causal.bounds.interventional import SampleInfo, bound_posterior
from causal.exceptions import InvalidParameterError, ZeroProbabilityEvidenceError
from causal.factors.factor import Array, Axis, Factor, get_axis_variable
from causal.factors.posterior import Posterior
from causal.factors.variable import Variable, decode_states
from causal.formatting import format_assignment
from causal.graphs.admg import Graph
from causal.identification.evaluation import FormulaEvaluator, MarginalFunction
from causal.identification.plug_in import compute_evidence_support, compute_plug_in_posterior
from causal.identification.posterior_query import PosteriorQuery
from causal.interval import Interval
from causal.networks.bayesian_network import check_evidence_consistency
from causal.networks.smoothing import MAX_SHRINKAGE, format_evidence_advice

_ENDPOINT_LABEL = "endpoint"


@dataclass(frozen=True, eq=False, repr=False)
class SemiMarkovianModel:
    """`marginal` returns counts if there is `sample_info`, and otherwise exact probabilities.

    `get_bin_endpoints` returns the minimum and maximum in each bin of a continuous variable. `split_bins` returns the
    model in which the given continuous variables have two states per bin, one for each endpoint.

    >>> counts = Factor(("X", "Y"), np.array([[4.0, 1.0], [2.0, 3.0]]))
    >>> variables = {name: Variable(name, ("0", "1")) for name in "XY"}
    >>> bow = SemiMarkovianModel(Graph("X -> Y; X <-> Y"), variables, counts.marginalize_to)
    >>> print(bow.compute_contrast(bow.get_numeric_values("Y"), {"X": 1}, {"X": 0})[0])
    -0.3 to 0.7
    """

    graph: Graph
    variables: Mapping[str, Variable]
    marginal: MarginalFunction
    sample_info: SampleInfo | None = None
    get_bin_endpoints: Callable[[str], Array | None] = field(default=lambda name: None)
    split_bins: Callable[[frozenset[str]], "SemiMarkovianModel"] | None = None

    @property
    def can_smooth(self) -> bool:
        """Whether a pseudo-count of 1 per joint state would be small relative to the row count."""
        cell_count = prod(map(len, self.variables.values()))
        return self.sample_info is not None and cell_count <= MAX_SHRINKAGE * self.sample_info.row_count

    def get_numeric_values(self, name: str) -> Factor:
        """Return the value of each state of `name`, or of each bin and endpoint if it is continuous."""
        if (endpoints := self.get_bin_endpoints(name)) is not None:
            return Factor((name, Axis(_ENDPOINT_LABEL, variable=name)), endpoints)
        return Factor((name,), np.array(self.variables[name].get_numeric_states()))

    def compute_posterior(
        self,
        variables: Sequence[str],
        evidence: Mapping[str, int] | None = None,
        do: Mapping[str, int] | None = None,
        actions: Sequence[str] = (),
    ) -> Posterior:
        """Return P(variables, evidence | do, do(actions)), by its estimand or as bounds."""
        evidence, do = evidence or {}, do or {}
        check_evidence_consistency(self.variables, evidence, do)
        observed = {name: state for name, state in evidence.items() if name not in do}
        targets = tuple([name for name in dict.fromkeys(variables) if name not in (*evidence, *do, *actions)])
        query = PosteriorQuery(self.variables, tuple(actions), targets, observed, do)
        posterior = (
            self._solve_with_endpoints(query)
            if any(_is_endpoint_axis(name) for name in targets)
            else self._solve_query(query)
        )
        if not posterior.is_possible.any():
            raise self._build_evidence_error(observed, do)
        return posterior

    def compute_contrast(
        self,
        values: Factor,
        treated: Mapping[str, int],
        control: Mapping[str, int],
        evidence: Mapping[str, int] | None = None,
    ) -> tuple[Interval, tuple[str, ...]]:
        """Return E[values | do(treated), evidence] - E[values | do(control), evidence], and its diagnostics."""
        posterior = self.compute_posterior(values.variables, evidence, actions=tuple(treated))
        treated_index, control_index = (tuple([arm[name] for name in treated]) for arm in (treated, control))
        for arm, index in ((treated, treated_index), (control, control_index)):
            if not posterior.is_possible[index]:
                raise self._build_evidence_error(evidence or {}, arm)
        lower, upper = bound_difference(posterior, values, treated_index, control_index)
        return Interval(float(lower), float(upper)), posterior.diagnostics

    def _solve_query(self, query: PosteriorQuery) -> Posterior:
        graph, evaluator = self.graph.project_latents(), FormulaEvaluator(self.variables, self.marginal)
        posterior = compute_plug_in_posterior(graph, query, evaluator) or bound_posterior(
            graph, query, evaluator, self.sample_info
        )
        if not query.evidence:
            return posterior
        support = Factor(query.actions, compute_evidence_support(graph, query, evaluator)).align_axes(query.axes)
        return transform_posterior(posterior, lambda probabilities: probabilities * support)

    def _solve_with_endpoints(self, query: PosteriorQuery) -> Posterior:
        """Return the posterior of the split model, with separate axes for each bin and its endpoint."""
        assert self.split_bins is not None
        names = [get_axis_variable(axis) for axis in query.targets if _is_endpoint_axis(axis)]
        if intervened := [name for name in names if name in (*query.actions, *query.interventions)]:
            raise InvalidParameterError(
                f"{intervened[0]} is set to a bin, so it has no single value to average. Assign a value to each bin."
            )
        split_model = self.split_bins(frozenset(names))
        other_targets = [name for name in query.targets if name not in names and not _is_endpoint_axis(name)]
        evidence = {name: state for name, state in query.evidence.items() if name not in names}
        posterior = split_model._solve_query(
            PosteriorQuery(
                split_model.variables, query.actions, (*other_targets, *names), evidence, query.interventions
            )
        )
        axes = (
            *query.actions,
            *other_targets,
            *(axis for name in names for axis in (name, Axis(_ENDPOINT_LABEL, variable=name))),
        )
        split_shape = [size for name in names for size in (len(self.variables[name]), 2)]

        def separate_endpoints(probabilities: Array) -> Array:
            values = probabilities.reshape(*probabilities.shape[: -len(names)], *split_shape)
            batch_axes = tuple(Axis(index) for index in range(values.ndim - len(axes)))
            return Factor(batch_axes + axes, values).reduce(query.evidence).align_axes(batch_axes + query.axes)

        return transform_posterior(posterior, separate_endpoints, variables=query.targets, assignment=query.assignment)

    def _build_evidence_error(self, evidence: Mapping[str, int], do: Mapping[str, int]) -> ZeroProbabilityEvidenceError:
        description = format_assignment(decode_states(self.variables, evidence))
        description += f" after do({format_assignment(decode_states(self.variables, do))})" if do else ""
        if self.sample_info:
            return ZeroProbabilityEvidenceError(
                f"The evidence {description} never occurs in the data, so they say nothing about it. "
                f"{format_evidence_advice(self.can_smooth)}"
            )
        return ZeroProbabilityEvidenceError(
            f"The evidence {description} is impossible: the model gives it probability 0."
        )


def _is_endpoint_axis(axis: str) -> bool:
    return axis == Axis(_ENDPOINT_LABEL, variable=get_axis_variable(axis))
