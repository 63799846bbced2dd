"""Write instances as MPS files, with their optima, for testing MILP solvers."""

from collections.abc import Sequence
from pathlib import Path

import highspy
import pandas as pd

import eml
from benchmarks.harness import GAP, Instance, Problem
from eml.files.outputs import csv_text, write_file


def export(instances: Sequence[Instance], time_limit: float, out: Path) -> None:
    """One `NAME.mps` an instance, and `optima.csv` with what the exact search proves."""
    optima = []
    for instance in instances:
        problem = instance.build()
        if not isinstance(problem, Problem):
            raise eml.EmlError(
                f"{instance.name} is not one model over a box. Export `networks` or `ensembles`."
            )
        host = highspy.Highs()
        host.silent()
        inputs = [
            host.addVariable(*ends) for ends in zip(problem.lower, problem.upper, strict=True)
        ]
        embedding = eml.embed(host, problem.model, inputs)
        host.setObjective(embedding.outputs[0], highspy.ObjSense.kMaximize)
        embedding.write(out / f"{instance.name}.mps")
        best = eml.optimize(
            problem.model, problem.lower, problem.upper, time_limit=time_limit, gap=GAP
        )
        optima.append((instance.name, best.status, best.value, best.bound))
    columns = ["instance", "status", "value", "bound"]
    write_file(out / "optima.csv", csv_text(pd.DataFrame(optima, columns=columns)))
