"""Counterfactuals from equations: for a million units, in a large discrete model, and through many layers."""

import json
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import defendotron
from benchmarks.timing import PeerNotInstalledError, run_process
from tests.random_equations import generate_random_scm


def build_additive_scm(size, seed=0, parents=3, is_nonlinear=False):
    """Return the text and the weights of an SCM in which each variable has a few earlier parents."""
    rng = np.random.default_rng(seed)
    weights, lines = np.zeros((size, size)), []
    for index in range(size):
        parent_indices = rng.choice(index, min(index, parents), replace=False)
        weights[parent_indices, index] = rng.uniform(0.2, 0.6, len(parent_indices)) * rng.choice(
            [-1, 1], len(parent_indices)
        )
        parts = [f"{weights[c, index]}*" + (f"max(V{c}, 0)" if is_nonlinear else f"V{c}") for c in parent_indices]
        lines += [f"U{index} ~ normal(0, 1)", f"V{index} = {' + '.join([*parts, f'U{index}'])}"]
    return "\n".join(lines), weights


def compute_gcm_counterfactuals(weights, frame, is_nonlinear, value):
    """Return DoWhy's V19 under do(V0=value), with the true equations given to it."""
    import networkx as nx
    from dowhy import gcm
    from scipy.stats import norm

    class FixedPredictionModel(gcm.ml.PredictionModel):
        def __init__(self, slopes):
            self.slopes = slopes

        def fit(self, X, Y):
            pass

        def predict(self, X):
            return (np.maximum(X, 0) if is_nonlinear else X) @ self.slopes[:, None]

        def clone(self):
            return self

    gcm.config.disable_progress_bars()
    model = gcm.InvertibleStructuralCausalModel(nx.DiGraph((f"V{a}", f"V{b}") for a, b in np.argwhere(weights)))
    for name in model.graph:
        parent_indices = [int(parent[1:]) for parent in sorted(model.graph.predecessors(name))]
        noise = gcm.ScipyDistribution(norm, loc=0, scale=1)
        prediction_model = FixedPredictionModel(weights[parent_indices, int(name[1:])])
        model.set_causal_mechanism(name, gcm.AdditiveNoiseModel(prediction_model, noise) if parent_indices else noise)
    gcm.fit(model, frame.head(100))
    return gcm.counterfactual_samples(model, {"V0": lambda _: value}, observed_data=frame)["V19"].to_numpy()


def benchmark_individual_effects(bench):
    @cache
    def prepare_inputs(rows, is_nonlinear):
        import dowhy.gcm  # noqa: F401  (so that the peer is not timed importing it)

        text, weights = build_additive_scm(20, is_nonlinear=is_nonlinear)
        model = defendotron.StructuralModel(text)
        frame = defendotron.simulate(model, rows=rows).frame
        compute_effects(model, frame.head(5))
        return model, weights, frame

    def compute_effects(model, frame):
        return defendotron.effect(model, treatment="V0", outcome="V19", each=frame).frame["if_treated"].to_numpy()

    def check_result(result, peer_results):
        assert np.allclose(result, peer_results["DoWhy gcm"], rtol=0, atol=1e-9)

    for rows, is_nonlinear in [(1000, False), (1_000_000, False), (1_000_000, True)]:
        kind = "nonlinear" if is_nonlinear else "linear"
        case = f"individual counterfactuals, {rows:,} rows × 20, {kind} additive model"
        if bench.is_selected(case):
            model, weights, frame = prepare_inputs(rows, is_nonlinear)
            peer = partial(compute_gcm_counterfactuals, weights, frame, is_nonlinear, 1.0)
            bench.compare(case, lambda m=model, f=frame: compute_effects(m, f), {"DoWhy gcm": peer}, check=check_result)
    case = "effect --each, 1,000,000 rows × 20, Parquet to Parquet, whole command"
    if bench.is_selected(case):
        with tempfile.TemporaryDirectory() as directory:
            benchmark_parquet_files(bench, case, Path(directory), *prepare_inputs(1_000_000, False))


def benchmark_parquet_files(bench, case, directory, model, weights, frame):
    (directory / "model.scm").write_text(str(model))
    frame.to_parquet(directory / "people.parquet")
    files = [directory / "model.scm", "--each", directory / "people.parquet", "--out", directory / "effects.parquet"]

    def check_result(result, _):
        slope = np.linalg.inv(np.eye(20) - weights)[0, 19]
        actual = pd.read_parquet(directory / "effects.parquet", columns=["if_treated"])["if_treated"]
        assert np.allclose(actual, frame["V19"] + slope * (1 - frame["V0"]))
        assert abs(json.loads(result)["value"] - slope) < 1e-9

    command = ["defendotron", "effect", *files, "--treatment", "V0", "--outcome", "V19", "--json"]
    bench.compare(case, lambda: run_process(*command), check=check_result)


