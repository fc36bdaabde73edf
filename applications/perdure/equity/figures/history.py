"""Every figure of a company, by fiscal quarter and year, as known on a day."""

from collections.abc import Sequence
from datetime import date
from typing import Any

from perdure.equity.edgar.company import Company
from perdure.equity.edgar.facts import Fact, known_on
from perdure.equity.edgar.source import Edgar
from perdure.equity.figures import concepts, screens
from perdure.equity.figures.calendar import DAY, Period, Span
from perdure.equity.figures.debt import debt_parts
from perdure.equity.figures.figure import Figure, StatedEps, Term, formula_of, negated, total_of
from perdure.equity.figures.ledger import Ledger
from perdure.equity.figures.per_share import PerShare
from perdure.equity.figures.series import Reading, Series, crosses, term_of
from perdure.equity.release.announcements import Announcements
from perdure.plugin import NotFoundError

__all__ = ["Figure", "History", "company_figures"]

_CHARGES = {"goodwill_impairment", "intangible_impairment"}
_NEVER_NEGATIVE = _CHARGES | {"revenue", "cost_of_revenue", "capital_spending", "noninterest_expense"}
_SCREENS = {"net_income": screens.parents_income, "capital_spending": screens.main_spending}
_MOST_INTEREST = 0.3


def company_figures(edgar: Edgar, symbol: str, as_of: date | None) -> list[Figure]:
    """Every quarter and year, oldest first, each as it was last filed by `as_of`."""
    company = edgar.resolve(symbol)
    listed = edgar.filings(company)
    history = History(company, known_on(edgar.facts(company, concepts.ALL, listed).facts, as_of), as_of)
    history.stated_eps = Announcements(edgar, company, listed, as_of).fourth_quarter_eps(history.quarters)
    periods = sorted(history.quarters + history.years, key=lambda period: (period.end, period.quarter is None))
    return [figure for period in periods for figure in history.figures(period)]


