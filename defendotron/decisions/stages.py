"""The temporal order of decisions and observations, under the no-forgetting assumption."""

from collections.abc import Iterable, Sequence
from itertools import combinations, groupby
from typing import NamedTuple

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.syntax.identifiers import NamesLike, parse_names, split_outside_quotes

OrderLike = str | Iterable[NamesLike] | None


class Stage(NamedTuple):
    """Observations, followed by decisions that are made jointly. The first stage has no observations."""

    observations: tuple[str, ...]
    decisions: tuple[str, ...]


def parse_order(order: OrderLike) -> tuple[tuple[str, ...], ...]:
    """Return the groups of names between the `<` signs of `order`, earliest first."""
    return tuple(map(parse_names, split_outside_quotes(order, "<") if isinstance(order, str) else order or ()))


def build_stages(groups: Sequence[Sequence[str]], decisions: Sequence[str]) -> tuple[Stage, ...]:
    """Return the stages of an order. Decisions with no observation between them form one stage.

    >>> build_stages(parse_order("Test < Result < Drill"), ["Test", "Drill"])
    (Stage(observations=(), decisions=('Test',)), Stage(observations=('Result',), decisions=('Drill',)))
    """
    _check_groups(groups, decisions)
    stages, names = [Stage((), ())], [name for group in groups or [decisions] for name in group]
    for is_decision, run in groupby(names, decisions.__contains__):
        if is_decision:
            stages[-1] = stages[-1]._replace(decisions=tuple(run))
        else:
            stages.append(Stage(tuple(run), ()))
    return (stages[0], *(stage for stage in stages[1:] if stage.decisions))


def infer_order(graph: Graph, decisions: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    """Return the order that the informational arcs imply: the parents of a decision are observed before it.

    Raises InvalidParameterError if two decisions have different observations and no directed path orders them.

    >>> infer_order(Graph("Test -> Result -> Drill"), ["Drill", "Test"])
    (('Test',), ('Result',), ('Drill',))
    """
    ancestors = {name: {name, *graph.ancestors(name)}.intersection(decisions) for name in decisions}
    observations = {
        name: {parent for earlier in ancestors[name] for parent in graph.parents(earlier)}.difference(decisions)
        for name in decisions
    }
    for first, second in combinations(decisions, 2):
        is_ordered = first in ancestors[second] or second in ancestors[first]
        if not is_ordered and observations[first] != observations[second]:
            raise InvalidParameterError(
                f"The influence diagram does not order the decisions {first} and {second}, which have different "
                f"observations. Add an arc between them, or pass {format_parameter('order')}."
            )
    names = [name for node in graph.topological_order if node in decisions for name in (*graph.parents(node), node)]
    return tuple((name,) for name in dict.fromkeys(names))


def check_temporal_order(graph: Graph, stages: Sequence[Stage]) -> None:
    """Raise InvalidParameterError if a variable is observed before a decision of which it is a descendant."""
    mutilated_graph = graph.without_arrows_into([name for stage in stages for name in stage.decisions])
    observed: list[str] = []
    for stage in stages:
        observed += stage.observations
        for decision in stage.decisions:
            if descendants := [name for name in observed if name in mutilated_graph.descendants(decision)]:
                name = descendants[0]
                raise InvalidParameterError(
                    f"{format_parameter('order')} has {name} observed before {decision}, but {decision} causes {name} "
                    f"in the graph. Put {name} after {decision}, or correct the graph."
                )


def _check_groups(groups: Sequence[Sequence[str]], decisions: Sequence[str]) -> None:
    names, parameter = [name for group in groups for name in group], format_parameter("order")
    if not all(groups):
        raise InvalidParameterError(f'{parameter} has nothing on one side of a "<". Write "Test < Result < Drill".')
    if duplicates := [name for index, name in enumerate(names) if name in names[:index]]:
        raise InvalidParameterError(f"{parameter} names {duplicates[0]} twice. Keep one.")
    if groups and (missing := [name for name in decisions if name not in names]):
        raise InvalidParameterError(f"{parameter} omits {format_list(missing)}. It must include every decision.")
    for group in groups:
        if len({name in decisions for name in group}) > 1:
            raise InvalidParameterError(
                f"{parameter} has decisions and observations in one step ({format_list(group)}), so their order is "
                'ambiguous. Put a "<" between them.'
            )
