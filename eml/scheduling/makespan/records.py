"""The best schedule of one walk."""

from typing import NamedTuple

import numpy as np

from eml.predictors.arrays import Ints
from eml.scheduling.objectives import NEVER


class Record(NamedTuple):
    makespan: Ints  # one number; NEVER until there is a schedule that keeps the rules
    mode: Ints
    end: Ints


def no_record(n_jobs: int) -> Record:
    return Record(
        makespan=np.full(1, NEVER), mode=np.zeros(n_jobs, np.int64), end=np.zeros(n_jobs, np.int64)
    )


def note(record: Record, makespan: int, mode: Ints, end: Ints) -> None:
    if makespan < record.makespan[0]:
        record.makespan[0] = makespan
        for job in range(len(mode)):
            record.mode[job], record.end[job] = mode[job], end[job]
