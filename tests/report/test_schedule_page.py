"""What the schedule's page and files hold, read from the page's own blocks."""

import io
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from eml.report.page import Page
from eml.report.schedule import schedule_files, schedule_page
from eml.scheduling import schedule
from tests.scheduling.helpers import linear, table


def block(page, title):
    return next(block for block in page.blocks if block.get("title") == title)


def traces(page, title="Gantt chart"):
    return {trace["name"]: trace for trace in block(page, title)["figure"]["data"]}


def figures(page):
    return {figure.label: figure for figure in page.blocks[0]["figures"]}


@pytest.mark.parametrize("count", [4, 3000])
def test_a_pool_draws_every_job_even_those_without_the_first_capacity(count):
    jobs = pd.DataFrame({"job": np.arange(count), "duration": 2, "cpus": np.arange(count) % 3})
    jobs["gpus"] = 1 * (jobs["cpus"] == 0)
    page = schedule_page(schedule(jobs, capacity={"gpus": 1, "cpus": 4}, time_limit=0))
    texts = traces(page)[""]["hovertext"]
    assert {int(re.match(r"job: (\d+)", text)[1]) for text in texts if text} == set(range(count))


def test_a_shop_shows_its_rules_in_dates_and_units():
    jobs = table(
        "job,order,duration,machine,colour,due,deadline,fitter,price",
        "cut,A,120,saw,red,2027-01-04 09:00,,F1,2",
        "coat,A,240,booth,red,,,F1,1",
        "tint,B,60,booth,blue,,2027-01-04 07:00,,1",
    )
    result = schedule(
        jobs,
        unit="min",
        now="2027-01-04 06:00",
        orders="order",
        exclusive="fitter",
        cost="price",
        setup=table("from,to,duration", "blue,red,30"),
        family="colour",
        closed=table("start,end", "10:00,11:00"),
        resumable=True,
        objective="tardiness",
    )
    page = schedule_page(result)
    drawn, shown = traces(page), figures(page)
    assert {"A", "B", "deadline", "late, from its due date"} < drawn.keys()
    assert drawn["closed"]["x"][:2] == ["2027-01-04T10:00:00", "2027-01-04T11:00:00"]
    assert drawn["changeover"]["x"][:2] == ["2027-01-04T07:30:00", "2027-01-04T08:00:00"]
    assert len(traces(page, "Gantt chart by fitter")["A"]["x"]) == 2
    assert (shown["Weighted tardiness"].value, shown["Cost"].value) == ("4 h", "540")
    assert [(row[0], row[-1]) for row in block(page, "Critical path")["rows"]] == [
        ("cut", "nothing"),
        ("coat", "the job before it"),
    ]


def test_the_users_columns_follow_the_schedules():
    jobs = table("Job,Duration,Customer,Start", "a,2h,=x,soon")
    written = pd.read_csv(io.StringIO(schedule_files(schedule(jobs, unit="h"))["schedule.csv"]))
    assert written.to_dict("records") == [
        {"job": "a", "machine": 1, "start": 0, "end": 2}
        | {"Duration": 2, "Customer": "'=x", "Start (given)": "soon"}
    ]


def test_nothing_is_called_best_over_a_poor_model():
    log = pd.DataFrame({"size": np.arange(1, 21), "runtime": np.arange(20, 0, -1)})
    result = schedule(table("job,size", "a,3"), linear({"size": 1}), history=log)
    assert "The model is poor" in result.notes[0]
    assert (
        figures(schedule_page(result))["Status"].note == "only as predicted, and the model is poor"
    )


def test_every_figure_has_a_unit_and_none_is_dust():
    jobs = table("job,duration,due", "a,0.1,0.1", "b,0.2,0.3", "c,0.7,0.9")
    result = schedule(jobs, objective="tardiness")
    assert figures(schedule_page(result))["Weighted tardiness"].value == "0.1 time units"
    assert schedule(jobs[:2], objective="tardiness").objective == 0
    assert (
        "lower bound"
        not in figures(schedule_page(replace(result, bound=0.0)))["Weighted tardiness"].note
    )


def test_a_huge_plan_draws_its_first_jobs_and_says_so(monkeypatch):
    monkeypatch.setattr("eml.report.gantt._MOST_DRAWN", 2)
    jobs = pd.DataFrame({"job": ["one", "two", "three"], "duration": [1, 2, 3]})
    blocks = schedule_page(schedule(jobs)).blocks
    gantt = next(block for block in blocks if block.get("title") == "Gantt chart")
    assert gantt["figure"]["data"][0]["text"] == ["one", "two"]
    assert "Only the first 2 jobs" in gantt["caption"]
    assert gantt["figure"]["layout"]["xaxis"]["range"][1] == pytest.approx(3, abs=0.1)


def test_notes_show_names_as_code_and_keep_markup_as_text():
    page = Page("Notes")
    page.notes(["Run `eml fit` or give --trust-model, not `<b>`."])
    expected = "Run <code>eml fit</code> or give <code>--trust-model</code>, not `&lt;b&gt;`."
    assert expected in page.html()
