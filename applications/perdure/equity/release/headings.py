"""What the words above a column say about its period."""

import calendar
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import NamedTuple

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    r"|nov(?:ember)?|dec(?:ember)?)(?![a-z])"
)
_YEAR = r"(?:19[89]|20\d)\d"
_DAY = re.compile(
    rf"\b(?P<month>{MONTH})\.? ?(?P<day>\d\d?)(?!\d)(?:st|nd|rd|th)?(?:[ ,]*(?P<year>{_YEAR})\b)?"
    rf"|\b(?P<day2>\d\d?)[ -](?P<month2>{MONTH})(?:[ ,.-]*(?P<year2>{_YEAR}|(?<=-)\d\d)\b)?"
    rf"|\b(?P<month3>\d\d?)[/.-](?P<day3>\d\d?)[/.-](?P<year3>{_YEAR}|\d\d)\b"
    rf"|\b(?P<year4>{_YEAR})-(?P<month4>\d\d)-(?P<day4>\d\d)\b"
)
_WHOLE_MONTH = re.compile(rf"\b({MONTH})[ .,'’-]*({_YEAR}|(?<=['’-])[012]\d(?![ ,-]*\d))\b")
_COUNTS = {"one": 1, "two": 2, "three": 3, "four": 4, "six": 6, "nine": 9, "twelve": 12, "thirteen": 13}
_COUNTS |= {"fourteen": 14, "sixteen": 16, "seventeen": 17, "twenty": 20, "thirty": 30, "forty": 40, "fifty": 50}
_COUNTS |= {"five": 5, "seven": 7, "eight": 8, "ten": 10, "eleven": 11}
_COUNT = rf"(?:\d{{1,3}}|(?:{'|'.join(_COUNTS)})(?:[ -](?:{'|'.join(_COUNTS)}))?)"
_LENGTH = re.compile(
    rf"\b(?:first )?({_COUNT})(?:-? (?:and|&) ({_COUNT}))?[ -]*(?:fiscal )?(month|mo|week|wk|day|quarter)s?\b"
    rf"(?! {_YEAR} vs)"
)
ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "1st": 1, "2nd": 2, "3rd": 3, "4th": 4}
QUARTER = re.compile(
    rf"\b(?P<ordinal>{'|'.join(ORDINALS)})[ -]+(?:fiscal )?(?:quarter|qtr)\b"
    r"|\b(?:quarter|qtr\.?) (?P<number>[1-4])\b(?![,./-]?\d| ?(?:mo|q))"
    r"|(?:\b|(?<=\d\d))(?:f?q(?P<after>[1-4])"
    r"|(?P<before>[1-4]) ?q)(?:[ '’-]*(?:fy ?)?'?(?P<short>\d\d))?(?:\b|(?=20|fy))"
)
_TREND = re.compile(r"\b(?:five|5|six|eight|nine)[ -]quarters?\b")
_A_QUARTER = re.compile(r"\b(?:quarters?|quarterly|qtrs?|qtd)\b")
_A_YEAR = re.compile(r"\b(?:years? end(?:ed|ing)|full[ -]year|(?:fiscal|total) years?|annual|ttm|ltm|trailing)\b")
_TO_DATE = re.compile(r"\b(?:year[ -]to[ -]date|ytd|half|[12]h|h[12]|inception)\b")
_ANY_YEAR = re.compile(rf"(?<![\d,.])({_YEAR})(?!\d)|\bfy ?'?(\d\d)\b")
_HARMLESS = re.compile(
    rf"\b(?:{MONTH}|for|the|of|at|as|and|or|on|this|last|calendar|note|end(?:ed|ing)?|periods?|fiscal|fy|years?|(?:un)?audited|gaap|u\.?s|reported|"
    r"actuals?|consolidated|total|company|amounts?|results?|basis|successor|current|prior|restated|revised|recast|in|"
    r"dollars|usd|thousands|millions|except|per share|data|preliminary|not reviewed|trends?|comparisons?|"
    r"\w{3,6}day|to|date|[a-z])\b"
)
QUARTER_DAYS = range(77, 121)
_DAYS = {"month": 30.4, "mo": 30.4, "week": 7, "wk": 7, "day": 1, "quarter": 91.2}


