"""The points of a note in order of weight, each with management's account of it."""

from collections.abc import Sequence

from perdure.equity.analysis import charges, funding, income, liquidity, segments
from perdure.equity.analysis.panel import Panel
from perdure.equity.checkpoints import Point
from perdure.equity.disclosures import Disclosures, Quote

_FINDERS = (
    *(income.revenue, income.margins, income.earnings, funding.revenue_mix, funding.bank_costs, funding.credit),
    *(funding.cash_flow, funding.working_capital, funding.borrowing, funding.share_count, liquidity.cash_burn),
)
_EXPLAINED_BY = {
    "revenue": ("revenue",),
    "margin": ("operating_income", "gross_margin"),
    "earnings": ("net_income",),
    "cash_flow": ("operating_cash_flow",),
    "mix": ("net_interest_income", "premiums"),
    "costs": ("noninterest_expense",),
    "credit": ("credit_provision",),
}
_MOST_QUOTES = 2


def points_of(panel: Panel, told: Disclosures) -> list[Point]:
    points = [_explained(point, panel, told) for find in _FINDERS if (point := find(panel))]
    if item := charges.one_off(panel, told.one_offs):
        points.append(item)
    if found := segments.outlier(panel, told.breakdowns):
        point, part, metric = found
        points.append(point.model_copy(update={"quotes": tuple(_quotes(told, [metric], part.label))}))
    return sorted(points, key=lambda point: -point.score)


def _explained(point: Point, panel: Panel, told: Disclosures) -> Point:
    metrics = _EXPLAINED_BY.get(point.topic, ())
    if point.topic == "earnings" and "tax" in point.text.lower().replace("pre-tax", ""):
        metrics += ("tax_rate",)
    quotes = _quotes(told, [each for each in metrics if _agrees(point, panel, each)])
    if point.topic == "revenue":
        point, part = segments.with_driver(point, panel, told.breakdowns)
        quotes += _quotes(told, ["revenue"], part.label) if part else told.highlights[:1]
    if point.topic == "earnings":
        point = charges.with_cause(point, panel)
    quotes.sort(key=lambda quote: quote.is_of_year)
    return point.model_copy(update={"quotes": tuple(dict.fromkeys(quotes))[:_MOST_QUOTES]})


def _agrees(point: Point, panel: Panel, metric: str) -> bool:
    """Why income rose does not say why its margin narrowed, nor why one cash flow rose why another fell."""
    if metric == "operating_income":
        pair = panel.on_year(metric)
    elif metric == "operating_cash_flow":
        pair = panel.to_date_on_year(metric) or panel.on_year(metric)
    else:
        return True
    return bool(pair and pair.change * point.direction > 0)


def _quotes(told: Disclosures, metrics: Sequence[str], segment: str | None = None) -> list[Quote]:
    own = (each for metric in metrics for each in told.reasons if (each.metric, each.segment) == (metric, segment))
    return [each.quote for each in own if not (segment and each.quote.is_of_year)]
