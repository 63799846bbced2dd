"""What sacct prints, on generated jobs: each is read as Slurm means it, or refused."""

import numpy as np
import pandas as pd
import pytest

from eml.errors import EmlError
from eml.files import logs, times

FIELDS = "JobID|User|State|Elapsed|ReqCPUS|ReqNodes|ReqMem"


@pytest.fixture
def read(tmp_path):
    def write_and_read(*lines):
        (tmp_path / "log").write_text("\n".join(lines) + "\n")
        jobs = logs.read_jobs(tmp_path / "log")
        pd.testing.assert_frame_equal(logs.read_jobs(jobs), jobs)
        return jobs

    return write_and_read


def aligned(widths, *rows):
    """Text is cut with a plus. Elapsed is not, and pushes what follows."""
    header, *rows = (row.split("|") for row in rows)

    def cell(field, text, width):
        return (
            text if len(text) <= width or field == "Elapsed" else text[: width - 1] + "+"
        ).rjust(width)

    ruler = ["-" * width for width in widths]
    return [" ".join(map(cell, header, row, widths)) for row in (header, ruler, *rows)]


@pytest.mark.parametrize(
    ("written", "megabytes"),
    [
        ("4Gc", 8 * 4096),
        ("4Gn", 2 * 4096),
        ("4G", 4096),
        ("4194304K", 4096),
        ("2147486648Mn", 8 * 3000),
        ("0?", 0),
    ],
)
def test_memory_is_the_jobs_total(read, written, megabytes):
    jobs = read(FIELDS, f"1|ann|COMPLETED|00:10:00|8|2|{written}")
    assert jobs["ReqMem"].tolist() == [megabytes]
    logs.check_schedulable(jobs, ["ReqMem"])


def test_a_total_that_cannot_be_worked_out_is_no_demand(read):
    jobs = read("JobID|State|Elapsed|ReqMem", "1|COMPLETED|00:10:00|4Gc")
    logs.check_schedulable(jobs)
    with pytest.raises(EmlError, match=r"for each cpu.*Add ReqCPUS"):
        logs.check_schedulable(jobs, ["reqmem"])


def test_counts_that_units_rounded_away(read):
    rows = ["1|a|FAILED|00:10:00|8|0.00G|4G|cpu=8,node=2", "2|a|FAILED|00:10:00|2K|0.00K|4G|"]
    jobs = read(FIELDS + "|ReqTRES", *rows)
    np.testing.assert_array_equal(jobs[["ReqNodes", "ReqCPUS"]], [[2, 8], [np.nan, 2048]])
    with pytest.raises(EmlError, match="without --units"):
        logs.check_schedulable(jobs, ["ReqNodes"])


def test_gpus(read):
    cells = {
        "cpu=4,gres/gpu=2,gres/gpu:a100=2,gres/gpumem=80G|": 2,
        "gres/gpu:a100=1,gres/gpu:1g.5gb=3|": 4,
        "cpu=4|cpu=4,gres/gpu=1": 1,
        "cpu=4,gres/gpuutil=90|": 0,
        "|": 0,
    }
    jobs = read("JobID|ReqTRES|AllocTRES", *(f"{n}|{cell}" for n, cell in enumerate(cells)))
    assert jobs["gpus"].tolist() == logs.read_log(jobs)["gpus"].tolist() == list(cells.values())
    old = read("JobID|ReqCPUS|NNodes|ReqGRES", "1|4|2|gpu:k80:2", "2|4|1|gpu", "3|4|1|gpu:3")
    assert old["gpus"].tolist() == [4, 1, 3]


def test_waiting_tasks_of_an_array_are_jobs_within_its_limit(read):
    rows = ["5_0|RUNNING|01:00", "5_[1-3,7-11:2%2]|PENDING|01:00", "6_[1-9]|CANCELLED|01:00"]
    jobs = read("JobID|State|Timelimit", *rows)
    assert jobs["JobID"].tolist() == [*(f"5_{n}" for n in (0, 1, 2, 3, 7, 9, 11)), "6_[1-9]"]
    after = logs.predecessors(jobs)["after"].fillna("").tolist()
    assert after == ["", "", "5_0", "5_1", "5_2", "5_3", "5_7", ""]
    with pytest.raises(EmlError, match="--array"):
        logs.check_schedulable(read("JobID|State|Timelimit", "5_[1,3,5...]|PENDING|01:00"))
    with pytest.raises(EmlError, match="limit"):
        read("JobID|State|Timelimit", f"5_[1-{10**30}]|PENDING|01:00")


