"""`adbot`: a replication of the published ad analysis. Only the published values are stored; the rest is computed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Unpack

from causal.diagnostics import format_parameter
from causal.exceptions import (
    InvalidDataError,
    InvalidParameterError,
    NotIdentifiableError,
    ResourceLimitError,
    check_known,
)
from causal.formatting import format_assignment
from causal.graphs.admg import Graph
from causal.graphs.pdag import PDAG
from defendotron.api.decision_problem import build_decision_problem
from defendotron.decisions.diagnostics import describe_assumptions
from defendotron.decisions.evaluation import compute_ranking, compute_vpi
from defendotron.decisions.problem import DecisionProblem
from defendotron.models.backends import BACKENDS, build_unsupported_error
from defendotron.models.examples import EXAMPLES
from defendotron.models.options import Source, SourceOptions
from defendotron.results.ad_analysis import AdAnalysis, GraphComparison, ReplicatedValue, SkeletonComparison
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.options import DiscoveryOptions
from structure.discovery.registry import discover_structure
from structure.files import is_file

DECISIONS = ("Ad1", "Ad2")
UTILITY = "S: 0=0, 1=1776, 2=500"

_PUBLISHED_VALUES: tuple[tuple[str | None, dict[str, str], float], ...] = (
    (None, {}, 746.8),
    (None, {"T": "0", "G": "0"}, 797.0),
    ("G", {}, 20.77),
    ("F", {}, 0.0),
    ("G", {"H": "0", "T": "1", "P": "0"}, 66.8),
)
"""For each query: the variable of a VPI, or None for the MEU; the evidence; and the published value."""


def adbot(source: Source = None, *, backend: str = "both", **options: Unpack[SourceOptions]) -> AdAnalysis:
    """Compute the five published values of the ad analysis: two MEUs and three VPIs.

    Args:
        source: An ad log or a model with the variables Ad1, Ad2, S, F, G, H, P and T. Defaults to the bundled synthetic
            log, which is calibrated to the published values.
        backend: "pgmpy" uses pgmpy's search, parameter estimator and variable elimination, and compares the skeleton
            of causal-learn's PC. "native" imports neither library. "both" runs the two, and reports a step that a
            library cannot perform in a note.
        **options: The keywords of `load`. `learn` selects the native search.

    Returns:
        Each computed value beside the published one, the graph that was used, and how the libraries' graphs differ.

    Raises:
        InvalidParameterError: A variable is absent, `estimator` is "aipw", or `backend` is unknown or does not support
            the options.
        InvalidDataError: The source cannot be read, or has missing values and `backend` is "pgmpy".
        NotIdentifiableError: A value depends on an empty CPT row, and `backend` is "pgmpy".

    >>> adbot(backend="native").answers[0].action
    {'Ad1': '1', 'Ad2': '0'}
    """
    check_known([backend], ("both", *BACKENDS), "backend")
    if options.get("estimator") == "aipw":
        raise InvalidParameterError(
            "adbot replicates the published analysis, which uses the network. "
            f"For {format_parameter('estimator', 'aipw')}, run decide."
        )
    if backend == "pgmpy" and options.get("learn") not in (None, "pgmpy-hc"):
        raise build_unsupported_error(format_parameter("learn", options["learn"]))
    is_stand_in, keywords = source is None or _is_stand_in(source), {**options, "estimator": "network"}
    native_problem = build_decision_problem(
        "adbot" if is_stand_in else source, DECISIONS, UTILITY, None, keywords, required_names="GFTHP"
    )
    problem = _to_pgmpy_problem(native_problem) if backend == "pgmpy" else native_problem
    values, candidates = tuple(_replicate_value(problem, *query) for query in _PUBLISHED_VALUES), problem.candidates
    is_bounded = any(value.bounds for value in values)
    hints = [candidates.orientation_hint] if is_bounded and candidates.orientation_hint else []
    result = AdAnalysis(
        stand_in=is_stand_in,
        backend=backend,
        answers=values,
        edges=candidates.graphs[0].directed_edges,
        hill_climbing_agrees=_matches_hill_climbing(problem) if problem.source.dataset and backend != "pgmpy" else None,
        downstream=tuple(name for name in "GF" if name in problem.post_decision_variables),
        unsettled=candidates.undirected_edges if is_bounded else (),
        _is_graph_specified=problem.source.specified_graph is not None,
        notes=(*hints, *describe_assumptions(problem, {})),
    )
    if backend != "native":
        pgmpy_problem = problem if backend == "pgmpy" else _to_pgmpy_problem(problem)
        result = _add_library_results(result, native_problem, pgmpy_problem)
    return problem.source.attach_provenance(result)


def _is_stand_in(source: Source) -> bool:
    is_example_name = isinstance(source, str) and source == "adbot"
    return is_example_name or (is_file(source) and Path(source).samefile(EXAMPLES["adbot"].path))


def _replicate_value(
    problem: DecisionProblem, name: str | None, raw_evidence: dict[str, str], published: float
) -> ReplicatedValue:
    evidence = problem.encode_evidence(raw_evidence)
    condition = f" given {format_assignment(raw_evidence)}" if raw_evidence else ""
    if name is None:
        ranking = compute_ranking(problem, evidence)
        action = problem.decode_action(ranking.best[0]) if ranking.best else None
        return ReplicatedValue(f"MEU{condition}", ranking.meu.value, ranking.meu.bounds, action, published)
    vpi = compute_vpi(problem, [name], evidence)
    value, bounds = (vpi.value, vpi.bounds) if vpi else (None, None)
    return ReplicatedValue(f"VPI of {name}{condition}", value, bounds, None, published)


def _to_pgmpy_problem(problem: DecisionProblem) -> DecisionProblem:
    from defendotron.models.pgmpy_source import to_pgmpy_source  # Imports pandas and SciPy.

    return replace(problem, source=to_pgmpy_source(problem.source), backend="pgmpy")


def _add_library_results(result: AdAnalysis, problem: DecisionProblem, pgmpy_problem: DecisionProblem) -> AdAnalysis:
    """Return `result` with the values of `pgmpy_problem`, and each library's graph compared with that of `problem`."""
    values, notes = list(result.answers), list(result.notes)
    for index, (value, query) in enumerate(zip(result.answers, _PUBLISHED_VALUES, strict=True)):
        with _record_failure("pgmpy has no value where its column is blank.", notes):
            other = value if result.backend == "pgmpy" else _replicate_value(pgmpy_problem, *query)
            values[index] = replace(value, pgmpy=other.value, pgmpy_bounds=other.bounds, pgmpy_action=other.action)
    if any(value.pgmpy_bounds for value in values):
        notes += filter(None, [pgmpy_problem.candidates.orientation_hint])
    libraries: dict[str, GraphComparison | SkeletonComparison] = {"pgmpy": GraphComparison(version("pgmpy"))}
    if problem.source.dataset:
        libraries["causal-learn"] = SkeletonComparison(version("causal-learn"))
        with _record_failure("pgmpy's HillClimbSearch did not run.", notes):
            libraries["pgmpy"] = _compare_hill_climb_search(problem, pgmpy_problem)
        with _record_failure("causal-learn's PC did not run.", notes):
            libraries["causal-learn"] = _compare_pc_skeleton(problem)
    library_notes = {note for comparison in libraries.values() for note in comparison.notes}
    notes = [note for note in dict.fromkeys(notes) if note not in library_notes]
    return replace(result, answers=tuple(values), libraries=libraries, notes=tuple(notes))


