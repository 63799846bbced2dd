"""What eml notes about a user's model: where each fragment went, and what they rest on."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from eml.encoders.fragment import Fragment
from eml.predictors.arrays import Floats, Ints

Handle = Any  # whatever identifies one of the host's variables most cheaply


@dataclass(eq=False)
class Placement:
    """Where a fragment went in a host."""

    fragment: Fragment
    columns: list[Handle]  # one for each of the fragment's
    rows: Any  # whatever lets the host find the fragment's constraints again
    outputs: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # the user's to use
    scales: Floats = field(default_factory=lambda: np.zeros(0))  # how far each output varies
    owner: Any = None  # its embedding

    @cached_property
    def inner_columns(self) -> Ints:
        """The fragment's columns that are neither ports nor outputs."""
        own = np.arange(self.fragment.n_ports, len(self.columns))
        return own[~np.isin(own, self.outputs)]

    @property
    def inner(self) -> list[Handle]:
        return [self.columns[j] for j in self.inner_columns.tolist()]

    @property
    def visible(self) -> list[Handle]:
        ports = self.columns[: self.fragment.n_ports]
        return ports + [self.columns[j] for j in self.outputs.tolist()]


class Embedded(list[Any]):
    """A model's embeddings, each with its `placement`, and what else eml notes about the model."""

    def __init__(self) -> None:
        super().__init__()
        self.ranges: dict[Hashable, tuple[float, float]] = {}  # of outputs with wider bounds
        self.held: dict[Hashable, tuple[float, float]] = {}  # the bounds that encodings rest on
        self.tightened: dict[str, float] = {}  # the options that eml has set for good
        self.serial = count()  # for names that never repeat
        self.newest: Placement | None = None  # the last in the host's numbering, if known
        self.known: set[Hashable] = set()  # variables that were seen to be this model's
        self.adopted: Floats | None = None  # a solution that the host does not count as one
        self.start: tuple[list[Handle], list[float]] = [], []  # for a host that keeps none
        self.stems: set[str] = set()  # of the named fragments, past and present
        self.call: Any = None  # the user's own call to a solver, while it runs
        self.is_watched = False  # whether the model has the plugin that sees a solve begin
        self.is_stale = False  # whether `ranges` and `held` are yet to be filled in

    def continue_from(self, original: "Embedded") -> None:
        """Take over what still holds in a copy of the model."""
        self.serial, self.stems = count(next(original.serial)), set(original.stems)
        self.tightened = dict(original.tightened)

    def __getstate__(self) -> dict[str, Any]:
        """A key may be an object's id, which means nothing in a copy."""
        keyed = {"ranges": {}, "held": {}, "known": set(), "is_stale": True, "call": None}
        return vars(self) | keyed | {"serial": next(self.serial)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, serial=count(state["serial"]))
