"""A quarter's EPS where only the year to date is tagged: its own income over its own average of shares."""

from collections.abc import Sequence
from typing import NamedTuple

from perdure.equity.figures.calendar import DAY, Period, Span
from perdure.equity.figures.figure import Term, formula_of, negated
from perdure.equity.figures.series import Reading, Series

# A count that moves further than this within a year makes the averages too rough.
_MOST_DRIFT = 0.15


class Worked(NamedTuple):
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
