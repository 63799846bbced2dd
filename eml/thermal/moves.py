"""The annealing kernel.

Each core pays a penalty that falls as its score rises: an exponential, whose sum is a soft minimum,
or a rounded step at the threshold. A move swaps jobs between two cores, which changes only their
inputs and those of the cores next to them. The exception is the sum of all means, which shifts a
little between cores of unequal size. A sweep prices that shift by its slope, and ends by scoring
every core exactly.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from eml.predictors.arrays import Floats, Ints
from eml.predictors.compiled import Program, run_model

MOVES_PER_CORE = 8  # in one sweep
_LIKE_JOBS, _TWO_PAIRS, _WHOLE_LOADS = 0.5, 0.15, 0.05  # shares of the moves
_RELIEF = 0.25  # the share of their penalty that neighbours are assumed to shed at most
_STEEPEST = 50.0  # the largest exponent of a penalty


class ChipArrays(NamedTuple):
    """What stays fixed. After the jobs come holes, which fill the slots of the smaller cores."""

    cpi: Floats
    log_cpi: Floats
    n_jobs: int
    n_real: int
    neighbour_start: Ints
    neighbours: Ints
    watcher_start: Ints
    watchers: Ints  # the cores that have this one as a neighbour
    input_order: Ints  # (cores, 4): where each of the four inputs goes in the core's model
    counting: bool
    bars: Floats
    trusted: Floats  # (cores, 3, 2): the range of the mean, the least and the mean logarithm


class State(NamedTuple):
    slots: Ints  # the job in each slot; core c has slots c * width to (c + 1) * width - 1
    slot_of: Ints
    mean: Floats
    least: Floats
    penalty: Floats
    trial: Floats  # the penalties of a move in progress
    touched: Ints
    swaps: Ints  # (width, 2): the slots that a move exchanges
    values: Floats  # room for run_model
    best_slots: Ints
    best_value: Floats  # (1,)


class SweepScale(NamedTuple):
    """What one sweep holds fixed."""

    softness: float
    level: float  # the score whose penalty is 1
    total: float  # the sum of all means
    slope: float  # of the sum of penalties in that total


def anneal(
    chip: ChipArrays,
    program: Program,
    state: State,
    sweeps: int,
    temperature: float,
    softness: float,
    seed: int,
) -> None:
    np.random.seed(seed)  # noqa: NPY002 (numba keeps this generator for each thread)
    for sweep in range(sweeps + 1):
        scale = _score_all(chip, program, state, softness)
        for _ in range(MOVES_PER_CORE * len(state.mean) if sweep < sweeps else 0):
            _try_move(chip, program, state, scale, -temperature * math.log(1 - _uniform()))


def _score_all(chip: ChipArrays, program: Program, state: State, softness: float) -> SweepScale:
    """Score every core exactly, keep the mapping if it is the best, and centre the penalties."""
    cores, total, worst, count = len(state.mean), 0.0, math.inf, 0.0
    for core in range(cores):
        _load(chip, state, core)
        total += state.mean[core]
    for core in range(cores):
        state.trial[core] = score = _score(chip, program, state, core, total)
        worst = score if score < worst else worst
        count += chip.bars[core] <= score < math.inf
    if (count if chip.counting else worst) > state.best_value[0]:
        state.best_value[0] = count if chip.counting else worst
        for slot in range(len(state.slots)):
            state.best_slots[slot] = state.slots[slot]
    weight = 0.0
    for core in range(cores):
        weight += math.exp((worst - state.trial[core]) / softness)
    level = worst - softness * math.log(weight / cores)
    scale = SweepScale(softness=softness, level=level, total=total, slope=0.0)
    slope, nudge = 0.0, 1e-3 * total
    for core in range(cores):
        state.penalty[core] = _penalty(chip, core, state.trial[core], scale)
        if chip.n_jobs < len(state.slots):
            nudged = _score(chip, program, state, core, total + nudge)
            slope += (_penalty(chip, core, nudged, scale) - state.penalty[core]) / nudge
    return SweepScale(softness=softness, level=level, total=total, slope=slope)


def _try_move(
    chip: ChipArrays, program: Program, state: State, scale: SweepScale, allowed: float
) -> None:
    """Make a random move, and take it back if the penalties rise by more than `allowed`."""
    swaps, width = _draw_swaps(state), len(state.swaps)
    a, b = state.swaps[0, 0] // width, state.swaps[0, 1] // width
    if a == b:
        return
    mean_a, least_a, mean_b, least_b = state.mean[a], state.least[a], state.mean[b], state.least[b]
    for i in range(swaps):
        _swap(state, i)
    if _load(chip, state, a) and _load(chip, state, b):
        allowed -= scale.slope * (state.mean[a] + state.mean[b] - mean_a - mean_b)
        if _accept(chip, program, state, scale, a, b, allowed):
            return
    for i in range(swaps - 1, -1, -1):
        _swap(state, i)
    state.mean[a], state.least[a], state.mean[b], state.least[b] = mean_a, least_a, mean_b, least_b


def _draw_swaps(state: State) -> int:
    """Two jobs of like CPI, any two jobs, two pairs, or all the jobs of two cores."""
    slots, width, kind = len(state.slots), len(state.swaps), _uniform()
    job, other = _below(slots), _below(slots)
    if kind < _LIKE_JOBS:
        other = (job + int(math.exp(_uniform() * math.log(slots / 2)))) % slots
    one, two = state.slot_of[job], state.slot_of[other]
    swaps = 1
    if width > 1 and kind <= _TWO_PAIRS:
        swaps = 2
    elif kind >= 1 - _WHOLE_LOADS:
        swaps = width
    shift = _below(width - 1) if swaps == 2 else 0
    for i in range(swaps):
        state.swaps[i, 0] = one - one % width + (one + i * (1 + shift)) % width
        state.swaps[i, 1] = two - two % width + (two + i) % width
    return swaps


def _accept(
    chip: ChipArrays,
    program: Program,
    state: State,
    scale: SweepScale,
    a: int,
    b: int,
    allowed: float,
) -> bool:
    """Score the two cores, then those next to them while the move still stands a chance."""
    state.touched[0], state.touched[1], count, ahead = a, b, 2, 0.0
    for side in range(2):
        source = state.touched[side]
        for link in range(chip.watcher_start[source], chip.watcher_start[source + 1]):
            core, seen = chip.watchers[link], False
            for i in range(count):
                seen |= state.touched[i] == core
            if not seen:
                state.touched[count] = core
                count, ahead = count + 1, ahead + _RELIEF * state.penalty[core]
    ahead += state.penalty[a] + state.penalty[b]
    for i in range(count):
        core = state.touched[i]
        score = _score(chip, program, state, core, scale.total)
        state.trial[core] = _penalty(chip, core, score, scale)
        allowed -= state.trial[core] - state.penalty[core]
        ahead -= state.penalty[core] * (1.0 if i < 2 else _RELIEF)
        if not allowed + ahead >= 0:
            return False
    for i in range(count):
        state.penalty[state.touched[i]] = state.trial[state.touched[i]]
    return True


def _load(chip: ChipArrays, state: State, core: int) -> bool:
    """Update a core's mean and least CPI, and tell whether its load is allowed."""
    width, total, logs, size, first = len(state.swaps), 0.0, 0.0, 0, len(state.slots)
    for slot in range(core * width, (core + 1) * width):
        job = state.slots[slot]
        total, logs = total + chip.cpi[job], logs + chip.log_cpi[job]
        size += job < chip.n_jobs
        first = job if job < first else first
    state.mean[core], state.least[core] = total / size, chip.cpi[first]
    return bool(
        size >= width - 1
        and chip.trusted[core, 0, 0] <= state.mean[core] <= chip.trusted[core, 0, 1]
        and chip.trusted[core, 1, 0] <= state.least[core] <= chip.trusted[core, 1, 1]
        and chip.trusted[core, 2, 0] <= logs / size <= chip.trusted[core, 2, 1]
    )


