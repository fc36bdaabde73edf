"""Comparisons that refuse to be made across a change of sign or of basis, and the clauses that state them."""

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from perdure.equity.checkpoints import Flag, Research
from perdure.equity.figures.accounts import Accounts
from perdure.equity.figures.calendar import DAY, Period
from perdure.equity.figures.figure import Figure
from perdure.equity.figures.series import crosses
from perdure.equity.wording import Units, moved, name_of
from perdure.plugin import RunError

MOST_CITED = 4
# Whose recasting spoils a comparison of a metric that has no breaks of its own. A balance follows revenue's.
_FOLLOWS = {
    "eps_diluted": ("net_income",),
    "diluted_shares": (),
    "free_cash_flow": ("operating_cash_flow", "capital_spending"),
    "gross_profit": ("revenue", "gross_profit", "cost_of_revenue"),
    **dict.fromkeys(("receivables", "inventory"), ("revenue",)),
}

_COUNTS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight")


class Pair(NamedTuple):
    now: float
    then: float

    @property
    def change(self) -> float:
        return self.now - self.then

    def less(self, other: "Pair") -> "Pair":
        return Pair(self.now - other.now, self.then - other.then)

    @property
    def growth(self) -> float | None:
        return self.now / self.then - 1 if self.now > 0 and self.then > 0 else None


def too_coarse(metric: str, pair: Pair) -> bool:
    """EPS is filed in whole cents, so growth from a few cents is mostly rounding."""
    return metric == "eps_diluted" and pair.then < 0.1


def on_latest_basis(figure: Figure) -> float:
    """The value, with per-share amounts and share counts carried through later splits."""
    if figure.metric == "eps_diluted":
        return figure.value / figure.split_factor
    return figure.value * figure.split_factor


class Panel:
    def __init__(self, accounts: Accounts) -> None:
        self.accounts = accounts
        self.units = Units(accounts.currency, accounts.latest_figures, accounts.figures)
        self.latest = accounts.latest
        self.quarterly = self.latest.quarter is not None
        self._periods = accounts.earlier + accounts.periods
        self._figures = {figure.key: figure for figure in (*accounts.to_date, *accounts.figures)}

    def figure(self, metric: str, period: Period | None) -> Figure | None:
        return self._figures.get(f"{metric}:{period.label}") if period else None

    def to_date(self, metric: str) -> Figure | None:
        """For the fiscal year up to the end of the latest quarter, if that is not its first."""
        return next((figure for figure in self.accounts.to_date if figure.metric == metric), None)

    def to_date_on_year(self, metric: str) -> Pair | None:
        now = self.to_date(metric)
        then = next((figure for figure in self.accounts.to_date_before if figure.metric == metric), None)
        if not (now and then and self.comparable(metric, (now, then))):
            return None
        return Pair(on_latest_basis(now), on_latest_basis(then))

    def cited(self, key: str) -> Figure:
        return self._figures[key]

    def value(self, metric: str, period: Period | None) -> float | None:
        figure = self.figure(metric, period)
        return on_latest_basis(figure) if figure else None

    def previous(self, period: Period) -> Period | None:
        return next((other for other in self._periods if other.end + DAY == period.start), None)

    def year_ago(self, period: Period) -> Period | None:
        alike = (other for other in self._periods if abs(other.span.days - period.span.days) < 15)
        return next((other for other in alike if 350 <= (period.end - other.end).days <= 380), None)

    def comparable(self, metric: str, figures: Iterable[Figure]) -> bool:
        days = [figure.filed for figure in figures if figure.filed]
        breaks = [day for name in _FOLLOWS.get(metric, (metric,)) for day in self.accounts.breaks.get(name, ())]
        return not days or not crosses(breaks, min(days), max(days))

    def pair(self, metric: str, period: Period, other: Period | None) -> Pair | None:
        now, then = self.figure(metric, period), self.figure(metric, other)
        if not (now and then and self.comparable(metric, (now, then))):
            return None
        return Pair(on_latest_basis(now), on_latest_basis(then))

    def on_year(self, metric: str, period: Period | None = None) -> Pair | None:
        period = period or self.latest
        return self.pair(metric, period, self.year_ago(period))

    def growth(self, metric: str, period: Period | None = None) -> float | None:
        pair = self.on_year(metric, period)
        return pair.growth if pair and not too_coarse(metric, pair) else None

    def ratio(self, metric: str, period: Period | None, base: str = "revenue") -> float | None:
        part, whole = self.figure(metric, period), self.figure(base, period)
        if not (part and whole and whole.value > 0 and self.comparable(base, (part, whole))):
            return None
        # A loss of many times revenue is not a margin that anyone can use.
        return part.value / whole.value if abs(part.value) < 5 * whole.value else None

    def ratio_on_year(self, metric: str, base: str = "revenue") -> Pair | None:
        now, then = self.ratio(metric, self.latest, base), self.ratio(metric, self.year_ago(self.latest), base)
        if now is None or then is None or not (self.on_year(metric) and self.on_year(base)):
            return None
        return Pair(now, then)

    def twelve_months(self, period: Period | None) -> list[Period]:
        """The unbroken run of periods that makes up the year to `period`, or nothing."""
        run = [period] if period else []
        while run and self.quarterly and len(run) < 4:
            earlier = self.previous(run[0])
            run = [earlier, *run] if earlier else []
        return run

    def trailing(self, metric: str, period: Period | None) -> float | None:
        figures = self.trailing_figures(metric, period)
        return sum(map(on_latest_basis, figures)) if figures else None

    def trailing_figures(self, metric: str, period: Period | None) -> list[Figure]:
        """The four quarters to `period`, or the year as filed if they make one: rounded quarters do not add up."""
        quarters = self._all(metric, self.twelve_months(period))
        if period and period.quarter == 4:
            years = (*self.accounts.to_date, *self.accounts.to_date_before)
            year = [each for each in years if (each.metric, each.period_end) == (metric, period.end)]
            if year and self.comparable(metric, [*year, *quarters]):
                return year
        return quarters

    def trailing_on_year(self, metric: str) -> Pair | None:
        before = self.year_ago(self.latest)
        now, then = self.trailing(metric, self.latest), self.trailing(metric, before)
        both = self._all(metric, self.twelve_months(before) + self.twelve_months(self.latest))
        return None if now is None or then is None or not both else Pair(now, then)

    def evidence(self, *metrics: str, periods: Iterable[Period | None] = ()) -> tuple[str, ...]:
        """Keys of the figures for these metrics: by default the latest and those of a year before."""
        periods = list(periods) or [self.latest, self.year_ago(self.latest)]
        return tuple(f.key for period in periods for metric in metrics if (f := self.figure(metric, period)))

    def accessions(self, evidence: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.accession for key in evidence for term in self.cited(key).terms))

    def _all(self, metric: str, periods: list[Period]) -> list[Figure]:
        figures = [figure for period in periods if (figure := self.figure(metric, period))]
        return figures if len(figures) == len(periods) and self.comparable(metric, figures) else []


