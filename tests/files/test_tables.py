"""However a table was saved, it reads as the clean one does, or the message says why not."""

import gzip
import re
import zipfile
from contextlib import suppress
from datetime import timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eml.errors import EmlError
from eml.files import contents, grids
from eml.files.columns import find_column, numbers, require_column
from eml.files.conventions import reading
from eml.files.tables import read_table
from eml.files.times import instants

CLEAN = """job,user,nodes,size,submit,runtime
007,Zoë Größe,2,1234.5,2023-01-14 08:00:00,120
012,NA,4,0.25,2023-01-15 09:30:00,3600
104,Bob,16,7.5,2023-02-03 18:00:10,93784
"""
HEADER, *ROWS = CLEAN.splitlines()
EXPECTED = {
    "job": ["007", "012", "104"],
    "user": ["Zoë Größe", "NA", "Bob"],
    "nodes": [2, 4, 16],
    "size": [1234.5, 0.25, 7.5],
    "submit": list(pd.to_datetime([row.split(",")[4] for row in ROWS])),
    "runtime": [120, 3600, 93784],
}
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def dated(form):
    return re.sub(r"(\d{4})-(\d\d)-(\d\d)", form, CLEAN)


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234,5", "1.234,5").replace("3600", "3.600"),
    "thousands spaces": EUROPEAN.replace("1234,5", "1\u00a0234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"').replace("3600", '"3,600"'),
    "stated separator": "sep=;\n" + EUROPEAN,
    "padded": CLEAN.replace(",", " , "),
    "quoted": "\n".join('"' + line.replace(",", '", "') + '"' for line in CLEAN.splitlines()),
    "title": "Runs, January\n\n" + CLEAN,
    "comments": "# Exported: 2026-01-01\n# Source: x\n" + CLEAN,
    "group names": "About,,Sizes,,,\n" + CLEAN,
    "units": "\n".join([HEADER, ",,-,MB,,s", *ROWS]),
    "totals": CLEAN + "Total,,22,1242.25,,97504\n",
    "joined files": "\n".join([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "empty rows": "\n".join([HEADER, ROWS[0], "", "  ", ",,,,,", *ROWS[1:], ",,,,,", ""]),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "decomposed accents": CLEAN.replace("ë", "e\u0308"),
    "day first": dated(r"\3/\2/\1"),
    "month first": dated(r"\2/\3/\1"),
    "dots": dated(r"\3.\2.\1"),
    "time zone": CLEAN.replace(" 08:00:00", "T09:00:00+01:00"),
    "durations": CLEAN.replace(",120", ",02:00")
    .replace("3600", "1:00:00")
    .replace("93784", "1-02:03:04"),
    "spelled": CLEAN.replace(",120", ",2m").replace("3600", "1h").replace("93784", "1d 2h 3m 4s"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16, big end first": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "joined files with marks": f"{HEADER}\n{ROWS[0]}\n".encode("utf-8-sig")
    + "\n".join([HEADER, *ROWS[1:]]).encode("utf-8-sig"),
    "footnotes": CLEAN + "\n(3 rows)\nSource: our cluster\n",
    "end-of-file mark": CLEAN + "\x1a",
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, **options):
        path = tmp_path / "table"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, **options)

    return write_and_read


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_gives_the_clean_table(read, name):
    assert read(VARIANTS[name]).to_dict("list") == EXPECTED


@pytest.mark.parametrize("name", ["clean", "decimal commas", "title", "day first", "durations"])
def test_a_long_table_reads_as_a_short_one(read, name):
    """Beyond the first rows, other code splits and matches the cells."""
    rows = "".join(VARIANTS[name].splitlines(keepends=True)[-3:])
    expected = {column: 40 * cells for column, cells in EXPECTED.items()}
    assert read(VARIANTS[name] + 39 * rows).to_dict("list") == expected


@pytest.mark.parametrize(
    ("usual", "last", "expected"),
    [
        ("1", "007", "007"),
        ("1", "0x1F", "0x1F"),
        ("1", "1-2", "1-2"),
        ("1.5", "1.2.3", "1.2.3"),
        ("1.234", "0.5", 0.5),
        ("1.5", "1 234.5", 1234.5),
        ("2026-01-02", "2026-02-30", "2026-02-30"),
        ("2026-01-02", "2026-01-02T01:00:00+01:00", pd.Timestamp("2026-01-02")),
    ],
)
def test_a_late_cell_counts(read, usual, last, expected):
    assert read("a;x\n" + 200 * f"b;{usual}\n" + f"b;{last}\n")["x"].iloc[-1] == expected


@pytest.mark.parametrize("ascii_rows", [0, 20_000])
@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1250", ["Łukasz Żółć", "Dvořák"]),
        ("cp1251", ["Иван Петров", "Сборка"]),
        ("cp1252", ["Muñoz", "Niccolò"]),
        ("cp1252", ["café"]),
        ("cp1252", ["5 µm", "20 °C", "Søren"]),
        ("cp1253", ["Γιώργος", "Ανάλυση"]),
        ("cp1254", ["Şükrü", "Çağrı"]),
        ("cp1255", ["דוד כהן", "בדיקה"]),
        ("cp1256", ["محمد علي", "تحليل البيانات"]),
        ("cp874", ["สมชาย ใจดี", "ทดสอบ"]),
        ("cp932", ["佐藤", "解析ジョブ①"]),
        ("gbk", ["张伟", "数据分析"]),
        ("cp950", ["陳志明", "資料分析"]),
        ("cp949", ["김민수", "데이터 분석"]),
    ],
)
def test_code_pages_are_recognised(read, encoding, names, ascii_rows):
    rows = ["job,size", *["build,1"] * ascii_rows, *(f"{name},2" for name in names)]
    assert read("\r\n".join(rows).encode(encoding))["job"].tolist()[ascii_rows:] == names


