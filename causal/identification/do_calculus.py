"""Pearl's three rules of do-calculus. Each rewrites a probability if a d-separation holds in a mutilated graph.

With the laws of probability, the rules derive every identifiable effect. The arguments are named as in the rules: `y`
are the outcomes, `z` the variables that the rule changes, `x` the other interventions and `w` the other conditions.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.graphs.d_separation import find_active_paths
from causal.syntax.identifiers import quote_name


@dataclass(frozen=True)
class RuleCheck:
    """Whether a rule rewrites `before` as `after`. It does if `separation` holds in `mutilated_graph`.

    `mutilation` describes the removed edges, and `active_path` is the witness if the separation fails.
    """

    rule: int
    before: str
    after: str
    separation: str
    mutilation: str
    mutilated_graph: Graph
    active_path: str | None

    @property
    def applies(self) -> bool:
        return self.active_path is None

    @property
    def reason(self) -> str:
        return f"Rule {self.rule}: {self.separation} in {self.mutilation}."


def check_rule(
    rule: int, graph: Graph, y: Sequence[str], z: Sequence[str], x: Sequence[str] = (), w: Sequence[str] = ()
) -> RuleCheck:
    """Test the condition of `rule`, which is 1, 2 or 3, for disjoint sets of variables.

    >>> check_rule(1, Graph("Z -> X -> Y"), ["Y"], ["Z"], x=["X"]).reason
    'Rule 1: Y ⊥ Z | X in the graph without arrows into X.'
    """
    no_incoming, no_outgoing, conditioning_set = [*x], z if rule == 2 else (), [*x, *w]
    if rule == 3:
        evidence_ancestors = graph.without_arrows_into(x).ancestors(w)
        no_incoming += [name for name in z if name not in evidence_ancestors]
    mutilated = graph.without_arrows_into(no_incoming).remove_outgoing_edges(no_outgoing)
    path = next(find_active_paths(mutilated, y, z, conditioning_set), None)
    removals = [
        f"{direction} {format_list(map(quote_name, names))}"
        for direction, names in (("into", no_incoming), ("out of", no_outgoing))
        if names
    ]
    z_observed = format_probability(y, x, [*z, *w])
    condition = f" | {_join_names(conditioning_set)}" if conditioning_set else ""
    return RuleCheck(
        rule=rule,
        before=z_observed if rule == 1 else format_probability(y, sorted([*x, *z]), w),
        after=z_observed if rule == 2 else format_probability(y, x, w),
        separation=f"{_join_names(y)} ⊥ {_join_names(z)}{condition}",
        mutilation=f"the graph without arrows {' or '.join(removals)}" if removals else "the graph as it is",
        mutilated_graph=mutilated,
        active_path=None if path is None else str(path),
    )


def format_probability(outcomes: Iterable[str], treatments: Iterable[str] = (), conditions: Iterable[str] = ()) -> str:
    """Return the text of P(outcomes | do(treatments), conditions).

    >>> format_probability(["Y"], ["X", "Dose (mg)"], ["W"])
    'P(Y | do(X, "Dose (mg)"), W)'
    """
    intervened = _join_names(treatments)
    right_side = ", ".join(filter(None, [intervened and f"do({intervened})", _join_names(conditions)]))
    return f"P({_join_names(outcomes)}{right_side and ' | '}{right_side})"


def _join_names(names: Iterable[str]) -> str:
    return ", ".join(map(quote_name, names))
