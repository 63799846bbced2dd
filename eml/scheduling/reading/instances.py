"""Benchmark instances as tables: PSPLIB and MMLIB projects, FJSPLIB and JSPLIB shops."""

import re
from itertools import islice
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from eml.errors import EmlError
from eml.files.contents import decode, opened

MOST_BYTES = 20 << 20
_SUFFIXES = {".sm", ".mm", ".fjs", ".fjsp", ".jss", ".jsp"}
_SIZES = re.compile(r"\s*\d+[ \t]+\d+([ \t]+\d+(\.\d*)?)?\s*")  # the first line of a shop
_PRECEDENCES = "PRECEDENCE RELATIONS"

Route = list[list[tuple[int, float]]]  # for each operation of a job, its machines and durations


def instance_keywords(source: Any) -> dict[str, Any] | None:
    """The keywords of `build_problem` that state an instance file; None for any other source."""
    if not isinstance(source, str | PathLike) or not Path(source).is_file():
        return None
    suffix = Path(re.sub(r"\.(gz|bz2|xz)$", "", Path(source).name.lower())).suffix
    if suffix not in (*_SUFFIXES, ".txt", ""):
        return None
    with opened(source) as data:
        head = data[: 1 << 16].decode("utf-8-sig", "replace")
        is_project = _PRECEDENCES in head or suffix in (".sm", ".mm")
        if not (is_project or suffix in _SUFFIXES or _SIZES.fullmatch("".join(_lines(head)[:1]))):
            return None
        if len(data) > MOST_BYTES:
            raise EmlError(
                f"An instance file may hold {MOST_BYTES >> 20} MB. Give a larger problem as tables."
            )
        text = decode(data)
        return {"objective": "makespan", **(_project(text) if is_project else _shop(_lines(text)))}


def _lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip() and line.lstrip()[0] != "#"]


def _project(text: str) -> dict[str, Any]:
    """Jobs keep their numbers. Renewable resources are R1, R2, ..., and the others N1, N2, ..."""
    import psplib

    with TemporaryDirectory() as folder:  # the library takes only a path
        (path := Path(folder, "project")).write_bytes(text.encode("ascii", "replace"))
        try:
            project = psplib.parse_psplib(path)
        except (ValueError, IndexError) as error:
            raise EmlError(
                f"It is not a whole PSPLIB or MMLIB project ({error}). It needs precedence "
                "relations, requests and durations, and the availabilities of R and N resources."
            ) from None
    limits: dict[str, dict[str, int]] = {"R": {}, "N": {}}
    names = []
    for resource in project.resources:
        own = limits[letter := "R" if resource.renewable else "N"]
        names.append(f"{letter}{len(own) + 1}")
        own[names[-1]] = resource.capacity
    after: dict[int, list[str]] = {job: [] for job in range(len(project.activities))}
    rows = []
    for job, activity in enumerate(project.activities):
        rows += [[str(job + 1), mode.duration, *mode.demands] for mode in activity.modes]
        for later in activity.successors:
            if later not in after:
                raise EmlError(f"Job {job + 1} has successor {later + 1}, which is not listed.")
            after[later].append(str(job + 1))
    modes = pd.DataFrame(rows, columns=["job", "duration", *names])
    _check_requests(text, modes, len(after))
    jobs = pd.DataFrame(
        {"job": [str(j + 1) for j in after], "after": map(";".join, after.values())}
    )
    return {**_tables(jobs, modes), "capacity": limits["R"], "total": limits["N"]}


