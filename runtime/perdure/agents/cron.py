"""When a schedule fires. croniter gives wall-clock times; what they mean when the clocks change is settled here."""

from collections import deque
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from itertools import islice
from typing import Literal
from zoneinfo import ZoneInfo, available_timezones

from croniter import CroniterBadDateError, CroniterError, croniter
from pydantic import Field, ValidationError, field_validator

from perdure.core.clock import now
from perdure.core.errors import InputError
from perdure.core.model import Frozen
from perdure.core.yamlfile import explain_all

# The 29th of February can be eight years away.
HORIZON_YEARS = 9


class Schedule(Frozen):
    cron: str = Field(max_length=200, description="Five fields, or six with seconds last.")
    seconds_last: bool = Field(
        default=False, description="Confirms the order of a line that would also be valid with seconds first."
    )
    timezone: str = Field(default="UTC", description="An IANA name, such as America/New_York.")
    calendar: str | None = Field(default=None, description="Fire only on this exchange's trading days, such as XNYS.")
    jitter_seconds: float = Field(default=0, ge=0, le=86_400, description="Delay each tick by up to this long.")
    missed: Literal["once", "all", "none"] = Field(default="once", description="How many missed ticks to catch up.")

    @field_validator("cron")
    @classmethod
    def _parses(cls, cron: str) -> str:
        fields = cron.split()
        if any(field.lower().startswith(("r(", "r/")) or field.lower() == "r" for field in fields):
            raise ValueError("a random field would move each time that it is read. Use `jitter_seconds`")
        try:
            croniter(" ".join(fields))
        except (CroniterError, ValueError) as error:
            if _expanded(_seconds_moved_last(fields)):
                advice = _rewrite(fields).rstrip(".")
                raise ValueError(f"this line has its seconds first, as in Quartz and Spring. {advice}") from None
            cause = str(error).rstrip(".") if 5 <= len(fields) <= 7 else "this line has the wrong number of fields"
            raise ValueError(f"{cause}. Give minute, hour, day, month and weekday, such as `0 7 * * 1-5`") from None
        return " ".join(fields)

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        if name.lower() not in _zones():
            raise ValueError(f"{name!r} is not a time zone. Use an IANA name, such as America/New_York")
        return _zones()[name.lower()]

    def check(self) -> None:
        """Refuse a new schedule that is ambiguous or can never fire.

        Not a validator: it is slow and depends on the day, and a schedule that is already stored must still load.
        """
        if not self.seconds_last and (other := _other_reading(self.cron.split())):
            raise InputError(
                f"`{self.cron}` is ambiguous. {other} If its sixth field is the seconds, add `seconds_last: true` to "
                "the trigger, or give `schedule preview` the option --seconds-last."
            )
        if next(self.ticks_after(now()), None) is None:
            days = f" on a trading day of {self.calendar}" if self.calendar else ""
            raise InputError(f"`{self.cron}` can never fire{days}. Check its day, month and weekday.")

    def ticks_after(self, after: datetime) -> Iterator[datetime]:
        """In order, in the schedule's own zone.

        A fixed time that spring skips fires when the gap ends, and one that autumn repeats fires the first time.
        An interval (`*` begins its minute or hour) follows real time through both, as in Unix cron.
        """
        zone, last = ZoneInfo(self.timezone), after.astimezone(UTC)
        for instant in self._instants(after.astimezone(zone), zone):
            if instant > last:
                last = instant
                yield instant.astimezone(zone)

    def fires_on(self, day: date) -> bool:
        eve = datetime.combine(day, time.min, ZoneInfo(self.timezone)) - timedelta(seconds=1)
        tick = next(self.ticks_after(eve), None)
        return tick is not None and tick.date() == day

    def _instants(self, start: datetime, zone: ZoneInfo) -> Iterator[datetime]:
        is_interval = self.cron == "@hourly" or any(field.startswith("*") for field in self.cron.split()[:2])
        # Within a repeated hour, its earlier wall-clock times are still to come a second time.
        first, second = _readings(start.replace(tzinfo=None), zone)
        repeats: deque[datetime] = deque()
        for wall in self._wall_times(start.replace(tzinfo=None, fold=0) - abs(second - first)):
            first, second = _readings(wall, zone)
            while repeats and repeats[0] < first:
                yield repeats.popleft()
            if first <= second:
                yield first
                repeats.extend([second] if is_interval and first < second else [])
            elif not is_interval:
                yield _end_of_gap(second, first, zone)
        yield from repeats

    def _wall_times(self, after: datetime) -> Iterator[datetime]:
        times, fired = croniter(self.cron, after, max_years_between_matches=HORIZON_YEARS), after
        while True:
            try:
                wall: datetime = times.get_next(datetime)
            except (CroniterBadDateError, OverflowError):
                return
            if wall.year - fired.year > HORIZON_YEARS:
                return
            if self.calendar is None or wall.date() in _sessions(self.calendar.upper(), wall.year):
                fired = wall
                yield wall
            else:
                times.set_current(datetime.combine(wall.date(), time(23, 59, 59)), force=True)


