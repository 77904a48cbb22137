"""The local scores and the p-values of structure learning, compared with those of pgmpy and causal-learn."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy.special import chdtrc, xlogy

from causal.factors.factor import Array
from causal.graphs.admg import Graph
from defendotron.analysis.cross_check.comparison import CheckReport, Comparison
from defendotron.analysis.cross_check.queries import QueryComparator
from structure.discovery import causal_learn_search, pgmpy_search
from structure.discovery.constraint_based import create_ci_test
from structure.discovery.library_input import LibraryTests
from structure.scores.base import Score, indices_to_mask
from structure.scores.registry import create_score
from structure.stats.ci_test import CITest
from structure.stats.gaussian import is_all_continuous
from structure.tables.contingency import Counts

TEST_COUNT = 50
P_VALUE_TOLERANCE = 1e-6

YATES_CORRECTION = "pgmpy applies Yates' continuity correction to every 2 x 2 stratum, and we and causal-learn do not."

_MAX_CONDITIONING_SET_SIZE = 3

_Columns = Sequence[int]
"""A child and its parents, or a tested pair and its conditioning set, as indices into the sorted names."""


def compare_scores(counts: Counts, dag: Graph, report: CheckReport) -> None:
    """Compare each score's local scores of the families of `dag` with pgmpy's."""
    names = sorted(dag.nodes)
    families = [[names.index(member) for member in (name, *dag.parents(name))] for name in names]
    labels = {"bic": "BIC", "aic": "AIC"} | ({} if is_all_continuous(counts.dataset) else {"bdeu": "BDeu"})
    for score_name, label in labels.items():
        score = create_score(counts, score_name)
        native, format_family = partial(_score_family, score), partial(_format_family, label, names)
        comparator = QueryComparator[int](
            "structure", native, compute_score_tolerance(score), bool, format_family, report
        )
        engine = partial(_score_family_by_pgmpy, pgmpy_search.create_local_score(counts, score, score_name))
        comparator.compare(f"local {label} scores", "pgmpy", engine, families)


def compute_score_tolerance(score: Score) -> float:
    """Return the largest difference of local scores that rounding and the ridge of the Gaussian score explain."""
    return 1e-6 * score.sample_size


def compare_p_values(counts: Counts, dag: Graph, test_name: str, rng: np.random.Generator, report: CheckReport) -> None:
    """Compare the p-values of seeded conditional independence tests with causal-learn's and pgmpy's."""
    names, subject = sorted(dag.nodes), f"{test_name} p-values"
    native = partial(_run_native_test, create_ci_test(counts, test_name))
    comparator = QueryComparator[int](
        "structure", native, P_VALUE_TOLERANCE, lambda columns: len(columns) >= 2, partial(_format_test, names), report
    )
    tests = list(dict.fromkeys(_draw_tests(dag, rng)))
    run_causal_learn, run_pgmpy = (
        partial(_run_library_test, adapter.create_tests(counts, test_name))
        for adapter in (causal_learn_search, pgmpy_search)
    )
    comparator.compare(subject, "causal-learn", run_causal_learn, tests)
    # A difference is attributed to Yates' correction only if applying the correction reproduces pgmpy's p-value.
    corrected = {}
    for columns in () if test_name == "fisherz" else tests:
        p_value, test_names = float(run_pgmpy(columns)), [names[index] for index in columns]
        is_explained = abs(p_value - _compute_yates_p_value(counts, test_names, test_name)) <= P_VALUE_TOLERANCE
        if is_explained and (increase := p_value - float(native(columns))) > P_VALUE_TOLERANCE:
            corrected[columns] = increase
    comparator.compare(subject, "pgmpy", run_pgmpy, [columns for columns in tests if columns not in corrected])
    if corrected:
        subject, difference = f"{subject} with a 2 x 2 stratum ({len(corrected)})", max(corrected.values())
        report.comparisons.append(
            Comparison("structure", subject, "pgmpy", difference, P_VALUE_TOLERANCE, True, explanation=YATES_CORRECTION)
        )


def _draw_tests(dag: Graph, rng: np.random.Generator) -> Iterator[tuple[int, ...]]:
    """Yield random pairs. Every other one is given parents of the later variable, so that p is seldom 0."""
    names, order = sorted(dag.nodes), dag.topological_order
    for index in range(TEST_COUNT):
        x, y, *others = (names[column] for column in rng.permutation(len(names)))
        given = others[: rng.integers(_MAX_CONDITIONING_SET_SIZE + 1)]
        if index % 2:
            given = [name for name in dag.parents(max(x, y, key=order.index)) if name in others]
        yield tuple(map(names.index, (*sorted((x, y)), *sorted(given[:_MAX_CONDITIONING_SET_SIZE]))))


def _compute_yates_p_value(counts: Counts, names: Sequence[str], test_name: str) -> float:
    """Return the p-value of the first two `names` given the others, with Yates' correction of each 2 x 2 stratum."""
    table = counts.tabulate(names).values
    observed = table.reshape(*table.shape[:2], -1)
    observed = observed[..., observed.any(axis=(0, 1))]
    expected = observed.sum(axis=1, keepdims=True) * observed.sum(axis=0) / observed.sum(axis=(0, 1))
    degrees_of_freedom = (observed.any(axis=0).sum(axis=0) - 1) * (observed.any(axis=1).sum(axis=0) - 1)
    observed = observed + (degrees_of_freedom == 1) * (expected - observed).clip(-0.5, 0.5)
    observed, expected = observed[expected > 0], expected[expected > 0]
    terms = 2 * xlogy(observed, observed / expected) if test_name == "g2" else (observed - expected) ** 2 / expected
    return float(chdtrc(degrees_of_freedom.sum(), terms.sum())) if degrees_of_freedom.any() else 1.0


def _score_family(score: Score, columns: _Columns) -> Array:
    return np.asarray(score.score_family(columns[0], indices_to_mask(columns[1:])))


def _score_family_by_pgmpy(local_score: Callable[[int, tuple[int, ...]], float], columns: _Columns) -> Array:
    return np.asarray(local_score(columns[0], tuple(columns[1:])))


def _run_native_test(test: CITest, columns: _Columns) -> Array:
    return np.asarray(test.compute_p_values(columns[0], np.array([columns[1:]]), np.array(columns[1:]), 1)[0, 0])


def _run_library_test(tests: LibraryTests, columns: _Columns) -> Array:
    return np.asarray(tests.compute_p_value(columns[0], columns[1], columns[2:]))


def _format_family(label: str, names: Sequence[str], columns: _Columns, _: int) -> str:
    return f"The local {label} of {names[columns[0]]}{_format_condition(names, columns[1:])}"


def _format_test(names: Sequence[str], columns: _Columns, _: int) -> str:
    return f"The p-value of {names[columns[0]]} and {names[columns[1]]}{_format_condition(names, columns[2:])}"


def _format_condition(names: Sequence[str], columns: _Columns) -> str:
    return f" given {', '.join(names[index] for index in columns)}" if columns else ""
