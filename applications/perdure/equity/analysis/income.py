"""Points about the income statement.

A score is a rough weight for ranking, on one scale for every kind of point: 1 is ordinary, and 5 or more is large.
"""

from typing import NamedTuple

from perdure.equity.analysis.charges import IMPAIRMENTS, impaired
from perdure.equity.analysis.panel import Pair, Panel, direction_of, movement, record
from perdure.equity.checkpoints import Point
from perdure.equity.figures.calendar import Period
from perdure.equity.wording import capital, moved, percent, points


class _Cause(NamedTuple):
    name: str
    effect: float
    """On net income."""
    sentence: str


def revenue(panel: Panel) -> Point | None:
    latest, previous, before = panel.latest, panel.previous(panel.latest), panel.year_ago(panel.latest)
    pair = panel.on_year("revenue")
    on_quarter = panel.pair("revenue", latest, previous) if panel.quarterly else None
    if not (pair and before and pair.growth is not None):
        if not (on_quarter and on_quarter.growth is not None):
            return None
        return Point(
            topic="revenue",
            direction=0,
            score=2,
            title=f"Revenue {moved(on_quarter.growth)} on the quarter",
            text=f"{capital(movement(panel, 'revenue', on_quarter))}. There is no comparable figure a year earlier.",
            evidence=panel.evidence("revenue", periods=(latest, previous)),
        )
    growth = pair.growth
    earlier = panel.growth("revenue", previous) if panel.pair("revenue", latest, previous) else None
    extreme = record(panel, "revenue", lambda period: panel.growth("revenue", period), "best rate", "weakest rate")
    text = f"Revenue {moved(growth)} on the year, at {panel.units.money(pair.now)}{extreme}"
    if previous and earlier is not None:
        text += f", after {percent(earlier, signed=True)} in {previous.label}"
    text += "."
    if on_quarter and on_quarter.growth is not None:
        text += f" On the quarter it {moved(on_quarter.growth)}"
        if previous and abs(latest.span.days - previous.span.days) >= 14:
            text += f", in {_lengths(latest, previous)}"
        seasonal = panel.pair("revenue", before, panel.previous(before))
        if seasonal and seasonal.growth is not None:
            text += f" (the same step a year ago: {percent(seasonal.growth, signed=True)})"
        text += "."
    title = _revenue_title(growth, earlier)
    if abs(latest.span.days - before.span.days) >= 6:
        extra = latest.span.days - before.span.days
        weeks = {7: "an extra week", -7: "one week fewer"}
        title += f", with {weeks.get(extra) or f'{abs(extra)} days ' + ('more' if extra > 0 else 'fewer')}"
        weekly = (1 + growth) * before.span.days / latest.span.days - 1
        text += f" The period had {_lengths(latest, before)}; per week, revenue {moved(weekly)}."
    turn = 0 if earlier is None else growth - earlier
    # A developer's grants and milestones swing widely, and are small beside what it spends.
    is_incidental = (panel.value("operating_income", latest) or 0) < -5 * max(pair)
    return Point(
        topic="revenue",
        direction=direction_of(growth, 0.005),
        score=1 if is_incidental else 2.5 + min(8 * abs(growth), 4) + min(25 * abs(turn), 3) + bool(extreme),
        title=title,
        text=text,
        evidence=panel.evidence("revenue", periods=(latest, before, previous)),
    )


def _lengths(period: Period, other: Period) -> str:
    now, then = period.span.days, other.span.days
    return f"{now} days against {then}" if now % 7 or then % 7 else f"{now // 7} weeks against {then // 7}"


def _revenue_title(growth: float, earlier: float | None) -> str:
    if abs(growth) < 0.005:
        return "Revenue was flat"
    if earlier is None:
        return "Revenue grew" if growth > 0 else "Revenue fell"
    if growth * earlier < 0:
        return "Revenue returned to growth" if growth > 0 else "Revenue turned down"
    pace = direction_of(abs(growth) - abs(earlier), max(0.01, 0.05 * abs(earlier)))
    if growth > 0:
        return ("Revenue growth held steady", "Revenue growth accelerated", "Revenue growth slowed")[pace]
    return ("Revenue kept falling", "The fall in revenue deepened", "The fall in revenue eased")[pace]


def margins(panel: Panel) -> Point | None:
    gross, operating = panel.ratio_on_year("gross_profit"), panel.ratio_on_year("operating_income")
    metric, name = ("operating_income", "Operating margin") if operating else ("gross_profit", "Gross margin")
    if not (pair := operating or gross):
        return None
    extreme = record(panel, metric, lambda period: panel.ratio(metric, period), "highest", "lowest")
    text = f"It was {percent(pair.now)} against {percent(pair.then)} a year earlier{extreme}."
    profit, income, sales = (panel.on_year(each) for each in ("gross_profit", "operating_income", "revenue"))
    if gross and operating and profit and income and sales and sales.growth is not None:
        text += f" Gross margin was {percent(gross.now)} against {percent(gross.then)}"
        costs = profit.less(income)
        if costs.growth is not None and costs.growth < 3:
            text += f", and costs below gross profit {moved(costs.growth)} while revenue {moved(sales.growth)}"
        text += "."
    text += _turn_on_quarter(panel, gross)
    periods = panel.latest, panel.year_ago(panel.latest)
    charged = [found.amount if operating and (found := impaired(panel, period)) else 0 for period in periods]
    text += _written_down(panel) if operating else ""
    direction = direction_of(pair.change, 0.0025)
    verb = ("held", "widened", "narrowed") if min(pair) > 0 else ("held", "improved", "worsened")
    weight = max(abs(pair.change), abs(gross.change) if gross else 0) / max(abs(pair.then), 0.05)
    title = f"{name} {verb[direction]}" + (f" by {points(*pair)}" if direction else "")
    if direction and income and income.change and (charged[1] - charged[0]) / income.change > 0.5:
        title = f"{name} {verb[direction]}, mainly on {'' if charged[0] > charged[1] else 'lower '}impairments"
    return Point(
        topic="margin",
        direction=direction,
        score=1 + min(12 * weight, 4) + min(30 * abs(pair.change), 3) + bool(extreme) / 2,
        title=title,
        text=text,
        evidence=panel.evidence("revenue", "gross_profit", "operating_income", *IMPAIRMENTS),
    )


