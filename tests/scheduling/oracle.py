"""Tiny random problems under any rules, and their optima by brute force in whole units of time.

A case keeps its own raw data and states every rule again in plain Python, so it shares nothing
with the readers, the validator or the solvers.
"""

import itertools
import math
import random
from collections import namedtuple
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import pandas as pd

from eml.predictors import Affine, Feature, Predictor
from eml.scheduling import build_problem

RULES = (
    *("after", "lags", "deadline", "ways", "modes", "choice", "capacity", "budget", "total"),
    *("shared", "exclusive", "closed", "resumable", "setup", "running", "since", "milestones"),
    *("orders", "order_ends", "start", "position", "machine_total", "previous", "previous_label"),
    *("beside", "beside_label", "opaque", "limits"),
)
OBJECTIVES = ("flow", "makespan", "tardiness", "late", "earliness", "setup", "cost")
_DERIVED = {
    "start": "start",
    "position": "position",
    "machine_total": "total:heat",
    "previous": "previous:heat",
    "previous_label": "previous:family:none",
    "beside": "beside:cores",
    "beside_label": "beside:family",
}
_SHARING = {"shared", "beside", "beside_label"}
_IN_SEQUENCE = {"setup", "position", "previous", "previous_label"}
_LABELS = ("none", "x", "y")
_PERIOD, _NOW = 11, 3

Way = namedtuple("Way", "machine mode gear size power")


def go_together(rules, objective="flow"):
    rules = {*rules, *(["setup"] if "setup" in objective else [])}
    return not (
        (rules & _SHARING and rules & _IN_SEQUENCE)
        or ("milestones" in rules and rules & {*_DERIVED, "choice", "opaque", "setup", "running"})
    )


