"""A company's fiscal years and quarters, and its own names for them.

A fact's `fy` and `fp` describe its filing, and are sometimes wrong. So periods come from the dates of the facts, and
the filings only vote on whether a year is named for its end or for its start.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple

from perdure.equity.edgar.facts import Fact
from perdure.equity.edgar.filings import ANNUAL_FORMS, PERIODIC_FORMS, base_form
from perdure.plugin.settings import Frozen

DAY = timedelta(days=1)
# Some retailers have one quarter of 16 or 17 weeks and three of 12.
_QUARTER = range(77, 121)
_YEAR = range(350, 381)
_SLACK = 6
_VOTERS = 12


class Span(NamedTuple):
    start: date
    end: date

    @property
    def days(self) -> int:
        return (self.end - self.start).days + 1

    def overlaps(self, other: "Span") -> bool:
        return self.start <= other.end and other.start <= self.end


class Period(Frozen):
    start: date
    end: date
    label: str
    year_start: date
    quarter: int | None = None

    @property
    def span(self) -> Span:
        return Span(self.start, self.end)

    @property
    def year_label(self) -> str:
        """For a fourth quarter, the label of the year that it ends. For any other period, its own."""
        return self.label.removesuffix(" Q4")

    def label_from(self, start: date) -> str:
        """For figures that end with it: its own, or those of its year, as a 10-K gives them."""
        return self.label if start == self.start else self.year_label

    def since_year_start(self, label: str) -> "Period":
        return Period(start=self.year_start, end=self.end, label=label, year_start=self.year_start)


class _Report(NamedTuple):
    """A periodic filing, with the longest period that ends on its own closing date."""

    form: str
    span: Span
    fiscal_year: int | None
    fiscal_period: str | None


class _Year(NamedTuple):
    span: Span
    reported: bool = False
    transition: bool = False


class Calendar:
    def __init__(self, facts: Sequence[Fact]) -> None:
        """Build from facts of the headline concepts."""
        dated = [(fact, Span(fact.start, fact.end)) for fact in facts if fact.start]
        dated = [(fact, span) for fact, span in dated if 25 < span.days < _YEAR.stop]
        self._boundaries = _boundaries(span for _, span in dated)
        dated = [(fact, self.snap(span)) for fact, span in dated]
        support = Counter(span for _, span in dated)
        reports = _reports(dated)
        # A 10-Q may give twelve months that are no fiscal year.
        annual = {span for fact, span in dated if span.days in _YEAR and not fact.form.startswith("10-Q")}
        years = _fill(_stated_years(reports, annual, support), list(support))
        quarters = _quarter_spans(support, years)
        self.years: list[Period] = []
        self.quarters: list[Period] = []
        votes = {year: _votes(year, reports) for year in years if not year.transition}
        for year in years:
            name = f"Transition {year.span.end.year}" if year.transition else f"FY{_name(year, votes)}"
            if year.reported and year.span.days not in _QUARTER:
                self.years.append(Period(**year.span._asdict(), label=name, year_start=year.span.start))
            self.quarters += _numbered(year, name, quarters)

    def snap(self, span: Span) -> Span:
        """Mend dates that were tagged a day or two out."""
        return Span(self.snap_day(span.start - DAY) + DAY, self.snap_day(span.end))

    def snap_day(self, day: date) -> date:
        return self._boundaries.get(day, day)


def _boundaries(spans: Iterable[Span]) -> dict[date, date]:
    """Map each day on which a period closes to the nearby one that is used most."""
    uses: Counter[date] = Counter()
    for span, count in Counter(spans).items():
        uses[span.end] += 2 * count
        uses[span.start - DAY] += count
    nearest: dict[date, date] = {}
    for day in sorted(uses, key=lambda day: (-uses[day], day)):
        if day not in nearest:
            for shift in range(-_SLACK, _SLACK + 1):
                nearest.setdefault(day + shift * DAY, day)
    return nearest


def _reports(dated: Sequence[tuple[Fact, Span]]) -> list[_Report]:
    filings: dict[str, list[tuple[Fact, Span]]] = defaultdict(list)
    for fact, span in dated:
        form = base_form(fact.form)
        if form in PERIODIC_FORMS and not (form == "10-Q" and span.days in _YEAR):
            filings[fact.accession].append((fact, span))
    reports = []
    for members in filings.values():
        whole = [member for member in members if member[1].days >= _QUARTER.start] or members
        fact, span = max(whole, key=lambda member: (member[1].end, member[1].days))
        reports.append(_Report(base_form(fact.form), span, fact.fiscal_year, fact.fiscal_period))
    return sorted(reports, key=lambda report: report.span.end)


def _stated_years(reports: Sequence[_Report], annual: set[Span], support: Counter[Span]) -> list[_Year]:
    """Years that filings report, trusting a filing's own year over a comparative that was recast to a new year end."""
    own = [report.span for report in reports if report.form in ANNUAL_FORMS and report.span in annual]
    candidates = [_Year(span, reported=True) for span in own]
    candidates += [
        _Year(report.span, reported=True, transition=True)
        for report in reports
        if report.form.endswith("T") and report.span.days < _YEAR.start
    ]
    candidates += [_Year(span, reported=True) for span in sorted(annual, key=lambda span: (-support[span], span))]
    interim = [report for report in reversed(reports) if report.form == "10-Q"]
    # The year in progress starts where its year-to-date figures do.
    ends = {candidate.span.end for candidate in candidates}
    starts = [_start(report, ends) for report in interim if report.span.days >= _QUARTER.stop]
    if not candidates and not starts and interim:
        behind = {"Q2": 91, "Q3": 182}.get(interim[0].fiscal_period or "", 0)
        starts = [interim[0].span.start - behind * DAY]
    candidates += [_Year(Span(start, start + 357 * DAY)) for start in starts[:1]]
    years: list[_Year] = []
    for candidate in candidates:
        if not any(candidate.span.overlaps(year.span) for year in years):
            years.append(candidate)
    return sorted(
        year if year.reported else _Year(Span(year.span.start, year.span.start + 364 * DAY)) for year in years
    )


