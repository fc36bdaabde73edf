"""Figures as a reader gets them: the note's table with its workings, and bar charts."""

from collections.abc import Sequence
from itertools import groupby

from markupsafe import Markup

from perdure.equity.analysis.panel import Panel, on_latest_basis
from perdure.equity.checkpoints import Measure, Trend
from perdure.equity.figures.calendar import Period
from perdure.equity.figures.concepts import BEFORE_DEPRECIATION, Kind
from perdure.equity.figures.figure import Figure
from perdure.equity.note.links import Links, table_row
from perdure.equity.wording import capital, listed, name_of, percent

_RATES = {
    "revenue_yoy": "Growth on the year",
    "gross_margin": "Gross margin",
    "operating_margin": "Operating margin",
    "efficiency_ratio": "Efficiency ratio",
}
_TOP = ("revenue", "revenue_yoy")
_OPERATING = ("operating_income", "operating_margin")
_EARNINGS = ("net_income", "eps_diluted")
_CASH = ("operating_cash_flow", "capital_spending", "free_cash_flow")
_ROWS: dict[Kind, tuple[str, ...]] = {
    "general": (*_TOP, "gross_profit", "gross_margin", *_OPERATING, *_EARNINGS, *_CASH),
    "bank": (*_TOP, "net_interest_income", "noninterest_expense", "efficiency_ratio", "credit_provision", *_EARNINGS),
    "insurer": (*_TOP, "premiums", *_OPERATING, "pretax_income", *_EARNINGS, "operating_cash_flow"),
    "reit": (*_TOP, *_OPERATING, *_EARNINGS, "operating_cash_flow"),
}
_BALANCES: dict[Kind, tuple[str, ...]] = {
    "general": ("cash", "debt", "receivables", "inventory", "diluted_shares"),
    "bank": ("deposits", "equity", "diluted_shares"),
    "insurer": ("cash", "debt", "equity", "diluted_shares"),
    "reit": ("cash", "debt", "equity", "diluted_shares"),
}
_IN_TEXT = ("cash_and_investments", "debt_current", "buybacks", "dividends", "impairment", "restructuring")
_LEFT_OUT_BY_KIND = {
    "bank": "Margins, cash flow and debt say little about a bank, and are left out.",
    "insurer": "Gross margin and free cash flow say little about an insurer, and are left out.",
    "reit": "Property companies are judged on funds from operations, which EDGAR's tagged data lacks.",
}

_WIDTH, _HEIGHT, _MARGIN = 336, 190, 8
_PLOT_TOP, _PLOT_BOTTOM = 40, 144
_TITLE_SIZE, _LABEL_SIZE = 14, 11
# In ems, in the widest of the usual system fonts.
_DIGIT_WIDTH, _SIGN_WIDTHS = 0.64, {",": 0.32, ".": 0.32, "%": 0.95, "−": 0.84, "≈": 0.84}
_TEXT = Markup('<text x="{:.1f}" y="{:.1f}" font-size="{}" text-anchor="{}">{}</text>')
_BAR = Markup('<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill-opacity="{}"/>')
_CHART = Markup(
    '<svg viewBox="0 0 {width} {height}" role="img" aria-label="{label}" fill="currentColor">{parts}'
    '<line x1="0" x2="{width}" y1="{axis:.1f}" y2="{axis:.1f}" stroke="currentColor" stroke-width="0.5"/></svg>'
)


