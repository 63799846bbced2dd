"""Run HiGHS on a large MILP in a process of its own, which can be ended at any moment.

On such a model HiGHS can go for a minute without a look at the clock or at Ctrl-C. This file is
also the child's script, so it imports nothing of eml. The two talk through files in one folder.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import highspy
import numpy as np

_POLL_SECONDS = 0.02


def solve_apart(
    highs: Any, arrays: dict[str, Any], seconds: float, give_up: Callable[[], bool]
) -> dict[str, Any]:
    """The last that was heard of `ending`, `x` and `bound`. `highs` gives the options."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        np.savez(folder / "model.npz", **arrays)
        highs.writeOptions(str(folder / "options.txt"))
        command = [sys.executable, __file__, name, str(time.time() + seconds)]
        paths = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, env=paths, start_new_session=True
        ) as child:
            try:
                while child.poll() is None and not give_up():
                    time.sleep(_POLL_SECONDS)
                if child.poll():
                    raise ChildProcessError(f"it ended with code {child.returncode}")
            finally:
                child.kill()
        if not (folder / "result.npz").exists():
            return {}
        with np.load(folder / "result.npz") as result:
            return {key: result[key][()] for key in result}


def _main(folder: Path, deadline: float) -> None:
    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    heard: dict[str, Any] = {}
    next_report = 0.0

    def report(**news: Any) -> None:
        heard.update(news)
        np.savez(folder / "draft.npz", **heard)
        (folder / "draft.npz").replace(folder / "result.npz")

    def on_solution(event: Any) -> None:
        report(x=event.data_out.mip_solution)

    def on_progress(event: Any) -> None:
        nonlocal next_report
        if time.monotonic() > next_report:
            next_report = time.monotonic() + 0.5
            report(bound=event.data_out.mip_dual_bound)

    threading.Thread(target=end_with_parent, daemon=True).start()
    highs, given = highspy.Highs(), dict(np.load(folder / "model.npz"))
    highs.silent()
    matrix = given["indptr"][:-1], given["indices"], given["data"]
    columns = np.arange(len(given["cost"]), dtype=np.int32)
    highs.addVars(len(columns), given["lower"], given["upper"])
    highs.addRows(len(matrix[0]), given["row_lower"], given["row_upper"], len(matrix[1]), *matrix)
    highs.changeColsCost(len(columns), columns, given["cost"])
    highs.changeColsIntegrality(len(columns), columns, given["kinds"])
    highs.changeObjectiveOffset(float(given["offset"]))
    highs.changeObjectiveSense(highspy.ObjSense(int(given["sense"])))
    if len(known := np.flatnonzero(np.isfinite(given["start"])).astype(np.int32)):
        highs.setSolution(len(known), known, given["start"][known])
    highs.readOptions(str(folder / "options.txt"))
    if given["verbose"]:
        highs.silent(False)
    highs.setOptionValue("time_limit", max(deadline - time.time(), 0.0))
    highs.cbMipImprovingSolution.subscribe(on_solution)
    if not highs.getOptionValue("user_objective_scale")[1]:  # or the bounds heard are scaled
        highs.cbMipInterrupt.subscribe(on_progress)
    highs.run()
    info = highs.getInfo()
    if info.primal_solution_status == highspy.kSolutionStatusFeasible:
        heard["x"] = highs.getSolution().col_value
    if info.valid and info.mip_node_count >= 0:
        heard["bound"] = info.mip_dual_bound
    report(ending=highs.getModelStatus().name)
    os._exit(0)  # freeing a large model takes a while


if __name__ == "__main__":
    _main(Path(sys.argv[1]), float(sys.argv[2]))
