"""A chip: its cores, which are neighbours, and one model a core."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from eml.errors import EmlError
from eml.files.columns import find_column, label_text, numbers, require_column
from eml.files.model import SavedModel, save_model
from eml.files.outputs import csv_text, write_files
from eml.files.tables import Source, read_table
from eml.predictors.arrays import Floats, Ints
from eml.thermal.models import CoreModel

MAX_CORES = 20_000
_SEPARATORS = ";|,\n\t "
_TEXT = "core", "model", "neighbours", "neighbors"


class Layout:
    """Cores by name, each with its neighbours. `places` are (x, y) for the heat map, if known."""

    def __init__(self, neighbours: Mapping[Any, Iterable[Any]], places: Floats | None = None):
        self.cores, self.places = list(neighbours), places
        if not 0 < len(self.cores) <= MAX_CORES:
            raise EmlError(f"A platform has from 1 to {MAX_CORES:,} cores, not {len(self):,}.")
        self.position = {label_text(core): c for c, core in enumerate(self.cores)}
        self.neighbours = [
            self._neighbours_in(row, listed) for row, listed in enumerate(neighbours.values())
        ]

    def __len__(self) -> int:
        return len(self.cores)

    @classmethod
    def grid(cls, rows: int, columns: int) -> "Layout":
        """A rectangle of cores, numbered row by row. Neighbours share a side."""
        places = [(x, y) for y in range(rows) for x in range(columns)]
        core = {place: c for c, place in enumerate(places)}
        sides = (0, -1), (-1, 0), (1, 0), (0, 1)
        around = ([core.get((x + dx, y + dy)) for dx, dy in sides] for x, y in places)
        neighbours = {c: [d for d in near if d is not None] for c, near in enumerate(around)}
        return cls(neighbours, np.array(places, float))

    @classmethod
    def read(cls, source: Source) -> "Layout":
        """From a table with `core` and `neighbours`, and optionally `x` and `y`."""
        table = read_table(source, text=_TEXT)
        cores = names_in(table, "core", "The cores table")
        column = find_column(table, "neighbors") or "neighbours"
        cells = table[require_column(table, column, "The cores table")]
        known = set(map(label_text, cores))
        listed = (_listed_cores(cell, known) for cell in cells)
        placed = find_column(table, "x") and find_column(table, "y")
        places = np.column_stack([numbers(table, "x"), numbers(table, "y")]) if placed else None
        return cls(dict(zip(cores, listed, strict=True)), places)

    @cached_property
    def adjacency(self) -> sparse.csr_array:
        """Row c has a 1 for each neighbour of core c."""
        starts = np.cumsum([0, *map(len, self.neighbours)])
        listed = np.array([d for near in self.neighbours for d in near], np.int64)
        return sparse.csr_array((np.ones(len(listed)), listed, starts), (len(self), len(self)))

    @cached_property
    def degree(self) -> Ints:
        return np.diff(self.adjacency.indptr).astype(np.int64)

    def inputs(self, mean: Floats, least: Floats) -> Floats:
        """Each core's four inputs, (batch, cores, 4), from its own mean and least CPI.

        The other cores are those that are neither the core nor its neighbours. Where there are no
        neighbours, or no others, the mean over all cores stands in.
        """
        degree = self.degree
        others, total = len(self) - 1 - degree, mean.sum(axis=1, keepdims=True)
        near = (self.adjacency @ mean.T).T
        neighbour = np.where(degree > 0, near / np.maximum(degree, 1), total / len(self))
        other = np.where(
            others > 0, (total - mean - near) / np.maximum(others, 1), total / len(self)
        )
        return np.stack([mean, least, neighbour, other], axis=2)

    def find(self, names: pd.Series, owner: str) -> Ints:
        """The positions of a column of cores."""
        positions = names.map(label_text).map(self.position)
        if positions.isna().any():
            row = positions.isna().argmax()
            raise EmlError(
                f"Row {row + 1} of {owner} has the core {label_text(names.iloc[row])!r}, "
                "which the platform lacks. Correct it."
            )
        return positions.to_numpy(np.int64)

    def table(self) -> pd.DataFrame:
        names = [label_text(core) for core in self.cores]
        separator = "; " if set(_SEPARATORS) & set("".join(names)) else " "
        listed = [separator.join(names[d] for d in near) for near in self.neighbours]
        table = pd.DataFrame({"core": self.cores, "neighbours": listed})
        if self.places is not None:
            table[["x", "y"]] = self.places
        return table

    def _neighbours_in(self, row: int, listed: Iterable[Any]) -> list[int]:
        found = set()
        for name in map(label_text, listed):
            place = f"Row {row + 1} of the cores (core {self.cores[row]})"
            if name not in self.position:
                raise EmlError(
                    f"{place} has the neighbour {name!r}, which is no core. Correct it, or add it."
                )
            if self.position[name] == row:
                raise EmlError(f"{place} has itself as a neighbour. Take it out of the list.")
            found.add(self.position[name])
        return sorted(found)


class Platform:
    """A layout with a model for each core, or one for all: anything that `eml.read` takes."""

    def __init__(self, layout: Layout | Mapping[Any, Iterable[Any]], models: Any) -> None:
        self.layout = layout if isinstance(layout, Layout) else Layout(layout)
        listed = models if isinstance(models, list | tuple) else [models] * len(self.layout)
        if len(listed) != len(self.layout):
            raise EmlError(f"There are {len(self.layout)} cores but {len(listed)} models.")
        self.models = self._read(listed)

    def __len__(self) -> int:
        return len(self.layout)

    def __repr__(self) -> str:
        return f"<Platform: {len(self)} cores, {len(set(self.models))} models>"

    @cached_property
    def cores_by_model(self) -> dict[CoreModel, Ints]:
        cores: dict[CoreModel, list[int]] = {}
        for core, model in enumerate(self.models):
            cores.setdefault(model, []).append(core)
        return {model: np.array(own) for model, own in cores.items()}

    @classmethod
    def read(cls, folder: str | PathLike[str]) -> "Platform":
        """From a folder with cores.csv (`core`, `model`, `neighbours`) and the model files."""
        listing = Path(folder) if Path(folder).is_file() else Path(folder, "cores.csv")
        if not listing.is_file():
            raise EmlError(
                f"There is no {listing}. A platform is a folder with cores.csv "
                "(core, model, neighbours) and the model files."
            )
        table = read_table(listing, text=_TEXT)
        layout, files = Layout.read(table), table[require_column(table, "model", str(listing))]
        if files.isna().any():
            row = files.isna().argmax() + 1
            raise EmlError(f"Row {row} of {listing} names no model file. Fill it in.")
        # Parsed as Windows does, a path may have slashes of either kind.
        paths = (PureWindowsPath(label_text(name)).as_posix() for name in files)
        return cls(layout, [listing.parent / path for path in paths])

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a folder that `Platform.read` and `eml dispatch` take."""
        names = {model: f"model_{i}.eml" for i, model in enumerate(self.cores_by_model)}
        contents: dict[str, str | bytes] = {}
        with TemporaryDirectory() as drafts:
            for model, name in names.items():
                save_model(Path(drafts, name), SavedModel("core", {"efficiency": model.predictor}))
                contents[name] = Path(drafts, name).read_bytes()
        table = self.layout.table()
        table.insert(1, "model", [names[model] for model in self.models])
        write_files(folder, contents | {"cores.csv": csv_text(table)})

    def _read(self, models: Sequence[Any]) -> list[CoreModel]:
        keys = [model if isinstance(model, str | PathLike) else id(model) for model in models]
        known: dict[Any, CoreModel] = {}
        for row, (key, model) in enumerate(zip(keys, models, strict=True)):
            if key in known:
                continue
            try:
                known[key] = CoreModel.of(model)
            except EmlError as error:
                file = "" if isinstance(key, int) else f", {Path(key).name}"
                place = f"Row {row + 1} of the cores (core {self.layout.cores[row]}{file})"
                raise type(error)(f"{place}: {error}") from None
        return [known[key] for key in keys]


def names_in(table: pd.DataFrame, name: str, owner: str) -> list[Any]:
    """A column of identifiers, each present and different."""
    column = table[require_column(table, name, owner)]
    if column.isna().any():
        raise EmlError(f"Row {column.isna().argmax() + 1} has no {name}. Give it a name.")
    if (repeated := column.map(label_text).duplicated()).any():
        row = repeated.argmax()
        raise EmlError(f"Row {row + 1} repeats {name} {column.iloc[row]}. Give each its own name.")
    return column.tolist()


def _listed_cores(cell: Any, known: set[str]) -> Iterable[Any]:
    if isinstance(cell, list | tuple | np.ndarray):
        return cell
    return [] if pd.isna(cell) else _split(label_text(cell), known, _SEPARATORS)


def _split(text: str, known: set[str], separators: str) -> list[str]:
    """Text is parted only while it names no core, so that a name may have spaces or commas."""
    if text in known:
        return [text]
    if not separators:
        return [bare] if (bare := text.strip("[]'\"")) else []
    parts = (part.strip() for part in text.split(separators[0]))
    return [name for part in parts for name in _split(part, known, separators[1:])]