def preview(
    cron: str, timezone: str, calendar: str | None, after: datetime | None, count: int, *, seconds_last: bool = False
) -> list[datetime]:
    """The next ticks. An `after` with no zone is in the schedule's."""
    try:
        schedule = Schedule(cron=cron, seconds_last=seconds_last, timezone=timezone, calendar=calendar)
    except ValidationError as error:
        raise InputError(explain_all(error, Schedule)) from None
    schedule.check()
    after = after or now()
    if not 1970 <= after.year <= 2200:
        raise InputError(f"{after.year} is outside the years 1970 to 2200.")
    return list(
        islice(
            schedule.ticks_after(after if after.tzinfo else after.replace(tzinfo=ZoneInfo(schedule.timezone))), count
        )
    )


def _other_reading(fields: list[str]) -> str | None:
    """How to write the line if it comes from a scheduler that would fire it at other times, or None if it cannot."""
    if len(fields) == 6 and "?" in fields and fields[5] == "*":
        line = " ".join(fields[:5]).replace("?", "*")
        return f"Its last field may be the year, as in EventBridge. For that, write `{line}`.{_weekday_note(fields[4])}"
    if _may_have_seconds_first(fields):
        return f"Its seconds may come first, as in Quartz and Spring. {_rewrite(fields)}"
    return None


def _may_have_seconds_first(fields: list[str]) -> bool:
    moved = _expanded(_seconds_moved_last(fields))
    if moved is None or moved == _expanded(fields):
        return False
    # With seconds first, `* * * * * */3` would be each second of every third weekday, which is nobody's schedule.
    return not (fields[0] == "*" and "/" in fields[5])


def _seconds_moved_last(fields: list[str]) -> list[str]:
    """A line of six or seven fields with seconds first, in croniter's order. Empty for a line of another length."""
    if len(fields) not in (6, 7):
        return []
    return [*fields[1:6], fields[0], *fields[6:]]


def _rewrite(fields: list[str]) -> str:
    """Say how to write a line whose seconds come first."""
    moved = [field.replace("?", "*") for field in _seconds_moved_last(fields)]
    if moved[6:] == ["*"]:
        moved.pop()
    if moved[5:] in (["0"], ["00"]):
        moved.pop()
    advice = f"For those times, write `{' '.join(moved)}`"
    if _may_have_seconds_first(moved):
        advice += " with `seconds_last: true`"
    return f"{advice}.{_weekday_note(moved[4])}"


def _weekday_note(weekday: str) -> str:
    if any(character.isdigit() for character in weekday):
        return " Here Monday is 1, where Quartz and EventBridge have 2; names such as MON mean the same everywhere."
    return ""


def _expanded(fields: list[str]) -> object | None:
    """The values that each field stands for, or None if the line is not valid."""
    try:
        return croniter.expand(" ".join(fields))
    except (CroniterError, ValueError):
        return None


def _readings(wall: datetime, zone: ZoneInfo) -> tuple[datetime, datetime]:
    """Equal on an ordinary day, in order for a repeated time, and reversed for a skipped one."""
    return wall.replace(tzinfo=zone, fold=0).astimezone(UTC), wall.replace(tzinfo=zone, fold=1).astimezone(UTC)


def _end_of_gap(before: datetime, after: datetime, zone: ZoneInfo) -> datetime:
    moment = before.replace(second=0)
    while moment.astimezone(zone).utcoffset() != after.astimezone(zone).utcoffset():
        moment += timedelta(minutes=1)
    return moment


@cache
def _zones() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}


@cache
def _sessions(calendar: str, year: int) -> frozenset[date]:
    import exchange_calendars

    if calendar not in exchange_calendars.get_calendar_names():
        raise InputError(f"{calendar!r} is not an exchange calendar. Use a market's code, such as XNYS, XLON or XTKS.")
    try:
        sessions = exchange_calendars.get_calendar(calendar, start=f"{year}-01-01", end=f"{year}-12-31").sessions
    except ValueError:
        raise InputError(
            f"The holidays of {calendar} in {year} are not known. Upgrade exchange-calendars, or drop `calendar`."
        ) from None
    return frozenset(session.date() for session in sessions)
