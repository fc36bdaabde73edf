"""What a company has to pay with, what it soon must pay, and what it gives to or takes from its shareholders."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from perdure.equity.analysis.panel import MOST_CITED, Pair, Panel, flag_of, movement
from perdure.equity.checkpoints import Flag, Point, Remark
from perdure.equity.figures.calendar import Period
from perdure.equity.figures.figure import Figure
from perdure.equity.wording import capital, listed, moved, name_of, percent

_SHORT_RUNWAY = 18
_GRAVE_RUNWAY = 12
_LONGEST_RUNWAY = 60
_PAID = ("buybacks", "dividends")


class Runway(NamedTuple):
    months: float
    text: str
    evidence: tuple[str, ...]


class ShareChange(NamedTuple):
    diluted: Pair
    income: Pair | None
    """Net income over the same periods."""
    text: str
    evidence: tuple[str, ...]


def liquidity(panel: Panel) -> tuple[Remark, ...]:
    """As of the last balance sheet, which for a preliminary note is that of the quarter before."""
    period = _balanced(panel)
    paid = _returns(panel, panel.latest) or (_returns(panel, period) if period != panel.latest else None)
    lines = (_cash(panel, period), _debt(panel, period), _equity(panel, period), paid)
    found = [line for line in (*lines, _shares(panel, period)) if line]
    if left := runway(panel, period):
        found.insert(1, _remark(panel, left.text, left.evidence))
    return tuple(found)


def runway(panel: Panel, period: Period) -> Runway | None:
    """How long cash and investments would last, for a company whose operations use cash."""
    cash, operating = panel.figure("cash_and_investments", period), panel.trailing("operating_cash_flow", period)
    if not cash or operating is None or operating >= 0 or panel.accounts.kind != "general":
        return None
    # A year of profit, or a last quarter that brought cash in, is a swing in working capital or a burn that is over.
    if (panel.trailing("net_income", period) or 0) > 0 or (panel.value("operating_cash_flow", period) or 0) > 0:
        return None
    free, later = panel.trailing("free_cash_flow", period), panel.figure("long_term_securities", period)
    metric, burn = ("operating_cash_flow", -operating) if free is None else ("free_cash_flow", -free)
    held = cash.value + (later.value if later else 0)
    months, money = 12 * held / burn, panel.units.money
    lasts = f"about {months:.0f} months" if months >= 1.5 else "a month or so"
    text = (
        f"Runway: {name_of(metric)} was {money(-burn)} over twelve months. At that rate {money(held)} lasts "
        f"{'over five years' if months > _LONGEST_RUNWAY else lasts} from {period.end}."
    )
    flows = panel.evidence(metric, periods=panel.twelve_months(period)[::-1])
    return Runway(months, text, (cash.key, *flows))


def liquidity_flags(panel: Panel) -> Iterator[Flag]:
    period, money = _balanced(panel), panel.units.money
    due, debt, equity = (panel.figure(metric, period) for metric in ("debt_current", "debt", "equity"))
    cash = _liquid(panel, period)
    if due and debt and cash and debt.value:
        flow = panel.trailing("operating_cash_flow", period)
        later = panel.value("long_term_securities", period) or 0
        is_short = flow is not None and due.value > cash.value + later + max(flow, 0)
        before = panel.previous(period)
        was_due, was = panel.value("debt_current", before) or 0, panel.figure("debt", before)
        # A total that is tagged without its parts says nothing of when it was due.
        was_long = was and was_due < was.value / 4 and (was_due or "Noncurrent" in was.terms[0].concept)
        has_turned = was_long and due.value > max(debt.value / 2, cash.value + later)
        if is_short or has_turned:
            share = "All" if due.value == debt.value else money(due.value)
            text = f"{share} of {money(debt.value)} is due within a year of {period.end}"
            text += (
                f", against {money(was_due) if was_due else 'none'} at {before.end}" if has_turned and before else ""
            )
            text += f". {capital(_name(panel, cash, period))} came to {money(cash.value)}"
            text += "." if flow is None else f", and twelve months' operating cash flow to {money(flow)}."
            weight = 8 if is_short and due.value > debt.value / 2 else 3
            title = "Debt turned current" if has_turned else "Debt due exceeds cash and a year's cash flow"
            yield flag_of(panel, title, text, (due.key, debt.key, cash.key), weight)
    if equity and equity.value < 0:
        income = panel.trailing("net_income", period) or panel.value("net_income", period) or 0
        text = f"Shareholders' equity was {money(equity.value)} at {period.end}"
        text += ", and the company is making losses." if income < 0 else ", though the company is profitable."
        yield flag_of(panel, "Negative equity", text, (equity.key,), 4 if income < 0 else 1)
    if (left := runway(panel, period)) and left.months < _SHORT_RUNWAY:
        text = capital(left.text.removeprefix("Runway: "))
        yield flag_of(panel, "Short runway", text, left.evidence, 6 if left.months < _GRAVE_RUNWAY else 3)


def cash_burn(panel: Panel) -> Point | None:
    """For a company that lives on its cash, what is left matters more than the quarter's loss."""
    pair, left = panel.on_year("cash_and_investments"), runway(panel, panel.latest)
    cash = panel.figure("cash_and_investments", panel.latest)
    if not (pair and left and cash and pair.growth is not None and pair.growth <= -0.1):
        return None
    return Point(
        topic="liquidity",
        direction=-1,
        score=3 + min(8 * -pair.growth, 4) + min(60 / max(left.months, 1), 4),
        title=f"{capital(_name(panel, cash, panel.latest))} {moved(pair.growth)}",
        text=f"It was {panel.units.money(pair.now)} against {panel.units.money(pair.then)} a year earlier. {left.text}",
        evidence=(*panel.evidence("cash_and_investments"), *left.evidence),
    )


