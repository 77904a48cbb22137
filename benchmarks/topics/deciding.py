"""The ad analysis, the VPI of every variable, confidence intervals, policy assignment and planning."""

import json
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
import pyagrum as gum
from pgmpy.inference import VariableElimination

from benchmarks.inputs import AD_DECISIONS, AD_UTILITY, REFERENCE, get_network_path, load_network, sample_network
from benchmarks.timing import Result, run_process
from causal.networks.pgmpy_adapter import to_pgmpy
from defendotron import assign, decide, gather, load

ADS = {"decision": AD_DECISIONS, "utility": AD_UTILITY}
# The decisions have no causes, so the peers may condition on them. The last state of each decision has a cost.
PROBLEMS = {"alarm": (["MINVOLSET", "FIO2"], "BP"), "hepar2": (["alcoholism", "hepatotoxic"], "fatigue")}


def run_benchmarks(bench):
    with TemporaryDirectory() as output_directory:
        for row_count, backend in product((10_000, 1_000_000), ("native", "pgmpy", "both")):
            benchmark_adbot(bench, Path(output_directory), row_count, backend)
        benchmark_assign_files(bench, Path(output_directory))
    for name in PROBLEMS:
        benchmark_vpi(bench, name)
    benchmark_intervals(bench)
    benchmark_assign_in_memory(bench)
    for missing_rate in (0, 0.3):
        benchmark_distinct_records(bench, missing_rate)
    benchmark_gather(bench)


def benchmark_adbot(bench, output_directory, row_count, backend):
    if not bench.is_selected(case := f"adbot on a CSV of {row_count:,} rows, backend {backend}, whole process"):
        return
    if not (path := output_directory / f"ads-{row_count}.csv").exists():
        sample_network("ads", row_count).to_csv(path, index=False)

    def check_results(actual, peers):
        answers = json.loads(actual)["answers"]
        for field in ("value",) if backend == "native" else ("value", "pgmpy"):
            values = [answer[field] for answer in answers]
            assert np.allclose(values, [746.72, 796.82, 20.78, 0, 66.76], atol=6000 / row_count**0.5), values
        return "; ".join(
            f"{n} differs by {np.abs(np.subtract(values, json.loads(a))).max():.2g}" for n, a in peers.items()
        )

    script = Path(__file__).parents[1] / "plain_adbot.py"
    bench.compare(
        case,
        lambda: run_process("defendotron", "adbot", path, "--backend", backend, "--json"),
        {"pgmpy": lambda: run_process("python", script, path)} if backend == "native" else {},
        check=check_results,
    )


def benchmark_assign_files(bench, output_directory):
    for millions in (1, 4):
        if not bench.is_selected(case := f"assign, file to file, {millions},000,000 rows, whole process"):
            continue
        header, body = sample_network("ads", 1_000_000).to_csv(index=False).split("\n", 1)
        (output_directory / "people.csv").write_text(f"{header}\n{body * millions}")

        def check_results(actual, _, rows=millions * 1_000_000):
            eu_column = pd.read_csv(output_directory / "out.csv", usecols=["eu"])["eu"]
            assert len(eu_column) == rows and np.isclose(eu_column.mean(), json.loads(actual)["mean_eu"])

        command = "defendotron", "assign", "adbot", output_directory / "people.csv", "--decision", "Ad1,Ad2"
        options = "--utility", "S: 0=0, 1=1776, 2=500", "--out", output_directory / "out.csv", "--json"
        bench.compare(case, partial(run_process, *command, *options), check=check_results)


def build_problem(name):
    """Return the keywords of `decide`, and for the peers each action's cost, the outcome and its utilities."""
    decisions, outcome = PROBLEMS[name]
    states = {n: load_network(name).variables[n].states for n in (*decisions, outcome)}
    utilities = np.linspace(0, 100, len(states[outcome]))
    utility = {n: {state: -0.1 * (state == states[n][-1]) for state in states[n]} for n in decisions}
    actions = [dict(zip(decisions, labels, strict=True)) for labels in product(*(states[n] for n in decisions))]
    costs = [(action, sum(utility[n][state] for n, state in action.items())) for action in actions]
    utility[outcome] = dict(zip(states[outcome], utilities, strict=True))
    return {"decision": decisions, "utility": utility}, costs, outcome, utilities


def build_pgmpy_query(name):
    inference = VariableElimination(to_pgmpy(load_network(name).source.network))
    return lambda target, evidence: inference.query([target], evidence, show_progress=False).values


def build_pyagrum_query(name):
    network = gum.loadBN(str(get_network_path(name)))
    inference = gum.LazyPropagation(network)
    inference.setNumberOfThreads(1)

    def compute_posterior(target, evidence):
        if inference.targets() != {network.idFromName(target)}:
            inference.setTargets({target})
        inference.setEvidence(evidence)
        return inference.posterior(target).toarray()

    compute_posterior.network = network
    return compute_posterior


