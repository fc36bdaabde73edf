"""A release's quarter, joined to the filed accounts once its prior-year column has been found to match them."""

import re
from typing import NamedTuple

from perdure.equity.analysis.panel import Panel, on_latest_basis
from perdure.equity.edgar.company import Company
from perdure.equity.edgar.filings import Filing
from perdure.equity.figures import concepts
from perdure.equity.figures.accounts import Accounts
from perdure.equity.figures.calendar import DAY, Period
from perdure.equity.figures.figure import PER_SHARE, Figure, Term, formula_of, negated, total_of, unit_of
from perdure.equity.figures.splits import Split, ratio_between
from perdure.equity.release.headings import QUARTER_DAYS
from perdure.equity.release.reading import HEADLINE, Reading, Release
from perdure.equity.wording import name_of

_SHOWN = 8


class Joined(NamedTuple):
    accounts: Accounts
    doubts: list[str]


def join(accounts: Accounts, company: Company, filing: Filing, release: Release) -> Joined | None:
    """None unless the release gives revenue or net income for the very next quarter, in the same currency."""
    last = accounts.latest
    if not last.quarter or (release.end - last.end).days not in QUARTER_DAYS or release.currency != accounts.currency:
        return None
    number, year = last.quarter % 4 + 1, re.match(r"FY(\d{4})", last.label)
    period = Period(
        start=last.end + DAY,
        end=release.end,
        label=f"FY{int(year[1]) + (number == 1)} Q{number}" if year else release.label,
        year_start=last.end + DAY if number == 1 else last.year_start,
        quarter=number,
    )
    accounts = _after_split(accounts, period, filing, release)
    quarter = _Quarter(Panel(accounts), company, filing, period)
    figures = quarter.figures(release)
    if not any(figure.metric in ("revenue", "net_income") for figure in figures):
        return None
    periods = (*accounts.periods, period)
    earlier = (*accounts.earlier, *periods[:-_SHOWN])[-4:]
    shown, bases = {each.label for each in periods[-_SHOWN:]}, {each.label for each in earlier}
    kept = [
        f for f in accounts.figures if f.fiscal_label in shown or (f.fiscal_label in bases and f.metric == "revenue")
    ]
    update = {"periods": periods[-_SHOWN:], "earlier": earlier, "figures": (*kept, *figures)}
    update |= {"to_date": (), "to_date_before": ()}
    return Joined(accounts.model_copy(update=update), quarter.doubts)


def _after_split(accounts: Accounts, period: Period, filing: Filing, release: Release) -> Accounts:
    """Last year's income is as filed but its EPS is a tenth: the release is the first to show a split."""
    panel = Panel(accounts)
    eps, income = release.quarter.get("eps_diluted"), release.quarter.get("net_income")
    filed_eps, filed_income = (panel.value(metric, panel.year_ago(period)) for metric in ("eps_diluted", "net_income"))
    if not (eps and eps.year_ago and income and income.year_ago and filed_eps and filed_income):
        return accounts
    ratio = ratio_between(filed_eps, eps.year_ago)
    if ratio is None or abs(income.year_ago / filed_income - 1) > 0.005:
        return accounts
    figures = tuple(
        figure.model_copy(update={"split_factor": figure.split_factor * ratio})
        if figure.metric in PER_SHARE
        else figure
        for figure in accounts.figures
    )
    split = Split(ratio=ratio, filed=filing.filed, accession=filing.accession)
    return accounts.model_copy(update={"figures": figures, "splits": (*accounts.splits, split)})


