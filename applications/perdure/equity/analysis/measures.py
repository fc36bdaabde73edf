"""Numbers derived from the panel: measures for the table, signals across companies, and trends for the charts."""

from collections.abc import Iterator

from perdure.equity.analysis.panel import Panel, direction_of, on_latest_basis
from perdure.equity.checkpoints import Bar, Measure, Trend
from perdure.equity.figures.calendar import Period
from perdure.equity.wording import capital, name_of, percent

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

NO_RATE = 11.0
"""With its sign, stands for a change that has a direction but no rate, as from a loss to a profit."""

_WANTED = ("revenue", "operating_margin", "eps_diluted", "free_cash_flow", "net_income", "net_interest_income")
_MOST = 4


def measures(panel: Panel) -> Iterator[Measure]:
    """Growth, margins and trailing totals, each with its formula."""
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
    for metric in (*_ADDITIVE, "eps_diluted"):
        if (total := panel.trailing(metric, panel.latest)) is not None:
            formula = " + ".join(figure.key for figure in panel.trailing_figures(metric, panel.latest))
            yield Measure(name=f"{metric}_ttm", fiscal_label=label, value=round(total, 6), formula=formula)
    revenue = panel.trailing("revenue", panel.latest)
    for name, metric in _MARGINS.items():
        total = panel.trailing(metric, panel.latest)
        if total is not None and revenue and abs(total) < 5 * revenue:
            formula = f"{metric}_ttm / revenue_ttm"
            yield Measure(name=f"{name}_ttm", fiscal_label=label, value=total / revenue, formula=formula)
    if (pair := panel.trailing_on_year("revenue")) and pair.growth is not None:
        formula = "revenue_ttm / revenue_ttm a year earlier - 1"
        yield Measure(name="revenue_yoy_ttm", fiscal_label=label, value=pair.growth, formula=formula)


def signals(panel: Panel) -> dict[str, float]:
    """The few changes on the year by which one company can be set beside another."""
    found = {}
    for metric in ("revenue", "net_income", "free_cash_flow"):
        if pair := panel.on_year(metric):
            found[metric] = (
                min(pair.growth, NO_RATE) if pair.growth is not None else NO_RATE * direction_of(pair.change)
            )
    previous = panel.previous(panel.latest)
    earlier = panel.growth("revenue", previous) if panel.pair("revenue", panel.latest, previous) else None
    # Rounded first, so that a reader's own subtraction from the note agrees.
    if earlier is not None and abs(found.get("revenue", NO_RATE)) < NO_RATE:
        found["pace"] = round(found["revenue"], 3) - round(earlier, 3)
    if margin := panel.ratio_on_year("operating_income"):
        found["operating_margin"] = round(margin.now, 3) - round(margin.then, 3)
    return found


def trends(panel: Panel) -> tuple[Trend, ...]:
    """The few series that a note draws."""
    return tuple(_drawable(panel))[:_MOST]


def _drawable(panel: Panel) -> Iterator[Trend]:
    units = {"operating_margin": "of revenue", "eps_diluted": panel.accounts.currency}
    for metric in _WANTED:
        bars = tuple(_bar(panel, metric, period) for period in panel.accounts.periods)
        if bars[-1].value is not None and sum(bar.value is not None for bar in bars) > 1:
            yield Trend(title=f"{capital(name_of(metric))} ({units.get(metric, panel.units.caption)})", bars=bars)


def _bar(panel: Panel, metric: str, period: Period) -> Bar:
    """A period on another basis than the latest is left empty, since the eye would compare them."""
    is_margin = metric == "operating_margin"
    source = "operating_income" if is_margin else metric
    if (figure := panel.figure(source, period)) and panel.pair(source, panel.latest, period):
        if not is_margin:
            value = on_latest_basis(figure)
            mark = "≈" if figure.estimate else ""
            return Bar(label=period.label, value=value, text=mark + panel.units.cell(metric, value))
        if (ratio := panel.ratio(source, period)) is not None:
            return Bar(label=period.label, value=ratio, text=percent(ratio))
    return Bar(label=period.label)
