"""How the console writes times and durations, and places them along a run's timeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from perdure.control.timeline import Entry
from perdure.core.clock import now

_UNDER_WAY = ("running", "waiting", "pending")
_LEAST_WIDTH = 1.5  # In percent, so that a quick step can still be seen.


def when(moment: datetime | None) -> str:
    """In the server's zone."""
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S %Z}" if moment else "–"


def clock(moment: datetime) -> str:
    """The time of day, or the date if that is not today."""
    local = moment.astimezone()
    return f"{local:%H:%M:%S}" if local.date() == now().astimezone().date() else f"{local:%b %d %H:%M}"


def duration(span: timedelta) -> str:
    seconds = max(span.total_seconds(), 0)
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    for most, unit, name in ((120, 1, "s"), (7200, 60, "min"), (172_800, 3600, "h")):
        if seconds < most:
            return f"{seconds / unit:.1f} {name}"
    return f"{seconds / 86_400:.1f} days"


@dataclass(frozen=True)
class TimeSpan:
    """From the first thing that a run did to the last."""

    first: datetime
    last: datetime

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> "TimeSpan":
        moments = [moment for each in entries for moment in (each.began_at, _end_of(each)) if moment] or [now()]
        return cls(min(moments), max(moments))

    def duration(self, entry: Entry) -> str:
        """So far, if it is under way. It is empty if its beginning or its end is not known."""
        ended = _end_of(entry)
        return duration(ended - entry.began_at) if entry.began_at and ended else ""

    def place(self, entry: Entry) -> tuple[float, float]:
        """The left edge and the width of its bar, in percent."""
        began, whole = entry.began_at or self.first, (self.last - self.first) or timedelta(seconds=1)
        width = min(max(100 * ((_end_of(entry) or began) - began) / whole, _LEAST_WIDTH), 100)
        return round(min(100 * (began - self.first) / whole, 100 - width), 1), round(width, 1)


def _end_of(entry: Entry) -> datetime | None:
    return now() if entry.state in _UNDER_WAY else entry.ended_at
