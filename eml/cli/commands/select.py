"""`eml select`: choose the few columns of a log that predict as well as many."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from eml.cli.options import Features, Log, Target, option
from eml.cli.table_options import table_options

_METHODS = "fast, backward, forward, exhaustive, grouped, rfe, univariate or importance."


def register(app: typer.Typer) -> None:
    app.command()(select)


@table_options
def select(
    log: Log,
    target: Target = None,
    method: Annotated[str, option("NAME", _METHODS)] = "fast",
    keep: Annotated[
        int | None, option("K", "How many to keep. By default, the fewest that do as well.")
    ] = None,
    features: Features = None,
    pin: Annotated[str, option("A,B", "Always keep these, such as a scheduler's choices.")] = "",
    group: Annotated[str | None, option("COL", "Rows that share it stay in one split.")] = None,
    time: Annotated[
        str | None,
        option("COL", "Hold out the rows that are latest by it. By default, the submission time."),
    ] = None,
    scale: Annotated[str, option("NAME", "The scale of the errors: auto, log or linear.")] = "auto",
    threshold: Annotated[float, option("R", "A correlation above this joins a group.")] = 0.8,
    threads: Annotated[
        int,
        typer.Option(
            "--threads",
            "--cores",
            metavar="N",
            help="The cores to use. By default, all.",
            show_default=False,
        ),
    ] = -1,
    spark: Annotated[str | None, option("MASTER", "Run on this Spark cluster.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
    out: Annotated[
        Path | None, option("DIR", "A folder for selection.json and report.html.")
    ] = None,
) -> None:
    """Choose the features that a model of a log needs."""
    from eml.cli.progress import progress
    from eml.files.outputs import json_text, require_folder, write_files
    from eml.learn.selection import logs
    from eml.learn.selection.spark import on_spark
    from eml.learn.selection.summary import plain, summary

    if out is not None:
        require_folder(out)
    with on_spark(spark) if spark else nullcontext(), progress("Selecting features") as update:
        selection = logs.select(
            log,
            target,
            keep,
            method,
            features=features,
            pinned=pin,
            group=group,
            time=time,
            scale=scale,
            threshold=threshold,
            explore=out is not None,
            n_jobs=threads,
            progress=update,
        )
    record = json_text(plain(selection))
    typer.echo(record.rstrip() if as_json else summary(selection))
    if out is not None:
        from eml.report.selection import selection_page

        write_files(out, {"selection.json": record, "report.html": selection_page(selection)})
        typer.echo(f"Wrote {out / 'report.html'}", err=as_json)
