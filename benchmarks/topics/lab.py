"""PC, FCI, GES, LiNGAM and the bootstrap, compared with unmodified causal-learn and bnlearn."""

import io
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from causallearn.search.FCMBased.lingam import DirectLiNGAM
from causallearn.search.ScoreBased.GES import ges
from causallearn.utils.cit import CIT_Base, register_ci_test
from joblib.externals.loky import get_reusable_executor

from benchmarks.bnlearn import make_bnlearn_runner
from benchmarks.inputs import load_network, sample_network
from defendotron import learn, load
from structure.discovery.constraint_based import create_ci_test

TABLES = {"ads": 1_000_000, "alarm": 100_000, "hepar2": 20_000}
BNLEARN_RUNS = 5


def run_benchmarks(bench):
    for method in ("pc", "fci", "ges", "hc"):
        learn("adbot", method=method)
    learn(sample_linear_frame(3, 500)[0], method="lingam")
    for name, rows in TABLES.items():
        compare_constraint_methods(bench, name, rows)
    for name, rows in (("alarm", 10_000), ("hepar2", 20_000)):
        if bench.is_selected(case := f"GES, {name}, {rows:,} rows"):
            frame = sample_network(name, rows)
            peers = (
                {"causal-learn (BDeu)": make_causal_learn_runner(ges, frame, "local_score_BDeu")}
                if name == "alarm"
                else {}
            )
            bench.compare(case, make_learn_runner(frame, "ges"), peers, check=make_accuracy_check(name), limit=20)
    compare_on_continuous_data(bench)
    compare_bootstrap(bench)


def compare_constraint_methods(bench, name, rows):
    if bench.is_selected(case := f"PC, {name}, {rows:,} rows"):
        frame = sample_network(name, rows)
        peers = {
            "causal-learn": make_causal_learn_runner(pc, frame, 0.05, "chisq", show_progress=False),
            "bnlearn": make_bnlearn_runner(frame, 'pc.stable(data, test = "x2-adf")'),
        }
        if name == "alarm":
            peers["causal-learn's loop with our test"] = lambda: run_causal_learn_loop(frame)
        bench.compare(case, make_learn_runner(frame, "pc"), peers, check=check_same_skeleton)
    if bench.is_selected(case := f"FCI, {name}, {rows:,} rows"):
        frame = sample_network(name, rows)
        peers = (
            {"causal-learn": make_causal_learn_runner(fci, frame, "chisq", show_progress=False)}
            if name != "hepar2"
            else {}
        )
        bench.compare(
            case,
            make_learn_runner(frame, "fci"),
            peers,
            check=check_same_skeleton if peers else make_accuracy_check(name),
        )


def compare_on_continuous_data(bench):
    frame, _ = sample_linear_frame(40, 10_000)
    peers = {
        "causal-learn": make_causal_learn_runner(pc, frame, show_progress=False),
        "bnlearn": make_bnlearn_runner(frame, "pc.stable(data)"),
    }
    bench.compare("PC, 40 measurements, 10,000 rows", make_learn_runner(frame, "pc"), peers, check=check_same_skeleton)
    frame, _ = sample_linear_frame(20, 10_000)
    peers = {"causal-learn": make_causal_learn_runner(ges, frame)}
    bench.compare(
        "GES, 20 measurements, 10,000 rows", make_learn_runner(frame, "ges"), peers, check=check_same_skeleton
    )
    frame, true_edges = sample_linear_frame(12, 10_000)

    def check_true_edges(result, _):
        assert true_edges <= set(result.edges)
        return f"all {len(true_edges)} true arrows, and {len(result.edges) - len(true_edges)} more"

    peers = {"causal-learn": lambda: DirectLiNGAM().fit(frame.to_numpy()).causal_order_}
    bench.compare(
        "LiNGAM, 12 measurements, 10,000 rows", make_learn_runner(frame, "lingam"), peers, check=check_true_edges
    )


