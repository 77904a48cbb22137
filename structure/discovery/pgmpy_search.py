"""pgmpy's unmodified `HillClimbSearch` and `PC`, through their public interfaces.

Nodes are integers, because with string names the result depends on the hash seed.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from graphlib import TopologicalSorter
from itertools import pairwise, product
from math import frexp, inf, prod
from typing import Any

import numpy as np
import pandas as pd

from causal.diagnostics import format_parameter
from causal.exceptions import ResourceLimitError
from causal.graphs.admg import Edge, Graph
from causal.graphs.pdag import PDAG
from causal.library_logging import silence_libraries
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.hill_climbing import HillClimbState
from structure.discovery.library_input import (
    LibraryTests,
    PValueFunction,
    describe_native_statistics,
    expand_rows,
    is_expandable,
)
from structure.discovery.options import DiscoveryOptions
from structure.discovery.result import DiscoveryResult
from structure.discovery.score_based import build_score_result
from structure.discovery.search_constraints import SearchConstraints
from structure.scores.base import Score, indices_to_mask, mask_to_indices
from structure.scores.discrete import MAX_FAMILY_CELLS, DiscreteScore
from structure.scores.registry import create_score
from structure.tables.contingency import Counts

with silence_libraries():
    from pgmpy import ci_tests, structure_score
    from pgmpy.base import DAG
    from pgmpy.causal_discovery import PC, ExpertKnowledge, HillClimbSearch

MAX_COLUMN_ORDERS = 20

ORDER_WORK_BUDGET = 100_000
"""The work for all column orders together, in the units of `_estimate_search_work`. At least one order is searched."""

MAX_SEARCH_WORK = 2 * 10**6

GAUSSIAN_WORK_BUDGET = 2 * 10**6
"""The maximum of column subsets times (rows + 1,000) for pgmpy's Gaussian scores, which fit a GLM for each family."""

_LocalScore = Callable[[int, tuple[int, ...]], float]


class _JointScores:
    """Cached local scores by column index, as differences of rounded joint scores.

    Markov equivalent moves then tie exactly, so the column order decides between them, and rounding error does not.
    """

    def __init__(self, local_score: _LocalScore, state_counts: list[int], sample_size: float, max_parents: int) -> None:
        self._local_score, self._state_counts, self._max_parents = local_score, state_counts, max_parents
        self._resolution = 2.0 ** max(frexp(sample_size)[1] - 42, -20)
        self._get_joint_score = cache(self._compute_joint_score)

    def score_family(self, child: int, parents: Sequence[int]) -> float:
        cell_count = prod(self._state_counts[index] for index in (child, *parents))
        if len(parents) > self._max_parents or cell_count > MAX_FAMILY_CELLS:
            return -inf
        joint_score = self._get_joint_score(tuple(sorted([child, *parents])))
        return joint_score - self._get_joint_score(tuple(sorted(parents)))

    def _compute_joint_score(self, columns: tuple[int, ...]) -> float:
        if not columns:
            return 0.0
        local_score = np.round(self._local_score(columns[-1], columns[:-1]) / self._resolution) * self._resolution
        return self._get_joint_score(columns[:-1]) + float(local_score)


class _PermutedScore(structure_score.BaseStructureScore):  # type: ignore[misc]
    """A pgmpy score in which node i is the column `order[i]`. Any further node is a tier boundary, and is ignored."""

    def __init__(self, scores: _JointScores, order: list[int]) -> None:
        self.scores, self.order = scores, order

    def local_score(self, variable: int, parents: Iterable[int]) -> float:
        if variable >= len(self.order):
            return 0.0
        columns = [self.order[parent] for parent in parents if parent < len(self.order)]
        return self.scores.score_family(self.order[variable], columns)


