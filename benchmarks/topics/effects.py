"""Effects with their intervals, against DoWhy on the same rows and the same graph.

DoWhy's interval is a bootstrap of 399 refits, except for its linear regression. That would take minutes, so it is
timed for the estimate alone and with a bootstrap of only 4 refits. Ours always includes its confidence interval.
"""

import json
import logging
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
import numpy as np
import pandas as pd
from dowhy import CausalModel

from benchmarks.timing import run_process
from defendotron import Graph, effect

REFIT_COUNT = 4
BACK_DOOR = "Z -> X -> Y; Z -> Y; W -> X; W -> Y"
FRONT_DOOR = "X -> M -> Y; X <- U -> Y"
INSTRUMENT = "Z -> X -> Y; X <- U -> Y"
DOWHY_SCRIPT = """
import sys, dowhy, networkx, pandas
graph = networkx.DiGraph([("Z", "X"), ("X", "Y"), ("Z", "Y"), ("W", "X"), ("W", "Y")])
model = dowhy.CausalModel(pandas.read_csv(sys.argv[1]), "X", "Y", graph=graph)
estimate = model.estimate_effect(model.identify_effect(), "backdoor.doubly_robust", effect_modifiers=[])
print(estimate.value, *estimate.get_confidence_intervals())
"""


def draw_bernoulli(rng, probabilities):
    return (rng.random(len(probabilities)) < probabilities).astype(int)


def simulate_discrete(rng, row_count):
    z, w = rng.integers(2, size=(2, row_count))
    x = draw_bernoulli(rng, 0.2 + 0.3 * z + 0.3 * w)
    return {"Z": z, "W": w, "X": x, "Y": draw_bernoulli(rng, 0.1 + 0.2 * z + 0.2 * w + 0.3 * x)}


def simulate_continuous(rng, row_count):
    z, w, noise = rng.normal(size=(3, row_count))
    x = draw_bernoulli(rng, 1 / (1 + np.exp(-z - w / 2)))
    return {"Z": z, "W": w, "X": x, "Y": 2 * x + 3 * z + w + noise}


def simulate_frontdoor(rng, row_count):
    hidden = rng.integers(2, size=row_count)
    x = draw_bernoulli(rng, 0.2 + 0.6 * hidden)
    m = draw_bernoulli(rng, 0.2 + 0.6 * x)
    return {"X": x, "M": m, "Y": draw_bernoulli(rng, 0.1 + 0.4 * m + 0.3 * hidden)}


def simulate_instrument(rng, row_count):
    hidden, z, x_noise, y_noise = rng.normal(size=(4, row_count))
    x = z + hidden + x_noise
    return {"Z": z, "X": x, "Y": 2 * x + 3 * hidden + y_noise}


CASES = [
    ("front door", simulate_frontdoor, FRONT_DOOR, "frontdoor.two_stage_regression", 0.24, None),
    ("back door, states", simulate_discrete, BACK_DOOR, "backdoor.doubly_robust", 0.3, None),
    ("back door, measurements", simulate_continuous, BACK_DOOR, "backdoor.doubly_robust", 2, None),
    ("instrument", simulate_instrument, INSTRUMENT, "iv.instrumental_variable", 2, "linear"),
]


def estimate_effect(frame, graph, assume):
    result = effect(frame, treatment="X", outcome="Y", graph=graph, hidden="U" if "U" in graph else None, assume=assume)
    return result.to_dict()


def estimate_by_dowhy(frame, graph, method, refit_count=0):
    model = CausalModel(frame, "X", "Y", graph=nx.DiGraph(Graph(graph).directed_edges))
    estimate = model.estimate_effect(model.identify_effect(), method, effect_modifiers=[])
    if refit_count:
        estimate.get_confidence_intervals(num_simulations=refit_count)
    return estimate.value


def check_result(expected, result, peers):
    for name, value in {"the true effect": expected, **peers}.items():
        assert abs(result["value"] - value) < 4 * result["standard_error"], f"{result['value']}, but {name}: {value}"
    assert result["interval"][0] < result["value"] < result["interval"][1]


def check_output(expected, output, peers):
    check_result(expected, json.loads(output), {name: float(text.split()[0]) for name, text in peers.items()})


def run_benchmarks(bench):
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    for title, simulate, graph, method, expected, assume in CASES:
        for row_count in (2_000, 1_000_000):
            if not bench.is_selected(case := f"{title}, {row_count:,} rows"):
                continue
            # Both sides are imported before they are timed.
            estimate_effect(pd.DataFrame(simulate(np.random.default_rng(0), 500)), graph, assume)
            frame = pd.DataFrame(simulate(np.random.default_rng(1), row_count))
            peers = {
                "DoWhy, no interval": partial(estimate_by_dowhy, frame, graph, method),
                f"DoWhy, {REFIT_COUNT} of 399 refits": partial(estimate_by_dowhy, frame, graph, method, REFIT_COUNT),
            }
            bench.compare(
                case, partial(estimate_effect, frame, graph, assume), peers, check=partial(check_result, expected)
            )
    with TemporaryDirectory() as directory:
        for title, simulate, graph, _, expected, _ in CASES[1:3]:
            pd.DataFrame(simulate(np.random.default_rng(1), 2_000)).to_csv(
                path := Path(directory, "rows.csv"), index=False
            )
            arguments = ["effect", path, "--graph", graph, "--treatment", "X", "--outcome", "Y", "--json"]
            bench.compare(
                f"{title}, 2,000 rows, whole command",
                partial(run_process, "defendotron", *arguments),
                {"DoWhy, 399 refits": partial(run_process, "python", "-c", DOWHY_SCRIPT, path)},
                check=partial(check_output, expected),
            )
