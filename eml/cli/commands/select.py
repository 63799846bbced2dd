"""`eml select`: choose the few columns of a log that predict as well as many."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from eml.cli.commands.fit import Features, Log, Target
from eml.cli.table_options import table_options

_METHODS = "fast, backward, forward, exhaustive, grouped, rfe, univariate or importance."


def register(app: typer.Typer) -> None:
    app.command()(select)


@table_options
def select(
    log: Log,
    target: Target = None,
    method: Annotated[str, typer.Option(metavar="M", help=_METHODS)] = "fast",
    keep: Annotated[
        int | None, typer.Option(metavar="K", help="By default, the fewest that do as well.")
    ] = None,
    features: Features = None,
    pin: Annotated[
        str, typer.Option(metavar="A,B", help="Always keep these, such as a scheduler's choices.")
    ] = "",
    group: Annotated[
        str | None, typer.Option(metavar="COL", help="Rows that share it stay in one split.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(metavar="COL", help="Test on later rows. By default, the log's.")
    ] = None,
    scale: Annotated[
        str, typer.Option(metavar="auto|log|linear", help="Of the target's error.")
    ] = "auto",
    threshold: Annotated[
        float, typer.Option(metavar="R", help="A correlation above this joins a group.")
    ] = 0.8,
    cores: Annotated[int, typer.Option(metavar="N", help="-1 is all of them.")] = -1,
    spark: Annotated[
        str | None, typer.Option(metavar="MASTER", help="Run on this Spark cluster.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write selection.json and report.html.")
    ] = None,
) -> None:
    """Choose the features that a model of a log needs."""
    from eml.cli.progress import progress
    from eml.files.outputs import json_text, write_files
    from eml.learn.selection import logs
    from eml.learn.selection.spark import on_spark
    from eml.learn.selection.summary import plain, summary

    with on_spark(spark) if spark else nullcontext(), progress("Selecting features") as update:
        selection = logs.select(
            *(log, target, keep, method),
            features=features,
            pinned=pin,
            group=group,
            time=time,
            scale=scale,
            threshold=threshold,
            explore=out is not None,
            n_jobs=cores,
            progress=update,
        )
    record = json_text(plain(selection))
    typer.echo(record.rstrip() if as_json else summary(selection))
    if out is not None:
        from eml.report.selection import selection_page

        write_files(out, {"selection.json": record, "report.html": selection_page(selection)})
        typer.echo(f"Wrote {out / 'report.html'}", err=as_json)
