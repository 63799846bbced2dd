"""The network search's backward pass on its own vector type, against loops that numba vectorises.

python -m benchmarks.lanes
"""

import timeit
from functools import partial

import numpy as np
import pandas as pd
from numba import njit

from benchmarks.summary import markdown
from eml.predictors import Activation, Affine, Box, Curve
from eml.search.lanes import WIDTH, view
from eml.search.networks.diver import KERNELS
from eml.search.networks.envelopes import ABOVE, BELOW
from eml.search.networks.network import prepare
from eml.search.networks.nodes import new_work
from eml.search.networks.propagate import _bound_block
from eml.search.query import Query

SHAPES = (8, 3, 8), (8, 3, 16), (8, 3, 32), (8, 3, 64), (16, 2, 32)  # inputs, layers, width
PASSES = 200
OPTIONS = {"error_model": "numpy", "_nrt": False}


@njit(**OPTIONS)
def with_lanes(nodes, domains, scratch, start, end):
    node, work = view(nodes, 0), view(scratch, 0)
    for _ in range(PASSES):
        for block in range(start, end, WIDTH):
            _bound_block(node, view(domains, 0), work, start, block)


@njit(fastmath=True, **OPTIONS)
def with_loops(nodes, work, start, end, pulls, bounds):
    """Both sides of a whole layer in one row, which makes the inner loops as long as they can be.

    It leaves out the allowance for rounding and the influences, so it has less to do.
    """
    count, inputs = end - start, nodes.count[0].inputs
    for _ in range(PASSES):
        for k in range(count):
            bounds[k], bounds[count + k] = nodes.bias[0, start + k], -nodes.bias[0, start + k]
        for i in range(start - 1, -1, -1):
            pull, weights = pulls[i], nodes.weights[0, i]
            own, negated = weights[start:end], pull[count:]
            for k in range(count):
                pull[k], negated[k] = own[k], -own[k]
            for j in range(nodes.feeds[0, i], start, 4):  # four rows for each store; all widths fit
                a, b, c, d = weights[j], weights[j + 1], weights[j + 2], weights[j + 3]
                p, q, r, s = pulls[j], pulls[j + 1], pulls[j + 2], pulls[j + 3]
                for k in range(2 * count):
                    pull[k] += a * p[k] + b * q[k] + c * r[k] + d * s[k]
            if i < inputs:
                low, high = nodes.lower[0, i], nodes.upper[0, i]
                for k in range(2 * count):
                    bounds[k] += max(pull[k] * low, pull[k] * high)
                continue
            above, below, bias = work.slope[0, ABOVE, i], work.slope[0, BELOW, i], nodes.bias[0, i]
            over, under = work.offset[0, ABOVE, i], work.offset[0, BELOW, i]
            for k in range(2 * count):
                multiplier = pull[k] * (above if pull[k] > 0 else below)
                bounds[k] += pull[k] * (over if pull[k] > 0 else under) + multiplier * bias
                pull[k] = multiplier


def microseconds(inputs: int, layers: int, width: int) -> dict:
    """To bound the last hidden layer of a random network."""
    rng, stages, none = np.random.default_rng(0), [], np.zeros(0)
    for before, after in zip([inputs, *[width] * layers], [*[width] * layers, 1], strict=True):
        stages += [Affine(rng.normal(size=(after, before)), np.zeros(after))]
        stages += [Activation.of(Curve.RELU, after)]
    box = Box(-np.ones(inputs), np.ones(inputs), np.zeros(inputs, bool))
    network = prepare(stages[:-1], Query(box, np.zeros((0, inputs)), none, none, {}), {})
    work, end = new_work(network.units), int(network.root.count[0].rows)
    work.slope[:], work.offset[:], work.noise[:], work.values[:] = 0.5, 0.1, 0.0, 1.0
    rows = np.zeros((end, 2 * width)), np.zeros(2 * width)
    runs = {
        "lanes": partial(with_lanes, network.root, network.domains, work, end - width, end),
        "loops": partial(with_loops, network.root, work, end - width, end, *rows),
    }
    took = {name: 1e6 * min(timeit.repeat(run, number=1)) / PASSES for name, run in runs.items()}
    return {
        "network": f"{inputs}, {layers}×{width}",
        **took,
        "ratio": took["loops"] / took["lanes"],
    }


if __name__ == "__main__":
    KERNELS.compile()
    print(markdown(pd.DataFrame([microseconds(*shape) for shape in SHAPES]).round(2).astype(str)))
