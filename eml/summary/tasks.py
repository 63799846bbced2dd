"""What the phase models see of a plan."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from eml.predictors.arrays import Floats, Ints
from eml.summary.words import words_of

Order = Literal["time", "file"]
UNLABELLED = -1


@dataclass(frozen=True)
class Tasks:
    words: np.ndarray  # a tuple of words for each task
    unit: Ints
    place: Floats  # the rank of the start within the unit, from 0 to 1
    era: Floats  # likewise within the whole plan
    label: Ints
    weight: Floats  # how much the label counts in training
    surroundings: np.ndarray  # `Surroundings` for each task

    @classmethod
    def of(cls, table: pd.DataFrame, label: Ints) -> "Tasks":
        """From `name`, `unit`, `start` and `surroundings`. An undated task follows the last."""
        unit = pd.factorize(table["unit"])[0]
        start = table["start"].groupby(unit).ffill().groupby(unit).bfill().fillna(0.0)
        grouped = start.groupby(unit)
        place = (grouped.rank() - 0.5) / grouped.transform("size")
        words = table["name"].map({name: words_of(name) for name in set(table["name"])}.get)
        era = (start.rank().to_numpy() - 0.5) / len(start)
        return cls(
            words=words.to_numpy(),
            unit=unit,
            place=place.to_numpy(),
            era=era,
            label=label,
            weight=np.ones(len(table)),
            surroundings=table.get("surroundings", pd.Series(None, table.index, object)).to_numpy(),
        )

    @classmethod
    def named(cls, phases: pd.Index) -> "Tasks":
        """Each phase's own name as an example of it, at no time."""
        tasks = cls.of(
            pd.DataFrame({"name": phases, "unit": 0, "start": 0}),
            np.arange(len(phases)),
        )
        return replace(tasks, place=np.nan * tasks.place, era=np.nan * tasks.era)

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: Any) -> "Tasks":
        return Tasks(*(getattr(self, field.name)[rows] for field in fields(self)))

    def joined(self, other: "Tasks") -> "Tasks":
        """Both sets of tasks, with their units kept apart."""
        parts = (self, replace(other, unit=other.unit + self.unit.max() + 1))
        return Tasks(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(self)))

    def ordered(self, order: Order) -> Ints:
        """All rows, unit by unit."""
        return np.lexsort((self.place, self.unit) if order == "time" else (self.unit,))

    def sequences(self, order: Order) -> list[Ints]:
        rows = self.ordered(order)
        return np.split(rows, np.flatnonzero(np.diff(self.unit[rows])) + 1)

    def examples(self, most: int) -> "Tasks":
        """Labelled tasks. If there are too many: corrections, each phase and new names first."""
        labelled = self[self.label != UNLABELLED]
        if len(labelled) <= most:
            return labelled
        mixed = labelled[np.random.default_rng(0).permutation(len(labelled))]
        table = pd.DataFrame({"label": mixed.label, "words": pd.factorize(mixed.words)[0]})
        repeats = table.groupby(["label", "words"]).cumcount()
        return mixed[np.lexsort((repeats, table.duplicated("label"), -mixed.weight))[:most]]

    def prior(self, phases: int) -> Floats:
        counts = np.bincount(self.label[self.label != UNLABELLED], minlength=phases) + 0.5
        return counts / counts.sum()
