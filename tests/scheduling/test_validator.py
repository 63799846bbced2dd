"""The validator against the oracle's own statement of each rule."""

import math
import random

import pytest

from eml.scheduling.validate import measures, violations
from tests.scheduling.oracle import OBJECTIVES, RULES, Case, go_together


def random_plan(case, rng):
    """Mostly each job at the first start that keeps the rules, and now and then earlier."""
    plan = []
    for job in range(case.count):
        way, first = rng.choice(case.ways(job)), plan[-1][2] if plan else case.now
        entries = ((job, way, start) for start in range(first, first + 20))
        entry = next((e for e in entries if case.value([*plan, e]) < math.inf), (job, way, first))
        sooner = rng.choice([0, 0, 0, 1, 2]) * (job not in case.started)
        plan.append((job, way, max(entry[2] - sooner, first)))
    return plan


@pytest.mark.parametrize("rule", RULES)
def test_a_plan_passes_exactly_if_it_keeps_the_rules(rule):
    rng, verdicts = random.Random(rule), set()
    for seed in range(40):
        rules, objective = {rule, *rng.sample(RULES, seed % 2 * 2)}, rng.choice(OBJECTIVES)
        if not go_together(rules, objective):
            continue
        case = Case(seed, rules, objective, count=3)
        for plan in (random_plan(case, rng) for _ in range(3)):
            table, value = case.table(plan), case.value(plan)
            faults = violations(case.problem, table, 1.0)
            assert bool(faults) == (value == math.inf), (seed, rules, objective, plan, faults)
            verdicts.add(bool(faults))
            if not faults:
                assert measures(case.problem, table, 1.0)[objective] == value
                wrong = table.assign(end=table["end"] + rng.choice([-1, 9]) * (table.index == 2))
                assert violations(case.problem, wrong, 1.0), (seed, rules, wrong)
        if len(verdicts) == 2 and seed >= 3:
            break
    assert verdicts == {True, False}
