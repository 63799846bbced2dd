"""The search as a whole: any time limit, Ctrl-C, baselines, and the validator behind it."""

import signal
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
import pytest

from eml.anytime import Budget, Kernels
from eml.scheduling import build_problem, schedule
from eml.scheduling.core.kernels.compiled import GENERAL, PLAIN
from eml.scheduling.core.timing import timed
from eml.scheduling.local import annealing, walks
from eml.scheduling.local.annealing import GeneralAnnealer, GeneralWalk
from eml.scheduling.local.plain import PlainAnnealer, PlainWalk
from tests.scheduling.helpers import linear, random_jobs, sharing
from tests.scheduling.states import begun

POOL = {"choose": {"nodes": [1, 2, 3, 5]}, "capacity": {"nodes": 7}}


@pytest.mark.parametrize("solver", ["auto", "cpsat", "milp"])
@pytest.mark.parametrize("objective", ["flow", "makespan", "tardiness"])
def test_no_time_at_all_still_gives_a_valid_schedule(solver, objective):
    jobs = random_jobs(1, 300)
    result = schedule(
        jobs, sharing(), **POOL, machines=4, objective=objective, solver=solver, time_limit=0
    )
    assert result.violations() == []
    assert 0 < result.bound <= result.objective
    assert result.status == "feasible" or result.bound == result.objective


def test_ctrl_c_keeps_the_best_schedule():
    seen = []

    def press(state):
        seen.append(state.objective)
        if len(seen) == 25:
            with suppress(KeyboardInterrupt):  # as some libraries do while they load
                signal.raise_signal(signal.SIGINT)

    jobs = random_jobs(2, 150)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = schedule(jobs, sharing(), **POOL, time_limit=120, progress=press)
    finally:
        assert signal.signal(signal.SIGINT, inherited) is signal.default_int_handler
    assert result.interrupted
    assert result.objective <= min(seen)
    assert result.violations() == []


def test_the_gain_is_over_the_best_single_choice():
    jobs = random_jobs(4, 6)
    result = schedule(jobs, sharing(), **POOL, objective="makespan", time_limit=300)
    fixed = [
        schedule(
            jobs.assign(nodes=n), sharing(), capacity={"nodes": 7}, objective="makespan"
        ).objective
        for n in POOL["choose"]["nodes"]
    ]
    assert result.baseline[1] == min(fixed) > result.objective


@pytest.mark.parametrize("setting", [POOL, {"machines": pd.DataFrame({"nodes": [1, 3, 3]})}])
def test_windows_improve_a_long_order_and_score_it_rightly(setting):
    jobs = random_jobs(6, 200).assign(release=np.arange(200) * 3)
    state = begun(build_problem(jobs, sharing(), **setting))
    instance, first = state.instance, state.best.value
    walk = PlainWalk(PlainAnnealer(state, instance), PLAIN.wait().anneal, np.random.default_rng(0))
    walk.step(0, 0.0)
    for _ in range(20):
        walk.rework_window()
    assert instance.cost(timed(instance, walk.plan().modes, walk.best.order)) == pytest.approx(
        walk.record
    )
    assert walk.record < first
    general = GeneralWalk(
        GeneralAnnealer(state, instance), GENERAL.wait().anneal, np.random.default_rng(0)
    )
    decoded = state.best.value
    for _ in range(20):
        general.rework_window(Budget())
    assert state.best.value < decoded


@cache
def checked():
    jobs = pd.DataFrame({"job": list("abc"), "size": [4, 2, 3], "release": [0, 0, 1]})
    model = linear({"size": 2, "nodes": -1})
    limits = {"capacity": {"nodes": 3}, "budget": {"nodes": 23}, "machines": 2}
    return schedule(jobs.assign(after=[None, "a", None]), model, choose={"nodes": [1, 2]}, **limits)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, None),
        ({"end": [5, 9, 6]}, "Job a is given 5, but lasts 6"),
        ({"end": [6, 11, 6]}, "Job b is given 5, but lasts 3"),
        ({"start": [0, 6, 0], "end": [6, 9, 5]}, "Job c starts before its release"),
        ({"start": [1, 6, 1], "end": [7, 9, 6], "machine": [1, 2, 2]}, "before job a ends"),
        ({"machine": [1, 1, 1]}, "machine 1 is busy"),
        ({"machine": [1, 1, 3]}, "does not exist"),
        ({"nodes": [2, 1, 2], "end": [6, 9, 5]}, "4 of 'nodes' are in use"),
        ({"nodes": [2, 2, 2], "start": [0, 6, 8], "end": [6, 8, 12]}, "over the budget"),
        ({"nodes": [3, 1, 1]}, "not allowed"),
        ({"job": list("abb")}, "exactly once"),
    ],
)
def test_the_validator_catches_each_kind_of_fault(changes, message):
    table = {"job": list("abc"), "machine": [1, 1, 2], "start": [0, 6, 1], "end": [6, 9, 6]}
    faults = checked().violations(pd.DataFrame(table | {"nodes": [2, 1, 1]} | changes))
    assert any(message in fault for fault in faults) if message else not faults


def test_a_first_run_searches_while_it_compiles_and_says_so(monkeypatch):
    monkeypatch.setattr(Kernels, "is_compiling", True)
    monkeypatch.setattr(Kernels, "is_loaded", False)
    monkeypatch.setattr(Kernels, "ready", lambda *_: None)
    monkeypatch.setattr(walks, "MOST_INTERPRETED", 10)
    windows, rework = [], annealing.GeneralWalk.rework_window

    def one_window(walk, budget):
        rework(walk, budget)
        windows.append(walk.is_interpreted)
        budget.interrupt()

    monkeypatch.setattr(annealing.GeneralWalk, "rework_window", one_window)
    jobs = pd.DataFrame({"job": range(16), "duration": range(1, 17), "kind": list("ab") * 8})
    setup = pd.DataFrame({"from": ["a", "b"], "to": ["b", "a"], "duration": [5, 3]})
    plan = schedule(jobs, machines=2, setup=setup, family="kind", solver="search", time_limit=600)
    assert windows == [True]
    assert not plan.violations(plan.table)
    assert "still being compiled" in plan.notes[0]
