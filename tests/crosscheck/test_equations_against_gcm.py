"""Counterfactuals and linear fits, cross-checked against DoWhy's graphical causal models (gcm)."""

import networkx as nx
import numpy as np
import pytest
from dowhy import gcm
from pytest import approx

from defendotron import Graph, StructuralModel, ask, effect, fit_equations, simulate

TEXT = """
U1 ~ uniform(-1, 3); U2 ~ normal(0, 2); U3 ~ normal(1, 1); U4 ~ uniform(0, 5); U5 ~ normal(0, 1)
C = U1; X = 2 - C + U2; M = 0.5*X + 3*C + U3; Y = M - 2*X + C + U4; After = Y + X + U5
"""


@pytest.fixture(scope="module")
def fitted_models():
    true_model = StructuralModel(TEXT)
    frame = simulate(true_model, rows=500).frame
    gcm_model = gcm.InvertibleStructuralCausalModel(nx.DiGraph(true_model.graph.directed_edges))
    for name in frame:
        regression = gcm.AdditiveNoiseModel(gcm.ml.create_linear_regressor())
        gcm_model.set_causal_mechanism(
            name, regression if true_model.graph.parents(name) else gcm.EmpiricalDistribution()
        )
    gcm.fit(gcm_model, frame)
    return frame, fit_equations(frame, graph=true_model.graph), gcm_model


def test_effect_each_matches_gcm(fitted_models):
    frame, model, gcm_model = fitted_models
    effects = effect(model, treatment="X", treated=4, control=-1, outcome="Y", each=frame).frame
    for column, value in (("if_treated", 4), ("if_control", -1)):
        expected = gcm.counterfactual_samples(gcm_model, {"X": lambda _, value=value: value}, observed_data=frame)
        assert effects[column].to_numpy() == approx(expected["Y"].to_numpy())


def test_ask_two_interventions_match_gcm(fitted_models):
    frame, model, gcm_model = fitted_models
    evidence = ", ".join(f"{name}={value}" for name, value in frame.iloc[0].items())
    expected = gcm.counterfactual_samples(gcm_model, {"C": lambda _: 9, "M": lambda _: 0}, observed_data=frame.head(1))
    assert ask(model, f"E[After[C=9, M=0] | {evidence}]").value == approx(expected["After"][0])


def test_effect_each_binary_outcome_stays_binary():
    """gcm adds noise to discrete variables, and so can give H=2 for a binary H."""
    model = StructuralModel("U ~ uniform(0, 1); W ~ bernoulli(0.5); V = W; H = U < 0.2 + 0.5*V")
    assert model.graph == Graph("V -> H")
    assert ask(model, "P(H[V=1] | V=0, H=1)").distribution == {"1": 1}
    effects = effect(model, treatment="V", outcome="H", each=simulate(model, rows=50).frame).frame
    assert np.unique(effects["if_treated"].round(9)) == approx([0, 0.5 / 0.8, 1])
