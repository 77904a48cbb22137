"""Reduction of a graph to an instrumental-variable model: one treatment, one outcome, instruments and covariates.

The reduced graph's bounds are valid for the original. The reduction admits an instrument that is confounded with the
treatment, and remains small if the treatment has too many parents to stratify by.
"""

from functools import lru_cache
from itertools import combinations
from math import prod

from causal.graphs.admg import Graph
from causal.graphs.d_separation import is_d_separated
from causal.graphs.instruments import find_instruments
from causal.identification.id_algorithm import IdentificationQuery

MAX_INSTRUMENT_LEVELS = 16
"""Instruments after the first are added while their number of joint states does not exceed this."""


@lru_cache(maxsize=256)
def build_instrument_graph(query: IdentificationQuery, sizes: tuple[int, ...]) -> Graph | None:
    """Return the reduced graph, or None unless `query` has one treatment, one affected variable and an instrument.

    `sizes` are the numbers of states, in the graph's topological order.

    >>> graph = Graph("Z <-> X; X -> M -> Y; X <-> M")
    >>> build_instrument_graph(IdentificationQuery(graph, frozenset("Y"), frozenset("X")), (2, 2, 2, 2))
    Graph('X -> Y; Z -> X; X <-> Y')
    """
    graph, query_variables = query.graph, query.outcomes | query.conditions
    affected = query_variables & graph.descendants(query.treatments)
    if len(query.treatments) != 1 or len(affected) != 1:
        return None
    (treatment,), (outcome,) = query.treatments, affected
    mutilated, size_of = graph.remove_outgoing_edges(treatment), dict(zip(graph.topological_order, sizes, strict=True))
    instruments: list[str] = []
    covariates = query_variables - affected
    for name, required in find_instruments(graph, treatment, outcome):
        conditioning_set = covariates if instruments else covariates | required
        if (
            name not in conditioning_set
            and (
                not instruments
                or prod(size_of[instrument] for instrument in [*instruments, name]) <= MAX_INSTRUMENT_LEVELS
            )
            and is_d_separated(mutilated, name, outcome, conditioning_set)
            and not is_d_separated(mutilated, name, treatment, conditioning_set.union(instruments))
        ):
            instruments, covariates = [*instruments, name], conditioning_set
    if not instruments:
        return None
    directed_edges = [
        *combinations([*sorted(covariates), *instruments, treatment], 2),
        *((name, outcome) for name in [*covariates, treatment]),
    ]
    return Graph(directed_edges=directed_edges, bidirected_edges=[(treatment, outcome)])
