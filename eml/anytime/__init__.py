"""What every search that can be stopped at any time needs. It knows no model and no job."""

from eml.anytime.budget import Budget, checked_gap, cores
from eml.anytime.cooling import CoolingStep, cooling
from eml.anytime.frontier import Frontier
from eml.anytime.incumbent import Incumbent, Status
from eml.anytime.kernels import Kernels
from eml.anytime.linear import LinearProgram, LinearSolution, highs_solution, run_highs
from eml.anytime.threads import aside, in_time, one_blas_thread, run_all

__all__ = [
    "Budget",
    "CoolingStep",
    "Frontier",
    "Incumbent",
    "Kernels",
    "LinearProgram",
    "LinearSolution",
    "Status",
    "aside",
    "checked_gap",
    "cooling",
    "cores",
    "highs_solution",
    "in_time",
    "one_blas_thread",
    "run_all",
    "run_highs",
]
