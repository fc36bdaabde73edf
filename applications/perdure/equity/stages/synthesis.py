"""Synthesis: write the note. It reads nothing but its arguments, so the same inputs give the same bytes."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from perdure.equity.analysis.continuity import CORRECTION
from perdure.equity.analysis.flags import GRAVE, unseen
from perdure.equity.analysis.measures import signals, trends
from perdure.equity.analysis.panel import Panel, on_latest_basis, panel_of
from perdure.equity.checkpoints import Analysis, Assignment, Draft, NoteState, Point, Remark, Research, ThesisVerdict
from perdure.equity.commentary.claims import carried_verdicts, verdicts_in
from perdure.equity.note import sections
from perdure.equity.note.figures import Table
from perdure.equity.note.links import Links, plain
from perdure.equity.note.sections import blocks_of, commentary_of, quoted, summary_of
from perdure.equity.stages.analysis import POINTS_IN_NOTE
from perdure.equity.view.model import digest_of
from perdure.equity.wording import capital, hedged, name_of, percent

_METHOD = (
    "† Derived, as below: a quarter is the year to date less its earlier part, and free cash flow is operating cash "
    "flow less capital spending. ≈ An estimate; the company's own figure may differ by a few cents. Growth compares "
    "with the same period a year earlier, ratios are to revenue, and TTM sums the last four quarters."
)
_MOST_CITED = 4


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
    is_grave = any(flag.weight >= GRAVE for flag in analysis.flags)
    blocks = [
        f"# {plain(title)}",
        f"{_kind_of_period(panel)} ended "
        f"{panel.latest.end} · as of {assignment.as_of} · computed from "
        f"{'invented' if company.fictional else 'SEC'} filings, with "
        f"{'commentary by a' if commentary.claims or opinions else 'no'} language model",
        f"> **Computed note, without commentary.** {plain(setback)}" if setback else "",
        "> This company is fictional, and so is every figure below." if company.fictional else "",
        f"**{capital(summary)}.**",
        "\n>\n".join(f"> {sections.remark(warning, links)}" for warning in _cautions(research, analysis)),
        *sections.red_flags(analysis.flags if is_grave else (), leading, links),
        *commentary.blocks(links),
        "## What matters",
        _points(panel, leading, links),
        *sections.red_flags(() if is_grave else analysis.flags, leading, links),
        *sections.bullets("Against expectations", (sections.remark(each, links) for each in analysis.expectations)),
        *sections.own_view(research, analysis.standings, opinions, links),
        *_guidance(research, links),
        *sections.market(research.market, links),
        *_since(research, analysis, links),
        "## Figures",
        "\n".join(table.lines()),
        table.balances(),
        sections.adjusted(panel, research, links),
        table.gaps(preliminary=bool(research.release)),
        "## Workings",
        _METHOD,
        "\n".join(table.workings()),
        *_also_filed(research, links),
    ]
    blocks.append("\n".join(links.definitions()))
    headline = _headline(panel, research, analysis, summary)
    return _draft(assignment, research, analysis, title, blocks, headline, verdicts)


def _notice(assignment: Assignment, research: Research, analysis: Analysis) -> Draft:
    company, notice, links = research.company, research.notices[-1], Links(research.company)
    title = f"{company.name} ({company.ticker}): 8-K of {notice.filing.filed}"
    filed = {filing.accession for filing in research.alarming}
    blocks = [
        f"# {plain(title)}",
        f"As of {assignment.as_of} · no language model",
        "> This company is fictional." if company.fictional else "",
        *blocks_of(notice, links),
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
        missing=tuple(notice.filing.accession for notice in research.notices if notice.kind == "missing"),
        signals=signals(panel),
        trends=trends(panel),
        alarming=tuple(filing.accession for filing in research.alarming),
        flags=tuple(flag.key for flag in analysis.flags),
        view=digest_of(research.view),
        thesis={each.point: each.verdict for each in verdicts},
        verdicts=tuple(each for each in verdicts if each.by_model),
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


def _guidance(research: Research, links: Links) -> list[str]:
    if not research.guidance:
        return []
    source = f"In the words of the earnings release{links.citing(research.guidance[0].accessions)}:"
    return ["## Guidance", source, quoted(passage.text for passage in research.guidance)]


def _also_filed(research: Research, links: Links) -> list[str]:
    """Last, so that no figure stands under them."""
    blocks = [block for notice in research.notices if notice.kind != "missing" for block in blocks_of(notice, links)]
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


def _headline(panel: Panel, research: Research, analysis: Analysis, summary: str) -> str:
    if research.pending and not research.release:
        filing = research.pending[-1]
        return f"{filing.form} filed {filing.filed}, figures not yet available. Latest are for {panel.latest.label}."
    lead = f" {analysis.points[0].title}." if analysis.points else ""
    if corrections := [each.text for each in research.reconciliation if each.text.startswith(CORRECTION)]:
        lead = f" {corrections[0]}"
    return f"{panel.latest.label}{_marked(research)}: {summary}.{lead}"


def _alarmed(headline: str, research: Research, analysis: Analysis) -> str:
    """A digest shows only the headline. A lesser flag gets into it when the period is not news."""
    prior = research.prior
    is_old = prior is not None and prior.period.end == panel_of(research).latest.end
    titles = [flag.title.lower() for flag in unseen(analysis.flags, prior) if is_old or flag.weight >= GRAVE]
    label = "Red flags" if len(titles) > 1 else "Red flag"
    flagged = f"{label}: {'; '.join(titles)}." if titles else ""
    parts = [flagged, headline] if is_old else [headline, flagged]
    return " ".join(filter(None, [*parts, *(alert.text for alert in analysis.alerts[:1])]))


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
        lines.append(f"{rank}. **{point.title}.** {point.text}{links.citing(accessions[:_MOST_CITED])}")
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
