import argparse
from pathlib import Path

from benchmarks.scheduling import ablation, busy, command, known, lotaru, sizes, spark
from benchmarks.summary import markdown

PARTS = {
    "proofs": spark.proofs,
    "gaps": spark.gaps,
    "omlt": spark.against_omlt,
    "lotaru": lotaru.against_blind,
    "busy": busy.against_plain,
    "command": command.timings,
    "known": known.excess,
    "sizes": sizes.with_every_rule,
    "ablation": ablation.each_left_out,
}

parser = argparse.ArgumentParser("python -m benchmarks scheduling")
parser.add_argument("parts", nargs="+", choices=PARTS)
parser.add_argument("--data", type=Path, required=True, help="the folder of public data")
parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
parser.add_argument("--seconds", type=float, help="the time limit of known, sizes and ablation")
parser.add_argument("--cases", help="for ablation: a pattern that the cases' names must hold")
parser.add_argument("--algorithms", help="for ablation: the same for the algorithms left out")
options = parser.parse_args()
given = {name: getattr(options, name) for name in ("seconds", "cases", "algorithms")}
given = {name: value for name, value in given.items() if value is not None}
for part in options.parts:
    print(
        markdown(PARTS[part](options.data, options.seeds, **given).round(2)), end="\n\n", flush=True
    )
