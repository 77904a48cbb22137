import json

import pandas as pd
import pytest
from pytest import approx

from defendotron import DefendotronError, ask, load, show, simulate


def ask_sevh(question):
    return ask("sevh", question).value


def test_show_counts_free_parameters():
    assert (show("sevh").parameters, show("sevh").joint_parameters) == (1 + 2 + 2 + 4, 2**4 - 1)


def test_ask_child_given_parent_matches_cpt():
    assert (ask_sevh("P(E=1 | S=1)"), ask_sevh("P(E=1 | S=0)")) == approx((0.8, 0.4))


def test_ask_evidence_updates_parent_and_intervention_does_not():
    assert ask_sevh("P(S=1 | V=1)") == approx(0.7 * 0.7 / (0.7 * 0.7 + 0.3 * 0.2))
    assert ask_sevh("P(S=1 | do(V=1))") == approx(0.7)


def test_ask_conditioning_on_common_cause_blocks_fork():
    assert ask_sevh("P(E=1 | V=1)") > ask_sevh("P(E=1)") + 0.05
    assert ask_sevh("P(E=1 | S=1, V=1)") == approx(0.8)


def test_ask_conditioning_on_collider_explains_away():
    assert ask_sevh("P(V=1 | H=1, E=1)") == approx(0.416 * 0.6 / (0.416 * 0.6 + 0.264 * 0.1))
    assert ask_sevh("P(V=1 | H=1, E=1)") > ask_sevh("P(V=1 | H=1)")


def test_ask_do_query_matches_truncated_factorization():
    assert (ask_sevh("P(H=1 | do(V=1), S=0)"), ask_sevh("P(H=1 | do(V=1), S=1)")) == approx((0.72, 0.64))
    assert ask_sevh("P(H=1 | do(V=1))") == approx(0.3 * 0.72 + 0.7 * 0.64)
    assert ask_sevh("P(H=1 | do(V=0))") == approx(0.164)
    assert (ask_sevh("P(H=1 | V=1)"), ask_sevh("P(H=1 | V=0)")) == approx((0.649, 0.183), abs=5e-4)
    assert ask_sevh("P(H=1 | V=1)") - ask_sevh("P(H=1 | V=0)") == approx(0.466, abs=5e-4)


def test_ask_combines_intervention_and_evidence():
    assert ask_sevh("P(H=1 | do(E=1), S=1)") == approx(0.7 * 0.6 + 0.3 * 0.1)


def test_ask_confounding_reverses_association():
    observational, interventional = (
        [ask("sprinkler", f"P(Grass=wet | {template.format(state)})").value for state in ("on", "off")]
        for template in ("Sprinkler={}", "do(Sprinkler={})")
    )
    assert observational == approx([0.9 * 0.6 + 0.1 * 0.95, 0.1 * 0.05 + 0.9 * 0.8])
    assert interventional == approx([(0.6 + 0.95) / 2, (0.05 + 0.8) / 2])


def test_ask_target_may_be_evidence_or_intervention():
    assert ask("sevh", "P(V | do(V=1))").distribution == {"0": 0, "1": 1}
    assert ask("sevh", "P(V, S=1 | V=1)").distribution == approx({"0": 0, "1": 0.49 / 0.55})


def test_ask_explain_lists_enumeration_steps():
    text = str(ask("sevh", "P(S=1 | V=1)", method="enumerate", explain=True))
    for part in ["1. Label", "2. Numerator", "0.7 × 0.7", "P(evidence) = 0.06 + 0.49 = 0.55", "0.49 / 0.55 = 0.8909"]:
        assert part in text


def test_ask_explain_shows_truncated_factorization():
    assert "\n  P(S) P(E | S) P(H | E, V)\n" in str(ask("sevh", "P(H=1 | do(V=1))", explain=True))


def test_ask_learned_graph_gives_bounds_over_equivalence_class():
    result = ask("adbot", "P(H=1 | do(A=1))", columns="A, H")
    assert result.value == approx(0.69455, abs=1e-4)
    result = ask("adbot", "P(I=1 | do(A=1))", columns="A, H, I")
    assert result.bounds == approx((ask("adbot", "P(I=1)").value, ask("adbot", "P(I=1 | A=1)").value), abs=1e-4)
    assert result.unsettled == (("A", "H"),)


def test_ask_unobserved_evidence_is_not_reported_as_impossible():
    frame = pd.DataFrame({"A": [0, 0, 1], "B": [0, 1, 1], "C": [0, 1, 1]})
    with pytest.raises(DefendotronError, match=r"never occurs in the data.*fewer variables"):
        ask(frame, "P(C=1 | A=1, B=0)", graph="A -> B; A -> C")
    assert ask(frame, "P(C=1 | A=1, B=0)", graph="A -> B; A -> C", prior=1).value == approx(2 / 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ask", "audience", "P(Click=yes | Age=0)"], 'Age has no state "0". Its states are young and old.'),
        (["ask", "audience", "P(click=yes)"], 'Did you mean "Click"?'),
        (["ask", "audience", "E[Click]"], "no expectation"),
        (["ask", "sevh", "P(H=1 | V)"], "needs a state"),
        (["ask", "sevh", "P(H=1 | V=0, do(V=1))"], "impossible"),
        (["ask", "sevh", "P(H=1 | V=0, V=1)"], "impossible"),
        (["ask", "sevh", "P(H=1)", "--method", "magic"], "weighting"),
        (["ask", "sevh", "P(H=1)", "--samples", "-5"], "--samples"),
        (["ask", "sevh", "P(H=1)", "--graph", "V -> H"], "--graph"),
        (["ask", "sevh", "P(S=1)", "--hidden", "S"], "hidden"),
        (["ask", "sehv", "P(H=1)"], 'Did you mean "sevh"?'),
        (["ask", "nowhere.bif", "P(H=1)"], "nowhere.bif"),
        (["ask", "A -> B", "P(B=1)"], "no probabilities"),
        (["aks"], 'Did you mean "ask"?'),
    ],
)
def test_ask_command_invalid_input_exits_with_status_2(command, arguments, message):
    status, out, err = command(*arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_ask_command_json_matches_function_result(command):
    assert json.loads(command("ask", "sevh", "P(H | V=1)", "--json").out) == load("sevh").ask("P(H | V=1)").to_dict()


def test_ask_network_estimator_maps_number_to_bin():
    table = {"Age": [*range(20, 60)] * 5, "Ill": [int(age >= 30) for age in range(20, 60)] * 5}
    assert ask(table, "P(Ill=1 | Age=24)", graph="Age -> Ill", bins=2).value == 0
    result = ask(table, "P(Ill=1 | Age=24)", graph="Age -> Ill", bins=2, estimator="network")
    assert result.value == approx(0.5)
    assert 'Age=24 stands for its whole bin, "under 40".' in result.notes


def test_simulate_rejects_randomizing_continuous_variable():
    with pytest.raises(DefendotronError, match='do="X=1"'):
        simulate("afterschool", do="X")
