"""What each algorithm buys: every case is solved with all of them, then without each in turn."""

import re
from pathlib import Path

import pandas as pd

from benchmarks.scheduling.cases import CASES
from eml.scheduling import build_problem, portfolio
from eml.scheduling.core.kernels.compiled import GENERAL, PLAIN
from eml.scheduling.core.modes import prune, tabulate
from eml.scheduling.solving import solve

THREADS = 2
_NEEDED = {"chain bound", "priority rules", "insertion", "annealing"}  # nothing stands in for these


def each_left_out(
    data: Path, seeds: list[int], seconds: float = 3.0, cases: str = "", algorithms: str = ""
) -> pd.DataFrame:
    """`cases` and `algorithms` are patterns that choose among their names."""
    PLAIN.wait(), GENERAL.wait()
    rows, table = (*portfolio.FIRST, *portfolio.OPENING, *portfolio.ROUND), []
    for name in filter(re.compile(cases).search, CASES):
        for seed in seeds:
            problem = build_problem(**CASES[name](data, seed))
            instance = prune(tabulate(problem))
            used = dict.fromkeys(row.name for row in rows if row.takes(instance, "auto"))
            optional = [n for n in used if n not in _NEEDED and re.search(algorithms, n)]
            for without in ("", *optional):
                result = solve(problem, seconds, threads=THREADS, without=[without])
                values = result.objective, result.bound, result.seconds
                table.append((name, seed, without or "nothing", *values))
    return pd.DataFrame(table, columns=["case", "seed", "without", "objective", "bound", "seconds"])
