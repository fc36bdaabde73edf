"""Points about cash flow, the balance sheet, and banks and insurers, scored on the same scale as those about income."""

from perdure.equity.analysis.panel import Pair, Panel, direction_of, movement
from perdure.equity.checkpoints import Point
from perdure.equity.wording import capital, moved, name_of, percent


def cash_flow(panel: Panel) -> Point | None:
    """Over twelve months where possible, since one quarter's cash flow is mostly timing."""
    trailing = panel.trailing_on_year("operating_cash_flow") is not None
    compare = panel.trailing_on_year if trailing else panel.on_year
    operating, spending, free = map(compare, ("operating_cash_flow", "capital_spending", "free_cash_flow"))
    if panel.accounts.kind == "bank" or not operating:
        return None
    metric, pair = ("free_cash_flow", free) if free else ("operating_cash_flow", operating)
    over = "over twelve months" if trailing and panel.quarterly else "on the year"
    text = f"It came to {panel.units.money(pair.now)} against {panel.units.money(pair.then)}"
    if free and spending:
        text += f": {movement(panel, 'operating_cash_flow', operating)}"
        text += f" and {movement(panel, 'capital_spending', spending)}"
    text += "."
    income, sales = compare("net_income"), compare("revenue")
    lag = 0.0
    if trailing and income and min(*income, *operating) > 0 and panel.accounts.kind == "general":
        cover = Pair(operating.now / income.now, operating.then / income.then)
        if abs(cover.change) >= 0.1 and max(cover) < 3:
            text += f" Operating cash flow was {cover.now:.2f} times net income, against {cover.then:.2f}."
            lag = 1.0 if cover.now < min(cover.then, 0.9) else 0
    size = abs(pair.change) / max(abs(pair.then), abs(pair.now), 0.03 * abs(sales.now) if sales else 0, 1)
    verb = moved(pair.growth) if pair.growth is not None and pair.growth <= 10 else _turn(pair)
    periods = panel.twelve_months(panel.latest) + panel.twelve_months(panel.year_ago(panel.latest))
    return Point(
        topic="cash_flow",
        direction=direction_of(pair.change, 0.02 * abs(pair.then)),
        score=1 + min(size, 0.6) * (7 if trailing else 3) + lag,
        title=f"{capital(name_of(metric))} {verb} {over}",
        text=text,
        evidence=panel.evidence(
            "operating_cash_flow", "capital_spending", "net_income", periods=periods if trailing else ()
        ),
    )


def _turn(pair: Pair) -> str:
    if pair.now * pair.then < 0:
        return "turned positive" if pair.now > 0 else "turned negative"
    return ("was unchanged", "improved", "worsened")[direction_of(pair.change)]


def working_capital(panel: Panel) -> Point | None:
    return max(outrunning(panel), key=lambda point: point.score, default=None)


def outrunning(panel: Panel) -> list[Point]:
    """Receivables or inventory that outran sales by enough to matter."""
    sales, before = panel.on_year("revenue"), panel.year_ago(panel.latest)
    if not (sales and before and sales.growth is not None):
        return []
    found = []
    for metric in ("receivables", "inventory"):
        if (pair := panel.on_year(metric)) and pair.growth is not None and _same_concept(panel, metric):
            days = Pair(pair.now / sales.now * panel.latest.span.days, pair.then / sales.then * before.span.days)
            if pair.growth > 0 and days.change >= 3 and days.now > 1.1 * days.then:
                found.append(
                    Point(
                        topic=metric,
                        direction=-1,
                        score=1.5 + min(days.change / 4, 3.5),
                        title=f"{capital(metric)} outran sales",
                        text=f"On the year, {movement(panel, metric, pair)} while revenue {moved(sales.growth)}: "
                        f"{days.now:.0f} days of revenue against {days.then:.0f}.",
                        evidence=panel.evidence(metric, "revenue"),
                    )
                )
    return found


def _same_concept(panel: Panel, metric: str) -> bool:
    return len({panel.cited(key).terms[0].concept for key in panel.evidence(metric)}) == 1


