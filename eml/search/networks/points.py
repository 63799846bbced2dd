"""The values that inputs may take, and candidate points for the incumbent."""

import math
from typing import Any, NamedTuple

from eml.predictors.compiled import apply_curve
from eml.search.lanes import Vector, add_scaled, copy, kernel
from eml.search.networks.nodes import NetNode, Work


class Domains(NamedTuple):
    """In Python each field has an axis of length one in front."""

    step: Vector  # an input is a multiple of its step; 0 where it is continuous
    start: Vector  # listed[start[i] : start[i + 1]] are input i's only values, if there are any
    listed: Vector
    category_end: Vector  # at the first binary of a category, the end of its binaries; else 0
    tolerance: Vector  # by unit: how far a point may pass a side constraint


@kernel
def neighbours(domains: Domains, i: int, x: float) -> tuple[float, float]:
    """The values of input i next to x, at or below it and at or above it."""
    first, end, step = domains.start[i], domains.start[i + 1], domains.step[i]
    if first == end:
        return (math.floor(x / step) * step, math.ceil(x / step) * step) if step else (x, x)
    below, above = -math.inf, math.inf
    while first < end:
        middle = (first + end) // 2
        value = domains.listed[middle]
        if value <= x:
            below, first = value, middle + 1
        if value >= x:
            above, end = value, middle
    return below, above


@kernel
def snap(node: NetNode, domains: Domains) -> bool:
    """Round the box inward to values that the inputs may take. False if there are none."""
    for i in range(node.count.inputs):
        node.lower[i] = neighbours(domains, i, node.lower[i])[1]
        node.upper[i] = neighbours(domains, i, node.upper[i])[0]
        if node.lower[i] > node.upper[i]:
            return False
    return True


@kernel
def _evaluate(node: NetNode, point: Vector, z: Vector) -> float:
    count = node.count
    copy(z, node.bias, count.units)
    for i in range(count.rows):
        y = point[i] if i < count.inputs else apply_curve(node.curve[i], z[i])
        if y != 0:
            add_scaled(z, y, node.weights[i], node.feeds[i], count.units)
    return z[count.units - 1]


@kernel
def try_point(node: NetNode, whole: NetNode, domains: Domains, work: Work, shared: Any) -> None:
    """Round `work.point` into the node's box, and keep it if it is feasible and the best yet."""
    for i in range(node.count.inputs):
        x = min(node.upper[i], max(node.lower[i], work.point[i]))
        below, above = neighbours(domains, i, x)
        work.point[i] = below if x - below <= above - x else above
    if not _evaluate(node, work.point, work.values) > shared.value:  # the cheap estimate first
        return
    value = _evaluate(whole, work.point, work.values)
    for j in range(whole.count.rows, whole.count.units - 1):
        z = work.values[j]
        if max(whole.lower[j] - z, z - whole.upper[j]) > domains.tolerance[j]:
            return
    if value > shared.value:
        copy(work.best, work.point, node.count.inputs)
        work.tally.value = shared.value = value
        shared.stop |= value >= shared.target