@pytest.mark.parametrize("serial", ["46027.33333", "46027.3333333333"])
def test_a_spreadsheets_day_numbers_do_not_pass_for_seconds(read, serial):
    table = read(f"job,at\na,{serial}\nb,46028.5\n")
    with pytest.raises(EmlError, match=r"number for 2026-01-05 08:00:00.*--dates seconds"):
        instants(table, "at")
    with reading(dates="seconds"):
        assert instants(table, "at").tolist() == [float(serial), 46028.5]


@pytest.mark.parametrize("seconds", [[46027, 46100], [46027.125], [46027.123456], [7.33333]])
def test_seconds_are_not_taken_for_day_numbers(seconds):
    assert instants(pd.DataFrame({"at": seconds}), "at").tolist() == seconds


def test_a_short_dotted_date_is_a_date_only_where_a_time_is_needed(read):
    table = read("job,x\na,22.04.03\nb,31.01.26 08:00\n")
    assert table["x"][0] == "22.04.03"
    assert instants(table, "x")[1] == pd.Timestamp("2026-01-31 08:00").timestamp()


def test_a_workbook_reads_as_it_looks(tmp_path, caplog):
    book = openpyxl.Workbook()
    for row in [["hidden", "list"], [1, 2]]:
        book.active.append(row)
    book.active.sheet_state = "hidden"
    sheet = book.create_sheet("runs")
    for row in [
        [],
        [None, "Runs in May"],
        [None, "job", "site", "Measured"],
        [None, None, None, "size", "runtime"],
        [None, "007", "north", 1, 0.25, None, "a note"],
        [None, "008", None, 2, 1.5],
    ]:
        sheet.append(row)
    for cells in ("B2:E2", "B3:B4", "C3:C4", "D3:E3", "C5:C6"):
        sheet.merge_cells(cells)
    sheet["E5"].number_format = sheet["E6"].number_format = "h:mm:ss"
    book.save(path := tmp_path / "runs.xlsx")
    assert read_table(path).to_dict("list") == {
        "job": ["007", "008"],
        "site": ["north", "north"],
        "size": [1, 2],
        "runtime": [6 * 3600, 36 * 3600],
    }
    assert "1 column(s) without a name" in caplog.text


def test_a_workbook_gives_the_clean_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes about this export"])
    sheet = book.create_sheet("runs")
    for row in [["A title"], [], list(EXPECTED)]:
        sheet.append([None, *row])
    for *row, seconds in zip(*EXPECTED.values(), strict=True):
        sheet.append([None, *row, timedelta(seconds=seconds)])
    book.save(path := tmp_path / "runs.xlsx")
    assert read_table(path).to_dict("list") == EXPECTED
    with pytest.raises(EmlError, match="no sheet 'other'"):
        read_table(path, sheet="other")


