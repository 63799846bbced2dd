"""Batched branch and bound over ReLUs. docs/search-networks.md describes the method."""

from eml.search.wide.problem import is_wide
from eml.search.wide.search import search_wide

__all__ = ["is_wide", "search_wide"]