def compare_bootstrap(bench):
    if not bench.is_selected(
        case := f"Bootstrap of hc, alarm, 100,000 rows, a run (of 200; of {BNLEARN_RUNS} for bnlearn)"
    ):
        return
    frame = sample_network("alarm", 100_000)

    def run_bootstrap():
        result = learn(frame, method="hc", bootstrap=200)
        get_reusable_executor().shutdown()
        return result

    def run_scaled_bnlearn():
        result = make_bnlearn_runner(frame, f'boot.strength(data, R = {BNLEARN_RUNS}, algorithm = "hc")')()
        result.seconds *= 200 / BNLEARN_RUNS
        return result

    def check_result(result, peers):
        strong = {frozenset(edge.split(" -- ")) for edge, frequency in result.strength.items() if frequency > 0.5}
        expected = to_adjacencies(load_network("alarm").graph.directed_edges)
        assert result.bootstrap == 200 and len(strong & expected) >= 42
        summary = (
            f"{len(strong & expected)} of {len(expected)} true edges in most runs, and {len(strong - expected)} false"
        )
        for table in peers.values():
            peer_adjacencies = to_adjacencies(table.query("strength > 0.5")[["from", "to"]].to_numpy())
            summary += f"; bnlearn {len(peer_adjacencies & expected)} and {len(peer_adjacencies - expected)}"
        return summary

    bench.compare(case, run_bootstrap, {"bnlearn": run_scaled_bnlearn}, check=check_result, per=200)


def make_learn_runner(frame, method):
    return lambda: learn(frame, method=method)


def make_causal_learn_runner(search, frame, *arguments, **keywords):
    """Return a function that runs a causal-learn search on a precomputed matrix, and returns its skeleton."""
    matrix = frame.apply(lambda column: column.cat.codes if column.dtype == "category" else column).to_numpy()

    def run_search():
        with redirect_stdout(io.StringIO()):
            result = search(matrix, *arguments, **keywords)
        graph = result["G"] if search is ges else result[0] if search is fci else result.G
        return to_adjacencies(frame.columns.to_numpy()[np.argwhere(graph.graph)])

    return run_search


def run_causal_learn_loop(frame):
    """Run causal-learn's PC with the native test, one call per test, which isolates the cost of its loop."""
    test = create_ci_test(load(frame).source.counts)
    marginal_p_values = test.compute_marginal_tests()[0]

    class NativeTest(CIT_Base):
        method = "ours"

        def __call__(self, x, y, conditioning_set=()):
            variables = np.array([y, *conditioning_set])
            return (
                test.compute_p_values(x, variables[None], variables, 1)[0, 0]
                if len(conditioning_set)
                else marginal_p_values[x, y]
            )

    register_ci_test("ours", NativeTest)
    marks = pc(np.zeros((len(test.names),) * 2), 0.05, "ours", show_progress=False).G.graph
    return to_adjacencies(np.array(test.names, dtype=object)[np.argwhere(marks)])


def to_adjacencies(edges):
    return {frozenset(edge) for edge in edges}


def get_skeleton(result):
    return to_adjacencies(result.edges + result.undirected + result.confounded)


def check_same_skeleton(result, peers):
    compared = [name for name in peers if name.startswith("causal-learn")]
    for name in compared:
        assert get_skeleton(result) == peers[name], f"{name} differs on {get_skeleton(result) ^ peers[name]}"
    return f"causal-learn's {len(get_skeleton(result))} edges" if compared else "not compared"


def make_accuracy_check(name):
    def check_result(result, _):
        expected, edges = to_adjacencies(load_network(name).graph.directed_edges), get_skeleton(result)
        assert len(edges & expected) >= max(0.5 * len(expected), 0.85 * len(edges))
        return f"{len(edges & expected)} of {len(expected)} true edges, and {len(edges - expected)} false"

    return check_result


def sample_linear_frame(column_count, row_count):
    """Return a sample of a random linear SCM with uniform noise and a mean in-degree of 1.5, and its edges."""
    rng, values, true_edges = np.random.default_rng(1), {}, set()
    for name in (f"x{index}" for index in range(column_count)):
        parents = [other for other in values if rng.random() < 3 / column_count]
        values[name] = sum(rng.uniform(0.4, 0.9) * values[parent] for parent in parents) + rng.uniform(-1, 1, row_count)
        true_edges |= {(parent, name) for parent in parents}
    return pd.DataFrame(values), true_edges
