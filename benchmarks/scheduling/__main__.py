import argparse
from pathlib import Path

from benchmarks.scheduling import busy, command, lotaru, spark
from benchmarks.summary import markdown

PARTS = {
    "proofs": spark.proofs,
    "gaps": spark.gaps,
    "omlt": spark.against_omlt,
    "lotaru": lotaru.against_blind,
    "busy": busy.against_plain,
    "command": command.timings,
}

parser = argparse.ArgumentParser("python -m benchmarks scheduling")
parser.add_argument("parts", nargs="+", choices=PARTS)
parser.add_argument("--data", type=Path, required=True, help="the folder of public data")
parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
options = parser.parse_args()
for part in options.parts:
    print(markdown(PARTS[part](options.data, options.seeds).round(2)), end="\n\n", flush=True)
