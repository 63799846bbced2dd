"""What `summarize` returns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from eml.summary.clock import as_times, time_text
from eml.summary.labelling import Validation
from eml.summary.network import PhaseNetwork, jobs_table
from eml.summary.review import DOUBTFUL
from eml.summary.risk import Risk


@dataclass(frozen=True, repr=False)
class Summary:
    tasks: pd.DataFrame  # the plan's tasks in file order, with phase, confidence and alternative
    review: pd.DataFrame  # doubtful tasks first, with a column for corrections
    validation: Validation
    agreement: float | None  # with labels that the plan itself has and the model did not see
    risk: Risk | None  # None if the plan has no times
    network: PhaseNetwork
    timeline: pd.DataFrame  # name, unit, phase, start and finish of each task, times as days
    notes: tuple[str, ...]

    @property
    def phases(self) -> pd.DataFrame:
        """The summary schedule: a row for each phase of each unit."""
        table = self.network.phases.round({"confidence": 3})
        table.insert(4, "days", (table["finish"] - table["start"]).round(3))
        table = table.assign(**self._times(table, "start", "finish"))
        table = table.drop(columns=[name for name in ("unit", "cost") if not table[name].any()])
        return table if self.risk is None else table.join(self.risk.phases.drop(columns="basis"))

    @property
    def drivers(self) -> pd.DataFrame:
        """The phases that are ever critical, first those that add most to the finish."""
        if self.risk is None:
            return pd.DataFrame(columns=["name", "criticality", "added_days"])
        phases, table = self.network.phases, self.risk.phases[["criticality", "added_days"]]
        table.insert(0, "name", (phases["unit"] + " " + phases["phase"]).str.strip())
        table = table[table["criticality"] > 0]
        return table.sort_values(["added_days", "criticality"], ascending=False, ignore_index=True)

    @property
    def links(self) -> pd.DataFrame:
        """The ties between phases: when each leaves one and arrives at another, and its slack."""
        ties, names = self.network.ties, self.network.phases[["unit", "phase"]]
        ends = [
            names.loc[ties[end]].add_prefix(prefix).reset_index(drop=True)
            for end, prefix in (("source", "from_"), ("target", "to_"))
        ]
        details = ties.assign(**self._times(ties, "leaves", "arrives"))
        return pd.concat([*ends, details.drop(columns=["source", "target"])], axis=1)

    @property
    def jobs(self) -> pd.DataFrame:
        """The summary as a jobs table for `eml.scheduling.schedule`."""
        return jobs_table(self.network)

    @property
    def doubtful(self) -> int:
        return int((self.review["confidence"] < DOUBTFUL).sum())

    def _times(self, table: pd.DataFrame, *names: str) -> dict[str, Any]:
        return {name: as_times(table[name].to_numpy(), self.network.dated) for name in names}

    def __repr__(self) -> str:
        phases, checked = self.network.phases, self.validation
        units = phases["unit"].nunique()
        lines = [
            f"{len(self.tasks):,} tasks in {phases['phase'].nunique()} phases"
            + f" of {units:,} units" * (units > 1)
            + f"; {self.doubtful:,} to review",
            f"Model: {checked.settings}",
            f"Accuracy: {checked.accuracy:.1%} on held-out training {checked.held_out}",
        ]
        if self.agreement is not None:
            lines[-1] += f", {self.agreement:.1%} against the plan's own labels"
        if risk := self.risk:
            planned, p50, p80 = map(time_text, (risk.planned_finish, risk.p50, risk.p80))
            lines.append(f"Finish: planned {planned}, P50 {p50}, P80 {p80}")
            lines[-1] += f", on {risk.assumption}" * bool(risk.assumption)
        if len(drivers := self.drivers.head(3)):
            named = drivers["name"] + drivers["added_days"].map(" ({:+,.1f} days)".format)
            lines.append(f"Driven by: {', '.join(named)}")
        return "\n".join(lines)
