"""A program as one function of a few shared inputs, for the searches that take wide models.

A model's link is peeled off where only a limit or the whole objective rests on it, so that the
searches see scores: a least probability becomes a least score, and a label a lead over its rivals.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from eml.anytime import Budget
from eml.bounds.interval import Interval
from eml.encoders.softmax import as_layers
from eml.predictors import Affine, Argmax, Box, Impute, OneHot, Softmax, Stage, fuse
from eml.predictors.arrays import Bools, Floats, Ints
from eml.search import search
from eml.search.linear_part import LinearPart
from eml.search.links import OutputLink, peel
from eml.search.query import Query
from eml.solver.partition import label_leads
from eml.solver.points import Solutions
from eml.solver.program import CONSTANT, ModelRows

MOST_ROWS = 64  # embedded rows that are joined into one function


class Score(NamedTuple):
    """`head` of `core` of the model's inputs, which `front` makes of the joint inputs."""

    front: Affine
    core: tuple[Stage, ...]
    head: Affine
    limits: tuple[float, float] = -np.inf, np.inf


@dataclass(frozen=True, eq=False, kw_only=True)
class JointProgram:
    """`part` is over the inputs, the scores and the others. `link` gives the true objective."""

    best: Solutions
    part: LinearPart
    inputs: Ints  # the program's variables, in each case
    others: Ints
    scores: list[Score]
    link: OutputLink

    @property
    def at_scores(self) -> slice:
        return slice(len(self.inputs), len(self.inputs) + len(self.scores))

    @property
    def cutoff(self) -> float:
        """Whatever is bounded by this needs no more work."""
        return _score_at(self.link, self.best.cutoff)

    @property
    def incumbent(self) -> float:
        return _score_at(self.link, self.best.value)

    @property
    def n_inputs(self) -> int:
        return len(self.inputs)

    def offer(self, z: Floats, cell: Interval, budget: Budget) -> float:
        self.best.attempt(self.point(z), budget, complete=False)
        return np.inf

    def tighten(self, bound: float) -> None:
        linked = self.link(float(np.clip(bound, -1e300, 1e300))) if self.link.stages else bound
        self.best.tighten(bound if bound == -np.inf else linked)

    def point(self, z: Floats) -> Floats:
        """In the program's variables, for the forward pass to complete."""
        point = np.zeros(self.best.program.n_variables)
        point[self.inputs] = z[: len(self.inputs)]
        point[self.others] = z[self.at_scores.stop :] if len(z) > len(self.inputs) else 0.0
        return point


@lru_cache(2)
def _score_at(link: OutputLink, value: float) -> float:
    return link.last_at_most(value) if link.stages and value > -np.inf else value


def is_plain(joint: JointProgram) -> bool:
    """Whether one score is the whole objective, and the rows are on the inputs alone."""
    part, n = joint.part, len(joint.inputs)
    is_alone = part.n_variables == n + 1 == joint.at_scores.stop and not part.gains[:n].any()
    return is_alone and bool(np.isinf(part.bounds.at(n)).all()) and not part.matrix[:, [n]].nnz


def plain_query(joint: JointProgram, budget: Budget, rows: Ints | slice = slice(None)) -> Query:
    """Over the inputs, with those of the rows."""
    part, best, n = joint.part, joint.best, len(joint.inputs)
    return Query(
        box=Box(part.lower[:n], part.upper[:n], part.integer[:n]),
        rows=part.matrix[rows][:, :n].toarray(),
        row_lower=part.row_lower[rows],
        row_upper=part.row_upper[rows],
        allowed={},
        relative_gap=0.99 * best.relative_gap,
        absolute_gap=0.99 * best.absolute_gap,
        deadline=budget.deadline,
        threads=budget.threads,
        within=budget,
    )


def search_plainly(joint: JointProgram, budget: Budget) -> None:
    best, (score,), query = joint.best, joint.scores, plain_query(joint, budget)
    front, core = score.front, score.core
    first: tuple[Stage, ...] = (front,)
    if core and isinstance(core[0], OneHot):
        first, core = one_hot_first(front, core[0]), core[1:]
    if found := search(as_layers((*first, *core, score.head, *joint.link.stages)), query):
        if found.x is not None:
            best.attempt(joint.point(found.x), Budget())
        best.tighten(found.bound)


