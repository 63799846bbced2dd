"""The jobs, modes and machines on their way to a `Problem`, with an account of their columns."""

from dataclasses import dataclass, field, replace
from numbers import Number
from typing import Any

import pandas as pd

from eml.errors import EmlError
from eml.files import logs, times
from eml.files.columns import column_key, find_column, respell
from eml.files.tables import Source, read_table
from eml.scheduling.dates import MOMENTS, unit_in_name
from eml.scheduling.jobs import Jobs
from eml.scheduling.machines import Machines
from eml.scheduling.models import with_inputs
from eml.scheduling.problem import Problem
from eml.scheduling.reading import columns, queues
from eml.scheduling.reading.fleet import fleet_of, machines_from, name_column, named_in
from eml.scheduling.reading.modes import LABELS
from eml.scheduling.runtime import Runtime

_TIMES = ("duration", "lag", *MOMENTS)
_NAMES = ("job", "after", "machine", "eligible")  # never read as numbers
_BARE_UNITS = ("seconds", "secs", "minutes", "mins", "hours", "hrs", "days")
_RECORDED = ("eligible", "precedingjob")  # by sacct and SWF, and no rules that could be missed


@dataclass
class Tables:
    """The methods stand in the order in which they are called."""

    source: Source  # of the jobs
    labels: list[str]  # columns that rules compare as text
    ignored: list[str]
    given: pd.DataFrame  # the jobs as read
    jobs: pd.DataFrame
    modes: pd.DataFrame  # empty if there are none
    fleet: pd.DataFrame  # the machines table, or the machines that the jobs name; else empty
    stated: Any  # `machines`, as the user gave it
    used: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def read(
        cls,
        source: Source,
        modes: Source | None,
        machines: Any,
        labels: list[str],
        ignored: list[str],
    ) -> "Tables":
        given = _read_jobs(source, labels)
        jobs, fleet = _without(given, ignored), pd.DataFrame()
        rows = pd.DataFrame() if modes is None else read_table(modes, text=(*_NAMES, *labels))
        rows = _without(rows, ignored)
        if machines is None:
            standard = {own: name for name, own in columns.synonyms(jobs, ()).items()}
            naming = [rows] if logs.is_native(jobs) else [jobs.rename(columns=standard), rows]
            fleet = named_in(*naming)
        elif not isinstance(machines, Number):
            fleet = _without(read_table(machines, text=("machine",)), ignored)
        return cls(
            source=source,
            labels=labels,
            ignored=ignored,
            given=given,
            jobs=jobs,
            modes=rows,
            fleet=fleet,
            stated=machines,
        )

    @property
    def settable(self) -> list[str]:
        """The columns that a machine or a mode may set."""
        by_modes = [name for name in self.modes.columns if column_key(name) not in LABELS]
        return [*self.fleet.columns, *by_modes]

    def add_inputs(self, models: list[Runtime], decided: list[str]) -> list[Runtime]:
        """Give the jobs what each model takes. Returns the models, as they apply to these jobs."""
        text = [f.name for model in models for f in model.predictor.features if f.by_position]
        if any(self.jobs[f].dtype.kind != "O" for n in text if (f := find_column(self.jobs, n))):
            # Labels such as 1.10 must be read again, as they were typed.
            self.given = _read_jobs(self.source, [*self.labels, *text])
            self.jobs = _without(self.given, self.ignored)
        applied = []
        for model in models:
            model, self.jobs, sources = with_inputs(
                model, self.jobs, decided, ["job", *self.labels]
            )
            applied.append(model)
            self.used += sources
        return applied

    def respell(self, used: list[str], models: list[Runtime]) -> None:
        """Spell each column one way in all tables."""
        self.used += used
        standard = () if logs.is_native(self.jobs) else columns.JOB_COLUMNS
        self.jobs = respell(self.jobs, [*standard, *used, *["mode"] * (not self.modes.empty)])
        self.modes = respell(self.modes, [*LABELS, *columns.JOB_COLUMNS, *used, *self.jobs.columns])
        self.fleet = respell(self.fleet, [*used, *self.jobs.columns, *self.modes.columns])
        for model in models:
            self.jobs, self.modes, self.fleet = map(
                model.typed, (self.jobs, self.modes, self.fleet)
            )

    def unit(self, stated: str | None, runtime: Runtime | None) -> str | None:
        """The unit of the durations, if the user or the durations themselves tell it."""
        times.seconds_in(stated or "s")
        if runtime is not None:
            known, what = runtime.unit, "The model learned durations"
        else:
            table, name = self._durations()
            if logs.is_native(table) or (name and times.in_seconds(table, name)):
                return stated or "s"  # these are converted
            known, what = name and unit_in_name(name), f"The column {name!r} holds durations"
        if stated and known and stated != known:
            raise EmlError(
                f"{what} in {times.UNITS[known]}, but --unit says {times.UNITS[stated]}. Leave "
                f"--unit out, and give other times as dates, as in 2h, or in {times.UNITS[known]}."
            )
        return stated or known or None

    def _durations(self) -> tuple[pd.DataFrame, str | None]:
        """The table and the column that give the durations, where no model does."""
        if "duration" in self.modes:
            return self.modes, "duration"
        for table in self.jobs, self.modes:
            if name := queues.duration_column(table):
                return table, name
        for table in () if queues.is_log(self.jobs) else (self.jobs, self.modes):
            named = [str(name) for name in table if column_key(name) in _BARE_UNITS]
            if len(named) == 1:
                return table, named[0]
        return self.jobs, None

    def as_jobs(self, unit: str | None, has_model: bool, orders: str | None, now: Any) -> Jobs:
        """The jobs under the standard columns, with every time in the unit."""
        queue = queues.queue_of(self.jobs, unit or "s", has_model)
        self.used += queue.used
        self.notes += queue.notes
        taken = set(map(column_key, self.used))
        aliases = columns.synonyms(queue.table, taken)
        timed = [name for name in (*_TIMES, *aliases.values()) if find_column(self.jobs, name)]
        timed = [name for name in timed if not (has_model and name == "duration")]
        table = times.in_unit(queue.table, unit or "s", timed)
        table = table.assign(**{name: table[own] for name, own in aliases.items()})
        self.used += aliases.values()
        self.notes += [f"The column {own!r} is taken as `{name}`." for name, own in aliases.items()]
        self.modes = times.in_unit(self.modes, unit or "s", ["duration"])
        holder, name = (self.jobs, None) if has_model else self._durations()
        if name and "duration" not in table and "duration" not in self.modes:
            durations = times.in_unit(holder, unit or "s", [name])[name]
            if holder is self.modes:
                self.modes = self.modes.assign(duration=durations)
            else:
                table = table.assign(duration=durations)
            self.used.append(name)
            self.notes.append(f"The column {name!r} is taken as `duration`.")
        own = times.in_unit(self.given.loc[table.index], unit or "s", timed)
        table = respell(table, columns.JOB_COLUMNS)
        jobs = Jobs.of(table, unit, orders=orders, now=queue.now if now is None else now)
        return replace(jobs, own=own.reset_index(drop=True))

    def machines(
        self,
        jobs: pd.DataFrame,
        used: list[str],
        own: list[str],
        decided: list[str],
        has_pool: bool,
    ) -> Machines | None:
        """`own` are the columns in which each machine has a capacity of its own."""
        is_table = self.stated is not None and not isinstance(self.stated, Number)
        if own and not is_table:
            raise EmlError(
                f"With no number, --capacity {own[0]} is each machine's own. Give a table of "
                f"machines with that column, or one limit for all (--capacity {own[0]}=N)."
            )
        # One `machine` for all the jobs of a pool tells the model what the pool is made of.
        is_the_pool = has_pool and len(self.fleet) == 1 and "machine" in used and self.modes.empty
        if is_table or (len(self.fleet) and not is_the_pool):
            return fleet_of(self.fleet, jobs, used, own, decided)
        counted = machines_from(1 if self.stated is None and not has_pool else self.stated, ())
        if counted is not None and "machine" in used and not _only_describes(jobs, counted):
            return machines_from(pd.DataFrame({"machine": counted.names}), ["machine"])
        return counted

    def pins(self, jobs: Jobs, machines: Machines | None, used: list[str]) -> pd.DataFrame:
        """The jobs with what pins them as `machine`: for a running job, Slurm's NodeList too."""
        table = jobs.table
        if machines is None:
            return table
        if "machine" in used and "machine" not in machines.attributes:
            return table.drop(columns="machine") if _only_describes(table, machines) else table
        if "machine" in table or (nodes := find_column(table, "NodeList")) is None:
            return table
        known = table[nodes].map(lambda name: bool(machines.find(name)))
        self.used.append(nodes)
        return table.assign(machine=table[nodes].where(known & jobs.running))

    def accounted_for(self, problem: Problem) -> Problem:
        """The problem, with what it leaves unused. A column that looks like a rule is refused."""
        machines, native = problem.machines, logs.is_native(self.given)
        room, labels = ((), ()) if machines is None else (machines.room, machines.labels)
        used = {*self.used, *self.ignored, *problem.followers, *room, *labels}
        used -= {rule.name for rule in problem.derived} - {r.attribute for r in problem.derived}
        used |= {"ReqTRES", "AllocTRES"} if native and "gpus" in used else set()
        standard = set(columns.JOB_COLUMNS) - ({"eligible"} if native else set())
        standard -= {"weight"} if problem.terms.keys() <= {"makespan", "setup", "cost"} else set()
        standard |= set() if problem.modes is None else {"mode"}
        assert problem.jobs.own is not None
        idle = {
            "jobs": columns.unused(problem.jobs.own, used | standard),
            "modes": columns.unused(self.modes, [*used, *LABELS]),
            "machines": columns.unused(self.fleet, [*used, name_column(self.fleet)]),
        }
        notes = [
            *self.notes,
            *(f"A job goes only to a machine with enough {name}." for name in room),
            *(f"A job goes only to a machine of its own {name}." for name in labels),
            *_pinning_notes(problem),
        ]
        for owner, names in idle.items():
            recorded = _RECORDED if native and owner == "jobs" else ()
            columns.refuse_rules([n for n in names if column_key(n) not in recorded], owner)
            notes += columns.unused_note(names, owner)
        return replace(problem, notes=tuple(notes), unused=tuple(idle["jobs"]))


def _read_jobs(source: Source, text: list[str]) -> pd.DataFrame:
    table = logs.read_jobs(source, (*_NAMES, "predecessors", "depends_on", *text))
    return table.reset_index(drop=True)


def _without(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return table.drop(columns=[found for name in names if (found := find_column(table, name))])


def _only_describes(jobs: pd.DataFrame, machines: Machines) -> bool:
    """Whether `machine` holds labels for the model, none of which names a counted machine."""
    names = jobs["machine"].dropna().unique() if "machine" in jobs else ()
    return len(names) > 0 and not any(map(machines.find, names))


def _pinning_notes(problem: Problem) -> list[str]:
    """Where the jobs' own values leave nothing to choose, which may be an oversight."""
    notes = [
        f"Every job has its own {choice.name}, so none is chosen. Leave it blank where it is open."
        for choice in problem.choices
        if choice.pinned is not None and (choice.pinned >= 0).all()
    ]
    for name in problem.followers:
        if problem.runtime and name in problem.jobs.table and problem.jobs.table[name].count():
            keys = ", ".join(problem.runtime.follows[name].columns.drop(name))
            notes.append(
                f"In the log, {name} follows from {keys}. A job with its own {name} gets only "
                "what goes with that."
            )
    return notes
