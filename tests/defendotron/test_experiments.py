import json
import os
import time
from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import norm

from causal.graphs.admg import Graph
from defendotron import DefendotronError, __version__, experiment, learn, load, simulate
from structure.experiments.checkpoint import RUN_KEYS, get_library_versions
from structure.experiments.datasets import KFoldSampler
from structure.experiments.metrics import compute_held_out_log_likelihood
from structure.experiments.runner import Run
from structure.parallel import map_unordered
from tests.drawn_tables import sample_discrete_frame, sample_linear_frame

TRUE_EDGES = [("S", "V"), ("S", "E"), ("V", "H"), ("E", "H")]
LOCAL_CLUSTER_OPTIONS = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}


def strip_times(result):
    return [replace(run, seconds=None) for run in result.runs]


def loop_forever(frame):
    while True:
        try:
            time.sleep(0.01)
        except Exception:
            continue


def test_experiment_orders_runs_and_trains_on_simulated_rows():
    runs = experiment("sevh", methods="pc:alpha=0.01,auto", rows="5000,200", repeats=2, seed=3).runs
    assert [(run.method, run.rows, run.seed) for run in runs] == [
        (method, rows, seed) for method in ("pc:alpha=0.01", "auto") for rows in (200, 5000) for seed in (3, 4)
    ]
    assert runs[-1].bic == approx(learn(simulate("sevh", rows=5000, seed=4).frame).bic)


def test_experiment_shd_compares_cpdags_for_any_return_type():
    forms = {
        "pairs": lambda frame: TRUE_EDGES,
        "another member": lambda frame: "V -> S -> E -> H; V -> H",
        "networkx": lambda frame: nx.DiGraph([*TRUE_EDGES, ("V", "S"), ("E", "S")]),
        "an answer": lambda frame: learn(frame),
        "a chain": lambda frame: Graph("S -> V -> H -> E"),
        "a cycle": lambda frame: [("S", "V"), ("V", "H"), ("H", "S")],
    }
    runs = experiment("sevh", methods=forms, rows=20_000, repeats=1).runs
    assert [(run.shd, run.precision, run.recall) for run in runs] == [(0, 1, 1)] * 4 + [(3, 1, 0.75), (4, 2 / 3, 0.5)]


def test_experiment_library_methods_accept_any_names_silently(capfd):
    names = {"S": "1/0", "V": "a b"}
    graph = Graph(directed_edges=[(names.get(a, a), names.get(b, b)) for a, b in TRUE_EDGES])
    frame = simulate("sevh", rows=4000).frame.rename(columns=names)
    methods = "pgmpy-hc,pgmpy-pc,causal-learn-pc:alpha=0.01,causal-learn-fci,causal-learn-ges"
    runs = experiment(frame, graph=graph, methods=methods, folds=2, workers=1).runs
    assert [run.error for run in runs] == [None] * 10 and min(run.recall for run in runs) >= 0.75
    assert capfd.readouterr() == ("", "")


def test_experiment_scm_gives_continuous_data_for_lingam(tmp_path):
    (tmp_path / "m.scm").write_text("U ~ uniform(0, 1)\nW ~ uniform(0, 1)\nX = U\nY = X + W\n")
    (run,) = experiment(tmp_path / "m.scm", methods="lingam", rows=2000, repeats=1).runs
    assert run.shd == 0 and run.log_likelihood == approx(-np.log(2 * np.pi * np.e / 12), abs=0.02)


def test_compute_held_out_log_likelihood_marginalizes_missing_values():
    train = load(pd.DataFrame({"A": [0, 0, 0, 1], "B": [0, 0, 1, 1]})).source.dataset
    test = load(pd.DataFrame({"A": [0, 1, None], "B": [0, None, 1]})).source.dataset
    probabilities = [4 / 6 * 3 / 5, 2 / 6, 4 / 6 * 2 / 5 + 2 / 6 * 2 / 3]
    assert compute_held_out_log_likelihood(Graph("A -> B"), train, test) == approx(np.log(probabilities).mean())


