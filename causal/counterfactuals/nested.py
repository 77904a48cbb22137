"""The nested counterfactuals that define natural direct and indirect effects, and their identifiability.

A natural effect requires the outcome under one treatment, with the mediators at their values under the other. No
experiment realizes that world. It is identified unless there is a recanting witness, which is a descendant of the
treatment that affects both a mediator and the outcome, or a latent confounder of variables in different worlds.
"""

from collections.abc import Sequence

import numpy as np

from causal.counterfactuals.counterfactual_graph import CounterfactualGraph, build_counterfactual_graph
from causal.counterfactuals.query import CounterfactualQuery, PotentialOutcome, World
from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.graphs.traversal import find_reachable


def build_nested_world(treatment: str, direct: int, mediators: Sequence[str], indirect: int) -> World:
    """Return the world in which `treatment` is `direct` and `mediators` have their values under `indirect`."""
    if direct == indirect:
        return ((treatment, direct),)
    return ((treatment, direct), *((name, PotentialOutcome(name, ((treatment, indirect),))) for name in mediators))


def find_recanting_witnesses(graph: Graph, treatment: str, mediators: Sequence[str], outcome: str) -> tuple[str, ...]:
    """Return the nodes whose values under both treatment levels enter a natural effect."""
    return tuple(_build_nested_graph(graph, treatment, mediators, outcome).duplicated_nodes)


def describe_nonidentifiability(graph: Graph, treatment: str, mediators: Sequence[str], outcome: str) -> str:
    """Return why no experiment identifies the natural effects (Avin, Shpitser and Pearl, 2005), or "" if one does.

    >>> describe_nonidentifiability(Graph("X -> M -> Y; X -> L -> Y; L -> M"), "X", ["M"], "Y")
    'X causes L, which affects both M and Y'
    >>> describe_nonidentifiability(Graph("X -> M -> Y; X -> L -> Y"), "X", ["M"], "Y")
    ''
    """
    counterfactual_graph = _build_nested_graph(graph, treatment, mediators, outcome)
    if witnesses := counterfactual_graph.duplicated_nodes:
        verb = "affects" if len(witnesses) == 1 else "affect"
        return f"{treatment} causes {format_list(witnesses)}, which {verb} both {format_list(mediators)} and {outcome}"
    treatment_state = {name: node.parents.get(treatment) for name, (node,) in counterfactual_graph.nodes.items()}
    spouses = {name: graph.spouses(name) for name in treatment_state}
    for name in [name for name, state in treatment_state.items() if state == 0]:
        c_component = find_reachable(spouses, name, restrict_to=treatment_state)
        if conflicting := sorted(other for other in c_component if treatment_state[other] == 1):
            return f"{name} and {format_list(conflicting)} have a hidden common cause"
    return ""


def _build_nested_graph(graph: Graph, treatment: str, mediators: Sequence[str], outcome: str) -> CounterfactualGraph:
    target = PotentialOutcome(outcome, build_nested_world(treatment, 1, mediators, 0))
    return build_counterfactual_graph(graph, CounterfactualQuery((target,), np.ones(())))
