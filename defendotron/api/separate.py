"""`separate`: a d-separation test, with the open paths as the witness of a negative result."""

from itertools import combinations, islice, pairwise
from typing import Unpack

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.formatting import format_list
from causal.graphs.admg import Edge
from causal.graphs.d_separation import find_active_paths
from causal.syntax.identifiers import NamesLike
from defendotron.api.graph_source import GraphSource, parse_node_names
from defendotron.models.options import Source, SourceOptions
from defendotron.rendering.paths import describe_conditioned_nodes, explain_open_path
from defendotron.results.adjustment import SeparationResult

MAX_PATHS = 8
"""The maximum number of open paths in a result."""


def separate(
    source: Source, x: NamesLike, y: NamesLike, *, given: NamesLike = None, **options: Unpack[SourceOptions]
) -> SeparationResult:
    """Test whether `x` and `y` are d-separated by `given`.

    Args:
        source: A graph (a file, or anything that `Graph` accepts), or any source that `load` accepts.
        x: One variable or several.
        y: One other variable or several.
        given: The conditioning set. The graph's selected and adjusted variables are added to it.
        **options: The source options, as for `load`. A bare graph accepts only `hidden`.

    Returns:
        A result with `separated` and, if that is False, the shortest `open_paths`.

    Raises:
        InvalidParameterError: `x` or `y` is empty, a variable is unknown, or the three sets are not disjoint.
        InvalidDataError: The graph or the source is malformed.

    >>> separate("sevh", "V", "E", given="S").separated, separate("sevh", "V", "E", given="S, H").open_paths
    (True, ('V -> H <- E',))
    """
    x_nodes, y_nodes, conditioning_set = parse_node_names(x), parse_node_names(y), parse_node_names(given)
    if not x_nodes or not y_nodes:
        raise InvalidParameterError("Name at least one variable on each side, x and y.")
    graph_source = GraphSource.from_source(
        source, options, required_names=x_nodes + y_nodes + conditioning_set, allow_conditioned=True
    )
    for first, second in combinations((x_nodes, y_nodes, conditioning_set), 2):
        if duplicates := [name for name in first if name in second]:
            raise InvalidParameterError(
                f"{duplicates[0]} is named twice. It can be in only one of x, y and {format_parameter('given')}."
            )
    graph_source.check_unconditioned(x_nodes + y_nodes)
    candidates = graph_source.find_candidate_graphs()
    graph = candidates.graphs[0]
    conditioning_set = tuple(dict.fromkeys([*conditioning_set, *sorted(graph.conditioned)]))
    notes = [f"{describe_conditioned_nodes(graph)}, which adds to the conditioning set."] if graph.conditioned else []
    active_paths = find_active_paths(graph, x_nodes, y_nodes, conditioning_set)
    paths = list(islice(active_paths, MAX_PATHS))
    path_edges = {frozenset(edge) for path in paths for edge in pairwise(path.nodes)}
    pdag_edges = candidates.discovery.pdag.undirected_edges if candidates.discovery else ()
    undirected_edges = tuple(edge for edge in pdag_edges if frozenset(edge) in path_edges)
    result = SeparationResult(
        x=x_nodes,
        y=y_nodes,
        given=conditioning_set,
        separated=not paths,
        open_paths=tuple(map(str, paths)),
        junctions=tuple(dict(path.classify_inner_nodes()) for path in paths),
        more_paths=next(active_paths, None) is not None,
        unsettled=undirected_edges,
        _path_explanations=tuple(explain_open_path(path, graph, conditioning_set) for path in paths),
        notes=(_describe_learned_graph(undirected_edges),) if candidates.is_learned else tuple(notes),
    )
    return graph_source.attach_provenance(result, candidates)


def _describe_learned_graph(undirected_edges: tuple[Edge, ...]) -> str:
    note = "The graph is learned from the data. Every DAG of its Markov equivalence class gives the same verdict."
    if not undirected_edges:
        return note
    edges = format_list(f"{a} -- {b}" for a, b in undirected_edges)
    return f"{note} The paths are those of one: the data do not determine the direction of {edges}."
