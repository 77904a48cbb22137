"""Declared types, ambiguous spellings, money and encodings, and the equivalence of the supported table formats."""

import gzip
import io
import subprocess
import sys
import zipfile
from collections import Counter

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx

import defendotron
from causal.exceptions import InvalidDataError
from structure.files import detect_encoding
from tests.rows import count_rows, get_content, read_dataset
from tests.structure.test_reading_columns import read_column


@pytest.mark.parametrize(
    ("cells", "states", "missing_count"),
    [
        (["none", "10", "20", "NA"], ("10", "20", "none"), 1),
        ([*range(20), "none"] * 3, (*map(str, range(20)), "none"), 0),
        (["2.1", "2.9", "2.10"], ("2.1", "2.10", "2.9"), 0),
        (["2.5", "2.50", "3"], ("2.5", "3"), 0),
        (["M", "m", "L"], ("L", "M", "m"), 0),
        (["M", "M", "m", "F"], ("F", "M"), 0),
        (["TRUE", "FALSE", "NA"], ("FALSE", "TRUE"), 1),
        (["yes", "no", "NA", "none"], ("no", "none", "yes"), 1),
        (["low", "high", "*"], ("high", "low"), 1),
        (["*", "**"], ("*", "**"), 0),
        (["0", "1", "*"], ("0", "1"), 1),
        (["$10", "$5", "5", "NA"], ("$5", "$10"), 1),
    ],
)
def test_read_table_ambiguous_values_have_expected_states(cells, states, missing_count):
    dataset = read_column(cells)
    assert (dataset.variables["A"].states, dataset.report.blank.get("A", 0)) == (states, missing_count)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["M", "m", "L"], 'Line 3 .* "m" in A.*keep_spellings'),
        ([f"2.{minor}" for minor in range(20)], '"2.10" in A.*states="A"'),
        ([*range(200), "none"], '"none" in A.*blank="A=0"'),
        ([*(f"${amount}" for amount in range(20)), "€5"], '"€5" in A'),
    ],
)
def test_read_table_ambiguous_required_column_raises(cells, message):
    with pytest.raises(InvalidDataError, match=message):
        read_column(cells, required_columns=["A"])


@pytest.mark.parametrize(
    ("cells", "expected_numbers"),
    [
        ([" $ -   ", " $  (1,227.15)", "($3.00)", "-$2"], [-1227.15, -3, -2, 0]),
        (["CAD 12.50", "CAD 0.00", "7 CAD"], [0, 7, 12.5]),
        (["0", "15", "$1,200.50"], [0, 15, 1200.5]),
        (["1.200,50 €", "- €", "(2,50) €", "1.500 €"], [-2.5, 0, 1200.5, 1500]),
    ],
)
def test_read_table_price_points_are_numeric_states(cells, expected_numbers):
    assert read_column(cells).variables["A"].get_numeric_states() == expected_numbers


@pytest.mark.parametrize(
    "date_format",
    ["%m/%Y", "%a %b %d %H:%M:%S %Y", "%Y%m%dT%H%M%S", "%b %d, %y at %I\u202f%p", "%Y年%m月%d日", "%d%b%Y:%H:%M:%S"],
)
def test_read_table_uncommon_date_spelling_gives_days(date_format):
    dates = pd.date_range("2020-01-01", periods=20, freq="QS")
    dataset = read_dataset({"Day": [*dates.strftime(date_format), None], "Quarter": [*dates.to_period("Q"), None]})
    for days in dataset.continuous_columns.values():
        assert sorted(days[~np.isnan(days)]) == (dates - pd.Timestamp(0)).days.tolist()
    assert len(dataset.continuous_columns) == 2


def test_decide_blank_decision_requires_blank_option():
    frame = pd.DataFrame({"Coupon": [None, None, "a", "a", "b", "b"], "Sale": [1, 0] * 3, "n": [9, 1, 5, 5, 2, 8]})
    options = {"count": "n", "graph": "Coupon -> Sale"}
    with pytest.raises(InvalidDataError, match='blank="Coupon=none"'):
        defendotron.decide(frame, decision="Coupon", utility="Sale", **options)
    with pytest.raises(InvalidDataError, match='blank="Coupon=none"'):
        defendotron.effect(frame, treatment="Coupon", outcome="Sale", treated="a", **options)
    result = defendotron.decide(frame, decision="Coupon", utility="Sale", blank="Coupon=none", **options)
    assert result.to_dict()["action"] == {"Coupon": "none"}


def test_read_table_declared_category_is_not_binned(tmp_path):
    stores = np.arange(600) % 150 + 100
    frame = pd.DataFrame({"Store": pd.Categorical(stores), "Size": stores})
    frame.to_parquet(tmp_path / "category.parquet")
    frame.assign(Store=stores.astype(str)).to_parquet(tmp_path / "string.parquet")
    for source in (frame, tmp_path / "category.parquet", tmp_path / "string.parquet"):
        assert read_dataset(source).variables["Store"].states == tuple(map(str, range(100, 250)))
        assert list(read_dataset(source, numeric="Store").continuous_columns) == ["Size", "Store"]


def test_read_table_list_sparse_and_period_columns_match_their_text(tmp_path):
    frame = pd.DataFrame(
        {
            "Tags": pd.array([["a"], ["a", "b"], None] * 8, pd.ArrowDtype(pa.list_(pa.string()))),
            "Month": pd.period_range("2022-01", periods=24, freq="M"),
            "Quarter": pd.PeriodIndex(["2024Q1", "2024Q2", None] * 8, freq="Q"),
            "Amount": pd.arrays.SparseArray([np.nan, 1.5, 2.0] * 8),
        }
    )
    text = frame.assign(Tags=["['a']", "['a', 'b']", None] * 8, Amount=frame.Amount.sparse.to_dense())
    expected_content = get_content(read_dataset(io.StringIO(text.to_csv(index=False))))
    assert get_content(read_dataset(frame)) == expected_content
    frame.assign(Amount=text.Amount).to_parquet(tmp_path / "t.parquet")
    assert get_content(read_dataset(tmp_path / "t.parquet")) == expected_content


