"""The unidentified c-factor of an effect, and Manski's bounds on it.

The c-factor is P(responses | do(treatments, covariates)). The identified distribution is instead P(responses,
treatments | do(covariates, instruments)), in which the treatments take their natural values. By consistency, the second
is a lower bound on the first, at every state of the instruments.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import prod

import numpy as np

from causal.exceptions import InvalidDataError
from causal.factors.factor import Array, Factor
from causal.factors.variable import Variable
from causal.formatting import format_list
from causal.graphs.d_separation import find_ancestors_within, include_parents
from causal.identification.evaluation import FactorBounds, FormulaEvaluator
from causal.identification.expressions import Formula
from causal.identification.id_algorithm import CFactor, Factorization
from causal.syntax.identifiers import quote_name

Names = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class UnidentifiedFactor:
    """The product of the c-factors on which ID fails.

    >>> from causal.graphs.admg import Graph
    >>> graph = Graph("Z -> X -> Y; X <-> Y; X <- W -> Y")
    >>> UnidentifiedFactor(Factorization(graph, frozenset("Y"), frozenset("X"))).axes
    ('W', 'Z', 'X', 'Y')
    """

    factorization: Factorization

    @cached_property
    def c_factor(self) -> CFactor:
        return CFactor(
            self.factorization.graph,
            frozenset().union(*[c_factor.target for c_factor in self.factorization.iter_unidentified()]),
        )

    @cached_property
    def responses(self) -> Names:
        return tuple(node for node in self.factorization.graph.topological_order if node in self.c_factor.target)

    @cached_property
    def treatments(self) -> Names:
        """The parents of the responses that are in their hedge."""
        return tuple(sorted(self._find_external_parents(self.c_factor.target) & self.c_factor.identified_component))

    @cached_property
    def covariates(self) -> Names:
        """The other parents of the responses."""
        return tuple(sorted(self._find_external_parents(self.c_factor.target) - self.c_factor.identified_component))

    @cached_property
    def treatment_parents(self) -> frozenset[str]:
        """The variables outside the hedge on which the treatments depend."""
        return self._find_external_parents(
            find_ancestors_within(self.factorization.graph, self.treatments, self.c_factor.identified_component)
        )

    @cached_property
    def instruments(self) -> Names:
        """The treatment parents that affect the responses only through the treatments."""
        return tuple(sorted(self.treatment_parents.difference(self.covariates)))

    @property
    def axes(self) -> Names:
        return self.covariates + self.instruments + self.treatments + self.responses

    @cached_property
    def is_saturated(self) -> bool:
        """Whether the hedge is a c-component and a bidirected clique, whose treatments share their external parents."""
        graph, hedge = self.factorization.graph, self.c_factor.identified_component
        return (
            all(hedge.issuperset(graph.spouses(node)) for node in hedge)
            and all(a in graph.spouses(b) for a, b in combinations(hedge, 2))
            and all(self.treatment_parents.issubset(graph.parents(node)) for node in self.treatments)
        )

    @property
    def is_bow(self) -> bool:
        """Whether the only outcome is the only response and there is no instrument, so Manski's bounds are optimal."""
        return not self.instruments and len(self.responses) == 1 and self.factorization.outcomes == self.c_factor.target

    def describe_empty_strata(self, evaluator: FormulaEvaluator) -> str:
        """Return a note on the empty strata of the identified distribution, or "" if there are none."""
        is_exact = evaluator.evaluate_formula(self._formula, self.axes, {}).is_exact
        return "" if is_exact else evaluator.describe_empty_strata(self._formula, {})

    def compute_lower_bounds(self, evaluator: FormulaEvaluator) -> Factor:
        """Return the identified distribution. It is zero in an empty stratum, which then imposes no constraint."""
        values = evaluator.evaluate_formula(self._formula, self.axes, {}).lower.values
        return Factor(self.axes, np.broadcast_to(values, get_shape(evaluator.variables, self.axes)))

    def maximize_over_instruments(self, observed: Factor) -> tuple[Array, Array]:
        """Return the maximum of `observed` over the instruments, and its sum over the responses.

        The instrumental inequality states that this sum is at most 1.
        """
        lower = observed.values.max(axis=tuple(map(self.axes.index, self.instruments)))
        return lower, lower.sum(axis=tuple(range(-len(self.responses), 0)), keepdims=True)

    def compute_natural_bounds(self, observed: Factor) -> FactorBounds:
        """Return Manski's bounds on the c-factor, intersected over the instruments.

        Lower bounds that sum to more than 1 by sampling error are reduced by twice the excess, on the log scale, so
        that sampling error cannot produce point identification.
        """
        lower, total = self.maximize_over_instruments(observed)
        axes = self.covariates + self.treatments + self.responses
        return compute_manski_bounds(Factor(axes, lower * np.maximum(total, 1) ** -2.0), len(self.responses))[0]

    def build_violation_error(self) -> InvalidDataError:
        """Return the error for a significant violation of the instrumental inequality."""
        instrument, response = quote_name(self.instruments[0]), quote_name(self.responses[-1])
        return InvalidDataError(
            f"The data contradict the graph, by more than sampling error: {format_list(self.responses)} changes with "
            f"{format_list(self.instruments)} more than any effect through {format_list(self.treatments)} allows (the "
            f"instrumental inequality fails). Add the edge that is missing, such as {instrument} -> {response} or "
            f"{instrument} <-> {response}."
        )

    @cached_property
    def _formula(self) -> Formula:
        return self.c_factor.build_formula(
            scope=include_parents(self.factorization.graph, self.c_factor.identified_component)
        )

    def _find_external_parents(self, nodes: frozenset[str]) -> frozenset[str]:
        return include_parents(self.factorization.graph, nodes) - nodes


def compute_manski_bounds(joint: Factor, outcome_count: int) -> tuple[FactorBounds, Factor]:
    """Return the bounds P(x, y) ≤ P(y | do(x)) ≤ P(x, y) + 1 - P(x) of Manski (1990), and their width for each x.

    The last `outcome_count` axes of `joint` are the outcomes y.

    >>> bounds, _ = compute_manski_bounds(Factor(("X", "Y"), np.array([[0.4, 0.1], [0.2, 0.3]])), 1)
    >>> print(bounds.lower.values[1], bounds.upper.values[1])
    [0.2 0.3] [0.7 0.8]
    """
    split = len(joint.variables) - outcome_count
    width = np.maximum(1 - joint.values.sum(axis=tuple(range(split, len(joint.variables))), keepdims=True), 0)
    bounds = FactorBounds.from_arrays(joint.variables, joint.values, joint.values + width)
    return bounds, Factor(joint.variables[:split], width.reshape(width.shape[:split]))


def get_shape(variables: Mapping[str, Variable], names: Sequence[str]) -> tuple[int, ...]:
    """Return the number of states of each of `names`."""
    return tuple([len(variables[name]) for name in names])


def count_joint_states(variables: Mapping[str, Variable], names: Sequence[str]) -> int:
    """Return the number of joint states of `names`."""
    return prod(get_shape(variables, names))
