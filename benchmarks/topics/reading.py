"""Reading tables compared with pandas, `decide` on a large log, and EM with many missing values."""

import json
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import defendotron
from benchmarks.inputs import AD_DECISIONS, AD_UTILITY, get_network_path, load_network, sample_network
from benchmarks.timing import run_process
from structure.io import read_table
from structure.io.writer import write_table

AD_ARGUMENTS = ["--decision", "Ad1,Ad2", "--utility", "S: 0=0, 1=1776, 2=500", "--json"]


def generate_frame(row_count, column_count, sample_column):
    rng = np.random.default_rng(0)
    return pd.DataFrame({f"c{index}": sample_column(rng, row_count) for index in range(column_count)})


def make_code_sampler(state_count):
    return lambda rng, row_count: rng.integers(state_count, size=row_count)


def make_label_sampler(state_count):
    return lambda rng, row_count: pd.Categorical.from_codes(
        rng.integers(state_count, size=row_count), [*map("s{}".format, range(state_count))]
    )


def sample_amounts(rng, row_count):
    return rng.gamma(2, 300, row_count).round(2)


def mask_values(frame, missing_rate):
    return frame.mask(np.random.default_rng(1).random(frame.shape) < missing_rate)


def generate_shop_log(row_count):
    """Return a log with a row number, a name, and categorical and continuous columns."""
    names = np.char.add("customer ", np.arange(row_count).astype(str))
    amounts = generate_frame(row_count, 2, sample_amounts).add_prefix("amount ")
    return (
        generate_frame(row_count, 5, make_label_sampler(4)).join(amounts).assign(row=np.arange(row_count), name=names)
    )


TABLES = {
    "ads, 10,000 rows": lambda: sample_network("ads", 10_000),
    "ads, 1,000,000 rows": lambda: sample_network("ads", 1_000_000),
    "alarm, 100,000 rows": lambda: sample_network("alarm", 100_000),
    "900 states in each of 10 columns, 300,000 rows": lambda: generate_frame(300_000, 10, make_label_sampler(900)),
    "500 columns, 20,000 rows": lambda: generate_frame(20_000, 500, make_code_sampler(3)),
    "all rows distinct, 30 columns, 500,000 rows": lambda: generate_frame(500_000, 30, make_code_sampler(5)),
    "10 measurements, 300,000 rows": lambda: generate_frame(300_000, 10, sample_amounts),
    "30% blanks, 20 columns, 300,000 rows": lambda: mask_values(
        generate_frame(300_000, 20, make_label_sampler(4)), 0.3
    ),
    "identifiers, states and measurements, 1,000,000 rows": lambda: generate_shop_log(1_000_000),
}


def run_benchmarks(bench):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        for name, generate_table in TABLES.items():
            if bench.is_selected(case := f"read a CSV file: {name}"):
                write_table(path, [generate_table()])
                benchmark_reading(bench, case, path)
        for row_count in (1_000_000, 10_000_000):
            benchmark_decide(bench, path, row_count)
    benchmark_em(bench, "ads", 100_000, 0.3)
    benchmark_em(bench, "alarm", 10_000, 0.2)


def benchmark_reading(bench, case, path):
    """The check compares the row count, and each column's value counts or sum, with those of pandas."""

    def check_same_cells(dataset, _):
        frame = pd.read_csv(path, dtype=str)
        assert dataset.row_count == len(frame)
        assert set(frame) - set(dataset.variables) <= {"row", "name"}
        for name, variable in dataset.variables.items():
            if name in dataset.continuous_columns:
                assert np.isclose(dataset.weights @ dataset.continuous_columns[name], frame[name].astype(float).sum())
            else:
                totals = np.bincount(dataset.codes[name] + 1, dataset.weights)[1:]
                assert dict(zip(variable.states, totals, strict=True)) == frame[name].value_counts().to_dict()

    def wrap_reader(reader):
        return lambda: bool(reader(path) is not None)

    peers = {
        "pandas.read_csv": wrap_reader(pd.read_csv),
        "as categories": wrap_reader(partial(pd.read_csv, dtype="category")),
    }
    bench.compare(case, wrap_reader(read_table), peers, check=lambda *_: check_same_cells(read_table(path), _))


def benchmark_decide(bench, path, row_count):
    if not bench.is_selected(case := f"command: decide on an ad CSV file of {row_count:,} rows"):
        return
    write_table(path, (sample_network.__wrapped__("ads", 1_000_000, seed) for seed in range(row_count // 1_000_000)))
    expected = defendotron.decide(load_network("ads"), decision=AD_DECISIONS, utility=AD_UTILITY).to_dict()

    def check_near_expected(output, _):
        result = json.loads(output)
        assert (result["rows"], result["action"]) == (row_count, expected["action"])
        assert result["interval"][0] - 2 < expected["meu"] < result["interval"][1] + 2

    bench.compare(
        case,
        lambda: run_process("defendotron", "decide", path, *AD_ARGUMENTS),
        {
            "pandas.read_csv alone": lambda: run_process(
                "python", "-c", f"import pandas; pandas.read_csv({str(path)!r})"
            )
        },
        check=check_near_expected,
    )


def benchmark_em(bench, name, row_count, missing_rate):
    if not bench.is_selected(case := f"fit by EM: {name}, {row_count:,} rows, {missing_rate:.0%} blanks"):
        return
    frame, graph = mask_values(sample_network(name, row_count), missing_rate), load_network(name).graph
    filled = frame.astype(object).fillna("?")

    def fit_with_defendotron():
        network = defendotron.load(frame, graph=graph, states=list(frame), prior=0.01).source.fit_model(graph)
        return {
            (node, state): probability
            for node, variable in network.variables.items()
            for state, probability in zip(
                variable.states, network.compute_posterior([node]).compute_distribution([node]).lower, strict=True
            )
        }

    def fit_with_pyagrum():
        import pyagrum

        template = pyagrum.loadBN(str(get_network_path(name)))
        learner = pyagrum.BNLearner(filled, template, ["?"])
        learner.useSmoothingPrior(0.01)
        learner.useEM(1e-4)
        inference = pyagrum.LazyPropagation(fitted := learner.learnParameters(template.dag()))
        return {
            (node, state): probability
            for node in fitted.names()
            for state, probability in zip(fitted[node].labels(), inference.posterior(node).tolist(), strict=True)
        }

    def check_near_complete_data(marginals, peers):
        complete_frame = sample_network(name, row_count)
        errors = {
            library: max(
                abs(probability - (complete_frame[node] == state).mean())
                for (node, state), probability in estimates.items()
            )
            for library, estimates in {"ours": marginals, **peers}.items()
        }
        assert errors["ours"] < 0.02
        return "maximum error against the complete-data marginals: " + ", ".join(
            f"{library} {error:.4f}" for library, error in errors.items()
        )

    bench.compare(case, fit_with_defendotron, {"pyAgrum": fit_with_pyagrum}, check=check_near_complete_data, limit=30)
