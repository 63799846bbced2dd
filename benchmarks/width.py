"""Time every feature, cold and warm, at a usual size and at ten times that.

python -m benchmarks width [--only REGEX] [--inputs FOLDER]
"""

import argparse
import re
import time
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.processes import Run, run_eml, run_python
from benchmarks.width_jobs import JOBS, TIME_LIMIT
from eml.cli.precompile import precompile

SCALES = 1, 10
SEED = 100
SLACK = 1.1  # a time limit holds if the run ends within this factor of it
COLUMNS = "Feature", "Usual size", "First, s", "Cold, s", "Warm, s", "Cold, MB", "Warm, MB", "Limit"


def generate(folder: Path) -> None:
    """Write the trained models, and a folder of inputs for each scale."""
    from benchmarks import width_inputs

    width_inputs.write_models(folder, SEED)
    for scale in SCALES:
        sizes = {name: scale * job.size for name, job in JOBS.items()}
        width_inputs.write_inputs(folder / str(scale), sizes, SEED)


def cold(name: str, folder: Path, scale: int, empty_cache: bool = False) -> Run:
    """The command, or else a new process that makes the one call."""
    job, folder = JOBS[name], folder / str(scale)
    if job.command is not None:
        words = job.command.format(size=scale * job.size).split()
        return run_eml(*words, folder=folder, empty_cache=empty_cache)
    script = f"from benchmarks.width_jobs import JOBS; JOBS[{name!r}].call()"
    return run_python("-c", script, folder=folder, empty_cache=empty_cache)


def warm(name: str, folder: Path, scale: int) -> Run:
    """The call, in a process that has made it once at the usual size."""
    script = f"from benchmarks.width import time_second_call; time_second_call({name!r}, {scale})"
    run = run_python("-c", script, folder=folder)
    return run._replace(seconds=float(run.output.split()[-1]))


def time_second_call(name: str, scale: int) -> None:
    for size in SCALES[0], scale:
        with chdir(str(size)):
            began = time.perf_counter()
            JOBS[name].call()
    print(time.perf_counter() - began)


def share_of_limit(name: str, colds: list[Run], warms: list[Run]) -> float:
    """The longest run or call that had a time limit, over that limit; 0 if none had one."""
    printed = "".join(run.output for run in colds + warms)
    seconds = list(map(float, re.findall(r"limited call: (\S+)", printed)))
    if "--time-limit" in (JOBS[name].command or ""):
        seconds += [run.seconds for run in colds]
    return max(seconds, default=0.0) / TIME_LIMIT


def report(names: list[str], folder: Path) -> None:
    print(f"| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|")
    late = []
    for name in names:
        job = JOBS[name]
        # The warm runs go first, and leave the bytecode on disk.
        warms = [warm(name, folder, scale) for scale in SCALES if job.call]
        colds = [cold(name, folder, scale) for scale in SCALES]
        first = [cold(name, folder, SCALES[0], empty_cache=True)]
        seconds = ([f"{run.seconds:.2f}" for run in runs] for runs in (first, colds, warms))
        peaks = ([str(run.megabytes) for run in runs] for runs in (colds, warms))
        cells = [name, f"{job.size:,} {job.unit}", *map(" → ".join, (*seconds, *peaks))]
        share = share_of_limit(name, first + colds, warms)
        print(f"| {' | '.join(cells)} | {f'{share:.0%}' if share else ''} |", flush=True)
        if share > SLACK:
            late.append(name)
    if late:
        raise SystemExit(f"Past the time limit of {TIME_LIMIT} s: {', '.join(late)}.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks width", description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the features that match")
    parser.add_argument("--inputs", type=Path, help="keep the generated inputs in this folder")
    options = parser.parse_args()
    if not (names := [name for name in JOBS if re.search(options.only, name)]):
        parser.error(f"No feature matches. They are: {', '.join(JOBS)}.")
    with TemporaryDirectory() as scratch:
        folder = Path(options.inputs or scratch).resolve()
        if not (folder / str(SCALES[-1])).is_dir():
            generate(folder)
        precompile()
        report(names, folder)


if __name__ == "__main__":
    main()
