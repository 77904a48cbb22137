import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.exceptions import DefendotronError
from causal.graphs.admg import Graph
from causal.scm.model import StructuralModel
from defendotron import attribute, simulate
from tests.random_equations import generate_random_scm
from tests.response_types import build_observed_table

BOW = {"graph": "X -> Y; X <-> Y", "count": "n"}
EVENTS = {"cause": "X=1", "outcome": "Y=1"}
QUERIES = {
    "pn": (lambda world: world(X=0)["Y"] != 1, {"X": 1, "Y": 1}),
    "ps": (lambda world: world(X=1)["Y"] == 1, lambda world: world()["X"] == 0 and world()["Y"] != 1),
    "pns": (lambda world: world(X=1)["Y"] == 1 != world(X=0)["Y"], None),
}


def build_counts(exposed, unexposed, rows=1000):
    """Return two arms of `rows` rows each, with these event counts."""
    cells = [(1, 1, exposed), (1, 0, rows - exposed), (0, 1, unexposed), (0, 0, rows - unexposed)]
    return pd.DataFrame(cells, columns=["X", "Y", "n"])


def get_bounds(estimate):
    return estimate.bounds or (estimate.value, estimate.value)


def build_trial(scm, columns):
    arms = range(scm.sizes["X"])
    rows = [
        {**scm.solve_equations(noise, {"X": x}), "n": p * 1e10}
        for noise, p in scm.iter_noise_assignments()
        for x in arms
    ]
    return pd.DataFrame(rows).groupby(columns, as_index=False)["n"].sum().round()


def test_attribute_sevh_matches_known_bounds(command):
    result = json.loads(command("attribute", "sevh", "--cause", "V=1", "--outcome", "H=1", "--json").out)
    assert result["pn"]["bounds"] == approx([0.7707399, 0.9624439])
    assert result["ps"]["bounds"] == approx([0.6117455, 0.7846656])
    assert result["pns"]["bounds"] == approx([0.5, 0.632])
    assert result["excess_risk_ratio"] == approx(0.718423019)
    assert (result["more_likely_than_not"], result["exogenous"], result["monotone"]) == (True, False, None)


def test_attribute_exogenous_monotone_equals_excess_risk_ratio():
    result = attribute(build_counts(300, 200), count="n", graph="X -> Y", assume="monotone", **EVENTS)
    assert result.pn.value == approx(1 / 3) == result.excess_risk_ratio
    assert (result.ps.value, result.pns.value) == approx((0.1 / 0.8, 0.1))
    assert result.more_likely_than_not is False
    assert "It equals PN, since" in str(result)


def test_attribute_confounded_observations_give_trivial_bounds():
    result = attribute(build_counts(400, 200), **BOW, **EVENTS)
    assert result.pn.bounds == approx((0, 1)) and result.pns.bounds == approx((0, 0.2 + 0.4))


@pytest.mark.parametrize("graph", [BOW, {"count": "n"}], ids=["stated", "learned"])
def test_attribute_tian_pearl_example_matches_paper(graph):
    result = attribute(build_counts(2, 28), experiment=build_counts(16, 14), **graph, **EVENTS)
    assert result.pn.value == approx(1) and result.more_likely_than_not
    assert result.pns.bounds == approx((0.002, 0.016))


@pytest.mark.parametrize("seed", range(4))
def test_attribute_experiment_matches_tian_pearl_formulas(seed):
    scm = generate_random_scm(seed, graph=Graph(BOW["graph"]))
    result = attribute(build_observed_table(scm), experiment=build_trial(scm, ["X", "Y"]), **BOW, **EVENTS)
    p = {
        (x, y): scm.compute_expectation(lambda world, s=(x, y): (world()["X"], world()["Y"]) == s)
        for x in (0, 1)
        for y in (0, 1)
    }
    y0, y1 = (scm.compute_expectation(lambda world, x=x: world(X=x)["Y"]) for x in (0, 1))
    y = p[0, 1] + p[1, 1]
    assert get_bounds(result.pn) == approx((max(0, (y - y0) / p[1, 1]), min(1, (1 - y0 - p[0, 0]) / p[1, 1])), abs=1e-6)
    assert get_bounds(result.ps) == approx((max(0, (y1 - y) / p[0, 0]), min(1, (y1 - p[1, 1]) / p[0, 0])), abs=1e-6)
    upper = min(y1, 1 - y0, p[1, 1] + p[0, 0], y1 - y0 + p[1, 0] + p[0, 1])
    assert get_bounds(result.pns) == approx((max(0, y1 - y0, y - y0, y1 - y), upper), abs=1e-6)


def test_attribute_shared_covariates_tighten_bounds():
    graph, gains = "Z -> X -> Y; Z -> Y; X <-> Y", []
    for seed in range(4):
        scm = generate_random_scm(seed, max_states=2 + seed % 2, graph=Graph(graph))
        options = {"graph": graph, "count": "n", "control": 0, **EVENTS}
        survey, trials = (
            build_observed_table(scm),
            [build_trial(scm, c) for c in (["X", "Y"], ["Z", "X", "Y"])],
        )
        coarse, fine = (attribute(survey, experiment=trial, **options) for trial in trials)
        for name, query in QUERIES.items():
            (coarse_lower, coarse_upper), (lower, upper) = (
                get_bounds(getattr(coarse, name)),
                get_bounds(getattr(fine, name)),
            )
            assert np.all(np.diff([coarse_lower, lower, scm.compute_expectation(*query), upper, coarse_upper]) > -1e-6)
            gains.append(coarse_upper - coarse_lower - upper + lower)
    assert max(gains) > 0.02