def _check_requests(text: str, modes: pd.DataFrame, n_jobs: int) -> None:
    """The library counts rows and fields, so a missing one would shift all that follow."""
    section = text.partition("REQUESTS/DURATIONS")[2].partition("AVAILABILITIES")[0]
    stated = [line.split() for line in _lines(section) if line.split()[0].isdigit()]
    expected = zip(modes["job"], modes["job"].duplicated(), strict=True)
    for fields, (job, is_further) in zip(stated, expected, strict=False):
        if len(fields) != modes.shape[1] + (not is_further) or not (is_further or fields[0] == job):
            raise EmlError(
                f"The request `{' '.join(fields)}` should be one of job {job}, with a duration and "
                f"{modes.shape[1] - 2} demands. Correct it, or that job's number of modes."
            )
    if len(stated) != len(modes) or modes["job"].nunique() != n_jobs or not n_jobs:
        raise EmlError("Its requests do not match its jobs' numbers of modes. Copy the file again.")


def _shop(lines: list[str]) -> dict[str, Any]:
    """Operation 2 of the file's first job is `J1-2`, of order `J1`. Machines keep their numbers."""
    if not (lines and _SIZES.fullmatch(lines[0])):
        raise EmlError("Its first line should give the numbers of jobs and machines. Add that.")
    n_jobs, n_machines = map(int, lines[0].split()[:2])
    if len(lines) - 1 != n_jobs or not n_jobs:
        raise EmlError(
            f"Its first line promises {n_jobs} jobs, but {len(lines) - 1} lines follow. A JSPLIB "
            "or FJSPLIB file has one line for each job."
        )
    routes = _routes([_numbers(line) for line in lines[1:]], n_machines, len(lines[0].split()) > 2)
    rows = [
        (f"J{job}", f"J{job}-{step}", f"M{machine}", duration)
        for job, route in enumerate(routes, 1)
        for step, options in enumerate(route, 1)
        for machine, duration in options
    ]
    modes = pd.DataFrame(rows, columns=["order", "job", "machine", "duration"])
    jobs = modes[["job", "order"]].drop_duplicates(ignore_index=True)
    return {**_tables(jobs, modes.drop(columns="order")), "orders": "order"}


def _numbers(line: str) -> list[float]:
    for word in line.split():
        if not re.fullmatch(r"\d+(\.\d*)?", word):
            raise EmlError(f"A job's line holds {word!r}. It may hold only numbers of 0 or more.")
    return [float(word) if "." in word else int(word) for word in line.split()]


def _routes(lines: list[list[float]], n_machines: int, is_flexible: bool) -> list[Route]:
    """Both formats begin alike. In JSPLIB's, a job usually visits each machine once."""
    fixed = [None if is_flexible else _fixed_route(line, n_machines) for line in lines]
    flexible = [_flexible_route(line, n_machines) for line in lines]
    visit_all = all(r and len({m for [(m, _)] in r}) == len(r) == n_machines for r in fixed)
    routes = fixed if visit_all or fixed.count(None) < flexible.count(None) else flexible
    if None in routes:
        form = "pairs of a machine and a duration"
        if routes is flexible:
            form = f"the number of operations and, for each, a count and that many {form}"
        raise EmlError(
            f"The line of job {routes.index(None) + 1} should hold {form}, with machines numbered "
            f"up to {n_machines}. Correct that line."
        )
    return [route for route in routes if route]


def _fixed_route(line: list[float], n_machines: int) -> Route | None:
    if len(line) % 2 or any(machine % 1 or machine > n_machines for machine in line[::2]):
        return None
    return [[(int(machine), time)] for machine, time in zip(line[::2], line[1::2], strict=True)]


def _flexible_route(line: list[float], n_machines: int) -> Route | None:
    """Not by `fjsplib`, which drops fractions and takes a line that is too short or too long."""
    route, numbers = [], iter(line[1:])
    for count in numbers:
        pairs = _fixed_route(list(islice(numbers, 2 * min(int(count), len(line)))), n_machines)
        if not pairs or len(pairs) != count:
            return None
        route.append([option for [option] in pairs])
    return route if route and len(route) == line[0] else None


def _tables(jobs: pd.DataFrame, modes: pd.DataFrame) -> dict[str, pd.DataFrame]:
    if len(modes) == len(jobs):
        return {"jobs": jobs.merge(modes, on="job")}
    return {"jobs": jobs, "modes": modes}
