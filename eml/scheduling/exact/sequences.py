"""Rules about which job follows which on a machine, as a circuit for each machine in CP-SAT."""

import itertools
from typing import Any

import numpy as np

from eml.scheduling.exact.intervals import IntervalModel, Sum
from eml.scheduling.exact.outline import FIRST


def jobs_follow_one_another(shop: IntervalModel) -> None:
    """Changeovers lie between neighbours, and an option may name the kind of job before it."""
    instance, model, outline = shop.instance, shop.model, shop.outline
    if not instance.rules & {"setup", "previous"}:
        return
    setup, literals, ticks = instance.problem.setup, [], []
    kinds = [
        (shop.variable_of_option(job, outline.gives), shop.variable_of_option(job, outline.follows))
        for job in (outline.jobs() if "previous" in instance.rules else ())
    ]
    for group, (machine,) in enumerate(instance.groups):
        for (one, other), literal in _circuit(shop, group).items():
            if kinds:
                before = FIRST if one == FIRST else kinds[one][0]
                model.add(kinds[other][1] == before).only_enforce_if(literal)
            if one == FIRST:
                continue
            model.add(shop.end[one] <= shop.start[other]).only_enforce_if(literal)
            if setup is not None:
                family = setup.family[one], setup.family[other]
                ticks.append(int(instance.changeover[setup.table_of[machine]][family]))
                literals.append(literal)
                ready = shop.clock[one][1] + ticks[-1]
                model.add(ready <= shop.clock[other][0]).only_enforce_if(literal)
    shop.changeovers = Sum(literals, np.array(ticks, float), 1)


def _circuit(shop: IntervalModel, group: int) -> dict[tuple[int, int], Any]:
    """For each pair of jobs, whether the second comes straight after the first on this machine."""
    model, users = shop.model, shop.on_group(group)
    node = {job: number for number, job in enumerate([FIRST, *users])}
    arcs = {}
    for pair in itertools.permutations(node, 2):
        shop.outline.check_time()
        arcs[pair] = model.new_bool_var("")
    idle = model.new_bool_var("")
    skipped = [(node[job], node[job], ~shop.any_of(options)) for job, options in users.items()]
    for _, _, absent in skipped:
        model.add_implication(idle, absent)
    taken = [(node[one], node[other], literal) for (one, other), literal in arcs.items()]
    model.add_circuit([*taken, *skipped, (0, 0, idle)])
    return {pair: literal for pair, literal in arcs.items() if pair[1] != FIRST}
