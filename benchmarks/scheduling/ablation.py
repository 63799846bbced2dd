"""What each algorithm buys: every case is solved with all of them, then without each in turn."""

import re
from pathlib import Path

import pandas as pd

from benchmarks.scheduling.cases import CASES
from eml.scheduling import NoSchedule, Problem, build_problem, portfolio
from eml.scheduling.core.kernels.compiled import GENERAL, PLAIN, TABULATED
from eml.scheduling.core.modes import prune, tabulate
from eml.scheduling.solving import solve

THREADS = 2
_NEEDED = {"chain bound", "priority rules", "insertion", "annealing"}  # nothing stands in for these


def each_left_out(
    data: Path, seeds: list[int], seconds: float = 3.0, cases: str = "", algorithms: str = ""
) -> pd.DataFrame:
    """`cases` and `algorithms` are patterns that choose among their names."""
    PLAIN.wait(), GENERAL.wait(), TABULATED.wait()
    rows, table = (*portfolio.FIRST, *portfolio.OPENING, *portfolio.ROUND), []
    for name in filter(re.compile(cases).search, CASES):
        for seed in seeds:
            problem = build_problem(**CASES[name](data, seed))
            instance = prune(tabulate(problem))
            used = dict.fromkeys(row.name for row in rows if row.takes(instance, "auto"))
            optional = [n for n in used if n not in _NEEDED and re.search(algorithms, n)]
            for without in ("", *optional):
                table.append(
                    (name, seed, without or "nothing", *_solved(problem, seconds, without))
                )
    return pd.DataFrame(table, columns=["case", "seed", "without", "objective", "bound", "seconds"])


def _solved(problem: Problem, seconds: float, without: str) -> tuple[float, float, float]:
    """The objective is infinite if no valid plan was found."""
    try:
        result = solve(problem, seconds, threads=THREADS, without=[without])
    except NoSchedule:
        return float("inf"), float("nan"), seconds
    return result.objective, result.bound, result.seconds
