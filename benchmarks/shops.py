"""Public scheduling instances through `schedule`, beside PyJobShop: excess over the best known.

By default it runs a fixed sample of each class. `eml_short` has a tenth of the time limit.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import Family, Instance, Limits, Outcome, data_folder
from benchmarks.peers import peer
from benchmarks.shop_instances import CLASSES, ShopCase
from benchmarks.shop_statement import ShopStatement
from eml.scheduling import schedule

SAMPLE = (
    *("abz8", "dmu50", "dmu54", "swv10", "ta46js"),
    *("behnke56", "dpp07a", "dpp16a", "mk13"),
    *("j12018_1", "j12033_1", "j12036_1", "j12051_1"),
    *("J10038_1", "J10080_1", "J10092_1", "J100104_1"),
    *("DAFJS10-0.2", "DAFJS20-0.1", "DAFJS30-0.3", "YFJS16-0.3"),
    *("wt100_12", "wt100_62", "8_80_3", "16_200_4"),
)


@dataclass(frozen=True)
class Shop:
    kind: str  # a key of CLASSES
    keywords: dict[str, Any]  # of `schedule`: the tables, the resources and the objective

    def statement(self) -> ShopStatement:
        return ShopStatement(**self.keywords)


def _shop(kind: str, case: ShopCase) -> Shop:
    return Shop(kind, case.keywords())


def with_schedule(problem: Shop, limits: Limits, share: float = 1.0) -> Outcome:
    plan = schedule(**problem.keywords, time_limit=share * limits.seconds, threads=limits.threads)
    return Outcome(plan.status == "optimal", plan.objective, plan.bound)


def instances(seeds: Sequence[int], data: Path | None) -> list[Instance]:
    folder = data_folder(data, "shops")
    return [
        Instance(case.name, kind, partial(_shop, kind, case), best_known=case.best_known)
        for kind, cases in CLASSES.items()
        if (folder / kind).is_dir()
        for case in cases(folder / kind)
    ]


def load_kernels() -> None:
    from eml.scheduling.core.kernels.compiled import GENERAL, PLAIN, TABULATED
    from eml.scheduling.makespan.compiled import PROJECTS, SHOPS

    for kernels in SHOPS, PROJECTS, PLAIN, GENERAL, TABULATED:
        kernels.wait()


FAMILY = Family(
    instances,
    {
        "eml": with_schedule,
        "eml_short": partial(with_schedule, share=0.1),
        "pyjobshop": peer("job_shop"),
    },
    warm_up=load_kernels,
    source=(
        "JSPLIB and FJSPLIB (CC BY-SA 4.0); PSPLIB (Kolisch and Sprecher 1997); MMLIB (Van "
        "Peteghem and Vanhoucke 2014); shops with learning (arXiv 2403.16766); tardiness from "
        "OR-Library (Beasley 1990); weighted completion on unrelated machines."
    ),
    download=(
        "on github.com, ScheduleOpt/benchmarks, ScheduleOpt/optalcp-benchmarks, "
        "PyJobShop/Experiments, kennedy94/FJS and Luckydragon96/UPMSP-TWCT-Instances, and "
        "OR-Library; under shops/ as docs/benchmarks.md says"
    ),
    usual=f"^({'|'.join(map(re.escape, SAMPLE))})$",
)
