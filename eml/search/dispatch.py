"""Pick the exact method for some stages."""

from collections.abc import Sequence
from functools import partial

from eml.anytime import one_blas_thread
from eml.predictors import KernelSum, Stage, Trees, fuse
from eml.search.linear import search_linear
from eml.search.links import Method, through_links
from eml.search.points import enumerate_points, with_a_point
from eml.search.query import Query, Result

# Multiplications up to which trying every point beats a search, and beats the fallback.
QUICK_ENUMERATION, LONG_ENUMERATION = 3e6, 1e9


def search(stages: Sequence[Stage], query: Query, fallback: Method | None = None) -> Result | None:
    """Maximise the one output of the stages. None if neither a search nor `fallback` takes them."""
    with one_blas_thread:
        result = enumerate_points(stages, query, QUICK_ENUMERATION) or through_links(
            fuse(stages), query, partial(_search_inner, fallback=fallback)
        )
        return None if result is None else with_a_point(result, stages, query)


def _search_inner(stages: Sequence[Stage], query: Query, fallback: Method | None) -> Result | None:
    if any(isinstance(stage, KernelSum) for stage in stages):
        result = None
    elif any(isinstance(stage, Trees) for stage in stages):
        from eml.search.ensembles import search_ensemble

        result = search_ensemble(stages, query)
    elif (result := search_linear(stages, query)) is None:
        from eml.search.networks import search_network

        result = search_network(stages, query)
    if result is None and fallback is not None:
        result = enumerate_points(stages, query, LONG_ENUMERATION) or fallback(stages, query)
    return result
