"""`crosscheck` on correct engines, and on engines with an injected fault: every check must be able to fail."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.exceptions import InvalidDataError, InvalidParameterError
from causal.graphs.pdag import PDAG
from causal.networks.bayesian_network import BayesianNetwork
from defendotron import ask, crosscheck, effect, simulate
from defendotron.analysis.cross_check import decision, inference, structure, table_effect
from defendotron.decisions import evaluation
from structure.discovery import score_based
from structure.discovery.skeleton import Skeleton
from structure.effects import dowhy_adapter
from structure.scores.discrete import DiscreteScore
from structure.stats.chi_square import ChiSquareTest
from tests.brute_force import random_network

EFFECT = {"treatment": "X", "outcome": "Y", "covariates": "Z"}
DECISION = {"check": "decision", "decision": "Ad", "utility": "Click: no=0, yes=10"}


@pytest.fixture(autouse=True)
def reduce_work(monkeypatch):
    monkeypatch.setattr(table_effect, "SUBSAMPLE_COUNT", 8)
    monkeypatch.setattr(inference, "QUERY_COUNT", 8)


def simulate_confounding(curvature=0, row_count=600):
    """Return a table in which the effect of X on Y is 1."""
    rng = np.random.default_rng(1)
    z = rng.normal(size=row_count)
    confounder = 0.5 * z + curvature * (z**2 - 1)
    x = (rng.random(row_count) < 1 / (1 + np.exp(-confounder))) * 1
    return pd.DataFrame({"Z": z, "X": x, "Y": x + 3 * confounder + rng.normal(size=row_count)})


def get_failures(result):
    assert (result.agree, result.exit_status) == (False, 1) and "DISAGREES" in str(result)
    return {(check.subject.split(" (")[0], check.library): check for check in result.checks if not check.agrees}


def test_crosscheck_linear_table_agrees():
    table = simulate_confounding()
    result = crosscheck(table, **EFFECT)
    assert result.exact is None and result.agree
    assert result.estimates[0].value == effect(table, **EFFECT).value
    assert [estimate.value for estimate in result.estimates] == approx([1] * 4, abs=0.3)
    assert {"subject", "library", "difference", "agrees"} < result.to_dict()["checks"][0].keys()


def test_crosscheck_misspecified_linear_model_disagrees_with_explanation():
    result = crosscheck(simulate_confounding(curvature=0.7, row_count=3000), **EFFECT)
    assert result.estimates[0].value == approx(1, abs=0.2)
    assert "misspecified" in get_failures(result)["regression estimate", "dowhy"].explanation


def test_crosscheck_table_detects_error_below_one_standard_error(monkeypatch):
    table = simulate("sevh", rows=3000).frame.value_counts().reset_index()
    options = {"treatment": "V", "outcome": "H=1", "covariates": "S", "count": "count"}
    error, estimate = effect(table, **options).standard_error, dowhy_adapter._run_estimator
    monkeypatch.setattr(dowhy_adapter, "_run_estimator", lambda *arguments: estimate(*arguments) + 0.8 * error)
    assert len(get_failures(crosscheck(table, **options))) == 3


def test_crosscheck_missing_covariate_uses_complete_cases():
    table = simulate_confounding()
    table.loc[:99, "Z"] = np.nan
    result = crosscheck(table, **EFFECT, on="treated")
    assert result.agree and "500 of 600 rows" in result.notes[0]
    assert list(result.skipped) == ["effect: DoWhy's doubly robust estimator"]


def test_crosscheck_invalid_dowhy_adjustment_set_disagrees(monkeypatch):
    monkeypatch.setattr(dowhy_adapter, "identify_adjustment_set", lambda *_: ())
    assert list(get_failures(crosscheck(rows=500))) == [("adjustment set: none", "dowhy")]


def test_crosscheck_all_names_skipped_checks():
    result = crosscheck(random_network(0, size=5), check="all", rows=500)
    assert result.agree and set(result.skipped) == {"effect", "decision"}
    assert {check.library for check in result.checks} == {"pgmpy", "pyagrum", "enumeration", "causal-learn"}


def test_crosscheck_intervention_as_evidence_gives_minimal_query(monkeypatch):
    compute_posterior = BayesianNetwork.compute_posterior
    with monkeypatch.context() as patch:
        patch.setattr(
            BayesianNetwork,
            "compute_posterior",
            lambda self, names, evidence, do: compute_posterior(self, names, {**evidence, **do}),
        )
        failures = get_failures(crosscheck(check="inference", seed=1))
    assert set(failures) == {("do queries", library) for library in ("pgmpy", "pyagrum", "enumeration")}
    query, values = failures["do queries", "pgmpy"].counterexample.split(" is ")
    assert query.count("=") == 2 and ask("sevh", query).value == approx(float(values.split()[4]))


@pytest.mark.parametrize(("module", "options"), [(inference, {"check": "inference"}), (decision, DECISION)])
def test_crosscheck_absent_pyagrum_is_skipped(monkeypatch, module, options):
    monkeypatch.setattr(module, "is_pyagrum_installed", lambda: False)
    result = crosscheck("audience", **options)
    assert result.agree and "pyagrum" not in {check.library for check in result.checks}
    assert "not installed" in result.skipped[f"{options['check']}: pyagrum"]


def test_crosscheck_wrong_vpi_formula_disagrees_with_pyagrum(monkeypatch):
    assert crosscheck("audience", **DECISION).agree
    compute = evaluation.compute_vpi_bounds
    monkeypatch.setattr(
        evaluation,
        "compute_vpi_bounds",
        lambda *arguments: replace(vpi := compute(*arguments), lower=2 * vpi.lower, upper=2 * vpi.upper),
    )
    failures = get_failures(crosscheck("audience", **DECISION))
    assert list(failures) == [("VPI", "pyagrum")]
    assert failures["VPI", "pyagrum"].counterexample == "The VPI of Age is 5 in defendotron, and 2.5 in pyagrum."


def test_crosscheck_wrong_posterior_fails_decision_check(monkeypatch):
    compute_posterior = BayesianNetwork.compute_posterior

    def compute_squared_posterior(*arguments, **keywords):
        return replace(posterior := compute_posterior(*arguments, **keywords), lower=posterior.lower**2)

    monkeypatch.setattr(BayesianNetwork, "compute_posterior", compute_squared_posterior)
    failures = get_failures(crosscheck(check="decision", decision="V", utility="H", given="S=1"))
    assert failures["MEU", "pgmpy"].counterexample.startswith("The MEU is") and ("MEU", "pyagrum") in failures


def test_crosscheck_gaussian_structure_agrees():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["A", "B", "C"])
    result = crosscheck(table.assign(**{"a + b (kg)": 1000 * (table.A + table.B + table.pop("C"))}), check="structure")
    assert result.agree and not any(check.explanation for check in result.checks)


def test_crosscheck_empty_strata_and_unobserved_state_agree():
    """Unguarded, pgmpy's G² is NaN with an empty stratum, and its BDeu is wrong with an unobserved state."""
    rng = np.random.default_rng(0)
    a, b = rng.integers(3, size=(2, 300))
    table = pd.DataFrame({"A": a, "B": np.maximum(a, b), "C": b, "D": (a + b + rng.integers(2, size=300)) // 2})
    table.loc[300] = [3, 3, 3, np.nan]
    result = crosscheck(table, check="structure", test="g2")
    assert result.agree and "300 of 301 rows" in result.notes[0]


def scale_result(owner, name, factor):
    function = getattr(owner, name)
    return owner, name, lambda *arguments: factor * function(*arguments)


@pytest.mark.parametrize(
    ("fault", "subject", "library"),
    [
        (scale_result(DiscreteScore, "score_family", 1.001), "local BIC scores", "pgmpy"),
        (scale_result(ChiSquareTest, "_to_p_values", 1.01), "chi2 p-values", "causal-learn"),
        ((Skeleton, "remove_edge", lambda *_: None), "PC skeleton", "causal-learn"),
        ((Skeleton, "remove_edge", lambda *_: None), "PC skeleton", "pgmpy"),
        ((Skeleton, "compute_collider_p_value", lambda *_: 1.0), "PC orientations under an oracle", "pgmpy"),
        ((PDAG, "from_dag", lambda dag: PDAG(dag.nodes, dag.directed_edges)), "CPDAG of the learned DAG", "pgmpy"),
        ((score_based, "_search_parent_masks", lambda *_: [0] * 4), "CPDAG of the score search", "pgmpy"),
    ],
)
def test_crosscheck_structure_fault_disagrees(monkeypatch, fault, subject, library):
    monkeypatch.setattr(structure.pgmpy_search, "MAX_COLUMN_ORDERS", 1)
    monkeypatch.setattr(*fault)
    assert get_failures(crosscheck(check="structure"))[subject, library].counterexample


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"check": "inference", "treatment": "X"}, InvalidParameterError, "does not use treatment"),
        ({"check": "decision"}, InvalidParameterError, "Name the decision"),
        ({"check": "all", "treatment": "X"}, InvalidParameterError, "Name the effect"),
        ({**EFFECT, "rows": 1000}, InvalidParameterError, "is for a model"),
        ({**EFFECT, "given": "Z=0"}, InvalidParameterError, "continuous variable Z"),
        ({"check": "structure", "count": "n"}, InvalidDataError, "must contain integers"),
    ],
)
def test_crosscheck_unsupported_request_raises(options, error, message):
    with pytest.raises(error, match=message):
        crosscheck(simulate_confounding(row_count=100).assign(n=0.5), **options)
