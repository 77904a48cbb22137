"""Seeded observational and interventional queries, compared with pgmpy, pyAgrum and enumeration."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Literal, NamedTuple

import numpy as np

from causal.factors.factor import Array
from causal.inference.enumeration import Enumeration
from causal.inference.exact import InferenceQuery
from causal.inference.forward_sampling import sample_forward, to_constant_samples
from causal.inference.pgmpy_elimination import PgmpyNetwork
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import CausalModel
from causal.networks.pyagrum_adapter import PYAGRUM_ABSENT, compute_pyagrum_posterior, is_pyagrum_installed
from causal.syntax.query_parser import Event
from defendotron.analysis.cross_check.comparison import CheckReport
from defendotron.analysis.cross_check.queries import Engine, QueryComparator, build_complete_network
from defendotron.models.sources import ModelSource
from structure.progress import track_progress

QUERY_COUNT = 25
"""The number of observational queries, and that of interventional queries."""

PROBABILITY_TOLERANCE = 1e-9

_MAX_TARGETS, _MAX_INTERVENTIONS, _MAX_OBSERVATIONS = 2, 2, 4


class _Term(NamedTuple):
    role: Literal["target", "do", "evidence"]
    name: str
    state: int


_Query = Sequence[_Term]


def compare_inference(source: ModelSource, seed: int) -> CheckReport:
    """Return the comparisons on the network of `source`, which for a table is the fitted one."""
    report, rng = CheckReport([], [], {}), np.random.default_rng(seed)
    network = build_complete_network(source, source.find_candidate_graphs().graphs[0], report.notes)
    engines: dict[str, Engine[_Term]] = {"pgmpy": partial(_run_model, PgmpyNetwork(network))}
    if is_pyagrum_installed():
        engines["pyagrum"] = lambda query: compute_pyagrum_posterior(network, *_split_query(query))
    else:
        report.skipped["inference: pyagrum"] = PYAGRUM_ABSENT
    engines["enumeration"] = partial(_run_enumeration, network)
    run_native = cache(partial(_run_model, network))
    comparator = QueryComparator[_Term](
        "inference",
        lambda query: run_native(tuple(query)),
        PROBABILITY_TOLERANCE,
        lambda query: any(term.role == "target" for term in query),
        partial(_format_query, network),
        report,
    )
    for subject, has_interventions in (("observational queries", False), ("do queries", True)):
        queries = [_draw_query(network, has_interventions, rng) for _ in range(QUERY_COUNT)]
        for library in track_progress(list(engines), f"Checking {subject}"):
            comparator.compare(subject, library, engines[library], queries)
    return report


def _draw_query(network: BayesianNetwork, has_interventions: bool, rng: np.random.Generator) -> _Query:
    """Return a query on nearby variables, which are dependent. Its evidence is sampled, so it is possible."""
    graph, names = network.graph, sorted(network.variables)
    first = names[rng.integers(len(names))]
    ancestors = graph.ancestors(first) - {first}
    others = [names[index] for index in rng.permutation(len(names)) if names[index] != first]
    do_count = rng.integers(_MAX_INTERVENTIONS) + 1 if has_interventions else 0
    intervened = sorted(others, key=lambda name: name not in ancestors)[:do_count]
    do = {name: int(rng.integers(len(network.variables[name]))) for name in intervened}
    relatives = graph.descendants([first, *ancestors]) | ancestors
    others = sorted((name for name in others if name not in do), key=lambda name: name not in relatives)
    target_count = int(rng.integers(_MAX_TARGETS))
    observed = others[target_count:][: rng.integers(_MAX_OBSERVATIONS + 1)]
    sample = sample_forward(network, 1, rng, to_constant_samples(do), network.find_ancestral_set(observed, do))
    return (
        *(_Term("target", name, 0) for name in (first, *others[:target_count])),
        *(_Term("do", name, state) for name, state in do.items()),
        *(_Term("evidence", name, int(sample[name][0])) for name in observed),
    )


def _split_query(query: _Query) -> tuple[tuple[str, ...], dict[str, int], dict[str, int]]:
    """Return the targets, the evidence and the interventions."""
    targets, evidence, do = (
        {term.name: term.state for term in query if term.role == role} for role in ("target", "evidence", "do")
    )
    return tuple(targets), evidence, do


def _run_model(model: CausalModel, query: _Query) -> Array:
    targets, evidence, do = _split_query(query)
    return model.compute_posterior(targets, evidence, do).compute_distribution(targets).lower


def _run_enumeration(network: BayesianNetwork, query: _Query) -> Array:
    targets, evidence, do = _split_query(query)
    enumeration = Enumeration.from_query(network, InferenceQuery((), targets, evidence, (), do, is_event=True))
    return enumeration.posterior.compute_distribution(targets).lower


def _format_query(network: BayesianNetwork, query: _Query, index: int) -> str:
    """Return the query for the joint state `index` of the targets, in the syntax of `ask`."""

    def format_event(name: str, state: int) -> str:
        return str(Event(name, network.variables[name].states[state]))

    targets, evidence, do = _split_query(query)
    states = np.unravel_index(index, [len(network.variables[name]) for name in targets])
    conditions = [
        *(f"do({format_event(*item)})" for item in do.items()),
        *map(format_event, evidence, evidence.values()),
    ]
    events = ", ".join(map(format_event, targets, map(int, states)))
    return f"P({events} | {', '.join(conditions)})" if conditions else f"P({events})"
