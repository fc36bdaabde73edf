"""What Research takes from the text of the latest report and release."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from perdure.equity.analysis.panel import Pair, Panel
from perdure.equity.analysis.segments import movers
from perdure.equity.disclosures import Disclosures, OneOff, Quote, Reason, Target
from perdure.equity.edgar.filings import ANNUAL_FORMS, PERIODIC_FORMS, UNLISTED, Filing
from perdure.equity.figures.calendar import Period
from perdure.equity.figures.parts import Breakdown, Part
from perdure.equity.narrative import mentions
from perdure.equity.narrative.reasons import Discussion, Move
from perdure.equity.narrative.sentences import Sentence, sentences_of
from perdure.equity.release.announcements import Announcement, Announcements
from perdure.equity.release.quarter import CLOSING_SLACK
from perdure.equity.release.targets import guided_in, targets_of
from perdure.equity.report.reading import Report
from perdure.equity.report.risks import concerns_in
from perdure.equity.report.segments import Segments, segments_of
from perdure.equity.report.text import discussion, item
from perdure.equity.stages.library import Library
from perdure.equity.stages.survey import Survey

_AMOUNTS = (
    *("revenue", "operating_income", "net_income", "operating_cash_flow"),
    *("net_interest_income", "noninterest_expense", "credit_provision", "premiums"),
)
_RATES = {"gross_margin": ("gross_profit", "revenue"), "tax_rate": ("income_tax", "pretax_income")}
_LEAST_OF_REVENUE = 0.003
_LEAST_OF_INCOME = 0.005
_MOST_LISTS = 2
_ON_REVENUE = re.compile(r"% of (?:\w+ ){0,3}(?:revenue|sales)|geographic|(?:billed|invoiced|shipped|shipments) to")


class _Source(NamedTuple):
    """A document's sentences, with the period that it reports and that period's figures."""

    accession: str
    period: Period
    sentences: list[Sentence]
    breakdowns: list[Breakdown]
    on_year: Callable[[str], Pair | None]
    is_of_year: bool = False
    elsewhere: Sequence[Sentence] = ()
    """A report's sentences on its buybacks, markets and customers, wherever they stand."""


def disclosures_of(
    panel: Panel, found: Survey, library: Library, announcements: Announcements, release: Announcement | None
) -> Disclosures:
    """`release` is that of the latest period, if the source has it."""
    reports = _reports(found)
    filing = reports[-1] if reports and reports[-1].filed > panel.latest.end else None
    if release and release.filing in found.pending:
        filing = None
    report = library.report(filing) if filing else None
    is_absent = not report and not any(each.filing == filing for each in library.unchecked)
    if report and abs(((report.inline.period_end or panel.latest.end) - panel.latest.end).days) > CLOSING_SLACK:
        report = None
    reported, refused = _reported(panel, filing, report) if filing and report else (None, [])
    released = _released(panel, release) if release else None
    # A 10-K explains the year, so for a fourth quarter the release comes first.
    sources = [each for each in (reported, released) if each]
    sources.sort(key=lambda each: each.is_of_year)
    breakdowns = [*sources[0].breakdowns] if sources else []
    for source in sources[1:]:
        breakdowns += source.breakdowns if source.is_of_year or not breakdowns else ()
    annual = [each for each in reports[:-1] if each.form.startswith("10-K")]
    targets, due = _guidance(panel, announcements, release)
    return Disclosures(
        breakdowns=tuple(breakdowns),
        refused=tuple(refused),
        highlights=_highlights(panel, released, breakdowns) if released else (),
        reasons=_reasons(panel, sources, breakdowns, found.company.name),
        one_offs=_one_offs(panel, sorted(sources, key=lambda each: each is not released)),
        without_one_offs=mentions.without_one_offs(released.sentences, released.accession) if released else (),
        revenue_base=_revenue_base(reported) if reported else (),
        capital=_capital(sources),
        targets=targets,
        due=due,
        risks=library.risk_changes(filing, report, annual) if filing and report else None,
        concerns=concerns_in(report.paragraphs, filing.accession) if filing and report else (),
        absent=filing if is_absent else None,
    )


