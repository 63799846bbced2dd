"""The call to HiGHS that every highspy host shares."""

import highspy
import numpy as np

from benchmarks.harness import GAP, Limits, Outcome


def new_host() -> highspy.Highs:
    host = highspy.Highs()
    host.silent()
    return host


def run(host: highspy.Highs, limits: Limits, gap: float = GAP) -> Outcome:
    """Solve a model whose objective is set."""
    highspy.Highs.resetGlobalScheduler(True)  # or HiGHS keeps the thread count of its first run
    host.setOptionValue("threads", limits.threads)
    host.setOptionValue("mip_rel_gap", gap)
    host.setOptionValue("time_limit", limits.seconds)
    host.run()
    info = host.getInfo()
    found = info.primal_solution_status == highspy.kSolutionStatusFeasible
    return Outcome(
        host.getModelStatus() == highspy.HighsModelStatus.kOptimal,
        info.objective_function_value if found else np.nan,
        info.mip_dual_bound,
        info.mip_node_count,
    )
