"""Dispatch from tables to tables."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from numbers import Real
from os import PathLike
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from eml.anytime import Budget
from eml.errors import EmlError, import_extra
from eml.files.columns import find_column, label_text, numbers, require_column
from eml.files.tables import Source, read_table
from eml.predictors.arrays import Floats, Ints
from eml.thermal.models import INPUTS
from eml.thermal.platform import Layout, Platform, names_in
from eml.thermal.problem import BestMapping, MappingProblem, Objective
from eml.thermal.search import search
from eml.thermal.starts import balanced

Method = Literal["auto", "milp", "cpsat", "smt"]
Folder = str | PathLike[str]
MAX_JOBS = 1_000_000
_DEFAULT_SECONDS, _DEFAULT_THREADS = 10.0, 8
_SEARCH_SHARE = 0.98  # of the time limit
_LEAST_SHARE = 0.2  # of the limit or of a second, for the search, even if reading took it all


@dataclass(frozen=True, eq=False)
class Dispatch:
    """What `dispatch` returns. No mapping beats `bound`, and "optimal" means that they meet.

    `mapping` has `job` and `core`, in the jobs' order. `cores` is what `evaluate` gives for it, and
    `cores_before` the same for the start, whose objective is `before`.
    """

    status: Literal["optimal", "feasible"]
    objective: float
    bound: float
    before: float
    seconds: float
    mapping: pd.DataFrame = field(repr=False)
    cores: pd.DataFrame = field(repr=False)
    cores_before: pd.DataFrame = field(repr=False)
    start: str = field(repr=False)  # where the start came from, in words
    problem: MappingProblem = field(repr=False)
    interrupted: bool = field(repr=False, default=False)

    @property
    def gap(self) -> float:
        """How far the bound lies above the objective, as a share of the bound."""
        return 1 - self.objective / self.bound if self.bound > max(self.objective, 0) else 0.0

    def summary(self) -> dict[str, Any]:
        problem = self.problem
        figures = "status", "objective", "bound", "gap", "seconds", "before", "interrupted"
        about = {"maximises": problem.objective, "threshold": problem.threshold}
        sizes = {"jobs": problem.n_real, "cores": problem.n_cores}
        return {name: getattr(self, name) for name in figures} | about | sizes


@dataclass(frozen=True, eq=False)
class CpiJobs:
    """Jobs in the table's order. `order` sorts them by CPI, as a `MappingProblem` has them."""

    names: list[Any]
    cpi: Floats
    order: Ints

    @classmethod
    def read(cls, source: Source) -> "CpiJobs":
        table = read_table(source, text=("job", "core"))
        if not 0 < len(table) <= MAX_JOBS:
            raise EmlError(f"Dispatch takes from 1 to {MAX_JOBS:,} jobs, not {len(table):,}.")
        require_column(table, "cpi", "The jobs table")
        cpi = numbers(table, "cpi")
        if (wrong := cpi <= 0).any():
            row = wrong.argmax()
            raise EmlError(f"Row {row + 1} has the CPI {cpi[row]:g}. A CPI is a positive number.")
        named = find_column(table, "job")
        names = names_in(table, "job", "The jobs table") if named else list(range(len(table)))
        return cls(names, cpi, np.argsort(cpi, kind="stable"))

    def cores_in(self, source: Source, layout: Layout) -> Ints:
        """Each job's core in a table of `job` and `core`, as positions in the layout."""
        table = read_table(source, text=("job", "core"))
        cores = layout.find(table[require_column(table, "core", "The mapping")], "the mapping")
        jobs = map(label_text, names_in(table, "job", "The mapping"))
        placed = dict(zip(jobs, cores, strict=True))
        for row, name in enumerate(map(label_text, self.names)):
            if name not in placed:
                raise EmlError(f"The mapping has no core for job {name} (row {row + 1}). Add it.")
        return np.array([placed[label_text(name)] for name in self.names], np.int64)

    def sorted_mapping(self, source: Source, problem: MappingProblem) -> Ints:
        """A table of `job` and `core` as a mapping of the problem."""
        layout = problem.platform.layout
        mapping = self.cores_in(source, layout)[self.order]
        sizes = np.bincount(mapping, minlength=len(layout))
        if np.ptp(sizes) > 1:
            full, lean = layout.cores[sizes.argmax()], layout.cores[sizes.argmin()]
            raise EmlError(
                f"The mapping gives core {full} {sizes.max()} jobs and core {lean} {sizes.min()}. "
                "Give each an equal number, or as near as the count allows."
            )
        return np.append(mapping, np.flatnonzero(sizes == 0))

    def mapping_table(self, mapping: Ints, layout: Layout) -> pd.DataFrame:
        cores = [layout.cores[c] for c in mapping[np.argsort(self.order)]]
        return pd.DataFrame({"job": self.names, "core": cores})


