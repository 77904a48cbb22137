"""Text for node sets and d-connecting paths."""

from collections.abc import Collection, Iterable
from itertools import groupby
from operator import itemgetter

from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.graphs.d_separation import Path
from causal.syntax.identifiers import quote_name


def format_node_set(names: Iterable[str]) -> str:
    """Return the sorted `names` in braces."""
    return "{" + ", ".join(map(quote_name, sorted(names))) + "}"


def describe_conditioned_nodes(graph: Graph) -> str:
    """Return a clause that names the selected and the adjusted nodes of `graph`."""
    marks = {"selected": graph.selected, "adjusted": graph.adjusted}
    return "The graph marks " + " and ".join(
        f"{format_list(sorted(marks[mark]))} as {mark}" for mark in marks if marks[mark]
    )


def explain_open_path(path: Path, graph: Graph, conditioning_set: Collection[str]) -> str:
    """Return why each inner node of `path` leaves it open given `conditioning_set`.

    >>> print(explain_open_path(Path(("A", "C", "B"), ("->", "<-")), Graph("A -> C <- B; C -> D"), ["D"]))
    collider at C, opened by its descendant D
    """
    clauses = []
    for kind, group in groupby(path.classify_inner_nodes(), key=itemgetter(1)):
        nodes = [node for node, _ in group]
        if kind != "collider":
            clauses.append(f"{kind} at {format_list(nodes)}")
            continue
        for node in nodes:
            descendants = sorted(graph.descendants(node).intersection(conditioning_set))
            cause = "conditioning on it" if node in conditioning_set else f"its descendant {descendants[0]}"
            clauses.append(f"collider at {node}, opened by {cause}")
    return "; ".join(clauses) or ("a hidden common cause" if path.edge_types == ("<->",) else "a direct cause")