def _reports(found: Survey) -> list[Filing]:
    """The original reports whose facts are in, oldest first, as the list has them where it does."""
    listed = {each.accession: each for each in found.listed if not UNLISTED.fullmatch(each.accession)}
    arrived = (each for each in found.arrived if each.form in PERIODIC_FORMS)
    return sorted((listed.get(each.accession) or Filing(**each._asdict()) for each in arrived), key=lambda f: f.filed)


def _reported(panel: Panel, filing: Filing, report: Report) -> tuple[_Source, list[str]]:
    period = panel.latest
    if is_of_year := panel.quarterly and filing.form in ANNUAL_FORMS:
        period = period.since_year_start(period.year_label)
    found = Segments([], [])
    if revenue := panel.to_date("revenue") if is_of_year else panel.figure("revenue", period):
        found = segments_of(report.inline.facts, period.span, panel.accounts.currency, revenue.value)
    source = _Source(
        accession=filing.accession,
        period=period,
        sentences=sentences_of((each.text for each in discussion(report.paragraphs)), period),
        breakdowns=[each.model_copy(update={"accession": filing.accession}) for each in found.breakdowns],
        on_year=panel.to_date_on_year if is_of_year else panel.on_year,
        is_of_year=is_of_year,
        elsewhere=sentences_of(_elsewhere(report), period),
    )
    return source, list(found.refused)


def _elsewhere(report: Report) -> list[str]:
    purchases = item(report.paragraphs, "unregistered sales|market for (?:the )?registrant")
    return [each.text for each in (*purchases, *(each for each in report.paragraphs if _ON_REVENUE.search(each.text)))]


def _revenue_base(source: _Source) -> tuple[Quote, ...]:
    markets = [part.label for each in source.breakdowns if each.cut == "geography" for part in each.parts]
    return mentions.revenue_base(source.elsewhere, source.accession, markets)


def _released(panel: Panel, release: Announcement) -> _Source:
    period, accession = panel.latest, release.filing.accession
    stated, filed = release.release and release.release.quarter.get("revenue"), panel.value("revenue", period)
    breakdowns = []
    if release.release and stated and filed and abs(stated.value / filed - 1) < 0.001:
        total = Part(label="", value=stated.value, year_ago=stated.year_ago)
        lists = sorted(release.release.parts, key=len, reverse=True)
        # Beside a finer list, one of only products and services adds nothing.
        for parts in [each for each in lists if len(each) > 2 or each is lists[0]][:_MOST_LISTS]:
            dates = period.span._asdict()
            breakdowns.append(
                Breakdown(cut="line", metric="revenue", parts=parts, total=total, accession=accession, **dates)
            )
    return _Source(accession, period, sentences_of(release.prose, period), breakdowns, panel.on_year)


def _highlights(panel: Panel, source: _Source, breakdowns: Sequence[Breakdown]) -> tuple[Quote, ...]:
    """Only those on parts that no table of the quarter gives."""
    tabled = [part.value for each in breakdowns if each.start == source.period.start for part in each.parts]
    return mentions.highlights(source.sentences, panel.value("revenue", panel.latest) or 0, source.accession, tabled)


def _reasons(
    panel: Panel, sources: Sequence[_Source], breakdowns: Sequence[Breakdown], company: str
) -> tuple[Reason, ...]:
    found: dict[tuple[str, str | None], Reason] = {}
    labels = [part.label for source in sources for each in source.breakdowns for part in each.parts]
    for source in sources:
        text = Discussion(source.sentences, labels, company)
        own = [each for each in breakdowns if each.start == source.period.start]
        for move in _moves(panel, source, own):
            # A 10-Q discusses cash flow only for the year to date.
            to_date = move.metric == "operating_cash_flow" and panel.quarterly and not source.is_of_year
            key = move.metric, move.segment and f"{move.segment} {source.period.label}"
            if key not in found and (said := text.explain(move, to_date=to_date)):
                quote = Quote(**said._asdict(), accession=source.accession, is_of_year=source.is_of_year)
                found[key] = Reason(metric=move.metric, segment=move.segment, quote=quote)
    return tuple(found.values())


