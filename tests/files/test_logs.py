import gzip

import numpy as np
import pytest

from eml.errors import EmlError
from eml.files.logs import predecessors, read_jobs, read_log

SWF = """; Version: 2.2
; UnixStartTime: 1000
1  0  5 100 4 -1 -1 4 600 -1 1 7 1 -1 -1 -1 -1 -1
2 10 -1  50 2 -1 -1 2  60 -1 0 8 1 -1 -1 -1 -1 -1
2 10  0  20 2 -1 -1 2  60 -1 2 8 1 -1 -1 -1 -1 -1
3 20 -1  -1 -1 -1 -1 1 -1 -1 5 7 1 -1 -1 -1 -1 -1
"""
SACCT = """JobID|JobName|User|Submit|Start|End|Elapsed|Timelimit|ReqMem|State|MaxRSS
1_0|a "b|ann|1970-01-01T00:00:10|1970-01-01T00:00:20|1970-01-02T02:03:24|1-02:03:04|\
2-00:00:00|4G|COMPLETED|
1_0.batch|batch||1970-01-01T00:00:20|1970-01-01T00:00:20|1970-01-02T02:03:24|1-02:03:04|||COMPLETED|9K
2|b|bob|1970-01-01T00:00:30|1970-01-01T00:00:30|1970-01-01T00:30:30|00:30:00|30:00|500Mn|TIMEOUT|
3|b|bob|1970-01-01T00:00:40|None|1970-01-01T00:00:50|00:00:00|UNLIMITED|0?|CANCELLED by 5|
4|b|bob|1970-01-01T00:00:50|1970-01-01T00:00:50|Unknown|00:10:00|30:00|1Gc|RUNNING|
"""


def test_swf(tmp_path):
    (tmp_path / "log").write_bytes(gzip.compress(SWF.encode()))
    log = read_log(tmp_path / "log")
    assert log["job"].tolist() == ["1", "2", "3"]
    assert log["state"].tolist() == ["completed", "failed", "cancelled"]
    np.testing.assert_array_equal(log["end"], [105, 60, np.nan])
    np.testing.assert_array_equal(log["requested_time"], [600, 60, np.nan])
    assert log.attrs["origin"] == 1000


def test_a_short_swf_line_is_refused(tmp_path):
    (tmp_path / "log").write_text(SWF + "4 30 0\n")
    with pytest.raises(EmlError, match="needs 18 numbers"):
        read_log(tmp_path / "log")


def test_sacct(tmp_path):
    (tmp_path / "log").write_text(SACCT)
    log = read_log(tmp_path / "log")
    assert log["job"].tolist() == ["1_0", "2", "3", "4"]
    assert log["state"].tolist() == ["completed", "timeout", "cancelled", "unfinished"]
    assert log["runtime"].tolist() == [93784, 1800, 0, 600]
    assert log["submit"].tolist() == [10, 30, 40, 50]
    assert log["requested_memory"].tolist() == [4096, 500, 0, 1024]
    np.testing.assert_array_equal(log["requested_time"], [172800, 1800, np.nan, 1800])
    assert "MaxRSS" not in log
    assert read_log(log).equals(log)


def test_sacct_headers_may_be_spelled_another_way(tmp_path):
    (tmp_path / "log").write_text(
        "job id;elapsed;timelimit raw;reqmem\n1;00:10:00;30;4G\n1.batch;00:10:00;;\n1.0;0:09:00;;\n"
    )
    log = read_log(tmp_path / "log")
    assert log[["runtime", "requested_time", "requested_memory"]].to_numpy().tolist() == [
        [600, 1800, 4096]
    ]


def test_a_job_with_a_dot_in_its_name_is_no_step(tmp_path):
    (tmp_path / "log").write_text(
        "JobID,Account,State,Elapsed\n1.pbs,a,Done,60\n2.pbs,a,Killed,5\n3.pbs,a,Queued,0\n"
    )
    assert read_log(tmp_path / "log")["state"].tolist() == ["completed", "cancelled", "unfinished"]


@pytest.mark.parametrize("year", ["0001", "9999"])
def test_a_placeholder_date_is_named(tmp_path, year):
    (tmp_path / "log").write_text(SACCT.replace("1970", year, 1))
    with pytest.raises(EmlError, match="Row 1 of column"):
        read_log(tmp_path / "log")


def test_a_table_keeps_its_other_columns(tmp_path):
    (tmp_path / "log").write_text("Job ID,Submit Time,Start Time,End Time,size\n07,0,5,25,1.5\n")
    row = read_log(tmp_path / "log").iloc[0]
    assert row[["job", "submit", "runtime", "size"]].tolist() == ["07", 0, 20, 1.5]


def test_swf_jobs_follow_their_preceding_job_after_its_think_time(tmp_path):
    rows = [(1, -1, -1), (2, 1, 50), (3, 2, -1), (4, 99, 7)]
    lines = [f"{job} 0 0 9 1 -1 -1 1 9 -1 1 1 1 1 1 1 {after} {lag}\n" for job, after, lag in rows]
    (tmp_path / "log").write_text("".join(lines))
    found = predecessors(read_jobs(tmp_path / "log")).fillna("")
    assert found.to_numpy().tolist() == [["", 0], ["1", 50], ["2", 0], ["", 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{\n "meta": {"plugin": {}},\n "jobs": []}', "Slurm's JSON.*sacct --parsable2"),
        ('[{"job": 1}]', "JSON.*CSV"),
        (SACCT.split("\n", 1)[1], "--noheader"),
        ("12    sim   cpu  4  COMPLETED  0:0\n", "--noheader"),
        ("01/05/2026 08:00:00;E;12.host;user=ann start=1\n", "PBS.*CSV"),
        (
            "# Version: 8\nall.q:n1:g:ann:sim:12:sge:0" + ":1767600000" * 3 + ":0" * 34,
            "Grid Engine",
        ),
        ('"JOB_FINISH" "10.1" 1767600000 12\n', "LSF.*bjobs"),
        (b"\xd0\xcf\x11\xe0\0\0MSProject.MPP14", "MPP.*XML"),
        (b"%PDF-1.7\n", "PDF"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, content, message):
    (tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(EmlError, match=message):
        read_log(tmp_path / "log")


def test_a_table_that_borrows_one_of_slurms_names_keeps_its_other_columns(tmp_path):
    (tmp_path / "log").write_text("JobID,Timelimit,runtime,size\n1,60,20,1.5\n")
    assert read_log(tmp_path / "log")["size"].tolist() == [1.5]