def panel_of(research: Research) -> Panel:
    if research.accounts is None:
        raise RunError(f"Research found nothing new for {research.company.ticker}, so there is no note to write.")
    return Panel(research.accounts)


def direction_of(change: float, noise: float = 0) -> Literal[-1, 0, 1]:
    """The sign of a change, or 0 if it is within `noise`."""
    if change > noise:
        return 1
    return -1 if change < -noise else 0


def movement(panel: Panel, metric: str, pair: Pair, name: str | None = None) -> str:
    """As in "net income rose 7.1% to $36,330m", with no rate across a change of sign or from a tiny base."""
    now, then = (panel.units.amount(metric, value) for value in pair)
    figures = [panel.figure(metric, period) for period in (panel.latest, panel.year_ago(panel.latest))]
    name = name or name_of(metric)
    if any(figure and figure.estimate for figure in figures):
        return f"{name} was about {now} against {then}"
    if pair.growth is None or pair.growth > 10 or too_coarse(metric, pair):
        return f"{name} was {now} against {then}"
    return f"{name} {moved(pair.growth)} {'at' if abs(pair.growth) < 0.0005 else 'to'} {now}"


def flag_of(panel: Panel, title: str, text: str, evidence: Iterable[str], weight: float) -> Flag:
    """One that the figures raise. `evidence` is their keys."""
    return Flag(title=title, text=text, accessions=panel.accessions(evidence)[:MOST_CITED], weight=weight)


def record(panel: Panel, metric: str, measure: Callable[[Period], float | None], high: str, low: str) -> str:
    """As in ", the highest in eight quarters", if the latest value tops or trails an unbroken run of at least five."""
    values: list[float] = []
    period: Period | None = panel.latest
    while period and period in panel.accounts.periods and panel.pair(metric, panel.latest, period):
        if (value := measure(period)) is None:
            break
        values.append(round(value, 3))
        period = panel.previous(period)
    if len(values) < 5 or min(values[1:]) <= values[0] <= max(values[1:]):
        return ""
    count = _COUNTS[len(values)] if len(values) < len(_COUNTS) else len(values)
    return f", the {high if values[0] > values[1] else low} in {count} {'quarters' if panel.quarterly else 'years'}"