class Heading(NamedTuple):
    days: int | None = None
    """Roughly how long the period is: 0 for a year to date of unstated length."""
    exact: bool = False
    """The length was given in weeks or days."""
    month_day: tuple[int, int] | None = None
    year: int | None = None
    quarter: int | None = None
    qualified: bool = False
    """Other words say that this is a change, a segment, an adjusted figure or a forecast."""
    lacks_day: bool = False
    """Only a month was given, and `month_day` is its last day."""

    @property
    def is_quarter(self) -> bool:
        return self.days in QUARTER_DAYS

    @property
    def end(self) -> date | None:
        with suppress(ValueError):
            return date(self.year, *self.month_day) if self.year and self.month_day else None
        return None


def dates_in(text: str) -> Iterator[date]:
    for month_day, year in _days(text.lower()):
        if end := Heading(month_day=month_day, year=year).end:
            yield end


def is_month_end(day: date) -> bool:
    return day.day == calendar.monthrange(day.year, day.month)[1]


def quarter_in(match: re.Match[str]) -> int:
    return ORDINALS[match["ordinal"]] if match["ordinal"] else int(match["after"] or match["before"] or match["number"])


def heading_of(text: str) -> Heading:
    """Whatever the text says twice in different ways is left unknown."""
    text = re.sub(r"\(\w\)", " ", text.lower().replace("‑", "-").replace("–", "-"))
    text = _TREND.sub("quarterly", text)
    days = list(_days(text))
    rest = _DAY.sub(" ", text)
    has_day = bool(days)
    days = days or [_month_end(match) for match in _WHOLE_MONTH.finditer(rest)]
    lengths = {
        (round(_count(count) * _DAYS[match[3]]), _DAYS[match[3]] <= 7)
        for match in _LENGTH.finditer(rest)
        for count in filter(None, match.groups()[:2])
    }
    rest = _LENGTH.sub(" ", rest)
    quarters = list(QUARTER.finditer(rest))
    years = {year for _, year in days if year} | {2000 + int(match["short"]) for match in quarters if match["short"]}
    rest = QUARTER.sub(" ", rest)
    named = {int(whole) if whole else 2000 + int(short) for whole, short in _ANY_YEAR.findall(rest)}
    # Beside a whole date, a year is the fiscal one.
    years = {year for _, year in days if year} or years | named
    if not lengths:
        to_date, quarterly = _TO_DATE.search(rest), quarters or _A_QUARTER.search(rest)
        yearly = _A_YEAR.search(re.sub(r"fiscal years?(?! end)", "", rest) if quarterly else rest)
        lengths = {(0, False)} if to_date else {(n, False) for n, said in ((91, quarterly), (365, yearly)) if said}
    if all(length in QUARTER_DAYS for length, _ in lengths):
        lengths = {each for each in lengths if each[1]} or lengths
        lengths = {(91, False)} if len(lengths) > 1 else lengths
    for pattern in (_ANY_YEAR, _TO_DATE, _A_YEAR, _A_QUARTER, _HARMLESS):
        rest = pattern.sub(" ", rest)
    length, exact = lengths.pop() if len(lengths) == 1 else (None, False)
    month_days, numbers = {month_day for month_day, _ in days}, set(map(quarter_in, quarters))
    return Heading(
        days=length,
        exact=exact,
        month_day=month_days.pop() if len(month_days) == 1 else None,
        year=years.pop() if len(years) == 1 else None,
        quarter=numbers.pop() if len(numbers) == 1 else None,
        qualified=bool(re.search(r"[a-z%]", rest)) or len(numbers) > 1,
        lacks_day=bool(days) and not has_day,
    )


def _days(text: str) -> Iterator[tuple[tuple[int, int], int | None]]:
    for match in _DAY.finditer(text):
        month, day, year = (
            next(filter(None, (match[f"{name}{form}"] for form in ("", 2, 3, 4))), "")
            for name in ("month", "day", "year")
        )
        number = int(month) if month.isdigit() else MONTHS.index(month[:3]) + 1
        yield (number, int(day)), (int(year) + 2000 * (len(year) == 2) if year else None)


def _month_end(match: re.Match[str]) -> tuple[tuple[int, int], int]:
    month, year = MONTHS.index(match[1][:3]) + 1, int(match[2]) + 2000 * (len(match[2]) == 2)
    return (month, calendar.monthrange(year, month)[1]), year


def _count(words: str) -> int:
    return int(words) if words.isdigit() else sum(_COUNTS[word] for word in re.split("[ -]", words))
