"""What the schedule gains over deciding without the model in the loop."""

import time
from dataclasses import dataclass

import numpy as np

from eml.scheduling.bounds.work import chain_bound
from eml.scheduling.core.instance import Instance, Plan, distinct
from eml.scheduling.core.session import Session
from eml.scheduling.core.timing import timed
from eml.scheduling.local.construct import constructed, prices_for
from eml.scheduling.local.dispatching import dispatched
from eml.scheduling.search import Search

_MOST_SETTINGS = 40


@dataclass(frozen=True)
class Baseline:
    name: str
    plan: Plan

    def scored(self, instance: Instance) -> tuple[str, float]:
        return self.name, instance.objective(self.plan)


def find_baseline(instance: Instance, parent: Session, seconds: float) -> Baseline | None:
    """The plainest alternative that the problem has. `instance` must not have been pruned."""
    if instance.problem.choices:
        return _best_fixed_choice(instance, parent, time.monotonic() + seconds)
    if len(set(instance.kinds.tolist())) > 1:
        found = Baseline("machines taken as alike", machine_blind(instance))
    else:
        found = Baseline("first come, first served", _first_come(instance))
    return found if instance.cost(found.plan) < np.inf else None


def _best_fixed_choice(instance: Instance, parent: Session, until: float) -> Baseline | None:
    """Give every job the same setting, and search each promising setting's best schedule."""
    searches: list[Search] = []
    best = np.inf
    for fixed in _fixed_instances(instance):
        session = Session(fixed, until, parent.threads, parent.seed, ctrl_c=parent.ctrl_c)
        session.loads_numba = False
        if searches and (time.monotonic() > until or _estimate(fixed) >= best):
            break
        searches.append(Search(session, "search"))
        searches[-1].begin()
        best = min(best, session.cost)
    if best == np.inf:
        return None
    searches.sort(key=lambda search: search.session.cost)
    for search in searches[:2]:
        search.polish(search.session.left / 2)
    plan = min((search.session for search in searches), key=lambda session: session.cost).plan
    assert plan is not None
    setting = zip(instance.problem.choices, plan.modes.setting[0], strict=True)
    return Baseline(
        ", ".join(f"{c.name} = {c.values[k]}" for c, k in setting) + " for every job", plan
    )


def _fixed_instances(instance: Instance) -> list[Instance]:
    """The instance under each setting that suits every job, the most promising first."""
    modes = instance.modes
    first, setting = distinct(*modes.setting.T)
    pairs = distinct(setting, modes.job)[0]
    common = np.flatnonzero(np.bincount(setting[pairs], minlength=len(first)) == instance.n_jobs)
    spread = common[:: max(1, -(-len(common) // _MOST_SETTINGS))]
    fixed = [instance.with_modes(modes.take(setting == k), sampled=False) for k in spread]
    affordable = [i for i in fixed if (i.least(i.modes.spend).sum(axis=0) <= i.budget).all()]
    return sorted(affordable, key=_estimate)


def _estimate(instance: Instance) -> float:
    """A quick lower bound, where durations are fixed: the jobs' work, served one after another."""
    share, chain = instance.modes.demand / instance.capacity, chain_bound(instance)
    if instance.groups:
        share = np.column_stack([share, np.full(len(share), 1 / instance.first_machine[-1])])
    works = instance.least(share * instance.modes.duration[:, None])
    if instance.makespan:
        return max(chain, works.sum(axis=0).max(initial=0.0))
    weight = instance.problem.jobs.weight
    for work in works.T:
        order = np.argsort(work / (weight + 1e-300))
        halfway = np.cumsum(work[order]) - work[order] / 2
        chain = max(chain, weight[order] @ (halfway - instance.reference[order]))
    return chain


def _first_come(instance: Instance) -> Plan:
    alike = _pooled(instance, instance.least(instance.modes.duration))
    plan = timed(alike, alike.modes, dispatched(alike, alike.modes, instance.release.astype(float)))
    return _carried_out(instance, plan) if len(instance.groups) > 1 else plan


def machine_blind(instance: Instance) -> Plan:
    """Plan with each job's mean duration over the machines, as if they were all the same."""
    modes, sizes = instance.modes, np.diff(instance.first_machine)[instance.modes.group]
    mean = np.bincount(modes.job, modes.duration * sizes) / np.bincount(modes.job, sizes)
    alike = _pooled(instance, mean)
    plan = min(constructed(alike, prices_for(alike), np.inf), key=alike.cost)
    return _carried_out(instance, plan)


def _pooled(instance: Instance, duration: np.ndarray) -> Instance:
    """All machines as one group, on which each job takes the given time."""
    modes = instance.modes.take(instance.first_mode[:-1])
    modes = modes._replace(group=0 * modes.group, duration=np.rint(duration).astype(np.int64))
    groups = (np.concatenate(instance.groups),) if instance.groups else ()
    return instance.with_modes(modes, groups=groups)


def _carried_out(instance: Instance, plan: Plan) -> Plan:
    """A pooled plan's machines and order, with the durations that those machines really give."""
    group = np.searchsorted(instance.first_machine, plan.machine, side="right") - 1
    modes = instance.modes.take(instance.locate(plan.modes._replace(group=group)))
    return timed(instance, modes, plan.order(instance.rank))
