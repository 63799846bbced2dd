"""Every algorithm and bound of the scheduler: what it supports, and its share of the time.

Start here to find your way among them. A row runs only if it declares every rule and every term of
the problem. Rows with the same `role` are alternatives, and the first that applies takes it.

- `FIRST` gives a bound and a plan, however little time there is.
- `OPENING` gives each row one turn, a share of the time then left, so easy problems end early.
- `ROUND` is repeated until the time is up. Its rows divide each round by their shares.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name
from typing import Any, Literal

from eml.anytime import Budget
from eml.scheduling.core.instance import Instance
from eml.scheduling.core.rulesets import (
    EMBEDDED,
    GENERAL,
    IDENTICAL,
    INDEPENDENT,
    MODELLED,
    PLAIN,
    TABULATED,
)
from eml.scheduling.state import SearchState

Solver = Literal["auto", "search", "cpsat", "milp", "time-indexed"]

DELAYS = frozenset({"flow", "tardiness"})
CLASSIC = DELAYS | {"makespan"}
BY_JOB = DELAYS | {"late", "earliness", "cost"}
TERMS = BY_JOB | {"makespan", "setup"}
_BOUNDED = GENERAL | {"custom"}  # bounds leave out what they do not know, which only restricts
_ALL: tuple[Solver, ...] = ("auto", "search", "cpsat", "milp", "time-indexed")

TINY = 10  # jobs; a proof often comes sooner than numba loads
SMALL = 40  # jobs; a proof is within reach
_PROVABLE = 60  # jobs on identical machines; with more, a good plan comes before a proof
_SWEEPABLE = 3000  # jobs on identical machines


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    name: str
    function: str  # "module:name" under `eml.scheduling`; it takes the state and a budget
    rules: frozenset[str]
    terms: frozenset[str] = TERMS
    only_with: frozenset[str] = frozenset()  # if any, one of these rules or terms must be in use
    needs: frozenset[str] = frozenset()  # and all of these
    solvers: tuple[Solver, ...] = ("auto", "search")
    role: str = ""
    share: float = 1.0
    most_seconds: float = math.inf
    most_seconds_a_job: float = math.inf
    least_seconds: float = 0.0  # a shorter turn is of no use
    least_seconds_a_mode: float = 0.0
    fewest_jobs: int = 1
    most_jobs: float = math.inf
    most_modes: float = math.inf
    until_valid: bool = False  # only while no plan keeps every rule
    is_exact: bool = False  # once such a solver has finished, another turn would find nothing

    def unsupported(self, instance: Instance) -> frozenset[str]:
        problem = instance.problem
        return (instance.rules - self.rules) | ({*problem.terms, *problem.limits} - self.terms)

    def takes(self, instance: Instance, solver: Solver) -> bool:
        in_use = {*instance.rules, *instance.problem.terms}
        return (
            solver in self.solvers
            and not self.unsupported(instance)
            and (not self.only_with or not self.only_with.isdisjoint(in_use))
            and self.needs <= in_use
            and self.fewest_jobs <= instance.n_jobs <= self.most_jobs
            and len(instance.modes.job) <= self.most_modes
        )

    def seconds(self, instance: Instance, share: float, left: float) -> float | None:
        """The length of a turn with this share of the time left; None if it is too short."""
        seconds = min(share * left, self.most_seconds, self.most_seconds_a_job * instance.n_jobs)
        needed = max(self.least_seconds, self.least_seconds_a_mode * len(instance.modes.job))
        return seconds if seconds >= needed else None

    def run(self, state: SearchState, budget: Budget) -> None:
        function: Callable[..., None] = resolve_name(f"eml.scheduling.{self.function}")
        function(state, budget)


# Rows of one algorithm differ only in when, and for how long, it runs.
_chains = partial(
    Algorithm, name="chain bound", function="bounds.chains:bound", rules=_BOUNDED, solvers=_ALL
)
_work = partial(
    Algorithm, name="work bound", function="bounds.work:bound", rules=_BOUNDED, solvers=_ALL
)
_subgradient = partial(
    Algorithm,
    name="Lagrangian bound",
    function="bounds.subgradient:bound",
    rules=_BOUNDED,
    only_with=BY_JOB,
    role="multipliers",
)
_dynamic_program = partial(
    Algorithm,
    name="dynamic program",
    function="identical.states:search",
    rules=IDENTICAL,
    terms=DELAYS,
)
_dives = partial(
    Algorithm,
    name="dives",
    function="identical.diving:search",
    rules=IDENTICAL,
    role="follow the multipliers",
    fewest_jobs=_PROVABLE + 1,
    most_jobs=_SWEEPABLE,
)
_tree = partial(
    Algorithm,
    name="branch and bound",
    function="exact.branching:search",
    rules=PLAIN - {"milestones"},
    most_modes=600,
    is_exact=True,
)
_delay_tree = partial(_tree, terms=DELAYS, most_jobs=SMALL)
_makespan_tree = partial(_tree, terms=frozenset({"makespan"}), most_jobs=14)
_plain_annealing = partial(
    Algorithm, name="plain annealing", function="local.plain:search", rules=PLAIN, terms=CLASSIC
)
_annealing = partial(
    Algorithm,
    name="annealing",
    function="local.annealing:search",
    rules=GENERAL,
    least_seconds_a_mode=2e-6,
)
_cpsat = partial(
    Algorithm,
    name="CP-SAT",
    function="exact.cpsat:search",
    rules=MODELLED,
    solvers=("auto",),
    is_exact=True,
)
_milp = partial(
    Algorithm,
    name="MILP",
    function="exact.milp:search",
    rules=PLAIN | EMBEDDED | {"like_machines_apart"},
    terms=CLASSIC,
    solvers=("auto",),
    is_exact=True,
)
_MAKESPAN = frozenset({"makespan"})
_ROUTES = frozenset({"after", "lags", "modes", "order_ends", "earlier_plan", "like_machines_apart"})
_RESOURCES = _ROUTES | {"capacity", "budget", "total", "exclusive", "shared", "no_machines"}
_SHOP = _ROUTES | {"unlike_machines", "milestones", "setup", "position", "opaque"}


def _makespan_searches(**own: Any) -> tuple[Algorithm, ...]:
    """Lists suit like machines and resources, and sequences suit a shop of unlike machines."""
    sizes = {"fewest_jobs": TINY + 1, "most_jobs": 5000}
    row = partial(Algorithm, terms=_MAKESPAN, needs=frozenset({"after"}), **{**sizes, **own})
    lists: dict[str, Any] = {"name": "list annealing", "function": "makespan.projects:search"}
    return (
        row(**lists, rules=_RESOURCES),
        row(name="tabu search", function="makespan.shops:search", rules=_SHOP),
        row(**lists, rules=_RESOURCES | {"unlike_machines"}),
        # It would let a milestone lie inside another job on a machine that runs one at a time.
        row(
            **lists,
            rules=_RESOURCES | {"unlike_machines", "milestones"},
            only_with=frozenset({"no_machines", "shared"}),
        ),
    )


FIRST = (
    _chains(),
    _work(share=0.1),
    Algorithm(
        name="earlier plan",
        function="local.inserting:from_earlier_plan",
        rules=GENERAL,
        only_with=frozenset({"earlier_plan"}),
        solvers=_ALL,
        share=0.1,
    ),
    Algorithm(
        name="priority rules",
        function="local.construct:search",
        rules=PLAIN | {"fine_range"},
        terms=CLASSIC,
        solvers=_ALL,
        role="first plan",
        share=0.15,
    ),
    Algorithm(
        name="insertion",
        function="local.inserting:search",
        rules=GENERAL,
        solvers=_ALL,
        role="first plan",
        share=0.25,
    ),
    Algorithm(
        name="repair",
        function="local.inserting:repair",
        rules=GENERAL,
        only_with=frozenset({"deadline"}),
        until_valid=True,
        solvers=_ALL,
        share=0.4,
    ),
)

OPENING = (
    Algorithm(
        name="bottleneck bound",
        function="makespan.bounds:by_bottlenecks",
        rules=_BOUNDED,
        terms=_MAKESPAN,
        only_with=frozenset({"after"}),
        solvers=_ALL,
        share=0.03,
        most_jobs=20_000,
    ),
    Algorithm(
        name="mode relaxation",
        function="makespan.relaxation:bound",
        rules=TABULATED,
        terms=_MAKESPAN,
        only_with=frozenset({"capacity", "budget", "total", "shared"}),
        needs=frozenset({"after", "modes"}),
        solvers=_ALL,
        share=0.1,
        most_modes=6000,
    ),
    Algorithm(
        name="position bound",
        function="makespan.bounds:by_positions",
        rules=_SHOP | _RESOURCES,
        terms=_MAKESPAN,
        only_with=frozenset({"position"}),
        solvers=_ALL,
        share=0.03,
        most_jobs=5000,
    ),
    Algorithm(
        name="shortest durations",
        function="bounds.shortest:bound",
        rules=_BOUNDED,
        only_with=MODELLED - TABULATED,
        solvers=_ALL,
        share=0.1,
    ),
    _subgradient(solvers=("cpsat", "milp"), share=0.1),
    _subgradient(solvers=("time-indexed",), share=0.2),
    # Fixed durations on identical machines.
    _subgradient(
        rules=IDENTICAL,
        terms=DELAYS,
        fewest_jobs=_PROVABLE + 1,
        most_jobs=_SWEEPABLE,
        share=0.25,
        most_seconds_a_job=1 / 600,
    ),
    _dives(terms=frozenset({"flow"}), share=0.9, least_seconds_a_mode=1 / 110),
    _dives(terms=frozenset({"tardiness"}), share=0.45, least_seconds_a_mode=1 / 220),
    _dynamic_program(role="sweep", most_jobs=_PROVABLE, share=0.93),
    _dynamic_program(role="sweep", terms=frozenset({"flow"}), most_jobs=4 * _PROVABLE, share=0.85),
    # A few jobs.
    _subgradient(solvers=("auto",), most_jobs=TINY, share=0.05),
    _delay_tree(solvers=("auto",), role="tree", most_jobs=TINY, share=0.3, most_seconds=1.5),
    _makespan_tree(solvers=("auto",), role="tree", most_jobs=TINY, share=0.3, most_seconds=1.5),
    _cpsat(
        role="tree", rules=TABULATED | {"previous"}, most_jobs=TINY, share=0.2, most_seconds=0.5
    ),
    # Any problem.
    *_makespan_searches(role="anneal", share=0.05, most_seconds_a_job=0.01),
    _plain_annealing(role="anneal", share=0.05, most_seconds_a_job=0.01),
    _annealing(role="anneal", share=0.05, most_seconds_a_job=0.02),
    _annealing(until_valid=True, share=0.2),
    _cpsat(rules=TABULATED - {"setup"}, until_valid=True, share=0.3, least_seconds_a_mode=1 / 2000),
    _subgradient(rules=_BOUNDED - {"after", "setup", "closed", "beside"}, share=0.2),
    _subgradient(share=0.05),  # it leaves those rules out, and so is weak under them
    Algorithm(
        name="beam search",
        function="local.beam:search",
        rules=INDEPENDENT - {"unlike_machines"} | {"running"},
        terms=DELAYS,
        role="follow the multipliers",
        share=0.6,
        most_seconds_a_job=0.02,
        most_jobs=5000,
    ),
    _dynamic_program(role="sweep", most_jobs=2 * _PROVABLE, share=0.3),
    _delay_tree(share=0.1, most_seconds=1.0),
    _makespan_tree(share=0.1, most_seconds=1.0),
)

ROUND = (
    *_makespan_searches(role="anneal before a proof", most_jobs=SMALL, share=0.2),
    _plain_annealing(role="anneal before a proof", most_jobs=SMALL, share=0.2),
    _annealing(role="anneal before a proof", most_jobs=SMALL, share=0.2),
    _cpsat(role="CP-SAT", most_jobs=SMALL // 2, share=0.6, least_seconds=0.1),
    _cpsat(role="CP-SAT", most_jobs=SMALL, share=0.2, least_seconds=0.1),
    _cpsat(
        role="CP-SAT",
        rules=TABULATED - {"setup"},
        most_modes=5000,
        share=0.12,
        least_seconds_a_mode=1 / 150,
    ),
    # An embedded model is sometimes far easier for one solver than for the other.
    _milp(only_with=EMBEDDED, most_jobs=SMALL // 2, share=0.3, least_seconds=0.1),
    _delay_tree(share=0.2),
    _makespan_tree(share=0.2),
    *_makespan_searches(role="anneal", share=0.5),
    _plain_annealing(role="anneal", share=0.5),
    _annealing(role="anneal", share=0.5),
    # Solvers that run alone.
    _cpsat(role="alone", solvers=("cpsat",)),
    _cpsat(
        role="alone",
        rules=TABULATED | {"previous", "custom"},
        only_with=frozenset({"custom"}),
        solvers=("auto", "cpsat"),
    ),
    _milp(solvers=("milp",)),
    Algorithm(
        name="time-indexed MILP",
        function="identical.timeindexed:search",
        rules=IDENTICAL,
        terms=DELAYS,
        solvers=("time-indexed",),
        is_exact=True,
    ),
)
