"""Symbolic expressions over the observed distribution.

A sum binds its variables and may shadow an outer variable of the same name, as the inner X of the front-door formula
does. Subexpressions are shared many times, so each caches its free variables and its hash.
"""

from dataclasses import dataclass
from functools import cached_property


class _ExpressionNode:
    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._hash == other._hash and self._fields == other._fields

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _fields(self) -> tuple[object, ...]:
        return tuple(getattr(self, name) for name in type(self).__annotations__)

    @cached_property
    def _hash(self) -> int:
        return hash(self._fields)


@dataclass(frozen=True, eq=False)
class Probability(_ExpressionNode):
    """The observed P(outcomes | conditions)."""

    outcomes: frozenset[str]
    conditions: frozenset[str] = frozenset()

    @cached_property
    def free_variables(self) -> frozenset[str]:
        return self.outcomes | self.conditions


@dataclass(frozen=True, eq=False)
class Sum(_ExpressionNode):
    bound_variables: frozenset[str]
    body: "Formula"

    @cached_property
    def free_variables(self) -> frozenset[str]:
        return find_free_variables(self.body) - self.bound_variables


@dataclass(frozen=True, eq=False)
class Ratio(_ExpressionNode):
    """A conditional probability that is a quotient of formulas. It never exceeds 1."""

    numerator: "Formula"
    denominator: "Formula"

    @cached_property
    def free_variables(self) -> frozenset[str]:
        return find_free_variables(self.numerator + self.denominator)


@dataclass(frozen=True, eq=False)
class Invariant(_ExpressionNode):
    """A distribution of `outcomes` whose `body` contains `arbitrary_variables` but is constant in them."""

    arbitrary_variables: frozenset[str]
    outcomes: frozenset[str]
    body: "Formula"

    @cached_property
    def free_variables(self) -> frozenset[str]:
        return find_free_variables(self.body) - self.arbitrary_variables


Expression = Probability | Sum | Ratio | Invariant
Formula = tuple[Expression, ...]
"""A product of terms. The empty one is 1."""


def find_free_variables(formula: Formula) -> frozenset[str]:
    """Return the variables on which `formula` depends.

    >>> sorted(find_free_variables((Sum(frozenset("Z"), (Probability(frozenset("Y"), frozenset("XZ")),)),)))
    ['X', 'Y']
    """
    return frozenset().union(*[term.free_variables for term in formula])


def get_subexpressions(term: Expression) -> Formula:
    """Return the direct children of `term`."""
    if isinstance(term, Probability):
        return ()
    return term.numerator + term.denominator if isinstance(term, Ratio) else term.body


def list_subexpressions(formula: Formula) -> list[Expression]:
    """Return the distinct terms at any depth, in postorder."""
    visited: dict[Expression, None] = {}

    def visit_terms(terms: Formula) -> None:
        for term in terms:
            if term not in visited:
                visit_terms(get_subexpressions(term))
                visited[term] = None

    visit_terms(formula)
    return list(visited)


def find_arbitrary_variables(formula: Formula) -> list[str]:
    """Return the sorted variables that occur in `formula` but do not affect its value."""
    return sorted(
        {
            name
            for term in list_subexpressions(formula)
            if isinstance(term, Invariant)
            for name in term.arbitrary_variables
        }
    )


def compute_max_scope_size(formula: Formula) -> int:
    """Return the largest number of variables in an observed probability of `formula`."""
    return max(
        [len(term.free_variables) for term in list_subexpressions(formula) if isinstance(term, Probability)], default=0
    )