class Table:
    def __init__(self, panel: Panel, measures: Sequence[Measure], links: Links) -> None:
        self._panel = panel
        self._links = links
        self._periods = panel.accounts.periods
        self._kind = panel.accounts.kind
        self._rows = _ROWS[self._kind]
        # Many drug makers, oil companies and retailers report no operating income.
        if self._kind != "insurer" and not any(panel.figure("operating_income", each) for each in self._periods):
            stand_in = "pretax_income" if panel.figure("pretax_income", panel.latest) else "operating_income"
            self._rows = tuple(stand_in if name == "operating_income" else name for name in self._rows)
        self._measures = {(measure.name, measure.fiscal_label): measure.value for measure in measures}

    def lines(self) -> list[str]:
        has_trailing = any(name.endswith("_ttm") for name, _ in self._measures)
        head = [self._panel.units.caption, *(period.label for period in self._periods)]
        ended = ["Ended", *(str(period.end) for period in self._periods)]
        if has_trailing:
            head.append("TTM")
            ended.append("")
        rows = [head, [":--"] + ["--:"] * (len(head) - 1), ended]
        for name in self._rows:
            cells = [self._cell(name, period) for period in self._periods]
            if any(cells):
                title = f"*{_RATES[name]}*" if name in _RATES else capital(name_of(name))
                if name == "eps_diluted":
                    title += f" ({self._panel.accounts.currency})"
                row = [title, *(cell or "–" for cell in cells)]
                if has_trailing:
                    row.append(self._trailing(name))
                rows.append(row)
        return list(map(table_row, rows))

    def balances(self) -> str:
        panel, parts = self._panel, []
        for metric in _BALANCES[self._kind]:
            if figure := panel.figure(metric, panel.latest):
                text = f"{name_of(metric)} {self._linked(figure, panel.units.amount(metric, on_latest_basis(figure)))}"
                earlier = panel.figure(metric, panel.year_ago(panel.latest))
                if earlier and panel.on_year(metric):
                    text += f" ({self._linked(earlier, panel.units.amount(metric, on_latest_basis(earlier)))})"
                parts.append(text)
        return f"At {panel.latest.end} (and a year earlier): {'; '.join(parts)}." if parts else ""

    def gaps(self, *, preliminary: bool) -> str:
        panel = self._panel
        wanted = [name for name in self._rows + _BALANCES[self._kind] if name not in _RATES]
        # No 10-K gives the share count of its last quarter, and many companies have no inventory at all.
        usual = {"diluted_shares"} if panel.latest.quarter == 4 else set()
        usual |= set() if any(panel.figure("inventory", period) for period in self._periods) else {"inventory"}
        usual |= {"operating_income"} if self._kind == "insurer" else set()
        missing = [name_of(name) for name in wanted if name not in usual and not panel.figure(name, panel.latest)]
        sentences = [_LEFT_OUT_BY_KIND.get(self._kind, "")]
        if (profit := panel.figure("gross_profit", panel.latest)) and (profit.formula or "").startswith("revenue"):
            sentences.append("The company tags no gross profit: it is total revenue less the tagged cost of revenue.")
            if any(term.concept == BEFORE_DEPRECIATION for term in profit.terms):
                sentences.append("That cost leaves out depreciation.")
        is_foreign = panel.accounts.currency != "USD" or not (panel.quarterly or panel.accounts.quarter_withheld)
        if is_foreign and panel.figure("eps_diluted", panel.latest):
            sentences.append("EPS is per ordinary share, and a depositary receipt may stand for several.")
        if missing:
            why = "Not read from the release" if preliminary else "Not tagged, or not readable with confidence,"
            sentences.append(f"{why} for {panel.latest.label}: {listed(missing)}.")
        if panel.quarterly and len(self._periods) < 8:
            sentences.append(f"The source has only {len(self._periods)} of the last eight quarters.")
        return " ".join(filter(None, sentences))

    def workings(self) -> list[str]:
        panel, lines = self._panel, []
        ends = [panel.year_ago(panel.latest), panel.latest]
        for metric in (*self._rows, *_BALANCES[self._kind], *_IN_TEXT):
            periods = self._periods if metric in self._rows else ends
            if metric in _IN_TEXT[2:]:
                periods = [period for period in ends[1:] if panel.value(metric, period)]
            figures = [figure for period in periods if (figure := panel.figure(metric, period))]
            sums = [f"{figure.fiscal_label} = {self._working(figure)}" for figure in figures if _derived(figure)]
            if sums and metric != "free_cash_flow":
                lines.append(f"- {capital(name_of(metric))}: {'; '.join(sums)}.")
        if bases := [figure for period in panel.accounts.earlier if (figure := panel.figure("revenue", period))]:
            sums = [f"{figure.fiscal_label} = {self._working(figure)}" for figure in bases]
            lines.append(f"- Earlier revenue, for growth: {'; '.join(sums)}.")
        return lines

    def _cell(self, name: str, period: Period) -> str:
        if name in _RATES:
            return _rate(name, self._measures.get((name, period.label)))
        figure = self._panel.figure(name, period)
        return self._linked(figure, self._panel.units.cell(name, on_latest_basis(figure))) if figure else ""

    def _trailing(self, name: str) -> str:
        value = self._measures.get((f"{name}_ttm", self._panel.latest.label))
        if value is None:
            return "–"
        if name in _RATES:
            return _rate(name, value)
        summed = self._panel.trailing_figures(name, self._panel.latest)
        return "≈" * any(figure.estimate for figure in summed) + self._panel.units.cell(name, value)

    def _linked(self, figure: Figure, text: str) -> str:
        if _derived(figure):
            return f"≈{text}†" if figure.estimate else f"{text}†"
        return self._links.to(text, figure.terms[0].accession)

    def _working(self, figure: Figure) -> str:
        if figure.estimate and figure.formula and figure.formula.endswith("split"):
            whole, part = (self._links.to(f"{term.value:g}", term.accession) for term in figure.terms)
            text = f"{whole} − {part} ÷ {figure.formula.rpartition('/ ')[2]}"
        elif figure.estimate and len(figure.terms) == 4:
            cell, number = self._panel.units.cell, int(figure.fiscal_label[-1])
            whole, part, now, before = (
                self._links.to(cell(metric, term.value), term.accession)
                for metric, term in zip(("net_income",) * 2 + ("diluted_shares",) * 2, figure.terms, strict=True)
            )
            part = f"({part})" if figure.terms[1].value < 0 else part
            text = f"({whole} − {part} to common shares) ÷ ({number} × {now}m − {number - 1} × {before}m shares)"
        else:
            text = ""
            for term in figure.terms:
                value = self._links.to(self._panel.units.cell(figure.metric, term.value), term.accession)
                value = f"({value})" if term.value < 0 and text else value
                sign = "+" if term.sign > 0 else "−"
                text += f" {sign} {value}" if text else value
        if figure.split_factor == 1:
            return text
        text = f"({text})" if len(figure.terms) > 1 else text
        return f"{text} {'÷' if figure.metric == 'eps_diluted' else '×'} {figure.split_factor:g}"


