"""The recent part of a history: all that a note needs, small enough to store with a run."""

from collections.abc import Sequence
from datetime import date

from perdure.equity.figures.calendar import Period
from perdure.equity.figures.concepts import Kind
from perdure.equity.figures.figure import Figure
from perdure.equity.figures.history import History
from perdure.equity.figures.splits import Split
from perdure.plugin import NotFoundError
from perdure.plugin.settings import Frozen

_WATCHED = ("revenue", "net_income", "operating_income", "operating_cash_flow")
_QUARTERS_DAYS = 700
_YEARS_DAYS = 1600
_YEAR_DAYS = 380


class Revision(Frozen):
    metric: str
    fiscal_label: str
    old: int | float
    new: int | float
    filed: date
    old_accession: str
    accession: str


class Accounts(Frozen):
    kind: Kind
    currency: str
    periods: tuple[Period, ...]
    """Eight quarters, or five years for an annual filer, oldest first."""
    earlier: tuple[Period, ...]
    """The year before those, for which only revenue is kept, to measure growth."""
    figures: tuple[Figure, ...]
    splits: tuple[Split, ...]
    breaks: dict[str, tuple[date, ...]]
    revisions: tuple[Revision, ...]
    quarter_withheld: bool
    """The company reports quarters, but the latest cannot be had, so years are shown."""
    to_date: tuple[Figure, ...] = ()
    """The fiscal year up to the end of the latest quarter, if that is not its first."""
    to_date_before: tuple[Figure, ...] = ()
    """The same part of the year before."""

    @property
    def latest(self) -> Period:
        return self.periods[-1]

    @property
    def latest_figures(self) -> list[Figure]:
        return [figure for figure in self.figures if figure.fiscal_label == self.latest.label]


def recent_accounts(history: History) -> Accounts:
    quarters, years = _reported(history, history.quarters), _reported(history, history.years)
    if not quarters and not years:
        raise NotFoundError("The filings tag neither revenue nor net income. Check that this is an operating company.")
    quarterly = bool(quarters) and (not years or quarters[-1].end >= years[-1].end)
    if quarterly and years and quarters[-1].end == years[-1].end:
        quarterly = _has(history, quarters[-1], "revenue") or not _has(history, years[-1], "revenue")
    periods, reach = (quarters, _QUARTERS_DAYS) if quarterly else (years, _YEARS_DAYS)
    end = periods[-1].end
    shown = [period for period in periods if (end - period.end).days < reach]
    earlier = [period for period in periods if reach <= (end - period.end).days < reach + _YEAR_DAYS]
    figures = [figure for period in earlier for figure in history.figures(period) if figure.metric == "revenue"]
    figures += [figure for period in shown for figure in history.figures(period)]
    start = (earlier + shown)[0].start
    before = next((period for period in periods if 350 <= (end - period.end).days <= _YEAR_DAYS), None)
    return Accounts(
        kind=history.kind,
        currency=history.currency,
        periods=tuple(shown),
        earlier=tuple(earlier),
        figures=tuple(figures),
        splits=tuple(split for split in history.splits if split.filed > shown[0].end),
        breaks={
            metric: recent
            for metric, series in history.flows.items()
            if (recent := tuple(day for day in series.breaks if day > start))
        },
        revisions=_revisions(history, shown[0].start),
        quarter_withheld=not quarterly and bool(quarters) and (end - quarters[-1].end).days < 200,
        to_date=_to_date(history, shown[-1]),
        to_date_before=_to_date(history, before),
    )


def _to_date(history: History, period: Period | None) -> tuple[Figure, ...]:
    if period is None or period.start == period.year_start:
        return ()
    whole = period.since_year_start(period.year_label if period.quarter == 4 else f"{period.label} to date")
    return tuple(figure for figure in history.figures(whole) if figure.terms[0].period_start)


def _reported(history: History, periods: Sequence[Period]) -> list[Period]:
    """Up to the last period that has revenue or net income."""
    kept = list(periods)
    while kept and not _has(history, kept[-1], "revenue", "net_income"):
        kept.pop()
    return kept


def _has(history: History, period: Period, *metrics: str) -> bool:
    return any(figure.metric in metrics for figure in history.figures(period))


def _revisions(history: History, since: date) -> tuple[Revision, ...]:
    """Changes beyond rounding, the most telling metric and the latest period first."""
    labels = {period.span: period.label for period in history.years + history.quarters if period.end >= since}
    return tuple(
        Revision(
            metric=metric,
            fiscal_label=labels[change.span],
            old=change.old.value,
            new=change.new.value,
            filed=change.new.filed,
            old_accession=change.old.fact.accession,
            accession=change.new.fact.accession,
        )
        for metric in _WATCHED
        if metric in history.flows
        for change in sorted(history.flows[metric].changes(), key=lambda change: change.span.end, reverse=True)
        if change.span in labels and change.share > 0.005 and not change.mistagged
    )