@pytest.mark.parametrize(("cached_value", "is_valid"), [("", False), ("0", False), ("4", True)])
def test_read_table_formula_requires_cached_value(tmp_path, cached_value, is_valid):
    workbook = openpyxl.Workbook()
    for row in (["A", "B"], ["x", 2], ["y", "=B2*2"]):
        workbook.active.append(row)
    workbook.save(buffer := io.BytesIO())
    with zipfile.ZipFile(buffer) as source, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as target:
        for name in source.namelist():
            xml = source.read(name).decode().replace("<v />", "<v></v>").replace("<v/>", "<v></v>")
            target.writestr(name, xml.replace("<v></v>", f"<v>{cached_value}</v>"))
    if is_valid:
        assert read_dataset(tmp_path / "t.xlsx").variables["B"].states == ("2", "4")
    else:
        with pytest.raises(InvalidDataError, match="formula with no cached value in cell B3"):
            read_dataset(tmp_path / "t.xlsx")


@pytest.mark.parametrize(
    ("encoding", "states"),
    [
        ("cp1252", {"Crème brûlée", "à emporter"}),
        ("cp1252", {"£12.50", "£5"}),
        ("cp1250", {"Łódź", "Kraków", "Gdańsk"}),
        ("cp1251", {"да", "нет"}),
        ("cp932", {"はい", "いいえ"}),
        ("gbk", {"北京", "上海"}),
    ],
)
def test_read_table_code_page_is_decoded(encoding, states):
    text = "A,B\n" + "".join(f"{state},{index}\n" for index in range(300) for state in sorted(states))
    assert set(read_dataset(io.BytesIO(text.encode(encoding))).variables["A"].states) == states


@pytest.mark.parametrize("last_line", ["", "Source: shop,\n"])
def test_read_table_merged_chunk_finds_footer_at_last_line(monkeypatch, last_line):
    monkeypatch.setattr("structure.io.csv_parser._MIN_ARROW_COLUMN_BYTES", 0)
    rows = "a,1\nb,0\n" * 200
    dataset = read_dataset(io.StringIO(f"A,B\n{rows}Total,\n{rows}{last_line}"))
    assert count_rows(dataset) == Counter({("a", "1"): 400, ("b", "0"): 400, ("Total", None): 1})


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced only on Linux.")
def test_parse_records_wide_file_fits_address_space_limit():
    code = (
        "import os, resource; resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2);"
        "os.environ.update(ARROW_DEFAULT_MEMORY_POOL='system', OMP_NUM_THREADS='1', OPENBLAS_NUM_THREADS='1');"
        "from structure.io.csv_parser import *; records = [Record(1, 1, '0,' * 9998 + '1\\n')] * 100;"
        "assert len(parse_records(records, Dialect(',', False), 'the table')[-1].cells) == 9999"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def sample_mixed_frame(seed):
    rng = np.random.default_rng(seed)
    row_count = int(rng.integers(40, 260))
    labels = ["None", "a, b", 'say "hi"', "Größe", "007", "x;y", "東京", "two\nlines", "week 10"]
    frame = pd.DataFrame(
        {
            "Label": rng.choice(rng.permutation(labels)[:4], row_count),
            "Flag": pd.array(rng.random(row_count) < 0.5, "boolean"),
            "Children": pd.array(rng.integers(4, size=row_count), "Int64"),
            "Amount": rng.normal(0, 10 ** rng.integers(1, 6), row_count).round(2),
            "Discount": rng.choice(["none", "10", "20"], row_count),
            "Time": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(10**4, size=row_count), unit="h"),
        }
    )
    return frame.mask(rng.random(frame.shape) < 0.05).iloc[:, rng.permutation(frame.shape[1])]


TABLE_WRITERS = {
    "comma.csv": lambda frame, path: frame.to_csv(path, index=False),
    "quoted.csv": lambda frame, path: frame.to_csv(path, index=False, quoting=1, lineterminator="\r\n"),
    "european.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=",", encoding="utf-8-sig"),
    "unicode.txt": lambda frame, path: frame.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "table.tsv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.to_csv(index=False, sep="\t").encode())),
    "table.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "table.parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("seed", range(4))
def test_read_table_every_format_gives_same_dataset(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("structure.io.csv_parser._MIN_ARROW_COLUMN_BYTES", 2**19 * (seed % 2))
    frame = sample_mixed_frame(seed)
    dataset = read_dataset(frame)
    assert dataset.report.blank == {name: count for name, count in frame.isna().sum().items() if count}
    assert np.nansum(dataset.weights * dataset.continuous_columns["Amount"]) == approx(frame.Amount.sum())
    assert get_content(read_dataset(frame.convert_dtypes(dtype_backend="pyarrow"))) == get_content(dataset)
    for name, write_frame in TABLE_WRITERS.items():
        write_frame(frame, tmp_path / name)
        assert get_content(read_dataset(tmp_path / name)) == get_content(dataset), name


def test_detect_encoding_mixed_western_names_are_not_central_european():
    names = ["José", "Søren", "Iñaki", "João", "Noël", "Hélène", "Niccolò", "Tromsø", "Crème", "Forlì", "Lærke", "Peña"]
    rng = np.random.default_rng(0)
    for text in ("\n".join(rng.choice(names, 6, replace=False)) for _ in range(20)):
        assert text.encode("cp1252").decode(detect_encoding(text.encode("cp1252"))) == text
