"""Results against what the company guided to, and how its guidance has changed."""

from collections.abc import Callable, Iterator

from perdure.equity.analysis.panel import Panel, on_latest_basis
from perdure.equity.checkpoints import Remark, Research
from perdure.equity.disclosures import Target
from perdure.equity.figures.figure import Figure
from perdure.equity.release.targets import RATES
from perdure.equity.wording import capital, name_of, percent, points

_SHARES_OF = {
    "gross_margin": ("gross_profit", "revenue"),
    "operating_margin": ("operating_income", "revenue"),
    "tax_rate": ("income_tax", "pretax_income"),
}
# These mean the same whether or not a company calls them GAAP.
_NEVER_ADJUSTED = ("revenue", "operating_cash_flow", "capital_spending")
_NAMES = {"revenue_yoy": "revenue growth", "ebitda": "EBITDA"}
_FURTHEST = 1.5


def against_guidance(panel: Panel, research: Research) -> Iterator[Remark]:
    """Each figure of the last guidance whose period has arrived, where the result is known on the same basis."""
    for target in research.disclosures.due:
        if not (found := _actual(panel, research, target)):
            continue
        value, accessions = found
        # So wide a gap is likelier to be another period's guidance, or a segment's. So is a split since.
        is_far = not target.middle / _FURTHEST < value < target.middle * _FURTHEST
        if target.metric == "eps_diluted":
            is_far = any(split.filed > target.filed for split in panel.accounts.splits) or value > 3 * target.high + 1
        if is_far:
            continue
        actual = shown(panel, target.metric, value)
        where = "within" if target.low < target.high else "in line with"
        if actual not in (shown(panel, target.metric, target.low), shown(panel, target.metric, target.high)):
            where = "above" if value > target.high else "below" if value < target.low else where
        name = title_of(target) if target.period == panel.latest.label else f"{target.period} {title_of(target)}"
        verb = "were" if target.metric == "operating_expenses" else "was"
        text = f"{capital(name)} of {actual} {verb} {where} the company's guidance of {target.filed}, "
        text += range_of(panel, target.metric, target.low, target.high) + _gap(target, value, where)
        yield Remark(text=text, accessions=(*accessions, target.accession))


def title_of(target: Target) -> str:
    """As in "adjusted diluted EPS"."""
    name = _NAMES.get(target.metric) or name_of(target.metric)
    return name if target.basis == "unstated" else f"{target.basis} {name}"


def shown(panel: Panel, metric: str, value: float) -> str:
    return percent(value) if metric in RATES else panel.units.amount(metric, value)


def range_of(panel: Panel, metric: str, low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(shown(panel, metric, each) for each in (low, high)))


def _gap(target: Target, value: float, where: str) -> str:
    if where == "in line with" or not target.middle:
        return "."
    if target.metric in RATES:
        return f", by {points(value, target.middle)}." if target.low == target.high else "."
    if target.low == target.high:
        return f", by {percent(abs(value / target.middle - 1))}."
    return f" ({percent(value / target.middle - 1, signed=True)} on the midpoint)."


def _actual(panel: Panel, research: Research, target: Target) -> tuple[float, tuple[str, ...]] | None:
    is_quarter = target.period == panel.latest.label
    if target.basis == "adjusted":
        stated = next((each for each in research.adjusted if each.metric == target.metric and is_quarter), None)
        return (stated.adjusted, (research.adjusted_in,)) if stated and research.adjusted_in else None
    # A company that reports adjusted figures often guides to them without saying so.
    if (
        target.basis == "unstated"
        and target.metric not in _NEVER_ADJUSTED
        and (research.adjusted or not research.adjusted_in)
    ):
        return None
    read: Callable[[str], Figure | None] = (
        (lambda name: panel.figure(name, panel.latest)) if is_quarter else panel.to_date
    )
    names = _SHARES_OF.get(target.metric, (target.metric,))
    if target.metric == "operating_expenses":
        names = ("gross_profit", "operating_income")
    figures = [figure for name in names if (figure := read(name)) and not figure.estimate]
    # Where gross profit is our own subtraction, the company may define it otherwise.
    if len(figures) < len(names) or any((each.formula or "").startswith("revenue") for each in figures):
        return None
    value = on_latest_basis(figures[0])
    if target.metric == "operating_expenses":
        value -= figures[1].value
    elif target.metric in _SHARES_OF:
        if figures[1].value <= 0:
            return None
        value /= figures[1].value
    return value, panel.accessions(each.key for each in figures)[:3]
