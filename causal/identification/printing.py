"""Formulas as text and as LaTeX. Variable names are quoted or escaped, so that they cannot be read as syntax."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from causal.identification.expressions import (
    Expression,
    Formula,
    Invariant,
    Probability,
    Ratio,
    Sum,
    find_arbitrary_variables,
    find_free_variables,
    get_subexpressions,
    list_subexpressions,
)
from causal.syntax.identifiers import quote_name

_MIN_TERMS_TO_ABBREVIATE = 200
"""The expanded size from which repeated subexpressions are abbreviated. Nesting makes the size exponential."""

_ESCAPES = {character: "\\" + character for character in "{}$&#_%"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def _format_latex_name(name: str) -> str:
    if re.fullmatch("[A-Za-z]", name):
        return name
    return (
        r"\text{"
        + "".join(_ESCAPES.get(character, character if character.isprintable() else " ") for character in name)
        + "}"
    )


class Notation(NamedTuple):
    """The separators and %-templates of one output format."""

    format_name: Callable[[str], str]
    bar: str
    times: str
    sum: str
    ratio: str
    brackets: str
    parentheses: str
    abbreviation: str
    where: str


TEXT = Notation(quote_name, " | ", " ", "Σ_{%s} %s", "[%s] / [%s]", "[%s]", "(%s)", "Q%d", ", where ")
LATEX = Notation(
    _format_latex_name,
    r" \mid ",
    r"\,",
    r"\sum_{%s} %s",
    r"\frac{%s}{%s}",
    r"\left[%s\right]",
    "%s",
    "Q_{%d}",
    r",\quad\text{where }",
)


def format_formula(formula: Formula, notation: Notation = TEXT, reserved_names: Iterable[str] = ()) -> str:
    """Return `formula` in `notation`. A bound variable is primed if it shadows a variable or is in `reserved_names`.

    >>> x, y = frozenset("X"), frozenset("Y")
    >>> format_formula((Sum(x, (Probability(y, x), Probability(x))),), LATEX, reserved_names=x)
    "\\\\sum_{X'} P(Y \\\\mid X')\\\\,P(X')"
    """
    printer = _FormulaPrinter(notation, _number_shared_terms(formula))
    text = printer.format_product(
        formula, dict.fromkeys([*reserved_names, *find_free_variables(formula), *find_arbitrary_variables(formula)], 0)
    )
    definitions = []
    for term in printer.shared_terms:
        prime_counts = dict.fromkeys([*term.free_variables, *find_arbitrary_variables((term,))], 0)
        definitions.append(f"{printer.format_term(term, prime_counts)} = {printer.format_expanded(term, prime_counts)}")
    return notation.where.join(filter(None, [text, "; ".join(definitions)]))


def _number_shared_terms(formula: Formula) -> dict[Expression, int]:
    """Return a number for each repeated sum or ratio, if `formula` is long enough to be abbreviated."""
    terms = list_subexpressions(formula)
    expanded_sizes: dict[Expression, int] = {}
    for term in terms:
        expanded_sizes[term] = 1 + sum(expanded_sizes[child] for child in get_subexpressions(term))
    if sum(expanded_sizes[term] for term in formula) < _MIN_TERMS_TO_ABBREVIATE:
        return {}
    use_counts = Counter([*formula, *(child for term in terms for child in get_subexpressions(term))])
    shared = [term for term in terms if use_counts[term] > 1 and isinstance(term, Sum | Ratio)]
    return {term: number for number, term in enumerate(shared, start=1)}


class _FormulaPrinter(NamedTuple):
    notation: Notation
    shared_terms: Mapping[Expression, int]

    def format_product(self, formula: Formula, prime_counts: Mapping[str, int]) -> str:
        """A sum extends to the end of its product, so sums come last, and all but the last are bracketed."""
        terms = [part for term in formula for part in (term.body if isinstance(term, Invariant) else [term])]
        terms.sort(key=lambda term: isinstance(term, Sum))
        texts = [self.format_term(term, prime_counts) for term in terms]
        for index, term in enumerate(terms[:-1]):
            if isinstance(term, Sum | Ratio) and term not in self.shared_terms:
                template = self.notation.brackets if isinstance(term, Sum) else self.notation.parentheses
                texts[index] = template % texts[index]
        return self.notation.times.join(texts) or "1"

    def format_term(self, term: Expression, prime_counts: Mapping[str, int]) -> str:
        if term not in self.shared_terms:
            return self.format_expanded(term, prime_counts)
        abbreviation = self.notation.abbreviation % self.shared_terms[term]
        return f"{abbreviation}({self.format_names(term.free_variables, prime_counts)})"

    def format_expanded(self, term: Expression, prime_counts: Mapping[str, int]) -> str:
        match term:
            case Probability():
                sides = [self.format_names(names, prime_counts) for names in (term.outcomes, term.conditions) if names]
                return f"P({self.notation.bar.join(sides)})"
            case Sum():
                prime_counts = {
                    **prime_counts,
                    **{name: prime_counts.get(name, -1) + 1 for name in term.bound_variables},
                }
                return self.notation.sum % (
                    self.format_names(term.bound_variables, prime_counts),
                    self.format_product(term.body, prime_counts),
                )
            case Ratio():
                return self.notation.ratio % (
                    self.format_product(term.numerator, prime_counts),
                    self.format_product(term.denominator, prime_counts),
                )
        return self.format_product(term.body, prime_counts)

    def format_names(self, names: Iterable[str], prime_counts: Mapping[str, int]) -> str:
        return ", ".join(self.notation.format_name(name) + "'" * prime_counts[name] for name in sorted(names))
