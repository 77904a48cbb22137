"""Written tables round-trip, contain no formula, and replace a file atomically."""

import csv
import resource
import signal
from collections import Counter

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError
from structure.io import read_records, writer
from structure.io.formula_escaping import escape_formula, unescape_formula
from structure.io.writer import write_table
from tests.rows import count_rows, read_dataset

SUFFIXES = [".csv", ".tsv", ".csv.gz", ".xlsx", ".parquet"]
TEXTS = st.text("ab1 '\"=+-@,;|\t\n#é<", min_size=1, max_size=5).filter(lambda text: text == text.strip())


@given(st.text("'=+-@\t 1a"))
def test_unescape_formula_inverts_escape_formula(text):
    assert unescape_formula(escape_formula(text)) == text


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=25)
@given(data=st.data())
def test_write_table_names_and_states_round_trip(tmp_path_factory, suffix, data):
    names = data.draw(st.lists(TEXTS.map("{}x".format), min_size=1, max_size=3, unique=True))
    rows = data.draw(st.lists(st.tuples(*[TEXTS.map("{}y".format)] * len(names)), min_size=1, max_size=4)) * 2
    path, frame = tmp_path_factory.getbasetemp() / f"t{suffix}", pd.DataFrame(rows, columns=names)
    assert write_table(path, [frame[:1], frame[1:].astype("category")]) == len(rows)
    assert count_rows(read_dataset(path, states=names, keep_spellings=True)) == Counter(rows)


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(max_examples=10)
@given(numbers=st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=10))
def test_write_table_numbers_round_trip(tmp_path_factory, suffix, numbers):
    path = tmp_path_factory.getbasetemp() / f"n{suffix}"
    write_table(path, [pd.DataFrame({"A": numbers})])
    dataset = read_dataset(path, numeric="A")
    actual_numbers = sorted(dataset.continuous_columns["A"].repeat(dataset.weights.astype(int)))
    assert actual_numbers == (pytest.approx(sorted(numbers), rel=1e-15) if suffix == ".xlsx" else sorted(numbers))


FRAME = pd.DataFrame({"=A": ["=1+1", "@x", "-3"], "own": ["=1+1", "007", "+49 30"], "eu": [-1.5, 2, None]})


def test_write_table_escapes_formulas_except_verbatim_columns(tmp_path):
    write_table(tmp_path / "t.csv", [FRAME], verbatim_columns=["own"])
    assert list(csv.reader((tmp_path / "t.csv").read_text().splitlines())) == [
        ["'=A", "own", "eu"],
        ["'=1+1", "=1+1", "-1.5"],
        ["'@x", "007", "2"],
        ["-3", "+49 30", ""],
    ]


def test_write_table_workbook_has_no_formula(tmp_path):
    write_table(tmp_path / "t.xlsx", [FRAME], verbatim_columns=["own"])
    row = openpyxl.load_workbook(tmp_path / "t.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in row] == [("'=1+1", "s"), ("=1+1", "s"), (-1.5, "n")]


@pytest.mark.parametrize(
    ("content", "expected_content"),
    [
        ("id,note\n007,a b\n1.50,NA\n,x\n", "id,note\n007,a b\n1.50,NA\n,x\n"),
        ('id,note\n007,"a, ""b"""\n1.50,NA\n,x\n', 'id,note\n"007","a, ""b"""\n"1.50","NA"\n"","x"\n'),
    ],
)
def test_write_table_verbatim_cells_are_unchanged(tmp_path, content, expected_content):
    (tmp_path / "in.csv").write_text(content)
    write_table(tmp_path / "out.csv", read_records(tmp_path / "in.csv"), verbatim_columns=["id", "note"])
    assert (tmp_path / "out.csv").read_text() == expected_content


def test_write_table_input_or_unknown_suffix_raises(tmp_path):
    (tmp_path / "in.csv").write_text("kept")
    with pytest.raises(InvalidParameterError, match="is an input"):
        write_table(tmp_path / "in.csv", [FRAME], inputs=[tmp_path / "in.csv"])
    with pytest.raises(InvalidParameterError, match=r"End its name with \.csv"):
        write_table(tmp_path / "t.docx", [FRAME])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


@pytest.fixture
def run_with_full_disk():
    """A function that calls its argument with a file size limit of one kilobyte."""
    old_limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    def run_function(function):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1024, old_limits[1]))
        try:
            function()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, old_limits)

    yield run_function
    signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_write_table_full_disk_or_interrupt_keeps_old_file(tmp_path, run_with_full_disk, suffix):
    path, frame = tmp_path / f"t{suffix}", pd.DataFrame({"A": [index**3 / 7 for index in range(2000)]})
    path.write_text("old")

    def iter_then_interrupt():
        yield frame
        raise KeyboardInterrupt

    with pytest.raises(InvalidParameterError, match="was not written"):
        run_with_full_disk(lambda: write_table(path, [frame]))
    with pytest.raises(KeyboardInterrupt):
        write_table(path, iter_then_interrupt())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_write_table_workbook_limit_raises(tmp_path, monkeypatch):
    with pytest.raises(InvalidDataError, match="control characters"):
        write_table(tmp_path / "t.xlsx", [pd.DataFrame({"A": ["\x01"]})])
    monkeypatch.setattr(writer, "MAX_WORKBOOK_ROWS", 5)
    with pytest.raises(ResourceLimitError, match="Write CSV or Parquet"):
        write_table(tmp_path / "t.xlsx", [FRAME, FRAME])
