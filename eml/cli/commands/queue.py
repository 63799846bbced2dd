"""`eml queue`: learn the time from arrival to departure, and generate it."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from eml.cli.options import ModelFile, Seed, option
from eml.cli.table_options import table_options
from eml.errors import EmlError

if TYPE_CHECKING:
    from eml.learn.service import ServiceModel
    from eml.learn.service.scoring import Scores

Visits = Annotated[Path, typer.Argument(help="A row a visit: CSV, Excel or Parquet.")]
Model = Annotated[Path, typer.Argument(help="A model from `eml queue fit`.")]
Report = Annotated[Path | None, option("FILE", "A page of real against generated times.")]
_KINDS = "gan, forest, lognormal, resampling"


def register(app: typer.Typer) -> None:
    queue = typer.Typer(no_args_is_help=True, help="Learn service times, and generate them.")
    for command in (fit, sample, score, arrivals):
        queue.command()(command)
    app.add_typer(queue, name="queue")


@table_options
def fit(
    log: Visits,
    arrival: Annotated[str, option("COL", "When each row arrived.")],
    departure: Annotated[str, option("COL", "When it left.")],
    out: ModelFile,
    features: Annotated[str, option("A,B", "Columns that are known on arrival.")] = "",
    categories: Annotated[str, option("A,B", "Features whose numbers only name things.")] = "",
    date: Annotated[str | None, option("COL", "The day, if the times are times of day.")] = None,
    kind: Annotated[str, option("NAME", f"{_KINDS}, or auto for the best but gan.")] = "auto",
    seed: Seed = 0,
    report: Report = None,
) -> None:
    """Learn the distribution of the time from arrival to departure."""
    from eml.cli.progress import progress
    from eml.learn import service
    from eml.learn.service.summary import summary

    if report is not None and report.resolve() == out.resolve():
        raise EmlError(f"The model in {out} would be overwritten. Give --report another name.")
    with progress("Learning service times") as update:
        model = service.fit(
            log,
            arrival,
            departure,
            features,
            kind,
            categories=categories,
            date=date,
            seed=seed,
            progress=update,
        )
    model.save(out)
    typer.echo(f"{summary(model)}\nWrote {out}")
    _write_report(report, model, model.validation, f"the last 20% of {log.name}")


@table_options
def sample(
    model: Model,
    arrivals: Annotated[Path, typer.Argument(help="The arrival column, and the features.")],
    samples: Annotated[int, option("K", "How many to draw for each arrival.")] = 1,
    kind: Annotated[
        str | None, option("NAME", f"{_KINDS}. By default, the model's own choice.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Print service times in seconds as CSV, a row an arrival."""
    import pyarrow.csv

    from eml.learn import service

    table = service.load(model).scenarios(arrivals, samples, seed, kind=kind)
    # Several times faster than pandas, which matters for millions of numbers.
    options = pyarrow.csv.WriteOptions(include_header=False)
    typer.echo(",".join(table.columns))
    numbers = pyarrow.Table.from_pandas(table.round(6), preserve_index=False)
    pyarrow.csv.write_csv(numbers, sys.stdout.buffer, options)


@table_options
def score(model: Model, log: Visits, report: Report = None) -> None:
    """Compare each kind of model with the real times of another log."""
    from eml.learn import service
    from eml.learn.service.summary import comparison

    loaded = service.load(model)
    scores = loaded.score(log)
    typer.echo(comparison(scores))
    _write_report(report, loaded, scores, log.name)


def arrivals(
    model: Model,
    count: Annotated[int, option("N", "How many arrivals to generate.")] = 1000,
    seed: Seed = 0,
) -> None:
    """Print generated arrivals that go on from the end of the log."""
    from eml.files.outputs import csv_text
    from eml.learn import service

    typer.echo(csv_text(service.load(model).generate_arrivals(count, seed)), nl=False)


def _write_report(path: Path | None, model: "ServiceModel", scores: "Scores", of: str) -> None:
    if path is not None:
        from eml.files.outputs import write_file
        from eml.report.service import service_page

        write_file(path, service_page(model, scores, of))
        typer.echo(f"Wrote {path}")