class History:
    def __init__(self, company: Company, known: Sequence[Fact], as_of: date | None) -> None:
        """Build from the result of `known_on`."""
        self._company = company
        self._ledger = ledger = Ledger(known)
        self.kind, self.currency = ledger.kind, ledger.currency
        self.quarters, self.years = ledger.calendar.quarters, ledger.calendar.years
        if not self.quarters and not self.years:
            raise NotFoundError(
                f"{company.ticker} ({company.name}) has no tagged quarterly or annual accounts"
                + (f" filed by {as_of}. Try a later date." if as_of else ". Check that it is an operating company.")
            )
        self._skip = concepts.MEANINGLESS[self.kind]
        self.flows = {"revenue": ledger.revenue}
        tests = _SCREENS | ({"operating_income": screens.footed_income} if self.kind == "insurer" else {})
        for metric, recipes in concepts.FLOWS.items():
            if metric not in self._skip and metric not in self.flows:
                self.flows[metric] = ledger.flow(recipes, tests.get(metric))
                # The notes tag one asset's charge like the whole, which is no recast.
                if metric in _CHARGES:
                    self.flows[metric].breaks = ledger.revenue.breaks
                else:
                    self.flows[metric].find_breaks(ledger.matters)
        self._balances = {
            metric: ledger.balance(recipes) for metric, recipes in concepts.BALANCES.items() if metric not in self._skip
        }
        self._claims, self._interest = ledger.flow(concepts.CLAIMS), ledger.flow(concepts.INTEREST)
        self._goodwill = ledger.balance(concepts.GOODWILL)
        self._per_share = PerShare(ledger, self.flows["net_income"], self._figure)
        self.splits = self._per_share.splits
        self.stated_eps: Sequence[StatedEps] = ()
        """For quarters whose EPS is not tagged, oldest release first."""

    def figures(self, period: Period) -> list[Figure]:
        flows = {metric: self._flow(metric, series, period) for metric, series in self.flows.items()}
        revenue, cost = flows["revenue"], flows.get("cost_of_revenue")
        if revenue and cost and not flows["gross_profit"] and self._is_whole_cost(period, cost, revenue):
            flows["gross_profit"] = self._difference("gross_profit", period, revenue, cost)
        flows["goodwill_impairment"] = flows["goodwill_impairment"] or self._first_write_down(period)
        if (cash := flows["operating_cash_flow"]) and (spending := flows.get("capital_spending")):
            flows["free_cash_flow"] = self._difference("free_cash_flow", period, cash, spending)
        per_share = self._per_share.figures(period, flows["net_income"], self.stated_eps)
        found = [*flows.values(), *per_share, self._debt(period)]
        for metric, series in self._balances.items():
            if reading := series.latest(Span(period.end, period.end)):
                found.append(self._figure(metric, period, reading.terms, reading.filed))
        return [figure for figure in found if figure]

    def _flow(self, metric: str, series: Series, period: Period) -> Figure | None:
        to_date = Span(period.year_start, period.end)
        direct, whole = series.latest(period.span), series.latest(to_date)
        # Filers sometimes put a year's total under the dates of its last quarter.
        misdated = metric == "revenue" and direct and whole and to_date != period.span and direct.value == whole.value
        figure = None
        # A table of quarters may give sales where the year's statement has the total.
        if direct and not misdated and not (whole and whole.contradicts(direct)):
            figure = self._figure(metric, period, direct.terms, direct.filed)
        elif readings := self._parts(series, period):
            terms = readings[0].terms + negated(tuple(term for reading in readings[1:] for term in reading.terms))
            figure = self._figure(metric, period, terms, max(reading.filed for reading in readings))
        return None if figure and figure.value < 0 and metric in _NEVER_NEGATIVE and not direct else figure

    def _parts(self, series: Series, period: Period) -> tuple[Reading, ...] | None:
        """The year to date, then what must come off it: the same up to last quarter, or each earlier quarter."""
        if not period.quarter or period.quarter == 1:
            return None
        to_date = Span(period.year_start, period.end)
        if readings := series.on_one_basis([to_date, Span(period.year_start, period.start - DAY)]):
            return readings
        earlier = [quarter.span for quarter in self.quarters if period.year_start <= quarter.start < period.start]
        if sum(span.days for span in earlier) + period.span.days == to_date.days:
            return series.on_one_basis([to_date, *earlier])
        # A new company, or the successor to a merger or a bankruptcy, counts from its own first day.
        starts = [span.start for span in series.readings if span.end == period.end and span.start > to_date.start]
        first = min(starts, default=period.start)
        return series.on_one_basis([Span(first, period.end), Span(first, period.start - DAY)])

    def _first_write_down(self, period: Period) -> Figure | None:
        """Earlier reports tag no charge of zero to subtract, so the quarter's fall in goodwill must vouch for it."""
        charges = self.flows["goodwill_impairment"]
        charge = charges.latest(Span(period.year_start, period.end))
        then, now = (self._goodwill.latest(Span(day, day)) for day in (period.start - DAY, period.end))
        if not (charge and then and now and then.value - now.value >= 0.9 * charge.value > 0):
            return None
        if any(
            period.year_start <= span.end < period.start and each[-1].value for span, each in charges.readings.items()
        ):
            return None
        formula = f"{formula_of(charge.terms)} - none earlier in the year"
        return self._figure("goodwill_impairment", period, charge.terms, charge.filed, formula=formula)

    def _debt(self, period: Period) -> Figure | None:
        """From the period's own filing if possible, since later ones repeat only some of the parts."""
        statements = self._ledger.balance_sheets.get(Span(period.end, period.end), [])
        for statement in statements if "debt" not in self._skip else ():
            if not concepts.DEBT.isdisjoint(statement):
                parts = debt_parts(statement)
                if not parts or self._yearly_interest(period) > _MOST_INTEREST * sum(f.value for f in parts) > 0:
                    return None
                return self._figure("debt", period, tuple(map(term_of, parts)), parts[0].filed)
        return None

    def _yearly_interest(self, period: Period) -> float:
        """Debt too small to bear this is only a part: a car maker tags the rest by segment."""
        spans = (period.span, Span(period.year_start, period.end))
        return next((paid.value * 365 / span.days for span in spans if (paid := self._interest.latest(span))), 0)

    def _difference(self, metric: str, period: Period, whole: Figure, part: Figure) -> Figure | None:
        assert whole.filed and part.filed
        if part.value < 0 or crosses(self.flows[whole.metric].breaks, whole.filed, part.filed):
            return None
        formula = f"{whole.metric} {whole.value:,} - {part.metric} {part.value:,}"
        return self._figure(metric, period, whole.terms + negated(part.terms), whole.filed, formula=formula)

    def _is_whole_cost(self, period: Period, cost: Figure, revenue: Figure) -> bool:
        """A small cost is as likely to be that of one product line, and a health insurer's leaves out its claims."""
        if cost.terms[0].concept != "CostOfGoodsAndServicesSold":
            return cost.value > 0
        claims = self._claims.latest(period.span) or self._claims.latest(Span(period.year_start, period.end))
        return cost.value > 0.3 * revenue.value and not (claims and claims.value > 0.05 * revenue.value)

    def _figure(self, metric: str, period: Period, terms: tuple[Term, ...], filed: date, **details: Any) -> Figure:
        units = {"eps_diluted": f"{self.currency}/shares", "diluted_shares": "shares"}
        return Figure(
            metric=metric,
            period_start=period.start,
            period_end=period.end,
            fiscal_label=period.label,
            unit=units.get(metric, self.currency),
            source=self._company.cite(terms[0].accession),
            filed=filed,
            terms=terms,
            **{"value": total_of(terms), "formula": formula_of(terms) if len(terms) > 1 else None, **details},
        )
