"""Schedule jobs with a learned model of their durations inside the optimisation."""

from eml.scheduling.api import build_problem, schedule
from eml.scheduling.options import Range
from eml.scheduling.problem import Problem
from eml.scheduling.result import Schedule
from eml.scheduling.solving import solve
from eml.scheduling.uncertain.replay import Replay, replay
from eml.scheduling.validate import violations

__all__ = [
    "Problem",
    "Range",
    "Replay",
    "Schedule",
    "build_problem",
    "replay",
    "schedule",
    "solve",
    "violations",
]
