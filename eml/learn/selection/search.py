"""Searches over subsets. Each returns its path: the subset that it holds at each size it meets."""

from collections.abc import Iterable
from itertools import combinations
from math import comb

from eml.errors import EmlError
from eml.learn.selection.judge import SubsetJudge
from eml.learn.selection.models import Subset

MOST_SUBSETS = 50_000  # in an exhaustive search
# None of these depends on the number of workers, so neither does the result.
_RECHECKED = 4  # candidates at a time
_ALL_RECHECKED = 10  # with this many features left
_WIDE = 40  # above this many, several may go in one round
_SHORTLIST, _SHORTLIST_FACTOR = 12, 2.5  # its least length, and its length for each feature kept
_EXCHANGES = 30  # tried in one pass
_PASSES = 4


def joined(subset: Subset, features: Iterable[int]) -> Subset:
    return tuple(sorted({*subset, *features}))


def without(subset: Subset, *features: int) -> Subset:
    return tuple(feature for feature in subset if feature not in features)


def backward(judge: SubsetJudge, pool: Subset, pinned: Subset, size: int) -> list[Subset]:
    """Drop the feature that is missed least, until `size` are left."""
    path = [pool]
    while len(last := path[-1]) > size:
        path.append(judge.best(without(last, feature) for feature in without(last, *pinned)))
    return path


def forward(judge: SubsetJudge, pool: Subset, pinned: Subset, size: int) -> list[Subset]:
    """Add the feature that helps most, until there are `size`."""
    path = [pinned]
    while len(last := path[-1]) < size:
        path.append(judge.best(joined(last, [feature]) for feature in without(pool, *last)))
    return [subset for subset in path if subset]


def exhaustive(judge: SubsetJudge, pool: Subset, pinned: Subset, sizes: range) -> list[Subset]:
    """The best of all subsets of each size."""
    free = without(pool, *pinned)
    if (count := sum(comb(len(free), size - len(pinned)) for size in sizes)) > MOST_SUBSETS:
        raise EmlError(
            f"An exhaustive search of {len(free)} features would try {count:,} subsets, and the "
            f"limit is {MOST_SUBSETS:,}. Name fewer features, or use the method 'fast'."
        )
    return [
        judge.best(joined(pinned, extra) for extra in combinations(free, size - len(pinned)))
        for size in sizes
    ]


def shortlist(judge: SubsetJudge, pool: Subset, pinned: Subset, size: int) -> Subset:
    """Drop the fifth of the features that the trees owe least to, until a shortlist is left.

    A step takes one model, where a round of backward selection takes several.
    """
    length = max(_SHORTLIST, int(_SHORTLIST_FACTOR * size))
    while judge.gains is not None and len(pool) > length:
        judge.asked.add(pool)
        gains = dict(zip(pool, judge.gains(pool), strict=True))
        weakest = sorted(without(pool, *pinned), key=gains.__getitem__)
        pool = without(pool, *weakest[: min(len(pool) // 5, len(pool) - length)])
    return pool


def lazy_backward(judge: SubsetJudge, pool: Subset, pinned: Subset, size: int) -> list[Subset]:
    """Backward selection that re-checks only the features that were missed least before.

    A feature is seldom missed less once others are gone, so its last cost is a hopeful estimate.
    """
    path, cost = [pool], dict.fromkeys(without(pool, *pinned), -float("inf"))
    while len(last := path[-1]) > size:
        checked = _recheck(judge, last, cost, everything=last == pool)
        options = [without(last, feature) for feature in checked]
        if len(last) > max(_WIDE, 2 * size):
            cheapest = sorted(cost, key=cost.__getitem__)
            options[:0] = [without(last, *cheapest[: len(cost) // part]) for part in (5, 12)]
        path.append(judge.best(option for option in options if option != last))
        cost = {feature: cost[feature] for feature in without(path[-1], *pinned)}
    return path


def _recheck(
    judge: SubsetJudge, subset: Subset, cost: dict[int, float], everything: bool
) -> list[int]:
    """Refresh the lowest costs, and once more if a stale one then leads. Returns the fresh."""
    error, fresh = judge.error(subset), list[int]()
    width = len(cost) if everything or len(cost) <= _ALL_RECHECKED else _RECHECKED
    for _ in range(2):
        ranked = sorted(cost, key=cost.__getitem__)
        if ranked[0] in fresh:
            break
        batch = [feature for feature in ranked if feature not in fresh][:width]
        errors = judge.errors(without(subset, feature) for feature in batch)
        cost.update((feature, new - error) for feature, new in zip(batch, errors, strict=True))
        fresh += batch
    return sorted(fresh)


def exchange(judge: SubsetJudge, pool: Subset, pinned: Subset, subset: Subset) -> Subset:
    """Undo greedy mistakes: swap a member for one of the most helpful outsiders while that pays."""
    if len(subset) == len(pinned):
        return subset
    outsiders = list(without(pool, *subset))
    for _ in range(_PASSES):
        members = without(subset, *pinned)
        errors = judge.errors(joined(subset, [feature]) for feature in outsiders)
        outsiders = [feature for _, feature in sorted(zip(errors, outsiders, strict=True))]
        swaps = [
            joined(without(subset, member), [outsider])
            for outsider in outsiders[: max(1, _EXCHANGES // len(members))]
            for member in members
        ]
        if (better := judge.best([subset, *swaps])) == subset:
            break
        outsiders = list(without((*members, *outsiders[:_EXCHANGES]), *better))
        subset = better
    return subset
