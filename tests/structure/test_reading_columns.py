"""Type inference: whether a column is categorical, continuous or excluded."""

import io
import tracemalloc
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError
from causal.factors.variable import Variable
from structure.io import aggregation, csv, dataframe, encode_column, parse_numeric_column, read_records
from tests.rows import count_rows, get_content, read_dataset


def read_column(cells, **options):
    """Return the dataset of a CSV file whose column A has `cells`."""
    lines = [f'"{cell}",{index % 2}\n' for index, cell in enumerate(cells)]
    return read_dataset(io.StringIO("A,B\n" + "".join(lines)), **options)


@pytest.mark.parametrize(
    ("cells", "states", "missing_count"),
    [
        (["None", "NA", "null", "yes"], ("NA", "None", "null", "yes"), 0),
        (["007", "7", "08"], ("007", "7", "08"), 0),
        (["1.0", "1", "", "10", "9"], ("1", "9", "10"), 1),
        (["1", "NA", "n/a", "0", "#DIV/0!"], ("0", "1"), 3),
        (["1.0", "1", "2+"], ("1", "2+"), 0),
        (["10%", "20%", "None"], ("10%", "20%", "None"), 0),
        (["yes", "Yes ", " YES", "yes", "no", "no.", "ｎｏ"], ("no", "yes"), 0),
        (["AA", "Aa", "aa", "aa ", "NA"], ("AA", "Aa", "aa", "NA"), 0),
        (["Coupon", "Coupon", "coupon ", "None"], ("Coupon", "None"), 0),
        (["9007199254740992", "9007199254740993"], ("9007199254740992", "9007199254740993"), 0),
        (range(12), tuple(map(str, range(12))), 0),
    ],
)
def test_read_table_categorical_column_has_expected_states(cells, states, missing_count):
    dataset = read_column(cells)
    assert (dataset.variables["A"].states, dataset.report.blank.get("A", 0)) == (states, missing_count)


def test_read_table_merged_spellings_are_reported_or_kept():
    cells = ["yes", "yes", "Yes ", "no"]
    assert read_column(cells).report.merged == {"A": {"yes": ["Yes ", "yes"]}}
    assert read_column(cells, keep_spellings=True).variables["A"].states == ("no", "yes", "Yes ")


AMOUNTS = [round(index * 617.25 - 4000, 2) for index in range(20)]


@pytest.mark.parametrize(
    "format_amount",
    [
        "{:,.2f}".format,
        "{:e}".format,
        "${:,.2f}".format,
        "{} kg".format,
        lambda amount: f"{amount:,.2f}".translate(str.maketrans(",.", ".,")),
        lambda amount: f"{amount:,.2f} €".translate(str.maketrans(",.", "\xa0,")),
        lambda amount: f"({-amount})" if amount < 0 else amount,
        lambda amount: f"{-amount}-" if amount < 0 else amount,
        lambda amount: str(amount).replace("-", "−"),
    ],
)
def test_read_table_formatted_numbers_keep_values(format_amount):
    assert sorted(read_column(map(format_amount, AMOUNTS)).continuous_columns["A"]) == approx(AMOUNTS)


@pytest.mark.parametrize("typo", ["about 12", "inf", "5k", "12 lb", "1,5"])
def test_read_table_invalid_number_raises_with_line_number(typo):
    with pytest.raises(InvalidDataError, match=f'Line 22 .* "{typo}" in A'):
        read_column([*AMOUNTS, typo, 3])


def test_read_table_typo_among_few_numbers_requires_states_option():
    cells = [0, 1] * 20 + ["l"]
    with pytest.raises(InvalidDataError, match=r'Line 42 .*states="A"'):
        read_column(cells)
    assert read_column(cells, states="A").variables["A"].states == ("0", "1", "l")


