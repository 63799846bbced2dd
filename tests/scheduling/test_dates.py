"""Releases and due dates as people write them."""

import inspect

import pandas as pd
import pytest

from eml import EmlError
from eml.report.schedule import schedule_files
from eml.scheduling import build_problem, schedule

JOBS = pd.DataFrame({"job": list("abc"), "duration": [7200, 1800, 3600]})
RELEASE = ["2026-01-30 08:00", None, "2026-01-30 12:00"]
DUE = ["2026-01-30 10:00", "2026-01-30 10:15", None]


@pytest.mark.parametrize(
    "text",
    [
        "job,duration,release,due\na,7200,2026-01-30 08:00,2026-01-30T10:00:00\n"
        "b,1800,,2026-01-30T10:15:00\nc,3600,2026-01-30 12:00,\n",
        "Job;Duration;Release;Due\na;2:00:00;30.01.2026 08:00;30.01.2026 10:00\n"
        "b;0:30:00;;30.01.2026 10:15\nc;1:00:00;30.01.2026 12:00;\n",
        "job,duration,release,due\na,2h,1/30/2026 8:00 AM,1/30/2026 10:00 AM\n"
        "b,30 min,,1/30/2026 10:15 AM\nc,1h,1/30/2026 12:00 PM,\n",
        "job,duration,release,due\na,7200,2026-01-30T09:00+01:00,2026-01-30T10:00Z\n"
        "b,1800,,2026-01-30T05:15-05:00\nc,3600,2026-01-30T12:00Z,\n",
    ],
)
def test_dates_count_from_the_first_release_and_come_back_as_dates(tmp_path, text):
    (tmp_path / "jobs.csv").write_text(text)
    result = schedule(tmp_path / "jobs.csv", objective="tardiness")
    files = schedule_files(result)
    assert [",".join(row.split(",")[:6]) for row in files["schedule.csv"].splitlines()] == [
        "job,machine,start,end,starts_at,ends_at",
        "a,1,0,7200,2026-01-30 08:00:00,2026-01-30 10:00:00",
        "b,1,7200,9000,2026-01-30 10:00:00,2026-01-30 10:30:00",
        "c,1,14400,18000,2026-01-30 12:00:00,2026-01-30 13:00:00",
    ]
    assert (result.objective, result.summary()["origin"]) == (900, "2026-01-30T08:00:00")
    assert "seconds since 2026-01-30 08:00:00" in files["report.html"]


def test_durations_in_hours_need_their_unit():
    jobs = JOBS.assign(duration=[2, 0.5, 1], release=pd.to_datetime(RELEASE), due=DUE)
    result = schedule(jobs, objective="tardiness", unit="h")
    assert (result.objective, result.table["start"].tolist()) == (0.25, [0, 2, 4])
    assert str(result.table["ends_at"][1]) == "2026-01-30 10:30:00"
    assert not result.notes
    assert "--unit" in schedule(jobs).notes[0]


@pytest.mark.parametrize(("unit", "hour"), [("ms", 3.6e6), ("min", 60), ("h", 1), ("d", 1 / 24)])
def test_a_job_that_just_fits_is_on_time_in_any_unit(unit, hour):
    release = pd.Timestamp("2026-01-30 08:00") + pd.to_timedelta([0, 70, 197], "min")
    jobs = JOBS.assign(duration=hour, release=release, due=release + pd.Timedelta(hours=1))
    result = schedule(jobs, objective="tardiness", unit=unit)
    assert result.objective == 0
    assert result.table["ends_at"].tolist() == jobs["due"].tolist()


def test_day_numbers_serve_beside_durations_in_days():
    jobs = JOBS[:1].assign(duration=2, release=46035.33333)
    assert schedule(jobs, unit="d").table["end"][0] == pytest.approx(46037.33333, abs=1e-3)


def test_clock_times_are_seconds():
    jobs = JOBS.assign(release=["0:00:00", "1-02:03:04", "03:00:00"])
    table = schedule(jobs).table
    assert table["start"].tolist() == [0, 93784, 10800]
    assert list(table) == ["job", "machine", "start", "end"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"due": DUE}, "needs a date to start from"),
        ({"due": DUE, "release": [0, 1, 2]}, "needs a date to start from"),
        ({"due": [1, 2, 3], "release": RELEASE}, "dates in both"),
        ({"release": ["2026-01-30", "soon", None]}, "Row 2 of column 'release' is 'soon'"),
        ({"release": ["08:30", "09:00", "10:00"]}, "--clock h:m"),
        ({"release": [46035.33333, 46035.34375, None]}, "number for 2026-01-13 08:00"),
    ],
)
def test_what_cannot_be_counted_is_named(columns, message):
    with pytest.raises(EmlError, match=message):
        schedule(JOBS.assign(**columns))


def test_schedule_names_the_keywords_that_it_passes_on():
    for name in inspect.signature(build_problem).parameters:
        assert name in schedule.__doc__ or name in inspect.signature(schedule).parameters