def _start(report: _Report, ends: set[date]) -> date:
    """Of a 10-Q's fiscal year. A new company, or the successor to one, counts only from its own first day."""
    days = {"Q2": 182, "Q3": 273}.get(report.fiscal_period or "")
    if days and report.span.start - DAY not in ends and report.span.days < days - 25:
        return report.span.end - (days - 1) * DAY
    return report.span.start


def _fill(stated: list[_Year], spans: Sequence[Span]) -> list[_Year]:
    """Add the years before, between and after those that are stated. A short gap is a change of year end."""
    if not stated:
        return []
    years = list(stated)
    for earlier, later in pairwise(stated):
        gap = Span(earlier.span.end + DAY, later.span.start - DAY)
        while gap.days >= _YEAR.start:
            years.append(_Year(Span(gap.start, gap.start + 364 * DAY)))
            gap = Span(gap.start + 365 * DAY, gap.end)
        if gap.days > 25:
            years.append(_Year(gap, transition=True))
    start, end = stated[0].span.start, stated[-1].span.end
    while min(span.end for span in spans) < start:
        years.append(_Year(Span(start - 365 * DAY, start - DAY)))
        start -= 365 * DAY
    while max(span.end for span in spans) > end + 25 * DAY:
        years.append(_Year(Span(end + DAY, end + 365 * DAY)))
        end += 365 * DAY
    return sorted(years)


def _quarter_spans(support: Counter[Span], years: Sequence[_Year]) -> list[Span]:
    """Quarters that are reported, best attested first, then those that lie between two reported dates."""
    direct = sorted((span for span in support if span.days in _QUARTER), key=lambda span: (-support[span], span))
    ends: dict[date, set[date]] = defaultdict(set)
    for span in support:
        ends[span.start].add(span.end)
    implied = [Span(first + DAY, last) for group in ends.values() for first, last in pairwise(sorted(group))]
    implied += [
        Span(span.end + DAY, year.span.end)
        for year in years
        for span in direct
        if year.reported and (year.span.end - span.end).days in _QUARTER
    ]
    return direct + sorted(span for span in implied if span.days in _QUARTER)


def _numbered(year: _Year, name: str, spans: Sequence[Span]) -> list[Period]:
    first, last = year.span.start - 12 * DAY, year.span.end + 12 * DAY
    found: dict[int, Span] = {}
    for span in spans:
        if first <= span.start and span.end <= last and not any(span.overlaps(other) for other in found.values()):
            position = (span.end - year.span.start).days / 91.3
            if year.transition or abs(position - round(position)) < 0.3:
                found.setdefault(round(position), span)
    start = found[1].start if 1 in found and not year.reported else year.span.start
    alone = year.transition and year.span.days in _QUARTER
    return [
        Period(**span._asdict(), label=name if alone else f"{name} Q{number}", year_start=start, quarter=number)
        for number, span in sorted(found.items())
    ]


def _votes(year: _Year, reports: Sequence[_Report]) -> list[int]:
    first, last = year.span.start + 25 * DAY, year.span.end + 12 * DAY
    return [
        report.fiscal_year - _closing_year(year)
        for report in reports
        if isinstance(report.fiscal_year, int) and first < report.span.end <= last
    ][-_VOTERS:]


def _name(year: _Year, votes: dict[_Year, list[int]]) -> int:
    """Follow the latest filings that share this year end."""
    drifts = {other: (other.span.end - year.span.end).days % 365.25 for other in votes}
    alike = [other for other, drift in drifts.items() if min(drift, 365.25 - drift) < 20]
    recent = [vote for other in alike for vote in votes[other]][-_VOTERS:]
    named_for_start = recent.count(-1) > recent.count(0) and _closing_year(year) > (year.span.start + 15 * DAY).year
    return _closing_year(year) - named_for_start


def _closing_year(year: _Year) -> int:
    """A 52-week year that runs a few days into January belongs to the year before."""
    return (year.span.end - 15 * DAY).year
