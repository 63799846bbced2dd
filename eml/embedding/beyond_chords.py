"""Answer for the true models with the host's solver alone, where it holds coarse chords.

With each output free to move by its error, the MILP holds every true point, and so gives the bound.
For a point, each output is moved by what its chords miss at the last one, until nothing is missed.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from eml.bounds.interval import Interval
from eml.embedding.check import compare
from eml.embedding.host_solving import binaries_of
from eml.embedding.refute import counterexample
from eml.embedding.solution import Solution, checked
from eml.hosts.host import Host, Limits, MilpHost, Outcome
from eml.hosts.model import HostModel
from eml.predictors.arrays import Floats

_BOUNDING = 0.8  # of the time
_ROUNDS, _FRESH_SOLVES = 40, 5


def coarse_embeddings(host: Host) -> list[Any]:
    return [each for each in host.active() if each._formulation.slack]


def without_proof(outcome: Outcome) -> Outcome:
    """All that can be said where outputs cannot move, as in CP-SAT and z3."""
    return outcome._replace(status="feasible" if outcome.found else "unknown", bound=np.nan)


class BeyondChords:
    def __init__(self, host: MilpHost, model: HostModel) -> None:
        self.host, self.model, self.coarse = host, model, coarse_embeddings(host)
        self.slack = [
            each.placement.columns[j]
            for each in self.coarse
            for j in each._formulation.slack.columns
        ]
        self.binaries = [x for each in host.active() for x in binaries_of(each.placement)]
        self.sign = 1 if model.maximising else -1
        self.has_ended = False  # whether more time would not help the solver

    def solve(self, limits: Limits) -> Solution:
        host, model, sign = self.host, self.model, self.sign
        try:
            relaxed, bound = self._relaxed(limits)
            if relaxed.status == "infeasible" and np.isnan(bound):
                return checked(host, model, relaxed)
            outcome = self._true_point(relaxed, limits)
            if outcome.status == "unbounded":
                return checked(host, model, outcome)
            if outcome.found:
                variables, slack = list(host.all_variables()), set(map(host.key, self.slack))
                is_slack = [host.key(variable) in slack for variable in variables]
                point = np.where(is_slack, 0.0, host.values(variables, None))
        finally:
            self._free_binaries()
            self._move(0, 0)
        if not (outcome.found and host.adopt(variables, point)):
            return checked(host, model, Outcome("unknown", bound=bound))
        value = outcome.value
        bound = sign * max(sign * bound, sign * value)
        is_proven = abs(bound - value) <= limits.gap * abs(value)
        return checked(host, model, Outcome("optimal" if is_proven else "feasible", value, bound))

    def _relaxed(self, limits: Limits) -> tuple[Outcome, float]:
        """With it, the bound on the true models: NaN if they have no point."""
        host, model, began = self.host, self.model, limits.budget.elapsed
        self._move(-1, 1)
        relaxed = host.solve(replace(limits, budget=limits.budget.share(_BOUNDING)))
        self.has_ended = relaxed.status not in ("feasible", "unknown")
        is_valid = not any(each._formulation.slack.drops_points for each in self.coarse)
        if is_valid and self.has_ended and relaxed.status != "unbounded":
            seconds = limits.budget.elapsed - began
            is_valid = counterexample(host, model, relaxed, limits, seconds) is None
        if is_valid and relaxed.status == "infeasible":
            return relaxed, np.nan
        is_constant = not (model.cost.any() or model.unread) and relaxed.found
        is_bound = (is_valid or is_constant) and not np.isnan(relaxed.bound)
        return relaxed, relaxed.bound if is_bound else self.sign * np.inf

    def _true_point(self, outcome: Outcome, limits: Limits) -> Outcome:
        """From the host's present solution, if any. Within the same chords a solve is quick."""
        host, shift, fresh_solves = self.host, np.zeros(len(self.slack)), 0
        for _ in range(_ROUNDS):
            if is_fresh := not outcome.found:
                if (fresh_solves := fresh_solves + 1) > _FRESH_SOLVES:
                    break
                self._free_binaries()
            elif (missed := self._missed()) is None:
                return outcome
            else:
                shift = host.values(self.slack, None) + missed
                setting = np.round(host.values(self.binaries, None))
                host.redefine(self.binaries, Interval(setting, setting), integer=True)
            self._move(shift, shift)
            outcome = host.solve(replace(limits, budget=limits.budget.share(0.5)))
            if is_fresh and not outcome.found:
                return outcome
        return Outcome("unknown")

    def _missed(self) -> Floats | None:
        """By how many of its errors each output falls short. None if only by a solver's noise."""
        host, parts, agree = self.host, [], True
        values = host.snapshot(None)
        for each in self.coarse:
            error = each._formulation.error
            exact = replace(each._formulation, error=0 * error)
            report = compare(host, each._request, exact, each._outputs, values)
            binds = host.binds(each.placement)
            agree &= report.ok or not binds
            missed = binds * np.ravel(report.predicted - report.claimed)
            parts.append(missed[error > 0] / error[error > 0])
        return None if agree else np.concatenate(parts)

    def _move(self, least: Floats | float, most: Floats | float) -> None:
        zeros = np.zeros(len(self.slack))
        self.host.redefine(self.slack, Interval(zeros + least, zeros + most), integer=False)

    def _free_binaries(self) -> None:
        self.host.redefine(self.binaries, Interval.up_to(np.ones(len(self.binaries))), integer=True)
