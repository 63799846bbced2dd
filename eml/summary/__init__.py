"""Summarise a project plan into phases, and estimate its finish."""

from eml.summary.api import summarize
from eml.summary.result import Summary
from eml.summary.risk import Risk
from eml.summary.uncertainty import Uncertainty

__all__ = ["Risk", "Summary", "Uncertainty", "summarize"]
