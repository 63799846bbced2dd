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
from eml.files.columns import find_column, instants, numbers, require_column
from eml.files.conventions import reading
from eml.files.tables import read_table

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


@pytest.mark.parametrize("name", ["title", "units", "totals", "joined files"])
def test_no_row_is_dropped_unreported(read, caplog, name):
    read(VARIANTS[name])
    assert "Skipped" in caplog.text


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
