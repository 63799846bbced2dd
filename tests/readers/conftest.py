"""Tests that need a library named in EML_TEST_WITHOUT are skipped. Any other absence fails."""

import os

import pytest

WITHOUT = os.environ.get("EML_TEST_WITHOUT", "").split()
collect_ignore = (
    ["test_networks.py", "test_omlt.py", "test_graphs.py", "test_keras.py"]
    if "torch" in WITHOUT
    else []
)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ModuleNotFoundError as error:
        if error.name in WITHOUT:
            pytest.skip(f"it needs {error.name}")
        raise
