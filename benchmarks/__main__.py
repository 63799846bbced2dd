"""Run eml beside its peers. With no name, list the benchmarks and where their data comes from."""

import argparse
import ast
import pkgutil
import re
import runpy
import sys
import textwrap
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import harness, summary
from benchmarks.export import export
from benchmarks.statement_solvers import with_formulation
from eml import EmlError
from eml.files.outputs import csv_text, write_file, write_files

FOLDER = Path(__file__).parent


def main() -> None:
    sources = {path.stem: path for path in FOLDER.glob("[a-z]*.py") if path.stem != "processes"}
    sources |= {path.parent.name: path for path in FOLDER.glob("*/__main__.py")}
    texts = {name: path.read_text(encoding="utf-8") for name, path in sorted(sources.items())}
    families = [name for name, text in texts.items() if "\nFAMILY = " in text]
    scripts = [n for n in texts if n not in families and "__main__" in texts[n] + sources[n].name]
    if len(sys.argv) == 1:
        _list(families, {name: ast.get_docstring(ast.parse(texts[name])) for name in scripts})
    elif sys.argv[1] in scripts:
        runpy.run_module(f"benchmarks.{sys.argv.pop(1)}", run_name="__main__", alter_sys=True)
    else:
        parser = _parser(families)
        options = parser.parse_args()
        try:
            _run(import_module(f"benchmarks.{options.name}").FAMILY, options)
        except (EmlError, FileNotFoundError) as error:
            parser.exit(2, f"{error}\n")


def _list(families: list[str], scripts: dict[str, str | None]) -> None:
    print("Families. Run one by: python -m benchmarks NAME [--data DIR] [--help]\n")
    for name in families:
        module = import_module(f"benchmarks.{name}")
        family = module.FAMILY
        print(f"{name}: {module.__doc__.splitlines()[0]}")
        solvers = ", ".join(family.solvers)
        facts = {"source": family.source, "download": family.download, "solvers": solvers}
        for label, text in facts.items():
            if text:
                lines = textwrap.wrap(text, 86, break_long_words=False, break_on_hyphens=False)
                print(f"  {label:10}" + f"\n{'':12}".join(lines))
        print()
    print("Scripts, with options of their own:\n")
    for name, text in scripts.items():
        print(f"{name}: {(text or '').partition(chr(10))[0]}")


def _parser(names: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("name", choices=names)
    add(
        "--solvers",
        nargs="+",
        help="names, or your own FILE.py:FUNCTION; ratios are to the first (default: the family's)",
    )
    add(
        "--formulations",
        nargs="+",
        default=[],
        metavar="FILE.py:FUNCTION",
        help="your own add(host, model, inputs), to be solved by HiGHS",
    )
    add("--seeds", nargs="+", type=int, default=[], help="default: the reported seeds")
    add("--only", default="", metavar="REGEX", help="keep the instances whose names match")
    add("--sample", type=_count, metavar="N", help="keep N of each group, the same each time")
    add("--data", type=Path, help="the folder of public data; without it, generated data only")
    add("--time-limit", type=_limit, default=60.0, metavar="SECONDS", help="or `published`")
    add("--threads", type=_count, default=1, help="for each solver")
    add("--jobs", type=int, default=1, help="runs at once, through joblib")
    add("--out", type=Path, help="default: out/benchmarks/NAME")
    add("--export", action="store_true", help="write MPS files and best values, and time nothing")
    return parser


def _count(text: str) -> int:
    if not text.isdigit() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number, 1 or more")
    return int(text)


def _limit(text: str) -> float | None:
    if text == "published":
        return None
    if not re.fullmatch(r"\d*\.?\d+", text) or not float(text):
        raise argparse.ArgumentTypeError("give seconds above 0, or `published`")
    return float(text)


def _function(name: str) -> Callable[..., Any]:
    """From "FILE.py:FUNCTION" or "MODULE:FUNCTION"."""
    place, _, function = name.rpartition(":")
    if place.endswith(".py"):
        sys.path.insert(0, str(Path(place).resolve().parent))
        place = Path(place).stem
    try:
        return pkgutil.resolve_name(f"{place}:{function}")
    except (ImportError, AttributeError, ValueError) as error:
        raise EmlError(f"Cannot load {name}: {error}. Give FILE.py:FUNCTION.") from None


def _solvers(family: harness.Family, options: argparse.Namespace) -> dict[str, harness.Solver]:
    solvers = {}
    for name in options.solvers or family.solvers:
        if ":" not in name and name not in family.solvers:
            known = ", ".join(family.solvers)
            raise EmlError(f"No solver is named {name}. Use {known}, or FILE.py:FUNCTION.")
        solvers[name] = family.solvers.get(name) or _function(name)
    return solvers | {name: with_formulation(_function(name)) for name in options.formulations}


def _run(family: harness.Family, options: argparse.Namespace) -> None:
    try:
        instances = family.select(options.seeds, options.data, options.only, options.sample)
    except re.error as error:
        raise EmlError(f"--only is not a regular expression: {error}.") from None
    if not instances:
        raise EmlError("No instance is selected. Loosen --only, or give --data.")
    solvers = _solvers(family, options)
    out = options.out or Path("out/benchmarks") / options.name
    out.mkdir(parents=True, exist_ok=True)

    def run(chosen: dict[str, harness.Solver]) -> pd.DataFrame:
        records = []
        settings = options.time_limit, options.threads, options.jobs, family.warm_up, family.check
        for record in harness.run(instances, chosen, *settings):
            records.append(record)
            write_file(
                out / "runs.csv", csv_text(pd.DataFrame(records))
            )  # survives an interruption
            line = "{instance:32} {solver:12} {seconds:8.3f} s  {value:.6g} / {bound:.6g}  {note}"
            print(line.format(**record), file=sys.stderr, flush=True)
        return pd.DataFrame(records)

    if options.export:
        first = dict(list(solvers.items())[:1])
        export(instances, run({"eml": family.optimiser} if family.optimiser else first), out)
        return
    runs = run(solvers)
    limit = f"{options.time_limit:g} s" if options.time_limit else "its published limit"
    threads = "1 thread" if options.threads == 1 else f"{options.threads} threads"
    setting = f"Each run had {limit} and {threads}."
    text = summary.tables(runs, instances, family.success)
    plot = summary.performance_plot(runs, options.name, setting, family.success)
    write_files(out, {"table.md": text, "performance.html": plot})
    print(text)
    print(f"The plot is {out / 'performance.html'}, beside table.md and runs.csv.")


if __name__ == "__main__":
    main()
