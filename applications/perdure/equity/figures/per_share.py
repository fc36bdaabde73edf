"""Diluted EPS and the count of shares, each with the splits that have followed it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from perdure.equity.figures import concepts, screens
from perdure.equity.figures.calendar import DAY, Period, Span
from perdure.equity.figures.figure import Figure, StatedEps, Term, formula_of, negated
from perdure.equity.figures.ledger import Ledger
from perdure.equity.figures.series import Reading, Series, crosses
from perdure.equity.figures.splits import factor, find_splits

_REPORT_FOLLOWS = 60 * DAY

# A count that moves further than this within a year makes the averages too rough.
_MOST_DRIFT = 0.15


class PerShare:
    def __init__(self, ledger: Ledger, income: Series, figure: Callable[..., Figure]) -> None:
        """`figure` makes one from its metric, period, terms, filing date and details."""
        self._income, self._figure = income, figure
        self._eps = ledger.flow((*concepts.EPS, concepts.CONTINUING_EPS), screens.whole_eps)
        self._shares = ledger.flow(concepts.SHARES)
        self._incomes = [*(ledger.flow([recipe]) for recipe in concepts.TO_COMMON), income]
        self.splits = find_splits(self._eps, self._shares, income)

    def figures(self, period: Period, income: Figure | None, stated_eps: Sequence[StatedEps]) -> list[Figure | None]:
        eps, shares = self._eps.latest(period.span), self._shares.latest(period.span)
        untagged = (
            None if eps else self._released_eps(period, income, stated_eps) or self._estimated_eps(period, income)
        )
        found = [self._counted("eps_diluted", period, eps) if eps else untagged]
        if shares and shares.value > 0:
            # Counts are often tagged in thousands or millions by mistake.
            implied = abs(income.value / eps.value) if income and income.value and eps and eps.value else shares.value
            if 0.01 < implied / shares.value < 100:
                found.append(self._counted("diluted_shares", period, shares))
        return found

    def _counted(self, metric: str, period: Period, reading: Reading) -> Figure:
        split_factor = factor(self.splits, reading.filed)
        return self._figure(metric, period, reading.terms, reading.filed, split_factor=split_factor)

    def _released_eps(self, period: Period, income: Figure | None, stated_eps: Sequence[StatedEps]) -> Figure | None:
        """Only while the release's net income is still the filed one, and its share basis is certain."""
        stated = next((each for each in reversed(stated_eps) if each.end == period.end and period.quarter), None)
        if not (stated and stated.net_income is not None and income and income.filed):
            return None
        if abs(stated.net_income - income.value) > 0.005 * abs(income.value):
            return None
        # A split that a 10-K is the first to tag is usually in the release before it too.
        factors = {factor(self.splits, day) for day in (stated.filed, stated.filed + _REPORT_FOLLOWS)}
        if len(factors) > 1:
            shares = self._shares.latest(Span(period.year_start, period.end))
            count = shares.value * factor(self.splits, shares.filed) if shares else 0
            factors = {
                each for each in factors if abs(stated.value / each * count - income.value) < 0.1 * abs(income.value)
            }
        if len(factors) != 1:
            return None
        dates = {"period_start": period.start, "period_end": period.end}
        term = Term(concept="eps_diluted", value=stated.value, accession=stated.accession, **dates)
        return self._figure("eps_diluted", period, (term,), max(income.filed, stated.filed), split_factor=factors.pop())

    def _estimated_eps(self, period: Period, income: Figure | None) -> Figure | None:
        """Per-share amounts do not add up exactly, so their difference is the last resort, and must fit the income."""
        before = Span(period.year_start, period.start - DAY)
        whole, part = self._eps.latest(Span(period.year_start, period.end)), self._eps.latest(before)
        shares = self._shares.latest(Span(period.year_start, period.end))
        earned = self._income.latest(Span(period.year_start, period.end))
        if not (whole and part and income and earned and earned.value and whole.value):
            return None
        if crosses(self._income.breaks, whole.filed, part.filed):
            return None
        scale = factor(self.splits, part.filed) / factor(self.splits, whole.filed)
        details = {"estimate": True, "split_factor": factor(self.splits, whole.filed)}
        if scale == 1 and (worked := worked_eps(period, whole, part, self._shares, self._incomes)):
            return self._figure(
                "eps_diluted", period, worked.terms, whole.filed, value=worked.value, formula=worked.formula, **details
            )
        value = round(whole.value - part.value / scale, 2)
        count = earned.value / whole.value
        if shares and 0.01 < shares.value / abs(count) < 100:
            count = shares.value * factor(self.splits, shares.filed) / factor(self.splits, whole.filed)
        if abs(value - income.value / count) > max(0.015, 0.04 * abs(value)):
            return None
        terms = whole.terms + negated(part.terms)
        formula = f"estimate: {formula_of(terms)}" + (f" / {scale:g} for the split" if scale != 1 else "")
        return self._figure("eps_diluted", period, terms, whole.filed, value=value, formula=formula, **details)


class Worked(NamedTuple):
    """A quarter's EPS where only the year to date is tagged: its own income over its own average of shares."""

    value: float
    terms: tuple[Term, ...]
    """Income to date and before the quarter, then the average count of shares over the same two spans."""
    formula: str


def worked_eps(
    period: Period, whole: Reading, part: Reading, shares: Series, incomes: Sequence[Series]
) -> Worked | None:
    """`whole` and `part` are EPS to date and before the quarter. The first of `incomes` that gives both is used."""
    spans = Span(period.year_start, period.end), Span(period.year_start, period.start - DAY)

    def beside(series: Series) -> list[Reading]:
        return [
            reading
            for span, eps in zip(spans, (whole, part), strict=True)
            for reading in series.readings.get(span, ())
            if reading.statement is eps.statement and len(reading.terms) == 1
        ]

    counts, number = beside(shares), period.quarter or 0
    if len(counts) < 2 or min(count.value for count in counts) <= 0:
        return None
    count = number * counts[0].value - (number - 1) * counts[1].value
    for earned in map(beside, incomes):
        if len(earned) == 2 and all(map(_gives, earned, counts, (whole, part))):
            income = earned[0].value - earned[1].value
            # A loss leaves options out of the count, so the averages must all be of one kind.
            if min(income * each.value for each in earned) <= 0 or abs(count / counts[0].value - 1) > _MOST_DRIFT:
                return None
            above, (now, before) = earned[0].terms + negated(earned[1].terms), (each.terms for each in counts)
            below = f"{number} x {formula_of(now)} - {number - 1} x {formula_of(before)}"
            formula = f"estimate: ({formula_of(above)}) / ({below})"
            return Worked(round(income / count, 2), above + now + negated(before), formula)
    return None


def _gives(income: Reading, count: Reading, eps: Reading) -> bool:
    return abs(income.value / count.value - eps.value) <= 0.006 + 0.001 * abs(eps.value)
