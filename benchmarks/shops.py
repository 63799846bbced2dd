"""Public scheduling instances through `schedule`, beside PyJobShop: excess over the best known.

By default it runs a fixed sample of each class. Each instance is scheduled twice, with the time
limit and with the short limit, and PyJobShop has the time limit and as many threads.
"""

import argparse
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.shop_instances import CLASSES, ShopCase
from benchmarks.summary import markdown
from eml.scheduling import schedule
from eml.scheduling.core.kernels.compiled import GENERAL, PLAIN
from eml.scheduling.makespan.compiled import PROJECTS, SHOPS

SAMPLE = (
    *("abz8", "dmu50", "dmu54", "swv10", "ta46js"),
    *("behnke56", "dpp07a", "dpp16a", "mk13"),
    *("j12018_1", "j12033_1", "j12036_1", "j12051_1"),
    *("J10038_1", "J10080_1", "J10092_1", "J100104_1"),
    *("DAFJS10-0.2", "DAFJS20-0.1", "DAFJS30-0.3", "YFJS16-0.3"),
    *("wt100_12", "wt100_62", "8_80_3", "16_200_4"),
)


def measure(kind: str, case: ShopCase, options: argparse.Namespace) -> dict[str, Any]:
    """Excesses are percentages of the best known value."""
    keywords = case.keywords()
    given = keywords if case.path is None else {"jobs": case.path}
    ours = schedule(**given, time_limit=options.time_limit, threads=options.threads)
    values = {"eml": ours.objective, "eml, short": np.nan, "PyJobShop": np.nan, "bound": ours.bound}
    if options.short_limit:
        short = schedule(**given, time_limit=options.short_limit, threads=options.threads)
        values["eml, short"] = short.objective
    if not options.alone and "derive" not in keywords:  # it has no durations that vary by position
        from benchmarks.peers import job_shop

        values["PyJobShop"] = job_shop.solve(kind, keywords, options.time_limit, options.threads)
    excess = {name: round(100 * (value / case.best_known - 1), 2) for name, value in values.items()}
    return {"best known": case.best_known, **excess, "seconds": round(ours.seconds, 1)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks shops", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, required=True, help="the folder of public data")
    add("--classes", nargs="+", choices=list(CLASSES), default=list(CLASSES))
    add("--only", metavar="REGEX", help="the instances whose names match, in place of the sample")
    add("--time-limit", type=float, default=10.0, metavar="SECONDS")
    add("--short-limit", type=float, default=1.0, metavar="SECONDS", help="0 leaves that run out")
    add("--threads", type=int, default=2)
    add("--alone", action="store_true", help="leave PyJobShop out")
    options = parser.parse_args()
    cases = [
        (name, case)
        for name in options.classes
        for case in CLASSES[name](options.data / "shops" / name)
        if (case.name in SAMPLE if options.only is None else re.search(options.only, case.name))
    ]
    if not cases:
        parser.error("No instance is selected. Loosen --only or --classes.")
    for kernels in (SHOPS, PROJECTS, PLAIN, GENERAL):  # loading and imports are off the clock
        kernels.wait()
    schedule(**cases[0][1].keywords(), time_limit=0.2)
    rows = []
    for name, case in cases:
        rows.append({"class": name, "instance": case.name, **measure(name, case, options)})
        print(*rows[-1].values(), file=sys.stderr, flush=True)
    runs = pd.DataFrame(rows)
    by_class = runs.drop(columns=["instance", "best known"]).groupby("class", sort=False)
    means = by_class.agg(lambda column: column.mean(skipna=False)).round(2)
    print(markdown(runs), markdown(means.assign(instances=by_class.size()).reset_index()), sep="\n")


if __name__ == "__main__":
    main()
