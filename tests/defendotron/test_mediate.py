import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.exceptions import InvalidParameterError
from causal.graphs.admg import Graph
from causal.scm.model import StructuralModel
from defendotron import attribute, effect, mediate, simulate
from tests.random_equations import generate_random_scm
from tests.response_types import build_observed_table

ROLES = {"treatment": "X", "mediator": "M", "outcome": "Y"}


def compute_expected_effects(scm, mediators=("M",)):
    def compute_nested_mean(direct, indirect):
        return scm.compute_expectation(lambda w: w(X=direct, **{m: w(X=indirect)[m] for m in mediators})["Y"])

    return [compute_nested_mean(*arms) - compute_nested_mean(0, 0) for arms in ((1, 1), (1, 0), (0, 1))]


def compute_controlled_effect(scm, state):
    return scm.compute_expectation(lambda w: w(X=1, M=state)["Y"] - w(X=0, M=state)["Y"])


def get_effects(result):
    return [result.total, result.natural_direct, result.natural_indirect]


@pytest.mark.parametrize(
    "graph",
    [
        "X -> M -> Y; X -> Y",
        "C -> X -> M -> Y; X -> Y; C -> M; C -> Y",
        "X -> A -> M -> Y; X -> B -> Y",
        "X -> M -> A -> Y; X -> A",
        "X -> M -> Y",
        "X -> Y; X -> M",
        "X -> M -> Y; X -> Y; C -> M; C <-> Y",
        "X -> M -> Y; M <-> Y",
    ],
)
def test_mediate_identified_effects_match_scm(graph):
    scm = generate_random_scm(5, max_states=3, graph=Graph(graph))
    result = mediate(build_observed_table(scm), count="n", graph=graph, **ROLES)
    assert result.natural_identified
    assert get_effects(result) == approx(compute_expected_effects(scm), abs=1e-6)
    assert result.controlled_direct["1"] == approx(compute_controlled_effect(scm, 1), abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("graph", "reason"),
    [
        ("X -> M -> Y; X -> L -> Y; L -> M; X -> Y", "X causes L, which affects both M and Y"),
        ("X -> M -> Y; X -> Y; M <-> Y", "M and Y have a hidden common cause"),
    ],
)
def test_mediate_unidentified_natural_effects_give_valid_bounds(graph, reason, seed):
    scm = generate_random_scm(seed, graph=Graph(graph))
    result = mediate(build_observed_table(scm), count="n", graph=graph, **ROLES)
    total, direct, indirect = compute_expected_effects(scm)
    assert result.total == approx(total, abs=1e-6)
    assert not result.natural_identified and reason in result.notes[0]
    assert ("naming L among the mediators" in result.notes[0]) == ("L" in graph)
    for name, expected in (("natural_direct", direct), ("natural_indirect", indirect)):
        lower, upper = getattr(result, f"{name}_bounds") or [getattr(result, name)] * 2
        assert lower - 1e-4 <= expected <= upper + 1e-4
    assert get_effects(mediate(StructuralModel(scm.text), **ROLES)) == approx([total, direct, indirect])


def test_mediate_recanting_witness_as_joint_mediator():
    scm = generate_random_scm(1, graph=Graph("X -> M -> Y; X -> L -> Y; L -> M; X -> Y"))
    result = mediate(scm.build_network(), **ROLES | {"mediator": "M, L"})
    assert get_effects(result) == approx(compute_expected_effects(scm, ("M", "L")))
    assert "M=1, L=0" in result.controlled_direct


def test_mediate_linear_scm_matches_path_coefficients():
    result = mediate("afterschool", treatment="X", mediator="Z", outcome="Y", treated=3, control=1, hold=7)
    assert [*get_effects(result), result.controlled_direct["7"]] == approx([28, 4, 24, 4])


def test_mediate_learned_graph_keeps_weak_direct_edge():
    cells = [(x, m, y) for x in (0, 1) for m in (0, 1) for y in (0, 1)]
    probabilities = [abs(1 - m - (0.2 + 0.5 * x)) * abs(1 - y - (0.2 + 0.4 * m + 0.01 * x)) for x, m, y in cells]
    frame = pd.DataFrame(cells, columns=["X", "M", "Y"]).assign(n=np.round(np.multiply(probabilities, 1000)))
    result = mediate(frame, count="n", **ROLES)
    assert get_effects(result) == approx([0.21, 0.01, 0.2], abs=1e-3)
    assert result.intervals["natural_direct"][0] < 0 < result.intervals["natural_indirect"][0]


def test_mediate_undirected_edges_give_bounds():
    scm = generate_random_scm(2, graph=Graph("C -> X -> M -> Y; X -> Y; C -> M; C -> Y"))
    table = build_observed_table(scm, 1e8)
    result = mediate(table, count="n", **ROLES)
    assert (
        result.unsettled
        and result.total_bounds[0] - 1e-6 <= compute_expected_effects(scm)[0] <= result.total_bounds[1] + 1e-6
    )
    assert get_effects(mediate(table, count="n", before="C", **ROLES)) == approx(
        compute_expected_effects(scm), abs=1e-5
    )


