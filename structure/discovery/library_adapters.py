"""The searches of pgmpy and causal-learn as discovery methods: what each can be given, and the checks of its result."""

from dataclasses import replace

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, ResourceLimitError
from causal.graphs.admg import Edge
from causal.graphs.pdag import PDAG
from causal.graphs.traversal import find_cycle_edges
from causal.library_logging import silence_libraries
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.constraint_based import DEFAULT_ALPHA, select_ci_test
from structure.discovery.library_input import check_complete_cases, check_full_rank
from structure.discovery.options import DiscoveryOptions
from structure.discovery.result import DiscoveryResult
from structure.stats.gaussian import is_all_continuous
from structure.tables.contingency import Counts

MAX_COLUMNS = 100

MAX_GES_COLUMNS = 40

_KNOWLEDGE_DEFECTS = {
    "pgmpy-pc": ("pgmpy's PC ignores a constraint that its tests contradict", "pc"),
    "causal-learn-fci": ("causal-learn's FCI turns a forbidden edge into a direct cause in the other direction", "fci"),
    "causal-learn-ges": ("causal-learn's GES has no background knowledge", "pgmpy-hc"),
}
"""For each method that accepts no background knowledge, the reason and an alternative method."""


def run_library_search(
    method: str, counts: Counts, knowledge: BackgroundKnowledge, options: DiscoveryOptions
) -> DiscoveryResult:
    """Return the result of `method`, which is one of `LIBRARY_METHODS`."""
    _check_knowledge(method, knowledge)
    _check_table(method, counts, options)
    with silence_libraries():
        if method.startswith("pgmpy"):
            from structure.discovery import pgmpy_search
        else:
            from structure.discovery import causal_learn_search
        if method == "pgmpy-hc":
            return pgmpy_search.run_hill_climb_search(counts, knowledge, options)
        nodes, alpha = tuple(counts.dataset.variables), options.alpha or DEFAULT_ALPHA
        test_name = select_ci_test(counts, options.test)
        if method == "causal-learn-fci":
            from structure.discovery.fci import build_pag_result

            marks, notes = causal_learn_search.run_fci_search(counts, test_name, alpha)
            return replace(build_pag_result(marks, knowledge, nodes), method=method, notes=notes)
        if method == "pgmpy-pc":
            edges, notes = pgmpy_search.run_pc_search(counts, test_name, alpha)
        elif method == "causal-learn-pc":
            edges, notes = causal_learn_search.run_pc_search(counts, test_name, alpha, knowledge)
        else:
            edges, notes = causal_learn_search.run_ges_search(counts), ()
    return build_pdag_result(method, nodes, edges, knowledge, notes)


def build_pdag_result(
    method: str, nodes: tuple[str, ...], edges: set[Edge], knowledge: BackgroundKnowledge, notes: tuple[str, ...] = ()
) -> DiscoveryResult:
    """Return the PDAG of `edges`, in which an undirected edge occurs in both directions.

    A directed edge on a cycle, or on a path to an earlier tier, becomes an undirected conflict.
    """
    known_edges = {edge for a, b in edges for edge in ((a, b), (b, a)) if not knowledge.allows_edge(*edge[::-1])}
    inferred = {(a, b) for a, b in edges if (b, a) not in edges and known_edges.isdisjoint([(a, b), (b, a)])}
    conflicting = find_cycle_edges(nodes, inferred, [*known_edges, *knowledge.precedence_pairs])
    pdag = PDAG(nodes, (), tuple(edges)).orient_edges(known_edges | (inferred - conflicting))
    if not conflicting and knowledge.find_consistent_extensions(pdag).first_order is None:
        notes += (f"No DAG is consistent with the result of {method}: every orientation adds a collider or a cycle.",)
    elif not conflicting:
        pdag = knowledge.orient_pdag(pdag)
    conflicts = tuple(sorted((min(edge), max(edge)) for edge in conflicting))
    return DiscoveryResult(method, pdag, knowledge, conflicts=conflicts, notes=notes)


def _check_knowledge(method: str, knowledge: BackgroundKnowledge) -> None:
    if knowledge and method in _KNOWLEDGE_DEFECTS:
        reason, alternative = _KNOWLEDGE_DEFECTS[method]
        raise InvalidParameterError(
            f"{method} cannot use {format_parameter('tiers')}, {format_parameter('forbid')} or "
            f"{format_parameter('require')}, because {reason}. Use {alternative}."
        )
    if method != "causal-learn-pc":
        return
    if knowledge.required:
        raise InvalidParameterError(
            f"{method} cannot use {format_parameter('require')}, because causal-learn never adds a required edge that "
            "its tests remove. Use pc or pgmpy-hc."
        )
    for a, b in knowledge.forbidden:
        if not knowledge.allows_edge(b, a):
            raise InvalidParameterError(
                f"{method} cannot forbid both {a} -> {b} and {b} -> {a}, because causal-learn then infers false "
                "colliders. Use pc or pgmpy-hc."
            )


def _check_table(method: str, counts: Counts, options: DiscoveryOptions) -> None:
    max_columns = MAX_GES_COLUMNS if method == "causal-learn-ges" else MAX_COLUMNS
    if (column_count := len(counts.dataset.variables)) > max_columns:
        raise ResourceLimitError(
            f"{method} is limited to {max_columns} columns, and the table has {column_count:,}. Select some with "
            f"{format_parameter('columns')}, or use the default method."
        )
    check_complete_cases(counts, method)
    if is_all_continuous(counts.dataset) and options.score != "bdeu" and options.test in (None, "fisherz"):
        check_full_rank(counts, method)
