"""The two passes over a model.

A forward pass carries every value as a form. A stage that is not linear on the box gives way to a
line and adds an error of its own. A backward pass then weighs those errors by their effect on a
feature, which lets them cancel between layers, and blames each on the variables behind it. The
variable with the most blame is the one to split: at a threshold, if trees are to blame.

On a wide box, errors multiply through products, and a form can take a variance below zero. So in
such models plain intervals go along, and each value keeps the better of the two.
"""

import numpy as np

from eml.predictors.arrays import Bools, Floats
from eml.predictors.compiled import (
    ACTIVATION,
    AFFINE,
    ARGMAX,
    LINEAR_TREES,
    ONE_HOT,
    PRODUCT,
    TREES,
    Program,
)
from eml.solver.enclosure.arithmetic import (
    affine,
    affine_intervals,
    affine_rounding,
    product,
    product_back,
)
from eml.solver.enclosure.blame import blame_input, blame_jumps, blame_widths, choose_split
from eml.solver.enclosure.curves import line
from eml.solver.enclosure.forms import (
    EMPTY,
    ERROR,
    FORMS,
    HUGE,
    SLOPES,
    SPLIT,
    UNSPLIT,
    VALUE,
    EnclosureSpace,
    Members,
    add_input,
    dot,
    find_ranges,
    keep_interval,
    narrow_ranges,
)
from eml.solver.enclosure.kernel_packing import KERNEL_SUM
from eml.solver.enclosure.kernel_sums import kernel_sum, kernel_sum_back
from eml.solver.enclosure.trees import argmax, trees

_NOISY = 1e-10  # rounding past this can keep a gap open, however small the boxes get
_JUMPS_SHARE = 0.2  # of the later stages' errors, which an undecided jump has caused too


def enclose(
    program: Program,
    members: Members,
    scratch: EnclosureSpace,
    block: int,
    lower: Floats,
    upper: Floats,
    integer: Bools,
    out: Floats,
) -> None:
    """Write the enclosure of a box. For a single point, the forms are the features' values."""
    width, lanes, errors, noise = len(lower), SLOPES, 0.0, 0.0
    for j in range(width):
        scratch.blame[0, j] = scratch.blame[1, j] = 0.0
        if lower[j] < upper[j]:
            lanes = SLOPES + width
    for i in range(len(out)):
        out[i] = 0.0
    for member in range(members.member_start[block], members.member_start[block + 1]):
        model = members.model[member]
        stages = program.span[model, 1] - program.span[model, 0]
        _load_inputs(members, member, lower, upper, scratch.forms[0], lanes)
        for stage in range(stages):
            if not _forward(program, members, scratch, model, stage, lower, upper, lanes):
                out[SPLIT] = EMPTY
                return
        for term in range(members.term_start[member], members.term_start[member + 1]):
            mix = members.mix[members.mix_start[term] : members.mix_start[term + 1]]
            form = out[FORMS + members.feature[term] * (SLOPES + width) :]
            for lane in range(lanes):
                if lane != ERROR:
                    form[lane] += dot(mix, scratch.forms[stages, lane], len(mix))
            if lanes > SLOPES:
                error, rounding = _backward(program, members, scratch, model, mix, lower, upper)
                form[ERROR] += error + rounding
                if members.has_intervals[model]:
                    _give_up_on_overflow(form, lanes)
                    blame_widths(scratch.blame, min(form[ERROR], HUGE), lower, upper)
                errors, noise = errors + error, noise + rounding
    choose_split(scratch.blame, lower, upper, integer, out)
    if _NOISY < noise < 1e-2 and errors < 3 * noise:
        out[SPLIT] = UNSPLIT


def _give_up_on_overflow(form: Floats, lanes: int) -> None:
    """A NaN would fail every comparison, and so close the box."""
    size = 0.0
    for lane in range(lanes):
        size += abs(form[lane])
    if not size < HUGE * HUGE:
        for lane in range(lanes):
            form[lane] = HUGE * HUGE if lane == ERROR else 0.0


def _load_inputs(
    members: Members, member: int, lower: Floats, upper: Floats, forms: Floats, lanes: int
) -> None:
    first = members.input_start[member]
    count = members.input_start[member + 1] - first
    for lane in range(lanes):
        for i in range(count):
            forms[lane, i] = 0.0
    for i in range(count):
        j, coefficient = members.variable[first + i], members.coefficient[first + i]
        forms[VALUE, i] = members.constant[first + i]
        if j >= 0 and lower[j] == upper[j]:
            forms[VALUE, i] += coefficient * lower[j]
        elif j >= 0:
            forms[SLOPES + j, i] = coefficient


