"""Learned skeletons and orientations, compared with those of pgmpy and causal-learn on the same rows.

Two correct searches can return different graphs. Each such documented difference has a condition that can fail.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, ResourceLimitError
from causal.factors.factor import Array
from causal.factors.variable import Variable
from causal.formatting import format_count, format_list, format_number
from causal.graphs.admg import Edge, Graph
from causal.graphs.d_separation import is_d_separated
from causal.graphs.pdag import PDAG
from causal.library_logging import silence_libraries
from defendotron.analysis.cross_check.comparison import CheckReport, Comparison, shrink_counterexample
from defendotron.analysis.cross_check.rows import sample_rows, select_complete_cases
from defendotron.analysis.cross_check.statistics import (
    YATES_CORRECTION,
    compare_p_values,
    compare_scores,
    compute_score_tolerance,
)
from structure.discovery import pgmpy_search
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.constraint_based import DEFAULT_ALPHA, select_ci_test
from structure.discovery.library_input import MAX_EXPANDED_CELLS, check_full_rank
from structure.discovery.options import DiscoveryOptions
from structure.discovery.pc import run_pc
from structure.discovery.registry import discover_structure
from structure.discovery.skeleton import Skeleton, find_skeleton
from structure.progress import track_progress
from structure.scores.registry import create_score
from structure.stats.ci_test import IndexArray
from structure.stats.gaussian import is_all_continuous
from structure.tables.contingency import Counts
from structure.tables.dataset import Dataset, build_dataset

MAX_COLUMNS = 40
MAX_ORACLE_NODES = 12

_COLLIDER_RULE = (
    "Our PC confirms each collider by a test, and resolves conflicts by their evidence. causal-learn resolves them by "
    "column order. The orientation rules are compared exactly under a d-separation oracle."
)


@dataclass
class _FunctionTest:
    """A `CITest` whose p-values come from a function of two column indices and a conditioning set."""

    names: tuple[str, ...]
    compute_p_value: Callable[[int, int, Sequence[int]], float]

    def compute_marginal_tests(self) -> tuple[Array, Array]:
        p_values = np.ones((len(self.names),) * 2)
        for x, y in combinations(range(len(self.names)), 2):
            p_values[x, y] = p_values[y, x] = self.compute_p_value(x, y, [])
        return p_values, -p_values

    def compute_p_values(self, x: int, sets: IndexArray, candidates: IndexArray, tested_count: int) -> Array:
        return np.array(
            [
                [self.compute_p_value(x, y, [other for other in row if other != y]) for y in row[:tested_count]]
                for row in sets.tolist()
            ]
        )

    def find_skeleton(self, alpha: float) -> Skeleton:
        return find_skeleton(self, alpha, np.zeros((len(self.names),) * 2, dtype=bool))


def compare_structure(dataset: Dataset, options: DiscoveryOptions, seed: int) -> CheckReport:
    """Return the comparisons of scores, p-values and learned graphs on `dataset`, without background knowledge."""
    report, rng = CheckReport([], [], {}), np.random.default_rng(seed)
    counts = Counts(_select_table(dataset, rng, report))
    score_options, test_options = (
        replace(options, alpha=None, test=None),
        replace(options, score=None, max_parents=None),
    )
    test_options.check_method("pc")
    test_name = select_ci_test(counts, options.test)
    if is_all_continuous(counts.dataset):
        check_full_rank(counts, "The structure check")
    dag = discover_structure(counts, options=score_options).consistent_dag
    steps: dict[str, Callable[[], None]] = {
        "scores": partial(compare_scores, counts, dag, report),
        "p-values": partial(compare_p_values, counts, dag, test_name, rng, report),
        "PC by causal-learn": partial(_compare_causal_learn_pc, counts, test_options, report),
        "PC by pgmpy": partial(_compare_pgmpy_pc, counts, test_options, report),
        "orientation rules": partial(_compare_orientation_rules, dag, report),
        "hill climbing": partial(_compare_score_search, counts, dag, score_options, report),
    }
    for name in track_progress(list(steps), "Checking structure learning"):
        try:
            with silence_libraries():
                steps[name]()
        except ResourceLimitError as error:
            report.skipped[f"structure: {name}"] = error.diagnostic.message
    return report


def _select_table(dataset: Dataset, rng: np.random.Generator, report: CheckReport) -> Dataset:
    """Return as much of `dataset` as the libraries compute their own statistics on."""
    names = list(dataset.variables)[:MAX_COLUMNS]
    if len(names) < 2:
        raise InvalidDataError(f"The structure check requires 2 columns, and the table has only {format_list(names)}.")
    if len(names) < len(dataset.variables):
        report.notes.append(
            f"The structure check uses the first {MAX_COLUMNS} of {len(dataset.variables):,} columns. In a table, "
            f"choose others with {format_parameter('columns')}."
        )
    table = sample_rows(select_complete_cases(dataset, names), MAX_EXPANDED_CELLS // len(names), rng)
    if table.row_count < dataset.row_count:
        report.notes.append(
            f"The structure check uses {table.row_count:,} of {format_count(dataset.row_count, 'row')}, because the "
            f"libraries require complete cases, with at most {MAX_EXPANDED_CELLS:,} cells."
        )
    return _drop_unobserved_states(table)


def _drop_unobserved_states(dataset: Dataset) -> Dataset:
    """pgmpy's BDeu is wrong for a variable that has a state without rows."""
    variables, codes = {}, {}
    for name, variable in dataset.variables.items():
        indices, codes[name] = np.unique(dataset.codes[name], return_inverse=True)
        variables[name] = Variable(name, tuple(variable.states[index] for index in indices))
    return build_dataset(variables, codes, dataset.weights, dataset.continuous_columns)