def test_compute_held_out_log_likelihood_matches_regressions():
    frame = sample_linear_frame(0, size=2, density=1)[0] * [1000, 0.01]
    train, test = frame[:400], frame[400:]
    line = np.poly1d(np.polyfit(train.A, train.B, 1))
    log_density_a = norm.logpdf(test.A, train.A.mean(), train.A.std(ddof=0))
    log_density_b = norm.logpdf(test.B, line(test.A), (train.B - line(train.A)).std(ddof=0)) * (
        test.index.to_numpy() % 2
    )
    incomplete = load(test.assign(B=test.B.where(test.index % 2 == 1))).source.dataset
    assert compute_held_out_log_likelihood(Graph("A -> B"), load(train).source.dataset, incomplete) == approx(
        (log_density_a + log_density_b).mean()
    )


def test_k_fold_sampler_holds_out_each_row_once():
    table = load(sample_linear_frame(0, rows=103, size=1)[0]).source.dataset
    splits = [
        [set(part.continuous_columns["A"]) for part in KFoldSampler(table, 4)(103, 0, fold)] for fold in (1, 2, 3, 4)
    ]
    assert sorted(len(held_out) for _, held_out in splits) == [25, 26, 26, 26]
    assert set.union(*(held_out for _, held_out in splits)) == set(table.continuous_columns["A"])
    assert all(train == set(table.continuous_columns["A"]) - held_out for train, held_out in splits)


def test_experiment_without_true_graph_ranks_by_held_out_likelihood():
    result = experiment(sample_discrete_frame(0), methods={"auto": "auto", "nothing": lambda frame: []})
    assert result.best == ("auto",) and [run.fold for run in result.runs] == [1, 2, 3, 4, 5] * 2
    assert {run.shd for run in result.runs} == {None}


def test_experiment_isolates_failure_and_timeout(tmp_path):
    methods = {"=fails": lambda frame: 1 / 0, "spins": loop_forever, "odd": lambda frame: [("S", "Q")], "hc": "auto"}
    result = experiment("sevh", methods=methods, rows=500, repeats=1, timeout=0.3, out=tmp_path)
    assert [run.status for run in result.runs] == ["failed", "timeout", "failed", "ok"]
    assert result.best == ("hc",) and "ZeroDivisionError" in repr(result)
    table = pd.read_csv(tmp_path / "runs.csv")
    assert list(table.status) == ["failed", "timeout", "failed", "ok"] and not table.method[0].startswith("=")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
    settings = json.loads((tmp_path / "settings.json").read_text())
    assert settings["rows"] == [500] and settings["versions"]["numpy"] == np.__version__


def test_experiment_resumes_after_interrupt(tmp_path):
    calls = []

    def interrupt_third_call(frame):
        calls.append(len(frame))
        if len(calls) == 3:
            raise KeyboardInterrupt
        return TRUE_EDGES

    run_experiment = partial(
        experiment, "sevh", methods={"mine": interrupt_third_call}, rows=[50, 60], repeats=2, out=tmp_path
    )
    with pytest.raises(KeyboardInterrupt):
        run_experiment()
    assert len(pd.read_csv(tmp_path / "runs.csv")) == 2
    with (tmp_path / "journal.jsonl").open("a") as journal:
        journal.write('{"code": "cut sho')
    assert run_experiment().resumed == 2 and calls == [50, 50, 60, 60, 60]
    assert run_experiment(rows=50, repeats=3).resumed == 2 and len(pd.read_csv(tmp_path / "runs.csv")) == 5
    edited = run_experiment(methods={"mine": lambda frame: []})
    assert edited.resumed == 0 and {run.shd for run in edited.runs} == {4}
    with pytest.raises(DefendotronError, match="another model"):
        experiment("sprinkler", out=tmp_path)


def test_experiment_resumes_stored_journal(tmp_path):
    """The stored directory fixes the file format. Only its library versions are replaced by the installed ones."""
    stored = Path(__file__).with_name("stored_experiment")
    settings = json.loads((stored / "settings.json").read_text())
    settings["versions"] = {"defendotron": __version__} | get_library_versions()
    (tmp_path / "settings.json").write_text(json.dumps(settings))
    (tmp_path / "journal.jsonl").write_text(journal := (stored / "journal.jsonl").read_text())
    expected_runs = [json.loads(line)["run"] for line in journal.splitlines()]

    result = experiment("sevh", methods="auto,pc:alpha=0.01", rows=200, repeats=3, out=tmp_path)
    assert result.resumed == 4
    assert [run for run in result.to_dict()["runs"] if run["seed"] < 2] == expected_runs
    new_entry = json.loads((tmp_path / "journal.jsonl").read_text().splitlines()[-1])
    assert list(new_entry["run"]) == list(pd.read_csv(tmp_path / "runs.csv")) == list(expected_runs[0])


