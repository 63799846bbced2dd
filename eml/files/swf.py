"""The Standard Workload Format: 18 numbers a job, -1 for unknown, and comments after `;`."""

import re
from io import StringIO

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.files.grids import check_shape

FIELDS = (
    *("job", "submit", "wait", "runtime", "processors", "cpu_time", "memory"),
    *("requested_processors", "requested_time", "requested_memory", "status", "user", "group"),
    *("executable", "queue", "partition", "preceding_job", "think_time"),
)
SECONDS = ("submit", "wait", "runtime", "cpu_time", "requested_time", "think_time")
_FIRST_JOB = re.compile(
    r"\A(?:[ \t]*(?:;.*)?\n)*+[ \t]*(?:-?[\d.]+[ \t]+){17}-?[\d.]+[ \t]*$", re.M
)


def is_swf(text: str) -> bool:
    return _FIRST_JOB.match(text) is not None


def parse_swf(text: str) -> pd.DataFrame:
    """One column a field. Times stay in seconds from the start of the log, `attrs["origin"]`."""
    check_shape(text.count("\n"), len(FIELDS))
    try:
        values = np.loadtxt(StringIO(text), comments=";", ndmin=2)
    except ValueError as error:
        raise EmlError(
            f"Each job in an SWF log needs {len(FIELDS)} numbers ({str(error).split(';')[0]}). "
            "Repair or remove that line."
        ) from None
    values[values < 0] = np.nan
    table = pd.DataFrame(values, columns=FIELDS)
    if origin := re.search(r"^; *UnixStartTime: *(\d{1,12})", text[: 1 << 16], re.M):
        table.attrs["origin"] = int(origin[1])
    whole = (values == np.floor(values)).all(axis=0) & (values < 2**53).all(axis=0)
    return table.astype(dict.fromkeys(table.columns[whole], np.int64))
