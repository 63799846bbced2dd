"""What both annealers share: temperatures, threads, and long orders taken in windows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from eml.anytime import Budget, Kernels, run_all
from eml.predictors.arrays import Ints
from eml.scheduling.core.instance import Instance, Plan, distinct
from eml.scheduling.core.modes import at_settings
from eml.scheduling.core.simplified import merged
from eml.scheduling.objectives import TERMS
from eml.scheduling.state import SearchState

MOST_MOVES_A_PAIR = 20_000  # a longer cooling would find nothing more
_HOT, _COLD = 0.6, 0.02  # of what one move typically changes in the objective
_WIDEST_RANGE = 10  # of the terms' typical changes; a smaller one is not cooled for
MOST_INTERPRETED = 300  # jobs, for which a whole order can be annealed before it is compiled
WINDOW = 20  # jobs, typically
_RADII = (0.1, 0.02, 0.004)  # of a fine range: how far values are tried from the best so far
_NEIGHBOURS = 12  # settings that a job is offered within each radius
_REHEATED = 0.5  # the progress from which a cooling goes on with such settings


class Annealer(Protocol):
    def walk(self, kernel: Any, budget: Budget, seed: int, start: float) -> None:
        """One thread's cooling from the best plan, from that progress on."""


class Stretch(NamedTuple):
    """Jobs from `low` to `high` move. Those up to `stop` are timed too, and price the delay."""

    low: int
    high: int
    stop: int
    temperatures: list[float]
    moves: int  # at each temperature


def run_walks(
    state: SearchState,
    budget: Budget,
    kernels: Kernels,
    annealer_of: Callable[[SearchState, Instance], Annealer],
    most_interpreted: int = MOST_INTERPRETED,
) -> None:
    """One cooling on every thread. Until the kernel is compiled, a slow one on one thread.

    With over `most_interpreted` jobs, it would get nowhere.
    """
    best = state.best
    while budget.left and best.has_attempt:
        compiled = kernels.ready(best.budget, best.report)
        # Where the cache was not tried, the run is too short for slow steps on many jobs.
        most = most_interpreted if kernels.is_compiling else MOST_INTERPRETED
        if compiled is None and state.instance.n_jobs > most:
            if not (kernels.is_compiling and kernels.wait(budget, best.report)):
                return
            continue
        turn = budget if compiled else budget.within(np.inf).with_threads(1)
        poll = best.report if compiled else partial(_until_loaded, kernels, turn, best.report)
        kernel = (compiled or kernels.interpreted).anneal
        for annealer, part, start in _turns(state, turn, annealer_of):
            walks = [
                partial(annealer.walk, kernel, part, next(state.seeds), start)
                for _ in range(part.threads)
            ]
            run_all(walks, part, poll=poll)
        if compiled:
            return


def _until_loaded(kernels: Kernels, turn: Budget, report: Callable[[], object]) -> None:
    report()
    if kernels.is_loaded:
        turn.stop()


def _turns(
    state: SearchState, budget: Budget, annealer_of: Callable[[SearchState, Instance], Annealer]
) -> Iterator[tuple[Annealer, Budget, float]]:
    """The table holds only some values of a fine range. Later turns try those near the best."""
    radii = _RADII if state.instance.sampled else ()
    if (promising := _promising(state)) is not None:
        annealer = annealer_of(state, promising)
    else:
        annealer = state.kept(annealer_of, lambda: annealer_of(state, state.instance))
    yield annealer, budget.share(0.5 if radii else 1.0), 0.0
    for k, radius in enumerate(radii):
        if budget.left:
            nearby = _nearby(state.instance, state.best.plan, radius, next(state.seeds))
            yield annealer_of(state, nearby), budget.share(1 / (len(radii) - k)), _REHEATED


def _promising(state: SearchState) -> Instance | None:
    """Without the modes whose reduced cost exceeds the gap, as no better plan has them."""
    instance, best, ascent = state.instance, state.best, state.subgradient
    if ascent is None or state.relaxed is not instance or "modes" not in instance.rules:
        return None
    least = ascent.relaxation.least_costs(ascent.price, ascent.on_spend)
    kept = least - instance.least(least)[instance.modes.job] <= best.value - ascent.value
    kept[instance.locate(best.plan.modes)] = True
    return None if kept.all() else instance.with_modes(instance.modes.take(kept))


def _nearby(instance: Instance, plan: Plan, radius: float, seed: int) -> Instance:
    rng, choices = np.random.default_rng(seed), instance.problem.choices
    copies = plan.modes.take(np.repeat(np.arange(instance.n_jobs), _NEIGHBOURS))
    sizes = np.array([len(choice.values) for choice in choices])
    reach = np.ceil(radius * sizes) * [bool(choice.step) for choice in choices]
    step = np.rint(rng.uniform(-reach, reach, copies.setting.shape)).astype(np.int64)
    step[::_NEIGHBOURS] = 0
    modes = at_settings(instance, copies, np.clip(copies.setting + step, 0, sizes - 1))
    return instance.with_modes(modes.take(distinct(modes.job, *modes.setting.T)[0]))


def by_price(state: SearchState, instance: Instance) -> tuple[Instance, np.ndarray]:
    """Each job's modes from the cheapest up, so that a near one is a small change; their prices."""
    modes = instance.modes
    work = state.prices.of_modes(state.merged if instance is state.instance else merged(instance))
    order = np.lexsort((modes.duration, work, instance.mode_cost, modes.job))
    return instance.with_modes(modes.take(order)), work[order]


def temperatures(instance: Instance, plan: Plan) -> tuple[float, float]:
    """The first and the last."""
    terms = instance.coefficients.items()
    changes = [max(c * TERMS[name].typical_change(instance, plan), 1e-9) for name, c in terms]
    return _HOT * sum(changes), _COLD * max(min(changes), sum(changes) / _WIDEST_RANGE)


def random_window(
    rng: np.random.Generator,
    first: int,
    n_jobs: int,
    hot: float,
    cold: float,
    typical: int = WINDOW,
) -> Stretch:
    """A stretch of the places from `first` on. Which heat suits one depends on its queue."""
    width = min(int(rng.integers(typical // 2, 2 * typical)), n_jobs - first)
    low = int(np.clip(rng.integers(first - width // 2, n_jobs - width // 2), first, n_jobs - width))
    heat = 4 ** rng.uniform(-1.2, 0.7)
    return Stretch(
        low=low,
        high=low + width,
        stop=min(low + width + width // 2, n_jobs),
        temperatures=np.geomspace(heat * hot / 2, cold / 2, 5).tolist(),
        moves=2 * width * min(width, 2 * WINDOW),
    )


def still_felt(earlier: Ints, machine: Ints, end: Ints, clock: int) -> Ints:
    """Of the jobs before a window, those that hold a resource or were last on a machine."""
    felt = end[earlier] >= clock
    felt[len(earlier) - 1 - np.unique(machine[earlier[::-1]], return_index=True)[1]] = True
    return earlier[felt]


def sort_by_start(order: Ints, start: Ints) -> None:
    """Jobs on different machines drift apart in the list; moves work best on neighbours."""
    order[:] = order[np.argsort(start[order], kind="stable")]
