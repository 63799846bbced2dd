"""Prices that steer the general decoder and its annealer towards tight schedules."""

import numpy as np

from eml.predictors.arrays import Floats
from eml.scheduling.core.instance import Instance
from eml.scheduling.core.kernels.records import Guide
from eml.scheduling.objectives import TERMS
from eml.scheduling.state import SearchState

_TIE_BREAK = 1e-3  # the price of a job ending later, beside what a tick is worth to it
_IDLE_WORTH = 0.02  # of a typical change in the objective: what a duration is worth at least
_THRIFT = 0.5  # the weight of the resources that a mode holds, beside its own end
_COMPACTION = 0.5  # for a makespan without lanes: the price of all work being done a tick later
_OVERRUN = 10.0  # of a typical change: the first price of breaking a rule by a typical duration


def worth_of_time(instance: Instance, work: Floats, change: float) -> Floats:
    """Roughly what it costs if each job ends a tick later. `change` is typical of a move."""
    coefficients, duration = instance.coefficients, _typical_duration(instance)
    by_weight = sum(
        c / duration ** TERMS[name].is_count
        for name, c in coefficients.items()
        if TERMS[name].by_end
    )
    weight = instance.along_chains(instance.targets.weight, back=True)
    makespan = coefficients.get("makespan", 0.0) * _typical_share(instance, work)
    return np.maximum(by_weight * weight + makespan, _IDLE_WORTH * change / duration)


def guide_of(state: SearchState, instance: Instance, work: Floats, change: float) -> Guide:
    """`work` holds the price of what each mode uses up."""
    worth, makespan = (
        worth_of_time(instance, work, change),
        instance.coefficients.get("makespan", 0.0),
    )
    urgency, lane = _TIE_BREAK * worth, np.zeros(0)
    if makespan and instance.groups and "shared" not in instance.rules:
        on_kinds = state.prices.machines / np.diff(state.coarse.first_machine)
        lane = makespan * np.repeat(on_kinds[instance.kinds], np.diff(instance.first_machine))
    if makespan and (least := instance.least(work)).any():
        urgency = (
            urgency + makespan * _COMPACTION * (1 - lane.sum() / makespan) * least / least.sum()
        )
    thrift = _THRIFT * work / _typical_share(instance, work)
    return Guide(
        work=makespan * work,
        outlay=thrift + instance.mode_cost / worth[instance.modes.job],
        aversion=1.0,
        urgency=urgency,
        lane=lane,
        overrun=_OVERRUN * change / _typical_duration(instance),
        lookahead=1,
        turn=np.zeros(0),
    )


def _typical_duration(instance: Instance) -> float:
    return max(float(instance.least(instance.modes.duration).mean()), 1.0)


def _typical_share(instance: Instance, work: Floats) -> float:
    """How much of all the resources a running job holds."""
    return max(float(instance.least(work).mean()) / _typical_duration(instance), 1e-6)
