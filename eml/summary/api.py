"""From a plan and a labelled example to the summary schedule and its risk."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from eml.errors import EmlError
from eml.files.columns import find_column
from eml.files.tables import Source
from eml.summary.labelling import label_tasks
from eml.summary.labels import labels_between_milestones, labels_of, required, units_of
from eml.summary.links import TaskLink, laid_out, read_links
from eml.summary.namesakes import surroundings_of
from eml.summary.network import PhaseNetwork, build_network
from eml.summary.plan import ProjectPlan, read_plan
from eml.summary.result import Summary
from eml.summary.review import read_corrections, review_list
from eml.summary.risk import Risk, simulate
from eml.summary.selection import PhaseSearch
from eml.summary.uncertainty import Evidence, Uncertainty

_MODELS = ("auto", "classifier", "hmm")


def summarize(
    plan: Source,
    train: Source | None = None,
    label: str = "phase",
    unit: str | None = None,
    *,
    milestones: Source | None = None,
    corrections: Source | None = None,
    columns: Mapping[str, str] | None = None,
    model: str = "auto",
    transition_weight: float | None = None,
    threshold: float | None = None,
    uncertainty: Uncertainty | None = None,
) -> Summary:
    """Put each task of `plan` in a phase as `train` does, and estimate the finish.

    plan, train: a DataFrame, or a CSV, Excel, MS Project XML or Primavera XER file. With no
        `train`, the labels that `plan` has are kept and the others are filled in.
    label: a column, an activity code, a WBS level such as "wbs:2", "headings" or "milestones".
    unit: a column, code or WBS level that parts the plan into vehicles, floors or sites.
    milestones: labels in place of `label`, from a table of `phase` and `start` or `finish`.
    corrections: the review list with `correction` filled in. They are kept and learned from.
    columns: headers that are not recognised, by role: {"name": "Werkzaamheid"}.
    model, transition_weight, threshold: chosen by cross-validation unless given.
    """
    _check_options(model, transition_weight, threshold)
    reading = (columns or {}, [label, unit or label])
    target = read_plan(plan, "The plan", *reading)
    example = target if train is None else read_plan(train, "The training plan", *reading)
    for header in filter(None, (unit, *(columns or {}).values())):
        if example.column(header) is None:
            required(target, header)
    tasks, links = _linked_tasks(target, unit)
    training = _labelled_tasks(example, unit, label, milestones)
    tasks = tasks.assign(surroundings=surroundings_of(tasks, links))
    training["surroundings"] = (
        tasks["surroundings"] if train is None else _training_surroundings(example, unit)
    )
    corrected = pd.Series(None, tasks.index, object)
    if corrections is not None:
        corrected = read_corrections(corrections, tasks, training["phase"])
    known = corrected.fillna(training["phase"]) if train is None else corrected

    timed = all(table["start"].notna().any() for table in (tasks, training))
    search = PhaseSearch(
        model=None if model == "auto" else model,
        transition_weight=transition_weight,
        threshold=threshold,
        dated=timed,
    )
    found, validation = label_tasks(tasks, training, known, search)
    tasks = tasks.join(found)
    network = build_network(tasks, links, target.dated)
    risk = _risk(target, network, Evidence(tasks, training), uncertainty or Uncertainty())
    notes = _notes(target, example, unit, tasks, network)
    if validation.dates_differ:
        notes.append(
            "The phases come at other times than in the training plan, so a task's place in time "
            "was not used. If the plan repeats floors, vehicles or sites, name them with --unit."
        )
    return Summary(
        tasks=_with_phases(target.table.loc[tasks.index], found),
        review=review_list(tasks, corrected),
        validation=validation,
        agreement=_agreement(target.column(label), found["phase"][known.isna()]),
        risk=risk,
        network=network,
        timeline=tasks[["name", "unit", "phase", "start", "finish"]],
        notes=tuple(notes),
    )


def _check_options(model: str, transition_weight: float | None, threshold: float | None) -> None:
    if model not in _MODELS:
        raise EmlError(f"There is no model {model!r}. Choose one of: {', '.join(_MODELS)}.")
    limits = {"transition weight": (transition_weight, 10), "threshold": (threshold, 1)}
    for name, (value, most) in limits.items():
        if value is not None and not 0 <= value <= most:
            raise EmlError(f"The {name} is {value:g}. Give one from 0 to {most}.")


def _linked_tasks(plan: ProjectPlan, unit: str | None) -> tuple[pd.DataFrame, list[TaskLink]]:
    rows = plan.rows.assign(unit=units_of(plan, unit))
    links = read_links(rows, plan.dated)
    rows = laid_out(rows, links)
    return rows[rows["is_task"]], links


def _training_surroundings(plan: ProjectPlan, unit: str | None) -> pd.Series:
    try:
        return surroundings_of(*_linked_tasks(plan, unit))
    except EmlError:  # a training plan's links are only hints, so faulty ones do not stop the run
        rows = plan.rows.assign(unit=units_of(plan, unit))
        return surroundings_of(rows[rows["is_task"]], [])


def _labelled_tasks(
    plan: ProjectPlan, unit: str | None, label: str, milestones: Source | None
) -> pd.DataFrame:
    units = units_of(plan, unit)
    if milestones is None:
        phases = labels_of(plan, units, label)
    else:
        phases = labels_between_milestones(plan, units, milestones)
    return plan.rows.assign(unit=units, phase=phases)[plan.rows["is_task"]]


def _risk(
    plan: ProjectPlan, network: PhaseNetwork, evidence: Evidence, given: Uncertainty
) -> Risk | None:
    if network.phases["start"].isna().all():
        return None
    if given.status_date is None and plan.dated:
        given = replace(given, status_date=plan.table.attrs.get("status_date") or None)
    return simulate(network, evidence, given)


def _with_phases(table: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """The plan's own columns, with `given_` before any whose name is needed for a result."""
    clashing = filter(None, (find_column(table, name) for name in found))
    renamed = {header: f"given_{header}" for header in clashing}
    kept = table.drop(columns=list(renamed.values()), errors="ignore").rename(columns=renamed)
    return kept.join(found).reset_index(drop=True)