class Case:
    """`rules` are among RULES, and `objective` is a sum such as "makespan+2*cost"."""

    def __init__(self, seed, rules=(), objective="flow", count=None):
        self.objective, self.terms = objective, {}
        for term in objective.split("+"):
            weight, _, name = term.rpartition("*")
            self.terms[name] = float(weight or 1)
        rules = {*rules, *({"setup"} & self.terms.keys())}
        rules |= {"closed"} if "resumable" in rules else set()
        rules |= {"shared"} if "beside" in rules else set()
        self.rules, self.derived = rules, [rule for rule in _DERIVED if rule in rules]
        self.has_model = bool(self.derived or rules & {"choice", "opaque"})
        self.is_paced = bool(rules & {"beside", "beside_label"})
        self.idling_pays = self.is_paced or "earliness" in self.terms
        self.count = count or (3 if self.idling_pays or {"modes", "choice"} <= rules else 4)
        self.now = _NOW if rules & {"running", "since"} else 0
        self._draw(random.Random(seed))

    def _draw(self, rng):
        rules, jobs, number = self.rules, range(self.count), rng.randint
        least = 0 if "milestones" in rules else 1
        self.size = [number(least, 4) * number(least, 1) for _ in jobs]
        self.heat, self.cores, self.power = ([number(1, 3) for _ in jobs] for _ in range(3))
        self.family = [rng.choice("xy") for _ in jobs]
        self.tool = [rng.choice(["saw", "saw", "drill", None]) for _ in jobs]
        self.order = [job // 2 if rules & {"orders", "order_ends"} else job for job in jobs]
        if "order_ends" in rules:
            self.order = [min(job // 3, 1) for job in jobs]
        of_order = [(number(0, 5) * number(0, 1), number(3, 11), number(1, 3)) for _ in jobs]
        self.release, self.due, self.weight = zip(*(of_order[k] for k in self.order), strict=True)
        self.deadline = [
            self.now + number(5, 16) if "deadline" in rules and number(0, 2) else math.inf
            for _ in jobs
        ]
        self.stated = [{} for _ in jobs]  # the `after` column: earlier job and lag
        for job in jobs[1:] if rules & {"after", "lags"} else ():
            earlier = rng.randrange(job)
            if number(0, 1) and self.order[earlier] != self.order[job]:
                self.stated[job][earlier] = number(0, 3) * ("lags" in rules)
        self.waits = [dict(own) for own in self.stated]
        if "order_ends" in rules:
            for job in (1, 2):
                self.stated[job][0] = self.waits[job][0] = 0
        elif "orders" in rules:
            for job in jobs[1::2]:
                self.waits[job][job - 1] = 0
        self.slow = [0, number(0, 2) * self.has_model]
        self.price, self.room = [1, number(1, 3)], [number(3, 5), number(2, 5)]
        self.setup = {key: number(0, 3) for key in itertools.product((0, 1), "xy", "xy")}
        begin = number(self.now + 1, 7)
        self.closed = [(None, begin, begin + number(1, 2), _PERIOD)]
        self.closed += [(1, begin := number(self.now, 9), begin + number(1, 4), None)] * number(
            0, 1
        )
        self.eligible = [
            rng.choice([(0,), (1,), (0, 1)]) if "ways" in rules else (0, 1) for _ in jobs
        ]
        self.modes = [[(None, self.size[job], self.power[job])] for job in jobs]
        if "modes" in rules:
            for job, own in enumerate(self.modes):
                own.append(
                    (rng.choice([None, *self.eligible[job]]), number(least, 5), number(1, 3))
                )
        self.own_gear = [rng.choice([None, None, 2]) if "ways" in rules else None for _ in jobs]
        self.started = {0: _NOW - 1} if "running" in rules else {}
        for job in self.started:
            self.eligible[job], self.own_gear[job] = (0,), 1
            self.modes[job] = [(None, number(2, 4), self.power[job])]
        self.capacity = number(3, 5)
        self.budget = sum(s * p for s, p in zip(self.size, self.power, strict=True)) + number(0, 9)
        self.budget += 1 + 12 * self.has_model
        self.total = sum(self.power) + number(0, 2) * (1 + ("choice" in rules))
        self.limits = {"makespan": self.now + number(7, 16), "late": number(1, 5)}
        self.limits = dict([rng.choice([*self.limits.items()])]) if "limits" in rules else {}

    # The problem as a user would state it.

    @cached_property
    def keywords(self):
        rules, names = self.rules, [f"j{job}" for job in range(self.count)]
        time = "size" if self.has_model else "duration"
        jobs = pd.DataFrame(
            {
                "job": names,
                "release": self.release,
                "due": self.due,
                "weight": self.weight,
                "deadline": self.deadline,
                "after": [";".join(f"j{k}+{lag}" for k, lag in w.items()) for w in self.stated],
                "eligible": [";".join(f"M{m}" for m in own) for own in self.eligible],
                "started": [self.started.get(job) for job in range(self.count)],
                "order": self.order,
                "family": self.family,
                "tool": self.tool,
                "heat": self.heat,
                "cores": self.cores,
            }
        ).drop(columns=[] if "ways" in rules or self.started else "eligible")
        machines = pd.DataFrame({"machine": ["M0", "M1"], "slow": self.slow, "price": self.price})
        given = {"objective": self.objective, "now": self.now or None, "cost": "price*power"}
        modes = [
            (names[job], machine if machine is None else f"M{machine}", size, power)
            for job, own in enumerate(self.modes)
            for machine, size, power in own
        ]
        modes = pd.DataFrame(modes, columns=["job", "machine", time, "power"])
        if "modes" in rules:
            given["modes"] = modes
        else:
            jobs[[time, "power"]] = modes[[time, "power"]]
        if "choice" in rules:
            jobs["gear"], given["choose"] = self.own_gear, {"gear": [1, 2]}
            given["cost"] += "*gear"
        if "cost" not in self.terms:
            del given["cost"], machines["price"]
        capacity = {"power": self.capacity} if "capacity" in rules else {}
        if "shared" in rules:
            machines["cores"], capacity["cores"] = self.room, None
        closed = [(m if m is None else f"M{m}", *times) for m, *times in self.closed]
        pairs = [(f"M{machine}", *pair, value) for (machine, *pair), value in self.setup.items()]
        optional = {
            "budget": {"budget": {"power": self.budget}},
            "total": {"total": {"power": self.total}},
            "exclusive": {"exclusive": "tool"},
            "closed": {
                "closed": pd.DataFrame(closed, columns=["machine", "start", "end", "every"])
            },
            "resumable": {"resumable": True},
            "orders": {"orders": "order"},
            "order_ends": {"orders": "order"},
            "setup": {
                "setup": pd.DataFrame(pairs, columns=["machine", "from", "to", "duration"]),
                "family": "family",
            },
        }
        for rule in rules & optional.keys():
            given |= optional[rule]
        given["derive"] = {f"at_{rule}": _DERIVED[rule] for rule in self.derived}
        model = self._model() if self.has_model else None
        return {"jobs": jobs, "model": model, "machines": machines, "capacity": capacity, **given}

    def _model(self):
        weights = {"size": 1, "slow": 1} | {f"at_{rule}": 1 for rule in self.derived}
        weights |= {"gear": -1} if "choice" in self.rules else {}
        weights |= {"at_start": 0.25} if "start" in self.rules else {}
        features = [Feature(name, _LABELS if "label" in name else None) for name in weights]
        stages = (Affine([list(weights.values())], [2.0 * ("choice" in self.rules)]),)
        model = Predictor(tuple(features), stages)
        return OnlyPredict(model) if "opaque" in self.rules else model

    @cached_property
    def problem(self):
        return replace(build_problem(**self.keywords), limits=self.limits)

    def table(self, plan):
        """A plan of (job, way, start) as `schedule.csv` would hold it."""
        ends = self._ends(plan)
        rows = [
            (f"j{job}", f"M{way.machine}", self.started.get(job, start), ends[job], *way[1:3])
            for job, way, start in sorted(plan)
        ]
        return pd.DataFrame(rows, columns=["job", "machine", "start", "end", "mode", "gear"])

    # The rules again, and the search.

    def ways(self, job):
        gears = [self.own_gear[job]] if self.own_gear[job] else [1, 2]
        return [
            Way(machine, mode + 1, gear if "choice" in self.rules else None, size, power)
            for mode, (place, size, power) in enumerate(self.modes[job])
            for machine in self.eligible[job]
            for gear in (gears if "choice" in self.rules else [1])
            if place in (None, machine)
            and ("shared" not in self.rules or self.cores[job] <= self.room[machine])
        ]

    def _is_closed(self, machine, t):
        return "closed" in self.rules and any(
            place in (None, machine) and t >= a and ((t - a) % every if every else t - a) < b - a
            for place, a, b, every in self.closed
        )

    def _open(self, machine, start, end):
        return sum(not self._is_closed(machine, t) for t in range(start, end))

    def _duration(self, entry, before, beside, total):
        _, way, start = entry
        inputs = {
            "start": Fraction(start, 4),
            "position": len(before) + 1,
            "machine_total": total,
            "previous": self.heat[before[-1]] if before else 0,
            "previous_label": _LABELS.index(self.family[before[-1]]) if before else 0,
            "beside": sum(self.cores[other] for other in beside),
            "beside_label": _LABELS.index(self.family[beside[0]]) if beside else 0,
        }
        base = way.size + self.slow[way.machine] + (2 - way.gear if way.gear else 0)
        return base + sum(inputs[rule] for rule in self.derived)

    def _remaining(self, entry):
        """Of a running job: its forecast under typical inputs, less the time that it has run."""
        return (
            math.ceil(self.problem.remaining[entry[0]] - 1e-9)
            if self.derived
            else (self._duration(entry, [], [], 0) - (self.now - self.started[entry[0]]))
        )

    def _ends(self, plan, assigned=None):
        """Run the clock a unit at a time on each machine. The plan is in order of start."""
        ends, pauses = {}, "resumable" in self.rules
        for machine in (0, 1):
            own = [entry for entry in plan if entry[1].machine == machine]
            others = assigned or {job: way for job, way, _ in plan}
            total = sum(self.heat[job] for job, way in others.items() if way.machine == machine)
            done, t = {job: 0 for job, _, _ in own}, own[0][2] if own else 0
            ends |= {job: start for job, way, start in own if not way.size}
            while any(job not in ends for job in done):
                active = [(k, e) for k, e in enumerate(own) if e[2] <= t and e[0] not in ends]
                t += 1
                for k, entry in () if pauses and self._is_closed(machine, t - 1) else active:
                    job = entry[0]
                    if job in self.started:
                        duration = self._remaining(entry)
                    else:
                        beside = [e[0] for _, e in active if e[0] != job]
                        duration = self._duration(entry, [e[0] for e in own[:k]], beside, total)
                    done[job] += 1 / duration
                    if done[job] >= 1 - 1e-9:
                        ends[job] = t
        return ends

    def value(self, plan, assigned=None):
        """The objective of a plan, or of a beginning of one; infinite if it breaks a rule."""
        ends, rules = self._ends(plan, assigned), self.rules
        terms = dict.fromkeys(OBJECTIVES, 0)
        spent = 0
        for k, (job, way, start) in enumerate(plan):
            end, worked = ends[job], self._open(way.machine, start, ends[job])
            if start < max(self.release[job] * (job not in self.started), self.now):
                return math.inf
            if end > self.deadline[job] or (job in self.started and start != self.now):
                return math.inf
            if any(start < ends.get(e, math.inf) + lag for e, lag in self.waits[job].items()):
                return math.inf
            if end > start and self._is_closed(way.machine, start):
                return math.inf
            if worked < end - start and "resumable" not in rules:
                return math.inf
            if not self._fits(plan, ends, k):
                return math.inf
            before = [e[0] for e in plan[:k] if e[1].machine == way.machine]
            if "setup" in rules and before:
                needed = self.setup[way.machine, self.family[before[-1]], self.family[job]]
                terms["setup"] += needed
                if self._open(way.machine, ends[before[-1]], start) < needed:
                    return math.inf
            spent += way.power * worked
            terms["cost"] += self.price[way.machine] * way.power * (way.gear or 1) * worked
        if "budget" in rules and spent > self.budget:
            return math.inf
        if "total" in rules and sum(way.power for _, way, _ in plan) > self.total:
            return math.inf
        terms["makespan"] = max(ends.values())
        for order in set(self.order):
            own = [job for job in range(self.count) if self.order[job] == order]
            if all(job in ends for job in own):
                end, (job, *_) = max(ends[job] for job in own), own
                since = min(self.release[job], self.started.get(job, math.inf))
                terms["flow"] += self.weight[job] * (end - since)
                terms["tardiness"] += self.weight[job] * max(end - self.due[job], 0)
                terms["late"] += self.weight[job] * (end > self.due[job])
                terms["earliness"] += self.weight[job] * max(self.due[job] - end, 0)
        if any(terms[name] > limit for name, limit in self.limits.items()):
            return math.inf
        return sum(weight * terms[name] for name, weight in self.terms.items())

    def _fits(self, plan, ends, k):
        """Whether there is room for a job at its start, beside the others that run then."""
        (job, way, start), rules = plan[k], self.rules
        others = [e for e in plan if e[0] != job and e[2] <= start < ends[e[0]]]
        here = [other for other, own, _ in others if own.machine == way.machine]
        if ends[job] == start:
            inside = any(e[1].machine == way.machine and e[2] < start for e in others)
            return bool(rules & _SHARING) or not inside
        if len(here) > (1 if "beside_label" in rules else 9 if "shared" in rules else 0):
            return False
        if "shared" in rules and sum(self.cores[j] for j in [job, *here]) > self.room[way.machine]:
            return False
        if "capacity" in rules and way.power + sum(e[1].power for e in others) > self.capacity:
            return False
        tool = self.tool[job] if "exclusive" in rules else None
        return tool is None or all(self.tool[e[0]] != tool for e in others)

    @cached_property
    def best(self):
        """The optimum and a plan that has it; infinity and None if there is no schedule."""
        best = [math.inf, None]

        def extend(plan, ways):
            ends = self._ends(plan, ways)
            quiet = max([0, *ends.values(), *(self.due if "earliness" in self.terms else ())])
            for job in ways.keys() - ends.keys():
                if not self.waits[job].keys() <= ends.keys() or self.started.keys() - {job, *ends}:
                    continue
                ready = [ends[earlier] + lag for earlier, lag in self.waits[job].items()]
                ready += [] if job in self.started else [self.release[job]]
                first = max([self.now, *ready, *(start for _, _, start in plan)])
                last = max(first, quiet) + (2 * _PERIOD if "closed" in self.rules else 3)
                last = min(last, self.deadline[job], self.limits.get("makespan", last))
                for start in range(first, last + 1):
                    longer = [*plan, (job, ways[job], start)]
                    if (value := self.value(longer, ways)) < best[0]:
                        if len(longer) == self.count:
                            best[:] = value, longer
                        else:
                            extend(longer, ways)
                    if value < math.inf and not (self.idling_pays and start < quiet):
                        break

        for ways in itertools.product(*map(self.ways, range(self.count))):
            if "total" not in self.rules or sum(way.power for way in ways) <= self.total:
                extend([], dict(enumerate(ways)))
        return tuple(best)

    @property
    def optimum(self):
        return self.best[0]


class OnlyPredict:
    """A model that eml cannot look into."""

    def __init__(self, model):
        self.predict, self.feature_names_in_ = model.predict, model.feature_names
