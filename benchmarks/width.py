"""Time every feature, cold and warm, at a usual size and at ten times that.

Run it as `python -m benchmarks.width`. A child's peak memory counts its parent's, so this process
imports little and leaves all the work to its children.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import eml

SCALES = 1, 10
TIME_LIMIT = 3
SEED = 100


class Feature(NamedTuple):
    size: int
    unit: str
    command: str | None  # without one, a cold run is a new Python process that makes one call
    call: Callable[[], Any]


def _fit() -> Any:
    from eml import learn

    return learn.fit("runs.csv", "runtime")


def _predict() -> Any:
    from eml import learn

    return learn.load("../runs.eml").predict("many_jobs.csv")


def _schedule() -> Any:
    from eml.scheduling import schedule

    options = {"choose": ["nodes"], "capacity": {"nodes": 32}, "time_limit": TIME_LIMIT}
    return schedule("jobs.csv", "../runs.eml", **options)


def _replay() -> Any:
    from eml.scheduling import replay

    return replay("cluster.csv", 4, windows=10)


def _dispatch() -> Any:
    from eml.thermal import dispatch

    return dispatch("cpis.csv", "../chip", time_limit=TIME_LIMIT)


def _select() -> Any:
    from eml.learn.selection import select

    return select("wide.csv", "runtime")


def _queue_fit() -> Any:
    from eml.learn import service

    return service.fit("calls.csv", "called", "ended", ["items"], "forest")


def _queue_sample() -> Any:
    from eml.learn import service

    return service.load("../calls.eml").scenarios("calls.csv", 100)


def _summarize() -> Any:
    from eml.summary import summarize

    return summarize("plan.csv", "train.csv", unit="vehicle")


def _embed() -> Any:
    import highspy

    host = highspy.Highs()
    return eml.embed(host, "trees.eml", [host.addVariable(-1, 1) for _ in range(6)])


def _optimize() -> Any:
    return eml.optimize("trees.eml", [-1] * 6, [1] * 6, time_limit=TIME_LIMIT)


_LIMITED = f"--time-limit {TIME_LIMIT} --out out"
_CHOICE = "--choose nodes --capacity nodes=32"
_CALLS = "--arrival called --departure ended --features items"
FEATURES = {
    "fit": Feature(2000, "runs", "runs.csv --target runtime --out out.eml", _fit),
    "predict": Feature(5000, "jobs", "../runs.eml many_jobs.csv", _predict),
    "schedule": Feature(
        100, "jobs", f"jobs.csv --model ../runs.eml {_CHOICE} {_LIMITED}", _schedule
    ),
    "replay": Feature(2000, "jobs", "cluster.csv --machines 4 --windows 10 --out out", _replay),
    "dispatch": Feature(96, "jobs", f"cpis.csv --platform ../chip {_LIMITED}", _dispatch),
    "select": Feature(1000, "runs", "wide.csv --target runtime", _select),
    "queue fit": Feature(
        2000, "visits", f"calls.csv {_CALLS} --kind forest --out out.eml", _queue_fit
    ),
    "queue sample": Feature(2000, "visits", "../calls.eml calls.csv --samples 100", _queue_sample),
    "summarize": Feature(
        500, "tasks", "plan.csv --train train.csv --unit vehicle --out out", _summarize
    ),
    "embed": Feature(50, "trees", None, _embed),
    "optimize": Feature(50, "trees", None, _optimize),
}


def generate(folder: Path) -> None:
    """Write the trained models, and a folder of inputs for each scale."""
    from benchmarks import width_inputs

    width_inputs.write_models(folder, SEED)
    for scale in SCALES:
        sizes = {name: scale * feature.size for name, feature in FEATURES.items()}
        width_inputs.write_inputs(folder / str(scale), sizes, SEED)


def warm(name: str, folder: Path) -> list[tuple[float, int]]:
    """Seconds and peak MB at each scale, after one call that is not timed."""
    measured = []
    for scale in (SCALES[0], *SCALES):
        os.chdir(folder / str(scale))
        began = time.perf_counter()
        FEATURES[name].call()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        measured.append((time.perf_counter() - began, peak))
    return measured[1:]


def cold(name: str, folder: Path) -> tuple[float, int]:
    """Seconds and peak MB of a new process."""
    command = _child("once", name, folder)
    if (arguments := FEATURES[name].command) is not None:
        command = [sys.executable, "-m", "eml", *name.split(), *arguments.split()]
    began = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{name} failed")
    return time.perf_counter() - began, usage.ru_maxrss >> 10


def row(name: str, folder: Path) -> list[str]:
    # The warm calls go first, and leave the bytecode and the compiled kernels on disk.
    warms = json.loads(subprocess.check_output(_child("warm", name, folder)).splitlines()[-1])
    colds = [cold(name, folder / str(scale)) for scale in SCALES]
    cells = [name, f"{FEATURES[name].size:,} {FEATURES[name].unit}"]
    for (usual, usual_peak), (large, large_peak) in colds, warms:
        cells += [f"{_seconds(usual)} → {_seconds(large)}", f"{usual_peak} → {large_peak}"]
    return cells


def _seconds(value: float) -> str:
    return f"{value:.3f}" if value < 0.1 else f"{value:.2f}"


def _child(step: str, name: str, folder: Path) -> list[str]:
    options = ["--step", step, "--only", name, "--inputs", str(folder)]
    return [sys.executable, "-m", "benchmarks.width", *options]


def report(names: list[str], folder: Path) -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
    if not (folder / str(SCALES[-1])).is_dir():
        subprocess.run(_child("generate", names[0], folder), check=True)
    print("| Feature | Usual size | Cold, s | Cold, MB | Warm, s | Warm, MB |\n" + "|---" * 6 + "|")
    for name in names:
        print("| " + " | ".join(row(name, folder)) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FEATURES, default=list(FEATURES))
    parser.add_argument("--inputs", type=Path, help="keep the generated inputs in this folder")
    parser.add_argument("--step", choices=("generate", "once", "warm"), help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step == "generate":
        generate(options.inputs)
    elif options.step == "once":
        FEATURES[options.only[0]].call()
    elif options.step == "warm":
        print(json.dumps(warm(options.only[0], options.inputs)))
    else:
        with TemporaryDirectory() as scratch:
            report(options.only, Path(options.inputs or scratch).resolve())


if __name__ == "__main__":
    main()
