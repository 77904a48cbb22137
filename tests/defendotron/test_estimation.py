"""The AIPW estimator behind every causal question on a table, against the truth of simulations."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy.special import expit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import simulated_logs
from benchmarks.calibration import measure_scenario
from defendotron import Defendotron, DefendotronError, ask, assign, decide, effect, gather, load, report, show
from structure.effects import cross_fitting, folds

PROBLEM = {"decision": "Offer", "utility": "Spend"}
CONTRAST = {"treatment": "Offer", "outcome": "Spend"}
GRAPH = "Income -> Offer -> Spend; Income -> Spend; Age -> Spend"
TRUE_EFFECT = -1.0


def draw_log(row_count=3000, seed=0):
    """Income confounds, so the offer looks good. Its true effect is -1 + 2 * Age, with a mean of -1."""
    rng = np.random.default_rng(seed)
    income, age = rng.normal(size=(2, row_count))
    offer = rng.binomial(1, expit(1.2 * income))
    spend = 10 + 8 * income + offer * (TRUE_EFFECT + 2 * age) + rng.normal(0, 2, row_count)
    return pd.DataFrame({"Income": income, "Age": age, "Offer": offer, "Spend": spend})


def build_counts(columns, compute_count, *levels):
    rows = [(*states, compute_count(*states)) for states in np.ndindex(*levels)]
    return pd.DataFrame(rows, columns=[*columns, "n"])


def get_probability(rate, state):
    return rate if state else 1 - rate


def get_contrast(decision):
    utilities = {option.action["Offer"]: option.eu for option in decision.options}
    return utilities["1"] - utilities["0"]


def assert_covers(result, expected, max_width):
    lower, upper = result.interval
    margin = (upper - lower) / 4
    assert lower - margin < expected < upper + margin and upper - lower < max_width


@pytest.fixture(scope="module")
def log():
    return draw_log()


@pytest.mark.parametrize("roles", [{"before": "Income,Age"}, {"covariates": "Income,Age"}, {"graph": GRAPH}])
def test_commands_continuous_confounder_share_one_estimate(log, roles, tmp_path):
    decision, expected = decide(log, **PROBLEM, **roles), effect(log, **CONTRAST, **roles)
    model = load(log, **roles)
    means = [ask(model, f"E[Spend | do(Offer={level})]").value for level in (0, 1)]
    bot = Defendotron(model, "Offer", "Spend")
    page = report(model, **PROBLEM, out=tmp_path / "report.html")
    contrasts = [get_contrast(decision), means[1] - means[0], bot.eu("Offer=1") - bot.eu("Offer=0"), get_contrast(page)]
    assert contrasts == approx([expected.value] * 4)
    assert (decision.action, decision.estimator, decision.adjusted_for) == ({"Offer": "0"}, "aipw", ("Age", "Income"))
    assert gather(model, **PROBLEM, cost="Age=0.1").vpi["Age"] == approx(decision.vpi["Age"]) == bot.vpi("Age")
    assert_covers(expected, TRUE_EFFECT, 0.6)


def test_decide_network_estimator_keeps_the_confounding_within_bins(log):
    result = decide(log, **PROBLEM, graph=GRAPH, estimator="network")
    assert result.estimator == "network" and get_contrast(result) > TRUE_EFFECT + 0.5
    assert effect(log, **CONTRAST, graph=GRAPH, estimator="network").value == approx(get_contrast(result))


def test_decide_shuffled_rows_and_columns_give_the_same_result(log):
    shuffled = log.sample(frac=1, random_state=1)[["Spend", "Age", "Offer", "Income"]]
    first, second = (decide(table, **PROBLEM, before="Income,Age") for table in (log, shuffled))
    assert (first.options, first.vpi) == (second.options, second.vpi)


def test_decide_covariates_reads_no_other_column(log):
    broken = log.assign(Note=["twelve", *map(str, range(len(log) - 1))])
    assert decide(broken, **PROBLEM, covariates="Income").meu == decide(log, **PROBLEM, covariates="Income").meu


def test_decide_summed_utilities_add_their_effects(log):
    table = log.assign(Returns=np.random.default_rng(1).binomial(1, 0.1 + 0.2 * log.Offer))
    model = load(table, before="Income,Age")
    result = decide(model, decision="Offer", utility=["Spend", "Returns: 0=0, 1=-5", "Offer: 0=0, 1=3"])
    returns = effect(load(table, before="Income,Age", after="Spend"), treatment="Offer", outcome="Returns=1").value
    spend = effect(load(table, before="Income,Age", after="Returns"), **CONTRAST).value
    assert get_contrast(result) == approx(spend - 5 * returns + 3, abs=1e-3)


def test_decide_two_decisions_finds_the_best_pair():
    rng = np.random.default_rng(0)
    z = rng.normal(size=4000)
    a, b = rng.binomial(1, expit(z)), rng.binomial(1, expit(-z))
    table = pd.DataFrame({"Z": z, "A": a, "B": b, "Y": 5 * z + b - 0.5 * a * b - a + rng.normal(size=4000)})
    result = decide(table, decision="A,B", utility="Y", before="Z")
    expected = {("0", "1"): 1, ("0", "0"): 0, ("1", "1"): -0.5, ("1", "0"): -1}
    assert {tuple(o.action.values()): o.eu - 5 * z.mean() for o in result.options} == approx(expected, abs=0.15)


@pytest.mark.parametrize(("age", "action"), [(-1, "0"), (1.5, "1")])
def test_decide_continuous_evidence_uses_its_value(log, age, action):
    result = decide(log, **PROBLEM, before="Income,Age", given={"Age": age})
    assert result.action == {"Offer": action} and get_contrast(result) == approx(TRUE_EFFECT + 2 * age, abs=0.9)


def test_decide_vpi_matches_the_true_gain_and_noise_has_none(log):
    noise = {f"Noise{index}": np.random.default_rng(index + 1).normal(size=len(log)) for index in range(5)}
    result = decide(log.assign(**noise), **PROBLEM, before=["Income", "Age", *noise])
    lower, upper = result.vpi_intervals["Age"]
    assert lower < np.maximum(TRUE_EFFECT + 2 * log.Age, 0).mean() < upper < 0.7
    assert all(result.vpi[name] == 0 or name in result.vpi_within_noise for name in noise)


def test_decide_small_interaction_has_a_value_of_information():
    def count(segment, ad, click):
        return round(30_000 * get_probability(0.03 + 0.005 * (segment == ad), click))

    table = build_counts(["Segment", "Ad", "Click"], count, 2, 2, 2)
    result = decide(table, count="n", before="Segment", decision="Ad", utility="Click: 0=0, 1=1000")
    assert result.estimator == "aipw" and result.vpi["Segment"] == approx(2.5, abs=0.01)


def test_decide_direct_effect_beside_a_mediator_is_kept():
    def count(offer, visit, sale):
        return round(
            4_000 * get_probability(0.3 + 0.2 * offer, visit) * get_probability(0.2 + 0.2 * visit + 0.04 * offer, sale)
        )

    table = build_counts(["Offer", "Visit", "Sale"], count, 2, 2, 2)
    options = {"count": "n", "tiers": "Offer < Visit < Sale", "decision": "Offer", "utility": "Sale"}
    assert get_contrast(decide(table, **options)) == approx(0.08, abs=1e-3)
    assert get_contrast(decide(table, **options, estimator="network")) < 0.05


def test_decide_correct_network_answers_with_the_scores_interval():
    options = {"decision": "Ad1,Ad2", "utility": "S: 0=0, 1=1776, 2=500"}
    chosen, scored = decide("adbot", **options), decide("adbot", **options, estimator="aipw")
    assert (chosen.estimator, chosen.meu) == ("network", decide("adbot", **options, estimator="network").meu)
    assert chosen.options[0].interval[0] <= scored.options[0].interval[0]
    assert chosen.options[0].interval[1] >= scored.options[0].interval[1]


def test_assign_follows_the_true_effect_and_reports_the_held_out_gain(log):
    records = pd.DataFrame({"Age": [-1, 0, 1, 9, None]})
    result = assign(log, records, **PROBLEM, before="Income,Age")
    assert list(result.frame.best_Offer) == ["0", "0", "1", "1", "0"]
    assert result.frame.eu[:3].tolist() == approx(10 + 8 * log.Income.mean() + np.array([0, 0, 1]), abs=1)
    lower, upper = result.held_out_gain.interval
    assert result.gain == result.held_out_gain.value and lower < np.maximum(TRUE_EFFECT + 2 * log.Age, 0).mean() < upper


def test_defendotron_score_and_pickle_keep_the_policy(log):
    bot, other = Defendotron(decisions="Offer", utility="Spend", before="Income,Age").fit(log), draw_log(seed=1)
    expected = (10 + 8 * other.Income + np.maximum(TRUE_EFFECT + 2 * other.Age, 0)).mean()
    assert bot.score(other) == approx(expected, abs=0.2)
    assert pickle.loads(pickle.dumps(bot)).predict(other).equals(bot.predict(other))


def test_effect_unstated_columns_span_every_mix_of_roles():
    """Adjusting for both columns and for neither understates the effect of 3, and only the mixed set finds it."""
    rng = np.random.default_rng(0)
    risk = rng.normal(size=4000)
    offer = rng.binomial(1, expit(risk))
    clicks = 2 * offer + 0.5 * risk + rng.normal(size=4000)
    table = pd.DataFrame({"Risk": risk, "Offer": offer, "Clicks": clicks})
    table["Spend"] = offer + clicks - 3 * risk + rng.normal(size=4000)
    result = effect(table, **CONTRAST)
    assert result.value is None and result.interval[0] < 3 < result.interval[1] and "after=" in str(result)
    assert_covers(effect(table, **CONTRAST, before="Risk", after="Clicks"), 3, 0.6)


def test_effect_independent_causes_of_the_action_need_no_role():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 6000))
    offer = rng.binomial(1, expit(1.2 * x.sum(axis=0)))
    table = pd.DataFrame({"A": x[0], "B": x[1], "Offer": offer, "Spend": x.sum(axis=0) - offer + rng.normal(size=6000)})
    result = effect(table, **CONTRAST)
    assert result.adjusted_for == ("A", "B") and result.value == approx(-1, abs=0.15)


@pytest.mark.parametrize("scenario", [simulated_logs.thousands_of_levels, simulated_logs.weekly_cycle])
def test_effect_unstated_shop_or_time_is_not_set_aside(scenario):
    rng = np.random.default_rng(0)
    population = scenario(rng, 10_000)
    result = effect(population.draw_log(rng), treatment="Action", treated="a1", outcome="Outcome")
    assert result.value is None and population.covariates.columns[0] in result.unsettled[0]
    assert result.interval[0] < np.diff(population.expected_outcomes).mean() < result.interval[1]


def test_effect_logged_propensity_replaces_the_confounder(log):
    probability = expit(1.2 * log.Income)
    table = log.drop(columns="Income").assign(p=np.where(log.Offer, probability, 1 - probability))
    assert_covers(effect(table, **CONTRAST, propensity="p"), TRUE_EFFECT, 3)
    with pytest.raises(DefendotronError, match="above 0 and at most 1"):
        effect(table.assign(p=100 * table.p), **CONTRAST, propensity="p")


def test_effect_randomized_ignores_later_columns_and_is_checked(log):
    rng = np.random.default_rng(0)
    offer = rng.integers(2, size=2000)
    visits = rng.poisson(1 + 2 * offer)
    trial = pd.DataFrame({"Offer": offer, "Visits": visits, "Spend": visits + rng.normal(size=2000)})
    assert effect(trial, **CONTRAST, randomized=True).value == approx(trial.groupby("Offer").Spend.mean().diff()[1])
    with pytest.raises(DefendotronError, match="Income decisively predicts"):
        effect(log, **CONTRAST, randomized=True, before="Income,Age")


def test_effect_blanks_that_hide_a_confounder_ask_for_their_meaning(log):
    table = log.assign(Income=log.Income.mask(log.index % 4 == 0))
    with pytest.raises(DefendotronError, match='blank="Income=unknown"'):
        effect(table, **CONTRAST, before="Income,Age")
    assert_covers(effect(table, **CONTRAST, before="Income,Age", blank="Income=unknown"), TRUE_EFFECT, 0.8)


def test_effect_blanks_that_the_policy_saw_are_a_level():
    rng = np.random.default_rng(0)
    income = np.where(rng.random(3000) < 0.25, np.nan, rng.normal(size=3000))
    recorded = np.nan_to_num(income, nan=-1.5)
    offer = rng.binomial(1, expit(recorded))
    table = pd.DataFrame({"Income": income, "Offer": offer, "Spend": 4 * recorded - offer + rng.normal(size=3000)})
    result = effect(table, **CONTRAST, before="Income")
    assert result.rows == 3000 and result.value == approx(-1, abs=0.15)


def test_effect_deterministic_rule_bounds_only_its_share(log):
    rng = np.random.default_rng(1)
    offer = rng.integers(2, size=len(log)) * (log.Age > -0.85)
    table = pd.DataFrame({"Age": log.Age, "Offer": offer, "Spend": rng.binomial(1, 0.3 + 0.2 * offer)})
    lower, upper = effect(table, **CONTRAST, before="Age").bounds
    assert lower < 0.2 < upper and upper - lower == approx((log.Age <= -0.85).mean(), abs=0.03)


@pytest.mark.parametrize(
    "learners",
    [
        {"outcome_model": LinearRegression(), "propensity_model": LogisticRegression()},
        {"outcome_model": make_pipeline(StandardScaler(), LinearRegression())},
        {"propensity_model": RandomForestClassifier(10, min_samples_leaf=100)},
    ],
)
def test_effect_user_learners_replace_the_default(log, learners):
    result = effect(log, **CONTRAST, covariates="Income,Age", **learners)
    assert result.value != effect(log, **CONTRAST, covariates="Income,Age").value
    assert_covers(result, TRUE_EFFECT, 0.6)


def test_effect_bounded_training_sample_scores_every_row(monkeypatch):
    table = draw_log(20_000)
    expected = effect(table, **CONTRAST, covariates="Income,Age")
    monkeypatch.setattr(cross_fitting, "MAX_TRAINING_ROWS", 4_000)
    monkeypatch.setattr(folds, "BATCH_SIZE", 3_000)
    result = effect(table, **CONTRAST, covariates="Income,Age")
    assert result.value != expected.value and result.value == approx(expected.value, abs=expected.standard_error)
    assert result.standard_error == approx(expected.standard_error, rel=0.1)


def test_effect_dask_cluster_scores_the_same_batches(log, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(folds, "BATCH_SIZE", 1_000)
    expected = effect(log, **CONTRAST, covariates="Income,Age")
    options = {"processes": False, "n_workers": 2, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with distributed.get_task_stream(client) as stream:
            result = effect(log, **CONTRAST, covariates="Income,Age", scheduler=client)
        assert sum("call" in str(task["key"]) for task in stream.data) >= 6
    assert result.value == approx(expected.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": "Income,Offer"}, "covariates= names the variables that precede Offer"),
        ({"covariates": "Income,Spend"}, "Spend is the outcome"),
        ({"before": "Age", "after": "Age"}, "Age cannot be named in after="),
        ({"covariates": "Income", "graph": GRAPH}, "Pass one"),
        ({"randomized": True, "propensity": "Age"}, "Pass one"),
        ({"covariates": "Incom"}, 'Did you mean "Income"'),
        ({"estimator": "forest"}, "There is no estimator"),
        ({"covariates": "Income", "propensity_model": LinearRegression()}, "predict_proba"),
        ({"graph": "Offer -> Spend; Offer <-> Spend", "estimator": "aipw"}, "cannot answer"),
    ],
)
def test_decide_conflicting_roles_name_the_cause(log, options, message):
    with pytest.raises(DefendotronError, match=message):
        decide(log, **PROBLEM, **options)


def test_decide_saved_network_with_a_binned_confounder_asks_for_the_table(log, tmp_path):
    show(log, graph=GRAPH, save=tmp_path / "model.json")
    with pytest.raises(DefendotronError, match=r"adjust for Income in bins.*Ask the table"):
        decide(tmp_path / "model.json", **PROBLEM)
    assert decide(tmp_path / "model.json", **PROBLEM, estimator="network").estimator == "network"


def test_ask_observational_query_agrees_with_the_table(log):
    assert ask(log, "P(Age>=1.1)").value == approx((log.Age >= 1.1).mean())
    assert ask(log, "E[Spend | Offer=1, Age<0.3]").value == approx(log.query("Offer == 1 and Age < 0.3").Spend.mean())
    assert ask(log.assign(Y=log.Age**2), "E[Y | Age=1.2]").value == approx(1.44, abs=0.05)
    table = build_counts(["Ad", "Click"], lambda ad, click: 5000 * get_probability(0.02 + 0.004 * ad, click), 2, 2)
    assert ask(table, "P(Click=1 | Ad=1)", count="n").value == approx(0.024)


def test_ask_interventional_distribution_adds_up_to_one(log):
    result = ask(log.assign(Tier=np.digitize(log.Spend, [5, 15])), "P(Tier | do(Offer=0))", covariates="Income,Age")
    untreated = 10 + 8 * log.Income + np.random.default_rng(1).normal(0, 2, len(log))
    expected = np.bincount(np.digitize(untreated, [5, 15])) / len(log)
    assert list(result.distribution.values()) == approx(expected, abs=0.03)
    assert sum(result.distribution.values()) == approx(1)


def test_calibration_quick_subset_meets_the_targets(monkeypatch):
    monkeypatch.setattr("benchmarks.calibration.POPULATION_ROW_COUNT", 100_000)
    sizes = {
        simulated_logs.small_sample: 200,
        simulated_logs.weak_overlap: 2_000,
        simulated_logs.step_effects: 4_000,
        simulated_logs.integer_codes: 6_000,
    }
    results = pd.DataFrame(measure_scenario(scenario, size, "before", 4) for scenario, size in sizes.items())
    assert results.coverage.mean() >= 0.85 and results.width.max() < 1.5 and results.regret.mean() < 0.15
    assert not results["confident errors"].any() and not results.refusals.any() and results["values"].all()


def test_effect_column_after_the_outcome_keeps_the_truth_in_range(log):
    rng = np.random.default_rng(1)
    result = effect(
        log.drop(columns="Age").assign(Rating=log.Spend + 4 * log.Offer + rng.normal(size=len(log))), **CONTRAST
    )
    assert result.value is None and result.interval[0] < TRUE_EFFECT < result.interval[1]


def test_effect_confounder_with_four_rows_for_each_level_is_unbiased():
    rng = np.random.default_rng(0)
    shop = rng.integers(2000, size=8000)
    quality = rng.normal(size=2000)[shop]
    offer = 1 * (quality + rng.normal(size=8000) > 0)
    table = {
        "Shop": np.char.add("s", shop.astype(str)),
        "Offer": offer,
        "Spend": offer - 6 * quality + rng.normal(size=8000),
    }
    assert_covers(effect(table, **CONTRAST, covariates="Shop"), 1, 0.2)


def test_effect_threshold_that_withholds_the_action_gives_bounds(log):
    table = log[(log.Age < 1.1) | (log.Offer == 0)]
    result = effect(table, **CONTRAST, covariates="Income,Age")
    assert result.value is None and "Nobody has Offer=1" in str(result)


def test_effect_on_rare_treated_is_a_value_with_their_observed_mean():
    rng = np.random.default_rng(0)
    score = rng.normal(size=12_000)
    is_treated = rng.random(len(score)) < 1 / (1 + np.exp(6.5 - 2.5 * score))
    frame = pd.DataFrame(
        {"Score": score, "T": 1 * is_treated, "Y": score + 2 * is_treated + rng.normal(size=len(score))}
    )
    result = effect(frame, treatment="T", outcome="Y", on="treated", covariates="Score")
    assert result.treated == approx(frame.Y[is_treated].mean())
    assert result.value is not None and result.interval[0] < 2 < result.interval[1]


def test_effect_repeated_continuous_rows_are_not_new_evidence(log):
    once, repeated = (
        effect(log.head(400).assign(n=n), **CONTRAST, covariates="Income,Age", count="n") for n in (1, 20)
    )
    assert (repeated.value, *repeated.interval) == approx((once.value, *once.interval))


def test_effect_probability_of_treatment_as_propensity_is_refused(log):
    with pytest.raises(DefendotronError, match="p does not fit the log"):
        effect(log.assign(p=expit(1.2 * log.Income)), **CONTRAST, propensity="p")


def test_effect_unstated_evidence_that_the_action_predicts_is_refused(log):
    with pytest.raises(DefendotronError, match='pass before="Opened"'):
        effect(log.assign(Opened=log.Offer * (log.index % 2)), **CONTRAST, before="Income,Age", given="Opened=0")


def test_decide_column_between_two_decisions_asks_for_the_order(log):
    rng = np.random.default_rng(1)
    visits = log.Offer + rng.normal(size=len(log))
    table = log.assign(Visits=visits, Call=rng.binomial(1, expit(visits)), Spend=log.Spend + 3 * visits)
    with pytest.raises(DefendotronError, match="Offer < Visits < Call"):
        decide(table, decision="Offer,Call", utility="Spend", before="Income,Age")


def test_decide_binned_front_door_is_refused(log):
    table = log.assign(Visits=log.Offer + log.Age)
    with pytest.raises(DefendotronError, match="through Visits in bins"):
        decide(table, **PROBLEM, graph="Offer -> Visits -> Spend; Offer <-> Spend")


def test_decide_constant_decision_has_one_option(log):
    assert len(decide(log.assign(Offer=1), **PROBLEM, graph="Offer -> Spend").options) == 1


def test_assign_rare_action_is_given_to_nobody(log):
    table = log.assign(Offer=log.Offer.mask(log.index < 3, 2))
    assert set(assign(table, log, **PROBLEM, covariates="Income,Age").shares) == {"Offer=0", "Offer=1"}


def test_assign_new_level_among_many_is_marked(log):
    table = log.assign(Shop=[f"s{index % 50}" for index in log.index])
    result = assign(table, {"Shop": ["new", "s1"], "Age": [2, -2]}, **PROBLEM, covariates="Income,Age,Shop")
    assert (list(result.frame.best_Offer), result.unseen) == (["1", "0"], 1)
