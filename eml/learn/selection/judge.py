"""Held-out errors of subsets, each computed once, on whatever backend joblib has."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import ThreadingBackend, get_active_backend

from eml.learn.selection import spark
from eml.learn.selection.folds import Candidates
from eml.learn.selection.models import Booster, Model, Subset
from eml.predictors.arrays import Floats

Compute = Callable[[list[Subset]], list[float]]
Gains = Callable[[Subset], Floats]
Progress = Callable[[str], None]


class SubsetJudge:
    """Remembers the error of every subset that it was asked about.

    `gains`, which only the default model has, tell how much it owes to each feature of a subset.
    """

    def __init__(self, compute: Compute, progress: Progress, gains: Gains | None) -> None:
        self._compute, self._progress, self.gains = compute, progress, gains
        self._known: dict[Subset, float] = {}
        self.asked: set[Subset] = set()

    def errors(self, subsets: Iterable[Subset]) -> list[float]:
        subsets = list(subsets)
        self.asked.update(subsets)
        if new := [subset for subset in dict.fromkeys(subsets) if subset not in self._known]:
            self._progress(f"{len(new[0])} features, {len(self._known):,} subsets tried")
            errors = (math.inf if math.isnan(error) else error for error in self._compute(new))
            self._known.update(zip(new, errors, strict=True))
        return [self._known[subset] for subset in subsets]

    def error(self, subset: Subset) -> float:
        return self.errors([subset])[0]

    def best(self, subsets: Iterable[Subset]) -> Subset:
        """The first of those with the least error."""
        subsets = list(subsets)
        errors = self.errors(subsets)
        return subsets[errors.index(min(errors))]


@contextmanager
def judging(
    examples: Candidates, model: Model, n_jobs: int | None, progress: Progress | None
) -> Iterator[SubsetJudge]:
    """Prepare the folds, and keep them and the workers ready for a whole search."""
    folds = [model.prepare(fold) for fold in examples.folds()]
    prefer, gains = None, None
    if isinstance(model, Booster):  # its kernel releases the GIL
        prefer, gains = "threads", partial(model.gains, folds)
    workers = (
        _on_threads if isinstance(get_active_backend(prefer)[0], ThreadingBackend) else _on_joblib
    )
    with workers(model, folds, n_jobs) as compute:
        yield SubsetJudge(compute, progress or (lambda text: None), gains)


@contextmanager
def _on_joblib(model: Model, folds: list[Any], n_jobs: int | None) -> Iterator[Compute]:
    """One task for each worker in each round, since a cluster's tasks are slow to start."""
    local = nullcontext(SimpleNamespace(value=folds))
    with spark.broadcast(folds) if spark.is_in_use() else local as shared:
        workers = effective_n_jobs(n_jobs)
        with Parallel(n_jobs, batch_size=1) as parallel:

            def compute(subsets: list[Subset]) -> list[float]:
                size = math.ceil(len(subsets) / workers)
                batches = (subsets[first : first + size] for first in range(0, len(subsets), size))
                done = parallel(delayed(_errors)(model, shared, batch) for batch in batches)
                return [error for batch in done for error in batch]

            yield compute


@contextmanager
def _on_threads(model: Model, folds: list[Any], n_jobs: int | None) -> Iterator[Compute]:
    """joblib's own threads are polled every 10 ms, which is longer than many rounds take."""
    with ThreadPoolExecutor(effective_n_jobs(n_jobs)) as pool:
        yield lambda subsets: list(pool.map(partial(model.error, folds), subsets))


def _errors(model: Model, folds: Any, subsets: list[Subset]) -> list[float]:
    return [model.error(folds.value, subset) for subset in subsets]
