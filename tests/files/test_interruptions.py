"""Real commands that are killed, run out of disk, lose their reader, or are aimed at an input."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from eml.cli import build_app
from eml.errors import EmlError

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")

MODEL = Path(__file__).with_name("format_1") / "network.eml"
SELECT = ("select", "runs.csv", "--out", "out")
PREDICT = ("predict", str(MODEL), "runs.csv")
EARLIER = {"selection.json": "earlier", "report.html": "earlier"}
SMALL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
# The signal comes when one file is on disk and the other is being written.
SIGNAL = """
import os, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
calls = iter([lambda: None, lambda: signal.raise_signal({})])
os.fsync = lambda descriptor: next(calls)()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{size},{kind},{size * len(kind)}" for size in range(1, 30) for kind in ("slow", "fast")
    ]
    Path("runs.csv").write_text("\n".join(["size,machine,runtime", *rows]))
    Path("out").mkdir()
    for name, text in EARLIER.items():
        Path("out", name).write_text(text)


def run(arguments, first="", stdout=subprocess.DEVNULL, unbuffered=""):
    return subprocess.run(
        [sys.executable, "-B", "-c", f"{first}\nfrom eml.cli import main; main()", *arguments],
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
    )


def written():
    return {path.name: path.read_text("utf-8") for path in Path("out").iterdir()}


def test_ctrl_c_leaves_the_folder_as_it_was():
    done = run(SELECT, SIGNAL.format(int(signal.SIGINT)))
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    assert written() == EARLIER


def test_a_killed_run_leaves_earlier_outputs_and_a_later_one_clears_up():
    assert run(SELECT, SIGNAL.format(int(signal.SIGKILL))).returncode == -signal.SIGKILL
    assert written().items() > EARLIER.items()
    for path in Path("out").iterdir():
        os.utime(path, (0, 0))
    assert CliRunner().invoke(build_app(), SELECT).exit_code == 0
    assert written().keys() == EARLIER.keys()


def test_a_full_disk_leaves_the_folder_as_it_was():
    done = run(SELECT, SMALL_DISK)
    assert done.returncode == 1
    assert "File too large. Make room" in done.stderr
    assert written() == EARLIER


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_results_that_are_printed_to_a_full_disk_are_an_error(unbuffered):
    with Path("forecasts.csv").open("w") as file:
        done = run(PREDICT, SMALL_DISK, file, unbuffered)
    assert done.returncode == 1
    assert done.stderr.endswith("File too large. Make room, or choose another place.\n")


def test_a_closed_pipe_is_no_cause_for_a_message():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        assert run(PREDICT, stdout=pipe).stderr == ""


@pytest.mark.parametrize(
    "arguments",
    [
        "fit link.csv --out out/report.html",
        "select link.csv --out out",
        "queue fit link.csv --arrival size --departure runtime --out m --report out/report.html",
    ],
)
def test_an_input_is_never_overwritten(arguments):
    runs = Path("runs.csv").read_text()
    Path("out/report.html").write_text(runs)
    Path("link.csv").symlink_to("out/report.html")
    with pytest.raises(EmlError, match="is an input"):
        CliRunner().invoke(build_app(), arguments, catch_exceptions=False)
    assert written() == EARLIER | {"report.html": runs}
