"""The result of `bandit`."""

from collections.abc import Iterator, Mapping
from math import isnan

from causal.formatting import format_count, format_list, format_number
from defendotron.rendering.blocks import Block, TableBlock
from defendotron.results.base import Result
from structure.stats.confidence_intervals import Z_95

AGENT_TITLES = {
    "intent": "following intent",
    "thompson": "Thompson sampling",
    "causal_thompson": "causal Thompson sampling",
}

_MAX_TABULATED_ARMS = 12


class BanditResult(Result):
    """The simulated performance of the agents "intent", "thompson" and "causal_thompson".

    Attributes:
        action: The variable whose states are the arms.
        rounds: The number of rounds in each repeat.
        repeats: The number of independent simulations.
        reward: Each agent's mean reward over the last tenth of the rounds.
        reward_error: Its standard error over the repeats.
        regret: Each agent's cumulative regret against `policy`.
        regret_error: Its standard error over the repeats.
        best: The expected reward of `policy`.
        policy: The optimal arm for each intent.
        payouts: The expected reward of each arm, for each intent.
        files: The paths of the files that were written.
        estimator: "aipw" or "network", or None for a structural model.
        adjusted_for: The adjustment set of the AIPW estimate, or of the one that the network was checked against.
    """

    action: str
    rounds: int
    repeats: int
    reward: Mapping[str, float]
    reward_error: Mapping[str, float]
    regret: Mapping[str, float]
    regret_error: Mapping[str, float]
    best: float
    policy: Mapping[str, str]
    payouts: Mapping[str, Mapping[str, float]]
    files: tuple[str, ...] = ()
    estimator: str | None = None
    adjusted_for: tuple[str, ...] | None = None

    def render_blocks(self) -> Iterator[Block]:
        rewards = {agent: format_number(reward) for agent, reward in self.reward.items()}
        best_agent, *other_agents = sorted(self.reward, key=lambda agent: -self.reward[agent])
        comparison = format_list(f"{rewards[agent]} for {AGENT_TITLES[agent]}" for agent in other_agents)
        yield (
            f"By the end of {format_count(self.rounds, 'round')}, {AGENT_TITLES[best_agent]} has a mean reward of "
            f"{rewards[best_agent]} per round, against {comparison}."
        )
        agent_rows = [
            (title, rewards[agent], format_number(self.regret[agent]), _format_margin(self.regret_error[agent]))
            for agent, title in AGENT_TITLES.items()
        ]
        yield TableBlock(("agent", "reward, last tenth", "cumulative regret", "95% margin"), agent_rows)
        yield (
            f"These are means over {format_count(self.repeats, 'repeat')}. Regret is measured against the optimal "
            f"{self.action} for each intent, which has an expected reward of {format_number(self.best)} per round."
        )
        if len(arms := [*next(iter(self.payouts.values()))]) <= _MAX_TABULATED_ARMS:
            rows = [
                [intent, *map(format_number, means.values()), self.policy[intent]]
                for intent, means in self.payouts.items()
            ]
            yield TableBlock(("intent", *(f"reward of {self.action}={arm}" for arm in arms), "optimal"), rows)
        else:
            yield f"Take {format_list(f'{arm} for the intent {intent}' for intent, arm in self.policy.items())}."
        yield f"Wrote {format_list(self.files)}." if self.files else ""


def _format_margin(standard_error: float) -> str:
    return "" if isnan(standard_error) else f"± {format_number(float(f'{round(Z_95 * standard_error, 9):.2g}'))}"
