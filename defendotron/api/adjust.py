"""`adjust`: the adjustment sets, instruments and front-door sets of an effect."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Unpack

from causal.exceptions import InvalidParameterError
from causal.formatting import format_list
from causal.graphs.adjustment import find_minimal_adjustment_sets, find_optimal_adjustment_set, is_selection_ignorable
from causal.graphs.admg import Graph
from causal.syntax.identifiers import NamesLike, unquote_name
from defendotron.analysis.adjustment import (
    describe_unblockable_path,
    find_adjustment_violation,
    find_common_adjustment_sets,
    find_common_frontdoor_sets,
    find_common_instruments,
)
from defendotron.api.graph_source import GraphSource, parse_node_names
from defendotron.models.options import Source, SourceOptions
from defendotron.results.adjustment import AdjustmentResult, NodeSet

MAX_SETS = 20
"""The maximum number of adjustment sets, and of front-door sets, in a result."""


def adjust(
    source: Source, x: NamesLike, y: str, *, check: NamesLike = None, **options: Unpack[SourceOptions]
) -> AdjustmentResult:
    """Find the adjustment sets, instruments and front-door sets that identify the effect of `x` on `y`.

    Args:
        source: A graph (a file, or anything that `Graph` accepts), or any source that `load` accepts.
        x: The treatment, or several that are set jointly.
        y: The outcome.
        check: A set of covariates to test against the adjustment criterion. `""` is the empty set.
        **options: The source options, as for `load`. A bare graph accepts only `hidden`.

    Returns:
        A result with the `minimal_sets`, the `optimal_set`, the `instruments` and the `frontdoor` sets, and, if `check`
        is given, whether it is `valid` and the `reason`.

    Raises:
        InvalidParameterError: A variable is unknown, `x` is empty or contains `y`, or one of them is latent, selected
            or adjusted.
        InvalidDataError: The graph or the source is malformed.
        ResourceLimitError: A learned CPDAG has too many orientations at `x`.

    >>> result = adjust("sevh", "V", "H")
    >>> result.minimal_sets, result.optimal_set
    ((('E',), ('S',)), ('E',))
    >>> adjust("Z -> X -> M -> Y; Z -> Y", "X", "Y", check="Z, M").reason
    'M lies on a causal path from X to Y, so adjusting for it removes part of the effect.'
    """
    x, y, checked = parse_node_names(x), unquote_name(str(y)), None if check is None else parse_node_names(check)
    if not x:
        raise InvalidParameterError("Name at least one treatment, x.")
    graph_source = GraphSource.from_source(
        source, options, required_names=(*x, y, *(checked or ())), allow_conditioned=True
    )
    if y in x:
        raise InvalidParameterError(f"{y} is both the treatment and the outcome. Name two different variables.")
    specified_graph = graph_source.specified_graph
    if latent := [name for name in (*x, y) if specified_graph and name in specified_graph.latent]:
        raise InvalidParameterError(f"{latent[0]} is hidden, so it can be neither the treatment nor the outcome.")
    graph_source.check_unconditioned([*x, y])
    candidates = graph_source.find_candidate_graphs(x, [y])
    graphs = candidates.graphs
    if checked is not None:
        checked = tuple(dict.fromkeys([*checked, *sorted(graphs[0].adjusted)]))
    sets_by_graph = [list(islice(find_minimal_adjustment_sets(graph, x, y), MAX_SETS + 1)) for graph in graphs]
    minimal_sets = find_common_adjustment_sets(graphs, x, y, sets_by_graph)
    optimal_sets = {find_optimal_adjustment_set(graph, x, y) for graph in graphs}
    optimal_set = next(iter(optimal_sets)) if len(optimal_sets) == 1 else None
    has_other_strategies = len(x) == 1 and not graphs[0].conditioned
    instruments = find_common_instruments(graphs, x[0], y) if has_other_strategies else []
    frontdoor_sets, has_more_frontdoor_sets = (
        find_common_frontdoor_sets(graphs, x[0], y, MAX_SETS) if has_other_strategies else ([], False)
    )
    violations = [] if checked is None else [find_adjustment_violation(graph, x, y, checked) for graph in graphs]
    graphs_disagree = (
        max(len(set(map(frozenset, sets_by_graph))), len(optimal_sets), len(set(map(bool, violations)))) > 1
    )
    notes = list(_describe_conditioning(graphs[0], x, y)) if minimal_sets else []
    if not minimal_sets and not has_other_strategies:
        notes.append("Instruments and front-door sets were not searched for.")
    if not any(y in graph.descendants(x) for graph in graphs):
        notes.append(
            f"No directed path leads from {format_list(x, 'or')} to {y}, so the graph itself says that the effect is "
            "zero."
        )
    if graphs_disagree and candidates.orientation_hint:
        notes.append(candidates.orientation_hint)
    witness = "" if minimal_sets else "The candidate DAGs need different sets."
    if not any(sets_by_graph):
        witness = describe_unblockable_path(graphs[0], x, y)
    result = AdjustmentResult(
        treatment=x[0] if len(x) == 1 else x,
        outcome=y,
        minimal_sets=_sort_node_sets(minimal_sets)[:MAX_SETS],
        optimal_set=None if optimal_set is None else tuple(sorted(optimal_set)),
        instruments=tuple(name for name, conditioning_set in instruments if not conditioning_set),
        conditional_instruments={name: tuple(sorted(nodes)) for name, nodes in instruments if nodes},
        frontdoor=_sort_node_sets(frontdoor_sets),
        more_sets=any(len(sets) > MAX_SETS for sets in sets_by_graph),
        more_frontdoor=has_more_frontdoor_sets,
        checked=checked,
        valid=None if checked is None else not any(violations),
        reason=None if checked is None else _summarize_violations(violations),
        unsettled=candidates.undirected_edges if graphs_disagree else (),
        selected=tuple(sorted(graphs[0].selected)),
        notes=tuple(notes),
        _nonexistence_witness=witness,
    )
    return graph_source.attach_provenance(result, candidates)


def _describe_conditioning(graph: Graph, x: Sequence[str], y: str) -> Iterator[str]:
    if graph.adjusted:
        yield f"The graph marks {format_list(sorted(graph.adjusted))} as adjusted, so every set includes that."
    if graph.selected and is_selection_ignorable(graph, x, y):
        yield "The effect among the selected units equals the effect in the whole population."
    elif graph.selected:
        yield f"Selection is associated with {y}, so the effect in the whole population may differ."


def _sort_node_sets(sets: Iterable[frozenset[str]]) -> tuple[NodeSet, ...]:
    return tuple(sorted((tuple(sorted(nodes)) for nodes in sets), key=lambda nodes: (len(nodes), nodes)))


def _summarize_violations(violations: Sequence[str | None]) -> str:
    if not any(violations):
        return "It blocks every non-causal path, and no causal one."
    return ("" if all(violations) else "It fails in some of the candidate DAGs. ") + next(filter(None, violations))
