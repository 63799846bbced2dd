"""Kernel: maximise a weighted sum of a block's variables and features, by splitting its box.

An enclosure does not depend on the weights, so each block keeps the tree of boxes that it has
split so far. A later call, at other weights or within narrower bounds, walks that tree and splits
only where the best value is still in doubt.
"""

from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Bools, Floats, Ints
from eml.predictors.compiled import Program
from eml.solver.enclosure.forms import (
    ABOVE,
    BELOW,
    EMPTY,
    ERROR,
    FORMS,
    SLOPES,
    SPLIT,
    UNSPLIT,
    VALUE,
    EnclosureSpace,
    Members,
    dot,
)
from eml.solver.enclosure.passes import enclose

CHILDREN = 2  # a stored box is the places of its two parts, 0 until visited, then its enclosure
ROW_TOLERANCE = 1e-10


class BlockLayout(NamedTuple):
    """A block's coordinates are its variables, then its features."""

    start: Ints  # of each block's coordinates
    width: Ints  # how many of them are variables
    lower: Floats  # of each coordinate
    upper: Floats
    integer: Bools
    row_start: Ints  # of each block in `rows`
    rows: Floats  # its own constraints: a coefficient for each coordinate, then the upper limit


class Prices(NamedTuple):
    """`point` holds the last answer, or NaN, and gets the new one."""

    weights: Floats  # of each coordinate
    lower: Floats
    upper: Floats
    point: Floats
    value: Floats  # of each block
    bound: Floats
    tolerance: Floats  # by how much the bound may exceed the value
    stop: Bools


class BoxStore(NamedTuple):
    """One thread's boxes. Once `boxes` is full, its end holds those on the present path alone."""

    boxes: Floats
    used: Ints
    root: Ints  # of each block
    places: Ints  # the stack: where each open box is stored,
    bounds: Floats  # its bound,
    corners: Floats  # (depth, 3, variables): its two corners and its most promising point
    vectors: Floats  # (7, the largest enclosure)


def price(
    program: Program,
    members: Members,
    layout: BlockLayout,
    prices: Prices,
    scratch: EnclosureSpace,
    store: BoxStore,
    first: int,
    end: int,
) -> None:
    for block in range(first, end):
        _search(program, members, layout, prices, scratch, store, block)


def enclose_box(
    program: Program,
    members: Members,
    scratch: EnclosureSpace,
    block: int,
    lower: Floats,
    upper: Floats,
    integer: Bools,
    out: Floats,
) -> None:
    enclose(program, members, scratch, block, lower, upper, integer, out)


def _search(
    program: Program,
    members: Members,
    layout: BlockLayout,
    prices: Prices,
    scratch: EnclosureSpace,
    store: BoxStore,
    block: int,
) -> None:
    """Depth first, the more promising part first."""
    start, end, width = layout.start[block], layout.start[block + 1], layout.width[block]
    size = CHILDREN + FORMS + (end - start - width) * (SLOPES + width)
    integer, boxes, corners = layout.integer[start : start + width], store.boxes, store.corners
    room = len(boxes) - (len(store.places) + 1) * len(store.vectors[0])
    best, bound, tolerance = (
        _last_value(prices, start, end, width),
        -np.inf,
        prices.tolerance[block],
    )
    for j in range(width):
        corners[0, 0, j], corners[0, 1, j] = layout.lower[start + j], layout.upper[start + j]
    top, parent, parts = 0, -1, 1
    while True:
        for part in range(parts):  # which lie on top of the stack, not yet bounded
            lower, upper = corners[top, 0, :width], corners[top, 1, :width]
            reach = -np.inf
            if _overlap(prices, start, lower, upper, store.vectors):
                place = store.root[block] if parent < 0 else int(boxes[parent + part])
                if place == 0:
                    place = _allocate(store, block, parent, part, size, room, top)
                    out = boxes[place + CHILDREN : place + size]
                    enclose(program, members, scratch, block, lower, upper, integer, out)
                store.places[top] = place
                reach = _bound(layout, prices, store, block, place, corners[top, 2, :width])
            store.bounds[top] = reach
            top += 1
        if parts == 2 and store.bounds[top - 2] > store.bounds[top - 1]:
            _swap(store, top - 1, width, size, room)
        parts = 0
        while top and not parts:
            top -= 1
            parent, reach = store.places[top], store.bounds[top]
            if reach > best + tolerance:
                point = corners[top, 2, :width]
                if _estimate(layout, prices, store, block, parent, point) > best + tolerance / 8:
                    out = store.vectors[6, : size - CHILDREN]
                    enclose(program, members, scratch, block, point, point, integer, out)
                    best = _keep_if_better(layout, prices, block, point, out, best)
            stuck = boxes[parent + CHILDREN + SPLIT] == UNSPLIT or top + 2 >= len(store.places)
            if reach <= best + tolerance or stuck or prices.stop[0]:
                bound = max(bound, reach)
            else:
                _split(store, top, parent, width)
                parts = 2
        if not parts:
            break
    prices.value[block], prices.bound[block] = best, max(bound, best)