def joint_program(best: Solutions) -> JointProgram | None:
    """None for a chain, for too many rows, and where a constant is missing."""
    program = best.program
    if best.forward.is_chain or sum(len(rows.outputs) for rows in program.models) > MOST_ROWS:
        return None
    inputs, others = map(np.flatnonzero, (program.is_input, ~program.is_input & ~program.is_output))
    is_single = (np.diff(program.matrix.indptr) == 1) & (program.magnitudes @ program.is_output > 0)
    limits, matrix = _limits(program, is_single), program.matrix[~is_single]
    in_rows = np.bincount(matrix.indices, minlength=program.n_variables) > 0
    is_objective = (program.gains != 0) & (np.count_nonzero(program.gains) == 1)
    scores, columns, link = [], [], OutputLink(())
    for rows in (m.at(np.array([i])) for m in program.models for i in range(len(m.outputs))):
        if (parts := _front_and_stages(rows, inputs)) is None:
            return None
        front, stages = parts
        for k, y in enumerate(rows.outputs[0].tolist()):
            ends = float(limits.lower[y]), float(limits.upper[y])
            own, is_limited = _picked(stages, k, 1.0, 0.0), np.isfinite(ends).any()
            if in_rows[y] or (program.gains[y] and (is_limited or not is_objective[y])):
                found = [Score(front, own[:-1], _last(own), ends)]
            elif is_limited:
                found = _within(front, own, ends, label_leads(rows))
            elif is_objective[y]:
                inner, link = peel(_picked(stages, k, program.gains[y], program.offset))
                found = [Score(front, inner[:-1], _last(inner))]
            else:
                continue
            scores += found
            columns += [y] * len(found)
    chosen = np.concatenate([inputs, columns, others]).astype(np.int64)
    lower, upper, gains = program.lower[chosen], program.upper[chosen], program.gains[chosen]
    own_places = slice(len(inputs), len(inputs) + len(scores))
    lower[own_places], upper[own_places] = np.reshape([score.limits for score in scores], (-1, 2)).T
    is_linked = (is_objective & program.is_output & ~in_rows & np.isinf(limits).all(axis=0)).any()
    part = LinearPart(
        lower=lower,
        upper=upper,
        integer=program.integer[chosen],
        matrix=sparse.csr_array(matrix[:, chosen]),
        row_lower=program.row_lower[~is_single],
        row_upper=program.row_upper[~is_single],
        gains=1.0 * (gains != 0) if is_linked else gains,
        offset=0.0 if is_linked else program.offset,
    )
    return JointProgram(
        best=best, part=part, inputs=inputs, others=others, scores=scores, link=link
    )


def _limits(program: LinearPart, is_single: Bools) -> Interval:
    """The bounds, with the rows of one term."""
    terms, (lower, upper) = program.matrix[is_single], np.array(program.bounds)
    ends = np.sort(
        np.array([program.row_lower, program.row_upper])[:, is_single] / terms.data, axis=0
    )
    np.maximum.at(lower, terms.indices, ends[0])
    np.minimum.at(upper, terms.indices, ends[1])
    return Interval(lower, upper)


def _front_and_stages(rows: ModelRows, inputs: Ints) -> tuple[Affine, tuple[Stage, ...]] | None:
    stages, constant = rows.stages, rows.constant[0]
    if isinstance(stages[0], Impute):
        constant = stages[0](constant)
    if np.isnan(constant).any():
        return None
    free = np.flatnonzero(rows.variable[0] != CONSTANT)
    weights = np.zeros((len(constant), len(inputs)))
    weights[free, np.searchsorted(inputs, rows.variable[0, free])] = rows.coefficient[0, free]
    return Affine(weights, constant), tuple(s for s in stages if not isinstance(s, Impute))


def _picked(stages: tuple[Stage, ...], k: int, gain: float, offset: float) -> tuple[Stage, ...]:
    last = _last(stages)
    return (
        *stages[:-1],
        last.then(Affine(gain * np.eye(1, last.n_outputs, k), np.array([offset]))),
    )


def _last(stages: tuple[Stage, ...]) -> Affine:
    assert isinstance(stages[-1], Affine)  # which puts the outputs in their units
    return stages[-1]


def _within(
    front: Affine, stages: tuple[Stage, ...], ends: tuple[float, float], leads: tuple[float, float]
) -> list[Score]:
    """Scores with limits that hold just where the stages' output lies between the ends."""
    if len(stages) > 1 and isinstance(label := stages[-2], Argmax):
        values = stages[-1](label.labels[:, None])[:, 0]
        (allowed,) = np.nonzero((values >= ends[0] - 1e-9) & (values <= ends[1] + 1e-9))
        if len(allowed) == 1:
            return _leading(front, stages[:-2], int(allowed[0]), label.n_inputs, leads)
        return [Score(front, stages[:-1], _last(stages), ends)]
    inner, link = peel(stages)
    if link.stages:
        lower = link.first_reaching(ends[0]) if ends[0] > -np.inf else ends[0]
        upper = link.last_at_most(ends[1]) if ends[1] < np.inf else ends[1]
        ends = lower if lower > -1e299 else -np.inf, upper if upper < 1e299 else np.inf
    return [Score(front, inner[:-1], _last(inner), ends)]


def _leading(
    front: Affine, stages: tuple[Stage, ...], winner: int, count: int, leads: tuple[float, float]
) -> list[Score]:
    if stages and isinstance(stages[-1], Softmax):  # which keeps the order of the scores
        stages = stages[:-1]
    *core, scores = fuse((*stages, Affine(np.eye(count), np.zeros(count))))
    assert isinstance(scores, Affine)
    return [
        Score(
            front,
            tuple(core),
            scores.then(Affine(np.eye(count)[[winner]] - np.eye(count)[[rival]], np.zeros(1))),
            (10 * leads[int(rival < winner)], np.inf),
        )
        for rival in range(count)
        if rival != winner
    ]


def one_hot_first(front: Affine, stage: OneHot) -> tuple[OneHot, Affine]:
    """The same function as tests of the joint inputs, followed by an affine map."""
    variable = np.abs(front.weights[stage.source]).argmax(axis=1)
    scale, shift = front.weights[stage.source, variable], front.bias[stage.source]
    is_test = ~np.isnan(stage.match) & (scale != 0)
    match = np.round((stage.match - shift) / np.where(is_test, scale, np.nan), 9)
    constant = np.where(np.isnan(stage.match), shift, ~is_test & (shift == stage.match))
    tests = OneHot(front.n_inputs, variable, match)
    return tests, Affine(np.diag(np.where(is_test, 1.0, scale)), constant)
