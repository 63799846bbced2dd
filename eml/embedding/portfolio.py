"""Share a MILP's time between eml's own solver and the host's, and keep the better of each."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from eml.anytime import Budget
from eml.embedding.beyond_chords import BeyondChords, coarse_embeddings
from eml.embedding.host_solving import solve_milp
from eml.embedding.progress import Reporter
from eml.embedding.solution import Alternative, Solution, adopted, checked
from eml.embedding.whole import model_program
from eml.errors import EmlError
from eml.hosts.host import Limits, MilpHost, Outcome
from eml.hosts.model import HostModel
from eml.predictors import Activation, Curve, Stage, Trees
from eml.predictors.arrays import Floats
from eml.solver.engine import Engine, Method
from eml.solver.presolve import InfeasibleBounds, presolve
from eml.solver.program import ModelProgram

# Each is a share of the time left, and the most seconds that it may come to.
FIRST_POINT = 0.2, 2.0
LOCAL_SEARCH = 0.2, 2.0
CHAIN_SEARCH = 0.9, 3.0  # bounds on a long chain are weak, so its points come first
QUICK_START = 0.02, 0.1  # for a model that is mostly the user's own MILP
STAND_IN = 0.2, 4.0  # while the search is compiled; the host's solver then has its turn
LINEAR_START = 0.1, 0.5
TURN = 0.12  # of the time, in which a search and the host's solver each show their bound
HEAD_START = 0.25  # seconds in which a small model may be solved, before anything else is tried
LONGEST_STAND_IN = 60.0  # seconds, with no solver to take a turn
ROUNDS = 4  # of the local search
FEW_ROWS = 100
PRICING_ROOM = 0.1  # of an input's range
MARGINS = 1e-3  # of the objective
USUAL_CHORDS = 5e-4  # of an output's range: a gap that is not worth a search which may not end
# Sizes count the embeddings' binaries.
SMALL_MILP = 60  # a solver needs no help with it
WORTH_WRITING = 1000  # for a model that was embedded whole
LARGE_MILP = 50_000  # past this, a solver gets nowhere that eml's search does not


class Portfolio:
    def __init__(
        self, host: MilpHost, model: HostModel, limits: Limits, keep: int, reporter: Reporter
    ) -> None:
        self.host, self.model, self.limits, self.keep = host, model, limits, keep
        self.budget, self.reporter, self.embeddings = limits.budget, reporter, host.active()
        self.sign = 1.0 if model.maximising else -1.0
        self.program: ModelProgram | None = None
        self.is_host_done = False  # whether its solver has got as far as coarse chords let it

    def solve(self) -> Solution:
        try:
            engine = self._engine()
        except InfeasibleBounds:  # within a solver's tolerance there may yet be a point
            engine = None
        if engine is None:
            return self._by_host(self.budget)
        if self.model.unread:  # what was read is not the whole problem, so it gives only a start
            engine.improve(engine.best.budget.share(*QUICK_START), ROUNDS)
            return self._by_host(self.budget, engine)
        theirs = self._search(engine)
        if theirs is None and not engine.best.proven and self.budget.left:
            theirs = self._by_host(self.budget, engine)
        if theirs and theirs.status in ("feasible", "unknown") and coarse_embeddings(self.host):
            self._go_on_from(engine, theirs)
            theirs = None if engine.best.proven else theirs
        solution = self._better(engine, theirs)
        engine.release()
        return replace(solution, _prices=cache(partial(self._prices, engine)))

    def _engine(self) -> Engine | None:
        embedded = [(embedding._request, embedding.placement) for embedding in self.embeddings]
        self.program = program = (
            model_program(self.host, self.model, embedded) if embedded else None
        )
        if program is None or not (scaled := presolve(program, self.budget)):
            return None

        def report() -> None:
            worth = self.sign * scaled.worth
            if not self.model.unread:
                self.reporter(worth * engine.best.value, worth * engine.best.bound)

        engine = Engine(scaled, self.budget.within(np.inf), self.limits.gap, self.keep, report)
        return engine

    @property
    def _is_written(self) -> bool:
        return all(embedding.is_written for embedding in self.embeddings)

    @property
    def _milp_size(self) -> int:
        """The embeddings' binaries, with an estimate for those that are not written."""
        size = 0
        for embedding in self.embeddings:
            fragment, formulation = embedding.placement.fragment, embedding._formulation
            if fragment.is_nonlinear and self.host.name == "Pyomo":
                size += LARGE_MILP + 1  # HiGHS cannot take it at all
            elif embedding.is_written and not fragment.is_nonlinear:
                size += int(fragment.binary[fragment.n_ports :].sum())
            else:
                size += len(formulation.tabulated) * sum(map(_binaries, formulation.stages))
        return size

    def _search(self, engine: Engine) -> Solution | None:
        """Run eml's own methods. Returns the host's answer, if its solver had the last word."""
        best, own, method, size = engine.best, engine.best.budget, engine.method, self._milp_size
        has_rival = size <= (LARGE_MILP if self._is_written else min(WORTH_WRITING, LARGE_MILP))
        is_small = has_rival and size <= SMALL_MILP
        if method is None or method.doubtful:
            if not is_small:
                share = CHAIN_SEARCH if best.forward.is_chain else LOCAL_SEARCH
                engine.improve(own.share(*QUICK_START if engine.is_mostly_milp else share), ROUNDS)
                if best.point is None:
                    engine.try_rows_alone(own.share(*LINEAR_START))
        elif not method.kernels.is_loaded or own.left < np.inf:
            engine.find_point(own.share(*FIRST_POINT))
        if method is None:
            return None
        if len(engine.program.row_lower) <= FEW_ROWS and engine.relax(own.within(HEAD_START)):
            engine.improve(own.share(*LOCAL_SEARCH), ROUNDS)
        if not has_rival:
            engine.stand_in(own.within(LONGEST_STAND_IN))
        elif not is_small and not engine.is_mostly_milp:
            engine.stand_in(own.share(*STAND_IN))
        if (
            not method.kernels.is_loaded
            and not best.proven
            and has_rival
            and (is_small or not method.kernels.ready(own))
        ):
            return self._race(engine, method)
        if is_small and not engine.is_mostly_milp:
            engine.search(own.within(HEAD_START))
        if best.proven or not has_rival or not (method.doubtful or is_small):
            engine.search(own)
            return None
        if own.threads > 1:
            return self._race(engine, method._replace(doubtful=True))
        return None if engine.is_mostly_milp else self._take_turns(engine)

    def _take_turns(self, engine: Engine) -> Solution | None:
        """Each gets a short turn, and the one with the better bound the rest."""
        best, theirs = engine.best, None
        for part in best.budget.rounds():
            turn = TURN * part.left
            if self._milp_size > SMALL_MILP:
                engine.search(part.within(turn))
            for seconds in turn, np.inf:
                if best.proven or not part.left:
                    break
                theirs = self._by_host(self.budget.until(part.within(seconds).deadline), engine)
                if theirs.status not in ("feasible", "unknown") or self.is_host_done:
                    return theirs
                self._take(engine, theirs)
                if not self.sign * theirs.bound < engine.program.worth * best.bound:
                    engine.search(part)
        return theirs

    def _race(self, engine: Engine, method: Method) -> Solution | None:
        """The host's solver runs here, and the search beside it once its kernels have loaded.

        Without a thread for each, or if the search is sure to win, the solver then makes way.
        """
        own, solver = engine.best.budget.within(np.inf), self.budget.within(np.inf)
        both, finished = method.doubtful and own.threads > 1, threading.Event()

        def search() -> None:
            if not method.kernels.is_loaded and finished.wait(HEAD_START):
                return
            if method.kernels.wait(own) and (both or not method.doubtful):
                if not both:
                    solver.stop()
                engine.search(own.with_threads(own.threads - both))
            if engine.best.proven:
                solver.stop()

        with ThreadPoolExecutor(1, "eml") as pool:
            job = pool.submit(search)
            job.add_done_callback(lambda done: solver.stop() if done.exception() else None)
            try:
                theirs = self._by_host(solver.with_threads(1) if both else solver, engine)
                if solver.stopped:
                    job.result()
            finally:
                finished.set()
                own.stop()
        job.result()
        if solver.stopped and not engine.best.proven and self.budget.left:  # the search gave up
            self._take(engine, theirs)
            return None
        return theirs

    def _by_host(self, budget: Budget, engine: Engine | None = None) -> Solution:
        host, model, limits = self.host, self.model, replace(self.limits, budget=budget)
        if not self._is_written:
            try:
                for embedding in self.embeddings:
                    embedding.write_out()
            except EmlError:
                if engine is None or engine.best.point is None or model.unread:
                    raise
                return checked(host, None, Outcome("unknown"))  # so eml's own answer stands
            model = host.read()
        if engine is not None and (best := engine.best.point) is not None:
            host.start(*host.completed(self.model.handles, self._values(engine, best)))
        if not coarse_embeddings(host):
            return solve_milp(host, model, limits)
        solver = BeyondChords(host, model)
        solution, self.is_host_done = solver.solve(limits), solver.has_ended
        return solution

    def _values(self, engine: Engine, z: Floats) -> Floats:
        values = engine.program.original(z)[: len(self.model.handles)]
        return np.where(self.model.integer, np.round(values), values)

    def _take(self, engine: Engine, theirs: Solution) -> None:
        if theirs.found:
            engine.offer(self.host.values(self.model.handles, None), Budget().within(1.0))

    def _better(self, engine: Engine, theirs: Solution | None) -> Solution:
        """The better point, and the lower of the bounds that it does not refute."""
        best, sign = engine.best, self.sign
        if theirs is not None and theirs.status == "unbounded":
            return theirs
        self._finish(engine, theirs)
        value, bound = engine.program.worth * best.value, engine.program.worth * best.bound
        if theirs is not None:
            if theirs.status == "infeasible" and best.point is None:
                return theirs
            to_match = value - 1e-6 * abs(value)
            excused = self._milp_error(engine) if theirs.status == "optimal" else 0.0
            if sign * theirs.bound >= to_match - excused:
                bound = min(bound, max(sign * theirs.bound, value))
            # Past a proven bound, a point owes its value to the chords.
            is_too_good = best.proven and self._is_approximate and sign * theirs.value > bound
            if theirs.found and sign * theirs.value >= to_match and not is_too_good:
                status = "optimal" if best.status == "optimal" else theirs.status
                bound = max(bound, sign * theirs.value)
                return self._with_alternatives(
                    engine, replace(theirs, status=status, bound=sign * bound)
                )
        if best.point is None:
            return checked(self.host, self.model, Outcome(best.status, bound=sign * bound))
        point = self._values(engine, best.point)
        solution = adopted(self.host, self.model, point, sign * bound, self.limits.gap)
        if solution.found:
            solution = replace(solution, status="optimal") if best.proven else solution
            return self._with_alternatives(engine, solution)
        if theirs is None and self.budget.left:  # the source's own rounding disagrees at that point
            theirs = self._by_host(self.budget)
            if not theirs.found or sign * theirs.bound >= value:
                return theirs
            is_close = bound - sign * theirs.value <= self.limits.gap * abs(theirs.value)
            return replace(theirs, status="optimal" if is_close else "feasible", bound=sign * bound)
        return solution

    @property
    def _is_approximate(self) -> bool:
        return any(embedding.error_bound for embedding in self.embeddings)

    def _go_on_from(self, engine: Engine, theirs: Solution) -> None:
        """Search on, for the gap that coarse chords have left."""
        best, program, method = engine.best, engine.program, engine.method
        if theirs.found:
            engine.repair(self.host.values(self.model.handles, None), Budget().within(1.0))
        if (bound := self.sign * theirs.bound / program.worth) >= best.value:
            best.tighten(bound)
        share = max(each._formulation.slack.share for each in coarse_embeddings(self.host))
        is_enough = theirs.found and share <= USUAL_CHORDS and (not method or method.doubtful)
        if not (best.proven or engine.is_mostly_milp or is_enough):
            engine.search(best.budget)

    def _chords_error(self, engine: Engine) -> float:
        program = engine.program
        weights = np.abs(program.gains * program.worth / program.unit)[program.is_output]
        return float(weights.sum() * max(embedding.error_bound for embedding in self.embeddings))

    def _milp_error(self, engine: Engine) -> float:
        """What the MILP's optimum may lose to its chords, and to its margins around splits."""
        return self._chords_error(engine) + MARGINS * engine.program.worth * abs(engine.best.value)

    def _finish(self, engine: Engine, theirs: Solution | None) -> None:
        best = engine.best
        if theirs is None:
            engine.polish(self.budget.within(np.inf))
        else:
            self._take(engine, theirs)
        if self.keep > len(best.distinct) > 0:
            engine.improve(self.budget.share(*LOCAL_SEARCH), self.keep)
        if best.bound == np.inf and not (theirs and np.isfinite(theirs.bound)):
            engine.relax(Budget().within(HEAD_START))

    def _with_alternatives(self, engine: Engine, solution: Solution) -> Solution:
        points = [self._values(engine, trial.z) for trial in engine.best.distinct]
        load = partial(adopted, self.host, self.model, bound=solution.bound, gap=self.limits.gap)
        found = (Alternative(self.model.objective(point), partial(load, point)) for point in points)
        return replace(solution, alternatives=tuple(found))

    def _prices(self, engine: Engine) -> dict[Any, float]:
        if engine.best.point is None:
            return {}
        assert self.program is not None
        scaled, point = engine.program, engine.program.original(engine.best.point)
        ends = scaled.original(np.array(scaled.bounds))
        is_implied = ~np.isclose(ends, np.array(self.program.bounds), rtol=1e-12, atol=0)
        is_reached = np.abs(ends - point) <= 1e-3 * scaled.unit
        if (is_implied & is_reached & self.program.is_input & ~scaled.integer).any():
            # A bound that stands for a row would take that row's price.
            roomy = presolve(self.program, Budget(), room=PRICING_ROOM)
            assert roomy is not None
            engine = Engine(roomy, Budget(), self.limits.gap)
        prices = self.sign * engine.prices(point, Budget()) + 0.0
        return dict(zip(self.model.rows, prices.tolist(), strict=False))


def _binaries(stage: Stage) -> int:
    if isinstance(stage, Activation):  # a smooth curve takes many chords
        return int(np.count_nonzero(stage.curves) + 100 * (stage.curves > Curve.RELU).sum())
    return len(stage.feature) // 2 if isinstance(stage, Trees) else 0
