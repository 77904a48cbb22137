"""The results of `adjust` and `separate`."""

from collections.abc import Iterable, Iterator, Mapping

from causal.formatting import format_list
from causal.graphs.admg import Edge
from causal.syntax.identifiers import quote_name
from defendotron.rendering.blocks import Block, TableBlock
from defendotron.rendering.paths import format_node_set
from defendotron.results.base import Result

_MAX_LISTED_INSTRUMENTS = 5
_MAX_ROW_WIDTH = 96

NodeSet = tuple[str, ...]


class AdjustmentResult(Result):
    """The graphical identification strategies for an effect. On a learned graph, each is valid in every candidate DAG.

    Attributes:
        treatment: The treatment, or a tuple of several.
        outcome: The outcome.
        minimal_sets: The minimal adjustment sets, smallest first.
        optimal_set: The adjustment set with the smallest asymptotic variance, if there is one.
        instruments: The instrumental variables that need no conditioning set.
        conditional_instruments: The conditioning set of each other instrument.
        frontdoor: The sets that satisfy the front-door criterion.
        more_sets: Whether `minimal_sets` is truncated.
        more_frontdoor: Whether `frontdoor` may be truncated.
        checked: The set that was passed as `check`.
        valid: Whether `checked` is a valid adjustment set.
        reason: The explanation of `valid`.
        unsettled: The undirected edges on whose orientation the sets depend.
        selected: The selection variables. If there are any, the sets identify the effect among the selected units.
    """

    treatment: str | NodeSet
    outcome: str
    minimal_sets: tuple[NodeSet, ...]
    optimal_set: NodeSet | None
    instruments: NodeSet
    conditional_instruments: Mapping[str, NodeSet]
    frontdoor: tuple[NodeSet, ...]
    more_sets: bool
    more_frontdoor: bool
    checked: NodeSet | None = None
    valid: bool | None = None
    reason: str | None = None
    unsettled: tuple[Edge, ...] = ()
    selected: NodeSet = ()
    _nonexistence_witness: str = ""

    def render_blocks(self) -> Iterator[Block]:
        treatments = self.treatment if isinstance(self.treatment, str) else format_list(self.treatment)
        effect = f"the effect of {treatments} on {self.outcome}"
        if self.selected:
            effect += f" among the units selected on {format_list(self.selected)}"
        if self.checked is not None:
            covariates = format_list(self.checked) if self.checked else "nothing"
            yield f"Adjusting for {covariates} {'gives' if self.valid else 'does not give'} {effect}. {self.reason}"
        if not self.minimal_sets:
            yield f"No adjustment set identifies {effect}. {self._nonexistence_witness}"
        elif not self.valid:
            smallest = format_list(self.minimal_sets[0]) if self.minimal_sets[0] else None
            yield f"For {effect}, adjust for {smallest}." if smallest else f"No adjustment is needed for {effect}."
        instrument_groups: dict[NodeSet, list[str]] = {(): list(self.instruments)} if self.instruments else {}
        for name, conditioning_set in self.conditional_instruments.items():
            instrument_groups.setdefault(conditioning_set, []).append(name)
        instruments = [
            format_list(map(quote_name, names), max_items=_MAX_LISTED_INSTRUMENTS)
            + (f" given {format_node_set(conditioning_set)}" if conditioning_set else "")
            for conditioning_set, names in instrument_groups.items()
        ]
        has_more_instruments = len(instruments) > _MAX_LISTED_INSTRUMENTS
        rows = [
            *_build_rows("Minimal sets", map(format_node_set, self.minimal_sets), self.more_sets),
            *_build_rows("Optimal set", [] if self.optimal_set is None else [format_node_set(self.optimal_set)]),
            *_build_rows("Instruments", instruments[:_MAX_LISTED_INSTRUMENTS], has_more_instruments),
            *_build_rows("Front-door sets", map(format_node_set, self.frontdoor), self.more_frontdoor),
        ]
        if rows:
            yield TableBlock(rows[0], rows[1:], "ll")


class SeparationResult(Result):
    """Whether two sets of variables are d-separated.

    Attributes:
        x: The first set.
        y: The second set.
        given: The conditioning set, with the graph's selected and adjusted variables.
        separated: Whether `given` d-separates `x` from `y`.
        open_paths: The shortest d-connecting paths.
        junctions: For each of those paths, whether each inner node is a chain, a fork or a collider.
        more_paths: Whether `open_paths` is truncated.
        unsettled: The undirected edges of a learned CPDAG that lie on those paths.
    """

    x: tuple[str, ...]
    y: tuple[str, ...]
    given: tuple[str, ...]
    separated: bool
    open_paths: tuple[str, ...]
    junctions: tuple[Mapping[str, str], ...]
    more_paths: bool
    unsettled: tuple[Edge, ...] = ()
    _path_explanations: tuple[str, ...] = ()

    def render_blocks(self) -> Iterator[Block]:
        subject = f"{format_list(self.x)} {'is' if len(self.x) == 1 else 'are'}"
        predicate = f"d-separated from {format_list(self.y)}" + (
            f" given {format_list(self.given)}" if self.given else ""
        )
        if self.separated:
            yield f"{subject} {predicate}: no path is open, so they are independent."
            return
        yield f"{subject} not {predicate}."
        rows = list(zip(self.open_paths, self._path_explanations, strict=True))
        if max(map(len, self.open_paths)) + max(map(len, self._path_explanations)) <= _MAX_ROW_WIDTH:
            yield TableBlock(("Open path", "Why it is open"), rows, "ll")
        else:
            yield from (f"{path} is open: {explanation}." for path, explanation in rows)
        if self.more_paths:
            yield f"These are the {len(self.open_paths)} shortest, and there are more."


def _build_rows(title: str, entries: Iterable[str], is_truncated: bool = False) -> list[tuple[str, str]]:
    lines = [*entries, *["and perhaps more"] * is_truncated]
    return [("" if index else title, line) for index, line in enumerate(lines)]
