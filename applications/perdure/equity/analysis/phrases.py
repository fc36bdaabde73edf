"""Clauses that several kinds of point share."""

from collections.abc import Callable
from typing import Literal

from perdure.equity.analysis.panel import Pair, Panel, too_coarse
from perdure.equity.figures.calendar import Period
from perdure.equity.wording import moved, name_of

_COUNTS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight")


def direction_of(change: float, noise: float = 0) -> Literal[-1, 0, 1]:
    return 1 if change > noise else -1 if change < -noise else 0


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
