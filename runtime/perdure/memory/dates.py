"""The days that English words name, such as "last Tuesday" or "in March 2024"."""

import re
from calendar import monthrange
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

_MONTH_NAMES = "January February March April May June July August September October November December"
_MONTHS = _MONTH_NAMES.split()
_WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
_COUNTS = {"a": 1, "an": 1, "a couple of": 2, "a few": 3}
_COUNTS |= {name: n for n, name in enumerate(["one", "two", "three", "four", "five", "six", "seven", "eight"], 1)}
_COUNTS |= {"nine": 9, "ten": 10, "eleven": 11, "twelve": 12}
_DAYS = {"the day before yesterday": -2, "the day after tomorrow": 2, "yesterday": -1, "last night": -1, "tomorrow": 1}
_DAYS |= dict.fromkeys(["today", "tonight", "this morning", "this afternoon", "this evening"], 0)
_STEPS = {"last": -1, "this past": -1, "this": 0, "next": 1}

_COUNT, _UNIT = rf"\d{{1,3}}|{'|'.join(sorted(_COUNTS, key=len, reverse=True))}", "day|week|month|year"
_RELATIVE = re.compile(
    rf"""\b(?:
        (?P<day>{"|".join(_DAYS).replace(" ", "[ ]")})
        # "The last week of May" is not last week.
      | (?<!the[ ])(?<!my[ ])(?<!our[ ])(?<!his[ ])(?<!her[ ])(?<!its[ ])
        (?P<step>last|this[ ]past|this|next)[ ](?P<period>{"|".join(_WEEKDAYS)}|weekend|week|month|year)
      | (?P<ago>{_COUNT.replace(" ", "[ ]")})[ ](?P<unit>{_UNIT})s?[ ]ago
      | (?P<ahead>{_COUNT.replace(" ", "[ ]")})[ ](?P<later>{_UNIT})s?[ ]from[ ](?:now|today)
    )\b""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?\b"
# A month that opens a query is as likely to be the verb or a name.
_WRITTEN = re.compile(rf"(?:\b{_DAY},? (?:of )?)?(?<=.)\b({'|'.join(_MONTHS)})\b(?: {_DAY})?(?:,? (\d{{4}})\b)?")
_ISO = re.compile(r"\b(\d{4})-(0[1-9]|1[0-2])(?:-(\d\d))?\b")
_YEAR = re.compile(r"\b(?:[Ii]n|[Dd]uring) ((?:19|20)\d\d)\b(?!-)")
_YEARS_SEARCHED = range(-10, 2)


class Span(NamedTuple):
    first: date
    last: date

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first} to {self.last}"

    @property
    def days(self) -> int:
        return (self.last - self.first).days + 1


def resolved(said: str, today: date) -> dict[str, Span]:
    """Each relative date in `said`, with the days that it meant on `today`."""
    found = {}
    for match in _RELATIVE.finditer(said):
        with suppress(ValueError, OverflowError):  # Before the year 1, or after 9999.
            found[match[0]] = _relative({name: word.lower() for name, word in match.groupdict("").items()}, today)
    return found


def named(query: str, today: date) -> set[Span]:
    """The times that a query names. A month with no year is that month of every recent year."""
    found = set(resolved(query, today).values())
    for year, month, day in _written(query):
        for each in [year] if year else (today.year + offset for offset in _YEARS_SEARCHED):
            with suppress(ValueError):
                found.add(_month(each, month))
                found |= {Span(*[date(each, month, day)] * 2)} if day else set()
    return found or {_year(int(year)) for year in _YEAR.findall(query)}


def _written(query: str) -> Iterator[tuple[int, int, int]]:
    for day_before, month, day_after, year in _WRITTEN.findall(query):
        yield int(year or 0), _MONTHS.index(month) + 1, int(day_before or day_after or 0)
    for year, month, day in _ISO.findall(query):
        yield int(year), int(month), int(day or 0)


def _relative(words: dict[str, str], today: date) -> Span:
    if words["day"]:
        return _shifted("day", _DAYS[words["day"]], today)
    if count := words["ago"] or words["ahead"]:
        number = _COUNTS.get(count) or int(count)
        return _shifted(words["unit"] or words["later"], -number if words["ago"] else number, today)
    step, period = _STEPS[words["step"]], words["period"]
    if period in _WEEKDAYS:
        ahead = _WEEKDAYS.index(period) - today.weekday()
        return _shifted("day", {-1: -(-ahead % 7 or 7), 0: ahead, 1: ahead % 7 or 7}[step], today)
    if period == "weekend":
        sunday = _shifted("week", step, today).last
        return Span(sunday - timedelta(days=1), sunday)
    return _shifted(period, step, today)


def _shifted(unit: str, count: int, today: date) -> Span:
    """The calendar day, week, month or year that is `count` of them away. A week begins on Monday."""
    if unit == "year":
        return _year(today.year + count)
    if unit == "month":
        year, month = divmod(today.year * 12 + today.month - 1 + count, 12)
        return _month(year, month + 1)
    if unit == "week":
        monday = today + timedelta(weeks=count, days=-today.weekday())
        return Span(monday, monday + timedelta(days=6))
    return Span(*[today + timedelta(days=count)] * 2)


def _month(year: int, month: int) -> Span:
    return Span(date(year, month, 1), date(year, month, monthrange(year, month)[1]))


def _year(year: int) -> Span:
    return Span(date(year, 1, 1), date(year, 12, 31))
