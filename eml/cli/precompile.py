"""`python -m eml.cli.precompile` compiles every search now, so that no later run has to."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from eml.anytime import cores

KERNELS = (  # the slowest first
    "eml.solver.partition:KERNELS",
    "eml.scheduling.core.kernels.compiled:GENERAL",
    "eml.search.networks.diver:KERNELS",
    "eml.search.ensembles.kernels:KERNELS",
    "eml.scheduling.makespan.compiled:SHOPS",
    "eml.scheduling.makespan.compiled:PROJECTS",
    "eml.thermal.annealing:KERNELS",
    "eml.scheduling.core.kernels.compiled:PLAIN",
    "eml.scheduling.uncertain.kernels:KERNELS",
    "eml.scheduling.pool.events:KERNELS",
    "eml.learn.selection.kernels:KERNELS",
    "eml.solver.scanner:KERNELS",
    "eml.search.wide.relaxation:KERNELS",
    "eml.readers.walking:KERNELS",
)
_COMPILE = "import pkgutil, sys; pkgutil.resolve_name(sys.argv[1]).compile()"


def precompile() -> None:
    """Each set of kernels in a process of its own, since numba compiles on one thread."""
    commands = [[sys.executable, "-c", _COMPILE, name] for name in KERNELS]
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(subprocess.check_call, commands))


if __name__ == "__main__":
    precompile()
