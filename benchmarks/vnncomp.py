"""Decide VNN-COMP properties: has a network an unsafe input in a box?

A solver proves "sat" by giving the input as its outcome's `point`, and "unsat" by giving none.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import LinearConstraint

import eml
from benchmarks.harness import Family, Instance, Limits, Outcome, data_folder
from benchmarks.peers import peer
from benchmarks.properties import Property, read_cases, unpacked

TOLERANCE = 1e-4  # by which a counterexample's outputs may miss, in single precision
VERDICTS = "sat", "unsat"
ACAS_XU_LIMIT = 116.0  # seconds, as in 2021


def decide(problem: Property, limits: Limits) -> Outcome:
    network, nodes = eml.read(problem.network), 0
    for lower, upper, clauses in problem.cases:
        unsafe = [LinearConstraint(clause.matrix, ub=clause.limits) for clause in clauses]
        found = eml.optimize(
            network, lower, upper, any_of=unsafe, time_limit=limits.seconds, threads=limits.threads
        )
        nodes += found.nodes
        if found.status != "infeasible":
            return Outcome(found.x is not None, nodes=nodes, point=found.x)
    return Outcome(True, nodes=nodes)


def check(problem: Property, outcome: Outcome) -> Outcome:
    """A counterexample must hold in onnxruntime, and "unsat" must not deny an undisputed "sat"."""
    verdict = "open" if not outcome.proven else "unsat" if outcome.point is None else "sat"
    note = f"{verdict}, published {problem.published}{' (disputed)' * problem.is_disputed}"
    wrong = (verdict, problem.published, problem.is_disputed) == ("unsat", "sat", False)
    if verdict == "sat":
        margin = _margin(problem, np.ravel(outcome.point))
        wrong, note = not margin >= -TOLERANCE, f"{note}, margin {margin:.3g}"
    return replace(
        outcome,
        proven=outcome.proven and not wrong,
        value=np.nan,  # any unsafe input will do, so values cannot be compared
        note=f"{note} {outcome.note}".strip(),
        verdict=verdict,
        wrong=wrong,
    )


def _margin(problem: Property, point: np.ndarray) -> float:
    """At the nearest point of a box, so that leaving the box gains nothing."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    session = onnxruntime.InferenceSession(problem.network, options)
    (entry,) = session.get_inputs()
    shape = [size if isinstance(size, int) else 1 for size in entry.shape]
    kind = np.float64 if "double" in entry.type else np.float32

    def outputs(x: np.ndarray) -> np.ndarray:
        return np.ravel(session.run(None, {entry.name: x.astype(kind).reshape(shape)})[0])

    return max(case.margin(outputs(point.clip(case.lower, case.upper))) for case in problem.cases)


@cache
def _scratch() -> TemporaryDirectory[str]:
    return TemporaryDirectory()


def _property(folder: Path, row: dict[str, Any]) -> Property:
    files = (unpacked(folder / row[key], Path(_scratch().name)) for key in ("onnx", "vnnlib"))
    network, specification = files
    published = row.get("majority", "open"), bool(row.get("dissenters"))
    return Property(network, specification, read_cases(specification), *published)


def _listed(data: Path | None) -> Iterator[tuple[Path, pd.DataFrame]]:
    """Each set's folder and instances, with the published results where they are at hand."""
    for folder in sorted(data_folder(data, "verification").iterdir()):
        if (folder / "published.csv").exists():
            yield folder, pd.read_csv(folder / "published.csv", keep_default_na=False)
        elif (folder / "instances.csv").exists():
            yield folder, pd.read_csv(folder / "instances.csv", names=["onnx", "vnnlib", "timeout"])
    if data and (tally := data / "onnx/acasxu/verdicts.csv").exists():
        rows = pd.read_csv(tally).rename(columns={"verdict": "majority"})
        dissenters = rows[["n_sat", "n_unsat"]].min(axis=1)
        yield tally.parent, rows.assign(timeout=ACAS_XU_LIMIT, dissenters=dissenters)


def _published_seconds(row: dict[str, Any]) -> dict[str, float]:
    """Columns come in pairs, TOOL_YEAR and TOOL_YEAR_seconds. A tool's best year counts."""
    seconds: dict[str, float] = {}
    for run in (key.removesuffix("_seconds") for key in row if key.endswith("_seconds")):
        tool, agrees = run.rpartition("_")[0], row[run] == row["majority"] and row[run] in VERDICTS
        own = float(row[f"{run}_seconds"]) if agrees else np.inf
        seconds[tool] = min(own, seconds.get(tool, np.inf))
    return seconds


def _short(file: str) -> str:
    return "-".join(Path(file).with_suffix("").parts[1:] or [Path(file).stem])


def instances(seeds: Sequence[int], data: Path | None) -> list[Instance]:
    found = {
        (name := f"{folder.name}-{_short(row['onnx'])}-{_short(row['vnnlib'])}"): Instance(
            name=name,
            group=folder.name,
            build=partial(_property, folder, row),
            time_limit=float(row["timeout"]),
            published=_published_seconds(row),
        )
        for folder, rows in _listed(data)
        for row in rows.to_dict("records")
    }
    return list(found.values())  # some sets list an instance twice


def load_kernels() -> None:
    from eml.search.networks import diver
    from eml.search.wide import relaxation

    diver.KERNELS.wait()
    relaxation.KERNELS.wait()


FAMILY = Family(
    instances,
    {"eml": decide, "marabou": peer("marabou")},
    warm_up=load_kernels,
    source="VNN-COMP 2021, 2022 and 2024, each set by its own authors (ACAS Xu: Katz et al. 2017)",
    download=(
        "github.com/ChristopherBrix/vnncomp2022_benchmarks and vnncomp2024_benchmarks; put any "
        "set's folder, as it is, under verification/"
    ),
    check=check,
)
