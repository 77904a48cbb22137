import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.stats import norm

from causal.exceptions import (
    InvalidDataError,
    NotIdentifiableError,
    ZeroProbabilityEvidenceError,
)
from causal.scm.inference import evaluate_query
from defendotron import DefendotronError, StructuralModel, ask, effect, fairness, fit_equations, simulate
from tests.random_equations import generate_random_scm

STUDENT_QUERY = "E[Y[X=3] | X=1, Z=2, Y=-2]"
SCHOOL_GRAPH = "X -> Z -> Y; X -> Y"
LOANS = """
U ~ bernoulli(0.5); Moved ~ bernoulli(0.3); Merit ~ bernoulli(0.6)
Group = U; Zip = Group or Moved; ByZip = Zip and Merit; ByMerit = Merit
"""


def test_ask_explains_abduction_action_and_prediction():
    result = ask("afterschool", STUDENT_QUERY, explain=True)
    assert (result.value, result.noise) == (26, {"U_X": 1, "U_Z": -1, "U_Y": -12})
    for step in ("Abduction", "Action", "Prediction", "Z = 3*X + U_Z", "Z = 9 + U_Z", "Y = 2*3 + 4*8 - 12 = 26"):
        assert step in repr(result)


def test_ask_partial_evidence_reports_noise_posterior():
    result = ask("afterschool", "E[Y[X=3] | Y=-2]")
    assert result.value == approx(42 - 2 * 17 / 213)
    assert result.noise == approx({"U_X": -2 * 14 / 213, "U_Z": -2 * 4 / 213, "U_Y": -2 / 213})
    assert result.noise_sd["U_X"] == approx(np.sqrt(17 / 213))


def test_ask_total_effect_sums_over_paths():
    assert ask("campaign", "E[revenue | do(ad_spend=3)]").value == approx(3 * (0.8 + 0.9 * 0.7))


def test_ask_cross_world_distribution_labels_each_world():
    result = ask(StructuralModel(LOANS), "P(ByZip[Group=0], ByZip[Group=1] | Group=1)")
    format_label = "ByZip[Group=0]={}, ByZip[Group=1]={}".format
    assert result.distribution == approx({format_label(0, 0): 0.4, format_label(0, 1): 0.42, format_label(1, 1): 0.18})


def test_ask_sampled_result_is_strict_json_and_seeded(command):
    arguments = "ask", "afterschool", "P(X>0, Z>0)", "--samples", 5000, "--explain", "--json"
    first, repeated, other = (json.loads(command(*arguments, *extra).out) for extra in ([], [], ["--seed", 1]))
    assert first == repeated != other
    assert first["value"] == approx(0.25 + np.arctan(3) / 2 / np.pi, abs=4 * first["standard_error"])


def test_effect_each_preserves_input_columns(command, tmp_path):
    (tmp_path / "m.scm").write_text("U ~ normal(0, 1); V ~ normal(1, 1); T = U; Y = T*V")
    (tmp_path / "people.csv").write_text("id,t,Y,effect\n007,2,6,a\n=1+1,1,-1,b\n009,,,c\n")
    files = "--each", tmp_path / "people.csv", "--out", tmp_path / "out.csv"
    process = command("effect", tmp_path / "m.scm", "--treatment", "T", "--outcome", "Y", *files, "--json")
    output = pd.read_csv(tmp_path / "out.csv", dtype={"id": str})
    assert output["id"].tolist() == ["007", "=1+1", "009"] and output["effect"].tolist() == ["a", "b", "c"]
    assert output["new_effect"].tolist() == [3, -1, 1]
    assert json.loads(process.out).items() >= {"people": 3, "value": 1, "ignored": ["id", "effect"]}.items()


def test_effect_each_impossible_row_reports_line_and_writes_nothing(tmp_path):
    (tmp_path / "people.csv").write_text("Group,Zip\n0,1\n1,0\n")
    with pytest.raises(ZeroProbabilityEvidenceError, match=r"Line 3 of .*Zip=0 is impossible"):
        paths = {"each": tmp_path / "people.csv", "out": tmp_path / "out.csv"}
        effect(StructuralModel(LOANS), treatment="Group", outcome="ByZip=1", **paths)
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize(
    ("source", "names", "error_type", "message"),
    [
        ("sevh", "VH", NotIdentifiableError, "needs equations"),
        ("afterschool", "XY", InvalidDataError, "None of the table's"),
    ],
)
def test_effect_each_requires_equations_and_matching_columns(source, names, error_type, message):
    with pytest.raises(error_type, match=message):
        effect(source, treatment=names[0], outcome=names[1], each=pd.DataFrame({"V": [1]}))


@pytest.fixture(scope="module")
def student_table():
    return simulate("afterschool", rows=4000).frame + [10, 0, 5]  # noqa: RUF005


