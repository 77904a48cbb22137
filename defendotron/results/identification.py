"""The results of `identify` and of the rules of do-calculus."""

from collections.abc import Iterator
from typing import Self

from causal.formatting import format_list
from causal.graphs.admg import Edge, Graph
from causal.identification.derivation import DerivationStep
from causal.identification.do_calculus import RuleCheck
from causal.identification.hedges import Hedge
from defendotron.rendering.blocks import Block, PreformattedBlock
from defendotron.results.base import Result

_MAX_PRINTED_STEPS = 30


class IdentificationResult(Result):
    """An estimand with its derivation, or a hedge that proves that the query is not identifiable.

    Attributes:
        question: The query, without states.
        identifiable: Whether the observed distribution determines the query.
        formula: The estimand as text.
        latex: The estimand as LaTeX.
        method: The rule, criterion or algorithm that derived the estimand.
        free: Variables that occur in the estimand, whose value does not affect it.
        steps: The derivation, or the steps that lead to the hedge.
        hedge: The witness of non-identifiability.
        measure: Sets of latent variables, each of which would identify the query if it were observed.
        candidates: The distinct estimands, if the DAGs of a learned equivalence class disagree.
        unsettled: The undirected edges on which they disagree.
    """

    question: str
    identifiable: bool
    formula: str | None = None
    latex: str | None = None
    method: str | None = None
    free: tuple[str, ...] = ()
    steps: tuple[DerivationStep, ...] = ()
    hedge: Hedge | None = None
    measure: tuple[tuple[str, ...], ...] = ()
    candidates: tuple[str, ...] = ()
    unsettled: tuple[Edge, ...] = ()

    def render_blocks(self) -> Iterator[Block]:
        if self.candidates:
            yield f"{self.question} is not determined: the DAGs of the equivalence class give different formulas."
            yield PreformattedBlock(self.candidates)
        elif self.hedge:
            yield f"{self.question} is not identifiable: no amount of data on these variables determines it."
            yield from self._render_hedge(self.hedge)
        else:
            yield f"{self.question} is identifiable, by {self.method}:"
            yield PreformattedBlock([f"{self.question} = {self.formula}"])
            if self.free:
                yield f"This holds for any value of {format_list(self.free)}. On a table, the values are averaged."
        if self.steps:
            steps = enumerate(self.steps[:_MAX_PRINTED_STEPS], start=1)
            yield PreformattedBlock(
                [line for number, step in steps for line in (f"{number}. {step.equation}", f"   {step.reason}")]
            )
        if len(self.steps) > _MAX_PRINTED_STEPS:
            yield f'The JSON field "steps" has all {len(self.steps)} steps.'

    def _render_hedge(self, hedge: Hedge) -> Iterator[Block]:
        yield (
            f"The hedge is {{{', '.join(hedge.forest)}}} around {{{', '.join(hedge.subforest)}}}. The larger set is "
            "one c-component and is ancestral to the smaller, so latent confounding can reproduce the effect:"
        )
        yield PreformattedBlock([str(Graph(directed_edges=hedge.arrows, bidirected_edges=hedge.confounded))])
        alternatives = [
            format_list(f"the confounder {name}" if " <-> " in name else name for name in names)
            for names in self.measure
        ]
        measurements = format_list(alternatives, "or")
        yield f"Measuring {measurements} would give a formula. On a table, ask and effect give bounds."


class RuleResult(Result):
    """The test of one rule of do-calculus. It is truthy if the rule applies.

    Attributes:
        rule: 1, 2 or 3.
        applies: Whether `separation` holds in `graph`, so that `before` equals `after`.
        before: The probability that the rule rewrites.
        after: The rewritten probability.
        surgery: A description of the edges that are removed to obtain `graph`.
        separation: The d-separation that the rule requires.
        open_path: An active path that violates `separation`, or None.
    """

    rule: int
    applies: bool
    before: str
    after: str
    surgery: str
    separation: str
    open_path: str | None
    _check: RuleCheck

    @classmethod
    def from_check(cls, check: RuleCheck) -> Self:
        return cls(
            rule=check.rule,
            applies=check.applies,
            before=check.before,
            after=check.after,
            surgery=check.mutilation,
            separation=check.separation,
            open_path=check.active_path,
            _check=check,
        )

    @property
    def graph(self) -> Graph:
        """The mutilated graph."""
        return self._check.mutilated_graph

    @property
    def reason(self) -> str:
        """The rule's condition, as a sentence."""
        return self._check.reason

    def to_dict(self) -> dict[str, object]:
        return super().to_dict() | {"graph": str(self.graph)}

    def render_blocks(self) -> Iterator[Block]:
        if self.applies:
            yield f"Rule {self.rule} applies: {self.before} = {self.after}, since {self.separation} in {self.surgery}:"
        else:
            yield f"Rule {self.rule} does not turn {self.before} into {self.after}."
            yield f"It needs {self.separation}, but {self.open_path} is open in {self.surgery}:"
        yield PreformattedBlock([str(self.graph)])

    def __bool__(self) -> bool:
        return self.applies