def _derived(figure: Figure) -> bool:
    return figure.formula is not None or figure.split_factor != 1


def _rate(name: str, value: float | None) -> str:
    return "" if value is None else percent(value, signed=name == "revenue_yoy")


def chart_of(trend: Trend) -> Markup:
    """An SVG bar chart. It has no style attribute or script, which the console's policy would refuse."""
    values = [0.0, *(bar.value for bar in trend.bars if bar.value is not None)]
    scale = (_PLOT_BOTTOM - _PLOT_TOP) / (max(values) - min(values) or 1)
    axis, slot = _PLOT_TOP + max(values) * scale, (_WIDTH - 2 * _MARGIN) / len(trend.bars)
    # Values too long to stand side by side are written on every other bar, counted back from the latest.
    step = 1 if all(_width_of(bar.text) < slot for bar in trend.bars) else 2
    parts = [_TEXT.format(0, _TITLE_SIZE, _TITLE_SIZE, "start", trend.title)]
    for index, bar in enumerate(trend.bars):
        middle, height = _MARGIN + (index + 0.5) * slot, abs(bar.value or 0) * scale
        is_loss = (bar.value or 0) < 0
        if bar.value is not None:
            shade = 1 if bar is trend.bars[-1] else 0.5
            parts.append(
                _BAR.format(middle - 0.35 * slot, axis if is_loss else axis - height, 0.7 * slot, height, shade)
            )
        if (len(trend.bars) - 1 - index) % step == 0:
            parts.append(_label(middle, axis + height + _LABEL_SIZE if is_loss else axis - height - 4, bar.text))
        if quarter := bar.label.partition(" Q")[2]:
            parts.append(_label(middle, _HEIGHT - 18, f"Q{quarter}"))
    first = 0
    for year, bars in groupby(bar.label.partition(" Q")[0] for bar in trend.bars):
        count = len(list(bars))
        parts.append(_label(_MARGIN + (first + count / 2) * slot, _HEIGHT - 4, year))
        first += count
    label = f"{trend.title}: " + "; ".join(f"{bar.label} {bar.text}" for bar in trend.bars if bar.value is not None)
    return _CHART.format(width=_WIDTH, height=_HEIGHT, label=label, parts=Markup().join(parts), axis=axis)


def _label(middle: float, baseline: float, text: str) -> Markup:
    return _TEXT.format(middle, baseline, _LABEL_SIZE, "middle", text)


def _width_of(text: str) -> float:
    return _LABEL_SIZE * sum(_SIGN_WIDTHS.get(each, _DIGIT_WIDTH) for each in text)
