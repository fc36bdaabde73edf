"""A 10-Q or 10-K as figures: those of the whole company, and its segments."""

from datetime import date
from functools import cached_property
from pathlib import Path

from perdure.equity.edgar.company import Company
from perdure.equity.edgar.facts import Fact, known_on
from perdure.equity.edgar.filings import ANNUAL_FORMS, PERIODIC_FORMS, Filing, base_form
from perdure.equity.edgar.transport import read_saved
from perdure.equity.figures import concepts
from perdure.equity.figures.calendar import Period
from perdure.equity.figures.figure import Figure
from perdure.equity.figures.history import History
from perdure.equity.figures.parts import figures_of
from perdure.equity.report.inline import MAX_BYTES, Tagged, parse_inline
from perdure.equity.report.segments import segments_of
from perdure.equity.report.text import Paragraph, paragraphs_of
from perdure.plugin import InputError, NotFoundError


class Report:
    """Raises InputError if the data is not a whole HTML document."""

    def __init__(self, data: bytes, name: str) -> None:
        self.inline = parse_inline(data, name)
        self.form = self.inline.cover.get("DocumentType", "").upper()

    @cached_property
    def paragraphs(self) -> list[Paragraph]:
        return paragraphs_of(self.inline.root)

    def facts(self, filing: Filing) -> list[Fact]:
        """Those about the whole company, as EDGAR's tagged data will have them."""
        finest: dict[object, Tagged] = {}
        for fact in self.inline.facts:
            if fact.concept in concepts.ALL and not fact.context.members:
                key = fact.concept, fact.unit, fact.context
                finest[key] = min(finest.get(key, fact), fact, key=lambda each: each.precision)
        year, period = (self.inline.cover.get(f"DocumentFiscal{name}Focus", "") for name in ("Year", "Period"))
        source = filing.accession, filing.form, filing.known, int(year) if year.isdecimal() else None, period or None
        return [
            Fact(each.concept, each.unit, each.context.start, each.context.end, each.value, *source)
            for each in finest.values()
        ]


def read_report_file(path: Path) -> list[Figure]:
    """The quarter of a saved 10-Q or the year of a 10-K, with its segments, product lines and markets."""
    report = Report(read_saved(path, MAX_BYTES), str(path))
    end = report.inline.period_end
    if base_form(report.form) not in PERIODIC_FORMS or end is None:
        raise InputError(
            f"{path} is not a 10-Q or 10-K with inline XBRL, which reports have had since 2019 to 2021. Give the "
            "report's main document as EDGAR serves it. For an earnings release, run `perdure release`."
        )
    filing = Filing(accession=path.name, form=report.form, filed=end)
    try:
        history = History(Company(ticker=path.name, cik=0, name=""), known_on(report.facts(filing), None), None)
        period = _own_period(history, report.form, end)
    except NotFoundError:
        raise InputError(
            f"{path} tags no income statement for a period that ends on {end}. An amendment may have none, and a "
            "report in several documents has it in another. Give the one with the financial statements."
        ) from None
    figures = [each.model_copy(update={"source": str(path), "filed": None}) for each in history.figures(period)]
    revenue = next((each for each in figures if each.metric == "revenue"), None)
    if revenue is None:
        return figures
    found = segments_of(report.inline.facts, period.span, history.currency, revenue.value)
    return [*figures, *figures_of(found.breakdowns, period.label, history.currency, str(path))]


def _own_period(history: History, form: str, end: date) -> Period:
    periods = history.years if base_form(form) in ANNUAL_FORMS else history.quarters
    if (period := next((each for each in periods if abs((each.end - end).days) <= 6), None)) is None:
        raise NotFoundError("No period ends with the report's.")
    return period
