"""Write instances as MPS files, with their best known values, for testing MILP solvers."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.harness import Instance
from benchmarks.statement import add_with_eml, build, statement_of
from eml import EmlError
from eml.files.outputs import csv_text, write_file


def export(instances: Sequence[Instance], runs: pd.DataFrame, out: Path) -> None:
    """One `NAME.mps` an instance, and `optima.csv`. `runs` has one run of each.

    An instance that has no MILP is refused once the others are written.
    """
    senses, refusals = {}, []
    for instance in instances:
        try:
            stated = statement_of(instance.build())
            host = build(stated, add_with_eml)
        except EmlError as error:
            refusals.append(f"{instance.name} is not exported. {error}")
            continue
        senses[instance.name] = "max" if stated.maximise else "min"
        with TemporaryDirectory() as folder:
            draft = Path(folder, "draft.mps")
            host.writeModel(str(draft))
            write_file(out / f"{instance.name}.mps", draft.read_bytes())
    better = np.fmin(runs["value"], runs["best_known"])
    optima = runs.assign(
        sense=runs["instance"].map(senses),
        best=runs["value"].where(runs["proven"], better),
        published=runs["best_known"],
    ).dropna(subset="sense")
    columns = ["instance", "sense", "best", "proven", "bound", "published", "verdict"]
    write_file(out / "optima.csv", csv_text(optima[columns]))
    print(f"{len(senses)} of {len(instances)} instances are in {out}, with optima.csv.")
    if refusals:
        raise EmlError("\n".join(refusals))
