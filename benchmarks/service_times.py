"""Service-time models on the last 20% of a log, which none of them has seen.

    python -m benchmarks service_times taxi|bursty|mm1|scale [--data DIR]

The taxi trips are the NYC Taxi and Limousine Commission's. The other logs are generated.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.processes import run_eml
from benchmarks.summary import markdown
from eml.files.tables import read_table
from eml.learn import service
from eml.learn.service.scoring import ks_distance

TRIP = ("lpep_pickup_datetime", "lpep_dropoff_datetime")
ZONES = ["PULocationID", "DOLocationID"]


def fifo(arrivals, work):
    """One server that takes its customers in order."""
    done = np.cumsum(work)
    departures = done + np.maximum.accumulate(arrivals - (done - work))
    return pd.DataFrame({"arrival": arrivals, "departure": departures})


def bursty_queue(rows, seed):
    """Calm spells at a load of 0.3 and bursts at 2; the work has mean 1 and deviation 0.3."""
    rng = np.random.default_rng(seed)
    in_burst = np.cumsum(rng.random(rows) < 1 / 60) % 2 == 1
    arrivals = np.cumsum(rng.exponential(np.where(in_burst, 0.5, 1 / 0.3)))
    return fifo(arrivals, rng.gamma(1 / 0.09, 0.09, rows))


def mm1_queue(rows, seed, load=0.7):
    """With a service rate of 1, the time in the system is exponential with rate 1 - load."""
    rng = np.random.default_rng(seed)
    return fifo(np.cumsum(rng.exponential(1 / load, rows)), rng.exponential(1, rows))


def held_out(log, times, features=(), seed=0):
    cut = int(0.8 * len(log))
    model = service.fit(log.iloc[:cut], *times, features, "gan", seed=seed)
    scores = model.score(log.iloc[cut:])
    table = scores.table[["crps", "ks"]].join(scores.tails, how="outer", sort=False)
    table.insert(1, "of resampling", table["crps"] / table.loc["resampling", "crps"])
    table = table.sort_values("crps").round(3)
    print(markdown(table.reset_index(names=f"seed {seed}")))
    return model, log.iloc[cut:]


def taxi(options):
    log = read_table(options.data / "queues" / "taxi.csv").sort_values(TRIP[0], kind="stable")
    for seed in options.seeds:
        held_out(log, TRIP, () if options.no_zones else ZONES, seed)


def bursty(options):
    for seed in options.seeds:
        held_out(bursty_queue(options.rows, seed), ("arrival", "departure"), seed=seed)


def mm1(options):
    for seed in options.seeds:
        model, later = held_out(mm1_queue(options.rows, seed), ("arrival", "departure"), seed=seed)
        theory = -np.log1p(-(np.arange(100_000) + 0.5) / 100_000) / 0.3
        drawn = {kind: model.sample(later, 20, kind=kind) for kind in ("gan", "forest")}
        drawn["real"] = (later["departure"] - later["arrival"]).to_numpy()
        rows = [
            [name, times.mean(), *np.quantile(times, [0.5, 0.9, 0.99]), ks_distance(theory, times)]
            for name, times in {"theory": theory, **drawn}.items()
        ]
        columns = ["", "mean", "q50", "q90", "q99", "KS to theory"]
        print(markdown(pd.DataFrame(rows, columns=columns).round(3)))
        gaps = np.diff(model.generate_arrivals(20_000)["arrival"])
        print(f"Generated arrivals: rate {1 / gaps.mean():.3f}, CV {gaps.std() / gaps.mean():.3f}")


def scale(options):
    """The commands in new processes, on the first rows of the taxi log or on a generated one."""
    log, names = bursty_queue(options.rows, 0), ["--arrival", "arrival", "--departure", "departure"]
    if options.data is not None:
        log = read_table(options.data / "queues" / "taxi.csv").head(options.rows)
        names = ["--arrival", TRIP[0], "--departure", TRIP[1], "--features", ",".join(ZONES)]
    with tempfile.TemporaryDirectory() as folder:
        path, model = Path(folder, "log.csv"), Path(folder, "model.eml")
        log.to_csv(path, index=False)
        commands = {
            "fit": ["fit", path, *names, "--out", model],
            "10 samples a row": ["sample", model, path, "--samples", "10"],
        }
        for name, words in commands.items():
            run = run_eml("queue", *words)
            print(f"{len(log):,} rows, {name}: {run.seconds:.1f} s, peak {run.megabytes} MB")


def main():
    parts = {part.__name__: part for part in (taxi, bursty, mm1, scale)}
    parser = argparse.ArgumentParser("python -m benchmarks service_times", description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--data", type=Path, help="the folder of public data")
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--seeds", nargs="+", type=int, default=[100])
    parser.add_argument("--no-zones", action="store_true", help="arrival history and clock alone")
    options = parser.parse_args()
    if options.data is None and options.part == "taxi":
        parser.error("This part needs --data.")
    parts[options.part](options)


if __name__ == "__main__":
    main()
