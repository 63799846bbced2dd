"""The arrays of the general decoder: the instance, a solution, and what is occupied."""

from typing import NamedTuple

from eml.predictors.arrays import Bools, Floats, Ints
from eml.scheduling.core.kernels.calendars import Calendars
from eml.scheduling.core.kernels.moves import Links, Menu
from eml.scheduling.core.kernels.predictions import InnerModel, Memo
from eml.scheduling.core.kernels.profiles import Needs, Profiles

NONE = -1


class JobArrays(NamedTuple):
    """By job, but for `lag`."""

    release: Ints
    deadline: Ints
    running: Bools
    family: Ints
    preferred: Ints  # the machine to take if others are no better, or NONE
    links: Links
    lag: Ints  # by link


class Plant(NamedTuple):
    """The machines. A problem without any has one here, which is shared."""

    first_machine: Ints  # by group
    calendar: Ints  # by machine
    table: Ints  # by machine: which of `changeover`
    changeover: Ints  # (tables, from, to)
    calendars: Calendars
    shared: bool  # a machine runs any number of jobs at once
    resumable: bool


class Shop(NamedTuple):
    tasks: JobArrays
    plant: Plant
    menu: Menu
    group: Ints  # by mode
    duration: Ints  # by mode; an estimate if `model` has inputs to fill in
    needs: Needs
    model: InnerModel
    fills_gaps: bool  # a job may go between two on a machine, as it does not change their durations
    overlapping: bool  # durations depend on what runs beside a job
    apart: bool  # machines could be shared, but only jobs that are already running do so
    reach: int  # no job starts before all of the last full block of this many in the list


class Guide(NamedTuple):
    """Added to the objective, so that of two equal schedules the more promising scores lower."""

    work: Floats  # by mode: the price of what it uses up
    outlay: Floats  # by mode: ticks that it adds to its end when a job chooses; infinite to bar it
    aversion: float  # ticks that a tick lost to a changeover or to others counts as in that choice
    urgency: Floats  # by job: the price of ending a tick later
    lane: Floats  # by machine: the price of falling idle a tick later
    overrun: float  # the price of a tick by which a rule is broken
    lookahead: int  # jobs in the list that compete for each turn, by when they could start
    turn: Floats  # by job, with a lookahead: ticks added to its start in that contest


class ListedPlan(NamedTuple):
    """The decoder takes the first three, and gives the rest. All but `order` are by job."""

    order: Ints
    mode: Ints
    wait: Ints  # a time before which the job is held back
    machine: Ints
    start: Ints
    end: Ints
    work: Ints  # the ticks from start to end, but for pauses
    position: Ints  # on its machine, from 1, where durations depend on it


class Sharing(NamedTuple):
    """The progress of jobs that slow each other. Work is 1, or infinite if the end is fixed."""

    since: Ints  # by machine: its latest start
    left: Floats  # by job: its work at that time
    rest: Floats  # by job, like the next two, which are worked in
    pace: Floats
    projected: Ints


class Occupancy(NamedTuple):
    """What the jobs placed so far hold. A machine's jobs are linked from the last to the first."""

    last: Ints  # by machine
    previous: Ints  # by job
    last_gap: Ints  # by machine: the latest job with idle time before it
    previous_gap: Ints  # by job: the next such job back in time
    total: Floats  # (machines, derived inputs)
    profiles: Profiles
    sharing: Sharing
    memo: Memo