def benchmark_vpi(bench, name):
    if not bench.is_selected(case := f"VPI of every variable, {name}"):
        return
    keywords, costs, outcome, utilities = build_problem(name)
    variables = load_network(name).variables

    def compute_vpi_by_queries(compute_posterior):
        def compute_meu(evidence):
            return max(compute_posterior(outcome, evidence | action) @ utilities + cost for action, cost in costs)

        prior_meu, observable = compute_meu({}), [n for n in variables if n not in keywords["utility"]]
        posteriors = {n: list(zip(variables[n].states, compute_posterior(n, {}), strict=True)) for n in observable}
        return {
            n: max(sum(p * compute_meu({n: state}) for state, p in posteriors[n] if p) - prior_meu, 0)
            for n in observable
        }

    def check_results(actual, peers):
        for peer, expected in peers.items():
            assert all(abs(actual[n] - expected[n]) < 1e-4 for n in expected), peer
        return f"{len(actual)} VPIs agree, {sum(vpi > 0 for vpi in actual.values())} of them above 0"

    engines = {"pgmpy": build_pgmpy_query(name), "pyAgrum": build_pyagrum_query(name)}
    peers = {peer: partial(compute_vpi_by_queries, query) for peer, query in engines.items()}
    bench.compare(case, lambda: dict(decide(load_network(name), **keywords).vpi), peers, check=check_results)


def benchmark_intervals(bench):
    if not bench.is_selected(case := "decide with intervals, the real ad sample, once read"):
        return
    log = load(REFERENCE / "course" / "adbot-sample-10k.csv")
    decide(log, resamples=0, **ADS)

    def check_results(actual, _):
        assert np.allclose(actual, (721, 788), atol=5), actual

    bench.compare(case, lambda: decide(log, **ADS).interval, check=check_results)


def benchmark_assign_in_memory(bench):
    if not bench.is_selected(case := "assign in memory, ad model, 1,000,000 rows"):
        return
    people = sample_network("ads", 1_000_000)

    def check_results(actual, _):
        # Given A and P the other covariates are irrelevant, so observing those two at no cost gives the mean.
        expected = gather(load_network("ads"), cost="A=0, P=0", **ADS).plan_eu
        assert abs(actual - expected) < 0.5, (actual, expected)

    bench.compare(case, lambda: assign(load_network("ads"), people, **ADS).mean_eu, check=check_results)


def benchmark_distinct_records(bench, missing_rate):
    if not bench.is_selected(case := f"assign on alarm, {missing_rate:.0%} of cells blank, for each row"):
        return
    keywords, costs, outcome, utilities = build_problem("alarm")
    graph, compute_posterior = load_network("alarm").graph, build_pyagrum_query("alarm")
    observable = [n for n in graph.nodes if n not in {*keywords["decision"], *graph.descendants(keywords["decision"])}]
    rng, rows, peer_row_count = np.random.default_rng(0), 100_000, 300
    # Uniformly drawn states make nearly every row distinct.
    people = pd.DataFrame(
        {n: pd.Categorical(rng.choice(load_network("alarm").variables[n].states, rows)) for n in observable}
    )
    people = people.mask(rng.random(people.shape) < missing_rate)
    peer_records = [row.dropna().to_dict() for _, row in people.head(peer_row_count).iterrows()]

    def run_assign():
        return assign(load_network("alarm"), people, **keywords).frame["eu"].head(peer_row_count).tolist()

    def run_peer():
        return [
            max(compute_posterior(outcome, row | action) @ utilities + cost for action, cost in costs)
            for row in peer_records
        ]

    def check_results(actual, peers):
        assert all(np.allclose(actual, expected, atol=1e-3) for expected in peers.values())
        return f"{len(people.drop_duplicates()):,} of {rows:,} rows distinct; pyAgrum timed on {peer_row_count}"

    bench.compare(
        case, time_per_row(run_assign, rows), {"pyAgrum": time_per_row(run_peer, peer_row_count)}, check=check_results
    )


def time_per_row(function, rows):
    def run_timed():
        start = perf_counter()
        result = function()
        return Result(result, (perf_counter() - start) / rows)

    return run_timed


def benchmark_gather(bench):
    if not bench.is_selected(case := "gather on alarm, the optimal plan for 10 facts"):
        return
    keywords, *_ = build_problem("alarm")
    observable = "HYPOVOLEMIA LVFAILURE ANAPHYLAXIS TPR INSUFFANESTH PULMEMBOLUS DISCONNECT KINKEDTUBE SHUNT HISTORY"
    cost = dict.fromkeys(observable.split(), 0.001)

    def check_results(actual, _):
        myopic = gather(load_network("alarm"), cost=cost, myopic=True, **keywords).plan_eu
        assert actual.depth is None and myopic - 1e-9 <= actual.plan_eu and actual.net_value <= actual.vpi_together

    bench.compare(case, lambda: gather(load_network("alarm"), cost=cost, **keywords), check=check_results)
