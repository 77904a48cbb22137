"""causal-learn's unmodified `pc`, `fci` and `ges`, through their public interfaces.

Columns are passed in the order of their names, because causal-learn's orientations depend on the column order.
"""

import io
from collections.abc import Iterable
from contextlib import redirect_stdout
from itertools import compress, permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, ResourceLimitError
from causal.formatting import format_list
from causal.graphs.admg import Edge
from causal.library_logging import silence_libraries
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.fci import ARROWHEAD, CIRCLE, TAIL
from structure.discovery.library_input import MAX_EXPANDED_CELLS, LibraryTests, expand_rows, is_expandable
from structure.stats.gaussian import compute_correlations, is_all_continuous
from structure.tables.contingency import Counts

with silence_libraries():
    from causallearn.graph.GraphNode import GraphNode
    from causallearn.search.ConstraintBased.FCI import fci
    from causallearn.search.ConstraintBased.PC import pc
    from causallearn.search.ScoreBased.GES import ges
    from causallearn.utils import cit
    from causallearn.utils.PCUtils.BackgroundKnowledge import BackgroundKnowledge as LibraryKnowledge

_TEST_NAME = "defendotron"


class _RegisteredTest(cit.CIT_Base):  # type: ignore[misc]
    """`LibraryTests` as a custom test of causal-learn."""

    def __init__(self, data: NDArray[Any], tests: LibraryTests) -> None:
        super().__init__(data)
        self.method, self.tests = _TEST_NAME, tests

    def __call__(self, x: int, y: int, condition_set: Iterable[int] | None = None) -> float:
        return self.tests.compute_p_value(x, y, condition_set)


class _NodeName(str):
    """A column index as text, with a fixed hash. FCI's rules iterate over sets of nodes, which hash by name."""

    def __hash__(self) -> int:
        return int(self)


cit.register_ci_test(_TEST_NAME, _RegisteredTest)


def run_pc_search(
    counts: Counts, test_name: str, alpha: float, knowledge: BackgroundKnowledge
) -> tuple[set[Edge], tuple[str, ...]]:
    """Return the edges of PC-stable, with an undirected edge in both directions, and any notes."""
    tests, library_knowledge = create_tests(counts, test_name), LibraryKnowledge()
    for (x, a), (y, b) in permutations(enumerate(sorted(counts.dataset.variables), 1), 2):
        if not knowledge.allows_edge(a, b):
            library_knowledge.add_forbidden_by_node(GraphNode(f"X{x}"), GraphNode(f"X{y}"))
    result = pc(
        tests.rows,
        alpha,
        _TEST_NAME,
        background_knowledge=library_knowledge if knowledge else None,
        show_progress=False,
        tests=tests,
    )
    return _extract_edges(result.G.graph, counts), tests.notes


def run_fci_search(counts: Counts, test_name: str, alpha: float) -> tuple[NDArray[Any], tuple[str, ...]]:
    """Return the PAG, as a matrix whose entry (x, y) is the mark at x, and any notes."""
    tests = create_tests(counts, test_name)
    node_names = [_NodeName(index) for index in range(len(counts.dataset.variables))]
    with redirect_stdout(io.StringIO()):
        marks = fci(tests.rows, _TEST_NAME, alpha, show_progress=False, node_names=node_names, tests=tests)[0].graph
    # Rules 5 to 7 allow selection bias, under which a tail no longer states that its endpoint is a cause.
    is_selection_edge = (marks == TAIL) & (marks.T != ARROWHEAD)
    if not (is_selected := (is_selection_edge | is_selection_edge.T).any(axis=1)).any():
        return marks, tests.notes
    names = format_list(compress(sorted(counts.dataset.variables), is_selected))
    note = f"causal-learn attributes the edges among {names} to selection bias. Their tails are shown as circles."
    return np.where(is_selected[:, None] & (marks == TAIL), CIRCLE, marks), (*tests.notes, note)


def run_ges_search(counts: Counts) -> set[Edge]:
    """Return the edges of GES, with the Gaussian BIC if every column is continuous, and otherwise with BDeu."""
    if is_all_continuous(counts.dataset):
        correlations = compute_correlations(counts, sorted(counts.dataset.variables))
        result = ges(score_func="local_score_BIC", cov=correlations, n=counts.weights.sum())
    elif len(counts.dataset.variables) < 3:
        raise InvalidDataError(
            "causal-learn-ges requires at least 3 categorical columns, because the structure prior of its BDeu is "
            "undefined for fewer. Use ges."
        )
    elif is_expandable(counts):
        result = ges(expand_rows(counts, is_continuous=False), "local_score_BDeu")
    else:
        raise ResourceLimitError(
            f"causal-learn-ges has no row weights for categorical columns. It requires integers in "
            f"{format_parameter('count')}, at least 2 rows and at most {MAX_EXPANDED_CELLS:,} cells, and the table has "
            f"{counts.weights.sum():,.0f} rows of {len(counts.dataset.variables)} columns. Use ges or pgmpy-hc."
        )
    return _extract_edges(result["G"].graph, counts)


def create_tests(counts: Counts, test_name: str) -> LibraryTests:
    """Return causal-learn's conditional independence test `test_name` on `counts`."""
    library_name = {"chi2": cit.chisq, "g2": cit.gsq, "fisherz": cit.fisherz}[test_name]
    return LibraryTests(counts, test_name, "causal-learn", lambda rows: cit.CIT(rows, library_name))


def _extract_edges(marks: NDArray[Any], counts: Counts) -> set[Edge]:
    """`marks[x, y]` is the mark at x. The edge (x, y) is omitted if only x has an arrowhead."""
    names = sorted(counts.dataset.variables)
    is_edge = (marks != 0) & ((marks != ARROWHEAD) | (marks.T == ARROWHEAD))
    return {(names[x], names[y]) for x, y in np.argwhere(is_edge)}
