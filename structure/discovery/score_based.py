"""The score-based methods: `hc` and `ges` are greedy, `exact` is optimal, and `auto` chooses by a work budget."""

from collections import deque
from collections.abc import Iterable, Sequence

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.formatting import format_count, format_list
from causal.graphs.admg import Graph
from causal.graphs.pdag import PDAG
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.exact_search import estimate_exact_search_work, run_exact_search
from structure.discovery.ges import extend_to_parent_masks, iter_ges_cpdags
from structure.discovery.hill_climbing import HillClimbState
from structure.discovery.options import DEFAULT_OPTIONS, DiscoveryOptions
from structure.discovery.order_search import run_order_search
from structure.discovery.result import DiscoveryResult
from structure.discovery.search_constraints import SearchConstraints
from structure.scores.base import Score, mask_to_indices
from structure.scores.missing_data import AvailableCaseScore
from structure.scores.registry import create_score
from structure.tables.contingency import Counts

MIN_WORK_BUDGET, MAX_WORK_BUDGET = 1.5e8, 3.6e9
"""The range of `auto`'s budget, in array elements. Unlike time, work is the same on every run."""

_WORK_PER_PAIR = 8
"""Within that range, the budget per row and per pair of columns."""


def run_score_search(
    method: str,
    counts: Counts,
    knowledge: BackgroundKnowledge,
    options: DiscoveryOptions = DEFAULT_OPTIONS,
) -> DiscoveryResult:
    """Return the result of `method`, which is one of `SCORE_METHODS`."""
    if method == "ges" and knowledge:
        raise InvalidParameterError(
            f"GES cannot use {format_parameter('tiers')}, {format_parameter('forbid')} or "
            f"{format_parameter('require')}, because its operators ignore background knowledge. Use the default "
            "method or pc."
        )
    score = create_score(counts, options.score)
    parent_masks = _search_parent_masks(method, score, SearchConstraints(score, knowledge, options.max_parents))
    dag = _build_dag(parent_masks, score, counts.dataset.variables)
    if isinstance(score, AvailableCaseScore):
        dag = _prune_redundant_edges(dag, score, knowledge, options.max_parents)
    return build_score_result(method, dag, counts, score, knowledge, options)


def build_score_result(
    method: str, dag: Graph, counts: Counts, score: Score, knowledge: BackgroundKnowledge, options: DiscoveryOptions
) -> DiscoveryResult:
    """Return the equivalence class and the BIC of `dag`, which `method` found by maximizing `score`."""
    pdag = knowledge.orient_pdag(PDAG.from_dag(dag))
    bic = (score if options.score in (None, "bic") else create_score(counts)).score_graph(dag)
    notes = _describe_parent_limit(score, dag)
    return DiscoveryResult(method, pdag, knowledge, dag, bic, options.score or "bic", notes=notes)


def _prune_redundant_edges(
    dag: Graph, score: AvailableCaseScore, knowledge: BackgroundKnowledge, max_parents: int | None
) -> Graph:
    """While an edge has negative gain in some DAG of the class: move there, forbid the edge, and hill-climb again."""
    while True:
        pdag = knowledge.orient_pdag(PDAG.from_dag(dag))
        for _, (a, b), orientations in sorted(score.find_redundant_edges(pdag)):
            if (a, b) in knowledge.required:
                continue
            extensions = knowledge.find_consistent_extensions(pdag.orient_edges(orientations))
            if extensions.first_order:
                extension = extensions.build_dag(extensions.first_order)
                parent_masks = [score.names_to_mask(extension.parents(name)) for name in score.names]
                parent_masks[score.column_indices[b]] &= ~score.names_to_mask([a])
                knowledge |= BackgroundKnowledge(forbidden=((a, b), (b, a)))
                state = HillClimbState(score, SearchConstraints(score, knowledge, max_parents), parent_masks)
                dag = _build_dag(state.climb(), score, dag.nodes)
                break
        else:
            return dag


def _build_dag(parents: Sequence[int], score: Score, nodes: Iterable[str]) -> Graph:
    edges = [
        (score.names[index], name)
        for name, mask in zip(score.names, parents, strict=True)
        for index in mask_to_indices(mask)
    ]
    return Graph(nodes=nodes, directed_edges=edges)


def _describe_parent_limit(score: Score, dag: Graph) -> tuple[str, ...]:
    saturated = [name for name in score.names if len(dag.parents(name)) >= score.max_parents]
    if not saturated or score.max_parents >= len(score.names) - 1:
        return ()
    return (
        (
            "Because of missing values or a small sample, the search allows at most "
            f"{format_count(score.max_parents, 'parent')} per variable. {format_list(saturated)} may have more."
        ),
    )


def _search_parent_masks(method: str, score: Score, constraints: SearchConstraints) -> list[int]:
    if method == "hc":
        return HillClimbState(score, constraints).climb()
    if method == "ges":
        return extend_to_parent_masks(deque(iter_ges_cpdags(score, constraints.max_parents), maxlen=1)[0], score)
    budget = min(max(_WORK_PER_PAIR * score.sample_size * len(score.names) ** 2, MIN_WORK_BUDGET), MAX_WORK_BUDGET)
    if method == "exact" or estimate_exact_search_work(score, constraints) <= budget:
        return run_exact_search(score, constraints)
    return run_order_search(score, constraints, budget)
