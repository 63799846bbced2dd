"""`eml summarize`: a project plan as phases, with its finish risk."""

from pathlib import Path
from typing import Annotated

import typer

from eml.cli.options import Folder, option
from eml.cli.table_options import table_options
from eml.errors import EmlError

_MODEL, _RISK = "The phase model (chosen by cross-validation unless given)", "Risk"


def register(app: typer.Typer) -> None:
    app.command()(summarize)


@table_options
def summarize(
    plan: Annotated[Path, typer.Argument(help="CSV, Excel, MS Project XML or Primavera XER.")],
    out: Folder,
    train: Annotated[
        Path | None, option("FILE", "A labelled plan. Without it, PLAN's own labels are extended.")
    ] = None,
    label: Annotated[
        str, option("COL", "A column, an activity code, wbs:N, headings or milestones.")
    ] = "phase",
    unit: Annotated[
        str | None, option("COL", "The column, code or wbs:N of the vehicle, floor or site.")
    ] = None,
    milestones: Annotated[
        Path | None, option("FILE", "Label by date, from a table of phase and start or finish.")
    ] = None,
    corrections: Annotated[
        Path | None, option("FILE", "review.csv, with some of `correction` filled in.")
    ] = None,
    column: Annotated[
        list[str] | None, option("ROLE=COL", "A header that is not recognised, as name=Werk.")
    ] = None,
    model: Annotated[str, option("NAME", "auto, classifier or hmm.", _MODEL)] = "auto",
    transition_weight: Annotated[
        float | None, option("W", "0 ignores the order of tasks; 1 is a plain chain.", _MODEL)
    ] = None,
    threshold: Annotated[
        float | None, option("P", "The lead in probability needed to change phase.", _MODEL)
    ] = None,
    spread: Annotated[
        str | None, option("A,B,C", "Three multiples of each duration, as 0.9,1,1.3.", _RISK)
    ] = None,
    estimates: Annotated[
        Path | None, option("FILE", "phase, optimistic, likely, pessimistic, in days.", _RISK)
    ] = None,
    duration_model: Annotated[
        Path | None, option("MODEL", "A model of a phase's days, from eml fit.", _RISK)
    ] = None,
    cost_spread: Annotated[str | None, option("A,B,C", "As --spread, for costs.", _RISK)] = None,
    time_share: Annotated[float, option("S", "The part of cost that follows time.", _RISK)] = 0.5,
    correlation: Annotated[
        float, option("R", "The correlation between any two phases.", _RISK)
    ] = 0.3,
    date: Annotated[str | None, option("DAY", "The date to meet.", _RISK)] = None,
    budget: Annotated[float | None, option("N", "The budget to meet.", _RISK)] = None,
    status_date: Annotated[str | None, option("DAY", "Work before it is done.", _RISK)] = None,
    runs: Annotated[
        int | None, option("N", "Runs to simulate. By default, up to 10,000.", _RISK)
    ] = None,
    seed: Annotated[int, option("N", "The seed of the random draws.", _RISK)] = 0,
) -> None:
    """Reduce a project plan to phases, and estimate its finish."""
    from eml import summary
    from eml.cli.progress import progress
    from eml.files.outputs import require_folder, write_files
    from eml.report.summary import TABLES, confidence_text, risk_figures, summary_files

    require_folder(out, *(f"{name}.csv" for name in TABLES))
    if corrections is None:
        _spare_corrections(out / "review.csv")
    uncertainty = summary.Uncertainty(
        estimates=estimates,
        model=duration_model,
        spread=_points("--spread", spread),
        cost_spread=_points("--cost-spread", cost_spread),
        time_share=time_share,
        correlation=correlation,
        status_date=status_date,
        runs=runs,
        seed=seed,
    )
    with progress("Summarising"):
        result = summary.summarize(
            plan,
            train=train,
            label=label,
            unit=unit,
            milestones=milestones,
            corrections=corrections,
            columns=dict(map(_role, column or ())),
            model=model,
            transition_weight=transition_weight,
            threshold=threshold,
            uncertainty=uncertainty,
        )
        files = summary_files(result, date, budget)
    write_files(out, files)
    for note in result.notes:
        typer.echo(note, err=True)
    typer.echo(result)
    if result.risk:
        typer.echo(confidence_text(risk_figures(result.risk, date, budget)))
    typer.echo(f"Wrote {', '.join(files)} to {out}")


def _points(flag: str, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise EmlError(f"{flag} is {text!r}. Give three numbers, such as 0.9,1,1.3.") from None


def _role(text: str) -> tuple[str, str]:
    role, _, header = text.partition("=")
    if not header:
        raise EmlError(f"--column is {text!r}. Give a role and a header, such as name=Werk.")
    return role, header


def _spare_corrections(review: Path) -> None:
    from eml.summary.review import has_corrections

    if review.is_file() and has_corrections(review):
        raise EmlError(
            f"{review} holds corrections that would be lost. Pass it as --corrections, "
            "or choose another folder for --out."
        )
