"""What the CP and MILP models have in common, so that each states only its own constraints.

A job picks one option. In a tabulated instance the options are the modes. Otherwise an option
fixes the machine group and the listed choices; ranges and the schedule's own quantities stay
variables, and the model is embedded over them once for each option.

Both models ask only that a job lasts at least its embedded prediction less the encoding's error.
That relaxes the problem, so their bounds hold; their schedules are timed again with `predict`.
"""

import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from eml.predictors.arrays import Ints
from eml.scheduling.core.instance import NEVER, Modes, Plan, distinct
from eml.scheduling.core.session import TOLERANCE, Session
from eml.scheduling.core.timing import timed
from eml.scheduling.units import Unit


class OutOfTime(Exception):
    """The time ran out while a solver's model was being built."""


class Outline:
    """The options, time windows and model inputs of an exact model that can match the best plan."""

    def __init__(self, session: Session, until: float) -> None:
        self.session, self.until = session, until
        full = session.instance
        choices = full.problem.choices
        self.ranges = [k for k, c in enumerate(choices) if c.step and not full.tabulated]
        listed = np.delete(full.modes.setting, self.ranges, axis=1)
        first = np.sort(distinct(full.modes.job, full.modes.group, *listed.T)[0])
        self.instance = full.with_modes(full.modes.take(first))
        self.latest, self.covers_optimum = _latest_ends(session)
        self.earliest = full.heads if full.tabulated else full.release

    def jobs(self) -> Iterator[int]:
        """Every job, for as long as there is time to go on building."""
        for job in range(self.instance.n_jobs):
            self.check_time()
            yield job

    def check_time(self) -> None:
        if time.monotonic() > self.until or self.session.interrupted:
            raise OutOfTime

    def levels(self, k: int) -> int:
        return len(self.instance.problem.choices[k].values)

    def ranged_amount(self, name: str, unit: Unit) -> tuple[int, int, int] | None:
        """For a resource that is a range: which choice, its lowest amount, and its step."""
        for k in self.ranges:
            choice = self.instance.problem.choices[k]
            if choice.name == name:
                return k, int(unit.up(choice.values[0])), int(unit.down(choice.step or 0))
        return None

    def embeddings(
        self, host: Any, job: int, level: Mapping[int, Any], derived: Mapping[str, Any]
    ) -> Iterator[tuple[int, Any]]:
        """Each of a job's options, with the model embedded over the job's variables."""
        from eml.embedding.embed import embed

        instance, problem = self.instance, self.instance.problem
        assert problem.runtime is not None
        variables = dict(derived)
        for k, variable in level.items():
            choice = problem.choices[k]
            variables[choice.name] = float(choice.values[0]) + choice.step * variable
        options = instance.modes_of(job)
        rows = instance.rows(instance.modes.take(np.array(options))).to_dict("records")
        tolerance = TOLERANCE / 4 * instance.tick.step * np.median(instance.modes.duration)
        embedded: dict[tuple[Any, ...], Any] = {}
        for option, row in zip(options, rows, strict=True):
            self.check_time()
            key = instance.kinds[instance.modes.group[option]], *instance.modes.setting[option]
            if key not in embedded:
                inputs = [(row | variables)[name] for name in problem.runtime.features]
                embedded[key] = embed(host, problem.runtime.predictor, inputs, tolerance=tolerance)
            yield option, embedded[key]

    def offer(self, option: Ints, level: Ints, start: Ints, end: Ints) -> None:
        """Hand the session a solver's answer: an option, levels and times for each job."""
        instance = self.instance
        modes = self._at_levels(instance.modes.take(option), level)
        order = np.lexsort((instance.rank, end, start))
        # A MILP's tolerances can put a job a hair before one that it waits for.
        order = instance.in_turn(order)
        self.session.offer(timed(instance, modes, order))
        if any(rule.quantity == "start" for rule in instance.problem.derived):
            self.session.offer(timed(instance, modes, order, earliest=start))  # waiting may pay

    def _at_levels(self, modes: Modes, level: Ints) -> Modes:
        instance, problem = self.instance, self.instance.problem
        if not self.ranges:
            return modes
        modes.setting[:, self.ranges] = level
        rows = instance.rows(modes)
        for k, name in enumerate(problem.capacity):
            steps = instance.demand_units[k].up(rows[name].to_numpy(float))
            modes.demand[:, k] = np.minimum(steps, instance.capacity[k])
        for k, name in enumerate(problem.budget):
            modes.rate[:, k] = instance.rate_units[k].up(rows[name].to_numpy(float))
        if problem.derived:
            return modes
        return modes._replace(duration=problem.ticks(problem.predict(rows), instance.tick))

    def conclude(self, bound: float, finished: bool) -> None:
        """Record a solver's bound, which holds among schedules no worse than the best plan."""
        if self.covers_optimum:
            self.session.raise_bound(min(bound, self.session.cost))
        self.session.exhausted |= finished

    @property
    def incumbent(self) -> Plan | None:
        return self.session.plan if self.session.cost < np.inf else None


def _latest_ends(session: Session) -> tuple[Ints, bool]:
    """When each job must end, and whether some optimal schedule surely ends by then."""
    instance, weight = session.instance, session.instance.problem.jobs.weight
    assert session.plan is not None
    longest = -instance.least(-instance.modes.duration)
    serial = max(instance.release.max() + longest.sum(), session.plan.end.max())
    if instance.makespan:
        affordable = np.full(instance.n_jobs, session.cost)
    else:
        slack = np.where(weight > 0, session.cost / np.maximum(weight, 1e-300), np.inf)
        affordable = instance.reference + np.minimum(slack, NEVER) * (1 + 1e-12) + 1
    if instance.tabulated:
        return np.minimum(affordable, serial).astype(np.int64), True
    generous = 10 * instance.n_jobs * serial
    latest = np.where(affordable <= generous, affordable, 2 * serial)
    return latest.astype(np.int64), bool((affordable <= generous).all())
