"""The three agents in the greedy casino, and `CausalThompson` in an online loop."""

import json
import random

from benchmarks.timing import Result, run_process
from defendotron import CausalThompson, bandit

EXPECTED_REWARDS = {"intent": 0.15, "thompson": 0.30, "causal_thompson": 0.45}
ROUNDS = REPEATS = OBSERVATIONS = 1000


def run_benchmarks(bench):
    bench.compare(
        "1,000 runs of 1,000 rounds, three agents",
        lambda: dict(bandit("casino", action="Machine", reward="Win", rounds=ROUNDS, repeats=REPEATS).reward),
        {"a plain Python loop": simulate_in_pure_python},
        check=check_rewards,
    )

    def run_command():
        completed = run_process(
            "defendotron", "bandit", "casino", *f"--action Machine --reward Win --repeats {REPEATS} --json".split()
        )
        return Result(json.loads(completed.answer)["reward"], completed.seconds, completed.megabytes)

    bench.compare("the same, whole process", run_command, check=check_rewards)
    bench.compare("CausalThompson, one choice and one update", run_online_agent, check=check_learned_policy, per=20_000)


def sample_reward(intent, arm, rng):
    return rng.random() < (0.15 if arm == intent else 0.45)


def simulate_in_pure_python():
    rng, final_rewards = random.Random(0), dict.fromkeys(EXPECTED_REWARDS, 0)
    for _ in range(REPEATS):
        standard, causal = [[1, 1], [1, 1]], [[[1, 1], [1, 1]] for _ in range(2)]
        for _ in range(OBSERVATIONS):
            intent = rng.getrandbits(1)
            causal[intent][intent][not sample_reward(intent, intent, rng)] += 1
        for round_index in range(ROUNDS):
            intent = rng.getrandbits(1)
            rewards = {"intent": sample_reward(intent, intent, rng)}
            for agent, beta_parameters in (("thompson", standard), ("causal_thompson", causal[intent])):
                arm = rng.betavariate(*beta_parameters[1]) > rng.betavariate(*beta_parameters[0])
                rewards[agent] = sample_reward(intent, arm, rng)
                beta_parameters[arm][not rewards[agent]] += 1
            if round_index >= 0.9 * ROUNDS:
                final_rewards = {agent: total + rewards[agent] for agent, total in final_rewards.items()}
    return {agent: total / (0.1 * ROUNDS * REPEATS) for agent, total in final_rewards.items()}


def check_rewards(actual, peers):
    for rewards in (actual, *peers.values()):
        assert all(abs(rewards[agent] - mean) < 0.01 for agent, mean in EXPECTED_REWARDS.items()), rewards


def run_online_agent():
    agent, rng = CausalThompson(2), random.Random(0)
    for _ in range(20_000):
        intent = rng.getrandbits(1)
        arm = agent.choose(intent)
        agent.update(intent, arm, sample_reward(intent, arm, rng))
    return [agent.choose(0), agent.choose(1)]


def check_learned_policy(actual, _):
    assert actual == [1, 0], actual
