"""The machines, sorted into kinds whose members are wholly interchangeable."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.columns import label_text
from eml.predictors.arrays import Floats, Ints

AT_ONCE = "jobs at once"  # a capacity of which every job takes 1


@dataclass(frozen=True, eq=False)
class Machines:
    """Each runs one job at a time, or with a `capacity` as many as fit in its own."""

    names: tuple[Any, ...]
    kind: Ints  # (machines,), a row of `attributes`
    attributes: pd.DataFrame  # what the machine sets in a job's row
    capacity: Mapping[str, Floats] = field(default_factory=dict)  # by kind
    room: Mapping[str, Floats] = field(default_factory=dict)  # by kind: the most one job may need
    labels: Mapping[str, Any] = field(default_factory=dict)  # by kind: a job's own must equal it

    @cached_property
    def first(self) -> Ints:
        """A machine of each kind."""
        return np.unique(self.kind, return_index=True)[1]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            text = label_text(name).strip()
            # Rows with one name are told apart as name#1, name#2. The bare name means any of them.
            for key in {text, text.partition("#")[0], text.lstrip("0") or text}:
                positions.setdefault(key, []).append(position)
        exact = {label_text(name).strip(): [position] for position, name in enumerate(self.names)}
        folded = {key.casefold(): found for key, found in positions.items()}
        return folded | positions | exact

    def find(self, name: Any) -> list[int]:
        """The machines that go by this name, in any letter case."""
        text = label_text(name).strip()
        keys = (text, text.casefold(), text.lstrip("0"))
        return next((self._positions[key] for key in keys if key in self._positions), [])

    def named(self, name: Any, owner: str) -> list[int]:
        """As `find`, but a name that is not known is an error that begins with `owner`."""
        if found := self.find(name):
            return found
        listed = ", ".join(map(str, self.names[:12])) + (", …" if len(self.names) > 12 else "")
        raise EmlError(
            f"{owner} names the machine {label_text(name)!r}, which is not among the machines "
            f"({listed}). Correct it, or add it to --machines."
        )

    def split(self, label: Ints) -> "Machines":
        """The same machines, of one kind only where their labels agree too."""
        kind = pd.factorize(self.kind * (int(label.max()) + 1) + label)[0]
        if kind.max() == self.kind.max():
            return self
        parent = self.kind[np.unique(kind, return_index=True)[1]]
        return replace(
            self,
            kind=kind,
            attributes=self.attributes.iloc[parent].reset_index(drop=True),
            capacity={name: values[parent] for name, values in self.capacity.items()},
            room={name: values[parent] for name, values in self.room.items()},
            labels={name: values[parent] for name, values in self.labels.items()},
        )
