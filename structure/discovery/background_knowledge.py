"""Background knowledge about the DAG: forbidden edges, required edges and temporal tiers.

Tiers constrain directed paths, not only edges: no variable is an ancestor of an earlier tier, even through variables
that are in no tier. Equivalently, some topological order of the DAG respects the tiers.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, product
from typing import Any

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.formatting import format_list
from causal.graphs.admg import Edge, Graph
from causal.graphs.extensions import ConsistentExtensions
from causal.graphs.pdag import PDAG
from causal.graphs.traversal import build_adjacency
from causal.syntax.graph_parser import parse_graph
from causal.syntax.identifiers import parse_names, quote_name, split_outside_quotes

Tiers = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class BackgroundKnowledge:
    """Forbidden and required edges, and any number of `orders`, each a sequence of tiers. Always consistent.

    >>> knowledge = parse_background_knowledge(tiers="S < V, E < H", forbid="V -> E")
    >>> knowledge.allows_edge("H", "S"), knowledge.allows_edge("V", "E"), knowledge.allows_edge("E", "V")
    (False, False, True)
    """

    forbidden: tuple[Edge, ...] = ()
    required: tuple[Edge, ...] = ()
    orders: tuple[Tiers, ...] = ()

    def __post_init__(self) -> None:
        vars(self).update(
            forbidden=tuple(sorted({(a, b) for a, b in self.forbidden})),
            required=tuple(sorted({(a, b) for a, b in self.required})),
            orders=tuple(dict.fromkeys(tuple(map(tuple, tiers)) for tiers in self.orders)),
        )
        for a, b in sorted(set(self.forbidden) & set(self.required)):
            raise InvalidParameterError(f"{a} -> {b} is both required and forbidden. Remove one of the two.")
        if cycle := self._describe_cycle(()):
            raise InvalidParameterError(f"The background knowledge is contradictory: {cycle}. Remove one of these.")

    @cached_property
    def names(self) -> tuple[str, ...]:
        groups = [*self.forbidden, *self.required, *(tier for tiers in self.orders for tier in tiers)]
        return tuple(sorted({name for group in groups for name in group}))

    @cached_property
    def precedence_pairs(self) -> tuple[Edge, ...]:
        """The pairs (earlier, later) from the required edges and from consecutive tiers."""
        tiered = {
            pair for tiers in self.orders for earlier, later in pairwise(tiers) for pair in product(earlier, later)
        }
        return tuple(sorted({*tiered, *self.required}))

    def precedes(self, earlier: str, later: str) -> bool:
        """Return whether `later` is known not to be an ancestor of `earlier`."""
        return later in self._successors.get(earlier, ())

    def allows_edge(self, parent: str, child: str) -> bool:
        """Return whether the edge `parent -> child`, considered alone, is permitted."""
        return (parent, child) not in self._forbidden_set and not self.precedes(child, parent)

    def with_tiers(self, *tiers: Iterable[str]) -> "BackgroundKnowledge":
        """Return a copy with one more sequence of tiers. Empty tiers are skipped."""
        nonempty = tuple(tier for tier in map(tuple, tiers) if tier)
        return (
            BackgroundKnowledge(self.forbidden, self.required, (*self.orders, nonempty)) if len(nonempty) > 1 else self
        )

    def __or__(self, other: "BackgroundKnowledge") -> "BackgroundKnowledge":
        return BackgroundKnowledge(
            self.forbidden + other.forbidden, self.required + other.required, self.orders + other.orders
        )

    def __bool__(self) -> bool:
        return bool(self.names)

    def find_consistent_extensions(self, pdag: PDAG, allowed_colliders: Iterable[str] = ()) -> ConsistentExtensions:
        """Return the DAG extensions of `pdag` that satisfy this knowledge."""
        edges = {*pdag.directed_edges, *pdag.undirected_edges, *((b, a) for a, b in pdag.undirected_edges)}
        return ConsistentExtensions(
            pdag, [*self.precedence_pairs, *((b, a) for a, b in self.forbidden if (a, b) in edges)], allowed_colliders
        )

    def orient_pdag(self, pdag: PDAG) -> PDAG:
        """Return `pdag` with each edge oriented that has one direction in all extensions satisfying this knowledge.

        >>> print(parse_background_knowledge(tiers="A < B").orient_pdag(PDAG.from_dag(Graph("A -> B -> C"))))
        A -> B; B -> C
        """
        return self.find_consistent_extensions(pdag).orient_invariant_edges() if self else pdag

    def find_violation(self, graph: Graph) -> str:
        """Return a clause that states how `graph` violates this knowledge, or "" if it does not."""
        edges = set(graph.directed_edges)
        for a, b in sorted(edges & self._forbidden_set):
            return f"it has the forbidden edge {a} -> {b}"
        for a, b in sorted(set(self.required) - edges):
            return f"it lacks the required edge {a} -> {b}"
        return self._describe_cycle(graph.directed_edges) if self.orders else ""

    def to_dict(self) -> dict[str, Any]:
        """Return JSON values from which `BackgroundKnowledge(**...)` builds an equal object."""
        return {
            "forbidden": [list(edge) for edge in self.forbidden],
            "required": [list(edge) for edge in self.required],
            "orders": [[list(tier) for tier in tiers] for tiers in self.orders],
        }

    def _describe_cycle(self, edges: Sequence[Edge]) -> str:
        """Describe a cycle among the precedence pairs and `edges`, or return "" if there is none."""
        pairs = [*self.precedence_pairs, *edges]
        try:
            TopologicalSorter(
                build_adjacency(sorted({name for pair in pairs for name in pair}), [pair[::-1] for pair in pairs])
            ).prepare()
        except CycleError as error:
            templates = dict.fromkeys(self.required, "{} -> {} is required") | dict.fromkeys(edges, "it has {} -> {}")
            return format_list(
                templates.get(pair, "{} comes before {}").format(*pair) for pair in pairwise(error.args[1])
            )
        return ""

    @cached_property
    def _forbidden_set(self) -> frozenset[Edge]:
        return frozenset(self.forbidden)

    @cached_property
    def _successors(self) -> Mapping[str, set[str]]:
        """The transitive closure of `precedence_pairs`."""
        adjacency = build_adjacency(self.names, self.precedence_pairs)
        successors: dict[str, set[str]] = {}
        for name in TopologicalSorter(adjacency).static_order():
            successors[name] = set()
            for other in adjacency[name]:
                if other not in successors[name]:
                    successors[name] |= {other, *successors[other]}
        return successors


def parse_background_knowledge(forbid: Any = None, require: Any = None, tiers: Any = None) -> BackgroundKnowledge:
    """Parse the public keywords: each is text, a list of texts, or pairs or lists of names.

    >>> from_text = parse_background_knowledge(require="A -> B", tiers="A < C")
    >>> from_text == parse_background_knowledge(require=[("A", "B")], tiers=[["A"], ["C"]])
    True
    """
    return BackgroundKnowledge(_parse_edges(forbid, "forbid"), _parse_edges(require, "require"), _parse_orders(tiers))


def format_tiers(tiers: Iterable[Iterable[str]]) -> str:
    """Return `tiers` in the syntax that `parse_background_knowledge` reads.

    >>> format_tiers([["S"], ["V", "E"]])
    'S < V, E'
    """
    return " < ".join(", ".join(map(quote_name, tier)) for tier in tiers)


def _parse_edges(value: Any, parameter_name: str) -> tuple[Edge, ...]:
    edges: list[Edge] = []
    for item in value.directed_edges if isinstance(value, Graph) else _to_list(value):
        if isinstance(item, str):
            parsed = parse_graph(item)
            if parsed.bidirected_edges or set(parsed.nodes) != {
                name for edge in parsed.directed_edges for name in edge
            }:
                raise InvalidParameterError(
                    f'{format_parameter(parameter_name)} takes edges such as "A -> B; C -> D", and is "{item}".'
                )
            edges += parsed.directed_edges
        elif isinstance(item, Sequence) and len(item) == 2:
            edges.append((str(item[0]), str(item[1])))
        else:
            raise InvalidParameterError(
                f'{format_parameter(parameter_name)} takes directed edges, as "A -> B" or as pairs, and {item!r} is '
                "neither."
            )
    return tuple(edges)


def _parse_orders(value: Any) -> tuple[Tiers, ...]:
    items = _to_list(value)
    if all(isinstance(item, str) and len(split_outside_quotes(item, "<")) > 1 for item in items):
        orders = [split_outside_quotes(item, "<") for item in items]
    else:
        orders = [items]
    parsed_orders = tuple(
        tuple(parse_names(tier if isinstance(tier, Iterable) else [tier]) for tier in order) for order in orders
    )
    for tiers in parsed_orders:
        if len(tiers) < 2 or not all(tiers):
            raise InvalidParameterError(
                f'{format_parameter("tiers")} takes two or more groups of names separated by <, such as "A, B < C", '
                f'and is "{format_tiers(tiers)}".'
            )
    return parsed_orders


def _to_list(value: Any) -> list[Any]:
    if value is None or (isinstance(value, str) and not value.strip()):
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