def _score(chip: ChipArrays, program: Program, state: State, core: int, total: float) -> float:
    if chip.n_real < chip.n_jobs and state.slots[core] >= chip.n_real:
        return math.inf  # idle; here every core has one slot
    first, last = chip.neighbour_start[core], chip.neighbour_start[core + 1]
    near, cores, mean = 0.0, len(state.mean), state.mean[core]
    for link in range(first, last):
        near += state.mean[chip.neighbours[link]]
    others, values, order = cores - 1 - (last - first), state.values, chip.input_order
    values[0, order[core, 0]] = mean
    values[0, order[core, 1]] = state.least[core]
    values[0, order[core, 2]] = near / (last - first) if last > first else total / cores
    values[0, order[core, 3]] = (total - mean - near) / others if others else total / cores
    return run_model(program, core, values)


def _penalty(chip: ChipArrays, core: int, score: float, scale: SweepScale) -> float:
    bar = chip.bars[core] if chip.counting else scale.level
    return float(penalty_of((bar - score) / scale.softness, chip.counting))


def penalty_of(short: Any, counting: bool) -> Any:
    """For one core or an array of them, whose scores fall so far short. An idle core's is −inf."""
    if counting:
        return (short > 0) * (1 - 0.6 / (1 + abs(short))) + (short == -math.inf)
    return np.exp(np.minimum(short, _STEEPEST))


def _swap(state: State, i: int) -> None:
    one, two = state.swaps[i, 0], state.swaps[i, 1]
    state.slots[one], state.slots[two] = state.slots[two], state.slots[one]
    state.slot_of[state.slots[one]], state.slot_of[state.slots[two]] = one, two


def _uniform() -> float:
    return np.random.random()  # noqa: NPY002


def _below(count: int) -> int:
    return int(_uniform() * count)


HELPERS = (
    _score_all,
    _try_move,
    _draw_swaps,
    _accept,
    _load,
    _score,
    _penalty,
    penalty_of,
    _swap,
    _uniform,
    _below,
)
