"""Everything that a service time is conditioned on, as columns of numbers."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from eml.learn.service.arrivals import ArrivalProcess
from eml.learn.service.covariates import Covariates
from eml.learn.service.history import ArrivalHistory
from eml.learn.service.scales import ScoreScale
from eml.predictors.arrays import Floats

STATE = "state."  # begins the names of the recurrent network's columns


@dataclass(frozen=True, eq=False)
class Context:
    """The user's numbers keep their names and units. All other columns are of order 1."""

    history: ArrivalHistory
    scales: dict[str, ScoreScale]  # of the history's columns
    covariates: Covariates
    process: ArrivalProcess | None

    def timing(self, times: Floats, past: Floats, recurrent: bool) -> dict[str, Floats]:
        """Columns for arrivals in any order that come after `past`. Ties keep their order."""
        order = np.argsort(times, kind="stable")
        stream, place = np.append(past, times[order]), len(past) + np.argsort(order)
        columns = {
            f"history.{name}": self.scales[name].score(column)
            for name, column in self.history.columns(stream).items()
        }
        columns |= {f"clock.{name}": c for name, c in self.history.clock(stream).items()}
        if recurrent and self.process is not None:
            columns |= {f"{STATE}{k}": c for k, c in enumerate(self.process.states(stream).T)}
        return {name: column[place] for name, column in columns.items()}

    def inputs(
        self, table: pd.DataFrame, times: Floats, past: Floats, recurrent: bool
    ) -> pd.DataFrame:
        own = self.covariates.numbers(table) | self.covariates.effect_columns(table)
        return pd.DataFrame(own | self.timing(times, past, recurrent), table.index)
