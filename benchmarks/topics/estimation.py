"""`decide` and `assign` on logs with continuous and mixed covariates, against DoubleML and EconML.

DoubleML estimates each action's value with its interval, and prices no covariate. Ours always includes every VPI.
"""

import json
import warnings
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

import defendotron
from benchmarks.simulated_logs import add_normal_noise, build_two_arms, name_columns
from benchmarks.timing import PeerNotInstalledError, run_process

PROBLEM = {"decision": "Action", "utility": "Outcome"}
CONTINUOUS_EFFECT = -0.3
RECORD_COUNT = 20_000


def draw_continuous_population(rng, row_count):
    x = rng.normal(size=(12, row_count))
    logit, baseline = 0.8 * x[0] - 0.5 * x[1] + 0.4 * x[2] * x[3], 3 * x[0] + np.sin(2 * x[1]) + x[2] * x[3] + x[4] ** 2
    effect = CONTINUOUS_EFFECT + x[5] + np.sign(x[0])
    return build_two_arms(name_columns(x), logit, baseline, effect, add_normal_noise(3))


def draw_mixed_log(rng, row_count):
    """Return 60 continuous and 40 categorical covariates, of which a tenth of the cells are missing."""
    numbers, codes = rng.normal(size=(60, row_count)).round(3), rng.integers(5, size=(40, row_count))
    numbers[rng.random(numbers.shape) < 0.1] = np.nan
    codes[rng.random(codes.shape) < 0.1] = -1
    covariates = name_columns([*numbers, *(pd.Categorical.from_codes(column, list("abcde")) for column in codes)])
    total = np.nansum(numbers[:8], axis=0) / 3 + (codes[:4] == 0).sum(axis=0) / 2
    effect = CONTINUOUS_EFFECT + np.nan_to_num(numbers[9])
    return build_two_arms(covariates, np.tanh(total), 2 * total + expit(total), effect, add_normal_noise(3)).draw_log(
        rng
    )


def list_covariates(log):
    return [name for name in log if name not in PROBLEM.values()]


def summarize_decision(result):
    """Return the estimated effect of a1 against a0, or its bounds, from `decide`'s JSON."""
    values = {option["action"]["Action"]: option["eu_bounds"] or [option["eu"]] * 2 for option in result["options"]}
    return values["a1"][0] - values["a0"][1], values["a1"][1] - values["a0"][0]


def run_decide(log, role):
    roles = {role: list_covariates(log)} if role else {}
    return summarize_decision(defendotron.decide(log, **PROBLEM, **roles).to_dict())


def run_decide_command(path, covariates):
    words = (
        "decide",
        path,
        "--decision",
        "Action",
        "--utility",
        "Outcome",
        "--covariates",
        ",".join(covariates),
        "--json",
    )
    result = run_process("defendotron", *words)
    result.answer = summarize_decision(json.loads(result.answer))
    return result


def run_doubleml(log):
    try:
        from doubleml import DoubleMLAPOS, DoubleMLData
        from lightgbm import LGBMClassifier, LGBMRegressor
    except ImportError as error:
        raise PeerNotInstalledError(error.name) from None
    data = DoubleMLData(log.assign(Action=1 * (log.Action == "a1")), "Outcome", "Action")
    with warnings.catch_warnings(action="ignore"):
        model = DoubleMLAPOS(data, LGBMRegressor(verbose=-1), LGBMClassifier(verbose=-1), [0, 1]).fit()
        model.confint()
    return (np.diff(model.coef)[0],) * 2


def run_assign(log, records):
    frame = defendotron.assign(log, records, **PROBLEM, covariates=list(records)).frame
    return (frame.best_Action == "a1").to_numpy()


def run_causal_forest(log, records):
    try:
        from econml.dml import CausalForestDML
        from lightgbm import LGBMClassifier, LGBMRegressor
    except ImportError as error:
        raise PeerNotInstalledError(error.name) from None
    learners = {"model_y": LGBMRegressor(verbose=-1), "model_t": LGBMClassifier(verbose=-1)}
    with warnings.catch_warnings(action="ignore"):
        forest = CausalForestDML(**learners, discrete_treatment=True, random_state=0)
        return forest.fit(log.Outcome, log.Action == "a1", X=log[list(records)]).effect(records) > 0


def check_effect(row_count, ours, peers):
    tolerance = 30 / np.sqrt(row_count)
    assert ours[0] - tolerance < CONTINUOUS_EFFECT < ours[1] + tolerance, f"the effect is {ours}"
    if ours[0] < ours[1]:
        return "the bounds hold the truth"
    return "error: " + ", ".join(
        f"{name} {ends[0] - CONTINUOUS_EFFECT:+.3f}" for name, ends in {"ours": ours, **peers}.items()
    )


def check_regret(effects, ours, peers):
    attainable_gain = effects.clip(0).mean() - max(effects.mean(), 0)
    regrets = {
        name: (effects.clip(0) - effects * treats).mean() / attainable_gain
        for name, treats in {"ours": ours, **peers}.items()
    }
    assert regrets["ours"] < 0.1, f"the regret is {regrets['ours']}"
    return "regret: " + ", ".join(f"{name} {regret:.3f}" for name, regret in regrets.items())


def write_large_log(path, rng, batch_count):
    batches = (draw_continuous_population(rng, 500_000).draw_log(rng) for _ in range(batch_count))
    first = pa.Table.from_pandas(next(batches))
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for batch in batches:
            writer.write_table(pa.Table.from_pandas(batch))


def run_benchmarks(bench):
    # An import is no part of any contender's time.
    for module in ("sklearn.ensemble", "lightgbm", "doubleml", "econml.dml", "defendotron.api.assign"):
        with suppress(ImportError):
            import_module(module)
    rng = np.random.default_rng(0)
    records = draw_continuous_population(rng, RECORD_COUNT)
    effects = np.diff(records.expected_outcomes)[:, 0]
    for row_count in (2_000, 20_000, 500_000):
        log, check = draw_continuous_population(rng, row_count).draw_log(rng), partial(check_effect, row_count)
        peers = {"DoubleML": partial(run_doubleml, log)}
        bench.compare(f"decide, {row_count:,} x 12", partial(run_decide, log, "before"), peers, check=check)
    for row_count in (20_000, 100_000):
        log, check = draw_continuous_population(rng, row_count).draw_log(rng), partial(check_regret, effects)
        ours, peer = (partial(function, log, records.covariates) for function in (run_assign, run_causal_forest))
        bench.compare(f"assign, {row_count:,} x 12", ours, {"EconML": peer}, check=check)
    log = draw_mixed_log(rng, 100_000)
    for role in ("before", None):
        case = f"decide, 100,000 x 100 mixed, {'--before' if role else 'no roles'}"
        bench.compare(case, partial(run_decide, log, role), check=partial(check_effect, len(log)))
    with TemporaryDirectory() as directory:
        for batch_count in (1, 20):
            path, row_count = Path(directory, f"{batch_count}.parquet"), 500_000 * batch_count
            if bench.is_selected(case := f"decide command, Parquet, {row_count:,} x 12"):
                write_large_log(path, rng, batch_count)
                command = partial(run_decide_command, path, list(records.covariates))
                bench.compare(case, command, check=partial(check_effect, row_count), limit=300)
