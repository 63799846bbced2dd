"""The range of a smooth model's outputs, proven by splitting its box until the bounds are met.

Linear bounds on a smooth model err by the square of a box's width, so in a few inputs the boxes
that might hold an extreme stay few. A solver's own branching takes far longer to find that out.
"""

from collections.abc import Sequence

import numpy as np

from eml.bounds.chain import lagrangian, propagate
from eml.bounds.interval import Interval
from eml.predictors import Affine, Stage, evaluate
from eml.predictors.arrays import Floats

_GAP = 1e-7  # of an output's spread: below a solver's tolerance
_FEWEST, _ROUNDS = 128, 60  # at least that many boxes are split at once, and in as many rounds


def output_range(stages: Sequence[Stage], box: Interval, n_boxes: int) -> Interval:
    """For each row of `box`, from bounding `n_boxes` in all."""
    n_rows, sway = len(box.lower), _sway(stages[0], box)
    boxes, owner = box, np.arange(n_rows)
    tops = _tops(stages, boxes)  # of each output, and then of its negative
    reached, settled = np.full((2, *tops.shape), -np.inf)
    fresh = owner
    while True:
        for points in _trials(boxes.at(fresh), box.at(owner[fresh])):
            np.fmax.at(reached, owner[fresh], np.hstack([y := evaluate(stages, points), -y]))
        spread = np.tile(sum(np.hsplit(reached, 2)), 2) + 1e-3 * np.abs(reached) + 1e-300
        excess = ((tops - reached[owner]) / spread[owner]).max(axis=1)
        order = np.argsort(-excess, kind="stable")
        n_open = int((excess > _GAP).sum())
        count = min(n_open, n_boxes // 2, max(_FEWEST, n_boxes // _ROUNDS))
        chosen, kept, closed = np.split(order, [count, n_open if count else 0])
        np.maximum.at(settled, owner[closed], tops[closed])
        if not count:
            upper, negated = np.hsplit(settled, 2)
            return Interval(-negated, upper)
        halves = _halves(boxes.at(chosen), sway[owner[chosen]])
        tighter = np.fmin(_tops(stages, halves), np.tile(tops[chosen], (2, 1)))
        boxes = Interval(*np.concatenate([boxes.at(kept), halves], axis=1))
        tops, owner = np.vstack([tops[kept], tighter]), owner[np.r_[kept, chosen, chosen]]
        fresh, n_boxes = np.arange(len(kept), len(owner)), n_boxes - 2 * count


def _tops(stages: Sequence[Stage], boxes: Interval) -> Floats:
    span = propagate(stages, boxes, [lagrangian(stages, 0)])[-1]
    return np.nan_to_num(np.hstack([span.upper, -span.lower]), nan=np.inf, posinf=np.inf)


def _trials(boxes: Interval, whole: Interval) -> list[Floats]:
    """Each box's middle, moved to the faces of the whole box that it touches, and as it is."""
    middle = (boxes.lower + boxes.upper) / 2
    side = (boxes.upper == whole.upper) * 1.0 - (boxes.lower == whole.lower)
    return [middle + side * boxes.width / 2, middle]


def _sway(first: Stage, box: Interval) -> Floats:
    """How much a unit of each input matters."""
    if isinstance(first, Affine):
        return np.broadcast_to(abs(first.matrix).sum(axis=0), box.lower.shape)
    return 1 / np.where(box.width > 0, box.width, np.inf)


def _halves(boxes: Interval, sway: Floats) -> Interval:
    """All lower halves, then all upper halves."""
    entry = (boxes.width * sway).argmax(axis=1)
    middle = (boxes.lower + boxes.upper)[np.arange(len(entry)), entry] / 2
    return boxes.split(entry, middle, middle)
