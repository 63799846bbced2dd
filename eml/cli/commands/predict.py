"""`eml predict`: forecast the durations of jobs."""

from pathlib import Path
from typing import Annotated

import typer

from eml.cli.options import option
from eml.cli.table_options import table_options


def register(app: typer.Typer) -> None:
    app.command()(predict)


@table_options
def predict(
    model: Annotated[Path, typer.Argument(help="A model from `eml fit`.")],
    jobs: Annotated[Path, typer.Argument(help="The jobs, in any format that `eml fit` takes.")],
    quantile: Annotated[
        list[float] | None, option("P", "A further quantile, such as 0.95.")
    ] = None,
) -> None:
    """Print each job's duration and quartiles as CSV."""
    from eml import learn
    from eml.files.logs import job_names
    from eml.files.outputs import csv_text
    from eml.learn.forecasting.durations import QUARTILES

    trained = learn.load(model)
    table = trained.read_jobs(jobs)
    forecasts = trained.predict(table, [*QUARTILES, *(quantile or ())])
    forecasts.insert(0, "job", job_names(table).array)
    typer.echo(csv_text(forecasts).encode(), nl=False)