def _agreement(own: pd.Series | None, found: pd.Series) -> float | None:
    if own is None or (own := own[found.index].dropna()).empty:
        return None
    return float((own.str.casefold() == found[own.index].str.casefold()).mean())


def _notes(
    plan: ProjectPlan,
    example: ProjectPlan,
    unit: str | None,
    tasks: pd.DataFrame,
    network: PhaseNetwork,
) -> list[str]:
    notes = [
        f"{one.owner} has no {unit!r}, and counts as one unit."
        for one in (plan, example)
        if unit is not None and one.column(unit) is None
    ]
    if left_out := (~plan.rows["is_task"]).sum():
        notes.append(f"{left_out:,} heading or blank row(s) are not tasks, and are left out.")
    if network.phases["start"].isna().all():
        notes.append(
            "There are no spans and no risk figures, as the plan has neither `start` and "
            "`finish` nor `duration` and `predecessors`. Name other headers with --column."
        )
    elif undated := (tasks["start"].isna() & ~tasks["is_support"]).sum():
        notes.append(f"{undated:,} row(s) have no dates of their own, and so shape no span.")
    if support := tasks["is_support"].sum():
        notes.append(
            f"{support:,} level-of-effort task(s) follow other work. They get a phase and count "
            "in its cost, but shape no span and pass on no delay."
        )
    if plan.costed and (costless := tasks["cost"].isna()).any():
        notes.append(
            f"{costless.sum():,} task(s) have an empty cost, or an error such as #REF!, first "
            f"{tasks['name'][costless.idxmax()]!r}. They count as costing nothing."
        )
    if network.ties["inferred"].any():
        notes.append(
            "Where a unit has no links between its phases, each phase is taken to follow the "
            "earlier one that finishes nearest to its start."
        )
    if network.ties["inferred"].all() and len(network.ties) and tasks["unit"].nunique() > 1:
        notes.append(
            "No link joins the units, so a delay in one never holds up another. "
            "If it would, the finish dates are too early: add `predecessors`."
        )
    return notes
