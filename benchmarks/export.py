"""Write instances as MPS files, with their optima, for testing MILP solvers."""

from collections.abc import Sequence
from pathlib import Path

import highspy
import pandas as pd

import eml
from benchmarks.harness import GAP, Instance, write_table


def export(instances: Sequence[Instance], time_limit: float, out: Path) -> None:
    """One `NAME.mps` an instance, and `optima.csv` with what the exact search proves."""
    optima = []
    for instance in instances:
        problem = instance.build()
        host = highspy.Highs()
        host.silent()
        inputs = [
            host.addVariable(*ends) for ends in zip(problem.lower, problem.upper, strict=True)
        ]
        output = eml.embed(host, problem.model, inputs).outputs[0]
        host.setObjective(output, highspy.ObjSense.kMaximize)
        draft = out / f".{instance.name}.mps"
        if host.writeModel(str(draft)) == highspy.HighsStatus.kError:
            raise eml.EmlError(f"Could not write to {out}. Choose another folder with --out.")
        draft.replace(out / f"{instance.name}.mps")
        best = eml.optimize(
            problem.model, problem.lower, problem.upper, time_limit=time_limit, gap=GAP
        )
        optima.append((instance.name, best.status, best.value, best.bound))
    columns = ["instance", "status", "value", "bound"]
    write_table(pd.DataFrame(optima, columns=columns), out / "optima.csv")
