"""What stands around the search: baselines, fronts, re-plans and the naming of conflicts."""

import itertools

import numpy as np
import pandas as pd
import pytest

from eml.report.schedule import full_table
from eml.scheduling import NoSchedule, schedule
from tests.scheduling.helpers import linear, random_jobs, sharing, table

LONG = 60  # seconds; each of these ends by a proof


def test_there_is_no_gain_where_the_choice_changes_nothing():
    jobs = random_jobs(0, 30)
    for speeds in ([2], [1, 2]):
        model, settings = linear({"size": 1, "speed": 0}), {"machines": 3, "time_limit": 0.6}
        result = schedule(jobs, model, choose={"speed": speeds}, objective="tardiness", **settings)
        assert not result.gain


def test_the_baseline_is_the_optimum_of_the_best_fixed_choice():
    jobs, pool = random_jobs(1, 5), {"capacity": {"nodes": 5}, "time_limit": LONG}
    result = schedule(jobs, sharing(), choose={"nodes": [1, 2, 4]}, **pool)
    fixed = {n: schedule(jobs.assign(nodes=n), sharing(), **pool).objective for n in (1, 2, 4)}
    best = min(fixed, key=fixed.get)
    assert result.baseline == (f"nodes = {best} for every job", fixed[best])
    assert result.gain > 0


def test_the_blind_baseline_pays_for_the_slow_machine():
    jobs, machines = table("job,size", "a,1", "b,1"), table("machine,slow", "M1,0", "M2,8")
    model = linear({"size": 1, "slow": 1})
    result = schedule(jobs, model, machines=machines, objective="makespan", time_limit=LONG)
    assert (result.objective, result.baseline) == (2, ("machines taken as alike", 9))


def test_the_front_is_every_undominated_plan():
    ways = {"a": [(2, 5), (5, 1)], "b": [(1, 6), (2, 2.75), (3, 1)]}
    rows = [(job, *way) for job, own in ways.items() for way in own]
    modes = pd.DataFrame(rows, columns=["job", "duration", "price"])
    points = {
        (sum(d * p for d, p in plan), sum(d for d, _ in plan))
        for plan in itertools.product(*ways.values())
    }
    best = sorted(
        p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)
    )
    for other in ("makespan", "flow"):
        result = schedule(
            table("job", *ways), modes=modes, cost="price", front=f"cost,{other}", solver="cpsat"
        )
        found = [(plan.measures["cost"], plan.measures[other]) for plan in result.front]
        assert not any(plan.violations() for plan in result.front)
        assert (result.objective, result.measures[other]) == found[0]
        assert found == sorted(found)
        assert found == best or other == "flow"
    assert found[0][0] == best[0][0]


def test_a_replan_moves_nothing_that_need_not_move():
    jobs = pd.DataFrame({"job": list("abcdefgh"), "duration": [5, 5, 5, 5, 3, 3, 2, 2]})
    settings = {"machines": 3, "objective": "makespan", "time_limit": LONG}
    earlier = table(
        "job,machine,start", "h,1,0", "e,1,2", "b,1,5", "d,2,0", "a,2,5", "c,3,0", "g,3,5", "f,3,7"
    )
    same = schedule(jobs, start=earlier, **settings)
    assert (same.moved, same.status) == (0, "optimal")
    more = pd.concat([jobs, table("job,duration", "new,1")])
    again = schedule(more, start=full_table(same), **settings)
    assert (again.moved, again.objective) == (0, 11)
    assert again.table[:8].equals(same.table)


def test_a_replan_leaves_a_broken_machine_and_keeps_the_rest():
    jobs = pd.DataFrame({"job": list("abcd"), "duration": [4, 4, 4, 1], "release": "2027-01-04"})
    settings = {"machines": 3, "unit": "h", "objective": "makespan", "time_limit": LONG}
    first = schedule(jobs.assign(machine=[1, 2, 3, 1]), **settings)
    broken = table("machine,start,end", "3,2027-01-04,2027-01-09")
    result = schedule(jobs, start=full_table(first), closed=broken, now="2027-01-04", **settings)
    assert (result.objective, result.moved, result.table["machine"].tolist()) == (
        8,
        1,
        [1, 2, 2, 1],
    )


@pytest.mark.parametrize(
    ("lines", "settings", "named", "unnamed"),
    [
        (
            ["job,duration,deadline,after", "a,4,,", "b,3,6,a", "c,1,9,"],
            {},
            ["b", "waits for a"],
            "c",
        ),
        (
            ["job,duration,deadline,gpus", "far,1,50,1", "a,4,6,2", "b,3,6,2", "idle,9,,0"],
            {"capacity": {"gpus": 3}},
            ["a (by 6)", "b (by 6)", "capacity of 3 gpus"],
            "far",
        ),
        (
            ["job,duration,deadline,tool", "a,4,6,saw", "b,3,6,saw", "other,3,6,"],
            {"machines": 3, "exclusive": "tool"},
            ["a (by 6)", "b (by 6)", "each tool"],
            "other",
        ),
        (
            ["job,duration", "short,2", "long,9"],
            {"closed": table("start,end,every", "8,10,10")},
            ["Job long", "at most 8", "--resumable"],
            "short",
        ),
        (
            ["job,deadline", "a,3", "easy,30"],
            {"modes": table("job,duration,kg", "a,2,5", "a,4,1", "easy,1,1"), "total": {"kg": 5}},
            ["job a (by 3)", "total of 5 on kg"],
            "easy",
        ),
    ],
)
def test_a_conflict_names_its_jobs_and_rules(lines, settings, named, unnamed):
    with pytest.raises(NoSchedule) as raised:
        schedule(table(*lines), time_limit=LONG, **settings)
    assert raised.value.proven
    assert all(words in str(raised.value) for words in named), raised.value
    assert f" {unnamed} " not in str(raised.value)


def test_an_order_carried_out_keeps_the_capacity_whatever_the_durations():
    rng = np.random.default_rng(0)
    jobs = random_jobs(2, 25).assign(duration=rng.integers(1, 9, 25))
    result = schedule(jobs, capacity={"size": 8}, time_limit=0)
    assert (result.carried_out(jobs["duration"])["end"] <= result.table["end"]).all()
    real = jobs.assign(duration=rng.integers(1, 20, 25))
    run = result.carried_out(real["duration"]).assign(machine=range(25))
    assert not schedule(real, capacity={"size": 8}, time_limit=0).violations(run)
