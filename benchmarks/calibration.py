"""Measure `decide`, `effect` and `assign` against the truth of the simulated logs, and print a Markdown table."""

import argparse

import numpy as np
import pandas as pd

import defendotron
from benchmarks.simulated_logs import SCENARIOS

POPULATION_ROW_COUNT = 300_000
RECORD_COUNT = 10_000
PROBLEM = {"decision": "Action", "utility": "Outcome"}
CONTRAST = {"treatment": "Action", "treated": "a1", "control": "a0", "outcome": "Outcome"}


def get_action_index(label):
    return int(label[1:])


def compute_oracle_standard_error(population, log):
    """Return the standard error of AIPW with the true propensities and outcome model, the efficiency bound."""
    indicators = log.Action.map(get_action_index).to_numpy()[:, None] == [0, 1]
    means = population.expected_outcomes[:, :2]
    scores = means + indicators * (log.Outcome.to_numpy()[:, None] - means) / population.propensities[:, :2]
    return np.diff(scores).std()


def compute_regret(model, population):
    """Return the share of the best policy's gain over the best constant action that `assign` loses."""
    outcomes = population.expected_outcomes[:RECORD_COUNT]
    attainable_gain = outcomes.max(axis=1).mean() - outcomes.mean(axis=0).max()
    if attainable_gain < 1e-9:
        return np.nan
    frame = defendotron.assign(model, population.covariates.head(RECORD_COUNT), folds=0, **PROBLEM).frame
    actions = frame.best_Action.astype(str).map(get_action_index).to_numpy()
    return (outcomes.max(axis=1) - outcomes[np.arange(len(actions)), actions]).mean() / attainable_gain


def measure_log(log, population, roles):
    expected = population.expected_outcomes.mean(axis=0)
    model = defendotron.load(log, **roles)
    decision, effect = defendotron.decide(model, **PROBLEM), defendotron.effect(model, **CONTRAST)
    intervals = [(option.interval, expected[get_action_index(option.action["Action"])]) for option in decision.options]
    intervals.append((effect.interval, expected[1] - expected[0]))
    is_worse = decision.action is not None and expected[get_action_index(decision.action["Action"])] < expected.max()
    return {
        "coverage": np.mean([lower <= value <= upper for (lower, upper), value in intervals]),
        "confident errors": is_worse and decision.stability >= 0.95,
        "values": effect.value is not None,
        "width": np.ptp(effect.interval) / (2 * 1.96),
        "regret": compute_regret(model, population) if roles else np.nan,
    }


def measure_scenario(scenario, row_count, role, repeat_count, seed=0):
    """Return the mean of each metric over `repeat_count` logs. `role` is "before", "covariates" or "none"."""
    rng = np.random.default_rng([seed, 0])
    population = scenario(rng, POPULATION_ROW_COUNT)
    standard_error = compute_oracle_standard_error(population, population.draw_log(rng)) / np.sqrt(row_count)
    runs, refusal_count = [], 0
    for repeat in range(1, repeat_count + 1):
        rng = np.random.default_rng([seed, repeat])
        log = scenario(rng, row_count).draw_log(rng)
        later = [name for name in log if name not in (*population.covariates, *PROBLEM.values())]
        roles = {} if role == "none" else {role: list(population.covariates), "after": later}
        try:
            runs.append(measure_log(log, population, roles))
        except defendotron.DefendotronError:
            refusal_count += 1
    frame = pd.DataFrame(runs, dtype=float)
    return {**frame.mean(), "width": frame.width.median() / standard_error, "refusals": refusal_count}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument("--roles", choices=["before", "covariates", "none"], default="before")
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-k", default="", metavar="TEXT", help="only the scenarios whose name contains this")
    options = parser.parse_args()
    print("| scenario | rows | coverage | confident errors | values | width | regret | refusals |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for scenario, row_count in SCENARIOS.items():
        if options.k in scenario.__name__:
            metrics = measure_scenario(scenario, row_count, options.roles, options.repeats, options.seed)
            cells = [
                "" if np.isnan(value) else f"{value:.{3 if name == 'regret' else 2 * (name != 'refusals')}f}"
                for name, value in metrics.items()
            ]
            print(f"| {scenario.__name__.replace('_', ' ')} | {row_count:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