def borrowing(panel: Panel) -> Point | None:
    liquid = (
        "cash_and_investments" if panel.on_year("cash_and_investments") not in (None, panel.on_year("cash")) else "cash"
    )
    debt, cash, sales = panel.on_year("debt"), panel.on_year(liquid), panel.trailing("revenue", panel.latest)
    if not (debt and sales and abs(debt.change) > max(0.1 * debt.then, 0.03 * abs(sales))):
        return None
    text = f"On the year, {movement(panel, 'debt', debt)}"
    return Point(
        topic="debt",
        direction=direction_of(-debt.change),
        score=1 + min(12 * abs(debt.change / sales), 4),
        title="Debt rose" if debt.change > 0 else "Debt fell",
        text=f"{text} and {movement(panel, liquid, cash)}." if cash else f"{text}.",
        evidence=panel.evidence("debt", liquid),
    )


def share_count(panel: Panel) -> Point | None:
    shares, income = panel.on_year("diluted_shares"), panel.on_year("net_income")
    # A loss leaves options out of the diluted count, so the count jumps whenever the sign changes.
    if not (shares and income and shares.growth and abs(shares.growth) >= 0.02 and income.now * income.then > 0):
        return None
    return Point(
        topic="shares",
        direction=direction_of(-shares.growth),
        score=0.5 + min(40 * abs(shares.growth), 4),
        title="The share count grew" if shares.growth > 0 else "The share count shrank",
        text=f"On the year, {movement(panel, 'diluted_shares', shares)}, which by itself moves "
        f"per-share results by {percent(shares.then / shares.now - 1, signed=True)}.",
        evidence=panel.evidence("diluted_shares"),
    )


def revenue_mix(panel: Panel) -> Point | None:
    """How much of a bank's or an insurer's growth came from its core line."""
    metric = "net_interest_income" if panel.accounts.kind == "bank" else "premiums"
    core, total = panel.on_year(metric), panel.on_year("revenue")
    if not (core and total and core.growth is not None):
        return None
    rest = total.less(core)
    text = f"That made {panel.units.money(core.now)}, against {panel.units.money(core.then)} a year earlier"
    text += f", while {movement(panel, 'revenue', rest, 'other revenue')}."
    if deposits := panel.on_year("deposits"):
        text += f" {capital(movement(panel, 'deposits', deposits))}."
    return Point(
        topic="mix",
        direction=direction_of(core.growth, 0.005),
        score=1.5 + min(10 * abs(core.growth) + 10 * abs(core.growth - (rest.growth or 0)), 4),
        title=f"{capital(name_of(metric))} {moved(core.growth)}",
        text=text,
        evidence=panel.evidence(metric, "revenue", "deposits"),
    )


def bank_costs(panel: Panel) -> Point | None:
    ratio, costs = panel.ratio_on_year("noninterest_expense"), panel.on_year("noninterest_expense")
    if not (ratio and costs):
        return None
    direction = direction_of(-ratio.change, 0.0025)
    return Point(
        topic="costs",
        direction=direction,
        score=1 + min(80 * abs(ratio.change), 5),
        title=("Costs kept pace with revenue", "Costs took less of revenue", "Costs took more of revenue")[direction],
        text=f"On the year, {movement(panel, 'noninterest_expense', costs)}, "
        f"for an efficiency ratio of {percent(ratio.now)} against {percent(ratio.then)}.",
        evidence=panel.evidence("noninterest_expense", "revenue"),
    )


def credit(panel: Panel) -> Point | None:
    provision, share = panel.on_year("credit_provision"), panel.ratio_on_year("credit_provision")
    if not (provision and share):
        return None
    direction = direction_of(-share.change, 0.002)
    return Point(
        topic="credit",
        direction=direction,
        score=1 + min(100 * abs(share.change), 7),
        title=("Credit costs held steady", "Credit costs eased", "Credit costs rose")[direction],
        text=f"On the year, {movement(panel, 'credit_provision', provision, 'the provision for credit losses')}: "
        f"{percent(share.now)} of revenue against {percent(share.then)}.",
        evidence=panel.evidence("credit_provision", "revenue"),
    )
