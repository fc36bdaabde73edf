"""Which quarter a release reports, its dates, and the company's name for it."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta
from itertools import islice

from perdure.equity.figures.calendar import DAY
from perdure.equity.release.headings import QUARTER, Heading, dates_in, is_month_end, quarter_in
from perdure.equity.release.sheets import Sheet

_ENDED = re.compile(r"(?:quarter|months?|weeks?|period)[^.]{0,40}?\bended(?: on)? ([^;]{8,22})", re.IGNORECASE)
_YEAR_AFTER = re.compile(
    r"(?: and (?:the )?(?:full[ -])?(?:fiscal[ -])?(?:year(?:[ -]end)?|\w+ (?:months"
    r"|half))?)?,?(?: results)?(?: (?:of|for|in))?(?: the)?"
    r"(?: its)? ?(?:(?:fiscal(?: year)?|fy) ?'?(\d{4}|\d\d)|(20\d\d))\b"
)
_YEAR_BEFORE = re.compile(r"(?:(?:fiscal(?: year)?|fy) ?'?(\d{4}|\d\d)|(20\d\d))(?:'s)?(?: fiscal)? ?$")
_FISCAL_YEAR = re.compile(r"(?:fiscal(?: year)?|full[ -]year) (20\d\d)")
_PERIOD_WORDS = r"(?:[ ,-]+(?:the|its|of|and|for|in|full|fiscal|year|first|second|third|fourth|quarter|20\d\d))*"
_ASIDE_BEFORE = re.compile(
    rf"\b(?:outlook|guidance|expects?|provides|issues|introduces|initiates|compared (?:to|with)|versus|vs\.?|than|from)"
    rf"{_PERIOD_WORDS} $"
)
_ASIDE_AFTER = re.compile(
    r"(?:[ ,-]+(?:of|and|full|fiscal|year|financial|20\d\d))*[ ,]+"
    r"(?:outlook|guidance|(?:the company|we) (?:expects?|anticipates?))"
)
_OPENING = 6000
CLOSING_SLACK = 6
"""Days by which a quarter of whole weeks may close before or after the end of the month that it is named for."""


class Quarter:
    """The latest quarter of the income statements. `end` is None if they have none."""

    def __init__(self, statements: Sequence[Sheet], sheets: Sequence[Sheet], prose: Sequence[str]) -> None:
        self._text = " ".join(prose).lower()
        self._dates = {end for sheet in sheets for column in sheet.columns if (end := column.end)}
        self._days = {end for sheet in sheets for each in sheet.columns if (end := each.end) and not each.lacks_day}
        columns = [column for sheet in statements for column in sheet.columns if not column.qualified]
        self._columns = columns
        self._labels = {line.label for sheet in statements for line in sheet.lines}
        quarters = [column for column in columns if column.is_quarter and column.year]
        undated = [(column.year or 0, column.quarter or 0) for column in quarters if not column.month_day]
        self._named = max(undated, default=None)
        headline = [quarter_in(match) for match in islice(QUARTER.finditer(self._text[:_OPENING]), 2)]
        if self._named and self._named[1] and headline and self._named[1] not in headline:
            self._named = None
        self.end = max((column.end for column in quarters if column.end), default=None)
        said = [day for match in _ENDED.finditer(self._text[:_OPENING]) for day in dates_in(match[1])]
        if self.end is None and self._named:
            self.end = self._undated_end(said)
        # If the newest column could not be understood, the one before it must not pass for the release's quarter.
        every = [column for sheet in statements for column in sheet.columns]
        later = [column.end for column in every if column.end] + said[:1]
        open_ended = [column for column in every if (column.is_quarter or column.days is None) and not column.month_day]
        newest = max((column.year or 0 for column in open_ended), default=0)
        if self._named and newest > self._named[0]:
            self.end, self._named = (self.end if any(column.end for column in quarters) else None), None
        if self.end and any(day > self.end + 45 * DAY for day in later):
            self.end = None
        if self.end and self._named and not -1 <= self._named[0] - self.end.year <= 1:
            self._named = None

    def _undated_end(self, said: list[date]) -> date | None:
        """Columns that say only "Q1 2020" end on the balance sheet's date, or on the one that the text gives."""
        year = self._named[0] if self._named else 0
        for days in (set(said) & self._dates, self._dates, said):
            if end := max((day for day in days if abs(day.year - year) <= 1), default=None):
                return end if all(day <= end + 45 * DAY for day in self._dates) else None
        return self._calendar_end()

    def _calendar_end(self) -> date | None:
        """With no dated column at all, the calendar's quarter, if the text mentions its last day and no fiscal year."""
        year, number = self._named or (0, 0)
        if not number or "fiscal" in self._text[:_OPENING]:
            return None
        end = date(year + number // 4, number % 4 * 3 + 1, 1) - DAY
        # A bank files by the calendar's quarters with its regulator, and says so when its own year differs.
        is_bank = "net interest income" in self._labels and "fiscal" not in self._text
        return end if is_bank or end in dates_in(self._text[: 5 * _OPENING]) else None

    def column(self, sheet: Sheet, *, years_back: int = 0) -> int | None:
        def matches(column: Heading) -> bool:
            if not column.is_quarter or not self.end:
                return False
            if column.month_day:
                return self._ends(column, years_back)
            if not self._named:
                # "Three months" of the table's last year, in a release whose statements give the day.
                newest = max(each.year or 0 for each in sheet.columns)
                return not column.quarter and column.year == newest - years_back and newest == self.end.year
            year, number = self._named
            return column.year == year - years_back and (column.quarter or number) == number

        return _only(sheet, [index for index, column in enumerate(sheet.columns) if matches(column)])

    def longer_column(self, sheet: Sheet, *, years_back: int = 0) -> int | None:
        """The year to date."""
        found = [
            index
            for index, column in enumerate(sheet.columns)
            if column.days is not None and not column.is_quarter and self._ends(column, years_back)
        ]
        return _only(sheet, found)

    def _ends(self, column: Heading, years_back: int) -> bool:
        if not (self.end and column.end):
            return False
        return abs((self.end - column.end).days - 365 * years_back) <= 8 * years_back

    def closing(self, heading: Heading) -> date:
        """Under a heading such as "June 2024", the day that the sentences or another table give."""
        assert self.end
        if not heading.lacks_day:
            return self.end
        said = [day for match in _ENDED.finditer(self._text) for day in dates_in(match[1])]
        near = (day for day in [*said, *sorted(self._days)] if abs((day - self.end).days) <= CLOSING_SLACK)
        return next(near, self.end)

    def start(self, heading: Heading) -> date:
        end = self.closing(heading)
        lengths = [
            column.days
            for column in (heading, *self._columns)
            if column.exact and column.is_quarter and (column is heading or column.end == self.end)
        ]
        if lengths and lengths[0]:
            return end - (lengths[0] - 1) * DAY
        dates = self._dates if end == self.end else self._days
        year_ago = [day for day in dates if 357 <= (end - day).days <= 373]
        by_weeks = not is_month_end(end) or (bool(year_ago) and not any(map(is_month_end, year_ago)))
        if not by_weeks or any((day.month, day.day) == (end.month, end.day) for day in year_ago):
            months = end.year * 12 + end.month - 3
            first = date(months // 12, months % 12 + 1, 1)
            return first if is_month_end(end) or end.month == 2 else end - 90 * DAY
        before = [day for day in dates if 80 <= (end - day).days <= 119]
        if before := [day for day in before if (end - day).days % 7 == 0 or is_month_end(day)]:
            return max(before) + DAY
        long_year = any((end - day).days == 371 for day in year_ago)
        extra = long_year and re.search(r"\b(?:14|fourteen)[ -]week|(?:14th|53rd|extra|additional) week", self._text)
        return end - timedelta(weeks=14 if extra else 13) + DAY

    def label(self, heading: Heading) -> str:
        """As in "FY2025 Q1", or the closing date where the release does not say."""
        assert self.end
        opening = self._text[: 5 * _OPENING]
        mentions = [(match, quarter_in(match)) for match in QUARTER.finditer(opening) if not self._is_aside(match)]
        longer = {round(column.days / 91.3) for column in self._columns if column.days and column.end == self.end}
        number = heading.quarter or min(longer & {2, 3}, default=None)
        # Twelve months beside a first quarter are trailing ones, and its balance sheet looks back a quarter.
        if not number and 4 in longer and (self._since_year_end() != 1 or any(said == 4 for _, said in mentions[:2])):
            number = 1 if self._since_year_end() is None and [said for _, said in mentions[:2]] == [1, 1] else 4
        number = number or (mentions[0][1] if mentions else self._since_year_end())
        if number is None:
            return f"Quarter to {self.closing(heading)}"
        closing = self.end + timedelta(days=(4 - number) * 91 - 15)
        # A year that closes early in the calendar may be named for its start. Any other year in the text is a misprint.
        possible = {closing.year, closing.year - (closing.month <= 3)}
        named = [self._year_beside(match) for match, said in mentions if said == number]
        named = [*named, heading.year if heading.quarter and not heading.month_day else None]
        fiscal = Counter(int(match[1]) for match in _FISCAL_YEAR.finditer(self._text) if not self._is_aside(match))
        named += [year for year, _ in fiscal.most_common()]
        year = closing.year if len(possible) == 1 else next((year for year in named if year in possible), None)
        return f"FY{year} Q{number}" if year else f"Quarter to {self.closing(heading)}"

    def _is_aside(self, match: re.Match[str]) -> bool:
        """Whether a period is named as a forecast's or as the base of a comparison."""
        before = self._text[max(match.start() - 60, 0) : match.start()]
        return bool(_ASIDE_BEFORE.search(before) or _ASIDE_AFTER.match(self._text, match.end()))

    def _since_year_end(self) -> int | None:
        """A balance sheet sets the quarter's end beside the last year's."""
        assert self.end
        gaps = {round((self.end - day).days / 91.3) for day in self._dates} & {1, 2, 3}
        return gaps.pop() if len(gaps) == 1 else None

    def _year_beside(self, match: re.Match[str]) -> int | None:
        found = _YEAR_AFTER.match(self._text, match.end()) or _YEAR_BEFORE.search(
            self._text[max(match.start() - 30, 0) : match.start()]
        )
        digits = match["short"] or (found and (found[1] or found[2]))
        return int(digits) + 2000 * (len(digits) == 2) if digits else None


def _only(sheet: Sheet, found: list[int]) -> int | None:
    plain = [index for index in found if not sheet.columns[index].qualified]
    return plain[0] if len(plain) == 1 else None
