"""A link's lag, from the working hours of some calendar to the days that plans here count."""

from typing import NamedTuple


class WorkingWeek(NamedTuple):
    hours: float = 40
    days: float = 5

    def lag(self, hours: float) -> str:
        """As in +2d, which takes five days a week, or else in elapsed days, as in +2ed."""
        if not hours:
            return ""
        weeks = hours / self.hours
        return f"{5 * weeks:+.3f}d" if self.days == 5 else f"{7 * weeks:+.3f}ed"


ALWAYS = WorkingWeek(hours=168, days=7)


def shift_hours(start: str, end: str) -> float:
    """From one time of day to another. From 00:00 to 00:00 is the whole day."""
    first, last = (int(time.split(":")[0]) + int(time.split(":")[1]) / 60 for time in (start, end))
    return (last - first) % 24 or 24
