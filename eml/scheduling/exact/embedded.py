"""Durations in CP-SAT that no table holds: the model embedded over the schedule's variables."""

import itertools
import math
from typing import Any

import numpy as np

from eml.scheduling.exact.intervals import IntervalModel, weighted
from eml.scheduling.jobs import numbers
from eml.scheduling.units import amount_unit

_DIGITS = (
    1e7  # both sides of a duration's row are scaled to this, so rounding loses nothing of note
)
_WORK = 2**30  # steps in one job's work
_MOST_PAIRED = 1000  # options
Pairs = dict[tuple[int, int], Any]


def durations_follow_the_model(shop: IntervalModel) -> None:
    instance, outline = shop.instance, shop.outline
    if "beside" in instance.rules:
        return _pairs_slow_each_other(shop)
    if outline.is_tabulated:
        return
    tick, derived = instance.tick.step, _derived_inputs(shop)
    for job in np.flatnonzero(~instance.problem.jobs.running).tolist():
        inputs = {name: column[job] for name, column in derived.items()}
        for option, embedding in outline.embeddings(shop.model, job, shop.level[job], inputs):
            factor = math.ceil(_DIGITS / (tick * embedding.scale))
            per_tick = math.ceil(factor * tick * embedding.scale)
            slack = math.ceil(factor * embedding.scale * float(np.max(embedding.error_bound)))
            predicted = factor * embedding.integer_outputs[0]
            lasts = shop.model.add(per_tick * shop.work[job] >= predicted - slack)
            lasts.only_enforce_if(shop.picked[option])


def _derived_inputs(shop: IntervalModel) -> dict[str, list[Any]]:
    """For each input that the schedule sets, an expression a job in the model's units."""
    instance, inputs = shop.instance, {}
    together = _sharing(shop) if instance.rules & {"position", "machine_total"} else {}
    for rule in instance.problem.derived:
        if rule.quantity == "total":
            inputs[rule.name] = _totals(shop, together, str(rule.attribute))
        elif rule.quantity == "position":
            inputs[rule.name] = _positions(shop, together)
        elif rule.quantity == "start":
            inputs[rule.name] = [instance.tick.step * (s + instance.origin) for s in shop.start]
    return inputs


def _sharing(shop: IntervalModel) -> Pairs:
    """For each pair of jobs, whether they are on one machine."""
    model, together = shop.model, {}
    machine = [
        shop.variable_of_option(job, shop.instance.modes.group) for job in shop.outline.jobs()
    ]
    for one in shop.outline.jobs():
        for other in range(one):
            same = together[one, other] = together[other, one] = model.new_bool_var("")
            model.add(machine[one] == machine[other]).only_enforce_if(same)
            model.add(machine[one] != machine[other]).only_enforce_if(~same)
    return together


def _positions(shop: IntervalModel, together: Pairs) -> list[Any]:
    model, n = shop.model, shop.instance.n_jobs
    ahead = {pair: model.new_bool_var("") for pair in together}
    for one, other in itertools.permutations(range(n), 2):
        model.add(shop.end[one] <= shop.start[other]).only_enforce_if(ahead[one, other])
        model.add(ahead[one, other] + ahead[other, one] == together[one, other])
    positions = [model.new_int_var(1, n, "") for _ in range(n)]
    for job, position in enumerate(positions):
        model.add(position == 1 + sum(ahead[i, job] for i in range(n) if i != job))
    return positions


def _totals(shop: IntervalModel, together: Pairs, attribute: str) -> list[Any]:
    values = numbers(shop.instance.problem.jobs.table, attribute)
    unit = amount_unit(values)
    amounts, totals = unit.up(values).tolist(), []
    for job in shop.outline.jobs():
        total = shop.model.new_int_var(amounts[job], sum(amounts), "")
        others = (amount * together[job, i] for i, amount in enumerate(amounts) if i != job)
        shop.model.add(total == amounts[job] + sum(others))
        totals.append(unit.step * total)
    return totals


def _pairs_slow_each_other(shop: IntervalModel) -> None:
    """With two jobs at once at most, a job's progress is linear in its overlaps with the others.

    With more, or with further inputs that the schedule sets, only the shortest durations hold.
    """
    instance, model, problem = shop.instance, shop.model, shop.instance.problem
    if instance.sampled or {d.quantity for d in problem.derived} != {"beside"} or _crowds(shop):
        return
    if len(instance.modes.job) > _MOST_PAIRED:
        return
    modes, rows = instance.modes, instance.rows(instance.modes)
    same = (modes.group[:, None] == modes.group) & (modes.job[:, None] != modes.job)
    option, neighbour = np.nonzero(same)
    context = {d.name: rows[d.attribute].to_numpy()[neighbour] for d in problem.derived}
    paces = [
        np.ceil(_WORK / np.maximum(problem.predict(asked) / instance.tick.step, 1.0) * (1 + 1e-6))
        for asked in (problem.typical(rows), rows.iloc[option].assign(**context))
    ]
    alone, paired = (pace.astype(np.int64) for pace in paces)
    overlaps: Pairs = {}
    for own in np.flatnonzero(~problem.jobs.running[modes.job]).tolist():
        shop.outline.check_time()
        pairs, job = np.flatnonzero(option == own), int(modes.job[own])
        shared = [_overlap(shop, overlaps, job, other) for other in neighbour[pairs].tolist()]
        done = int(alone[own]) * shop.work[job] + weighted(
            shared, (paired[pairs] - alone[own]).tolist()
        )
        model.add(done >= _WORK).only_enforce_if(shop.picked[own])
        # It ends in the tick in which its work is done.
        last_tick = int(paired[pairs].max(initial=alone[own]))
        most = int(_WORK * (1 + 2e-6)) + last_tick + int(shop.horizon)
        model.add(done <= most).only_enforce_if(shop.picked[own])


def _crowds(shop: IntervalModel) -> bool:
    """Whether some machine may have room for three jobs."""
    instance, machines = shop.instance, shop.instance.problem.machines
    if machines is None or "shared" not in instance.rules:
        return machines is None
    sizes = np.array(list(machines.capacity.values())).T[instance.kinds]
    for group, size in enumerate(sizes):
        needs = [instance.modes.room[own].min(axis=0) for own in shop.on_group(group).values()]
        if len(needs) > 2 and (np.sort(needs, axis=0)[:3].sum(axis=0) <= size * (1 + 1e-8)).all():
            return True
    return False


def _overlap(shop: IntervalModel, known: Pairs, job: int, option: int) -> Any:
    """The open ticks for which a job runs at once with another, if that takes this option."""
    model, other = shop.model, int(shop.instance.modes.job[option])
    if (key := (-1 - min(job, other), max(job, other))) not in known:
        (start, end), (other_start, other_end) = shop.clock[job], shop.clock[other]
        least = model.new_int_var(-shop.horizon, shop.horizon, "")
        gaps = [end - start, end - other_start, other_end - start, other_end - other_start]
        model.add_min_equality(least, gaps)
        known[key] = model.new_int_var(0, shop.horizon, "")
        model.add_max_equality(known[key], [least, 0])
    if (job, option) not in known:
        ticks = known[job, option] = model.new_int_var(0, shop.horizon, "")
        model.add(ticks == known[key]).only_enforce_if(shop.picked[option])
        model.add(ticks == 0).only_enforce_if(~shop.picked[option])
    return known[job, option]
