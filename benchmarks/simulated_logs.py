"""Simulated decision logs whose true action values are known. No log has an unmeasured confounder."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax


class Population(NamedTuple):
    """Covariates, and for each row and action the propensity and the expected outcome."""

    covariates: pd.DataFrame
    propensities: np.ndarray
    expected_outcomes: np.ndarray
    draw_outcomes: Callable[[np.random.Generator, np.ndarray], np.ndarray]
    draw_later_columns: Callable[[np.random.Generator, np.ndarray, np.ndarray], dict] = lambda *_: {}

    def draw_log(self, rng):
        """Return the covariates with the columns Action and Outcome, and any that are measured afterwards."""
        actions = rng.multinomial(1, self.propensities).argmax(axis=1)
        outcomes = self.draw_outcomes(rng, np.take_along_axis(self.expected_outcomes, actions[:, None], 1)[:, 0])
        later_columns = self.draw_later_columns(rng, actions, outcomes)
        return self.covariates.assign(Action=np.char.add("a", actions.astype(str)), Outcome=outcomes, **later_columns)


def add_normal_noise(deviation):
    return lambda rng, means: rng.normal(means, deviation)


def draw_events(rng, means):
    return rng.binomial(1, means)


def build_two_arms(covariates, logit, baseline, effect, draw_outcomes, *later_columns):
    propensities = np.column_stack([expit(-logit), expit(logit)])
    expected_outcomes = np.column_stack([baseline, baseline + effect])
    return Population(pd.DataFrame(covariates), propensities, expected_outcomes, draw_outcomes, *later_columns)


def name_columns(values):
    return {f"X{index}": column for index, column in enumerate(values)}


def small_sample(rng, row_count):
    x = rng.normal(size=(5, row_count))
    return build_two_arms(name_columns(x), 0.7 * x[0] - 0.5 * x[1], 2 * x[0] - x[1] + x[2], -0.5, add_normal_noise(1.5))


def skewed_outcome(rng, row_count):
    x = rng.normal(size=(4, row_count))
    baseline = np.exp(2 + 0.5 * x[0] + 0.3 * x[1])
    return build_two_arms(
        name_columns(x), x[0], baseline, baseline * (0.3 * np.tanh(x[2]) - 0.08),
        lambda rng, means: means * rng.lognormal(-0.5, 1, len(means)),
    )  # fmt: skip


def rare_event(rng, row_count):
    risk, region = rng.normal(size=row_count), rng.choice(list("NESW"), row_count)
    baseline = expit(-4.6 + 0.8 * risk + 0.5 * (region == "N"))
    return build_two_arms({"Risk": risk, "Region": region}, 0.9 * risk - 0.5, baseline, -0.25 * baseline, draw_events)


def weak_overlap(rng, row_count):
    x = rng.normal(size=(4, row_count))
    baseline = 3 * x[0] + x[0] ** 2 + x[1]
    return build_two_arms(name_columns(x), 2.4 * x[0] + x[1], baseline, x[2] - 0.4, add_normal_noise(2))


def step_effects(rng, row_count):
    x = rng.uniform(size=(6, row_count))
    is_eligible, effect = (x[0] > 0.6) & (x[1] < 0.5), 3.0 * ((x[2] > 0.4) & (x[3] > 0.5)) - 1.2
    return build_two_arms(
        name_columns(x), 2.5 * is_eligible - 1, 6.0 * is_eligible + 2 * x[4], effect, add_normal_noise(2)
    )


def three_way_interaction(rng, row_count):
    x = rng.uniform(-1, 1, size=(5, row_count))
    is_targeted = (x[:3] > -0.2).all(axis=0)
    return build_two_arms(name_columns(x), 2.0 * is_targeted - 0.5, 4.0 * is_targeted, x[3] - 0.3, add_normal_noise(2))


def thousands_of_levels(rng, row_count):
    shop = rng.integers(2_000, size=row_count)
    quality = np.random.default_rng(7).normal(size=2_000)[shop]
    return build_two_arms({"Shop": np.char.add("s", shop.astype(str))}, quality, 2 * quality, -0.4, add_normal_noise(2))


def integer_codes(rng, row_count):
    branch, age = rng.integers(300, size=row_count), rng.integers(18, 70, row_count)
    quality = np.random.default_rng(8).normal(size=300)[branch]
    return build_two_arms(
        {"Branch": 1_000 + branch, "Age": age}, quality, 0.4 + 0.2 * np.tanh(quality), (40 - age) / 250, draw_events
    )


def weekly_cycle(rng, row_count):
    times = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(400 * 86_400, size=row_count), "s")
    demand = np.asarray(1.0 * (times.day_of_week >= 5) + (times.hour >= 18) + times.day_of_year / 365)
    return build_two_arms({"Time": times}, demand - 1, 3 * demand, -0.5, add_normal_noise(3))


def many_weak_confounders(rng, row_count):
    x = rng.normal(size=(60, row_count))
    total = x.sum(axis=0) / np.sqrt(60)
    return build_two_arms(name_columns(x), 0.8 * total, 2 * total, -0.4, add_normal_noise(2))


def post_treatment_columns(rng, row_count):
    x = rng.normal(size=(3, row_count))

    def draw_later_columns(rng, actions, outcomes):
        return {"Clicks": rng.poisson(1 + 2 * actions), "Rating": rng.normal(outcomes, 1)}

    return build_two_arms(name_columns(x), -x[0], 2 * x[0] + x[1], 0.6 + x[2], add_normal_noise(2), draw_later_columns)


def categorical_small_effects(rng, row_count):
    x = rng.integers(3, size=(4, row_count))
    covariates = name_columns(np.array(["low", "middle", "high"])[x])
    baseline = 0.2 + 0.03 * x.sum(axis=0)
    return build_two_arms(covariates, 0.25 * x.sum(axis=0) - 1, baseline, 0.06 * (x[0] == 0) - 0.035, draw_events)


def six_actions(rng, row_count):
    x = rng.normal(size=(4, row_count))
    angles = np.arange(6)[:, None] * np.pi / 3
    propensities = softmax(0.5 * (np.cos(angles) * x[0] + np.sin(angles) * x[1]), axis=0)
    expected_outcomes = 2 * x[0] + 0.6 * (np.cos(angles) * x[2] + np.sin(angles) * x[3]) + 0.05 * angles
    return Population(pd.DataFrame(name_columns(x)), propensities.T, expected_outcomes.T, add_normal_noise(2))


SCENARIOS = {
    small_sample: 200,
    skewed_outcome: 5_000,
    rare_event: 8_000,
    weak_overlap: 5_000,
    step_effects: 8_000,
    three_way_interaction: 10_000,
    thousands_of_levels: 20_000,
    integer_codes: 15_000,
    weekly_cycle: 10_000,
    many_weak_confounders: 3_000,
    post_treatment_columns: 5_000,
    categorical_small_effects: 20_000,
    six_actions: 12_000,
}
"""Each scenario, with the row count of its log."""
