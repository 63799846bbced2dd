"""Links on headings, lag calendars and level-of-effort work hold up what planning tools say."""

import pandas as pd
import pytest

from eml.files.plans import read_plan_table
from eml.summary import Uncertainty, summarize
from tests.summary.test_files import XER, XML
from tests.summary.test_risk import DIAMOND, QUICK


def finish(rows, **days):
    """The finish of a plan in which each task is a phase, if these phases take so many days."""
    plan = pd.DataFrame(rows).assign(phase=lambda plan: plan["name"])
    points = dict.fromkeys(("optimistic", "likely", "pessimistic"), tuple(days.values()))
    estimates = pd.DataFrame({"phase": list(days), **points}) if days else None
    given = Uncertainty(estimates, spread=(1, 1, 1), runs=10)
    return summarize(plan, uncertainty=given, **QUICK).risk.p50


@pytest.mark.parametrize("dated", [False, True])
def test_a_link_between_headings_joins_all_their_tasks(dated):
    plan = {
        "name": ["works", "civil", "wiring", "trials", "short", "long"],
        "outline level": [1, 2, 2, 1, 2, 2],
        "duration": [None, 20, 10, None, 5, 30],
        "predecessors": ["", "", "", "1FS+2", "", ""],
    }
    if dated:
        plan["start"] = [0, 0, 0, 22, 22, 22]
    assert finish(plan) == 52
    assert finish(plan, wiring=50) == pytest.approx(82)
    assert finish(plan, civil=25, short=40) == pytest.approx(67)


def test_level_of_effort_follows_the_work(tmp_path):
    plan = {
        "name": ["draw", "build", "manage"],
        "start": [0, 5, 0],
        "finish": [5, 100, 100],
        "predecessors": ["", "1", "1SS;2FF"],
        "activity type": ["Task Dependent", "Task Dependent", "Level of Effort"],
    }
    assert finish(plan, build=60) == pytest.approx(65)
    typed = XER.replace("early_end_date", "early_end_date\ttask_type")
    (tmp_path / "plan").write_text(typed.replace("03-12 17:00", "03-12 17:00\tTT_LOE"))
    found = summarize(tmp_path / "plan", label="wbs:1", **QUICK)
    assert found.risk.planned_finish == pd.Timestamp("2027-03-05 17:00")
    assert found.risk.planned_cost == 250


SIX_DAYS = "".join(f"(0||{day}()((0||0(f|12:00|s|08:00)())))" for day in range(2, 8))


@pytest.mark.parametrize(
    ("rule", "lag"),
    [
        ("rcal_Predecessor", "+2.000d"),
        ("rcal_Successor", "+1.600d"),
        ("rcal_24Hour", "+0.667ed"),
        ("rcal_ProjDefault", "+4.667ed"),
    ],
)
def test_primavera_counts_a_lag_on_the_calendar_that_its_options_name(tmp_path, rule, lag):
    more = (
        "%T,PROJECT\n%F,proj_id,clndr_id\n%R,1,6\n"
        f"%T,SCHEDOPTIONS\n%F,proj_id,sched_calendar_on_relationship_lag\n%R,1,{rule}\n"
        f"%T,CALENDAR\n%F,clndr_id,day_hr_cnt,clndr_data\n%R,2,8\n%R,3,10\n%R,6,8,{SIX_DAYS}\n%E"
    )
    text = XER.replace("early_end_date", "early_end_date,proj_id,clndr_id").replace("%E", more)
    text = text.replace("05 17:00", "05 17:00,1,2").replace("12 17:00", "12 17:00,1,3")
    (tmp_path / "plan").write_text(text.replace(",", "\t"))
    assert read_plan_table(tmp_path / "plan")["predecessors"][2] == f"A-20 FS{lag}"


def test_ms_project_counts_a_lag_on_the_successors_calendar(tmp_path):
    shift = "<WorkingTime><FromTime>00:00:00</FromTime><ToTime>00:00:00</ToTime></WorkingTime>"
    days = "".join(
        f"<WeekDay><DayType>{day}</DayType><DayWorking>1</DayWorking>"
        f"<WorkingTimes>{shift}</WorkingTimes></WeekDay>"
        for day in range(8)
    )
    calendars = (
        f"<Calendars><Calendar><UID>3</UID><WeekDays>{days}</WeekDays></Calendar></Calendars>"
    )
    text = XML.replace("<Tasks>", calendars + "<Tasks>")
    for own, lag in ("-1", "+2.000d"), ("3", "+0.667ed"):
        (tmp_path / "plan").write_text(
            text.replace("<Cost>", f"<CalendarUID>{own}</CalendarUID><Cost>")
        )
        assert read_plan_table(tmp_path / "plan")["predecessors"][4] == f"1 FS{lag}"


def test_the_phases_on_the_critical_path_account_for_the_delay():
    found = summarize(DIAMOND, uncertainty=Uncertainty(spread=(1, 1, 2.5), runs=2000), **QUICK)
    drivers = found.drivers.set_index("name")
    assert drivers.index[0] == "B"
    assert drivers["criticality"][["A", "D"]].tolist() == [1, 1]
    assert (
        0 < drivers["criticality"]["C"] == pytest.approx(1 - drivers["criticality"]["B"], abs=2e-3)
    )
    late = found.risk.runs["finish"].mean() - 45
    absorbed = 10 * drivers["criticality"]["C"]  # its slack
    assert drivers["added_days"].sum() - absorbed == pytest.approx(late, abs=0.01)
    assert "assumed" not in repr(found)
    assert "P80 day 5" in (line := repr(summarize(DIAMOND, **QUICK)).splitlines()[-2])
    assert line.endswith("on an assumed spread of 0.9 / 1 / 1.3 times the plan")
