"""Verdicts and advice that depend on how many rows there are."""

import numpy as np
import pandas as pd
import pytest

from defendotron import ask, attribute, fairness, mediate


def compute_verdict(exposed_events, control_events, arm_size, graph="X -> Y", **options):
    counts = [exposed_events, arm_size - exposed_events, control_events, arm_size - control_events]
    frame = pd.DataFrame({"X": [1, 1, 0, 0], "Y": [1, 0, 1, 0], "n": counts})
    return attribute(frame, cause="X=1", outcome="Y=1", count="n", graph=graph, **options).more_likely_than_not


@pytest.mark.parametrize(("exposed_events", "control_events", "expected"), [(2, 0, True), (9, 7, False)])
def test_attribute_verdict_needs_enough_rows(exposed_events, control_events, expected):
    assert compute_verdict(exposed_events, control_events, 10) is None
    assert compute_verdict(100 * exposed_events, 100 * control_events, 1000) is expected


def test_attribute_stated_graph_without_path_needs_no_rows():
    assert compute_verdict(1, 1, 5, graph="Y -> X") is False


def test_attribute_verdict_is_rare_when_true_pn_is_one_half():
    rng = np.random.default_rng(0)
    verdicts = [compute_verdict(*rng.binomial(200, [0.2, 0.1]), 200, assume="monotone") for _ in range(100)]
    assert sum(verdict is not None for verdict in verdicts) <= 11  # Nominally 5.


@pytest.mark.parametrize("is_continuous", [False, True])
@pytest.mark.parametrize("interaction", [0.0, 0.4])
def test_mediate_reports_only_significant_interaction(interaction, is_continuous):
    rng = np.random.default_rng(1)
    treatment = rng.integers(0, 2, 3000)
    mediator = rng.binomial(1, 0.2 + 0.6 * treatment)
    mean = 0.1 + 0.2 * treatment + 0.2 * mediator + interaction * treatment * mediator
    frame = pd.DataFrame(
        {"X": treatment, "M": mediator, "Y": rng.normal(mean, 0.3) if is_continuous else rng.binomial(1, mean)}
    )
    result = mediate(frame, treatment="X", mediator="M", outcome="Y", graph="X -> M -> Y; X -> Y")
    assert ("paths interact" in " ".join(str(result).split())) == bool(interaction)


def test_fairness_learned_graph_without_path_is_not_called_fair():
    frame = pd.DataFrame({"X": [1, 1, 0, 0], "Y": [1, 0, 1, 0], "n": [6, 4, 4, 6]})
    options = {"protected": "X", "decision": "Y", "count": "n"}
    assert "never" not in str(fairness(frame, **options))
    assert "never" in str(fairness(frame, graph="Y -> X", **options))


@pytest.mark.parametrize("graph", ["Z -> X -> Y; Z -> Y", "Z -> X -> Y; Z -> Y; Z <-> Y"])
@pytest.mark.parametrize(("rows_per_cell", "expected"), [(1, False), (100, True)])
def test_ask_recommends_prior_only_for_dense_counts(graph, rows_per_cell, expected):
    cells = [(z, x, y, rows_per_cell) for z in range(10) for x in (0, 1) for y in (0, 1) if (z, x) != (0, 1)]
    result = ask(
        pd.DataFrame(cells, columns=["Z", "X", "Y", "n"]),
        "P(Y=1 | do(X=1))",
        count="n",
        graph=graph,
        estimator="network",
    )
    assert result.bounds is not None
    assert ("prior=" in " ".join(result.notes)) is expected
