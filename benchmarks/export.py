"""Write instances as MPS files, with their best known values, for testing MILP solvers."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import Instance
from benchmarks.statement import add_with_eml, build, statement_of
from eml.files.outputs import csv_text, write_file


def export(instances: Sequence[Instance], runs: pd.DataFrame, out: Path) -> None:
    """One `NAME.mps` an instance, and `optima.csv`. `runs` has one run of each."""
    senses = []
    for instance in instances:
        stated = statement_of(instance.build())
        senses.append("max" if stated.maximise else "min")
        with TemporaryDirectory() as folder:
            draft = Path(folder, "draft.mps")
            build(stated, add_with_eml).writeModel(str(draft))
            write_file(out / f"{instance.name}.mps", draft.read_bytes())
    better = np.fmin(runs["value"], runs["best_known"])
    optima = runs.assign(
        sense=senses, best=runs["value"].where(runs["proven"], better), published=runs["best_known"]
    )
    columns = ["instance", "sense", "best", "proven", "bound", "published", "verdict"]
    write_file(out / "optima.csv", csv_text(optima[columns]))
