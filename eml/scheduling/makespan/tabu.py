"""Tabu search on the critical path of a machine shop.

A critical path is made of blocks, each a run of jobs on one machine. A step moves one job of the
path to either end of its block, from an end into the block, or to another machine. Each move is
judged by the longest path through the jobs that it shifts, estimated from the present heads and
tails. The best is made, even if it is worse than staying, and may not be undone for a while.
"""

from typing import NamedTuple

from eml.predictors.arrays import Ints
from eml.scheduling.makespan.arcs import below, latest_arc, uniform
from eml.scheduling.makespan.graph import (
    MachineShop,
    ShopGraph,
    build,
    changeover,
    length_at,
    makespan_of,
    may_follow,
    move,
    retime,
    span_of,
)
from eml.scheduling.makespan.records import Record, note

PAIRS = 1 << 15  # entries in the hash table of forbidden pairs
_FORBIDDEN = 1e18
_PAIR_TENURE, _MODE_TENURE = 4, 5  # steps, at least; a tenure is drawn up to three times as long
_BYSTANDERS = 10  # jobs off the critical path that a step tries to move, if positions matter
_LATER, _EARLIER = range(2)


class TabuMemory(NamedTuple):
    """The step until which each thing is forbidden."""

    pair: Ints  # one job ahead of another on their machine
    mode: Ints
    step: Ints  # one number: the present step
    seed: Ints
    work_weight: float  # what a tick more of work counts as, beside a tick of makespan


class Shifts(NamedTuple):
    """(2, jobs): what is added if a job and all its followers go one position later, or earlier."""

    tail: Ints  # to the job's tail
    work: Ints  # to their durations
    critical: Ints  # to the durations of those that are critical


class TabuMove(NamedTuple):
    score: float
    mode: int
    place: int


def pair_of(side: int, first: int, second: int) -> int:
    return (second * 40503 + first if side else first * 40503 + second) & (PAIRS - 1)


def score_of(memory: TabuMemory, estimate: int, is_tabu: bool, record: int) -> float:
    """Ties fall at random, and so does the choice when every move is forbidden."""
    noise = uniform(memory.seed)
    return _FORBIDDEN * (1 + noise) if is_tabu and estimate >= record else estimate + noise


def best_slide(
    shop: MachineShop,
    graph: ShopGraph,
    memory: TabuMemory,
    side: int,
    job: int,
    nearest: int,
    furthest: int,
    record: int,
    best: TabuMove,
) -> TabuMove:
    """Slide the job later, as the side sees it, by `nearest` to `furthest` places."""
    mode, place, step, back = graph.mode[job], graph.place[job], 1 - 2 * side, 1 - side
    machine, leader = shop.machine[mode], graph.neighbour[side, job]
    free, longest, is_tabu = graph.done[side, leader], 0, False
    for distance in range(1, furthest + 1):
        passed = graph.sequence[machine, place + step]
        free += changeover(shop, machine, side, leader, passed)
        free = max(free, graph.ready[side, passed]) + length_at(shop, graph.mode[passed], place)
        longest = max(longest, free + graph.ready[back, passed])
        if longest > best.score or not may_follow(shop, graph, side, job, passed):
            break
        is_tabu |= memory.pair[pair_of(side, passed, job)] > memory.step[0]
        leader, place = passed, place + step
        if distance >= nearest:
            follower = graph.neighbour[back, passed]
            head = max(free + changeover(shop, machine, side, passed, job), graph.ready[side, job])
            tail = graph.done[back, follower] + changeover(shop, machine, side, job, follower)
            through = head + length_at(shop, mode, place) + max(tail, graph.ready[back, job])
            score = score_of(memory, max(longest, through), is_tabu, record)
            if score < best.score:
                best = TabuMove(score, mode, place)
    return best


def weigh_shifts(shop: MachineShop, graph: ShopGraph, shifts: Shifts, makespan: int) -> None:
    """A job that joins or leaves a machine changes the position of all that follow it there."""
    for machine in range(len(graph.jobs_on)):
        for way in range(2):
            tail = work = critical = 0
            for place in range(graph.jobs_on[machine], way, -1):
                job = graph.sequence[machine, place]
                length = length_at(shop, graph.mode[job], place + 1 - 2 * way)
                tail = max(tail + graph.gap[1, job], graph.ready[1, job]) + length
                work += length - graph.length[job]
                critical += (length - graph.length[job]) * (span_of(graph, job) == makespan)
                shifts.tail[way, job] = tail - graph.done[1, job]
                shifts.work[way, job], shifts.critical[way, job] = work, critical


def first_useful_place(graph: ShopGraph, machine: int, ready: int) -> int:
    """Behind all the jobs that have ended by `ready`, as going ahead of them gains nothing."""
    low, high = 1, graph.jobs_on[machine] + 1
    while low < high:
        middle = (low + high) >> 1
        if graph.done[0, graph.sequence[machine, middle]] <= ready:
            low = middle + 1
        else:
            high = middle
    return low


