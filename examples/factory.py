"""A small factory, from its log to a page for the morning meeting. The data is generated.

python examples/factory.py    # writes factory.html; `eml demo --factory` does it as a command
"""

from pathlib import Path

from eml.report.schedule import schedule_page
from eml.scheduling import schedule
from eml.scheduling.generated import generated_factory


def plan(factory, **settings):
    return schedule(
        factory["jobs"],  # with eligible machines, an operator, a drying lag and due dates
        history=factory["log"],
        target="minutes",
        machines=factory["machines"],
        orders="order",
        setup=factory["changeovers"],
        family="colour",
        closed=factory["closed"],
        resumable=True,
        exclusive="operator",
        now="2027-01-04 06:00",
        objective="tardiness+setup+makespan",
        resolution=1,
        **settings,
    )


if __name__ == "__main__":
    result = plan(generated_factory(orders=12))
    print(result, result.measures, sep="\n")
    Path("factory.html").write_text(schedule_page(result).html(), "utf-8")
