"""`replay`: a log on its own pool, or in windows on identical machines."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

from eml.errors import EmlError
from eml.files.tables import Source
from eml.scheduling.pool.replay import PoolReplay, replay_on_pool
from eml.scheduling.uncertain.policies import Execution
from eml.scheduling.uncertain.replay import Replay
from eml.scheduling.uncertain.replay import replay as replay_in_windows


@overload
def replay(log: Source, machines: int, **settings: Any) -> Replay: ...
@overload
def replay(log: Source, *, capacity: Mapping[str, float], **settings: Any) -> PoolReplay: ...
def replay(  # type: ignore[misc]
    log: Source,
    machines: int | None = None,
    *,
    capacity: Mapping[str, float] | None = None,
    target: str | None = None,
    unit: str | None = None,
    last: float | None = None,
    features: Sequence[str] | None = None,
    window: int | None = None,
    windows: int | None = None,
    execution: Execution | None = None,
    threads: int | None = None,
    seed: int = 0,
    progress: Callable[[str], object] = lambda text: None,
) -> Replay | PoolReplay:
    """Run a log's jobs again under several policies, none of which knows the future.

    With `capacity`, such as {"processors": 100}, the whole log runs on that pool, under eml's
    dispatcher, first come first served and EASY backfilling.
    unit: of times that are plain numbers, where their columns' names do not tell.
    last: replay only this share of the log; the jobs before it start the forecasts.

    With `machines`, windows of the log's last 40% are planned by each policy for uncertain
    runtimes, and scored against an oracle that knows them.
    window: the jobs that are planned together; four a machine, and at least 32, by default.
    windows: the most windows to report, spread evenly. A third as many earlier ones tune λ.
    execution: whether a job takes the first free machine in its turn, or is "pinned" to its own.
    """
    shared: dict[str, Any] = {"target": target, "threads": threads, "seed": seed}
    on_pool = _given(unit=unit, last=last)
    in_windows = _given(features=features, window=window, windows=windows, execution=execution)
    if capacity is not None:
        for name in _given(machines=machines) | in_windows:
            raise EmlError(f"--{name} is for a replay in windows. Leave it out, or --capacity.")
        return replay_on_pool(log, capacity, progress=progress, **shared, **on_pool)
    if machines is None:
        raise EmlError(
            "Give the size of the pool, such as --capacity processors=100. Or give --machines N, "
            "to compare plans for windows of jobs that hold one machine each."
        )
    for name in on_pool:
        raise EmlError(f"--{name} is for a replay on a pool. Leave it out, or give --capacity.")
    return replay_in_windows(log, machines, progress=progress, **shared, **in_windows)


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}