def test_read_table_excludes_identifiers_and_constants():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "row": rng.permutation(300) + 1000,
            "customer_id": rng.permutation(10**6)[:300],
            "name": [f"person {index}" for index in range(300)],
            "shop": "web",
            "remark": None,
            "salary": rng.permutation(200_000)[:300],
            "height": rng.normal(size=300),
            "store_id": rng.integers(20, size=300),
        }
    )
    dataset = read_dataset(frame)
    assert list(dataset.report.set_aside) == ["row", "customer_id", "name", "shop", "remark"]
    assert list(dataset.continuous_columns) == ["height", "salary"]
    assert len(dataset.variables["store_id"]) == 20
    assert {"row", "name", "shop"} < set(read_dataset(frame, required_columns=["row"], states="name,shop").variables)
    with pytest.raises(InvalidDataError, match=r"name is an identifier.* shop is constant.*columns="):
        read_dataset(frame[["name", "shop"]])


def test_read_table_frequency_table_equals_expanded_rows():
    counts = pd.DataFrame(
        {"Age": range(20, 60), "Town": [f"t{index // 2}" for index in range(40)], "n": np.arange(40) ** 2}
    )
    assert get_content(read_dataset(counts, count="n")) == get_content(
        read_dataset(counts.loc[counts.index.repeat(counts.n)], drop="n")
    )


def test_read_table_zero_count_row_is_ignored():
    dataset = read_dataset(io.StringIO("A,B,n\nx,0,2\ny,1,3\nz,,0\n"), count="n")
    assert (count_rows(dataset), dataset.variables["A"].states, dataset.report.blank) == (
        {("x", "0"): 2, ("y", "1"): 3},
        ("x", "y"),
        {},
    )


@pytest.mark.parametrize(
    ("cell", "message"), [("-3", '"-3" in n'), ("", "an empty cell in n"), ("many", '"many" in n')]
)
def test_read_table_invalid_count_raises(cell, message):
    with pytest.raises(InvalidDataError, match=f"Line 3 .* {message}"):
        read_dataset(io.StringIO(f"A,n\nx,2\ny,{cell}\n"), count="n")


def test_read_table_undeclared_count_column_raises():
    counts = pd.DataFrame({"A": [0, 0, 1, 1], "B": [0, 1, 0, 1], "count": [90, 10, 40, 60]})
    with pytest.raises(InvalidDataError, match='count="count"'):
        read_dataset(counts, selected_columns=["A", "B"])
    assert read_dataset(counts, drop="count").row_count == 4


def test_read_table_bins_have_equal_frequency():
    ages = np.random.default_rng(0).gamma(9, 4, 20_000)
    dataset = read_dataset({"Age": ages}, bins="Age=5")
    age = dataset.variables["Age"]
    assert age.cuts == approx(np.quantile(ages, [0.2, 0.4, 0.6, 0.8]), abs=0.15)
    assert all(cut == round(cut, 1) for cut in age.cuts)
    assert dataset.codes["Age"].tolist() == list(map(age.index, dataset.continuous_columns["Age"]))


def test_read_table_bin_edges_are_scale_equivariant():
    values = np.random.default_rng(0).normal(size=500)
    assert read_dataset({"A": values * 1e-12}).variables["A"].cuts == approx(
        np.array(read_dataset({"A": values}).variables["A"].cuts) * 1e-12, abs=1e-20
    )


def test_read_table_point_mass_gets_own_bin():
    dataset = read_dataset({"revenue": [0] * 4900 + list(np.arange(1, 101) / 4)})
    revenue = dataset.variables["revenue"]
    assert revenue.states == ("0", "over 0 to under 8.7", "8.7 to under 17", "17 and over")
    assert revenue.match_states(">", 0) == [False, True, True, True]
    assert dataset.weights @ dataset.continuous_columns["revenue"] == 5050 / 4
    assert read_dataset({"A": [5] * 900 + list(range(-50, 50))}).variables["A"].states[-2:] == ("5", "over 5")


def test_read_table_options_override_inferred_type():
    assert count_rows(read_dataset({"A": [1, 17, 18, 65, 70]}, bins={"A": [18, 65]})) == {
        ("under 18",): 2,
        ("18 to under 65",): 1,
        ("65 and over",): 2,
    }
    assert sorted(read_dataset({"A": ["$5", "$7"]}, numeric="A").continuous_columns["A"]) == [5, 7]
    assert len(read_dataset({"A": np.arange(200) / 2}, states="A").variables["A"]) == 200


