"""Selection on a real local Spark session."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from eml import EmlError
from eml.learn.selection import FeatureSelector
from eml.learn.selection.models import Binned
from eml.learn.selection.spark import on_spark
from tests.learn.test_selection import generated


def test_spark_gives_the_same_result_and_the_data_is_sent_once(monkeypatch):
    from pyspark import SparkContext

    x, y = generated(columns=6)
    local = FeatureSelector(keep=3).fit(x, y).selection_
    pickled = []

    def counted(fold):
        pickled.append(fold)
        return tuple(fold)

    monkeypatch.setattr(Binned, "__getnewargs__", counted)
    with on_spark("local[2]"):
        remote = FeatureSelector(keep=3).fit(x, y).selection_
        context = SparkContext.getOrCreate()
        assert context.getConf().get("spark.driver.bindAddress") == "127.0.0.1"
        jobs_run = context.parallelize([0], 1).id() // 2  # each of joblib's makes two RDDs

        def use_spark():
            with on_spark():
                pass

        with ThreadPoolExecutor(1) as pool:  # on another thread, the session is not the active one
            pool.submit(use_spark).result()
        assert context.parallelize([1, 2], 1).sum() == 3
    assert SparkContext._active_spark_context is None
    pd.testing.assert_frame_equal(remote.path, local.path, check_exact=True)
    assert len(pickled) == 5 < jobs_run  # each fold once, however many jobs there were


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark.sql", None)
    with pytest.raises(EmlError, match=r"pip install .*spark"), on_spark("local[1]"):
        pass