def _list_marks(pdag: PDAG) -> dict[Edge, str]:
    """Return the text of the edge between each adjacent pair, whose names are sorted."""
    directed = {(min(a, b), max(a, b)): f"{a} -> {b}" for a, b in pdag.directed_edges}
    return directed | {(a, b): f"{a} -- {b}" for a, b in pdag.undirected_edges}


def _learn_marks(counts: Counts, method: str, options: DiscoveryOptions) -> dict[Edge, str]:
    return _list_marks(discover_structure(counts, method, options=options).pdag)


def _find_differences(first: dict[Edge, str], second: dict[Edge, str]) -> list[Edge]:
    return sorted(pair for pair in first.keys() | second.keys() if first.get(pair) != second.get(pair))


def _describe_pair(pair: Edge, native: dict[Edge, str], library: str, marks: dict[Edge, str]) -> str:
    absent = f"no edge between {pair[0]} and {pair[1]}"
    return f"defendotron has {native.get(pair, absent)}, and {library} has {marks.get(pair, absent)}."


def _compare_skeletons(
    library: str, counts: Counts, options: DiscoveryOptions, native: dict[Edge, str], marks: dict[Edge, str]
) -> Comparison:
    """Return the comparison of two PC skeletons, with a minimal set of columns on which they differ."""
    pairs = sorted(native.keys() ^ marks.keys())
    comparison = Comparison("structure", "PC skeleton", library, len(pairs), 0, not pairs)
    if not pairs:
        return comparison

    def describe_difference(names: Sequence[str]) -> str:
        subset = Counts(counts.dataset.select(names))
        first, second = (_learn_marks(subset, method, options) for method in ("pc", f"{library}-pc"))
        differing = sorted(first.keys() ^ second.keys())
        return _describe_pair(differing[0], first, library, second) if differing else ""

    names: Sequence[str] = sorted({name for pair in (*native, *marks) if set(pair) & set(pairs[0]) for name in pair})
    if not describe_difference(names):
        return replace(comparison, counterexample=f"On all columns, {_describe_pair(pairs[0], native, library, marks)}")
    names = shrink_counterexample(names, lambda subset: len(subset) > 1 and bool(describe_difference(subset)))
    return replace(comparison, counterexample=f"On the columns {format_list(names)}, {describe_difference(names)}")


def _compare_causal_learn_pc(counts: Counts, options: DiscoveryOptions, report: CheckReport) -> None:
    library = "causal-learn"
    native, marks = (_learn_marks(counts, method, options) for method in ("pc", "causal-learn-pc"))
    report.comparisons.append(_compare_skeletons(library, counts, options, native, marks))
    pairs = [pair for pair in _find_differences(native, marks) if pair in native and pair in marks]
    comparison = Comparison("structure", "PC orientations", library, len(pairs), 0, True)
    if pairs:
        example = _describe_pair(pairs[0], native, library, marks)
        comparison = replace(comparison, counterexample=example, explanation=_COLLIDER_RULE)
    report.comparisons.append(comparison)


def _compare_pgmpy_pc(counts: Counts, options: DiscoveryOptions, report: CheckReport) -> None:
    """A different skeleton agrees only if our search returns it too, when it is given pgmpy's p-values."""
    native, marks = (_learn_marks(counts, method, options) for method in ("pc", "pgmpy-pc"))
    comparison = _compare_skeletons("pgmpy", counts, options, native, marks)
    if not comparison.agrees and (test_name := select_ci_test(counts, options.test)) != "fisherz":
        names = tuple(sorted(counts.dataset.variables))
        test = _FunctionTest(names, pgmpy_search.create_tests(counts, test_name).compute_p_value)
        adjacency = test.find_skeleton(options.alpha or DEFAULT_ALPHA).adjacency
        if marks.keys() == {(names[x], names[y]) for x, y in np.argwhere(np.triu(adjacency))}:
            explanation = f"{YATES_CORRECTION} With pgmpy's p-values, our search returns pgmpy's skeleton."
            comparison = replace(comparison, agrees=True, explanation=explanation)
    report.comparisons.append(comparison)


