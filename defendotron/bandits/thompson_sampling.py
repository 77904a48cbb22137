"""Causal Thompson sampling, which conditions its posteriors on the agent's intent (Bareinboim, Forney and Pearl).

The intent is the action that the agent would take without intervention, so it is a proxy for unobserved confounders.
If those also affect the reward, the optimal action depends on the intent, and may always differ from it.
"""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from causal.exceptions import InvalidParameterError, check_integer, format_suggestion
from causal.factors.factor import Array
from causal.factors.variable import parse_finite_number
from causal.formatting import format_list
from causal.syntax.identifiers import to_state_label
from structure.options import DEFAULT_SEED

MAX_ARMS = 2000

_VARIANCE_PRIOR_COUNT = 3

IndexArray = NDArray[np.intp]


class BatchThompsonSampler:
    """Independent contextual Thompson samplers that step together. Each has a posterior for each context and arm.

    A sampler's posteriors are Beta while all of its rewards are 0 or 1, and normal afterwards.
    """

    def __init__(self, sampler_count: int, context_count: int, arm_count: int, rng: np.random.Generator) -> None:
        self.rng, self._sampler_indices = rng, np.arange(sampler_count)
        self.cell_moments = _RunningMoments((sampler_count, context_count, arm_count))
        self.pooled_moments = _RunningMoments((sampler_count,))
        self.is_binary = np.ones(sampler_count, bool)

    def select_arms(self, contexts: IndexArray | int) -> IndexArray:
        """Return, for each sampler, the arm with the highest mean reward in one draw from its posteriors."""
        index, is_binary = (self._sampler_indices, contexts), self.is_binary
        cells, pooled = self.cell_moments, self.pooled_moments
        count, mean = cells.count[index], cells.mean[index]
        draws = np.empty(count.shape)
        successes = (count * mean)[is_binary]
        draws[is_binary] = self.rng.beta(1 + successes, 1 + count[is_binary] - successes)
        if not is_binary.all():
            # A cell's variance is shrunk to the pooled one, or a few equal rewards would make its posterior degenerate.
            pooled_variance = pooled.sum_of_squares / np.maximum(pooled.count, 1) + (1e-9 * pooled.mean) ** 2
            sum_of_squares = cells.sum_of_squares[index] + _VARIANCE_PRIOR_COUNT * pooled_variance[:, None]
            variance = sum_of_squares / (count + _VARIANCE_PRIOR_COUNT - 1)
            normal_draws = mean + np.sqrt(variance / np.maximum(count, 1)) * self.rng.standard_normal(count.shape)
            draws[~is_binary] = np.where(count > 0, normal_draws, np.inf)[~is_binary]
        return np.asarray(draws.argmax(axis=1))

    def update(self, contexts: IndexArray | int, arms: IndexArray | int, rewards: Array) -> None:
        self.cell_moments.update((self._sampler_indices, contexts, arms), rewards)
        self.pooled_moments.update((self._sampler_indices,), rewards)
        self.is_binary &= (rewards == 0) | (rewards == 1)


class _RunningMoments:
    """Counts, means and sums of squared deviations, by Welford's algorithm."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count, self.mean, self.sum_of_squares = np.zeros((3, *shape))

    def update(self, index: tuple[IndexArray | int, ...], values: Array) -> None:
        self.count[index] += 1
        deviation = values - self.mean[index]
        self.mean[index] += deviation / self.count[index]
        self.sum_of_squares[index] += deviation * (values - self.mean[index])


class CausalThompson:
    """An online causal Thompson sampler: call `choose` with the intent, and `update` with the reward.

    Args:
        arms: The actions, or their number.
        observed: Observational data, in which each action was the intent: pairs of an action and its reward, or a
            mapping from each action to its rewards.
        seed: The seed of the posterior draws.

    Raises:
        InvalidParameterError: There are fewer than 2 arms, two are equal, or `observed` has an invalid entry.
        ResourceLimitError: There are more than 2,000 arms.

    >>> agent = CausalThompson(["left", "right"], observed={"left": [0] * 50})
    >>> for _ in range(50):
    ...     action = agent.choose("left")
    ...     agent.update("left", action, reward=action == "right")
    >>> agent.choose("left")
    'right'
    """

    def __init__(
        self,
        arms: int | Iterable[Hashable],
        observed: Mapping[Any, Iterable[float]] | Iterable[tuple[Any, float]] = (),
        seed: int = DEFAULT_SEED,
    ) -> None:
        check_integer(seed, "seed", minimum=0)
        if not isinstance(arms, Iterable):
            check_integer(arms, "The number of arms", minimum=2, maximum=MAX_ARMS)
        self.arms: tuple[Any, ...] = tuple(arms if isinstance(arms, Iterable) else range(arms))
        self._arm_indices = {to_state_label(arm): index for index, arm in enumerate(self.arms)}
        if len(self._arm_indices) < len(self.arms):
            raise InvalidParameterError(f"The arms must be distinct, and are {format_list(self.arms)}.")
        check_integer(len(self.arms), "The number of arms", minimum=2, maximum=MAX_ARMS)
        self._sampler = BatchThompsonSampler(1, len(self.arms), len(self.arms), np.random.default_rng(seed))
        if isinstance(observed, Mapping):
            observed = ((arm, reward) for arm, rewards in observed.items() for reward in rewards)
        for arm, reward in observed:
            self.update(arm, arm, reward)

    def choose(self, intent: Any) -> Any:
        """Sample an action from the posteriors of an intent.

        Args:
            intent: The arm that would be chosen without this agent.

        Returns:
            The arm to choose.

        Raises:
            InvalidParameterError: `intent` is not an arm.
        """
        return self.arms[self._sampler.select_arms(self._get_arm_index(intent))[0]]

    def update(self, intent: Any, action: Any, reward: float) -> None:
        """Update the posterior with the outcome of one round.

        Args:
            intent: The arm that would have been chosen without this agent.
            action: The arm that was chosen.
            reward: The reward, as a number or a Boolean.

        Raises:
            InvalidParameterError: `intent` or `action` is not an arm, or `reward` is not a finite number.
        """
        number = float(reward) if isinstance(reward, bool | np.bool_) else parse_finite_number(str(reward))
        if number is None:
            raise InvalidParameterError(f'reward must be a finite number, and is "{reward}".')
        self._sampler.update(self._get_arm_index(intent), self._get_arm_index(action), np.array([number]))

    @property
    def means(self) -> dict[Any, dict[Any, float | None]]:
        """For each intent, the sample mean of each action's reward, or None if the action has not been tried."""
        cells = self._sampler.cell_moments
        return {
            intent: {arm: float(mean) if count else None for arm, count, mean in zip(self.arms, *row, strict=True)}
            for intent, *row in zip(self.arms, cells.count[0], cells.mean[0], strict=True)
        }

    def _get_arm_index(self, arm: Any) -> int:
        if (label := to_state_label(arm)) not in self._arm_indices:
            raise InvalidParameterError(
                f'There is no arm "{label}". The arms are {format_list(self._arm_indices)}.'
                + format_suggestion(label, self._arm_indices)
            )
        return self._arm_indices[label]

    def __repr__(self) -> str:
        return f"<CausalThompson: {len(self.arms)} arms, {self._sampler.pooled_moments.count[0]:,.0f} rewards>"
