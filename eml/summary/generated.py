"""Generated space programmes: several vehicles that pass through the same seven phases.

Each vehicle's planner has habits of wording, so that names differ between vehicles. A quarter of
the tasks, such as status meetings, could belong to any phase, and neighbouring phases overlap.
"""

import numpy as np
import pandas as pd

# For each phase: its share of the tasks and of the time, what is done, and to what.
# Slashes part the ways of saying one thing.
_PHASES = {
    "Acquisition": (
        0.22,
        "procure/purchase/buy, order/requisition, receive/take delivery of, inspect/check, "
        "award/place subcontract for, quote/price",
        "long lead parts/LLI, raw material/stock, fasteners/bolts, {}, {}, {}",
    ),
    "Assembly": (
        0.2,
        "assemble/build/assy, bond/glue, machine/mill, install/mount, weld/braze, inspect/check",
        "primary structure/frame, brackets/fittings, honeycomb panel/sandwich panel, {}, {}",
    ),
    "Integration": (
        0.2,
        "integrate/integ, mate/connect, install/mount, align/shim, power up/energise, test/verify",
        "flight software/FSW, payload/instrument, data bus/databus, {}, {}",
    ),
    "Acoustic": (
        0.08,
        "run/perform/conduct, set up/configure, calibrate/cal, analyse/review",
        "acoustic test/noise test, microphones/mics, reverberant chamber/reverb room, "
        "accelerometers/accels, sound pressure level/SPL",
    ),
    "TVAC": (
        0.12,
        "run/perform/conduct, set up/configure, monitor/watch, analyse/review",
        "thermal vacuum test/TVAC test, hot soak/hot plateau, cold soak/cold plateau, "
        "chamber pump down/evacuation, thermal balance/heat balance, thermocouples/TCs",
    ),
    "EMI/EMC": (
        0.08,
        "run/perform/conduct, set up/configure, measure/scan, analyse/review",
        "radiated emissions/RE sweep, conducted susceptibility/CS sweep, anechoic chamber/RF room, "
        "electromagnetic compatibility/EMC, electrostatic discharge/ESD",
    ),
    "Launch": (
        0.1,
        "ship/transport, prepare/prep, rehearse/practise, test/verify, load/fill",
        "fairing/shroud, propellant/fuel, countdown/terminal count, launch pad/range, {}",
    ),
}
_PARTS = (
    "battery/cell pack, solar array/solar wing, harness/cabling, reaction wheel/RWA, antenna/dish, "
    "star tracker/star sensor, thruster/engine, transponder/radio, flight computer/OBC"
)
_ANYWHERE = (
    "status meeting/progress meeting, update documentation/revise documents, schedule margin/"
    "reserve, quality review/QA review, close out paperwork/closeout, move vehicle/relocate vehicle"
)
_HABIT = 0.8  # how often a planner uses their own way of saying a thing
_PROGRAMME_DAYS = 900


def generated_programme(vehicles: int = 4, tasks: int = 300, seed: int = 0) -> pd.DataFrame:
    """About `tasks` tasks a vehicle, interleaved in order of start, with their true `phase`."""
    rng = np.random.default_rng(seed)
    tables = [_vehicle(number, tasks, rng) for number in range(1, vehicles + 1)]
    return pd.concat(tables).sort_values("start", kind="stable", ignore_index=True)


def with_typos(names: pd.Series, share: float, seed: int = 0) -> pd.Series:
    """The names, with a letter dropped, doubled, changed or swapped in that share of the words."""
    rng = np.random.default_rng(seed)

    def typed(word: str) -> str:
        if len(word) < 2 or rng.random() >= share:
            return word
        at = int(rng.integers(len(word) - 1))
        first, second, other = word[at], word[at + 1], chr(rng.integers(97, 123))
        slips = (second, 2 * first + second, other + second, second + first)
        return word[:at] + slips[rng.integers(4)] + word[at + 2 :]

    return names.map(lambda name: " ".join(map(typed, name.split())))


def _vehicle(number: int, tasks: int, rng: np.random.Generator) -> pd.DataFrame:
    habits: dict[str, int] = {}

    def say(things: str) -> str:
        listed = things.split(", ")
        thing = listed[rng.integers(len(listed))]
        ways = thing.split("/")
        way = int(rng.integers(len(ways)))
        return ways[habits.setdefault(thing, way) if rng.random() < _HABIT else way]

    rows, opens = [], 120.0 * (number - 1)
    for phase, (share, verbs, objects) in _PHASES.items():
        days = share * _PROGRAMME_DAYS * rng.lognormal(0, 0.25)
        count = max(2, round(share * tasks * rng.lognormal(0, 0.15)))
        for start in opens + days * rng.random(count):
            specific = f"{say(verbs)} {say(objects).format(say(_PARTS))}"
            name = say(_ANYWHERE) if rng.random() < 0.25 else specific
            name = name.replace(" ", "", 1) if rng.random() < 0.03 else name
            rows.append((f"SV{number} {name}", round(start), int(rng.integers(1, 12)), phase))
        opens += 0.95 * days
    table = pd.DataFrame(rows, columns=["name", "day", "days", "phase"])
    start = pd.Timestamp("2027-01-04") + pd.to_timedelta(table["day"], "D")
    return table.assign(
        vehicle=f"SV{number}",
        start=start,
        finish=start + pd.to_timedelta(table["days"], "D"),
        cost=table["days"] * rng.integers(5, 20, len(table)) * 1000,
    )[["vehicle", "name", "start", "finish", "cost", "phase"]]


def generated_fit_out(floors: int, seed: int = 0) -> pd.DataFrame:
    """Generated floors, on which three trades run side by side and share most task names."""
    steps = {
        "Walls": ("stud frame", "board", "plaster coat", "sand", "paint", "inspect"),
        "Ceilings": ("hang grid", "board", "plaster coat", "paint", "fit lights", "inspect"),
        "Floors": ("pour screed", "sand", "seal", "paint", "lay skirting", "inspect"),
    }
    rng = np.random.default_rng(seed)
    rows: list[dict[str, object]] = []
    usual = {phase: rng.uniform(1, 8, len(names)) for phase, names in steps.items()}
    for floor in range(floors):
        for phase, names in steps.items():
            days = (usual[phase] * rng.lognormal(0, 0.3, len(names))).round(1)
            starts = 10 * floor + rng.uniform(0, 8) + days.cumsum() - days
            for step, name in enumerate(names):
                task = {"id": f"T{len(rows)}", "predecessors": f"T{len(rows) - 1}" * (step > 0)}
                task |= {"name": name, "unit": f"Floor {floor + 1}", "phase": phase}
                rows.append(task | {"start": starts[step], "duration": days[step]})
    return pd.DataFrame(rows).sort_values("start", ignore_index=True)