@pytest.mark.parametrize("seed", range(4))
def test_attribute_scm_is_exact_and_network_bounds_contain_it(seed):
    scm = generate_random_scm(seed, max_states=3, graph=Graph("Z -> X -> M -> Y; Z -> Y; X -> Y"))
    exact, bounded = (attribute(m, control=0, **EVENTS) for m in (StructuralModel(scm.text), scm.build_network()))
    any_control = attribute(scm.build_network(), **EVENTS)
    for name, query in QUERIES.items():
        assert getattr(exact, name).value == approx(expected := scm.compute_expectation(*query))
        for lower, upper in (get_bounds(getattr(bounded, name)), get_bounds(getattr(any_control, name))):
            assert lower - 1e-9 <= expected <= upper + 1e-9
    assert exact.excess_risk_ratio == approx(bounded.excess_risk_ratio)


def test_attribute_continuous_scm_threshold_matches_closed_form():
    model = StructuralModel("A ~ bernoulli(0.5); U ~ uniform(0, 4); X = A; Y = X + U")
    result = attribute(model, cause="X=1", outcome="Y>=3", assume="monotone")
    assert (result.pn.value, result.ps.value, result.pns.value) == approx((1 / 2, 1 / 3, 1 / 4), abs=0.01)


def test_attribute_evidence_changes_bounds():
    assert attribute("sevh", cause="V=1", outcome="H=1", given="E=1").pn.bounds != approx((0.7707, 0.9624), abs=0.01)


def test_attribute_certain_outcome_leaves_ps_undefined():
    result = attribute(build_counts(900, 1000), count="n", graph="X -> Y", **EVENTS)
    assert (result.ps.value, result.ps.bounds, result.pn.value) == (None, None, approx(0))
    assert result.monotone is False and "PS is undefined" in str(result)


def test_attribute_incompatible_experiment_is_rejected_beyond_sampling_error():
    assert attribute(build_counts(400, 200), experiment=build_counts(195, 250), **BOW, **EVENTS).ps.value == approx(0)
    with pytest.raises(DefendotronError, match=r"experiment contradicts the table\. 0\.2 of those observed"):
        attribute(build_counts(400, 200), experiment=build_counts(50, 250), **BOW, **EVENTS)


def test_attribute_experiment_contradicting_graph_is_rejected():
    with pytest.raises(DefendotronError, match=r"contradicts the graph.*X <-> Y"):
        attribute(build_counts(400, 200), experiment=build_counts(550, 200), count="n", graph="X -> Y", **EVENTS)


def test_attribute_monotone_experiment_identifies_pn_or_is_rejected():
    result = attribute(build_counts(400, 200), experiment=build_counts(450, 250), assume="monotone", **BOW, **EVENTS)
    assert result.pn.value == approx((0.3 - 0.25) / 0.2)
    with pytest.raises(DefendotronError, match='contradict assume="monotone"'):
        attribute(build_counts(400, 200), experiment=build_counts(450, 400), assume="monotone", **BOW, **EVENTS)


def test_attribute_experiment_uses_same_read_options(tmp_path):
    labels = {0: "no", 1: "Yes"}
    build_counts(400, 200).replace({"X": labels}).to_csv(tmp_path / "survey.csv", sep=";", index=False)
    trial = build_counts(450, 250).replace({"X": {0: "No", 1: "yes"}})
    trial.loc[trial.index.repeat(trial.n), ["Y", "X"]].to_csv(tmp_path / "trial.csv", sep=";", index=False)
    options = {"cause": "X=Yes", "outcome": "Y=1", "separator": ";", **BOW}
    assert attribute(tmp_path / "survey.csv", experiment=tmp_path / "trial.csv", **options).pn.bounds == approx(
        (0.25, 1)
    )


def test_attribute_simulated_experiment_matches_model():
    rows = simulate("sevh", rows=5000, do="V").frame
    trial = rows.groupby(["S", "V", "H"], observed=True).size().reset_index(name="n")
    result = attribute("sevh", cause="V=1", outcome="H=1", experiment=trial, count="n")
    assert result.pn.bounds == approx((0.7707399, 0.9624439))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cause": "V"}, "NAME=VALUE"),
        ({"cause": "V=1, S=1"}, "one variable"),
        ({"outcome": "H"}, "takes an event"),
        ({"outcome": "V=1"}, "different variables"),
        ({"control": 1}, "nothing to compare"),
        ({"cause": "E=1", "assume": "monotone"}, 'contradicts assume="monotone"'),
        ({"experiment": build_counts(1, 1)}, "no column V or H"),
        ({"experiment": pd.DataFrame({"V": [1, 1], "H": [0, 1]})}, "no row with V=0"),
        ({"experiment": pd.DataFrame({"V": [0, 2], "H": [0, 1]})}, 'no state "2"'),
    ],
)
def test_attribute_invalid_parameter_names_cause(options, message):
    with pytest.raises(DefendotronError, match=message):
        attribute("sevh", **{"cause": "V=1", "outcome": "H=1"} | options)
