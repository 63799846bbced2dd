"""The duration model inside the search, at the very inputs that a schedule sets.

Answers are remembered, as the same inputs come again and again. A model that cannot be compiled
is asked through the same memory: the kernel leaves its questions there, and Python answers them
in one batch.
"""

import math
from typing import NamedTuple

from eml.predictors.arrays import Floats, Ints
from eml.predictors.compiled import Program, run_model
from eml.predictors.stages import evaluate

START, POSITION, TOTAL, PREVIOUS, BESIDE = range(5)
BLANK = -(2.0**40)  # stands for a missing value, since NaN does not equal itself
ASKED = -1.0  # in place of a duration
LONGEST = 1e13  # ticks; also what no prediction at all counts as
SLOTS_A_KEY = 4
MISSES, EVICTIONS = range(2)
INTERPRETED = True  # off for numba


class InnerModel(NamedTuple):
    """An axis is an input that the schedule sets."""

    quantity: Ints  # by axis
    column: Ints  # by axis: its place among the model's inputs
    own: Floats  # (modes, axes): what the mode gives the jobs after it or beside it
    alone: Floats  # (modes, axes): the input if there is no job before it or beside it
    row: Ints  # by mode: its row of `inputs`
    inputs: Floats
    program: Program  # for the interpreter, the model's stages may stand in its place
    evaluates: bool  # otherwise questions are left in the memo
    origin: int
    tick: float  # with `parts`, the tick as a fraction of the user's unit
    parts: float


class Memo(NamedTuple):
    x: Floats  # by axis: the question
    row: Ints  # by slot, or -1
    key: Floats  # (slots, axes)
    duration: Floats  # by slot, in ticks
    values: Floats  # for the model to work in
    counts: Ints  # MISSES since Python last answered, and EVICTIONS


def evaluated(model: InnerModel, memo: Memo, row: int) -> float:
    for column in range(model.inputs.shape[1]):
        memo.values[0, column] = model.inputs[row, column]
    for axis in range(len(memo.x)):
        memo.values[0, model.column[axis]] = math.nan if memo.x[axis] == BLANK else memo.x[axis]
    if INTERPRETED and not isinstance(model.program, Program):
        value = evaluate(model.program, memo.values[:1, : model.inputs.shape[1]])[0, 0]
    else:
        value = run_model(model.program, 0, memo.values)
    ticks = value * model.parts / model.tick
    return max(ticks, 1.0) if ticks < LONGEST else LONGEST


def slot_for(memo: Memo, row: int) -> tuple[int, bool]:
    """Where the question is or should go, and whether it is there."""
    code = row
    for axis in range(len(memo.x)):
        code = (code * 1_000_003 + int(min(abs(memo.x[axis]) * 4099.0, 1e18))) & 0x7FFFFFFF
    first = ((code * 2_654_435_761) >> 9) & (len(memo.row) - SLOTS_A_KEY)
    for slot in range(first, first + SLOTS_A_KEY):
        same = memo.row[slot] == row
        for axis in range(len(memo.x)):
            same &= memo.key[slot, axis] == memo.x[axis]
        if same or memo.row[slot] < 0:
            return slot, same
    memo.counts[EVICTIONS] += 1
    return first + memo.counts[EVICTIONS] % SLOTS_A_KEY, False


def predicted_ticks(model: InnerModel, memo: Memo, mode: int, estimate: int) -> float:
    """The mode's duration at `memo.x`, unrounded and at least 1; `estimate` until it is known."""
    row = model.row[mode]
    slot, known = slot_for(memo, row)
    if not known:
        memo.row[slot], memo.duration[slot] = row, ASKED
        for axis in range(len(memo.x)):
            memo.key[slot, axis] = memo.x[axis]
    if memo.duration[slot] == ASKED:
        if not model.evaluates:
            memo.counts[MISSES] += 1
            return float(estimate)
        memo.duration[slot] = evaluated(model, memo, row)
    return float(memo.duration[slot])