def test_a_heterogeneous_job_holds_all_its_components_at_once(read):
    jobs = read(
        FIELDS,
        "70+0|ann|COMPLETED|00:10:00|16|1|1Gc",
        "70+0.batch||COMPLETED|00:10:00|16|1|",
        "70+1|ann|COMPLETED|00:11:00|8|2|1Gn",
        "71|ann|COMPLETED|00:05:00|8|1|1G",
    )
    assert jobs.drop(columns=["User", "State"]).to_numpy().tolist() == [
        ["70", 660, 24, 3, 18 * 1024],
        ["71", 300, 8, 1, 1024],
    ]


def test_aligned_output_with_cut_and_overlong_cells(read):
    lines = aligned(
        [12, 9, 10, 10, 8],
        "JobID|User|Elapsed|Timelimit|ReqCPUS",
        "12345678_10|ann|12-03:04:05|14-00:00:00|128",
        "12345678_10.batch||12-03:04:05||128",
        "12345678_10.0||00:04:05||128",
        "12345678_11|ann|00:10:00|Partition_Limit|4",
    )
    np.testing.assert_array_equal(
        read(*lines).iloc[:, 2:], [[1047845, 14 * 86400, 128], [600, np.nan, 4]]
    )
    with pytest.raises(EmlError, match="a job or one of its steps"):
        read(*aligned([12, 8], "JobID|ReqCPUS", "12345678_10|4", "12345678_10.batch|4"))


def test_bars_and_quotation_marks_stay_in_the_field_that_has_them(read):
    rows = [
        ("sim", "intel"),
        ("a.gz | sort", ""),
        ("sim", "intel|amd"),
        ("a|b", "c|d"),
        ('"x', 'y"'),
    ]
    lines = [f"{n}|{name}|00:10:00|COMPLETED|{needs}|4" for n, (name, needs) in enumerate(rows)]
    jobs = read("JobID|JobName|Elapsed|State|Constraints|ReqCPUS", *lines)
    assert list(zip(jobs["JobName"], jobs["Constraints"].fillna(""), strict=True)) == rows
    assert jobs["Elapsed"].eq(600).all()


def test_a_line_break_in_a_name_or_a_command_starts_no_job(read):
    jobs = read(
        "JobID|JobName|Elapsed|SubmitLine", "1|a", "b|00:10:00|cd x", "make", "2|c|00:10:00|"
    )
    assert jobs.fillna("").to_numpy().tolist() == [
        ["1", "a b", 600, "cd x make"],
        ["2", "c", 600, ""],
    ]


def test_headers_typed_as_words(read):
    assert read("Job ID,Elapsed,Req CPUS,Req Mem", "1,00:10:00,2,4Gc")["Req Mem"].tolist() == [8192]


def test_raw_fields_with_no_jobid(read):
    jobs = read("User|ElapsedRaw|TimelimitRaw", "ann|90|60", "|90|")
    assert logs.read_log(jobs)[["runtime", "requested_time"]].to_numpy().tolist() == [[90, 3600]]
    assert times.in_seconds(jobs, "ElapsedRaw")


def test_a_live_queue(read):
    header = "JobID|Submit|Start|End|Elapsed|State"
    rows = [
        "1|1970-01-01T00:00:00|1970-01-01T00:00:00|1970-01-01T00:01:00|00:01:00|COMPLETED",
        "2|1970-01-01T00:00:10|1970-01-01T00:01:00|Unknown|00:02:00|RUNNING",
        "3|1970-01-01T00:02:00|1970-01-01T09:00:00|Unknown|00:00:00|PENDING",
    ]
    now, started, elapsed = logs.live_queue(read(header, *rows))
    assert now == 180
    np.testing.assert_array_equal([started, elapsed], [[np.nan, 60, np.nan], [np.nan, 120, np.nan]])
    assert logs.live_queue(read(header, rows[0])) is None
