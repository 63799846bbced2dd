"""Try cheaply to refute a MILP solver's "optimal" or "infeasible".

Candidates come from sampled inputs, and from HiGHS with presolve off and strict tolerances on a
copy. One counts only if a forward pass completes it to a point that meets every row.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from eml.errors import EmlError
from eml.hosts.host import Limits, MilpHost, Outcome, Placement
from eml.hosts.model import HostModel
from eml.predictors.arrays import Floats

_MOST_SAMPLES, _SAMPLED_ENTRIES = 24, 1_000_000  # the latter over all samples
_FRAGMENT_ENTRIES = 10_000  # what a forward pass costs however small it is
_QUICK_SECONDS = 0.5  # a solve this short is repeated
_SLACK = 1e-9  # by which a counterexample may miss a row


class FragmentPass:
    """Completes the user's variables with the outputs that follow from them."""

    def __init__(self, host: MilpHost, model: HostModel, placements: Sequence[Placement]) -> None:
        self.model, self.fragments = model, [placement.fragment for placement in placements]
        position = {host.key(handle): j for j, handle in enumerate(model.handles)}
        self.parts = []
        for placement in placements:
            visible = np.array([position[host.key(handle)] for handle in placement.visible])
            ports, outputs = np.split(visible, [placement.fragment.n_ports])
            self.parts.append((placement, ports, outputs))

    def feasible_point(self, candidate: Floats) -> Floats | None:
        model = self.model
        point = np.where(model.integer, np.round(candidate), candidate)
        point = np.clip(point, model.lower, model.upper)
        for placement, ports, outputs in self.parts:
            columns = placement.fragment.complete(point[ports])
            if not placement.fragment.violation(columns) <= _SLACK:
                return None
            point[outputs] = columns[placement.outputs]
        return point if model.violation(point) <= _SLACK else None

    def samples(self, around: Floats) -> Iterator[Floats]:
        """Corners and inner points of the inputs' box, ever fewer inputs at a time."""
        lower, upper = self.model.lower.copy(), self.model.upper.copy()
        is_input = np.zeros(len(lower), bool)
        for placement, ports, _ in self.parts:
            lower[ports], upper[ports] = (
                placement.fragment.lower[: len(ports)],
                placement.fragment.upper[: len(ports)],
            )
            is_input[ports] = True
        free = np.flatnonzero(is_input & np.isfinite(upper - lower))
        work = sum(fragment.matrix.nnz + _FRAGMENT_ENTRIES for fragment in self.fragments)
        rng, count = np.random.default_rng(0), min(_MOST_SAMPLES, _SAMPLED_ENTRIES // work + 1)
        for number in range(count if len(free) else 0):
            moved = rng.permutation(free)[: max(len(free) >> (number // 6), 1)]
            share = rng.random(len(moved))
            share = share.round() if number % 2 else share
            sample = around.copy()
            sample[moved] = lower[moved] + share * (upper - lower)[moved]
            yield sample


def counterexample(
    host: MilpHost, model: HostModel, outcome: Outcome, limits: Limits, seconds: float | None
) -> Floats | None:
    """A feasible point that beats what the solver took `seconds` to prove, if one is found.

    With None, the solve is repeated however long it took, for as long as the limits allow.
    """
    placements = [embedding.placement for embedding in host.active()]
    if model.unread or not placements or not limits.budget.left:
        return None
    sign, forward = 1 if model.maximising else -1, FragmentPass(host, model, placements)
    around, to_beat = np.zeros(len(model.handles)), -np.inf
    if outcome.found:
        around = host.values(model.handles, None)
        noise = 1e-6 * float(np.abs(model.cost) @ np.abs(around)) + 1e-12
        to_beat = sign * outcome.value + limits.gap * abs(outcome.value) + noise

    def candidates() -> Iterator[Floats]:
        yield from forward.samples(around)
        is_worth = seconds is None or seconds < _QUICK_SECONDS
        if is_worth and not any(part.structured for part in forward.fragments):
            budget = limits.budget.within(np.inf if seconds is None else 0.05 + 2 * seconds)
            yield from _second_opinion(host, model, placements, replace(limits, budget=budget))

    best = None
    for candidate in candidates():
        point = forward.feasible_point(candidate)
        if point is not None and sign * model.objective(point) > to_beat:
            best, to_beat = point, sign * model.objective(point)
        if not limits.budget.left:
            break
    return best


def _second_opinion(
    host: MilpHost, model: HostModel, placements: list[Placement], limits: Limits
) -> Iterator[Floats]:
    from eml.hosts.mirror import joined, mirror

    try:
        copy = mirror(joined(model, placements, host.key), placements)
    except EmlError:  # numbers that only the host's own solver takes
        return
    if copy.solve(replace(limits, strict=True, presolve=False)).found:
        yield copy.values(range(len(model.handles)), None)
