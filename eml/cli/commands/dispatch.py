"""`eml dispatch`: jobs onto cores, with the summary and the heat maps."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from eml.cli.options import Folder, Seed, TimeLimit, option, seconds_left
from eml.cli.table_options import table_options


def register(app: typer.Typer) -> None:
    app.command()(dispatch)


@table_options
def dispatch(
    jobs: Annotated[Path, typer.Argument(help="A table with job and cpi. A low CPI is a hot job.")],
    platform: Annotated[Path, option("DIR", "A folder with cores.csv and a model a core.")],
    out: Folder,
    objective: Annotated[
        str, option("NAME", "worst: the worst core's efficiency. count: cores at the threshold.")
    ] = "worst",
    threshold: Annotated[float, option("E", "The efficiency at which a core counts.")] = 0.97,
    time_limit: TimeLimit = 10.0,
    method: Annotated[str, option("NAME", "auto, or an exact model: milp, cpsat or smt.")] = "auto",
    start: Annotated[Path | None, option("FILE", "A mapping (job, core) to improve on.")] = None,
    train: Annotated[
        Path | None, option("FILE", "Observed efficiencies to train the models from.")
    ] = None,
    threads: Annotated[
        int | None, option("N", "The cores to use. By default all, up to 8.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Put jobs on a chip's cores so that heat costs the least efficiency."""
    began = time.monotonic()
    from eml import thermal
    from eml.cli.progress import progress
    from eml.files.outputs import require_folder, write_files
    from eml.report.dispatch import dispatch_files, objective_name

    # Starting Python, writing the page and exiting take a little less than those imports did.
    closing = 0.8 * (time.monotonic() - began)
    require_folder(out, "mapping.csv")
    chip = thermal.train_platform(train, platform) if train else platform
    options: dict[str, Any] = {"objective": objective, "threshold": threshold, "method": method}
    with progress("Dispatching", seconds=time_limit) as update:
        result = thermal.dispatch(
            jobs,
            chip,
            time_limit=seconds_left(time_limit, began, closing),
            start=start,
            threads=threads,
            seed=seed,
            progress=lambda value, bound: update(f"best {value:.4g}, bound {bound:.4g}"),
            **options,
        )
    result = replace(result, seconds=time.monotonic() - began)
    write_files(out, dispatch_files(result))
    stopped = ", stopped early" if result.interrupted else ""
    bound = f"bound {result.bound:.4g}" if math.isfinite(result.bound) else "no bound"
    typer.echo(
        f"{objective_name(result)}: {result.objective:.4g} predicted, {result.status}, "
        f"{bound}, {result.seconds:.1f} s{stopped}\n"
        f"Before: {result.before:.4g} for {result.start}\n"
        f"Wrote mapping.csv, summary.json and report.html to {out}"
    )
