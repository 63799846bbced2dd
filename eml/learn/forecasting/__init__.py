"""Forecast how long jobs take, from a log of earlier runs."""
