"""The textbook MILP of a public scheduling instance, for export."""

from itertools import combinations, permutations
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.statement import Statement


def precedences(jobs: pd.DataFrame, orders: str | None) -> list[tuple[int, int]]:
    """Pairs of row numbers, the earlier first."""
    number = {name: j for j, name in enumerate(jobs["job"])}
    pairs = [
        (number[name], j)
        for j, after in enumerate(jobs.get("after", ()))
        for name in filter(None, after.split(";"))
    ]
    for rows in jobs.groupby(orders).indices.values() if orders else ():
        pairs += zip(rows[:-1].tolist(), rows[1:].tolist(), strict=True)
    return pairs


class ShopStatement(Statement):
    """From the keywords of `schedule`. Each job takes one mode, and big-M rows order jobs."""

    def __init__(
        self,
        jobs: pd.DataFrame,
        objective: str,
        modes: pd.DataFrame | None = None,
        orders: str | None = None,
        capacity: dict[str, int] | None = None,
        total: dict[str, int] | None = None,
        machines: int | None = None,
        model: Any = None,
        derive: dict[str, str] | None = None,
    ) -> None:
        super().__init__(maximise=False)
        modes = jobs if modes is None else modes
        modes = modes.assign(job=pd.Index(jobs["job"]).get_indexer(modes["job"]))
        if machines == 1:
            modes = modes.assign(machine="only")
        if derive:  # a mode for each position on the machine
            places = modes.groupby("machine")["job"].transform("size")
            modes = modes.loc[modes.index.repeat(places)]
            modes = modes.assign(position=modes.groupby(level=0).cumcount().to_numpy() + 1)
            modes = modes.assign(duration=model.predict(modes[model.feature_names_in_]))
        self.horizon = modes.groupby("job")["duration"].max().sum()
        self.start, self.end = self.variables((2, len(jobs)), 0.0, self.horizon)
        modes = modes.assign(picked=self.variables(len(modes), 0.0, 1.0, integer=True))
        for j, own in modes.groupby("job"):
            self.require(own["picked"], lower=1, upper=1)
            self.require(
                [self.end[j], self.start[j], *own["picked"]], [-1, 1, *own["duration"]], 0, 0
            )
        for earlier, later in precedences(jobs, orders):
            self._precedes(self.end[earlier], self.start[later])
        for name, most in (total or {}).items():
            self.require(modes["picked"], modes[name], upper=most)
        if derive:
            self._positions_fill_in_turn(modes)
        elif "machine" in modes:
            self._machines_run_one_job(modes)
        if capacity:
            self._resources_flow(modes, capacity)
        self._minimise(jobs, objective)

    def _precedes(self, one: int, other: int, *conditions: int, unless: int | None = None) -> None:
        """One time is no later than another, if all the binary conditions are 1."""
        variables = [one, other, *conditions, *([] if unless is None else [unless])]
        factors = [1, -1, *[self.horizon] * len(conditions), -self.horizon]
        self.require(variables, factors[: len(variables)], upper=self.horizon * len(conditions))

    def _machines_run_one_job(self, modes: pd.DataFrame) -> None:
        shared: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for _, own in modes.groupby("machine"):
            for (i, one), (j, other) in combinations(
                sorted(own[["job", "picked"]].values.tolist()), 2
            ):
                if i != j:
                    shared.setdefault((i, j), []).append((one, other))
        firsts = self.variables(len(shared), 0.0, 1.0, integer=True)
        meetings = self.variables(len(shared), 0.0, 1.0)
        for ((i, j), pairs), first, meet in zip(shared.items(), firsts, meetings, strict=True):
            for pair in pairs:
                self.require([*pair, meet], [1, 1, -1], upper=1)
            self._precedes(self.end[i], self.start[j], meet, first)
            self._precedes(self.end[j], self.start[i], meet, unless=first)

    def _positions_fill_in_turn(self, modes: pd.DataFrame) -> None:
        for _, on_machine in modes.groupby("machine"):
            ends, ahead = self.variables(on_machine["position"].max(), 0.0, self.horizon), []
            for position, own in on_machine.groupby("position"):
                factors = [1] * len(own) + [-1] * len(ahead)
                self.require([*own["picked"], *ahead], factors, upper=0 if ahead else 1)
                for j, picked in own[["job", "picked"]].to_numpy():
                    self._precedes(self.end[j], ends[position - 1], picked)
                    if ahead:
                        self._precedes(ends[position - 2], self.start[j], picked)
                ahead = own["picked"].tolist()

    def _resources_flow(self, modes: pd.DataFrame, capacity: dict[str, int]) -> None:
        """A job takes its units from the pool, or from jobs that have ended."""
        count = len(self.start)
        others = ~np.eye(count, dtype=bool)
        before = self.variables((count, count), 0.0, 1.0 * others, integer=True)
        for i, j in permutations(range(count), 2):
            self._precedes(self.end[i], self.start[j], before[i, j])
        for name, most in capacity.items():
            largest = modes.groupby("job")[name].max().to_numpy()
            limits = np.minimum.outer(largest, largest) * others
            fresh, passed = (
                self.variables(count, 0.0, most),
                self.variables(limits.shape, 0, limits),
            )
            self.require(fresh, upper=most)
            for i, j in zip(*np.nonzero(limits), strict=True):
                self.require([passed[i, j], before[i, j]], [1, -limits[i, j]], upper=0)
            for j, own in modes.groupby("job"):
                factors = [*-own[name], *[1] * count]
                self.require([*own["picked"], *passed[:, j], fresh[j]], [*factors, 1], 0, 0)
                self.require([*own["picked"], *passed[j]], factors, upper=0)

    def _minimise(self, jobs: pd.DataFrame, objective: str) -> None:
        if objective == "makespan":
            delays, dues = np.repeat(self.variables(1, 0.0, np.inf, 1.0), len(jobs)), 0.0
        else:
            delays = self.variables(len(jobs), 0.0, np.inf, jobs["weight"])
            dues = jobs["due"] if objective == "tardiness" else 0.0
        for end, delay, due in np.broadcast(self.end, delays, dues):
            self.require([end, delay], [1, -1], upper=due)
