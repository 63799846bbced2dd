"""Schedule jobs with a learned model of their durations inside the optimisation."""

from eml.scheduling.api import schedule, solve
from eml.scheduling.building import build_problem
from eml.scheduling.options import Range
from eml.scheduling.pool.replay import PoolReplay
from eml.scheduling.problem import NoSchedule, Problem
from eml.scheduling.replays import replay
from eml.scheduling.result import Schedule
from eml.scheduling.scoring import PlanScore, score
from eml.scheduling.uncertain.replay import Replay
from eml.scheduling.validate import violations

__all__ = [
    "NoSchedule",
    "PlanScore",
    "PoolReplay",
    "Problem",
    "Range",
    "Replay",
    "Schedule",
    "build_problem",
    "replay",
    "schedule",
    "score",
    "solve",
    "violations",
]
