"""Runs the threads of one search, and decides what each does next."""

import time
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

import numpy as np

from eml.predictors import Activation, Affine, Curve, Impute, OneHot, Stage, evaluate
from eml.predictors.arrays import Floats
from eml.search.networks.ascent import Ascent, Layer
from eml.search.networks.dive import SHARED
from eml.search.networks.diver import Diver
from eml.search.networks.frontier import Frontier, bound_of
from eml.search.networks.inputs import Columns, allowed_values, columns_of, with_binaries
from eml.search.networks.network import build_domains, build_root, count_units
from eml.search.networks.nodes import node_bytes
from eml.search.points import interval_bound
from eml.search.query import Query, Result, Status

CURVES = {Curve.IDENTITY, Curve.RELU, Curve.TANH, Curve.SIGMOID, Curve.SOFTPLUS, Curve.EXP}
MEMORY = 1 << 30  # bytes for the nodes of all threads together
SHALLOWEST, DEEPEST = 2, 96  # nodes in one thread's stack
GAP_USED = 0.999  # so that rounding cannot put a closed search outside the gap
ASCENT_SHARE = 0.04  # of the time, after the first climb
PROOF_SHARE = 0.6  # of a time limit; the rest goes to lowering the bound


def search_network(stages: Sequence[Stage], query: Query, lagrangian: bool = True) -> Result | None:
    """Maximise the one output of a network. None if the stages or their domain are of another kind.

    `lagrangian=False` bounds nodes by interval arithmetic alone, to measure what the rest buys.
    """
    layers = _layers(stages)
    if layers is None:
        return None
    allowed = allowed_values(query)
    if not all(map(len, allowed.values())):
        return Result(None, -np.inf, -np.inf, "infeasible")
    inputs = columns = columns_of(query, allowed)
    if inputs is not None and isinstance(layers[0], OneHot):
        columns = with_binaries(inputs, layers[0])
    if inputs is None or columns is None:
        return None
    chain = [columns.encoding or layer if isinstance(layer, OneHot) else layer for layer in layers]
    if SHALLOWEST * node_bytes(count_units(chain, columns)) > MEMORY:
        return None
    with np.errstate(all="ignore"):
        return _Search(layers, chain, inputs, columns, query, lagrangian).run()


def _layers(stages: Sequence[Stage]) -> list[Layer] | None:
    layers: list[Layer] = []
    for stage in stages:
        curved = isinstance(stage, Activation) and CURVES.issuperset(stage.curves.tolist())
        if curved or isinstance(stage, Affine) or (isinstance(stage, OneHot) and not layers):
            layers.append(stage)
        elif not isinstance(stage, Impute):  # variables are never missing
            return None
    return layers or None


