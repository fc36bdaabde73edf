"""Which parts of the company moved its totals."""

import re
from collections.abc import Sequence

from perdure.equity.analysis.panel import Panel, direction_of
from perdure.equity.checkpoints import Point
from perdure.equity.figures.parts import Breakdown, Part
from perdure.equity.wording import capital, moved, name_of
from perdure.plugin.text import digest

_REMAINDER = re.compile(r"(?:all )?other|corporate|intersegment|eliminat|unallocated", re.IGNORECASE)
_MOST_MOVERS = 3
_LARGE_GROWTH = 0.05
_LARGE_SHARE = 0.2
_LEAST_OF_TOTAL = 0.002
_AGAINST_OF_REVENUE = 0.01


def movers(breakdown: Breakdown) -> list[Part]:
    """The parts whose change is large in itself or beside the others', largest first."""
    changes = [(abs(part.change), part) for part in breakdown.parts if part.change and not part.is_nested]
    gross, size = sum(change for change, _ in changes), sum(abs(part.value) for _, part in changes)
    large = [
        (change, part)
        for change, part in changes
        if change >= _LEAST_OF_TOTAL * size
        and (change >= _LARGE_SHARE * gross or change >= _LARGE_GROWTH * abs(part.year_ago or 0))
    ]
    return [part for _, part in sorted(large, key=lambda each: -each[0])[:_MOST_MOVERS]]


def of_latest(panel: Panel, breakdowns: Sequence[Breakdown]) -> list[Breakdown]:
    """Those of the whole company's revenue in the latest period, the most telling first."""
    revenue = panel.value("revenue", panel.latest) or 0
    own = [
        each
        for each in breakdowns
        if each.start == panel.latest.start
        and each.metric == "revenue"
        and each.total
        and abs(each.total.value - revenue) <= 0.05 * revenue
    ]
    order = {"product": 0, "line": 0, "segment": 1, "geography": 2}

    def rank(each: Breakdown) -> tuple[float, float]:
        is_coarse = len(each.parts) < 3 and each.cut != "segment"
        return order[each.cut] + 1.5 * is_coarse, -max(part.value for part in each.parts)

    return sorted(own, key=rank)


def with_driver(point: Point, panel: Panel, breakdowns: Sequence[Breakdown]) -> tuple[Point, Part | None]:
    """The point about revenue, naming the part that did most to move it."""
    for breakdown in of_latest(panel, breakdowns)[:1]:
        total = breakdown.total.change if breakdown.total else None
        part = next((each for each in movers(breakdown) if total and (each.change or 0) * total > 0), None)
        if total and part and part.change and point.direction:
            money, rate = panel.units.money, "" if part.growth is None else f" {moved(part.growth)} and"
            verb = "added" if part.change > 0 else "took off"
            text = f"{point.text} {part.label}{rate} {verb} {money(abs(part.change))}"
            text += (
                f" of the {money(abs(total))}." if abs(part.change) <= abs(total) else ", more than the whole change."
            )
            share, move = part.change / total, "increase" if total > 0 else "fall"
            driver = f"{part.label} made {f'{share:.0%}' if share < 1 else 'all'} of the {move}" if share >= 0.4 else ""
            return point.model_copy(update={"text": text, "driver": driver, "accessions": (breakdown.accession,)}), part
    return point, None


def outlier(panel: Panel, breakdowns: Sequence[Breakdown]) -> tuple[Point, Part, str] | None:
    """The part that went furthest against its total, which the total hides, with the metric that it did so in."""
    revenue = panel.value("revenue", panel.latest)
    profits = [each for each in breakdowns if each.start == panel.latest.start and each.metric != "revenue"]
    against = [
        (abs(part.change) / revenue * (1 if breakdown.metric == "revenue" else 2), breakdown, part)
        for breakdown in (*of_latest(panel, breakdowns), *profits)
        for part in breakdown.parts
        if revenue and part.change and not part.is_nested and not _REMAINDER.match(part.label)
        if breakdown.total and part.change * (breakdown.total.change or 0) < 0
    ]
    share, breakdown, part = max(against, key=lambda each: each[0], default=(0, None, None))
    if not (breakdown and part and part.change and share >= _AGAINST_OF_REVENUE):
        return None
    money, name = panel.units.money, name_of(breakdown.metric)
    verb = moved(part.growth) if part.growth is not None else ("", "improved", "worsened")[direction_of(part.change)]
    whole = f"in {breakdown.total.label}" if breakdown.total and breakdown.total.label else "for the whole company"
    point = Point(
        topic=f"segment-{digest(breakdown.metric, part.label)[:8]}",
        direction=direction_of(part.change),
        score=2.5 + min(80 * share, 4) + min(8 * abs(part.growth or 0), 2),
        title=capital(f"{name} in {part.label} {verb}"),
        text=f"It was {money(part.value)} against {money(part.year_ago or 0)} a year earlier, "
        f"while {name} {whole} {'fell' if part.change > 0 else 'rose'}.",
        evidence=panel.evidence("revenue", periods=[panel.latest]),
        accessions=(breakdown.accession,),
    )
    return point, part, breakdown.metric