def dispatch(
    jobs: Source,
    platform: Platform | Folder,
    objective: Objective = "worst",
    *,
    threshold: float = 0.97,
    time_limit: float | None = _DEFAULT_SECONDS,
    method: Method = "auto",
    start: Source | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Callable[[float, float], None] | None = None,
) -> Dispatch:
    """Put jobs (`job`, `cpi`) on a platform's cores, an equal number each or as near as can be.

    It maximises the "worst" core's predicted efficiency, or the "count" of cores that reach
    `threshold`. `start` is a mapping to improve on; the default deals the jobs out by CPI.
    `time_limit` includes reading. `progress` is called with the objective and the bound so far.
    After Ctrl-C, the best mapping so far is returned.
    """
    budget = Budget.of(
        time_limit,
        threads,
        seed,
        default_seconds=_DEFAULT_SECONDS,
        default_threads=_DEFAULT_THREADS,
    )
    _check_options(objective, threshold, method)
    if method == "smt":  # said at once, though a short run may end before z3's turn
        import_extra("z3", "z3")
    listed = CpiJobs.read(jobs)
    problem = MappingProblem.of(_platform(platform), listed.cpi, objective, threshold)
    if method != "auto":
        from eml.thermal.exact import check_size

        check_size(problem)
    naive = balanced(len(problem.cpi), problem.n_cores)
    first = naive if start is None else listed.sorted_mapping(start, problem)
    read = budget.elapsed
    cores_before = cores_table(problem, first)
    budget = _for_search(budget, closing=2 * (budget.elapsed - read))
    best = BestMapping(problem, first, budget, progress)
    before = best.value
    try:
        search(best, method, budget)
    except KeyboardInterrupt:
        budget.interrupt()
    return Dispatch(
        status="optimal" if best.proven else "feasible",
        objective=best.value,
        bound=best.bound,
        before=before,
        mapping=listed.mapping_table(best.mapping, problem.platform.layout),
        cores=cores_table(problem, best.mapping),
        cores_before=cores_before,
        start="jobs dealt out by CPI" if start is None else "the given mapping",
        problem=problem,
        interrupted=budget.interrupted,
        seconds=budget.elapsed,
    )


def _for_search(budget: Budget, closing: float) -> Budget:
    """The budget, less `closing` seconds for scoring the result."""
    limit = budget.deadline - budget.began
    least = budget.elapsed + _LEAST_SHARE * min(limit, 1.0)
    return replace(budget, deadline=budget.began + max(_SEARCH_SHARE * limit - closing, least))


def evaluate(
    jobs: Source, platform: Platform | Folder, mapping: Source, threshold: float = 0.97
) -> pd.DataFrame:
    """A row a core: its `jobs`, its four inputs, its predicted `efficiency`, and `efficient`.

    The efficiency is NaN for an idle core, and for a classifier, which only tells `efficient`.
    """
    listed = CpiJobs.read(jobs)
    problem = MappingProblem.of(_platform(platform), listed.cpi, "count", threshold)
    return cores_table(problem, listed.sorted_mapping(mapping, problem))


def cores_table(problem: MappingProblem, mapping: Ints) -> pd.DataFrame:
    platform, scores = problem.platform, problem.scores(mapping)
    busy, classifies = scores < np.inf, np.array([model.classifies for model in platform.models])
    table = pd.DataFrame(problem.inputs(mapping[None])[0], columns=list(INPUTS))
    table.insert(0, "core", platform.layout.cores)
    table.insert(1, "jobs", np.bincount(mapping[: problem.n_real], minlength=problem.n_cores))
    table["efficiency"] = np.where(busy & ~classifies, scores, np.nan)
    table["efficient"] = busy & np.where(classifies, scores > 0, scores >= problem.threshold)
    return table


def _platform(platform: Platform | Folder) -> Platform:
    return platform if isinstance(platform, Platform) else Platform.read(platform)


def _check_options(objective: Any, threshold: Any, method: Any) -> None:
    for name, value, kind in ("objective", objective, Objective), ("method", method, Method):
        if value not in get_args(kind):
            raise EmlError(
                f"There is no {name} {value!r}. Use one of: {', '.join(get_args(kind))}."
            )
    if not (isinstance(threshold, Real) and np.isfinite(float(threshold))):
        raise EmlError(f"The threshold must be a number such as 0.97, not {threshold!r}.")
