"""Moved to `eml.learn.forecasting.choosing`."""

from eml.learn.forecasting.choosing import choose_target as choose_target
from eml.learn.forecasting.choosing import listed as listed
