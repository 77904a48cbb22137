import warnings

import pytest
from pytest import approx

from causal.scm.model import StructuralModel
from defendotron import mediate, simulate


def estimate_by_dowhy(frame, graph, estimand_type):
    import networkx as nx
    from dowhy import CausalModel
    from dowhy.causal_estimators.linear_regression_estimator import LinearRegressionEstimator

    with warnings.catch_warnings(action="ignore"):
        model = CausalModel(frame.copy(), "X", "Y", graph=nx.DiGraph(graph.directed_edges))
        estimand = model.identify_effect(
            estimand_type=f"nonparametric-{estimand_type}", proceed_when_unidentifiable=True
        )
        stages = dict.fromkeys(["first_stage_model", "second_stage_model"], LinearRegressionEstimator)
        return model.estimate_effect(estimand, method_name="mediation.two_stage_regression", method_params=stages).value


@pytest.mark.parametrize("treatment", ["A", "A > 0"], ids=["continuous", "binary"])
def test_mediate_linear_matches_dowhy_two_stage_regression(treatment):
    model = StructuralModel(
        f"A ~ normal(0, 1); B ~ normal(0, 1); C ~ normal(0, 1); X = {treatment}; M = 3*X + B; Y = 2*X + 4*M + C"
    )
    frame = simulate(model, rows=2000).frame
    result = mediate(frame, graph=model.graph, treatment="X", mediator="M", outcome="Y", assume="linear")
    assert result.natural_indirect == approx(estimate_by_dowhy(frame, model.graph, "nie"))
    assert result.natural_direct == approx(estimate_by_dowhy(frame, model.graph, "nde"))


def test_mediate_network_without_interaction_matches_dowhy():
    model = StructuralModel(
        "A ~ bernoulli(0.5); B ~ uniform(0, 1); C ~ uniform(0, 1);"
        "X = A; M = B < 0.2 + 0.5*X; Y = C < 0.1 + 0.2*X + 0.4*M"
    )
    frame = simulate(model, rows=50_000).frame
    result = mediate(frame, graph=model.graph, treatment="X", mediator="M", outcome="Y")
    assert result.natural_indirect == approx(estimate_by_dowhy(frame, model.graph, "nie"), abs=0.01)
    assert result.natural_direct == approx(estimate_by_dowhy(frame, model.graph, "nde"), abs=0.01)
