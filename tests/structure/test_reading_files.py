"""Variants of a file give the clean file's dataset, or an error that names the line and the option that resolves it."""

import gzip
import io
import subprocess
import sys
import zipfile
from collections import Counter
from csv import reader as csv_reader
from csv import writer as csv_writer

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from causal.exceptions import InvalidDataError, InvalidParameterError, ResourceLimitError
from structure.io import compression, csv, csv_parser, read_records
from tests.rows import count_rows, read_dataset

HEADER = ("Größe", "Sold", "Price")
ROWS = [("klein", "yes", "1.5"), ("groß", "no", "2"), ("klein", "no", "2"), ("groß", "no", "12.25")] * 5


def format_csv(separator=",", rows=(HEADER, *ROWS)):
    return "".join(separator.join(row) + "\n" for row in rows)


def get_lines(start, stop=None):
    return "".join(format_csv().splitlines(keepends=True)[start:stop])


@pytest.fixture(params=["ragged", "regular", "Arrow columns", "small chunks"])
def read_content(request, tmp_path, monkeypatch):
    """A function that reads bytes or text as a file, by each code path of the CSV reader."""
    if request.param == "ragged":
        monkeypatch.setattr(csv, "parse_regular_chunk", lambda *_: None)
    if request.param in ("Arrow columns", "small chunks"):
        monkeypatch.setattr(csv_parser, "_MIN_ARROW_COLUMN_BYTES", 0)
    if request.param == "small chunks":
        monkeypatch.setattr(csv, "CHUNK_LENGTH", 200)

    def write_and_read(content, name="t.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_dataset(tmp_path / name, **options)

    return write_and_read


FILE_VARIANTS = {
    "clean": format_csv(),
    "semicolons": format_csv(";"),
    "tabs": format_csv("\t"),
    "bars": format_csv("|"),
    "spaces": format_csv(" "),
    "lined up": format_csv("", [[cell.rjust(8) for cell in row] for row in (HEADER, *ROWS)]),
    "space after the comma": format_csv(", "),
    "quoted after a space": format_csv(", ", [[f'"{cell}"' for cell in row] for row in (HEADER, *ROWS)]),
    "decimal commas": format_csv(";").replace(".", ","),
    "decimal commas between spaces": format_csv(" ").replace(".", ","),
    "Windows line ends": format_csv().replace("\n", "\r\n"),
    "old Mac line ends": format_csv().replace("\n", "\r"),
    "no last line end": format_csv().rstrip(),
    "UTF-8 with a BOM": format_csv().encode("utf-8-sig"),
    "UTF-16": format_csv("\t").encode("utf-16"),
    "Windows-1252": format_csv(";").encode("cp1252"),
    "decomposed accents": format_csv().replace("ö", "o\u0308"),
    "UTF-16 without a BOM": format_csv().encode("utf-16-le"),
    "gzip": gzip.compress(format_csv().encode()),
    "title": "Sales, spring\n\n" + format_csv(";"),
    "padded title": "Sales,,\n,,\n" + format_csv(),
    "export details": "# Exported: 2024-04-08\nSource:,shop,web\n" + format_csv(),
    "Excel's separator line": "sep=;\n" + format_csv(";"),
    "group names": "Customer,Sale,\n" + format_csv(),
    "units": get_lines(0, 1) + ",,EUR\n" + get_lines(1),
    "empty rows": get_lines(0, 1) + "\n" + get_lines(1, 5) + ",,\n  \n\n" + get_lines(5) + ",,\n,,\n",
    "header again": get_lines(0, 9) + get_lines(0, 1) + get_lines(9),
    "totals": format_csv() + "Total,,88.75\n",
    "notes": format_csv() + "\nSource: the till\nAll prices are before tax,,\n",
    "separator at each end": format_csv().replace("\n", ",\n"),
    "saved index": ","
    + get_lines(0, 1)
    + "".join(f"{index},{line}" for index, line in enumerate(get_lines(1).splitlines(True))),
    "R's row names": format_csv(" ", [HEADER, *((f'"{index}"', *row) for index, row in enumerate(ROWS))]),
    "code fence": "```csv\n" + format_csv() + "```\n",
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_read_table_file_variant_gives_clean_rows(read_content, variant):
    dataset = read_content(FILE_VARIANTS[variant], "t.CSV.gz" if variant == "gzip" else "t.txt")
    assert tuple(dataset.variables) == HEADER
    assert count_rows(dataset) == Counter(ROWS)


@pytest.mark.parametrize("read_content", ["ragged", "regular", "Arrow columns"], indirect=True)
def test_read_table_unlabelled_totals_are_dropped(read_content):
    assert count_rows(read_content(format_csv() + ",,88.75\n")) == Counter(ROWS)


def test_read_table_skipped_lines_are_reported(read_content):
    assert read_content("Sales\n" + format_csv() + "Total,,88.75\n").report.layout == (
        "Line 1, above the header, is left out.",
        "Line 23 holds totals, and is left out.",
    )


INVALID_FILES = {
    "": "t.csv is empty",
    "\n , \n": "t.csv is empty",
    get_lines(0, 1): "t.csv has a header and no rows",
    get_lines(1): "Line 1 .* looks like data.*header=1",
    "A,B,A\n1,2,3\n": '2 columns named "A"',
    "Title\n\n" + get_lines(0, 20) + "\nklein,no,2,5\n": "Line 24 .* has 4 cells, and the header has 3",
    format_csv() + "klein,no": "Line 22 .* has 2 cells",
    get_lines(0, 7) + "klein\n" + get_lines(7): "Line 8 .* has 1 cell,",
    get_lines(0, 7) + 'klein,no,"2\n' + get_lines(7): "Line 8 .* opens a quote",
    get_lines(0, 7) + 'klein,no,"2\n' + get_lines(7) + 'klein,no,"2"\n': "Line 8 .* opens a quote",
    'A,B\n"two\nlines",1\nx,1,1\n': "Line 4 ",
    "A;B\nx;1.500\ny;2.250\n": 'Line 2 .* "1.500" in B.* 1.5 with the decimal separator "." and 1500 with',
    'A,B\nx,"1,500"\ny,"2,250"\n': "Line 2 .*decimal=",
    b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500): "not text.*xls workbook",
    b"A,B\n\x81\x8d,1\n": "encoding=",
}


@pytest.mark.parametrize("content", INVALID_FILES, ids=INVALID_FILES.values())
def test_read_table_invalid_file_raises_with_line_number(read_content, content):
    with pytest.raises(InvalidDataError, match=INVALID_FILES[content]):
        read_content(content, "t.csv")


@pytest.mark.parametrize(
    ("name", "message"),
    [("t.xlsx", "not a readable workbook"), ("t.parquet", "cannot be read as Parquet"), ("t.csv.gz", "truncated")],
)
def test_read_table_wrong_suffix_raises(tmp_path, name, message):
    (tmp_path / name).write_bytes(gzip.compress(format_csv().encode())[:-20])
    with pytest.raises(InvalidDataError, match=message):
        read_dataset(tmp_path / name)


def test_read_table_options_resolve_ambiguity(read_content):
    assert read_content("A;B\nx;1.500\ny;2.250\n", decimal=",").variables["B"].states == ("1500", "2250")
    assert read_content("A;B\nx;1.500\ny;2.250\n", decimal=".").variables["B"].states == ("1.5", "2.25")
    assert tuple(read_content("2020,2021\n1,2\n3,4\n", header=1).variables) == ("2020", "2021")
    assert tuple(read_content("a,b\nc,d\nA,B\n1,2\n3,4\n", header=3).variables) == ("A", "B")
    assert read_content("A:B\nx:1\ny:2\n", separator=":").variables["B"].states == ("1", "2")
    assert read_content("A\nда\nнет\n".encode("cp1251"), encoding="cp1251").variables["A"].states == ("да", "нет")


@pytest.mark.parametrize("separator", [",", ";", "\t", "§"])
@given(data=st.data())
def test_parse_records_matches_standard_library(separator, data):
    cells = st.text(f'a "\n{separator}', max_size=4)
    expected_rows = data.draw(st.lists(st.lists(cells, min_size=1, max_size=4), max_size=5))
    csv_writer(buffer := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(expected_rows)
    dialect, file_lines = csv_parser.Dialect(separator, False), buffer.getvalue().splitlines(keepends=True)
    rows = csv_parser.parse_records(list(csv_parser.split_records(iter(file_lines), 1, dialect, "t")), dialect, "t")
    reader = csv_reader(file_lines, delimiter=separator)
    assert [(row.last_line, list(row.cells)) for row in rows] == [(reader.line_num, row) for row in reader]


def test_read_table_decimal_separator_is_inferred_from_other_column(read_content):
    assert read_content("A;B\n0,5;1.500\n2,5;2.250\n", selected_columns=["B"]).variables["B"].states == ("1500", "2250")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16-le"])
@pytest.mark.parametrize("ascii_line_count", [300_000, 2**20 - 2, 3_000_000], ids=["near", "across two samples", "far"])
def test_read_table_late_non_ascii_character_determines_encoding(tmp_path, encoding, ascii_line_count):
    (tmp_path / "t.csv").write_bytes(("A,B\n" + "s,1\n" * ascii_line_count + "Café,2\n").encode(encoding))
    assert read_dataset(tmp_path / "t.csv").variables["A"].states == ("Café", "s")


def test_read_table_unicode_minus_is_decoded_as_utf8(read_content):
    assert read_content("A,B\n" + "".join(f"−{index % 3 + 1},{index % 2}\n" for index in range(50))).variables[
        "A"
    ].states == (
        "-3",
        "-2",
        "-1",
    )


@pytest.mark.parametrize(
    "content",
    [
        "Loss,Paid,k\nnone,no,50\npartial,yes,20\npartial,no,3\ntotal,yes,7\n",
        "Town,Sold\nOslo,1\nOslo,0\nRome,1\nNew York,\n",
        "Name,Size\nAda,S\nBob,M\nCy,L\nDi,XL\n",
        "Home town\nNew York\nOslo\nSan Luis Obispo\nOslo\n",
        "Region,2020,2021\nn,1,2\ns,2,1\nn,3,1\ns,1,1\n",
        "# of kids,Sold\n0,1\n2,0\n0,0\n1,1\n",
        "#Colour,Sold\n#f00,1\n#0f0,0\n#f00,0\n#0f0,1\n",
        "A,B\n-,-\n+,-\n-,+\n+,+\n",
        "A,B\nNA,1\n0,0\n1,1\n0,1\n",
        "0,1\n0,1\n1,0\n1,1\n0,0\n",
        "A,B\n1,\n,\n,1\n0,0\n",
    ],
)
def test_read_table_data_resembling_title_or_footer_is_kept(read_content, content):
    dataset = read_content(content, "t.csv")
    assert (dataset.row_count, tuple(dataset.variables)) == (4, tuple(content.split("\n")[0].split(",")))


def test_read_table_standard_input_imports_no_slow_library():
    script = (
        "import sys; from structure.io import read_table; "
        "print(read_table('-').row_count, *sorted({'pandas', 'pyarrow.compute', 'sklearn'} & set(sys.modules)))"
    )
    process = subprocess.run([sys.executable, "-c", script], input=format_csv().encode(), capture_output=True)
    assert process.stdout.split() == [b"20"]


def test_read_table_missing_file_or_empty_directory_raises(tmp_path):
    with pytest.raises(InvalidParameterError, match=r'no file "nowhere\.csv"'):
        read_dataset("nowhere.csv")
    with pytest.raises(InvalidDataError, match="directory with no Parquet files"):
        read_dataset(tmp_path)


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        worksheet = workbook.create_sheet(title)
        for row in rows:
            worksheet.append(row)
    workbook.save(path)
    return path


TYPED_ROWS = [HEADER, *((size, sold, float(price)) for size, sold, price in ROWS)]


def test_read_table_workbook_skips_notes_title_and_margin(tmp_path):
    rows = [[None, "Sales"], [], *([None, *row] for row in TYPED_ROWS), [], [None, "Total", None, 88.75]]
    assert count_rows(read_dataset(write_workbook(tmp_path / "t.xlsx", About=[["Read me"]], Sales=rows))) == Counter(
        ROWS
    )


def test_read_table_workbook_with_two_tables_requires_sheet(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", May=TYPED_ROWS, June=TYPED_ROWS[:9])
    with pytest.raises(InvalidDataError, match=r"May and June.*sheet="):
        read_dataset(path)
    assert read_dataset(path, sheet="June").row_count == 8


def test_read_table_merged_cell_fills_every_row(tmp_path):
    counts = pd.DataFrame(ROWS, columns=HEADER).value_counts().sort_index().rename("n")
    counts.to_excel(tmp_path / "t.xlsx")
    assert count_rows(read_dataset(tmp_path / "t.xlsx", count="n")) == Counter(ROWS)


def test_read_table_workbook_with_entities_raises(tmp_path):
    with (
        zipfile.ZipFile(write_workbook(tmp_path / "a.xlsx", A=TYPED_ROWS)) as source,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as target,
    ):
        for name in source.namelist():
            target.writestr(name, b'<!DOCTYPE a [<!ENTITY e "x">]>' * ("sheet1" in name) + source.read(name))
    with pytest.raises(InvalidDataError, match="entities"):
        read_dataset(tmp_path / "b.xlsx")


def test_read_table_parquet_directory_is_one_table(tmp_path):
    pd.DataFrame(TYPED_ROWS[1:], columns=HEADER).to_parquet(tmp_path / "t", partition_cols=["Sold"])
    assert count_rows(read_dataset(tmp_path / "t"), HEADER) == Counter(ROWS)
    pd.DataFrame({"Other": [1]}).to_parquet(tmp_path / "t" / "odd.parquet")
    with pytest.raises(InvalidDataError, match="not one table"):
        read_dataset(tmp_path / "t")


def test_read_table_exceeded_limit_raises(tmp_path, monkeypatch):
    with pytest.raises(ResourceLimitError, match="10,001 columns"):
        read_dataset(io.StringIO(",".join(f"c{index}" for index in range(10_001))))
    with pytest.raises(ResourceLimitError, match="a line of more than"):
        read_dataset(io.StringIO("x" * (csv_parser.MAX_RECORD_LENGTH + 1)))
    monkeypatch.setattr(compression, "MAX_EXPANDED_BYTES", 1000)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"A,B\n" + b"0,1\n" * 100_000))
    with pytest.raises(ResourceLimitError, match="expands to more than"):
        read_dataset(tmp_path / "t.csv.gz")


def test_read_records_preserves_cells_and_line_numbers(tmp_path):
    (tmp_path / "t.csv").write_text('Customers\nid;Age\n007; Young \n\n"a\nb";1,50\n;\n=1;NA\n')
    [chunk] = read_records(tmp_path / "t.csv")
    assert chunk.index.tolist() == [3, 5, 8]
    assert chunk.to_numpy().tolist() == [["007", " Young "], ["a\nb", "1,50"], ["=1", "NA"]]


@pytest.mark.parametrize("last_line", ["D de la Four Five,,", "Total,,6", "Note: VIP", ",,6"])
def test_read_records_keeps_record_resembling_footer(last_line):
    content = f"Name,Age,Spend\nA,young,1\nB,old,2\n,,\nC,,3\n{last_line}\n,,\n"
    [chunk] = read_records(io.StringIO(content))
    assert chunk.index.tolist() == [2, 3, 5, 6]
    assert chunk["Name"].iloc[-1] == last_line.split(",")[0]
