"""Each policy's regret on real logs.

The logs are from the Parallel Workloads Archive (Feitelson, Tsafrir and Krakov 2014): KTH SP2 by
L. Malinowsky, and LLNL Atlas by M. Jette. On 8 machines, both keep a queue.
"""

import argparse
from pathlib import Path

from benchmarks.summary import markdown
from eml.files.outputs import write_files
from eml.report.replay import readable, replay_files
from eml.scheduling import replay

LOGS = {"kth": "KTH-SP2-1996.swf", "atlas": "LLNL-Atlas-2006-2.1-cln.swf.gz"}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks replay", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of public data")
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    parser.add_argument("--machines", type=int, default=8)
    parser.add_argument("--windows", type=int, default=200)
    parser.add_argument("--execution", choices=["first-free", "pinned"], default="first-free")
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks/replay"))
    options = parser.parse_args()
    for name in options.logs:
        log = options.data / "jobs" / LOGS[name]
        result = replay(log, options.machines, windows=options.windows, execution=options.execution)
        write_files(options.out / name, replay_files(result))
        print(f"## {name}\n\n{markdown(readable(result))}")
        print(f"{result}; oracle's gap {result.oracle_gap:.2%}; {result.seconds:.0f} s\n")


if __name__ == "__main__":
    main()
