"""The bandit environment of a causal model: in each round an intent is drawn, an arm is chosen, and a reward is drawn.

The intent is the natural value of the action variable. The reward of an arm given an intent is a counterfactual, as in
the effect of treatment on the treated (ETT), and its distribution is all that the environment needs from the model.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from causal.counterfactuals.identification import compute_counterfactual_joint
from causal.counterfactuals.query import PotentialOutcome
from causal.exceptions import NotIdentifiableError, ResourceLimitError
from causal.factors.factor import Array
from causal.factors.variable import RELATIONS
from causal.graphs.admg import Graph
from causal.interval import RELATIVE_TOLERANCE
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import CausalModel
from causal.networks.smoothing import format_gap_advice
from causal.syntax.identifiers import to_state_label
from causal.syntax.query_parser import Event
from defendotron.bandits.thompson_sampling import IndexArray
from defendotron.models.sources import ModelSource
from structure.effects.estimand import build_outcome_factor

MAX_SAMPLED_ARMS = 50
"""The maximum number of values of the action variable in an SCM with continuous variables."""

POPULATION_SIZE = 200_000
"""The number of units that are sampled from such an SCM."""


class RewardDistribution(NamedTuple):
    """The joint distribution of the intent and one arm's reward, as parallel arrays sorted by intent."""

    intents: IndexArray
    rewards: Array
    probabilities: Array


class BanditEnvironment:
    """Samples intents and rewards. `means` has the expected reward for each intent (axis 0) and arm (axis 1)."""

    def __init__(self, arms: Sequence[str], distributions: Sequence[RewardDistribution]) -> None:
        self.arms, arm_count = tuple(arms), len(arms)
        intents, self._rewards, probabilities = map(np.concatenate, zip(*distributions, strict=True))
        arm_indices = np.repeat(np.arange(arm_count), [len(distribution.intents) for distribution in distributions])
        cells, cell_count = arm_indices * arm_count + intents, arm_count**2
        mass = np.bincount(cells, probabilities, cell_count)
        self.intent_probabilities = mass[:arm_count] / mass[:arm_count].sum()
        totals = np.bincount(cells, probabilities * self._rewards, cell_count)
        self.means = (totals / np.where(mass > 0, mass, np.nan)).reshape(arm_count, arm_count).T
        # Each cell's CDF occupies one unit interval, so one binary search samples all cells by inverse transform.
        self._stacked_cdfs = (probabilities / mass[cells]).cumsum()
        self._cdf_offsets = np.cumsum(mass > 0) - 1.0
        self._starts, self._stops = (np.searchsorted(cells, np.arange(cell_count), side) for side in ("left", "right"))

    def sample_intents(self, count: int, rng: np.random.Generator) -> IndexArray:
        return np.searchsorted(self.intent_probabilities.cumsum()[:-1], rng.random(count) * (1 - 1e-12), side="right")

    def sample_rewards(self, intents: IndexArray, arms: IndexArray, rng: np.random.Generator) -> Array:
        cells = arms * len(self.arms) + intents
        indices = np.searchsorted(self._stacked_cdfs, self._cdf_offsets[cells] + rng.random(len(cells)), side="right")
        return np.asarray(self._rewards[np.clip(indices, self._starts[cells], self._stops[cells] - 1)])


def build_environment(
    source: ModelSource, graph: Graph, action: str, reward: Event, rng: np.random.Generator
) -> BanditEnvironment:
    """Return the environment of `source` under `graph`.

    Raises:
        NotIdentifiableError: The ETT is not identified, because of latent confounders or a positivity violation.
    """
    if source.scm and not source.scm.is_discrete:
        return _sample_environment(source, action, reward, rng)
    model = source.network if source.network and source.specified_graph else source.fit_model(graph)
    reward_factor, arms = build_outcome_factor(model, reward), source.variables[action].states
    distributions: list[RewardDistribution] = []
    for arm, label in enumerate(arms):
        joint = _compute_intent_joint(model, action, arm, reward_factor.variables).reshape(len(arms), -1)
        intents, outcomes = joint.nonzero()
        if joint.sum() < 1 - RELATIVE_TOLERANCE or (distributions and {*intents} != {*distributions[0].intents}):
            raise NotIdentifiableError(
                f"The data do not identify the reward of {action}={label} in every parent configuration. "
                + format_gap_advice("fill the gaps", isinstance(model, BayesianNetwork) and model.can_smooth)
            )
        rewards = reward_factor.values.ravel()[outcomes]
        distributions.append(RewardDistribution(intents, rewards, joint[intents, outcomes]))
    return BanditEnvironment(arms, distributions)


def _compute_intent_joint(model: CausalModel, action: str, arm: int, names: Sequence[str]) -> Array:
    """Return the joint distribution of the natural value of `action` and of `names` under do(action=arm)."""
    message = (
        f"With these latent confounders, the reward of each {action} given another intent is not identified. "
        "Give a model in which the confounders are variables."
    )
    if not model.variables.keys() >= {*names}:
        raise NotIdentifiableError(message)
    outcomes = [PotentialOutcome(name, ((action, arm),)) for name in names]
    try:
        return compute_counterfactual_joint(model, [PotentialOutcome(action), *outcomes])
    except NotIdentifiableError:
        raise NotIdentifiableError(message) from None


def _sample_environment(source: ModelSource, action: str, reward: Event, rng: np.random.Generator) -> BanditEnvironment:
    """Return the environment of a population sampled from an SCM, with the same exogenous noise under every arm."""
    from causal.scm.parallel_worlds import parse_numeric_value  # Imports sympy.

    assert source.scm
    scm, seed, size = source.scm, rng.integers(2**63), POPULATION_SIZE
    arms, intents = np.unique(scm.draw_samples(size, np.random.default_rng(seed))[action], return_inverse=True)
    if len(arms) > MAX_SAMPLED_ARMS:
        raise ResourceLimitError(
            f"{action} takes more than {MAX_SAMPLED_ARMS} values, which is the limit on the number of arms. "
            f"Give {action} an equation with a threshold."
        )
    order, distributions = np.argsort(intents, kind="stable"), []
    for arm in arms:
        rewards = scm.draw_samples(size, np.random.default_rng(seed), {action: arm})[reward.name][order]
        if reward.state is not None:
            rewards = RELATIONS[reward.relation](rewards, parse_numeric_value(reward.name, reward.state))
        distributions.append(RewardDistribution(intents[order], rewards.astype(float), np.full(size, 1 / size)))
    return BanditEnvironment([to_state_label(arm) for arm in arms], distributions)