def _last_value(prices: Prices, start: int, end: int, width: int) -> float:
    value = 0.0
    for i in range(start, end):
        if i < start + width and not prices.lower[i] <= prices.point[i] <= prices.upper[i]:
            return -np.inf
        value += prices.weights[i] * prices.point[i]
    return -np.inf if np.isnan(value) else value


def _overlap(prices: Prices, start: int, lower: Floats, upper: Floats, vectors: Floats) -> bool:
    """Put the part of a box that lies within the present bounds in the first two vectors."""
    for j in range(len(lower)):
        vectors[0, j] = max(lower[j], prices.lower[start + j])
        vectors[1, j] = min(upper[j], prices.upper[start + j])
        if vectors[0, j] > vectors[1, j]:
            return False
    return True


def _allocate(
    store: BoxStore, block: int, parent: int, part: int, size: int, room: int, top: int
) -> int:
    place = store.used[0]
    if place + size > room:
        place = room + top * size
    elif parent < 0:
        store.root[block], store.used[0] = place, place + size
    else:
        store.boxes[parent + part], store.used[0] = place, place + size
    store.boxes[place] = store.boxes[place + 1] = 0.0
    return place


def _split(store: BoxStore, top: int, place: int, width: int) -> None:
    corners, box = store.corners, store.boxes[place + CHILDREN :]
    for j in range(width):
        corners[top + 1, 0, j], corners[top + 1, 1, j] = corners[top, 0, j], corners[top, 1, j]
    j = int(box[SPLIT])
    corners[top, 1, j], corners[top + 1, 0, j] = box[BELOW], box[ABOVE]


def _swap(store: BoxStore, top: int, width: int, size: int, room: int) -> None:
    """Exchange the top two boxes. Those in the store's end move too, to keep to their depths."""
    places, bounds, corners, boxes = store.places, store.bounds, store.corners, store.boxes
    bounds[top], bounds[top - 1] = bounds[top - 1], bounds[top]
    for k in range(3):
        for j in range(width):
            corners[top, k, j], corners[top - 1, k, j] = corners[top - 1, k, j], corners[top, k, j]
    lower, higher = places[top - 1], places[top]
    places[top - 1] = room + (top - 1) * size if higher >= room else higher
    places[top] = room + top * size if lower >= room else lower
    if max(lower, higher) >= room:
        for i in range(room + (top - 1) * size, room + top * size):
            boxes[i], boxes[i + size] = boxes[i + size], boxes[i]


def _combine(weights: Floats, forms: Floats, width: int, slopes: Floats) -> tuple[float, float]:
    """Write the slopes of a weighted sum of coordinates, and return its constant and error."""
    constant = error = 0.0
    for j in range(width):
        slopes[j] = weights[j]
    for k in range(len(weights) - width):
        weight, form = weights[width + k], forms[k * (SLOPES + width) :]
        if weight != 0:
            constant += weight * form[VALUE]
            error += abs(weight) * form[ERROR]
            for j in range(width):
                slopes[j] += weight * form[SLOPES + j]
    return constant, error