def test_read_table_missing_values_are_filled_or_declared():
    frame = pd.DataFrame({"revenue": [None, None, 5, 0], "ad": ["a", None, "b", "b"]})
    with pytest.raises(InvalidDataError, match='blank="revenue=0"'):
        read_dataset(frame).check_outcomes(["revenue"])
    read_dataset(frame, blank="revenue=unknown").check_outcomes(["revenue"])
    dataset = read_dataset(frame, blank={"revenue": 0, "ad": "none"})
    assert count_rows(dataset) == {("0", "a"): 1, ("0", "none"): 1, ("5", "b"): 1, ("0", "b"): 1}
    assert (dataset.report.blank, dataset.report.filled) == ({}, {"revenue": (2, "0"), "ad": (1, "none")})
    assert read_column([*AMOUNTS, "NA", ""], blank="A=0.5").continuous_columns["A"].sum() == approx(sum(AMOUNTS) + 1)


def test_read_table_column_name_matches_other_case():
    assert list(read_dataset({"AGE ": [1, 2], "x": [1, 2], "X": [2, 1]}, selected_columns=["Age", "X"]).variables) == [
        "Age",
        "X",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "A,C"}, 'no column "C"'),
        ({"drop": "A,B"}, "No column is left"),
        ({"drop": "A", "required_columns": ["A"]}, "drop= excludes it"),
        ({"count": "B", "selected_columns": ["A", "B"]}, "cannot be a variable"),
        ({"numeric": "A", "states": "A"}, "cannot be both"),
        ({"bins": "1"}, "2 or more"),
        ({"bins": "18, 65"}, "is neither"),
        ({"bins": "A: 65, 18"}, "increasing numbers"),
        ({"blank": "A=little"}, "takes a number or unknown"),
        ({"decimal": ";"}, "decimal= must be"),
        ({"encoding": "runes"}, "no encoding"),
        ({"sheet": "May"}, "sheet= cannot be used with a text file"),
    ],
)
def test_read_table_invalid_option_raises(options, message):
    with pytest.raises(InvalidParameterError, match=message):
        read_column(AMOUNTS, **options)


@pytest.mark.parametrize(
    "dtype", ["int8", "uint64", "float32", "Int64", "Float64", "Sparse[int]", "object", "string", "int32[pyarrow]"]
)
def test_read_table_frame_dtype_does_not_change_dataset(dtype):
    frame = pd.DataFrame({"A": [3, 10, 3, 120] * 60, "B": [*range(120)] * 2}).astype(dtype)
    before = frame.copy()
    assert get_content(read_dataset(frame)) == get_content(read_dataset(io.StringIO(frame.to_csv(index=False))))
    pd.testing.assert_frame_equal(frame, before)


def test_read_table_frame_matches_its_files(tmp_path):
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(["2024-01-31", None, "2024-02-01"]),
            "flag": pd.array([True, None, False]),
            "share": np.array([0.1, 0.2, np.nan], "float32"),
            "size": pd.Categorical(["S", "M", "S"], ["S", "unused", "M"]),
        }
    )
    frame.to_parquet(tmp_path / "t.parquet")
    rows = Counter([("2024-01-31", "True", "0.1", "S"), (None, None, "0.2", "M"), ("2024-02-01", "False", None, "S")])
    for source in (frame, tmp_path / "t.parquet", io.StringIO(frame.to_csv())):
        assert count_rows(read_dataset(source)) == rows


def test_read_table_named_index_levels_become_columns():
    counts = pd.DataFrame({"A": list("xxy"), "B": [0, 0, 1]}).value_counts()
    assert count_rows(read_dataset(counts, count="count")) == {("x", "0"): 2, ("y", "1"): 1}


def build_shop_log(row_count=3000):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "row": np.arange(row_count),
            "day": np.arange(row_count) % (row_count // 2),
            "name": [f"person {index}" for index in range(row_count)],
            "ad": rng.choice(["a", "b", "B ", ""], row_count),
            "spent": np.where(rng.random(row_count) < 0.1, np.nan, rng.gamma(2, 30, row_count).round(2)),
            "late": np.where(np.arange(row_count) < 2000, 0, rng.integers(500, size=row_count)),
        }
    )


