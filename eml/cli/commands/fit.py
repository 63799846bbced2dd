"""`eml fit`: learn a duration model from a log."""

from typing import Annotated

import typer

from eml.cli.options import Features, Log, ModelFile, Target, option
from eml.cli.table_options import table_options


def register(app: typer.Typer) -> None:
    app.command()(fit)


@table_options
def fit(
    log: Log,
    out: ModelFile,
    target: Target = None,
    features: Features = None,
    kind: Annotated[
        str, option("NAME", "forest, boosting, network, or auto for the best.")
    ] = "auto",
    quantile: Annotated[
        float | None,
        option("P", "Plan with the duration that holds with probability P."),
    ] = None,
    select: Annotated[str | None, option("K|auto", "Keep only the K most useful features.")] = None,
    pin: Annotated[str, option("A,B", "With --select, always keep these.")] = "",
) -> None:
    """Learn how long jobs take from a log."""
    from eml import learn
    from eml.cli.progress import progress
    from eml.learn.forecasting.summary import summary

    with progress("Learning from the log"):
        model = learn.fit(log, target, features, kind, select=select, pinned=pin)
        if quantile is not None:
            model = model.at_quantile(quantile)
    model.save(out)
    typer.echo(f"{summary(model)}\nWrote {out}")