def test_a_workbook_tells_numbers_from_text_with_thousands_points(tmp_path):
    cells = {"number": [1.234, 2], "text": ["3.600", "12"], "other": ["0,5", "1"]}
    pd.DataFrame(cells).to_excel(tmp_path / "runs.xlsx", index=False)
    with pytest.raises(EmlError, match=r"column 'text'.*--decimal"):
        read_table(tmp_path / "runs.xlsx")
    assert read_table(tmp_path / "runs.xlsx", decimal=",").iloc[0].tolist() == [1.234, 3600, 0.5]


def test_parquet_and_dataframes_give_the_clean_table(tmp_path):
    table = pd.DataFrame(EXPECTED).astype({"user": "category", "nodes": str})
    table["runtime"] = pd.to_timedelta(table["runtime"], unit="s")
    table.to_parquet(tmp_path / "runs.parquet")
    assert read_table(tmp_path / "runs.parquet").to_dict("list") == EXPECTED
    assert read_table(table.iloc[::-1]).sort_index().to_dict("list") == EXPECTED


@pytest.mark.parametrize(
    ("rows", "jobs"),
    [
        ("a;1:00:00 b;0:45:00 Total;1:45:00", "ab"),
        ("a;1.200,5 b;800 Summe;2.000,5", "ab"),
        ("a;1,200.5 b;800 TOTAL:;2,000.5", "ab"),
        ("a;2h b;30min Total_(2_jobs);2.5h", "ab"),
        ("a;1 b;2 ;3", "ab"),
        ("Total;3 a;1 b;2", "ab"),
        ("a;1 b;2 c;2 Total;5 Average;1.67 Max;2", "abc"),
        ("a;1 b;2 East_Total;3 c;4 West_Total;4 Grand_Total;7", "abc"),
        ("a;1 b;2 Total;3 Source:_our_shop;", "ab"),
        ("a;1 b;2 ```", "ab"),
        ("a;1 b;3 Average;2", "ab"),
        ("a;4 b;7 average;5", ["a", "b", "average"]),
        ("a;1 b;1 mean;1", ["a", "b", "mean"]),
        ("a;1 run_total;1 b;5", ["a", "run total", "b"]),
        ("a;1 b;2 max;2", ["a", "b", "max"]),
        ("a;1 b;2 sum;3;a", ["a", "b", "sum"]),
    ],
)
def test_rows_of_totals_are_no_jobs(read, rows, jobs):
    table = read("job;duration;after\n" + rows.replace(" ", "\n").replace("_", " "))
    assert table["job"].tolist() == list(jobs)


@pytest.mark.parametrize("name", ["title", "units", "totals", "joined files", "footnotes"])
def test_no_row_is_dropped_unreported(read, caplog, name):
    read(VARIANTS[name])
    assert "table: Skipped" in caplog.text


