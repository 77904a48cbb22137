"""Constructors that simplify expressions by the chain rule and by the d-separations of the graph.

No step increases the largest scope, because a probability with more variables has more empty strata.
"""

from collections.abc import Iterable
from itertools import permutations

from causal.graphs.admg import Graph
from causal.graphs.d_separation import is_d_separated
from causal.graphs.traversal import find_connected_components
from causal.identification.expressions import Expression, Formula, Probability, Ratio, Sum


def build_product(terms: Iterable[Expression]) -> Formula:
    """Return the product of `terms`, with P(a | b, c) P(b | c) merged and denominators cancelled.

    >>> a, b = frozenset("A"), frozenset("B")
    >>> build_product([Probability(a, b), Probability(b)]) == (Probability(a | b),)
    True
    """
    remaining, index = list(terms), 0
    while index < len(remaining):
        for other in remaining:
            if (merged := _merge_terms(remaining[index], other)) is not None:
                remaining[index : index + 1] = merged
                remaining.remove(other)
                index = 0
                break
        else:
            index += 1
    return tuple(remaining)


def _merge_terms(term: Expression, other: Expression) -> Formula | None:
    match term, other:
        case Probability(), Probability() if term.conditions == other.free_variables:
            return (Probability(term.outcomes | other.outcomes, other.conditions),)
        case Ratio(), _ if term.denominator == (other,):
            return term.numerator
        case Ratio(), Ratio() if term.denominator == other.numerator:
            return build_ratio(term.numerator, other.denominator)
    return None


def build_ratio(numerator: Formula, denominator: Formula) -> Formula:
    """Return the conditional probability `numerator` / `denominator`, with common terms cancelled."""
    numerator_terms, denominator_terms = list(numerator), []
    for term in denominator:
        if term in numerator_terms:
            numerator_terms.remove(term)
        else:
            denominator_terms.append(term)
    match numerator_terms, denominator_terms:
        case _, []:
            return tuple(numerator_terms)
        case [Probability() as joint], [Probability() as marginal] if (
            joint.conditions == marginal.conditions and marginal.outcomes < joint.outcomes
        ):
            return (Probability(joint.outcomes - marginal.outcomes, marginal.free_variables),)
    return (Ratio(tuple(numerator_terms), tuple(denominator_terms)),)


def build_sum(graph: Graph, variables: Iterable[str], terms: Iterable[Expression]) -> Formula:
    """Return the sum of a product over `variables`. Each sum that cannot be eliminated spans only dependent terms."""
    remaining, pending = list(terms), set(variables)
    has_changed = True
    while has_changed:
        eliminated = [name for name in sorted(pending) if _sum_out(graph, name, remaining)]
        pending.difference_update(eliminated)
        has_changed = bool(eliminated)
    factors = [term for term in remaining if pending.isdisjoint(term.free_variables)]
    for names in find_connected_components(sorted(pending), [term.free_variables for term in remaining]):
        factors.append(Sum(names, build_product(_select_terms(remaining, names))))
    return build_product(factors)


def find_connected_terms(
    start: Iterable[str], candidates: set[str], terms: Iterable[Expression]
) -> tuple[frozenset[str], Formula]:
    """Return `start` with the `candidates` that shared terms connect to it, and the terms that contain those."""
    start, terms = frozenset(start), tuple(terms)
    components = find_connected_components(start | candidates, [term.free_variables for term in terms])
    names = start.union(*[component for component in components if not component.isdisjoint(start)])
    return names, _select_terms(terms, names)


def _select_terms(terms: Iterable[Expression], names: frozenset[str]) -> Formula:
    return tuple([term for term in terms if not names.isdisjoint(term.free_variables)])


def _sum_out(graph: Graph, name: str, terms: list[Expression]) -> bool:
    """Sum `name` out of `terms` in place, if it is in one probability or two that merge. Return True on success."""
    dependent_terms = [term for term in terms if name in term.free_variables]
    observed = [term for term in dependent_terms if isinstance(term, Probability)]
    if len(observed) != len(dependent_terms) or len(observed) > 2:
        return False
    joints = observed if len(observed) == 1 else [_apply_chain_rule(graph, *pair) for pair in permutations(observed, 2)]
    for joint in filter(None, joints):
        if name in joint.outcomes:
            index = terms.index(observed[0])
            for term in observed:
                terms.remove(term)
            terms[index:index] = (
                [Probability(joint.outcomes - {name}, joint.conditions)] if len(joint.outcomes) > 1 else []
            )
            return True
    return False


def _apply_chain_rule(graph: Graph, conditional: Probability, marginal: Probability) -> Probability | None:
    """Return P(a | b, c) P(b | d) as P(a, b | c, d), or None if the graph does not imply their equality."""
    joint = Probability(
        conditional.outcomes | marginal.outcomes, (conditional.conditions | marginal.conditions) - marginal.outcomes
    )
    if (
        conditional.outcomes.isdisjoint(marginal.free_variables)
        and len(joint.free_variables) - 1 <= max(len(conditional.free_variables), len(marginal.free_variables))
        and is_d_separated(graph, joint.conditions - marginal.conditions, marginal.outcomes, marginal.conditions)
        and is_d_separated(
            graph, marginal.free_variables - conditional.conditions, conditional.outcomes, conditional.conditions
        )
    ):
        return joint
    return None
