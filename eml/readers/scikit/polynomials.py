"""Monomials of signals, with one product each."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, groupby
from math import comb, factorial, prod
from typing import Any

import numpy as np

from eml.predictors import Curve
from eml.predictors.arrays import Floats
from eml.readers.columns import Frame
from eml.readers.signals import Signal, join

Monomial = tuple[int, ...]  # the positions of its factors, in order


def polynomial_features(step: Any, frame: Frame) -> Frame:
    wanted = [tuple(np.repeat(np.arange(len(row)), row).tolist()) for row in step.powers_]
    needs = [frozenset[int]().union(*(frame.columns[j].needs for j in one)) for one in wanted]
    result = frame.computed(monomials(frame.signal, wanted), needs)
    # A column that is only copied keeps what trees and encoders know of it.
    pairs = zip(wanted, result.columns, strict=True)
    return replace(result, columns=[frame.columns[m[0]] if len(m) == 1 else c for m, c in pairs])


def dot_powers(x: Signal, points: Floats, degree: int) -> Signal:
    """(x·p) ** degree for each point: multiplied out, where that takes fewer products."""
    if comb(x.size + degree - 1, degree) > len(points):
        return monomials(x.linear(points), [(i,) * degree for i in range(len(points))])
    wanted = list(combinations_with_replacement(range(x.size), degree))
    weights = [
        points[:, list(one)].prod(axis=1)
        * (factorial(degree) / prod(factorial(one.count(j)) for j in set(one)))
        for one in wanted
    ]
    return monomials(x, wanted).linear(np.transpose(weights))


def monomials(x: Signal, wanted: Sequence[Monomial]) -> Signal:
    halves: dict[Monomial, tuple[Monomial, Monomial]] = {}
    waiting = list(wanted)
    while waiting:
        if len(one := waiting.pop()) > 1 and one not in halves:
            halves[one] = _halves(one)
            waiting += halves[one]
    known = join([Signal.of([1.0]), x])
    places: dict[Monomial, int] = {(): 0} | {(j,): 1 + j for j in range(x.size)}

    def turn(one: Monomial) -> tuple[int, bool]:
        return len(one), halves[one][0] == halves[one][1]

    for (_, is_square), group in groupby(sorted(sorted(halves), key=turn), turn):
        batch = list(group)
        left, right = (known.take([places[halves[m][side]] for m in batch]) for side in (0, 1))
        places |= {one: known.size + k for k, one in enumerate(batch)}
        known = join([known, left.curved(Curve.SQUARE) if is_square else left * right])
    return known.take([places[one] for one in wanted])


def _halves(one: Monomial) -> tuple[Monomial, Monomial]:
    """Two factors. Squares are kept together, since their bounds are the tightest."""
    odd = tuple(j for j in sorted(set(one)) if one.count(j) % 2)
    if not odd:
        return one[::2], one[::2]
    if len(odd) == len(one):
        return one[: len(one) // 2], one[len(one) // 2 :]
    return tuple(j for j in sorted(set(one)) for _ in range(one.count(j) // 2 * 2)), odd
