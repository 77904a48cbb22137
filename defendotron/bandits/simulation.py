"""Simulates three agents in a bandit environment. They observe only their intent and their reward."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from causal.factors.factor import Array
from defendotron.bandits.environment import BanditEnvironment
from defendotron.bandits.thompson_sampling import BatchThompsonSampler

AGENTS = ("intent", "thompson", "causal_thompson")


class BanditSimulation(NamedTuple):
    """Means over the repeats and their standard errors. The last axis is that of AGENTS.

    `reward` is the mean over the last tenth of the rounds. `regret` is cumulative, with a row for each round.
    """

    reward: Array
    reward_error: Array
    regret: Array
    regret_error: Array


def simulate_agents(
    environment: BanditEnvironment,
    round_count: int,
    repeat_count: int,
    observation_count: int,
    rng: np.random.Generator,
) -> BanditSimulation:
    """Return the agents' performance. The causal agent first sees `observation_count` observational rounds."""
    curves, final_round_count = np.zeros((2, round_count, len(AGENTS))), max(round_count // 10, 1)
    regret, final_reward = np.zeros((2, len(AGENTS), repeat_count))
    for index, rewards in enumerate(_iter_rounds(environment, round_count, repeat_count, observation_count, rng)):
        regret += rewards[-1] - rewards[:-1]
        curves[:, index] = _compute_mean_and_error(regret)
        if index >= round_count - final_round_count:
            final_reward += rewards[:-1] / final_round_count
    return BanditSimulation(*_compute_mean_and_error(final_reward), curves[0], curves[1])


def _iter_rounds(
    environment: BanditEnvironment,
    round_count: int,
    repeat_count: int,
    observation_count: int,
    rng: np.random.Generator,
) -> Iterator[Array]:
    """Yield each round's expected rewards, with a row for each agent and a last row for the optimal policy."""
    arm_count = len(environment.arms)
    standard, causal = (BatchThompsonSampler(repeat_count, contexts, arm_count, rng) for contexts in (1, arm_count))
    for _ in range(observation_count):
        intents = environment.sample_intents(repeat_count, rng)
        causal.update(intents, intents, environment.sample_rewards(intents, intents, rng))
    optimal_arms = environment.means.argmax(axis=1)
    for _ in range(round_count):
        intents = environment.sample_intents(repeat_count, rng)
        arms = [intents]
        for sampler, contexts in ((standard, np.zeros_like(intents)), (causal, intents)):
            arms.append(sampler.select_arms(contexts))
            sampler.update(contexts, arms[-1], environment.sample_rewards(intents, arms[-1], rng))
        yield environment.means[intents, [*arms, optimal_arms[intents]]]


def _compute_mean_and_error(values: Array) -> tuple[Array, Array]:
    """Return the mean over the repeats (axis 1) and its standard error, which is NaN for one repeat."""
    count = values.shape[1]
    return values.mean(axis=1), values.std(axis=1) / np.sqrt(count - 1 if count > 1 else np.nan)
