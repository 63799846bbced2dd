"""Moved to `eml.learn.forecasting.durations`."""

from eml.learn.forecasting.durations import DurationModel as DurationModel
from eml.learn.forecasting.durations import checked_levels as checked_levels
