"""Numerical evaluation of a formula from low-dimensional marginals of a distribution.

A conditional probability whose condition never occurs may be anywhere in [0, 1]. Each term is therefore a lower and an
upper factor, which are the same object if no stratum is empty.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from causal.factors.factor import Array, Factor
from causal.factors.variable import Variable, decode_states
from causal.factors.variable_elimination import contract_factors
from causal.formatting import format_assignment, format_count, format_list
from causal.identification.expressions import (
    Expression,
    Formula,
    Invariant,
    Probability,
    Ratio,
    Sum,
    get_subexpressions,
)
from causal.networks.smoothing import format_gap_advice, is_smoothing_safe

MarginalFunction = Callable[[Sequence[str]], Factor]
"""Maps variable names to their joint counts or probabilities."""

Assignment = Mapping[str, int]


class FactorBounds(NamedTuple):
    """Elementwise bounds on a factor. Unlike an array-valued Interval, they have named axes."""

    lower: Factor
    upper: Factor

    @staticmethod
    def from_factor(factor: Factor) -> "FactorBounds":
        return FactorBounds(factor, factor)

    @staticmethod
    def from_arrays(axes: Sequence[str], lower: Array, upper: Array) -> "FactorBounds":
        lower_factor = Factor(tuple(axes), lower)
        return FactorBounds(lower_factor, lower_factor if np.array_equal(lower, upper) else Factor(tuple(axes), upper))

    @property
    def is_exact(self) -> bool:
        return self.lower is self.upper

    def reduce(self, assignment: Assignment) -> "FactorBounds":
        lower = self.lower.reduce(assignment)
        return FactorBounds(lower, lower if self.is_exact else self.upper.reduce(assignment))


def contract_bounds(terms: Sequence[FactorBounds], keep: Sequence[str]) -> FactorBounds:
    """Return bounds on the product of `terms`, summed to the axes `keep`. It is monotone in each term."""
    lower = contract_factors([term.lower for term in terms], keep)
    if all(term.is_exact for term in terms):
        return FactorBounds.from_factor(Factor(tuple(keep), lower))
    return FactorBounds.from_arrays(keep, lower, contract_factors([term.upper for term in terms], keep))


class FormulaEvaluator:
    """Evaluates and caches terms. With `alpha`, each proportion is replaced by its one-sided confidence limits.

    >>> counts = Factor(("X", "Y"), np.array([[1.0, 3.0], [0.0, 0.0]]))
    >>> evaluator = FormulaEvaluator({name: Variable(name, ("0", "1")) for name in "XY"}, counts.marginalize_to)
    >>> formula = (Probability(frozenset("Y"), frozenset("X")),)
    >>> low, high = evaluator.evaluate_formula(formula, ["X"], {"Y": 1})
    >>> low.values, high.values, evaluator.describe_empty_strata(formula, {})
    (array([0.75, 0.  ]), array([0.75, 1.  ]), 'The data never show X=1, so ...')
    """

    def __init__(
        self, variables: Mapping[str, Variable], marginal: MarginalFunction, alpha: float | None = None
    ) -> None:
        self.variables, self.marginal, self.alpha = variables, marginal, alpha
        self._values: dict[object, FactorBounds] = {}

    def evaluate_formula(self, formula: Formula, keep: Sequence[str], assignment: Assignment) -> FactorBounds:
        """Return `formula` at `assignment`, summed over its other variables outside `keep`."""
        return contract_bounds(self.evaluate_terms(formula, assignment), keep)

    def evaluate_terms(self, formula: Formula, assignment: Assignment) -> list[FactorBounds]:
        """Return each term of `formula` at `assignment`."""
        values = []
        for term in formula:
            local_assignment = {name: state for name, state in assignment.items() if name in term.free_variables}
            if (key := (term, frozenset(local_assignment.items()))) not in self._values:
                self._values[key] = self._evaluate_term(term, local_assignment)
            values.append(self._values[key])
        return values

    def describe_empty_strata(self, formula: Formula, assignment: Assignment) -> str:
        """Return a note on the empty strata that make `formula` interval-valued, or "" if there are none."""
        strata = dict.fromkeys(self._list_empty_strata(formula, assignment))
        if not strata:
            return ""
        return (
            f"The data never show {format_list(strata, conjunction='or', max_items=3)}, so that stratum is empty. "
            + format_gap_advice("fill it", is_smoothing_safe(self._iter_count_tables(formula)))
        )

    def _iter_count_tables(self, formula: Formula) -> Iterator[Array]:
        """Yield the counts behind each conditional probability, with its joint outcomes along the last axis."""
        for term in formula:
            if isinstance(term, Probability):
                axes = (*sorted(term.conditions), *sorted(term.outcomes))
                counts = self.marginal(axes).align_axes(axes)
                yield counts.reshape(*counts.shape[: len(term.conditions)], -1)
            else:
                yield from self._iter_count_tables(get_subexpressions(term))

    def _list_empty_strata(self, formula: Formula, assignment: Assignment) -> list[str]:
        strata = []
        for term, bounds in zip(formula, self.evaluate_terms(formula, assignment), strict=True):
            local_assignment = {name: state for name, state in assignment.items() if name in term.free_variables}
            if not bounds.is_exact:
                strata += (
                    [self._describe_empty_stratum(term, local_assignment)]
                    if isinstance(term, Probability)
                    else self._list_empty_strata(get_subexpressions(term), local_assignment)
                )
        return strata

    def _evaluate_term(self, term: Expression, assignment: Assignment) -> FactorBounds:
        axes = sorted(term.free_variables.difference(assignment))
        match term:
            case Probability():
                return self._evaluate_probability(term, assignment)
            case Sum():
                return self.evaluate_formula(term.body, axes, assignment)
            case Ratio():
                numerator, denominator = (
                    self.evaluate_formula(term.numerator, axes, assignment),
                    self.evaluate_formula(term.denominator, axes, assignment),
                )
                lower = _divide_or_default(numerator.lower.values, denominator.upper.values, 0.0)
                upper = _divide_or_default(numerator.upper.values, denominator.lower.values, 1.0)
                return FactorBounds.from_arrays(axes, np.minimum(lower, 1), np.minimum(upper, 1))
        return self._average_invariant(term, axes, assignment)

    def _evaluate_probability(self, term: Probability, assignment: Assignment) -> FactorBounds:
        axes = (*sorted(term.conditions), *sorted(term.outcomes))
        counts = self.marginal(axes).align_axes(axes)
        totals = counts.sum(axis=tuple(range(len(term.conditions), len(axes))), keepdims=True)
        if self.alpha is not None:
            lower, upper = (
                _compute_lower_confidence_limit(counts, totals, self.alpha),
                1 - _compute_lower_confidence_limit(totals - counts, totals, self.alpha),
            )
            return FactorBounds.from_arrays(axes, lower, upper).reduce(assignment)
        if totals.all():
            return FactorBounds.from_factor(Factor(axes, counts / totals).reduce(assignment))
        lower_factor, upper_factor = (
            Factor(axes, _divide_or_default(counts, totals, default)).reduce(assignment) for default in (0.0, 1.0)
        )
        return FactorBounds.from_arrays(lower_factor.variables, lower_factor.values, upper_factor.values)

    def _average_invariant(self, term: Invariant, axes: list[str], assignment: Assignment) -> FactorBounds:
        """Return the frequency-weighted mean over those states of the arbitrary variables that determine `term`."""
        arbitrary = sorted(term.arbitrary_variables)
        all_axes = [*axes, *arbitrary]
        lower, upper = (factor.values for factor in self.evaluate_formula(term.body, all_axes, assignment))
        weights = contract_factors([self.marginal([name]) for name in arbitrary], arbitrary)
        outcome_axes, arbitrary_axes = (
            tuple(index for index, name in enumerate(axes) if name in term.outcomes),
            tuple(range(len(axes), len(all_axes))),
        )
        is_determined = weights * (lower == upper).all(axis=outcome_axes, keepdims=True)
        weights = np.where(is_determined.any(axis=arbitrary_axes, keepdims=True), is_determined, weights)
        weights = weights / weights.sum(axis=arbitrary_axes, keepdims=True)
        return FactorBounds.from_arrays(
            axes, (lower * weights).sum(axis=arbitrary_axes), (upper * weights).sum(axis=arbitrary_axes)
        )

    def _describe_empty_stratum(self, term: Probability, assignment: Assignment) -> str:
        """Describe the empty stratum whose neighboring strata have the most rows."""
        names = sorted(term.conditions)
        totals = self.marginal(names).align_axes(names)
        neighbor_totals = sum(totals.sum(axis=axis, keepdims=True) for axis in range(len(names)))
        priority = Factor(tuple(names), np.where(totals == 0, 1.0 + neighbor_totals, 0.0)).reduce(assignment)
        indices = np.unravel_index(np.argmax(priority.values), np.shape(priority.values))
        stratum = {**assignment, **dict(zip(priority.variables, map(int, indices), strict=True))}
        other_count = int(np.count_nonzero(priority.values)) - 1
        suffix = f" (or {format_count(other_count, 'other combination')} of these)" if other_count else ""
        return format_assignment(decode_states(self.variables, {name: stratum[name] for name in names})) + suffix


def _divide_or_default(numerator: Array, denominator: Array, default: float) -> Array:
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), default)


def _compute_lower_confidence_limit(counts: Array, totals: Array, alpha: float) -> Array:
    """Return the Clopper-Pearson lower limit of a proportion, which is valid at any sample size."""
    from scipy.special import betaincinv

    return np.where(counts > 0, betaincinv(np.maximum(counts, 1e-9), totals - counts + 1, alpha), 0.0)
