"""Growth, margins and trailing totals, each with its formula."""

from collections.abc import Iterator

from perdure.equity.analysis.panel import Panel
from perdure.equity.checkpoints import Measure

_MARGINS = {
    "gross_margin": "gross_profit",
    "operating_margin": "operating_income",
    "efficiency_ratio": "noninterest_expense",
}
_ADDITIVE = (
    *("revenue", "gross_profit", "operating_income", "pretax_income", "net_income", "premiums"),
    *("operating_cash_flow", "capital_spending", "free_cash_flow"),
    *("net_interest_income", "noninterest_expense", "credit_provision"),
)


def measures(panel: Panel) -> Iterator[Measure]:
    for period in panel.accounts.periods:
        label, latest = period.label, period == panel.latest
        bases = {"yoy": panel.year_ago(period), "qoq": panel.previous(period) if latest and panel.quarterly else None}
        for metric in [figure.metric for figure in panel.accounts.latest_figures] if latest else ["revenue"]:
            for suffix, base in bases.items():
                if base and (pair := panel.pair(metric, period, base)) and pair.growth is not None:
                    formula = f"{metric}:{label} / {metric}:{base.label} - 1"
                    yield Measure(name=f"{metric}_{suffix}", fiscal_label=label, value=pair.growth, formula=formula)
        for name, metric in _MARGINS.items():
            if (ratio := panel.ratio(metric, period)) is not None:
                yield Measure(name=name, fiscal_label=label, value=ratio, formula=f"{metric}:{label} / revenue:{label}")
    if panel.quarterly:
        yield from _trailing(panel)


def _trailing(panel: Panel) -> Iterator[Measure]:
    label = panel.latest.label
    for metric in _ADDITIVE:
        if (total := panel.trailing(metric, panel.latest)) is not None:
            formula = " + ".join(f"{metric}:{period.label}" for period in panel.twelve_months(panel.latest))
            yield Measure(name=f"{metric}_ttm", fiscal_label=label, value=total, formula=formula)
    revenue = panel.trailing("revenue", panel.latest)
    for name, metric in _MARGINS.items():
        total = panel.trailing(metric, panel.latest)
        if total is not None and revenue and abs(total) < 5 * revenue:
            formula = f"{metric}_ttm / revenue_ttm"
            yield Measure(name=f"{name}_ttm", fiscal_label=label, value=total / revenue, formula=formula)
    if (pair := panel.trailing_on_year("revenue")) and pair.growth is not None:
        formula = "revenue_ttm / revenue_ttm a year earlier - 1"
        yield Measure(name="revenue_yoy_ttm", fiscal_label=label, value=pair.growth, formula=formula)
