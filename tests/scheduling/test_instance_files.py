"""PSPLIB, MMLIB, FJSPLIB and JSPLIB files, given straight to the scheduler."""

import gzip

import pandas as pd
import pytest
from typer.testing import CliRunner

from eml.cli import build_app
from eml.errors import EmlError
from eml.scheduling import schedule
from eml.scheduling.reading import instances
from eml.scheduling.reading.instances import instance_keywords

JOB_SHOP = "2 2\n0 3 1 2\n1 4 0 1\n"
FLEXIBLE = "2 2 1.5\n2 2 1 3 2 6 1 2 2.5\n1 2 1 9 2 1\n"
STARS = "*" * 30
PROJECT = f"""jobs (incl. supersource/sink ): 4
{STARS}
PRECEDENCE RELATIONS:
jobnr. #modes #successors successors
1 1 2 2 3
2 2 1 4
3 2 1 4
4 1 0
{STARS}
REQUESTS/DURATIONS:
jobnr. mode duration R 1 N 1
{"-" * 30}
1 1 0 0 0
2 1 2 3 5
  2 6 2 1
3 1 3 2 5
  2 7 2 1
4 1 0 0 0
{STARS}
RESOURCEAVAILABILITIES:
R 1 N 1
4 6
{STARS}
"""


def saved(folder, name, text):
    data = text.encode()
    (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
    return folder / name


@pytest.mark.parametrize(
    ("name", "text", "makespan"),
    [
        ("shop.txt", JOB_SHOP, 6),
        ("ft", "#+++\n# instance two\n\n" + JOB_SHOP.replace(" ", "\t"), 6),
        ("SHOP.JSS.gz", "\ufeff" + JOB_SHOP.replace("\n", "\r\n"), 6),
        ("from_one.txt", "2 2\n1 3 2 2\n2 4 1 1\n", 6),
        ("shop.fjs", FLEXIBLE, 5.5),
        ("no_mean.txt", FLEXIBLE.replace(" 1.5", ""), 5.5),
        ("project.mm", PROJECT, 6),
        ("project.txt.gz", PROJECT.replace("\n", "\r\n"), 6),
    ],
    ids=lambda value: str(value)[:14],
)
def test_files_give_their_optima(tmp_path, name, text, makespan):
    result = schedule(saved(tmp_path, name, text), threads=1)
    assert (result.status, result.objective) == ("optimal", makespan)


def test_the_users_own_flags_come_first(tmp_path):
    path = saved(tmp_path, "project.mm", PROJECT)
    assert schedule(path, total={"N1": 10}, threads=1).objective == 5
    assert schedule(path, total={"N1": 10}, capacity={"R1": 5}, threads=1).objective == 3
    assert schedule(saved(tmp_path, "a.txt", JOB_SHOP), objective="flow", threads=1).objective == 11


def test_the_command_takes_a_file(tmp_path):
    path = saved(tmp_path, "shop.fjs", FLEXIBLE)
    run = CliRunner().invoke(build_app(), ["schedule", str(path), "--out", str(tmp_path / "out")])
    assert run.exit_code == 0, run.output
    plan = pd.read_csv(tmp_path / "out" / "schedule.csv").set_index("job")
    assert plan["machine"].to_dict() == {"J1-1": "M1", "J1-2": "M2", "J2-1": "M2"}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "3 2\n0 3 1 2\n1 4 0 1\n", "promises 3 jobs, but 2"),
        ("a.txt", "2 2\n0 3 1 2\n1 4 0\n", "job 2 should hold pairs"),
        ("a.txt", "2 2\n0 3 1 2\n7 4 0 1\n", "job 2 .* numbered up to 2"),
        ("a.txt", "2 2\n0 3 1 -2\n1 4 0 1\n", "'-2'"),
        ("a.fjs", FLEXIBLE.removesuffix(" 1\n"), "job 2 should hold the number of operations"),
        ("a.fjs", FLEXIBLE.strip() + " 1 1 1", "job 2 should hold the number of operations"),
        ("a.fjs", "", "first line"),
        ("a.sm", PROJECT[:200], "not a whole PSPLIB"),
        ("a.mm", PROJECT.replace("  2 6 2 1", "  2 6 2"), "should be one of job 2"),
        ("a.mm", PROJECT.replace("2 2 1 4", "2 1 1 4"), "should be one of job 3"),
        ("a.mm", PROJECT.replace("3 2 1 4", "3 2 1 9"), "successor 9"),
    ],
    ids=range(11),
)
def test_damage_is_named(tmp_path, name, text, message):
    with pytest.raises(EmlError, match=f"Cannot read .*{message}"):
        instance_keywords(saved(tmp_path, name, text))


def test_tables_and_logs_are_left_alone(tmp_path):
    assert instance_keywords(saved(tmp_path, "jobs.txt", "job duration\n1 2\n")) is None
    assert instance_keywords(saved(tmp_path, "log.txt", "1 0 5 7 " * 4 + "1 1\n")) is None
    assert instance_keywords(saved(tmp_path, "jobs.csv", JOB_SHOP)) is None


def test_a_file_past_the_limit_is_refused(tmp_path):
    with pytest.raises(EmlError, match="may hold 20 MB"):
        instance_keywords(saved(tmp_path, "a.txt", JOB_SHOP + " " * instances.MOST_BYTES))


@pytest.mark.parametrize(
    ("file", "optimum"),
    [
        ("job_shop/ft06.txt", 55),
        ("flexible_shop/HurinkJurischThole1994/edata/ft06.txt", 55),
        ("project/j30/j3012_1.sm", 47),
        ("multi_mode/MMLIB50/J504_1.mm", 19),
    ],
)
def test_public_files_give_their_published_optima(data_dir, file, optimum):
    result = schedule(data_dir / "shops" / file, time_limit=60, threads=1)
    assert (result.status, result.objective) == ("optimal", optimum)
