"""Tanh networks in a plain HiGHS model: the default tolerance, against chords at 1e-4.

    python -m benchmarks.chords [SECONDS]

Each is maximised under one equation on its inputs. Errors are shares of the output's spread. The
data is generated.
"""

import sys
import time
from typing import Any

import highspy
import numpy as np
import pandas as pd

import eml
from benchmarks.smooth_networks import train
from benchmarks.summary import markdown

SHAPES = [  # data, inputs, hidden layers
    ("waves", 2, (30, 30)),
    ("waves", 3, (30, 30)),
    ("ridges", 4, (10,)),
    ("ridges", 5, (30,)),
    ("waves", 4, (30, 30)),
    ("ridges", 4, (30, 30)),
]


def solved(shape: tuple, share: float | None, seconds: float) -> dict[str, Any]:
    source, inputs, layers = shape
    model = train(source, inputs, "tanh", layers, 0)
    spread = np.ptp(model.predict(np.random.default_rng(0).uniform(-1, 1, (512, inputs))))
    options: dict[str, Any] = (
        {"encoding": "piecewise", "tolerance": share * spread} if share else {}
    )
    host, start = highspy.Highs(), time.perf_counter()
    host.silent()
    host.setOptionValue("time_limit", seconds)
    x = host.addVariables(inputs, lb=-1, ub=1)
    embedding = eml.embed(host, model, x, **options)
    host.addConstr(x.sum() == -0.23)
    host.maximize(embedding.outputs[0])
    has_point = host.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible
    is_optimal = host.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return {
        "network": "-".join(map(str, (source, inputs, *layers))),
        "tolerance": share or "default",
        "variables": embedding.summary().variables,
        "error bound": f"{embedding.error_bound / spread:.1e}",
        "error": f"{embedding.check().error / spread:.1e}" if has_point else "",
        "status": "optimal" if is_optimal else "feasible" if has_point else "no point",
        "seconds": round(time.perf_counter() - start, 1),
    }


if __name__ == "__main__":
    limit = float(sys.argv[1]) if sys.argv[1:] else 10.0
    rows = [solved(shape, share, limit) for shape in SHAPES for share in (None, 1e-4)]
    print(markdown(pd.DataFrame(rows).astype(str)))
