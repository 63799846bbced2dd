"""Solve tiny generated problems at awkward scales in every way, and compare with brute force.

A seed draws a model, the scales of its inputs and its output, and a problem. A *wrong claim* is an
output that differs from the source model's prediction at the raw values that came back. A *false
proof* is an "optimal" that a feasible point beats, or an "infeasible" where one exists. The points
are the whole domain where the inputs are small integers, and otherwise the data and a sample.

Many hosts' models carry no solver options, so there eml refuses the user's own call on a tiny
output. It is then multiplied as the refusal says, and a right answer counts as *multiplied*.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import gurobipy
import lightgbm
import numpy as np
import pandas as pd
import xgboost
from scipy.optimize import LinearConstraint
from sklearn import ensemble
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import eml
from benchmarks.summary import markdown
from eml.predictors.arrays import Floats
from tests.embedding.solvers import DRIVERS
from tests.embedding.test_solve import MILP, set_objective

ROWS, SAMPLES = 200, 1500
VERDICTS = "right", "multiplied", "refused", "unproven", "wrong claim", "false proof"
GAP = 1e-4  # relative, as eml.solve and eml.optimize have it
ABSOLUTE_GAP = 1e-6  # HiGHS's default, which holds for an objective that has no prediction in it
CLAIM_SLACK, PROOF_SLACK = 1e-4, 1e-3  # of the spread of the predictions on the data
PROBABILITY_SLACK = 1e-7  # absolute; a saturated probability has hardly any spread


def _boosted() -> Any:
    return ensemble.GradientBoostingRegressor(
        n_estimators=3, max_depth=2, learning_rate=0.5, random_state=0
    )


def _lightgbm(**options: Any) -> Any:
    small = {"n_estimators": 3, "num_leaves": 5, "min_child_samples": 5, "learning_rate": 0.5}
    return lightgbm.LGBMRegressor(**small, **options, n_jobs=1, verbose=-1)


def _network(activation: str, *widths: int) -> Any:
    layers = MLPRegressor(
        hidden_layer_sizes=widths,
        activation=activation,
        solver="lbfgs",
        max_iter=20,
        random_state=0,
    )
    scaled = make_pipeline(StandardScaler(), layers)
    return TransformedTargetRegressor(scaled, transformer=StandardScaler())


def _line() -> Any:
    return make_pipeline(StandardScaler(), LinearRegression())


MODELS: dict[str, Callable[[], Any]] = {
    "boosting": _boosted,
    "forest": lambda: ensemble.RandomForestRegressor(2, max_depth=3, random_state=0),
    "xgboost": lambda: xgboost.XGBRegressor(n_estimators=3, max_depth=2, n_jobs=1),
    "lightgbm": _lightgbm,
    "lightgbm, zeros": _lightgbm,
    "lightgbm, category": lambda: _lightgbm(min_data_per_group=5, cat_smooth=1),
    "linear leaves": lambda: _lightgbm(linear_tree=True).set_params(n_estimators=2, num_leaves=3),
    "line": _line,
    "network": lambda: _network("relu", 5),
    "deep network": lambda: _network("relu", 4, 3),
    "tanh network": lambda: _network("tanh", 1),
    "voting": lambda: ensemble.VotingRegressor([("trees", _boosted()), ("line", _line())]),
    "stacking": lambda: ensemble.StackingRegressor(
        [("trees", _boosted()), ("line", _line())], LinearRegression(), cv=2
    ),
    "pca, trees": lambda: make_pipeline(StandardScaler(), PCA(2), _boosted()),
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression()),
}
# The ranges of two inputs that share a budget, then the range and the offset of a third.
INPUTS = {
    "plain": (100, 1, 0),
    "integers": (11, 7, 0),
    "timestamp": (100, 3e7, 1.7e9),
    "one day": (1, 86_400, 1.7e9),
    "offset": (10, 50, 1e5),
    "wide": (1e7, 1e5, 0),
    "huge": (1e9, 1, 0),
    "narrow": (0.1, 1e-4, 0),
    "loose, row first": (100, 1, 0),
    "loose, row last": (100, 1, 0),
}
OUTPUTS = {"plain": (1, 0), "tiny": (1e-5, 0), "huge": (1e7, 0), "offset": (1, 1e4)}


@dataclass(frozen=True, eq=False)
class Case:
    """A model on a box, with a budget on its first two inputs."""

    names: dict[str, Any]
    model: Any
    output: str
    lower: Floats
    upper: Floats
    integer: list[int]
    budget: float
    points: Floats  # all feasible
    values: Floats
    spread: float

    def predict(self, X: Floats) -> Floats:
        return _predict(self.model, self.output, X)


class Answer(NamedTuple):
    status: str
    x: Floats | None = None
    claim: float = np.nan
    error_bound: float = 0.0
    multiplied: bool = False


class Goal(NamedTuple):
    """Maximise sign * output; or with a level that it must reach, gains @ x."""

    sign: int
    level: float | None = None
    gains: tuple[int, int, int] = (-1, -1, 0)


def _predict(model: Any, output: str, X: Floats) -> Floats:
    found = model.predict_proba(X)[:, 1] if output == "probability" else model.predict(X)
    return found.astype(float)


def draw(seed: int, one_free: bool = False) -> Case:
    """With `one_free`, two of the inputs are fixed by their bounds."""
    rng = np.random.default_rng(seed)
    kind, inputs = list(MODELS)[seed % len(MODELS)], str(rng.choice(list(INPUTS)))
    outputs = str(rng.choice(list(OUTPUTS), p=[0.4, 0.25, 0.2, 0.15]))
    shared, third, offset = INPUTS[inputs]
    shares = rng.random((ROWS, 3))
    y = np.sin(shares @ rng.normal(0, 3, 3)) + shares @ rng.normal(size=3)
    X, options = shares * [shared, shared, third] + [0, 0, offset], {}
    integer = [0, 1, 2] if inputs == "integers" else [2] * (third > 1 and rng.random() < 0.4)
    if kind == "lightgbm, zeros":
        zeros = rng.random((ROWS, 2)) < 0.3
        X[:, :2] *= ~zeros
        y += zeros @ rng.normal(size=2)
    elif kind == "lightgbm, category":
        X[:, 2] = category = rng.integers(0, 6, ROWS)
        y += rng.normal(size=6)[category]
        integer, options = sorted({*integer, 2}), {"categorical_feature": [2]}
    X[:, integer] = np.round(X[:, integer])
    model, output = MODELS[kind](), "probability" if kind == "logistic" else "value"
    if output == "probability":
        model.fit(X, y > np.median(y))
        outputs = "plain" if outputs == "plain" else "saturated"
        model[-1].intercept_ += (outputs == "saturated") * rng.choice([-1, 1]) * rng.uniform(8, 28)
    else:
        model.fit(X, y * OUTPUTS[outputs][0] + OUTPUTS[outputs][1], **options)

    lower, upper, budget = X.min(axis=0), X.max(axis=0), float(np.median(X[:, 0] + X[:, 1]))
    if inputs == "integers":
        points = np.array(list(product(*map(np.arange, lower, upper + 1))))
    else:
        points = lower + rng.uniform(-0.1, 1.1, (SAMPLES, 3)).clip(0, 1) * (upper - lower)
        points[:, integer] = np.round(points[:, integer])
        points = np.vstack([X, points.clip(lower, upper)])
    fixed = [1, 2 * rng.integers(2)] if one_free else []
    lower[fixed] = upper[fixed] = points[:, fixed] = X[X[:, :2].sum(axis=1) < 0.9 * budget][
        0, fixed
    ]
    # A continuous input keeps a margin beside a split, which may push it over the budget.
    points = points[points[:, 0] + points[:, 1] <= budget * (1 if inputs == "integers" else 0.999)]
    if inputs.startswith("loose"):
        upper[:2] = 10.0 ** rng.choice([4, 6, 9] if "first" in inputs else [3, 4, 5, 6, 9])
        upper[fixed] = lower[fixed]
    return Case(
        names={"seed": seed, "model": kind, "inputs": inputs, "outputs": outputs},
        model=model,
        output=output,
        lower=lower,
        upper=upper,
        integer=integer,
        budget=budget,
        points=points,
        values=_predict(model, output, points),
        spread=float(np.ptp(_predict(model, output, X))),
    )


def in_host(case: Case, predictor: Any, goal: Goal, host: str, call: str) -> Answer:
    for scale in 1.0, 1 / max(case.spread, 1e-6):
        try:
            with warnings.catch_warnings():
                if call == "own call":
                    warnings.filterwarnings("error", ".*Multiply", UserWarning)
                answer = _solved(case, predictor, goal, host, call, scale)
            return answer._replace(multiplied=scale != 1)
        except (eml.EmlError, UserWarning) as refusal:
            if "Multiply" not in (reason := str(refusal)):
                raise
    raise eml.EmlError(reason)


def _solved(case: Case, predictor: Any, goal: Goal, host: str, call: str, scale: float) -> Answer:
    through_eml, encoding = call != "own call", "whole" if call.endswith("whole") else "auto"
    solver = DRIVERS[host](**({"gap": GAP} if host in ("highs", "pyomo", "gurobi") else {}))
    x = solver.variables(case.lower, case.upper, case.integer)
    within_budget = x[0] + x[1] <= (int(case.budget) if 0 in case.integer else case.budget)
    if row_first := case.names["inputs"] != "loose, row last":
        solver.add(within_budget)
    embedding = eml.embed(solver.model, predictor, x, case.output, encoding)
    if not row_first:
        solver.add(within_budget)
    output = embedding.outputs[-1]
    objective = goal.sign * output
    if goal.level is not None:
        solver.add(objective * scale >= goal.level * scale)
        objective = sum(gain * v for gain, v in zip(goal.gains, x, strict=True) if gain)
    else:
        objective = objective * scale
    if through_eml:
        if host in MILP:
            set_objective(host, solver.model, objective, "max")
        else:
            solver.set_objective(objective, "max")
        found = eml.solve(solver.model, time_limit=30, threads=1)
        status, solver.solver = found.status, found.solver
    else:
        status = "infeasible" if solver.optimise(objective, "max") is None else "optimal"
    if status not in ("optimal", "feasible"):
        return Answer(status)
    return Answer(status, solver.read(x), solver.value(output), embedding.error_bound)


def by_optimize(case: Case, predictor: Any, goal: Goal) -> Answer:
    found = eml.optimize(
        predictor,
        case.lower,
        case.upper,
        "max" if goal.sign > 0 else "min",
        integer=case.integer,
        output=case.output,
        constraints=LinearConstraint([1, 1, 0], ub=case.budget),
        time_limit=30,
        threads=1,
    )
    return Answer(found.status, found.x, found.value)


def judge(case: Case, goal: Goal, answer: Answer) -> tuple[str, str]:
    """The verdict, and the figures behind a bad one."""
    if answer.x is None:
        return "false proof" if answer.status == "infeasible" else "unproven", answer.status
    predicted = case.predict(answer.x[None])[0]
    rounding = (1e-6 if case.names["model"] == "xgboost" else 1e-9) * abs(predicted) + 1e-12
    rounding += PROBABILITY_SLACK * (case.output == "probability")
    if abs(answer.claim - predicted) > answer.error_bound + CLAIM_SLACK * case.spread + rounding:
        return "wrong claim", f"{answer.claim:.9g} for {predicted:.9g} at {answer.x.tolist()}"
    if answer.status != "optimal":
        return "unproven", answer.status
    slack = PROOF_SLACK * case.spread + 2 * answer.error_bound + rounding
    if goal.level is None:
        value, best = goal.sign * predicted, (goal.sign * case.values).max()
    elif goal.sign * predicted < goal.level - slack:
        return "wrong claim", f"{predicted:.9g} misses the level {goal.sign * goal.level:.9g}"
    else:
        totals = case.points @ goal.gains
        value, best = (
            answer.x @ goal.gains,
            totals[goal.sign * case.values >= goal.level + slack].max(initial=-np.inf),
        )
        slack = max(PROOF_SLACK * np.ptp(totals), ABSOLUTE_GAP)
    if value < best - slack - GAP * abs(best):
        return "false proof", f"{value:.9g} is beaten by {best:.9g}"
    return "multiplied" if answer.multiplied else "right", ""


def routes(case: Case, goal: Goal, hosts: list[str]) -> list[tuple[str, str]]:
    """The ways to solve a problem, as (call, host)."""
    found = [("own call", host) for host in hosts]
    turn = case.names["seed"] // len(MODELS) + (goal.sign > 0)
    # Kept whole, a model is always solved by eml's own search, however cold its kernels are.
    found.append(
        ("eml.solve, whole" if case.names["seed"] % 2 else "eml.solve", hosts[turn % len(hosts)])
    )
    if goal.level is None and hosts == MILP:
        found.append(("eml.optimize", ""))
        if case.names["model"] in ("boosting", "xgboost", "lightgbm", "lightgbm, zeros", "line"):
            found.append(("own call", "z3"))
        if case.names["inputs"] == "integers":
            found.append(("own call", "cpsat"))
    return found


def trials(seed: int, one_free: bool = False, hosts: list[str] = MILP) -> Iterator[dict[str, Any]]:
    case = draw(seed, one_free)
    predictor, sign = eml.read(case.model), 1 - 2 * (seed // len(MODELS) % 2)
    goals = [Goal(sign), Goal(-sign)]
    if case.names["outputs"] != "saturated" and np.ptp(case.values) > 0:
        values = -sign * case.values
        gains = (-1, -1, 0) if seed % 4 < 2 else (0, 0, 1 - 2 * (seed % 2))
        goals[1] = Goal(-sign, float(values.min() + 0.7 * np.ptp(values)), gains)
    for goal in goals:
        for call, host in routes(case, goal, hosts):
            began = time.process_time()
            try:
                if host:
                    answer = in_host(case, predictor, goal, host, call)
                else:
                    answer = by_optimize(case, predictor, goal)
                verdict, detail = judge(case, goal, answer)
            except eml.EmlError as refusal:
                verdict, detail = "refused", str(refusal)[:60]
            except gurobipy.GurobiError as error:
                if error.errno != gurobipy.GRB.Error.SIZE_LIMIT_EXCEEDED:
                    raise
                continue  # too large for the free licence
            yield case.names | {
                "goal": "extreme" if goal.level is None else f"gains {goal.gains}",
                "route": f"{call} {host}".strip(),
                "verdict": verdict,
                "detail": detail,
                "seconds": time.process_time() - began,
            }


def run(seeds: Any, one_free: bool = False, hosts: list[str] = MILP) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pd.DataFrame([trial for seed in seeds for trial in trials(seed, one_free, hosts)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=420, help="each gives about 12 solves")
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--one-free", action="store_true", help="fix all inputs but one")
    parser.add_argument("--hosts", nargs="+", default=MILP, choices=DRIVERS)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.models)
    results = run(seeds, options.one_free, options.hosts)
    counts = pd.crosstab(results["route"], results["verdict"], margins=True, margins_name="all")
    print(markdown(counts.reindex(columns=["all", *VERDICTS], fill_value=0).reset_index()))
    faults = results[~results["verdict"].isin(VERDICTS[:3])]
    if len(faults):
        print(markdown(faults.drop(columns="seconds")))
    raise SystemExit(int(faults["verdict"].isin(VERDICTS[-2:]).any()))


if __name__ == "__main__":
    main()
