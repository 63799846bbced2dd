"""highs-ml with HiGHS."""

from collections.abc import Sequence
from typing import Any

import highspy
from highs_ml import add_predictor_constr

from benchmarks.harness import Limits, Outcome, Problem
from benchmarks.peers import highs


def add(host: highspy.Highs, model: Any, inputs: Sequence[Any]) -> Any:
    output = host.addVariable(-highspy.kHighsInf, highspy.kHighsInf)
    add_predictor_constr(host, model, list(inputs), output)
    return output


def solve(problem: Problem, limits: Limits) -> Outcome:
    host = highs.new_host()
    inputs = [host.addVariable(*ends) for ends in zip(problem.lower, problem.upper, strict=True)]
    host.setObjective(add(host, problem.model, inputs), highspy.ObjSense.kMaximize)
    return highs.run(host, limits)
