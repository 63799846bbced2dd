import pytest

from eml.embedding import portfolio
from eml.solver import engine


@pytest.fixture(scope="session")
def kernels():
    for some in engine.ALL_KERNELS:
        some.wait()


@pytest.fixture
def own_search_only(kernels, monkeypatch):
    """An answer must come from eml's own search: a call to the host's solver fails the test."""

    def refuse(*_):
        raise AssertionError("the host's solver was called")

    monkeypatch.setattr(portfolio, "LARGE_MILP", -1)
    monkeypatch.setattr(portfolio, "solve_milp", refuse)
