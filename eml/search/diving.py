"""The order of a branch and bound: best bound first, with a dive while the children stay close."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from eml.anytime import Budget, Frontier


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
