"""Queries on a loaded model, all marginals, sampling, loading, and the command's startup time."""

import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pyagrum
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader
from pgmpy.sampling import BayesianModelSampling

import defendotron
from benchmarks.inputs import get_network_path, load_network
from benchmarks.timing import run_process
from causal.networks.pgmpy_adapter import to_pgmpy
from causal.syntax.identifiers import quote_name

QUERY_COUNT = 40


def run_benchmarks(bench):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for name in ("alarm", "hepar2", "andes", "munin"):
        if bench.is_selected(f"one query on {name}") or bench.is_selected(f"all marginals of {name}"):
            pgmpy_network, agrum_network = (
                to_pgmpy(load_network(name).source.network),
                pyagrum.loadBN(str(get_network_path(name))),
            )
            compare_queries(bench, name, pgmpy_network, agrum_network)
            compare_marginals(bench, name, pgmpy_network, agrum_network)
    compare_sampling(bench)
    with tempfile.TemporaryDirectory() as directory:
        compare_file_io(bench, Path(directory))
    compare_startup(bench)


def build_agreement_check(tolerance):
    def check_result(own_value, peers):
        for name, peer_value in peers.items():
            assert np.allclose(own_value, peer_value, atol=tolerance), f"{name} differs"

    return check_result


def generate_cases(name, case_count, seed):
    """Yield a target and one to six observations, taken from simulated rows so that their probability is positive."""
    rng = np.random.default_rng(seed)
    for row in defendotron.simulate(load_network(name), rows=case_count, seed=seed).frame.to_dict("records"):
        target, *observed = rng.permutation(sorted(row))[: rng.integers(2, 8)].tolist()
        yield target, {variable: row[variable] for variable in observed}


def format_query(target, evidence):
    return f"P({target} | {', '.join(f'{name}={quote_name(state)}' for name, state in evidence.items())})"


def compare_queries(bench, name, pgmpy_network, agrum_network):
    """Each of the five runs has cases of its own, so that no plan is reused. The first run's answers are compared."""
    rounds = [list(generate_cases(name, QUERY_COUNT, seed)) for seed in range(5)]
    loaded, elimination, propagation = (
        load_network(name),
        VariableElimination(pgmpy_network),
        pyagrum.LazyPropagation(agrum_network),
    )
    loaded.ask(format_query(*next(generate_cases(name, 1, 99))))

    def build_contender(evaluate):
        pending_rounds, first_values = iter(rounds), []

        def run_round():
            values = [evaluate(*case) for case in next(pending_rounds)]
            first_values[:] = first_values or values
            return first_values

        return run_round

    def run_pyagrum(target, evidence):
        propagation.setEvidence(evidence)
        propagation.setTargets({target})
        return propagation.posterior(target)[0]

    bench.compare(
        f"one query on {name}",
        build_contender(lambda *case: next(iter(loaded.ask(format_query(*case)).distribution.values()))),
        {
            "pgmpy": build_contender(
                lambda target, observed: elimination.query([target], observed, show_progress=False).values[0]
            ),
            "pyAgrum": build_contender(run_pyagrum),
        },
        check=build_agreement_check(1e-4),
        per=QUERY_COUNT,
    )


def compare_marginals(bench, name, pgmpy_network, agrum_network):
    _, evidence = next(generate_cases(name, 1, seed=7))
    unobserved = [variable for variable in load_network(name).names if variable not in evidence]

    def run_defendotron():
        marginals = load_network(name).marginals(evidence)
        return [next(iter(marginals[variable].values())) for variable in unobserved]

    def run_pgmpy():
        elimination = VariableElimination(pgmpy_network)
        return [elimination.query([variable], evidence, show_progress=False).values[0] for variable in unobserved]

    def run_pyagrum():
        propagation = pyagrum.LazyPropagation(agrum_network)
        propagation.setEvidence(evidence)
        return [propagation.posterior(variable)[0] for variable in unobserved]

    peers = {"pgmpy": run_pgmpy, "pyAgrum": run_pyagrum}
    bench.compare(f"all marginals of {name}", run_defendotron, peers, check=build_agreement_check(1e-4), limit=40)


def compare_sampling(bench, rows=200_000):
    alarm = load_network("alarm")
    sampler = BayesianModelSampling(to_pgmpy(alarm.source.network))
    evidence = {"BP": "LOW", "HRBP": "HIGH"}

    def run_likelihood_weighting():
        frame = sampler.likelihood_weighted_sample(list(evidence.items()), rows, seed=0, show_progress=False)
        return np.average(frame["HYPOVOLEMIA"] == "TRUE", weights=frame["_weight"])

    bench.compare(
        f"simulate {rows:,} rows of alarm",
        lambda: (defendotron.simulate(alarm, rows=rows).frame["BP"] == "LOW").mean(),
        {"pgmpy": lambda: (sampler.forward_sample(rows, seed=0, show_progress=False)["BP"] == "LOW").mean()},
        check=build_agreement_check(0.01),
    )
    bench.compare(
        f"likelihood weighting, {rows:,} samples of alarm",
        lambda: alarm.ask(format_query("HYPOVOLEMIA=TRUE", evidence), method="weighting", samples=rows).value,
        {"pgmpy": run_likelihood_weighting},
        check=build_agreement_check(0.01),
    )


def compare_file_io(bench, directory):
    if bench.is_selected("load munin"):
        defendotron.show(load_network("munin"), save=directory / "munin.json")
        bench.compare(
            "load munin: our JSON against the BIF",
            lambda: len(defendotron.load(directory / "munin.json").names),
            {"pgmpy": lambda: len(BIFReader(get_network_path("munin")).get_model())},
            check=build_agreement_check(0),
        )
    defendotron.show(load_network("alarm"), save=directory / "alarm.json")
    for rows in (200_000, 2_000_000):

        def check_row_count(*_, rows=rows):
            with (directory / "rows.csv").open() as file:
                assert sum(1 for _ in file) == rows + 1

        arguments = ("simulate", directory / "alarm.json", "--rows", rows, "--out", directory / "rows.csv")
        bench.compare(
            f"command: simulate {rows:,} rows of alarm to CSV",
            lambda arguments=arguments: run_process("defendotron", *arguments),
            check=check_row_count,
        )


def compare_startup(bench):
    def build_output_check(text):
        def check_result(out, _):
            assert text in out

        return check_result

    bench.compare(
        "command: ask sevh",
        lambda: run_process("defendotron", "ask", "sevh", "P(H=1 | do(V=1))"),
        {"importing pgmpy": lambda: run_process("python", "-c", "import pgmpy.inference")},
        check=build_output_check("0.664"),
    )
    bench.compare("command: --help", lambda: run_process("defendotron", "--help"), check=build_output_check("decide"))
