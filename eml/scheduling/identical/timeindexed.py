"""The time-indexed model on HiGHS, for jobs of fixed duration on identical machines.

A binary says that job j starts at time t. The machines need no index: they are units that flow
through time, along a job's arc or idly. Arcs whose reduced cost at the Lagrangian prices exceeds
the gap are left out. If too many remain, time is counted in coarser buckets; the model then only
suggests an order, which is timed exactly, and proves nothing.
"""

import time

import highspy
import numpy as np
from scipy import sparse

from eml.errors import UnsupportedError
from eml.predictors.arrays import Floats, Ints
from eml.scheduling.bounds.ascent import Ascent
from eml.scheduling.bounds.pricing import Tariff
from eml.scheduling.core.session import Session
from eml.scheduling.core.timing import timed
from eml.scheduling.identical.beam import Beam, can_sweep, is_plain

_MOST_ARCS = 40_000
_FIRST_WIDTH = 5


def solve(session: Session, ascent: Ascent | None, seconds: float) -> None:
    instance, until = session.instance, time.monotonic() + seconds
    if not is_plain(instance):
        raise UnsupportedError(
            "The time-indexed model takes flow time or tardiness on identical machines, with no "
            "choices, capacities, budgets or precedences. Use the solver auto."
        )
    if ascent is None or not session.left:
        return
    tariff = ascent.tariff()
    if can_sweep(instance):  # the better the first schedule, the fewer arcs remain
        Beam(session, tariff).sweep(_FIRST_WIDTH, until - seconds / 2)
        if not session.left:
            return
    exact = int(np.gcd.reduce(np.append(instance.release, instance.modes.duration))) or 1
    latest = _latest_starts(session, tariff)
    bucket = exact * max(1, int(np.ceil((latest - instance.release).sum() / exact / _MOST_ARCS)))
    job, start, end = _arcs(session, tariff, latest, bucket)
    host = _flow_model(session, job, start, end)
    host.setOptionValue("time_limit", max(until - time.monotonic(), 0.0))
    host.HandleUserInterrupt = True
    session.run([host.run], host.cancelSolve)
    if host.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible:
        taken = np.flatnonzero(np.array(host.getSolution().col_value[: len(job)]) > 0.5)
        order = job[taken[np.lexsort((end[taken], start[taken]))]]
        session.offer(timed(instance, instance.modes, order))
        if bucket == exact and instance.modes.duration.all():
            session.raise_bound(min(host.getInfo().mip_dual_bound, session.cost))
            session.exhausted = host.getModelStatus() == highspy.HighsModelStatus.kOptimal


def _room(session: Session, tariff: Tariff) -> Floats:
    """The most that each job can cost, at these prices, in a schedule as good as the best."""
    least = tariff.least[:, 0]
    return (
        least + session.cost - (least.sum() - tariff.worth) + 1e-9 * (tariff.worth + session.cost)
    )


def _latest_starts(session: Session, tariff: Tariff) -> Ints:
    instance = session.instance
    drained = instance.release.max() + instance.modes.duration.sum() // instance.sizes[0]
    cells = (tariff.least <= _room(session, tariff)[:, None]).sum(axis=1)
    latest = np.append(tariff.grid, np.inf)[cells]
    return np.clip(latest, instance.release, drained).astype(np.int64)


def _lateness(session: Session, job: Ints, start: Ints) -> Floats:
    instance = session.instance
    late = np.maximum(start + instance.modes.duration[job] - instance.reference[job], 0)
    return instance.problem.jobs.weight[job] * late + instance.modes.penalty[job]


def _arcs(session: Session, tariff: Tariff, latest: Ints, bucket: int) -> tuple[Ints, Ints, Ints]:
    """The job, start and end of each arc. The best plan's arcs keep the model feasible."""
    instance, duration = session.instance, session.instance.modes.duration
    assert session.plan is not None
    first, length = -(-instance.release // bucket), np.maximum(-(-duration // bucket), 1) * bucket
    counts = np.maximum(latest // bucket - first + 1, 0)
    job = np.repeat(np.arange(instance.n_jobs), counts)
    start = (first[job] + np.arange(len(job)) - (np.cumsum(counts) - counts)[job]) * bucket
    rent = (tariff.up_to(0, start + duration[job]) - tariff.up_to(0, start)) / instance.sizes[0]
    kept = _lateness(session, job, start) + rent <= _room(session, tariff)[job]
    rounded = instance.modes._replace(duration=length)
    best = timed(instance, rounded, session.plan.order(instance.rank), earliest=first * bucket)
    kept &= start != best.start[job]
    job, start = np.append(job[kept], np.arange(len(first))), np.append(start[kept], best.start)
    return job, start, start + length[job]


def _flow_model(session: Session, job: Ints, start: Ints, end: Ints) -> highspy.Highs:
    """A row for each time and each job; a column for each arc, then for each idle stretch."""
    instance, arcs = session.instance, np.arange(len(job))
    times, node = np.unique(np.append(start, end), return_inverse=True)
    idle = np.arange(len(times) - 1)
    tails, heads = np.append(node[: len(job)], idle), np.append(node[len(job) :], idle + 1)
    columns = np.arange(len(tails))
    values = np.repeat([1.0, -1.0, 1.0], [len(tails), len(tails), len(job)])
    places = np.concatenate([tails, heads, len(times) + job]), np.r_[columns, columns, arcs]
    matrix = sparse.csr_array((values, places))
    supply = np.append(np.zeros(len(times)), np.ones(instance.n_jobs))
    supply[[0, len(times) - 1]] = instance.sizes[0], -instance.sizes[0]

    host = highspy.Highs()
    host.silent()
    host.setOptionValue("mip_rel_gap", 0.0)
    host.setOptionValue("random_seed", session.seed)
    host.addVars(len(columns), 0.0 * columns, np.where(columns < len(job), 1.0, instance.sizes[0]))
    host.changeColsCost(len(job), arcs, _lateness(session, job, start))
    host.changeColsIntegrality(len(columns), columns, np.ones(len(columns), np.uint8))
    host.addRows(
        len(supply), supply, supply, matrix.nnz, matrix.indptr, matrix.indices, matrix.data
    )
    return host
