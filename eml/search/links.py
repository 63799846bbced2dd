"""Peel monotone links off the end of a model, so that a search sees only the score inside.

The best point is the same with or without them. The gap and the target are not, so both are
translated, and the result is judged on the true output.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from eml.predictors import Activation, Affine, Argmax, Curve, Softmax, Stage, evaluate
from eml.predictors.arrays import Bools, Floats
from eml.search.bisection import last_where
from eml.search.query import Query, Result

Method = Callable[[Sequence[Stage], Query], Result | None]

CLEAR_MARGIN = 1e-3  # a score this far past a change of label survives the model's own rounding
_FAR = 1e300
_PROBES = np.array([0.0, _FAR, -_FAR])  # a link is defined at one of these scores


class OutputLink(NamedTuple):
    """Stages from one number to one number, together non-decreasing."""

    stages: tuple[Stage, ...]

    def __call__(self, score: float) -> float:
        return float(self._at(np.array([score]))[0])

    def last_at_most(self, value: float) -> float:
        """The highest score whose output does not exceed the value."""
        defined = _PROBES[np.isnan(self._at(_PROBES)).argmin()]

        def at_most(scores: Floats) -> Bools:
            outputs = self._at(scores)  # a logarithm leaves either end undefined
            return np.where(np.isnan(outputs), scores < defined, outputs <= value)

        far = np.array([_FAR])
        return float(last_where(at_most, -far, far)[0])

    def first_reaching(self, value: float) -> float:
        below = self.last_at_most(float(np.nextafter(value, -np.inf)))
        return float(np.nextafter(below, np.inf))

    def _at(self, scores: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return evaluate(self.stages, scores[:, None])[:, 0]


def through_links(stages: Sequence[Stage], query: Query, method: Method) -> Result | None:
    inner, link = peel(stages)
    return search_score(inner, link, query, method) if link.stages else method(inner, query)


def search_score(
    inner: Sequence[Stage], link: OutputLink, query: Query, method: Method
) -> Result | None:
    """Answer a query about the link's output, by a method that maximises the score inside."""
    # Every curve changes by at most its own size over one unit, save near a zero or a pole.
    asked = replace(query, relative_gap=0.0, absolute_gap=query.relative_gap / 2)
    is_label = any(isinstance(stage, Argmax) for stage in link.stages)
    goal = link(_FAR) if is_label and query.target is None else query.target
    edge = None if goal is None else link.first_reaching(goal)
    asked = replace(asked, target=edge + CLEAR_MARGIN if is_label and edge is not None else edge)
    if not is_label and np.isfinite(top := link(_FAR)) and top == link(_FAR / 2):
        # A link that levels off, as a probability does, needs no search of the scores far out.
        asked = replace(asked, enough=link.first_reaching(top - query.tolerance(top) / 2))
    best = None
    for _ in range(4):
        if (found := method(inner, asked)) is None:
            break
        best = found if best is None else best.combined(found)
        result = _judged(best, link, query)
        decided = goal is not None and not result.value < goal <= result.bound
        if decided or result.status in ("optimal", "infeasible"):
            break
        if not query.budget.left or not (is_label or found.status == "optimal"):
            break
        enough = result.value + query.tolerance(result.value)
        needed = 0.0 if is_label else max(link.last_at_most(enough) - best.value, 0.0) / 2
        if needed >= asked.absolute_gap and asked.target == edge:
            break
        asked = replace(asked, absolute_gap=min(needed, asked.absolute_gap), target=edge)
    return None if best is None else _judged(best, link, query)


def peel(stages: Sequence[Stage]) -> tuple[tuple[Stage, ...], OutputLink]:
    """Split stages with one output into a score, which ends in an affine map, and its link."""
    inner, head, link = _without_branches(stages)
    while inner:
        if isinstance(inner[-1], Affine):
            head = inner[-1].then(head)
        elif (peeled := _peel_one(inner[-1], head)) is not None:
            direction, steps = peeled
            head, link = Affine(direction[None], np.zeros(1)), (*steps, *link)
        else:
            break
        inner.pop()
    return (*inner, head), OutputLink(link)


def _without_branches(stages: Sequence[Stage]) -> tuple[list[Stage], Affine, tuple[Stage, ...]]:
    """Split where one score forks into two branches that move the output the same way.

    A Yeo-Johnson transform of the target has that shape, with a branch for each sign.
    """
    for position, fork in enumerate(stages):
        if not (isinstance(fork, Affine) and fork.n_outputs == 2 and fork.weights[0].any()):
            continue
        score, rest = fork.weights[0], stages[position + 1 :]
        factors = (fork.weights @ score / (score @ score))[:, None]
        parallel = np.allclose(factors * score, fork.weights, rtol=1e-14, atol=0)
        if parallel and (sign := _direction([Affine(factors, fork.bias), *rest])):
            head = Affine(sign * score[None], np.zeros(1))
            return list(stages[:position]), head, (Affine(sign * factors, fork.bias), *rest)
    return list(stages), scaling(1.0), ()


def _direction(stages: Sequence[Stage]) -> int:
    """1 or -1 if the signs of the weights show that the output rises or falls with the input."""
    rises, falls = np.ones(1, bool), np.zeros(1, bool)
    for stage in stages:
        if isinstance(stage, Affine):
            up, down = stage.weights > 0, stage.weights < 0
            rises, falls = up @ rises | down @ falls, up @ falls | down @ rises
        elif not (isinstance(stage, Activation) and stage.rises.all()):
            return 0
    return int(rises[0]) - int(falls[0])


def _peel_one(stage: Stage, head: Affine) -> tuple[Floats, tuple[Stage, ...]] | None:
    """Weights on the stage's inputs, and rising steps from that score to the head's output."""
    weights, bias = head.weights[0], head.bias[0]
    if isinstance(stage, Activation) and np.count_nonzero(weights) == 1:
        (k,) = np.flatnonzero(weights)
        if not stage.rises[k]:
            return None
        direction, curve = np.sign(weights), Activation(stage.curves[[k]])
        return direction, (scaling(direction[k]), curve, scaling(weights[k], bias))
    if isinstance(stage, Softmax) and stage.n_inputs == 2:
        lower, higher = np.argsort(weights)
        rise = scaling(weights[higher] - weights[lower], weights[lower] + bias)
        return np.eye(2)[higher] - np.eye(2)[lower], (Activation.of(Curve.SIGMOID, 1), rise)
    if isinstance(stage, Argmax) and stage.n_inputs == 2:
        sign = 1.0 if weights[0] * (stage.labels[1] - stage.labels[0]) >= 0 else -1.0
        against_zero = Affine(np.array([[0.0], [sign]]), np.zeros(2))
        return np.array([-sign, sign]), (against_zero, stage, head)
    return None


def scaling(weight: float, bias: float = 0.0) -> Affine:
    return Affine(np.array([[weight]]), np.array([bias]))


def _judged(result: Result, link: OutputLink, query: Query) -> Result:
    if result.status == "infeasible":
        return result
    bound = link(float(np.clip(result.bound, -_FAR, _FAR)))
    value = -np.inf if result.x is None else link(result.value)
    return query.judged(replace(result, value=value, bound=np.inf if np.isnan(bound) else bound))
