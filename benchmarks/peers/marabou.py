"""Marabou, in processes of its own, since it looks at its clock too seldom to keep a limit.

It is quicker on one clause at a time than on their disjunction, so the clauses are shared out
among as many processes as there are threads. A lone clause gets its split-and-conquer mode.
"""

import multiprocessing
import os
import warnings
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Limits, Outcome, peak_megabytes
from benchmarks.properties import Case, Property

with warnings.catch_warnings(action="ignore"):  # that TensorFlow is missing
    from maraboupy import Marabou


def solve(problem: Property, limits: Limits) -> Outcome:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__])  # so that imports stay off the clock
    parts = [case._replace(clauses=[clause]) for case in problem.cases for clause in case.clauses]
    count, children = min(limits.threads, len(parts)), {}
    try:
        for k in range(count):
            ours, theirs = context.Pipe(duplex=False)
            work = problem.network, parts[k::count], limits.threads // count, theirs
            children[ours] = context.Process(target=_answer, args=work)
            children[ours].start()
            theirs.close()
        outcome, waiting, megabytes = Outcome(True), list(children), 0.0
        while waiting and outcome.point is None and (ready := wait(waiting, limits.seconds)):
            waiting.remove(ready[0])
            answer = ready[0].recv()
            megabytes += answer.megabytes
            if outcome.proven or answer.point is not None:
                outcome = answer
        megabytes += sum(peak_megabytes(children[pipe].pid) for pipe in waiting)
        proven = outcome.proven and (outcome.point is not None or not waiting)
        return replace(outcome, proven=proven, megabytes=megabytes)
    except EOFError:
        return Outcome(False, note="Marabou crashed", refused=True)
    finally:
        for child in children.values():
            child.kill()
            child.join()


def _answer(path: Path, parts: list[Case], threads: int, pipe: Connection) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    try:
        network = Marabou.read_onnx(str(path))
        for part in parts:
            outcome = _decide(network, part, threads)
            if not outcome.proven or outcome.point is not None:
                break
    except Exception as error:  # an operator that it does not read
        outcome = Outcome(False, note=f"{type(error).__name__}: {error}"[:120], refused=True)
    pipe.send(replace(outcome, megabytes=peak_megabytes()))


def _decide(network: Any, case: Case, threads: int) -> Outcome:
    network.additionalEquList.clear()  # the last clause
    inputs, outputs = (np.ravel(v[0]).tolist() for v in (network.inputVars, network.outputVars))
    for variable, low, high in zip(inputs, case.lower, case.upper, strict=True):
        network.setLowerBound(variable, low)
        network.setUpperBound(variable, high)
    for row, limit in zip(*case.clauses[0], strict=True):
        used = np.flatnonzero(row)
        network.addInequality([outputs[j] for j in used], row[used], limit, isProperty=True)
    options = Marabou.createOptions(verbosity=0, snc=threads > 1, numWorkers=threads)
    verdict, values, _ = network.solve(verbose=False, options=options)
    if verdict == "sat":
        return Outcome(True, point=np.array([values[variable] for variable in inputs]))
    return Outcome(True) if verdict == "unsat" else Outcome(False, note=verdict)
