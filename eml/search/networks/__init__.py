"""Exact, anytime branch and bound for networks. docs/search-networks.md describes the method."""

from eml.search.networks.search import search_network

__all__ = ["search_network"]
