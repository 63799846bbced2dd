"""Bounds on every value inside a predictor, with no solver."""