@contextmanager
def _record_failure(summary: str, notes: list[str]) -> Iterator[None]:
    """Append `summary` and its cause to `notes` if a library cannot serve the block."""
    try:
        yield
    except (InvalidDataError, InvalidParameterError, NotIdentifiableError, ResourceLimitError) as error:
        if not any(error.diagnostic.message in note for note in notes):
            notes.append(f"{summary} {error.diagnostic.message}")


def _compare_hill_climb_search(problem: DecisionProblem, pgmpy_problem: DecisionProblem) -> GraphComparison:
    discovery = pgmpy_problem.candidates.discovery or pgmpy_problem.source.discover_structure()
    expected, actual = (_format_cpdag_edges(graph) for graph in (_get_graph(problem), discovery.consistent_dag))
    native_discovery = problem.candidates.discovery
    pgmpy_only_notes = [note for note in pgmpy_problem.candidates.notes if note not in problem.candidates.notes]
    return GraphComparison(
        version("pgmpy"),
        same_graph=actual == expected,
        edges=discovery.consistent_dag.directed_edges,
        missing_edges=tuple(sorted(expected - actual)),
        extra_edges=tuple(sorted(actual - expected)),
        bic=discovery.bic,
        native_bic=native_discovery.bic if native_discovery else None,
        notes=tuple(dict.fromkeys([*discovery.notes, *pgmpy_only_notes])),
    )


def _compare_pc_skeleton(problem: DecisionProblem) -> SkeletonComparison:
    graph, options = _get_graph(problem), problem.source.discovery_options
    test_options = DiscoveryOptions(alpha=options.alpha, test=options.test)
    discovery = discover_structure(problem.source.counts, "causal-learn-pc", BackgroundKnowledge(), test_options)
    expected = {(min(edge), max(edge)) for edge in graph.directed_edges + graph.bidirected_edges}
    actual = {(min(edge), max(edge)) for edge in discovery.pdag.directed_edges + discovery.pdag.undirected_edges}
    return SkeletonComparison(
        version("causal-learn"),
        same_skeleton=actual == expected,
        edges=tuple(sorted(actual)),
        missing_edges=tuple(f"{a} -- {b}" for a, b in sorted(expected - actual)),
        extra_edges=tuple(f"{a} -- {b}" for a, b in sorted(actual - expected)),
        notes=discovery.notes,
    )


def _matches_hill_climbing(problem: DecisionProblem) -> bool:
    """Return whether the native hill climbing finds a DAG that is Markov equivalent to the graph of `problem`."""
    baseline = discover_structure(problem.source.counts, "hc").consistent_dag
    return _format_cpdag_edges(baseline) == _format_cpdag_edges(_get_graph(problem))


def _get_graph(problem: DecisionProblem) -> Graph:
    """Return the learned DAG, or the latent projection of the specified graph."""
    discovery = problem.candidates.discovery
    return discovery.consistent_dag if discovery else problem.source.graph.project_latents()


def _format_cpdag_edges(graph: Graph) -> set[str]:
    """Return the edges of the CPDAG of `graph`, and its bidirected edges. Markov equivalent DAGs have equal sets."""
    cpdag = PDAG.from_dag(graph)
    edges = {"->": cpdag.directed_edges, "--": cpdag.undirected_edges, "<->": graph.bidirected_edges}
    return {f"{a} {mark} {b}" for mark, pairs in edges.items() for a, b in pairs}
