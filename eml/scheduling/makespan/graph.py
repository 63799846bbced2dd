"""A machine shop's schedule as a graph: the precedences, and a sequence on each machine.

`done[0, job]` is the job's earliest end, and `done[1, job]` the time from its latest start to the
end of the schedule. A topological order is repaired after each move, so only the times on one
side of the move are worked out again.
"""

from typing import NamedTuple

from eml.predictors.arrays import Bools, Ints
from eml.scheduling.makespan.arcs import Indices, TwoWayArcs, latest_arc


class MachineShop(NamedTuple):
    arcs: TwoWayArcs
    first_mode: Ints
    job: Ints  # by mode
    machine: Ints  # by mode
    duration: Ints  # (modes, positions); one column if the position does not matter
    family: Ints  # by job
    table: Ints  # by machine
    changeover: Ints  # (tables, from, to); empty if there are none


class ShopGraph(NamedTuple):
    """`order` and `mode` define it, and `build` works out the rest."""

    order: Indices
    mode: Ints
    rank: Ints  # by job: its place in `order`
    sequence: Indices  # (machines, places): places count from 1, with "none" at both ends
    jobs_on: Ints  # by machine: how many
    place: Ints  # by job
    length: Ints  # by job
    neighbour: Indices  # (sides, jobs): the job before it on its machine
    gap: Ints  # (sides, jobs): the changeover from that neighbour
    ready: Ints  # (sides, jobs): the start that the precedences alone allow
    done: Ints  # (sides, jobs)
    marked: Bools  # by job; all false between moves
    spare: Indices


def length_at(shop: MachineShop, mode: int, place: int) -> int:
    return int(shop.duration[mode, min(place, shop.duration.shape[1]) - 1])


def changeover(shop: MachineShop, machine: int, side: int, first: int, second: int) -> int:
    if len(shop.changeover) == 0 or max(first, second) == len(shop.family):
        return 0
    if side:
        first, second = second, first
    return int(shop.changeover[shop.table[machine], shop.family[first], shop.family[second]])


def relink(shop: MachineShop, graph: ShopGraph, machine: int, first: int, last: int) -> None:
    """Take note of the jobs now at these places of a machine, and of their neighbours."""
    for place in range(first, last + 2):
        before, job = graph.sequence[machine, place - 1], graph.sequence[machine, place]
        graph.neighbour[0, job], graph.neighbour[1, before] = before, job
        graph.gap[0, job] = graph.gap[1, before] = changeover(shop, machine, 0, before, job)
        if place <= last:
            graph.place[job], graph.length[job] = place, length_at(shop, graph.mode[job], place)


def retime(shop: MachineShop, graph: ShopGraph, side: int, rank: int) -> None:
    """Work out the times from this rank onwards, in the side's direction."""
    done, step = graph.done[side], 1 - 2 * side
    for _ in range(rank + 1 if side else len(graph.order) - rank):
        job = graph.order[rank]
        ready = graph.ready[side, job] = latest_arc(shop.arcs, side, job, done)[0]
        free = done[graph.neighbour[side, job]] + graph.gap[side, job]
        done[job] = max(ready, free) + graph.length[job]
        rank += step


def build(shop: MachineShop, graph: ShopGraph) -> None:
    n = len(graph.order)
    for machine in range(len(graph.jobs_on)):
        graph.jobs_on[machine] = 0
    for rank in range(n):
        job = graph.order[rank]
        machine = shop.machine[graph.mode[job]]
        graph.jobs_on[machine] += 1
        graph.rank[job], graph.sequence[machine, graph.jobs_on[machine]] = rank, job
    for machine in range(len(graph.jobs_on)):
        graph.sequence[machine, 0] = graph.sequence[machine, graph.jobs_on[machine] + 1] = n
        relink(shop, graph, machine, 1, graph.jobs_on[machine])
    for side in range(2):
        retime(shop, graph, side, side * (n - 1))


def makespan_of(graph: ShopGraph) -> int:
    longest = 0
    for machine in range(len(graph.jobs_on)):
        longest = max(longest, graph.done[0, graph.sequence[machine, graph.jobs_on[machine]]])
    return longest


def span_of(graph: ShopGraph, job: int) -> int:
    """The longest path through the job."""
    return int(graph.done[0, job] + graph.done[1, job] - graph.length[job])


def may_follow(shop: MachineShop, graph: ShopGraph, side: int, job: int, leader: int) -> bool:
    """Whether it is sure that no path leads from a successor of the job to `leader`."""
    n, back, arc = len(graph.order), 1 - side, job
    if leader == n:
        return True
    start = graph.done[side, leader] - graph.length[leader]
    while True:
        later = shop.arcs.other[back, arc]
        if later == leader or (
            later != n
            and graph.done[side, later] <= start
            and graph.done[back, later] - graph.length[later] >= graph.done[back, leader]
            and (graph.rank[later] < graph.rank[leader]) != (side == 1)
        ):
            return False
        arc = shop.arcs.further[back, arc]
        if not arc:
            return True


def reorder(shop: MachineShop, graph: ShopGraph, side: int, job: int) -> None:
    """Put the job, and all that waits for it, behind its new neighbour in the order."""
    step, kept, moved = 1 - 2 * side, graph.rank[job], 0
    rank, stop = kept, graph.rank[graph.neighbour[side, job]] + step
    while rank != stop:
        other = graph.order[rank]
        waits = other == job or graph.marked[graph.neighbour[side, other]]
        waits |= graph.marked[shop.arcs.other[side, other]]
        arc = shop.arcs.further[side, other]
        while arc:
            waits |= graph.marked[shop.arcs.other[side, arc]]
            arc = shop.arcs.further[side, arc]
        if waits:
            graph.marked[other], graph.spare[moved] = True, other
            moved += 1
        else:
            graph.order[kept], graph.rank[other] = other, kept
            kept += step
        rank += step
    for k in range(moved):
        other = graph.spare[k]
        graph.order[kept], graph.rank[other], graph.marked[other] = other, kept, False
        kept += step


def move(shop: MachineShop, graph: ShopGraph, mode: int, place: int) -> tuple[int, int]:
    """Give a job this mode and place. Returns the ranks to `retime` from, on either side."""
    job = shop.job[mode]
    n, old = len(graph.order), graph.place[job]
    source, target = shop.machine[graph.mode[job]], shop.machine[mode]
    for k in range(old, graph.jobs_on[source] + 1):
        graph.sequence[source, k] = graph.sequence[source, k + 1]
    graph.jobs_on[source] -= 1
    for k in range(graph.jobs_on[target] + 1, place - 1, -1):
        graph.sequence[target, k + 1] = graph.sequence[target, k]
    graph.jobs_on[target] += 1
    graph.sequence[target, place], graph.mode[job] = job, mode
    if source == target:
        relink(shop, graph, source, min(old, place), max(old, place))
    else:
        relink(shop, graph, source, old, graph.jobs_on[source])
        relink(shop, graph, target, place, graph.jobs_on[target])
    low = high = graph.rank[job]
    for side in range(2):
        leader = graph.neighbour[side, job]
        if leader != n and (graph.rank[leader] > graph.rank[job]) != (side == 1):
            low, high = min(low, graph.rank[leader]), max(high, graph.rank[leader])
            reorder(shop, graph, side, job)
    return low, n - 1 if shop.duration.shape[1] > 1 else high
