"""A job for every feature, run in a folder of inputs. Each imports only what its user would."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import eml

TIME_LIMIT = 3
INPUTS = 6  # of the trees and the network; the wide network has four times as many


class Job(NamedTuple):
    size: int
    unit: str
    call: Callable[[], Any] | None
    command: str | None = None  # what follows `eml`


def _size(name: str) -> int:
    return json.loads(Path("sizes.json").read_text())[name]


def _limited(function: Callable[..., Any], *arguments: Any, **settings: Any) -> None:
    """Call with the time limit, and print how long that one call took."""
    began = time.perf_counter()
    function(*arguments, time_limit=TIME_LIMIT, **settings)
    print(f"limited call: {time.perf_counter() - began}")


def _fit() -> Any:
    from eml import learn

    return learn.fit("runs.csv", "runtime")


def _predict() -> Any:
    from eml import learn

    return learn.load("../runs.eml").predict("many_jobs.csv")


def _leaderboard() -> Any:
    from eml import learn

    return learn.leaderboard("few_runs.csv", "runtime")


def _select() -> Any:
    from eml import learn

    return learn.select("wide.csv", "runtime")


def _schedule() -> Any:
    from eml.scheduling import schedule

    return _limited(schedule, "jobs.csv", "../runs.eml", choose=["nodes"], capacity={"nodes": 32})


def _replay() -> Any:
    from eml.scheduling import replay

    return replay("cluster.csv", 4, windows=10)


def _shop(name: str) -> Any:
    from eml.scheduling import schedule

    return _limited(schedule, "orders.csv", **_SHOPS[name])


def _shop_job(name: str) -> Job:
    flags = " ".join(f"--{key} {value}" for key, value in _SHOPS[name].items())
    return Job(200, "jobs", lambda: _shop(name), f"schedule orders.csv {flags} {_LIMITED}")


def _pool() -> Any:
    from eml.scheduling import replay

    return replay("pool.csv", capacity={"processors": 128})


def _fit_recurring() -> Any:
    from eml import learn

    return learn.fit("recurring.csv")


def _dispatch() -> Any:
    from eml.thermal import dispatch

    return _limited(dispatch, "cpis.csv", "../chip")


def _queue_fit() -> Any:
    from eml.learn import service

    return service.fit("calls.csv", "called", "ended", ["items"])


def _queue_model() -> Any:
    from eml.learn import service

    return service.load("../calls.eml")


def _summarize() -> Any:
    from eml.summary import summarize

    return summarize("plan.csv", "train.csv", unit="vehicle")


def _active_learning() -> Any:
    import numpy as np

    from eml.learn import Experiment, active_learning

    def valley(x: float, y: float, z: float) -> float:
        return float(np.sin(3 * x) * np.cos(2 * y) - (z - x * y) ** 2)

    budget = _size("active learning")
    experiment = Experiment(valley, dict.fromkeys("xyz", (-1, 1)))
    return active_learning(experiment, budget=budget)


def _embed(model: str, rows: int = 1) -> tuple[Any, Any, Any]:
    import highspy

    host = highspy.Highs()
    host.silent()
    x = host.addVariables(rows, INPUTS, lb=-1, ub=1)
    return host, x, eml.embed(host, model, x)


def _solve(model: str) -> Any:
    """The rows share a budget, so that none can be optimised alone."""
    import highspy

    host, x, embedding = _embed(model, _size("solve trees"))
    host.addConstr(x.sum() <= -len(x))
    host.setObjective(embedding.outputs.sum(), highspy.ObjSense.kMaximize)
    return _limited(eml.solve, host)


def _optimize(model: str) -> Any:
    return _limited(eml.optimize, model, -1, 1)


def _tighten(model: str, **settings: Any) -> Any:
    return _limited(eml.tighten, model, -1, 1, **settings)


_LIMITED = f"--time-limit {TIME_LIMIT} --out out"
_CHOICE = "--choose nodes --capacity nodes=32"
_CALLS = "--arrival called --departure ended --features items"
_ROUTES = {"modes": "modes.csv", "orders": "order", "now": "2027-01-04T06:00"}
_RULES = {"closed": "closed.csv", "setup": "changeovers.csv", "family": "colour"}
_SHOPS = {
    "shop": _ROUTES | {"objective": "makespan"},
    "shop with rules": _ROUTES | _RULES | {"objective": "tardiness+setup"},
    "re-plan": _ROUTES | _RULES | {"objective": "tardiness+setup", "start": "earlier.csv"},
}
JOBS = {
    "demo": Job(24, "jobs", None, f"demo --jobs {{size}} {_LIMITED}"),
    "schedule": Job(
        100, "jobs", _schedule, f"schedule jobs.csv --model ../runs.eml {_CHOICE} {_LIMITED}"
    ),
    "replay": Job(2000, "jobs", _replay, "replay cluster.csv --machines 4 --windows 10 --out out"),
    **{name: _shop_job(name) for name in _SHOPS},
    "replay on a pool": Job(
        5000, "jobs", _pool, "replay pool.csv --capacity processors=128 --out out"
    ),
    "fit recurring": Job(2000, "runs", _fit_recurring, "fit recurring.csv --out out.eml"),
    "dispatch": Job(96, "jobs", _dispatch, f"dispatch cpis.csv --platform ../chip {_LIMITED}"),
    "fit": Job(2000, "runs", _fit, "fit runs.csv --target runtime --out out.eml"),
    "predict": Job(5000, "jobs", _predict, "predict ../runs.eml many_jobs.csv"),
    "leaderboard": Job(
        500, "runs", _leaderboard, "leaderboard few_runs.csv --target runtime --out out"
    ),
    "select": Job(1000, "runs", _select, "select wide.csv --target runtime"),
    "queue fit": Job(2000, "visits", _queue_fit, f"queue fit calls.csv {_CALLS} --out out.eml"),
    "queue sample": Job(
        2000,
        "visits",
        lambda: _queue_model().scenarios("calls.csv", 100),
        "queue sample ../calls.eml calls.csv --samples 100",
    ),
    "queue score": Job(
        2000,
        "visits",
        lambda: _queue_model().score("calls.csv"),
        "queue score ../calls.eml calls.csv",
    ),
    "queue arrivals": Job(
        2000,
        "visits",
        lambda: _queue_model().generate_arrivals(_size("queue arrivals")),
        "queue arrivals ../calls.eml --count {size}",
    ),
    "summarize": Job(
        500, "tasks", _summarize, "summarize plan.csv --train train.csv --unit vehicle --out out"
    ),
    "active learning": Job(20, "runs", _active_learning),
    "embed trees": Job(50, "trees", lambda: _embed("trees.eml")),
    "embed network": Job(32, "neurons", lambda: _embed("network.eml")),
    "tighten trees": Job(50, "trees", lambda: _tighten("trees.eml")),
    "tighten network": Job(32, "neurons", lambda: _tighten("network.eml")),
    "tighten by MILP": Job(32, "neurons", lambda: _tighten("network.eml", method="milp")),
    "optimize trees": Job(50, "trees", lambda: _optimize("trees.eml")),
    "optimize network": Job(32, "neurons", lambda: _optimize("network.eml")),
    "optimize wide network": Job(32, "neurons", lambda: _optimize("wide_network.eml")),
    "solve trees": Job(2, "rows", lambda: _solve("../1/trees.eml")),
    "solve network": Job(2, "rows", lambda: _solve("../1/network.eml")),
}
