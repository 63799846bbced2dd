"""A plan beside a later log."""

import json

import pandas as pd
import pytest
from typer.testing import CliRunner

from eml import EmlError, learn
from eml.cli import build_app
from eml.files.outputs import write_files
from eml.report.schedule import schedule_files
from eml.scheduling import schedule, score
from eml.scheduling.generated import generated_jobs, generated_log

JOBS = pd.DataFrame({"job": ["c", "b", "=a"], "minutes": [3, 2, 1], "deadline": [7, None, None]})
LOG = pd.DataFrame({"job": ["b", "=a", "c", "other"], "runtime": [2, 5, 3, 9]})


@pytest.fixture(scope="module")
def plan():
    return schedule(JOBS.rename(columns={"minutes": "duration"}), unit="min", solver="cpsat")


@pytest.fixture
def folder(plan, tmp_path):
    write_files(tmp_path, schedule_files(plan))
    return tmp_path


def test_the_job_that_overran_gets_the_blame(plan, folder):
    for scored in (score(plan, LOG), score(folder, LOG), score(folder / "schedule.csv", LOG)):
        assert (scored.planned, scored.real, scored.missed_deadlines) == (10, 22, 1)
        assert scored.table["effect"].tolist() == [0, 0, 12]
        assert scored.real_gain == pytest.approx(1 - 22 / 18)
        assert scored.observed is None
        assert not scored.notes


def test_jobs_that_overrun_side_by_side_share_the_blame():
    jobs = pd.DataFrame({"job": ["a", "b"], "duration": 10})
    result = schedule(jobs, machines=2, objective="makespan", time_limit=1)
    assert score(result, jobs.assign(duration=14)).table["effect"].tolist() == [2, 2]


def test_a_log_of_dates_counts_in_the_plans_unit_and_shows_the_waits(plan):
    at = [f"2027-01-04 08:{minute:02}:00" for minute in (0, 5, 6, 8, 8, 11)]
    scored = score(plan, pd.DataFrame({"job": ["=a", "b", "c"], "start": at[::2], "end": at[1::2]}))
    assert (scored.real, scored.observed) == pytest.approx((22, 24))


def test_absent_and_repeated_jobs_are_noted(plan):
    log = pd.DataFrame({"job": "b", "runtime": [4, 1], "state": ["COMPLETED", "FAILED"]})
    scored = score(plan, log)
    assert scored.real == 14
    assert "more than once" in scored.notes[0]
    assert "2 of the 3" in scored.notes[1]


def test_refusals(plan, folder):
    with pytest.raises(EmlError, match="none of the plan's jobs"):
        score(plan, LOG.assign(job=list("wxyz")))
    with pytest.raises(EmlError, match="folder that `eml schedule` wrote"):
        score(folder / "elsewhere", LOG)
    saved = json.loads((folder / "plan.json").read_text())
    saved["plan"]["order"]["order"][0] = 99
    (folder / "plan.json").write_text(json.dumps(saved))
    with pytest.raises(EmlError, match="damaged"):
        score(folder, LOG)


def test_closed_times_are_kept_in_the_file(tmp_path):
    jobs = pd.DataFrame({"job": ["a", "b"], "duration": [5, 4], "after": [None, "a"]})
    closed = pd.DataFrame({"start": [10], "end": [20], "every": [20]})
    result = schedule(jobs, closed=closed, objective="makespan", time_limit=1)
    write_files(tmp_path, schedule_files(result))
    assert score(tmp_path, jobs.assign(duration=[27, 4])).real == 44


def test_from_the_schedule_command_to_the_score(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    learn.fit(generated_log(200), "runtime", kind="forest").save("model.eml")
    generated_jobs(5).to_csv("jobs.csv", index=False)

    def eml(command):
        return CliRunner().invoke(build_app(), command.split(), catch_exceptions=False).output

    said = eml(
        "schedule jobs.csv --model model.eml --choose nodes --capacity nodes=16 --out plan "
        "--objective makespan --time-limit 1"
    )
    summary = json.loads((tmp_path / "plan/summary.json").read_text())
    assert "80% range" in said
    assert summary["expected"]["low"] < summary["expected"]["high"]
    table = pd.read_csv("plan/schedule.csv")
    log = table[["job", "nodes"]].assign(runtime=3 * (table["end"] - table["start"]))
    log.assign(nodes=[99, *log["nodes"][1:]]).to_csv("later.csv", index=False)
    said = eml("score plan later.csv")
    assert "above the 80% range" in said
    assert "1 job(s) ran with another nodes" in said
    scored = json.loads((tmp_path / "plan/score.json").read_text())
    assert scored["real"] == pytest.approx(3 * summary["objective"])
    assert "Where it went wrong" in (tmp_path / "plan/score.html").read_text("utf-8")
