"""Every figure of a company, by fiscal quarter and year, as known on a day."""

from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

from perdure.equity.edgar.company import Company
from perdure.equity.edgar.facts import Fact, known_on
from perdure.equity.edgar.source import Edgar
from perdure.equity.figures import concepts, screens
from perdure.equity.figures.calendar import DAY, Period, Span
from perdure.equity.figures.debt import debt_parts, due_within_year, without_debt
from perdure.equity.figures.figure import Figure, StatedEps, Term, formula_of, negated, total_of
from perdure.equity.figures.ledger import Ledger
from perdure.equity.figures.per_share import PerShare
from perdure.equity.figures.series import Reading, Series, crosses, term_of
from perdure.equity.release.announcements import Announcements
from perdure.plugin import NotFoundError

__all__ = ["Figure", "History", "company_figures"]

_CHARGES = {"goodwill_impairment", "intangible_impairment", "impairment", "restructuring"}
_PAYMENTS = {"buybacks", "dividends", "share_issues"}
_NEVER_NEGATIVE = _CHARGES | _PAYMENTS | {"revenue", "cost_of_revenue", "capital_spending", "noninterest_expense"}
_SCREENS = {
    "net_income": screens.parents_income,
    "capital_spending": screens.main_spending,
    "goodwill_impairment": screens.own_charge,
    "intangible_impairment": screens.own_charge,
    "impairment": screens.whole_charge,
    "cash": screens.plain_cash,
}
_MOST_INTEREST = 0.3


def company_figures(edgar: Edgar, symbol: str, as_of: date | None) -> list[Figure]:
    """Every quarter and year, oldest first, each as it was last filed by `as_of`."""
    company = edgar.resolve(symbol)
    listed = edgar.filings(company)
    tagged = edgar.facts(company, concepts.ALL, listed)
    company = company.model_copy(update={"predecessor": tagged.predecessor})
    history = History(company, known_on(tagged.facts, as_of), as_of)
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
                if metric in _CHARGES | _PAYMENTS:
                    self.flows[metric].breaks = ledger.revenue.breaks
                else:
                    self.flows[metric].find_breaks(ledger.matters)
        self._balances = {
            metric: ledger.balance(recipes, _SCREENS.get(metric))
            for metric, recipes in concepts.BALANCES.items()
            if metric not in self._skip
        }
        self._with_investments = ledger.balance(concepts.CASH_WITH_INVESTMENTS)
        self._investments = ledger.balance(concepts.SHORT_INVESTMENTS, screens.all_investments)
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
        found = [*flows.values(), *per_share, *self._debt(period)]
        for metric, series in self._balances.items():
            if reading := series.latest(Span(period.end, period.end)):
                found.append(self._figure(metric, period, reading.terms, reading.filed))
        found.append(self._cash_and_investments(period))
        return [figure for figure in found if figure]

    def _cash_and_investments(self, period: Period) -> Figure | None:
        """Cash alone stands for it only in a filing that shows no sign of investments."""
        if "cash_and_investments" in self._skip:
            return None
        day = Span(period.end, period.end)
        cash, total, held = (
            series.latest(day) for series in (self._balances["cash"], self._with_investments, self._investments)
        )
        if total and not (cash and total.value < cash.value + (held.value if held else 0) * 0.99):
            return self._figure("cash_and_investments", period, total.terms, total.filed)
        if cash and held:
            return self._figure("cash_and_investments", period, cash.terms + held.terms, cash.filed)
        own = self._balances["cash"].readings.get(day, [])
        if not cash or any(self._ledger.tags_any(each.fact.accession, concepts.ANY_INVESTMENTS) for each in own):
            return None
        # Investments may have a concept of the company's own, and would then leave a gap in current assets.
        current = own[0].statement.get("AssetsCurrent")
        series = (self._balances.get(metric) for metric in ("receivables", "inventory"))
        known = sum(reading.value for each in series if each and (reading := each.latest(day)))
        known += sum(fact.value for name in concepts.OTHER_CURRENT_ASSETS if (fact := own[0].statement.get(name)))
        if current and current.value - known - cash.value <= cash.value / 2:
            return self._figure("cash_and_investments", period, cash.terms, cash.filed)
        return None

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

    def _debt(self, period: Period) -> Iterator[Figure]:
        """Debt and its current part, from the period's own filing if possible: later ones repeat only some parts."""
        statements = self._ledger.balance_sheets.get(Span(period.end, period.end), [])
        if "debt" in self._skip or not statements:
            return
        statement = next((each for each in statements if not concepts.DEBT.isdisjoint(each)), None)
        if statement is None:
            if terms := without_debt(statements[0]):
                yield self._figure("debt", period, terms, statements[0]["Liabilities"].filed)
            return
        parts = debt_parts(statement)
        if not parts or self._yearly_interest(period) > _MOST_INTEREST * sum(f.value for f in parts) > 0:
            return
        yield self._figure("debt", period, tuple(map(term_of, parts)), parts[0].filed)
        if "debt_current" not in self._skip and (due := due_within_year(parts, statement)):
            yield self._figure("debt_current", period, due, parts[0].filed)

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
        if cost.terms[0].concept not in concepts.PARTIAL_COSTS:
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