def best_transfer(
    shop: MachineShop,
    graph: ShopGraph,
    memory: TabuMemory,
    shifts: Shifts,
    job: int,
    makespan: int,
    record: int,
    best: TabuMove,
) -> TabuMove:
    """Move the job to another machine. One that is not critical must speed up those that are."""
    source, is_critical = shop.machine[graph.mode[job]], span_of(graph, job) == makespan
    before, after = graph.neighbour[0, job], graph.neighbour[1, job]
    closed_up = graph.done[0, before] + changeover(shop, source, 0, before, after)
    closed_up += graph.done[1, after] + shifts.tail[_EARLIER, after]
    saved = graph.length[job] - shifts.work[_EARLIER, after]
    for mode in range(shop.first_mode[job], shop.first_mode[job + 1]):
        machine, is_tabu = shop.machine[mode], memory.mode[mode] > memory.step[0]
        if machine == source:
            continue
        first = first_useful_place(graph, machine, graph.ready[0, job])
        for place in range(first, graph.jobs_on[machine] + 2):
            leader, follower = graph.sequence[machine, place - 1], graph.sequence[machine, place]
            head = graph.done[0, leader] + changeover(shop, machine, 0, leader, job)
            tail = graph.done[1, follower] + changeover(shop, machine, 0, job, follower)
            tail, length = tail + shifts.tail[_LATER, follower], length_at(shop, mode, place)
            through = max(head, graph.ready[0, job]) + length + max(tail, graph.ready[1, job])
            estimate = max(through, closed_up)
            if not is_critical:
                added = shifts.critical[_LATER, follower] + shifts.critical[_EARLIER, after]
                if added >= 0:
                    break
                estimate = max(estimate, makespan + added)
            score = score_of(memory, estimate, is_tabu, record)
            score += memory.work_weight * (length + shifts.work[_LATER, follower] - saved)
            if (
                score < best.score
                and (is_critical or through < makespan)
                and may_follow(shop, graph, 0, job, leader)
                and may_follow(shop, graph, 1, job, follower)
            ):
                best = TabuMove(score, mode, place)
            if tail <= graph.ready[1, job]:
                break
    return best


def last_critical(graph: ShopGraph, seed: Ints, makespan: int) -> int:
    """One of the jobs that end last, at random."""
    chosen, ties = 0, 0
    for machine in range(len(graph.jobs_on)):
        job = graph.sequence[machine, graph.jobs_on[machine]]
        if graph.jobs_on[machine] and graph.done[0, job] == makespan:
            ties += 1
            if below(seed, ties) == 0:
                chosen = job
    return chosen


def block_start(graph: ShopGraph, seed: Ints, job: int) -> int:
    """Follow the critical path back along the job's machine. At a fork, toss a coin."""
    while graph.place[job] > 1:
        leader = graph.neighbour[0, job]
        slack = graph.ready[0, job] - graph.done[0, leader] - graph.gap[0, job]
        if slack > 0 or (slack == 0 and uniform(seed) < 0.5):
            break
        job = leader
    return job


def best_move(
    shop: MachineShop, graph: ShopGraph, memory: TabuMemory, shifts: Shifts, record: int
) -> TabuMove:
    n, makespan, best = len(graph.order), makespan_of(graph), TabuMove(3 * _FORBIDDEN, -1, 0)
    if shop.duration.shape[1] > 1:
        weigh_shifts(shop, graph, shifts, makespan)
        for _ in range(_BYSTANDERS):
            job = below(memory.seed, n)
            best = best_transfer(shop, graph, memory, shifts, job, makespan, record, best)
    # Otherwise only a new first or last job can shorten a block.
    inside_matters = len(shop.changeover) > 0 or shop.duration.shape[1] > 1
    last = last_critical(graph, memory.seed, makespan)
    while last != n:
        first = block_start(graph, memory.seed, last)
        machine, low, high = shop.machine[graph.mode[last]], graph.place[first], graph.place[last]
        has_head, has_tail = graph.ready[0, first] > 0, graph.ready[1, last] > 0
        for place in range(low, high + 1):
            job = graph.sequence[machine, place]
            for side in range(2):
                furthest = place - low if side else high - place
                from_end = (place == high and has_tail) if side else (place == low and has_head)
                anywhere = from_end or inside_matters
                if anywhere or (has_head if side else has_tail):
                    nearest = 1 if anywhere else furthest
                    best = best_slide(
                        shop, graph, memory, side, job, nearest, furthest, record, best
                    )
            if shop.first_mode[job + 1] - shop.first_mode[job] > 1:
                best = best_transfer(shop, graph, memory, shifts, job, makespan, record, best)
        last = latest_arc(shop.arcs, 0, first, graph.done[0])[1]
    return best


def forbid_undoing(shop: MachineShop, graph: ShopGraph, memory: TabuMemory, made: TabuMove) -> None:
    job, stretch = shop.job[made.mode], 1 + 2 * uniform(memory.seed)
    mode, place = graph.mode[job], graph.place[job]
    if made.mode != mode:
        memory.mode[mode] = memory.step[0] + int(_MODE_TENURE * stretch)
        return
    side, until = int(made.place < place), memory.step[0] + int(_PAIR_TENURE * stretch)
    while place != made.place:
        place += 1 - 2 * side
        memory.pair[pair_of(side, job, graph.sequence[shop.machine[mode], place])] = until


def tabu_steps(
    shop: MachineShop,
    graph: ShopGraph,
    memory: TabuMemory,
    shifts: Shifts,
    record: Record,
    steps: int,
) -> None:
    if steps:
        build(shop, graph)
    for _ in range(steps):
        note(record, makespan_of(graph), graph.mode, graph.done[0])
        memory.step[0] += 1
        best = best_move(shop, graph, memory, shifts, record.makespan[0])
        if best.mode >= 0:
            forbid_undoing(shop, graph, memory, best)
            low, high = move(shop, graph, best.mode, best.place)
            retime(shop, graph, 0, low)
            retime(shop, graph, 1, high)
