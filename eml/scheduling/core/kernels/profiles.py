"""The use of each resource over time, as a step function.

A resource is a shared capacity, one machine's own capacity, or an operator or tool, of size 1.
"""

from typing import NamedTuple

from eml.predictors.arrays import Ints
from eml.scheduling.core.kernels.calendars import last_below


class Needs(NamedTuple):
    """What each mode holds while it runs."""

    first_need: Ints  # by mode
    resource: Ints
    amount: Ints
    size: Ints  # by resource


class Profiles(NamedTuple):
    """Each resource's steps begin with one at -1, and end with one of no use."""

    first_step: Ints  # by resource
    past_step: Ints  # by resource: the place after its last step
    time: Ints
    used: Ints  # from `time` until the next step


def clear_profiles(profiles: Profiles) -> None:
    for resource in range(len(profiles.past_step)):
        step = profiles.first_step[resource]
        profiles.time[step], profiles.used[step] = -1, 0
        profiles.past_step[resource] = step + 1


def first_room(needs: Needs, profiles: Profiles, mode: int, start: int, length: int) -> int:
    """`start` if the mode has room from then on for `length` ticks, else a later time to try."""
    for need in range(needs.first_need[mode], needs.first_need[mode + 1]):
        resource = needs.resource[need]
        spare, past = needs.size[resource] - needs.amount[need], profiles.past_step[resource]
        step = last_below(profiles.time, profiles.first_step[resource], past, start + 1)
        while step < past - 1 and profiles.time[step] < start + length:
            if profiles.used[step] > spare:
                start = profiles.time[step + 1]
            step += 1
    return start


def change_from(profiles: Profiles, resource: int, time: int, amount: int) -> None:
    """Add `amount` to the use from `time` on. A step that then changes nothing is dropped."""
    times, used, past = profiles.time, profiles.used, profiles.past_step[resource]
    step = past - 1
    while times[step] > time:
        used[step] += amount
        step -= 1
    if times[step] < time:
        for later in range(past, step + 1, -1):
            times[later], used[later] = times[later - 1], used[later - 1]
        times[step + 1], used[step + 1] = time, used[step] + amount
        profiles.past_step[resource] = past + 1
        return
    used[step] += amount
    if used[step] == used[step - 1]:
        for later in range(step, past - 1):
            times[later], used[later] = times[later + 1], used[later + 1]
        profiles.past_step[resource] = past - 1


def hold(needs: Needs, profiles: Profiles, mode: int, start: int, end: int) -> None:
    """Take the mode's resources from `start` to `end`, or give them back if `end` is sooner."""
    if start != end:
        for need in range(needs.first_need[mode], needs.first_need[mode + 1]):
            change_from(profiles, needs.resource[need], start, needs.amount[need])
            change_from(profiles, needs.resource[need], end, -needs.amount[need])
