"""Run joblib's tasks on a Spark cluster, with the data sent to each worker once."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from joblib import parallel_config
from joblib.parallel import get_active_backend

from eml.errors import EmlError, import_extra


@contextmanager
def on_spark(master: str | None = None) -> Iterator[None]:
    """Make Spark joblib's backend: the one that runs, or a new one that ends with the block."""
    sessions = import_extra("pyspark.sql", "spark").SparkSession
    import_extra("joblibspark", "spark").register_spark()
    # A session is active on one thread only, and a user may have a context without any session.
    context = import_extra("pyspark", "spark").SparkContext._active_spark_context
    ours = None
    if context is None and sessions.getActiveSession() is None:
        ours = _start(sessions.builder.appName("eml select"), master)
    try:
        with parallel_config(backend="spark", n_jobs=-1):
            yield
    finally:
        if ours is not None:
            ours.stop()


def _start(builder: Any, master: str | None) -> Any:
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    builder = builder.config("spark.ui.showConsoleProgress", "false")
    if master is not None:
        builder = builder.master(master)
    if master is not None and master.split("[")[0] == "local":
        # Its workers are this Python, and no other machine has any business with it.
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        builder = builder.config("spark.ui.enabled", "false")
        for setting in ("spark.driver.host", "spark.driver.bindAddress"):
            builder = builder.config(setting, "127.0.0.1")
    try:
        return builder.getOrCreate()
    except (Py4JError, PySparkException) as error:
        cause = " ".join(str(error).splitlines()[:2])
        raise EmlError(
            f"Spark did not start ({cause}). Check that Java 17 or later is installed, and that "
            "the master is like local[4] or spark://HOST:7077."
        ) from None


def is_in_use() -> bool:
    return type(get_active_backend()[0]).__module__.startswith("joblibspark")


@contextmanager
def broadcast(value: Any) -> Iterator[Any]:
    """A handle that is small to send, and whose `.value` a worker fetches once."""
    context = import_extra("pyspark", "spark").SparkContext.getOrCreate()
    handle = context.broadcast(value)
    try:
        yield handle
    finally:
        handle.destroy()
