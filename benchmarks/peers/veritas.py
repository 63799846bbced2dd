"""Veritas: best-first search over tree ensembles."""

import numpy as np
import veritas

from benchmarks.harness import GAP, Limits, Outcome, Problem

MEMORY = 2 << 30
STEPS_BETWEEN_CHECKS = 200


def solve(problem: Problem, limits: Limits) -> Outcome:
    config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
    config.focal_eps = 1.0  # plain A*, its fastest way to a proof
    config.max_memory = MEMORY
    ends = zip(problem.lower, np.nextafter(problem.upper, np.inf), strict=True)
    box = [(j, veritas.Interval(low, high)) for j, (low, high) in enumerate(ends)]
    trees = veritas.get_addtree(problem.model, silent=True)
    scale = 1 / len(trees) if trees.get_type() == veritas.AddTreeType.REGR_MEAN else 1.0
    search = config.get_search(trees, box)
    while True:
        stop = search.steps(STEPS_BETWEEN_CHECKS)
        value = search.get_solution(0).output if search.num_solutions() else -np.inf
        bound = max(search.current_bounds().top_of_open, value)
        closed = stop in (veritas.StopReason.OPTIMAL, veritas.StopReason.NO_MORE_OPEN)
        proven = value > -np.inf and (closed or bound - value <= GAP * abs(value))
        if proven or stop != veritas.StopReason.NONE or limits.seconds <= 0.01:
            note = "" if proven or stop == veritas.StopReason.NONE else stop.name.lower()
            return Outcome(proven, scale * value, scale * bound, search.stats.num_steps, note)