def _forward(
    program: Program,
    members: Members,
    scratch: EnclosureSpace,
    model: int,
    stage: int,
    lower: Floats,
    upper: Floats,
    lanes: int,
) -> bool:
    """Carry the forms through one stage. False if no point of the box has a clear label."""
    step = program.span[model, 0] + stage
    kind, inputs, outputs = program.steps[step, 0], program.steps[step, 1], program.steps[step, 2]
    reals, wholes = (
        program.reals[program.steps[step, 3] :],
        program.wholes[program.steps[step, 4] :],
    )
    x, y = scratch.forms[stage], scratch.forms[stage + 1]
    has_intervals = members.has_intervals[model] and lanes > SLOPES
    for lane in range(lanes):
        for i in range(outputs):
            y[lane, i] = 0.0
    if kind != AFFINE or has_intervals:
        find_ranges(scratch, stage, inputs, lower, upper, lanes)
    if has_intervals and stage and not _jumps(program.steps[step - 1, 0]):
        narrow_ranges(scratch, stage, inputs)
    if kind == AFFINE:
        affine(reals, wholes, x, inputs, y, outputs, lanes)
        if has_intervals:
            affine_intervals(reals, wholes, scratch, stage, inputs, outputs)
    elif kind == PRODUCT:
        product(wholes, scratch, stage, outputs, lanes)
    elif kind == KERNEL_SUM:
        kernel_sum(reals, wholes, scratch, stage, inputs, lanes)
    elif kind == ARGMAX:
        return argmax(reals, members.leads[model], scratch, stage, inputs, lower, upper, lanes)
    elif _jumps(kind):
        trees(reals, wholes, scratch, stage, inputs, outputs, inputs * (kind != TREES), lanes)
    else:
        low, high, slope = scratch.lower[stage], scratch.upper[stage], scratch.slope[stage]
        for i in range(outputs):
            k = wholes[i] if kind == ONE_HOT else i
            given = float(wholes[i]) if kind == ACTIVATION else reals[i]
            slope[i], y[VALUE, i], y[ERROR, i], least, most = line(kind, given, low[k], high[k])
            scratch.error[stage, i] = y[ERROR, i]
            add_input(y, i, x, k, slope[i], lanes)
            if has_intervals:
                if high[k] - low[k] < 16 * scratch.rounding[-1]:  # a variance, lost in rounding:
                    least, most = -np.inf, np.inf  # only its form shows that to the backward pass
                keep_interval(scratch, stage, i, least, most, lanes)
    return True


def _jumps(kind: int) -> bool:
    return kind in (TREES, LINEAR_TREES, ARGMAX)


def _backward(
    program: Program,
    members: Members,
    scratch: EnclosureSpace,
    model: int,
    mix: Floats,
    lower: Floats,
    upper: Floats,
) -> tuple[float, float]:
    """The error of a mix of the outputs, and its rounding. Behind a jump, pulls only blame."""
    first, stages = program.span[model, 0], program.span[model, 1] - program.span[model, 0]
    now, total, rounding, counts, bottom = 0, 0.0, 0.0, True, 0
    while bottom < stages and program.steps[first + bottom, 0] == AFFINE:
        bottom += 1
    for i in range(len(mix)):
        scratch.pull[0, i] = mix[i]
    for stage in range(stages - 1, bottom - 1, -1):
        step = first + stage
        kind, inputs, outputs = (
            program.steps[step, 0],
            program.steps[step, 1],
            program.steps[step, 2],
        )
        reals, wholes = (
            program.reals[program.steps[step, 3] :],
            program.wholes[program.steps[step, 4] :],
        )
        pull, before, error = scratch.pull[now], scratch.pull[1 - now], scratch.error[stage]
        now = 1 - now
        if kind == AFFINE:
            for j in range(inputs):
                start, count = wholes[2 * j], wholes[2 * j + 1]
                before[j] = dot(reals[j * outputs + start :], pull[start:], count)
            if counts and members.has_intervals[model]:
                rounding += affine_rounding(reals, wholes, scratch, stage, inputs, outputs, pull)
            continue
        for j in range(inputs):
            before[j] = 0.0
        cost = 0.0
        for i in range(outputs):
            cost += abs(pull[i]) * error[i]
        total += cost * counts
        if kind == PRODUCT:
            product_back(wholes, scratch, stage, outputs, pull, before, lower, upper)
        elif kind == KERNEL_SUM:
            kernel_sum_back(scratch, stage, inputs, outputs, pull, before, lower, upper)
            for i in range(outputs * counts):
                rounding += abs(pull[i]) * scratch.rounding[i]
        elif _jumps(kind):
            edges = members.edges[members.edge_start[step] :]
            cost = max(cost, _JUMPS_SHARE * total)  # a level chord pulls on nothing, yet errs
            blame_jumps(scratch, stage, kind != ARGMAX, inputs, cost, edges, before, lower, upper)
            for i in range(outputs * (kind == LINEAR_TREES)):
                for j in range(inputs):
                    before[j] += pull[i] * scratch.jacobian[stage, i * inputs + j]
            counts = False
        else:
            for i in range(outputs):
                k = wholes[i] if kind == ONE_HOT else i
                before[k] += scratch.slope[stage, i] * pull[i]
                if error[i] > 0:
                    blame_input(scratch, stage, k, abs(pull[i]) * error[i], lower, upper)
    return total, rounding


HELPERS = enclose, _give_up_on_overflow, _load_inputs, _forward, _jumps, _backward
