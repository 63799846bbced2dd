"""Closed times. A calendar's own clock stands still while it is closed."""

from typing import NamedTuple

from eml.predictors.arrays import Ints
from eml.scheduling.objectives import NEVER


class Calendars(NamedTuple):
    """Each calendar's windows in order, after an empty one at -1. No windows: always open."""

    first_window: Ints
    closes: Ints
    opens: Ints
    clock: Ints  # the calendar's own clock during each window


def last_below(values: Ints, low: int, high: int, value: int) -> int:
    """The last place in a rising stretch with less than `value`. The first must have less."""
    while high - low > 1:
        middle = (low + high) >> 1
        if values[middle] < value:
            low = middle
        else:
            high = middle
    return low


def window_before(calendars: Calendars, calendar: int, time: int) -> int:
    """The last window that closes at `time` or sooner."""
    first = calendars.first_window
    return last_below(calendars.closes, first[calendar], first[calendar + 1], time + 1)


def open_ticks(calendars: Calendars, calendar: int, time: int) -> int:
    """What the calendar's own clock shows at `time`."""
    if len(calendars.closes) == 0:
        return time
    window = window_before(calendars, calendar, time)
    return int(calendars.clock[window] + max(time - calendars.opens[window], 0))


def finish(calendars: Calendars, calendar: int, start: int, work: int) -> int:
    """When `work` open ticks have passed since `start`."""
    if work == 0 or len(calendars.closes) == 0:
        return start + work
    first, target = calendars.first_window, open_ticks(calendars, calendar, start) + work
    window = last_below(calendars.clock, first[calendar], first[calendar + 1], target)
    return int(calendars.opens[window] + target - calendars.clock[window])


def next_closing(calendars: Calendars, calendar: int, time: int) -> int:
    if len(calendars.closes) == 0:
        return NEVER
    window = window_before(calendars, calendar, time) + 1
    return int(calendars.closes[window]) if window < calendars.first_window[calendar + 1] else NEVER


def first_open(calendars: Calendars, calendar: int, start: int, length: int) -> int:
    """The first time from `start` on at which it stays open for `length` ticks."""
    if length == 0 or len(calendars.closes) == 0:
        return start
    window = window_before(calendars, calendar, start)
    start = max(start, calendars.opens[window])
    window += 1
    while window < calendars.first_window[calendar + 1] and (
        calendars.closes[window] < start + length
    ):
        start = calendars.opens[window]
        window += 1
    return start
