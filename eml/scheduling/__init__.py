"""Schedule jobs with a learned model of their durations inside the optimisation."""

from eml.scheduling.api import build_problem, schedule
from eml.scheduling.options import Range
from eml.scheduling.problem import Problem
from eml.scheduling.result import Schedule
from eml.scheduling.solving import solve
from eml.scheduling.validate import violations

__all__ = ["Problem", "Range", "Schedule", "build_problem", "schedule", "solve", "violations"]
