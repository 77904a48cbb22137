"""Date columns and high-cardinality categorical columns, which the estimators need unbinned."""

import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import defendotron
from causal.exceptions import DefendotronError
from causal.factors.variable import Variable
from defendotron.formats.registry import save_model
from structure.io import csv, encode_column, parse_numeric_column, read_records
from tests.rows import read_dataset

EPOCH = datetime.datetime(1970, 1, 1)
DATES = [datetime.datetime(2024, 1, 1) + datetime.timedelta(days=index) for index in range(366)]
TIMESTAMPS = [date + datetime.timedelta(minutes=37 * index % 1440) for index, date in enumerate(DATES)]
AMBIGUOUS_DATES = [f"{day:02}/{month:02}/2024" for day in range(1, 6) for month in range(1, 6)] * 3


def compute_days(timestamps):
    return [(timestamp - EPOCH) / datetime.timedelta(days=1) for timestamp in timestamps]


@pytest.mark.parametrize(
    "date_format",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%d%b%Y"],
)
def test_read_table_date_text_gives_days(date_format):
    dataset = read_dataset({"Day": [date.strftime(date_format) for date in DATES]})
    assert sorted(dataset.continuous_columns["Day"]) == compute_days(DATES)


@pytest.mark.parametrize(
    ("date_format", "offset_hours"),
    [("%Y-%m-%dT%H:%M:%SZ", 0), ("%Y-%m-%d %H:%M:%S.%f+02:00", 2), ("%m/%d/%Y %I:%M %p", 0), ("%d.%m.%Y %H:%M UTC", 0)],
)
def test_read_table_timestamp_text_gives_utc_days(tmp_path, monkeypatch, date_format, offset_hours):
    frame = pd.DataFrame({"Time": [timestamp.strftime(date_format) for timestamp in TIMESTAMPS], "A": [0, 1] * 183})
    frame.to_csv(tmp_path / "log.csv", index=False)
    expected_days = compute_days(timestamp - datetime.timedelta(hours=offset_hours) for timestamp in TIMESTAMPS)
    for source in (frame, tmp_path / "log.csv"):
        assert sorted(read_dataset(source).continuous_columns["Time"]) == expected_days
    monkeypatch.setattr("structure.io.csv_parser._MIN_ARROW_COLUMN_BYTES", 0)
    assert sorted(read_dataset(tmp_path / "log.csv").continuous_columns["Time"]) == expected_days


@pytest.mark.parametrize("repeat_count", [1, 5])
def test_read_table_date_types_match_across_sources(tmp_path, repeat_count):
    times = pd.Series([*TIMESTAMPS, None]).repeat(repeat_count).reset_index(drop=True)
    frame = pd.DataFrame({"Time": times, "Day": times.dt.date, "A": times.index % 2})
    frame.to_excel(tmp_path / "log.xlsx", index=False)
    frame["Time"] = times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo").dt.as_unit("ns")
    frame.to_parquet(tmp_path / "log.parquet")
    arrow_frame = pd.read_parquet(tmp_path / "log.parquet", dtype_backend="pyarrow")
    for source in (frame, arrow_frame, tmp_path / "log.parquet", tmp_path / "log.xlsx"):
        dataset = read_dataset(source)
        assert np.unique(dataset.continuous_columns["Time"])[:-1].tolist() == compute_days(TIMESTAMPS)
        assert np.unique(dataset.continuous_columns["Day"])[:-1].tolist() == compute_days(DATES)
        assert dataset.report.blank == {"Time": repeat_count, "Day": repeat_count}


def test_read_table_distinct_timestamps_in_many_chunks_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(csv, "CHUNK_LENGTH", 400_000)
    monkeypatch.setattr("structure.io.csv_parser._MIN_ARROW_COLUMN_BYTES", 0)
    times = pd.date_range("2024-01-01", periods=40_000, freq="min").astype(str).tolist()
    pd.DataFrame({"Time": [*times, "NA", "1 Mar 2024"], "A": [0, 1] * 20_001}).to_csv(tmp_path / "t.csv", index=False)
    days = np.sort(read_dataset(tmp_path / "t.csv").continuous_columns["Time"])
    assert days == approx([*(19723 + np.arange(40_000) / 1440), 19783, np.nan], abs=1e-9, nan_ok=True)


