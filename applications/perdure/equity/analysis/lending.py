"""Points about banks and insurers, scored on the same scale as those about income."""

from perdure.equity.analysis.panel import Panel
from perdure.equity.analysis.phrases import direction_of, movement
from perdure.equity.checkpoints import Point
from perdure.equity.wording import capital, moved, name_of, percent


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
