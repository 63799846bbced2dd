"""A generated cluster and a generated factory, for the demo.

In the cluster, how many nodes suit a job depends on the job. Work divides over the nodes, but each
node adds coordination, and a job whose data does not fit in its nodes' memory spills to disk.
Runtimes are in seconds.
"""

import numpy as np
import pandas as pd

POOL = 32
NODES = (1, 2, 4, 6, 8, 12, 16)
_NODE_MEMORY_GB = 16
# For each application: seconds of work a gigabyte, memory a gigabyte, and seconds lost a node.
_APPLICATIONS = {"sort": (14, 1.0, 4.0), "join": (20, 2.0, 7.0), "train": (38, 3.0, 1.5)}


def generated_jobs(count: int, seed: int = 1) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    application = rng.choice(list(_APPLICATIONS), count)
    return pd.DataFrame(
        {
            "job": [f"{name}-{k + 1}" for k, name in enumerate(application)],
            "application": application,
            "input_gb": np.exp(rng.uniform(np.log(4), np.log(80), count)).round(1),
        }
    )


def generated_log(count: int = 1500, seed: int = 0) -> pd.DataFrame:
    runs, rng = generated_jobs(count, seed).drop(columns="job"), np.random.default_rng([seed, 1])
    nodes, size = rng.choice(NODES, count), runs["input_gb"].to_numpy()
    work, memory, loss = np.array([_APPLICATIONS[name] for name in runs["application"]]).T
    spilled = np.maximum(1 - nodes * _NODE_MEMORY_GB / (memory * size), 0)
    runtime = 20 + work * size / nodes * (1 + 2.5 * spilled) + loss * nodes
    return runs.assign(nodes=nodes, runtime=(runtime * rng.lognormal(0, 0.05, count)).round(1))


# For each operation: its machines and their paces, and the minutes that one part takes.
_OPERATIONS = {
    "saw": ({"SAW1": 1.0, "SAW2": 1.3}, 1.0),
    "mill": ({"MILL1": 0.8, "MILL2": 1.0, "MILL3": 1.4}, 2.4),
    "paint": ({"BOOTH": 1.0}, 0.5),
    "pack": ({"BENCH": 1.0}, 0.5),
}
_MATERIALS = {"aluminium": 0.7, "steel": 1.0, "titanium": 1.6}
_COLOURS = ("white", "red", "black")
_MONDAY = pd.Timestamp("2027-01-04 06:00")


def factory_minutes(runs: pd.DataFrame) -> pd.Series:
    """The true mean duration of operations on their machines."""
    pace = runs["machine"].map({m: p for own, _ in _OPERATIONS.values() for m, p in own.items()})
    a_part = runs["operation"].map({name: minutes for name, (_, minutes) in _OPERATIONS.items()})
    hardness = runs["material"].map(_MATERIALS).where(runs["operation"].isin(["saw", "mill"]), 1.0)
    return 10 + runs["parts"] * a_part * pace * hardness


def generated_factory(orders: int = 12, seed: int = 0, runs: int = 600) -> dict[str, pd.DataFrame]:
    """A small factory's `log`, `jobs`, `machines`, `closed` times and `changeovers`.

    An order is sawn, milled, painted, left to dry and packed. The booth must be cleaned between
    colours, longest from dark to light. Two operators share the mills, and the nights are closed.
    """
    rng = np.random.default_rng(seed)
    stations = [(m, name) for name, (machines, _) in _OPERATIONS.items() for m in machines]
    log = pd.DataFrame(stations, columns=["machine", "operation"]).sample(
        runs, replace=True, random_state=seed
    )
    log = log.assign(material=rng.choice(list(_MATERIALS), runs), parts=rng.integers(20, 121, runs))
    log["minutes"] = (factory_minutes(log) * rng.lognormal(0, 0.06, runs)).round(1)
    days = rng.integers(0, max(orders // 4, 1), orders)
    book = pd.DataFrame(
        {
            "order": [f"A{number + 101}" for number in range(orders)],
            "material": rng.choice(list(_MATERIALS), orders),
            "colour": rng.choice(_COLOURS, orders),
            "parts": rng.integers(20, 121, orders),
            "due": _MONDAY + pd.to_timedelta(24 * days + 12, "h"),
            "weight": rng.choice([1, 1, 3], orders),
        }
    )
    jobs = book.merge(pd.DataFrame({"operation": list(_OPERATIONS)}), how="cross")
    jobs.insert(0, "job", jobs["order"] + " " + jobs["operation"])
    is_rush = (jobs["order"] == book["order"].iloc[-1]) & (jobs["operation"] == "pack")
    jobs = jobs.assign(
        eligible=jobs["operation"].map({name: ";".join(m) for name, (m, _) in _OPERATIONS.items()}),
        operator=pd.Series(rng.choice(["fitter 1", "fitter 2"], len(jobs))).where(
            jobs["operation"] == "mill"
        ),
        lag=pd.Series(60, jobs.index).where(jobs["operation"] == "pack"),
        deadline=pd.Series(_MONDAY + pd.Timedelta(hours=36), jobs.index).where(is_rush),
    )
    cleaning = [
        ("BOOTH", one, other, 15 if _COLOURS.index(one) < _COLOURS.index(other) else 45)
        for one in _COLOURS
        for other in _COLOURS
        if one != other
    ]
    service = [str(_MONDAY + pd.Timedelta(hours=hours)) for hours in (26, 30)]
    closed = [(None, "22:00", "06:00"), ("MILL1", *service)]
    return {
        "log": log.reset_index(drop=True),
        "jobs": jobs,
        "machines": pd.DataFrame({"machine": [machine for machine, _ in stations]}),
        "closed": pd.DataFrame(closed, columns=["machine", "start", "end"]),
        "changeovers": pd.DataFrame(cleaning, columns=["machine", "from", "to", "duration"]),
    }