def share_change(panel: Panel) -> ShareChange | None:
    """No 10-K gives the count of its last quarter, so the year's stands in for it."""
    metric = "diluted_shares"
    if pair := panel.on_year(metric):
        text = f"On the year, {movement(panel, metric, pair)}."
        return ShareChange(pair, panel.on_year("net_income"), text, panel.evidence(metric))
    if (year := panel.to_date(metric)) and (pair := panel.to_date_on_year(metric)):
        text = f"On average over {year.fiscal_label}, {movement(panel, metric, pair)}."
        return ShareChange(pair, panel.to_date_on_year("net_income"), text, (year.key,))
    return None


def _balanced(panel: Panel) -> Period:
    has_balances = any(panel.figure(metric, panel.latest) for metric in ("cash", "equity", "debt"))
    return panel.latest if has_balances else panel.previous(panel.latest) or panel.latest


def _liquid(panel: Panel, period: Period | None) -> Figure | None:
    return panel.figure("cash_and_investments", period) or panel.figure("cash", period)


def _name(panel: Panel, cash: Figure, period: Period) -> str:
    """A company with no investments in either year has only cash."""
    periods = (period, panel.year_ago(period))
    has_more = any(panel.value(cash.metric, each) not in (None, panel.value("cash", each)) for each in periods)
    return name_of(cash.metric if has_more else "cash")


def _cash(panel: Panel, period: Period) -> Remark | None:
    if not (cash := _liquid(panel, period)):
        return None
    money = panel.units.money
    text = f"{capital(_name(panel, cash, period))}: {money(cash.value)} at {period.end}{_against(panel, cash, period)}."
    if (later := panel.figure("long_term_securities", period)) and later.value:
        text += f" {capital(name_of(later.metric))} add {money(later.value)}."
    if cash.metric == "cash" and panel.accounts.kind == "general":
        if held := panel.value("debt_securities", period):
            text += f" Short-term investments are not in that. It holds {money(held)} of {name_of('debt_securities')},"
            text += " of all maturities, which may include cash equivalents."
        else:
            text += " Short-term investments, if it has any, are not in that."
    return _remark(panel, text, panel.evidence(cash.metric, periods=[period, panel.year_ago(period)]))


def _debt(panel: Panel, period: Period) -> Remark | None:
    if not (debt := panel.figure("debt", period)):
        return None
    text = f"Debt: {panel.units.money(debt.value) if debt.value else 'none'}{_against(panel, debt, period)}."
    if due := panel.figure("debt_current", period):
        text += f" {'All' if due.value == debt.value else panel.units.money(due.value)} of it is due within a year."
    return _remark(panel, text, panel.evidence("debt", periods=[period, panel.year_ago(period)]))


def _equity(panel: Panel, period: Period) -> Remark | None:
    equity = panel.figure("equity", period)
    if not equity or equity.value >= 0:
        return None
    text = f"Equity is negative: {panel.units.money(equity.value)}{_against(panel, equity, period)}."
    return _remark(panel, text, panel.evidence("equity", periods=[period, panel.year_ago(period)]))


def _returns(panel: Panel, period: Period) -> Remark | None:
    money, said, totals = panel.units.money, [], []
    evidence: list[str] = []
    least = 0.001 * abs(panel.value("revenue", period) or 0)
    for metric in _PAID:
        figure, total = panel.figure(metric, period), panel.trailing(metric, period)
        so_far = panel.to_date(metric) if period == panel.latest else None
        if figure and max(figure.value, (total or 0) / 4) > least:
            trailing = f" ({money(total)} over twelve months)" if total is not None and panel.quarterly else ""
            said.append(f"{metric} of {money(figure.value)} in {period.label}{trailing}")
            totals.append(total)
            evidence.append(figure.key)
        elif not figure and so_far and so_far.value > least:
            said.append(f"{metric} of {money(so_far.value)} from {so_far.period_start} to {so_far.period_end}")
            totals.append(None)
            evidence.append(so_far.key)
    if not said:
        return None
    text, free = f"Paid out: {listed(said)}.", panel.trailing("free_cash_flow", period)
    # A release may give one of the two, and the share would then be short.
    is_whole = all(panel.figure(each, period) or not panel.value(each, panel.previous(period)) for each in _PAID)
    if free and free > 0 and None not in totals and is_whole:
        text += f" Over twelve months that is {percent(sum(filter(None, totals)) / free)} of free cash flow."
    return _remark(panel, text, evidence)


def _shares(panel: Panel, period: Period) -> Remark | None:
    said, evidence = [], list(panel.evidence("diluted_shares"))
    if change := share_change(panel):
        said, evidence = [change.text], list(change.evidence)
    issued = panel.to_date("share_issues") if period == panel.latest else None
    issued, cash = issued or panel.figure("share_issues", period), _liquid(panel, period)
    if issued and cash and issued.value > 0.05 * cash.value:
        amount = panel.units.money(issued.value)
        said.append(f"Share issues raised {amount} from {issued.period_start} to {issued.period_end}.")
        evidence.append(issued.key)
    return _remark(panel, " ".join(said), evidence) if said else None


def _against(panel: Panel, figure: Figure, period: Period) -> str:
    pair = panel.on_year(figure.metric, period)
    return f", against {panel.units.money(pair.then)} a year earlier" if pair and any(pair) else ""


def _remark(panel: Panel, text: str, evidence: Sequence[str]) -> Remark:
    return Remark(text=text, accessions=panel.accessions(evidence)[:MOST_CITED])
