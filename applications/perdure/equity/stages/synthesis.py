"""Synthesis: write the note. It reads nothing but its arguments, so the same inputs give the same bytes."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from types import MappingProxyType
from typing import Any

from perdure.equity.analysis.continuity import CORRECTION
from perdure.equity.analysis.flags import GRAVE, UNCHECKED, unseen
from perdure.equity.analysis.guidance import title_of
from perdure.equity.analysis.measures import signals, trends
from perdure.equity.analysis.panel import Panel, on_latest_basis, panel_of
from perdure.equity.checkpoints import (
    Analysis,
    Assignment,
    Draft,
    Flag,
    NoteState,
    Point,
    Remark,
    Research,
    ThesisVerdict,
)
from perdure.equity.commentary.claims import carried_verdicts, verdicts_in
from perdure.equity.figures.parts import PartFigure, figures_of
from perdure.equity.note import disclosures, sections
from perdure.equity.note.figures import Table
from perdure.equity.note.links import Links, plain
from perdure.equity.note.sections import blocks_of, commentary_of, summary_of
from perdure.equity.release.targets import withdrawal_in
from perdure.equity.stages.analysis import POINTS_IN_NOTE
from perdure.equity.view.model import digest_of
from perdure.equity.view.scoring import shortfalls
from perdure.equity.wording import capital, hedged, name_of, percent, uncapital

_METHOD = (
    "† Derived, as below: a quarter is the year to date less its earlier part, and free cash flow is operating cash "
    "flow less capital spending. ≈ An estimate; the company's own figure may differ by a few cents. Growth compares "
    "with the same period a year earlier, ratios are to revenue, and TTM sums the last four quarters, or "
    "is the year as filed."
)
_MOST_CITED = 4
_OUTWEIGHS_RESULTS = 5
_HEADLINE_GUIDANCE = ("revenue", "revenue_yoy", "eps_diluted", "ebitda", "operating_income")


def synthesise(
    assignment: Assignment,
    research: Research,
    analysis: Analysis,
    answers: Mapping[str, Any] = MappingProxyType({}),
    setback: str | None = None,
) -> Draft:
    """`answers` holds what the model of each stage said. `setback` says why the note must do without them."""
    if research.is_notice:
        return _notice(assignment, research, analysis)
    commentary = commentary_of(research, {} if setback else answers)
    panel, company = panel_of(research), research.company
    links = Links(company)
    table = Table(panel, analysis.measures, links)
    title = f"{company.name} ({company.ticker}): {panel.latest.label}{_marked(research)}"
    summary = _summary(panel)
    opinions = carried_verdicts(research) | verdicts_in({} if setback else answers.get("synthesis"), research)[0]
    verdicts = [*(each.verdict for each in opinions.values()), *analysis.standings]
    leading = analysis.points[:POINTS_IN_NOTE]
    told, lead = research.disclosures, _lead(research, analysis)
    gravest = [f"{flag.title}." for flag in unseen(analysis.flags, research.prior) if _comes_first(flag, research)]
    opening = " ".join(dict.fromkeys([*gravest, lead])).strip()
    is_grave = any(flag.weight >= GRAVE for flag in analysis.flags)
    blocks = [
        f"# {plain(title)}",
        f"{_kind_of_period(panel)} ended "
        f"{panel.latest.end} · as of {assignment.as_of} · computed from "
        f"{'invented' if company.fictional else 'SEC'} filings, with "
        f"{'commentary by a' if commentary.claims or opinions else 'no'} language model",
        f"> **Computed note, without commentary.** {plain(setback)}" if setback else "",
        "> This company is fictional, and so is every figure below." if company.fictional else "",
        f"**{plain(opening)}** {capital(summary)}." if opening else f"**{capital(summary)}.**",
        "\n>\n".join(f"> {sections.remark(warning, links)}" for warning in _cautions(research, analysis)),
        *sections.red_flags(analysis.flags if is_grave else (), leading, links),
        *commentary.blocks(links),
        "## What matters",
        _points(panel, leading, links),
        *disclosures.one_offs(told, analysis, leading, links),
        *sections.red_flags(() if is_grave else analysis.flags, leading, links),
        *sections.bullets("Against expectations", (sections.remark(each, links) for each in analysis.expectations)),
        *sections.own_view(research, analysis.standings, opinions, links),
        *disclosures.segments(panel, told, leading, links),
        *disclosures.other_reasons(told, leading, links),
        *disclosures.liquidity(told, analysis, links),
        *disclosures.guidance(panel, research, links),
        *disclosures.risks(told, links),
        *disclosures.other_filings(told, links),
        *sections.market(research.market, links),
        *_since(research, analysis, links),
        "## Figures",
        "\n".join(table.lines()),
        table.balances(),
        sections.adjusted(panel, research, links),
        table.gaps(preliminary=bool(research.release)),
        f"This source does not hold the text of the {told.absent.name}, which has its segments, management's reasons "
        "and its risks."
        if told.absent and not company.fictional
        else "",
        "## Workings",
        _METHOD,
        "\n".join(table.workings()),
        *_also_filed(research, links),
    ]
    blocks.append("\n".join(links.definitions()))
    headline = _headline(panel, research, lead, summary)
    return _draft(assignment, research, analysis, title, blocks, headline, verdicts)


def _notice(assignment: Assignment, research: Research, analysis: Analysis) -> Draft:
    company, notice, links = research.company, research.notices[-1], Links(research.company)
    title = f"{company.name} ({company.ticker}): {notice.filing.name}"
    filed = {filing.accession for filing in research.alarming}
    blocks = [
        f"# {plain(title)}",
        f"As of {assignment.as_of} · no language model",
        "> This company is fictional." if company.fictional else "",
        *blocks_of(notice, links),
        *(sections.remark(each, links) for each in analysis.warnings if each.text.startswith(UNCHECKED)),
        f"No figures were taken from it. The latest results are still those for {panel_of(research).latest.label}.",
        *sections.red_flags([flag for flag in analysis.flags if flag.accessions[0] in filed], (), links),
        "\n".join(links.definitions()),
    ]
    return _draft(
        assignment,
        research,
        analysis,
        title,
        blocks,
        summary_of(notice),
        [*(each.verdict for each in carried_verdicts(research).values()), *analysis.standings],
    )


def _draft(
    assignment: Assignment,
    research: Research,
    analysis: Analysis,
    title: str,
    blocks: list[str],
    headline: str,
    verdicts: Sequence[ThesisVerdict],
) -> Draft:
    panel = panel_of(research)
    later = [*research.pending, *(notice.filing for notice in research.notices), *filter(None, [research.release])]
    state = NoteState(
        company=research.company,
        as_of=assignment.as_of,
        fingerprint=research.fingerprint,
        basis=research.basis,
        period=panel.latest,
        accessions=research.accessions,
        pending=tuple(dict.fromkeys(filing.accession for filing in later)),
        figures=panel.accounts.latest_figures,
        reconciliation=research.reconciliation,
        awaiting_facts=any(filing.periodic for filing in research.pending),
        missing=research.sought,
        signals=signals(panel),
        trends=trends(panel),
        alarming=tuple(filing.accession for filing in research.alarming),
        flags=tuple(flag.key for flag in analysis.flags),
        view=digest_of(research.view),
        thesis={each.point: each.verdict for each in verdicts},
        verdicts=tuple(each for each in verdicts if each.by_model),
        segments=() if research.is_notice else tuple(_part_figures(panel, research)),
        guidance=() if research.is_notice else research.disclosures.targets,
        breakdowns=() if research.is_notice else tuple(disclosures.tabled(research.disclosures.breakdowns)),
        grave_flags=tuple(flag.title for flag in analysis.flags if flag.weight >= GRAVE),
        shortfalls=tuple(shortfalls(panel, research.view)) if research.view else (),
        alerts=len(analysis.alerts),
    )
    return Draft(
        title=title,
        markdown="\n\n".join(filter(None, blocks)) + "\n",
        headline=_alarmed(headline, research, analysis),
        materiality=analysis.materiality,
        state=state.model_dump(mode="json"),
        basis=research.basis,
        figures=research.latest_figures,
    )


def _part_figures(panel: Panel, research: Research) -> Iterator[PartFigure]:
    for (start, accession), alike in groupby(
        research.disclosures.breakdowns, lambda each: (each.start, each.accession)
    ):
        label = panel.latest.label_from(start)
        yield from figures_of(list(alike), label, panel.accounts.currency, research.company.cite(accession))


def _cautions(research: Research, analysis: Analysis) -> list[Remark]:
    """The basis of the figures, then the warnings."""
    found = [*research.reconciliation, *analysis.warnings, *analysis.alerts]
    if research.release:
        text = (
            f"Preliminary: the latest quarter is read from the unaudited earnings release of {research.release.filed}, "
            "and will be reconciled with the company's report."
        )
        found.insert(0, Remark(text=text, accessions=(research.release.accession,)))
    return found


def _also_filed(research: Research, links: Links) -> list[str]:
    """Last, so that no figure stands under them."""
    blocks = [block for notice in research.notices if not notice.is_sought for block in blocks_of(notice, links)]
    return ["## Also filed", *blocks] if blocks else []


def _summary(panel: Panel) -> str:
    parts = []
    for metric in ("revenue", "net_income", "eps_diluted"):
        if figure := panel.figure(metric, panel.latest):
            amount = panel.units.amount(metric, on_latest_basis(figure))
            growth = None if figure.estimate else panel.growth(metric)
            rate = f" ({percent(growth, signed=True)} y/y)" if growth is not None and growth <= 10 else ""
            parts.append(f"{name_of(metric)} {hedged(amount, figure.estimate)}{rate}")
    return ", ".join(parts)


def _lead(research: Research, analysis: Analysis) -> str:
    """What mattered most: a correction, or else the weightiest point, and any change of guidance."""
    if corrections := [each.text for each in research.reconciliation if each.text.startswith(CORRECTION)]:
        return corrections[0]
    said = ["; ".join(filter(None, (point.title, point.driver))) + "." for point in analysis.points[:1]]
    changes = [each for each in research.disclosures.targets if each.metric in _HEADLINE_GUIDANCE]
    if changed := next((each for each in changes if each.change in ("raised", "cut")), None):
        said.append(f"Guidance for {changed.period} {title_of(changed)} is {changed.change}.")
    elif withdrawal_in([each.text for each in research.guidance]):
        said.append("Guidance is withdrawn.")
    return " ".join(said)


def _headline(panel: Panel, research: Research, lead: str, summary: str) -> str:
    if research.pending and not research.release:
        filing = research.pending[-1]
        return f"{filing.form} filed {filing.known}, figures not yet available. Latest are for {panel.latest.label}."
    return " ".join(filter(None, [f"{panel.latest.label}{_marked(research)}:", lead, f"{capital(summary)}."]))


def _alarmed(headline: str, research: Research, analysis: Analysis) -> str:
    """A digest shows only the headline. A lesser flag gets into it when the period is not news."""
    prior = research.prior
    is_old = prior is not None and prior.period.end == panel_of(research).latest.end
    flags = [flag for flag in unseen(analysis.flags, prior) if is_old or flag.weight >= GRAVE]
    titles = list(dict.fromkeys(uncapital(flag.title) for flag in flags))
    label = "Red flags" if len(titles) > 1 else "Red flag"
    flagged = f"{label}: {'; '.join(titles)}." if titles else ""
    if is_old and prior and not flagged:
        news = (each for each in research.disclosures.events if each.filing.accession not in prior.alarming)
        flagged = next((f"{each.title}." for each in news if each.filing in research.alarming), "")
    is_first = is_old or any(_comes_first(flag, research) for flag in flags)
    parts = [flagged, headline] if is_first else [headline, flagged]
    return " ".join(filter(None, [*parts, *(alert.text for alert in analysis.alerts[:1])]))


def _comes_first(flag: Flag, research: Research) -> bool:
    """Whether a flag outweighs the results: by itself, or as a grave 8-K since the last note."""
    is_filed = any(filing.accession == flag.accessions[0] for filing in research.alarming)
    is_news = research.prior is not None and is_filed and flag.weight >= GRAVE
    return flag.weight > _OUTWEIGHS_RESULTS or is_news


def _kind_of_period(panel: Panel) -> str:
    if panel.quarterly:
        return "Quarter"
    return "Period" if panel.latest.span.days < 350 else "Year"


def _marked(research: Research) -> str:
    return "" if research.basis == "filed" else f" ({research.basis})"


def _points(panel: Panel, points: Sequence[Point], links: Links) -> str:
    lines = []
    for rank, point in enumerate(points, 1):
        figures = sorted(map(panel.cited, point.evidence), key=lambda figure: figure.period_end, reverse=True)
        accessions = list(dict.fromkeys(term.accession for figure in figures for term in figure.terms))
        cited = links.citing([*accessions[:_MOST_CITED], *point.accessions])
        lines.append(f"{rank}. **{plain(point.title)}.** {plain(point.text)}{cited}")
        lines += (f"   - {disclosures.quote_of(quote, links)}" for quote in point.quotes)
    if len(points) < POINTS_IN_NOTE:
        lines.append("\nThe filings hold too few comparable figures to say more.")
    return "\n".join(lines).strip()


def _since(research: Research, analysis: Analysis, links: Links) -> list[str]:
    if research.prior is None:
        return []
    return [
        f"## Since the last note ({research.prior.as_of}, {research.prior.period.label})",
        "\n".join(f"- {sections.remark(change, links)}" for change in analysis.changes),
    ]
