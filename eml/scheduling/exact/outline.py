"""What the CP and MILP models have in common, so that each states only its own constraints.

A job picks one option. In a tabulated instance the options are the modes. Otherwise an option
fixes the machine group, the listed choices and the kind of job before it; ranges and the schedule's
own quantities stay variables, and the model is embedded over them once for each option.

Both models ask only that a job lasts at least its embedded prediction less the encoding's error.
That relaxes the problem, so their bounds hold; their schedules are timed again by the decoder.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eml.anytime import Budget
from eml.errors import UnsupportedError
from eml.predictors.arrays import Ints
from eml.scheduling.core.best import SOLVER_GAP
from eml.scheduling.core.instance import distinct
from eml.scheduling.core.modes import at_settings
from eml.scheduling.core.timing import timed
from eml.scheduling.exact.windows import time_windows
from eml.scheduling.problem import OWN
from eml.scheduling.state import SearchState

_MOST_OPTIONS = 200_000
FIRST = -1  # as what an option follows: it opens its machine


class Unbuilt(Exception):
    """The time ran out while a solver's model was being built."""


class RangedAmount(NamedTuple):
    """A column that is a range: `lowest` + `step` × the job's level of the choice."""

    choice: int
    lowest: float
    step: float


class Outline:
    """The options, time windows and model inputs of an exact model that can match the best plan."""

    def __init__(self, state: SearchState, budget: Budget) -> None:
        self.best, self.budget, self.instance = state.best, budget, state.options
        full, problem = state.instance, state.instance.problem
        self.ranges = [k for k, c in enumerate(problem.choices) if c.step and full.sampled]
        self.latest, self.covers_optimum, self.closed_until = time_windows(state)
        self.earliest = state.relaxed.heads
        self.latest = np.maximum(self.latest, self.earliest)
        self.shortest = (
            np.ones(len(self.instance.modes.job), np.int64)
            if state.shortest is None
            else state.shortest
        )
        self.is_tabulated = not full.sampled and {d.quantity for d in problem.derived} <= {
            "previous"
        }
        self.context: dict[str, Any] = {}  # by option: the inputs that the job before it sets
        self.gives = self.follows = np.zeros(0, np.int64)  # by option: numbers for kinds of job
        if "previous" in full.rules:
            self._tell_predecessors_apart()

    def _tell_predecessors_apart(self) -> None:
        instance, problem = self.instance, self.instance.problem
        rules = [rule for rule in problem.derived if rule.quantity == "previous"]
        rows = instance.rows(instance.modes)
        first, gives = distinct(*(pd.factorize(rows[rule.attribute])[0] for rule in rules))
        if len(rows) * len(first) > _MOST_OPTIONS:
            raise UnsupportedError(
                f"CP-SAT would need {len(rows) * len(first):,} ways for one job to follow another, "
                f"and takes {_MOST_OPTIONS:,}. Use the solver auto."
            )
        option = np.repeat(np.arange(len(rows)), len(first) + 1)
        self.gives, self.follows = gives[option], np.tile(np.arange(FIRST, len(first)), len(rows))
        for rule in rules:
            own = rows[rule.attribute].to_numpy(object)
            opening = own[option] if rule.empty is OWN else np.array(rule.empty, object)
            values = np.where(self.follows == FIRST, opening, own[first[self.follows]])
            self.context[rule.name] = pd.Series(values).infer_objects().to_numpy()
        modes, self.shortest = instance.modes.take(option), self.shortest[option]
        if self.is_tabulated:
            predicted = problem.predict(rows.iloc[option].assign(**self.context))
            modes = modes._replace(duration=problem.ticks(predicted, instance.tick))
        self.instance = instance.with_modes(modes)

    def jobs(self) -> Iterator[int]:
        """Every job, for as long as there is time to go on building."""
        for job in range(self.instance.n_jobs):
            self.check_time()
            yield job

    def check_time(self) -> None:
        if not self.budget.left:
            raise Unbuilt

    def levels(self, job: int, k: int) -> tuple[int, int]:
        """The first and last value of a range that a job may take."""
        choice = self.instance.problem.choices[k]
        if choice.pinned is not None and choice.pinned[job] >= 0:
            return int(choice.pinned[job]), int(choice.pinned[job])
        return 0, len(choice.values) - 1

    def ranged_amount(self, name: str) -> RangedAmount | None:
        for k in self.ranges:
            if (choice := self.instance.problem.choices[k]).name == name:
                return RangedAmount(k, float(choice.values[0]), float(choice.step or 0))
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
        options = np.array(instance.modes_of(job))
        rows = instance.rows(instance.modes.take(options))
        rows = rows.assign(**{name: values[options] for name, values in self.context.items()})
        tolerance = SOLVER_GAP / 4 * instance.tick.step * np.median(instance.modes.duration)
        embedded: dict[tuple[Any, ...], Any] = {}
        for option, row in zip(
            options, problem.runtime.typed(rows).to_dict("records"), strict=True
        ):
            self.check_time()
            key = tuple(row[name] for name in problem.runtime.features if name not in variables)
            if key not in embedded:
                inputs = [(row | variables)[name] for name in problem.runtime.features]
                embedded[key] = embed(host, problem.runtime.predictor, inputs, tolerance=tolerance)
            yield int(option), embedded[key]

    def offer(self, option: Ints, level: Ints, start: Ints, end: Ints) -> None:
        """Hand over a solver's answer: an option, levels and times for each job."""
        instance, modes = self.best.instance, self.instance.modes.take(option)
        if self.ranges:
            setting = modes.setting.copy()
            setting[:, self.ranges] = level
            modes = at_settings(instance, modes, setting)
        # A MILP's tolerances can put a job a hair before one that it waits for.
        order = instance.in_turn(np.lexsort((instance.rank, end, start)))
        held_back = timed(instance, modes, order, earliest=start)
        if "custom" not in instance.rules:
            self.best.consider(timed(instance, modes, order))
        elif (held_back.start != start).any() or (held_back.end != end).any():
            return  # the user's constraints are known to hold only at the solver's own times
        self.best.consider(held_back)

    def conclude(self, bound: float, finished: bool, is_approximate: bool = False) -> None:
        """Record a solver's bound, which holds among schedules no worse than the best plan."""
        if self.covers_optimum:
            self.best.raise_bound(bound)
        if finished:
            self.best.exhaust(
                within_tolerances=is_approximate
                or not self.is_tabulated
                or not self.instance.whole_costs
            )
