"""The summary schedule: each phase's span, and the ties between phases.

Phases overlap and feed each other both ways, so a tie joins a point within one phase to a point
no earlier within another. Ties never run back in time, and so can form no cycle.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from eml.errors import EmlError
from eml.predictors.arrays import Floats
from eml.summary.clock import WORK_TO_CALENDAR
from eml.summary.links import TaskLink

_MOST_TIES = 5_000_000
_TIE = {"source": int, "target": int, "leaves": float, "arrives": float, "slack": float}


@dataclass(frozen=True)
class PhaseNetwork:
    """Times are days. `source` and `target` are rows of `phases`."""

    phases: pd.DataFrame  # unit, phase, start, finish, tasks, cost, confidence
    ties: pd.DataFrame  # source, target, leaves, arrives, slack, inferred
    dated: bool


def build_network(tasks: pd.DataFrame, links: list[TaskLink], dated: bool) -> PhaseNetwork:
    """`tasks` are a plan's rows, with `unit`, `phase` and `confidence`."""
    phases = tasks.groupby(["unit", "phase"], sort=False, as_index=False).agg(
        start=("start", "min"),
        finish=("finish", "max"),
        tasks=("name", "size"),
        cost=("cost", "sum"),
        confidence=("confidence", "mean"),
    )
    opens = phases.groupby("unit")["start"].transform("min")
    order = np.lexsort((phases["finish"], phases["start"], pd.factorize(phases["unit"])[0], opens))
    phases = phases.iloc[order].reset_index(drop=True)
    stated = _stated_ties(tasks.assign(span=span_rows(phases, tasks)), links, phases, dated)
    linked = phases["unit"].isin(phases["unit"].iloc[stated["target"]])
    units = phases[~linked].dropna(subset="start").groupby("unit", sort=False)
    guessed = [tie for _, unit in units for tie in _inferred_ties(unit)]
    inferred = pd.DataFrame(guessed, columns=list(_TIE)).astype(_TIE)
    ties = pd.concat([stated.assign(inferred=False), inferred.assign(inferred=True)])
    return PhaseNetwork(phases, ties.reset_index(drop=True), dated)


def span_rows(phases: pd.DataFrame, tasks: pd.DataFrame) -> np.ndarray:
    """The row of `phases` that holds each task."""
    keys = [pd.MultiIndex.from_frame(table[["unit", "phase"]]) for table in (phases, tasks)]
    return keys[0].get_indexer(keys[1])


def _stated_ties(
    tasks: pd.DataFrame, links: list[TaskLink], phases: pd.DataFrame, dated: bool
) -> pd.DataFrame:
    table = _between_tasks(tasks, links)
    before, after = (tasks.loc[table[end]].reset_index(drop=True) for end in ("before", "after"))
    leaves = before["finish"].where(table["kind"].str.startswith("F"), before["start"])
    arrives = after["finish"].where(table["kind"].str.endswith("F"), after["start"])
    source, target = before["span"], after["span"]
    # With a lead, the successor hangs on an earlier point of the predecessor's phase.
    opens = phases["start"].to_numpy()[source]
    kept = (source != target) & leaves.notna() & (arrives >= opens)
    slack = (_gaps(leaves[kept], arrives[kept], dated) - table["lag"][kept]).clip(lower=0)
    ties = (source, target, np.minimum(leaves, arrives), arrives, slack.round(6))
    return pd.DataFrame(dict(zip(_TIE, ties, strict=True)))[kept].astype(_TIE).drop_duplicates()


def _between_tasks(tasks: pd.DataFrame, links: list[TaskLink]) -> pd.DataFrame:
    """The links, with each gate replaced by its last task in each phase, or its first."""
    table = pd.DataFrame(links, columns=list(TaskLink._fields))
    table = table.astype({"before": int, "after": int, "kind": str, "lag": float, "is_inner": bool})
    inner, table = table[table["is_inner"]], table[~table["is_inner"]]
    for side, gate, time in (("before", "after", "finish"), ("after", "before", "start")):
        members = inner.join(tasks[["span", time]], on=side, how="inner").dropna(subset=time)
        members = members.sort_values(time, ascending=time == "start", kind="stable")
        chosen = members.drop_duplicates([gate, "span"]).groupby(gate)[side].agg(list)
        if (count := table[side].map(chosen.map(len)).fillna(1).sum()) > _MOST_TIES:
            raise EmlError(
                f"The links of the plan's headings make {count:,.0f} ties between phases, and the "
                f"limit is {_MOST_TIES:,}. Link the headings through a milestone."
            )
        rows = [chosen.get(row, row) for row in table[side]] if len(chosen) else table[side]
        table = table.assign(**{side: rows}).explode(side).astype({side: int})
        table = table[table[side].isin(tasks.index)].reset_index(drop=True)
    return table


def _gaps(leaves: pd.Series, arrives: pd.Series, dated: bool) -> Floats:
    """Between dates only whole working days count, since a night or a weekend absorbs no delay."""
    if not dated:
        return (arrives - leaves).to_numpy()
    first, last = (np.floor(t.to_numpy()).astype("datetime64[D]") for t in (leaves, arrives))
    return WORK_TO_CALENDAR * (np.busday_count(first, last) - np.is_busday(first) * (first < last))


def _inferred_ties(unit: pd.DataFrame) -> list[tuple[int, int, float, float, float]]:
    """With no links, a phase follows the earlier one that finishes nearest to its start.

    It keeps its gap or overlap, and if it was to finish after that phase, it still does.
    """
    rows, start, finish = unit.index, unit["start"].to_numpy(), unit["finish"].to_numpy()
    ties = []
    for later in range(1, len(unit)):
        earlier = int(abs(finish[:later] - start[later]).argmin())
        pair, ends = (rows[earlier], rows[later]), finish[earlier]
        ties.append((*pair, min(ends, start[later]), start[later], 0.0))
        if start[later] < ends <= finish[later]:
            ties.append((*pair, ends, finish[later], finish[later] - ends))
    return ties


def jobs_table(network: PhaseNetwork) -> pd.DataFrame:
    """`job, duration, release, after` in days, for `eml schedule`.

    A phase is released at its planned start, and comes after the tied phases that end by then.
    """
    phases = network.phases.dropna(subset="start")
    names = (phases["unit"] + ": ").where(phases["unit"] != "", "") + phases["phase"]
    names = names.str.replace(r"\s*[;,|]\s*", " ", regex=True)
    names = names.where(~names.duplicated(keep=False), names + " #" + (names.index + 1).astype(str))
    source, target = (phases.loc[network.ties[end]] for end in ("source", "target"))
    waits = source["finish"].to_numpy() <= target["start"].to_numpy()
    waits &= source["start"].to_numpy() < target["finish"].to_numpy()
    pairs = network.ties[waits].drop_duplicates(["source", "target"])
    jobs = {
        "job": names,
        "duration": (phases["finish"] - phases["start"]).round(6),
        "release": (phases["start"] - phases["start"].min()).round(6),
        "after": pairs["source"].map(names).groupby(pairs["target"]).agg(";".join),
    }
    return pd.DataFrame(jobs, phases.index).fillna({"after": ""}).reset_index(drop=True)
