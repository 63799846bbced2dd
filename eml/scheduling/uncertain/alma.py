"""A generated log in the likeness of the ALMA observatory's imaging jobs. No row of it is real.

It has the attributes and the summary figures that Speroni, Aburto and Carrasco (2022) published:
410 jobs, a median of 9 hours, and a long tail. Size drives the mean, and the weather the spread.
"""

import numpy as np
import pandas as pd

SERVERS = 5  # that the arrivals keep about 90% busy
_HOUR = 3600


def generated_alma(count: int = 410, seed: int = 0) -> pd.DataFrame:
    """Jobs in order of submission. `submit`, `observation` and `processing_time` are seconds."""
    rng = np.random.default_rng(seed)
    array = rng.choice(["12m", "7m"], count, p=[0.7, 0.3])
    blocks = rng.geometric(0.55, count)
    jobs = pd.DataFrame(
        {
            "job": [f"generated-{k + 1}" for k in range(count)],
            "requested_array": array,
            "scheduling_blocks": blocks,
            "receiver_band": rng.choice([3, 4, 6, 7, 9], count, p=[0.3, 0.1, 0.35, 0.2, 0.05]),
            "antennas": np.where(
                array == "7m", rng.integers(9, 13, count), rng.integers(40, 51, count)
            ),
            "spectral_windows": rng.choice([4, 6, 8, 12], count, p=[0.6, 0.2, 0.15, 0.05]),
            "fields": np.ceil(rng.lognormal(0.8, 1.1, count)).astype(int),
            "channels": rng.choice([128, 960, 1920, 3840], count),
            "result": rng.choice(["routine", "review"], count, p=[0.8, 0.2]),
            "observation": (blocks * rng.uniform(1200, 5000, count)).round(),
            **{
                name: rng.integers(1, 5, count)
                for name in ("bandpass", "phase", "target", "pointing")
            },
            "atmosphere": rng.integers(1, 11, count),
        }
    )
    volume = jobs["observation"] * jobs["antennas"] * jobs["channels"] * jobs["spectral_windows"]
    jobs["doc_size"] = (volume / 2e7).round(2)
    work = jobs["doc_size"] ** 0.5 * jobs["fields"] ** 0.45 * (1 + jobs["target"] / 10)
    spread = 0.08 + 0.035 * jobs["atmosphere"] + 0.25 * (jobs["result"] == "review")
    varying = (work * rng.lognormal(0, spread)) ** 1.35
    hours = np.minimum(1.6 + 7.6 * varying / varying.median(), 260)
    gaps = rng.exponential(hours.mean() / SERVERS / 0.9, count)
    jobs.insert(1, "submit", (_HOUR * np.cumsum(gaps)).round().astype(int))
    return jobs.assign(processing_time=(_HOUR * hours).round().astype(int))
