"""Weighted tardiness and unrelated machines, against the best known values of public instances."""

from pathlib import Path

import pandas as pd

from benchmarks.scheduling.cases import unrelated, weighted_tardiness
from eml.scheduling import schedule

TARDINESS = (16, 41, 66, 91, 116)  # of the 125 instances with 100 jobs
UNRELATED = ("8_100_3.csv", "12_80_4.csv", "16_200_4.csv", "20_200_3.csv")


def excess(data: Path, seeds: list[int], seconds: float = 10.0) -> pd.DataFrame:
    tardy = pd.read_csv(data / "shops/tardiness/best_known.csv", index_col=["set", "index"])
    unlike = pd.read_csv(data / "shops/unrelated/best_known.csv", index_col="file")
    cases = [
        (f"wt100 {k}", weighted_tardiness(data, k), tardy.loc[("wt100", k), "best_known"])
        for k in TARDINESS
    ]
    cases += [
        (name, unrelated(data, name), unlike.loc[name, "published_value"]) for name in UNRELATED
    ]
    rows = []
    for name, problem, known in cases:
        for seed in seeds:
            result = schedule(**problem, time_limit=seconds, threads=2, seed=seed)
            above = f"{result.objective / known - 1:.3%}"
            rows.append(
                (name, seed, known, result.objective, above, f"{result.gap:.2%}", result.seconds)
            )
    return pd.DataFrame(
        rows, columns=["instance", "seed", "known", "eml", "excess", "gap", "seconds"]
    )
