"""A table of records is read with the units, the states and the reading options of its source."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pytest import approx

from defendotron import DefendotronError, assign, decide, effect, learn

PROBLEM = {"decision": "Offer", "utility": "Sale", "folds": 0}
GRAPH = "X -> Sale <- Offer"


def build_log(labels):
    """Offer B sells for the upper half of `labels`, and offer A for the lower half."""
    rows = [
        (label, offer, sale, 90 if sale == ((offer == "B") == (index >= len(labels) / 2)) else 10)
        for index, label in enumerate(labels)
        for offer in "AB"
        for sale in (0, 1)
    ]
    return pd.DataFrame(rows, columns=["X", "Offer", "Sale", "n"])


def assign_values(log, records, **options):
    records = pd.DataFrame({"X": records}) if isinstance(records, list) else records
    return assign(log, records, count="n", graph=GRAPH, **PROBLEM, **options)


def write_workbook(path, values, number_format):
    workbook = openpyxl.Workbook()
    for value in ["X", *values]:
        workbook.active.append([value])
        workbook.active.cell(workbook.active.max_row, 1).number_format = number_format
    workbook.save(path)
    return path


@pytest.mark.parametrize("level_count", [4, 40])
def test_assign_percentages_have_one_scale(level_count, tmp_path):
    percentages = np.linspace(2, 41, level_count)
    log, chosen = build_log([f"{value:g}%" for value in percentages]), percentages[[0, -1, 1, -2]]
    for records in (
        [f"{value:.1f} %" for value in chosen],
        write_workbook(tmp_path / "scaled.xlsx", chosen / 100, "0.0%"),
        write_workbook(tmp_path / "literal.xlsx", chosen, '0"%"'),
    ):
        assert assign_values(log, records).frame["best_Offer"].tolist() == list("ABAB")


def test_assign_workbook_percentages_round_trip(tmp_path):
    fractions = np.random.default_rng(0).random(20).round(4).tolist()
    records = write_workbook(tmp_path / "records.xlsx", fractions, "0.00%")
    assign("audience", records, decision="Ad", utility="Click: no=0, yes=10", out=tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"][1:]
    assert [cell.value for cell in cells] == fractions and all("%" in cell.number_format for cell in cells)


@pytest.mark.parametrize("estimator", ["network", "aipw"])
@pytest.mark.parametrize(
    ("unit", "cell", "message"), [(" kg", "30 lb", "lb.*kg"), ("%", 0.25, "0.25% or 25%"), ("", "25%", "no % sign")]
)
def test_assign_other_unit_raises(unit, cell, message, estimator):
    with pytest.raises(DefendotronError, match=message):
        assign_values(build_log([f"{value}{unit}" for value in range(40)]), [cell], estimator=estimator)


def test_assign_saved_model_keeps_unit(tmp_path):
    learn(
        build_log([f"{value} kg" for value in range(40)]),
        count="n",
        require="X -> Sale; Offer -> Sale",
        tiers="X < Offer < Sale",
        save=tmp_path / "model.json",
    )
    with pytest.raises(DefendotronError, match=r"lb.*kg"):
        assign(tmp_path / "model.json", pd.DataFrame({"X": ["30 lb"]}), **PROBLEM)


@pytest.mark.parametrize("estimator", ["network", "aipw"])
@pytest.mark.parametrize(
    ("labels", "records"),
    [
        ([0, 1, 2, 3], [0, 6]),
        (["none", "1", "2", "3"], ["none", "6"]),
        (["2.1", "2.2", "2.9", "2.10"], ["2.1", "2.10"]),
        (["01", "02", "03", "04"], ["01", "4"]),
        (["2024-01-01", "2024-01-02", "2024-01-03", "2024-01-04"], ["2023-12-01", "2024-04-02"]),
    ],
)
def test_assign_unseen_count_or_date_takes_nearest_state(labels, records, estimator):
    assert assign_values(build_log(labels), records, estimator=estimator).frame["best_Offer"].tolist() == ["A", "B"]


@pytest.mark.parametrize(("labels", "cell"), [([0, 1], 2), ([0, 1, 2, 3], -99), (["a", "b"], "none")])
def test_assign_unknown_code_raises(labels, cell):
    with pytest.raises(DefendotronError, match="takes the states"):
        assign_values(build_log(labels), [cell], estimator="network")


def test_assign_fraction_among_percentage_states_raises():
    with pytest.raises(DefendotronError, match=r"0\.4% or 40%"):
        assign_values(build_log(["1%", "2.5%", "20%", "40%"]), [0.4])


def test_assign_missing_token_is_marginalized():
    assert assign_values(build_log(["a", "b"]), ["NA", "", "b"]).frame["eu"].tolist() == approx([0.5, 0.5, 0.9])


def test_assign_options_reach_file_that_accepts_them(tmp_path):
    build_log(["a", "b"]).to_csv(tmp_path / "log.csv", index=False)
    with pd.ExcelWriter(tmp_path / "records.xlsx") as workbook:
        for sheet, value in (("May", "a"), ("June", "b")):
            pd.DataFrame({"Name": ["p", "q"], "X": value}).to_excel(workbook, sheet_name=sheet, index=False)
    result = assign_values(tmp_path / "log.csv", tmp_path / "records.xlsx", sheet="June", encoding="utf-8")
    assert result.shares == {"Offer=B": 1}


def test_effect_each_accepts_reading_options(tmp_path):
    (tmp_path / "units.csv").write_text("X;Z;Y\n1;2;1,500\n")
    keywords = {"each": tmp_path / "units.csv", "treatment": "X", "treated": 3, "control": 1, "outcome": "Y"}
    with pytest.raises(DefendotronError, match="decimal"):
        effect("afterschool", **keywords)
    assert effect("afterschool", **keywords, decimal=",", separator=";").control == approx(1.5)


@pytest.mark.parametrize("estimator", ["network", "aipw"])
def test_decide_result_omits_cells_of_unused_columns(estimator):
    log = build_log(["a", "b"])
    log = pd.concat(log.assign(Token="secret-1", Memo=memo) for memo in ("secret-2", "SECRET-2", "other"))
    result = decide(log, count="n", decision="Offer", utility="Sale", after="Memo", estimator=estimator, resamples=0)
    assert "secret" not in f"{result}{result.to_dict()}".lower()


def test_assign_point_is_ambiguous_if_log_has_decimal_comma(tmp_path):
    build_log(np.linspace(100.5, 2050.5, 40)).to_csv(tmp_path / "log.csv", sep=";", decimal=",", index=False)
    (tmp_path / "records.csv").write_text("X\n1.900\n200\n")
    with pytest.raises(DefendotronError, match="decimal"):
        assign_values(tmp_path / "log.csv", tmp_path / "records.csv")
    assert assign_values(tmp_path / "log.csv", tmp_path / "records.csv", decimal=",").frame["best_Offer"].tolist() == [
        "B",
        "A",
    ]
