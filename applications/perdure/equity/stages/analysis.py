"""Analysis: weigh the figures against the past and against what the team concluded before."""

from collections.abc import Iterator, Sequence

from perdure.equity.analysis.charges import tagged_charges
from perdure.equity.analysis.continuity import CORRECTION, follow_up, since
from perdure.equity.analysis.flags import RESTATED, cautions, red_flags, unseen
from perdure.equity.analysis.guidance import against_guidance
from perdure.equity.analysis.liquidity import liquidity
from perdure.equity.analysis.measures import measures
from perdure.equity.analysis.panel import Panel, panel_of
from perdure.equity.analysis.ranking import points_of
from perdure.equity.checkpoints import Analysis, Assignment, NoteState, Point, Remark, Research
from perdure.equity.stages.findings import company_tag, scope_of
from perdure.equity.view import scoring
from perdure.plugin import clock
from perdure.plugin.memory import Draft, Filter, Memory, Record
from perdure.plugin.text import digest

POINTS_IN_NOTE = 3
# An announcement outside the quarterly round is often a warning, so it ranks with a large change.
_NOTICE_WEIGHT = 5
_ALERT_WEIGHT = 5
_GRAVEST_IN_FIGURES = 5


def analyse(memory: Memory, assignment: Assignment, research: Research) -> Analysis:
    """Rank what changed, raise flags, score the analyst's view, and write the leading conclusions to memory."""
    panel, prior = panel_of(research), research.prior
    scope = scope_of(assignment, "analysis")
    recalled = {record.key: record for record in memory.get(scope, research.findings)}
    findings = [recalled[key] for key in research.findings if key in recalled]
    points = points_of(panel, research.disclosures)

    flags, view = red_flags(panel, research, assignment.as_of), research.view
    alerts = list(scoring.alerts(panel, view)) if view else []
    events = _events(findings, restated=any(flag.title == RESTATED for flag in flags))
    warnings = [*cautions(panel, research, assignment.as_of), *research.doubts, *events]
    warnings += [said for crossed, said in alerts if not crossed]
    if len(findings) < len(research.findings):
        warnings.append(Remark(text="Some findings were removed from memory, so a split or revision may go unsaid."))
    new_period = prior is None or prior.period.end != panel.latest.end
    changes = list(since(panel, research, prior)) if prior else []
    if prior and new_period and prior.period.end >= panel.accounts.periods[0].end:
        changes += follow_up(_earlier_conclusions(memory, assignment, research, prior), points)

    leading = points[:POINTS_IN_NOTE]
    drafts = [_conclusion(assignment, research, panel, point, rank) for rank, point in enumerate(leading)]
    revised = any("revision" in record.tags for record in findings)
    revised |= bool(research.new_filings) and any(each.text.startswith(CORRECTION) for each in research.reconciliation)
    weight = sum(point.score for point in leading) * new_period + 3 * revised + bool(research.pending)
    weight = _NOTICE_WEIGHT if research.is_notice else weight
    # What the figures show is already weighed, as a point or a revision.
    filed = {filing.accession for filing in research.alarming}
    news = unseen(flags, prior)
    weight += sum(flag.weight for flag in news if flag.accessions[0] in filed or flag.weight > _GRAVEST_IN_FIGURES)
    weight += _ALERT_WEIGHT * sum(crossed for crossed, _ in alerts) * new_period
    return Analysis(
        measures=tuple(measures(panel)),
        points=tuple(points),
        warnings=tuple(warnings),
        changes=tuple(changes),
        materiality=round(weight, 2),
        conclusions=memory.add(scope, drafts).keys,
        flags=flags,
        alerts=tuple(said for crossed, said in alerts if crossed),
        expectations=(
            *(scoring.against_estimates(panel, view) if view else ()),
            *against_guidance(panel, research),
        ),
        standings=tuple(scoring.thesis_verdicts(panel, view)) if view else (),
        liquidity=liquidity(panel),
        charges=tuple(tagged_charges(panel)),
    )


def _events(findings: Sequence[Record], *, restated: bool) -> Iterator[Remark]:
    """A restatement is told once, as a red flag."""
    for record in findings:
        if "figures" not in record.tags and not (restated and "revision" in record.tags):
            yield Remark.model_validate(record.data)


def _earlier_conclusions(memory: Memory, assignment: Assignment, research: Research, prior: NoteState) -> list[Record]:
    """Only the last note's, so that neither this run's own writes nor another run's can alter the result."""
    wanted = Filter(
        agent_id="analysis",
        tags=(company_tag(research.company), f"note:{prior.fingerprint}"),
        known_from=clock.start_of(prior.as_of),
        known_by=clock.end_of(prior.as_of),
    )
    query = f"What changed most at {research.company.name} in {prior.period.label}?"
    hits = memory.search(scope_of(assignment, "analysis"), query, filter=wanted, top_k=2 * POINTS_IN_NOTE)
    # A fork reads the main branch too, and may find each conclusion twice.
    return list({hit.record.data["topic"]: hit.record for hit in hits if "topic" in hit.record.data}.values())


def _conclusion(assignment: Assignment, research: Research, panel: Panel, point: Point, rank: int) -> Draft:
    company, label = research.company, panel.latest.label
    if research.release:
        label += " (preliminary)"
    return Draft(
        key=digest(research.fingerprint, assignment.as_of, point.topic),
        text=f"{company.name} ({company.ticker}), {label}: {point.title}. {point.text}",
        ticker=company.ticker,
        tags=(company_tag(company), f"note:{research.fingerprint}", point.topic),
        source=panel.cited(point.evidence[0]).source,
        origin="computed",
        verification="verified",
        importance=min(point.score / 10, 1),
        derived_from=research.findings,
        known_at=clock.start_of(assignment.as_of),
        is_shared=True,
        data={"topic": point.topic, "direction": point.direction, "title": point.title, "rank": rank},
    )
