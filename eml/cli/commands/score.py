"""`eml score`: a plan beside what really happened."""

from pathlib import Path
from typing import Annotated

import typer

from eml.cli.options import Target, option
from eml.cli.table_options import table_options


def register(app: typer.Typer) -> None:
    app.command()(score)


@table_options
def score(
    plan: Annotated[Path, typer.Argument(help="The folder that `eml schedule` wrote.")],
    log: Annotated[Path, typer.Argument(help="A later log, with each job's name and duration.")],
    out: Annotated[
        Path | None, option("DIR", "The folder for the results. By default the plan's.")
    ] = None,
    target: Target = None,
) -> None:
    """Score a plan on a log of what happened, and show where it went wrong."""
    from eml.files.outputs import require_folder, sparing, write_files
    from eml.report.score import findings, score_files, verdict
    from eml.scheduling import scoring
    from eml.scheduling.saved import plan_file

    out = out or plan_file(plan).parent
    scored = scoring.score(plan, log, target)
    with sparing([log]):
        require_folder(out, "score.csv")
    write_files(out, score_files(scored))
    notes = [f"Note: {note}" for note in scored.notes]
    wrote = f"Wrote score.csv, score.json and score.html to {out}"
    typer.echo("\n".join([verdict(scored), *findings(scored), *notes, wrote]))
