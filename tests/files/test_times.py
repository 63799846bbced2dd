"""A time means the same however it is spelled, in a file, a DataFrame or a flag."""

from datetime import timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

from eml.errors import EmlError
from eml.files import times
from eml.files.conventions import reading
from eml.files.tables import read_table


def seconds(text):
    return pd.Timestamp(text).timestamp()


@pytest.fixture
def read(tmp_path):
    def write_and_read(*cells):
        (tmp_path / "table").write_text("".join(f"a\t{c}\n" for c in ("x", *cells)), "utf-8")
        return read_table(tmp_path / "table")

    return write_and_read


@pytest.mark.parametrize(
    ("written", "utc"),
    [
        ("2026-01-30 08:00:00 UTC+02:00", "2026-01-30 06:00"),
        ("2026-01-30 08:00 GMT+1", "2026-01-30 07:00"),
        ("2026-01-30 08:00 GMT-5:30", "2026-01-30 13:30"),
        ("2026-01-30 08:00 UTC−03", "2026-01-30 11:00"),
        ("2026-01-30T08:00:00.123456789Z", "2026-01-30 08:00:00.123456"),
        ("2026-01-30 08:00:00,5 UTC", "2026-01-30 08:00:00.5"),
        ("2026-01-30 08:00:00 +0100 CET", "2026-01-30 07:00"),
        ("2026-01-30T08:00+01:00[Europe/Paris]", "2026-01-30 07:00"),
        ("30/01/2026 8:00 PM GMT+2", "2026-01-30 18:00"),
        ("1/30/26 12:05 a.m.", "2026-01-30 00:05"),
        ("Jan 3, 2026, 12:05 PM", "2026-01-03 12:05"),
        ("Fri, 30 Jan 2026 08:00:00 -0800", "2026-01-30 16:00"),
        ("Fri Jan 30 2026 08:00:00 GMT+0100 (Central European Time)", "2026-01-30 07:00"),
        ("Sat Jan  3 08:00:00 UTC 2026", "2026-01-03 08:00"),
        ("Mo 05.01.26", "2026-01-05"),
        ("Tue 1/13/26", "2026-01-13"),
        ("05-MAR-99", "1999-03-05"),
        ("5 September 2026", "2026-09-05"),
        ("2026/1/5", "2026-01-05"),
        ("31.01.26 8:00", "2026-01-31 08:00"),
        ("20260131", "2026-01-31"),
        ("20260131T080000+0100", "2026-01-31 07:00"),
    ],
)
def test_spellings(read, written, utc):
    table = read(written, "")
    assert times.holds_dates(table["x"])
    np.testing.assert_array_equal(times.instants(table, "x", missing=True), [seconds(utc), np.nan])
    assert times.instant(written, "--now") == seconds(utc)


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("2026-01-30", "2026-02-30", "a time such as"),
        ("1/30/2026", "soon", "a time such as"),
        ("2026-01-30 08:00", "2026-01-30 08:00 IST", "offset such as"),
    ],
)
def test_the_cell_that_is_no_time_is_named(read, good, bad, message):
    with pytest.raises(EmlError, match=f"Row 41 of column 'x' is '{bad}'.*{message}"):
        times.instants(read(*[good] * 40, bad, good), "x")


def test_a_flag_is_as_ambiguous_as_a_cell():
    with pytest.raises(EmlError, match="--dates dmy"):
        times.instant("03/04/2026", "--now")
    with pytest.raises(EmlError, match=r"^--now is 'soon'"):
        times.instant("soon", "--now")
    with reading(dates="seconds"):
        assert times.instant("20260131", "--now") == 20260131


def test_times_of_day_and_their_dates():
    clock = pd.Series(["8:05 PM", "12:00 am", "23:59:30", "24:00", None])
    np.testing.assert_array_equal(times.times_of_day(clock), [72300, 0, 86370, 86400, np.nan])
    assert times.times_of_day(pd.Series(["8:05", "25:00"])) is None
    for day in 260131, 20260131, "2026-01-31 08:00":
        assert times.midnights(pd.DataFrame({"day": [day]}), "day") == [seconds("2026-01-31")]


def test_counts_since_1970(read):
    for digits, ticks in (10, 1), (13, 10**3), (16, 10**6), (19, 10**9):
        table = read("17".ljust(digits, "0"))
        assert times.ticks_per_second(table["x"]) == ticks
        assert times.instants(table, "x") / ticks == [17e8]


def test_only_written_durations_are_converted_to_a_unit(read, tmp_path):
    book = openpyxl.Workbook()
    for row in ["job", "x"], ["a", timedelta(hours=2)], ["b", timedelta(hours=36)]:
        book.active.append(row)
    book.save(tmp_path / "jobs.xlsx")
    by_hand = read("2h", "36h")
    by_hand["x"] /= 3600
    for table in (
        read("2h", "1d 12h"),
        read("2:00:00", "1-12:00:00"),
        read("2:00:00", "1 day, 12:00:00"),
        read("2", "36"),
        read_table(pd.DataFrame({"x": pd.to_timedelta([2, 36], "h")})),
        read_table(tmp_path / "jobs.xlsx"),
        read_table(by_hand),
    ):
        hours = times.in_unit(table, "h", ["x", "absent"])
        assert hours["x"].tolist() == times.in_unit(hours, "h", ["x"])["x"].tolist() == [2, 36]


def test_one_written_span():
    written = ["1d", "7 days", "2 weeks", "90 min", "5m", "1h 30m", "2:00:00", "1:30", "3", "soon"]
    expected = [86400, 604800, 1209600, 5400, 300, 5400, 7200, None, None, None]
    assert list(map(times.span, written)) == expected


def test_a_column_of_text_with_no_times_in_it():
    table = pd.DataFrame({"x": pd.array([None, None], "str")})
    assert np.isnan(times.instants(table, "x", missing=True)).all()