def _turn_on_quarter(panel: Panel, gross: Pair | None) -> str:
    """A move on the quarter that the comparison with last year hides, and that the season does not explain."""
    previous, before = panel.previous(panel.latest), panel.year_ago(panel.latest)
    if not (gross and panel.quarterly and previous and before and panel.pair("gross_profit", panel.latest, previous)):
        return ""
    last, seasonal = panel.ratio("gross_profit", previous), panel.ratio("gross_profit", panel.previous(before))
    if last is None or seasonal is None:
        return ""
    step = gross.now - last
    if step * gross.change >= 0 or min(abs(step), abs(step - (gross.then - seasonal))) < 0.015:
        return ""
    return f" On the quarter, though, gross margin {'rose' if step > 0 else 'fell'} from {percent(last)}."


def _written_down(panel: Panel) -> str:
    text = ""
    for period in (panel.latest, panel.year_ago(panel.latest)):
        if period and (found := impaired(panel, period)):
            text += f" {period.label} bore {found.text}."
    return text


def earnings(panel: Panel) -> Point | None:
    if not (income := panel.on_year("net_income")):
        return None
    eps, sales, operating = panel.on_year("eps_diluted"), panel.on_year("revenue"), panel.on_year("operating_income")
    text = f"The result was {panel.units.money(income.now)} against {panel.units.money(income.then)} a year earlier"
    text += f", and {movement(panel, 'eps_diluted', eps)}." if eps else "."
    causes = _below_the_line(panel, income, operating)
    if causes and operating:
        text += f" {capital(movement(panel, 'operating_income', operating))}."
    elif causes and (pretax := panel.on_year("pretax_income")):
        text += f" {capital(movement(panel, 'pretax_income', pretax))}."
    text += "".join(f" {cause.sentence}" for cause in causes)
    text += "" if operating else _written_down(panel)
    shares = panel.growth("diluted_shares")
    if shares is not None and abs(shares) >= 0.01 and min(income) > 0:
        text += f" The diluted share count {moved(shares)}."
    size = abs(income.change) / max(abs(income.then), abs(income.now), 0.02 * abs(sales.now) if sales else 0, 1)
    # Where earnings only follow operating income, the point about margins has said it already.
    weight = 8 if causes or not operating else 2
    title = _earnings_title(income)
    if operating and causes and income.change:
        explained = causes[0].effect / income.change
        if explained > max(0.5, operating.change / income.change):
            title += f", mainly on {causes[0].name}"
    return Point(
        topic="earnings",
        direction=direction_of(income.change, 0.005 * abs(income.then)),
        score=1.5 + weight * min(size, 0.7) + 2 * (income.now * income.then < 0),
        title=title,
        text=text,
        evidence=panel.evidence(
            "net_income", "eps_diluted", "operating_income", "pretax_income", "income_tax", "diluted_shares"
        )
        + (() if operating else panel.evidence(*IMPAIRMENTS)),
    )


def _earnings_title(income: Pair) -> str:
    if income.growth is not None:
        return f"Net income {moved(income.growth)}" if income.growth <= 10 else "Net income rose from a low base"
    if max(income) <= 0:
        return ("The net loss was unchanged", "The net loss narrowed", "The net loss widened")[
            direction_of(income.change)
        ]
    return "Earnings swung to a profit" if income.now > 0 else "Earnings swung to a loss"


def _below_the_line(panel: Panel, income: Pair, operating: Pair | None) -> list[_Cause]:
    """What, apart from operations, moved net income by a twentieth or more. The best explanation comes first."""
    pretax, tax = panel.on_year("pretax_income"), panel.on_year("income_tax")
    rate, money = panel.ratio_on_year("income_tax", "pretax_income"), panel.units.money
    causes = []
    if rate and pretax and min(rate) >= 0 and max(rate) < 1:
        sentence = f"The tax rate was {percent(rate.now)} against {percent(rate.then)}."
        causes.append(_Cause("tax", -rate.change * pretax.now, sentence))
    elif tax:
        now, then = (f"a {'charge' if value >= 0 else 'credit'} of {money(abs(value))}" for value in tax)
        causes.append(_Cause("tax", -tax.change, f"Tax was {now} against {then}."))

    def remainder(name: str, described: str, items: Pair) -> None:
        causes.append(
            _Cause(name, items.change, f"{described} came to {money(items.now)} against {money(items.then)}.")
        )

    if tax:
        before_tax = Pair(income.now + tax.now, income.then + tax.then)
        if pretax:
            described = "Items after tax, such as minority interests and discontinued operations,"
            remainder("items after tax", described, before_tax.less(pretax))
        elif operating:
            described = "Non-operating items, with any discontinued operations and minority interests,"
            remainder("non-operating items", described, before_tax.less(operating))
    if pretax and operating:
        remainder("non-operating items", "Non-operating items", pretax.less(operating))
    least = 0.05 * max(abs(income.now), abs(income.then))
    weighty = [cause for cause in causes if abs(cause.effect) > least]
    return sorted(weighty, key=lambda cause: cause.effect, reverse=income.change >= 0)
