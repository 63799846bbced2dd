"""Small problems, and their optima by plain enumeration that shares nothing with the solvers."""

import io
import itertools
import math

import numpy as np
import pandas as pd

from eml.predictors import Activation, Affine, Curve, Feature, Predictor


def table(*lines):
    return pd.read_csv(io.StringIO("\n".join(lines)))


def network(names, seed=0, width=4, base=8.0):
    """A ReLU network with whole weights, so that whole inputs give whole durations of 1 or more."""
    rng = np.random.default_rng(seed)
    hidden = Affine(rng.integers(-2, 3, (width, len(names))), rng.integers(-2, 5, width))
    stages = hidden, Activation.of(Curve.RELU, width), Affine(np.ones((1, width)), [base])
    return Predictor(tuple(map(Feature, names)), stages)


def linear(weights, bias=0.0):
    return Predictor(tuple(map(Feature, weights)), (Affine([list(weights.values())], [bias]),))


def sharing(names=("size", "nodes")):
    """Duration falls with nodes, steeply at first: size + 4 max(0, size - nodes) + nodes."""
    hidden = Affine([[1, 0], [1, -1], [0, 1]], [0, 0, 0])
    stages = hidden, Activation.of(Curve.RELU, 3), Affine([[1, 4, 1]], [0])
    return Predictor(tuple(map(Feature, names)), stages)


def random_jobs(seed, count=4):
    rng = np.random.default_rng(seed)
    names = [f"j{k}" for k in range(count)]
    return pd.DataFrame(
        {
            "job": names,
            "size": rng.integers(1, 6, count),
            "release": rng.integers(0, 12, count) * rng.integers(0, 2),
            "due": rng.integers(5, 25, count),
            "weight": rng.integers(1, 5, count) / rng.integers(1, 3),
            "after": [
                names[rng.integers(k)] if k and rng.random() < 0.25 else None for k in range(count)
            ],
        }
    )


def cost(jobs, end, objective):
    if objective == "makespan":
        return max(end)
    since = jobs["release" if objective == "flow" else "due"].to_numpy()
    return float(jobs["weight"].to_numpy() @ np.maximum(np.array(end) - since, 0))


def brute_force(jobs, ways, limits, objective, budget=math.inf):
    """`ways[j]` lists (duration, demands, spend). Each job takes the first gap that fits it."""
    rows = {name: row for row, name in enumerate(jobs["job"])}
    after = [rows.get(name) for name in jobs["after"]]
    release, ends = jobs["release"].tolist(), set()

    def fits(placed, start, duration, demands):
        moments = [start, *(s for s, _, _ in placed.values() if start < s < start + duration)]
        return all(
            demand + sum(d[k] for s, e, d in placed.values() if s <= moment < e) <= limits[k]
            for moment in moments
            for k, demand in enumerate(demands)
        )

    def extend(placed, spent):
        if len(placed) == len(ways):
            ends.add(tuple(placed[job][1] for job in range(len(ways))))
        for job in set(range(len(ways))) - set(placed):
            if after[job] is not None and after[job] not in placed:
                continue
            ready = max(release[job], 0 if after[job] is None else placed[after[job]][1])
            times = sorted({ready, *(e for _, e, _ in placed.values() if e > ready)})
            for duration, demands, spend in ways[job]:
                if spent + spend <= budget:
                    start = next(t for t in times if fits(placed, t, duration, demands))
                    extend({**placed, job: (start, start + duration, demands)}, spent + spend)

    extend({}, 0)
    return min((cost(jobs, end, objective) for end in ends), default=math.inf)


def sequences(count, machines):
    """Every way to line the jobs up on the machines."""
    for order in itertools.permutations(range(count)):
        for cuts in itertools.combinations_with_replacement(range(count + 1), machines - 1):
            yield [order[a:b] for a, b in itertools.pairwise((0, *cuts, count))]
