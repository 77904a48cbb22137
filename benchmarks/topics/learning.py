"""Score-based structure learning, timed from a DataFrame in memory to the result.

Every graph is rescored here with pandas, so the checks do not depend on the package's own counting.
"""

import logging
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import pyagrum
from pgmpy.causal_discovery import HillClimbSearch

import defendotron
from benchmarks.bnlearn import make_bnlearn_runner
from benchmarks.inputs import load_network, sample_network
from causal.graphs.admg import Graph
from causal.graphs.pdag import PDAG

SIZES = [("ads", 10_000), ("ads", 1_000_000), ("alarm", 100_000), ("hepar2", 20_000), ("andes", 10_000)]
PEER_SECONDS = 40


def run_benchmarks(bench):
    logging.getLogger("pgmpy").setLevel(logging.ERROR)
    run_learn(sample_network("asia", 100), "hc")  # The peers' imports are not timed either.
    for name, rows in SIZES:
        case = f"{name} {rows:,} × {len(load_network(name).names)}"
        if bench.is_selected(f"hc, {case}") or bench.is_selected(f"auto, {case}"):
            compare_with_peers(bench, case, sample_network(name, rows), load_network(name).graph)
    for name, rows in [("ads", 1_000_000), ("sachs", 10_000), ("child", 1_000)]:
        if bench.is_selected(case := f"exact, {name} {rows:,} × {len(load_network(name).names)}"):
            frame = sample_network(name, rows)
            peers = {"bnlearn tabu": partial(run_for_arcs, make_bnlearn_runner(frame, "tabu(data)"))}
            check = partial(check_best_score, frame, load_network(name).graph)
            bench.compare(case, partial(run_learn, frame, "exact"), peers, check=check)
    for shape, make_input in STRESS_CASES.items():
        for method in ("hc", "auto"):
            if bench.is_selected(case := f"{method}, {shape}"):
                frame, options = make_input(np.random.default_rng(1))
                is_comparable = method == "hc" and not options and not frame.isna().any(axis=None)
                peers = (
                    {"bnlearn hc": partial(run_for_arcs, make_bnlearn_runner(frame, "hc(data)"))}
                    if is_comparable and frame.shape[1] < 200
                    else {}
                )
                bench.compare(case, partial(run_learn, frame, method, **options), peers, check=check_chain)


def compare_with_peers(bench, case, frame, true_dag):
    hill_climbers = {
        "pgmpy": partial(run_pgmpy, frame),
        "pyAgrum": partial(run_pyagrum, frame),
        "bnlearn hc": partial(run_for_arcs, make_bnlearn_runner(frame, "hc(data)")),
    }
    hill_climb_results = {}

    def check_local_optimum(result, peers):
        hill_climb_results.update(peers)
        summary = check_scores(frame, true_dag, result, peers)
        worst = min((compute_bic(frame, edges) for edges in peers.values()), default=result["bic"])
        assert result["bic"] > worst - 0.01 * abs(worst), summary
        return summary

    def check_beats_peers(result, peers):
        return check_best_score(frame, true_dag, result, hill_climb_results | peers)

    bench.compare(
        f"hc, {case}", partial(run_learn, frame, "hc"), hill_climbers, check=check_local_optimum, limit=PEER_SECONDS
    )
    tabu = {"bnlearn tabu": partial(run_for_arcs, make_bnlearn_runner(frame, "tabu(data)"))}
    bench.compare(f"auto, {case}", partial(run_learn, frame, "auto"), tabu, check=check_beats_peers, limit=PEER_SECONDS)


def run_learn(frame, method, **options):
    return defendotron.learn(frame, method=method, **options).to_dict()


def run_pgmpy(frame):
    search = HillClimbSearch(scoring_method="bic-d", return_type="dag", show_progress=False)
    return list(search.fit(frame).causal_graph_.edges)


def run_pyagrum(frame):
    learner = pyagrum.BNLearner(frame)
    learner.useGreedyHillClimbing().useScoreBIC().useNoPrior()
    return [(learner.nameFromId(a), learner.nameFromId(b)) for a, b in learner.learnDAG().arcs()]


