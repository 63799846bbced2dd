"""Run eml beside its peers: python -m benchmarks NAME [options]."""

import argparse
import pkgutil
import runpy
import sys
from importlib import import_module
from pathlib import Path

import pandas as pd

from benchmarks import harness, summary
from benchmarks.export import export
from eml import EmlError
from eml.files.outputs import csv_text, write_file, write_files

SUPPORT = {
    *("__main__", "datasets", "export", "harness", "peers", "processes", "summary"),
    *("width_inputs", "width_jobs", "problem_shapes", "shop_instances"),
}


def main() -> None:
    modules = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = sorted({module.name for module in modules} - SUPPORT)
    parser = _parser(names)
    if len(sys.argv) > 1 and sys.argv[1] in names:
        module = import_module(f"benchmarks.{sys.argv[1]}")
        if not hasattr(module, "FAMILY"):  # a script with options of its own
            del sys.argv[1], sys.modules[module.__name__]
            runpy.run_module(module.__name__, run_name="__main__", alter_sys=True)
            return
    options = parser.parse_args()
    try:
        _run(import_module(f"benchmarks.{options.name}").FAMILY, options)
    except EmlError as error:
        parser.error(str(error))


def _parser(names: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("name", choices=names)
    add("--solvers", nargs="+", help="ratios are to the first (default: all of the family's)")
    add("--seeds", nargs="+", type=int, default=[], help="default: the reported seeds")
    add("--only", default="", metavar="REGEX", help="keep the instances whose names match")
    add("--data", type=Path, help="the folder of public data; without it, generated data only")
    add("--time-limit", type=float, default=60.0, metavar="SECONDS", help="for each run")
    add("--threads", type=int, default=1, help="for each solver")
    add("--jobs", type=int, default=1, help="runs at once, through joblib")
    add("--out", type=Path, help="default: out/benchmarks/NAME")
    add("--export", action="store_true", help="write MPS files and optima, and time nothing")
    return parser


def _run(family: harness.Family, options: argparse.Namespace) -> None:
    instances = family.select(options.seeds, options.data, options.only)
    if not instances:
        raise EmlError("No instance is selected. Loosen --only, or give --data.")
    names = options.solvers or list(family.solvers)
    if unknown := set(names) - set(family.solvers):
        raise EmlError(f"No solver is named {min(unknown)}. Use {', '.join(family.solvers)}.")
    out = options.out or Path("out/benchmarks") / options.name
    out.mkdir(parents=True, exist_ok=True)
    if options.export:
        export(instances, options.time_limit, out)
        return
    solvers = {name: family.solvers[name] for name in names}
    records = []
    for record in harness.run(
        instances, solvers, options.time_limit, options.threads, options.jobs, family.warm_up
    ):
        records.append(record)
        write_file(out / "runs.csv", csv_text(pd.DataFrame(records)))  # survives an interruption
        line = "{instance:32} {solver:12} {seconds:8.3f} s  {value:.6g} ≤ {bound:.6g}  {note}"
        print(line.format(**record), file=sys.stderr, flush=True)
    _report(pd.DataFrame(records), options.name, out)


def _report(runs: pd.DataFrame, title: str, out: Path) -> None:
    tables = {
        "Seconds to a proven optimum": summary.times(runs),
        "Peer's time over the first solver's": summary.ratios(runs),
        "Optima that disagree": summary.disagreements(runs),
    }
    text = "\n".join(f"## {k}\n\n{summary.markdown(v)}" for k, v in tables.items() if len(v))
    write_files(out, {"table.md": text, "performance.html": summary.performance_plot(runs, title)})
    print(text)


if __name__ == "__main__":
    main()
