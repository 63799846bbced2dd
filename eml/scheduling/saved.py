"""A plan as plain data, in plan.json, so that it can be scored later without its inputs."""

import json
from dataclasses import asdict, dataclass, fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.scheduling.dates import Calendar
from eml.scheduling.execution import running_order
from eml.scheduling.expectation import MOST_JOBS, RANGE, as_scheduled
from eml.scheduling.result import Expected, Schedule
from eml.scheduling.running_order import RunningOrder
from eml.scheduling.ways import as_text

NAME, _FORMAT = "plan.json", 1
_WHOLE = ("order", "earlier", "later", "previous", "calendar", "group")
_NO_DATE = ("due", "deadline")  # infinite where there is none, which JSON cannot say


@dataclass(frozen=True, eq=False)
class SavedPlan:
    """`table` has job, start, end, and the `low` and `high` of each duration's 80% range."""

    table: pd.DataFrame
    decisions: pd.DataFrame  # the machine and each choice, as text
    order: RunningOrder
    minimised: str
    expected: Expected | None
    baseline: tuple[str, float] | None
    baseline_order: RunningOrder | None  # if the baseline runs each job as this plan does
    unit: str | None
    origin: str | None
    target: str | None  # the column of durations in the model's log

    @classmethod
    def of(cls, result: Schedule) -> "SavedPlan":
        problem, line, other = result.problem, result.timeline, result.baseline_timeline
        table = result.table[["job", "start", "end"]].assign(low=np.nan, high=np.nan)
        model = problem.runtime and problem.runtime.source
        if problem.runtime and model:
            x, levels = problem.runtime.encoded(line.inputs, [])[0], np.array([*RANGE, 0.5])
            table[["low", "high"]] = as_scheduled(line, model.quantiles_at(x, levels))[:, :2]
        decided = [*["machine"] * bool(problem.machines), *(c.name for c in problem.choices)]
        is_alike = other is not None and other.inputs.equals(line.inputs)
        is_alike = is_alike and "beside" not in problem.rules
        return cls(
            table=table.assign(job=as_text(table["job"])),
            decisions=pd.DataFrame({name: as_text(result.table[name]) for name in decided}),
            order=result.running_order,
            minimised=problem.objective,
            expected=result.expected,
            baseline=result.baseline,
            baseline_order=running_order(other) if other and is_alike else None,
            unit=problem.jobs.unit,
            origin=problem.jobs.calendar.origin.isoformat() if problem.jobs.calendar else None,
            target=model.target if model else None,
        )

    @property
    def calendar(self) -> Calendar | None:
        return Calendar(pd.Timestamp(self.origin), self.unit or "s") if self.origin else None


def plan_text(result: Schedule) -> str:
    """A plan that is too large is written as empty, so that no older file stands in for it."""
    saved = _plain(SavedPlan.of(result)) if len(result.table) <= MOST_JOBS else None
    return json.dumps({"format": _FORMAT, "plan": saved}, allow_nan=False) + "\n"


def _plain(value: Any) -> Any:
    if isinstance(value, SavedPlan | RunningOrder):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, pd.DataFrame):
        return {name: _plain(column.to_numpy()) for name, column in value.items()}
    if isinstance(value, np.ndarray):
        known = np.isfinite(value) if value.dtype.kind == "f" else ~pd.isna(value)
        return np.where(known, value.astype(object), np.array(None)).tolist()
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return asdict(value) if isinstance(value, Expected) else value


def plan_file(source: str | PathLike[str]) -> Path:
    """From the folder that `eml schedule` wrote, or any file in it."""
    path = Path(source)
    if path.is_file():
        return path if path.stem != "summary" and path.suffix == ".json" else path.with_name(NAME)
    return path / NAME


def load_plan(source: str | PathLike[str]) -> SavedPlan:
    if not (path := plan_file(source)).is_file():
        raise EmlError(f"There is no {path}. Give the folder that `eml schedule` wrote.")
    try:
        content = json.loads(path.read_text("utf-8"))
        if content["format"] != _FORMAT:
            raise EmlError(f"{path} is from a later release of eml. Upgrade to score it.")
        if (saved := content["plan"]) is None:
            raise EmlError(f"A plan of over {MOST_JOBS:,} jobs cannot be scored. Plan fewer.")
        numbers = dict.fromkeys(("start", "end", "low", "high"), float)
        plan = SavedPlan(
            **saved
            | {
                "table": pd.DataFrame(saved["table"]).astype(numbers),
                "decisions": pd.DataFrame(saved["decisions"]),
                "order": _order(saved["order"]),
                "expected": saved["expected"] and Expected(**saved["expected"]),
                "baseline": saved["baseline"] and tuple(saved["baseline"]),
                "baseline_order": saved["baseline_order"] and _order(saved["baseline_order"]),
            }
        )
        for order in filter(None, (plan.order, plan.baseline_order)):
            order.objective_on(np.ones((len(plan.table), 1)))
    except EmlError:
        raise
    except (ValueError, KeyError, TypeError, IndexError, AttributeError) as error:
        raise EmlError(f"{path} is damaged ({error}). Run `eml schedule` again.") from None
    return plan


def _order(saved: dict[str, Any]) -> RunningOrder:
    arrays: dict[str, Any] = {
        name: np.array(values, np.int64 if name in _WHOLE else float)
        for name, values in saved.items()
        if isinstance(values, list) and name != "closed"
    }
    arrays |= {name: np.where(np.isnan(arrays[name]), np.inf, arrays[name]) for name in _NO_DATE}
    arrays["closed"] = tuple(np.array(times, float).reshape(2, -1) for times in saved["closed"])
    return RunningOrder(**saved | arrays)