@pytest.mark.parametrize(
    ("content", "flag", "value", "expected"),
    [
        ("a,x\nb,03/04/2026", "dates", "dmy", pd.Timestamp("2026-04-03")),
        ("a,x\nb,3/4/26 1:30 PM", "dates", "mdy", pd.Timestamp("2026-03-04 13:30")),
        ("a;x\nb;1.234", "decimal", ",", 1234),
        ("a;x\nb;1,234", "decimal", ",", 1.234),
        ('a,x\nb,"1,234"', "decimal", ".", 1234),
        ('a,x\n"1,2",1.234', "decimal", ".", 1.234),
        ("a,x\nb,1:30", "clock", "h:m", 5400),
        ("a,x\nb,1:30", "clock", "m:s", 90),
    ],
)
def test_what_is_ambiguous_names_the_flag_that_settles_it(read, content, flag, value, expected):
    with pytest.raises(EmlError, match=f"column 'x'.*--{flag}"):
        numbers(read(content), "x")
    with reading(**{flag: value}):
        assert read(content)["x"][0] == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x\n1,5\n2,25", [1.5, 2.25]),
        ("x\nbig job\nsmall job", ["big job", "small job"]),
        ("a   x\nb   1\ncc  2", [1, 2]),
        ("a,x\nb,1.234\nc,2", [1.234, 2]),
        ("a,x\nb,007\nc,12", ["007", "12"]),
        ("a,x\nb,12345678901234567890", ["12345678901234567890"]),
        ("a,x\nb,1.2.10\nc,1.3.11", ["1.2.10", "1.3.11"]),
        ("a,x\nb,+3\nc,-4", [3, -4]),
        ('a,x\nb,"two\nlines"\nc,"say ""no"""', ["two\nlines", 'say "no"']),
        ("a,x,after\nb,1\nc,2,b;d", [1, 2]),
        (",x\n0,1.5\n1,2.5", [1.5, 2.5]),
        ("a,x\nb,1\nc,2\ntotal,5", [1, 2, 5]),
        ("a,x,y\nb,01/02/2026,31/01/2026", [pd.Timestamp("2026-02-01")]),
        ("   a   x\n---- ---\n b c   1\n       2", [1, 2]),
        ("a,x\n", []),
        ("x,after\ndig,\npour,dig\nlay the roof,", ["dig", "pour", "lay the roof"]),
    ],
)
def test_columns_that_invite_a_misreading(read, content, expected):
    assert read(content)["x"].tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("1.5,2\n3,4", "no header"),
        ("a,a\n1,2", "2 columns are named 'a'"),
        ("a,b\nx,1\ny,2,5\nz,3", "Row 2 has more cells"),
        ("a,b\nx,y\nx,y,z", "Row 2 has more cells"),
        ('a,b\n1,"x\n2,y\n3,z\n', "quotation mark"),
        ("a,b\n31/01/2026,x\n01/31/2026,y", "all dates one way"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
        (b"PAR1 and no more", "damaged"),
        (b"PK\x03\x04 and no more", "workbook"),
        (bytes(range(256)) * 4, "not a table"),
    ],
)
def test_what_cannot_be_read_is_refused(read, content, message):
    with pytest.raises(EmlError, match=f"Cannot read .*table: .*{message}"):
        read(content)


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_an_encoding_that_no_browser_detects_must_be_named(read, encoding):
    with pytest.raises(EmlError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert read(CLEAN.encode(encoding), encoding=encoding).to_dict("list") == EXPECTED


def test_limits(read, monkeypatch, tmp_path):
    with pytest.raises(EmlError, match="limit"):
        read("," * grids.MAX_COLUMNS + "a\n")
    with zipfile.ZipFile(tmp_path / "far.xlsx", "w") as book:
        book.writestr("xl/worksheets/sheet1.xml", '<dimension ref="A1:XFD1048576"/>')
    with pytest.raises(EmlError, match="limit"):
        read_table(tmp_path / "far.xlsx")
    monkeypatch.setattr(contents, "MAX_BYTES", 10_000)
    with pytest.raises(EmlError, match="limit"):
        read(gzip.compress(b"a\n" * 10_000))


def test_columns_are_found_whatever_their_case_and_checked_by_cell(read):
    table = read(" Run  Time ,Size,At\n1,n/a,2026-01-01\nabout 2,3,1970-01-02")
    assert find_column(table, "duration", "run_time") == "Run Time"
    assert instants(table, "at")[1] == 86400
    np.testing.assert_array_equal(numbers(table, "size", missing=True), [np.nan, 3])
    with pytest.raises(EmlError, match="Row 1 of column 'Size' is empty"):
        numbers(table, "size")
    with pytest.raises(EmlError, match="Row 2 of column 'Run Time' is 'about 2'"):
        numbers(table, "runtime")
    with pytest.raises(EmlError, match="Did you mean 'Size'"):
        require_column(table, "Sizes")


PIECES = [*',;\t\n"|-:./ #+', "a", "é", "1", "0", "23", "2026", "e9", "h", "nan", "\n", "\0"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=25), st.sampled_from(["", "x\n", "x;y\n"]))
def test_any_text_is_read_or_refused_cleanly(tmp_path_factory, pieces, header):
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    path.write_bytes((header + "".join(pieces)).encode())
    with suppress(EmlError):
        assert read_table(path).columns.is_unique
