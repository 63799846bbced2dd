import math
import signal
import threading
import time

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from eml.anytime import (
    Budget,
    Frontier,
    Incumbent,
    LinearProgram,
    cooling,
    frontier,
    in_time,
    one_blas_thread,
    run_all,
)
from eml.errors import EmlError


def test_the_time_limit_has_one_meaning():
    assert Budget.of().left == Budget.of(math.inf, default_seconds=10).left == math.inf
    assert 9 < Budget.of(None, default_seconds=10).left <= 10
    assert Budget.of(0).left == 0
    assert Budget.of(np.float32(1), np.int64(3), 2**40).threads == 3


@pytest.mark.parametrize(
    "options", [(-1,), (math.nan,), ("3",), (1, 0), (1, 1.5), (1, 1, -1), (1, 1, "a")]
)
def test_bad_options_are_refused(options):
    with pytest.raises(EmlError):
        Budget.of(*options)


def test_a_part_stops_with_the_whole_but_not_the_whole_with_a_part():
    whole = Budget.of(100)
    first, second = whole.share(0.5), whole.within(1000)
    assert 49 < first.left <= 50
    assert second.deadline == whole.deadline
    first.stop()
    assert whole.left
    assert second.left
    assert not first.left
    whole.stop()
    assert not second.left
    assert not second.interrupted


def test_a_budget_without_a_limit_gives_finite_rounds_until_it_is_stopped():
    whole, lengths = Budget(), []
    for part in whole.rounds():
        lengths.append(round(part.left, -1))
        if len(lengths) == 3:
            whole.stop()
    assert lengths == [10, 20, 40]
    assert len(list(Budget.of(100).rounds())) == len(list(Budget.of(0).rounds())) == 1


def test_a_first_ctrl_c_ends_the_budget_and_the_handler_is_restored():
    budget = Budget()
    with budget.listening():
        signal.raise_signal(signal.SIGINT)
    assert budget.interrupted
    assert not budget.left
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_an_error_in_one_task_stops_the_others():
    budget, cancelled = Budget(), threading.Event()
    with pytest.raises(ZeroDivisionError):
        run_all([cancelled.wait, lambda: 1 / 0], budget, cancel=cancelled.set)
    assert budget.stopped


def test_late_work_is_cancelled_and_not_waited_for():
    cancelled = threading.Event()
    assert in_time(cancelled.wait, Budget.of(0.01), cancelled.set) is None
    assert cancelled.is_set()
    assert in_time(lambda: 3, Budget()) == 3


@pytest.mark.parametrize("sign", [1, -1])
def test_an_incumbent_earns_its_status(sign):
    best = Incumbent(maximise=sign > 0, relative_gap=0.01)
    assert best.status == "unknown"
    assert best.offer("a", sign * 100)
    assert not best.offer("b", sign * 99)
    assert not best.offer("c", math.nan)
    for bound in 110, 120, math.nan:
        best.tighten(sign * bound)
    assert (best.point, best.status, best.bound) == ("a", "feasible", sign * 110)
    assert best.gap == pytest.approx(0.1)
    assert best.budget.left
    best.tighten(sign * 100.5)
    assert best.status == "optimal"
    assert not best.budget.left
    other = Incumbent(maximise=sign > 0)
    other.prove_infeasible()
    assert other.status == "infeasible"


def test_a_cooling_by_moves_does_not_depend_on_the_clock():
    steps = list(cooling(Budget(), moves=1000))
    assert steps == list(cooling(Budget(), moves=1000))
    assert sum(step.moves for step in steps) == 1000
    assert steps[0].temperature(8, 2) == 8
    assert steps[50].temperature(8, 2, 2000) == 2


def test_a_cooling_by_the_clock_ends():
    progress = [
        step.progress for step in cooling(Budget.of(0.05), start=0.5) if not time.sleep(1e-3)
    ]
    assert progress == sorted(progress)
    assert 0.5 <= progress[0] <= progress[-1] <= 1


def test_the_frontier_goes_depth_first_when_full_and_keeps_its_bound(monkeypatch):
    monkeypatch.setattr(frontier, "MEMORY", 2)
    queue, order = Frontier(float, lambda item: 1), []
    queue.add([1, 3, 9, 2])
    while (item := queue.take()) is not None:
        order.append((item, queue.bound()))
        queue.replace([])
    assert order == [(2, 9), (9, 9), (3, 3), (1, 1)]
    assert queue.finished


@pytest.mark.parametrize("kind", [np.array, sparse.csr_array])
def test_a_linear_program_is_changed_and_solved_again(kind):
    program = LinearProgram(maximise=True)
    program.add_columns([3, 2], upper=4)
    program.add_rows(upper=5, matrix=kind([[1.0, 1.0]]))
    found = program.solve()
    assert (found.status, found.value, found.bound) == ("optimal", 14, 14)
    assert list(found.x) == [4, 1]
    assert list(found.duals) == [2]
    program.add_columns(7, matrix=kind([[2.0]]), integer=True)
    assert program.solve().value == pytest.approx(17)
    program.set_row_bounds(-np.inf, -1)
    assert program.solve().status == "infeasible"
    program.delete_columns(2)
    program.set_bounds(-np.inf, np.inf)
    assert program.solve().status == "unbounded"


@pytest.mark.parametrize("integer", [False, True])
def test_highs_stops_with_its_budget_and_can_run_again(integer):
    rng, size = np.random.default_rng(0), 40 if integer else 900
    matrix = rng.integers(100, size=(5 if integer else size, size)).astype(float)
    program = LinearProgram(maximise=True, presolve="off")
    program.add_columns(rng.random(size), upper=1, integer=integer)
    half = matrix.sum(axis=1) // 2
    program.add_rows(half, half, matrix=matrix)
    budget = Budget()
    assert program.solve(budget, poll=budget.stop).status in ("unknown", "feasible")
    program.delete_rows(np.arange(1, program.n_rows))
    assert program.solve(Budget.of(60)).status == "optimal"


def test_blas_is_held_to_one_thread_until_the_last_search_ends():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        with one_blas_thread:
            with one_blas_thread:
                pass
            assert 1 in threads()
        assert threads() == {2}
