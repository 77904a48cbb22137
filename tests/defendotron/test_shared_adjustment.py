"""The counterfactual commands on tables whose confounders a binned or BIC-selected network loses."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from defendotron import DefendotronError, ask, attribute, bandit, effect, fairness, load, mediate
from tests.confounded_logs import simulate_log, simulate_mediated_log

KINDS = ["continuous", "weak", "levels"]
CLAIM = {"cause": "X=1", "outcome": "Y=1"}
CONTRAST = {"treatment": "X", "outcome": "Y=1"}
GAME = {"action": "X", "reward": "Y=1", "rounds": 5, "repeats": 2, "observations": 0}
PATHS = {"treatment": "X", "mediator": "M", "outcome": "Y"}


@cache
def load_log(kind):
    log = simulate_log(kind, seed=2)
    return log, load(log.frame, before=log.confounders)


def compute_necessity(log):
    return 1 - log.untreated[(log.frame.X == 1) & (log.frame.Y == 1)].mean()


def get_effects(result):
    return [result.total, result.natural_direct, result.natural_indirect]


def build_stratified_table(risks):
    """Return exact counts in which Y has the probability `risks[c][x]`, and C confounds X."""
    action_count = len(risks[0])
    rows = [
        (c, x, y, (1 + (c + x) % action_count) * round(1000 * (risks[c][x] if y else 1 - risks[c][x])))
        for c in range(len(risks))
        for x in range(action_count)
        for y in (0, 1)
    ]
    return pd.DataFrame(rows, columns=["C", "X", "Y", "n"])


@pytest.mark.parametrize("kind", KINDS)
def test_attribute_monotone_matches_effect_and_truth(kind):
    log, model = load_log(kind)
    result = attribute(model, assume="monotone", **CLAIM)
    assert result.pns.value == approx(effect(model, **CONTRAST).value)
    assert result.pns.value == approx((log.treated - log.untreated).mean(), abs=0.025)
    assert result.pn.value == approx(compute_necessity(log), abs=0.04)
    assert (result.estimator, set(result.adjusted_for)) == ("aipw", set(log.confounders))
    assert (result.more_likely_than_not, result.exogenous) == (False, False)


def test_attribute_network_estimator_drops_weak_confounders():
    log, model = load_log("weak")
    result = attribute(model, assume="monotone", estimator="network", **CLAIM)
    assert result.estimator == "network" and result.pn.value > compute_necessity(log) + 0.2


@pytest.mark.parametrize("given", [None, "C=1"])
def test_attribute_scores_match_sharp_network_bounds(given):
    table = build_stratified_table([[0.2, 0.7], [0.6, 0.5], [0.1, 0.95]])
    scored = attribute(table, count="n", covariates="C", given=given, **CLAIM)
    expected = attribute(table, count="n", graph="C -> X -> Y; C -> Y", given=given, **CLAIM)
    assert (scored.estimator, expected.estimator) == ("aipw", "network")
    for name in ("pn", "ps", "pns"):
        assert getattr(scored, name).bounds == approx(getattr(expected, name).bounds, abs=1e-6)
    assert scored.excess_risk_ratio == approx(expected.excess_risk_ratio)


def test_attribute_monotone_contradicted_in_one_stratum_is_refused():
    table = build_stratified_table([[0.2, 0.7], [0.6, 0.5]])
    with pytest.raises(DefendotronError, match=r"from 0\.6 to 0\.5"):
        attribute(table, count="n", covariates="C", assume="monotone", **CLAIM)


def test_attribute_trial_is_checked_against_scores():
    log, _ = load_log("continuous")
    arms = np.arange(len(log.frame)) % 2
    trial = pd.DataFrame({"X": arms, "Y": np.where(arms, log.treated, log.untreated)})
    options = {"graph": "C -> X -> Y; C -> Y", "assume": "monotone", **CLAIM}
    assert attribute(log.frame, experiment=trial, **options).pn.value == approx(compute_necessity(log), abs=0.04)
    with pytest.raises(DefendotronError, match="contradicts the graph"):
        attribute(log.frame, experiment=log.frame[["X", "Y"]], **options)


def test_attribute_unstated_role_spans_both_readings():
    log, model = load_log("continuous")
    result = attribute(log.frame, assume="monotone", **CLAIM)
    crude = np.diff(log.frame.groupby("X").Y.mean())[0]
    assert result.pns.bounds == approx((effect(model, **CONTRAST).value, crude), abs=1e-3)
    assert result.unsettled == (("C", "X"),) and result.adjusted_for is None


def test_attribute_logged_propensity_removes_unrecorded_confounding():
    log, _ = load_log("continuous")
    frame = log.frame.assign(P=1 / (1 + np.exp(-1.2 * log.frame.C * (2 * log.frame.X - 1)))).drop(columns="C")
    result = attribute(frame, propensity="P", assume="monotone", **CLAIM)
    assert result.pns.value == approx((log.treated - log.untreated).mean(), abs=0.04)


@pytest.mark.parametrize("kind", KINDS)
def test_fairness_lower_bound_matches_true_change_rate(kind):
    log, model = load_log(kind)
    lower = fairness(model, protected="X", decision="Y").bounds[0]
    assert lower >= effect(model, **CONTRAST).value - 1e-9
    assert lower == approx((log.treated != log.untreated).mean(), abs=0.025)


def test_fairness_three_groups_match_sharp_network_bounds():
    table, options = build_stratified_table([[0.2, 0.3, 0.1], [0.6, 0.5, 0.9]]), {"protected": "X", "decision": "Y"}
    expected = fairness(table, count="n", graph="C -> X -> Y; C -> Y", **options)
    assert fairness(table, count="n", covariates="C", **options).bounds == approx(expected.bounds, abs=1e-6)


@pytest.mark.parametrize("kind", ["weak", "levels"])
def test_bandit_payouts_match_effect_on_treated(kind):
    log, model = load_log(kind)
    payouts, expected = bandit(model, **GAME).payouts["1"], effect(model, on="treated", **CONTRAST)
    assert (payouts["0"], payouts["1"]) == approx((expected.control, expected.treated))
    assert payouts["0"] == approx(log.untreated[log.frame.X == 1].mean(), abs=0.03)


def test_bandit_unstated_role_is_refused():
    with pytest.raises(DefendotronError, match='after="C"'):
        bandit(load_log("continuous")[0].frame, **GAME)


def test_bandit_output_inside_parquet_source_is_refused(tmp_path):
    load_log("continuous")[0].frame.to_parquet(tmp_path / "part-0.parquet")
    with pytest.raises(DefendotronError, match="inside the input directory"):
        bandit(tmp_path, before="C", out=tmp_path / "curves", **GAME)
    assert [path.name for path in tmp_path.iterdir()] == ["part-0.parquet"]


def test_ask_counterfactual_with_weak_confounders_matches_truth():
    log, model = load_log("weak")
    assert ask(model, "E[Y[X=0] | X=1]").value == approx(log.untreated[log.frame.X == 1].mean(), abs=0.03)
    assert ask(model, "P(Y[X=0]=0 | X=1, Y=1)", assume="monotone").value == approx(compute_necessity(log), abs=0.04)


@pytest.mark.parametrize("assume", [None, "monotone"])
@pytest.mark.parametrize(
    "query", ["P(Y[X=0]=0 | Y=1)", "P(Y[X=1]=1, Y[X=0]=0)", "P(Y[X=1]=1 | Y[X=0]=1, C=1)", "P(Y[X=1]=0 | X=0)"]
)
def test_ask_counterfactual_scores_match_sharp_network_bounds(query, assume):
    table = build_stratified_table([[0.2, 0.7], [0.5, 0.6]])
    scored = ask(table, query, count="n", covariates="C", assume=assume)
    expected = ask(table, query, count="n", graph="C -> X -> Y; C -> Y", assume=assume)
    assert (scored.estimator, expected.estimator) == ("aipw", "network")
    assert (scored.bounds or scored.value) == approx(expected.bounds or expected.value, abs=1e-6)


@pytest.mark.parametrize(("roles", "message"), [({}, 'pass before="M"'), ({"after": "M"}, 'estimator="network"')])
def test_ask_counterfactual_evidence_on_mediator_is_refused(roles, message):
    frame, _ = simulate_mediated_log("continuous", 2000, is_binary=True)
    with pytest.raises(DefendotronError, match=message):
        ask(frame, "E[Y[X=0] | X=1, M=2]", before="C", **roles)


@pytest.mark.parametrize("roles", [{"before": "C"}, {"covariates": "C"}])
def test_marginals_do_matches_ask_and_truth(roles):
    frame, _ = simulate_mediated_log("continuous", 3000, is_binary=True)
    model = load(frame, after="M", **roles)
    result = model.marginals(do="X=1", outcomes="Y")
    assert result.estimators == {"C": "network", "M": "aipw", "Y": "aipw"}
    assert result["Y"] == approx(model.ask("P(Y | do(X=1))").distribution)
    assert result["M"]["2"] == approx(0.65, abs=0.03)


@pytest.mark.parametrize(("kind", "is_binary"), [("continuous", True), ("weak", False), ("levels", True)])
def test_mediate_confounded_log_matches_effect_and_truth(kind, is_binary):
    frame, confounders = simulate_mediated_log(kind, 4000, is_binary=is_binary)
    model = load(frame, before=confounders, after="M")
    result, total = mediate(model, **PATHS), effect(model, treatment="X", outcome="Y")
    assert (result.total, result.intervals["total"]) == (total.value, total.interval)
    assert get_effects(result) == approx([0.8, 0.2, 0.6], abs=0.12)
    assert list(result.controlled_direct.values()) == approx([0.2] * len(result.controlled_direct), abs=0.15)
    assert (result.estimator, set(result.adjusted_for)) == ("aipw", set(confounders))


def test_mediate_discrete_covariates_match_mediation_formula():
    frame, _ = simulate_mediated_log("weak", 3000, is_binary=True)
    frame = frame[["C0", "X", "M"]].assign(Y=1 * (frame.Y > 1))
    scored = mediate(frame, covariates="C0", **PATHS)
    expected = mediate(frame, graph="C0 -> X -> M -> Y; C0 -> M; C0 -> Y; X -> Y", **PATHS)
    assert (scored.estimator, expected.estimator) == ("aipw", "network")
    assert get_effects(scored) == approx(get_effects(expected))
    assert scored.controlled_direct == approx(expected.controlled_direct)


def test_mediate_randomized_adjusts_for_mediator_outcome_confounder():
    rng = np.random.default_rng(0)
    covariate, action = rng.normal(size=3000), rng.integers(2, size=3000)
    mediator = 0.6 * action + covariate + rng.normal(size=3000)
    outcome = 0.2 * action + mediator + 2 * covariate + rng.normal(size=3000)
    result = mediate(pd.DataFrame({"C": covariate, "X": action, "M": mediator, "Y": outcome}), randomized=True, **PATHS)
    assert result.natural_direct == approx(0.2, abs=0.12) and result.adjusted_for == ("C",)


def test_mediate_unstated_role_spans_both_readings():
    result = mediate(simulate_mediated_log("continuous", 2000)[0], **PATHS)
    assert result.total_bounds[0] == approx(0.8, abs=0.2) and result.total_bounds[1] > 2
    assert result.unsettled == (("C", "X"),)