def _bound(
    layout: BlockLayout, prices: Prices, store: BoxStore, block: int, place: int, point: Floats
) -> float:
    """Bound the box in the first two vectors, under each of the block's rows in turn.

    `point` gets the best corner, moved until it surely meets the row that costs the most.
    """
    start, end, width = layout.start[block], layout.start[block + 1], len(point)
    if store.boxes[place + CHILDREN + SPLIT] == EMPTY:
        return -np.inf
    vectors, forms = store.vectors, store.boxes[place + CHILDREN + FORMS :]
    lower, upper, gains, costs, trial = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    constant, error = _combine(prices.weights[start:end], forms, width, gains)
    corner, most, tightest = vectors[5], 0.0, np.inf
    for j in range(width):
        corner[j] = point[j] = upper[j] if gains[j] > 0 else lower[j]
        most += gains[j] * point[j]
    for first in range(layout.row_start[block], layout.row_start[block + 1], end - start + 1):
        used, doubt = _combine(layout.rows[first : first + end - start], forms, width, costs)
        limit = layout.rows[first + end - start] - used
        if dot(costs, corner, width) + doubt <= limit:
            continue
        reach = _knapsack(gains, costs, limit + doubt, lower, upper, trial[:width])
        if reach == -np.inf:
            return reach
        most = min(most, reach)
        safe = _knapsack(gains, costs, limit - doubt, lower, upper, trial[:width])
        if safe < tightest:
            tightest = safe
            for j in range(width):
                whole = np.floor(trial[j] + 1e-9) if costs[j] > 0 else np.ceil(trial[j] - 1e-9)
                point[j] = whole if layout.integer[start + j] else trial[j]
    return constant + error + most


def _knapsack(
    gains: Floats, costs: Floats, limit: float, lower: Floats, upper: Floats, x: Floats
) -> float:
    """The most of gains @ x on a box with costs @ x <= limit; -inf, at the cheapest x, if none."""
    excess, value = -limit, 0.0
    for j in range(len(x)):
        x[j] = upper[j] if gains[j] > 0 else lower[j]
        excess += costs[j] * x[j]
        value += gains[j] * x[j]
    while excess > 0:
        chosen, rate = -1, np.inf
        for j in range(len(x)):
            can_save = x[j] > lower[j] if costs[j] > 0 else costs[j] < 0 and x[j] < upper[j]
            if can_save and abs(gains[j] / costs[j]) < rate:
                chosen, rate = j, abs(gains[j] / costs[j])
        if chosen < 0:
            return value if excess <= ROW_TOLERANCE else -np.inf
        wanted = x[chosen] - excess / costs[chosen]
        moved = min(max(wanted, lower[chosen]), upper[chosen])
        value += gains[chosen] * (moved - x[chosen])
        excess = 0.0 if moved == wanted else excess + costs[chosen] * (moved - x[chosen])
        x[chosen] = moved
    return value


def _estimate(
    layout: BlockLayout, prices: Prices, store: BoxStore, block: int, place: int, point: Floats
) -> float:
    weights, slopes = (
        prices.weights[layout.start[block] : layout.start[block + 1]],
        store.vectors[2],
    )
    value = _combine(weights, store.boxes[place + CHILDREN + FORMS :], len(point), slopes)[0]
    return value + dot(slopes, point, len(point))


def _keep_if_better(
    layout: BlockLayout, prices: Prices, block: int, point: Floats, exact: Floats, best: float
) -> float:
    start, end, width = layout.start[block], layout.start[block + 1], len(point)
    if exact[SPLIT] == EMPTY:
        return best
    for first in range(layout.row_start[block], layout.row_start[block + 1], end - start + 1):
        used = _at(layout.rows[first : first + end - start], point, exact)
        if not used <= layout.rows[first + end - start] + 2 * ROW_TOLERANCE:
            return best
    value = _at(prices.weights[start:end], point, exact)
    if not best < value < np.inf:
        return best
    for j in range(width):
        prices.point[start + j] = point[j]
    for k in range(end - start - width):
        prices.point[start + width + k] = exact[FORMS + k * (SLOPES + width)]
    return value


def _at(weights: Floats, point: Floats, exact: Floats) -> float:
    width, value = len(point), dot(weights, point, len(point))
    for k in range(len(weights) - width):
        value += weights[width + k] * exact[FORMS + k * (SLOPES + width)]
    return value


HELPERS = (
    _search,
    _last_value,
    _overlap,
    _allocate,
    _split,
    _swap,
    _combine,
    _bound,
    _knapsack,
    _estimate,
    _keep_if_better,
    _at,
)