def test_read_table_is_invariant_to_order_and_batching(monkeypatch):
    frame = build_shop_log()
    expected_content = get_content(read_dataset(frame))
    assert set(expected_content[-1]) == {"row", "name"}
    assert get_content(read_dataset(frame.sample(frac=1, random_state=0).iloc[:, ::-1])) == expected_content
    monkeypatch.setattr(dataframe, "_CELLS_PER_BATCH", 7000)
    monkeypatch.setattr(csv, "CHUNK_LENGTH", 20_000)
    monkeypatch.setattr("structure.io.csv_parser._MIN_ARROW_COLUMN_BYTES", 0)
    monkeypatch.setattr(aggregation, "_MIN_MERGE_BYTES", 1)
    assert get_content(read_dataset(frame)) == expected_content
    assert get_content(read_dataset(io.StringIO(frame.to_csv(index=False)))) == expected_content
    assert (
        get_content(
            read_dataset(
                io.StringIO(frame.to_csv(index=False, sep=";", decimal=",", na_rep="NA").replace(";NA;", ";;"))
            )
        )
        == expected_content
    )


def test_read_table_identifiers_do_not_count_toward_cell_limit(monkeypatch):
    frame = build_shop_log(30_000)[["row", "name", "ad"]]
    monkeypatch.setattr(dataframe, "_CELLS_PER_BATCH", 9000)
    monkeypatch.setattr(aggregation, "MAX_CELLS", 1000)
    assert read_dataset(frame).row_count == 30_000
    with pytest.raises(ResourceLimitError, match="1,000 cells"):
        read_dataset(frame, required_columns=["row"])


def test_read_table_too_many_states_raises():
    with pytest.raises(ResourceLimitError, match="name has more than 10,000"):
        read_dataset(build_shop_log(10_002), selected_columns=["name"])


def test_encode_column_matches_spelling_value_and_bin():
    [records] = read_records(io.StringIO("Ad;Kids;Age\n'=a;1,0;17,5\nB ;NA;18 and over\n;2;\nc;3;old\n"))
    ad, kids = Variable("Ad", ("=a", "b")), Variable("Kids", ("1", "2"))
    age = Variable("Age", ("under 18", "18 and over"), (18,))
    assert [encode_column(records[variable.name][:3], variable).codes.tolist() for variable in (ad, kids, age)] == [
        [0, 1, -1],
        [0, -1, 1],
        [0, 1, -1],
    ]
    assert parse_numeric_column(records["Kids"]) == approx([1, np.nan, 2, 3], nan_ok=True)
    for variable in (ad, kids, age):
        with pytest.raises(InvalidDataError, match=f"Line 5 .* in {variable.name}"):
            encode_column(records[variable.name], variable)
    with pytest.raises(InvalidDataError, match=r'Line 3 .* "18 and over" in Age'):
        parse_numeric_column(records["Age"])


def test_read_table_titanic_needs_no_options(reference):
    frame, dataset = pd.read_csv(reference / "tables/titanic.csv"), read_dataset(reference / "tables/titanic.csv")
    assert list(dataset.report.set_aside) == ["PassengerId", "Name", "Ticket", "Cabin"]
    assert dataset.report.blank == {"Age": frame.Age.isna().sum(), "Embarked": 2}
    assert dataset.weights @ dataset.continuous_columns["Fare"] == approx(frame.Fare.sum())
    assert get_content(read_dataset(frame)) == get_content(dataset)


def test_read_table_continuous_parquet_is_never_held_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(aggregation, "_MIN_MERGE_BYTES", 1_000_000)
    monkeypatch.setattr("structure.io.parquet._CELLS_PER_BATCH", 200_000)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200_000, 13))).add_prefix("x")
    frame.to_parquet(tmp_path / "t.parquet")
    tracemalloc.start()
    try:
        dataset = read_dataset(tmp_path / "t.parquet")
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1.6 * frame.to_numpy().nbytes
    assert np.array_equal(
        dataset.continuous_columns["x0"], read_dataset(frame.iloc[::-1, ::-1]).continuous_columns["x0"]
    )