def test_run_keys_cover_every_field_of_run():
    assert list(RUN_KEYS.values()) == [field.name for field in fields(Run)]


def test_experiment_never_replaces_foreign_file(tmp_path):
    (tmp_path / "runs.csv").write_text("mine")
    with pytest.raises(DefendotronError, match="never replaced"):
        experiment("sevh", out=tmp_path)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("runs.csv", "mine")]


def test_experiment_is_invariant_to_workers():
    run_experiment = partial(experiment, "sevh", methods=["pc", lambda frame: []], rows=100, repeats=2)
    assert strip_times(run_experiment(workers=2)) == strip_times(run_experiment(workers=1))


def test_map_unordered_isolates_worker_death():
    finished = map_unordered(
        lambda n: 6 // n if n else os._exit(1), [1, 0, 2, 3], "", lambda n, error: error, workers=2
    )
    results = dict(finished)
    assert "died" in results.pop(1) and results == {0: 6, 2: 3, 3: 2}


@pytest.fixture(scope="module")
def cluster():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **LOCAL_CLUSTER_OPTIONS) as cluster:
        yield cluster


def test_experiment_on_dask_survives_worker_death(cluster, tmp_path):
    def crash_once(frame):
        if not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return [("S", "V")]

    run_experiment = partial(experiment, "sevh", methods=["pc", crash_once], rows=300, repeats=3)
    distributed_runs = strip_times(run_experiment(scheduler=cluster.scheduler_address))
    assert (tmp_path / "died").exists() and distributed_runs == strip_times(run_experiment())
    run_bootstrap = partial(learn, sample_discrete_frame(2, rows=300), method="pc", bootstrap=8)
    assert run_bootstrap(scheduler=cluster.scheduler_address).to_dict() == run_bootstrap().to_dict()


def test_experiment_timeout_applies_on_cluster(cluster):
    endless = {"endless": lambda frame: [time.sleep(0.01) for _ in iter(int, 1)]}
    (run,) = experiment("sevh", methods=endless, rows=50, repeats=1, timeout=0.1, scheduler=cluster).runs
    assert run.status == "timeout"


def test_learn_rejects_cluster_without_workers(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("structure.cluster.MAX_SECONDS_WITHOUT_WORKERS", 0.1)
    with (
        distributed.LocalCluster(n_workers=0, **LOCAL_CLUSTER_OPTIONS) as empty,
        pytest.raises(DefendotronError, match="no workers"),
    ):
        learn(sample_discrete_frame(0), method="pc", bootstrap=2, scheduler=empty)


@pytest.mark.parametrize(
    ("source", "options", "expected_message"),
    [
        ("sevh", {"methods": "pcc"}, 'no method "pcc"'),
        ("sevh", {"methods": "pc:alpa=1"}, 'Did you mean "alpha"'),
        ("sevh", {"methods": "pc:alpha"}, "NAME=VALUE"),
        ("sevh", {"methods": "pc:alpha=5"}, "between 0 and 1"),
        ("sevh", {"methods": "ges:alpha=0.1"}, "alpha= applies to pc, fci"),
        ("sevh", {"methods": "auto:score=bix"}, 'no score "bix"'),
        ("sevh", {"methods": "pc,pc"}, "Two methods"),
        ("sevh", {"methods": ""}, "no method"),
        ("sevh", {"rows": "100,many"}, "rows=.*many"),
        ("sevh", {"rows": 10**12}, "the limit is"),
        ("sevh", {"repeats": 0}, "repeats="),
        ("sevh", {"timeout": -1}, "timeout="),
        ("sevh", {"folds": 3}, "splits a table"),
        (sample_discrete_frame(0), {"rows": 5000}, "the limit is 1,500"),
        (sample_discrete_frame(0), {"graph": "A <-> B"}, "hidden common cause"),
    ],
)
def test_experiment_rejects_invalid_design(source, options, expected_message):
    with pytest.raises(DefendotronError, match=expected_message):
        experiment(source, **options)


def test_experiment_rejects_output_inside_parquet_source(tmp_path):
    simulate("sevh", rows=200).frame.to_parquet(tmp_path / "part-0.parquet")
    with pytest.raises(DefendotronError, match="inside the input directory"):
        experiment(tmp_path, methods="pc", out=tmp_path / "results")
    assert [path.name for path in tmp_path.iterdir()] == ["part-0.parquet"]
