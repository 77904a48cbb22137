import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.exceptions import DefendotronError, ResourceLimitError
from causal.graphs.admg import Graph
from causal.scm.model import StructuralModel
from causal.syntax.query_parser import Event
from defendotron import CausalThompson, bandit, load
from defendotron.bandits.environment import build_environment
from tests.random_equations import generate_random_scm
from tests.response_types import build_observed_table

CASINO = {"action": "Machine", "reward": "Win"}


def test_bandit_casino_causal_thompson_has_lowest_regret(tmp_path):
    result = bandit("casino", out=tmp_path / "curves", **CASINO)
    assert result.reward == approx({"intent": 0.15, "thompson": 0.3, "causal_thompson": 0.45}, abs=0.01)
    assert result.regret["intent"] == approx(300) and result.regret["thompson"] == approx(150, rel=0.02)
    assert result.regret["causal_thompson"] < 5 and result.policy == {"0": "1", "1": "0"}
    curves = pd.read_csv(tmp_path / "curves" / "regret.csv")
    assert curves.groupby("agent").regret.last().to_dict() == approx(result.regret)
    assert len(curves) == 3000 and (curves.low <= curves.regret).all() and (curves.regret <= curves.high).all()
    assert (tmp_path / "curves" / "regret.png").read_bytes().startswith(b"\x89PNG")


def test_bandit_observations_reduce_causal_regret():
    warm, cold = (bandit("casino", rounds=100, repeats=500, observations=count, **CASINO) for count in (300, 0))
    assert warm.regret["causal_thompson"] < 0.8 * cold.regret["causal_thompson"]


def test_bandit_seed_determines_result():
    runs = [bandit("casino", rounds=20, repeats=1, observations=5, seed=seed, **CASINO).to_dict() for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


@pytest.mark.parametrize("form", ["network", "equations", "table"])
def test_build_environment_means_match_effects_on_treated(form):
    graph = Graph("Z -> X -> M -> Y; Z -> Y")
    equations = generate_random_scm(7, max_states=4, graph=graph)
    sources = {"network": equations.build_network(), "equations": StructuralModel(equations.text)}
    model = load(build_observed_table(equations), count="n", graph=graph) if form == "table" else load(sources[form])
    rng, arms = np.random.default_rng(0), range(equations.sizes["X"])
    environment = build_environment(model.source, graph, "X", Event("Y"), rng)
    expected = [
        [
            equations.compute_expectation(lambda world, fixed_arm=arm: world(X=fixed_arm)["Y"], {"X": intent})
            for arm in arms
        ]
        for intent in arms
    ]
    assert environment.means == approx(np.array(expected), abs=1e-6)
    intents = environment.sample_intents(100_000, rng)
    rewards = environment.sample_rewards(intents, np.ones_like(intents), rng)
    assert np.bincount(intents) / 1e5 == approx(environment.intent_probabilities, abs=0.01)
    assert [rewards[intents == intent].mean() for intent in arms] == approx(environment.means[:, 1], abs=0.05)


def test_bandit_three_arms_with_continuous_rewards():
    model = StructuralModel(
        "U ~ categorical(0.5, 0.3, 0.2); E ~ normal(0, 5); X = U; Y = 100 + 10*(X == if(U == 2, 0, U + 1)) + E"
    )
    result = bandit(model, action="X", reward="Y", rounds=800, repeats=50, observations=100)
    assert result.reward == approx({"intent": 100, "thompson": 105, "causal_thompson": 110}, abs=0.4)


@pytest.mark.parametrize("success_reward", [1, 500, -0.001])
def test_causal_thompson_learns_optimal_arm_for_each_intent(success_reward):
    rng, agent, is_optimal = np.random.default_rng(0), CausalThompson(["a", "b"]), []
    for intent in rng.choice(["a", "b"], 500).tolist():
        action = agent.choose(intent)
        agent.update(intent, action, success_reward * (rng.random() < (0.15 if action == intent else 0.55)))
        is_optimal.append((action != intent) == (success_reward > 0))
    assert np.mean(is_optimal[-100:]) > 0.9
    assert pickle.loads(pickle.dumps(agent)).means == agent.means


def test_causal_thompson_observed_rewards_update_only_diagonal():
    assert CausalThompson(2, observed=[(0, 1), (0, 0), ("1", 3)]).means == {0: {0: 0.5, 1: None}, 1: {0: None, 1: 3}}


@pytest.mark.parametrize(
    ("call", "pattern"),
    [
        (lambda: CausalThompson(1), "2 or more"),
        (lambda: CausalThompson([1, "1"]), "must be distinct"),
        (lambda: CausalThompson(2).choose(2), 'no arm "2"'),
        (lambda: CausalThompson(2).update(0, 1, float("nan")), "finite number"),
        (lambda: bandit("casino", action="Win", reward="Win"), "two different"),
        (lambda: bandit("casino", rounds=0, **CASINO), "rounds="),
        (lambda: bandit("afterschool", action="X", reward="Y"), "number of arms"),
        (lambda: bandit(build_log(), action="X", reward="Y", graph="X -> Y; X <-> Y"), "latent confounders"),
        (
            lambda: bandit(build_log().assign(Z=[0, 0, 1, 1]), action="X", reward="Y", graph="Z -> X -> Y; Z -> Y"),
            "More rows",
        ),
    ],
)
def test_bandit_rejects_invalid_input(call, pattern):
    with pytest.raises(DefendotronError, match=pattern):
        call()


def build_log():
    return pd.DataFrame({"X": [0, 0, 1, 1], "Y": [0, 1, 0, 1]})


def test_bandit_rejects_oversized_simulation():
    with pytest.raises(ResourceLimitError):
        bandit("casino", rounds=1_000_000, repeats=100_000, **CASINO)
