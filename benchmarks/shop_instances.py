"""The public scheduling instances, each with its best known value."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eml.scheduling.reading.instances import instance_keywords


class ShopCase(NamedTuple):
    name: str
    best_known: float
    keywords: Callable[[], dict[str, Any]]  # of `schedule`


class LearningCurve:
    """The published rule: an operation is quicker the more its machine has done before it."""

    feature_names_in_ = np.array(["base", "position"], object)

    def __init__(self, alpha: float) -> None:
        self.alpha = alpha

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return np.floor(100 * rows["base"] * rows["position"] ** self.alpha + 0.5).to_numpy()


def _files(folder: Path) -> Iterator[ShopCase]:
    for row in pd.read_csv(folder / "best_known.csv").to_dict("records"):
        path = folder / (row["file"] if "file" in row else f"{row['instance']}.txt")
        name = row.get("instance", path.stem)
        yield ShopCase(name, row["upper"], partial(instance_keywords, path))


def _learning_shop(path: Path, alpha: float) -> dict[str, Any]:
    lines = [list(map(int, line.split())) for line in path.read_text().strip().splitlines()[1:]]
    count, n_arcs, _ = lines[0]
    arcs, options = lines[1 : 1 + n_arcs], lines[1 + n_arcs :]
    after = [";".join(f"O{a}" for a, b in arcs if b == job) for job in range(count)]
    rows = [
        (f"O{job}", f"M{machine}", base)
        for job, line in enumerate(options)
        for machine, base in zip(line[1::2], line[2::2], strict=True)
    ]
    return {
        "jobs": pd.DataFrame({"job": [f"O{job}" for job in range(count)], "after": after}),
        "modes": pd.DataFrame(rows, columns=["job", "machine", "base"]),
        "model": LearningCurve(alpha),
        "derive": {"position": "position"},
        "objective": "makespan",
    }


def _learning_shops(folder: Path) -> Iterator[ShopCase]:
    for row in pd.read_csv(folder / "best_known.csv").itertuples():
        best = min(row.best_of_metaheuristics, row.cpo_value)
        name = f"{Path(row.file).stem}{row.alpha}"
        yield ShopCase(name, best, partial(_learning_shop, folder / row.file, row.alpha))


def _one_machine(path: Path, index: int) -> dict[str, Any]:
    count = int(path.stem[2:])
    duration, weight, due = np.array(path.read_text().split(), int).reshape(-1, 3, count)[index - 1]
    jobs = pd.DataFrame({"job": range(count), "duration": duration, "weight": weight, "due": due})
    return {"jobs": jobs, "machines": 1, "objective": "tardiness"}


def _tardiness(folder: Path) -> Iterator[ShopCase]:
    for name, index, best in pd.read_csv(folder / "best_known.csv").to_numpy():
        if best:  # an excess over 0 has no size
            keywords = partial(_one_machine, folder / f"{name}.txt", index)
            yield ShopCase(f"{name}_{index}", best, keywords)


def _parallel_machines(path: Path) -> dict[str, Any]:
    table = pd.read_csv(path)
    modes = table.drop(columns="weight").melt("job", var_name="machine", value_name="duration")
    return {"jobs": table[["job", "weight"]], "modes": modes, "objective": "flow"}


def _unrelated(folder: Path) -> Iterator[ShopCase]:
    for row in pd.read_csv(folder / "best_known.csv").itertuples():
        keywords = partial(_parallel_machines, folder / row.file)
        yield ShopCase(Path(row.file).stem, row.published_value, keywords)


CLASSES: dict[str, Callable[[Path], Iterator[ShopCase]]] = {
    "job_shop": _files,
    "flexible_shop": _files,
    "project": _files,
    "multi_mode": _files,
    "learning_shop": _learning_shops,
    "tardiness": _tardiness,
    "unrelated": _unrelated,
}
