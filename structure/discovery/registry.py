"""Dispatch from a method's name to its structure-learning algorithm."""

from dataclasses import replace

from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.options import DEFAULT_OPTIONS, LIBRARY_METHODS, SCORE_METHODS, DiscoveryOptions
from structure.discovery.result import DiscoveryResult
from structure.discovery.score_based import run_score_search
from structure.tables.contingency import Counts

_NO_KNOWLEDGE = BackgroundKnowledge()


def discover_structure(
    counts: Counts,
    method: str = "auto",
    knowledge: BackgroundKnowledge = _NO_KNOWLEDGE,
    options: DiscoveryOptions = DEFAULT_OPTIONS,
) -> DiscoveryResult:
    """Return the Markov equivalence class that `method` learns from `counts`, subject to `knowledge`.

    >>> from defendotron import load
    >>> discover_structure(load("adbot", columns="A, P, T").source.counts).pdag.directed_edges
    (('A', 'T'), ('P', 'T'))
    """
    options.check_method(method)
    counts.dataset.check_columns(knowledge.names)
    if method in SCORE_METHODS:
        return run_score_search(method, counts, knowledge, options)
    if method in LIBRARY_METHODS:
        from structure.discovery.library_adapters import run_library_search

        return run_library_search(method, counts, knowledge, options)
    if method == "lingam":
        from structure.discovery.lingam import run_lingam

        return replace(run_lingam(counts, knowledge), knowledge=knowledge)
    from structure.discovery.constraint_based import run_constraint_search

    return replace(run_constraint_search(method, counts, knowledge, options), knowledge=knowledge)
