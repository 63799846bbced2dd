"""Staff a help desk so that nine callers in ten are done within ten minutes. Needs torch.

The log is generated: a desk that was run with different numbers of agents on different days. A GAN
learns the time from call to hang-up, and its generator goes into a MILP, once for each scenario,
with the number of agents as a variable. A simulation then checks the decision.
"""

import heapq

import highspy
import numpy as np
import pandas as pd

import eml
from eml.learn import service

DAY, SHIFT = 86400, 4 * 3600
CALLS_AN_HOUR = {"quiet": 30, "busy": 65}
LIMIT, RISK, SCENARIOS = 600, 0.1, 100
FEWEST, MOST = 2, 8


def shift(rng, day, demand, agents):
    """One shift of a first-come, first-served desk, where a call takes about 200 s."""
    calls = day * DAY + np.sort(rng.uniform(0, SHIFT, rng.poisson(4 * CALLS_AN_HOUR[demand])))
    free, ends = [0.0] * agents, []
    for call, talk in zip(calls, rng.gamma(4, 50, len(calls)), strict=True):
        ends.append(max(call, free[0]) + talk)
        heapq.heapreplace(free, ends[-1])
    return pd.DataFrame({"call": calls, "hang_up": ends, "demand": demand, "agents": agents})


def fewest_agents(model, calls):
    """A scenario is one call and one value of the noise. At most RISK of them may be late."""
    highs = highspy.Highs()
    highs.silent()
    agents = highs.addIntegral(FEWEST, MOST)
    scenarios = model.inputs(calls, decided=["agents"]).sample(SCENARIOS, random_state=0)
    embedding = eml.embed(highs, model.generator, scenarios.assign(agents=[agents] * SCENARIOS))
    late = highs.addBinaries(SCENARIOS)
    longest = embedding.output_bounds.upper[:, 0]
    for seconds, is_late, most in zip(embedding.outputs[:, 0], late, longest, strict=True):
        highs.addConstr(seconds <= LIMIT + max(most - LIMIT, 0) * is_late)
    highs.addConstr(highs.qsum(late) <= RISK * SCENARIOS)
    highs.minimize(agents)
    assert embedding.check().ok
    return round(highs.val(agents))


def share_late(rng, demand, agents):
    days = pd.concat(shift(rng, day, demand, agents) for day in range(50))
    return (days["hang_up"] - days["call"] > LIMIT).mean()


def main():
    rng = np.random.default_rng(0)
    plans = [(demand, n) for demand in CALLS_AN_HOUR for n in range(FEWEST, MOST + 1)] * 8
    log = pd.concat(shift(rng, day, *plans[k]) for day, k in enumerate(rng.permutation(len(plans))))
    model = service.fit(log, "call", "hang_up", ["demand", "agents"], kind="gan")
    for demand in CALLS_AN_HOUR:
        calls = shift(rng, len(plans), demand, MOST)[["call", "demand"]]
        agents = fewest_agents(model, calls)
        print(
            f"A {demand} shift needs {agents} agents. In simulation, "
            f"{share_late(rng, demand, agents):.1%} of calls are then late, and "
            f"{share_late(rng, demand, agents - 1):.1%} with one agent fewer."
        )


if __name__ == "__main__":
    main()