def run_hill_climb_search(counts: Counts, knowledge: BackgroundKnowledge, options: DiscoveryOptions) -> DiscoveryResult:
    """Return the highest-scoring result of `HillClimbSearch` over seeded column orders."""
    score = create_score(counts, options.score)
    names, constraints = score.names, SearchConstraints(score, knowledge, options.max_parents)
    work = _estimate_search_work(score, constraints, knowledge)
    if work > MAX_SEARCH_WORK:
        raise ResourceLimitError(
            f"pgmpy-hc would take about {work:,} steps, and the limit is {MAX_SEARCH_WORK:,}: it enumerates the "
            f"paths of the graph and tiers at every move. Lower {format_parameter('max_parents')}, use fewer "
            "columns, put every column in a tier if there are tiers, or use hc."
        )
    pgmpy_score = _select_pgmpy_score(counts, score, options.score or "bic")
    local_score = pgmpy_score or (lambda child, parents: score.score_family(child, indices_to_mask(parents)))
    sizes = [len(counts.dataset.variables[name]) if isinstance(score, DiscreteScore) else 1 for name in names]
    scores = _JointScores(local_score, sizes, score.sample_size, constraints.max_parents)
    rng = np.random.default_rng(0)
    order_count = max(min(ORDER_WORK_BUDGET // work, MAX_COLUMN_ORDERS), 1)
    dags, totals = [], []
    for _ in range(order_count):
        order = rng.permutation(len(names)).tolist()
        edges = _climb(_PermutedScore(scores, order), [names[index] for index in order], knowledge, score.tolerance)
        dags.append(dag := Graph(nodes=counts.dataset.variables, directed_edges=edges))
        totals.append(score.score_graph(dag))
    best_dags = [dag for dag, total in zip(dags, totals, strict=True) if total >= max(totals) - score.tolerance]
    notes = [
        f"pgmpy's result depends on the column order: {len(best_dags)} of {order_count} orders reached this score."
        if order_count > 1
        else "pgmpy's result depends on the column order. The search is slow on this table, so it ran for one order."
    ]
    if pgmpy_score is None:
        notes.append(describe_native_statistics("pgmpy", "scores"))
    result = build_score_result("pgmpy-hc", best_dags[0], counts, score, knowledge, options)
    return replace(result, notes=(*result.notes, *notes), order_count=order_count, best_order_count=len(best_dags))


def _estimate_search_work(score: Score, constraints: SearchConstraints, knowledge: BackgroundKnowledge) -> int:
    """Return the approximate work of one search, from the size of the graph that the native hill climbing finds.

    pgmpy makes a move for each edge. For each move it examines every pair of nodes, and every path from each edge.
    """
    parent_masks = HillClimbState(score, constraints).climb()
    edges = {(parent, child) for child, mask in enumerate(parent_masks) for parent in mask_to_indices(mask)}
    expert_knowledge, node_count = _build_expert_knowledge(score.names, knowledge)
    children: dict[int, list[int]] = {node: [] for node in range(node_count)}
    for parent, child in edges | expert_knowledge.required_edges:
        children[parent].append(child)
    path_counts: dict[int, int] = {}
    for node in TopologicalSorter(children).static_order():
        path_counts[node] = 1 + sum(path_counts[child] for child in children[node])
    path_count = sum(len(children[node]) * path_counts[node] for node in children)
    return (len(edges) + 1) * (node_count**2 + path_count // 100)


def _select_pgmpy_score(counts: Counts, score: Score, score_name: str) -> _LocalScore | None:
    """Return pgmpy's own local score `score_name`, or None if it would be slow or wrong, or weights are fractional."""
    gaussian_work = 2 ** len(score.names) * (score.sample_size + 1000)
    if not is_expandable(counts) or (not isinstance(score, DiscreteScore) and gaussian_work > GAUSSIAN_WORK_BUDGET):
        return None
    if score_name == "bdeu" and not all(counts.tabulate((name,)).values.all() for name in score.names):
        return None  # pgmpy's BDeu is wrong for a variable that has a state without rows.
    return create_local_score(counts, score, score_name)


def create_local_score(counts: Counts, score: Score, score_name: str) -> _LocalScore:
    """Return pgmpy's counterpart of `score`, which is named `score_name`. The table must be expandable."""
    is_discrete = isinstance(score, DiscreteScore)
    # pgmpy evaluates the column names of a Gaussian score as a formula.
    labels = [f"x{index}" for index in range(len(score.names))]
    frame = pd.DataFrame(expand_rows(counts, not is_discrete), columns=labels)
    if is_discrete:
        score_class = {"bic": structure_score.BIC, "aic": structure_score.AIC, "bdeu": structure_score.BDeu}[score_name]
        states = [list(range(len(counts.dataset.variables[name]))) for name in score.names]
        pgmpy_score = score_class(frame, state_names=dict(zip(labels, states, strict=True)))
    else:
        pgmpy_score = {"bic": structure_score.BICGauss, "aic": structure_score.AICGauss}[score_name](frame)
    return lambda child, parents: pgmpy_score.local_score(labels[child], tuple(labels[parent] for parent in parents))


def _climb(score: _PermutedScore, names: list[str], knowledge: BackgroundKnowledge, tolerance: float) -> list[Edge]:
    """Return the edges of one search, in which node i is the variable `names[i]`."""
    expert_knowledge, node_count = _build_expert_knowledge(names, knowledge)
    search = HillClimbSearch(
        score, expert_knowledge=expert_knowledge, return_type="dag", epsilon=max(tolerance, 1e-4), show_progress=False
    )
    # `fit` takes only the nodes from its argument when it is given a score object.
    dag = search.fit(pd.DataFrame(np.zeros((2, node_count)))).causal_graph_
    return [(names[a], names[b]) for a, b in dag.edges if max(a, b) < len(names)]


def _build_expert_knowledge(names: list[str], knowledge: BackgroundKnowledge) -> tuple[Any, int]:
    """Return pgmpy's form of `knowledge`, and the number of nodes.

    pgmpy's temporal order forbids edges, not paths through variables that are in no tier. If there are such variables,
    an auxiliary node gets required edges from one tier and to the next, so that such a path would be a cycle.
    """
    nodes = {name: node for node, name in enumerate(names)}
    forbidden = {(nodes[a], nodes[b]) for a, b in product(names, names) if not knowledge.allows_edge(a, b)}
    required = [(nodes[a], nodes[b]) for a, b in knowledge.required]
    boundaries = [pair for tiers in knowledge.orders if sum(map(len, tiers)) < len(names) for pair in pairwise(tiers)]
    node_count = len(names) + len(boundaries)
    for boundary, (earlier, later) in enumerate(boundaries, len(names)):
        required += [(nodes[name], boundary) for name in earlier] + [(boundary, nodes[name]) for name in later]
        forbidden |= {edge for node in range(node_count) for edge in ((node, boundary), (boundary, node))}
    return ExpertKnowledge(forbidden_edges=forbidden - set(required), required_edges=required), node_count


def create_tests(counts: Counts, test_name: str) -> LibraryTests:
    """Return pgmpy's conditional independence test `test_name` on `counts`."""
    names = sorted(counts.dataset.variables)

    def create_test(rows: Any) -> PValueFunction:
        test_class = {"chi2": ci_tests.ChiSquare, "g2": ci_tests.GSq, "fisherz": ci_tests.FisherZ}[test_name]
        test = test_class(pd.DataFrame(rows), use_cache=False)

        def compute_p_value(x: int, y: int, given: Sequence[int]) -> float:
            if test_name != "fisherz":  # pgmpy allocates the dense contingency table.
                counts.get_shape([names[index] for index in (x, y, *given)])
            if test_name == "g2" and len(given) > 1:  # An empty stratum would make pgmpy's G² statistic NaN.
                strata = np.ravel_multi_index(rows.T[list(given)], counts.get_shape([names[index] for index in given]))
                frame = pd.DataFrame(np.column_stack([rows[:, x], rows[:, y], strata]))
                return float(test_class(frame, use_cache=False).run_test(0, 1, [2])[1])
            return float(test.run_test(x, y, given)[1])

        return compute_p_value

    return LibraryTests(counts, test_name, "pgmpy", create_test)


def run_pc_search(counts: Counts, test_name: str, alpha: float) -> tuple[set[Edge], tuple[str, ...]]:
    """Return the edges of PC-stable, with an undirected edge in both directions, and any notes."""
    names, tests = sorted(counts.dataset.variables), create_tests(counts, test_name)

    def is_independent(x: int, y: int, given: Sequence[int], significance_level: float) -> bool:
        return tests.compute_p_value(x, y, given) >= significance_level

    search = PC("stable", is_independent, significance_level=alpha, max_cond_vars=len(names), show_progress=False)
    pdag = search.fit(pd.DataFrame(tests.rows[:2])).causal_graph_
    return {(names[a], names[b]) for a, b in pdag.edges}, tests.notes


def compute_cpdag(dag: Graph) -> PDAG:
    """Return the CPDAG of `dag` by pgmpy's `DAG.to_pdag`."""
    names = sorted(dag.nodes)
    pdag = DAG([(names.index(a), names.index(b)) for a, b in dag.directed_edges]).to_pdag()
    directed, undirected = (
        tuple((names[a], names[b]) for a, b in edges) for edges in (pdag.directed_edges, pdag.undirected_edges)
    )
    return PDAG(dag.nodes, directed, undirected)
