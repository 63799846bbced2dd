"""Exact branch and bound over a predictor."""