class _Quarter:
    def __init__(self, panel: Panel, company: Company, filing: Filing, period: Period) -> None:
        self._panel = panel
        self._company = company
        self._filing = filing
        self._period = period
        self._year_ago = panel.year_ago(period)
        self.doubts: list[str] = []

    def figures(self, release: Release) -> list[Figure]:
        found: dict[str, Figure] = {}
        period, skipped = self._period, concepts.MEANINGLESS[self._panel.accounts.kind]
        for metric, reading in release.quarter.items():
            if metric not in skipped and self._matches(metric, reading, [self._year_ago] if self._year_ago else []):
                found[metric] = self._figure(metric, (self._term(metric, reading, period),), reading.formula)
        whole = period.model_copy(update={"start": period.year_start})
        if abs((release.to_date_days or 0) - whole.span.days) < 20:
            for metric, reading in release.to_date.items():
                before = self._so_far(metric)
                if (
                    before
                    and metric not in {*found, *skipped}
                    and self._matches(metric, reading, self._year_to(self._year_ago))
                ):
                    terms = (self._term(metric, reading, whole), *negated(before))
                    found[metric] = self._figure(metric, terms, formula_of(terms))
        cash, spending = found.get("operating_cash_flow"), found.get("capital_spending")
        if cash and spending and spending.value >= 0:
            formula = f"{cash.metric} {cash.value:,} - {spending.metric} {spending.value:,}"
            found["free_cash_flow"] = self._figure("free_cash_flow", cash.terms + negated(spending.terms), formula)
        order = [figure.metric for figure in self._panel.accounts.latest_figures]
        return sorted(found.values(), key=lambda f: order.index(f.metric) if f.metric in order else len(order))

    def _year_to(self, last: Period | None) -> list[Period]:
        periods = self._panel.accounts.periods
        found = [each for each in periods if last and last.year_start <= each.start and each.end <= last.end]
        return found if last and len(found) == last.quarter else []

    def _so_far(self, metric: str) -> tuple[Term, ...]:
        """The filed year to date, as one fact if the last quarter came from one."""
        last = self._panel.latest
        figures = [self._panel.figure(metric, period) for period in self._year_to(last)]
        if figures and figures[-1]:
            whole = tuple(t for t in figures[-1].terms if (t.period_start, t.period_end) == (last.year_start, last.end))
            if whole or all(figures):
                return whole or tuple(term for figure in figures if figure for term in figure.terms)
        return ()

    def _matches(self, metric: str, reading: Reading, periods: list[Period]) -> bool:
        """A headline figure may stand on the release's own checks. Any other needs last year's to confirm its line."""
        panel = self._panel
        filed = [figure for period in periods if (figure := panel.figure(metric, period))]
        if reading.year_ago is None or not filed or len(filed) < len(periods):
            last = panel.value("revenue", panel.latest)
            return metric in HEADLINE and (metric != "revenue" or not last or 0.02 < reading.value / last < 50)
        expected = sum(map(on_latest_basis, filed))
        slack = max(0.005 * abs(expected), 0.0003 * (panel.value("revenue", periods[-1]) or 0))
        if metric == "eps_diluted":
            slack = max(0.03, 0.05 * abs(expected)) if filed[0].estimate else 0.0101
        if abs(reading.year_ago - expected) <= slack:
            return True
        if metric in HEADLINE:
            said, known = (panel.units.amount(metric, value) for value in (reading.year_ago, expected))
            self.doubts.append(
                f"The release's {name_of(metric)} is left out: it gives {said} for a year earlier, where the filings "
                f"have {known}. The company has recast it, or the line is not the same."
            )
        return False

    def _term(self, metric: str, reading: Reading, period: Period) -> Term:
        dates = {"period_start": period.start, "period_end": period.end}
        return Term(concept=metric, value=reading.value, accession=self._filing.accession, **dates)

    def _figure(self, metric: str, terms: tuple[Term, ...], formula: str | None) -> Figure:
        return Figure(
            metric=metric,
            period_start=self._period.start,
            period_end=self._period.end,
            fiscal_label=self._period.label,
            value=total_of(terms),
            unit=unit_of(metric, self._panel.accounts.currency),
            source=self._company.cite(self._filing.accession),
            formula=formula,
            filed=self._filing.filed,
            terms=terms,
        )
