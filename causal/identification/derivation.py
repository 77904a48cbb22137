"""Step-by-step derivation of an estimand: by one rule, the backdoor or the front-door criterion, or otherwise by ID."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from causal.exceptions import ResourceLimitError
from causal.formatting import format_list
from causal.graphs.adjustment import find_minimal_adjustment_sets
from causal.graphs.d_separation import include_parents
from causal.graphs.frontdoor import find_frontdoor_sets
from causal.identification.do_calculus import RuleCheck, check_rule, format_probability
from causal.identification.expressions import Formula, Probability, Sum
from causal.identification.id_algorithm import (
    CFactor,
    Factorization,
    IdentificationQuery,
    NodeSet,
    build_conditional_formula,
)
from causal.identification.printing import format_formula
from causal.syntax.identifiers import quote_name

_MAX_ADJUSTMENT_SETS = 10
"""The number of minimal adjustment sets among which the smallest is selected."""


@dataclass(frozen=True)
class DerivationStep:
    """An equation, and the rule or factorization that justifies it."""

    equation: str
    reason: str


class Derivation(NamedTuple):
    method: str
    formula: Formula
    steps: tuple[DerivationStep, ...]


def format_query(query: IdentificationQuery) -> str:
    """Return the text of `query`, with each set of variables sorted."""
    return format_probability(sorted(query.outcomes), sorted(query.treatments), sorted(query.conditions))


def derive_by_criteria(query: IdentificationQuery) -> Derivation | None:
    """Return a derivation by one rule, by backdoor adjustment or by front-door adjustment, or None if there is none.

    >>> from causal.graphs.admg import Graph
    >>> query = IdentificationQuery(Graph("S -> V -> H; S -> H"), frozenset("H"), frozenset("V"))
    >>> format_formula(derive_by_criteria(query).formula)
    'Σ_{S} P(H | S, V) P(S)'
    """
    graph, outcomes, treatments, conditions = query
    if not treatments:
        step = DerivationStep(f"{format_query(query)} is observed", "The query has no intervention.")
        return Derivation("observation alone", (Probability(outcomes, conditions),), (step,))
    for rule, observed in ((3, conditions), (2, treatments | conditions)):
        check = check_rule(rule, graph, sorted(outcomes), sorted(treatments), w=sorted(conditions))
        if check.applies:
            return Derivation(f"rule {rule}", (Probability(outcomes, observed),), (_build_rule_step(check),))
    candidates = islice(find_minimal_adjustment_sets(graph, treatments, outcomes), _MAX_ADJUSTMENT_SETS)
    adjustment_sets = (names - conditions for names in sorted(candidates, key=len))
    derivations = (_derive_by_backdoor(query, names) for names in adjustment_sets if names)
    return next(filter(None, derivations), None) or _derive_by_frontdoor(query)


def _derive_by_backdoor(query: IdentificationQuery, adjustment_set: NodeSet) -> Derivation | None:
    graph, outcomes, treatments, conditions = query
    y, x, w, z = sorted(outcomes), sorted(treatments), sorted(conditions), sorted(adjustment_set)
    checks = [check_rule(2, graph, y, x, w=z + w), check_rule(3, graph, z, x, w=w)]
    if not all(check.applies for check in checks):
        return None
    body = (Probability(outcomes, treatments | adjustment_set | conditions), Probability(adjustment_set, conditions))
    steps = (_build_total_probability_step(y, x, w, z), *map(_build_rule_step, checks))
    return Derivation("the backdoor formula", (Sum(adjustment_set, body),), steps)


def _derive_by_frontdoor(query: IdentificationQuery) -> Derivation | None:
    graph, outcomes, treatments, conditions = query
    if conditions or len(outcomes) > 1 or len(treatments) > 1:
        return None
    try:
        mediators = next(find_frontdoor_sets(graph, *treatments, *outcomes))
    except (StopIteration, ResourceLimitError):
        return None
    y, x, m = sorted(outcomes), sorted(treatments), sorted(mediators)
    checks = [check_rule(2, graph, m, x), check_rule(2, graph, y, m, x), check_rule(3, graph, y, x, m)]
    mediator_effect = _derive_by_backdoor(IdentificationQuery(graph, outcomes, mediators), treatments)
    if mediator_effect is None or not all(check.applies for check in checks):
        return None
    formula = (Sum(mediators, (Probability(mediators, treatments), *mediator_effect.formula)),)
    steps = (
        _build_total_probability_step(y, x, [], m),
        _build_rule_step(checks[0]),
        _build_rule_step(checks[1], is_reversed=True),
        _build_rule_step(checks[2]),
        *mediator_effect.steps,
    )
    return Derivation("the front-door formula", formula, steps)


def _build_total_probability_step(y: list[str], x: list[str], w: list[str], z: list[str]) -> DerivationStep:
    expansion = f"{_format_sum(z)}{format_probability(y, x, z + w)} {format_probability(z, x, w)}"
    reason = f"The law of total probability, over {_format_names(z)}."
    return DerivationStep(f"{format_probability(y, x, w)} = {expansion}", reason)


def _build_rule_step(check: RuleCheck, is_reversed: bool = False) -> DerivationStep:
    sides = (check.after, check.before) if is_reversed else (check.before, check.after)
    return DerivationStep(" = ".join(sides), check.reason)


def derive_by_id(query: IdentificationQuery, factorization: Factorization) -> Derivation:
    """Return the derivation by ID or IDC of an identifiable `query`, from its `factorization`."""
    method = "the IDC algorithm" if query.conditions else "the ID algorithm"
    formula = build_conditional_formula(factorization, query.conditions)
    return Derivation(method, formula, tuple(iter_id_steps(query, factorization)))


def iter_id_steps(query: IdentificationQuery, factorization: Factorization) -> Iterator[DerivationStep]:
    """Yield the steps of ID and IDC. If a c-factor is not identifiable, only that c-factor is expanded."""
    y, x, w = (
        sorted(query.outcomes),
        sorted(factorization.treatments),
        sorted(query.conditions & factorization.outcomes),
    )
    yw, ancestral_set, c_factors = sorted(factorization.outcomes), factorization.ancestral_set, factorization.c_factors
    conditional, joint = format_probability(y, x, w), format_probability(yw, x)
    if exchanged := factorization.treatments - query.treatments:
        reason = f"Rule 2 (IDC line 1): conditioning on {_format_names(exchanged)} is equivalent to intervening."
        yield DerivationStep(f"{format_query(query)} = {conditional}", reason)
    if w:
        reason = "Conditional probability (IDC line 2). The denominator is a marginal of the numerator."
        yield DerivationStep(f"{conditional} = {joint} / {format_probability(w, x)}", reason)
    active = sorted(include_parents(query.graph, ancestral_set) - ancestral_set)
    if active != x:
        deleted = _format_names(set(x) - set(active))
        reason = f"Rule 3 (ID lines 2 and 3): no directed path remains from {deleted} to {_format_names(yw)}."
        yield DerivationStep(f"{joint} = {format_probability(yw, active)}", reason)
    if ancestral_set != factorization.outcomes or len(c_factors) > 1:
        product = " ".join(_format_c_factor(c_factor, c_factor.target) for c_factor in c_factors)
        equation = f"{format_probability(yw, active)} = {_format_sum(ancestral_set - factorization.outcomes)}{product}"
        yield DerivationStep(equation, "Factorization (ID line 4): one factor for each remaining c-component.")
    for c_factor in list(islice(factorization.iter_unidentified(), 1)) or c_factors:
        yield from _iter_c_factor_steps(c_factor)


def _iter_c_factor_steps(c_factor: CFactor) -> Iterator[DerivationStep]:
    source = "the observed distribution"
    for index, (stage, formula) in enumerate(zip(c_factor.stages, c_factor.formulas, strict=True)):
        if index:
            marginalized = c_factor.stages[index - 1].c_component - stage.ancestors
            source = f"the last factor, with {_format_names(marginalized)} summed out by line 2"
        reason = f"Factorization (ID line {6 if stage.c_component == c_factor.target else 7})"
        left_side = _format_c_factor(c_factor, stage.c_component)
        right_side = format_formula(formula, reserved_names=include_parents(c_factor.graph, stage.c_component))
        if left_side == right_side:
            yield DerivationStep(f"{left_side} is observed", f"{reason}: the c-component has no external parent.")
        else:
            yield DerivationStep(f"{left_side} = {right_side}", f"{reason} of {source}.")
    if not c_factor.is_identified:
        component, target = _format_names(c_factor.identified_component), _format_names(c_factor.target)
        reason = f"ID line 5: {component} form one c-component, and all are ancestors of {target}."
        yield DerivationStep(f"{_format_c_factor(c_factor, c_factor.target)} has no formula", reason)


def _format_c_factor(c_factor: CFactor, c_component: NodeSet) -> str:
    return format_probability(sorted(c_component), sorted(include_parents(c_factor.graph, c_component) - c_component))


def _format_sum(names: Iterable[str]) -> str:
    subscript = ", ".join(map(quote_name, sorted(names)))
    return subscript and f"Σ_{{{subscript}}} "


def _format_names(names: Iterable[str]) -> str:
    return format_list(map(quote_name, sorted(names)))
