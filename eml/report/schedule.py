"""The page for a schedule, and the files that the commands write."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from eml.files.columns import column_key
from eml.files.outputs import csv_text, json_text
from eml.files.times import UNITS
from eml.report import listings
from eml.report.gantt import add_gantt
from eml.report.page import ALERT, MUTED, PALETTE, Figure, Page, axis, label, number
from eml.report.quantities import TERMS, Quantities
from eml.scheduling import Schedule
from eml.scheduling.critical import critical_path
from eml.scheduling.machines import AT_ONCE
from eml.scheduling.saved import plan_text
from eml.scheduling.slurm import is_queue, slurm_script
from eml.scheduling.validate import usage

_MOST_POINTS = 3000
_USELESS_GAP = 0.995  # a bound so low says nothing
_TIMES = ("start", "end", "starts_at", "ends_at")


def schedule_files(schedule: Schedule, slurm: bool = False) -> dict[str, str]:
    """The contents of schedule.csv, summary.json, plan.json and report.html, by name.

    A front adds front.csv and a file for each plan. `slurm` or a live queue adds submit.sh.
    """
    files = {
        "schedule.csv": csv_text(full_table(schedule)),
        "summary.json": json_text(schedule.summary()),
        "plan.json": plan_text(schedule),
        "report.html": schedule_page(schedule).html(),
    }
    if slurm or is_queue(schedule):
        files["submit.sh"] = slurm_script(schedule)
    if schedule.front:
        files["front.csv"] = csv_text(schedule.front_table)
    for place, plan in enumerate(schedule.front, 1):
        files[f"front/plan_{place}.csv"] = csv_text(full_table(plan))
    return files


def full_table(schedule: Schedule) -> pd.DataFrame:
    """The schedule's table, then what further models predict, then the user's own columns."""
    table, own = schedule.table, schedule.problem.jobs.own
    table = table.assign(**{name: schedule.inputs[name] for name in schedule.problem.predicted})
    if own is None:
        return table
    taken, times = set(map(column_key, table.columns)), set(map(column_key, _TIMES))
    own = own.rename(columns=lambda name: f"{name} (given)" if column_key(name) in times else name)
    own = own[[name for name in own if column_key(name) not in taken]]
    # Whole numbers were read as floats if their column has a blank.
    whole = [
        n
        for n, c in own.items()
        if c.dtype.kind == "f" and (c.dropna() % 1 == 0).all() and c.abs().max() < 2**53
    ]
    return table.join(own.astype(dict.fromkeys(whole, "Int64")))


def schedule_page(schedule: Schedule) -> Page:
    units, jobs = Quantities(schedule), schedule.problem.jobs
    orders = f" in {len(jobs.final):,} orders" if jobs.orders else ""
    period = f"From {units.moment(units.span[0])} to {units.moment(units.span[1])}. "
    stopped = " of a search that was stopped early" if schedule.interrupted else ""
    page = Page(
        f"Schedule of {len(jobs):,} jobs{orders}",
        f"{period if jobs.calendar else ''}Found in {schedule.seconds:.1f} s{stopped}, and "
        "checked against every rule.",
    )
    path, details = critical_path(schedule.timeline), listings.job_details(units)
    page.figures(*_headlines(units), *_totals(units))
    page.notes(note for note in schedule.notes if note not in schedule.problem.notes)
    add_gantt(page, units, details, [step.job for step in path])
    if schedule.problem.notes:
        page.text("How the input was read", *schedule.problem.notes)
    _add_front(page, units)
    listings.add_orders(page, units)
    listings.add_machines(page, units)
    listings.add_critical_path(page, units, path)
    _add_resource_use(page, units)
    _add_gain(page, units)
    _add_accuracy(page, units)
    listings.add_jobs(page, details, f"All are in schedule.csv. {time_scale(schedule)}.")
    return page


def time_scale(schedule: Schedule) -> str:
    """What `start` and `end` count."""
    jobs, step = schedule.problem.jobs, schedule.resolution
    if jobs.calendar is not None:
        step *= jobs.calendar.seconds
        return f"Its times are in {jobs.calendar}, rounded up to multiples of {step:g} s"
    unit = UNITS.get(jobs.unit or "", "the unit of the durations")
    return f"Its times are in {unit}, rounded up to multiples of {step:g}"


def proof(schedule: Schedule) -> str:
    """What the status means. With a model, it speaks only of the predictions."""
    runtime = schedule.problem.runtime
    if runtime is not None and runtime.is_poor:
        return "only as predicted, and the model is poor"
    if schedule.status == "optimal":
        claim = "no schedule is better"
    elif schedule.gap < _USELESS_GAP:
        claim = f"the best is at most {schedule.gap:.{1 + (schedule.gap < 0.01)}%} lower"
    else:
        return "it keeps every rule; a better one may exist"
    return claim if runtime is None else f"{claim}, if the predictions hold"


def objective_range(units: Quantities) -> str:
    expected, objective = units.schedule.expected, units.schedule.problem.objective
    assert expected is not None
    low, high = (units.term(objective, value) for value in (expected.low, expected.high))
    return f"{low.partition(' ')[0]} to {high}"


def gain_range(schedule: Schedule) -> str:
    """Empty if there is none, or the schedule is its own baseline."""
    expected = schedule.expected
    if expected is None or not (expected.gain_low or expected.gain_high):
        return ""
    noise = ", so within the noise" * expected.gain_is_noise
    return f"80% range {expected.gain_low:.1%} to {expected.gain_high:.1%}{noise}"


def _headlines(units: Quantities) -> Iterator[Figure]:
    schedule, objective = units.schedule, units.schedule.problem.objective
    unit = units.term_scale(objective)[1]
    if objective == "cost":
        yield Figure("Cost", schedule.objective, f"{unit}; lower bound {number(schedule.bound)}")
    else:
        tells = schedule.bound and schedule.gap < _USELESS_GAP
        bound = f"lower bound {units.term(objective, schedule.bound)}" if tells else ""
        yield Figure(units.objective_name, units.term(objective, schedule.objective), bound)
    if schedule.expected is not None:
        yield Figure("Expect", objective_range(units), "80% range, from the model's errors")
    yield Figure("Status", schedule.status, proof(schedule))
    if schedule.baseline is not None:
        gain = "Gain" if schedule.problem.runtime is None else "Predicted gain"
        note = "; ".join(filter(None, [f"over {schedule.baseline[0]}", gain_range(schedule)]))
        yield Figure(gain, f"{schedule.gain:.1%}", note)


def _totals(units: Quantities) -> Iterator[Figure]:
    schedule, problem = units.schedule, units.schedule.problem
    line, jobs = schedule.timeline, problem.jobs
    if jobs.calendar is not None:
        last = jobs.calendar.dates([units.span[1]])[0]
        yield Figure("All done by", f"{last.day} {last:%b}", f"{last:%A}, at {last:%H:%M}")
    elif problem.objective != "makespan":
        yield Figure("All done after", units.length(units.span[1]))
    if dated := np.isfinite(jobs.due).sum():
        late, worst = (line.late_by > 0).sum(), units.length(line.late_by.max())
        note = f"of {dated:,} with a due date" + f"; the worst by {worst}" * bool(late)
        yield Figure("Late orders" if jobs.orders else "Late jobs", late, note)
    if dated := np.isfinite(jobs.deadline).sum():
        spare = units.length(max((jobs.deadline - line.end).min(), 0))
        note = f"the tightest with {spare} to spare"
        if schedule.expected is not None:
            note += f"; all hold in {schedule.expected.chance_of_deadlines:.0%} of cases"
        yield Figure("Deadlines met", f"{dated:,} of {dated:,}", note)
    if problem.setup is not None and problem.objective != "setup":
        count = f"in {(line.changeover > 0).sum():,} changeovers"
        yield Figure("Changeover time", units.length(schedule.measures["setup"]), count)
    if problem.price and problem.objective != "cost":
        yield Figure("Cost", schedule.measures["cost"], units.term_scale("cost")[1])
    for name, limit in problem.budget.items():
        spent, time = (
            line.rows[name].to_numpy(float) @ line.worked,
            UNITS.get(jobs.unit or "", "time"),
        )
        yield Figure(f"{name} × {time}", spent, f"of a budget of {number(limit)}")
    for name, limit in problem.total.items():
        yield Figure(f"Total {name}", line.rows[name].sum(), f"of at most {number(limit)}")
    if schedule.moved is not None:
        yield Figure("Jobs moved", schedule.moved, "since the earlier plan")


def _add_resource_use(page: Page, units: Quantities) -> None:
    line, problem = units.schedule.timeline, units.schedule.problem
    limits, machines = dict(problem.capacity), problem.machines
    for name, sizes in ({} if machines is None else machines.capacity).items():
        if machines is not None and name != AT_ONCE:
            limits[name] = sizes[machines.kind].sum()
    for name, limit in limits.items():
        times, used = usage(line.start, line.end, line.rows[name].to_numpy(float))
        mean = used[:-1] @ np.diff(times) / (np.ptp(times) or 1.0)
        if len(times) > 2 * _MOST_POINTS:
            first = np.arange(0, len(times), len(times) // _MOST_POINTS)
            times, used = (
                np.append(times[first], times[-1]),
                np.append(np.maximum.reduceat(used, first), 0),
            )
        use = {"x": units.on_axis(times), "y": used.round(9), "name": "in use", "fill": "tozeroy"}
        most = {"x": units.on_axis(times[[0, -1]]), "y": [limit, limit], "name": "available"}
        page.chart(
            f"Resource use: {name}",
            [
                use | {"mode": "lines", "line": {"shape": "hv", "width": 1}},
                most | {"mode": "lines", "line": {"color": ALERT, "dash": "dash", "width": 1}},
            ],
            f"{mean / (limit or 1):.1%} in use, on average, from the first start to the last end.",
            height=200,
            xaxis=units.time_axis(),
            yaxis=axis(name, range=[0, 1.08 * limit]),
        )


def _add_front(page: Page, units: Quantities) -> None:
    schedule = units.schedule
    if not schedule.front:
        return
    table, axes, points, own = schedule.front_table, {}, {}, {}
    for key, name in zip("xy", schedule.traded, strict=True):
        scale, unit = units.term_scale(name)
        points[key], own[key] = table[name] * scale, [schedule.measures[name] * scale]
        axes[f"{key}axis"] = axis(f"{TERMS[name].lower()}, in {unit}")
    plans = {"text": table["plan"], "textposition": "top right", "name": "plans"}
    ring = {"symbol": "circle-open", "size": 16, "color": ALERT, "line": {"width": 2}}
    page.chart(
        "Trade-off between {} and {}".format(*(TERMS[name].lower() for name in schedule.traded)),
        [
            points | plans | {"mode": "lines+markers+text", "line": {"shape": "hv", "width": 1}},
            own | {"mode": "markers", "marker": ring, "name": "this schedule"},
        ],
        "No plan that was found beats one of these in both. Plan 1 is in front/plan_1.csv.",
        height=340,
        xaxis=axes["xaxis"],
        yaxis=axes["yaxis"],
    )


def _add_gain(page: Page, units: Quantities) -> None:
    schedule = units.schedule
    if schedule.baseline is None:
        return
    (name, baseline), objective = schedule.baseline, schedule.problem.objective
    fixed, (scale, unit) = name.endswith("for every job"), units.term_scale(objective)
    values = [scale * value for value in (baseline, schedule.objective, schedule.bound)]
    bars = {
        "type": "bar",
        "x": ["fixed beforehand" if fixed else label(name), "this schedule", "lower bound"],
        "y": values,
        "text": list(map(number, values)),
        "hoverinfo": "skip",
        "width": 0.55,
        "marker": {"color": [MUTED, PALETTE[0], "#d5dbe1"]},
    }
    page.chart(
        "Gain over fixing the choices beforehand" if fixed else "Gain over a plain rule",
        [bars],
        f"The best schedule found with one choice for all has {name}." if fixed else "",
        half=True,
        yaxis=axis(f"{units.objective_name.lower()}, in {unit}"),
    )


def _add_accuracy(page: Page, units: Quantities) -> None:
    runtime, title = units.schedule.problem.runtime, "Predicted against actual"
    if runtime is None:
        return
    if runtime.held_out is None or runtime.error is None:
        page.text(title, "The model came without held-out runs to compare with.", half=True)
        return
    runs = runtime.held_out
    which = "held-out runs" if runtime.source else "runs of the log, which the model may have seen"
    caption = f"{len(runs):,} {which}. The errors sum to {runtime.error:.1%} of their time."
    unit = UNITS.get(units.schedule.problem.jobs.unit or "", "time units")
    runs = runs.iloc[:: -(-len(runs) // _MOST_POINTS)]
    both = runs[["actual", "duration"]].to_numpy()
    ends = [both.min(), both.max()]
    scale = (
        {"type": "log", "dtick": "D2" if ends[1] < 1e3 * ends[0] else 1}
        if 0 < 20 * ends[0] < ends[1]
        else {}
    )
    page.chart(
        title,
        [
            {"x": ends, "y": ends, "mode": "lines", "line": {"color": MUTED, "width": 1}},
            {
                "x": runs["actual"],
                "y": runs["duration"],
                "mode": "markers",
                "marker": {"color": PALETTE[0], "size": 5, "opacity": 0.55},
                "hovertemplate": "actual %{x:.4~s}<br>predicted %{y:.4~s}<extra></extra>",
            },
        ],
        caption,
        half=True,
        showlegend=False,
        xaxis=axis(f"actual, in {unit}", minorloglabels="complete", **scale),
        yaxis=axis(f"predicted, in {unit}", minorloglabels="complete", **scale),
    )