def run_for_arcs(runner):
    result = runner()
    result.answer = list(zip(result.answer["from"], result.answer["to"], strict=True))
    return result


def compute_bic(frame, edges):
    total = 0.0
    for name in frame:
        parents = [a for a, b in edges if b == name]
        counts = frame.groupby([*parents, name], observed=True).size()
        parent_counts = counts.groupby(level=parents, observed=True).transform("sum") if parents else len(frame)
        parameters = (frame[name].nunique() - 1) * np.prod([frame[parent].nunique() for parent in parents])
        total += (counts * np.log(counts / parent_counts)).sum() - parameters * np.log(len(frame)) / 2
    return total


def compute_shd(edges, true_dag):
    """Return the structural Hamming distance between the CPDAGs of two DAGs."""
    cpdags = [PDAG.from_dag(graph) for graph in (Graph(directed_edges=edges), true_dag)]
    one, other = ({*cpdag.directed_edges, *map(frozenset, cpdag.undirected_edges)} for cpdag in cpdags)
    return len({frozenset(edge) for edge in one ^ other})


def check_scores(frame, true_dag, result, peers):
    assert abs(compute_bic(frame, result["dag"]) - result["bic"]) < 1e-3, "the reported BIC is not the graph's"
    graphs = {"ours": result["dag"], **peers}
    scores = (
        f"{name} {compute_bic(frame, edges):,.0f} ({compute_shd(edges, true_dag)})" for name, edges in graphs.items()
    )
    return "BIC (distance to the truth): " + "; ".join(scores)


def check_best_score(frame, true_dag, result, peers):
    summary = check_scores(frame, true_dag, result, peers)
    assert all(result["bic"] >= compute_bic(frame, edges) - 1e-3 for edges in peers.values()), summary
    return summary


def sample_chain(rng, row_count, column_count, state_count):
    """Return a Markov chain in which each column copies the previous one with probability 0.5."""
    values = rng.integers(state_count, size=(column_count, row_count))
    for index in range(1, column_count):
        values[index] = np.where(rng.random(row_count) < 0.5, values[index - 1], values[index])
    labels = [f"s{state}" for state in range(state_count)]
    return pd.DataFrame(
        {f"c{index:03}": pd.Categorical.from_codes(codes, labels) for index, codes in enumerate(values)}
    )


def sample_incomplete_chain(rng):
    frame = sample_chain(rng, 20_000, 30, 3)
    return frame.mask(rng.random(frame.shape) < 0.3), {}


def sample_huge_counts(rng):
    frame = sample_chain(rng, 200_000, 14, 2).value_counts().rename("n").reset_index()
    return frame.assign(n=frame["n"] * 10**7), {"count": "n"}


def sample_continuous_chain(rng):
    values = rng.normal(size=(100_000, 50))
    for index in range(1, 50):
        values[:, index] += 0.6 * values[:, index - 1]
    return pd.DataFrame(values, columns=[f"c{index:03}" for index in range(50)]), {}


def check_chain(result, peers):
    names = sorted(result["nodes"])
    adjacencies = {tuple(sorted(edge)) for edge in result["dag"]}
    assert adjacencies >= set(pairwise(names)), "a link of the chain is missing"
    return f"the whole chain, and {len(adjacencies) - len(names) + 1} other edges"


STRESS_CASES = {
    "500 columns × 10,000": lambda rng: (sample_chain(rng, 10_000, 500, 2), {}),
    "100 states, 200,000 × 20": lambda rng: (sample_chain(rng, 200_000, 20, 100), {}),
    "all rows distinct, 500,000 × 40": lambda rng: (sample_chain(rng, 500_000, 40, 3), {}),
    "30% blank, 20,000 × 30": sample_incomplete_chain,
    "counts that total 2 × 10¹², 14 columns": sample_huge_counts,
    "measurements, 100,000 × 50": sample_continuous_chain,
}
