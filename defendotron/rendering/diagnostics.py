"""Hints that name the parameters which would orient the undirected edges on which a result depends."""

from collections.abc import Sequence

from causal.diagnostics import format_parameter
from causal.formatting import format_list
from causal.graphs.admg import Edge
from causal.graphs.extensions import NodeOrder
from causal.syntax.identifiers import quote_name
from structure.discovery.background_knowledge import format_tiers


def format_orientation_hint(
    undirected_edges: Sequence[Edge], orders: Sequence[NodeOrder], treatments: Sequence[str]
) -> str:
    """Return the `tiers` and `before` values that would orient `undirected_edges`, or "" if there are none.

    The two examples are the topological `orders` with the most and the fewest nodes before the `treatments`.

    >>> print(format_orientation_hint([("S", "V")], [("V", "S"), ("S", "V")], ["V"]))
    The data cannot tell which way S -- V points. Say what comes first, with tiers="S < V" or tiers="V < S".
    If S is settled before V, pass before="S".
    """
    if not undirected_edges:
        return ""
    endpoints = {name for edge in undirected_edges for name in edge}
    incident_treatments = endpoints.intersection(treatments)
    suborders = [[name for name in order if name in endpoints] for order in orders]
    suborders.sort(key=lambda order: -sum(map(order.index, incident_treatments)))
    examples = " or ".join(
        format_parameter("tiers", format_tiers(_split_into_tiers(order, undirected_edges)))
        for order in (suborders[0], suborders[-1])
    )
    edges = format_list(f"{a} -- {b}" for a, b in undirected_edges)
    verb, preposition = ("points", "with") if len(undirected_edges) == 1 else ("point", "as in")
    hint = f"The data cannot tell which way {edges} {verb}. Say what comes first, {preposition} {examples}."
    if predecessors := suborders[0][: min(map(suborders[0].index, incident_treatments), default=0)]:
        hint += (
            f" If {format_list(predecessors)} {'is' if len(predecessors) == 1 else 'are'} settled before "
            f"{format_list(treatments)}, pass {format_parameter('before', ','.join(map(quote_name, predecessors)))}."
        )
    return hint


def format_mediator_hint(treatments: Sequence[str], names: Sequence[str]) -> str:
    """Return the `before` and `after` values that would say whether `names` are confounders or mediators.

    >>> print(format_mediator_hint(["Ad"], ["Click"]))
    The data cannot tell whether Click comes before Ad or after it. Pass before="Click" or after="Click".
    """
    value = ",".join(map(quote_name, names))
    before = format_parameter("before", value)
    verb, remedy = "comes", f"Pass {before} or {format_parameter('after', value)}."
    if len(names) > 1:
        verb = "come"
        remedy = f"If all come before, pass {before}. Otherwise move the later ones to {format_parameter('after')}."
    question = f"{format_list(names)} {verb} before {format_list(treatments)} or after it"
    return f"The data cannot tell whether {question}. {remedy}"


def _split_into_tiers(order: Sequence[str], edges: Sequence[Edge]) -> list[list[str]]:
    """Return `order` cut into the fewest tiers that separate the two endpoints of each edge."""
    tiers: list[list[str]] = [[]]
    for name in order:
        if any((min(name, other), max(name, other)) in edges for other in tiers[-1]):
            tiers.append([])
        tiers[-1].append(name)
    return tiers