def query_pyagrum_twin_network(scm, cause, outcome, given):
    """P(outcome[cause=0]=1 | given), from a twin network that is built here from the Python mechanisms."""
    try:
        import pyagrum as gum
    except ImportError:
        raise PeerNotInstalledError("pyAgrum is not installed") from None
    network = gum.BayesNet()
    for name, probabilities in scm.noise.items():
        network.add(name, len(probabilities))
        network.cpt(name).fillWith(probabilities)
    for suffix in ("", "*"):
        for name, parents in scm.parents.items():
            network.add(name + suffix, 2)
            if suffix and name == cause:
                network.cpt(name + suffix).fillWith([1, 0])
                continue
            for source in [*(parent + suffix for parent in parents), f"U_{name}"]:
                network.addArc(source, name + suffix)
            table = np.zeros((3, *[2] * len(parents), 2))
            for cell in np.ndindex(table.shape[:-1]):
                assignment = dict(zip([f"U_{name}", *parents[::-1]], cell, strict=True))
                table[(*cell, scm.mechanisms[name](assignment))] = 1
            network.cpt(name + suffix).fillWith(table.ravel().tolist())
    inference = gum.LazyPropagation(network)
    inference.setEvidence(given)
    inference.addTarget(outcome + "*")
    return inference.posterior(outcome + "*")[1]


def benchmark_discrete_scm(bench):
    rng = np.random.default_rng(0)
    edges = [
        (f"V{c}", f"V{index}")
        for index in range(1, 40)
        for c in {index - 1, int(rng.integers(max(index - 8, 0), index))}
    ]
    scm = generate_random_scm(0, graph=defendotron.Graph(directed_edges=edges))
    given = {"V1": 1, "V20": 0, "V39": 0}
    question = "P(V39[V1=0]=1 | V1=1, V20=0, V39=0)"

    def check_result(result, peer_results):
        assert result.method == "exact" and 0 < result.value < 1
        assert all(abs(result.value / value - 1) < 1e-9 for value in peer_results.values())
        return "passed" if peer_results else "no peer to check against"

    model = defendotron.StructuralModel(scm.text)
    peers = {"pyAgrum on a ready-made twin": lambda: query_pyagrum_twin_network(scm, "V1", "V39", given)}
    case = "exact counterfactual, 40 discrete variables with 3^40 settings of the noise"
    bench.compare(case, lambda: defendotron.ask(model, question), peers, check=check_result)


def benchmark_layered_scm(bench):
    rng = np.random.default_rng(0)
    weights = np.zeros((200, 200))
    for start in range(0, 190, 10):
        weights[start : start + 10, start + 10 : start + 20] = rng.normal(0, 0.3, (10, 10))
    lines = [f"U{index} ~ normal(0, 1)" for index in range(200)]
    for index, column in enumerate(weights.T):
        lines.append(f"V{index} = {' + '.join([*(f'{w}*V{c}' for c, w in enumerate(column) if w), f'U{index}'])}")
    total = np.linalg.inv(np.eye(200) - weights)
    covariance = total.T @ total
    observed, observed_values = [0, 57, 123, 199], np.array([1.0, -1.0, 2.0, 0.5])
    expected = (
        covariance[198, observed] @ np.linalg.solve(covariance[np.ix_(observed, observed)], observed_values)
        + 2 * total[0, 198]
    )

    def check_result(result, _):
        assert abs(json.loads(result)["value"] - expected) < 1e-9

    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "layers.scm").write_text("\n".join(lines))
        question = "E[V198[V0=3] | V0=1, V57=-1, V123=2, V199=0.5]"
        command = ["defendotron", "ask", Path(directory, "layers.scm"), question, "--json"]
        bench.compare(
            "200 variables in 20 full layers, whole command", lambda: run_process(*command), check=check_result
        )


def benchmark_afterschool(bench):
    def check_result(result, _):
        assert json.loads(result)["value"] == 26

    command = ["defendotron", "ask", "afterschool", "E[Y[X=3] | X=1, Z=2, Y=-2]", "--json"]
    bench.compare("the afterschool student, whole command", lambda: run_process(*command), check=check_result)


def run_benchmarks(bench):
    for benchmark in (
        benchmark_afterschool,
        benchmark_layered_scm,
        benchmark_discrete_scm,
        benchmark_individual_effects,
    ):
        benchmark(bench)