def test_fit_equations_matches_least_squares(student_table):
    design = np.column_stack([student_table["X"], student_table["Z"], np.ones(len(student_table))])
    slopes, [residual_sum_of_squares], *_ = np.linalg.lstsq(design, student_table["Y"])
    model = fit_equations(student_table, graph=SCHOOL_GRAPH)
    assert evaluate_query(model, "E[Y | do(X=7, Z=-3)]").value == approx(slopes @ [7, -3, 1])
    assert model.noise["U_Y"].sd == approx(np.sqrt(residual_sum_of_squares / (len(student_table) - 3)))


def test_fit_equations_is_unbiased_when_missing_at_random(student_table):
    complete_fit = fit_equations(student_table, graph=SCHOOL_GRAPH)
    incomplete_fit = fit_equations(
        student_table.assign(X=student_table["X"].where(student_table["Y"] < 10)), graph=SCHOOL_GRAPH
    )
    for query in ("E[X]", "E[Z | do(X=11)]"):
        assert evaluate_query(incomplete_fit, query).value == approx(
            evaluate_query(complete_fit, query).value, abs=0.05
        )


@pytest.mark.parametrize(
    ("change", "graph", "message"),
    [
        ({}, None, "Specify the DAG with graph="),
        ({}, "X -> Y; X <-> Y", "hidden common cause"),
        ({"Z": lambda frame: 2 * frame["X"]}, SCHOOL_GRAPH, "collinear"),
        ({"Y": lambda frame: (frame["Y"] > 0).astype(int)}, SCHOOL_GRAPH, "two states"),
        ({"X": lambda frame: np.where(frame["X"] > 10, "many", "few")}, SCHOOL_GRAPH, "needs numbers"),
    ],
)
def test_fit_equations_rejects_unsuitable_table(student_table, change, graph, message):
    with pytest.raises(DefendotronError, match=message):
        fit_equations(student_table.assign(**change), graph=graph)


def test_effect_each_accepts_table_assumed_linear(student_table):
    table = student_table.assign(X=(student_table["X"] > 10).astype(int))
    result = effect(table, graph=SCHOOL_GRAPH, treatment="X", outcome="Y", assume="linear", each=table)
    factual_outcomes = np.where(table["X"], result.frame["if_treated"], result.frame["if_control"])
    assert factual_outcomes == approx(table["Y"])
    assert result.value == approx(np.diff(table.groupby("X")["Y"].mean())[0])


def test_fairness_detects_proxy_and_passes_merit():
    proxy, merit = (fairness(StructuralModel(LOANS), protected="Group", decision=d) for d in ("ByZip", "ByMerit"))
    assert (proxy.value, proxy.paths, proxy.along) == (approx(0.7 * 0.6), (("Group", "Zip", "ByZip"),), approx([0.42]))
    assert (merit.value, merit.paths) == (0, ())


@pytest.mark.parametrize("seed", range(6))
def test_fairness_matches_enumeration_and_network_bounds_contain_it(seed):
    reference = generate_random_scm(seed, max_states=2 + seed % 2, density=0.8)
    expected = reference.compute_expectation(
        lambda w: any(w(B=b)["D"] != w()["D"] for b in range(reference.sizes["B"]))
    )
    assert fairness(StructuralModel(reference.text), protected="B", decision="D").value == approx(expected)
    result = fairness(reference.build_network(), protected="B", decision="D")
    lower, upper = result.bounds or (result.value, result.value)
    assert lower - 1e-3 <= expected <= upper + 1e-3


def test_fairness_cancelling_paths_have_only_path_specific_effects():
    text = "U ~ bernoulli(0.5); V ~ normal(0, 1); A = U; M = 0.1*A + V; S = 3*M - 0.3*A; D = S > 0"
    score, choice = (fairness(StructuralModel(text), protected="A", decision=name) for name in "SD")
    assert (score.value, score.along, choice.value) == (0, (1, 1), 0)
    assert choice.along[0] == approx(norm.cdf(0.1) - 0.5, abs=0.003)


def test_fairness_continuous_attribute_gives_lower_bound():
    model = StructuralModel("U ~ normal(0, 1); B ~ bernoulli(0.4); Age = U; Score = 2*Age; Hire = B and Score > 0")
    assert fairness(model, protected="Age", decision="Score").value == 1
    assert fairness(model, protected="Age", decision="Hire").bounds == approx((0.4, 1))


def test_fairness_lists_only_shortest_paths():
    layers = [f"L{i + 1} = L{i} or R{i}; R{i + 1} = L{i} and R{i}" for i in range(30)]
    model = StructuralModel("U ~ bernoulli(0.5); V ~ bernoulli(0.2); L0 = U; R0 = V\n" + "\n".join(layers))
    result = fairness(model, protected="L0", decision="L30")
    assert (result.value, result.path_count, len(result.paths)) == (approx(0.8), 2**29, 20)
