"""One-off items: those that are tagged, each counted once, and the weightiest that management names."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from perdure.equity.analysis.panel import Panel
from perdure.equity.checkpoints import Point, Remark
from perdure.equity.disclosures import OneOff
from perdure.equity.figures.calendar import Period
from perdure.equity.figures.figure import Figure
from perdure.equity.wording import capital, listed, name_of, percent

ONE_OFF = "one_off"
IMPAIRMENTS = ("impairment", "goodwill_impairment", "intangible_impairment")
_ASSETS = {"goodwill_impairment": "goodwill", "intangible_impairment": "other intangibles"}
_VISIBLE = 0.005
_LEAST_OF_INCOME = 0.1


class Impaired(NamedTuple):
    amount: float
    text: str
    """As in "impairments of $5m on goodwill"."""
    evidence: tuple[str, ...]


def impaired(panel: Panel, period: Period | None) -> Impaired | None:
    """The period's write-downs, if they took a visible share of revenue."""
    return _impaired(panel, [panel.figure(metric, period) for metric in IMPAIRMENTS], panel.value("revenue", period))


def _impaired(panel: Panel, figures: Sequence[Figure | None], revenue: float | None) -> Impaired | None:
    """A total may or may not hold the kinds that are tagged beside it, so the two are never added."""
    charges = {each.metric: each for each in figures if each and each.value > 0}
    total = charges.pop("impairment", None)
    amount = sum(each.value for each in charges.values())
    kinds = listed([f"{panel.units.money(each.value)} on {_ASSETS[metric]}" for metric, each in charges.items()])
    text, evidence = f"impairments of {kinds}", [each.key for each in charges.values()]
    if total and abs(total.value - amount) > 0.02 * total.value:
        text = f"impairments of {panel.units.money(total.value)}"
        text += f" (also tagged, and perhaps within that: {kinds})" if charges else ""
        amount, evidence = total.value, [total.key, *evidence]
    return Impaired(amount, text, tuple(evidence)) if amount > _VISIBLE * abs(revenue or 0) else None


def tagged_charges(panel: Panel) -> Iterator[Remark]:
    """The latest period's. A charge that is tagged only for the year so far is given as that."""
    latest, revenue = panel.latest, panel.value("revenue", panel.latest)
    so_far = "the year" if latest.quarter == 4 else "the year to date"
    found, when = impaired(panel, latest), latest.label
    if not any(panel.figure(metric, latest) for metric in IMPAIRMENTS) or (latest.quarter == 4 and not found):
        year = panel.to_date("revenue")
        found, when = _impaired(panel, list(map(panel.to_date, IMPAIRMENTS)), year.value if year else revenue), so_far
    if found:
        yield Remark(text=f"{capital(found.text)} in {when}.", accessions=panel.accessions(found.evidence))
    charge = panel.figure("restructuring", latest)
    if charge and charge.value > _VISIBLE * abs(revenue or 0):
        text = f"{capital(name_of(charge.metric))} of {panel.units.money(charge.value)} in {latest.label}."
        yield Remark(text=text, accessions=panel.accessions([charge.key]))


def with_cause(point: Point, panel: Panel) -> Point:
    """The point about net income, naming impairments for the headline if they are most of its fall."""
    income = panel.on_year("net_income")
    now, then = impaired(panel, panel.latest), impaired(panel, panel.year_ago(panel.latest))
    if income and now and now.amount - (then.amount if then else 0) > -income.change / 2 > 0:
        return point.model_copy(update={"driver": f"the period bore {now.text.partition(' (')[0]}"})
    return point


def one_off(panel: Panel, items: Sequence[OneOff]) -> Point | None:
    """An item of this period that is large beside its earnings."""
    item = next((each for each in items if each.timing == "now"), None)
    metric = next((each for each in ("operating_income", "net_income") if panel.figure(each, panel.latest)), None)
    if item and "tax" in item.phrase.replace("-tax", "") and panel.figure("net_income", panel.latest):
        metric = "net_income"
    if not (item and metric):
        return None
    income, revenue = panel.value(metric, panel.latest) or 0, panel.value("revenue", panel.latest) or 0
    share = item.amount / max(abs(income), 0.05 * revenue, 1)
    if share < _LEAST_OF_INCOME:
        return None
    text = f"{capital(name_of(metric))} was {panel.units.money(income)}"
    text += f", and the item equals {percent(item.amount / revenue)} of revenue." if item.amount < revenue else "."
    return Point(
        topic=ONE_OFF,
        direction=0,
        score=4 + min(30 * share, 7),
        title=f"One-off: {item.phrase}",
        text=text,
        evidence=panel.evidence(metric, "revenue", periods=[panel.latest]),
        quotes=(item.quote,),
    )
