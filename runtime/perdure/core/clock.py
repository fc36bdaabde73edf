"""Time, always with a zone."""

from datetime import UTC, date, datetime, time, timedelta

skipped = timedelta()
"""How far `perdure.testing` has moved the clock ahead. Leases and timeouts stay in real time."""


def now() -> datetime:
    return datetime.now(UTC) + skipped


def today() -> date:
    return now().date()


def start_of(day: date) -> datetime:
    """The `known_at` of something dated `day`."""
    return datetime.combine(day, time.min, UTC)


def end_of(day: date) -> datetime:
    """The last instant that a run as of `day` may know of."""
    return datetime.combine(day, time.max, UTC)