def test_mediate_continuous_outcome_is_unbinned():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=3000)
    m = (rng.random(3000) < 0.3 + 0.4 * x).astype(int)
    frame = pd.DataFrame({"X": x, "M": m, "Y": rng.exponential(size=3000) * (1 + x + 2 * m)})
    means, mediator_rate = frame.groupby(["X", "M"]).Y.mean().unstack().to_numpy(), frame.groupby("X").M.mean()
    result = mediate(frame, graph="X -> M -> Y; X -> Y", **ROLES)
    assert result.natural_direct == approx((means[1] - means[0]) @ [1 - mediator_rate[0], mediator_rate[0]])
    assert result.natural_indirect == approx((means[0, 1] - means[0, 0]) * (mediator_rate[1] - mediator_rate[0]))


INTERACTING = StructuralModel(
    "A ~ normal(0, 1); B ~ normal(0, 1); D ~ normal(0, 1); E ~ normal(0, 1); C = A; X = C + B > 0;"
    "M = 2*X + C + D; Y = X + M + 0.5*X*M + 2*C + E"
)


def test_mediate_continuous_mediator_is_unbinned():
    result = mediate(simulate(INTERACTING, rows=20_000).frame, graph=INTERACTING.graph, hold="0, 2", **ROLES)
    assert get_effects(result) == approx([4, 1, 2], abs=0.1)
    assert result.controlled_direct == approx({"0": 1, "2": 2}, abs=0.1)
    assert get_effects(mediate(INTERACTING, **ROLES)) == approx([4, 1, 2], abs=0.02)


def test_mediate_continuous_witness_identifies_total_and_controlled_effect():
    model = StructuralModel(
        "A ~ normal(0, 1); B ~ normal(0, 1); D ~ normal(0, 1); E ~ normal(0, 1);"
        "X = A; L = X + B; M = X + L + D; Y = X + 2*L + M + E"
    )
    frame = simulate(model, rows=20_000).frame
    result = mediate(frame, graph=model.graph, hold=0, **ROLES)
    assert (result.natural_direct, result.natural_indirect, result.natural_identified) == (None, None, False)
    assert result.total == effect(frame, graph=model.graph, treatment="X", outcome="Y", treated=1, control=0).value
    assert result.total == approx(5, abs=3 * result.standard_errors["total"])
    assert result.controlled_direct["0"] == approx(3, abs=0.1)


OVERLAPPING = StructuralModel(
    "A ~ normal(0, 1); B ~ normal(0, 2); D ~ normal(0, 1); E ~ normal(0, 1); C = A; X = C + B > 0;"
    "M = X + C + D; Y = X + M + 0.5*X*M + 2*C + E"
)


def test_mediate_weak_mediator_overlap_gives_bounds_that_contain_truth():
    result = mediate(simulate(INTERACTING, rows=1500, seed=21).frame, graph=INTERACTING.graph, **ROLES)
    assert result.natural_direct_bounds[0] < 1 < result.natural_direct_bounds[1]
    assert result.natural_indirect_bounds[0] < 2 < result.natural_indirect_bounds[1]


def test_mediate_and_attribute_read_inequality_as_state_label():
    frame = simulate("sevh", rows=2000).frame.astype(str)
    labelled, graph = frame.replace({"H": {"0": "<=50K", "1": ">50K"}}), "S -> V -> H; S -> E -> H"
    options = {"graph": graph, "treatment": "S", "mediator": "V"}
    assert mediate(labelled, outcome="H>50K", **options).total == approx(mediate(frame, outcome="H=1", **options).total)
    expected = attribute(frame, outcome="H=1", graph=graph, cause="V=1").pn.bounds
    assert attribute(labelled, outcome="H>50K", graph=graph, cause="V=1").pn.bounds == approx(expected)


@pytest.mark.parametrize("is_continuous", [False, True])
def test_mediate_standard_errors_match_sampling_spread(is_continuous):
    scm = generate_random_scm(0, graph=Graph("C -> X -> M -> Y; X -> Y; C -> Y"))
    model, options = (OVERLAPPING, {"hold": 0}) if is_continuous else (StructuralModel(scm.text), {})
    runs = [mediate(simulate(model, rows=800, seed=s).frame, graph=model.graph, **ROLES, **options) for s in range(30)]
    for name in ("total", "natural_direct", "natural_indirect"):
        reported_error = np.mean([run.standard_errors[name] for run in runs])
        assert reported_error == approx(np.std([getattr(run, name) for run in runs]), rel=0.35)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mediator": "S"}, "must differ"),
        ({"mediator": "Q"}, 'no variable "Q"'),
        ({"treated": 1, "control": 1}, "two different states"),
        ({"assume": "linear"}, "is a model"),
        ({"mediator": "V, E", "hold": "1"}, "one mediator"),
    ],
)
def test_mediate_invalid_parameters_raise(options, message):
    with pytest.raises(InvalidParameterError, match=message):
        mediate("sevh", **{"treatment": "S", "mediator": "V", "outcome": "H=1"} | options)
