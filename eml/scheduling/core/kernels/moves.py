"""Random changes to an order of jobs and to their modes, for every annealer."""

import math
from typing import NamedTuple

from eml.predictors.arrays import Floats, Ints

DRAWS = 7  # random numbers that a move may use, a column each:
KIND, HERE, THERE, FIRST_MODE, SECOND_MODE, ACCEPT, EXTRA = range(DRAWS)


class Links(NamedTuple):
    first_predecessor: Ints  # by job
    predecessor: Ints


class Menu(NamedTuple):
    """Each job's modes, from the cheapest up."""

    first_mode: Ints
    shape: Ints  # equal for the modes of different jobs that have the same group and setting


def two_places(low: int, high: int, draws: Floats, move: int) -> tuple[int, int]:
    """Near and far pairs are drawn on a log scale."""
    n, offset = high - low, 2 * draws[move, THERE] - 1
    here, reach = int(draws[move, HERE] * n), int(math.exp(abs(offset) * math.log(n)))
    return low + here, low + (here + (reach if offset > 0 else n - reach)) % n


def is_accepted(score: float, old: float, temperature: float, draws: Floats, move: int) -> bool:
    return bool(score <= old - temperature * math.log(1 - draws[move, ACCEPT]))


def waits_for(links: Links, job: int, other: int) -> bool:
    found = False
    for link in range(links.first_predecessor[job], links.first_predecessor[job + 1]):
        found |= links.predecessor[link] == other
    return found


def shift(links: Links, order: Ints, place: int, target: int) -> int:
    """Slide a job towards `target` as far as the precedences let it. Returns where it stops."""
    job = order[place]
    while place < target and not waits_for(links, order[place + 1], job):
        order[place] = order[place + 1]
        place += 1
    while place > target and not waits_for(links, job, order[place - 1]):
        order[place] = order[place - 1]
        place -= 1
    order[place] = job
    return place


def swap(links: Links, order: Ints, early: int, late: int) -> None:
    if len(links.predecessor) == 0:
        order[early], order[late] = order[late], order[early]
    elif early < late:
        stopped = shift(links, order, late, early)
        shift(links, order, early + 1 if stopped == early else early, late)


def redraw(menu: Menu, mode: Ints, job: int, draw: float) -> None:
    """Give a job another mode, more often one that is near its own in price."""
    first, count = menu.first_mode[job], menu.first_mode[job + 1] - menu.first_mode[job]
    stride = 1 + int((2 * draw - 1) ** 2 * 0.999 * (count - 1))
    moved = mode[job] - first + (stride if draw < 0.5 else count - stride)
    mode[job] = first + moved % count


def reshape(menu: Menu, mode: Ints, job: int, shape: int) -> None:
    for candidate in range(menu.first_mode[job], menu.first_mode[job + 1]):
        if menu.shape[candidate] == shape:
            mode[job] = candidate


def perturb(
    links: Links,
    menu: Menu,
    order: Ints,
    mode: Ints,
    here: int,
    there: int,
    draws: Floats,
    move: int,
) -> int:
    """Make one change at two places in the order. Returns the first place that it touches."""
    kind, job, other = draws[move, KIND], order[here], order[there]
    early, late = min(here, there), max(here, there)
    if len(menu.shape) == len(mode):
        kind *= 0.5  # there are no modes to change
    if 0.5 <= kind < 0.7:
        shape = menu.shape[mode[job]]
        reshape(menu, mode, job, menu.shape[mode[other]])
        reshape(menu, mode, other, shape)
    if kind >= 0.7:
        redraw(menu, mode, job, draws[move, FIRST_MODE])
    if kind < 0.2 or kind >= 0.9:
        shift(links, order, here, there)
    elif kind < 0.7:
        swap(links, order, early, late)
    elif kind < 0.8:
        return here
    else:
        redraw(menu, mode, other, draws[move, SECOND_MODE])
    return early
