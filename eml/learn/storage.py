"""Moved to `eml.learn.forecasting.durations`."""

from eml.learn.forecasting.durations import load as load