class _Search:
    def __init__(
        self, layers, chain, inputs: Columns, columns: Columns, query: Query, lagrangian: bool
    ) -> None:
        self.began = time.monotonic()
        self.layers, self.inputs, self.columns, self.query = layers, inputs, columns, query
        self.root = build_root(chain, columns)
        self.domains = build_domains(self.root, columns)
        self.units = units = count_units(chain, columns)
        self.signals = np.zeros(1, SHARED)
        self.shared = shared = self.signals[0]
        shared.value, shared.lagrangian = -np.inf, lagrangian
        shared.target = np.inf if query.target is None else query.target
        shared.floor = -np.inf if query.target is None else np.nextafter(query.target, -np.inf)
        shared.relative_gap = GAP_USED * min(query.relative_gap, 1.0)
        shared.absolute_gap = GAP_USED * query.absolute_gap
        wide = np.count_nonzero(inputs.upper > inputs.lower) > 7
        shared.simplex_below = -1 if not lagrangian else 400 if wide or len(inputs.rows) else 30
        shared.input_bias = 0.1 if wide else 100
        self.whole = np.array([self.root.lower[0, :units], self.root.upper[0, :units]])
        self.frontier = Frontier(self.whole, shared)
        self.ascent = Ascent(layers, inputs, self.began + (query.deadline - self.began) / 3)
        self.x: Floats | None = None
        self.value, self.ascent_seconds, self.climbs = -np.inf, 0.0, 0
        self.level, self.level_step, self.level_began = np.inf, 0.0, 0.0
        self.lock = __import__("threading").Lock()

    def run(self) -> Result:
        fitting = MEMORY // node_bytes(self.units)
        threads = max(1, min(self.query.threads, fitting // SHALLOWEST))
        depth = min(DEEPEST, fitting // threads)
        divers = [Diver(self.root, self.domains, self.signals, depth) for _ in range(threads)]
        with ThreadPoolExecutor(threads, "eml-search") as pool:
            try:
                jobs = [pool.submit(self._work, diver, diver is divers[0]) for diver in divers]
                while (left := self.query.deadline - time.monotonic()) > 0:
                    done, running = wait(jobs, min(left, 0.2), FIRST_EXCEPTION)
                    if not running or any(job.exception() for job in done):
                        break
            finally:
                self.frontier.stop()
        for job in jobs:
            job.result()
        return self._result(divers)

    def _work(self, diver: Diver, leading: bool) -> None:
        with np.errstate(all="ignore"):
            while (region := self.frontier.take()) is not None:
                first = region is self.whole
                parts = self._split_at_level(region) or diver.dive(
                    region, 1 if first else max(200, diver.tally.nodes // 2), self.query.deadline
                )
                self._collect(diver)
                if parts and (
                    not self.climbs
                    or self.ascent_seconds < ASCENT_SHARE * (time.monotonic() - self.began)
                ):
                    self._climb(diver)
                self.frontier.replace(parts)

    def _split_at_level(self, region: Floats) -> list[Floats]:
        now, deadline = time.monotonic(), self.query.deadline
        if (
            now - self.began < PROOF_SHARE * (deadline - self.began)
            or self.query.target is not None
        ):
            return []
        with self.lock:
            if self.level == np.inf or self.frontier.bound() <= self.level:
                bound = self.frontier.bound()
                gap = bound - self.value
                if not 0 < gap < np.inf:
                    return []
                quick = now - self.level_began < (deadline - now) / 8
                self.level_step = (
                    self.level_step * (1.5 if quick else 0.6) if self.level_step else gap / 12
                )
                self.level, self.level_began = bound - self.level_step, now
            level = self.level
        if not max(region[0, -1], self.value) < level < bound_of(region):
            return []
        above, below = region.copy(), region.copy()
        above[0, -1] = below[1, -1] = level
        return [below, above]

    def _collect(self, diver: Diver) -> None:
        if (u := diver.new_best()) is not None:
            x = self.columns.from_unit(u)[: len(self.inputs.lower)]
            self._offer(x, float(evaluate(self.layers, x[None])[0, 0]))

    def _offer(self, x: Floats, value: float) -> None:
        with self.lock:
            if value > self.value:
                self.x, self.value = x, value
                self.shared.value = max(self.shared.value, value)
        if value >= self.shared.target:
            self.frontier.stop()

    def _climb(self, diver: Diver) -> None:
        began = time.monotonic()
        self.climbs += 1
        if self.climbs > 1:
            self.ascent.deadline = self.query.deadline
        x, values = self.ascent.climb(
            32 if self.climbs == 1 else 64, 16 if self.climbs == 1 else 40, self.x
        )
        for best in np.flatnonzero(self.inputs.satisfied(x))[:1]:
            self._offer(x[best], float(values[best]))
        self.ascent_seconds += time.monotonic() - began

    def _result(self, divers: list[Diver]) -> Result:
        shared, value = self.shared, self.value
        cutoff = shared.floor
        if self.x is not None and self.query.target is None:
            cutoff = shared.value + max(
                shared.relative_gap * abs(shared.value), shared.absolute_gap
            )
        still_open = self.frontier.bound()
        if still_open == np.inf:
            still_open = interval_bound(self.layers, self.query)
        bound = float(max(cutoff, value, still_open, *(diver.tally.ceiling for diver in divers)))
        closed = (
            still_open <= cutoff
            and self.query.target is None
            and not any(d.tally.stuck for d in divers)
        )
        status: Status
        if self.x is None:
            status = "infeasible" if bound == -np.inf else "unknown"
        else:
            gap = max(self.query.relative_gap * abs(value), self.query.absolute_gap)
            status = "optimal" if closed or bound - value <= gap else "feasible"
        return Result(self.x, value, bound, status, int(sum(diver.tally.nodes for diver in divers)))
