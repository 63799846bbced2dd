"""`python -m eml.cli.precompile` compiles every search now, so that no later run has to."""

import subprocess
from concurrent.futures import ThreadPoolExecutor

from eml.anytime import cores
from eml.anytime.kernels import compile_command

KERNELS = (  # the slowest first
    "eml.solver.partition:KERNELS",
    "eml.scheduling.core.kernels.compiled:GENERAL",
    "eml.scheduling.core.kernels.compiled:TABULATED",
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


def precompile() -> None:
    """Each set of kernels in a process of its own, since numba compiles on one thread."""
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(subprocess.check_call, map(compile_command, KERNELS)))


if __name__ == "__main__":
    precompile()
