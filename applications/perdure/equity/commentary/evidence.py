"""What a claim may cite. It comes from Research alone, so an id means the same at every stage."""

from typing import NamedTuple

from perdure.equity.analysis.panel import Panel, too_coarse
from perdure.equity.checkpoints import Remark, Research
from perdure.equity.figures.calendar import Period
from perdure.equity.wording import name_of, percent, points

MARGINS = {"gross_margin": "gross_profit", "operating_margin": "operating_income"}
_METRICS = (
    *("revenue", "net_income", "eps_diluted", "gross_margin", "operating_margin", "operating_income"),
    *("net_interest_income", "noninterest_expense", "credit_provision", "premiums"),
    *("operating_cash_flow", "free_cash_flow", "income_tax", "cash", "debt", "inventory", "deposits", "diluted_shares"),
    *("gross_profit", "capital_spending", "receivables", "pretax_income"),
)
_MOST_METRICS = 13
_WITH_LAST_QUARTER = ("revenue", "net_income", "gross_margin")
_MOST_QUOTED = 600
_MOST_EXPLAINED = 800


class Evidence(NamedTuple):
    """One metric over comparable periods, or with no `metric` a passage of a filing."""

    id: str
    text: str
    accessions: tuple[str, ...]
    metric: str | None = None
    values: tuple[tuple[Period, float], ...] = ()
    estimate: bool = False

    @property
    def remark(self) -> Remark:
        """As it is shown to a reader."""
        return Remark(text=self.text if self.metric else f"“{self.text}”", accessions=self.accessions)

    def value(self, period: Period | None) -> float | None:
        return dict(self.values).get(period) if period else None


def evidence_of(research: Research, panel: Panel) -> dict[str, Evidence]:
    found: list[Evidence] = []
    for metric in _METRICS:
        if len(found) < _MOST_METRICS and (each := measured(f"E{len(found) + 1}", metric, panel)):
            found.append(each)
    room = _MOST_QUOTED
    for number, passage in enumerate(research.guidance, 1):
        if len(passage.text) <= room:
            room -= len(passage.text)
            found.append(Evidence(f"G{number}", passage.text, passage.accessions))
    told, room = research.disclosures, _MOST_EXPLAINED
    reasons = sorted(told.reasons, key=lambda each: each.segment is None and each.metric != "revenue")
    quotes = dict.fromkeys([*(each.quote for each in told.one_offs[:1]), *(each.quote for each in reasons)])
    # A quotation must name its own subject and period, since a claim may cite it whole and alone.
    for number, quote in enumerate((each for each in quotes if not (each.heading or each.is_of_year)), 1):
        if len(quote.text) <= room:
            room -= len(quote.text)
            found.append(Evidence(f"R{number}", quote.text, (quote.accession,)))
    return {each.id: each for each in found}


def measured(name: str, metric: str, panel: Panel) -> Evidence | None:
    source, is_margin, latest = MARGINS.get(metric, metric), metric in MARGINS, panel.latest
    read = panel.ratio if is_margin else panel.value
    if (now := read(source, latest)) is None:
        return None

    def shown(period: Period, value: float) -> str:
        figure = panel.figure(source, period)
        about = "about " if figure and figure.estimate else ""
        return f"{about}{percent(value) if is_margin else panel.units.amount(metric, value)} in {period.label}"

    values, text = [(latest, now)], f"{name_of(metric)}: {shown(latest, now)}"
    bases = {"on the year": panel.year_ago(latest)}
    if panel.quarterly and metric in _WITH_LAST_QUARTER:
        bases["on the quarter"] = panel.previous(latest)
    for comparison, base in bases.items():
        pair, then = panel.pair(source, latest, base), read(source, base)
        if base and pair and then is not None:
            values.append((base, then))
            text += f"; {shown(base, then)}"
            way = "up" if now >= then else "down"
            if is_margin:
                text += f" ({way} {points(now, then)} {comparison})"
            elif pair.growth is not None and not too_coarse(metric, pair) and "about" not in text:
                text += f" ({way} {percent(abs(pair.growth))} {comparison})"
    figures = [figure for period, _ in values if (figure := panel.figure(source, period))]
    accessions = tuple(dict.fromkeys(term.accession for figure in figures for term in figure.terms))
    return Evidence(name, text, accessions, metric, tuple(values), any(figure.estimate for figure in figures))
