"""The order of a branch and bound: best bound first, with a dive while the children stay close."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

from eml.anytime import Budget, Frontier, run_all

MOST_THREADS = 8  # more would queue for the interpreter between kernels
ALONE_SECONDS = 0.01  # other threads join a search that lasts longer


class Bounded(Protocol):
    @property
    def bound(self) -> float: ...


Item = TypeVar("Item", bound=Bounded)


def explore(
    frontier: Frontier[Item],
    expand: Callable[[Item], list[Item]],
    budget: Budget,
    cutoff: Callable[[], float],
    dive: float,
    after_dive: Callable[[], object] = lambda: None,
) -> None:
    """One thread's work. `expand` gives the items that replace one, the most promising last.

    That one is taken next if it keeps the share `dive` of the widest open gap above the cutoff.
    """
    while budget.left and (item := frontier.take()) is not None:
        while (children := expand(item)) and budget.left and not frontier.closed:
            if children[-1].bound - cutoff() < dive * (frontier.bound() - cutoff()):
                break
            item = children.pop()
            frontier.add(children)
        frontier.replace(children)
        after_dive()


def explore_on_threads(
    work: Callable[[Budget], None], frontier: Frontier[Any], budget: Budget
) -> None:
    """Run `work` on worker threads, which leaves this one free to take Ctrl-C."""

    def guarded(part: Budget) -> None:
        try:
            work(part)
        except BaseException:
            frontier.close()  # or the other threads would wait for this one's item
            raise

    threads = min(budget.threads, MOST_THREADS)
    run_all([partial(guarded, budget.within(ALONE_SECONDS) if threads > 1 else budget)], budget)
    if threads > 1 and budget.left and not frontier.finished:
        run_all([partial(guarded, budget)] * threads, budget)
