import pickle
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.utils import estimator_checks

from defendotron import Defendotron, DefendotronError, load
from tests.brute_force import compute_exact_expectation, enumerate_assignments, random_network


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    age, ad = rng.integers(2, size=(2, 6000))
    return pd.DataFrame({"Age": age, "Ad": ad, "Y": (rng.random(6000) < np.where(age == ad, 0.8, 0.2)).astype(int)})


@pytest.mark.parametrize("seed", range(10))
def test_most_likely_consumer_marginalizes_decisions(seed):
    network = random_network(seed)
    totals = Counter()
    for assignment, probability in enumerate_assignments(network):
        if assignment["E"] == 1:
            totals[tuple(str(assignment[name]) for name in "ADF")] += probability
    bot = Defendotron(network, decisions=["B", "C"], utility="F")
    assert bot.most_likely_consumer({"E": 1}) == dict(zip("ADF", max(totals, key=totals.get), strict=True))
    assert bot.eu({"C": 1, "B": 0}, {"A": 1}) == approx(
        compute_exact_expectation(network, lambda assignment: assignment["F"], {"A": 1}, {"B": 0, "C": 1})
    )


def test_most_likely_consumer_distinguishes_equal_cpts():
    rows = [(a, b, c, 0, [9, 1][a != b] * [9, 1][a != c] * [2, 3][a]) for a in (0, 1) for b in (0, 1) for c in (0, 1)]
    frame = pd.DataFrame([*rows, *((a, b, c, 1, n) for a, b, c, _, n in rows)], columns=[*"ABCDn"])
    bot = Defendotron(frame, "D", "B", count="n", graph="B <- A -> C; D")
    assert bot.most_likely_consumer() == {"A": "1", "B": "1", "C": "1"}


def test_vpi_accepts_sets_and_is_zero_for_evidence():
    bot = Defendotron("adbot", decisions=["Ad1", "Ad2"], utility={"S": {0: 0, 1: 1776, 2: 500}})
    assert bot.vpi("P") == 0
    assert bot.vpi(["P", "T"]) > bot.vpi("T") + 1
    assert bot.vpi("A", {"A": 1}) == 0
    with pytest.raises(DefendotronError, match="omits Ad2"):
        bot.eu({"Ad1": 1})


def test_meu_and_eu_raise_with_bounds_if_not_identified():
    frame = pd.DataFrame([(0, 0, 40), (0, 1, 10), (1, 0, 20), (1, 1, 30)], columns=[*"DYn"])
    bot = Defendotron(frame, "D", "Y", count="n", graph="D -> Y; D <-> Y")
    with pytest.raises(DefendotronError, match=r"0\.3 to 0\.8"):
        bot.meu()
    with pytest.raises(DefendotronError, match=r"0\.1 to 0\.6"):
        pickle.loads(pickle.dumps(bot)).eu({"D": 0})


def test_clone_keeps_options_and_pickle_keeps_fit(log):
    bot = clone(Defendotron(decisions=["Ad"], utility="Y", before="Age", prior=1))
    assert (bot.get_params()["before"], bot.get_params()["prior"]) == ("Age", 1)
    with pytest.raises(NotFittedError):
        bot.predict(log)
    fitted = pickle.loads(pickle.dumps(bot.fit(log[["Age", "Ad"]], log["Y"])))
    actions = fitted.predict(pd.DataFrame({"Age": [1, 0], "Y": [0, 0]}, index=["x", "y"]))
    assert actions["Ad"].to_dict() == {"x": "1", "y": "0"}
    assert fitted.predict(log.iloc[:0]).shape == (0, 1)


def test_grid_search_prefers_graph_with_effect_modifier(log):
    graphs = ["Ad -> Y; Age", "Ad -> Y <- Age"]
    search = GridSearchCV(Defendotron(decisions="Ad", utility="Y"), {"graph": graphs}, cv=3).fit(log)
    assert search.cv_results_["mean_test_score"] == approx([0.5, 0.8], abs=0.03)


def test_init_without_source_only_stores_parameters():
    estimator = Defendotron(decisions="Ad", utility="Y", before="Age")
    for check in (
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_estimator_cloneable,
    ):
        check("Defendotron", estimator)
    misspelt = clone(Defendotron(decisions="Ad", utility="Y", befor="Age"))
    with pytest.raises(DefendotronError, match='no option "befor"'):
        misspelt.fit("audience")


def test_predict_uses_named_index_and_reports_absent_columns(log):
    bot = Defendotron(decisions="Ad", utility="Y", before="Age,Day").fit(log.assign(Day=np.arange(len(log)) % 2))
    records = pd.DataFrame({"Age": [1, 0], "Day": 0})
    assert bot.predict(records.set_index("Age"))["Ad"].to_dict() == {1: "1", 0: "0"}
    with pytest.raises(DefendotronError, match='no column "Age", but have "Ages"'):
        bot.predict(records.rename(columns={"Age": "Ages"}))
    with pytest.raises(DefendotronError, match="none of the pre-decision variables"):
        bot.predict(pd.DataFrame({"Other": [1]}))
    with pytest.warns(UserWarning, match="lacks Day"):
        bot.predict(records[["Age"]])


@pytest.mark.parametrize(("column", "utility"), [("Age", "Y"), ("Ad", "Y"), ("Y", "Y"), ("Y", "Y: 0=0, 1=1, 2=2")])
def test_score_rare_level_is_finite(log, column, utility):
    log = log.copy()
    log.loc[0, column] = 2
    estimator = Defendotron(decisions="Ad", utility=utility, before="Age")
    assert cross_val_score(estimator, log, cv=2, error_score="raise") == approx([0.8, 0.8], abs=0.03)


def test_marginals_is_mapping():
    marginals = load("sevh").marginals()
    assert isinstance(marginals, Mapping) and marginals == dict(marginals) == marginals.distributions
    assert len(marginals) == 4 and "X" not in marginals