def test_read_table_date_bins_have_date_labels():
    dataset = read_dataset({"Day": DATES}, bins="Day: 2024-04-01, 2024-07-01, 2024-10-01")
    variable = dataset.variables["Day"]
    assert read_dataset({"Day": TIMESTAMPS}, bins=2).variables["Day"].states == (
        "before 2024-07-01",
        "2024-07-01 and later",
    )
    assert variable.states[:2] == ("before 2024-04-01", "2024-04-01 to before 2024-07-01")
    assert "Binned: Day at 2024-04-01, 2024-07-01 and 2024-10-01." in dataset.report.format_notes()
    assert [variable.index(text) for text in ("2024-03-31 23:59", "2024-04-01", "1 Jan 2030")] == [0, 1, 3]
    assert variable.match_states(">=", "2024-07-01") == [False, False, True, True]
    with pytest.raises(DefendotronError, match="no state"):
        Variable("Age", ("young", "old"), (30,)).index("2024-03-01")


def test_read_table_date_options_apply():
    assert len(read_dataset({"Day": DATES}, states="Day").variables["Day"]) == 366
    assert not read_dataset({"Day": DATES[:12] * 3}).continuous_columns
    dataset = read_dataset({"Day": [*DATES, None]}, bins="Day: 2024-03-01", blank="Day=2024-01-01")
    assert np.bincount(dataset.codes["Day"], dataset.weights).tolist() == [61, 306]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (AMBIGUOUS_DATES, "the day or the month first"),
        ([*AMBIGUOUS_DATES, "13/01/2024", "01/13/2024"], '"13/01/2024" has the day first'),
        ([*AMBIGUOUS_DATES, "13/01/2024", "31/02/2024"], 'Row 77 of the table has "31/02/2024"'),
    ],
)
def test_read_table_invalid_dates_raise_only_if_required(texts, message):
    assert read_dataset({"Day": texts}).variables["Day"].cuts is None
    with pytest.raises(DefendotronError, match=message):
        read_dataset({"Day": texts}, required_columns=["Day"])


def test_read_table_word_starting_with_month_is_categorical():
    assert not read_dataset({"Event": [f"Marathon {year}" for year in range(2000, 2020)] * 3}).continuous_columns


def test_read_table_without_dates_does_not_import_pandas(tmp_path):
    (tmp_path / "t.csv").write_text("Version,A\n" + "".join(f"1.2.{index % 30},{index % 2}\n" for index in range(99)))
    code = "import sys; from structure.io import read_table; read_table(sys.argv[1]); exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "t.csv"], check=True)


def test_encode_column_dates_use_scale_and_order_of_source():
    variable = read_dataset({"Day": [date.strftime("%d/%m/%Y") for date in DATES]}).variables["Day"]
    column = next(read_records({"Day": ["01/05/2024", "", "2031-01-01"]}))["Day"]
    assert encode_column(column, variable).codes.tolist() == [1, -1, 3]
    assert parse_numeric_column(column, variable) == approx([19844, np.nan, 22280], nan_ok=True)
    assert encode_column(pd.Series(variable.states), variable).codes.tolist() == [0, 1, 2, 3]
    assert parse_numeric_column(pd.Series(TIMESTAMPS)).tolist() == compute_days(TIMESTAMPS)
    with pytest.raises(DefendotronError, match="the day or the month first"):
        parse_numeric_column(column)
    with pytest.raises(DefendotronError, match="must hold dates"):
        encode_column(pd.Series(np.arange(300.0)), variable)
    with pytest.raises(DefendotronError, match="must hold numbers"):
        encode_column(pd.Series(DATES), Variable("Age", ("young", "old"), (30,)))


def test_save_date_variable_round_trips(tmp_path):
    model = defendotron.load({"Day": DATES, "A": [0, 1] * 183}, graph="Day -> A")
    save_model(model.source, tmp_path / "model.json")
    variable = defendotron.load(tmp_path / "model.json").variables["Day"]
    assert variable == model.variables["Day"]
    assert variable.index("2024-05-01") == 1


@pytest.mark.parametrize(
    ("level_count", "row_count", "is_kept"),
    [(1001, 2002, True), (1001, 2001, False), (10_000, 30_000, True), (10_001, 30_000, False)],
)
def test_read_table_high_cardinality_column_is_kept_in_detailed(level_count, row_count, is_kept):
    indices = np.arange(row_count)
    frame = pd.DataFrame({"Shop": [f"s{index % level_count}" for index in indices], "A": indices % 2})
    dataset = read_dataset(frame)
    assert list(dataset.report.set_aside) == ["Shop"] and len(dataset.weights) == 2
    assert (dataset.detailed is not None) == is_kept
    if is_kept:
        assert list(dataset.detailed.variables) == ["Shop", "A"] and not dataset.detailed.report.set_aside
        totals = np.bincount(dataset.detailed.codes["Shop"], dataset.detailed.weights)
        assert dict(zip(dataset.detailed.variables["Shop"].states, totals, strict=True)) == dict(
            frame.Shop.value_counts()
        )
