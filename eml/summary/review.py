"""The list of tasks to review, and the corrections that come back."""

import pandas as pd

from eml.errors import EmlError
from eml.files.columns import find_column, require_column
from eml.files.tables import Source, read_table
from eml.summary.roles import HEADERS, categories, texts

DOUBTFUL = 0.7  # a confidence below this is worth a look


def review_list(tasks: pd.DataFrame, corrected: pd.Series) -> pd.DataFrame:
    """Doubtful tasks first. `correction` is for the reviewer, and keeps earlier rounds' entries."""
    columns = ["unit", "name", "phase", "confidence", "alternative"]
    table = tasks[columns].assign(correction=corrected)
    table.insert(0, "row", tasks.index + 1)
    if not table["unit"].any():
        table = table.drop(columns="unit")
    return table.sort_values("confidence", kind="stable", ignore_index=True)


def read_corrections(source: Source, tasks: pd.DataFrame, phases: pd.Series) -> pd.Series:
    """The corrected phase of each task, or None. New phases are welcome beside the known `phases`.

    The table gives `correction`, or else `phase`, for the tasks that match its `row`, `id`, `unit`
    and `name`, as far as it has those.
    """
    owner = "The table of corrections"
    table = read_table(source, text=("correction", "phase", "unit", *HEADERS["name"], "id", "row"))
    header = find_column(table, "correction") or require_column(table, "phase", owner)
    headers = {key: find_column(table, *HEADERS.get(key, (key,))) for key in ("row", "id", "name")}
    if not any(headers.values()):
        raise EmlError(f"{owner} does not say which tasks it means. Add `row`, `id` or `name`.")
    if tasks["unit"].any() and not headers["row"]:
        headers["unit"] = find_column(table, "unit")
    keys = [key for key, found in headers.items() if found]
    spelling = {phase.casefold(): phase for phase in phases.dropna().unique()}
    given = pd.DataFrame({key: texts(table[headers[key]]) for key in keys})
    given["phase"] = categories(table[header]).map(
        lambda phase: spelling.get(phase.casefold(), phase), na_action="ignore"
    )
    given = given.dropna().drop_duplicates(keys, keep="last").astype(object)
    own = tasks.assign(row=(tasks.index + 1).map(str))[keys].astype(object)
    matched = given.merge(own.reset_index(names="task"), "left", keys)
    if (lost := matched["task"].isna()).any():
        task = ", ".join(f"{key} {matched.loc[lost.idxmax(), key]!r}" for key in keys)
        raise EmlError(
            f"A correction is for the task with {task}, which the plan does not have. "
            "If rows have moved since the review, remove the column `row`."
        )
    return matched.set_index("task")["phase"].reindex(tasks.index).astype(object)


def has_corrections(review: Source) -> bool:
    table = read_table(review, text=("correction",))
    return (header := find_column(table, "correction")) is not None and table[header].notna().any()
