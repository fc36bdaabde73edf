"""The few series that a note draws."""

from collections.abc import Iterator

from perdure.equity.analysis.panel import Panel, on_latest_basis
from perdure.equity.checkpoints import Bar, Trend
from perdure.equity.figures.calendar import Period
from perdure.equity.wording import capital, name_of, percent

_WANTED = ("revenue", "operating_margin", "eps_diluted", "free_cash_flow", "net_income", "net_interest_income")
_MOST = 4


def trends(panel: Panel) -> tuple[Trend, ...]:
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
            return Bar(label=period.label, value=value, text="≈" * figure.estimate + panel.units.cell(metric, value))
        if (ratio := panel.ratio(source, period)) is not None:
            return Bar(label=period.label, value=ratio, text=percent(ratio))
    return Bar(label=period.label)