def _compare_orientation_rules(dag: Graph, report: CheckReport) -> None:
    """Compare the CPDAG of `dag`, and the result of PC under d-separation in its best-connected part, with pgmpy's."""

    def run_oracle_pc(graph: Graph) -> PDAG:
        names = tuple(sorted(graph.nodes))
        oracle = _FunctionTest(
            names, lambda x, y, given: is_d_separated(graph, names[x], names[y], [names[z] for z in given])
        )
        return run_pc(oracle.find_skeleton(DEFAULT_ALPHA), BackgroundKnowledge(), names).pdag

    hubs = sorted(dag.nodes, key=lambda name: (-len(dag.parents(name)), name))
    family_members = list(
        dict.fromkeys(member for name in hubs for member in (name, *dag.parents(name), *dag.children(name)))
    )
    report.comparisons.append(_compare_cpdags("CPDAG of the learned DAG", PDAG.from_dag, dag))
    subgraph = dag.subgraph(family_members[:MAX_ORACLE_NODES])
    report.comparisons.append(_compare_cpdags("PC orientations under an oracle", run_oracle_pc, subgraph))


def _compare_cpdags(subject: str, build_cpdag: Callable[[Graph], PDAG], dag: Graph) -> Comparison:
    def describe_differences(edges: Sequence[Edge]) -> list[str]:
        graph = Graph(nodes=dag.nodes, directed_edges=edges)
        native, marks = _list_marks(build_cpdag(graph)), _list_marks(pgmpy_search.compute_cpdag(graph))
        return [_describe_pair(pair, native, "pgmpy", marks) for pair in _find_differences(native, marks)]

    if not (difference_count := len(describe_differences(dag.directed_edges))):
        return Comparison("structure", subject, "pgmpy", 0, 0, True)
    edges = shrink_counterexample(dag.directed_edges, lambda subset: bool(describe_differences(subset)))
    counterexample = f"For the DAG {Graph(directed_edges=edges)}, {describe_differences(edges)[0]}"
    return Comparison("structure", subject, "pgmpy", difference_count, 0, False, counterexample)


def _compare_score_search(counts: Counts, dag: Graph, options: DiscoveryOptions, report: CheckReport) -> None:
    """Another optimum agrees only if, by pgmpy's score, no single move towards pgmpy's DAG improves ours."""
    other = discover_structure(counts, "pgmpy-hc", options=options).consistent_dag
    native, marks = (_list_marks(PDAG.from_dag(graph)) for graph in (dag, other))
    pairs = _find_differences(native, marks)
    comparison = Comparison("structure", "CPDAG of the score search", "pgmpy", len(pairs), 0, True)
    if pairs:
        score = create_score(counts, options.score)
        local_score = pgmpy_search.create_local_score(counts, score, options.score or "bic")

        def compute_gain(graph: Graph) -> float:
            return sum(
                sign * local_score(index, tuple(map(score.names.index, member.parents(name))))
                for index, name in enumerate(score.names)
                if graph.parents(name) != dag.parents(name)
                for sign, member in ((1, graph), (-1, dag))
            )

        max_parents = score.max_parents if options.max_parents is None else min(score.max_parents, options.max_parents)
        gains = {move: compute_gain(graph) for move, graph in _iter_moves(dag, other, max_parents)}
        if gains and gains[move := max(gains, key=gains.__getitem__)] > compute_score_tolerance(score):
            counterexample = f"{move} raises pgmpy's score of our DAG by {format_number(gains[move])}."
            comparison = replace(comparison, agrees=False, counterexample=counterexample)
        else:
            gain = compute_gain(other)
            explanation = (
                f"The searches end at different optima. By pgmpy's own score, ours is {format_number(abs(gain))} "
                f"{'lower' if gain > 0 else 'higher'}, and no single move towards pgmpy's DAG improves it."
            )
            example = _describe_pair(pairs[0], native, "pgmpy", marks)
            comparison = replace(comparison, counterexample=example, explanation=explanation)
    report.comparisons.append(comparison)


def _iter_moves(dag: Graph, target: Graph, max_parents: int) -> Iterator[tuple[str, Graph]]:
    """Yield each removal, addition or reversal of one edge that takes `dag` towards `target`, and its result."""
    edges, target_edges = set(dag.directed_edges), set(target.directed_edges)
    for a, b in sorted(edges - target_edges):
        yield f"Removing {a} -> {b}", dag.replace(directed_edges=edges - {(a, b)})
    for a, b in sorted(target_edges - edges):
        base = dag.replace(directed_edges=edges - {(b, a)})
        if a not in base.descendants(b) and len(dag.parents(b)) < max_parents:
            move = f"Reversing {b} -> {a}" if (b, a) in edges else f"Adding {a} -> {b}"
            yield move, base.replace(directed_edges=[*base.directed_edges, (a, b)])