def _moves(panel: Panel, source: _Source, breakdowns: Sequence[Breakdown]) -> Iterator[Move]:
    for metric in _AMOUNTS:
        pair = source.on_year(metric)
        if metric == "operating_cash_flow" and panel.latest.start != panel.latest.year_start:
            pair = panel.to_date_on_year(metric)
        if pair and pair.change and _is_like_quarter(panel, source, metric, pair):
            yield Move(metric, pair)
    for name, (part, whole) in _RATES.items():
        above, below = source.on_year(part), source.on_year(whole)
        if above and below and min(below) > 0:
            rate = Pair(above.now / below.now, above.then / below.then)
            quarter = panel.ratio_on_year(part, whole)
            if abs(rate.change) >= 0.001 and (quarter is None or quarter.change * rate.change > 0):
                yield Move(name, rate)
    for breakdown in breakdowns:
        for each in movers(breakdown) if breakdown.metric in ("revenue", "operating_income") else ():
            yield Move(breakdown.metric, Pair(each.value, each.year_ago or 0), each.label)
        # Some companies explain their gross margin only for products and for services.
        if breakdown.cut == "product" and len(breakdown.parts) == 2:
            yield from (Move("gross_margin", None, each.label) for each in breakdown.parts)


def _is_like_quarter(panel: Panel, source: _Source, metric: str, pair: Pair) -> bool:
    """The year's reason cannot stand beside a quarter that went the other way."""
    quarter = panel.on_year(metric)
    return (
        not source.is_of_year or metric == "operating_cash_flow" or bool(quarter and quarter.change * pair.change > 0)
    )


def _one_offs(panel: Panel, sources: Sequence[_Source]) -> tuple[OneOff, ...]:
    found = []
    for source in sources:
        shares = {"revenue": _LEAST_OF_REVENUE, "net_income": _LEAST_OF_INCOME}
        figures = (panel.to_date(each) if source.is_of_year else panel.figure(each, panel.latest) for each in shares)
        least = max([1, *(shares[figure.metric] * abs(figure.value) for figure in figures if figure)])
        for each in mentions.one_offs(source.sentences, source.period, source.accession, least):
            if not source.is_of_year:
                found.append(each)
            elif each.timing != "year_ago":
                quote = each.quote.model_copy(update={"is_of_year": True})
                found.append(each.model_copy(update={"quote": quote, "timing": "unclear"}))
    return mentions.weightiest(found)


def _capital(sources: Sequence[_Source]) -> tuple[Quote, ...]:
    found: dict[str, Quote] = {}
    for source in sources:
        found = (
            mentions.capital_returns([*source.sentences, *source.elsewhere], source.period, source.accession) | found
        )
    return tuple(found[kind] for kind in sorted(found, reverse=True))


def _guidance(
    panel: Panel, announcements: Announcements, release: Announcement | None
) -> tuple[tuple[Target, ...], tuple[Target, ...]]:
    """The latest release's figures, and those of the one before whose period is now reported."""
    latest, previous = panel.latest, panel.previous(panel.latest)
    if not (latest.quarter and panel.accounts.currency == "USD"):
        return (), ()
    before = announcements.of_quarter(previous) if previous else None
    earlier = (
        targets_of(guided_in(before.guidance, previous.label), before.filing, (), None) if before and previous else ()
    )
    over = {latest.label, latest.year_label}
    due = tuple(each for each in earlier if each.period in over)
    if release is None:
        return (), due
    still_open = [each for each in earlier if each.period not in over] if before else None
    return targets_of(guided_in(release.guidance, latest.label), release.filing, release.guidance, still_open), due
