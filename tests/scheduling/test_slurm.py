"""The script for Slurm, run against stand-ins that only record their arguments."""

import os
import shutil
import subprocess

import pandas as pd
import pytest

from eml.report.schedule import schedule_files
from eml.scheduling import schedule
from tests.scheduling.test_reading import QUEUE

pytestmark = pytest.mark.skipif(os.name != "posix" or not shutil.which("sh"), reason="needs sh")
RECORD = 'printf "%s\\0" "$@" >> calls; printf "\\1" >> calls; echo x >> count\n'
STAND_INS = {
    "sbatch": RECORD + 'echo "$(($(wc -l < count) + 100));cluster"',
    "scontrol": RECORD,
    "squeue": "echo 'afterok:7(unfulfilled)'",
}


def calls(script, folder):
    for name, body in STAND_INS.items():
        (folder / name).write_text(f"#!/bin/sh\n{body}\n")
        (folder / name).chmod(0o755)
    (folder / "submit.sh").write_text(script)
    path = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", "submit.sh"], cwd=folder, env=path, check=True)
    return [call.split("\0")[:-1] for call in (folder / "calls").read_text().split("\1")[:-1]]


def test_names_and_commands_arrive_as_text_and_in_order(tmp_path):
    names = ["a b'$(touch made)", "-x\n`touch made`", 'c"; touch made #']
    jobs = pd.DataFrame({"job": names, "duration": [1, 2, 3], "gpus": 2})
    jobs = jobs.assign(command=["echo $HOME; touch made", None, None], after=[[], [], names[:1]])
    script = schedule_files(schedule(jobs, capacity={"gpus": 2}), slurm=True)["submit.sh"]
    first, second, third = (call[1:] for call in calls(script, tmp_path))
    assert first == [f"--job-name={names[0]}", "--gpus=2", "--wrap=echo $HOME; touch made"]
    assert second[2:] == ["--dependency=afterany:101", f"./{names[1]}.sh"]
    assert third[:3] == [
        f"--job-name={names[2]}",
        "--gpus=2",
        "--dependency=afterok:101,afterany:102",
    ]
    assert not (tmp_path / "made").exists()


def test_a_live_queue_is_reordered_in_place(tmp_path):
    (tmp_path / "queue.txt").write_text(QUEUE)
    result = schedule(tmp_path / "queue.txt", capacity={"gpus": 2})
    assert result.table["starts_at"].astype(str).tolist() == [
        "2026-03-01 09:00:00",
        "2026-03-01 14:00:00",
    ]
    script = schedule_files(result)["submit.sh"]
    assert calls(script, tmp_path) == [["update", "JobId=3", "Dependency=afterok:7,afterany:2"]]


def test_a_job_planned_after_a_closed_time_waits_for_its_end(tmp_path):
    jobs = pd.DataFrame({"job": ["a", "b"], "duration": [4, 5]})
    plan = schedule(jobs, closed=pd.DataFrame({"start": [6], "end": [20]}))
    first, second = calls(schedule_files(plan, slurm=True)["submit.sh"], tmp_path)
    assert not any(word.startswith("--begin") for word in first)
    assert "--begin=now+20" in second


def test_a_queued_job_waits_for_the_end_of_a_closed_time(tmp_path):
    (tmp_path / "queue.txt").write_text(QUEUE)
    closed = pd.DataFrame({"start": ["2026-03-01 14:30"], "end": ["2026-03-01 18:00"]})
    plan = schedule(tmp_path / "queue.txt", capacity={"ReqCPUS": 8}, closed=closed)
    updates = calls(schedule_files(plan)["submit.sh"], tmp_path)
    assert ["update", "JobId=3", "StartTime=2026-03-01T18:00:00"] in updates
