"""Thermal-aware dispatch: put jobs on cores so that the chip stays efficient."""

from eml.thermal.api import Dispatch, dispatch, evaluate
from eml.thermal.loop import DispatchSystem
from eml.thermal.platform import Layout, Platform
from eml.thermal.simulator import Chip, random_jobs
from eml.thermal.training import train_platform

__all__ = [
    "Chip",
    "Dispatch",
    "DispatchSystem",
    "Layout",
    "Platform",
    "dispatch",
    "evaluate",
    "random_jobs",
    "train_platform",
]
