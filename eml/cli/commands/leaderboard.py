"""`eml leaderboard`: compare forecasting methods on a log."""

import typer

from eml.cli.options import Features, Folder, Log, Target
from eml.cli.table_options import table_options

_TABLES = ("means", "quantiles", "calibration", "iq", "importance")


def register(app: typer.Typer) -> None:
    app.command()(leaderboard)


@table_options
def leaderboard(
    log: Log,
    out: Folder,
    target: Target = None,
    features: Features = None,
) -> None:
    """Compare forecasts of the mean, the quantiles and the spread on held-out runs."""
    from eml import learn
    from eml.cli.progress import progress
    from eml.files.outputs import csv_text, require_folder, write_files
    from eml.report.forecasts import leaderboard_page, readable

    require_folder(out, *(f"{name}.csv" for name in _TABLES))
    with progress("Training each method"):
        board = learn.leaderboard(log, target, features)
    tables = {f"{name}.csv": csv_text(getattr(board, name)) for name in _TABLES}
    write_files(out, {**tables, "report.html": leaderboard_page(board)})
    typer.echo(f"Held out: {board.split}. The best transform of each model:")
    for table in (board.means.drop_duplicates("model"), board.quantiles):
        typer.echo(readable(table).to_string(index=False, float_format="{:.6g}".format) + "\n")
    typer.echo("\n".join([*board.notes, f"Wrote {out / 'report.html'}"]))
