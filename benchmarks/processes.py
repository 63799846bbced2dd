"""Time a new Python process, from its start to its exit, with its peak memory.

A process's peak memory counts that of the one that started it. So a small launcher, this module
run as a script, starts the process and measures it.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

_BYTES_A_UNIT = 1 if sys.platform == "darwin" else 1024  # of ru_maxrss


class Run(NamedTuple):
    seconds: float
    megabytes: int
    output: str


def run_eml(*words: object, folder: Path | None = None, empty_cache: bool = False) -> Run:
    return run_python("-m", "eml", *words, folder=folder, empty_cache=empty_cache)


def run_python(*words: object, folder: Path | None = None, empty_cache: bool = False) -> Run:
    """With `empty_cache`, numba has compiled nothing yet, as on the first run after an install."""
    with TemporaryDirectory() as scratch:
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        if empty_cache:
            environment["NUMBA_CACHE_DIR"] = scratch
        figures = Path(scratch, "figures.json")
        line = [sys.executable, "-m", __name__, figures, *map(str, words)]
        done = subprocess.run(line, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"python {' '.join(map(str, words))} failed:\n{done.stderr}")
        seconds, megabytes = json.loads(figures.read_text())
        return Run(seconds, megabytes, done.stdout)


def _launch(figures: str, *words: str) -> int:
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *words], process_group=0)
    try:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    finally:
        with suppress(ProcessLookupError):  # a child that still compiles would slow the next run
            os.killpg(process.pid, signal.SIGKILL)
    Path(figures).write_text(json.dumps([seconds, usage.ru_maxrss * _BYTES_A_UNIT >> 20]))
    return os.waitstatus_to_exitcode(status)


if __name__ == "__main__":
    sys.exit(_launch(*sys.argv[1:]))
