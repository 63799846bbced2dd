"""Exact branch and bound over a predictor."""

from eml.search.dispatch import search

__all__ = ["search"]
